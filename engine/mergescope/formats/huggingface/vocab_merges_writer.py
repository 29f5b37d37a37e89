"""Spec -> vocab.json and merges.txt, as GPT-2 has them, with the tokenizer_config.json that says how to run them."""

import json
from typing import Any

from mergescope.formats import spelling
from mergescope.formats.writing import Merges, has_prefix, listed_merges, on_bytes, token_names
from mergescope.spec import Spec


def write(spec: Spec, merges: Merges, pre: str | None) -> dict[str, bytes]:
    """`pre` is llama.cpp's name for the way that the tokenizer splits. It picks the class of transformers."""
    pieces = spelling.spell(spec.vocabulary.pieces) if on_bytes(spec) else spec.vocabulary.pieces
    names = [name.decode(errors="replace") for name in token_names(spec, pieces)]
    pairs = [f"{names[left]} {names[right]}\n" for left, right, _ in listed_merges(spec, merges, "last").tolist()]
    return {
        "vocab.json": _json({name: token_id for token_id, name in enumerate(names)}),
        "merges.txt": "".join(["#version: 0.2\n", *pairs]).encode(),
        "tokenizer_config.json": _json(_config(spec, names, pre), indent=2),
    }


def _config(spec: Spec, names: list[str], pre: str | None) -> dict[str, Any]:
    added = {
        str(token.id): {"content": names[token.id], **{flag: getattr(token, flag) for flag in token._fields[2:]}}
        for token in sorted(spec.special.tokens)
    }
    # A role that is left out would get the class's default, which transformers adds as a new token.
    roles = {
        f"{role}_token": names[spec.roles[role]] if role in spec.roles else None
        for role in ("bos", "eos", "unk", "pad")
    }
    config = {
        "tokenizer_class": "Qwen2Tokenizer" if pre == "qwen2" else "GPT2Tokenizer",
        "add_prefix_space": has_prefix(spec),
        "added_tokens_decoder": added,
        **roles,
    }
    if spec.wrap.before:
        config["add_bos_token"] = True
    if "default" in spec.about.chat_templates:
        config["chat_template"] = spec.about.chat_templates["default"]
    return config


def _json(value: object, indent: int | None = None) -> bytes:
    return f"{json.dumps(value, ensure_ascii=False, indent=indent)}\n".encode()
