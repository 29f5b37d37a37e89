"""Where a report came from, so that whoever reads it can make it again."""

import re
import shlex
from typing import NamedTuple

from mergescope.display import safe
from mergescope.report.markdown import markdown
from mergescope.report.prose import listed, quoted


class Provenance(NamedTuple):
    files: tuple[str, ...]  # Their names, without the folders that they are in.
    arguments: tuple[str, ...]  # What follows `mergescope` on the command line.
    remark: str = ""  # Whatever the command alone does not reproduce.

    def markdown(self) -> str:
        """The last lines of a report."""
        from importlib.metadata import version  # Slow to import, and seldom needed.

        names = listed((quoted(name, 200) for name in self.files), most=30)
        source = f" from {names}" if self.files else ""
        command = safe(shlex.join(["mergescope", *self.arguments]))
        # The fence is longer than any run of backticks in the command, so that the command cannot close it.
        fence = "```" + max(re.findall("`+", command), key=len, default="")
        sentences = [f"Made by mergescope {version('mergescope')}{source}.", self.remark, "To make it again:"]
        return f"\n{markdown([' '.join(filter(None, sentences))])}\n{fence}sh\n{command}\n{fence}\n"
