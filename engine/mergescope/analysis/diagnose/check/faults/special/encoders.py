"""What models like BERT need: a mask that stands for a whole word, and a way to join two texts."""

from collections.abc import Iterator

from mergescope.analysis.diagnose.check.faults.files.classes import GENERIC_CLASS
from mergescope.analysis.diagnose.check.faults.special.markers import setting_flags
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, Subject
from mergescope.analysis.inputs import chips_of, ids_of, name_of
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted

_CLASSES_WITHOUT_SEGMENTS = (GENERIC_CLASS, "DistilBertTokenizer", "DistilBertTokenizerFast")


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
        edits = tuple(
            setting_flags(subject, {mask_text}, {"lstrip": True}, "The mask stands for a word and its space.")
        )
        repair = "Set `lstrip` to true for the mask token."
        classes = subject.model_classes
        # A model that was trained further on texts with a typed mask has learned that lone space.
        if classes and not any(name.endswith(("MaskedLM", "PreTraining")) for name in classes):
            repair += " Leave it if this model was fine-tuned on texts that hold the mask."
            edits = ()
        yield Finding(
            "mask-space",
            "warning",
            "The space before the mask becomes a token of its own",
            f"{quoted(mask_text)} lacks the flag `lstrip`. In training, a mask stood for a word with its space, so "
            f"for {quoted(text)} the model fills in odd pieces.",
            repair,
            {"text": text, "ids": ids},
            ((f"{quoted(text)} is now", chips_of(tokenizer, ids)),),
            edits,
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


def loses_segments(tokenizer: Tokenizer) -> bool:
    """Return whether the model tells two texts apart by `token_type_ids`, and transformers 5 returns none."""
    stored = stored_json(tokenizer.spec)
    names = stored.tokenizer_config.get("model_input_names")
    class_has_none = stored.tokenizer_config.get("tokenizer_class") in _CLASSES_WITHOUT_SEGMENTS
    are_absent = "token_type_ids" not in names if isinstance(names, list) else class_has_none
    has_segments = (
        any(part.type_id for part in tokenizer.spec.wrap.pair or ()) and stored.config.get("type_vocab_size") == 2
    )
    return are_absent and has_segments


def lost_segments(subject: Subject) -> Iterator[Finding]:
    if loses_segments(subject.tokenizer) and not subject.is_sentence_model:
        yield Finding(
            "pair-template",
            "warning",
            "The tokenizer returns no `token_type_ids`",
            "The model marks the second text of a pair by them, and without them takes both texts for the first. "
            "transformers 5 returns them for this class only if `model_input_names` lists them.",
            f"Add `token_type_ids` to `model_input_names` in {TOKENIZER_CONFIG}, unless it was trained without them.",
            {"pair": [list(part) for part in subject.spec.wrap.pair or ()]},
        )


def returns_unwanted_segments(tokenizer: Tokenizer) -> bool:
    """Return whether the class returns `token_type_ids`, on which DistilBERT fails in transformers 4."""
    stored = stored_json(tokenizer.spec)
    names = stored.tokenizer_config.get("model_input_names")
    are_returned = "token_type_ids" in names if isinstance(names, list) else stored.tokenizer_class == "BertTokenizer"
    return are_returned and stored.config.get("model_type") == "distilbert"


def unwanted_segments(subject: Subject) -> Iterator[Finding]:
    if returns_unwanted_segments(subject.tokenizer) and not subject.is_sentence_model:
        yield Finding(
            "loader-class",
            "note",
            "The tokenizer returns `token_type_ids`, which DistilBERT does not take",
            "In transformers 4, `model(**inputs)` then fails with an unexpected keyword. Version 5 saves the "
            "tokenizer this way.",
            f"For version 4, set `model_input_names` in {TOKENIZER_CONFIG} to `input_ids` and `attention_mask`.",
            {"class": subject.json.tokenizer_class},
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
