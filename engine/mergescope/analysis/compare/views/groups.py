"""A corpus by group: the tokens of each, and on parallel text what each language pays."""

import math
import os
from collections.abc import Collection, Iterator, Sequence

from mergescope.analysis.compare.fairness import Parity
from mergescope.analysis.compare.loss import is_lossy
from mergescope.analysis.compare.statistics import Statistics
from mergescope.analysis.compare.views.wording import (
    LOSS_NOTE,
    Figures,
    cheapest,
    loss_remark,
    number,
    sentences,
)
from mergescope.report.blocks import Block, Heading
from mergescope.report.figures import Cell, HeatMap
from mergescope.report.prose import listed

PREMIUM_MEANING = "A premium is how many times the baseline's tokens a language takes to say the same."
GINI_MEANING = "Gini is 0 if all languages take equally many tokens, and nears 1 as they grow more unequal."

_MOST_GROUPS = 40
_MOST_LANGUAGES = 250  # FLORES has about 200.
_HOTTEST_RATIO = 8


def ratio_heat(value: float | None) -> float | None:
    """The shade of a ratio, from none at 1 to the darkest at 8."""
    return min(max(math.log(value, _HOTTEST_RATIO), 0), 1) if value else None


def groups_figure(statistics: Statistics) -> HeatMap:
    """The largest groups' tokens, shaded by how far they are above the row's fewest."""
    rows = _rows(statistics, set(_largest(statistics, statistics.groups, _MOST_GROUPS)))
    cells = [[_tokens_cell(record, cheapest(row)) for record in row] for row in rows.values()]
    title = "Tokens, and characters per token, by group"
    if len(statistics.groups) > _MOST_GROUPS:
        title += f": the {len(rows)} largest of {len(statistics.groups):,}"
    return HeatMap(title, _labels(list(rows)), statistics.names, cells, warm=True, caption=_loss_note(cells))


def premiums_figure(statistics: Statistics, parity: Parity) -> HeatMap:
    """Each language's premium, the baseline first, and Gini in the last row."""
    rows = _rows(statistics, parity.segments)
    shown = list(dict.fromkeys([parity.baseline, *_largest(statistics, rows, _MOST_LANGUAGES)]))
    cells = [
        [_premium_cell(record, base, parity) for record, base in zip(rows[group], rows[parity.baseline], strict=True)]
        for group in shown
    ]
    ginis = []
    for position, name in enumerate(statistics.names):
        flagged = any(is_lossy(row[position]["lost_share"]) for row in rows.values())
        ginis.append(Cell(number(parity.gini[name], ".3f"), None, GINI_MEANING, flagged))
    labels = _labels(shown)
    title = f"Premium over {labels[0]}"
    if len(shown) < len(rows):
        title += f": {len(shown)} of {len(rows):,} groups"
    caption = sentences(alignment_note(parity), _loss_note([*cells, ginis]))
    return HeatMap(title, [*labels, "Gini"], statistics.names, [*cells, ginis], warm=True, caption=caption)


def alignment_note(parity: Parity) -> str:
    """Whether the groups can be translations of each other, as far as counting shows."""
    count = parity.segments[parity.baseline]
    if not parity.misaligned:
        return f"Every group has {count:,} rows or lines. The figures hold if those are translations of each other."
    baseline, *labels = _labels([parity.baseline, *parity.misaligned])
    others = [f"{label} has {parity.segments[group]:,}" for label, group in zip(labels, parity.misaligned, strict=True)]
    return (
        f"The groups are not aligned: {baseline} has {count:,} rows or lines, but {listed(others)}. "
        "So the premiums and Gini also reflect how much text each has, and do not measure fairness."
    )


def parity_blocks(statistics: Statistics, parity: Parity) -> Iterator[Block]:
    figure = premiums_figure(statistics, parity)
    yield Heading(figure.title, "warning", "not aligned") if parity.misaligned else Heading(figure.title)
    yield figure.table()
    yield sentences(PREMIUM_MEANING, GINI_MEANING)
    yield figure.caption


def _rows(statistics: Statistics, groups: Collection[str]) -> dict[str, list[Figures]]:
    """For each group, each tokenizer's figures."""
    rows: dict[str, list[Figures]] = {}
    for record in statistics.by_group(only=groups):
        rows.setdefault(record["group"], []).append(record)
    return rows


def _largest(statistics: Statistics, groups: Collection[str], most: int) -> list[str]:
    """Those of the groups that have the most text, in the corpus's order."""
    sizes = statistics.group_sizes()
    kept = set(sorted(groups, key=lambda group: -sizes[group]["bytes"])[:most])
    return [group for group in groups if group in kept]


def _labels(groups: Sequence[str]) -> list[str]:
    """The names without a folder that they all start with."""
    labels = list(groups)
    while True:
        folder, separator, _ = labels[0].partition(os.sep)
        if len(labels) == 1 or not separator or not all(label.startswith(folder + separator) for label in labels):
            return labels
        labels = [label.removeprefix(folder + separator) for label in labels]


def _loss_note(cells: list[list[Cell]]) -> str:
    return LOSS_NOTE if any(cell.flagged for row in cells for cell in row) else ""


def _tokens_cell(record: Figures, fewest: Figures | None) -> Cell:
    tokens = record["tokens"]
    note = (
        f"{record['group']} with {record['name']}: {number(record['bytes_per_token'], '.2f')} bytes per token, "
        f"{record['byte_fallback']:,} fallback bytes, {record['unknown']:,} unknown, "
        f"{record['split_characters']:,} split characters.{loss_remark(record['lost_share'])}"
    )
    heat = 1 - fewest["tokens"] / tokens if fewest and fewest["tokens"] < tokens else None
    text = f"{tokens:,} ({number(record['characters_per_token'], '.2f')})"
    return Cell(text, heat, note, is_lossy(record["lost_share"]))


def _premium_cell(record: Figures, baseline: Figures, parity: Parity) -> Cell:
    premium = parity.premiums[record["name"]][record["group"]]
    note = (
        f"{record['group']} with {record['name']}: {record['tokens']:,} tokens, against {baseline['tokens']:,} "
        f"for the baseline.{loss_remark(record['lost_share'])}"
    )
    flagged = is_lossy(record["lost_share"]) or is_lossy(baseline["lost_share"])
    return Cell(number(premium, ".2f"), ratio_heat(premium), note, flagged)
