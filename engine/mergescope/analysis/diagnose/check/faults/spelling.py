"""A pipeline that spells text in one way, in front of a vocabulary that is spelled in another."""

from collections.abc import Iterator

import numpy as np

from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.inputs import as_text, chips_of, ids_of
from mergescope.report.prose import quoted
from mergescope.spec import Kind
from mergescope.strings import Strings

_SAMPLE_SIZE = 2000
_FEWEST_TOKENS = 200
_WORDS_TRIED = 20
_SCHEMES = {"Ġ": "GPT-2's byte alphabet", "▁": "SentencePiece"}


def wrong_scheme(subject: Subject) -> Iterator[Finding]:
    """The vocabulary marks the start of a word with `Ġ` or `▁`, and encoding never gives such a token."""
    tokenizer = subject.tokenizer
    mark = space_mark(subject)
    if mark is None or not (subject.gguf or subject.has_tokenizer_json):
        return
    if subject.gguf:
        # This needs no ids, which matters since such a file often lacks the merges or byte tokens to give any.
        wrong_model = "llama" if mark == "Ġ" else "gpt2"
        if subject.gguf.model != wrong_model or (mark == "▁" and subject.spec.about.scheme != "Byte-level BPE"):
            return
    words = [text[1:] for text in _sample(subject) if text[0] == mark and text[1:].isalpha() and text[1:].isascii()]
    text = " ".join(words[:_WORDS_TRIED])
    ids = ids_of(tokenizer, text)
    if not subject.gguf and (len(words) < 2 or not ids or any(mark in tokenizer.id_to_token(i) for i in ids)):
        return
    example = " ".join(words[:2])
    example_ids = ids_of(tokenizer, example) or []
    if subject.gguf:
        cause = f"`tokenizer.ggml.model` is {quoted(subject.gguf.model)}, which writes spaces in another way"
    else:
        cause = "its normalizer and pre-tokenizer never write that"
    edits = _model_edits(subject, mark)
    yield Finding(
        "wrong-scheme",
        "error",
        "The file's settings are for another kind of vocabulary",
        f"The vocabulary writes a space as `{mark}`, as {_SCHEMES[mark]} does, but {cause}. No word gets the token "
        "that the model was trained on, spaces are lost, and the runtime may crash.",
        "Set `tokenizer.ggml.model` to `gpt2`." if edits else subject.copy_from_original("the settings"),
        {"space": mark, "text": example, "ids": example_ids},
        ((f"{quoted(example)} is now", chips_of(tokenizer, example_ids)),) if example_ids else (),
        edits,
    )


def _model_edits(subject: Subject, mark: str) -> tuple[Edit, ...]:
    if mark != "Ġ" or not isinstance(subject.key("merges"), Strings):
        return ()
    return (SetKey("model", "gpt2", "The vocabulary is byte-level BPE."),)


def space_mark(subject: Subject) -> str | None:
    """Return `Ġ` or `▁`, if that is how many of the vocabulary's tokens start."""
    sample = _sample(subject)
    for mark in _SCHEMES:
        if len(sample) >= _FEWEST_TOKENS and sum(text[0] == mark for text in sample) > len(sample) / 10:
            return mark
    return None


def _sample(subject: Subject) -> list[str]:
    """Some ordinary tokens from all over the vocabulary, as the file spells them."""
    vocabulary = subject.spec.vocabulary
    ids = np.flatnonzero((vocabulary.kinds == Kind.NORMAL) & (vocabulary.spellings.lengths > 0))
    return [as_text(text) for text in vocabulary.spellings.take(ids[:: len(ids) // _SAMPLE_SIZE + 1])]


def wrong_case(subject: Subject) -> Iterator[Finding]:
    """Lowercasing is on for a vocabulary that has capitals, or off for one that has none."""
    tokenizer = subject.tokenizer
    words = [text.lstrip("Ġ▁#") for text in _sample(subject)]
    words = [word for word in words if word.isascii() and word.isalpha() and len(word) > 1]
    ids = ids_of(tokenizer, "Hello")
    lower_ids = ids_of(tokenizer, "hello")
    if len(words) < _FEWEST_TOKENS or not ids or not lower_ids:
        return
    share = sum(not word.islower() for word in words) / len(words)
    unknown = subject.spec.fallback.unknown_id
    if ids == lower_ids and unknown not in ids and share > 0.1:
        title = "Text is lowercased for a vocabulary that has capitals"
        message = f"About {share:.0%} of its words have a capital letter, and no text can reach them."
    elif unknown in ids and unknown not in lower_ids and share == 0:
        title = "Text is not lowercased for a vocabulary that has no capitals"
        message = "Every word with a capital letter becomes the unknown token."
    else:
        return
    lowercase = share == 0
    setting = (
        "`tokenizer.ggml.normalizer.lowercase`"
        if subject.gguf
        else "`do_lower_case`, and the normalizer's `lowercase`,"
    )
    yield Finding(
        "letter-case",
        "warning",
        title,
        message,
        f"Set {setting} to {str(lowercase).lower()}, unless the model was trained like this.",
        {"text": "Hello", "ids": ids, "share_with_capitals": share},
        (("`Hello` is now", chips_of(tokenizer, ids)),),
        tuple(_case_edits(subject, lowercase)) if lowercase else (),
    )


def _case_edits(subject: Subject, lowercase: bool) -> Iterator[Edit]:
    reason = "The vocabulary has no capital letters."
    if subject.gguf:
        if subject.gguf.model == "bert":
            yield SetKey("normalizer.lowercase", lowercase, reason)
        return
    is_bert = (subject.json.tokenizer.get("normalizer") or {}).get("type") == "BertNormalizer"
    if subject.has_tokenizer_json and is_bert:
        yield SetJson(TOKENIZER_JSON, ("normalizer", "lowercase"), lowercase, reason)
    if is_bert and "do_lower_case" in subject.json.tokenizer_config:
        yield SetJson(TOKENIZER_CONFIG, ("do_lower_case",), lowercase, reason)
