"""A report as a few kinds of block, so that Markdown, a notebook, a page and a terminal all say the same.

In prose, what stands between backticks is shown as code. Everything else is escaped wherever it is drawn.
"""

from collections.abc import Iterator
from typing import Any

from mergescope.report.blocks import Block
from mergescope.report.html import html
from mergescope.report.json import plain
from mergescope.report.markdown import markdown
from mergescope.report.provenance import Provenance


class Report:
    """A result that can be shown. Subclasses are dataclasses."""

    def blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def provenance(self) -> Provenance | None:
        """The files and the command that gave this result, if a command can give it."""
        return None

    def markdown(self) -> str:
        """The report, ready to paste into a bug report. It ends with what is needed to make it again."""
        provenance = self.provenance()
        return markdown(self.blocks()) + (provenance.markdown() if provenance else "")

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return plain(self)

    def _repr_html_(self) -> str:
        return html(self.blocks())
