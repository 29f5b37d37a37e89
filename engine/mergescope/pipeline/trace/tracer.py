"""Run the pipeline one step at a time, and keep what each step did."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.models.joins import cut_pieces
from mergescope.kernels.models.merge import merge_chunks
from mergescope.kernels.runtime.work import TEXT, Work
from mergescope.kernels.text.steps import run_step
from mergescope.patterns.parser import parse
from mergescope.pipeline.compile.program import Stage, entry_points
from mergescope.pipeline.encoder import Encoder, Text, Wrapping, as_bytes
from mergescope.pipeline.trace.merge_log import work_out
from mergescope.pipeline.trace.result import Cause, Pieces, Trace
from mergescope.spec import Bpe, Split
from mergescope.strings import Strings

Array = NDArray[np.integer]
_SPACES = np.frombuffer(b" \t\n", np.uint8)


def covered(starts: Array, ends: Array, size: int) -> NDArray[np.bool_]:
    """Which of `size` positions lie in one of these ranges."""
    return np.cumsum(np.bincount(starts, minlength=size + 1) - np.bincount(ends, minlength=size + 1))[:size] > 0


class _Recorder:
    """Follows a `Work` from step to step, knowing where in the input each byte of its text came from."""

    def __init__(self, work: Work) -> None:
        self.work, size = work, work.text.size
        self.origins = np.arange(size, dtype=np.int32)[:, None] + np.array([0, 1], np.int32)
        self.branches = np.full(size + 1, -1, np.int32)  # By the input position at which a match starts.
        self.branch_names: list[str] = []

    def spans(self, starts: Array, ends: Array) -> NDArray[np.int64]:
        """Ranges of the text as ranges of the input. An empty one lies where the next byte starts."""
        begins = np.append(self.origins[:, 0], self.origins[-1:, 1].sum())[starts]
        return np.stack([begins, np.where(starts < ends, np.append(self.origins[:, 1], 0)[ends - 1], begins)], 1)

    def run(self, stage: Stage) -> None:
        work = self.work
        (starts, ends, _), size = work.pieces.columns(), work.text.size
        run_step(stage.step, work)
        if stage.step.rewrite:
            self._follow_edits(covered(starts, ends, size), work.edits.table())
        elif isinstance(stage.source, Split):
            labels = work.labels.table()
            labels = labels[(labels[:, 0] >= 0) & (labels[:, 1] >= 0)]
            self.branches[self.spans(labels[:, 0], labels[:, 0])[:, 0]] = labels[:, 1] + len(self.branch_names)
            self.branch_names += parse(stage.source.pattern).names

    def _follow_edits(self, kept: NDArray[np.bool_], edits: Array) -> None:
        starts, ends, new_starts, new_ends = edits.T
        written = covered(new_starts, new_ends, self.work.text.size)
        origins = np.empty((len(written), 2), np.int32)
        origins[~written] = self.origins[kept & ~covered(starts, ends, len(kept))]
        origins[written] = np.repeat(self.spans(starts, ends), new_ends - new_starts, axis=0)
        self.origins = origins

    def pieces(self) -> Pieces:
        starts, ends, tokens = self.work.pieces.columns()
        starts, ends, tokens = (column[(starts < ends) | (tokens != TEXT)] for column in (starts, ends, tokens))
        spans = self.spans(starts, ends)
        return Pieces(
            Strings(self.work.text.copy(), starts.astype(np.int64), ends.astype(np.int64)),
            spans,
            tokens,
            np.where(tokens == TEXT, self.branches[spans[:, 0]], -1).astype(np.int32),
            tuple(self.branch_names),
            self.origins,
        )


def cut_into_words(encoder: Encoder, work: Work) -> bool:
    """Cut the pieces wherever a word starts and no token can span the cut. Returns whether any was."""
    model = encoder.spec.model
    if isinstance(model, Bpe) and (model.whole_chunks == "always" or (model.unit == "byte" and encoder.spec.split)):
        return False
    before = work.pieces.columns()[0]
    cut_pieces(encoder.tables().merger.joins, work)
    (starts, ends, tokens), text = work.found.columns(), work.text.data
    is_mark = (text[starts] == 0xE2) & (text[starts + 1] == 0x96) & (text[starts + 2] == 0x81)
    opens = np.isin(starts, before) | is_mark | np.isin(text[starts], _SPACES) | (text[starts - 1] == 0x0A)
    work.pieces.starts, work.pieces.ends, work.pieces.tokens = starts[opens], ends[np.roll(opens, -1)], tokens[opens]
    work.pieces.count = int(opens.sum())
    return work.pieces.count > len(before)


def trace(encoder: Encoder, text: Text, parse_special: bool, wrapping: Wrapping, by_word: bool) -> Trace:
    data, program = as_bytes(text), encoder.program(parse_special, wrapping, False)
    stages, merger = encoder.stages(bool(parse_special)), encoder.tables().merger
    with encoder.working() as work:
        work.tracing, work.token_spans.count = True, 0
        entry_points()[1](program, work, data)
        recorder, after = _Recorder(work), {}
        for name in ("special", "normalize", "split"):
            for stage in stages:
                if stage.name == name:
                    recorder.run(stage)
            by_word = by_word and (name != "split" or cut_into_words(encoder, work))
            after[name] = recorder.pieces()
        merge_chunks(merger, work, work.pieces)
        ids, (starts, ends, causes, _) = work.ids[: work.id_count].copy(), work.token_spans.table().T

    chunks = after["split"].texts
    lost = covered(chunks.starts, chunks.ends, len(chunks.data)) & ~covered(starts, ends, len(chunks.data))
    lost_edges = np.flatnonzero(np.diff(lost, prepend=False, append=False)).reshape(-1, 2)
    added = len(program.before), len(program.after)
    return Trace(
        encoder.spec,
        data,
        after["special"],
        after["normalize"],
        after["split"],
        by_word,
        np.concatenate([program.before, ids, program.after]),
        np.pad(recorder.spans(starts, ends), (added, (0, 0)), constant_values=((0, len(data)), (0, 0))),
        np.pad(causes.astype(np.uint8), added, constant_values=Cause.WRAP),
        np.pad(np.searchsorted(chunks.starts, starts, "right").astype(np.int32) - 1, added, constant_values=-1),
        recorder.spans(*lost_edges.T),
        partial(work_out, encoder),
    )
