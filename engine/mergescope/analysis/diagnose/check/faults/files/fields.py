"""The fields of tokenizer.json that the `tokenizers` library insists on, and that mergescope can do without."""

from collections.abc import Iterator
from typing import Any

from mergescope.formats.stored import StoredJson

_Fields = dict[str, type]

_OPTIONAL = ("use_regex", "prepend_scheme")  # These may be absent, but not null.
_BYTE_LEVEL: _Fields = {"add_prefix_space": bool, "trim_offsets": bool, "use_regex": bool}
_METASPACE: _Fields = {"replacement": str, "prepend_scheme": str}
_FIELDS_OF_STEPS: dict[str, dict[str, _Fields]] = {
    "normalizer": {
        "BertNormalizer": {"clean_text": bool, "handle_chinese_chars": bool, "lowercase": bool},
        "Strip": {"strip_left": bool, "strip_right": bool},
    },
    "pre_tokenizer": {
        "ByteLevel": _BYTE_LEVEL,
        "Metaspace": _METASPACE,
        "Split": {"behavior": str, "invert": bool},
        "Digits": {"individual_digits": bool},
    },
    "post_processor": {
        "ByteLevel": _BYTE_LEVEL,
        "TemplateProcessing": {"single": list, "pair": list, "special_tokens": dict},
    },
    "decoder": {
        "ByteLevel": _BYTE_LEVEL,
        "Metaspace": _METASPACE,
        "WordPiece": {"prefix": str, "cleanup": bool},
        "CTC": {"pad_token": str, "word_delimiter_token": str, "cleanup": bool},
    },
}
_FIELDS_OF_SETTINGS: dict[str, _Fields] = {
    "truncation": {"max_length": int, "strategy": str, "stride": int},
    "padding": {"direction": str, "pad_id": int, "pad_type_id": int, "pad_token": str},
}


def faulty_fields(stored: StoredJson) -> Iterator[tuple[str, str, list[str]]]:
    """For each part with missing or mistyped fields: its key in the file, a phrase for it, and those fields."""
    for key, phrase, part, fields in _parts(stored):
        values = part if isinstance(part, dict) else {}
        wrong = [name for name, kind in fields.items() if type(values.get(name)) is not kind]
        if names := [name for name in wrong if name in values or name not in _OPTIONAL]:
            yield key, phrase, names


def _parts(stored: StoredJson) -> Iterator[tuple[str, str, Any, _Fields]]:
    for key, fields in _FIELDS_OF_SETTINGS.items():
        if stored.tokenizer.get(key) is not None:
            yield key, f"`{key}`", stored.tokenizer[key], fields
    for stage, fields_by_type in _FIELDS_OF_STEPS.items():
        for step in stored.steps(stage):
            if fields := fields_by_type.get(str(step.get("type")), {}):
                yield stage, f"a {step['type']} step in `{stage}`", step, fields
    for step in stored.steps("post_processor"):
        match step:
            case {"single": list(single), "pair": list(pair), "special_tokens": dict(tokens)}:
                yield from _parts_of_template([*single, *pair], tokens)


def _parts_of_template(pieces: list[Any], tokens: dict[str, Any]) -> Iterator[tuple[str, str, Any, _Fields]]:
    for piece in pieces:
        for settings in piece.values() if isinstance(piece, dict) else [piece]:
            yield "post_processor", "a piece of the post-processor's template", settings, {"id": str, "type_id": int}
    for entry in tokens.values():
        yield "post_processor", "a special token in `post_processor`", entry, {"id": str, "ids": list, "tokens": list}
