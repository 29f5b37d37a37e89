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

_UNKNOWN_PENALTY = 10.0  # Unigram scores unknown text this far below its lowest token.
# The oldest files leave out the model's type, which is then known by its fields.
_FIELDS_BY_TYPE = {
    "BPE": ("merges",),
    "WordPiece": ("continuing_subword_prefix", "max_input_chars_per_word"),
    "WordLevel": ("unk_token",),
    "Unigram": ("vocab",),
}


@dataclass(frozen=True, eq=False)
class Tokens:
    """A model's own tokens in order of id, with an empty string for an id that no token has."""

    spellings: Strings
    usable: Strings  # The same, but empty where a later entry of the file has the same text.
    ids: Index  # Finds a text's id in `usable`.
    scores: NDArray[np.float64] | None
    size: int  # As `tokenizers` counts it. The first added token gets this id.
    # A cache for `_merge_rows`, keyed by the merges and the continuing prefix, since each runtime needs the same rows.
    merge_rows: dict[tuple[Strings, bytes], tuple[NDArray[np.int32], Strings]] = field(default_factory=dict)


def tokens_of(model: Node, remarks: Remarks) -> Tokens:
    """Return the tokens of a tokenizer.json's model. An id that two tokens share is recorded in `remarks`."""
    table = model["vocab"].value
    if not isinstance(table, JsonTable):
        model["vocab"].fail("the tokens, with their ids or scores")
    texts = table.texts
    numbers = table.numbers
    if table.shape == SCORES:
        return Tokens(spellings=texts, usable=texts, ids=Index.of(texts), scores=numbers, size=len(texts))

    bad = np.flatnonzero((numbers < 0) | (numbers != np.floor(numbers)))
    if len(bad):
        Node(model.file, float(numbers[bad[0]]), f"the id of {_quoted(texts[bad[0]])}").fail("a whole number from 0 up")
    count = int(numbers.max(initial=-1)) + 1
    check_limit(model.file, "tokens", count, limits.MAX_TOKENS)
    ids = numbers.astype(np.int64)
    spellings = texts if np.array_equal(ids, np.arange(count)) else _by_id(texts, ids, count)

    index = Index.of(spellings)
    distinct_count = np.count_nonzero(index.slots)  # An index has one slot for each distinct text that is not empty.
    empty_count = len(texts) - np.count_nonzero(texts.lengths)
    if distinct_count + empty_count == len(texts) and empty_count <= 1:
        return Tokens(spellings=spellings, usable=spellings, ids=index, scores=None, size=len(texts))
    return _tokens_with_repeats(texts, ids, spellings, remarks)


def _tokens_with_repeats(texts: Strings, ids: NDArray[np.int64], spellings: Strings, remarks: Remarks) -> Tokens:
    """Return the tokens of a file that repeats a text or an id. That is rare, so this need not be fast."""
    last_place_of = {text: place for place, text in enumerate(texts)}
    places = list(last_place_of.values())
    shared_ids = np.flatnonzero(np.bincount(ids[places]) > 1)
    if len(shared_ids):
        first, second, *_ = (texts[at].decode(errors="replace") for at in places if ids[at] == shared_ids[0])
        remarks.refusals.append(
            f"gives the id {shared_ids[0]} to more than one token: {first!r:.60} and {second!r:.60}"
        )
        remarks.code = "duplicate-token"
    usable = _by_id(texts.take(places), ids[places], len(spellings))
    spellings = spelling.where(usable.lengths > 0, usable, spellings)
    return Tokens(spellings=spellings, usable=usable, ids=Index.of(usable), scores=None, size=len(places))


def scheme_of(model: Node) -> str:
    """Return the model's type, such as "BPE". Raises an error if its vocabulary has the wrong shape for that type."""
    name = type_of(model, _FIELDS_BY_TYPE)
    if name in _FIELDS_BY_TYPE and model["vocab"].value.shape != (SCORES if name == "Unigram" else IDS):
        wanted = "a list of tokens and scores" if name == "Unigram" else "an object of tokens and ids"
        raise damaged(model.file, f"model.vocab should be {wanted} in a {name} model")
    return name


def runs_on_bytes(model: Node, tokens: Tokens) -> bool:
    """Whether a model that is fed GPT-2's alphabet gives the same ids when fed the bytes themselves."""
    if scheme_of(model) != "BPE":
        return False
    affixes = model["continuing_subword_prefix"].get(str, "") + model["end_of_word_suffix"].get(str, "")
    # Byte fallback needs the alphabet, since it gives the bytes of a character's spelling. So does an affix with a
    # character outside printable ASCII, the range in which a byte is spelled as itself.
    return _byte_ids(model, tokens) is None and all("!" <= character <= "~" for character in affixes)


def fallback_of(model: Node, tokens: Tokens) -> Fallback:
    """Return what the model does with text that has no token."""
    scheme = scheme_of(model)
    byte_ids = _byte_ids(model, tokens)
    if scheme == "Unigram":
        unknown_id = model["unk_id"].number() if model["unk_id"] else None
        if unknown_id is not None and unknown_id >= tokens.size:
            raise RuntimeRefuses(
                f"has the unk_id {unknown_id}, past its {tokens.size:,} tokens, so tokenizers refuses it"
            )
        # The unknown token marks the places that fall back to bytes, so without it nothing does.
        return Fallback(None if unknown_id is None else byte_ids, unknown_id, fuse_unknown=True, otherwise="error")
    unknown_id = tokens.ids.get(model["unk_token"].get(str, "").encode(errors="surrogatepass"))
    if scheme != "BPE":
        return Fallback(unknown_id=unknown_id, otherwise="error")
    fuse = model["fuse_unk"].get(bool, False)
    return Fallback(byte_ids, unknown_id, fuse, "error" if model["unk_token"] else "drop", before_merging=True)


def model_of(model: Node, tokens: Tokens, on_bytes: bool, remarks: Remarks) -> Model:
    """Return the spec's merge stage. With `on_bytes`, BPE runs on bytes and not on GPT-2's alphabet."""
    match scheme_of(model):
        case "BPE":
            return _bpe(model, tokens, on_bytes, remarks)
        case "Unigram":
            assert tokens.scores is not None
            lowest_score = float(tokens.scores.min()) if tokens.size else 0.0
            return Unigram(lowest_score - _UNKNOWN_PENALTY)
        case "WordPiece":
            prefix = model["continuing_subword_prefix"].get(str).encode()
            longest_word = min(model["max_input_chars_per_word"].get(int), limits.MAX_TEXT_BYTES)
            return LongestMatch("chunk", prefix, longest_word)
        case "WordLevel":
            return Lookup("chunk")
    remarks.refusals.append(str(Inexact.unknown("model", model)))
    return Lookup("chunk")


def _byte_ids(model: Node, tokens: Tokens) -> tuple[int, ...] | None:
    """Return the ids of `<0x00>` to `<0xFF>`, or None if the model does not fall back to bytes."""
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
        is_symbol = merges >= len(tokens.spellings)
        rank, column = np.unravel_index(np.argmax(is_symbol), merges.shape)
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
    """Return the left and the right part of each merge, whether the file has `["a", "b"]` or `"a b"`."""
    table = merges.value
    texts = table.texts
    if table.shape == PAIRS:
        return texts.take(slice(0, None, 2)), texts.take(slice(1, None, 2))
    assert table.shape == LINES
    # A "#version" line from merges.txt is not a merge. Only the few lines that could be one are read one by one.
    long_enough = np.flatnonzero(texts.lengths >= len(b"#version"))
    candidates = long_enough[texts.data[texts.starts[long_enough]] == ord("#")]
    headers = [line for line in candidates if texts[line].startswith(b"#version")]
    if headers:
        texts = texts.take(np.delete(np.arange(len(texts)), headers))
    left, right = split_merges(texts)
    bad = np.flatnonzero(left.lengths == 0)
    if len(bad):
        text = texts[bad[0]].decode()
        Node(merges.file, text, f"merge {bad[0]}").fail("two tokens with a space between")
    return left, right


def _by_id(texts: Strings, ids: NDArray[np.int64], count: int) -> Strings:
    """Return `count` strings, with each text at its id and the rest empty."""
    starts = np.zeros(count, np.int64)
    ends = np.zeros(count, np.int64)
    starts[ids] = texts.starts
    ends[ids] = texts.ends
    return Strings(texts.data, starts, ends)


def _quoted(text: bytes) -> str:
    return repr(text.decode(errors="replace")[:40])
