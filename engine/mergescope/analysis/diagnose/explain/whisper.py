"""Whisper's ids start with a language and a task, which the caller chooses and the files often leave out."""

from collections.abc import Iterator
from dataclasses import replace

from mergescope.formats.transformers.facts import facts
from mergescope.pipeline.tokenizer import Tokenizer

_START = "<|startoftranscript|>"
_TASKS = ("<|transcribe|>", "<|translate|>")
_MULTILINGUAL_START_ID = 50258  # In the English-only models, which take no language or task, it is one lower.


def lacks_task(tokenizer: Tokenizer) -> bool:
    """Return whether this is a multilingual Whisper that adds its start, but no language or task."""
    before = tokenizer.spec.wrap.before
    is_multilingual = before[:1] == (_MULTILINGUAL_START_ID,) and tokenizer.id_to_token(before[0]) == _START
    return is_multilingual and set(map(tokenizer.id_to_token, before)) <= {_START, "<|notimestamps|>"}


def with_chosen_task(tokenizer: Tokenizer, given: list[int]) -> Tokenizer:
    """Return the tokenizer with the language and the task of `given`, if its files name none."""
    if not lacks_task(tokenizer) or len(given) < 3:
        return tokenizer
    start, language, task = given[:3]
    languages = [tokenizer.token_to_id(f"<|{code}|>") for code in facts().whisper_languages]
    wrap = tokenizer.spec.wrap
    if start != wrap.before[0] or language not in languages or task not in map(tokenizer.token_to_id, _TASKS):
        return tokenizer
    return tokenizer.replace(wrap=replace(wrap, before=(start, language, task, *wrap.before[1:])))


def missing_task(tokenizer: Tokenizer) -> Iterator[str]:
    """A clause for the headline on right ids."""
    if lacks_task(tokenizer):
        yield (
            "they name no language and no task, such as `<|en|>` and `<|transcribe|>`, which this Whisper was trained "
            "with. In transformers, `set_prefix_tokens` adds them"
        )
