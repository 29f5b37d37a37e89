"""What an audit found, and how it is worded."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mergescope.analysis.chat.audit.checks import AuditSettings
from mergescope.analysis.chat.audit.tally import AuditTally, FaultyRows, FindingCode, RowExample
from mergescope.analysis.chat.cautions.calls import NULL_FIELDS
from mergescope.analysis.chat.cautions.messages import NO_GENERATION_TAGS
from mergescope.analysis.chat.prefix import prompt_only_text
from mergescope.analysis.chat.template import template_for
from mergescope.analysis.inputs import chips_of
from mergescope.corpus import Malformed, Place
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Chips, Heading, Severity, Table
from mergescope.report.figures import Axis, Curve, Plot
from mergescope.report.prose import listed, quoted

_ROWS_NAMED = 12
_HISTOGRAM_BARS = 50
_PERCENTILES = {"median": 50, "p90": 90, "p99": 99}

# Each finding's severity, title and explanation, in the order in which they are reported.
_WORDING: dict[FindingCode, tuple[Severity, str, str]] = {
    "unreadable": ("error", "Not a conversation", "These rows or files could not be read, and are left out."),
    "refused": (
        "error",
        "The template refuses the row",
        "A trainer would stop with this error. The totals leave them out.",
    ),
    "nothing-trained": (
        "error",
        "Nothing is trained",
        "No token is in the loss mask, so the model learns nothing from the row.",
    ),
    "text-dropped": ("error", "The template leaves something out", "The model never sees that part of the row."),
    "no-stop-token": (
        "error",
        "The last answer ends without a stop token",
        "The model does not learn to stop. Close each answer with a stop token, or declare its terminator as one. If "
        "the template has `{% generation %}` tags, that token must be inside them.",
    ),
    "double-bos": (
        "error",
        "BOS comes twice",
        "The text has one, and the encoder adds another. The model gets only one when it is used. Encode without "
        "special tokens, or take BOS out of the text.",
    ),
    "marker-differs": (
        "error",
        "The response marker has other ids in the row than alone",
        "A trainer that looks for the marker's ids misses this answer, and masks it in silence. Give the trainer the "
        "ids that the rows have. If its last token joins the answer, put a newline after the marker.",
    ),
    "marker-missing": (
        "error",
        "The response marker is not in the row",
        "A trainer that looks for the marker masks the whole row.",
    ),
    "marker-padded": (
        "warning",
        "The response marker holds the PAD token",
        "A collator that masks PAD before it looks for the marker never finds it, and masks the whole row. Pad with "
        "another token, or leave this one out of the marker.",
    ),
    "marker-elsewhere": (
        "warning",
        "The response marker also stands where no answer starts",
        "A trainer that searches for its ids takes what follows for an answer, and trains on that too. Use a longer "
        "marker, with the special token that opens the turn.",
    ),
    "answer-removed": (
        "warning",
        "The context removes a whole answer",
        "The row is cut before the answer starts, so the model learns nothing from that answer.",
    ),
    "answer-cut": (
        "warning",
        "The context cuts an answer short",
        "The answer loses its end, so the model is trained on an answer that never stops.",
    ),
    "border-token": (
        "warning",
        "A token spans the border between prompt and answer",
        "In use, the prompt ends inside this token, so the model gets ids that it was not trained on. Whitespace at "
        "the start of an answer, or at the end of the generation prompt, is the usual cause.",
    ),
    "special-token-in-text": (
        "warning",
        "The text holds a special token",
        "The model cannot tell it from the template's own. The row may have been templated already.",
    ),
    "empty-answer": ("warning", "An answer is empty", "The model is trained to stop without saying anything."),
    "unknown-role": (
        "warning",
        "A turn has an unknown role",
        "Only the assistant's turns are trained, and the template may not write this one as the model expects.",
    ),
    "parts-printed": (
        "warning",
        "A list of parts is printed as a list",
        "The template does not understand parts, so the model is trained on Python's brackets. Give it strings.",
    ),
    "turn-opened": (
        "warning",
        "The row ends with the start of another answer",
        "The template writes its generation prompt even when none is asked for. A trainer that takes all after the "
        "prompt trains on that too.",
    ),
    "prompt-differs": (
        "warning",
        "The row does not start with its own prompt",
        "The template writes the prompt otherwise once the answer follows it. The model gets a prompt that it was not "
        "trained on, and a trainer that masks by the prompt's length masks the wrong tokens.",
    ),
    "call-garbled": ("warning", "The template garbles a tool call", "The model learns to write its calls like this."),
    "image-unplaced": (
        "warning",
        "The row has an image, and no placeholder for it",
        "Unless the trainer puts one in, it fails because the image's features have no tokens to go to.",
    ),
    "null-parameter": ("warning", "A tool has parameters that are null", NULL_FIELDS),
    "reasoning-untrained": (
        "warning",
        "The template leaves out the last answer's reasoning",
        "The model is trained to answer without thinking. Train with a template that keeps the reasoning.",
    ),
    "empty-thought": (
        "note",
        "The template adds an empty thought, which is trained",
        "The answer has no reasoning, so the model learns to close `<think>` at once. To keep its reasoning, give the "
        "row some, or leave that block out of the loss.",
    ),
    "reasoning-dropped": (
        "note",
        "The template leaves out reasoning",
        "Many templates keep only the last answer's. To train on the rest, split the row after each answer.",
    ),
    "reasoning-renamed": (
        "note",
        "Only transformers 5 finds the reasoning",
        "With any other program, the model is trained without it. Store it under the key that the template reads.",
    ),
    "stop-not-eos": (
        "note",
        "The last answer ends with a stop token that is not the tokenizer's EOS",
        "A trainer that unmasks or looks for `eos_token` alone misses it, and the model does not learn to stop. Tell "
        "such a trainer which token ends a turn.",
    ),
    "stop-is-pad": (
        "note",
        "The last answer ends with the PAD token",
        "A trainer that masks padding by its id masks this token too, and the model does not learn to stop. Pad with "
        "another token.",
    ),
}


@dataclass(frozen=True)
class AuditFinding:
    """One fault. `count` rows have it; `rows` lists the first of them, and `example` draws the very first."""

    code: FindingCode
    severity: Severity
    title: str
    explanation: str
    count: int
    rows: list[Place]
    example: RowExample

    def summary_blocks(self) -> Iterator[Block]:
        label = f"{self.severity.capitalize()}: {self.code}"
        yield Heading(f"{self.title}: {counted(self.count, 'row')}", self.severity, label)
        yield self.explanation
        yield f"In {_named_rows(self.rows, self.count)}."
        if self.example.remark:
            remark = self.example.remark if self.example.ids else quoted(self.example.remark, 300).replace("␣", " ")
            yield f"{row_name(self.example.row)}: {remark}"


@dataclass(frozen=True)
class Audit(Report):
    """The totals are those of the rows that the template rendered, before the context cuts any."""

    conversations: int
    tokens: int
    trained_tokens: int
    lengths: dict[str, float]  # In tokens: min, median, mean, p90, p99 and max.
    context: int
    over_context: int  # Rows that are longer than the context.
    answers: int
    answers_cut: int
    answers_removed: int
    trained_tokens_lost: int  # To the context.
    formats: dict[str, int]  # How many rows were read in each format.
    unused_columns: list[str]
    findings: list[AuditFinding]
    marker: str | None
    has_generation_tags: bool
    is_joined: bool  # The model has no template.
    prompt_only_text: str  # The end of the generation prompt, if the template does not write it before an answer.
    first_row: RowExample | None = field(repr=False)
    length_counts: dict[int, int] = field(repr=False)  # How many rows have each length.
    tokenizer: Tokenizer = field(repr=False, compare=False)

    @property
    def has_faults(self) -> bool:
        """Whether there is an error or a warning."""
        return any(finding.severity != "note" for finding in self.findings)

    def blocks(self) -> Iterator[Block]:
        yield from self.summary_blocks()
        for finding in self.findings:
            yield from finding.summary_blocks()
            if finding.example.ids:
                yield self._drawn(finding.example)

    def summary_blocks(self) -> Iterator[Block]:
        lost_share = self.trained_tokens_lost / max(self.trained_tokens, 1)
        lost = f". The context cuts off {lost_share:.1%} of that" if self.trained_tokens_lost else ""
        yield Heading(
            f"{quoted(self.tokenizer.name)} makes {counted(self.tokens, 'token')} of "
            f"{counted(self.conversations, 'conversation')}, and is trained on "
            f"{self.trained_tokens / max(self.tokens, 1):.1%}{lost}"
        )
        rows = [
            ("Read as", listed(f"{name} ({count:,})" for name, count in self.formats.items())),
            ("Trained", f"{counted(self.trained_tokens, 'token')}, in {counted(self.answers, 'answer')}"),
            ("Tokens in a row", ", ".join(f"{name} {value:,.0f}" for name, value in self.lengths.items())),
            (f"Context of {self.context:,}", self._context_summary()),
        ]
        if self.unused_columns:
            rows.append(("Not used", listed(map(quoted, self.unused_columns), 12)))
        yield Table(rows)
        yield from self._remarks()
        codes = {finding.code for finding in self.findings}
        if self.marker and self.conversations and not codes & {"marker-differs", "marker-missing"}:
            yield f"The marker {quoted(self.marker)} has the same ids in every row as alone."
            yield "If a trainer still masks everything, the fault is in its own search for the marker, or in its text."
        if not self.has_faults:
            verdict = "No error or warning was found" if self.findings else "No fault was found"
            if self._has_untagged_answers():
                verdict += ", for a trainer that finds the answers in the finished text"
            yield Heading(verdict, "good")
            yield (
                "Every row renders whole, fits the context, trains on something and ends with a stop token. None "
                "doubles BOS, holds a special token in its text, or has a token across the start of an answer."
            )

    def length_figure(self) -> Plot:
        """A histogram of the rows' lengths, with a line at the context if any row is longer."""
        longest = max(self.length_counts, default=0)
        width = longest // _HISTOGRAM_BARS + 1
        rows = np.bincount(np.array(list(self.length_counts), int) // width, list(self.length_counts.values()))
        middles = np.arange(len(rows)) * width + (width - 1) / 2
        return Plot(
            "Lengths of the conversations",
            [Curve("Rows", middles, rows, "columns")],
            Axis("Tokens", from_zero=True),
            Axis("Rows", from_zero=True),
            (self.context, "context") if self.over_context else None,
        )

    def _remarks(self) -> Iterator[str]:
        """What the result assumes about the trainer."""
        if "text" in self.formats:
            yield (
                "A row's `text` is encoded as it is, with the BOS and EOS that the tokenizer adds, and all of it is "
                "trained. Some trainers append an EOS of their own."
            )
        if self.formats.keys() == {"text"}:
            return
        if self.is_joined:
            yield "The model has no chat template, so each prompt is followed directly by its completion and by EOS."
            return
        if self._has_untagged_answers():
            yield NO_GENERATION_TAGS
        if self.prompt_only_text:
            yield (
                f"The generation prompt ends with {quoted(self.prompt_only_text)}, which the template does not write "
                "before a finished answer. A trainer that finds an answer by the length of its prompt masks the "
                "answer's start, or drops the row."
            )
        bos = list(self.tokenizer.spec.wrap.before)
        first_ids = self.first_row.ids[:2] if self.first_row else []
        if bos and first_ids[:1] == bos and first_ids != 2 * bos:
            yield "Each row has its BOS. A trainer that adds special tokens as it encodes the rows gives them a second."

    def _has_untagged_answers(self) -> bool:
        uses_template = self.formats.keys() != {"text"} and not self.is_joined
        return uses_template and bool(self.trained_tokens) and not self.has_generation_tags

    def _context_summary(self) -> str:
        if not self.over_context:
            return "every row fits"
        return (
            f"{counted(self.over_context, 'row')} too long: {counted(self.answers_cut, 'answer')} cut, "
            f"{self.answers_removed:,} removed whole, and {counted(self.trained_tokens_lost, 'trained token')} lost"
        )

    def _drawn(self, example: RowExample) -> Table:
        marked = range(example.marked[0], example.marked[-1] + 1) if example.marked else range(0)
        row: tuple[str, Chips] = (row_name(example.row), chips_of(self.tokenizer, example.ids, marked))
        return Table([row])


def row_name(place: Place) -> str:
    return quoted(place.file) if place.line is None else f"Row {place.line}"


def audit_result(settings: AuditSettings, tally: AuditTally, malformed: Malformed) -> Audit:
    template = template_for(settings.tokenizer, settings.template)
    faults = dict(tally.faults)
    if malformed.count:
        places = [problem.place for problem in malformed.listed]
        faults["unreadable"] = FaultyRows(malformed.count, places, RowExample(*malformed.listed[0]))
    findings = [
        AuditFinding(code, *wording, faults[code].count, faults[code].places, faults[code].example)
        for code, wording in _WORDING.items()
        if code in faults
    ]
    return Audit(
        conversations=tally.lengths.total(),
        tokens=sum(length * count for length, count in tally.lengths.items()),
        trained_tokens=tally.counts["trained_tokens"],
        lengths=_length_summary(tally.lengths),
        context=settings.context,
        over_context=sum(count for length, count in tally.lengths.items() if length > settings.context),
        answers=tally.counts["answers"],
        answers_cut=tally.counts["answers_cut"],
        answers_removed=tally.counts["answers_removed"],
        trained_tokens_lost=tally.counts["trained_tokens_lost"],
        formats=dict(tally.formats),
        unused_columns=list(tally.unused_columns),
        findings=findings,
        marker=settings.marker,
        is_joined=settings.is_joined,
        has_generation_tags=template.facts.has_generation_tags,
        prompt_only_text=prompt_only_text(template),
        first_row=tally.first_row,
        length_counts=dict(sorted(tally.lengths.items())),
        tokenizer=settings.tokenizer,
    )


def _length_summary(lengths: Counter[int]) -> dict[str, float]:
    """A percentile is the shortest length that at least that share of the rows does not exceed."""
    values, counts = zip(*sorted((lengths or {0: 1}).items()), strict=True)
    percentiles = np.percentile(values, list(_PERCENTILES.values()), weights=counts, method="inverted_cdf")
    return {
        "min": values[0],
        "mean": float(np.average(values, weights=counts)),
        **dict(zip(_PERCENTILES, map(int, percentiles), strict=True)),
        "max": values[-1],
    }


def _named_rows(places: list[Place], total: int) -> str:
    """Such as "`a.jsonl`, rows 3 and 8; `b.jsonl`, row 1; and 40 more"."""
    phrases = []
    for file, group in itertools.groupby(places[:_ROWS_NAMED], lambda place: place.file):
        lines = [str(place.line) for place in group if place.line is not None]
        noun = "row" if len(lines) == 1 else "rows"
        phrases.append(f"{quoted(file)}, {noun} {listed(lines, _ROWS_NAMED)}" if lines else quoted(file))
    if total > _ROWS_NAMED:
        phrases.append(f"and {total - _ROWS_NAMED:,} more")
    return "; ".join(phrases)
