"""Draws a trace in the terminal."""

from collections.abc import Sequence
from itertools import islice

from rich.console import RenderableType
from rich.text import Text

from mergescope import limits
from mergescope.analysis.explore.steps import Step, narrate, shortcut
from mergescope.analysis.vocabulary import shown
from mergescope.display import counted, visible
from mergescope.pipeline.trace.result import Cause, Pieces, Trace
from mergescope.report import console

_MAX_ITEMS = 300
_MAX_PIECE_BYTES = 600
_MAX_STEPPED_CHUNKS = 12
_REMARKS = {Cause.BYTE_FALLBACK: "Fell back to bytes", Cause.UNKNOWN: "Unknown"}


def show_trace(trace: Trace, stepped: Sequence[int], asked: bool) -> None:
    """Unless the chunks in `stepped` were `asked` for, only the first few different ones are shown."""
    _show_stages(trace)
    seen: set[bytes] = set()
    for index in stepped:
        piece = trace.chunks[index]
        if not asked and (piece.data in seen or piece.added_token is not None):
            continue
        if not asked and len(seen) == _MAX_STEPPED_CHUNKS:
            console.show("", Text(f"For the steps of a later chunk, add --chunk {index} or higher.", "dim"))
            break
        seen.add(piece.data)
        _show_steps(trace, index)


def _show_stages(trace: Trace) -> None:
    about, ids = trace.spec.about, trace.ids[:_MAX_ITEMS]
    counts = f"{counted(len(trace.data), 'byte')}, {counted(len(trace.chunks), 'chunk')}"
    unchanged = list(trace.normalized.texts) == list(trace.fragments.texts)
    rows: list[tuple[str, RenderableType]] = [
        ("special", _pieces(trace.fragments)),
        ("normalize", Text("no change", "dim") if unchanged else _pieces(trace.normalized)),
        ("words" if trace.by_word else "split", _pieces(trace.chunks)),
        ("tokens", console.Strip(shown(trace.spec.vocabulary).take(ids), ids.tolist())),
    ]
    if len(trace.ids) > len(ids):
        rows.append(("", Text(f"and {len(trace.ids) - len(ids):,} more", "dim")))
    console.show(
        console.heading(counted(len(trace.ids), "token"), f"{counts}, as {about.runtime} reads {about.name}"),
        "",
        console.facts(rows),
    )
    lost = {label: trace.byte_offsets[trace.causes == cause] for cause, label in _REMARKS.items()}
    for label, spans in (lost | {"Dropped": trace.dropped}).items():
        if len(spans):
            texts = dict.fromkeys(trace.data[start:end] for start, end in _joined(spans[:_MAX_ITEMS].tolist()))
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
    return visible(data[:_MAX_PIECE_BYTES]) + "…" * (len(data) > _MAX_PIECE_BYTES)


def _pieces(pieces: Pieces) -> Text:
    parts = [console.coloured(_shortened(piece.data), place) for place, piece in enumerate(islice(pieces, _MAX_ITEMS))]
    if len(pieces) > len(parts):
        parts.append(Text(f"and {len(pieces) - len(parts):,} more", "dim"))
    return Text(" ").join(parts)


def _show_steps(trace: Trace, index: int) -> None:
    piece = trace.chunks[index]
    branch = f"  matched by {visible(piece.branch)}" if piece.branch else ""
    console.show("", Text.assemble((f"Chunk {index}  ", "bold"), _shortened(piece.data), (branch, "dim")))
    if len(piece.data) > limits.MAX_STEPPED_BYTES:
        console.show(f"Its {len(piece.data):,} bytes are too many to step through here. --json has every step.")
    elif (working := trace.steps(index)) is None:
        console.show(f"It is the added token {piece.added_token}, so it never reaches the merge stage.")
    else:
        rows = [(_state(working.chunk, step), step.reason) for step in narrate(trace.spec, working)]
        if remark := shortcut(working):
            console.show(Text(remark, "dim"))
        table = console.table("step", "pieces", "why", right=["step"])
        table.show_header, table.box = False, None
        table.columns[0].style = "dim"
        table.columns[1].max_width = console.console().width // 2
        for number, row in enumerate(rows, 1):
            table.add_row(f"{number:3}", *row)
        console.show(table)


def _state(chunk: bytes, step: Step) -> Text:
    """What is held, with colour on the pieces that this step chooses, or at the end on all of them."""
    start, end = (step.options[0].start, step.options[0].end) if step.options else (0, len(chunk))
    return Text(" ").join(
        console.token(chunk[symbol.start : symbol.end], 0 if step.options else place)
        if start <= symbol.start < end
        else Text(visible(chunk[symbol.start : symbol.end]))
        for place, symbol in enumerate(step.held)
    )
