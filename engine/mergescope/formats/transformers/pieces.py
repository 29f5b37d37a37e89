"""A SentencePiece model as transformers converts it: a vocabulary and, for BPE, merges that are inferred from it."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.formats.files import File, check_limit
from mergescope.formats.huggingface.parts.refusals import Inexact, RuntimeRefuses
from mergescope.formats.huggingface.parts.steps import escaped
from mergescope.formats.huggingface.parts.tables import IDS, PAIRS, SCORES, JsonTable
from mergescope.formats.huggingface.side_configs import encoded
from mergescope.formats.sentencepiece.proto import BPE, UNIGRAM
from mergescope.formats.sentencepiece.reader import parsed_model
from mergescope.formats.spelling import METASPACE
from mergescope.formats.transformers.added import Entry
from mergescope.formats.transformers.classes import metaspace
from mergescope.formats.transformers.classes.base import (
    Part,
    Piece,
    Setup,
    Stages,
    TokenizerClass,
    normalizers,
    pre_tokenizers,
    replace_matches,
    replace_text,
)
from mergescope.kernels.tables.index import Index
from mergescope.spec import Kind
from mergescope.strings import Strings


class SentencePieceModel:
    def __init__(self, file: File) -> None:
        self.file = file
        self.proto, self.texts, self.scores, self.kinds = parsed_model(file)
        self.charsmap = base64.b64encode(self.proto.normalizer_spec.precompiled_charsmap).decode()

    def entries(self, *kinds: Kind) -> list[Entry]:
        """The pieces of some kinds, as added tokens. Only the control pieces are special."""
        return [
            Entry(self._text(at), special=bool(self.kinds[at] == Kind.CONTROL), normalized=False)
            for at in np.flatnonzero(np.isin(self.kinds, kinds))
        ]

    def roles(self) -> dict[str, str]:
        """The roles that the model's own settings give."""
        trainer = self.proto.trainer_spec
        texts = {"bos": trainer.bos_piece or b"<s>", "eos": trainer.eos_piece or b"</s>", "unk": trainer.unk_piece}
        return {
            role: text.decode(errors="replace") for role, text in texts.items() if getattr(trainer, f"{role}_id") >= 0
        }

    def model(self, rules: TokenizerClass, setup: Setup) -> Part:
        """The model that a class makes, with its vocabulary and merges."""
        before, skipped, after = rules.around_pieces(setup)
        texts = _texts(before) + self.texts.take(slice(skipped, None)) + _texts(after)
        scores = np.concatenate([_scores(before), self.scores[skipped:], _scores(after)])
        settings = rules.model(setup)
        if setup.version == 4:
            settings = self._settings_in_version_4(settings, renumbered=bool(before))
        elif "unk_token" in settings and not before:
            settings["unk_id"] = self.proto.trainer_spec.unk_id
        if isinstance(rules, metaspace.Albert):
            scores = _albert_scores(texts, scores, setup)
        if settings["type"] == "Unigram":
            return settings | {"vocab": JsonTable(SCORES, texts, scores)}
        joins = _joins(self.file, self.texts)
        if setup.version == 4:
            # The best score comes first, and then the longer left part. Version 5 leaves them in order of id.
            left_lengths, right_lengths = joins.characters()
            joins = joins.take(np.lexsort((-right_lengths, -left_lengths, -self.scores[joins.ids])))
        return settings | {"vocab": _numbered(texts), "merges": joins.table()}

    def generic_model(self, stated_ids: Mapping[str, int]) -> Part:
        """The model that the generic class of version 5 makes. In BPE, a token's stated id renames that piece."""
        trainer = self.proto.trainer_spec
        if trainer.model_type == UNIGRAM:
            vocabulary = JsonTable(SCORES, self.texts, self.scores)
            return {
                "type": "Unigram",
                "unk_id": trainer.unk_id,
                "byte_fallback": trainer.byte_fallback,
                "vocab": vocabulary,
            }
        names = {at: encoded(text) for text, at in stated_ids.items() if at < len(self.texts)}
        index = Index.of(self.texts)
        names = {at: text for at, text in names.items() if index.get(text) is None or index.get(text) in names}
        texts = self.texts.replaced(list(names), Strings.of(names.values()))
        joins = _joins(self.file, texts.blanked(self.kinds != Kind.NORMAL))
        return {
            "type": "BPE",
            "unk_token": trainer.unk_piece.decode(errors="replace"),
            "fuse_unk": True,
            "byte_fallback": trainer.byte_fallback,
            "ignore_merges": Kind.USER_DEFINED in self.kinds,
            "vocab": _numbered(texts),
            "merges": joins.take(np.argsort(-self.scores[joins.ids], kind="stable")).table(),
        }

    def generic_stages(self, setup: Setup) -> Stages:
        """The stages that the generic class of version 5 makes, from the model's own settings."""
        settings = self.proto.normalizer_spec
        legacy = setup.flag("legacy", True)
        changes = [metaspace.precompiled(setup)]
        splitters = []
        if settings.remove_extra_whitespaces:
            changes += [replace_matches(r"\A +| +\z", ""), replace_matches(" {2,}", " ")]
        if settings.escape_whitespaces:
            changes.append(replace_text(" ", METASPACE))
        if settings.add_dummy_prefix:
            splitters.append(metaspace.metaspace("always" if legacy else "first", split=False))
            if legacy:
                changes.append(replace_matches(rf"\A{METASPACE}", METASPACE * 2))
        if symbols := sorted((entry.text for entry in self.entries(Kind.USER_DEFINED)), key=len, reverse=True):
            pattern = "|".join("".join(map(escaped, symbol)) for symbol in symbols)
            splitters.append({"type": "Split", "pattern": {"Regex": pattern}})
        decoder = metaspace.byte_fallback_decoder(settings.add_dummy_prefix)
        return Stages(normalizers(*changes), pre_tokenizers(*splitters), decoder)

    def _settings_in_version_4(self, settings: Part, renumbered: bool) -> Part:
        """The file decides between Unigram and BPE, where version 5 lets the class decide."""
        trainer = self.proto.trainer_spec
        byte_fallback = settings.get("byte_fallback", False)
        if trainer.model_type == UNIGRAM:
            unknown_id = settings.get("unk_id", 3) if renumbered else trainer.unk_id
            return {"type": "Unigram", "unk_id": unknown_id, "byte_fallback": byte_fallback}
        if trainer.model_type != BPE:
            raise RuntimeRefuses("is a SentencePiece model of words or characters, so transformers 4 refuses it")
        unknown = trainer.unk_piece.decode(errors="replace")
        return {"type": "BPE", "unk_token": unknown, "fuse_unk": True, "byte_fallback": byte_fallback}

    def _text(self, token_id: int | np.integer) -> str:
        return self.texts[token_id].decode(errors="replace")


class _Joins(NamedTuple):
    """Ways in which two pieces join into a third: that one's id, and where in `texts.data` the two meet."""

    texts: Strings
    ids: NDArray[np.int64]
    cuts: NDArray[np.int64]

    @property
    def lefts(self) -> Strings:
        return Strings(self.texts.data, self.texts.starts[self.ids], self.cuts)

    @property
    def rights(self) -> Strings:
        return Strings(self.texts.data, self.cuts, self.texts.ends[self.ids])

    def take(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> "_Joins":
        return _Joins(self.texts, self.ids[which], self.cuts[which])

    def characters(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """How many characters each join has on its left, and on its right."""
        before = np.concatenate([[0], np.cumsum(_starts_character(self.texts.data))])
        return before[self.cuts] - before[self.lefts.starts], before[self.rights.ends] - before[self.cuts]

    def table(self) -> JsonTable:
        starts = np.stack([self.lefts.starts, self.cuts], axis=1).ravel()
        ends = np.stack([self.cuts, self.rights.ends], axis=1).ravel()
        return JsonTable(PAIRS, Strings(self.texts.data, starts, ends))


def _joins(file: File, texts: Strings) -> _Joins:
    """All joins, in order of id and then from left to right. `abc` has up to two: `a bc` and `ab c`."""
    gaps = np.maximum(texts.lengths - 1, 0)  # Between the bytes of each piece.
    check_limit(file, "possible merges", int(gaps.sum()), 8 * limits.MAX_MERGES)
    ids = np.repeat(np.arange(len(texts)), gaps)
    gap_in_piece = np.arange(len(ids)) - (np.cumsum(gaps) - gaps)[ids]
    joins = _Joins(texts, ids, texts.starts[ids] + gap_in_piece + 1)
    joins = joins.take(_starts_character(texts.data[joins.cuts]))
    index = Index.of(texts)
    joins = joins.take(index.find(joins.lefts) >= 0)
    return joins.take(index.find(joins.rights) >= 0)


def _starts_character(data: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return data & 0xC0 != 0x80


def _albert_scores(texts: Strings, scores: NDArray[np.float64], setup: Setup) -> NDArray[np.float64]:
    """Version 4 all but forbids a piece that ends with a digit and a comma."""
    if not {b"[CLS]", b"[SEP]"} <= set(texts):
        raise Inexact("lacks the token '[CLS]' or '[SEP]', which go around each text")
    forbidden = [text.endswith(b",") and text.decode(errors="replace")[-2:-1].isdigit() for text in texts]
    return np.where(forbidden, scores - 100, scores) if setup.version == 4 else scores


def _numbered(texts: Strings) -> JsonTable:
    return JsonTable(IDS, texts, np.arange(len(texts), dtype=np.float64))


def _texts(pieces: Sequence[Piece]) -> Strings:
    return Strings.of(encoded(text) for text, _ in pieces)


def _scores(pieces: Sequence[Piece]) -> NDArray[np.float64]:
    return np.array([score for _, score in pieces], np.float64)
