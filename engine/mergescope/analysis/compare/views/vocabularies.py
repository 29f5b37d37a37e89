"""What some vocabularies share, and the scripts that they spend their tokens on."""

import math
from collections.abc import Iterator, Sequence

from mergescope.analysis.compare.overlap import Overlap
from mergescope.analysis.compare.views.wording import number, percent
from mergescope.display import counted
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import Cell, HeatMap


def overlap_blocks(names: Sequence[str], overlap: Overlap) -> Iterator[Block]:
    shared = [(name, *map(number, row)) for name, row in zip(names, overlap.shared.tolist(), strict=True)]
    unique = ("In no other", *(number(len(ids)) for ids in overlap.unique))
    yield Heading("Tokens in common, by their bytes")
    yield Table([*shared, unique], ("", *names), numeric=True)


def overlap_figure(names: Sequence[str], overlap: Overlap) -> HeatMap:
    cells = [
        [_shared_cell(name, other, count, row[position]) for other, count in zip(names, row, strict=True)]
        for position, (name, row) in enumerate(zip(names, overlap.shared.tolist(), strict=True))
    ]
    caption = "Tokens match by their bytes. The diagonal has each vocabulary's size, without markers such as <s>."
    return HeatMap("The share of each row's tokens that the column has too", names, names, cells, caption=caption)


def scripts_figure(names: Sequence[str], overlap: Overlap) -> HeatMap:
    most = max(max(counts) for counts in overlap.scripts.values())
    cells = [
        [_script_cell(name, script, count, most) for name, count in zip(names, counts, strict=True)]
        for script, counts in overlap.scripts.items()
    ]
    return HeatMap("Tokens by script", list(overlap.scripts), names, cells)


def _shared_cell(name: str, other: str, count: int, size: int) -> Cell:
    if name == other:
        return Cell(f"{size:,}", None, f"{name} has {counted(size, 'distinct token')} that stand for text.")
    share = count / max(size, 1)
    return Cell(percent(share), share, f"{other} has {count:,} of the {size:,} tokens of {name}.")


def _script_cell(name: str, script: str, count: int, most: int) -> Cell:
    heat = (math.log1p(count) / math.log1p(most)) ** 2
    return Cell(f"{count:,}", heat, f"{script}: {counted(count, 'token')} in {name}.")
