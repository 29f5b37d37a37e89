"""What a fine-tune has changed on purpose. Its base model, as the reference, must not undo that."""

import re

import numpy as np

from mergescope.analysis.diagnose.check.faults.special.turn_end import turn_end
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import looks_like_marker
from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.diagnose.fix.bare_references import is_bare_list
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind

# The names of the slots that base models and converters leave free. An id that has no token has no name.
_FREE_NAMES = "PAD|EMPTY_|dummy|unused|reserved|control_|SPECIAL_|extra_|place.?holder"
RESERVED = re.compile(rf"([<\[][|｜]?({_FREE_NAMES})\D*\d+\D{{1,4}})?")


def own_added_tokens(original: Tokenizer, reference: Tokenizer) -> set[int]:
    """Return the ids of the original's added tokens that the reference says nothing against."""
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
        if reference.token_to_id(text) == token.id:
            is_own = token.id not in matched and _may_become_added(reference, token.id)
        else:
            is_own = _took_a_slot(original, reference, token.id, token.id in matched)
        if is_own:
            own.add(token.id)
    return own


def _may_become_added(reference: Tokenizer, token_id: int) -> bool:
    """Whether a model may look for this token in a text, though the reference does not."""
    kind = reference.spec.vocabulary.kinds[token_id]
    # SentencePiece never looks for a control symbol in a text, but a model's folder or GGUF rightly does.
    is_symbol = kind in (Kind.CONTROL, Kind.UNKNOWN)
    is_used_slot = kind == Kind.NORMAL and _is_free(reference, token_id)
    return is_symbol or is_used_slot or is_bare_list(reference)


def _took_a_slot(original: Tokenizer, reference: Tokenizer, token_id: int, is_added_there: bool) -> bool:
    """Whether the original gave a new name to an id that the reference leaves free, or to a marker without a job."""
    text = original.id_to_token(token_id)
    if not _is_new_name(text, reference, token_id):
        return False
    if _is_free(reference, token_id):
        return True
    return is_added_there and looks_like_marker(text) and _is_spare(original, reference, token_id)


def own_words(original: Tokenizer, reference: Tokenizer) -> set[int]:
    """Return the ids of ordinary tokens that took reserved slots, as a new word takes BERT's `[unused1]`."""
    ours = original.spec.vocabulary
    theirs = reference.spec.vocabulary
    is_other = ~equal_at_each_id(ours.spellings, theirs.spellings) & ~equal_at_each_id(ours.contents, theirs.contents)
    ids = np.flatnonzero(is_other & (ours.kinds[: len(is_other)] == Kind.NORMAL)).tolist()
    return {i for i in ids if _is_free(reference, i) and _is_new_name(original.id_to_token(i), reference, i)}


def _is_free(reference: Tokenizer, token_id: int) -> bool:
    return token_id >= reference.vocab_size or bool(RESERVED.fullmatch(reference.id_to_token(token_id)))


def _is_new_name(text: str, reference: Tokenizer, token_id: int) -> bool:
    """A converter's placeholder is none, and nor is the old name with something stuck to it."""
    old = reference.id_to_token(token_id) if token_id < reference.vocab_size else ""
    return reference.token_to_id(text) is None and not RESERVED.fullmatch(text) and not (old and old in text)


def _is_spare(original: Tokenizer, reference: Tokenizer, token_id: int) -> bool:
    """Whether the fine-tune could take the reference's token. Only a template, of either model, can show that."""
    if is_written(original, token_id):
        return True  # Damage to a token does not rewrite the template to match.
    spec = reference.spec
    has_role = token_id in (*spec.roles.values(), *spec.about.stop_ids, *spec.wrap.before, *spec.wrap.after)
    return bool(spec.about.chat_templates) and not has_role and not is_written(reference, token_id)


def is_written(tokenizer: Tokenizer, token_id: int) -> bool:
    """Return whether a token's text stands in one of the chat templates."""
    return any(tokenizer.id_to_token(token_id) in source for source in tokenizer.spec.about.chat_templates.values())


def has_own_template(original: Tokenizer, reference: Tokenizer) -> bool:
    """Return whether the original's template writes a marker that the reference lacks, or does not stop at."""
    if _stops_only_in_original(original, reference):
        return True
    own = own_added_tokens(original, reference)
    return any(is_written(original, i) and reference.token_to_id(original.id_to_token(i)) is None for i in own)


def _stops_only_in_original(original: Tokenizer, reference: Tokenizer) -> bool:
    """Qwen's base models have a template, but only its chat models stop at the token that ends a turn there."""
    stops = set(reference.spec.about.stop_ids)
    if not stops or stops >= set(original.spec.about.stop_ids) or not reference.spec.about.chat_templates:
        return False
    ends = [turn_end(Subject(each)) for each in (original, reference)]
    own, wanted = (end.terminator if end else None for end in ends)
    return own == wanted and own in original.spec.about.stop_ids and own not in stops


def is_tuned_for_chat(original: Tokenizer, reference: Tokenizer) -> bool:
    """Return whether the original has a chat format that the reference lacks, and so its own BOS and stop tokens."""
    is_base = original.spec.about.chat_templates and not reference.spec.about.chat_templates
    return bool(is_base) or has_own_template(original, reference)


def has_own_ends(original: Tokenizer, reference: Tokenizer) -> bool:
    """Return whether an embedder or a classifier was made of the reference, with what it chose to put around a text."""
    subject = Subject(original)
    reads_only = subject.writes_no_text or (bool(subject.model_classes) and not subject.may_generate)
    base = Subject(reference)
    if base.model_classes and base.model_classes == subject.model_classes and not subject.writes_no_text:
        return False  # It is the same kind of model, whatever files it has lost.
    if base.architecture:
        return reads_only and base.continues_text
    # Files without a model's config may be the embedder's own. But then they would not lack its last token.
    return reads_only and bool(original.spec.wrap.after) and not reference.spec.wrap.after


def takes_role(original: Tokenizer, reference: Tokenizer, role: str) -> bool:
    """Return whether the reference's token for a role, such as "eos", should replace the original's.

    A GGUF or a config names it on purpose. But a base model or a bare vocabulary must not undo a fine-tune's own
    choice, such as `<|im_end|>`. So that only replaces a token that cannot be right.
    """
    own = original.spec.roles.get(role)
    if own in own_added_tokens(original, reference) and reference.token_to_id(original.id_to_token(own)) is None:
        return False  # The reference does not know the fine-tune's token, and so cannot have chosen against it.
    stored = stored_json(reference.spec)
    is_named = stored_gguf(reference.spec) or f"{role}_token" in {*stored.tokenizer_config, *stored.special_tokens_map}
    if is_named and not is_tuned_for_chat(original, reference):
        return True
    if own is None or not _may_be_special(original, own):
        return True
    return role in ("bos", "eos") and own in (reference.spec.roles.get(other) for other in ("bos", "eos", "unk"))


def _may_be_special(tokenizer: Tokenizer, token_id: int) -> bool:
    """A marker may have been typed as a normal token, which is repaired by itself."""
    kind = tokenizer.spec.vocabulary.kinds[token_id]
    is_marker = kind == Kind.NORMAL and looks_like_marker(tokenizer.id_to_token(token_id))
    return is_marker or kind in (Kind.CONTROL, Kind.USER_DEFINED)
