"""The steps of a training run as a table, to print or download as an answer key."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.display import counted, visible
from mergescope.output import csv_bytes
from mergescope.report.blocks import Block, Table
from mergescope.report.figures import Axis, Curve, Plot
from mergescope.training import MODELS, MergeTraining, Training, UnigramTraining
from mergescope.training.pruning import PruningRound

_FEW_PIECES = 8
_MOST_POINTS = 1000


class AnswerKey(NamedTuple):
    """A row for each merge, or for each piece that Unigram removed."""

    rule: str  # How each step was decided.
    headers: tuple[str, ...]
    rows: list[tuple[str | int | float, ...]]
    total: int  # The number of rows in the whole key.

    def blocks(self) -> Iterator[Block]:
        yield self.rule
        if self.rows:
            yield Table([[_written(cell) for cell in row] for row in self.rows], self.headers)
        if self.total > len(self.rows):
            yield f"These are {len(self.rows):,} of {counted(self.total, 'row')}."

    def csv(self) -> bytes:
        return csv_bytes(self.headers, self.rows)


def answer_key(training: Training, most: int | None = None) -> AnswerKey:
    """The key of a run, or about `most` rows of it: the first merges, or a spread of each round's removals.

    A tie is marked only if the run recorded each merge's runner-up.
    """
    if isinstance(training, UnigramTraining):
        return _removals(training, most)
    return _merges(training, most)


def rule_of(training: Training) -> str:
    """How the run decided each step, in a sentence or two."""
    recipe = training.recipe
    if recipe.pruning:
        price = f", plus {recipe.pruning.token_price:g} for each token" if recipe.pruning.token_price else ""
        return (
            f"The loss is the text's negative log probability{price}. A piece's cost is the rise in the loss if it "
            "alone were removed. The cheapest go first, and single characters always stay."
        )
    if recipe.model == "wordpiece":
        winner = "The pair with the highest score wins: its count, divided by the counts of its two parts."
    else:
        winner = "The most frequent pair wins."
    return f"{winner} Overlaps count, so aaa holds a + a twice. {recipe.tie_sentence}"


def title_of(training: Training) -> str:
    """Such as "BPE, Stanford CS336"."""
    recipe = training.recipe
    return f"{MODELS[recipe.model]}, {recipe.title}" if recipe.model in MODELS else recipe.title


def telling_pieces(pruning: PruningRound) -> NDArray[np.int64]:
    """Places of a few pieces that show a round's choice, the cheapest first. A small vocabulary is shown whole.

    Otherwise they are the first and last that are removed, and a spread of those that stay.
    """
    stays = np.isfinite(pruning.costs)
    stays[pruning.removed] = False
    staying = np.flatnonzero(stays)
    staying = staying[np.argsort(pruning.costs[staying], kind="stable")]
    if len(pruning.removed) + len(staying) <= _FEW_PIECES:
        return np.concatenate([pruning.removed, staying])
    return np.concatenate([_spread(pruning.removed, 2), _spread(staying, 4)])


def curve_figure(training: Training, curves: Mapping[str, NDArray[np.int64]]) -> Plot:
    """Some results of `token_curve`, by the names of their texts. Each is drawn as a share of its highest count."""
    unit = "Rounds" if isinstance(training, UnigramTraining) else "Merges"
    steps = _spread(np.arange(training.steps + 1), _MOST_POINTS)
    lines = [Curve(name, steps, counts[steps] / counts.max()) for name, counts in curves.items()]
    title = f"Tokens against {unit.lower()} ({title_of(training)})"
    return Plot(title, lines, Axis(unit), Axis("Tokens", percent=True, from_zero=True))


def _spread(items: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """Evenly spaced items, the first and the last among them."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _merges(training: MergeTraining, most: int | None) -> AnswerKey:
    texts = training.token_texts()
    leaders = training.leaders[:most]
    is_wordpiece = training.recipe.model == "wordpiece"
    scores = leaders["count"] / np.maximum(leaders["left_count"] * leaders["right_count"].astype(float), 1)
    is_tie = (scores[:, 1:2] == scores[:, :1]).any(axis=1)
    rows: list[tuple[str | int | float, ...]] = []
    for step, (left, right, count) in enumerate(leaders[:, 0][["left", "right", "count"]].tolist()):
        made = training.first_merged + step
        figures = (count, float(scores[step, 0])) if is_wordpiece else (count,)
        parts = (visible(texts[left]), visible(texts[right]), visible(texts[made]))
        rows.append((step + 1, *parts, made, *figures, "tie" if is_tie[step] else ""))
    headers = ("Merge", "Left", "Right", "Token", "Id", *(("Count", "Score") if is_wordpiece else ("Count",)), "Tie")
    return AnswerKey(rule_of(training), headers, rows, len(training.leaders))


def _removals(training: UnigramTraining, most: int | None) -> AnswerKey:
    total = sum(len(pruning.removed) for pruning in training.rounds)
    rows: list[tuple[str | int | float, ...]] = []
    for number, pruning in enumerate(training.rounds, 1):
        removed = pruning.removed
        if most is not None and total > most:
            removed = _spread(removed, max(most // training.steps, 2))
        pieces = training.seed.take(pruning.pieces[removed])
        probabilities = np.exp(pruning.scores[removed]).tolist()
        for piece, probability, cost in zip(pieces, probabilities, pruning.costs[removed].tolist(), strict=True):
            rows.append((number, pruning.loss, visible(piece), probability, cost))
    return AnswerKey(rule_of(training), ("Round", "Loss", "Removed", "Probability", "Cost"), rows, total)


def _written(cell: str | int | float) -> str:
    if isinstance(cell, float):
        return f"{cell:,.1f}" if abs(cell) >= 10 else f"{cell:.3g}"
    return str(cell)
