"""Counts the characters of texts by kind.

"a 字" has two visible characters and one space, and one of its characters is of a script without spaces.

ASCII is counted 64 bytes at a time. Any other character is looked up in a table, which Python fills on demand: the
kernel marks the characters that the table lacks, and is run again once they have been added.
"""

from mergescope.kernels.counting.words import mask_before, mask_spaces
from mergescope.kernels.runtime.intrinsics import count_bits, lowest_bit, mask_at_least
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Bytes
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import Texts

UNSEEN, WANTED, KNOWN = range(3)
CODE_POINTS = 0x110000


class CharacterKind(Row, bits=8):
    """What one character adds to each count."""

    state: int  # UNSEEN, WANTED or KNOWN.
    visible: int
    spaces: int
    unspaced: int


class CharacterCounts(Row, bits=64):
    visible: int
    spaces: int
    unspaced: int  # Those of scripts that are written without spaces.


class CharacterTally(Struct):
    kinds: Rows[CharacterKind]  # One for each code point.
    counts: Rows[CharacterCounts]  # Zeros, one row for each text.


@inline
def _code_point(data: Bytes, at: int) -> int:
    """Of the character whose first byte, 0xC0 or more, is here. Invalid UTF-8 gives some code point."""
    first = data[at]
    code = (first & 0x1F) << 6 | data[at + 1] & 0x3F
    if first >= 0xE0:
        code = code << 6 | data[at + 2] & 0x3F
    if first >= 0xF0:
        code = (code & 0x7FFF) << 6 | data[at + 3] & 0x3F
    return min(code, CODE_POINTS - 1)


@struct_kernel
def count_characters(tally: CharacterTally, texts: Texts) -> bool:
    """Whether the table knew every character. The data is read up to LOOKAHEAD bytes past a text's end."""
    data = texts.data
    all_known = True
    for text in range(len(texts.starts)):
        end = texts.ends[text]
        visible = 0
        spaces = 0
        unspaced = 0
        for at in range(texts.starts[text], end, 64):
            inside = mask_before(at, end)
            ascii_bytes = ~mask_at_least(data, at, 0x80) & inside
            ascii_spaces = mask_spaces(data, at) & inside
            visible += count_bits(ascii_bytes & ~ascii_spaces)
            spaces += count_bits(ascii_spaces)
            first_bytes = mask_at_least(data, at, 0xC0) & inside
            while first_bytes:
                kind = tally.kinds[_code_point(data, at + lowest_bit(first_bytes))]
                first_bytes &= first_bytes - 1
                if kind.state != KNOWN:
                    kind.state = WANTED
                    all_known = False
                visible += kind.visible
                spaces += kind.spaces
                unspaced += kind.unspaced
        counts = tally.counts[text]
        counts.visible = visible
        counts.spaces = spaces
        counts.unspaced = unspaced
    return all_known
