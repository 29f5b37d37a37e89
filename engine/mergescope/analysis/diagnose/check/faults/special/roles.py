"""A role, such as PAD or an image's placeholder, that is given to the wrong token, to two tokens, or to none."""

import re
from collections.abc import Iterator

from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.faults.files.embedding import lacks_tokens
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.stop_ids import configured_ids, ids_in, model_configs
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENS_MAP, Subject
from mergescope.analysis.inputs import name_of
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.tokens import ROLE_KEYS
from mergescope.formats.stored import JsonObject, token_text
from mergescope.report.prose import listed, quoted

_ROLE_KEY = re.compile(r"(\w+?)_token(_id|_index)?")
_MAIN_ROLES = ("bos", "eos", "pad")
# BOS is often given the id of EOS on purpose, and PAD that of any special token.
_UNFIT_ROLES = {"bos": ("unk",), "eos": ("unk", "bos"), "pad": ()}
# These are always special tokens. Other keys may hold ids of another vocabulary, such as that of an audio codec.
_MARKER_ROLE = re.compile(r"(image|video|vision|fim)(_\w+)?|audio|prefix|suffix|middle|mask|no_timestamps")
_OTHER_WORDS = {"image": "img", "start": "begin", "pre": "begin", "suf": "hole", "mid": "end"}
# RoBERTa and its relatives count positions from PAD's id, and for speech models it is CTC's blank.
_RELYING_ON_PAD = ("roberta", "xlm-roberta", "camembert", "longformer", "wav2vec2", "hubert", "wavlm")


def conflicting_roles(subject: Subject) -> Iterator[Finding]:
    for role in _MAIN_ROLES:
        yield from _two_names(subject, role)
        yield from _model_against_tokenizer(subject, role)
    yield from _two_decoder_starts(subject)
    if subject.classifies_by_last_token:
        yield from _pad_of_a_classifier(subject)


def _named(settings: JsonObject, role: str) -> object:
    return token_text(settings.get(f"{role}_token"))


def _two_names(subject: Subject, role: str) -> Iterator[Finding]:
    in_config = _named(subject.json.tokenizer_config, role)
    in_map = _named(subject.json.special_tokens_map, role)
    if not (isinstance(in_config, str) and isinstance(in_map, str)) or in_config == in_map:
        return
    winner = TOKENS_MAP if subject.json.reads_older_configs else TOKENIZER_CONFIG
    yield Finding(
        "id-conflict",
        "warning",
        f"The tokenizer's configs disagree on {role.upper()}",
        f"`{role}_token` is {quoted(in_config)} in {TOKENIZER_CONFIG}, and {quoted(in_map)} in {TOKENS_MAP}. "
        f"transformers goes by {winner} here, so editing the other has no effect. Other programs read the other.",
        "Make both name the token that the model was trained with.",
        {"role": role, "texts": [in_config, in_map]},
    )


def _two_decoder_starts(subject: Subject) -> Iterator[Finding]:
    """Training shifts the labels by config.json's id, and `generate` starts from generation_config.json's."""
    generating, training = (ids_in(settings, "decoder_start") for settings in model_configs(subject.json).values())
    if generating and training and generating != training:
        first, second = (name_of(subject.tokenizer, ids[0]) for ids in (training, generating))
        yield Finding(
            "id-conflict",
            "warning",
            "The model's configs disagree on the decoder's first token",
            f"`decoder_start_token_id` is {first} in config.json, which training reads, and {second} in "
            "generation_config.json, which generation reads. The first token of an output then comes out wrong.",
            "Make both give the token that the model was pretrained with.",
            {"role": "decoder_start", "ids": [*training, *generating]},
        )


def _model_against_tokenizer(subject: Subject, role: str) -> Iterator[Finding]:
    """The model's configs and the tokenizer's name different tokens. The EOS that stops generation is judged apart."""
    tokenizer = subject.tokenizer
    key = f"{role}_token"
    named = subject.spec.roles.get(role)
    is_named = subject.json.tokenizer_class or subject.json.tokenizer_config.get(key)
    needs_pad = role == "pad" and subject.architecture in _RELYING_ON_PAD
    if not is_named or named is None or not (subject.continues_text or needs_pad):
        return
    in_use = configured_ids(subject.json, role)
    first_ids = {}
    for file, settings in model_configs(subject.json).items():
        ids = ids_in(settings, role)
        stops_generation = role == "eos" and in_use is not None and set(ids) <= set(in_use.ids)
        if ids and named not in ids and ids[0] < tokenizer.vocab_size and not stops_generation:
            first_ids[file] = ids[0]
    if not first_ids:
        return
    file, token_id = next(iter(first_ids.items()))
    files = [each for each in first_ids if first_ids[each] == token_id]
    is_unfit = token_id in map(subject.usual_token, _UNFIT_ROLES[role]) and token_id != subject.usual_token("eos")
    is_harmful = subject.is_ordinary_text(token_id) or is_unfit or needs_pad
    repair = f"Set `{key}_id` to {named} in {listed(files)}."
    edits = [SetJson(each, (f"{key}_id",), named, f"It is the tokenizer's `{key}`.") for each in files]
    following_the_model = f"Set `{key}` to {quoted(tokenizer.id_to_token(token_id))} in {TOKENIZER_CONFIG}."
    # A model does not train the embedding of its PAD, so a PAD of its own must not give way to EOS.
    stops = {subject.spec.roles.get("eos"), *subject.spec.about.stop_ids}
    if role == "pad" and named in stops and token_id not in stops and not is_harmful:
        repair = following_the_model
        edits = []
    if needs_pad and token_id == subject.usual_token("pad"):  # The weights were trained with that id.
        repair = following_the_model
        edits = subject.role_edits(role, token_id, "It is the model's own PAD.")
    outcome = "The model, and programs that read its configs, use the first."
    if role == "eos" and subject.is_ordinary_text(token_id):
        outcome += " It is ordinary text, at which they cut an answer off."
    yield Finding(
        "id-conflict",
        "warning" if is_harmful else "note",
        f"The model and the tokenizer disagree on {role.upper()}",
        f"`{key}_id` in {listed(files)} is {name_of(tokenizer, token_id)}, but the tokenizer's `{key}` is "
        f"{name_of(tokenizer, named)}. {outcome}",
        repair,
        {"role": role, "file": file, "listed_id": token_id, "id": named},
        edits=tuple(edits) if subject.has_row(named) else (),
    )


def _pad_of_a_classifier(subject: Subject) -> Iterator[Finding]:
    """Such a model finds a text's last token by the PAD in config.json."""
    configured = ids_in(subject.model_config, "pad")
    named = subject.spec.roles.get("pad")
    pads_left = subject.json.tokenizer_config.get("padding_side") == "left"
    if not configured:
        repair = "The tokenizer has no `pad_token` either. Set both to a special token that the vocabulary has."
        if named is not None:
            repair = f"Set it to {named}, the id of the tokenizer's `pad_token`."
        yield Finding(
            "role-missing",
            "note",  # Many callers set it as they load the model.
            "The classifier has no PAD",
            "config.json has no `pad_token_id`, by which the model finds a text's last token. Unless its class has a "
            "default, transformers refuses a batch of more than one text.",
            repair,
            {"role": "pad"},
        )
    elif named is not None and named not in configured and not pads_left:
        yield Finding(
            "id-conflict",
            "warning",
            "The model and the tokenizer disagree on PAD",
            f"`pad_token_id` in config.json is {name_of(subject.tokenizer, configured[0])}, but the tokenizer's "
            f"`pad_token` is {name_of(subject.tokenizer, named)}. The model finds a text's last token by the first, so "
            "a text that is padded on the right gets the result for its padding.",
            "Make both name the PAD that the model was trained with.",
            {"role": "pad", "file": "config.json", "listed_id": configured[0], "id": named},
        )


def misplaced_roles(subject: Subject) -> Iterator[Finding]:
    """A key such as `image_token_id` or `fim_pre_token_id` holds the id of some other token."""
    tokenizer = subject.tokenizer
    for file, key, role, token_id in _other_roles(subject):
        fitting = [each for text, each in subject.added_ids.items() if _is_named_for(text, role)]
        has_token = token_id < tokenizer.vocab_size
        is_no_marker = _MARKER_ROLE.fullmatch(role) and (not has_token or subject.is_ordinary_text(token_id))
        # A token that is named for the role in other words, or that has no telling name, may well be right.
        is_other_marker = fitting and has_token and token_id not in fitting and _has_other_role(subject, token_id)
        if not (is_no_marker or is_other_marker) or (subject.gguf and not has_token):
            continue
        message = f"{quoted(key)}{f' in {file}' if file else ''} is {name_of(tokenizer, token_id)}"
        if not has_token:
            message += ", and the tokenizer has no token with that id, so no prompt can hold it"
        elif is_no_marker:
            message += ", which is ordinary text"
        edits: tuple[Edit, ...] = ()
        repair = "Add the token that the model was trained with to the tokenizer, or correct the id."
        if len(fitting) == 1:
            message += f". The token for that role is {name_of(tokenizer, fitting[0])}"
            repair = f"Set it to {fitting[0]}."
            edits = _role_edits(subject, file, key, fitting[0])
        if lacks_tokens(subject):
            repair = "The tokenizer also lacks tokens, so it may be an older model's. Get this model's own first."
            edits = ()
        evidence = {"role": role, "file": file, "listed_id": token_id, "fitting": fitting[:10]}
        title = f"{quoted(key.removeprefix(PREFIX))} points at the wrong token"
        yield Finding("role-wrong", "warning", title, f"{message}.", repair, evidence, edits=edits)


def _role_edits(subject: Subject, file: str, key: str, token_id: int) -> tuple[Edit, ...]:
    reason = "This token is named for that role."
    if subject.gguf:
        return (SetKey(key, token_id, reason),)
    is_at_top = file != "config.json" or key in subject.json.config
    return (SetJson(file, (key,), token_id, reason),) if is_at_top else ()


def _other_roles(subject: Subject) -> Iterator[tuple[str, str, str, int]]:
    """The file, key, role and id of each setting that gives a token a role other than the main ones."""
    files = {"": subject.gguf.header.values} if subject.gguf else model_configs(subject.json)
    for file, settings in files.items():
        for key, value in settings.items():
            match = _ROLE_KEY.fullmatch(key.removeprefix(PREFIX))
            if match and type(value) is int and value >= 0 and not re.search("bos|eo[stm]|^pad|^unk|^sep", match[1]):
                yield file, key, match[1], value


def _is_named_for(text: str, role: str) -> bool:
    """`<|vision_start|>` is named for "vision_start", `</video>` for "video_end" and `<img>` for "image_start"."""
    name = text.lower()
    if not re.search("start|begin|end|pad|patch", name):
        name += " end" if name.startswith("</") else " start"
    return all(word in name or _OTHER_WORDS.get(word, word) in name for word in role.split("_"))


def _has_other_role(subject: Subject, token_id: int) -> bool:
    text = subject.tokenizer.id_to_token(token_id).lower()
    return bool(re.search(r"image|img|video|vision|audio|fim|im_|endof|^<\|\d|^</?s>|^<pad>|^<unk>", text))


def wrong_padding(subject: Subject) -> Iterator[Finding]:
    tokenizer = subject.tokenizer
    roles = subject.spec.roles
    pad = roles.get("pad")
    usable_pad = pad if pad is not None and subject.has_row(pad) else None
    for file, settings in model_configs(subject.json).items():
        if type(value := settings.get("pad_token_id")) is int and value < 0 and subject.continues_text:
            yield Finding(
                "id-out-of-range",
                "warning",
                "PAD has a negative id",
                f"`pad_token_id` in {file} is {value}. Generating in a batch fails with an index error, and "
                "transformers refuses to save such a generation config.",
                "Set it to the id of a real token, or to null.",
                {"key": f"{file}:pad_token_id", "id": value, "size": tokenizer.vocab_size, "spare_row": False},
                edits=(SetJson(file, ("pad_token_id",), usable_pad, "An id cannot be negative."),),
            )
    if pad is None or pad in (roles.get("eos"), roles.get("bos"), *subject.spec.about.stop_ids):
        return
    placeholders = [token_id for _, _, role, token_id in _other_roles(subject) if role in ("image", "video", "audio")]
    if subject.is_ordinary_text(pad) and tokenizer.token_bytes(pad).strip(b"\0"):
        use = "ordinary text"
    elif pad in placeholders or any(tokenizer.id_to_token(pad) in text for text in subject.conversations.texts):
        use = "a marker that prompts hold"
    else:
        return
    yield Finding(
        "role-wrong",
        "note" if subject.gguf else "warning",  # llama.cpp does not pad.
        "PAD is a token that has another use",
        f"PAD is {name_of(tokenizer, pad)}, which is {use}. Programs that find padding by its id mask or drop the real "
        "ones too, and take padding for that token.",
        "Make a special token that no text holds PAD.",
        {"role": "pad", "listed_id": pad},
    )


def wrong_input_roles(subject: Subject) -> Iterator[Finding]:
    """These two kinds of GGUF put SEP or the unknown token into the model's input."""
    if not subject.gguf or subject.gguf.model not in ("bert", "t5"):
        return
    for role, name in ("sep", "SEP"), ("unk", "The unknown token"):
        token_id = subject.spec.roles.get(role)
        usual = subject.usual_token(role)
        if token_id is None or token_id == usual:
            continue
        is_text = subject.is_ordinary_text(token_id)
        # MPNet has both `<unk>` and `[UNK]`, so a token is wrong only if it is named for another role.
        has_other_role = usual is not None and token_id in map(subject.usual_token, ("pad", "mask", "sep", "unk"))
        if is_text or has_other_role:
            keys = [key for key in ROLE_KEYS[role] if subject.key(key) is not None and usual is not None]
            yield Finding(
                "role-wrong",
                "warning",
                f"{name} is {'ordinary text' if is_text else 'another special token'}",
                f"{name} is {name_of(subject.tokenizer, token_id)}, so the model gets that in its place.",
                f"Set it to {usual}." if keys else subject.copy_from_original("the special ids"),
                {"role": role, "listed_id": token_id},
                edits=tuple(SetKey(key, usual, "This token is named for that role.") for key in keys),
            )


def missing_roles(subject: Subject) -> Iterator[Finding]:
    config = subject.json.tokenizer_config
    if not config or not subject.continues_text:
        return
    is_unset = not _named(config, "eos") if "eos_token" in config else "eos" not in subject.spec.roles
    if is_unset and not _named(subject.json.special_tokens_map, "eos") and not subject.template_writes("eos"):
        yield Finding(
            "role-missing",
            "warning",
            "The tokenizer has no EOS",
            f"`eos_token` is not set in {TOKENIZER_CONFIG}. Programs that stop at it run on or fail, and trainers "
            "end their examples with nothing.",
            "Set `eos_token` to the token that ends a text or a turn.",
            {"role": "eos"},
        )
    if "pad" not in subject.spec.roles and subject.folder:
        yield Finding(
            "role-missing",
            "note",
            "The tokenizer has no PAD",
            "`pad_token` is not set, so transformers raises an error when it is asked to pad a batch.",
            "To use batches, set `pad_token` to a special token that the vocabulary already has.",
            {"role": "pad"},
            is_common=True,
        )


def default_roles(subject: Subject) -> Iterator[Finding]:
    """llama.cpp has a fixed id for a BOS that a GGUF does not name, whichever token that is."""
    bos = subject.spec.roles.get("bos")
    if not subject.gguf or bos is None or subject.key("bos_token_id") is not None or subject.spec.wrap.before:
        return
    if subject.is_ordinary_text(bos):
        yield Finding(
            "role-missing",
            "warning" if subject.template_writes("bos") else "note",
            "The file names no BOS",
            f"`tokenizer.ggml.bos_token_id` is absent, so llama.cpp takes {name_of(subject.tokenizer, bos)}, which is "
            "ordinary text. It does not add that, but a template or a caller that asks for BOS gets it, and programs "
            "that need the key fail.",
            "Set the key to a special token. For a model without BOS, the one that ends a document is usual.",
            {"role": "bos"},
        )


def pad_is_eos(subject: Subject) -> Iterator[Finding]:
    roles = subject.spec.roles
    if "pad" not in roles or roles["pad"] != roles.get("eos") or not subject.may_generate:
        return
    yield Finding(
        "pad-is-eos",
        "note",
        "PAD and EOS are the same token",
        f"{name_of(subject.tokenizer, roles['pad'])} both pads a batch and ends a text. A trainer that leaves padding "
        "out of the loss by its id leaves EOS out too, and the fine-tuned model never learns to stop. "
        "It does no harm to inference.",
        "Before fine-tuning, make another special token PAD, or mask padding by the attention mask.",
        {"pad": roles["pad"], "eos": roles["eos"]},
        is_common=True,
    )
