"""Find added tokens in the text, by the rule of `tokenizers` or by that of llama.cpp.

With the tokens `ab` and `bcd`, the text `abcd` is `ab` and "cd" from the left, but "a" and `bcd` by longest first.
"""

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, lowest_bit, mask_equal
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.records import TokenCandidate
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import TEXT, Work, add_piece, spend
from mergescope.kernels.tables.queue import NEVER, best, open_queue, put, refresh, settle
from mergescope.kernels.tables.trie import ROOT, Trie, longest_match
from mergescope.kernels.text import utf8

# A token's flags.
LSTRIP = 1
RSTRIP = 2
SINGLE_WORD = 4
AS_TEXT = 8  # It matches, so that it hides other tokens, but is then read as ordinary text.

# Kinds of character.
SPACE = 1
WORD = 2


class AddedTokens(Struct):
    """Here a token is an index into these arrays, which list the longest first."""

    trie: Trie
    first_bytes: Bytes  # The distinct bytes that tokens start with.
    ids: Ints
    lengths: Ints
    flags: Bytes
    shorter: Ints  # The longest token that is a proper prefix of this one, or NEVER.
    longest_first: bool
    rescans: bool  # As in `spec.Special`.
    kinds: Bytes  # By code point. Empty if no token has a flag.


@routine
def _next_match(added: AddedTokens, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """Where the leftmost token starts, and the longest one there. If there is none, `end` and -1."""
    for block in range(start, end, MASK_WIDTH):
        candidates = 0
        for index in range(len(added.first_bytes)):
            candidates |= mask_equal(text, block, added.first_bytes[index])
        while candidates:
            at = block + lowest_bit(candidates)
            token = longest_match(added.trie.edges, ROOT, text, at, end)[0]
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
    """The size of the character at `at` if it is of this kind, else 0."""
    if at >= end:
        return 0
    code, size = utf8.decode(text, at, end)
    return size if added.kinds[code] & kind else 0


@inline
def _add_token(work: Work, done: int, start: int, end: int, token: int) -> None:
    """Add an added token, after the ordinary text between `done` and it."""
    if done < start:
        add_piece(work.found, done, start, TEXT)
    add_piece(work.found, start, end, token)


@inline
def _shorten_last_piece(work: Work, end: int) -> None:
    last = work.found.count - 1
    work.found.ends[last] = end
    work.found.starts[last] = min(end, work.found.starts[last])


@routine
def _add_leftmost(added: AddedTokens, work: Work, first: int, last: int) -> int:
    """Add the tokens in one piece, and the text before each. Returns where the last token ends.

    The leftmost token wins, and of those that start there, the longest.
    """
    text = work.text.data
    done = first
    at = first  # Where the search goes on.
    spaces_end = first  # Of the last run of spaces that was stripped, so that no run is walked twice.
    while True:
        start, token = _next_match(added, text, at, last)
        if token < 0:
            return done
        flags = added.flags[token]
        end = start + added.lengths[token]
        at = end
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
        if added.rescans:
            at = end
        # It may lie in whitespace that the token before it stripped. It still counts, unless nothing is left of it.
        if start < done and flags & LSTRIP:
            if end <= done:
                continue
            start = done
        elif start < done:
            _shorten_last_piece(work, start)
        _add_token(work, done, start, end, added.ids[token])
        done = end


@inline
def _list_candidates(added: AddedTokens, work: Work, first: int, last: int) -> int:
    """List the longest token at each place where one starts, and return how many there are."""
    count = 0
    at, token = _next_match(added, work.text.data, first, last)
    while token >= 0:
        candidate = reserve(work, "candidates", count + 1)[count]
        candidate.place = at
        candidate.token = token
        candidate.claimed_end = 0
        count += 1
        at, token = _next_match(added, work.text.data, at + 1, last)
    return count


@inline
def _claim(added: AddedTokens, work: Work, candidate: TokenCandidate, token: int, first: int, last: int) -> None:
    """Give a token its text, and the free spaces beside it that it strips."""
    text = work.text.data
    claimed = work.claimed
    flags = added.flags[token]
    start = candidate.place
    end = start + added.lengths[token]
    while flags & LSTRIP and _size_before(added, SPACE, text, first, start) and not claimed[start - 1]:
        start -= 1
    while flags & RSTRIP and _size_after(added, SPACE, text, end, last) and not claimed[end]:
        end += 1
    for at in range(start, end):
        claimed[at] = 1
    candidate.token = token
    candidate.claimed_start = start
    candidate.claimed_end = end


@routine
def _settle_claims(added: AddedTokens, work: Work, first: int, last: int, count: int) -> None:
    """Let the candidates claim their text, the longest token first. A token's index is its priority."""
    claimed = reserve(work, "claimed", last)
    for at in range(first, last):
        claimed[at] = 0
    leaves = open_queue(work, 0, count)[0]
    queue = work.queues
    for index in range(count):
        put(queue, leaves, index, work.candidates[index].token)
    settle(queue, leaves, count)
    while True:
        index, token = best(queue, leaves)
        if token == NEVER:
            return
        candidate = work.candidates[index]
        next_token = NEVER
        # Earlier claims are at least as long as this token, so one that overlaps it covers its first or last byte.
        if not claimed[candidate.place]:
            if claimed[candidate.place + added.lengths[token] - 1]:
                next_token = added.shorter[token]
            else:
                _claim(added, work, candidate, token, first, last)
        put(queue, leaves, index, next_token)
        refresh(queue, leaves, index)


@routine
def _add_longest_first(added: AddedTokens, work: Work, first: int, last: int) -> int:
    """Like `_add_leftmost`, but the longest token claims all its places, then the next longest, and so on."""
    count = _list_candidates(added, work, first, last)
    if count:
        _settle_claims(added, work, first, last, count)
    done = first
    for index in range(count):
        candidate = work.candidates[index]
        if candidate.claimed_end:
            _add_token(work, done, candidate.claimed_start, candidate.claimed_end, added.ids[candidate.token])
            done = candidate.claimed_end
    return done


@struct_kernel
def find_added_tokens(added: AddedTokens, work: Work) -> None:
    """Cut each piece of ordinary text into added tokens and the text between them."""
    pieces = work.pieces
    next_token = -1  # No token starts between the current piece and this place. One search thus serves many pieces.
    for piece in range(pieces.count):
        start = pieces.starts[piece]
        end = pieces.ends[piece]
        done = start
        if pieces.tokens[piece] == TEXT:
            if next_token < start:
                next_token = _next_match(added, work.text.data, start, work.text.size)[0]
            if next_token < end and added.longest_first:
                done = _add_longest_first(added, work, start, end)
            elif next_token < end:
                done = _add_leftmost(added, work, start, end)
        # A piece in which no token was found is kept even if it is empty.
        if done < end or done == start:
            add_piece(work.found, done, end, pieces.tokens[piece])
        spend(work, end - start)
