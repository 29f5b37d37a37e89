"""Takes a model folder's settings from a reference. Those that already behave like the reference's are kept."""

from typing import Any

import orjson

from mergescope.analysis.convert import convert
from mergescope.analysis.diagnose.check.edits import SetJson
from mergescope.analysis.diagnose.check.stop_ids import configured_ids, ids_in, stop_file, stop_ids
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.diff import diff
from mergescope.analysis.diagnose.fix.folder_draft import FolderDraft, model_files
from mergescope.analysis.diagnose.fix.reference import REASON, own_added_tokens, takes_role
from mergescope.analysis.diagnose.mistakes.ends import leaves_ends_to_caller
from mergescope.formats.files import read_json
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer

_STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
# The settings of tokenizer_config.json that change ids.
_ID_SETTINGS = ("tokenizer_class", "add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "do_lower_case")


def copy_to_folder(draft: FolderDraft, reference: Tokenizer) -> None:
    """Change a draft so that it tokenizes, chats and stops as the reference does."""
    if TOKENIZER_JSON in draft.sources:
        _copy_stages(draft, reference)
    if len(draft.sources) == 1:  # A lone tokenizer.json has no place for the rest.
        return
    config = stored_json(reference.spec).tokenizer_config
    for key in _ID_SETTINGS:
        if key in config:
            draft.set(TOKENIZER_CONFIG, (key,), config[key], REASON)
    _copy_roles(draft, reference)
    _copy_template(draft, reference)
    _copy_stop_ids(draft, reference)


def _copy_stages(draft: FolderDraft, reference: Tokenizer) -> None:
    if reference.spec.about.format == TOKENIZER_JSON:
        document = read_json(model_files(reference)[TOKENIZER_JSON])
    elif draft.original.refusal or diff(reference, draft.original).verdict != "same":
        document = orjson.loads(next(iter(convert(reference, "json").files.values())))
    else:
        return
    # A bare SentencePiece or tiktoken file does not say whether to add BOS.
    is_silent = leaves_ends_to_caller(reference.spec)
    kept = _kept_added_tokens(draft, reference)
    _rename_reserved(document["model"], kept, reference)
    for stage in _STAGES:
        if stage != "post_processor" or not is_silent:
            draft.set(TOKENIZER_JSON, (stage,), document.get(stage), REASON)
    texts = {entry["content"] for entry in kept}
    ids = {entry["id"] for entry in kept}
    taken = [entry for entry in document.get("added_tokens") or [] if entry.get("id") not in ids]
    added = [entry for entry in taken if entry["content"] not in texts] + kept
    if kept:  # tokenizers numbers them in the order of the list.
        added.sort(key=lambda entry: reference.token_to_id(entry["content"]) or entry["id"])
    draft.set(TOKENIZER_JSON, ("added_tokens",), added, REASON)
    _list_in_configs(draft, added)


def _kept_added_tokens(draft: FolderDraft, reference: Tokenizer) -> list[dict[str, Any]]:
    """The entries of `added_tokens` that are a fine-tune's own."""
    own_ids = own_added_tokens(draft.original, reference)
    kept = []
    for entry in draft.get(TOKENIZER_JSON, "added_tokens") or []:
        token_id = draft.original.token_to_id(entry["content"])
        is_appended = (token_id or 0) >= reference.vocab_size and reference.token_to_id(entry["content"]) is None
        if is_appended or token_id in own_ids:
            kept.append(entry | {"id": token_id})
    return kept


def _rename_reserved(model: dict[str, Any], kept: list[dict[str, Any]], reference: Tokenizer) -> None:
    """An added token has the id that the model's vocabulary gives its text, so its slot there must have that text."""
    vocabulary = model["vocab"]
    for entry in kept:
        if isinstance(vocabulary, list) and entry["id"] < len(vocabulary):
            vocabulary[entry["id"]][0] = entry["content"]
        elif entry["id"] < reference.vocab_size and reference.id_to_token(entry["id"]) in vocabulary:
            vocabulary[entry["content"]] = vocabulary.pop(reference.id_to_token(entry["id"]))


def _copy_stop_ids(draft: FolderDraft, reference: Tokenizer) -> None:
    wanted = ids_in(stored_json(reference.spec).generation_config, "eos")
    stored = stored_json(draft.original.spec)
    configured = configured_ids(stored, "eos")
    own_ids = own_added_tokens(draft.original, reference).intersection(configured.ids if configured else ())
    ids = list(dict.fromkeys([*wanted, *sorted(own_ids)]))
    if wanted and frozenset(ids) != stop_ids(draft.original).get("transformers"):
        draft.apply(SetJson(stop_file(stored), ("eos_token_id",), ids if len(ids) > 1 else ids[0], REASON))


def _list_in_configs(draft: FolderDraft, added: list[dict[str, Any]]) -> None:
    """The configs that list the added tokens too must agree with tokenizer.json."""
    reason = f"As in {TOKENIZER_JSON}."
    if draft.get(TOKENIZER_CONFIG, "added_tokens_decoder"):
        by_id = {str(entry["id"]): {key: value for key, value in entry.items() if key != "id"} for entry in added}
        draft.set(TOKENIZER_CONFIG, ("added_tokens_decoder",), by_id, reason)
    if listed := draft.get("added_tokens.json"):
        ids = {entry["content"]: entry["id"] for entry in added if entry["content"] in listed}
        draft.set("added_tokens.json", (), ids, reason)


def _copy_roles(draft: FolderDraft, reference: Tokenizer) -> None:
    subject = Subject(draft.original)
    for role in ("bos", "eos"):
        wanted = reference.spec.roles.get(role)
        own = draft.original.spec.roles.get(role)
        is_named = f"{role}_token" in subject.json.tokenizer_config and own is not None
        if wanted is None or wanted == own or wanted >= draft.original.vocab_size:
            continue
        if is_named and takes_role(draft.original, reference, role):
            for edit in subject.role_edits(role, wanted, REASON):
                draft.apply(edit._replace(value=reference.id_to_token(wanted)))


def _copy_template(draft: FolderDraft, reference: Tokenizer) -> None:
    template = reference.spec.about.chat_templates.get("default")
    if template is None or template == draft.original.spec.about.chat_templates.get("default"):
        return
    in_config = draft.get(TOKENIZER_CONFIG, "chat_template")
    if isinstance(in_config, str):
        draft.set(TOKENIZER_CONFIG, ("chat_template",), template, REASON)
    if "chat_template.jinja" in draft.sources or not isinstance(in_config, str):
        draft.set("chat_template.jinja", (), template, REASON)
