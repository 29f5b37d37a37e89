"""The formats that can be written."""

import os
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from mergescope.analysis.convert.pre import closest_pre
from mergescope.errors import MergescopeError
from mergescope.formats.characters import writer as characters_writer
from mergescope.formats.gguf import writer as gguf_writer
from mergescope.formats.huggingface import vocab_merges_writer
from mergescope.formats.huggingface import writer as tokenizer_json_writer
from mergescope.formats.minbpe import writer as minbpe_writer
from mergescope.formats.sentencepiece import writer as sentencepiece_writer
from mergescope.formats.stored import stored_gguf
from mergescope.formats.subword_nmt import writer as subword_nmt_writer
from mergescope.formats.tiktoken import writer as tiktoken_writer
from mergescope.formats.tokenizer_bin import writer as tokenizer_bin_writer
from mergescope.formats.writing import Merges, is_byte_level
from mergescope.output import StrPath
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Format, Spec

Files = dict[str, bytes]


class Target(NamedTuple):
    name: str  # As `--to` takes it.
    title: str
    format: Format
    file_names: tuple[str, ...]  # The main file first. `{}` stands for the tokenizer's name.
    usual_split: str  # The split or recipe to train with when none is named.
    write: Callable[[Tokenizer], bytes | Files]
    holds_wrap: bool = True  # False if the program that reads the file decides on BOS and EOS.


def gguf_keys(tokenizer: Tokenizer) -> gguf_writer.Keys:
    """The GGUF keys that come nearest to a tokenizer, whatever is lost."""
    pre = closest_pre(tokenizer) if gguf_writer.model_of(tokenizer.spec) == "gpt2" else None
    return gguf_writer.tokenizer_keys(tokenizer.spec, _merges(tokenizer), pre)


def byte_level_pre(tokenizer: Tokenizer) -> str | None:
    """llama.cpp's name for the way that a byte-level tokenizer splits, or None for any other tokenizer."""
    return closest_pre(tokenizer) if is_byte_level(tokenizer.spec) else None


def _merges(tokenizer: Tokenizer) -> Merges:
    return tokenizer.merges() if isinstance(tokenizer.spec.model, Bpe) else np.empty((0, 3), np.int32)


def _gguf(tokenizer: Tokenizer) -> bytes:
    # llama.cpp decides by a model's name whether special tokens strip whitespace.
    stored = stored_gguf(tokenizer.spec)
    name = stored and stored.header.values.get("general.name")
    return gguf_writer.write(gguf_keys(tokenizer), name if isinstance(name, str) else tokenizer.name)


_ALL_TARGETS = (
    Target(
        "json",
        "tokenizer.json",
        "tokenizer.json",
        ("tokenizer.json",),
        "gpt2",
        lambda source: tokenizer_json_writer.write(source.spec, _merges(source)),
    ),
    Target("gguf", "GGUF", "gguf", ("{}.gguf",), "gpt2", _gguf),
    Target(
        "bin",
        "tokenizer.bin",
        "tokenizer.bin",
        ("tokenizer.bin",),
        "sentencepiece",
        lambda source: tokenizer_bin_writer.write(source.spec, _merges(source), byte_level_pre(source)),
        holds_wrap=False,
    ),
    Target(
        "tiktoken",
        "tiktoken",
        "tiktoken",
        ("{}.tiktoken",),
        "gpt2",
        lambda source: tiktoken_writer.write(source.spec),
        holds_wrap=False,
    ),
    Target(
        "sentencepiece",
        "SentencePiece",
        "sentencepiece",
        ("tokenizer.model",),
        "sentencepiece",
        lambda source: sentencepiece_writer.write(source.spec, _merges(source)),
        holds_wrap=False,
    ),
    Target(
        "merges",
        "vocab.json with merges.txt",
        "vocab.json",
        ("merges.txt", "vocab.json", "tokenizer_config.json"),
        "gpt2",
        lambda source: vocab_merges_writer.write(source.spec, _merges(source), byte_level_pre(source)),
    ),
    Target(
        "minbpe",
        "minbpe",
        "minbpe",
        ("{}.model",),
        "minbpe-regex",
        lambda source: minbpe_writer.write(source.spec, _merges(source)),
    ),
    Target(
        "subword-nmt",
        "subword-nmt",
        "subword-nmt",
        ("{}.codes",),
        "subword-nmt",
        lambda source: subword_nmt_writer.write(source.spec, _merges(source)),
    ),
    Target(
        "characters",
        "Character vocab.json",
        "vocab.json",
        ("vocab.json", "tokenizer_config.json"),
        "characters",
        lambda source: characters_writer.write(source.spec),
    ),
)
TARGETS = {target.name: target for target in _ALL_TARGETS}

_BY_FILE_NAME = {"vocab.json": "characters", "merges.txt": "merges"}
_BY_EXTENSION = {
    ".json": "json",
    ".gguf": "gguf",
    ".bin": "bin",
    ".tiktoken": "tiktoken",
    ".model": "sentencepiece",
    ".codes": "subword-nmt",
}
# Where two formats share a name, the second is for byte-level BPE, which the first cannot hold.
_FOR_BYTE_LEVEL = {"sentencepiece": "minbpe", "characters": "merges"}


def target_for(path: StrPath, to: str | None = None, spec: Spec | None = None) -> Target:
    """The format that `to` names, or else the one that the file's name does. `spec` settles a shared name."""
    if to is not None:
        name = _BY_FILE_NAME.get(to.lower()) or _BY_EXTENSION.get(f".{to.lower().rpartition('.')[2]}", to.lower())
        if name not in TARGETS:
            raise MergescopeError(f"There is no format called {to!r} to write. Choose one of {', '.join(TARGETS)}.")
        return TARGETS[name]
    place = PurePath(os.fspath(path).lower())
    by_path = _BY_FILE_NAME.get(place.name) or _BY_EXTENSION.get(place.suffix)
    if by_path is None:
        raise MergescopeError(
            f"{path}: the name does not say which format to write. End it in {', '.join(_BY_EXTENSION)}, call it "
            "vocab.json or merges.txt, or name the format with --to (to= in Python)."
        )
    return TARGETS[_FOR_BYTE_LEVEL.get(by_path, by_path) if spec and is_byte_level(spec) else by_path]


def own_target(spec: Spec) -> Target:
    """The format that a tokenizer was read from, or tokenizer.json if that one cannot be written."""
    if spec.about.format == "vocab.json":
        return TARGETS["merges" if is_byte_level(spec) else "characters"]
    return next((target for target in _ALL_TARGETS if target.format == spec.about.format), TARGETS["json"])
