"""Faults in what is added before and after a text: BOS, EOS, and the dummy space."""

from collections.abc import Iterator
from typing import Any

from mergescope.analysis.diagnose.check.conversation import looks_like_marker
from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.inputs import chips_of, ids_of, name_of
from mergescope.pipeline.settings import has_dummy_space
from mergescope.spec import Kind

# Models such as Phi-3, SmolLM3 and Nemotron borrow a family's vocabulary, and were trained without its BOS.
_ARCHITECTURES_WITH_BOS = (
    *("llama", "mistral", "mixtral", "ministral", "gemma", "deepseek", "command-r", "cohere"),
    *("bert", "distilbert", "xlm-roberta", "t5"),
)
_POOL_LAST_TOKEN = 3  # A value of a GGUF's `pooling_type`.
_EXAMPLE = "Hello"


def missing_ends(subject: Subject) -> Iterator[Finding]:
    """BOS or EOS is left out, or is another token, in a family whose models need it."""
    yield from _bos_is_text(subject)
    # A bare SentencePiece or tiktoken file leaves BOS to the caller.
    if not (subject.gguf or subject.has_tokenizer_json or subject.json.tokenizer_config):
        return
    family = subject.family
    if family is None:
        raise CannotExamine("mergescope does not know whether this vocabulary's models need them")
    if subject.architecture and not subject.architecture.startswith(_ARCHITECTURES_WITH_BOS):
        return
    bos = subject.tokenizer.token_to_id(family.bos) if family.bos else None
    eos = subject.tokenizer.token_to_id(family.eos) if family.eos else None
    wrap = subject.spec.wrap
    if bos is not None and bos not in wrap.before and not _template_starts_with(subject, bos):
        if not wrap.before:
            yield _missing(subject, "bos", bos, family.name)
        elif not _is_text(subject, wrap.before[0]):
            yield _wrong_bos(subject, bos, f"models of the {family.name} family were trained with")
    if eos is not None and not wrap.after:
        yield _missing(subject, "eos", eos, family.name)


def _template_starts_with(subject: Subject, token_id: int) -> bool:
    prompt = subject.conversations.prompt
    if prompt is None:  # It cannot be rendered, so its source must do.
        return subject.template_writes("bos") or subject.tokenizer.id_to_token(token_id) in subject.template
    return prompt.lstrip().startswith(subject.tokenizer.id_to_token(token_id))


def _missing(subject: Subject, role: str, token_id: int, family: str) -> Finding:
    tokenizer = subject.tokenizer
    ids = ids_of(tokenizer, _EXAMPLE, add_special=True) or []
    place = "before" if role == "bos" else "after"
    nobody = "Neither the encoder nor the chat template adds it" if subject.template else "The encoder does not add it"
    before = (token_id,) if role == "bos" else subject.spec.wrap.before
    after = (token_id,) if role == "eos" else subject.spec.wrap.after
    edits = tuple(wrap_edits(subject, before, after, f"Models of the {family} family need it."))
    repair = f"Turn `add_{role}_token` on."
    if subject.has_tokenizer_json:
        repair = f"Make the `post_processor` of tokenizer.json add it, and set `add_{role}_token` to true."
    if subject.template and not subject.gguf:
        repair += " transformers adds nothing to a chat, so start the template with `{{ bos_token }}` too."
    return Finding(
        f"{role}-missing",
        "warning",
        f"{role.upper()} is never added",
        f"This is the vocabulary of {family}, whose models were trained with {name_of(tokenizer, token_id)} {place} "
        f"every text. {nobody}, so results get worse with no warning.",
        repair,
        {"family": family, role: token_id, "ids": ids},
        ((f"`{_EXAMPLE}` is now", chips_of(tokenizer, ids)),) if ids else (),
        edits,
    )


def _is_text(subject: Subject, token_id: int) -> bool:
    if not 0 <= token_id < subject.tokenizer.vocab_size:
        return False
    is_normal = subject.spec.vocabulary.kinds[token_id] in (Kind.NORMAL, Kind.BYTE)
    return is_normal and not looks_like_marker(subject.tokenizer.decode([token_id]))


def _bos_is_text(subject: Subject) -> Iterator[Finding]:
    before = subject.spec.wrap.before
    if subject.gguf and before and _is_text(subject, before[0]):
        family = subject.family
        right = subject.tokenizer.token_to_id(family.bos) if family and family.bos else None
        yield _wrong_bos(subject, right, "this vocabulary's BOS is")


def _wrong_bos(subject: Subject, right: int | None, expectation: str) -> Finding:
    tokenizer = subject.tokenizer
    wrong = subject.spec.wrap.before[0]
    is_text = _is_text(subject, wrong)
    message = f"{name_of(tokenizer, wrong)} is put before every text, but "
    message += "it is ordinary text." if right is None else f"{expectation} {name_of(tokenizer, right)}."
    edits: tuple[Edit, ...] = ()
    if right is not None:
        edits = tuple(wrap_edits(subject, (right,), subject.spec.wrap.after, "It is this vocabulary's BOS."))
    return Finding(
        "bos-wrong",
        "error" if is_text else "warning",
        "The wrong token is added as BOS",
        f"{message} Every prompt starts with a token that the model does not expect there.",
        "Set BOS to the token that the model was trained with, or turn `add_bos_token` off if it had none."
        if right is None
        else f"Make {name_of(tokenizer, right)} BOS.",
        {"bos": wrong, "right_bos": right},
        edits=edits,
    )


def appended_eos(subject: Subject) -> Iterator[Finding]:
    """EOS after a prompt tells a model that the text is over. Fine-tuning scripts often leave it turned on."""
    spec = subject.spec
    if not spec.wrap.after or not subject.continues_text:
        return
    eos = spec.wrap.after[-1]
    # Embedding models that are built on a chat model append a token on purpose, but not their chat's EOS.
    if eos != spec.roles.get("eos"):
        return
    ids = ids_of(subject.tokenizer, _EXAMPLE, add_special=True) or []
    yield Finding(
        "eos-appended",
        "warning",
        "EOS is added to every prompt",
        f"The encoder puts {name_of(subject.tokenizer, eos)} after each text. The model takes the prompt for a "
        "finished text, and writes nothing or something unrelated. That is right only for training or for embeddings.",
        "If the model is used to generate text, turn `add_eos_token` off.",
        {"eos": eos, "ids": ids},
        ((f"`{_EXAMPLE}` is now", chips_of(subject.tokenizer, ids, range(len(ids) - 1, len(ids)))),) if ids else (),
        # Without a chat template, this may be an embedding model that does not say so.
        tuple(wrap_edits(subject, spec.wrap.before, (), "A prompt must not end with EOS.")) if subject.template else (),
    )


def wrap_edits(subject: Subject, before: tuple[int, ...], after: tuple[int, ...], reason: str) -> Iterator[Edit]:
    """Return the edits that make the encoder add these ids around each text."""
    wrap = subject.spec.wrap
    if any(token_id >= subject.tokenizer.vocab_size for token_id in (*before, *after)):
        return
    for role, old, new in ("bos", wrap.before, before), ("eos", wrap.after, after):
        if old == new:
            continue
        if subject.gguf:
            yield SetKey(f"add_{role}_token", bool(new), reason)
            yield from (SetKey(f"{role}_token_id", token_id, reason) for token_id in new[:1])
        elif f"{role}_token" in subject.json.tokenizer_config or not subject.has_tokenizer_json:
            yield SetJson(TOKENIZER_CONFIG, (f"add_{role}_token",), bool(new), reason)
            if new and subject.spec.roles.get(role) != new[0]:
                yield from subject.role_edits(role, new[0], reason)
    if subject.has_tokenizer_json:
        yield SetJson(TOKENIZER_JSON, ("post_processor",), _post_processor(subject, before, after), reason)


def _post_processor(subject: Subject, before: tuple[int, ...], after: tuple[int, ...]) -> dict[str, Any]:
    """The file's post-processor with a template that adds these ids. A ByteLevel step, which trims offsets, stays."""
    texts = {token_id: subject.tokenizer.id_to_token(token_id) for token_id in (*before, *after)}

    def wrapped(sequence: str, type_id: int, first: tuple[int, ...]) -> list[dict[str, Any]]:
        starts = [{"SpecialToken": {"id": texts[token_id], "type_id": type_id}} for token_id in first]
        ends = [{"SpecialToken": {"id": texts[token_id], "type_id": type_id}} for token_id in after]
        return [*starts, {"Sequence": {"id": sequence, "type_id": type_id}}, *ends]

    template = {
        "type": "TemplateProcessing",
        "single": wrapped("A", 0, before),
        # As in BERT, a token after the first text also starts the second.
        "pair": wrapped("A", 0, before) + wrapped("B", 1, () if after else before),
        "special_tokens": {text: {"id": text, "ids": [token_id], "tokens": [text]} for token_id, text in texts.items()},
    }
    old = subject.json.tokenizer.get("post_processor") or {}
    kept = [step for step in old.get("processors") or [old] if step.get("type") == "ByteLevel"]
    return {"type": "Sequence", "processors": [*kept, template]} if kept else template


def double_bos(subject: Subject) -> Iterator[Finding]:
    tokenizer = subject.tokenizer
    prompt = subject.conversations.prompt
    bos = next(iter(subject.spec.wrap.before), subject.spec.roles.get("bos"))
    if prompt is None or bos is None:
        return
    written = (ids_of(tokenizer, prompt[:2000]) or [])[:6]
    if written[:2] == [bos, bos]:
        yield Finding(
            "double-bos",
            "warning",
            "The template writes BOS twice",
            f"A rendered conversation starts with {name_of(tokenizer, bos)} twice, in every program. That lowers a "
            "model's scores.",
            "Remove one of the two from the template.",
            {"ids": written, "added_by": ["template", "template"]},
            (("First ids", chips_of(tokenizer, written, range(2))),),
        )
    elif written[:1] == [bos] and subject.spec.wrap.before:
        ids = [*subject.spec.wrap.before, *written][:6]
        yield Finding(
            "double-bos",
            "note",
            "The template and the encoder both add BOS",
            f"A rendered conversation starts with {name_of(tokenizer, bos)}, and the encoder puts another before it. "
            "Two of them lower a model's scores. Many healthy files are like this, and chat programs allow for it.",
            "If you render the template yourself, encode the result without adding special tokens.",
            {"ids": ids, "added_by": ["encoder", "template"]},
            (("First ids", chips_of(tokenizer, ids, range(2))), ("Added by", "the encoder, then the template")),
        )


def wrong_dummy_space(subject: Subject) -> Iterator[Finding]:
    family = subject.family
    has_space = has_dummy_space(subject.spec)
    if not family or family.dummy_space in (None, has_space) or not (subject.gguf or subject.has_tokenizer_json):
        return
    tokenizer = subject.tokenizer
    ids = ids_of(tokenizer, _EXAMPLE) or []
    right_ids = ids_of(tokenizer.configured(dummy_space=not has_space), _EXAMPLE) or []
    if ids == right_ids:
        return
    key = "tokenizer.ggml.add_space_prefix" if subject.gguf else "add_prefix_space"
    edit = SetKey(key, False, f"{family.name} has no dummy space.")
    yield Finding(
        "dummy-space",
        # Some fine-tunes turn the space off on purpose, to keep it from following each marker.
        "warning" if has_space else "note",
        "A space is put before the text" if has_space else "No space is put before the text",
        f"This is the vocabulary of {family.name}, which was trained {'without' if has_space else 'with'} that space. "
        "The first word of a text, and often the word after each special token, gets another id.",
        f"Set `{key}` to {'false' if has_space else 'true, unless this model was fine-tuned without it'}.",
        {"family": family.name, "text": _EXAMPLE, "ids": ids, "right_ids": right_ids},
        ((f"`{_EXAMPLE}` is now", chips_of(tokenizer, ids)), (f"In {family.name}", chips_of(tokenizer, right_ids))),
        (edit,) if subject.gguf and has_space else (),
    )


def unpooled_end(subject: Subject) -> Iterator[Finding]:
    """An embedding model that takes the last token's vector was nearly always trained with EOS in that place."""
    if subject.key("pooling_type", f"{subject.architecture}.") != _POOL_LAST_TOKEN or subject.spec.wrap.after:
        return
    yield Finding(
        "eos-missing",
        "warning",
        "EOS is never added",
        "This embedding model uses the vector of a text's last token, and no token is added after the text. If it was "
        "trained with one there, as most are, its embeddings are wrong with no warning.",
        subject.copy_from_original("`add_eos_token` and the EOS id"),
        {"ids": ids_of(subject.tokenizer, _EXAMPLE, add_special=True)},
    )
