"""Says what a pass over a corpus left out, for any report."""

from collections.abc import Iterator

from mergescope.corpus.blocks import Malformed
from mergescope.display import counted
from mergescope.report.blocks import Block, Heading, Table

_LISTED_ROWS = 30


def left_out(malformed: Malformed) -> str:
    """How much could not be read, such as "3 rows" or "1 file"."""
    whole_files = [place.line is None for place, _ in malformed.listed]
    if not any(whole_files):
        return counted(malformed.count, "row")
    if all(whole_files) and len(whole_files) == malformed.count:
        return counted(malformed.count, "file")
    return f"{malformed.count:,} files or rows"


def left_out_blocks(malformed: Malformed) -> Iterator[Block]:
    """A heading and a table of the first rows and files that were left out, or nothing if none was."""
    if not malformed.count:
        return
    shown = f", of which the first {_LISTED_ROWS}" if malformed.count > _LISTED_ROWS else ""
    yield Heading(f"{left_out(malformed)} could not be read{shown}", "warning", "left out")
    yield Table([(str(place), reason) for place, reason in malformed.listed[:_LISTED_ROWS]])
