"""Bounds the memory that visitors hold. When it runs short, those who have been away longest are forgotten first."""

import gc
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from mergescope import MergescopeError, Tokenizer, limits
from pages.state import visitors
from pages.state.visitors import Entry, Visitor

# A tokenizer counts for as long as it lives, since a result may hold one that has left the sidebar.
_tokenizers: WeakKeyDictionary[Tokenizer, tuple[str, int]] = WeakKeyDictionary()  # The visitor's id, and the bytes.
_arriving: Counter[str] = Counter()  # The bytes of uploads under way, by visitor's id.
_lock = threading.Lock()


def admit(visitor: Visitor, entry: Entry) -> None:
    """Count a tokenizer against the limits, or refuse it. The owner is never refused."""
    tokenizer = entry.original
    if tokenizer in _tokenizers:
        return
    size = footprint(tokenizer) + entry.held_bytes

    with _lock:
        if not visitor.is_owner and not _has_own_room(visitor, size):
            raise MergescopeError(
                f"{tokenizer.name} was not loaded: a visitor's tokenizers may take "
                f"{limits.MAX_VISITOR_BYTES >> 20} MB here. Close one of yours first."
            )
        if not _make_room(visitor, _tokenizer_bytes, lambda: size + _tokenizer_bytes() <= limits.MAX_SERVER_BYTES):
            raise MergescopeError(
                f"{tokenizer.name} was not loaded: the server's memory is full. "
                "Close one of your tokenizers, or try again later."
            )
        _tokenizers[tokenizer] = (visitor.id, size)


def _has_own_room(visitor: Visitor, size: int) -> bool:
    """If a tokenizer that was closed takes the room, the kept results are given up, since they hold on to it."""
    most = limits.MAX_VISITOR_BYTES - size
    if _after_collecting(lambda: _tokenizer_bytes(visitor) <= most):
        return True
    if sum(_tokenizers.get(entry.original, ("", 0))[1] for entry in visitor.entries.values()) <= most:
        visitor.results.clear()
    return _after_collecting(lambda: _tokenizer_bytes(visitor) <= most)


def footprint(tokenizer: Tokenizer) -> int:
    """A generous estimate of its memory in bytes, with the tables that the engine and the pages build from it."""
    spec = tokenizer.spec
    merges = getattr(spec.model, "merges", None)
    rows = len(spec.vocabulary) + (0 if merges is None else len(merges) // 4)
    return (8 << 20) + 300 * rows + 3 * len(spec.vocabulary.spellings.data)


def _tokenizer_bytes(visitor: Visitor | None = None) -> int:
    """Of one visitor, or of all."""
    held = list(_tokenizers.values())
    return sum(size for visitor_id, size in held if visitor is None or visitor_id == visitor.id)


def max_upload_bytes(visitor: Visitor) -> int:
    return limits.MAX_SERVER_UPLOAD_BYTES if visitor.is_owner else limits.MAX_VISITOR_UPLOAD_BYTES


@contextmanager
def room_for_upload(visitor: Visitor, size: int) -> Iterator[None]:
    """Hold room for an upload while it arrives, or refuse it."""

    def server_has_room() -> bool:
        return size + sum(map(_upload_bytes, visitors.everyone())) <= limits.MAX_SERVER_UPLOAD_BYTES

    with _lock:
        if size + _upload_bytes(visitor) > max_upload_bytes(visitor):
            raise MergescopeError(f"Your uploads may add up to {max_upload_bytes(visitor) >> 20} MB. Remove one first.")
        if len(visitor.uploaded_files()) >= limits.MAX_UPLOADS:
            raise MergescopeError(f"You may upload {limits.MAX_UPLOADS:,} files. Put them in one archive.")
        if not _make_room(visitor, _upload_bytes, server_has_room):
            raise MergescopeError("The server has no room for more uploads. Try again later.")
        _arriving[visitor.id] += size
    try:
        yield
    finally:
        with _lock:
            _arriving[visitor.id] -= size
            if not _arriving[visitor.id]:
                del _arriving[visitor.id]


def _upload_bytes(visitor: Visitor) -> int:
    return _arriving[visitor.id] + sum(len(file.data) for file in visitor.uploaded_files())


def _make_room(visitor: Visitor, bytes_held: Callable[[Visitor], int], has_room: Callable[[], bool]) -> bool:
    """Forget absent visitors who hold some of the room, until there is enough. Returns whether this one may go on."""
    while not _after_collecting(has_room):
        if not visitors.forget_longest_absent(visitor, among=lambda other: bytes_held(other) > 0):
            return visitor.is_owner
    return True


def _after_collecting(has_room: Callable[[], bool]) -> bool:
    """A closed tokenizer, or a session that has ended, may only be waiting for the garbage collector."""
    if not has_room():
        gc.collect()
    return has_room()
