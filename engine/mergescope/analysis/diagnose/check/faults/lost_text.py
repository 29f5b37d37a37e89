"""Ordinary text that is lost or damaged on its way to the model, or that cannot be encoded at all."""

from collections.abc import Iterator

from mergescope.analysis.diagnose.check.conversation import QUESTION
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe

_RARE_TEXT = "a 𓀀 b"  # No vocabulary has a token for an Egyptian hieroglyph.
# Texts that a model for chat or code must get as they are, by what each one holds.
_EVERYDAY_TEXTS = {
    "spaces": "one two",
    "newlines": "one\ntwo",
    "indentation": "if x:\n    y",
    "accents": "un café",
    "punctuation": "a, b: (c)",
}


def missing_unknown_token(subject: Subject) -> Iterator[Finding]:
    """A vocabulary without byte tokens needs an unknown token for the characters that it lacks."""
    spec = subject.spec
    is_byte_level = isinstance(spec.model, Bpe) and spec.model.unit == "byte"
    if (
        not subject.has_tokenizer_json
        or is_byte_level
        or spec.fallback.byte_ids
        or spec.fallback.unknown_id is not None
    ):
        return
    subject.require_ids()
    ids = ids_of(subject.tokenizer, _RARE_TEXT)
    outcome = "makes tokenizers raise an error" if ids is None else "is dropped without a word"
    yield Finding(
        "unknown-token",
        "warning",
        "There is no unknown token",
        "The model of tokenizer.json names no unknown token, or one that is not in its vocabulary. A character that "
        f"has no token, as in {quoted(_RARE_TEXT)}, {outcome}.",
        "Put the unknown token into the model's own vocabulary, and name it as the model's `unk_token` or `unk_id`.",
        {"text": _RARE_TEXT, "ids": ids},
    )


def altered_text(subject: Subject) -> Iterator[Finding]:
    """A known vocabulary that can spell any text, behind a normalizer or a split that takes some of it away."""
    family = subject.family
    tokenizer = subject.tokenizer
    if family is None or family.eos is not None or not subject.may_generate:  # Encoders do tidy their input.
        return
    for what, text in _EVERYDAY_TEXTS.items():
        ids = ids_of(tokenizer, text)
        if ids is None:
            continue
        # The chunks are what is left of the text before any token is looked for.
        kept = as_text(b"".join(chunk.data for chunk in tokenizer.trace(text).chunks)).replace("▁", " ").strip()
        if kept != text:
            yield Finding(
                "text-altered",
                "warning",
                f"The model does not get a text's {what}",
                f"This is the vocabulary of {family.name}, which takes text as it is. But the file's normalizer or "
                f"pre-tokenizer turns {quoted(text)} into {quoted(kept)}.",
                subject.copy_from_original("those settings"),
                {"text": text, "kept": kept, "ids": ids},
                (("Tokens", chips_of(tokenizer, ids)),),
            )
            return


def stripped_whitespace(subject: Subject) -> Iterator[Finding]:
    """The template writes whitespace beside a marker whose flags swallow it."""
    prompt = subject.conversations.prompt or ""
    stripping = [token for token in subject.spec.special.tokens if token.lstrip or token.rstrip]
    swallowing = [
        token.id
        for token in stripping
        if (token.rstrip and f"{as_text(token.text)}\n" in prompt)
        or (token.lstrip and f"\n{as_text(token.text)}" in prompt)
    ]
    if not swallowing or QUESTION not in prompt:
        return
    names = listed(name_of(subject.tokenizer, token_id) for token_id in swallowing)
    cause = "llama.cpp does that for this model's name" if subject.gguf else "Their `lstrip` or `rstrip` flag does that"
    yield Finding(
        "whitespace-stripped",
        "note",
        "The template's newlines never reach the model",
        f"The whitespace beside {names} is dropped while encoding. {cause}. Phi-3 was trained this way, but a program "
        "that ignores such flags gives the model other ids.",
        "None is needed, if the model was trained this way.",
        {"ids": swallowing},
    )
