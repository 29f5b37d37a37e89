"""A SentencePiece model as transformers converts it: a vocabulary and, for BPE, merges that are inferred from it."""

import base64
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.formats.files import File, check_limit
from mergescope.formats.huggingface.parts.refusals import RuntimeRefuses
from mergescope.formats.huggingface.parts.steps import escaped
from mergescope.formats.huggingface.parts.tables import IDS, PAIRS, SCORES, Table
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


class Pieces:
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
            if isinstance(rules, metaspace.Albert):
                scores = np.where(_ends_with_digit_and_comma(texts), scores - 100, scores)
        elif settings.get("unk_token") and not before:
            settings["unk_id"] = self.proto.trainer_spec.unk_id
        if settings["type"] == "Unigram":
            return settings | {"vocab": Table(SCORES, texts, scores)}
        owners, cuts = self._joins(np.ones(len(self.texts), bool))
        if setup.version == 4:
            order = np.lexsort(
                (
                    owners,
                    -self._characters(owners, cuts, "right"),
                    -self._characters(owners, cuts, "left"),
                    -self.scores[owners],
                )
            )
            owners, cuts = owners[order], cuts[order]
        return settings | {"vocab": _numbered(texts), "merges": self._merges(owners, cuts)}

    def generic_model(self) -> Part:
        """The model that the generic class of version 5 makes."""
        trainer = self.proto.trainer_spec
        settings = {"byte_fallback": trainer.byte_fallback}
        if trainer.model_type == UNIGRAM:
            return settings | {
                "type": "Unigram",
                "unk_id": trainer.unk_id,
                "vocab": Table(SCORES, self.texts, self.scores),
            }
        owners, cuts = self._joins(self.kinds == Kind.NORMAL)
        order = np.argsort(-self.scores[owners], kind="stable")
        return settings | {
            "type": "BPE",
            "unk_token": trainer.unk_piece.decode(errors="replace"),
            "fuse_unk": True,
            "ignore_merges": Kind.USER_DEFINED in self.kinds,
            "vocab": _numbered(self.texts),
            "merges": self._merges(owners[order], cuts[order]),
        }

    def generic_stages(self, setup: Setup) -> Stages:
        """The stages that the generic class of version 5 makes, from the model's own settings."""
        settings = self.proto.normalizer_spec
        legacy = setup.flag("legacy", True) and setup.config.value.get("legacy", True) is not None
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

    def _joins(self, usable: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each way in which two usable pieces join into a third: its id, and where in `texts.data` they meet.

        They come in order of that id, and then from left to right. `abc` has up to two: `a bc` and `ab c`.
        """
        texts = self.texts.blanked(~usable)
        places = np.maximum(texts.lengths - 1, 0)
        check_limit(self.file, "possible merges", int(places.sum()), 8 * limits.MAX_MERGES)
        owners = np.repeat(np.arange(len(texts)), places)
        cuts = texts.starts[owners] + 1 + np.arange(len(owners)) - (np.cumsum(places) - places)[owners]
        between_characters = _starts_character(texts.data[cuts])
        owners, cuts = owners[between_characters], cuts[between_characters]
        index = Index.of(texts)
        has_left = index.find(Strings(texts.data, texts.starts[owners], cuts)) >= 0
        owners, cuts = owners[has_left], cuts[has_left]
        has_right = index.find(Strings(texts.data, cuts, texts.ends[owners])) >= 0
        return owners[has_right], cuts[has_right]

    def _characters(self, owners: NDArray[np.int64], cuts: NDArray[np.int64], side: str) -> NDArray[np.int64]:
        """How many characters each merge has on its "left" or "right" side."""
        before = np.concatenate([[0], np.cumsum(_starts_character(self.texts.data))])
        if side == "left":
            return before[cuts] - before[self.texts.starts[owners]]
        return before[self.texts.ends[owners]] - before[cuts]

    def _merges(self, owners: NDArray[np.int64], cuts: NDArray[np.int64]) -> Table:
        starts = np.stack([self.texts.starts[owners], cuts], axis=1).ravel()
        ends = np.stack([cuts, self.texts.ends[owners]], axis=1).ravel()
        return Table(PAIRS, Strings(self.texts.data, starts, ends))

    def _text(self, token_id: int | np.integer) -> str:
        return self.texts[token_id].decode(errors="replace")


def _starts_character(data: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return data & 0xC0 != 0x80


def _ends_with_digit_and_comma(texts: Strings) -> list[bool]:
    return [text.endswith(b",") and text.decode(errors="replace")[-2:-1].isdigit() for text in texts]


def _numbered(texts: Strings) -> Table:
    return Table(IDS, texts, np.arange(len(texts), dtype=np.float64))


def _texts(pieces: Sequence[Piece]) -> Strings:
    return Strings.of(text.encode() for text, _ in pieces)


def _scores(pieces: Sequence[Piece]) -> NDArray[np.float64]:
    return np.array([score for _, score in pieces], np.float64)
