"""Ids to bytes."""

from mergescope.kernels.runtime.intrinsics import copy_bytes, move_bytes
from mergescope.kernels.runtime.jit import inline, kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs, span_of
from mergescope.kernels.runtime.structs import Struct

SPARE = 16  # Both the contents and the output end with this much room, since short tokens are copied at this size.
_SPACE = 0x20


class Content(Row):
    """Where one token's bytes are in `DecodingTable.data`."""

    start: int
    size: int


class DecodingTable(Struct):
    data: Bytes
    contents: Rows[Content]  # By id. A token that is skipped has size 0.
    leads: Bytes  # By id: 1 if the dummy space may still come after this token, as it does after BOS.
    strip_first_space: bool
    strip_last_space: bool


@kernel
def decoded_size(table: DecodingTable, ids: Ints) -> int:
    """The size of these tokens together, or -1 if one of them does not exist."""
    size = 0
    for index in range(len(ids)):
        token = span_of(ids)[index]
        if not 0 <= token < len(table.contents):
            return -1
        size += table.contents[token].size
    return size


@inline
def _dummy_space_offset(table: DecodingTable, ids: Ints, first: int, last: int) -> int:
    """How far into the text of these ids a dummy space would be."""
    offset = 0
    for index in range(first, last):
        if not table.leads[ids[index]]:
            return offset
        offset += table.contents[ids[index]].size
    return 0


@inline
def _decode_row(table: DecodingTable, ids: Ints, first: int, last: int, out: Bytes, start: int) -> int:
    """Write the text of some ids at `start`, and return where it ends."""
    end = start
    for index in range(first, last):
        content = table.contents[ids[index]]
        copy_bytes(out, end, table.data, content.start, SPARE)
        if content.size > SPARE:
            copy_bytes(out, end, table.data, content.start, content.size)
        end += content.size
    if table.strip_first_space:
        space = start + _dummy_space_offset(table, ids, first, last)
        if space < end and out[space] == _SPACE:
            end -= 1
            move_bytes(out, space, space + 1, end - space)
    if table.strip_last_space and start < end and out[end - 1] == _SPACE:
        end -= 1
    return end


@kernel
def decode_rows(table: DecodingTable, ids: Ints, id_ends: Longs, out: Bytes, text_ends: Longs) -> int:
    """Write each row's text to `out`, with a NUL after it, and fill `text_ends`. Returns where the last text ends.

    The ids must exist. `out` needs their `decoded_size`, a byte for each row, and SPARE.
    """
    first = 0
    end = -1
    for row in range(len(id_ends)):
        last = span_of(id_ends)[row]
        end = _decode_row(table, span_of(ids), first, last, span_of(out), end + 1)
        span_of(out)[end] = 0
        span_of(text_ends)[row] = end
        first = last
    return end
