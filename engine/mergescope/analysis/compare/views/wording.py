"""How every view of a comparison writes its numbers, and marks those that lost text flatters."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mergescope.analysis.compare.loss import TOLERATED_LOSS, is_lossy
from mergescope.report.blocks import Block, Heading
from mergescope.report.figures import HeatMap

Figures = Mapping[str, Any]  # One record of `Statistics.summary` or `Statistics.by_group`.

LOSS_NOTE = (
    f"A † means that over {TOLERATED_LOSS:.0%} of the text was lost, as unknown tokens or deleted characters, "
    "so a low count is no merit."
)


def number(value: float | None, style: str = ",") -> str:
    return "–" if value is None else format(value, style)


def percent(share: float | None) -> str:
    """A share that is not zero is never rounded to it."""
    if share is None:
        return "–"
    if share == 0:
        return "0%"
    if share < 0.0001:
        return "<0.01%"
    return f"{share:.2%}" if share < 0.1 else f"{share:.1%}"


def money(amount: float) -> str:
    """Two decimals, or as many as three digits of a small amount need."""
    if amount >= 1 or amount == 0:
        return f"{amount:,.2f}"
    exponent = int(f"{amount:e}".partition("e")[2])
    return f"{amount:.{2 - exponent}f}"


def marked(text: str, lost_share: float | None) -> str:
    return f"† {text}" if is_lossy(lost_share) else text


def loss_note(lost_shares: Iterable[float | None]) -> str:
    """What the † means, or nothing if no figure has one."""
    return LOSS_NOTE if any(map(is_lossy, lost_shares)) else ""


def loss_remark(lost_share: float | None) -> str:
    """A sentence to append to what a page says about one cell, or nothing."""
    return f" It loses {percent(lost_share)} of the text, so a low count is no merit." if is_lossy(lost_share) else ""


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def table_blocks(figure: HeatMap) -> Iterator[Block]:
    """A heat map for a report that has no pictures."""
    yield Heading(figure.title)
    yield figure.table()
    if figure.caption:
        yield figure.caption


def cheapest(records: Iterable[Figures]) -> Figures | None:
    """The record with the fewest tokens among those that keep the text, if any does."""
    faithful = [record for record in records if not is_lossy(record["lost_share"])]
    return min(faithful, key=lambda record: record["tokens"], default=None)
