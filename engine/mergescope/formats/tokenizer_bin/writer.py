"""Spec -> tokenizer.bin. The layout implies the rules, so a byte-level tokenizer gets the one made for its split."""

import struct

import numpy as np

from mergescope.formats.tokenizer_bin.reader import LLM_C_MAGIC
from mergescope.formats.writing import Merges, fields, is_byte_level, scores_of, space_mark, token_names
from mergescope.kernels.tables.index import joined, replace_all
from mergescope.spec import Kind, Spec
from mergescope.strings import Strings

_NEVER_MERGED = -1e6


def write(spec: Spec, merges: Merges, pre: str | None) -> bytes:
    """`pre` is llama.cpp's name for the way that a byte-level tokenizer splits."""
    if not is_byte_level(spec):
        return _llama2(spec, merges)
    tokens = token_names(spec, spec.vocabulary.contents)
    if pre == "gpt-2" and "eos" in spec.roles and tokens.lengths.max() < 256:
        header = LLM_C_MAGIC + struct.pack("<III", 2, len(tokens), spec.roles["eos"])
        return header.ljust(1024, b"\0") + joined(fields(tokens.lengths.astype(np.uint8)), tokens).data.tobytes()
    if pre == "qwen2":
        return _qwen(spec, merges, tokens)
    return _records(tokens, np.arange(len(tokens)))


def _records(tokens: Strings, scores: np.ndarray, *ids: int) -> bytes:
    header = struct.pack(f"<{1 + len(ids)}I", tokens.lengths.max(), *ids)
    return header + joined(fields(scores.astype("<f4")), fields(tokens.lengths.astype("<u4")), tokens).data.tobytes()


def _llama2(spec: Spec, merges: Merges) -> bytes:
    tokens = replace_all(token_names(spec, spec.vocabulary.pieces), space_mark(spec).encode(), b" ")
    # llama2.c prints BOS and EOS on lines of their own.
    ends = [token for token in (1, 2) if token < len(tokens) and spec.vocabulary.kinds[token] == Kind.CONTROL]
    return _records(tokens.replaced(ends, Strings.of(b"\n%s\n" % tokens[i] for i in ends)), scores_of(spec, merges))


def _qwen(spec: Spec, merges: Merges, tokens: Strings) -> bytes:
    ranks = -scores_of(spec, merges).astype(np.float64)
    made = np.isin(np.arange(len(tokens)), merges[:, 2])
    gaps = np.flatnonzero(spec.vocabulary.kinds == Kind.UNUSED)
    tokens = tokens.replaced(gaps, Strings.of(b"<|pad_%d|>" % token for token in gaps))
    eos = spec.roles.get("eos", 0)
    return _records(tokens, np.where(made, -np.log1p(np.abs(ranks)), _NEVER_MERGED), spec.roles.get("bos", eos), eos)
