"""A trace's tokens and stages, linked by the spans of the input that they came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope import Tokenizer
from mergescope.analysis.explore.byte_report import count_characters
from mergescope.analysis.explore.lessons.losses import drops_spaces
from mergescope.analysis.explore.windows import Window, cells, is_unchanged
from mergescope.display import visible
from mergescope.pipeline.trace.result import Pieces, Trace
from pages.components import component, tokens
from pages.state import session
from pages.state.visitors import Visitor

_MOST_DETAILED_TOKENS = 100  # A longer text starts in the compact view.


@dataclass
class TokenStyle:
    """How the visitor has chosen to see tokens."""

    view: str | None = None  # "compact" or "detailed". Until they choose, it follows the text's length.
    spelled: bool | None = None  # Until they choose, it follows the tokenizer.

    def is_compact(self, trace: Trace) -> bool:
        return self.view == "compact" if self.view else len(trace.ids) > _MOST_DETAILED_TOKENS

    def is_spelled(self, tokenizer: Tokenizer, trace: Trace) -> bool:
        """BERT's `,` decodes with a space that the text never had. Only running text needs those spaces."""
        if self.spelled is not None:
            return self.spelled
        return not self.is_compact(trace) and drops_spaces(tokenizer)


def token_style(visitor: Visitor) -> TokenStyle:
    return TokenStyle(**visitor.values.get("token-style", {}))


def stages(tokenizer: Tokenizer, trace: Trace, view: Window, *, key: str) -> None:
    """Draw the tokens in a window of a trace, and the stages before them."""
    visitor = session.visitor()
    style = token_style(visitor)

    def choose(choice: Any) -> None:
        chosen = visitor.values.setdefault("token-style", {})
        chosen.update({name: choice[name] for name in ("view", "spelled") if name in choice})

    data = {
        "counts": {
            "token": len(trace.ids),
            "chunk": len(trace.chunks),
            "character": count_characters(trace.data),
            "byte": len(trace.data),
        },
        "isPart": view.start > 0 or not view.is_last,
        "view": "compact" if style.is_compact(trace) else "detailed",
        "spelled": style.is_spelled(tokenizer, trace),
        "tokens": tokens.strip_data(tokenizer, trace, view.tokens),
        "special": _special(trace, view),
        "normalized": _normalized(trace, view),
        "chunks": _chunks(trace, view),
    }
    component.mount("stages", data, key=key, on_choose=choose)


def _special(trace: Trace, view: Window) -> dict[str, Any]:
    found = int((trace.fragments.added_tokens >= 0).sum())
    if not found:
        return {"note": "none found"}
    return _row(trace.fragments, view, _token_starts(trace, view)) | {"note": f"{found:,} found"}


def _normalized(trace: Trace, view: Window) -> dict[str, Any]:
    if is_unchanged(trace.fragments, trace.normalized):
        return {"note": "unchanged"}
    return _row(trace.normalized, view, _token_starts(trace, view)) | {"note": "changed"}


def _token_starts(trace: Trace, view: Window) -> NDArray[np.int64]:
    return np.sort(trace.byte_offsets[view.tokens, 0])


def chunk_picker(trace: Trace, view: Window, picked: int, on_pick: Callable[[list[int]], None], *, key: str) -> None:
    """`on_pick` is told where in the input the chunk starts, and how many others start there before it."""
    component.mount("chunk_picker", _chunks(trace, view) | {"picked": picked}, key=key, on_pick=on_pick)


def _row(pieces: Pieces, view: Window, cuts: NDArray[np.int64] | None = None) -> dict[str, Any]:
    """One list for each property of a stage's cells."""
    found = list(cells(pieces, view, cuts))
    labels = {text: visible(text) for text in {cell.data for cell in found}}
    owners = [cell.piece for cell in found]
    return {
        "labels": [labels[cell.data] for cell in found],
        "starts": [cell.start for cell in found],
        "ends": [cell.end for cell in found],
        "pieces": owners,
        "added": pieces.added_tokens[owners],
    }


def _chunks(trace: Trace, view: Window) -> dict[str, Any]:
    chunks = trace.chunks
    row = _row(chunks, view)
    return row | {
        "branches": chunks.branches[list(row["pieces"])],
        "branchNames": [visible(name) for name in chunks.branch_names],
        "note": "shown by word" if trace.by_word else "",
        "byWord": trace.by_word,
    }
