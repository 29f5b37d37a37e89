"""Whether a tokenizer can serve as the reference for another, and how much of what it says counts."""

import numpy as np

from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind

REASON = "As in the reference."

# A conversion damages a few tokens. Two models that share most of their tokens still differ in far more than this.
_MOST_CHANGED_SHARE = 0.05


def _ids_with_other_tokens(a: Tokenizer, b: Tokenizer) -> tuple[int, int]:
    """Return how many ids hold an ordinary token in only one of two tokenizers, or different ones, and of how many."""
    first = a.spec.vocabulary
    second = b.spec.vocabulary
    is_ordinary = np.zeros(max(len(first), len(second)), bool)
    for vocabulary in first, second:
        is_ordinary[: len(vocabulary)] |= vocabulary.kinds == Kind.NORMAL
    is_equal = equal_at_each_id(first.contents, second.contents) | equal_at_each_id(first.spellings, second.spellings)
    ordinary = int(is_ordinary.sum())
    return ordinary - int((is_equal & is_ordinary[: len(is_equal)]).sum()), ordinary


def check_reference(original: Tokenizer, reference: Tokenizer) -> None:
    """Raise unless copying from the reference can do the model good."""
    # A model knows its tokens only by their ids, so the same tokens in another order would ruin it too.
    different, ordinary = _ids_with_other_tokens(original, reference)
    if different > _MOST_CHANGED_SHARE * ordinary:
        raise MergescopeError(
            f"{reference.name} is another model's vocabulary: {different:,} of {ordinary:,} ids hold other tokens than "
            f"in {original.name}, so copying from it would ruin the model. Give the tokenizer that it was trained with."
        )
    if reference.refusal:
        raise MergescopeError(f"The reference cannot be used. {reference.refusal}")


def takes_role(original: Tokenizer, reference: Tokenizer, role: str) -> bool:
    """Return whether the reference's token for a role, such as "eos", should replace the original's.

    A GGUF or a config names it on purpose. A bare vocabulary is often that of the base model, and must not undo a
    fine-tune's own choice, such as `<|im_end|>`. So it only replaces a token that cannot be right.
    """
    if stored_gguf(reference.spec) or stored_json(reference.spec).tokenizer_config:
        return True
    own = original.spec.roles.get(role)
    if own is None or original.spec.vocabulary.kinds[own] not in (Kind.CONTROL, Kind.USER_DEFINED):
        return True
    return role in ("bos", "eos") and own in (reference.spec.roles.get(other) for other in ("bos", "eos", "unk"))
