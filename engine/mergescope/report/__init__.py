"""A report as a few kinds of block, so that Markdown, a notebook, a page and a terminal all say the same.

In prose, what stands between backticks is shown as code. Everything else is escaped wherever it is drawn.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from mergescope.report.blocks import Block
from mergescope.report.html import html
from mergescope.report.markdown import markdown


class Report:
    """A result that can be shown. Subclasses are dataclasses."""

    def blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def markdown(self) -> str:
        """The report, ready to paste into a bug report."""
        return markdown(self.blocks())

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return _plain(self)

    def _repr_html_(self) -> str:
        return html(self.blocks())


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
