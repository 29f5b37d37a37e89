"""What would more tokens save? Extends a BPE vocabulary on a corpus, and measures the gain on text held out from it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mergescope import output
from mergescope.analysis.compare.passages import passages
from mergescope.analysis.convert import Conversion, destinations, own_target, save, target_for
from mergescope.analysis.inputs import files_of
from mergescope.analysis.teaching.held_out import Sampler, start_of, without
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.loading import load
from mergescope.output import StrPath
from mergescope.pipeline.counting import count_chunks
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report import Report
from mergescope.report.blocks import Block, Chips, Heading, Table
from mergescope.report.figures import Axis, Curve, Plot
from mergescope.report.json import json_line
from mergescope.training.extension import Extender, NewTokens
from mergescope.training.texts import Source, checked, documents_of

_SHOWN_TOKENS = 12
_SHOWN_TEXTS = 8


@dataclass(frozen=True)
class Saving:
    """The held-out text with the first so many new tokens."""

    new_tokens: int
    tokens: int
    bytes_per_token: float
    saved: float  # As a share of the tokens that the base needs.


@dataclass(frozen=True)
class OtherText:
    """One of the built-in passages, before and after."""

    name: str
    tokens_before: int
    tokens_after: int


@dataclass(frozen=True, eq=False)
class Extension(Report):
    """An extended tokenizer, and what it saves."""

    base: Tokenizer = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    old_ids: dict[int, list[int]] = field(repr=False)  # For each new id, the base's ids for the same text.
    new: NewTokens = field(repr=False)
    exhausted: bool  # No pair was left before there were as many new tokens as wanted.
    held_out: str  # Which text the savings were measured on.
    savings: list[Saving]  # The first is the base itself. Empty if there was too little text to hold any out.
    other_texts: list[OtherText]

    @property
    def summary(self) -> str:
        added = f"Added {counted(len(self.old_ids), 'token')} to {self.base.name}, from id {self.base.vocab_size:,} on."
        if self.exhausted:
            added += " No pair was left to merge after that."
        if not self.savings:
            return added
        before, after = self.savings[0], self.savings[-1]
        return (
            f"{added} Held-out text takes {after.saved:.1%} fewer tokens: from {before.bytes_per_token:.2f} to "
            f"{after.bytes_per_token:.2f} bytes a token."
        )

    def blocks(self) -> Iterator[Block]:
        yield self.summary
        yield from self.savings_blocks()
        yield from self.other_text_blocks()
        yield from self.new_token_blocks()

    def savings_blocks(self) -> Iterator[Block]:
        yield Heading("The saving on held-out text")
        yield self.held_out
        if self.savings:
            rows = [
                (f"{row.new_tokens:,}", f"{row.tokens:,}", f"{row.bytes_per_token:.2f}", f"{row.saved:.1%}")
                for row in self.savings
            ]
            yield Table(rows, ("New tokens", "Tokens", "Bytes a token", "Saved"), numeric=True)

    def other_text_blocks(self) -> Iterator[Block]:
        yield Heading("Other text")
        changed = [text for text in self.other_texts if text.tokens_after != text.tokens_before]
        changed.sort(key=lambda text: text.tokens_after / text.tokens_before)
        sentence = f"Of {len(self.other_texts)} built-in passages in many languages, {len(changed)} get other ids."
        if len(changed) > _SHOWN_TEXTS:
            sentence += f" These {_SHOWN_TEXTS} change most."
        yield f"{sentence} Wherever a new token is used, the model must be trained to know it."
        rows = [
            (
                text.name,
                f"{text.tokens_before:,}",
                f"{text.tokens_after:,}",
                f"{1 - text.tokens_after / text.tokens_before:.1%}",
            )
            for text in changed[:_SHOWN_TEXTS]
        ]
        if rows:
            yield Table(rows, ("Passage", "Before", "After", "Saved"), numeric=True)

    def new_token_blocks(self) -> Iterator[Block]:
        contents = self.tokenizer.spec.vocabulary.contents
        rows: list[list[str | Chips]] = []
        for token, old in list(self.old_ids.items())[:_SHOWN_TOKENS]:
            count = self.new.counts[token - self.base.vocab_size]
            rows.append(
                [str(token), Chips([contents[token]]), Chips([contents[part] for part in old], old), f"{count:,}"]
            )
        yield Heading("The first new tokens")
        yield Table(rows, ("Id", "Token", "Replaces", "Count"))

    def figure(self) -> Plot:
        """The saving against the number of new tokens."""
        curve = Curve("Held-out text", [row.new_tokens for row in self.savings], [row.saved for row in self.savings])
        saved = Axis("Tokens saved", percent=True, from_zero=True)
        return Plot(f"What more tokens save {self.base.name} on held-out text", [curve], Axis("New tokens"), saved)

    def to_dict(self) -> dict[str, Any]:
        sizes = {"first_new_id": self.base.vocab_size, "new_tokens": len(self.old_ids)}
        return {"base": self.base.name, "vocab_size": self.tokenizer.vocab_size, **sizes, **super().to_dict()}

    def merge_list(self) -> list[tuple[bytes, bytes]]:
        """The bytes of the two parts of each new merge, in order."""
        pieces = self.tokenizer.spec.vocabulary.pieces
        parts = self.new.parts[self.new.parts[:, 0] >= 0]
        return list(zip(pieces.take(parts[:, 0]), pieces.take(parts[:, 1]), strict=True))

    def old_ids_json(self) -> bytes:
        """`old_ids` as a JSON object. The mean of those ids' embeddings is a good start for the new one's."""
        return json_line({str(token): old for token, old in self.old_ids.items()}).encode()

    def save(self, path: StrPath, to: str | None = None, lossy: bool = False, overwrite: bool = False) -> Conversion:
        """Write the tokenizer, and `old_ids` beside it as NAME.old_ids.json. Returns the record of the conversion.

        The format is the base's, unless `to` or the file's name says another.
        """
        to, table = extension_destinations(self.base, path, to, overwrite)
        # The writers copy from the base's files what a spec does not hold, such as a GGUF's other keys.
        about = replace(self.base.spec.about, name=self.tokenizer.name, embedding_rows=None)
        with output.new_file(table, overwrite=overwrite) as file:
            file.write(self.old_ids_json())
            file.flush()
            conversion = save(self.tokenizer.replace(about=about), path, to, lossy, overwrite)
        return replace(conversion, paths=(*conversion.paths, table))


def extension_destinations(
    base: Tokenizer, path: StrPath, to: str | None, overwrite: bool, inputs: Iterable[StrPath] = ()
) -> tuple[str, Path]:
    """The format that `Extension.save` would write, and the path of its table. Raises if it could not write them."""
    main = Path(path).expanduser()
    target = own_target(base.spec) if to is None and not main.suffix else target_for(path, to, base.spec)
    protected = [*files_of(base), *inputs]
    destinations(main, target, overwrite, protected)
    table = main.parent / f"{main.stem}.old_ids.json"
    output.check_target(table, overwrite=overwrite, inputs=protected)
    return target.name, table


def extend(
    base: Tokenizer | StrPath,
    texts: Source | Iterable[Source],
    new_tokens: int,
    *,
    held_out: Source | Iterable[Source] | None = None,
    progress: Progress | None = None,
    reading: Progress | None = None,
) -> Extension:
    """Go on training a BPE tokenizer on some texts, and return the result with what it saves.

    `base` is a tokenizer or anything that `load` opens, and `texts` are text or paths. The result's `tokenizer` has
    the base's ids and then `new_tokens` more. The saving is measured on `held_out`. Without that, a tenth of the
    texts is held out from a second run, and the tokenizer itself still learns from all of them.
    """
    if isinstance(texts, Mapping) or isinstance(held_out, Mapping):
        raise MergescopeError("An extension is learned and measured on running text, not on a table of word counts.")
    extender = Extender(base if isinstance(base, Tokenizer) else load(base))
    extender.check_size(new_tokens)
    spec = extender.chunking_spec()
    sampler = Sampler()
    documents = documents_of(texts, reading)
    chunks = checked(count_chunks(spec, map(sampler.watch, documents) if held_out is None else documents))
    new = extender.learn(chunks, new_tokens, progress)
    if not len(new.pieces):
        raise MergescopeError(f"{extender.base.name} has one token for every chunk of this text already.")

    if held_out is not None:
        unseen = list(start_of(documents_of(held_out)))
        trial = new
        about = f"Measured on {sum(map(len, unseen)):,} bytes of the held-out text."
    else:
        unseen = sampler.passages
        trial = extender.learn(without(chunks, count_chunks(spec, unseen)), new_tokens) if unseen else new
        about = (
            f"Measured on {sum(map(len, unseen)):,} bytes, taken from all through the corpus and left out of a second "
            "run. Text from another source will gain less."
        )
    savings = _savings(extender, trial, unseen)
    if not savings:
        about = "There was too little text to measure a saving on. Give more, or give some held-out text."

    tokenizer = Tokenizer(extender.extended_spec(new))
    other_texts = [
        OtherText(
            passage.name, _count(extender.base, [passage.text.encode()]), _count(tokenizer, [passage.text.encode()])
        )
        for passage in passages()
    ]
    exhausted = len(new.pieces) < new_tokens
    return Extension(extender.base, tokenizer, extender.old_ids(new), new, exhausted, about, savings, other_texts)


def _savings(extender: Extender, new: NewTokens, texts: list[bytes]) -> list[Saving]:
    """Each row comes from encoding the texts with that many of the new tokens."""
    before = _count(extender.base, texts)
    if not before:
        return []
    size = sum(map(len, texts))
    total = len(new.pieces)
    round_numbers = [factor * 10**power for power in range(7) for factor in (1, 2, 5)]
    savings = [Saving(0, before, size / before, 0.0)]
    numbers = [number for number in round_numbers if total / 50 <= number < total]
    for number in [*numbers, total] if total else []:
        tokens = _count(Tokenizer(extender.extended_spec(new.first(number))), texts)
        savings.append(Saving(number, tokens, size / tokens, 1 - tokens / before))
    return savings


def _count(tokenizer: Tokenizer, texts: list[bytes]) -> int:
    return len(tokenizer.encode_flat(texts, add_special=False)[0])
