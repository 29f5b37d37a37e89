"""Takes a model folder's settings from a reference. Those that already behave like the reference's are kept."""

from mergescope.analysis.diagnose.check.edits import REMOVED, SetJson
from mergescope.analysis.diagnose.check.stop_ids import configured_ids, ids_in, stop_file, stop_ids
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.diff import diff
from mergescope.analysis.diagnose.fix.bare_references import is_bare_list
from mergescope.analysis.diagnose.fix.fine_tunes import (
    has_own_ends,
    has_own_template,
    is_tuned_for_chat,
    own_added_tokens,
    own_words,
    takes_role,
)
from mergescope.analysis.diagnose.fix.folder_draft import FolderDraft, model_files
from mergescope.analysis.diagnose.fix.folder_stages import copy_stages
from mergescope.analysis.diagnose.fix.reference import REASON, differing_stages
from mergescope.formats.files import read_json, read_text
from mergescope.formats.stored import stored_gguf, stored_json, writes_audio
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer

_VOCABULARY_FILES = ("vocab.json", "merges.txt", "vocab.txt")
_OTHER_ROLES = ("pad", "unk", "mask", "cls", "sep")
# The settings of tokenizer_config.json that change ids.
_ID_SETTINGS = (
    *("tokenizer_class", "add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "from_slow"),
    *("do_lower_case", "strip_accents", "keep_accents", "tokenize_chinese_chars", "do_basic_tokenize"),
    *("remove_space", "split_by_punct", "split_special_tokens"),
)


def copy_to_folder(draft: FolderDraft, reference: Tokenizer) -> None:
    """Change a draft so that it tokenizes, chats and stops as the reference does."""
    if TOKENIZER_JSON in draft.sources:
        copy_stages(draft, reference)
    if len(draft.sources) == 1:  # A lone tokenizer.json has no place for the rest.
        return
    _copy_vocabulary_files(draft, reference)
    has_own_chat = has_own_template(draft.original, reference)
    keeps_ends = has_own_ends(draft.original, reference)
    _copy_settings(draft, reference, has_own_chat, keeps_ends)
    if not has_own_chat:
        _copy_template(draft, reference)
    _copy_roles(draft, reference, keeps_ends)
    _restore_other_roles(draft, reference, keeps_ends)
    keeps_stops = keeps_ends or is_tuned_for_chat(draft.original, reference)
    if not keeps_stops and not writes_audio(stored_json(draft.original.spec).config):
        _copy_stop_ids(draft, reference)


def _copy_vocabulary_files(draft: FolderDraft, reference: Tokenizer) -> None:
    """Slow tokenizers read these in place of tokenizer.json, and some folders have nothing else."""
    theirs = model_files(reference)
    names = [name for name in _VOCABULARY_FILES if name in draft.sources and name in theirs]
    wanted = {name: read_json(theirs[name]) if name.endswith(".json") else read_text(theirs[name]) for name in names}
    if all(draft.get(name) == content for name, content in wanted.items()) or own_words(draft.original, reference):
        return
    has_more_tokens = draft.original.vocab_size > reference.vocab_size
    renames_slots = any(token_id < reference.vocab_size for token_id in own_added_tokens(draft.original, reference))
    if not (has_more_tokens or renames_slots) and "merge" in differing_stages(reference, draft.original):
        for name, content in wanted.items():
            draft.set(name, (), content, REASON)


def _copy_settings(draft: FolderDraft, reference: Tokenizer, has_own_chat: bool, keeps_ends: bool) -> None:
    config = stored_json(reference.spec).tokenizer_config
    own = {key: value for key in _ID_SETTINGS if (value := draft.get(TOKENIZER_CONFIG, key)) is not None}
    if config:
        wanted = {key: config[key] for key in _ID_SETTINGS if key in config}
        has_same_class = stored_json(draft.original.spec).tokenizer_class == stored_json(reference.spec).tokenizer_class
        if has_same_class and "tokenizer_class" not in own:
            wanted.pop("tokenizer_class", None)  # The model's type leads to it already.
        if _needs_own_class(draft.original) and stored_json(reference.spec).tokenizer_class == "BertTokenizer":
            wanted.pop("tokenizer_class", None)
    else:
        wanted = {key: value for key, value in _implied_settings(draft, reference).items() if key in own}
    # Whether BOS is added goes with the template, and only some classes can add it.
    kept = ["tokenizer_class", "add_bos_token"] if has_own_chat else []
    if keeps_ends:
        kept = ["tokenizer_class", "add_bos_token", "add_eos_token"]
    for key in kept:
        wanted.pop(key, None)
        own.pop(key, None)
    for key, value in wanted.items():
        draft.set(TOKENIZER_CONFIG, (key,), value, REASON)
    extra = sorted(own.keys() - wanted.keys() - {"tokenizer_class"})
    if config and extra:
        _remove_harmful_settings(draft, reference, extra)


def _needs_own_class(original: Tokenizer) -> bool:
    """DistilBERT has BERT's vocabulary, but fails on the `token_type_ids` that BERT's class returns."""
    stored = stored_json(original.spec)
    return stored.config.get("model_type") == "distilbert" and stored.tokenizer_class == "DistilBertTokenizer"


def _implied_settings(draft: FolderDraft, reference: Tokenizer) -> dict[str, bool]:
    """What a reference that has no config says by its own file."""
    spec = reference.spec
    if is_bare_list(reference):
        return {}
    settings = {"add_prefix_space": has_dummy_space(spec)}
    is_json = spec.about.format == TOKENIZER_JSON
    own_steps = stored_json(draft.original.spec).tokenizer.get("pre_tokenizer")
    if is_json and own_steps == draft.get(TOKENIZER_JSON, "pre_tokenizer"):
        settings = {}  # The file was right, so its config may well be.
    # A tokenizer.json that adds nothing may leave BOS to its config, as DeepSeek's does.
    if stored_gguf(spec) or (is_json and (spec.wrap.before or spec.wrap.after)):
        settings |= {"add_bos_token": bool(spec.wrap.before), "add_eos_token": bool(spec.wrap.after)}
    return settings


def _remove_harmful_settings(draft: FolderDraft, reference: Tokenizer, keys: list[str]) -> None:
    """Try the copy without each setting, and put it back unless fewer stages then differ from the reference."""
    copy = draft.tokenizer()
    if diff(reference, copy).verdict != "differs":
        return
    stages = differing_stages(reference, copy)
    for key in keys:
        value = draft.get(TOKENIZER_CONFIG, key)
        draft.set(TOKENIZER_CONFIG, (key,), REMOVED, "The reference has no such setting.")
        remaining = differing_stages(reference, draft.tokenizer())
        if remaining < stages:
            stages = remaining
        else:
            draft.set(TOKENIZER_CONFIG, (key,), value, REASON)


def _copy_stop_ids(draft: FolderDraft, reference: Tokenizer) -> None:
    wanted = ids_in(stored_json(reference.spec).generation_config, "eos")
    stored = stored_json(draft.original.spec)
    configured = configured_ids(stored, "eos")
    own_ids = own_added_tokens(draft.original, reference).intersection(configured.ids if configured else ())
    ids = list(dict.fromkeys([*wanted, *sorted(own_ids)]))
    if wanted and frozenset(ids) != stop_ids(draft.original).get("transformers"):
        draft.apply(SetJson(stop_file(stored), ("eos_token_id",), ids if len(ids) > 1 else ids[0], REASON))
    # Converters and MLX take EOS from config.json, though generation_config.json overrules it in transformers.
    wanted_there = stored_json(reference.spec).config.get("eos_token_id")
    own_there = ids_in(stored.config, "eos")
    if wanted and wanted_there is not None and own_there and set(own_there).isdisjoint(ids):
        draft.apply(SetJson("config.json", ("eos_token_id",), wanted_there, REASON))


def _copy_roles(draft: FolderDraft, reference: Tokenizer, keeps_ends: bool) -> None:
    subject = Subject(draft.original)
    for role in ("bos", "eos"):
        wanted = reference.spec.roles.get(role)
        own = draft.original.spec.roles.get(role)
        is_named = f"{role}_token" in subject.json.tokenizer_config and own is not None
        if wanted is None or wanted == own or wanted >= draft.original.vocab_size:
            continue
        # An embedder's caller may append `eos_token` by itself.
        if keeps_ends and (role == "eos" or own in draft.original.spec.wrap.before):
            continue
        if is_named and takes_role(draft.original, reference, role):
            for edit in subject.role_edits(role, wanted, REASON):
                draft.apply(edit._replace(value=reference.id_to_token(wanted)))


def _restore_other_roles(draft: FolderDraft, reference: Tokenizer, keeps_ends: bool) -> None:
    """A fine-tune may choose its own PAD. But a token that has another job in the reference is a mix-up."""
    subject = Subject(draft.original)
    roles = reference.spec.roles
    for role in _OTHER_ROLES:
        own = draft.original.spec.roles.get(role)
        wanted = roles.get(role)
        is_named = f"{role}_token" in subject.json.tokenizer_config
        if not is_named or wanted is None or wanted >= draft.original.vocab_size or own == wanted:
            continue
        if own in roles.values() and not (role == "pad" and _keeps_pad(subject, wanted, keeps_ends)):
            for edit in subject.role_edits(role, wanted, REASON):
                draft.apply(edit)


def _keeps_pad(subject: Subject, wanted: int, keeps_ends: bool) -> bool:
    """A language model is often padded with EOS on purpose. A classifier needs the PAD that its config has."""
    configured = ids_in(subject.model_config, "pad")
    if subject.continues_text or subject.spec.roles.get("pad") in configured:
        return True
    return keeps_ends and wanted not in configured


def _copy_template(draft: FolderDraft, reference: Tokenizer) -> None:
    template = reference.spec.about.chat_templates.get("default")
    if template is None or template == draft.original.spec.about.chat_templates.get("default"):
        return
    in_config = draft.get(TOKENIZER_CONFIG, "chat_template")
    if isinstance(in_config, str):
        draft.set(TOKENIZER_CONFIG, ("chat_template",), template, REASON)
    if "chat_template.jinja" in draft.sources or not isinstance(in_config, str):
        draft.set("chat_template.jinja", (), template, REASON)
