"""The formats that can be written, and how each is read back for checking."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from mergescope import formats
from mergescope.analysis.convert.pre import closest_pre
from mergescope.errors import MergescopeError
from mergescope.formats.added_tokens import with_added
from mergescope.formats.characters import writer as characters_writer
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf import writer as gguf_writer
from mergescope.formats.huggingface import writer as tokenizer_json_writer
from mergescope.formats.stored import (
    stored_gguf,
)
from mergescope.formats.tiktoken import writer as tiktoken_writer
from mergescope.formats.tokenizer_bin import writer as tokenizer_bin_writer
from mergescope.formats.writing import Merges, is_byte_level
from mergescope.output import StrPath
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Spec, Special

Files = dict[str, bytes]


class Target(NamedTuple):
    name: str
    title: str
    file_name: str  # `{}` stands for the tokenizer's name.
    usual_split: str  # The rule to train with when none is named.
    write: Callable[[Tokenizer], bytes | Files]


def gguf_keys(tokenizer: Tokenizer) -> gguf_writer.Keys:
    """The GGUF keys that come nearest to a tokenizer, whatever is lost."""
    pre = closest_pre(tokenizer) if gguf_writer.model_of(tokenizer.spec) == "gpt2" else None
    return gguf_writer.tokenizer_keys(tokenizer.spec, _merges(tokenizer), pre)


def _merges(tokenizer: Tokenizer) -> Merges:
    return tokenizer.merges() if isinstance(tokenizer.spec.model, Bpe) else np.empty((0, 3), np.int32)


def _json(tokenizer: Tokenizer) -> bytes:
    return tokenizer_json_writer.write(tokenizer.spec, _merges(tokenizer))


def _gguf(tokenizer: Tokenizer) -> bytes:
    # llama.cpp decides by a model's name whether special tokens strip whitespace.
    stored = stored_gguf(tokenizer.spec)
    name = stored and stored.header.values.get("general.name")
    return gguf_writer.write(gguf_keys(tokenizer), name if isinstance(name, str) else tokenizer.name)


def _bin(tokenizer: Tokenizer) -> bytes:
    pre = closest_pre(tokenizer) if is_byte_level(tokenizer.spec) else None
    return tokenizer_bin_writer.write(tokenizer.spec, _merges(tokenizer), pre)


TARGETS = {
    target.name: target
    for target in (
        Target("json", "tokenizer.json", "tokenizer.json", "gpt2", _json),
        Target("gguf", "GGUF", "{}.gguf", "gpt2", _gguf),
        Target("bin", "tokenizer.bin", "tokenizer.bin", "sentencepiece", _bin),
        Target("tiktoken", "tiktoken", "{}.tiktoken", "gpt2", lambda source: tiktoken_writer.write(source.spec)),
        Target(
            "characters",
            "Character vocab.json",
            "vocab.json",
            "characters",
            lambda source: characters_writer.write(source.spec),
        ),
    )
}

_TARGET_OF_FORMAT = {"gguf": "gguf", "tokenizer.bin": "bin", "tiktoken": "tiktoken", "vocab.json": "characters"}


def target_for(path: StrPath, to: str | None = None) -> Target:
    """The format that `to` names, or else the one that the file's name does."""
    name = (os.fspath(path) if to is None else to).lower()
    key = "characters" if PurePath(name).name == "vocab.json" else name.rpartition(".")[2]
    if key in TARGETS and (to is not None or "." in name):
        return TARGETS[key]
    if to is not None:
        raise MergescopeError(f"There is no format called {to!r} to write. Choose one of {', '.join(TARGETS)}.")
    raise MergescopeError(
        f"{path}: the name does not say which format to write. End it in .json, .gguf, .bin or .tiktoken, call it "
        "vocab.json for a character vocabulary, or name the format with --to (to= in Python)."
    )


def own_target(spec: Spec) -> Target:
    """The format that a tokenizer was read from, or tokenizer.json if that one cannot be written."""
    return TARGETS[_TARGET_OF_FORMAT.get(spec.about.format, "json")]


def read_back(source: Spec, target: Target, files: Files) -> Spec:
    """The copy as its runtime runs it, given what that runtime takes from its caller and not from the file."""
    pattern = tiktoken_writer.pattern_of(source) if target.name == "tiktoken" else None
    copy = formats.read([MemoryFile(name, data) for name, data in files.items()], pattern=pattern)
    if target.name == "tiktoken":
        added = tuple(
            token._replace(lstrip=False, rstrip=False, single_word=False, normalized=False)
            for token in source.special.tokens
        )
        copy = replace(copy, vocabulary=with_added(copy.vocabulary, added), special=Special(added))
    return replace(copy, wrap=source.wrap) if target.name in ("tiktoken", "bin") else copy
