"""The fields of SentencePiece's model file that bear on encoding and decoding, declared for the protobuf library."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

UNIGRAM, BPE, WORD, CHAR = 1, 2, 3, 4

# Each field's number, type and default. Texts are bytes, since nothing holds them to UTF-8.
_MESSAGES: dict[str, dict[str, tuple[int, str, str | None]]] = {
    "Piece": {"piece": (1, "bytes", None), "score": (2, "float", None), "type": (3, "int32", "1")},
    "Trainer": {
        "model_type": (3, "int32", str(UNIGRAM)),
        "treat_whitespace_as_suffix": (24, "bool", None),
        "byte_fallback": (35, "bool", None),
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
}


@cache
def model_class() -> Any:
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
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
