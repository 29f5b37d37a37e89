"""The stages of each of llama.cpp's tokenizers, which `tokenizer.ggml.model` chooses among."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mergescope.formats import spelling
from mergescope.formats.gguf.header import ValueType
from mergescope.formats.gguf.keys import Keys
from mergescope.formats.gguf.pre import UNICODE, Pre, pattern
from mergescope.formats.gguf.tokens import Tokens
from mergescope.formats.merges import merge_rows, split_merges
from mergescope.formats.spelling import ESCAPE_SPACES, METASPACE
from mergescope.spec import (
    About,
    Bpe,
    CharsMap,
    Decoding,
    Fallback,
    Kind,
    LongestMatch,
    Lowercase,
    PairPart,
    Prepend,
    RepairUtf8,
    Replace,
    Spec,
    Split,
    Step,
    UnicodeForm,
    Unigram,
    Vocabulary,
    Wrap,
)
from mergescope.strings import NO_STRINGS, SINGLE_BYTES, Strings

_DROP_WHITESPACE = Split(pattern(r"\s+"), "removed")
_STANDS_ALONE = (
    r"[\p{P}$+<=>^`|~\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\U00020000-\U0002A6DF\U0002A700-\U0002B81F"
    r"\U0002B920-\U0002CEAF\U0002F800-\U0002FA1F]"
)


def score_bpe(about: About, keys: Keys, tokens: Tokens) -> Spec:
    """`llama`: SentencePiece's BPE, without its normalizer."""
    dummy_space = keys.flag("add_space_prefix", True)
    named = spelling.byte_token_ids(tokens.index)
    byte_ids = np.where(named >= 0, named, tokens.index.find(SINGLE_BYTES))
    vocabulary = _vocabulary(tokens, tokens.spellings, spelling.with_spaces(tokens.spellings))
    return Spec(
        replace(about, scheme="BPE by score, with byte fallback"),
        replace(vocabulary, scores=_scores(keys, tokens)),
        Bpe(None, "character", broken_utf8="lead"),
        normalize=(Prepend(METASPACE), ESCAPE_SPACES) if dummy_space else (ESCAPE_SPACES,),
        fallback=Fallback(tuple(byte_ids.tolist()), otherwise="error"),
        wrap=_wrap(keys, tokens, bos=keys.flag("add_bos_token", True)),
        decoding=Decoding(dummy_space, clean_spaces=keys.flag("clean_spaces", False)),
    )


def ranked_bpe(about: About, keys: Keys, tokens: Tokens, pre_name: str, pre: Pre) -> Spec:
    """`gpt2`, `gemma4` and `whitespace`."""
    merges = keys.strings("merges")
    if merges is None and pre_name != "kimi-k2":
        keys.block("It has no merges. Copy them from the original with `mergescope fix --like`.", "merges-missing")
    rows, symbols = merge_rows(tokens.index, len(tokens.kinds), *split_merges(merges or NO_STRINGS))

    if pre.byte_level:
        pieces = spelling.unspell(tokens.spellings)
        symbols = spelling.unspell(symbols)
        contents = spelling.where(pieces.lengths == 0, tokens.spellings, pieces)
        # What is no token is looked up by the bytes of its spelling, so only visible ASCII is found.
        byte_ids = tokens.index.find(SINGLE_BYTES)
        if (byte_ids[0x80:] >= 0).any():
            keys.cannot_run("Its tokens are raw bytes, where llama.cpp expects GPT-2's alphabet.")
        byte_ids[:0x21] = byte_ids[0x7F:] = -1
    else:
        pieces = tokens.spellings
        byte_ids = spelling.byte_token_ids(tokens.index)
        contents = spelling.with_spaces(pieces) if pre.metaspace else pieces
    fallback = Fallback(tuple(byte_ids.tolist()), otherwise="drop-bytes")
    if pre_name == "soprano":
        fallback = Fallback(unknown_id=tokens.roles.get("unk"), otherwise="error")

    scheme = keys.text("metaspace.prepend_scheme")
    if scheme not in ("", "never", "first"):
        keys.block(f"llama.cpp's BPE has no metaspace.prepend_scheme {scheme!r}.")
    by_words = keys.text("model") == "whitespace"
    lowercase = by_words and keys.flag("normalizer.lowercase", pre_name != "whitespace")
    normalize = _steps(
        RepairUtf8(),
        pre.metaspace and ESCAPE_SPACES,
        scheme == "first" and Prepend(METASPACE, "present", first_only=True),
        lowercase and Lowercase(UNICODE, simple=True),
        *(() if by_words else pre.normalize),
    )
    always_bos = pre_name in ("gemma4", "granite-embed-multi-311m")
    return Spec(
        replace(about, scheme="Byte-level BPE" if pre.byte_level else "BPE by rank, with byte fallback"),
        _vocabulary(tokens, pieces, contents),
        Bpe(rows, "byte" if pre.byte_level else "character", symbols, whole_chunks=pre.whole_chunks),
        normalize=normalize,
        split=(_DROP_WHITESPACE, *pre.normalize, *pre.split) if by_words else pre.split,
        fallback=fallback,
        wrap=_wrap(keys, tokens, bos=keys.flag("add_bos_token", pre.add_bos) or always_bos),
        decoding=Decoding(scheme == "first", clean_spaces=keys.flag("clean_spaces", pre.clean_spaces)),
    )


def word_piece(about: About, keys: Keys, tokens: Tokens) -> Spec:
    """`bert`: a word starts with ▁, and its later pieces have no `##`."""
    lowercase = keys.flag("normalizer.lowercase", True)
    strip_accents = keys.flag("normalizer.strip_accents", lowercase)
    marks = r"\p{M}" if strip_accents else ""
    wrap = Wrap(_required(keys, tokens, "bos"), _required(keys, tokens, "sep"))
    first = (*wrap.before, "A", *wrap.after)
    second = ("B", *wrap.after)
    pair = tuple(PairPart(value, half) for half, values in enumerate([first, second]) for value in values)  # type: ignore[arg-type]
    return Spec(
        replace(about, scheme="WordPiece"),
        _vocabulary(tokens, tokens.spellings, spelling.with_spaces(tokens.spellings)),
        LongestMatch("chunk"),
        normalize=_steps(
            RepairUtf8(),
            strip_accents and UnicodeForm("NFD-first", UNICODE),
            Replace(pattern(rf"[\x00-\x08\x0E-\x1F\x7F-\x84\x86-\x9F\p{{Cf}}\p{{Co}}\p{{Cs}}\uFFFD{marks}]"), ""),
            lowercase and Lowercase(UNICODE, simple=True),
        ),
        split=(_DROP_WHITESPACE, Split(pattern(_STANDS_ALONE)), Prepend(METASPACE)),
        fallback=Fallback(unknown_id=tokens.roles.get("unk"), otherwise="error"),
        wrap=replace(wrap, pair=pair),
        decoding=Decoding(strip_first_space=True, clean_spaces=keys.flag("clean_spaces", True)),
    )


def unigram(about: About, keys: Keys, tokens: Tokens) -> Spec:
    """`t5`. Its tables are built from the stored types, before any token is retyped."""
    squeeze = keys.flag("remove_extra_whitespaces", False)
    dummy_space = keys.flag("add_space_prefix", False) or squeeze
    user_defined = tokens.types == Kind.USER_DEFINED
    scores = _scores(keys, tokens)
    lowest = scores[tokens.types == Kind.NORMAL].min(initial=np.finfo(np.float32).max)
    usable = np.isin(tokens.types, [Kind.NORMAL, Kind.USER_DEFINED, Kind.UNUSED])
    vocabulary = _vocabulary(tokens, tokens.spellings.blanked(~usable), spelling.with_spaces(tokens.spellings))
    free = (tokens.kinds == Kind.USER_DEFINED) | (user_defined & (tokens.kinds == Kind.CONTROL))
    table = keys.numbers("precompiled_charsmap", ValueType.UINT8, ValueType.INT8)
    nfc = keys.flag("normalizer.nfc", False)
    return Spec(
        replace(about, scheme="Unigram"),
        replace(vocabulary, scores=np.where(free, 0.0, scores)),
        Unigram(float(np.float32(lowest) - np.float32(10))),
        normalize=_steps(
            nfc and RepairUtf8(),
            nfc and UnicodeForm("NFC", UNICODE),
            CharsMap(
                b"" if table is None else table.tobytes(), "longest-partial", tuple(tokens.spellings.take(user_defined))
            ),
            squeeze and Replace(pattern(" {2,}"), " ", "squeeze-spaces"),
            squeeze and Replace(pattern(r"\A | \z"), "", "squeeze-spaces"),
            dummy_space and Prepend(METASPACE, "blank"),
            ESCAPE_SPACES,
        ),
        fallback=Fallback(unknown_id=tokens.roles.get("unk"), fuse_unknown=True, otherwise="error"),
        wrap=_wrap(keys, tokens, bos=keys.flag("add_bos_token", False), eos=True),
        decoding=Decoding(dummy_space, clean_spaces=keys.flag("clean_spaces", False)),
    )


def rwkv(about: About, keys: Keys, tokens: Tokens) -> Spec:
    pieces = spelling.unescape(tokens.spellings)
    return Spec(
        replace(about, scheme="Longest match"),
        Vocabulary(tokens.spellings, pieces, pieces, tokens.kinds, tokens.scores),
        LongestMatch("byte"),
        fallback=Fallback(unknown_id=tokens.roles.get("unk"), otherwise="error"),
        decoding=Decoding(clean_spaces=keys.flag("clean_spaces", False)),
    )


def vocabulary_only(about: About, keys: Keys, tokens: Tokens) -> Spec:
    """A model that is not implemented."""
    return Spec(about, _vocabulary(tokens, tokens.spellings, tokens.spellings), LongestMatch("byte"))


def _vocabulary(tokens: Tokens, pieces: Strings, normal_contents: Strings) -> Vocabulary:
    kinds = tokens.kinds
    contents = spelling.where(kinds != Kind.NORMAL, tokens.spellings.blanked(kinds == Kind.UNUSED), normal_contents)
    byte_ids = spelling.byte_token_ids(tokens.index)
    contents = spelling.with_bytes(contents, np.where(kinds[byte_ids] == Kind.BYTE, byte_ids, -1))
    return Vocabulary(tokens.spellings, pieces, contents, kinds, tokens.scores)


def _scores(keys: Keys, tokens: Tokens) -> NDArray[np.float64]:
    if tokens.scores is None:
        return np.zeros(len(tokens.kinds))
    if np.isnan(tokens.scores).any():
        keys.cannot_run(f"The score of token {np.argmax(np.isnan(tokens.scores))} is not a number.")
    return tokens.scores


def _wrap(keys: Keys, tokens: Tokens, bos: bool, eos: bool = False) -> Wrap:
    eos = keys.flag("add_eos_token", eos)
    return Wrap(_required(keys, tokens, "bos") if bos else (), _required(keys, tokens, "eos") if eos else ())


def _required(keys: Keys, tokens: Tokens, role: str) -> tuple[int, ...]:
    if role in tokens.roles:
        return (tokens.roles[role],)
    keys.refuse(f"{role.upper()} is to be added to every text, but has no valid id.", "end-without-id")
    keys.notes.append(f"llama.cpp aborts when it adds {role.upper()}, which has no valid id. Here none is added.")
    return ()


def _steps(*steps: Step | bool) -> tuple[Step, ...]:
    return tuple(step for step in steps if not isinstance(step, bool))
