"""The fields of SentencePiece's model file that bear on encoding and decoding, declared for the protobuf library."""

from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mergescope.kernels.tables.index import packed
from mergescope.strings import Strings

UNIGRAM, BPE, WORD, CHAR = 1, 2, 3, 4

_TEXT_TAG, _SCORE_TAG, _TYPE_TAG = 0x0A, 0x15, 0x18
_LONGEST_USUAL = 2 + 0xFF + 7

# Each field's number, type and default. Texts are bytes, since nothing holds them to UTF-8.
_MESSAGES: dict[str, dict[str, tuple[int, str, str | None]]] = {
    "Piece": {"piece": (1, "bytes", None), "score": (2, "float", None), "type": (3, "int32", "1")},
    "Trainer": {
        "model_type": (3, "int32", str(UNIGRAM)),
        "treat_whitespace_as_suffix": (24, "bool", None),
        "byte_fallback": (35, "bool", None),
        "unk_id": (40, "int32", "0"),
        "bos_id": (41, "int32", "1"),
        "eos_id": (42, "int32", "2"),
        "unk_surface": (44, "bytes", r" \342\201\207 "),
        "unk_piece": (45, "bytes", "<unk>"),
        "bos_piece": (46, "bytes", None),
        "eos_piece": (47, "bytes", None),
        "pad_piece": (48, "bytes", None),
    },
    "Normalizer": {
        "name": (1, "bytes", None),
        "precompiled_charsmap": (2, "bytes", None),
        "add_dummy_prefix": (3, "bool", "true"),
        "remove_extra_whitespaces": (4, "bool", "true"),
        "escape_whitespaces": (5, "bool", "true"),
    },
    "Model": {
        "pieces": (1, "Piece", None),
        "trainer_spec": (2, "Trainer", None),
        "normalizer_spec": (3, "Normalizer", None),
        "denormalizer_spec": (5, "Normalizer", None),
    },
    "Entries": {"pieces": (1, "bytes", None)},  # The same file, with its pieces left unparsed.
}


@cache
def message_class(name: str = "Model") -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))


@cache
def _pool() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="sentencepiece_model.proto")
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, (number, kind, default) in fields.items():
            message.field.add(
                name=name,
                number=number,
                label=field.LABEL_REPEATED if name == "pieces" else field.LABEL_OPTIONAL,
                type=field.TYPE_MESSAGE if kind in _MESSAGES else getattr(field, f"TYPE_{kind.upper()}"),
                type_name=f".{kind}" if kind in _MESSAGES else None,
                default_value=default,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return pool


def piece_columns(data: bytes, model: Any) -> tuple[Strings, NDArray[np.float64], NDArray[np.int64]]:
    """Texts, scores and types. Pieces in the usual layout are read in bulk, and only the others through protobuf.

    That is six times as fast for a large vocabulary, where a Python object for each piece would be most of the load.
    The usual layout is a tag, a one-byte length and the text; a tag and the score; and perhaps a tag and the type.
    """
    entries = Strings.of(message_class("Entries").FromString(data).pieces[:])
    padded = np.append(entries.data, np.zeros(_LONGEST_USUAL, np.uint8))
    text_lengths = padded[entries.starts + 1]
    text_starts = entries.starts + 2
    text_ends = text_starts + text_lengths
    score_ends = text_ends + 5
    has_type = (entries.ends == score_ends + 2) & (padded[score_ends] == _TYPE_TAG)
    is_usual = (padded[entries.starts] == _TEXT_TAG) & (text_lengths < 0x80) & (padded[text_ends] == _SCORE_TAG)
    is_usual &= has_type | (entries.ends == score_ends)
    with np.errstate(invalid="ignore"):
        scores = sliding_window_view(padded, 4)[text_ends + 1].view("<f4").ravel().astype(np.float64)
    types = np.where(has_type, padded[score_ends + 1], 1).astype(np.int64)

    others = np.flatnonzero(~is_usual)
    pieces = [model.pieces[place] for place in others.tolist()]
    scores[others] = [entry.score for entry in pieces]
    types[others] = [entry.type for entry in pieces]
    texts = Strings(padded, text_starts, text_ends).replaced(others, Strings.of(entry.piece for entry in pieces))
    return packed(texts), scores, types
