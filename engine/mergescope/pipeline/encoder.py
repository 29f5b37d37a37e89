"""Encode texts: compile a spec on first use, lend each thread its working memory, and name what goes wrong."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.kernels.encode import Program
from mergescope.kernels.models.merge import merge_chunks
from mergescope.kernels.models.output import NoToken
from mergescope.kernels.runtime.structs import address_of
from mergescope.kernels.runtime.work import Work
from mergescope.kernels.text.steps import Overgrown
from mergescope.limits import MAX_GROWTH, MAX_TEXT_BYTES
from mergescope.pipeline import settings
from mergescope.pipeline.compile.merger import ModelTables
from mergescope.pipeline.compile.models import model_tables
from mergescope.pipeline.compile.program import Stage, compile_stages, entry_points, link
from mergescope.pipeline.compile.shortcuts import idle_steps, space_alias
from mergescope.pipeline.compile.validation import validate
from mergescope.spec import Spec

Text = str | bytes
Ids = NDArray[np.int32]
Wrapping = tuple[bool, bool | None, bool | None]  # add_special, bos, eos

_KEPT_WORK_BYTES = 1 << 25
_idle_work: list[Work] = []


def as_bytes(text: Text) -> bytes:
    """A lone surrogate is encoded as any other code point is."""
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise MergescopeError(f"the text must be str or bytes, not {type(text).__name__}")
    check_size(len(text))
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else bytes(text)


def check_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise MergescopeError(f"the text is over the limit of {MAX_TEXT_BYTES:,} bytes in one piece. Divide it")


class Encoder:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._lock = threading.RLock()
        self._shared: list[ModelTables] = []  # Empty until built. Variants with the same model hold the same list.
        self._stages: dict[bool, list[Stage]] = {}
        self._programs: dict[tuple[bool, Wrapping, bool], Program] = {}

    def share_tables(self, other: "Encoder") -> None:
        mine, theirs = self.spec, other.spec
        same_model = mine.vocabulary is theirs.vocabulary and mine.model is theirs.model
        if same_model and mine.fallback == theirs.fallback and space_alias(mine) == space_alias(theirs):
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
            raise MergescopeError(self._named(self.spec.refusal.message))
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
        merger, skipped = self.tables().merger, idle_steps(self.spec, valid_utf8)
        needed = [stage for stage in stages if not any(stage.source is step for step in skipped)]
        return self._programs.setdefault(key, link(needed, address_of(merge_chunks), merger, wrap, valid_utf8))

    def merges(self) -> Ids:
        rules = self.tables().rules
        return np.empty((0, 3), np.int32) if rules is None else rules

    def encode_one(self, text: str, parse_special: bool, wrapping: Wrapping) -> Ids:
        """The same as `encode_flat`, less everything that would take longer than a sentence does."""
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
        program = self.program(parse_special, wrapping, all(isinstance(text, str) for text in texts))
        self.renew_full_cache()
        return self.run(program, texts, continued)

    def renew_full_cache(self) -> None:
        if any(program.merger.cache.full for program in list(self._programs.values())):  # type: ignore[attr-defined]
            self.tables().renew_cache()
            self._programs.clear()

    def run(self, program: Program, texts: Sequence[Text], continued: bool = False) -> tuple[Ids, NDArray[np.int64]]:
        if not (encoded := list(map(as_bytes, texts))):
            return np.empty(0, np.int32), np.empty(0, np.int64)
        with self.working() as work:
            work.ends = ends = np.cumsum(list(map(len, encoded)))
            work.continued = continued
            count = entry_points()[0](program, work, b"".join(encoded), len(ends))
            return work.ids[:count].copy(), ends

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
        match error:
            case NoToken() if work is not None:
                text = work.text.data[work.failed_start : work.failed_end][:40].tobytes()
                cause = f"it has no token for “{visible(text)}”, and its runtime fails there too"
            case Overgrown():
                cause = f"its normalizer makes this text more than {MAX_GROWTH} times longer, which is the limit"
            case MemoryError():
                cause = "there is not enough memory for this text. Divide it"
            case MergescopeError():
                cause = str(error)
            case _:
                return error
        return MergescopeError(self._named(cause))
