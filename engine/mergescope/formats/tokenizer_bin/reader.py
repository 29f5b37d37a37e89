"""tokenizer.bin, as llama2.c, its Llama 3 ports, qwen3.c and llm.c write it.

A record is a score, a length and a token's bytes. Most layouts have no magic and no count, so the right one is that
whose records end where the file does.
"""

import re
import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.formats import spelling
from mergescope.formats.families import GPT2_PATTERN, LLAMA3_PATTERN, QWEN_PATTERN
from mergescope.formats.files import File, check_limit, damaged, path_of, read_all, title_of, truncated
from mergescope.formats.recognize import unrelated
from mergescope.formats.stored import (
    StoredBin,
)
from mergescope.formats.tiktoken.ranks import SCHEME, rank_bpe, stop_ids
from mergescope.kernels.parsing.records import scan_records
from mergescope.spec import (
    About,
    AddedToken,
    Bpe,
    Decoding,
    Fallback,
    Kind,
    Pattern,
    Prepend,
    Refusal,
    Replace,
    Runtime,
    Spec,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

LLM_C_MAGIC = struct.pack("<I", 20240328)
QWEN_FORK_MAGIC = struct.pack("<I", 0x71746B6E)
_NEVER_MERGED = -1e6  # qwen3.c's score for single bytes and added tokens.
_MARKER = re.compile(rb"<\|.+\|>")


class _Records(NamedTuple):
    tokens: Strings
    scores: NDArray[np.float64]
    whole: bool  # They end where the file does.


def read(file: File, beside: Mapping[str, File]) -> Spec:
    data = read_all(file)
    words = struct.unpack("<6I", data[:24].ljust(24, b"\0"))
    if data.startswith(LLM_C_MAGIC):
        return _llm_c(file, data, *words[1:4])
    if data.startswith(QWEN_FORK_MAGIC):
        if words[1] != 2:
            raise damaged(file, f"its layout has version {words[1]}, and only version 2 is known")
        return _qwen(file, _counted(file, _records(file, data, 56), words[2]), bos=words[4], eos=words[5])
    qwen = _records(file, data, 12)
    if qwen.whole and (qwen.scores == _NEVER_MERGED).any() and data[4:8] != struct.pack("<f", _NEVER_MERGED):
        return _qwen(file, qwen, bos=words[1], eos=words[2])
    records = _records(file, data, 4)
    if not (records.whole and _plausible(records)):
        raise truncated(file, "a token") if _plausible(records) or _plausible(qwen) else unrelated(file)
    if np.array_equal(records.scores, np.arange(len(records.scores))):
        return _llama3(file, records.tokens)
    if records.scores[0] == _NEVER_MERGED:
        # Here the one word of the header is a count, and not the longest length.
        return _qwen(file, _counted(file, records, words[0]) if words[0] > len(records.tokens) else records)
    return _llama2(file, records)


def _records(file: File, data: bytes, start: int, skip: int = 4, width: int = 4) -> _Records:
    array = np.frombuffer(data, np.uint8)
    starts, ends = np.empty((2, min(len(data) // (skip + width), limits.MAX_TOKENS + 1)), np.int64)
    count = scan_records(array, start, skip, width, False, starts, ends)
    tokens = Strings(array, starts[:count].copy(), ends[:count].copy())
    if tokens.lengths.all():
        check_limit(file, "tokens or more", count, limits.MAX_TOKENS)
    with np.errstate(invalid="ignore"):
        scores = array[tokens.starts[:, None] + np.arange(-8, -4)].view("<f4").ravel().astype(np.float64)
    return _Records(tokens, scores, count > 0 and int(tokens.ends[-1]) == len(data))


def _plausible(records: _Records) -> bool:
    """Any run of zeros reads as empty records, and any small number as one long record."""
    return len(records.tokens) >= 3 and 0 < float(np.median(records.tokens.lengths)) < 64


def _counted(file: File, records: _Records, count: int) -> _Records:
    if len(records.tokens) < count:
        raise truncated(file, f"its {count:,} tokens")
    if len(records.tokens) > count or not records.whole:
        raise damaged(file, f"it does not end after the {count:,} tokens that its header declares")
    return records


def _about(file: File, layout: str, runtime: Runtime, scheme: str = SCHEME, note: str = "") -> About:
    notes = (f"This is the layout of {layout}. {note}",) if note else ()
    stored = StoredBin(layout)
    return About(title_of(file), "tokenizer.bin", runtime, scheme, (file.name,), path_of(file), notes, stored=stored)


def _llama2(file: File, records: _Records) -> Spec:
    tokens, scores, _ = records
    ids = np.arange(3, 259, dtype=np.int32)
    byte_ids = np.where(ids < len(tokens), ids, -1)
    stored = [tokens[token] if token >= 0 else None for token in byte_ids]
    named = np.where([a == b for a, b in zip(stored, spelling.BYTE_NAMES, strict=True)], byte_ids, -1)
    kinds = np.full(len(tokens), Kind.NORMAL, np.uint8)
    kinds[:3], kinds[named[named >= 0]] = (Kind.UNKNOWN, Kind.CONTROL, Kind.CONTROL), Kind.BYTE
    # BOS and EOS are stored between newlines, for printing.
    contents = spelling.with_bytes(tokens, named).replaced([1, 2], Strings.of(tokens[i].strip(b"\n") for i in (1, 2)))
    about = _about(file, "llama2.c", "llama2.c", "BPE by score, with byte fallback")
    notes = () if named.min() >= 0 else ("llama2.c takes ids 3 to 258 for the bytes, but here they are not all such.",)
    return Spec(
        replace(about, notes=notes, stop_ids=(2,)),
        Vocabulary(tokens, tokens, contents, kinds, scores),
        Bpe(None, "character", broken_utf8="continuation"),
        normalize=(Replace(Pattern(r"\x00[\s\S]*"), "", "stop-at-nul"), Prepend(" ")),
        fallback=Fallback(tuple(byte_ids.tolist()), otherwise="error", before_merging=True),
        wrap=Wrap(before=(1,)),
        decoding=Decoding(strip_first_space=True),
        roles={"unk": 0, "bos": 1, "eos": 2},
        refusal=_bad_score(file, scores),
    )


def _llama3(file: File, tokens: Strings) -> Spec:
    first = len(tokens)
    while first and _MARKER.fullmatch(tokens[first - 1]):
        first -= 1
    added = [AddedToken(token, tokens[token]) for token in range(first, len(tokens))]
    note = "It holds no split pattern, so the ids are those of Llama 3's own tokenizer."
    spec = rank_bpe(_about(file, "the Llama 3 ports", "tiktoken", note=note), tokens, LLAMA3_PATTERN, added)
    wrap = Wrap(before=(spec.roles["bos"],) if "bos" in spec.roles else ())
    return replace(spec, about=replace(spec.about, stop_ids=stop_ids(spec)), wrap=wrap)


def _qwen(file: File, records: _Records, **declared: int) -> Spec:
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
    tokens = _counted(file, _records(file, data, 1024, skip=0, width=1), count).tokens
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
