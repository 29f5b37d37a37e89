"""Faults in the ids that keys and configs give to special tokens."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mergescope.analysis.diagnose.check.edits import Edit, JsonPath, SetJson, SetKey
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, Finding
from mergescope.analysis.diagnose.check.stop_ids import configured_ids, ids_in, model_configs
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.inputs import name_of
from mergescope.display import counted
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.tokens import ROLE_KEYS
from mergescope.limits import MAX_TOKENS
from mergescope.report.blocks import Severity
from mergescope.report.prose import listed, quoted

# Later models of a family rename or move its other special tokens.
_NEVER_MOVED = (
    "<|im_start|>",
    "<|im_end|>",
    "<|begin_of_text|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
)


class _DeclaredId(NamedTuple):
    key: str  # Where it is declared, such as "config.json:eos_token_id".
    id: int
    role: str = ""
    file: str = ""  # The model config that declares it, if one does.


class _Listing(NamedTuple):
    """A file's claim that a token has an id."""

    file: str
    text: str
    id: int


def out_of_range(subject: Subject) -> Iterator[Finding]:
    size = subject.tokenizer.vocab_size
    rows = subject.spec.about.embedding_rows or 0
    for declared in _declared_ids(subject):
        if 0 <= declared.id < size:
            continue
        is_spare_row = size <= declared.id < rows
        message = f"{quoted(declared.key)} is {declared.id}, but the tokens end at id {size - 1}. "
        if is_spare_row:
            message += f"That id is one of the embedding's {counted(rows - size, 'spare row')}, which have no token. "
        repair = "Set it to the token that the model was trained with."
        edits = _range_edits(subject, declared)
        if is_spare_row and declared.file and declared.role != "pad":
            # The model may well have been trained with that row, so it is no repair to take another.
            repair = "If the tokenizer has lost that token, get its files again. Otherwise correct the id."
            edits = ()
        if subject.gguf:
            message += "llama.cpp ignores it and uses a default, so it may start or stop at the wrong token."
        elif is_spare_row:
            message += "The model accepts the id, but no text encodes to it, and it decodes to nothing."
        else:
            message += "A program may crash, or start and stop at the wrong token."
        yield Finding(
            "id-out-of-range",
            _spare_row_severity(subject, declared) if is_spare_row and declared.file else "error",
            "A special id points at a spare row" if is_spare_row else "A special id lies beyond the vocabulary",
            message,
            repair,
            {"key": declared.key, "id": declared.id, "size": size, "spare_row": is_spare_row},
            edits=edits,
        )


def _spare_row_severity(subject: Subject, declared: _DeclaredId) -> Severity:
    # A decoder that follows an encoder, as in BLIP, starts from an id that never comes from a text.
    if declared.role in ("bos", "decoder_start") and not subject.continues_text:
        return "note"
    return "warning" if declared.role == "pad" else "error"


def _declared_ids(subject: Subject) -> Iterator[_DeclaredId]:
    if subject.gguf:
        for role, names in ROLE_KEYS.items():
            for name in names:
                if type(value := subject.key(name)) is int:
                    yield _DeclaredId(PREFIX + name, value, role)
        return
    # An encoder and a decoder may have a vocabulary each, and then the decoder's is the one to start with.
    starts = ("decoder_start", "forced_bos", "forced_eos") if "decoder_vocab_size" not in subject.json.config else ()
    for file, settings in model_configs(subject.json).items():
        for role in ("bos", "eos", "pad", *starts):
            configured = configured_ids(subject.json, role)
            # Where generation_config.json overrules config.json, only the embedding still takes its PAD from there.
            if configured and (configured.file == file or role == "pad"):
                for token_id in ids_in(settings, role):
                    yield _DeclaredId(f"{file}:{role}_token_id", token_id, role, file)
    for token_id in (*subject.spec.wrap.before, *subject.spec.wrap.after):
        yield _DeclaredId("post_processor", token_id)


def _range_edits(subject: Subject, declared: _DeclaredId) -> tuple[Edit, ...]:
    size = subject.tokenizer.vocab_size
    if subject.gguf:
        usual = subject.usual_token(declared.role)
        outcome = "llama.cpp ignored it" if usual is None else "this token has the usual name"
        return (SetKey(declared.key, usual, f"The id was beyond the vocabulary, and {outcome}."),)
    if not declared.file:
        return ()
    ids = ids_in(model_configs(subject.json)[declared.file], declared.role)
    valid = [token_id for token_id in ids if token_id < size]
    roles = subject.spec.roles
    value = valid or (roles[declared.role] if declared.role in roles else subject.usual_token(declared.role))
    if value is None:
        return ()
    # Converters read config.json even where generation_config.json overrules it.
    files = [file for file, settings in model_configs(subject.json).items() if ids_in(settings, declared.role) == ids]
    key = f"{declared.role}_token_id"
    return tuple(SetJson(file, (key,), value, "The id was beyond the vocabulary.") for file in files)


def conflicting_ids(subject: Subject) -> Iterator[Finding]:
    if shifted := _shifted_by_a_gap(subject):
        yield _gap_finding(subject, shifted)
        return
    tokenizer = subject.tokenizer
    conflicts = []
    for listing in _listings(subject):
        actual = subject.added_ids.get(listing.text)
        if actual is None and not listing.text.isascii():
            continue  # It may be spelled otherwise in the vocabulary, or hold a surrogate.
        if actual is None:
            actual = tokenizer.token_to_id(listing.text)
        if actual != listing.id:
            conflicts.append((listing, actual))
    if not conflicts:
        return
    listing, actual = conflicts[0]
    truth = "the vocabulary has no such token" if actual is None else f"it is encoded as {actual}"
    message = f"{listing.file} gives {quoted(listing.text)} the id {listing.id}, but {truth}. "
    if 0 <= listing.id < tokenizer.vocab_size:
        message += f"That id belongs to {name_of(tokenizer, listing.id)}. "
    if others := {each.text for each, _ in conflicts} - {listing.text}:
        message += f"They disagree on {counted(len(others), 'more token')}. "
    yield Finding(
        "id-conflict",
        "warning",
        "The files disagree on a token's id",
        f"{message}Programs that read different files give the model different ids.",
        f"Every file must give the id used in training. {subject.copy_from_original('the added tokens')}",
        {
            "conflicts": [
                {"text": each.text, "file": each.file, "listed_id": each.id, "id": token_id}
                for each, token_id in conflicts[:MOST_LISTED]
            ],
            "vocabulary_file": subject.spec.about.files[0],
        },
    )


def _shifted_by_a_gap(subject: Subject) -> dict[str, int]:
    """The ids that tokenizer.json lists for the added tokens that moved down to close a gap in its vocabulary.

    It is empty if the model has only as many rows as are left, since tokens were then taken out on purpose.
    """
    stated = {entry.get("content"): entry.get("id") for entry in subject.json.tokenizer.get("added_tokens") or ()}
    shifted = {
        text: stated[text]
        for text, token_id in subject.added_ids.items()
        if type(stated.get(text)) is int and stated[text] != token_id
    }
    distances = {token_id - subject.added_ids[text] for text, token_id in shifted.items()}
    is_one_gap = len(distances) == 1 and min(distances) > 0
    return shifted if is_one_gap and max(shifted.values()) < (subject.spec.about.embedding_rows or MAX_TOKENS) else {}


def _gap_finding(subject: Subject, shifted: dict[str, int]) -> Finding:
    text = min(shifted, key=shifted.__getitem__)
    actual = subject.added_ids[text]
    is_used = any(declared.id in shifted.values() for declared in _declared_ids(subject))
    conflicts = [
        {"text": each, "file": f"`added_tokens` in {TOKENIZER_JSON}", "listed_id": i, "id": subject.added_ids[each]}
        for each, i in shifted.items()
    ]
    return Finding(
        "id-conflict",
        "error" if is_used else "warning",
        "A gap in the vocabulary moves the added tokens",
        f"{TOKENIZER_JSON} lacks {counted(shifted[text] - actual, 'token')} before {quoted(text)}. tokenizers closes "
        f"the gap, so that is encoded as {actual}, and not as {shifted[text]}. In all, "
        f"{counted(len(shifted), 'added token')} moved, and the model takes each for another.",
        f"{subject.copy_from_original('the lost tokens')} If they were cut on purpose, renumber the rest.",
        {"conflicts": conflicts[:MOST_LISTED], "vocabulary_file": TOKENIZER_JSON},
        # To bring the other settings into line with the moved ids would ruin the model.
        symptoms=("stop-token", "id-out-of-range", "role-wrong", "bos-wrong") if is_used else (),
    )


def _listings(subject: Subject) -> Iterator[_Listing]:
    stored = subject.json
    for key, entry in _items(stored.tokenizer_config.get("added_tokens_decoder")):
        if key.isdecimal() and len(key) < 10 and isinstance(entry, dict):
            yield from _listing(TOKENIZER_CONFIG, entry.get("content"), int(key))
    for text, token_id in stored.added_tokens.items():
        yield from _listing("added_tokens.json", text, token_id)
    for entry in stored.tokenizer.get("added_tokens") or ():
        yield from _listing(f"`added_tokens` in {TOKENIZER_JSON}", entry.get("content"), entry.get("id"))
    for text, token_id in _items(stored.generation_config.get("lang_to_id")):
        yield from _listing("`lang_to_id` in generation_config.json", text, token_id)
    for task, token_id in _items(stored.generation_config.get("task_to_id")):
        yield from _listing("`task_to_id` in generation_config.json", f"<|{task}|>", token_id)


def stale_post_processor(subject: Subject) -> Iterator[Finding]:
    """The post-processor stores the ids that it adds, and they stay behind when a vocabulary is renumbered."""
    tokenizer = subject.tokenizer
    right_ids = {}
    edits = []
    for path, text, token_id in _stored_ids(subject.json.tokenizer.get("post_processor"), ("post_processor",)):
        actual = tokenizer.token_to_id(text) if isinstance(text, str) and type(token_id) is int else None
        if actual is not None and actual != token_id:
            right_ids[token_id] = actual
            edits.append(SetJson(TOKENIZER_JSON, path, actual, f"That is the id of {quoted(text)}."))
    if not right_ids or right_ids.keys() <= set(_shifted_by_a_gap(subject).values()):
        return
    wrap = subject.spec.wrap
    is_used = any(token_id in right_ids for token_id in (*wrap.before, *wrap.after))
    swaps = listed(f"{name_of(tokenizer, old)} for {name_of(tokenizer, new)}" for old, new in right_ids.items())
    yield Finding(
        "id-conflict",
        "error" if is_used else "warning",
        "The post-processor adds the wrong ids",
        f"`post_processor` in {TOKENIZER_JSON} has ids that are not those of this vocabulary. Programs that follow it "
        f"give every text {swaps}.",
        "Give it the ids that those tokens have in the vocabulary.",
        {"conflicts": [{"listed_id": old, "id": new} for old, new in right_ids.items()]},
        edits=tuple(edits),
    )


def _stored_ids(step: Any, path: JsonPath) -> Iterator[tuple[JsonPath, Any, Any]]:
    """The place of each id in a post-processor, the text that it stands beside, and the id."""
    match step:
        case {"processors": list(members)}:
            for place, member in enumerate(members):
                yield from _stored_ids(member, (*path, "processors", place))
        case {"cls": [cls, cls_id], "sep": [sep, sep_id]}:
            yield (*path, "cls", 1), cls, cls_id
            yield (*path, "sep", 1), sep, sep_id
        case {"special_tokens": dict(entries)}:
            for name, entry in entries.items():
                match entry:
                    case {"tokens": list(texts), "ids": list(ids)}:
                        for place, (text, token_id) in enumerate(zip(texts, ids, strict=False)):
                            yield (*path, "special_tokens", name, "ids", place), text, token_id


def _items(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, Mapping) else []


def _listing(file: str, text: Any, token_id: Any) -> Iterator[_Listing]:
    if isinstance(text, str) and text and type(token_id) is int:
        yield _Listing(file, text, token_id)


def moved_tokens(subject: Subject) -> Iterator[Finding]:
    """A marker that a family's models were pretrained with, at another id than they know it by."""
    family = subject.family
    published = family.special_tokens() if family else {}
    for right_id, text in published.items():
        token_id = subject.added_ids.get(text, right_id)
        if family and token_id != right_id and text in _NEVER_MOVED and text not in _shifted_by_a_gap(subject):
            yield Finding(
                "id-conflict",
                "warning",
                "A special token has moved",
                f"{quoted(text)} has the id {token_id}, but in {family.name} it is {right_id}. Unless the model was "
                "trained with these ids, it takes the token for another. Adding tokens in another order does this.",
                subject.copy_from_original("the added tokens"),
                {"family": family.name, "text": text, "id": token_id, "listed_id": right_id},
            )
            return
