"""Why a program's ids for a text, or its text for some ids, are not the right ones."""

from dataclasses import replace
from typing import overload

from numpy.typing import ArrayLike

from mergescope import limits
from mergescope.analysis.diagnose.explain.decoded import DecodingExplanation, explain_decoded
from mergescope.analysis.diagnose.explain.encoded import Explanation, explain_ids
from mergescope.analysis.diagnose.explain.pasted import ids_in, printed_form
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.analysis.ids import is_from_llama_cpp
from mergescope.analysis.inputs import Loadable, as_text, opened
from mergescope.errors import MergescopeError
from mergescope.pipeline.encoder import as_bytes

__all__ = ["DecodingExplanation", "Explanation", "NamedCause", "explain"]

_ENDS_ADDED = "A list of tokens seldom has the special tokens that go around a text, so they were added to yours."


@overload
def explain(source: Loadable, text: str | bytes, ids: str | ArrayLike) -> Explanation: ...
@overload
def explain(source: Loadable, *, ids: str | ArrayLike, decoded: str | bytes) -> DecodingExplanation: ...
def explain(
    source: Loadable,
    text: str | bytes | None = None,
    ids: str | ArrayLike | None = None,
    *,
    decoded: str | bytes | None = None,
) -> Explanation | DecodingExplanation:
    """Find the mistake by which a program turned `text` into `ids`, or turned `ids` into `decoded`.

    `source` is the tokenizer that the program should match, or anything that `load` takes. `ids` may be numbers,
    tokens, or a string as it was printed. Returns a report whose `verdict` is "right", "explained" or "unexplained".
    """
    given_text = decoded if text is None else text
    if ids is None or given_text is None or (text is not None and decoded is not None):
        raise MergescopeError("Give the ids, and either the text that was encoded or the text that was decoded.")
    data = as_bytes(given_text)
    if len(data) > limits.MAX_EXPLAINED_BYTES:
        raise MergescopeError(
            f"The text has {len(data):,} bytes, and the limit for explaining ids is {limits.MAX_EXPLAINED_BYTES:,}. "
            "Give just the part that goes wrong."
        )
    tokenizer = opened(source)
    printed = printed_form(ids)
    numbers, has_added_ends = ids_in(printed, tokenizer, as_text(data), add_ends=decoded is None)
    if decoded is not None:
        return explain_decoded(tokenizer, numbers, data.decode(errors="replace"))
    result = explain_ids(tokenizer, as_text(data), numbers, is_from_llama_cpp(printed))
    return replace(result, notes=(*result.notes, _ENDS_ADDED)) if has_added_ends else result
