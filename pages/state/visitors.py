"""The one home of a visitor's work, and the register that keeps it while their browser tab is away.

A visitor is one browser tab. Streamlit starts a new session for each reload, so the work lives here and not in
`st.session_state`, and the tab finds it again by an id that only that tab knows.
"""

import copy
import secrets
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakSet

from mergescope import Tokenizer, limits
from mergescope.formats.files import File
from mergescope.pipeline.trace.result import Trace
from pages.state.draft import Draft

# Tracing briefly takes about a hundred times a text's size, so visitors with long texts take turns.
_LONG_TEXT = 1 << 16
_LONG_TRACES = threading.Semaphore(2)


@dataclass(eq=False)
class Entry:
    """One tokenizer in a visitor's sidebar."""

    original: Tokenizer  # As its file has it.
    name: str | None = None  # What a link calls it. A dropped file and a path have none.
    chosen: bool = True  # False for a sample that is only on offer.
    switches: dict[str, bool] = field(default_factory=dict)
    path: str | None = None  # The file or folder that the owner typed.
    files: Sequence[File] = ()  # Those of a drop, weights included. Reading one asks the browser.
    held_bytes: int = 0  # Of those files, which the tokenizer may keep for another runtime to read.
    tokenizer: Tokenizer = field(init=False)  # With the switches applied.
    first_opened: Tokenizer = field(init=False)  # The same files, under the runtime that they open with.

    def __post_init__(self) -> None:
        self.tokenizer = self.original
        self.first_opened = self.original

    @property
    def other_runtime(self) -> str | None:
        """The runtime, if the visitor chose it."""
        return None if self.original is self.first_opened else self.original.spec.about.runtime

    def under_runtime(self, tokenizer: Tokenizer) -> "Entry":
        """An entry for what another runtime makes of the same files."""
        entry = Entry(tokenizer, self.name, path=self.path, files=self.files)
        entry.first_opened = self.first_opened
        return entry

    def switch(self, setting: str, value: bool) -> None:
        switches = self.switches | {setting: value}
        self.tokenizer = self.original.configured(**switches)
        self.switches = switches


class UploadedFile(NamedTuple):
    id: str
    name: str
    data: bytes


class KeptResult(NamedTuple):
    inputs: Any
    value: Any
    size: int  # Of both, in bytes.


class Connection:
    """Held by a Streamlit session, so that a visitor counts as present for as long as that session lives."""


@dataclass(eq=False)
class Visitor:
    entries: dict[str, Entry]  # By label, newest first.
    label: str  # Of the entry that is picked in the sidebar.
    draft: Draft  # The text that all pages share.
    parse_special: bool = True
    drafts: dict[str, Draft] = field(default_factory=dict)  # The other text boxes.
    widgets: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    results: dict[str, KeptResult] = field(default_factory=dict)
    uploads: dict[str, list[UploadedFile]] = field(default_factory=dict)
    is_owner: bool = False  # See `hosting.is_owner`.
    id: str = field(default_factory=secrets.token_urlsafe)
    connections: WeakSet[Connection] = field(default_factory=WeakSet)
    last_seen: float = field(default_factory=time.time)

    @property
    def entry(self) -> Entry:
        return self.entries[self.label]

    def uploaded_files(self) -> list[UploadedFile]:
        return [file for files in list(self.uploads.values()) for file in files]

    def text_bytes(self) -> int:
        """The memory of the text boxes, and of what was typed into widgets."""
        in_widgets = sum(map(sys.getsizeof, list(self.widgets.values())))
        return in_widgets + sum(draft.size for draft in [self.draft, *self.drafts.values()])

    def result_bytes(self) -> int:
        return sum(result.size for result in list(self.results.values()))

    def trace(self, tokenizer: Tokenizer | None = None, text: str | bytes | None = None, by_word: bool = True) -> Trace:
        """By default, what the current tokenizer does to the shared text."""
        data = self.draft.data if text is None else text
        with _LONG_TRACES if len(data) > _LONG_TEXT else nullcontext():
            return (tokenizer or self.entry.tokenizer).trace(data, parse_special=self.parse_special, by_word=by_word)

    def duplicate(self) -> "Visitor":
        """The same work for a duplicated tab. Tokenizers, files and results are shared, since nothing changes them."""
        return replace(
            self,
            entries=_copied(self.entries),
            draft=copy.copy(self.draft),
            drafts=_copied(self.drafts),
            widgets=_copied(self.widgets),
            values={key: _copied_if_plain(value) for key, value in self.values.items()},
            results=dict(self.results),
            uploads=_copied(self.uploads),
            id=secrets.token_urlsafe(),
            connections=WeakSet(),
        )


def _copied(items: dict[str, Any]) -> dict[str, Any]:
    return {key: copy.copy(item) for key, item in items.items()}


def _copied_if_plain(value: Any) -> Any:
    """Copies nested lists, dicts and sets, and leaves every other object shared."""
    if type(value) is dict:
        return {key: _copied_if_plain(item) for key, item in value.items()}
    if type(value) in (list, set):
        return type(value)(map(_copied_if_plain, value))
    return value


_register: dict[str, Visitor] = {}
_lock = threading.Lock()


def find(visitor_id: str) -> Visitor | None:
    return _register.get(visitor_id)


def everyone() -> list[Visitor]:
    with _lock:
        return list(_register.values())


def keep(visitor: Visitor) -> None:
    """Register a visitor who has just arrived, and forget those who have been away too long."""
    with _lock:
        _register[visitor.id] = visitor
        absent = _absent(including_owner=visitor.is_owner)
        for place, other in enumerate(absent):
            is_one_too_many = len(absent) - place > limits.MAX_ABSENT_VISITORS
            is_long_gone = not other.is_owner and time.time() - other.last_seen > limits.ABSENT_VISITOR_SECONDS
            if is_one_too_many or is_long_gone:
                del _register[other.id]


def forget_longest_absent(for_whom: Visitor, among: Callable[[Visitor], bool]) -> bool:
    """Make room for a visitor. Returns False if there is nobody to forget."""
    with _lock:
        absent = list(filter(among, _absent(including_owner=for_whom.is_owner)))
        if absent:
            del _register[absent[0].id]
        return bool(absent)


def _absent(including_owner: bool) -> list[Visitor]:
    """The longest absent first. The owner's work is never forgotten for a guest's sake."""
    absent = [visitor for visitor in _register.values() if not visitor.connections]
    absent = [visitor for visitor in absent if including_owner or not visitor.is_owner]
    return sorted(absent, key=lambda visitor: visitor.last_seen)
