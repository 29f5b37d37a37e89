"""Takes the parts of a folder's tokenizer.json from a reference, as far as that one's format can hold them."""

import unicodedata
from typing import Any

import orjson

from mergescope.analysis.convert.conversion import nearest_copy
from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.faults.text.decoding import lacking_step
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.diff.behaviour.batching import join_pairs_otherwise
from mergescope.analysis.diagnose.diff.differences import Stage
from mergescope.analysis.diagnose.diff.stages.added import retyped_on_loading
from mergescope.analysis.diagnose.fix.bare_references import is_bare_list, lacks_pattern
from mergescope.analysis.diagnose.fix.fine_tunes import has_own_ends, has_own_template, own_added_tokens, own_words
from mergescope.analysis.diagnose.fix.folder_draft import FolderDraft, model_files
from mergescope.analysis.diagnose.fix.reference import REASON, differing_stages
from mergescope.analysis.diagnose.mistakes.ends import leaves_ends_to_caller
from mergescope.analysis.diagnose.search import disagreement
from mergescope.analysis.inputs import ids_of
from mergescope.analysis.vocabulary import PLACEHOLDER
from mergescope.errors import MergescopeError
from mergescope.formats.files import read_json
from mergescope.formats.stored import stored_gguf
from mergescope.formats.writing import is_byte_level
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import LongestMatch, UnicodeForm

_Entry = dict[str, Any]  # Of `added_tokens`.

# A Unicode normalizer leaves the first text alone. The second also shows one, and how runs of spaces are treated.
_PLAIN_ENGLISH = "Hello, world! It's 12345 (or so).\nThe End"
_USUAL_TEXT = "Hello, world!  It's 12345 (or so).\nThe café is ﬁne…"
_PAIRS_GUESSED = "As in the reference. If that does not say how two texts are joined, they are as usual for such ends."
_KEYS = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder", "added_tokens")
_EARLY_KEYS = {"normalizer", "pre_tokenizer"}
_KEYS_OF_STAGE: dict[Stage, tuple[str, ...]] = {
    "special": ("added_tokens",),
    "normalize": ("normalizer", "pre_tokenizer"),
    "split": ("pre_tokenizer",),
    "merge": ("model", "added_tokens"),
    "wrap": ("post_processor",),
}


def copy_stages(draft: FolderDraft, reference: Tokenizer) -> None:
    """Take every part of another tokenizer.json. Of any other format, take only the parts that differ."""
    if reference.spec.about.format == TOKENIZER_JSON:
        document = read_json(model_files(reference)[TOKENIZER_JSON])
        keys = set(_KEYS)
    elif keys := _differing_keys(draft.original, reference):
        files, _ = nearest_copy(reference, "json")
        document = orjson.loads(files[TOKENIZER_JSON])
        document["added_tokens"] = _stated_added_tokens(draft, reference, document.get("added_tokens") or [])
        _drop_fillers(document["model"]["vocab"], reference)
    else:
        return
    kept = _kept_added_tokens(draft, reference)
    names = {i: draft.original.id_to_token(i) for i in own_words(draft.original, reference)}
    _rename_reserved(document["model"], names | {entry["id"]: entry["content"] for entry in kept}, reference)
    texts = {entry["content"] for entry in kept}
    ids = {entry["id"] for entry in kept}
    taken = [entry for entry in document.get("added_tokens") or [] if entry.get("id") not in ids]
    added = [entry for entry in taken if entry["content"] not in texts] + kept
    if kept:  # tokenizers numbers them in the order of the list.
        added.sort(key=lambda entry: reference.token_to_id(entry["content"]) or entry["id"])
    if "added_tokens" in keys and any(draft.original.token_to_id(entry["content"]) != entry["id"] for entry in added):
        keys.add("model")  # Its vocabulary may hold their texts too.
    document["added_tokens"] = added
    if has_own_template(draft.original, reference) or has_own_ends(draft.original, reference):
        keys.discard("post_processor")  # Whether BOS is added goes with the template, or with the model's task.
    _take(draft, reference, document, keys - _EARLY_KEYS)
    if keys & _EARLY_KEYS and not ("model" in keys and _model_was_enough(draft, reference)):
        _take(draft, reference, document, keys & _EARLY_KEYS)
    if "added_tokens" in keys:
        _list_in_configs(draft, added)


def _take(draft: FolderDraft, reference: Tokenizer, document: dict[str, Any], keys: set[str]) -> None:
    for key in _KEYS:
        if key in keys:
            is_guessed = key == "post_processor" and reference.spec.about.format != TOKENIZER_JSON
            draft.set(TOKENIZER_JSON, (key,), document.get(key), _PAIRS_GUESSED if is_guessed else REASON)


def _differing_keys(original: Tokenizer, reference: Tokenizer) -> set[str]:
    """The parts of tokenizer.json to take from a reference in another format, which holds less than the folder."""
    subject = Subject(original)
    stages = set(_KEYS_OF_STAGE)
    if not original.refusal:
        stages = differing_stages(reference, _as_format_of(original, reference))
    if is_bare_list(reference) and not original.refusal:
        stages &= {"merge"}
    if leaves_ends_to_caller(reference.spec):
        stages.discard("wrap")
    if lacks_pattern(reference) and subject.family:
        stages.discard("split")
    if isinstance(original.spec.model, LongestMatch) and stored_gguf(reference.spec):
        stages &= {"wrap"}  # A GGUF spells WordPiece's tokens with `▁` and not `##`, so its other stages do not fit.
    if _encodes_alike(original, reference):
        stages -= {"normalize", "split"}
    keys = {key for stage in stages for key in _KEYS_OF_STAGE[stage]}
    if "pre_tokenizer" in keys and (original.refusal or not is_byte_level(reference.spec)):
        keys |= {"normalizer", "decoder"}  # Any of the three may turn spaces into `▁`, or back.
    elif all(isinstance(step, UnicodeForm) for step in original.spec.normalize):
        keys.discard("normalizer")  # No other format of a byte-level vocabulary could say NFC.
    if any(lacking_step(subject)):
        keys.add("decoder")
    if join_pairs_otherwise(original, reference):
        keys.add("post_processor")
    return keys


def _encodes_alike(tokenizer: Tokenizer, reference: Tokenizer) -> bool:
    """Programs run a SentencePiece or WordPiece vocabulary in slightly different ways. That is no damage."""
    return not is_byte_level(reference.spec) and ids_of(tokenizer, _USUAL_TEXT) == ids_of(reference, _USUAL_TEXT)


def _model_was_enough(draft: FolderDraft, reference: Tokenizer) -> bool:
    """A damaged model changes the ids too, so the stages before it can be judged only once it is repaired."""
    if reference.spec.about.format == TOKENIZER_JSON or is_byte_level(reference.spec):
        return False
    try:
        return _encodes_alike(draft.tokenizer(), reference)
    except MergescopeError:
        return False


def _as_format_of(original: Tokenizer, reference: Tokenizer) -> Tokenizer:
    """What a GGUF or a rank file cannot hold, such as NFC or `lstrip`, must not count as a difference from one.

    A step that changes even plain English is no such detail, since a model with it could not have been converted.
    """
    if reference.spec.about.format not in ("gguf", "tiktoken"):
        return original
    try:
        _, converted = nearest_copy(original, "gguf")
    except MergescopeError:
        return original
    texts = [_PLAIN_ENGLISH]
    if is_byte_level(original.spec):  # Converting would put the nearest `pre` in the place of a damaged pattern.
        texts += filter(str.isascii, probes.short_texts())
        texts += [text for text in probes.ORDINARY if unicodedata.is_normalized("NFKC", text)]
    return original if disagreement(converted, original)(texts).any() else converted


def _drop_fillers(vocabulary: dict[str, int] | list[Any], reference: Tokenizer) -> None:
    """A GGUF ends with tokens such as `[PAD151669]` for the embedding's spare rows, which a folder leaves free."""
    for token_id in reversed(range(min(len(vocabulary), reference.vocab_size))):
        text = reference.id_to_token(token_id)
        if not PLACEHOLDER.fullmatch(text):
            return
        if isinstance(vocabulary, list):
            del vocabulary[token_id]
        else:
            vocabulary.pop(text, None)


def _stated_added_tokens(draft: FolderDraft, reference: Tokenizer, entries: list[_Entry]) -> list[_Entry]:
    """Of the added tokens of a reference in another format, those that its file states. It states no flags."""
    own = {(entry.get("id"), entry["content"]): entry for entry in draft.get(TOKENIZER_JSON, "added_tokens") or []}
    unstated = retyped_on_loading(reference.spec)
    stated = []
    for entry in entries:
        if known := own.get((entry["id"], entry["content"])):
            stated.append(known)
        elif entry["id"] not in unstated and reference.spec.about.format != "tiktoken":
            stated.append(entry)
    return stated


def _kept_added_tokens(draft: FolderDraft, reference: Tokenizer) -> list[_Entry]:
    """The entries of `added_tokens` that are a fine-tune's own."""
    own_ids = own_added_tokens(draft.original, reference)
    kept = []
    for entry in draft.get(TOKENIZER_JSON, "added_tokens") or []:
        token_id = draft.original.token_to_id(entry["content"])
        is_appended = (token_id or 0) >= reference.vocab_size and reference.token_to_id(entry["content"]) is None
        if is_appended or token_id in own_ids:
            kept.append(entry | {"id": token_id})
    return kept


def _rename_reserved(model: dict[str, Any], names: dict[int, str], reference: Tokenizer) -> None:
    """Give a fine-tune's tokens their slots. Even an added one takes its id from the model's vocabulary."""
    vocabulary = model["vocab"]
    for token_id, name in names.items():
        if isinstance(vocabulary, list) and token_id < len(vocabulary):
            vocabulary[token_id][0] = name
        elif token_id < reference.vocab_size and reference.id_to_token(token_id) in vocabulary:
            vocabulary[name] = vocabulary.pop(reference.id_to_token(token_id))


def _list_in_configs(draft: FolderDraft, added: list[_Entry]) -> None:
    """The configs that list the added tokens too must agree with tokenizer.json."""
    reason = f"As in {TOKENIZER_JSON}."
    if draft.get(TOKENIZER_CONFIG, "added_tokens_decoder"):
        by_id = {str(entry["id"]): {key: value for key, value in entry.items() if key != "id"} for entry in added}
        draft.set(TOKENIZER_CONFIG, ("added_tokens_decoder",), by_id, reason)
    if listed := draft.get("added_tokens.json"):
        ids = {entry["content"]: entry["id"] for entry in added if entry["content"] in listed}
        draft.set("added_tokens.json", (), ids, reason)
