"""Extends a BPE vocabulary by going on with its training (Purason et al., arXiv 2512.03989).

Each chunk of the new text starts as the base's tokens, and the most frequent pair of those merges next. The new merges
rank after all the old ones, so old ids keep their meaning, and every new token is one that encoding does produce.
"""

import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.writing import is_byte_level, space_mark
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.counting import CountedChunks
from mergescope.pipeline.merge_stage import merge_stage_alone
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.spec import About, Bpe, Kind, Pattern, Spec, Split, Vocabulary
from mergescope.strings import NO_STRINGS, Strings
from mergescope.training.alphabet import NO_SYMBOL, SpelledChunks, character_counts, code_points
from mergescope.training.merging import MergeRules, learn_merges

_NO_PART = -1


class NewTokens(NamedTuple):
    """Tokens to add to a vocabulary, in the order of their ids."""

    pieces: Strings
    parts: NDArray[np.int64]  # The (left, right) ids of each. They are -1 for a character that the base lacked.
    counts: NDArray[np.int64]  # How often each stood in the training text when it was added.

    def first(self, number: int) -> "NewTokens":
        return NewTokens(self.pieces.take(slice(number)), self.parts[:number], self.counts[:number])


@dataclass(frozen=True, eq=False)
class Extender:
    """Learns and adds tokens for one base. Raises if the base cannot be extended."""

    base: Tokenizer

    def __post_init__(self) -> None:
        if reason := why_not_extendable(self.base):
            raise MergescopeError(reason)

    def check_size(self, wanted: int) -> None:
        most = limits.MAX_TOKENS - self.base.vocab_size
        if not isinstance(wanted, Integral) or not 1 <= wanted <= most:
            raise MergescopeError(
                f"The number of new tokens must be a whole number from 1 to {most:,}, not {wanted!r:.20}."
            )

    def chunking_spec(self) -> Spec:
        """A spec that cuts a text into the chunks to learn from.

        SentencePiece-style vocabularies split only while they are trained. So they get the usual rule here: no token
        crosses a space or a digit, or joins letters with signs.
        """
        spec = self.base.spec
        if is_byte_level(spec) and any(isinstance(step, Split) for step in spec.split):
            return spec
        mark = re.escape(space_mark(spec))
        words = rf"{mark}?[\p{{L}}\p{{M}}]+|{mark}?[^{mark}\s\p{{L}}\p{{M}}\p{{N}}]+|{mark}+(?![^{mark}])|[\s\S]"
        return replace(spec, split=(*spec.split, Split(Pattern(words))))

    def learn(self, chunks: CountedChunks, wanted: int, progress: Progress | None = None) -> NewTokens:
        """The `wanted` tokens that save most on these chunks, or as many as there are."""
        characters = self._missing_characters(chunks, wanted)
        start = Tokenizer(self.extended_spec(characters)) if len(characters.pieces) else self.base
        spec = start.spec
        vocabulary = spec.vocabulary
        ids, ends = merge_stage_alone(start).encode_flat(list(chunks.texts), add_special=False)
        # Unknown tokens, and the byte tokens of a vocabulary of characters, stand for other text than they spell.
        can_merge = (vocabulary.kinds == Kind.NORMAL) | ((vocabulary.kinds == Kind.BYTE) & is_byte_level(spec))
        symbols = np.where(can_merge[ids], ids, NO_SYMBOL).astype(np.int32)
        taken = vocabulary.spellings.take(~can_merge) + Strings.of(token.text for token in spec.special.tokens)

        spelled = SpelledChunks(vocabulary.pieces, symbols, ends, chunks.weights)
        texts, leaders = learn_merges(spelled, wanted, MergeRules(taken=taken), progress=progress)
        winners = leaders[:, 0]
        merged = NewTokens(
            texts.take(slice(len(vocabulary), None)),
            np.column_stack([winners["left"], winners["right"]]),
            winners["count"],
        )
        return self._by_saving(characters, merged).first(wanted)

    def extended_spec(self, new: NewTokens) -> Spec:
        """The base's spec with these tokens after its last id."""
        spec = self.base.spec
        model = spec.model
        assert isinstance(model, Bpe)
        old = spec.vocabulary
        number = len(new.pieces)
        vocabulary = Vocabulary(
            old.spellings + _joined_texts(old.spellings, new),
            old.pieces + new.pieces,
            old.contents + _joined_texts(old.contents, new),
            np.pad(old.kinds, (0, number), constant_values=Kind.NORMAL),
            None if old.scores is None else np.append(old.scores, _scores_below(old.scores, number)),
        )
        if model.merges is not None:
            rows = np.column_stack([new.parts, len(old) + np.arange(number)])
            model = replace(model, merges=np.vstack([model.merges, rows[rows[:, 0] != _NO_PART]]).astype(np.int32))
        return replace(spec, about=self._about(number), vocabulary=vocabulary, model=model)

    def _about(self, new_tokens: int) -> About:
        """The result is no longer the base's files, so nothing may lead back to those."""
        old = self.base.spec.about
        note = f"{old.name} with {counted(new_tokens, 'new token')}, from id {self.base.vocab_size:,} on."
        return About(
            f"{old.name}+{new_tokens}",
            "trained",
            "mergescope",
            old.scheme,
            notes=(note,),
            stop_ids=old.stop_ids,
            chat_templates=old.chat_templates,
        )

    def old_ids(self, new: NewTokens) -> dict[int, list[int]]:
        """For each new id, the ids that the base gives for the same text."""
        merge_stage = merge_stage_alone(self.base)
        table: dict[int, list[int]] = {}
        for token, (piece, (left, right)) in enumerate(
            zip(new.pieces, new.parts.tolist(), strict=True), self.base.vocab_size
        ):
            if left == _NO_PART:
                table[token] = merge_stage.encode(piece).tolist()
            else:
                table[token] = table.get(left, [left]) + table.get(right, [right])
        return table

    def _missing_characters(self, chunks: CountedChunks, most: int) -> NewTokens:
        """The text's commonest characters that have no token. Merges cannot make those, so they are added whole."""
        if is_byte_level(self.base.spec):
            return NewTokens(NO_STRINGS, np.empty((0, 2), np.int64), np.empty(0, np.int64))
        counts = character_counts(*code_points(chunks.texts), chunks.weights)
        counts[:0x80] = 0  # A byte token does as well for those.
        codes = np.flatnonzero(counts)
        codes = codes[np.argsort(-counts[codes], kind="stable")]
        characters = Strings.of(chr(code).encode() for code in codes.tolist())
        vocabulary = self.base.spec.vocabulary
        is_missing = Index.of(vocabulary.pieces + vocabulary.spellings).find(characters) < 0
        missing = np.flatnonzero(is_missing)[:most]
        parts = np.full((len(missing), 2), _NO_PART)
        return NewTokens(characters.take(missing), parts, counts[codes[missing]].astype(np.int64))

    def _by_saving(self, characters: NewTokens, merged: NewTokens) -> NewTokens:
        """Both kinds in one list, ordered by the tokens that each saves, and numbered anew.

        A merge saves one token at each use, and a character all but one of its bytes. A merge is never more frequent
        than its parts, so those still come before it.
        """
        savings = np.concatenate([characters.counts * (characters.pieces.lengths - 1), merged.counts])
        order = np.argsort(-savings, kind="stable")
        old_size = self.base.vocab_size
        new_ids = np.concatenate([np.arange(old_size), old_size + np.argsort(order)])
        parts = np.vstack([characters.parts, new_ids[merged.parts]])
        counts = np.concatenate([characters.counts, merged.counts])
        return NewTokens((characters.pieces + merged.pieces).take(order), parts[order], counts[order])


def why_not_extendable(base: Tokenizer) -> str | None:
    """Why a tokenizer cannot be extended, or None if it can."""
    model = base.spec.model
    if not isinstance(model, Bpe):
        cause = f"its scheme is {base.spec.about.scheme}, and only BPE can go on merging"
    elif model.continuing_prefix or model.final_suffix:
        mark = (model.continuing_prefix or model.final_suffix).decode(errors="replace")
        cause = f"it marks the parts of a word with {mark}. Only byte-level and SentencePiece-style BPE are supported"
    elif base.spec.decoding.strip_last_space:
        cause = "it marks the end of each word. Only byte-level and SentencePiece-style BPE are supported"
    elif len(model.symbols):
        cause = "some of its merges make or use texts that are not tokens"
    elif base.refusal:
        cause = base.refusal.rstrip(".")
    else:
        return None
    return f"{base.name} cannot be extended: {cause}."


def _joined_texts(old: Strings, new: NewTokens) -> Strings:
    """The new tokens' entries in a column of the vocabulary: each is its two parts' entries, joined."""
    texts: list[bytes] = []
    for piece, parts in zip(new.pieces, new.parts.tolist(), strict=True):
        if parts[0] == _NO_PART:
            texts.append(piece)
        else:
            texts.append(b"".join(old[part] if part < len(old) else texts[part - len(old)] for part in parts))
    return Strings.of(texts)


def _scores_below(scores: NDArray[np.float64], number: int) -> NDArray[np.float64]:
    """Falling scores below all of these. They stay distinct in 32 bits, even below Llama 2's lowest, which is -1e9."""
    lowest = np.floor(scores[np.isfinite(scores)].min(initial=0))
    step = max(float(np.spacing(np.float32(2 * (abs(lowest) + number)))), 1.0)
    return (np.floor(lowest / step) - np.arange(1, number + 1)) * step
