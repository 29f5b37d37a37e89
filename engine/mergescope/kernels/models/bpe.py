"""The BPE kernel. Merging by rank, by score and by id pair all come down to a table from a pair to a rule.

A chunk is a linked list of symbols, with a queue that holds the priority of each symbol's pair with the next. The best
pair merges, and the new symbol is then paired with its two neighbours. With the rules (l, o) and then (lo, w), `low`
goes from l·o·w to lo·w to low.

Each of those steps has to wait for memory. So many chunks go through them together, one merge each in a round, and each
step starts fetching what the next one will read. `bpe_short.py` takes the commonest chunks, except in a trace.
"""

from mergescope.kernels.models.bpe_short import emit_short_chunk, is_merged, merge_short_chunks
from mergescope.kernels.models.bpe_symbols import BpeModel, add_first_symbols, priority_of
from mergescope.kernels.models.output import MODEL, emit, end_chunk, fall_back, log_event
from mergescope.kernels.runtime.intrinsics import choose, load_word, prefetch, rarely
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.records import BpeChunk, BpeNode
from mergescope.kernels.runtime.rows import Rows
from mergescope.kernels.runtime.spans import after
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import PieceList, Work, spend
from mergescope.kernels.tables.pairs import NO_SYMBOL, find_pair, prefetch_pair
from mergescope.kernels.tables.queue import BLOCK, NEVER, best, in_one_block, open_queue, put, refresh, settle

# The kinds of MergeEvent, and the columns that they fill.
FIRST_SYMBOL = 0  # start, end and token. These come in the order of their nodes.
OFFER = 1  # left_node, right_node and rule: two neighbours that can merge.
MERGE = 2  # The same: they did.

_EFFORT_OF_A_MERGE = 8


@routine
def _log_pair(work: Work, kind: int, left: int, right: int, rule: int) -> None:
    event = log_event(work, kind, 0, 0, 0)
    event.left_node = left
    event.right_node = right
    event.rule = rule


@inline
def _offer(model: BpeModel, work: Work, nodes: Rows[BpeNode], left: int, right: int, rule: int) -> int:
    """Record the rule that joins two neighbours, which may be NEVER, and return its priority."""
    nodes[left].rule = rule
    if rarely(work.logs_merges) and rule != NEVER:
        _log_pair(work, OFFER, left, right, rule)
    return priority_of(model, rule)


@inline
def _lay_out(model: BpeModel, work: Work, chunks: PieceList) -> int:
    """List the chunks that are not merged yet, give each its first symbols and room for its queue, and count them.

    One more node, which pairs with nothing, stands both before the first symbol and after the last. So neither end
    needs a branch.
    """
    states = reserve(work, "bpe_chunks", chunks.count)
    reserve(work, "unfinished_chunks", chunks.count)
    first_node = 0
    queue = 0
    count = 0
    for index in range(chunks.count):
        if is_merged(work, index):
            continue
        work.unfinished_chunks[count] = index
        count += 1
        end_node = add_first_symbols(model, work, first_node, chunks.starts[index], chunks.ends[index])
        nodes = reserve(work, "bpe_nodes", end_node + 1)
        nodes[end_node].symbol = NO_SYMBOL
        if not len(model.byte_rules):
            for node in range(first_node + 1, min(end_node, first_node + BLOCK)):
                prefetch_pair(model.pairs.entries, nodes[node - 1].symbol, nodes[node].symbol)
        leaves, queue_size = open_queue(work, queue, end_node - first_node + 1)
        chunk = states[index]
        chunk.first_node = first_node
        chunk.node_count = end_node - first_node
        chunk.queue = queue
        chunk.leaves = leaves
        first_node = end_node + 1
        queue += queue_size
    return count


@inline
def _first_rule(model: BpeModel, work: Work, left: BpeNode, right: BpeNode) -> int:
    # Two bytes are not next to each other in the text if fallback dropped one between them.
    if len(model.byte_rules) and left.end == right.start:
        return model.byte_rules[load_word(work.text.data, left.start) & 0xFFFF]
    return find_pair(model.pairs.entries, left.symbol, right.symbol)


@inline
def _link(model: BpeModel, work: Work, chunk: BpeChunk) -> None:
    """Link a chunk's nodes, and queue the pair that each makes with the next."""
    nodes = after(work.bpe_nodes, chunk.first_node)
    queue = after(work.queues, chunk.queue)
    count = chunk.node_count
    for index in range(count):
        node = nodes[index]
        node.previous = choose(index, index - 1, count)
        node.next = index + 1
        if rarely(work.logs_merges):
            log_event(work, FIRST_SYMBOL, node.start, node.end, node.symbol)
        rule = _first_rule(model, work, node, nodes[index + 1]) if index + 1 < count else NEVER
        put(queue, chunk.leaves, index, _offer(model, work, nodes, index, index + 1, rule))
    if rarely(chunk.leaves):
        settle(queue, chunk.leaves, count + 1)


@inline
def _choose_pairs(model: BpeModel, work: Work, count: int) -> int:
    """Find the best pair of each unfinished chunk. Those that have none leave the list. Returns its new length."""
    unfinished = work.unfinished_chunks
    kept = 0
    for turn in range(count):
        index = unfinished[turn]
        chunk = work.bpe_chunks[index]
        node, priority = best(after(work.queues, chunk.queue), chunk.leaves)
        has_pair = priority != NEVER
        chunk.best_node = choose(has_pair, node, 0)
        prefetch(model.results, choose(has_pair, work.bpe_nodes[chunk.first_node + chunk.best_node].rule, 0))
        unfinished[kept] = index
        kept += has_pair
    return kept


@inline
def _merge_best_pair(model: BpeModel, work: Work, chunk: BpeChunk) -> None:
    """The left node takes the new symbol, and the right one leaves the list and the queue."""
    nodes = after(work.bpe_nodes, chunk.first_node)
    queue = after(work.queues, chunk.queue)
    left = chunk.best_node
    node = nodes[left]
    right = node.next
    if rarely(work.logs_merges):
        _log_pair(work, MERGE, left, right, node.rule)
    node.symbol = model.results[node.rule]
    node.next = nodes[right].next
    nodes[node.next].previous = left
    prefetch_pair(model.pairs.entries, nodes[node.previous].symbol, node.symbol)
    prefetch_pair(model.pairs.entries, node.symbol, nodes[node.next].symbol)
    put(queue, chunk.leaves, right, NEVER)
    if rarely(chunk.leaves) and not in_one_block(left, right):
        refresh(queue, chunk.leaves, right)


@inline
def _pair_with_neighbours(model: BpeModel, work: Work, chunk: BpeChunk) -> None:
    """Queue the two pairs that the new symbol makes."""
    nodes = after(work.bpe_nodes, chunk.first_node)
    queue = after(work.queues, chunk.queue)
    merged = chunk.best_node
    previous = nodes[merged].previous
    following = nodes[merged].next
    rule_before = find_pair(model.pairs.entries, nodes[previous].symbol, nodes[merged].symbol)
    rule_after = find_pair(model.pairs.entries, nodes[merged].symbol, nodes[following].symbol)
    put(queue, chunk.leaves, previous, _offer(model, work, nodes, previous, merged, rule_before))
    put(queue, chunk.leaves, merged, _offer(model, work, nodes, merged, following, rule_after))
    if rarely(chunk.leaves):
        refresh(queue, chunk.leaves, merged)
        if not in_one_block(previous, merged):
            refresh(queue, chunk.leaves, previous)


@inline
def _emit_symbols(model: BpeModel, work: Work, chunk: BpeChunk) -> None:
    nodes = after(work.bpe_nodes, chunk.first_node)
    after_unknown = False
    index = 0
    while index < chunk.node_count:
        node = nodes[index]
        end = nodes[node.next - 1].end
        if node.symbol < model.token_count:
            was_merged = node.next > index + 1
            emit(work, node.symbol, node.start, end, choose(was_merged, MODEL, node.cause))
            after_unknown = False
        else:
            after_unknown = fall_back(model.fallback, work, node.start, end, after_unknown)
        index = node.next


@struct_kernel
def merge_pairs(model: BpeModel, work: Work, chunks: PieceList) -> None:
    """Merge each chunk until no pair has a rule, and append its ids."""
    merge_short_chunks(model, work, chunks)
    count = _lay_out(model, work, chunks)
    states = work.bpe_chunks
    unfinished = work.unfinished_chunks
    for turn in range(count):
        _link(model, work, states[unfinished[turn]])

    while count:
        count = _choose_pairs(model, work, count)
        for turn in range(count):
            _merge_best_pair(model, work, states[unfinished[turn]])
        for turn in range(count):
            _pair_with_neighbours(model, work, states[unfinished[turn]])
        spend(work, _EFFORT_OF_A_MERGE * count)

    for index in range(chunks.count):
        if is_merged(work, index):
            emit_short_chunk(work, index)
        else:
            _emit_symbols(model, work, states[index])
        end_chunk(work, chunks, index)
