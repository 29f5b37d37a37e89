"""Bounds the memory that visitors hold. When it runs short, those who have been away longest are forgotten first."""

import gc
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from mergescope import MergescopeError, Tokenizer, limits
from pages.state import visitors
from pages.state.sizes import footprint, size_of
from pages.state.visitors import Entry, KeptResult, Visitor

# A tokenizer counts for as long as it lives, since a result may hold one that has left the sidebar.
_tokenizers: WeakKeyDictionary[Tokenizer, tuple[str, int]] = WeakKeyDictionary()  # The visitor's id, and the bytes.
_arriving: Counter[str] = Counter()  # The bytes of uploads under way, by visitor's id.
_lock = threading.Lock()


def admit(visitor: Visitor, entry: Entry) -> None:
    """Count a tokenizer against the limits, or refuse it. The owner is never refused, here or below."""
    tokenizer = entry.original
    if tokenizer in _tokenizers:
        return
    size = footprint(tokenizer) + entry.held_bytes
    with _lock:
        _require_room(visitor, size, f"{tokenizer.name} was not loaded")
        _tokenizers[tokenizer] = (visitor.id, size)


def keep_result(visitor: Visitor, name: str, inputs: Any, value: Any) -> None:
    """Keep a result in place of the last one of its name, or refuse it."""
    size = size_of((inputs, value), counted=[entry.original for entry in visitor.entries.values()])
    with _lock:
        visitor.results.pop(name, None)
        _require_room(visitor, size, "The result was not kept")
        visitor.results[name] = KeptResult(inputs, value, size)


def admit_text(visitor: Visitor, growth: int) -> None:
    """Make room for a text to grow by so many bytes, or refuse that."""
    if growth > 0:
        with _lock:
            _require_room(visitor, growth, "The text was not taken")


def _require_room(visitor: Visitor, size: int, refusal: str) -> None:
    if not visitor.is_owner and not _has_own_room(visitor, size):
        raise MergescopeError(
            f"{refusal}: a visitor's tokenizers, texts and results may take {limits.MAX_VISITOR_BYTES >> 20} MB here. "
            "Close one of your tokenizers first, or use less text."
        )
    if not _make_room(visitor, _held_bytes, lambda: size + _all_held_bytes() <= limits.MAX_SERVER_BYTES):
        raise MergescopeError(
            f"{refusal}: the server's memory is full. Close one of your tokenizers, or try again later."
        )


def _has_own_room(visitor: Visitor, size: int) -> bool:
    """The kept results are given up if that is enough. They may also hold on to a tokenizer that was closed."""
    most = limits.MAX_VISITOR_BYTES - size
    if _after_collecting(lambda: _held_bytes(visitor) <= most):
        return True
    in_sidebar = sum(_tokenizers.get(entry.original, ("", 0))[1] for entry in visitor.entries.values())
    if in_sidebar + visitor.text_bytes() <= most:
        visitor.results.clear()
    return _after_collecting(lambda: _held_bytes(visitor) <= most)


def _held_bytes(visitor: Visitor) -> int:
    """In tokenizers, texts and results. Uploads have limits of their own."""
    in_tokenizers = sum(size for visitor_id, size in list(_tokenizers.values()) if visitor_id == visitor.id)
    return in_tokenizers + visitor.text_bytes() + visitor.result_bytes()


def _all_held_bytes() -> int:
    in_tokenizers = sum(size for _, size in list(_tokenizers.values()))
    return in_tokenizers + sum(visitor.text_bytes() + visitor.result_bytes() for visitor in visitors.everyone())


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
