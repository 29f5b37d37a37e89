"""BPE for the commonest miss, a short chunk. It makes the same merges as `bpe.py`, for sixteen chunks at once.

Such a group is a table with a column for each chunk, so one instruction handles a whole row. In a round, each column
makes its best merge, and the symbols below that place move up. Here l·o merges in `low`, and h·e in `the`:

    place   symbols          symbols
    0       -   -            -   -
    1       l   t            lo  t
    2       o   h      ->    w   he
    3       w   e            -   -
    4       -   -            -   -

A dash is NO_SYMBOL. A second table holds the priority of each symbol's pair with the one below it. All groups go
through a round together, so that their waits for memory overlap.
"""

from mergescope.kernels.models.bpe_symbols import BpeModel, plain_symbol_at, priority_of
from mergescope.kernels.runtime.intrinsics import load_word
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.lanes import LANES, Lanes, lane_bits, load_lanes, store_lanes, where
from mergescope.kernels.runtime.spans import Ints, after
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import PieceList, Work
from mergescope.kernels.tables.pairs import NO_SYMBOL, find_pair, find_pairs
from mergescope.kernels.tables.queue import NEVER

# A column's best pair is a priority with a place in its low bits. So the lowest is also the leftmost of equals.
_PLACE_BITS = 6
_PLACE = (1 << _PLACE_BITS) - 1
_NO_PAIR = NEVER << _PLACE_BITS | 1

_LONGEST = _PLACE - 1  # In bytes.
_ROWS = _LONGEST + 3  # An odd number, so that the groups do not compete for the same lines of the CPU's cache.
_NO_COLUMN = -1


@inline
def _table(cells: Ints, group: int) -> Ints:
    return after(cells, group * _ROWS * LANES)


@inline
def _column(cells: Ints, column: int) -> Ints:
    """Columns are numbered through all groups. A column's cells are LANES apart."""
    return after(_table(cells, column // LANES), column % LANES)


@inline
def _size_of(chunks: PieceList, index: int) -> int:
    """A chunk's size in bytes. All that are too long count alike."""
    return min(chunks.ends[index] - chunks.starts[index], _LONGEST + 1)


@inline
def _sort_by_size(work: Work, chunks: PieceList) -> int:
    """List the short chunks, the longest first, so that those of a group need about as many rounds. Count them.

    This is a counting sort.
    """
    next_places = reserve(work, "places_by_size", _LONGEST + 2)
    for size in range(_LONGEST + 2):
        next_places[size] = 0
    for index in range(chunks.count):
        next_places[_size_of(chunks, index)] += 1
    short_count = 0
    for size in range(_LONGEST, -1, -1):
        of_this_size = next_places[size]
        next_places[size] = short_count
        short_count += of_this_size
    next_places[_LONGEST + 1] = short_count
    order = reserve(work, "chunks_by_size", chunks.count)
    for index in range(chunks.count):
        order[next_places[_size_of(chunks, index)]] = index
        next_places[_size_of(chunks, index)] += 1
    return short_count


@inline
def _fill_from_bytes(model: BpeModel, work: Work, column: int, start: int, end: int) -> int:
    """Give a column its first symbols and their rules. Returns how many, or -1 if one of them is not a token."""
    symbols = _column(work.short_symbols, column)
    rules = _column(work.short_priorities, column)
    size = end - start
    all_are_tokens = True
    for place in range(1, size + 1):
        two_bytes = load_word(work.text.data, start + place - 1) & 0xFFFF
        symbol = model.byte_symbols[two_bytes & 0xFF]
        symbols[place * LANES] = symbol
        rules[place * LANES] = model.byte_rules[two_bytes]
        all_are_tokens &= (symbol >= 0) & (symbol < model.token_count)
    rules[size * LANES] = NEVER  # The byte after the last is not in the chunk.
    return size if all_are_tokens else -1


@inline
def _fill_from_characters(model: BpeModel, work: Work, column: int, start: int, end: int) -> int:
    """Give a column its first symbols. Returns how many, or -1 if one of them is not a token."""
    symbols = _column(work.short_symbols, column)
    count = 0
    while start < end:
        symbol, size = plain_symbol_at(model, work.text.data, start, end)
        if not 0 <= symbol < model.token_count:
            return -1
        count += 1
        symbols[count * LANES] = symbol
        start += size
    return count


@inline
def _fill_column(model: BpeModel, work: Work, chunks: PieceList, column: int) -> int:
    """Returns the number of its symbols. A chunk that needs fallback is left to `bpe.py`, and its column is empty."""
    index = work.chunks_by_size[column]
    if len(model.byte_rules):
        count = _fill_from_bytes(model, work, column, chunks.starts[index], chunks.ends[index])
    else:
        count = _fill_from_characters(model, work, column, chunks.starts[index], chunks.ends[index])
    if count >= 0:
        work.short_columns[index] = column
        return count
    for place in range(_size_of(chunks, index) + 1):
        _column(work.short_symbols, column)[place * LANES] = NO_SYMBOL
        _column(work.short_priorities, column)[place * LANES] = NEVER
    return 0


@inline
def _rules_to_priorities(model: BpeModel, rules: Ints, count: int) -> None:
    if len(model.priorities):
        for index in range(count):
            rules[index] = priority_of(model, rules[index])


@inline
def _better_pairs(best: Lanes, priorities: Lanes, place: int) -> Lanes:
    pairs = priorities << _PLACE_BITS | place
    return where(pairs < best, pairs, best)


@inline
def _start_group(model: BpeModel, work: Work, chunks: PieceList, group: int, short_count: int) -> None:
    """Fill a group's two tables, and find the best pair in each column."""
    symbols = _table(work.short_symbols, group)
    priorities = _table(work.short_priorities, group)
    first_column = group * LANES
    for place in range(_size_of(chunks, work.chunks_by_size[first_column]) + 2):
        store_lanes(symbols, place * LANES, NO_SYMBOL)
        store_lanes(priorities, place * LANES, NEVER)
    height = 0
    for column in range(first_column, min(first_column + LANES, short_count)):
        height = max(height, _fill_column(model, work, chunks, column))
    work.group_heights[group] = height
    if not len(model.byte_rules):
        find_pairs(model.pairs.entries, work, symbols, after(symbols, LANES), priorities, height * LANES)
    _rules_to_priorities(model, priorities, height * LANES)

    store_lanes(work.best_pairs, first_column, _NO_PAIR)
    best = load_lanes(work.best_pairs, first_column)
    for place in range(1, height):
        best = _better_pairs(best, load_lanes(priorities, place * LANES), place)
    store_lanes(work.best_pairs, first_column, best)


@inline
def _find_new_pairs(model: BpeModel, work: Work, columns: int) -> None:
    """Work out the symbol that each column's best pair makes, and the priorities of its pairs with its neighbours.

    `work.new_symbols` gets three runs: the symbols above, the new ones, and those below. Each symbol of the first two
    runs is then paired with the one a run later, which fills `work.new_priorities`.
    """
    above = work.new_symbols
    merged = after(above, columns)
    below = after(merged, columns)
    for column in range(columns):
        best = work.best_pairs[column]
        cells = after(_column(work.short_symbols, column), ((best & _PLACE) - 1) * LANES)
        rule = best >> _PLACE_BITS
        if len(model.priorities):  # Several rules may then share a priority.
            rule = find_pair(model.pairs.entries, cells[LANES], cells[2 * LANES])
        above[column] = cells[0]
        merged[column] = model.results[min(rule, len(model.results) - 1)]
        below[column] = cells[3 * LANES]
    find_pairs(model.pairs.entries, work, above, merged, work.new_priorities, 2 * columns)
    _rules_to_priorities(model, work.new_priorities, 2 * columns)


@inline
def _merge_best_pairs(work: Work, group: int, columns: int) -> None:
    """Make one merge in each column of a group that has one left, and find the next."""
    symbols = _table(work.short_symbols, group)
    priorities = _table(work.short_priorities, group)
    first_column = group * LANES
    best = load_lanes(work.best_pairs, first_column)
    merge_place = where(best == _NO_PAIR, _ROWS, best & _PLACE)
    merged = load_lanes(work.new_symbols, columns + first_column)
    priority_above = load_lanes(work.new_priorities, first_column)
    priority_below = load_lanes(work.new_priorities, columns + first_column)
    store_lanes(work.best_pairs, first_column, _NO_PAIR)
    best = load_lanes(work.best_pairs, first_column)
    height = work.group_heights[group]
    for place in range(1, height + 1):
        row = place * LANES
        symbol = where(merge_place == place, merged, load_lanes(symbols, row))
        symbol = where(merge_place < place, load_lanes(symbols, row + LANES), symbol)
        store_lanes(symbols, row, symbol)
        priority = where(merge_place == place + 1, priority_above, load_lanes(priorities, row))
        priority = where(merge_place == place, priority_below, priority)
        priority = where(merge_place < place, load_lanes(priorities, row + LANES), priority)
        store_lanes(priorities, row, priority)
        best = _better_pairs(best, priority, place)
    store_lanes(work.best_pairs, first_column, best)
    work.group_heights[group] = height - 1 if lane_bits(best < _NO_PAIR) else 0


@routine
def merge_short_chunks(model: BpeModel, work: Work, chunks: PieceList) -> None:
    """Merge the chunks that qualify. `is_merged` then tells which those were."""
    short_columns = reserve(work, "short_columns", chunks.count)
    for index in range(chunks.count):
        short_columns[index] = _NO_COLUMN
    if not model.has_short_path or work.tracing or work.logs_merges:
        return
    short_count = _sort_by_size(work, chunks)
    groups = (short_count + LANES - 1) // LANES
    reserve(work, "short_symbols", groups * _ROWS * LANES)
    reserve(work, "short_priorities", groups * _ROWS * LANES)
    reserve(work, "group_heights", groups)
    reserve(work, "best_pairs", groups * LANES)
    reserve(work, "new_symbols", 3 * groups * LANES)
    reserve(work, "new_priorities", 2 * groups * LANES)
    for group in range(groups):
        _start_group(model, work, chunks, group, short_count)
    while groups:
        _find_new_pairs(model, work, groups * LANES)
        for group in range(groups):
            _merge_best_pairs(work, group, groups * LANES)
        # The groups of shorter chunks come last, and finish first.
        while groups and not work.group_heights[groups - 1]:
            groups -= 1


@inline
def is_merged(work: Work, index: int) -> bool:
    """Whether `merge_short_chunks` has merged this chunk."""
    return work.short_columns[index] != _NO_COLUMN


@inline
def emit_short_chunk(work: Work, index: int) -> None:
    symbols = _column(work.short_symbols, work.short_columns[index])
    ids = reserve(work, "ids", work.id_count + _LONGEST)
    count = work.id_count
    cell = LANES
    while symbols[cell] != NO_SYMBOL:
        ids[count] = symbols[cell]
        count += 1
        cell += LANES
    work.id_count = count
