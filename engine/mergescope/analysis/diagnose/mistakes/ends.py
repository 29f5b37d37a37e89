"""Mistakes that leave the text's own tokens alone: BOS, EOS, padding, truncation, an offset and too few bits.

These have too many forms to list, so they are read off the program's ids.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mergescope.analysis.diagnose.mistakes.variant import (
    IdEdit,
    Mistake,
    MistakeKind,
    Variant,
    editing_body,
    editing_ids,
    setting,
)
from mergescope.analysis.ids import NO_ID
from mergescope.analysis.inputs import name_of
from mergescope.analysis.vocabulary import is_marker
from mergescope.formats.spelling import METASPACE
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed
from mergescope.spec import TOKENIZERS_RUNTIMES, Spec

_BOS = MistakeKind("bos", "wrap", "")
_EOS = MistakeKind("eos", "wrap", "")
_PADDING = MistakeKind(
    "padding",
    "wrap",
    "Turn padding off, or mask the padded places. To generate in a batch, pad on the left (`padding_side`), since the "
    "model goes on from the last id.",
)
_TRUNCATED = MistakeKind(
    "truncated",
    "wrap",
    "That is right if it is the model's own limit, such as `max_seq_length`. If not, turn truncation off, or make the "
    "buffer for ids grow.",
)
_FIXED_LENGTH = MistakeKind(
    "fixed-length",
    "wrap",
    "The program follows the file. If that is not wanted, set `truncation` and `padding` to null in tokenizer.json.",
)
OFFSET = MistakeKind("offset", "merge", "Number the tokens as the file does, from 0, special tokens included.")
_WIDTH = MistakeKind("id-width", "merge", "Hold ids in 32 bits.")
_EMPTY = MistakeKind("empty-text", "wrap", "Add the special tokens to the empty text too.")

_FAIRSEQ_ADVICE = (
    "Models from fairseq, such as XLM-R, NLLB and mBART, were trained on SentencePiece's ids plus 1. Those need the "
    "higher ids, and other models need SentencePiece's own."
)
SHORTEST_USUAL_LIMIT = 32  # Programs that truncate allow at least so many ids.
_MOST_ADDED = 3
_IGNORED_LABEL = -100
# A file in these formats does not say whether BOS and EOS are added. The program that uses it decides.
_SILENT_FORMATS = ("sentencepiece", "tiktoken")


def leaves_ends_to_caller(spec: Spec) -> bool:
    """Whether the file cannot say if BOS and EOS are added, and nothing else has said so."""
    is_decided = spec.wrap.before or spec.wrap.after or {"bos", "eos"} & set(spec.about.overrides)
    return _is_silent(spec) and not is_decided


def _is_silent(spec: Spec) -> bool:
    """In a model's folder, the configs say what the vocabulary's file does not."""
    return spec.about.format in _SILENT_FORMATS and spec.about.runtime not in TOKENIZERS_RUNTIMES


def usual_ends(tokenizer: Tokenizer, given: list[int]) -> Tokenizer:
    """The tokenizer with the BOS and EOS that `given` has, if its file leaves those to the program."""
    spec = tokenizer.spec
    if not _is_silent(spec) or not given:
        return tokenizer
    chosen = dict(spec.about.overrides)
    has_bos = "bos" not in chosen and not spec.wrap.before and given[0] == spec.roles.get("bos")
    has_eos = "eos" not in chosen and not spec.wrap.after and given[-1] == spec.roles.get("eos")
    if not has_bos and not has_eos:
        return tokenizer
    before = tuple(given[:1]) if has_bos else spec.wrap.before
    after = tuple(given[-1:]) if has_eos else spec.wrap.after
    return tokenizer.replace(wrap=replace(spec.wrap, before=before, after=after))


def id_mistakes(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """The few mistakes of this kind that can be listed."""
    if tokenizer.vocab_size > 1 << 16:
        unsigned = editing_ids(lambda ids: [i & 0xFFFF for i in ids])
        yield _WIDTH("kept only the low 16 bits of each id", unsigned)
    if tokenizer.vocab_size > 1 << 15:
        signed = editing_ids(lambda ids: np.array(ids, np.int64).astype(np.int16).tolist())
        yield _WIDTH("held each id in a signed 16-bit number", signed)
    wrap = tokenizer.spec.wrap
    if only_ends := [*wrap.before, *wrap.after]:
        yield _EMPTY("gave no ids at all for the empty text", editing_ids(lambda ids: [] if ids == only_ends else ids))
    advice = "Add it whatever the text holds, if the ids must be the reference's."
    if len(wrap.before) == 1:
        once = editing_ids(lambda ids: ids[1:] if ids[:2] == [*wrap.before, *wrap.before] else ids)
        yield _BOS("added no BOS to a text that starts with one", once, advice=advice)
    if len(wrap.after) == 1:
        once = editing_ids(lambda ids: ids[:-1] if ids[-2:] == [*wrap.after, *wrap.after] else ids)
        yield _EOS("added no EOS to a text that ends with one", once, advice=advice)


class Ends:
    """Reads the mistakes at the ends of some ids, for one tokenizer."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._wrap = tokenizer.spec.wrap
        self._roles = tokenizer.spec.roles
        self._markers = {*np.flatnonzero(is_marker(tokenizer.spec.vocabulary)).tolist(), *self._roles.values()}
        self._markers.discard(tokenizer.spec.fallback.unknown_id if tokenizer.spec.fallback.unknown_id else -1)
        self._markers.update(self._wrap.before, self._wrap.after)  # CLIP's EOS is its unknown token too.

    def wrappings(self, body: list[int], given: list[int], allow_offset: bool) -> Iterator[list[Mistake]]:
        """Each way to get `given` by putting special tokens around `body`, and perhaps adding a constant."""
        spare = len(given) - len(body)
        for start in sorted({*range(_MOST_ADDED + 1), spare - len(self._wrap.after)}):
            if not 0 <= start <= spare:
                continue
            end = start + len(body)
            # Any one id is off by some constant, so it takes two different ones to show an offset.
            offset = given[start] - body[0] if allow_offset and len(set(body)) > 1 else 0
            if any(theirs - ours != offset for ours, theirs in zip(body, given[start:end], strict=True)):
                continue
            for ends_offset in sorted({0, offset}, key=abs, reverse=True):
                before = [i - ends_offset for i in given[:start]]
                after = [i - ends_offset for i in given[end:]]
                is_made_negative = ends_offset and NO_ID in (*before, *after)
                if not is_made_negative and self._may_stand_at_an_end(before) and self._may_stand_at_an_end(after):
                    mistakes = self._at_both_ends(before, after, len(given))
                    yield [self._offset(offset, bool(ends_offset)), *mistakes] if offset else mistakes

    def other_ids(self, body: list[int], given: list[int]) -> Iterator[list[Mistake]]:
        """The way to get `given` by putting any ids at all in the places of BOS and EOS, as another model's."""
        start = len(self._wrap.before)
        end = start + len(body)
        if body and given[start:end] == body and len(given) - end == len(self._wrap.after):
            yield [*self._at_start(given[:start], len(given)), *self._at_end(given[end:], len(given))]

    def is_text(self, token_id: int) -> bool:
        return 0 <= token_id < self._tokenizer.vocab_size and token_id not in self._markers

    def _may_stand_at_an_end(self, ids: list[int]) -> bool:
        """Many programs pad with 0, whichever token that is, and labels are padded with -100."""
        fillers = {NO_ID, _IGNORED_LABEL, 0} if ids.count(0) > 1 else {NO_ID, _IGNORED_LABEL}
        return self._markers.issuperset(set(ids) - fillers)

    def truncations(self, variant: Variant, body: list[int], given: list[int]) -> Iterator[list[Mistake]]:
        """Each way to get `given` by cutting the ids short."""
        whole = variant.wrapped(body)
        length = len(given)
        if length == len(whole):
            yield from self._padded_and_cut(whole, given)
        if not len(variant.before) + 1 < length < len(whole):
            return
        for head, tail in dict.fromkeys([(length, 0), (length - len(variant.after), len(variant.after))]):
            cut = _keeping(head, tail)
            if cut(whole) != given:
                continue
            clause = f"cut the ids off after {length:,}"
            if variant.after and not tail:
                if tuple(given[-len(variant.after) :]) == variant.after:
                    continue  # The closing token is there, though it may be the text's own.
                advice = (
                    f"At the model's limit, cut the text's own ids, and then add {self._names(list(variant.after))}."
                )
                yield [_TRUNCATED(f"{clause}, and so lost the closing token", editing_ids(cut), advice=advice)]
            else:
                yield [self._length_mistake(_TRUNCATED, clause, cut, length)]
        cut = _keeping(len(variant.before), length - len(variant.before))
        if cut(whole) == given and (length >= SHORTEST_USUAL_LIMIT or self._asked_length(_TRUNCATED) == length):
            yield [
                self._length_mistake(
                    _TRUNCATED, f"truncated from the left, and kept only the last {length:,} ids", cut, length
                )
            ]

    def _padded_and_cut(self, whole: list[int], given: list[int]) -> Iterator[list[Mistake]]:
        """A slice to the text's own length keeps the padding, if that is on the left."""
        # The padding ends where the id first changes. It has at least two ids, and two others follow it.
        count = next((place for place in range(2, len(given) - 1) if given[place - 1] != given[place]), 0)
        padding = given[:count]
        is_padding = len(set(padding)) == 1 and self._may_stand_at_an_end(padding)
        if is_padding and given != whole and given[count:] == whole[:-count]:
            clause = f"padded the ids on the left with {self._names(padding)}, and then cut them to the text's length"
            advice = "With padding on the left, the text's own ids are the last ones. Slice from the end."
            yield [_PADDING(clause, editing_ids(lambda ids: padding + ids[:-count]), advice=advice)]

    def _at_both_ends(self, before: list[int], after: list[int], total: int) -> list[Mistake]:
        right_before = list(self._wrap.before)
        right_after = list(self._wrap.after)
        if not right_before or before or after != [*right_after, *right_before]:
            return [*self._at_start(before, total), *self._at_end(after, total)]
        names = self._names(right_before)
        advice = f"Put {names} first. NLLB's tokenizer puts its language last if `legacy_behaviour` is true."
        change = setting(before=(), after=tuple(after))
        return [_BOS(f"put {names} at the end, and not before the text", change, advice=advice)]

    def _at_start(self, given: list[int], total: int) -> Iterator[Mistake]:
        right = list(self._wrap.before)
        padding = given[: len(given) - len(right)]
        if given[len(padding) :] == right and self._is_padding(padding, self._roles.get("bos"), total):
            yield self._padding(padding, total, at_start=True)
        elif given != right:
            yield self._other_ends(_BOS, "before", right, given)

    def _at_end(self, given: list[int], total: int) -> Iterator[Mistake]:
        right = list(self._wrap.after)
        padding = given[len(right) :]
        if given[: len(right)] == right and self._is_padding(padding, self._roles.get("eos"), total):
            yield self._padding(padding, total, at_start=False)
        elif right and given[-len(right) :] == right and self._is_padding(given[: -len(right)], right[0], total):
            yield self._padding_before_the_end(given[0], total)
        elif len(given) > _MOST_ADDED and len(set(given)) == 1:
            yield self._other_ends(_EOS, "after", right, [])
            yield self._padding(given, total, at_start=False)
        elif given != right:
            yield self._other_ends(_EOS, "after", right, given)

    def _is_padding(self, ids: list[int], usual: int | None, total: int) -> bool:
        """One or two of the token that usually stands there are a slip with BOS or EOS, and more are padding."""
        if len(set(ids)) != 1:
            return False
        if len(ids) > 2 or self._asked_length(_PADDING) == total:
            return True
        return ids[0] != usual and (len(ids) == 2 or ids[0] == self._roles.get("pad"))

    def _padding(self, padding: list[int], total: int, at_start: bool) -> Mistake:
        def pad(ids: list[int]) -> list[int]:
            filler = padding[:1] * (total - len(ids))
            return filler + ids if at_start else ids + filler

        side = "left" if at_start else "right"
        clause = f"padded the ids on the {side} to a length of {total:,} with {self._names(padding)}"
        advice = _PADDING.advice
        own = self._roles.get("pad")
        if own is not None and padding[0] not in (own, self._roles.get("eos")) and padding[0] >= 0:
            clause += f", where PAD is {self._names([own])}"
            advice = "Pad with the tokenizer's own PAD, and mask the padded places."
        if self.is_text(padding[0]):
            advice += f" A mask that goes by the id would also hide each real {self._names(padding[:1])}."
        return self._length_mistake(replace(_PADDING, advice=advice), clause, pad, total)

    def _padding_before_the_end(self, filler: int, total: int) -> Mistake:
        closing = list(self._wrap.after)

        def pad(ids: list[int]) -> list[int]:
            return ids[: -len(closing)] + [filler] * (total - len(ids)) + closing

        names = self._names(closing)
        clause = f"padded the ids to a length of {total:,} with {self._names([filler])}, and only then added {names}"
        return _PADDING(clause, editing_ids(pad), advice=f"Put {names} straight after the text, and pad after that.")

    def _length_mistake(self, kind: MistakeKind, clause: str, edit: IdEdit, length: int) -> Mistake:
        if self._asked_length(kind) == length:
            return replace(_FIXED_LENGTH, group=kind.code)(f"{clause}, as tokenizer.json asks", editing_ids(edit))
        return kind(clause, editing_ids(edit))

    def _asked_length(self, kind: MistakeKind) -> int | None:
        """The length to which tokenizer.json asks for ids to be cut, or padded."""
        stored = stored_json(self._tokenizer.spec)
        return stored.truncated_length if kind is _TRUNCATED else stored.padded_length

    def _other_ends(self, kind: MistakeKind, side: str, right: list[int], given: list[int]) -> Mistake:
        change = setting(**{side: tuple(given)})
        advice = f"Add {self._names(right)} once, {side} the text." if right else f"Add nothing {side} the text."
        template = self._tokenizer.spec.about.chat_templates.get("default", "")
        if kind is _BOS and not right and given == [self._roles.get("bos")] and "bos_token" in template:
            advice = "The model's template starts a chat with it, so that may be right for a plain prompt. Do not add "
            advice += "it to a prompt that the template has written."
        if given == [NO_ID]:
            clause = f"added {kind.code.upper()} {side} the text, and had no id for it"
            return kind(clause, change, advice=advice)
        if not given:
            return kind(f"did not add {self._names(right)} {side} the text", change, advice=advice)
        instead = f", in place of {self._names(right)}" if right else ""
        if len(given) > 1 and len(set(given)) == 1:
            instead = "" if right == given[:1] else instead
            times = "twice" if len(given) == 2 else f"{len(given)} times"
            return kind(f"added {self._names(given)} {times}{instead}", change, advice=advice)
        return kind(f"added {self._names(given)} {side} the text{instead}", change, advice=advice)

    def _names(self, ids: Sequence[int]) -> str:
        return listed(name_of(self._tokenizer, i) for i in dict.fromkeys(ids))

    def _offset(self, offset: int, ends_too: bool) -> Mistake:
        clause = f"gave ids that are {abs(offset):,} too {'high' if offset > 0 else 'low'}"
        editing = editing_ids if ends_too else editing_body
        change = editing(lambda ids: [i + offset for i in ids])
        # fairseq puts a PAD token before SentencePiece's ordinary ones.
        is_bare_model = self._tokenizer.spec.about.format == "sentencepiece"
        is_from_fairseq = (self._roles.get("bos"), self._roles.get("pad"), self._roles.get("unk")) == (0, 1, 3)
        has_marked_spaces = self._tokenizer.token_to_id(METASPACE) is not None
        if (offset == 1 and is_bare_model) or (offset == -1 and is_from_fairseq and has_marked_spaces):
            clause += ", which is the step between SentencePiece's numbering and fairseq's"
            if offset == -1:
                return OFFSET(clause, change, advice=_FAIRSEQ_ADVICE)
            # fairseq numbers the special tokens anew too, so what looks like a wrong BOS is part of this mistake.
            return replace(OFFSET(clause, change, advice=_FAIRSEQ_ADVICE), includes="bos")
        return OFFSET(clause, change)


def _keeping(head: int, tail: int) -> IdEdit:
    return lambda ids: ids if len(ids) <= head + tail else ids[:head] + ids[len(ids) - tail :]
