"""What `diff` reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from mergescope.analysis.diagnose.diff.lines import Lines
from mergescope.analysis.diagnose.diff.settings import Draft, Setting
from mergescope.analysis.diagnose.diff.suspects import Stage
from mergescope.analysis.diagnose.diff.vocabularies import Relation, TokenChange, Vocabularies
from mergescope.analysis.inputs import as_text, chips_of
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause
from mergescope.report import Report
from mergescope.report.blocks import Block, Chips, Heading, Table, Tone
from mergescope.report.prose import listed, parting, quoted

Verdict = Literal["same", "differs", "unknown"]

_NO_MARKS = range(0), range(0)
_TONES: dict[Verdict, Tone] = {"same": "good", "differs": "error", "unknown": "warning"}


@dataclass(frozen=True)
class Witness:
    """The ids are those of `encode(text)`. `runtime` marks a quirk that no setting in either file could change."""

    text: str
    ids_a: list[int]
    ids_b: list[int]
    stage: Stage
    origin: Literal["file", "runtime"]
    cause: str


@dataclass(frozen=True)
class Diff(Report):
    verdict: Verdict
    summary: str
    vocab: Relation
    names: tuple[str, str]
    witnesses: tuple[Witness, ...]  # The one that affects most text first, and quirks last.
    failures: tuple[str, ...]  # Texts that only one of the two can encode.
    unproven: tuple[str, ...]  # Differences in the specs for which no witness was found.
    vocabulary: Vocabularies
    settings: tuple[Setting, ...]
    draft: Draft
    corpus: Lines | None
    a: Tokenizer = field(repr=False)
    b: Tokenizer = field(repr=False)

    def blocks(self) -> Iterator[Block]:
        yield from self.verdict_blocks()
        yield from self.witness_blocks("file")
        yield from self.detail_blocks()
        yield from self.witness_blocks("runtime")

    def verdict_blocks(self) -> Iterator[Block]:
        yield Heading(self.summary, _TONES[self.verdict], self.verdict.capitalize())
        advice = " The right one is whichever the model was trained with." * (self.verdict == "differs")
        a, b = (f"{quoted(each.name)} ({each.spec.about.format})" for each in (self.a, self.b))
        yield f"A is {a}, and B is {b}.{advice}"
        yield from self.corpus_blocks()

    def corpus_blocks(self) -> Iterator[Block]:
        if lines := self.corpus:
            apart = f" Apart from BOS and EOS, {lines.affected_in_text:,} do." * (
                lines.affected != lines.affected_in_text
            )
            example = f" The shortest is {quoted(lines.examples[0])}." if lines.examples else ""
            share = f"{lines.share:.1%}" if lines.share >= 0.001 or not lines.affected else "under 0.1%"
            count = f"{lines.affected:,} of {counted(lines.lines, 'line')}"
            yield f"In your corpus, {count} ({share}) get other ids.{apart}{example}"
            if lines.left_out_count:
                yield f"{counted(lines.left_out_count, 'row')} could not be read: {'; '.join(lines.left_out)}"

    def witness_blocks(self, origin: str) -> Iterator[Block]:
        for witness in self.witnesses:
            if witness.origin == origin:
                badge = f"{witness.stage.capitalize()} stage" if origin == "file" else "Runtime quirk"
                yield Heading(sentence(witness.cause), "note", badge)
                yield _traces(self.a, self.b, witness)
        if origin == "file":
            yield from map(sentence, self.failures)
            yield from (f"No text was found that shows this difference: {cause}." for cause in self.unproven)

    def detail_blocks(self) -> Iterator[Block]:
        tokens = self.vocabulary
        yield Heading("Vocabularies")
        rows = [("Tokens", f"{tokens.size_a:,} in A, {tokens.size_b:,} in B, {tokens.shared:,} in both")]
        groups = {
            "Only in A": tokens.removed,
            "Only in B": tokens.added,
            "Moved": tokens.moved,
            "Retyped": tokens.retyped,
        }
        for label, changes in groups.items():
            if changes.count:
                rows.append((label, listed(map(_described, changes.tokens[:6]), 6, changes.count)))
        yield Table([*rows, ("As draft", self.draft.reason)])
        yield Heading("Settings")
        yield Table(
            [
                (
                    f"{each.stage.capitalize()}: {each.name[0].lower()}{each.name[1:]}",
                    each.a or "none",
                    "the same" if each.a == each.b else each.b or "none",
                )
                for each in self.settings
            ],
            ("", "A", "B"),
        )


def sentence(clause: str) -> str:
    """Names such as llama.cpp keep their case."""
    return f"{clause.replace('the ', 'The ', 1) if clause.startswith('the ') else clause}."


def _described(change: TokenChange) -> str:
    if change.id_a == change.id_b:
        return f"{quoted(change.token)} ({change.kind_a} → {change.kind_b})"
    return f"{quoted(change.token)} ({' → '.join(str(i) for i in (change.id_a, change.id_b) if i is not None)})"


def _traces(a: Tokenizer, b: Tokenizer, witness: Witness) -> Table:
    """Both traces, with the stage at which they part marked."""
    traces = [tokenizer.trace(witness.text, by_word=False) for tokenizer in (a, b)]
    rows: list[tuple[str | Chips, ...]] = [("Text", *[quoted(witness.text)] * 2)]
    found = [trace.ids[trace.causes == Cause.ADDED_TOKEN].tolist() for trace in traces]
    if any(found):
        marks = parting(*found) if witness.stage == "special" else _NO_MARKS
        rows.append(("Special tokens", *map(chips_of, (a, b), found, marks)))
    for stage, label, name in ("normalize", "Normalized", "normalized"), ("split", "Chunks", "chunks"):
        texts = [list(getattr(trace, name).texts) for trace in traces]
        if witness.text:
            rows.append((label, *map(Chips, texts, ((), ()), parting(*texts) if stage == witness.stage else _NO_MARKS)))
        if stage == witness.stage == "normalize" and not witness.text.isascii():  # The two may look alike.
            rows.append(("Code points", *(" ".join(f"U+{ord(c):04X}" for c in as_text(b"".join(t))) for t in texts)))
    ids = witness.ids_a, witness.ids_b
    return Table([*rows, ("Tokens", *map(chips_of, (a, b), ids, parting(*ids)))], ("", "A", "B"))
