"""A trace's stages, one under another, linked by the spans of the input that they came from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope import Tokenizer
from mergescope.analysis.explore.byte_report import count_characters
from mergescope.analysis.explore.windows import Window, cells
from mergescope.display import visible
from mergescope.pipeline.trace.result import Pieces, Trace
from pages.components import component, tokens


def stages(tokenizer: Tokenizer, trace: Trace, view: Window, *, key: str) -> None:
    cuts = np.sort(trace.byte_offsets[view.tokens, 0])
    found = int((trace.fragments.added_tokens >= 0).sum())
    special, normalized = _row(trace.fragments, view, cuts), _row(trace.normalized, view, cuts)
    data = {
        "counts": {
            "token": len(trace.ids),
            "chunk": len(trace.chunks),
            "character": count_characters(trace.data),
            "byte": len(trace.data),
        },
        "isPart": view.start > 0 or not view.is_last,
        "special": special | {"note": f"{found:,} found" if found else "none found"},
        "normalized": normalized | {"note": "unchanged" if normalized["labels"] == special["labels"] else "changed"},
        "chunks": _chunks(trace, view),
        "tokens": tokens.strip_data(tokenizer, trace, view.tokens),
    }
    component.mount("stages", data, key=key)


def chunk_picker(trace: Trace, view: Window, picked: int, on_pick: Callable[[list[int]], None], *, key: str) -> None:
    """`on_pick` is told where in the input the chunk starts, and how many others start there before it."""
    component.mount("chunk_picker", _chunks(trace, view) | {"picked": picked}, key=key, on_pick=on_pick)


def _row(pieces: Pieces, view: Window, cuts: NDArray[np.int64] | None = None) -> dict[str, Any]:
    texts, starts, ends, owners = list(zip(*cells(pieces, view, cuts), strict=True)) or ((), (), (), ())
    labels = {text: visible(text) for text in set(texts)}
    return {
        "labels": [labels[text] for text in texts],
        "starts": starts,
        "ends": ends,
        "pieces": owners,
        "added": pieces.added_tokens[list(owners)],
    }


def _chunks(trace: Trace, view: Window) -> dict[str, Any]:
    chunks, row = trace.chunks, _row(trace.chunks, view)
    return row | {
        "branches": chunks.branches[list(row["pieces"])],
        "branchNames": [visible(name) for name in chunks.branch_names],
        "note": "shown by word" if trace.by_word else "",
        "byWord": trace.by_word,
    }
