"""Whether a tokenizer can serve as the reference for another, and how much of what it says counts."""

import re

import numpy as np

from mergescope.analysis.diagnose.diff import diff
from mergescope.analysis.diagnose.diff.differences import Stage
from mergescope.analysis.diagnose.diff.merging.models import model_differences
from mergescope.analysis.diagnose.diff.stages.sides import comparable_sides
from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.inputs import name_of
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.loading import runtimes, with_runtime
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Kind

REASON = "As in the reference."

# A conversion damages a few tokens. Two models that share most of their tokens still differ in far more than this.
_MOST_CHANGED_SHARE = 0.05
# The names of the slots that base models and converters leave free. An id that has no token has no name.
_RESERVED = re.compile(r"([<\[][|｜]?(PAD|EMPTY_|dummy|unused|reserved|control_|SPECIAL_|place.?holder)\D*\d+\D{1,4})?")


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


def as_trained(reference: Tokenizer) -> Tokenizer:
    """Return the reference as its model was trained with it.

    transformers 5 orders the merges of a tokenizer.model by id, and version 4 by score, as SentencePiece does.
    """
    about = reference.spec.about
    is_unchosen = about.format == "sentencepiece" and "runtime" not in about.overrides
    if is_unchosen and isinstance(reference.spec.model, Bpe) and "transformers-4" in runtimes(reference):
        return with_runtime(reference, "transformers-4")
    return reference


def lacks_pattern(reference: Tokenizer) -> bool:
    """Return whether its files hold no split pattern. A known vocabulary's own is then the right one."""
    return reference.spec.about.format.startswith("vocab.json")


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
    return [i for i in ids[ids >= reference.vocab_size].tolist() if not _RESERVED.fullmatch(original.id_to_token(i))]


def own_added_tokens(original: Tokenizer, reference: Tokenizer) -> set[int]:
    """Return the ids of the added tokens that a fine-tune put where the reference has none, or only a reserved one."""
    vocabulary = reference.spec.vocabulary
    if reference.spec.about.format == "tiktoken":
        # A rank file holds no special tokens. Those that it opens with are only the base model's usual ones.
        slots = np.flatnonzero(vocabulary.kinds[: original.vocab_size] != Kind.NORMAL).tolist()
        return {i for i in slots if original.id_to_token(i) != reference.id_to_token(i)}
    matched = {token.id for token in reference.spec.special.tokens}
    rows = original.spec.about.embedding_rows or original.vocab_size
    # transformers also adds a token that only a config names, which is more often a slip than a choice.
    entries = stored_json(original.spec).tokenizer.get("added_tokens")
    in_file = {entry["content"] for entry in entries or ()}
    own = set()
    for token in original.spec.special.tokens:
        text = original.id_to_token(token.id)
        if token.id >= rows or (entries is not None and text not in in_file):
            continue
        id_there = reference.token_to_id(text)
        slot = reference.id_to_token(token.id) if token.id < reference.vocab_size else ""
        is_damaged_name = slot and slot in text
        is_new = id_there is None and _RESERVED.fullmatch(slot) and not (is_damaged_name or _RESERVED.fullmatch(text))
        # SentencePiece never looks for a control symbol in a text, but a model's folder or GGUF rightly does.
        is_symbol = id_there == token.id and vocabulary.kinds[token.id] in (Kind.CONTROL, Kind.UNKNOWN)
        if is_new or (is_symbol and token.id not in matched):
            own.add(token.id)
    return own


def takes_role(original: Tokenizer, reference: Tokenizer, role: str) -> bool:
    """Return whether the reference's token for a role, such as "eos", should replace the original's.

    A GGUF or a config names it on purpose. A bare vocabulary is often that of the base model, and must not undo a
    fine-tune's own choice, such as `<|im_end|>`. So it only replaces a token that cannot be right.
    """
    own = original.spec.roles.get(role)
    if own in own_added_tokens(original, reference) and reference.token_to_id(original.id_to_token(own)) is None:
        return False  # The reference does not know the fine-tune's token, and so cannot have chosen against it.
    if stored_gguf(reference.spec) or stored_json(reference.spec).tokenizer_config:
        return True
    if own is None or original.spec.vocabulary.kinds[own] not in (Kind.CONTROL, Kind.USER_DEFINED):
        return True
    return role in ("bos", "eos") and own in (reference.spec.roles.get(other) for other in ("bos", "eos", "unk"))


def differing_stages(reference: Tokenizer, tokenizer: Tokenizer) -> set[Stage]:
    """Return the stages in which a tokenizer's files depart from the reference's."""
    result = diff(reference, tokenizer)
    stages = {witness.stage for witness in result.witnesses if witness.origin == "file"}
    # Damage to single tokens or merges may show on no text that was tried.
    is_unsure = (result.failures or result.unproven) and any(model_differences(*comparable_sides(result.a, result.b)))
    if is_unsure or _ids_with_other_tokens(tokenizer, reference)[0]:
        stages.add("merge")
    return stages
