"""Encode texts: compile a spec on first use, lend each call its working memory, and name what goes wrong."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.kernels.encode import Program
from mergescope.kernels.models.merge import merge_chunks
from mergescope.kernels.models.output import NoToken
from mergescope.kernels.models.running_sum import merge_with_running_sum
from mergescope.kernels.runtime.structs import address_of
from mergescope.kernels.runtime.work import CONTINUES_INPUT, STARTS_INPUT, Work
from mergescope.kernels.text.steps import Overgrown
from mergescope.limits import MAX_GROWTH, MAX_TEXT_BYTES
from mergescope.pipeline import settings
from mergescope.pipeline.compile.merger import ModelTables
from mergescope.pipeline.compile.models import model_tables
from mergescope.pipeline.compile.program import Stage, compile_stages, encoding_kernel, link, link_for_trace
from mergescope.pipeline.compile.shortcuts import idle_steps, space_alias
from mergescope.pipeline.compile.validation import validate
from mergescope.spec import Spec

Text = str | bytes
Ids = NDArray[np.int32]
FlatIds = tuple[Ids, NDArray[np.int64]]  # The ids of several texts in one array, and where each text's ids end.
Wrapping = tuple[bool, bool | None, bool | None]  # The arguments add_special, bos and eos.
# What a program is for: text that is known to be valid UTF-8, any bytes, the parts of a stream, or a trace.
Purpose = Literal["text", "bytes", "stream", "trace"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SMALL_INPUT = 1 << 19  # Its working memory is kept without being measured, which takes too long.
_MOST_KEPT_WORK_BYTES = 1 << 25
_idle_work: list[Work] = []

# Held while a spec is compiled. A fork waits for it, since a child would inherit locks that nobody is left to release.
_building = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release)


class _Block(NamedTuple):
    """Texts as the kernel takes them. If there are several, a NUL follows each."""

    data: bytes
    ends: NDArray[np.int64]
    valid_utf8: bool  # True if they are all known to be valid UTF-8.


def as_bytes(text: Text) -> bytes:
    """The text as UTF-8, if it is within the limit. A lone surrogate is encoded as any other code point is."""
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise MergescopeError(f"the text must be str or bytes, not {type(text).__name__}")
    check_size(len(text))
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else bytes(text)


def check_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise MergescopeError(f"the text is over the limit of {MAX_TEXT_BYTES:,} bytes in one piece. Divide it")


class Encoder:
    """The compiled form of one spec. Each part of it is built when it is first needed."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        # Variants of one model hold the same dictionary. Its key is `space_alias`, on which the tables depend too.
        self._shared_tables: dict[int | None, ModelTables] = {}
        self._tables: ModelTables | None = None
        self._stages: dict[bool, list[Stage]] = {}
        self._programs: dict[tuple[bool, Wrapping, Purpose], Program] = {}

    def __reduce__(self) -> tuple[type, tuple[Spec]]:
        return Encoder, (self.spec,)

    def share_tables(self, other: "Encoder") -> None:
        """Use the other encoder's tables and cache, if they are right for this spec too."""
        mine = self.spec
        theirs = other.spec
        same_model = mine.vocabulary is theirs.vocabulary and mine.model is theirs.model
        if same_model and mine.fallback == theirs.fallback:
            self._shared_tables = other._shared_tables

    def refusal(self) -> str | None:
        """Why the spec cannot be run, or None."""
        try:
            self.stages(True)
            self.tables()
        except MergescopeError as error:
            return str(error)
        return None

    def tables(self) -> ModelTables:
        """The tables of the merge stage."""
        if self._tables is None:
            with _building:
                self._tables = self._built(self._shared_or_new_tables)
        return self._tables

    def stages(self, parse_special: bool) -> list[Stage]:
        """The steps before the merge stage."""
        if self.spec.refusal:
            raise MergescopeError(self._named(self.spec.refusal.message))
        if parse_special not in self._stages:
            with _building:
                if parse_special not in self._stages:
                    self._stages[parse_special] = self._built(compile_stages, parse_special)
        return self._stages[parse_special]

    def program(self, parse_special: bool, wrapping: Wrapping, purpose: Purpose) -> Program:
        """The steps, the merge stage and the wrapping ids, as one struct for a kernel to run."""
        key = (parse_special, wrapping, purpose)
        program = self._programs.get(key)
        if program is None:
            with _building:
                program = self._linked(bool(parse_special), wrapping, purpose)
            self._programs[key] = program
        return program

    def merges(self) -> Ids:
        """BPE's (left, right, result) rows, best first. Other models have none."""
        rules = self.tables().rules
        return np.empty((0, 3), np.int32) if rules is None else rules

    def encode_short(self, text: str, parse_special: bool, wrapping: Wrapping) -> Ids:
        """The ids of one text, with as little Python as possible, since a sentence takes only a microsecond."""
        program = self._programs.get((parse_special, wrapping, "text")) or self.program(parse_special, wrapping, "text")
        data = text.encode("utf-8", "surrogatepass")
        return self.with_work(len(data), encode_one, program, data, STARTS_INPUT)

    def encode_block(
        self, texts: Sequence[Text], parse_special: bool, wrapping: Wrapping, continued: bool = False
    ) -> FlatIds:
        """The ids of one text, or of several short ones. They run as one text, which takes many times its size."""
        self.renew_full_cache()
        block = _as_block(texts)
        program = self.program(parse_special, wrapping, "text" if block.valid_utf8 else "bytes")
        return self._run_block(program, block, continued)

    def run(self, program: Program, texts: Sequence[Text], continued: bool = False) -> FlatIds:
        """`encode_block` with a program of the caller's own."""
        return self._run_block(program, _as_block(texts), continued)

    def renew_full_cache(self) -> None:
        """Swap a full cache of chunks for an empty one, so that it follows the text."""
        if any(program.merger.cache.full for program in list(self._programs.values())):  # type: ignore[attr-defined]
            self.tables().renew_full_caches()
            self._programs.clear()

    def with_work(
        self,
        input_size: int,
        job: Callable[Concatenate[Work, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call `job` with working memory, which its result must not point into. A kernel's failure becomes a message.

        The memory is kept for the next call, unless it has grown large, or the job was stopped and left it half done.
        """
        try:
            work = _idle_work.pop()
        except IndexError:
            work = Work.empty()
        try:
            result = job(work, *arguments, **keywords)
        except (NoToken, Overgrown, MemoryError, MergescopeError) as error:
            raise self._explained(error, work) from None
        if input_size < _SMALL_INPUT or work.held_bytes() < _MOST_KEPT_WORK_BYTES:
            _idle_work.append(work)
        return result

    def _shared_or_new_tables(self, spec: Spec) -> ModelTables:
        alias = space_alias(spec)
        if alias not in self._shared_tables:
            self._shared_tables[alias] = model_tables(spec)
        return self._shared_tables[alias]

    def _linked(self, parse_special: bool, wrapping: Wrapping, purpose: Purpose) -> Program:
        stages = self.stages(parse_special)
        wrap = settings.wrapping(self.spec, *wrapping)
        tables = self.tables()
        if purpose == "trace":
            return link_for_trace(stages, address_of(merge_chunks), tables.merger, wrap)
        valid_utf8 = purpose == "text"
        idle = idle_steps(self.spec, valid_utf8)
        needed = [stage for stage in stages if not any(stage.source is step for step in idle)]
        running = tables.running_merger
        if running is not None and (purpose == "stream" or running.model.single_precision):
            program = link(needed, address_of(merge_with_running_sum), running, wrap, valid_utf8)
        else:
            program = link(needed, address_of(merge_chunks), tables.merger, wrap, valid_utf8)
        program.runs_texts_together = not program.tracks_head
        return program

    def _run_block(self, program: Program, block: _Block, continued: bool) -> FlatIds:
        continuation = CONTINUES_INPUT if continued else STARTS_INPUT
        if len(block.ends) == 1:
            ids = self.with_work(len(block.data), encode_one, program, block.data, continuation)
            return ids, np.array([len(ids)], np.int64)
        return self.with_work(len(block.data), _encode_several, program, block, continuation)

    def _built(self, build: Callable[..., Result], *arguments: object) -> Result:
        try:
            validate(self.spec)
            return build(self.spec, *arguments)
        except (Overgrown, MemoryError, MergescopeError) as error:
            raise self._explained(error, None) from None

    def _named(self, cause: str) -> str:
        name = self.spec.about.name
        return cause if name in cause else f"{name}: {cause}"

    def _explained(self, error: Exception, work: Work | None) -> MergescopeError:
        match error:
            case NoToken() if work is not None:
                text = work.text.data[work.failed_start : work.failed_end][:40].tobytes()
                cause = f"it has no token for “{visible(text)}”, and its runtime fails there too"
            case Overgrown():
                cause = f"its normalizer makes this text more than {MAX_GROWTH} times longer, which is the limit"
            case MemoryError():
                cause = "there is not enough memory for this text. Divide it"
            case _:
                cause = str(error)
        return MergescopeError(self._named(cause))


def encode_one(work: Work, program: Program, data: bytes, continuation: int) -> Ids:
    """A job for `with_work`: the ids of one text."""
    count = encoding_kernel()(program, work, data, False, continuation)
    return work.ids[:count].copy()


def _encode_several(work: Work, program: Program, block: _Block, continuation: int) -> FlatIds:
    work.text_ends = block.ends
    count = encoding_kernel()(program, work, block.data, True, continuation)
    return work.ids[:count].copy(), work.id_ends[: len(block.ends)].copy()


def _as_block(texts: Sequence[Text]) -> _Block:
    if len(texts) == 1:
        data = as_bytes(texts[0])
        check_size(len(data))
        return _Block(data, np.array([len(data)]), isinstance(texts[0], str))
    # Most blocks hold only strings with no NUL of their own, and this way no Python runs for each.
    with suppress(TypeError):
        data = as_bytes("\0".join(texts) + "\0")  # type: ignore[arg-type]
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
        if len(ends) == len(texts):
            return _Block(data, ends, True)
    are_bytes = set(map(type, texts)) == {bytes}
    encoded: Sequence[Any] = texts if are_bytes else list(map(as_bytes, texts))
    ends = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1) - 1
    return _Block(b"\0".join([*encoded, b""]), ends, all(isinstance(text, str) for text in texts))
