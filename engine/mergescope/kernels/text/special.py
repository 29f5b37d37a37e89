"""Find added tokens in the text."""

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, lowest_bit, mask_equal
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import TEXT, Work, add_piece
from mergescope.kernels.tables.queue import NEVER, best, open_queue, put, refresh, settle
from mergescope.kernels.tables.trie import Trie, longest_match
from mergescope.kernels.text import utf8

LSTRIP, RSTRIP, SINGLE_WORD, AS_TEXT = 1, 2, 4, 8
SPACE, WORD = 1, 2


class AddedTokens(Struct):
    """Longest first."""

    trie: Trie
    first_bytes: Bytes
    ids: Ints
    lengths: Ints
    flags: Bytes
    shorter: Ints  # The longest token that is a proper prefix of this one, or NEVER.
    rescans: bool
    kinds: Bytes  # SPACE and WORD, by code point. Empty if no token has a flag.


@routine
def _next_match(added: AddedTokens, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """Where the leftmost token starts, and the longest one there; or `end`."""
    for block in range(start, end, MASK_WIDTH):
        candidates = 0
        for index in range(len(added.first_bytes)):
            candidates |= mask_equal(text, block, added.first_bytes[index])
        while candidates:
            at = block + lowest_bit(candidates)
            token = longest_match(added.trie.edges, 0, text, at, end)[0]
            if token >= 0:
                return at, token
            candidates &= candidates - 1
    return end, -1


@routine
def _size_before(added: AddedTokens, kind: int, text: Bytes, start: int, at: int) -> int:
    """The size of the character before `at` if it is of this kind, else 0."""
    if at <= start:
        return 0
    code, size = utf8.decode_before(text, start, at)
    return size if added.kinds[code] & kind else 0


@routine
def _size_after(added: AddedTokens, kind: int, text: Bytes, at: int, end: int) -> int:
    if at >= end:
        return 0
    code, size = utf8.decode(text, at, end)
    return size if added.kinds[code] & kind else 0


@inline
def _add_token(work: Work, done: int, start: int, end: int, token: int) -> None:
    if done < start:
        add_piece(work.found, done, start, TEXT)
    add_piece(work.found, start, end, token)


@struct_kernel
def find_leftmost(added: AddedTokens, work: Work) -> None:
    text, pieces, found = work.text.data, work.pieces, work.found
    for index in range(pieces.count):
        first, last = pieces.starts[index], pieces.ends[index]
        done = at = spaces_end = first
        while pieces.tokens[index] == TEXT:
            start, token = _next_match(added, text, at, last)
            if token < 0:
                break
            flags = added.flags[token]
            end = at = start + added.lengths[token]
            if flags & AS_TEXT:
                continue
            if flags & SINGLE_WORD and (
                _size_before(added, WORD, text, first, start) or _size_after(added, WORD, text, end, last)
            ):
                at = start + 1 if added.rescans else end
                continue
            while flags & LSTRIP and _size_before(added, SPACE, text, done, start):
                start -= _size_before(added, SPACE, text, done, start)
            if flags & RSTRIP:
                end = max(end, spaces_end)
                while _size_after(added, SPACE, text, end, last):
                    end += _size_after(added, SPACE, text, end, last)
                spaces_end = end
            at = end if added.rescans else at
            # It may lie in whitespace that the token before it stripped. It still counts, unless nothing is left of it.
            if start < done and flags & LSTRIP:
                if end <= done:
                    continue
                start = done
            elif start < done:
                found.ends[found.count - 1] = start
                found.starts[found.count - 1] = min(start, found.starts[found.count - 1])
            _add_token(work, done, start, end, added.ids[token])
            done = end
        if done < last or done == first:
            add_piece(found, done, last, pieces.tokens[index])


# For each place where some token starts: that place, the token, and the stretch that it claimed.
_PLACE, _TOKEN, _START, _END, _ROW = 0, 1, 2, 3, 4


@routine
def _claim(added: AddedTokens, work: Work, first: int, last: int, count: int) -> None:
    text, rows, claimed = work.text.data, work.nodes, reserve(work, "spelling", last)
    for at in range(first, last):
        claimed[at] = 0
    leaves, tree = open_queue(work, 0, count)[0], work.tree
    for place in range(count):
        put(tree, leaves, place, rows[_ROW * place + _TOKEN])
    settle(tree, leaves, count)
    while True:
        place, token = best(tree, leaves)
        if token == NEVER:
            return
        row = _ROW * place
        start, retry = rows[row + _PLACE], NEVER
        end = start + added.lengths[token]
        # A claim is at least as long as this token, so it can't lie wholly inside it.
        if not claimed[start] and claimed[end - 1]:
            retry = added.shorter[token]
        elif not claimed[start]:
            flags = added.flags[token]
            while flags & LSTRIP and _size_before(added, SPACE, text, first, start) and not claimed[start - 1]:
                start -= 1
            while flags & RSTRIP and _size_after(added, SPACE, text, end, last) and not claimed[end]:
                end += 1
            for at in range(start, end):
                claimed[at] = 1
            rows[row + _TOKEN], rows[row + _START], rows[row + _END] = token, start, end
        put(tree, leaves, place, retry)
        refresh(tree, leaves, place)


@struct_kernel
def find_longest_first(added: AddedTokens, work: Work) -> None:
    text, pieces = work.text.data, work.pieces
    for index in range(pieces.count):
        first, last, count = pieces.starts[index], pieces.ends[index], 0
        done = at = first
        while pieces.tokens[index] == TEXT:
            at, token = _next_match(added, text, at, last)
            if token < 0:
                break
            rows, row = reserve(work, "nodes", _ROW * (count + 1)), _ROW * count
            rows[row + _PLACE], rows[row + _TOKEN], rows[row + _END] = at, token, 0
            at, count = at + 1, count + 1
        if count:
            _claim(added, work, first, last, count)
        rows = work.nodes
        for row in range(0, _ROW * count, _ROW):
            if rows[row + _END]:
                _add_token(work, done, rows[row + _START], rows[row + _END], added.ids[rows[row + _TOKEN]])
                done = rows[row + _END]
        if done < last or done == first:
            add_piece(work.found, done, last, pieces.tokens[index])
