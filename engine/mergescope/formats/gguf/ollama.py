"""The tokenizer keys that Ollama replaces as it loads a GGUF, before llama.cpp sees them.

Models in Ollama's library were converted by its own code, and their keys do not all mean to llama.cpp what they meant
to Ollama. The rules follow llama/compat/llama-ollama-compat.cpp of Ollama 0.30 and later.
"""

import base64
import binascii
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mergescope.formats.gguf.header import Header, Key, ValueType
from mergescope.formats.gguf.keys import PREFIX
from mergescope.spec import Kind
from mergescope.strings import NO_STRINGS, Strings

_PRE, _MODEL, _TOKENS, _TYPES = (PREFIX + name for name in ("pre", "model", "tokens", "token_type"))
_LLAMA3_END_OF_TEXT = 128001
_LLAMA3_START_HEADER = 128006
_LLAMA3_END_OF_TURN = 128009


def rewritten_keys(header: Header) -> dict[str, Any]:
    """The new value of each key that Ollama changes, by its full name. For most files there is none."""
    architecture = _text(header, "general.architecture")
    changes = _RULES[architecture](header) if architecture in _RULES else {}
    return {name: value for name, value in changes.items() if not _is_stored(header, name, value)}


def with_values(header: Header, values: Mapping[str, Any]) -> Header:
    """A header in which some keys have other values. It is only for reading: its bytes are still the file's."""
    kept = [key for key in header.keys if key.name not in values]
    added = [Key(name, *_types(value), value, start=0, end=0) for name, value in values.items()]
    return replace(header, keys=(*kept, *added))


def _llama3(header: Header) -> dict[str, Any]:
    template = _text(header, "tokenizer.chat_template")
    has_chat_markers = (
        _token(header, _LLAMA3_START_HEADER) == b"<|start_header_id|>"
        or "<|start_header_id|>" in template
        or "<|eot_id|>" in template
    )
    if _token(header, _LLAMA3_END_OF_TURN) != b"<|eot_id|>" or not has_chat_markers:
        return {}
    if not _lacks_pre(header) and _number(header, PREFIX + "eos_token_id") != _LLAMA3_END_OF_TEXT:
        return {}
    changes: dict[str, Any] = {_PRE: "llama-bpe"} if _lacks_pre(header) else {}
    for name in PREFIX + "eos_token_id", PREFIX + "eot_token_id":
        if _number(header, name) in (None, _LLAMA3_END_OF_TEXT):
            changes[name] = _LLAMA3_END_OF_TURN
    return changes


def _gemma3(header: Header) -> dict[str, Any]:
    own_keys = (
        "gemma3.mm.tokens_per_image",
        "gemma3.rope.global.freq_base",
        "gemma3.rope.local.freq_base",
        PREFIX + "add_padding_token",
        PREFIX + "add_unknown_token",
    )
    converted_by_ollama = (
        _has_vision(header)
        or any(name in header.values for name in own_keys)
        or "gemma3.attention.layer_norm_rms_epsilon" not in header.values
    )
    is_embedding_model = header.rows_of("dense.0.weight") is not None
    rows = header.rows_of("token_embd.weight")
    if rows is None or is_embedding_model or not converted_by_ollama:
        return {}
    return _first_tokens(header, rows)


def _gemma3n(header: Header) -> dict[str, Any]:
    rows = header.rows_of("per_layer_token_embd.weight")
    if rows is None or header.rows_of("token_embd.weight") in (None, rows):
        return {}
    changes = {_MODEL: "llama", **_first_tokens(header, rows)}
    stored_types = header.values.get(_TYPES)
    if isinstance(stored_types, np.ndarray) and stored_types.dtype == np.int32:
        types = stored_types[:rows].copy()
        for token_id, text in zip(range(len(types)), _tokens(header), strict=False):
            if len(text) == len(b"<0x00>") and text.startswith(b"<0x") and text.endswith(b">"):
                types[token_id] = Kind.BYTE
            elif text.startswith(b"<unused"):
                types[token_id] = Kind.NORMAL
        changes[_TYPES] = types
    return changes


def _gemma4(header: Header) -> dict[str, Any]:
    return {_MODEL: "gemma4"} if _text(header, _MODEL) == "llama" else {}


def _mistral3(header: Header) -> dict[str, Any]:
    own_keys = ("scaling.beta_fast", "scaling.mscale_all_dim", "scaling_beta")
    converted_by_ollama = _has_vision(header) or any(f"mistral3.rope.{name}" in header.values for name in own_keys)
    return {_PRE: "tekken"} if converted_by_ollama and _lacks_pre(header) else {}


def _lfm2(header: Header) -> dict[str, Any]:
    names = {tensor.name for tensor in header.tensors}
    return {_PRE: "lfm2"} if "output_norm.weight" in names and "token_embd_norm.weight" not in names else {}


def _gpt_oss(header: Header) -> dict[str, Any]:
    return {_PRE: "gpt-4o"}


def _glm_ocr(header: Header) -> dict[str, Any]:
    return {_PRE: "chatglm-bpe"} if _PRE in header.values else {}


def _glm4(header: Header) -> dict[str, Any]:
    """The second and third of its end tokens become EOT and EOM."""
    changes: dict[str, Any] = {_PRE: "glm4"}
    listed = header.values.get(PREFIX + "eos_token_ids")
    if isinstance(listed, np.ndarray) and listed.dtype in (np.int32, np.uint32):
        for role, token_id in zip(("eot", "eom"), listed[listed >= 0][1:3].tolist(), strict=False):
            if f"{PREFIX}{role}_token_id" not in header.values:
                changes[f"{PREFIX}{role}_token_id"] = token_id
    return changes


def _bert(header: Header) -> dict[str, Any]:
    """Some embedding models store their character map in base64, with one string for each character of that."""
    name = PREFIX + "precompiled_charsmap"
    characters = header.values.get(name)
    if _text(header, _MODEL) != "t5" or not isinstance(characters, Strings) or (characters.lengths != 1).any():
        return {}
    try:
        decoded = base64.b64decode(characters.data[characters.starts].tobytes(), validate=True)
    except binascii.Error:
        return {}
    return {name: np.frombuffer(decoded, np.uint8)} if decoded else {}


# By the value of general.architecture.
_RULES = {
    "bert": _bert,
    "gemma3": _gemma3,
    "gemma3n": _gemma3n,
    "gemma4": _gemma4,
    "glm4moelite": _glm4,
    "glmocr": _glm_ocr,
    "gptoss": _gpt_oss,
    "lfm2": _lfm2,
    "llama": _llama3,
    "mistral3": _mistral3,
}


def _first_tokens(header: Header, count: int) -> dict[str, Any]:
    """The tokens, scores and types without those of tokens that have no row in the embedding."""
    changes: dict[str, Any] = {}
    if len(_tokens(header)) > count:
        changes[_TOKENS] = _tokens(header).take(slice(count))
    for name in PREFIX + "scores", _TYPES:
        column = header.values.get(name)
        if isinstance(column, np.ndarray) and column.dtype in (np.float32, np.int32) and len(column) > count:
            changes[name] = column[:count]
    return changes


def _has_vision(header: Header) -> bool:
    return any(tensor.name.startswith(("v.", "mm.")) for tensor in header.tensors)


def _lacks_pre(header: Header) -> bool:
    return _PRE not in header.values or _is_stored(header, _PRE, "") or _is_stored(header, _PRE, "default")


def _is_stored(header: Header, name: str, value: Any) -> bool:
    stored = header.values.get(name)
    return isinstance(value, str | int) and type(stored) is type(value) and stored == value


def _text(header: Header, name: str) -> str:
    value = header.values.get(name)
    return value if isinstance(value, str) else ""


def _number(header: Header, name: str) -> int | None:
    value = header.values.get(name)
    return value if type(value) is int else None


def _tokens(header: Header) -> Strings:
    tokens = header.values.get(_TOKENS)
    return tokens if isinstance(tokens, Strings) else NO_STRINGS


def _token(header: Header, token_id: int) -> bytes | None:
    tokens = _tokens(header)
    return tokens[token_id] if token_id < len(tokens) else None


def _types(value: Any) -> tuple[ValueType, ValueType | None]:
    """The type with which Ollama stores a value, and that of its items."""
    if isinstance(value, str):
        return ValueType.STRING, None
    if isinstance(value, int):
        return ValueType.UINT32, None
    if isinstance(value, Strings):
        return ValueType.ARRAY, ValueType.STRING
    return ValueType.ARRAY, ValueType[value.dtype.name.upper()]
