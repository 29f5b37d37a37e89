"""Whether a tokenizer can serve as the reference for another, and in which stages the two differ."""

import numpy as np

from mergescope.analysis.diagnose.diff import diff
from mergescope.analysis.diagnose.diff.differences import Stage
from mergescope.analysis.diagnose.diff.merging.models import model_differences
from mergescope.analysis.diagnose.diff.stages.sides import comparable_sides
from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.diagnose.fix.fine_tunes import RESERVED
from mergescope.analysis.inputs import name_of
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_gguf
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Kind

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
            f"{reference.name} is another model's vocabulary, or numbers it otherwise: {different:,} of {ordinary:,} "
            f"ids hold other tokens than in {original.name}, so copying from it would ruin the model. Give the "
            "tokenizer that it was trained with."
        )
    if reference.refusal:
        raise MergescopeError(f"The reference cannot be used. {reference.refusal}")
    if appended := _appended_words(original, reference):
        raise MergescopeError(
            f"{original.name} extends {reference.name} with {counted(len(appended), 'token')}, such as "
            f"{name_of(original, appended[0])}, which no text would reach in the copy. Give the extended tokenizer."
        )


def _appended_words(original: Tokenizer, reference: Tokenizer) -> list[int]:
    """The ordinary tokens after the reference's last that the original's own model builds, and the copy's would not."""
    spec = original.spec
    ids = np.flatnonzero(spec.vocabulary.kinds == Kind.NORMAL)
    if isinstance(spec.model, Bpe) and spec.model.merges is not None:
        ids = np.intersect1d(ids, spec.model.merges[:, 2])
    elif stored_gguf(spec):
        return []  # Its last tokens keep their scores, and so stay in use.
    return [i for i in ids[ids >= reference.vocab_size].tolist() if not RESERVED.fullmatch(original.id_to_token(i))]


def differing_stages(reference: Tokenizer, tokenizer: Tokenizer) -> set[Stage]:
    """Return the stages in which a tokenizer's files depart from the reference's."""
    result = diff(reference, tokenizer)
    stages = {witness.stage for witness in result.witnesses if witness.origin == "file"}
    # Damage to single tokens or merges may show on no text that was tried.
    is_unsure = (result.failures or result.unproven) and any(model_differences(*comparable_sides(result.a, result.b)))
    if is_unsure or _ids_with_other_tokens(tokenizer, reference)[0]:
        stages.add("merge")
    return stages
