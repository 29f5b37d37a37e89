"""What the sample passage costs in each language."""

from collections.abc import Iterator, Sequence

from mergescope.analysis.compare.loss import is_lossy
from mergescope.analysis.compare.passages import CAVEAT, PassageCost, passages
from mergescope.analysis.compare.views.groups import ratio_heat
from mergescope.analysis.compare.views.wording import LOSS_NOTE, loss_remark, number, sentences
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import Cell, HeatMap


def passage_blocks(names: Sequence[str], costs: list[PassageCost]) -> Iterator[Block]:
    rows: dict[str, list[str]] = {}
    for cost in costs:
        relative = f" ({cost.relative_to_english:.1f}×)" if cost.relative_to_english else ""
        mark = "† " if cost.lost else ""
        rows.setdefault(cost.passage, []).append(f"{mark}{number(cost.tokens)}{relative}")
    yield Heading("Tokens for one passage, and relative to English")
    yield Table([(passage, *cells) for passage, cells in rows.items()], ("", *names), numeric=True)
    yield _caption(costs)


def passages_figure(names: Sequence[str], costs: list[PassageCost], relative: bool = True) -> HeatMap:
    """Each translation's tokens relative to English or, without `relative`, every sample's bytes per token."""
    rows = [passage.name for passage in passages() if passage.script or not relative]
    cells = [[_cell(cost, relative) for cost in costs if cost.passage == row] for row in rows]
    title = "Tokens relative to English" if relative else "Bytes per token"
    return HeatMap(title, rows, names, cells, warm=relative, caption=_caption(costs))


def _caption(costs: list[PassageCost]) -> str:
    return sentences(CAVEAT, LOSS_NOTE if any(cost.lost for cost in costs) else "")


def _cell(cost: PassageCost, relative: bool) -> Cell:
    if cost.tokens is None:
        return Cell("–", None, f"{cost.name} cannot encode the {cost.passage} text.")
    note = f"{cost.passage} with {cost.name}: {cost.tokens:,} tokens, {number(cost.bytes_per_token, '.2f')} bytes each"
    if cost.relative_to_english:
        note += f", {cost.relative_to_english:.2f} times English"
    value = cost.relative_to_english if relative else cost.bytes_per_token
    text = number(value, ".0f" if value and value >= 9.95 else ".1f")
    return Cell(text, ratio_heat(value), f"{note}.{loss_remark(cost.lost_share)}", is_lossy(cost.lost_share))
