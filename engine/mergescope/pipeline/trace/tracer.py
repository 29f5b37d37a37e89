"""Make a trace. One kernel call gives its tokens. The steps are run again one at a time if their pieces are wanted."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from mergescope.kernels import trace as kernel
from mergescope.kernels.encode import Program
from mergescope.kernels.models.joins import cut_pieces
from mergescope.kernels.runtime.spans import SpanType
from mergescope.kernels.runtime.structs import compiled
from mergescope.kernels.runtime.work import TEXT, Work
from mergescope.kernels.text.origins import replace_by_origins
from mergescope.kernels.text.steps import run_step
from mergescope.patterns.parser import parse
from mergescope.pipeline.compile.program import Stage, loading_kernel
from mergescope.pipeline.encoder import Encoder, Text, Wrapping, as_bytes
from mergescope.pipeline.trace.dropped import Positions, dropped_ranges
from mergescope.pipeline.trace.merge_log import merge_steps
from mergescope.pipeline.trace.merge_steps import MergeSteps
from mergescope.pipeline.trace.result import Pieces, StageRecord, Trace
from mergescope.spec import Bpe, Split
from mergescope.strings import Strings

_SPACES = np.frombuffer(b" \t\n", np.uint8)
_MARK = "▁".encode()


def trace_text(encoder: Encoder, text: Text, parse_special: bool, wrapping: Wrapping, by_word: bool) -> Trace:
    data = as_bytes(text)
    program = encoder.program(parse_special, wrapping, "trace")
    tokens = encoder.with_work(len(data), _traced_tokens, program, data)
    return Trace(encoder.spec, data, tokens, _Rerun(encoder, bool(parse_special), wrapping, by_word))


@cache
def _tracing_kernel() -> Callable[..., int]:
    return compiled(kernel.trace_text, Program, Work, SpanType(types.uint8))


def _traced_tokens(work: Work, program: Program, data: bytes) -> bytes:
    count = _tracing_kernel()(program, work, data)
    return work.traced_tokens[:count].tobytes()


class _Rerun(NamedTuple):
    """Works out the rest of a trace when it is asked for. This is the `TraceSource` of every trace."""

    encoder: Encoder
    parse_special: bool
    wrapping: Wrapping
    by_word: bool

    def stages(self, data: bytes, token_starts: Positions, token_ends: Positions) -> StageRecord:
        return self.encoder.with_work(len(data), self._record_stages, data, token_starts, token_ends)

    def steps(self, chunk: bytes) -> MergeSteps:
        return merge_steps(self.encoder, chunk)

    def _record_stages(self, work: Work, data: bytes, token_starts: Positions, token_ends: Positions) -> StageRecord:
        stages = self.encoder.stages(self.parse_special)
        loading_kernel()(self.encoder.program(self.parse_special, self.wrapping, "trace"), work, data, True)
        recorder = _Recorder(work)
        recorder.run([stage for stage in stages if stage.name == "special"])
        fragments = recorder.pieces()
        recorder.run([stage for stage in stages if stage.name == "normalize"])
        normalized = recorder.pieces()
        recorder.run([stage for stage in stages if stage.name == "split"])
        by_word = self.by_word and _cut_into_words(self.encoder, work)
        chunks = recorder.pieces()
        dropped = recorder.spans(*dropped_ranges(self.encoder.spec, chunks, token_starts, token_ends).T)
        return StageRecord(fragments, normalized, chunks, by_word, dropped)


class _Recorder:
    """Runs steps on a `Work`, and copies its pieces out."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._branches = np.full(work.text.size + 1, -1, np.int32)  # By the input position at which a match starts.
        self._branch_names: list[str] = []
        self._copy: tuple[NDArray[np.uint8], NDArray[np.int32]] | None = None  # The text and its origins.

    def run(self, stages: list[Stage]) -> None:
        for stage in stages:
            run_step(stage.step, self._work)
            if stage.step.rewrite:
                self._copy = None
            elif isinstance(stage.source, Split):
                self._name_branches(stage.source)

    def spans(self, starts: Positions, ends: Positions) -> NDArray[np.int64]:
        """Ranges of the text as (start, end) rows in the input."""
        spans = np.empty((len(starts), 2), np.int64)
        spans[:, 0] = starts
        spans[:, 1] = ends
        replace_by_origins(self._work.text, spans)
        return spans

    def pieces(self) -> Pieces:
        text = self._work.text
        if self._copy is None:
            origins = np.stack([text.origin_starts[: text.size], text.origin_ends[: text.size]], 1)
            self._copy = (text.copy(), origins)
        data, origins = self._copy
        starts, ends, tokens = self._work.pieces.columns()
        shown = (starts < ends) | (tokens != TEXT)
        texts = Strings(data, starts[shown].astype(np.int64), ends[shown].astype(np.int64))
        spans = self.spans(texts.starts, texts.ends)
        branches = np.where(tokens[shown] == TEXT, self._branches[spans[:, 0]], -1).astype(np.int32)
        return Pieces(texts, spans, tokens[shown], branches, tuple(self._branch_names), origins)

    def _name_branches(self, split: Split) -> None:
        labels = self._work.branch_labels[: self._work.branch_label_count]
        labels = labels[(labels["start"] >= 0) & (labels["branch"] >= 0)]
        input_starts = self.spans(labels["start"], labels["start"])[:, 0]
        self._branches[input_starts] = labels["branch"] + len(self._branch_names)
        self._branch_names += parse(split.pattern).names


def _cut_into_words(encoder: Encoder, work: Work) -> bool:
    """Cut the pieces wherever a word starts and no token can span the cut. Returns whether any was cut."""
    model = encoder.spec.model
    if isinstance(model, Bpe) and (model.whole_chunks == "always" or (model.unit == "byte" and encoder.spec.split)):
        return False
    piece_starts = work.pieces.columns()[0]
    cut_pieces(encoder.tables().merger.joins, work)
    starts, ends, tokens = work.found.columns()
    text = work.text.data
    is_mark = (text[starts] == _MARK[0]) & (text[starts + 1] == _MARK[1]) & (text[starts + 2] == _MARK[2])
    follows_newline = text[starts - 1] == ord("\n")
    starts_word = np.isin(starts, piece_starts) | is_mark | np.isin(text[starts], _SPACES) | follows_newline
    ends_word = np.roll(starts_word, -1)
    work.pieces.starts = starts[starts_word]
    work.pieces.ends = ends[ends_word]
    work.pieces.tokens = tokens[starts_word]
    work.pieces.count = int(starts_word.sum())
    return work.pieces.count > len(piece_starts)
