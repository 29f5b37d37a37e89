"""Longest match from the left, and plain lookup."""

from mergescope.kernels.models.output import MODEL, FallbackRule, emit, fall_back
from mergescope.kernels.runtime.jit import routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.runtime.work import Pieces, Work, note
from mergescope.kernels.tables.trie import Trie, child
from mergescope.kernels.text import utf8

# What is unknown where nothing matches. With an exact model, a token must also cover all of it.
BYTE, CHARACTER, CHUNK = range(3)
# Rows of `work.workings`: (MATCH, start, end, token), and then (ATTEMPT, start, reach, 0).
MATCH, ATTEMPT = range(2)


class MatchModel(Struct):
    trie: Trie
    prefix: Bytes
    unit: int
    exact: bool
    most_characters: int
    fallback: FallbackRule


@routine
def _match_chunk(model: MatchModel, work: Work, start: int, end: int) -> None:
    text, edges, id_count, span_count = work.text.data, model.trie.edges, work.id_count, work.token_spans.count
    characters = 0
    for at in range(start, end if end - start > model.most_characters else start):
        characters += text[at] & 0xC0 != 0x80
    if characters > model.most_characters:
        fall_back(model.fallback, work, start, end, False)
        return
    continuing = 0
    for at in range(len(model.prefix)):
        continuing = child(edges, continuing, model.prefix[at])[0] or len(edges) + 1

    first, unknown = start, False
    while first < end:
        unit_end = end if model.unit == CHUNK else first + (utf8.decode(text, first, end)[1] if model.unit else 1)
        node, token, token_end, reach = 0 if first == start else continuing, -1, first, first
        while reach < (unit_end if model.exact else end):
            node, value = child(edges, node, text[reach])
            if not node:
                break
            reach += 1
            if value >= 0 and (reach == unit_end or not model.exact):
                token, token_end = value, reach
                if work.explaining:
                    note(work.workings, MATCH, first, reach, token)
        if work.explaining:
            note(work.workings, ATTEMPT, first, reach, 0)
        if token >= 0:
            emit(work, token, first, token_end, MODEL)
            first, unknown = token_end, False
            continue
        if model.unit == CHUNK:
            first, work.id_count, work.token_spans.count = start, id_count, span_count
        first, unknown = unit_end, fall_back(model.fallback, work, first, unit_end, unknown)


@struct_kernel
def match_from_left(model: MatchModel, work: Work, chunks: Pieces) -> None:
    for chunk in range(chunks.count):
        _match_chunk(model, work, chunks.starts[chunk], chunks.ends[chunk])
        chunks.tokens[chunk] = work.id_count
