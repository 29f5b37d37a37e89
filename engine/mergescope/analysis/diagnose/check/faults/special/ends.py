"""Faults in what is added before and after a text: BOS and EOS."""

from collections.abc import Iterator
from typing import Any

from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.inputs import chips_of, ids_of, name_of
from mergescope.formats.families import Family
from mergescope.formats.huggingface.post_processor import template_processing
from mergescope.spec import Wrap

_NEVER_BOS = ("<unk>", "<|user|>", "<|assistant|>", "<|end|>")
_EXAMPLE = "Hello"
# How the chat formats of the families that have a BOS go on after it.
_STARTS_AFTER_BOS = (
    *("[INST]", "[SYSTEM_PROMPT]", "<|start_header_id|>", "<|header_start|>", "<start_of_turn>", "<|turn>"),
    *("<｜User｜>", "<|START_OF_TURN_TOKEN|>"),
)


def missing_ends(subject: Subject) -> Iterator[Finding]:
    """BOS or EOS is left out, or is another token, in a family whose models need it."""
    yield from _bos_is_text(subject)
    yield from _end_as_bos(subject)
    # A bare SentencePiece or tiktoken file leaves BOS to the caller.
    if not (subject.gguf or subject.has_tokenizer_json or subject.json.tokenizer_config):
        return
    family = subject.family
    if family is None:
        yield from _missing_cls(subject)
        raise CannotExamine("mergescope does not know whether this vocabulary's models need them")
    yield from _needless_bos(subject, family)
    wrap = subject.spec.wrap
    if subject.borrows_vocabulary and not any(subject.added_ids.get(text) in wrap.before for text in _NEVER_BOS):
        return
    if family.bos and not subject.architecture and subject.json.tokenizer_config.get("bos_token", "") is None:
        # SmolLM3, for one, was trained anew on Llama 3's vocabulary, without its BOS.
        raise CannotExamine("the config asks for no BOS, and no config.json says which model this is")
    bos = subject.tokenizer.token_to_id(family.bos) if family.bos else None
    eos = subject.tokenizer.token_to_id(family.eos) if family.eos else None
    if bos is not None and wrap.before and bos not in wrap.before:
        if not subject.is_ordinary_text(wrap.before[0]):
            yield _wrong_bos(subject, bos, f"models of the {family.name} family were trained with")
    elif bos is not None and not wrap.before and not _template_starts_with(subject, bos):
        yield _missing(subject, "bos", bos, family.name)
    elif bos is not None and subject.conversations.prompt is not None:
        yield from _bos_from_one_side(subject, bos, family)
    if eos is not None and not wrap.after:
        yield _missing(subject, "eos", eos, family.name)


def _missing_cls(subject: Subject) -> Iterator[Finding]:
    """A newly trained tokenizer adds nothing until it is given a post-processor."""
    cls = subject.tokenizer.token_to_id("[CLS]")
    sep = subject.tokenizer.token_to_id("[SEP]")
    wrap = subject.spec.wrap
    if (
        cls is None
        or sep is None
        or wrap.before
        or wrap.after
        or subject.may_generate
        or not subject.has_tokenizer_json
    ):
        return
    yield Finding(
        "bos-missing",
        "warning",
        "`[CLS]` and `[SEP]` are never added",
        "The vocabulary has both, but no `post_processor` of tokenizer.json puts them around a text. Models like BERT "
        "take their result from `[CLS]`.",
        "Add a post-processor that does, unless the model was trained without them.",
        {"family": None, "bos": cls, "eos": sep},
        edits=tuple(wrap_edits(subject, (cls,), (sep,), "Models like BERT need them.")),
    )


def _needless_bos(subject: Subject, family: Family) -> Iterator[Finding]:
    wrap = subject.spec.wrap
    if not wrap.before or subject.tokenizer.token_to_id(family.never_first or "") != wrap.before[0]:
        return
    edits = tuple(wrap_edits(subject, (), wrap.after, f"{family.name} has no BOS."))
    yield Finding(
        "bos-wrong",
        "warning",
        "A BOS is added for a model that has none",
        f"{name_of(subject.tokenizer, wrap.before[0])} is put before every text, but models of the {family.name} "
        "family were trained with nothing there. To them it ends a document.",
        "Turn `add_bos_token` off, unless this fine-tune was trained with it.",
        {"bos": wrap.before[0], "right_bos": None},
        edits=() if _is_put_to_another_use(subject) else edits,
    )


def _bos_from_one_side(subject: Subject, bos: int, family: Family) -> Iterator[Finding]:
    """In transformers a chat gets BOS only from the template, and a plain text only from the encoder."""
    name = name_of(subject.tokenizer, bos)
    evidence = {"family": family.name, "bos": bos}
    if not subject.spec.wrap.before:
        yield Finding(
            "bos-missing",
            "note",
            "Only the chat template adds BOS",
            f"Models of the {family.name} family need {name} first. A chat has it, but the encoder does not add it, "
            "so a plain prompt, as in completion or in a benchmark, has none.",
            "For plain prompts, turn `add_bos_token` on and make tokenizer.json add it, or write it yourself.",
            evidence,
            is_common=True,
        )
    elif not subject.gguf and not _template_starts_with(subject, bos):
        yield Finding(
            "bos-missing",
            # Many fine-tunes of Llama 2 and Mistral were trained with such a template.
            "note" if family.bos == "<s>" else "warning",
            "The chat template does not write BOS",
            f"Models of the {family.name} family need {name} first. The encoder adds it to a plain text, but "
            "`apply_chat_template` adds nothing to what the template writes, so a chat has none.",
            "Start the template with `{{ bos_token }}`, unless the model was trained without it.",
            evidence,
        )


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
    is_asked_for = subject.json.tokenizer_config.get(f"add_{role}_token") is True  # Some programs go by that.
    repair = f"Turn `add_{role}_token` on."
    if subject.has_tokenizer_json:
        repair = f"Make the `post_processor` of tokenizer.json add it, and set `add_{role}_token` to true."
    if subject.template and not subject.gguf:
        repair += " transformers adds nothing to a chat, so start the template with `{{ bos_token }}` too."
    outcome = "so results get worse with no warning"
    if role == "bos" and (_is_put_to_another_use(subject) or _has_other_chat_format(subject)):
        outcome = "which is right only if this fine-tune was trained without it"
        repair = f"{repair} Do so only if the fine-tune was trained with BOS."
        edits = ()
    return Finding(
        f"{role}-missing",
        "warning",
        f"{role.upper()} is not added by every program" if is_asked_for else f"{role.upper()} is never added",
        f"This is the vocabulary of {family}, whose models were trained with {name_of(tokenizer, token_id)} {place} "
        f"every text. {nobody}, {outcome}.",
        repair,
        {"family": family, role: token_id, "ids": ids},
        ((f"`{_EXAMPLE}` is now", chips_of(tokenizer, ids)),) if ids else (),
        edits,
    )


def _has_other_chat_format(subject: Subject) -> bool:
    """Some fine-tunes take up a format without BOS, such as ChatML, and leave their base model's out on purpose."""
    prompt = subject.conversations.prompt
    return prompt is not None and not prompt.lstrip().startswith(_STARTS_AFTER_BOS)


def _is_put_to_another_use(subject: Subject) -> bool:
    """A classifier or an embedder that is built on a language model learns whatever start its own files gave it."""
    is_of_an_encoder = subject.family is not None and subject.family.eos is not None
    is_shown = subject.writes_no_text or (bool(subject.architecture) and not subject.continues_text)
    return is_shown and not is_of_an_encoder


def _end_as_bos(subject: Subject) -> Iterator[Finding]:
    """DeepSeek's distilled models have these two tokens in another family's vocabulary."""
    start = subject.added_ids.get("<｜begin▁of▁sentence｜>")
    end = subject.added_ids.get("<｜end▁of▁sentence｜>")
    is_judged_by_family = subject.family and subject.family.bos in subject.added_ids
    if start is not None and subject.spec.wrap.before == (end,) and not is_judged_by_family:
        yield _wrong_bos(subject, start, "this vocabulary's BOS is")


def _bos_is_text(subject: Subject) -> Iterator[Finding]:
    before = subject.spec.wrap.before
    if subject.gguf and before and subject.is_ordinary_text(before[0]):
        family = subject.family
        right = subject.tokenizer.token_to_id(family.bos) if family and family.bos else None
        yield _wrong_bos(subject, right, "this vocabulary's BOS is")


def _wrong_bos(subject: Subject, right: int | None, expectation: str) -> Finding:
    tokenizer = subject.tokenizer
    family = subject.family
    wrap = subject.spec.wrap
    wrong = wrap.before[0]
    is_text = subject.is_ordinary_text(wrong)
    message = f"{name_of(tokenizer, wrong)} is put before every text, but "
    message += "it is ordinary text." if right is None else f"{expectation} {name_of(tokenizer, right)}."
    outcome = "Every prompt starts with a token that the model does not expect there."
    repair = "Set BOS to the token that the model was trained with, or turn `add_bos_token` off if it had none."
    edits: tuple[Edit, ...] = ()
    if not is_text and (_is_own_bos(subject, wrong) or _is_put_to_another_use(subject)):
        outcome = "That is right only if this fine-tune was trained with a BOS of its own."
    elif right is not None:
        repair = f"Make {name_of(tokenizer, right)} BOS."
        edits = tuple(wrap_edits(subject, (right,), wrap.after, "It is this vocabulary's BOS."))
    elif family and family.never_first in subject.added_ids:
        repair = "Turn `add_bos_token` off."
        edits = tuple(wrap_edits(subject, (), wrap.after, f"{family.name} has no BOS."))
    return Finding(
        "bos-wrong",
        "error" if is_text else "warning",
        "The wrong token is added as BOS",
        f"{message} {outcome}",
        repair,
        {"bos": wrong, "right_bos": right},
        edits=edits,
    )


def _is_own_bos(subject: Subject, token_id: int) -> bool:
    """Whether a fine-tune seems to have chosen this BOS: it added the token, or its template starts with it."""
    is_appended = subject.family is not None and 0 < subject.family.rows <= token_id
    if is_appended and token_id not in subject.spec.about.stop_ids:
        return True
    return _template_starts_with(subject, token_id) and not subject.template_writes("bos")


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


def _post_processor(subject: Subject, before: tuple[int, ...], after: tuple[int, ...]) -> dict[str, Any] | None:
    """The file's post-processor with a template that adds these ids. A ByteLevel step, which trims offsets, stays."""
    old = subject.json.tokenizer.get("post_processor") or {}
    steps = [step for step in old.get("processors") or [old] if step.get("type") == "ByteLevel"]
    if template := template_processing(Wrap(before, after), subject.tokenizer.id_to_token):
        steps.append(template)
    return {"type": "Sequence", "processors": steps} if len(steps) > 1 else next(iter(steps), None)


def double_bos(subject: Subject) -> Iterator[Finding]:
    tokenizer = subject.tokenizer
    prompt = subject.conversations.prompt
    bos = next(iter(subject.spec.wrap.before), subject.spec.roles.get("bos"))
    wrap = subject.spec.wrap
    if len(wrap.before) > 1 and len(set(wrap.before)) == 1:
        yield Finding(
            "double-bos",
            "warning",
            "The encoder adds BOS twice",
            f"The `post_processor` of tokenizer.json puts {name_of(tokenizer, wrap.before[0])} twice before each text.",
            "Remove one of the two.",
            {"ids": list(wrap.before), "added_by": ["encoder", "encoder"]},
            edits=tuple(wrap_edits(subject, wrap.before[:1], wrap.after, "One BOS is enough.")),
        )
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
    elif subject.family and subject.family.bos != "<s>" and _starts_each_turn(subject, subject.family.bos):
        yield Finding(
            "double-bos",
            "warning",
            "The template writes BOS before every turn",
            f"Models of the {subject.family.name} family have {name_of(tokenizer, bos)} only at the start of a chat.",
            "Move `bos_token` out of the template's loop.",
            {"ids": written, "added_by": ["template", "template"]},
        )
    elif written[:1] == [bos] and subject.spec.wrap.before:
        ids = [*subject.spec.wrap.before, *written][:6]
        yield Finding(
            "double-bos",
            "note",
            "The template and the encoder both add BOS",
            f"A rendered conversation starts with {name_of(tokenizer, bos)}, and the encoder puts another before it. "
            "Two of them lower a model's scores. Most chat programs allow for it.",
            "If you render the template yourself, encode the result without adding special tokens.",
            {"ids": ids, "added_by": ["encoder", "template"]},
            (("First ids", chips_of(tokenizer, ids, range(2))), ("Added by", "the encoder, then the template")),
            is_common=True,
        )


def _starts_each_turn(subject: Subject, bos: str | None) -> bool:
    return bos is not None and bos in subject.added_ids and (subject.conversations.continued or "").count(bos) > 1


def unpooled_end(subject: Subject) -> Iterator[Finding]:
    """An embedding model that takes the last token's vector was nearly always trained with EOS in that place."""
    if not subject.pools_last_token or subject.spec.wrap.after:
        return
    yield Finding(
        "eos-missing",
        "warning" if subject.gguf else "note",  # A folder may be the original, whose own code or caller adds it.
        "EOS is never added",
        "This embedding model uses the vector of a text's last token, and no token is added after the text. If it was "
        "trained with one there, as most are, its embeddings are wrong with no warning.",
        subject.copy_from_original("`add_eos_token` and the EOS id"),
        {"ids": ids_of(subject.tokenizer, _EXAMPLE, add_special=True)},
    )
