"""Faults in the space that some tokenizers put before a text."""

from collections.abc import Iterator

from mergescope.analysis.diagnose.check.edits import SetKey
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.inputs import chips_of, ids_of
from mergescope.pipeline.settings import has_dummy_space
from mergescope.report.prose import quoted

_EXAMPLE = "Hello"


def wrong_dummy_space(subject: Subject) -> Iterator[Finding]:
    family = subject.family
    has_space = has_dummy_space(subject.spec)
    if not family or not (subject.gguf or subject.has_tokenizer_json):
        return
    # Byte-level encoders such as RoBERTa are rightly given the space for some tasks. Models that generate are not.
    is_trained_with = False if family.pres and subject.continues_text else family.dummy_space
    if is_trained_with in (None, has_space):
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


def space_after_markers(subject: Subject) -> Iterator[Finding]:
    """The dummy space goes before each stretch of text, and so after each marker of a chat."""
    tokenizer = subject.tokenizer
    prompt = subject.conversations.prompt or ""
    for marker in subject.marker_ids:
        word = prompt.partition(marker)[2][:4]
        ids = ids_of(tokenizer, marker + word) if word.isalpha() else None
        if ids and len(ids) > 1 and tokenizer.token_bytes(ids[1]).startswith(b" "):
            setting = "`add_space_prefix` to false" if subject.gguf else "`legacy` to false, or Metaspace to `first`"
            if subject.json.tokenizer_config.get("legacy") is False:
                setting = "the dummy space in tokenizer.json by a Metaspace step with `first`, as `legacy` asks"
            yield Finding(
                "dummy-space",
                "note",
                "A space is put after each special token",
                f"The template writes {quoted(marker + word)}, and the model gets a space between the two. Programs "
                "differ in this, so the model may have been trained without it.",
                f"If it was, set {setting}.",
                {"text": marker + word, "ids": ids},
                (("Tokens", chips_of(tokenizer, ids)),),
            )
            return
