"""Draws a trace in the terminal."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.console import RenderableType
from rich.text import Text

from mergescope import limits
from mergescope.analysis.explore.steps import NarratedStep, narrate, shortcut
from mergescope.analysis.vocabulary import shown
from mergescope.display import counted, visible
from mergescope.pipeline.trace.result import Cause, Pieces, Trace
from mergescope.report import console

_FIRST_EXCERPT_BYTES = 1 << 17
_MAX_ITEMS = 300
_MAX_PIECE_BYTES = 600
_MAX_STEPPED_CHUNKS = 12
_REMARKS = {Cause.BYTE_FALLBACK: "Fell back to bytes", Cause.UNKNOWN: "Unknown"}


class Excerpt(NamedTuple):
    """A trace of all of a text, or of enough of its start for what is shown."""

    trace: Trace
    total_bytes: int
    total_tokens: int
    chunk_count: int  # How many of the trace's chunks may be shown. Later ones lie too near to where it was cut off.
    shown_bytes: int  # The same in bytes.

    @property
    def is_whole(self) -> bool:
        return self.shown_bytes == self.total_bytes


def excerpt_of(
    data: bytes, ids: NDArray[np.int32], trace_of: Callable[[bytes], Trace], asked_chunks: Sequence[int]
) -> Excerpt:
    """Trace as little of a text as will do, given the ids of all of it and the chunks whose steps are asked for.

    Only the first half of a start is shown, and only if its ids are those of the whole text.
    """
    size = _FIRST_EXCERPT_BYTES
    while 2 * size < len(data):
        trace = trace_of(data[:size])
        half = size // 2
        chunk_count = int(np.searchsorted(trace.chunks.spans[:, 1], half))
        token_count = int(np.searchsorted(trace.byte_offsets[:, 0], half))
        is_enough = chunk_count > max(_MAX_ITEMS, *asked_chunks, 0) and token_count >= _MAX_ITEMS
        if is_enough and np.array_equal(trace.ids[:token_count], ids[:token_count]):
            return Excerpt(trace, len(data), len(ids), chunk_count, half)
        size *= 4
    trace = trace_of(data)
    return Excerpt(trace, len(data), len(ids), len(trace.chunks), len(data))


def show_trace(excerpt: Excerpt, stepped: Sequence[int], asked: bool) -> None:
    """Unless the chunks in `stepped` were `asked` for, only the first few different ones are shown."""
    _show_stages(excerpt)
    _show_lost_text(excerpt)
    seen: set[bytes] = set()
    for index in stepped:
        piece = excerpt.trace.chunks[index]
        if not asked and (piece.data in seen or piece.added_token is not None):
            continue
        if not asked and len(seen) == _MAX_STEPPED_CHUNKS:
            console.show("", Text(f"For the steps of a later chunk, add --chunk {index} or higher.", "dim"))
            break
        seen.add(piece.data)
        _show_steps(excerpt.trace, index)


def _show_stages(excerpt: Excerpt) -> None:
    trace = excerpt.trace
    about = trace.spec.about
    ids = trace.ids[:_MAX_ITEMS]
    unchanged = list(trace.normalized.texts) == list(trace.fragments.texts)
    rows: list[tuple[str, RenderableType]] = [
        ("special", _pieces(trace.fragments, excerpt)),
        ("normalize", Text("no change", "dim") if unchanged else _pieces(trace.normalized, excerpt)),
        ("words" if trace.by_word else "split", _pieces(trace.chunks, excerpt)),
        ("tokens", console.Strip(shown(trace.spec.vocabulary).take(ids), ids.tolist())),
    ]
    if excerpt.total_tokens > len(ids):
        rows.append(("", Text(f"and {excerpt.total_tokens - len(ids):,} more", "dim")))
    counts = counted(excerpt.total_bytes, "byte")
    if excerpt.is_whole:
        counts += f", {counted(len(trace.chunks), 'chunk')}"
    remark = f"{counts}, as {about.runtime} reads {about.name}"
    console.show(console.heading(counted(excerpt.total_tokens, "token"), remark))
    if not excerpt.is_whole:
        console.show(Text(f"What follows is about the first {excerpt.shown_bytes:,} bytes. --json has all.", "dim"))
    console.show("", console.facts(rows))


def _show_lost_text(excerpt: Excerpt) -> None:
    """The text that has no token of its own."""
    trace = excerpt.trace
    lost = {label: trace.byte_offsets[trace.causes == cause] for cause, label in _REMARKS.items()}
    for label, all_spans in (lost | {"Dropped": trace.dropped}).items():
        spans = all_spans[all_spans[:, 1] <= excerpt.shown_bytes][:_MAX_ITEMS]
        if len(spans):
            texts = dict.fromkeys(trace.data[start:end] for start, end in _joined(spans.tolist()))
            console.show("", Text.assemble((f"{label}: ", "yellow"), "  ".join(map(_shortened, texts))))


def _joined(spans: list[list[int]]) -> list[list[int]]:
    """Spans that touch become one, so that the bytes of a character are shown as that character."""
    runs: list[list[int]] = []
    for start, end in spans:
        if runs and start <= runs[-1][1]:
            runs[-1][1] = max(end, runs[-1][1])
        else:
            runs.append([start, end])
    return runs


def _shortened(data: bytes) -> str:
    return visible(data[:_MAX_PIECE_BYTES]) + ("…" if len(data) > _MAX_PIECE_BYTES else "")


def _pieces(pieces: Pieces, excerpt: Excerpt) -> Text:
    first = [piece for piece in islice(pieces, _MAX_ITEMS) if piece.start <= excerpt.shown_bytes]
    parts = [console.coloured(_shortened(piece.data), place) for place, piece in enumerate(first)]
    if not excerpt.is_whole:
        parts.append(Text("and so on", "dim"))
    elif len(pieces) > len(parts):
        parts.append(Text(f"and {len(pieces) - len(parts):,} more", "dim"))
    return Text(" ").join(parts)


def _show_steps(trace: Trace, index: int) -> None:
    piece = trace.chunks[index]
    branch = f"  matched by {visible(piece.branch)}" if piece.branch else ""
    console.show("", Text.assemble((f"Chunk {index}  ", "bold"), _shortened(piece.data), (branch, "dim")))
    if len(piece.data) > limits.MAX_STEPPED_BYTES:
        console.show(f"Its {len(piece.data):,} bytes are too many to step through here. --json has every step.")
    elif (steps := trace.steps(index)) is None:
        console.show(f"It is the added token {piece.added_token}, so it never reaches the merge stage.")
    else:
        rows = [(_state(steps.chunk, step), step.reason) for step in narrate(trace.spec, steps)]
        if remark := shortcut(steps):
            console.show(Text(remark, "dim"))
        table = console.table("step", "pieces", "why", right=["step"])
        table.show_header = False
        table.box = None
        table.columns[0].style = "dim"
        table.columns[1].max_width = console.console().width // 2
        for number, row in enumerate(rows, 1):
            table.add_row(f"{number:3}", *row)
        console.show(table)


def _state(chunk: bytes, step: NarratedStep) -> Text:
    """What is held, with colour on the pieces that this step chooses, or at the end on all of them."""
    start, end = (step.options[0].start, step.options[0].end) if step.options else (0, len(chunk))
    return Text(" ").join(
        console.token(chunk[symbol.start : symbol.end], 0 if step.options else place)
        if start <= symbol.start < end
        else Text(visible(chunk[symbol.start : symbol.end]))
        for place, symbol in enumerate(step.held)
    )
