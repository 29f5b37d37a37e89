"""The files that came before tokenizer.json: vocab.json, vocab.txt and merges.txt. They hold no pipeline."""

import re

import numpy as np

from mergescope import limits
from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, check_limit, damaged, read_text
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.tables import IDS, PAIRS, JsonTable, read_ids
from mergescope.strings import Strings

_UNMERGED = 2000  # Room for the bytes and for special tokens, which no merge makes.
_FEW_CONTINUATIONS = 0.02  # A BPE has a few tokens such as `###`. A WordPiece vocabulary has a tenth or more.
# What Rust trims from the end of each line. Python's own idea of whitespace has four more characters.
_WHITESPACE = " \t\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def bpe_tables(file: File, merges_file: File, remarks: Remarks) -> dict[str, JsonTable]:
    """The "vocab" and "merges" of a vocab.json and its merges.txt."""
    vocabulary = read_ids(file)
    if len(vocabulary.numbers) > 100 and len(np.unique(vocabulary.numbers)) < len(vocabulary.numbers) / 2:
        raise MergescopeError(
            f"{file.name} holds counts and not ids, since most of its numbers are repeated. If {merges_file.name} "
            "marks the ends of words with </w>, rename it to bpe.codes and open that by itself."
        )
    return _with_merges(vocabulary, merges_file, remarks)


def line_tables(file: File, merges_file: File | None, remarks: Remarks) -> dict[str, JsonTable]:
    """The "vocab" of a vocab.txt, which has a token on each line. With merges that belong to it, also those."""
    text = read_text(file).rstrip(" \t\r\n")
    text = re.sub(r"\r+\n", "\n", text) if "\n" in text else text.replace("\r", "\n")
    check_limit(file, "tokens", text.count("\n") + 1, limits.MAX_TOKENS)
    lines = [line.rstrip(_WHITESPACE).encode() for line in text.split("\n")]
    if b"" in lines:
        remarks.notes.append(f"Line {lines.index(b'') + 1:,} is empty. It still takes an id, as it does in tokenizers.")
    vocabulary = JsonTable(IDS, Strings.of(lines), np.arange(len(lines), dtype=np.float64))
    continuations = sum(line.startswith(b"##") for line in lines)
    if merges_file and continuations < _FEW_CONTINUATIONS * len(lines):
        return _with_merges(vocabulary, merges_file, remarks)
    if merges_file:
        remarks.notes.append(f"{merges_file.name} was passed over, since {file.name} is a WordPiece vocabulary.")
    elif sum(line.startswith("Ġ".encode()) for line in lines) > max(2, continuations):
        remarks.refusals.append("is a byte-level BPE's vocabulary that has lost its merges.txt. Open the two together")
    return {"vocab": vocabulary}


def _with_merges(vocabulary: JsonTable, merges_file: File, remarks: Remarks) -> dict[str, JsonTable]:
    try:
        merges = read_merges(merges_file)
    except MergescopeError:
        _refuse_whitespace_in_tokens(vocabulary, merges_file)
        raise
    count, size = len(merges.texts) // 2, len(vocabulary.texts)
    if not merges_file.size:
        remarks.refusals.append(f"comes with an empty {merges_file.name}. Download or copy that again")
    elif count < 0.9 * size - _UNMERGED:
        remarks.notes.append(f"{merges_file.name} has only {count:,} merges for {size:,} tokens. Is it cut short?")
    return {"vocab": vocabulary, "merges": merges}


def _refuse_whitespace_in_tokens(vocabulary: JsonTable, merges_file: File) -> None:
    """Such tokens were saved like this, so another download would not help."""
    data = read_text(merges_file).encode()
    for token in vocabulary.texts:
        # Added tokens may hold whitespace too, but they are part of no merge.
        if re.search(rb"\s", token) and (b"\n" + token + b" " in data or b" " + token + b"\n" in data):
            raise MergescopeError(
                f"{merges_file.name} cannot be read, since tokens such as “{visible(token)}” hold a space or a "
                "newline, which is also what separates the merges. Save the tokenizer as tokenizer.json."
            )


def read_merges(file: File) -> JsonTable:
    """Tokens hold no whitespace, so any of it separates them, and empty lines count for nothing."""
    data = re.sub(rb"(?m)^#version.*", b"", read_text(file).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    array = np.frombuffer(data, np.uint8)
    breaks = array == ord("\n")
    blanks = breaks | (array == ord(" ")) | (array == ord("\t"))
    edges = np.flatnonzero(np.diff(blanks, prepend=True, append=True))
    check_limit(file, "merges", len(edges) // 4, limits.MAX_MERGES)
    starts, ends = edges[::2].copy(), edges[1::2].copy()
    words_in_line = np.diff(np.searchsorted(starts, np.flatnonzero(breaks)), prepend=0, append=len(starts))
    if len(bad := np.flatnonzero((words_in_line != 0) & (words_in_line != 2))):
        raise damaged(file, f"line {bad[0] + 1:,} is not two tokens with a space between")
    return JsonTable(PAIRS, Strings(array, starts, ends))
