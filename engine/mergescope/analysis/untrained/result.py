"""What `untrained` reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mergescope.analysis.inputs import name_of, provenance_of
from mergescope.analysis.untrained.scoring import Ids, Method, cosine_distances
from mergescope.analysis.vocabulary import shown
from mergescope.corpus.blocks import Malformed
from mergescope.corpus.wording import left_out_blocks
from mergescope.display import counted, visible
from mergescope.errors import MergescopeError
from mergescope.formats.weights.matrix import Rows, StoredMatrix
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import Axis, Curve, Plot
from mergescope.report.prose import listed, quoted
from mergescope.report.provenance import Provenance

CAUTION = "This ranking is a suspicion: it comes from the weights alone, and no model was run to confirm it."
_SCORE_NAMES: dict[Method, str] = {
    "distance-to-unused": "Distance to the unused rows",
    "distance-to-cluster": "Distance to the tightest cluster",
    "norm": "Length of the input row",
}
_MOST_IN_A_TABLE = 30
_MOST_POINTS = 2500


@dataclass(frozen=True)
class RankedToken:
    id: int
    token: str
    score: float  # The lower, the more suspect.
    relative_score: float  # As a share of the median score.
    norm: float
    suspect: bool
    untouched: bool  # Its row cannot be told from those that no text reaches. Other suspects have moved a little.
    special: bool
    in_template: bool  # The chat template writes it, or generation stops at it.
    occurrences: int | None  # In the corpus, if one was given.


@dataclass(frozen=True)
class Untrained(Report):
    summary: str
    method: Method
    tensor: str
    tensor_type: str
    tied: bool
    median: float
    threshold: float  # A token that scores below this is called a suspect.
    suspects: int
    reference_ids: tuple[int, ...]
    not_ranked: int  # Rows that no text can reach: padding, and bytes that UTF-8 never uses.
    tokens: tuple[RankedToken, ...]  # The most suspect first.
    used: tuple[RankedToken, ...]  # The suspects that the chat template or the corpus uses.
    notes: tuple[str, ...]
    tokenizer: Tokenizer = field(repr=False)
    matrix: StoredMatrix = field(repr=False)
    scores: Rows = field(repr=False)  # For every id that has a row.
    order: Ids = field(repr=False)  # All the ranked ids, the most suspect first.
    malformed: Malformed = field(repr=False)  # What could not be read of the corpus.

    @property
    def chat_at_risk(self) -> bool:
        """Whether the chat template uses a token whose row looks untouched."""
        return any(token.in_template and token.untouched for token in self.used)

    def neighbours(self, token_id: int, count: int = 10, progress: Progress | None = None) -> list[tuple[int, float]]:
        """The ids whose input rows are most like this token's, with their cosine similarities. Reads the file again."""
        if not 0 <= token_id < len(self.scores):
            raise MergescopeError(f"{self.tokenizer.name} has rows for the ids 0 to {len(self.scores) - 1} only.")
        distances, _ = cosine_distances(self.matrix, len(self.scores), self.matrix.take([token_id])[0], progress)
        nearest = [other for other in np.argsort(distances, kind="stable")[: count + 1].tolist() if other != token_id]
        return [(other, 1 - float(distances[other])) for other in nearest[:count]]

    def figure(self) -> Plot:
        """Each token's score against its id. Of the tokens that are not suspects, an even sample is drawn."""
        names = shown(self.tokenizer.spec.vocabulary)
        others = np.sort(self.order[self.suspects :])
        groups = {"Other tokens (a sample)": others, "Suspects": self.order[: self.suspects]}
        curves = []
        for name, ids in groups.items():
            drawn = ids[:: 1 + len(ids) // _MOST_POINTS]
            notes = [f"{visible(names[token_id])} ({token_id})" for token_id in drawn.tolist()]
            curves.append(Curve(name, drawn, self.scores[drawn], "points", notes))
        y_axis = Axis(_SCORE_NAMES[self.method], from_zero=True)
        return Plot("How far training has moved each token's row", curves, Axis("Token id"), y_axis)

    def provenance(self) -> Provenance:
        return provenance_of("untrained", self.tokenizer)

    def blocks(self) -> Iterator[Block]:
        yield from self.verdict_blocks()
        yield Heading("The lowest scores")
        yield self._table(self.tokens)
        if len(self.tokens) > _MOST_IN_A_TABLE:
            yield f"These are the first {_MOST_IN_A_TABLE} of the {len(self.tokens):,} that `--json` lists."

    def verdict_blocks(self) -> Iterator[Block]:
        """The answer, the suspects that are in use, and how the scores were found."""
        yield Heading(self.summary, "warning" if self.chat_at_risk else "note", "Suspicion")
        yield CAUTION
        if self.used:
            yield self._table(self.used)
        yield self._method()
        yield from self.notes
        yield from left_out_blocks(self.malformed)

    def _method(self) -> str:
        references = listed((name_of(self.tokenizer, i) for i in self.reference_ids[:3]), 3, len(self.reference_ids))
        measure = {
            "norm": "The output layer is separate, so the score is the length of a token's input row.",
            "distance-to-unused": "It is also the output layer, so the score is a row's cosine distance to the mean of "
            f"rows that no text can reach: {references}.",
            "distance-to-cluster": "It is also the output layer, and has no rows that are known to be unused. So the "
            f"score is a row's cosine distance to the tightest cluster near the mean row: {references}.",
        }[self.method]
        skipped = f" {counted(self.not_ranked, 'row')} that no text can reach were left out." if self.not_ranked else ""
        return (
            f"The embedding is {quoted(self.tensor)}, {self.matrix.rows:,} by {self.matrix.width:,} in "
            f"{self.tensor_type}. {measure} The median is {self.median:.3g}, and a suspect scores under "
            f"{self.threshold:.3g}.{skipped}"
        )

    def _table(self, tokens: Sequence[RankedToken]) -> Table:
        rows = [
            (name_of(self.tokenizer, token.id), f"{token.score:.3g}", f"{token.relative_score:.0%}", remarks_on(token))
            for token in tokens[:_MOST_IN_A_TABLE]
        ]
        return Table(rows, ("Token", "Score", "Of the median", "Remarks"))


def remarks_on(token: RankedToken) -> str:
    """What is known of a token beside its score, in a few words."""
    remarks = ["looks untouched"] if token.untouched else []
    if token.in_template:
        remarks.append("used in chat")
    elif token.special:
        remarks.append("special")
    if token.occurrences:
        remarks.append(f"{counted(token.occurrences, 'time')} in the corpus")
    return ", ".join(remarks)
