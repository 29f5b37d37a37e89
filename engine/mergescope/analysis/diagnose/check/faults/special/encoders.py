"""What models like BERT need: a mask that stands for a whole word, and a way to join two texts."""

from collections.abc import Iterator

from mergescope.analysis.diagnose.check.faults.special.markers import setting_flags
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.inputs import chips_of, ids_of, name_of
from mergescope.report.prose import quoted


def space_before_mask(subject: Subject) -> Iterator[Finding]:
    """Where a word's token holds the space before it, the mask must take that space too."""
    tokenizer = subject.tokenizer
    mask = subject.spec.roles.get("mask", subject.usual_token("mask"))
    if mask is None or subject.gguf or subject.continues_text or subject.tokenizer.token_to_id("<bos>") is not None:
        return
    if subject.spec.about.runtime == "sentencepiece":
        return  # It has no such flag.
    mask_text = tokenizer.id_to_token(mask)
    text = f"It is {mask_text}"
    ids = ids_of(tokenizer, text) or []
    if len(ids) > 1 and ids[-1] == mask and tokenizer.token_bytes(ids[-2]) == b" ":
        yield Finding(
            "mask-space",
            "warning",
            "The space before the mask becomes a token of its own",
            f"{quoted(mask_text)} lacks the flag `lstrip`. In training, a mask stood for a word with its space, so "
            f"for {quoted(text)} the model fills in odd pieces.",
            "Set `lstrip` to true for the mask token.",
            {"text": text, "ids": ids},
            ((f"{quoted(text)} is now", chips_of(tokenizer, ids)),),
            tuple(setting_flags(subject, {mask_text}, {"lstrip": True}, "The mask stands for a word and its space.")),
        )


def wrong_pairs(subject: Subject) -> Iterator[Finding]:
    wrap = subject.spec.wrap
    if not wrap.pair or not wrap.after or subject.may_generate or subject.is_sentence_model:
        return
    values = [part.value for part in wrap.pair]
    types = {part.type_id for part in wrap.pair}
    type_count = subject.model_config.get("type_vocab_size")
    if "A" not in values or "B" not in values:
        problem = "leaves one of the two texts out"
    elif abs(values.index("A") - values.index("B")) == 1:
        problem = "puts no separator between the two texts"
    elif subject.architecture == "bert" and type_count == 2 and types == {0} and subject.usual_token("sep") is not None:
        problem = "gives both texts the type 0, where BERT marks the second with the type 1"
    elif type(type_count) is int and 0 < type_count <= max(types) and subject.architecture == "bert":
        problem = f"uses the type {max(types)}, but the model's `type_vocab_size` is {type_count}"
    else:
        return
    yield Finding(
        "pair-template",
        "warning",
        "Two texts are joined in the wrong way",
        f"The post-processor's template for a pair {problem}. Rerankers and other models that take two texts fail, or "
        "give worse results with no warning.",
        subject.copy_from_original("the post-processor"),
        {"pair": [list(part) for part in wrap.pair]},
    )


def pooled_at_highest_id(subject: Subject) -> Iterator[Finding]:
    """CLIP's first configs have a wrong EOS id, for which transformers takes the highest id of a text as its end."""
    eos = subject.spec.roles.get("eos")
    is_old_clip = subject.architecture.startswith("clip") and subject.model_config.get("eos_token_id") == 2
    if is_old_clip and eos is not None and eos < subject.tokenizer.vocab_size - 1:
        yield Finding(
            "id-conflict",
            "warning",
            "CLIP takes an added token for the end of a text",
            "`eos_token_id` in config.json is 2, so transformers pools a text at its highest id. That was EOS until "
            f"{name_of(subject.tokenizer, eos + 1)} was added. A text that holds it gets a wrong embedding.",
            f"Set `eos_token_id` to {eos} in config.json.",
            {"role": "eos", "file": "config.json", "listed_id": 2, "id": eos},
        )
