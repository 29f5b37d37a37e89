"""Longest match from the left, and plain lookup.

With the tokens `un`, `unh` and `##appy`, `unhappy` is `unh` and `##appy`. A match is never taken back.
"""

from mergescope.kernels.models.output import MODEL, FallbackRule, emit, end_chunk, fall_back, log_event
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.runtime.work import PieceList, Work, spend
from mergescope.kernels.tables.trie import ROOT, Trie, child
from mergescope.kernels.text import utf8

# The unit that is unknown where nothing matches.
BYTE, CHARACTER, CHUNK = range(3)

# The kinds of MergeEvent, and the columns that they fill.
MATCH = 0  # start, end and token: a token that occurs here.
ATTEMPT = 1  # start and end: how far any token matched. It follows the matches at that start.


class MatchModel(Struct):
    trie: Trie
    prefix: Bytes  # Before every token of a chunk but the first.
    unit: int
    exact: bool  # A token must be exactly one unit. This is plain lookup.
    most_characters: int  # A longer chunk is unknown.
    fallback: FallbackRule


@inline
def _is_too_long(model: MatchModel, text: Bytes, start: int, end: int) -> bool:
    if end - start <= model.most_characters:
        return False
    characters = 0
    for at in range(start, end):
        characters += not utf8.is_continuation(text[at])
    return characters > model.most_characters


@inline
def _node_after_prefix(model: MatchModel) -> int:
    edges = model.trie.edges
    node = ROOT
    for at in range(len(model.prefix)):
        node = child(edges, node, model.prefix[at])[0]
        if not node:
            return len(edges) + 1  # No edge leaves this node.
    return node


@inline
def _unit_end(model: MatchModel, text: Bytes, start: int, end: int) -> int:
    if model.unit == CHUNK:
        return end
    if model.unit == CHARACTER:
        return start + utf8.decode(text, start, end)[1]
    return start + 1


@inline
def _longest_token(model: MatchModel, work: Work, node: int, start: int, end: int) -> tuple[int, int]:
    """The longest token at `start`, or -1, and where it ends. An exact model takes only one that ends at `end`."""
    token = -1
    token_end = start
    at = start
    while at < end:
        node, value = child(model.trie.edges, node, work.text.data[at])
        if not node:
            break
        at += 1
        if value >= 0 and (at == end or not model.exact):
            token = value
            token_end = at
            if work.logs_merges:
                log_event(work, MATCH, start, at, token)
    if work.logs_merges:
        log_event(work, ATTEMPT, start, at, 0)
    spend(work, at - start)
    return token, token_end


@routine
def _match_chunk(model: MatchModel, work: Work, start: int, end: int) -> None:
    if _is_too_long(model, work.text.data, start, end):
        fall_back(model.fallback, work, start, end, False)
        return
    first_id = work.id_count
    node_after_prefix = _node_after_prefix(model)
    after_unknown = False
    at = start
    while at < end:
        unit_end = _unit_end(model, work.text.data, at, end)
        node = ROOT if at == start else node_after_prefix
        token, token_end = _longest_token(model, work, node, at, unit_end if model.exact else end)
        if token >= 0:
            emit(work, token, at, token_end, MODEL)
            after_unknown = False
            at = token_end
            continue
        if model.unit == CHUNK:
            # The whole chunk is unknown, so the tokens that it has given are taken back.
            work.id_count = first_id
            at = start
        after_unknown = fall_back(model.fallback, work, at, unit_end, after_unknown)
        at = unit_end


@struct_kernel
def match_from_left(model: MatchModel, work: Work, chunks: PieceList) -> None:
    """Append the ids of each chunk."""
    for chunk in range(chunks.count):
        _match_chunk(model, work, chunks.starts[chunk], chunks.ends[chunk])
        end_chunk(work, chunks, chunk)
