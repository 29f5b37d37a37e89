"""Spec -> minbpe's .model. It has no list of tokens: a token's id follows from its place among the merges."""

import regex

from mergescope.formats.dialects import in_dialect
from mergescope.formats.minbpe.reader import VERSION_LINE
from mergescope.formats.writing import Merges, listed_merges, main_split
from mergescope.spec import Spec


def write(spec: Spec, merges: Merges) -> bytes:
    pieces = spec.vocabulary.pieces
    ids = {bytes([byte]): byte for byte in range(256)}
    merge_lines = []
    for left, right, _ in listed_merges(spec, merges, "first").tolist():
        if pieces[left] in ids and pieces[right] in ids:
            merge_lines.append(f"{ids[pieces[left]]} {ids[pieces[right]]}")
            ids.setdefault(pieces[left] + pieces[right], 255 + len(merge_lines))

    special_lines = []
    next_id = 256 + len(merge_lines)
    for token in sorted(spec.special.tokens):
        text = token.text.decode(errors="replace")
        if text.split() == [text]:  # minbpe cannot read a special token that holds whitespace.
            next_id = max(next_id, token.id)
            special_lines.append(f"{text} {next_id}")
            next_id += 1
    lines = [VERSION_LINE, _pattern(spec), str(len(special_lines)), *special_lines, *merge_lines]
    return "".join(f"{line}\n" for line in lines).encode()


def _pattern(spec: Spec) -> str:
    r"""On one line, as Python's `regex` reads it. It has no `\x{20000}`, and minbpe strips spaces at the ends."""
    split = main_split(spec)
    if split is None:
        return ""
    source = split.pattern.source if split.pattern.syntax == "python" else in_dialect(split.pattern, "rust")
    source = regex.sub(r"\\x\{(\w+)\}|\\.", lambda part: rf"\U{int(part[1], 16):08X}" if part[1] else part[0], source)
    return regex.sub(r"\A | \Z|[\r\n]", lambda space: rf"\x{ord(space[0]):02X}", source)
