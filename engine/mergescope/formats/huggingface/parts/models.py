"""The four models: BPE, Unigram, WordPiece and WordLevel."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.formats import spelling
from mergescope.formats.files import check_limit, damaged
from mergescope.formats.huggingface.parts.refusals import Inexact, Remarks, RuntimeRefuses
from mergescope.formats.huggingface.parts.steps import type_of
from mergescope.formats.huggingface.parts.tables import IDS, LINES, PAIRS, SCORES, JsonTable
from mergescope.formats.json_nodes import Node
from mergescope.formats.merges import merge_rows, split_merges
from mergescope.kernels.tables.index import Index, joined
from mergescope.spec import Bpe, Fallback, LongestMatch, Lookup, Model, Unigram
from mergescope.strings import Strings

_UNKNOWN_PENALTY = 10.0
_UNTYPED = {
    "BPE": ("merges",),
    "WordPiece": ("continuing_subword_prefix", "max_input_chars_per_word"),
    "WordLevel": ("unk_token",),
    "Unigram": ("vocab",),
}


@dataclass(frozen=True, eq=False)
class Tokens:
    """A model's own tokens, by id. An id that none has is empty."""

    spellings: Strings
    usable: Strings  # Without those that a later entry with the same text overrules.
    ids: Index  # Of `usable`.
    scores: NDArray[np.float64] | None
    size: int  # As `tokenizers` counts it. The first added token gets this id.
    # The rows made of each list of merges, by that list and the continuing prefix. Each runtime asks for them again.
    merge_rows: dict[tuple[Strings, bytes], tuple[NDArray[np.int32], Strings]] = field(default_factory=dict)


def tokens_of(model: Node, remarks: Remarks) -> Tokens:
    table = model["vocab"].value
    if not isinstance(table, JsonTable):
        model["vocab"].fail("the tokens, with their ids or scores")
    texts, numbers = table.texts, table.numbers
    if table.shape == SCORES:
        return Tokens(texts, texts, Index.of(texts), numbers, len(texts))
    if len(bad := np.flatnonzero((numbers < 0) | (numbers != np.floor(numbers)))):
        Node(model.file, float(numbers[bad[0]]), f"the id of {_quoted(texts[bad[0]])}").fail("a whole number from 0 up")
    count = int(numbers.max(initial=-1)) + 1
    check_limit(model.file, "tokens", count, limits.MAX_TOKENS)
    ids = numbers.astype(np.int64)
    spellings = texts if np.array_equal(ids, np.arange(count)) else _by_id(texts, ids, count)
    index = Index.of(spellings)
    filled = np.count_nonzero(texts.lengths)
    if np.count_nonzero(index.slots) == filled and len(texts) - filled <= 1:
        return Tokens(spellings, spellings, index, None, len(texts))
    # Some text or id is repeated, which is rare enough to settle slowly.
    last = list({text: place for place, text in enumerate(texts)}.values())
    if len(shared := np.flatnonzero(np.bincount(ids[last]) > 1)):
        remarks.refusals.append(f"gives the id {shared[0]} to more than one token")
    usable = _by_id(texts.take(last), ids[last], count)
    return Tokens(spelling.where(usable.lengths > 0, usable, spellings), usable, Index.of(usable), None, len(last))


def scheme_of(model: Node) -> str:
    name = type_of(model, _UNTYPED)
    if name in _UNTYPED and model["vocab"].value.shape != (SCORES if name == "Unigram" else IDS):
        wanted = "a list of tokens and scores" if name == "Unigram" else "an object of tokens and ids"
        raise damaged(model.file, f"model.vocab should be {wanted} in a {name} model")
    return name


def runs_on_bytes(model: Node, tokens: Tokens) -> bool:
    """Whether a model that is fed GPT-2's alphabet gives the same ids when fed the bytes themselves."""
    if scheme_of(model) != "BPE":
        return False
    affixes = model["continuing_subword_prefix"].get(str, "") + model["end_of_word_suffix"].get(str, "")
    # Byte fallback would be to the bytes of the spelling.
    return _byte_ids(model, tokens) is None and all("!" <= character <= "~" for character in affixes)


def fallback_of(model: Node, tokens: Tokens) -> Fallback:
    scheme, byte_ids = scheme_of(model), _byte_ids(model, tokens)
    if scheme == "Unigram":
        unknown_id = model["unk_id"].number() if model["unk_id"] else None
        if unknown_id is not None and unknown_id >= tokens.size:
            raise RuntimeRefuses(
                f"has the unk_id {unknown_id}, past its {tokens.size:,} tokens, so tokenizers refuses it"
            )
        # The unknown token marks the places that fall back to bytes, so without it nothing does.
        return Fallback(None if unknown_id is None else byte_ids, unknown_id, fuse_unknown=True, otherwise="error")
    unknown_id = tokens.ids.get(model["unk_token"].get(str, "").encode())
    if scheme != "BPE":
        return Fallback(unknown_id=unknown_id, otherwise="error")
    fuse = model["fuse_unk"].get(bool, False)
    return Fallback(byte_ids, unknown_id, fuse, "error" if model["unk_token"] else "drop", before_merging=True)


def model_of(model: Node, tokens: Tokens, on_bytes: bool, remarks: Remarks) -> Model:
    match scheme_of(model):
        case "BPE":
            return _bpe(model, tokens, on_bytes, remarks)
        case "Unigram":
            assert tokens.scores is not None
            return Unigram(float(tokens.scores.min() if tokens.size else 0) - _UNKNOWN_PENALTY)
        case "WordPiece":
            prefix = model["continuing_subword_prefix"].get(str).encode()
            return LongestMatch("chunk", prefix, min(model["max_input_chars_per_word"].get(int), limits.MAX_TEXT_BYTES))
        case "WordLevel":
            return Lookup("chunk")
    remarks.refusals.append(str(Inexact.unknown("model", model)))
    return Lookup("chunk")


def _byte_ids(model: Node, tokens: Tokens) -> tuple[int, ...] | None:
    if not model["byte_fallback"].get(bool, False) or model["byte_level"].get(bool, False):
        return None
    found = spelling.byte_token_ids(tokens.ids)
    return tuple(found.tolist()) if (found >= 0).any() else None


def _bpe(model: Node, tokens: Tokens, on_bytes: bool, remarks: Remarks) -> Bpe:
    if dropout := model["dropout"].value:
        remarks.refusals.append(f"has a BPE dropout of {dropout!r:.20}, which makes its ids random; set that to null")
    prefix = model["continuing_subword_prefix"].get(str, "").encode()
    merges, symbols = _merge_rows(model["merges"], tokens, prefix)
    if len(symbols):
        rank, column = divmod(int(np.argmax(merges >= len(tokens.spellings))), 3)
        absent = _quoted(symbols[merges[rank, column] - len(tokens.spellings)])
        remarks.refuse(RuntimeRefuses(f"has no token {absent}, which merge {rank} needs, so tokenizers refuses it"))
    return Bpe(
        merges,
        "byte" if on_bytes else "character",
        spelling.unspell(symbols) if on_bytes else symbols,
        repeated_pair="last",
        whole_chunks="always" if model["ignore_merges"].get(bool, False) else "never",
        continuing_prefix=prefix,
        final_suffix=model["end_of_word_suffix"].get(str, "").encode(),
    )


def _merge_rows(merges: Node, tokens: Tokens, prefix: bytes) -> tuple[NDArray[np.int32], Strings]:
    if not isinstance(merges.value, JsonTable):
        merges.fail("a list")
    key = merges.value.texts, prefix
    if key not in tokens.merge_rows:
        left, right = _merge_parts(merges)
        # `##a` and `##b` join into `##ab`, so the right part loses its prefix.
        starts = np.minimum(right.starts + len(prefix), right.ends) if prefix else right.starts
        results = joined(left, Strings(right.data, starts, right.ends))
        tokens.merge_rows[key] = merge_rows(tokens.ids, len(tokens.spellings), left, right, results)
    return tokens.merge_rows[key]


def _merge_parts(merges: Node) -> tuple[Strings, Strings]:
    table = merges.value
    texts = table.texts
    if table.shape == PAIRS:
        return texts.take(slice(0, None, 2)), texts.take(slice(1, None, 2))
    assert table.shape == LINES
    long = np.flatnonzero(texts.lengths >= len(b"#version"))
    if headers := [at for at in long[texts.data[texts.starts[long]] == ord("#")] if texts[at].startswith(b"#version")]:
        texts = texts.take(np.delete(np.arange(len(texts)), headers))
    left, right = split_merges(texts)
    if len(bad := np.flatnonzero(left.lengths == 0)):
        text = texts[bad[0]].decode()
        Node(merges.file, text, f"merge {bad[0]}").fail("two tokens with a space between")
    return left, right


def _by_id(texts: Strings, ids: NDArray[np.int64], count: int) -> Strings:
    starts, ends = np.zeros((2, count), np.int64)
    starts[ids], ends[ids] = texts.starts, texts.ends
    return Strings(texts.data, starts, ends)


def _quoted(text: bytes) -> str:
    return repr(text.decode(errors="replace")[:40])
