"""The fields of tokenizer.json that the `tokenizers` library insists on, and that mergescope can do without."""

from collections.abc import Callable, Iterator
from typing import Any

from mergescope.formats.stored import StoredJson

_Test = Callable[[Any], bool]
_Fields = dict[str, _Test]

_ABSENT = object()


def _of(kind: type) -> _Test:
    return lambda value: type(value) is kind


def _one_of(*choices: str) -> _Test:
    return lambda value: value in choices


def _list_of(kind: type) -> _Test:
    return lambda value: isinstance(value, list) and all(type(item) is kind for item in value)


def _or_absent(test: _Test) -> _Test:
    return lambda value: value is _ABSENT or test(value)


def _or_null(test: _Test) -> _Test:
    return lambda value: value is _ABSENT or value is None or test(value)


def is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_share(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _is_text_and_id(value: Any) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [str, int]


def _is_padding_strategy(value: Any) -> bool:
    return is_count(value.get("Fixed")) if isinstance(value, dict) else value == "BatchLongest"


_FLAG = _of(bool)
_TEXT = _of(str)
_SIDE = _one_of("Left", "Right")
_BYTE_LEVEL: _Fields = {"add_prefix_space": _FLAG, "trim_offsets": _FLAG, "use_regex": _or_absent(_FLAG)}
_METASPACE: _Fields = {"replacement": _TEXT, "prepend_scheme": _or_absent(_TEXT)}
_CLS_AND_SEP: _Fields = {"cls": _is_text_and_id, "sep": _is_text_and_id}
_FIELDS_OF_STEPS: dict[str, dict[str, _Fields]] = {
    "normalizer": {
        "BertNormalizer": {"clean_text": _FLAG, "handle_chinese_chars": _FLAG, "lowercase": _FLAG},
        "Strip": {"strip_left": _FLAG, "strip_right": _FLAG},
    },
    "pre_tokenizer": {
        "ByteLevel": _BYTE_LEVEL,
        "Metaspace": _METASPACE,
        "Split": {"behavior": _TEXT, "invert": _FLAG},
        "Punctuation": {"behavior": _or_absent(_TEXT)},
        "Digits": {"individual_digits": _FLAG},
    },
    "post_processor": {
        "ByteLevel": _BYTE_LEVEL,
        "BertProcessing": _CLS_AND_SEP,
        "RobertaProcessing": _CLS_AND_SEP,
        "TemplateProcessing": {"single": _of(list), "pair": _of(list), "special_tokens": _of(dict)},
    },
    "decoder": {
        "ByteLevel": _BYTE_LEVEL,
        "Metaspace": _METASPACE,
        "WordPiece": {"prefix": _TEXT, "cleanup": _FLAG},
        "CTC": {"pad_token": _TEXT, "word_delimiter_token": _TEXT, "cleanup": _FLAG},
    },
    "model": {
        "BPE": {"dropout": _or_null(_is_share)},
        "WordPiece": {"unk_token": _TEXT, "max_input_chars_per_word": is_count},
        "Unigram": {"byte_fallback": _or_absent(_FLAG)},
    },
}
_FIELDS_OF_KEYS: dict[str, _Fields] = {
    "truncation": {
        "max_length": is_count,
        "strategy": _one_of("LongestFirst", "OnlyFirst", "OnlySecond"),
        "stride": is_count,
        "direction": _or_absent(_SIDE),
    },
    "padding": {
        "strategy": _is_padding_strategy,
        "direction": _SIDE,
        "pad_to_multiple_of": _or_null(is_count),
        "pad_id": is_count,
        "pad_type_id": is_count,
        "pad_token": _TEXT,
    },
    "model": {"type": _or_absent(_TEXT)},
    # A sequence keeps its steps in a field of this name.
    "normalizer": {"normalizers": _or_absent(_list_of(dict))},
    "pre_tokenizer": {"pretokenizers": _or_absent(_list_of(dict))},
}
_FIELDS_OF_FILE: _Fields = {"version": _or_absent(_TEXT), "added_tokens": _or_absent(_of(list))}


def faulty_fields(stored: StoredJson) -> Iterator[tuple[str, str, list[str]]]:
    """For each part with missing or invalid fields: its key in the file, a phrase for it, and those fields."""
    for key, phrase, part, fields in _parts(stored):
        values = part if isinstance(part, dict) else {}
        if names := [name for name, is_valid in fields.items() if not is_valid(values.get(name, _ABSENT))]:
            yield key or names[0], phrase, names


def _parts(stored: StoredJson) -> Iterator[tuple[str, str, Any, _Fields]]:
    yield "", "a top level", stored.tokenizer, _FIELDS_OF_FILE
    for key, fields in _FIELDS_OF_KEYS.items():
        if stored.tokenizer.get(key) is not None:
            yield key, f"`{key}`", stored.tokenizer[key], fields
    for stage, fields_by_type in _FIELDS_OF_STEPS.items():
        for step in stored.steps(stage):
            if fields := fields_by_type.get(str(step.get("type")), {}):
                phrase = f"a {step['type']} model" if stage == "model" else f"a {step['type']} step in `{stage}`"
                yield stage, phrase, step, fields
    for step in stored.steps("post_processor"):
        match step:
            case {"single": list(single), "pair": list(pair), "special_tokens": dict(tokens)}:
                yield from _parts_of_template([*single, *pair], tokens)


def _parts_of_template(pieces: list[Any], tokens: dict[str, Any]) -> Iterator[tuple[str, str, Any, _Fields]]:
    fields = {"id": _TEXT, "type_id": is_count}
    for piece in pieces:
        for settings in piece.values() if isinstance(piece, dict) else [piece]:
            yield "post_processor", "a piece of the post-processor's template", settings, fields
    fields = {"id": _TEXT, "ids": _of(list), "tokens": _list_of(str)}
    for entry in tokens.values():
        yield "post_processor", "a special token in `post_processor`", entry, fields
