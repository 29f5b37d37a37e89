"""Configs that one other program reads in place of those of transformers, and that may contradict them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mergescope.analysis.diagnose.check.faults.files.lengths import usable_positions
from mergescope.analysis.diagnose.check.faults.special.turn_end import turn_end
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.stop_ids import ids_in
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.inputs import ids_of, name_of
from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile, read_json
from mergescope.report.blocks import Severity
from mergescope.report.prose import listed, quoted

_SENTENCE_CONFIG = "sentence_bert_config.json"
# For each file, the program that reads it, and the part and key that hold its stop ids.
_STOP_SETTINGS = {
    "genai_config.json": ("onnxruntime-genai", "model", "eos_token_id"),
    "mlc-chat-config.json": ("MLC LLM", "conv_template", "stop_token_ids"),
}


def other_configs(subject: Subject) -> dict[str, Path]:
    """Those that lie in the model's folder, by name."""
    path = subject.spec.about.path
    if not path or not subject.json.tokenizer_config:
        return {}
    paths = {name: Path(path).with_name(name) for name in (*_STOP_SETTINGS, _SENTENCE_CONFIG)}
    return {name: each for name, each in paths.items() if each.is_file()}


def other_stop_lists(subject: Subject) -> Iterator[Finding]:
    for name, (program, part, key) in _STOP_SETTINGS.items():
        settings = _read(subject, name).get(part)
        if not isinstance(settings, dict):
            continue
        end = turn_end(subject)
        if end is None or end.terminator is None:
            continue
        stops = ids_in({"eos_token_id": settings.get(key)}, "eos")
        if set(stops).isdisjoint(end.ids):
            declared = listed(name_of(subject.tokenizer, token_id) for token_id in stops)
            yield Finding(
                "stop-token",
                "warning",
                f"{name} lacks the token that ends a turn",
                f"The template ends an answer with {name_of(subject.tokenizer, end.terminator)}, but `{key}` there "
                f"has {declared}. {program} goes by that file, and will run on past the answer.",
                f"Add {end.terminator} to `{key}` in {name}.",
                {"terminator": end.terminator, "stop_ids": list(stops), "runtimes": [program]},
            )


def sentence_settings(subject: Subject) -> Iterator[Finding]:
    settings = _read(subject, _SENTENCE_CONFIG)
    length = settings.get("max_seq_length")
    usable = usable_positions(subject)
    if type(length) is int and usable is not None and length != usable:
        yield _other_length(length, usable)
    if settings.get("do_lower_case") is True:
        yield from _lowercased_first(subject)


def _lowercased_first(subject: Subject) -> Iterator[Finding]:
    """sentence-transformers lowercases a text before the tokenizer sees it."""
    tokenizer = subject.tokenizer
    with_capitals = [text for text in subject.added_ids if text != text.lower()][:MOST_LISTED]
    missed = [text for text in with_capitals if ids_of(tokenizer, text) != ids_of(tokenizer, text.lower())]
    if missed:
        yield Finding(
            "letter-case",
            "note",
            "sentence-transformers lowercases the special tokens in a text",
            f"{_SENTENCE_CONFIG} sets `do_lower_case`, so {listed(map(quoted, missed), 3)} in a text become ordinary "
            "words. The tokenizer alone keeps them, and so gives other ids.",
            "If your texts hold such tokens, turn that setting off, and let the tokenizer lowercase the rest.",
            {"file": _SENTENCE_CONFIG},
        )
    if ids_of(tokenizer, "The") != ids_of(tokenizer, "the"):
        yield Finding(
            "letter-case",
            "note",
            "Only sentence-transformers lowercases the text",
            f"{_SENTENCE_CONFIG} sets `do_lower_case`, but the tokenizer itself keeps capitals. Other programs give "
            "other ids, and so other embeddings.",
            "Lowercase the text before you give it to another program.",
            {"file": _SENTENCE_CONFIG},
        )


def _other_length(length: int, usable: int) -> Finding:
    is_too_long = length > usable
    setting = f"`max_seq_length` in {_SENTENCE_CONFIG} is {length:,}, and the model has {usable:,} usable positions."
    if is_too_long:
        title = "sentence-transformers lets through more tokens than the model takes"
        outcome = "A longer text makes it fail."
        repair = f"Set `max_seq_length` to {usable}."
    else:
        title = f"sentence-transformers cuts texts off after {length:,} tokens"
        outcome = "Programs that do not read that file give other embeddings for a longer text."
        repair = f"Make other programs truncate at {length}."
    evidence = {"max_seq_length": length, "positions": usable}
    severity: Severity = "warning" if is_too_long else "note"
    return Finding("max-length", severity, title, f"{setting} {outcome}", repair, evidence, is_common=not is_too_long)


def _read(subject: Subject, name: str) -> dict[str, Any]:
    """It is empty if the folder has no such file."""
    path = other_configs(subject).get(name)
    try:
        settings = read_json(LocalFile(path)) if path else {}
    except MergescopeError:
        settings = None
    if not isinstance(settings, dict):
        raise CannotExamine(f"{name} is no JSON object")
    return settings
