"""tokenizer.bin, as llama2.c, its ports, qwen3.c and llm.c write it. The file never says all about how to encode."""

import re
import struct
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mergescope.formats import spelling
from mergescope.formats.families import GPT2_PATTERN, LLAMA3_PATTERN, QWEN_PATTERN, family_of_ranks
from mergescope.formats.files import File, damaged, path_of, read_all, title_of, truncated
from mergescope.formats.overrides import ASK_FOR_SPLIT
from mergescope.formats.recognize import unrelated
from mergescope.formats.stored import StoredBin
from mergescope.formats.tiktoken.ranks import SCHEME, rank_bpe, stop_ids
from mergescope.formats.tokenizer_bin.layouts import LLAMA2_C, QWEN3_C, Layout, Records, other_readings, records_in
from mergescope.kernels.tables.index import Index
from mergescope.spec import (
    About,
    AddedToken,
    Bpe,
    Decoding,
    Fallback,
    Kind,
    LongestMatch,
    Pattern,
    Prepend,
    Refusal,
    Replace,
    Runtime,
    Spec,
    Vocabulary,
    Wrap,
)
from mergescope.strings import SINGLE_BYTES, Strings

LLM_C_MAGIC = struct.pack("<I", 20240328)
QWEN_FORK_MAGIC = struct.pack("<I", 0x71746B6E)
_NEVER_MERGED = -1e6  # qwen3.c's score for single bytes and added tokens.
_BARE = "bare records"
_BYTE_IDS = slice(3, 259)  # Where Llama 2 has its byte tokens.
_LLAMA_ROLES = {"unk": 0, "bos": 1, "eos": 2}
_STOP_AT_NUL = Replace(Pattern(r"\x00[\s\S]*"), "", "stop-at-nul")
_MARKER = re.compile(rb"<\|.+\|>")


def read(file: File, beside: Mapping[str, File]) -> Spec:
    data = read_all(file)
    header = struct.unpack("<6I", data[:24].ljust(24, b"\0"))
    if data.startswith(LLM_C_MAGIC):
        return _llm_c(file, data, *header[1:4])
    if data.startswith(QWEN_FORK_MAGIC):
        if header[1] != 2:
            raise damaged(file, f"its layout has version {header[1]}, and only version 2 is known")
        records = _counted(file, records_in(file, data, Layout(56, "before")), header[2])
        return _qwen(file, records, bos=header[4], eos=header[5])
    qwen = records_in(file, data, QWEN3_C)
    if qwen.whole and (qwen.scores == _NEVER_MERGED).any() and data[4:8] != struct.pack("<f", _NEVER_MERGED):
        return _qwen(file, qwen, bos=header[1], eos=header[2])
    usual = records_in(file, data, LLAMA2_C)
    if usual.whole and usual.plausible and not _are_lengths(usual.scores):
        return _scored(file, usual, header[0])
    others = list(other_readings(file, data))
    if whole := max((each for each in others if each.whole), key=lambda each: len(each.tokens), default=None):
        if not len(whole.scores):
            return _bare(file, whole.tokens)
        return _scored(file, whole, None)
    raise truncated(file, "a token") if usual.plausible or others else unrelated(file)


def _are_lengths(scores: NDArray[np.float64]) -> bool:
    """A small whole number, read as a float, is subnormal. No real score is."""
    return bool(((scores > 0) & (scores < np.finfo(np.float32).smallest_normal)).mean() > 0.5)


def _scored(file: File, records: Records, header: int | None) -> Spec:
    """Records with scores. `header` is the number before them if, as in llama2.c, there is exactly one."""
    tokens, scores, _ = records
    if header is not None and header > max(len(tokens), 4 * tokens.lengths.max()):
        raise truncated(file, f"its {header:,} tokens")  # That is too large for a longest length, so it is a count.
    if np.array_equal(scores, np.arange(len(scores))):
        return _llama3(file, tokens)
    if scores[0] == _NEVER_MERGED:
        return _qwen(file, records)
    if _has_bytes_as_characters(tokens):
        return _llama2_of_july_2023(file, records)
    has_llama_bytes = list(tokens.take(_BYTE_IDS)) == list(spelling.BYTE_NAMES)
    if has_llama_bytes or (header is not None and header != len(tokens)):
        return _llama2(file, records, header)
    return _for_browsing(file, tokens, scores, "It does not say which tokens are special, or how spaces are treated.")


def _has_bytes_as_characters(tokens: Strings) -> bool:
    """Until August 2023, llama2.c wrote the token of each byte as the character that has its number."""
    return list(tokens.take(_BYTE_IDS)) == [chr(byte).encode() for byte in range(256)]


def _counted(file: File, records: Records, count: int) -> Records:
    if len(records.tokens) < count:
        raise truncated(file, f"its {count:,} tokens")
    if len(records.tokens) > count or not records.whole:
        raise damaged(file, f"it does not end after the {count:,} tokens that its header declares")
    return records


def _about(file: File, layout: str, runtime: Runtime, scheme: str = SCHEME, note: str = "") -> About:
    notes = (f"This is the layout of {layout}. {note}",) if note else ()
    stored = StoredBin(layout)
    return About(title_of(file), "tokenizer.bin", runtime, scheme, (file.name,), path_of(file), notes, stored=stored)


def _llama2(file: File, records: Records, header: int | None) -> Spec:
    spellings, scores, _ = records
    notes = []
    tokens = spelling.with_spaces(spellings)
    if any(token.startswith(b" ") for token in spellings):
        tokens = spellings
    elif any(token.startswith(b" ") for token in tokens):
        notes.append("It keeps ▁ for a space, so it is not llama2.c's own. Each ▁ is read as a space.")
    byte_ids = np.arange(len(tokens), dtype=np.int32)[_BYTE_IDS]
    byte_ids = np.pad(byte_ids, (0, 256 - len(byte_ids)), constant_values=-1)
    is_named = [at >= 0 and tokens[at] == name for at, name in zip(byte_ids, spelling.BYTE_NAMES, strict=True)]
    named_ids = np.where(is_named, byte_ids, -1)
    if not all(is_named):
        notes.append("llama2.c takes ids 3 to 258 for the bytes, but here they are not all such.")
    if header is not None and header < (longest := int(spellings.lengths.max())):
        notes.append(f"Its header says that the longest token has {header} bytes, but one has {longest}.")
    vocabulary = _llama2_vocabulary(spellings, tokens, scores)
    vocabulary.kinds[named_ids[named_ids >= 0]] = Kind.BYTE
    about = _about(file, "llama2.c", "llama2.c", "BPE by score, with byte fallback")
    return Spec(
        replace(about, stored=StoredBin("llama2.c", tuple(notes)), notes=tuple(notes), stop_ids=(_LLAMA_ROLES["eos"],)),
        replace(vocabulary, contents=spelling.with_bytes(vocabulary.contents, named_ids)),
        Bpe(None, "character", broken_utf8="continuation"),
        normalize=(_STOP_AT_NUL, Prepend(" ")),
        fallback=Fallback(tuple(byte_ids.tolist()), otherwise="error", before_merging=True),
        wrap=Wrap(before=(_LLAMA_ROLES["bos"],)),
        decoding=Decoding(strip_first_space=True),
        roles=_LLAMA_ROLES,
        refusal=_bad_score(file, scores),
    )


def _llama2_of_july_2023(file: File, records: Records) -> Spec:
    """The program of 28 July merges from bytes, adds no space, and takes the first of two tokens with one text."""
    tokens, scores, _ = records
    reverse = slice(None, None, -1)
    first_ids = len(tokens) - 1 - Index.of(tokens.take(reverse)).find(tokens)
    vocabulary = _llama2_vocabulary(tokens, tokens, scores)
    note = "That program adds no space in front, and stops with an error at any character beyond ASCII."
    about = _about(file, "llama2.c of 28 July 2023", "llama2.c", "BPE by score", note)
    return Spec(
        replace(about, stop_ids=(_LLAMA_ROLES["eos"],)),
        replace(vocabulary, pieces=tokens.blanked(first_ids != np.arange(len(tokens)))),
        Bpe(None, "byte"),
        normalize=(_STOP_AT_NUL,),
        fallback=Fallback(otherwise="error", before_merging=True),
        wrap=Wrap(before=(_LLAMA_ROLES["bos"],)),
        roles=_LLAMA_ROLES,
        refusal=_bad_score(file, scores),
    )


def _llama2_vocabulary(spellings: Strings, tokens: Strings, scores: NDArray[np.float64] | None) -> Vocabulary:
    kinds = np.full(len(tokens), Kind.NORMAL, np.uint8)
    kinds[:3] = Kind.UNKNOWN, Kind.CONTROL, Kind.CONTROL
    # BOS and EOS are stored between newlines, for printing.
    contents = tokens.replaced([1, 2], Strings.of([tokens[1].strip(b"\n"), tokens[2].strip(b"\n")]))
    return Vocabulary(spellings, tokens, contents, kinds, scores)


def _bare(file: File, tokens: Strings) -> Spec:
    """Tokens without scores. They can be run only as ranks, which takes a token for each byte and a split pattern."""
    if _has_bytes_as_characters(tokens):
        spec = _for_browsing(file, tokens, None, "It has no scores, since llama2.c of 24 July 2023 only decoded.")
        return replace(spec, vocabulary=_llama2_vocabulary(tokens, tokens, None), roles=_LLAMA_ROLES)
    if (Index.of(tokens).find(SINGLE_BYTES) < 0).any():
        missing = "It holds only tokens, with no scores or merges, and not every byte has one."
        if lost := sum("\ufffd".encode() in token for token in tokens):
            missing += f" {lost:,} of them hold U+FFFD, so they may have been decoded as text when it was written."
        return _for_browsing(file, tokens, None, missing)
    added = _trailing_markers(tokens)
    family = family_of_ranks(tokens.take(slice(len(tokens) - len(added))))
    if family:
        note = f"These are the tokens of {family.name}, so the ids are those of its own tokenizer."
        spec = rank_bpe(_about(file, _BARE, "tiktoken", note=note), tokens, family.pattern, added)
        wrap = Wrap(before=(spec.roles["bos"],) if family.bos and "bos" in spec.roles else ())
        return replace(spec, about=replace(spec.about, stop_ids=stop_ids(spec)), wrap=wrap)
    reason = "It holds only tokens, with no scores, merges or split pattern. Its ids can be run as BPE ranks."
    refusal = Refusal(f"{file.name} cannot be run. {reason} {ASK_FOR_SPLIT}", "needs-split")
    return replace(rank_bpe(_about(file, _BARE, "tiktoken"), tokens, None, added), refusal=refusal)


def _for_browsing(file: File, tokens: Strings, scores: NDArray[np.float64] | None, missing: str) -> Spec:
    """A vocabulary that does not settle how to encode."""
    byte_ids = spelling.byte_token_ids(Index.of(tokens))
    kinds = np.where(tokens.lengths == 0, Kind.UNUSED, Kind.NORMAL).astype(np.uint8)
    kinds[byte_ids[byte_ids >= 0]] = Kind.BYTE
    contents = spelling.with_bytes(spelling.with_spaces(tokens), byte_ids)
    unspelled = spelling.unspell(tokens)
    in_byte_alphabet = np.count_nonzero(unspelled.lengths) > 0.9 * len(tokens)
    if in_byte_alphabet and any(token.startswith("Ġ".encode()) for token in tokens):
        contents = spelling.where(unspelled.lengths == 0, tokens, unspelled)
    advice = "It can be browsed and compared. To encode, open the tokenizer that it was exported from."
    return Spec(
        _about(file, _BARE if scores is None else "records with scores", "mergescope", "Vocabulary only"),
        Vocabulary(tokens, tokens, contents, kinds, scores),
        LongestMatch("byte"),
        refusal=Refusal(f"{file.name} cannot be run. {missing} {advice}"),
    )


def _trailing_markers(tokens: Strings) -> list[AddedToken]:
    """The tokens such as `<|eot_id|>` at the end of a vocabulary, which are taken for its special tokens."""
    first = len(tokens)
    while first and _MARKER.fullmatch(tokens[first - 1]):
        first -= 1
    return [AddedToken(token_id, tokens[token_id]) for token_id in range(first, len(tokens))]


def _llama3(file: File, tokens: Strings) -> Spec:
    added = _trailing_markers(tokens)
    note = "It holds no split pattern, so the ids are those of Llama 3's own tokenizer."
    spec = rank_bpe(_about(file, "the Llama 3 ports", "tiktoken", note=note), tokens, LLAMA3_PATTERN, added)
    wrap = Wrap(before=(spec.roles["bos"],) if "bos" in spec.roles else ())
    return replace(spec, about=replace(spec.about, stop_ids=stop_ids(spec)), wrap=wrap)


def _qwen(file: File, records: Records, **declared: int) -> Spec:
    tokens, scores, _ = records
    unmerged = np.flatnonzero((scores <= _NEVER_MERGED) & (tokens.lengths > 1)).tolist()
    padding = [token for token in unmerged if tokens[token] == b"<|pad_%d|>" % token]
    # The file has no types. In Qwen's own, <|im_end|> is special, and <think> is added but ordinary.
    added = [AddedToken(i, tokens[i], bool(_MARKER.fullmatch(tokens[i]))) for i in sorted({*unmerged} - {*padding})]
    note = "It holds no split pattern, so the ids are those that Qwen's gives."
    usable = tokens.blanked(np.isin(np.arange(len(tokens)), padding))
    spec = rank_bpe(_about(file, "qwen3.c", "tiktoken", note=note), usable, QWEN_PATTERN, added, scores)
    roles = {**spec.roles, **{role: token for role, token in declared.items() if token < len(tokens)}}
    spec = replace(spec, vocabulary=replace(spec.vocabulary, spellings=tokens), roles=roles)
    return replace(spec, about=replace(spec.about, stop_ids=stop_ids(spec)), refusal=_bad_score(file, scores))


def _llm_c(file: File, data: bytes, version: int, count: int, end_of_text: int) -> Spec:
    if version not in (1, 2):
        raise damaged(file, f"its layout has version {version}, and only versions 1 and 2 are known")
    tokens = _counted(file, records_in(file, data, Layout(1024, None, length_bytes=1)), count).tokens
    end_of_text = end_of_text if version == 2 else 50256
    if end_of_text >= count or not tokens[end_of_text]:
        raise damaged(file, f"its end-of-text id, {end_of_text:,}, is not one of its {count:,} tokens")
    about = _about(file, "llm.c", "tiktoken", note="llm.c only decodes, so the ids are those of GPT-2's tokenizer.")
    added = [AddedToken(end_of_text, tokens[end_of_text])]
    spec = rank_bpe(replace(about, stop_ids=(end_of_text,)), tokens, GPT2_PATTERN, added)
    return replace(spec, roles={"eos": end_of_text})


def _bad_score(file: File, scores: NDArray[np.float64]) -> Refusal | None:
    bad = np.flatnonzero(~(scores > -1e10))  # llama2.c starts its search for the best pair from there.
    return Refusal(f"{file.name} cannot be run. Token {bad[0]} has the score {scores[bad[0]]}.") if len(bad) else None
