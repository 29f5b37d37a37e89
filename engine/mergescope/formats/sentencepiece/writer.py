"""Spec -> SentencePiece's .model, for BPE and Unigram."""

import numpy as np

from mergescope.formats.sentencepiece.proto import BPE, CHAR, UNIGRAM, message_class
from mergescope.formats.spelling import METASPACE
from mergescope.formats.writing import Merges, has_prefix, scores_of, space_mark, steps_of, token_names
from mergescope.kernels.tables.index import replace_all
from mergescope.spec import Bpe, CharsMap, Kind, Replace, Spec, Unigram


def write(spec: Spec, merges: Merges) -> bytes:
    model = message_class()()
    pieces = replace_all(spec.vocabulary.pieces, space_mark(spec).encode(), METASPACE.encode())
    names = token_names(spec, pieces)
    kinds = _kinds(spec)
    for name, score, kind in zip(names, scores_of(spec, merges).tolist(), kinds.tolist(), strict=True):
        model.pieces.add(piece=name, score=score, type=kind)

    trainer = model.trainer_spec
    trainer.model_type = BPE if isinstance(spec.model, Bpe) else UNIGRAM if isinstance(spec.model, Unigram) else CHAR
    trainer.byte_fallback = bool(Kind.BYTE in kinds)
    for role in "bos", "eos", "pad":
        if role in spec.roles:
            setattr(trainer, f"{role}_piece", names[spec.roles[role]])

    steps = steps_of(spec)
    maps = [step for step in steps if isinstance(step, CharsMap)]
    normalizer = model.normalizer_spec
    normalizer.precompiled_charsmap = maps[0].data if maps else b""
    normalizer.name = b"user_defined" if normalizer.precompiled_charsmap else b"identity"
    normalizer.add_dummy_prefix = has_prefix(spec)
    normalizer.remove_extra_whitespaces = any(
        isinstance(step, Replace) and step.idiom == "squeeze-spaces" for step in steps
    )
    return bytes(model.SerializeToString())


def _kinds(spec: Spec) -> np.ndarray:
    """sentencepiece knows its unknown piece by its type."""
    kinds = spec.vocabulary.kinds.copy()
    unknown = spec.roles.get("unk", spec.fallback.unknown_id)
    if unknown is not None:
        kinds[unknown] = Kind.UNKNOWN
    return kinds
