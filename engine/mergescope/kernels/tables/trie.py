"""A trie over bytes, as a hash table of edges. A node is the slot of the edge that leads to it, plus one."""

from mergescope.kernels.runtime.intrinsics import shift_down, times
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Longs, aligned_zeros
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import MIXER, Texts
from mergescope.strings import Strings

ROOT = 0
_VALUE_BITS = 22


class Trie(Struct):
    edges: Longs  # The high bits are a key made of the parent and the byte. The low ones are the value plus one.

    @classmethod
    def of(cls, strings: Strings) -> "Trie":
        """Each string's value is its position. Of equal strings, the last wins."""
        # Strings share their prefixes, so a table far smaller than their total length usually holds them.
        size = 2 << (int(strings.lengths.sum()) // 3).bit_length()
        while True:
            trie = cls(edges=aligned_zeros(size))
            if _insert_all(trie, Texts.of(strings)):
                return trie
            size *= 2


@inline
def _key(node: int, byte: int) -> int:
    return (node << 8 | byte) + 1


@inline
def _slot(edges: Longs, key: int) -> int:
    """The slot that holds this key, or the empty one where it belongs."""
    slot = shift_down(times(key, MIXER), 32) & (len(edges) - 1)
    while edges[slot] >> _VALUE_BITS != key and edges[slot]:
        slot = (slot + 1) & (len(edges) - 1)
    return slot


@inline
def child(edges: Longs, node: int, byte: int) -> tuple[int, int]:
    """The node that a byte leads to, or 0; and the value of the string that ends there, or -1."""
    slot = _slot(edges, _key(node, byte))
    value = (edges[slot] & ((1 << _VALUE_BITS) - 1)) - 1
    return (slot + 1 if edges[slot] else 0), value


@inline
def longest_match(edges: Longs, node: int, text: Bytes, start: int, end: int) -> tuple[int, int, int]:
    """The value of the longest string at `start`, or -1; where it ends; and how far any string matched."""
    best = -1
    best_end = start
    at = start
    while at < end:
        node, value = child(edges, node, text[at])
        if not node:
            break
        at += 1
        if value >= 0:
            best = value
            best_end = at
    return best, best_end, at


@struct_kernel
def _insert_all(trie: Trie, texts: Texts) -> bool:
    """Returns False if the table gets over half full."""
    edges = trie.edges
    used = 0
    for position in range(len(texts.starts)):
        node = ROOT
        key = 0
        for at in range(texts.starts[position], texts.ends[position]):
            key = _key(node, texts.data[at])
            slot = _slot(edges, key)
            used += edges[slot] == 0
            if 2 * used > len(edges):
                return False
            edges[slot] |= key << _VALUE_BITS
            node = slot + 1
        if node != ROOT:
            edges[node - 1] = key << _VALUE_BITS | position + 1
    return True
