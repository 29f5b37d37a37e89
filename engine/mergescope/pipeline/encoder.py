"""Encode texts: compile a spec on first use, lend each thread its working memory, and name what goes wrong."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.encode import Program
from mergescope.kernels.merge import ALL_CHUNKS
from mergescope.kernels.output import NoToken
from mergescope.kernels.steps import MOST_GROWTH, Overgrown
from mergescope.kernels.structs import Interrupted, interruption
from mergescope.kernels.work import Work
from mergescope.limits import MAX_TEXT_BYTES
from mergescope.pipeline import settings
from mergescope.pipeline.models import UNLIMITED, ModelTables, model_tables
from mergescope.pipeline.program import Stage, compile_stages, entry_points, link
from mergescope.pipeline.validation import validate
from mergescope.spec import Spec

Text = str | bytes
Ids = NDArray[np.int32]
Wrapping = tuple[bool, bool | None, bool | None]  # add_special, bos, eos
Job = TypeVar("Job")
Result = TypeVar("Result")

_BLOCK_BYTES = 1 << 19
_PART_BYTES = 1 << 20
_SMALL_TEXT = 4096
_KEPT_WORK_BYTES = 1 << 25
_idle_work: list[Work] = []


def as_bytes(text: Text) -> bytes:
    """A lone surrogate is encoded as any other code point is."""
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise MergescopeError(f"the text must be str or bytes, not {type(text).__name__}")
    _check_size(len(text))
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else bytes(text)


def _check_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise MergescopeError(f"the text is over the limit of {MAX_TEXT_BYTES:,} bytes in one piece. Divide it")


def _in_threads(function: Callable[[Job], Result], jobs: list[Job], threads: int | None) -> list[Result]:
    threads = min(threads or os.cpu_count() or 1, len(jobs))
    if threads <= 1:
        return list(map(function, jobs))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, jobs))


class Encoder:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._lock = threading.RLock()
        self._shared: list[ModelTables] = []  # Empty until built. Variants with the same model hold the same list.
        self._stages: dict[bool, list[Stage]] = {}
        self._programs: dict[tuple[bool, Wrapping, bool], Program] = {}

    def share_tables(self, other: "Encoder") -> None:
        mine, theirs = self.spec, other.spec
        if mine.vocabulary is theirs.vocabulary and mine.model is theirs.model and mine.fallback == theirs.fallback:
            self._lock, self._shared = other._lock, other._shared

    def refusal(self) -> str | None:
        try:
            self.stages(True)
            self.tables()
        except MergescopeError as error:
            return str(error)
        return None

    def tables(self) -> ModelTables:
        with self._compiling():
            if not self._shared:
                validate(self.spec)
                self._shared.append(model_tables(self.spec))
            return self._shared[0]

    def stages(self, parse_special: bool) -> list[Stage]:
        if self.spec.refusal:
            raise MergescopeError(self._named(self.spec.refusal))
        with self._compiling():
            if parse_special not in self._stages:
                validate(self.spec)
                self._stages[parse_special] = compile_stages(self.spec, parse_special)
            return self._stages[parse_special]

    def program(self, parse_special: bool, wrapping: Wrapping, valid_utf8: bool) -> Program:
        key = parse_special, wrapping, valid_utf8
        if program := self._programs.get(key):
            return program
        stages, wrap = self.stages(bool(parse_special)), settings.wrapping(self.spec, *wrapping)
        self._encode_texts = entry_points()[0]
        merger = self.tables().merger
        return self._programs.setdefault(key, link(stages, merger.merge_chunks, merger, wrap, valid_utf8))

    def merges(self) -> Ids:
        rules = self.tables().rules
        return np.empty((0, 3), np.int32) if rules is None else rules

    def encode(self, text: Text, parse_special: bool, wrapping: Wrapping, threads: int | None) -> Ids:
        if type(text) is not str or len(text) > _SMALL_TEXT:
            return self._encode_long(
                text if isinstance(text, str) else as_bytes(text), parse_special, wrapping, threads
            )
        # The same as `run`, less everything that would take longer than a short text does.
        program = self._programs.get((parse_special, wrapping, True)) or self.program(parse_special, wrapping, True)
        try:
            work = _idle_work.pop()
        except IndexError:
            work = Work.empty()
        try:
            count = self._encode_texts(program, work, text.encode("utf-8", "surrogatepass"), 0)
        except Exception as error:
            raise self._explained(error, work) from None
        ids = work.ids[:count].copy()
        _idle_work.append(work)
        return ids

    def encode_flat(
        self, texts: Sequence[Text], parse_special: bool, wrapping: Wrapping, continued: bool = False
    ) -> tuple[Ids, NDArray[np.int64]]:
        valid_utf8 = all(isinstance(text, str) for text in texts)
        return self.run(self.program(parse_special, wrapping, valid_utf8), texts, continued)

    def run(self, program: Program, texts: Sequence[Text], continued: bool = False) -> tuple[Ids, NDArray[np.int64]]:
        if not (encoded := list(map(as_bytes, texts))):
            return np.empty(0, np.int32), np.empty(0, np.int64)
        with self.working() as work:
            work.ends = ends = np.cumsum(list(map(len, encoded)))
            work.continued = continued
            count = entry_points()[0](program, work, b"".join(encoded), len(ends))
            return work.ids[:count].copy(), ends

    def encode_batch(
        self, texts: Iterable[Text], parse_special: bool, wrapping: Wrapping, threads: int | None
    ) -> list[Ids]:
        if isinstance(texts, str | bytes):
            raise MergescopeError("encode_batch takes a list of texts. For one text, use encode")

        def encode_block(block: list[Text]) -> list[Ids]:
            if len(block) == 1:
                return [self.encode(block[0], parse_special, wrapping, 1)]
            ids, ends = self.encode_flat(block, parse_special, wrapping)
            return [ids[start:end] for start, end in pairwise([0, *ends.tolist()])]

        return [ids for block in _in_threads(encode_block, list(blocks_of(texts)), threads) for ids in block]

    def encode_stream(self, blocks: Iterable[bytes], parse_special: bool, wrapping: Wrapping) -> Iterator[Ids]:
        held, first = bytearray(), True
        for block in map(as_bytes, blocks):
            held += block
            if len(held) >= _BLOCK_BYTES and (cut := self.safe_cut(held, parse_special)):
                yield self._encode_part(bytes(held[:cut]), parse_special, wrapping, first, False)
                held, first = held[cut:], False
            _check_size(len(held))
        yield self._encode_part(bytes(held), parse_special, wrapping, first, True)

    def safe_cut(self, text: Text | bytearray, parse_special: bool, end: int | None = None) -> int:
        """A place shortly before `end` where the text can be cut, or 0. With no `end`, the text may go on for ever."""
        from mergescope.pipeline.cutting import SEARCHED, last_cut

        merger, start = self.tables().merger, max((end or len(text)) - SEARCHED, 0)
        longest = merger.joins.longest
        can_cut_chunks = merger.looks_up != ALL_CHUNKS and longest >= (16 * len(text) if end else UNLIMITED)
        window = text[start:end]
        characters = window if isinstance(window, str) else window.decode("utf-8", "surrogateescape")
        with self.working() as work:
            cut = last_cut(characters, self.stages(parse_special), merger.joins if can_cut_chunks else None, work)
        return cut and start + (
            cut if isinstance(text, str) else len(characters[:cut].encode("utf-8", "surrogateescape"))
        )

    def _encode_long(self, text: Text, parse_special: bool, wrapping: Wrapping, threads: int | None) -> Ids:
        _check_size(len(text))
        cuts = [self.safe_cut(text, parse_special, end) for end in range(_PART_BYTES, len(text), _PART_BYTES)]

        def encode_part(span: tuple[int, int]) -> Ids:
            return self._encode_part(text[slice(*span)], parse_special, wrapping, not span[0], span[1] == len(text))

        parts = _in_threads(encode_part, list(pairwise([0, *filter(None, cuts), len(text)])), threads)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _encode_part(self, text: Text, parse_special: bool, wrapping: Wrapping, first: bool, last: bool) -> Ids:
        add_special, bos, eos = wrapping
        return self.encode_flat([text], parse_special, (add_special, first and bos, last and eos), not first)[0]

    @contextmanager
    def working(self) -> Iterator[Work]:
        """Working memory. It is reused unless it failed or grew large."""
        try:
            work = _idle_work.pop()
        except IndexError:
            work = Work.empty()
        try:
            yield work
        except Exception as error:
            raise self._explained(error, work) from None
        work.continued = work.tracing = work.explaining = False
        if work.held_bytes() < _KEPT_WORK_BYTES:
            _idle_work.append(work)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except Exception as error:
                raise self._explained(error, None) from None

    def _named(self, cause: str) -> str:
        name = self.spec.about.name
        return cause if name in cause else f"{name}: {cause}"

    def _explained(self, error: BaseException, work: Work | None) -> BaseException:
        if isinstance(error, Interrupted):
            error = interruption()
        match error:
            case NoToken() if work is not None:
                text = work.text.data[work.failed_start : work.failed_end].tobytes()[:40]
                cause = (
                    f"it has no token for {text.decode('utf-8', 'backslashreplace')!r}, and its runtime fails there too"
                )
            case Overgrown():
                cause = f"its normalizer makes this text more than {MOST_GROWTH} times longer, which is the limit"
            case MemoryError():
                cause = "there is not enough memory for this text. Divide it"
            case MergescopeError():
                cause = str(error)
            case _:
                return error
        return MergescopeError(self._named(cause))


def blocks_of(texts: Iterable[Text]) -> Iterator[list[Text]]:
    block, size = [], 0
    for text in texts:
        length = (len(text) if isinstance(text, str | bytes) else 0) + 32
        if block and size + length > _BLOCK_BYTES:
            yield block
            block, size = [], 0
        block.append(text)
        size += length
    if block:
        yield block
