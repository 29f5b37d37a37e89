"""Settings at which transformers or tokenizers stops with an error. mergescope itself reads past them."""

import codecs
import json
from collections.abc import Iterator
from itertools import islice
from types import UnionType
from typing import Any, NamedTuple

from mergescope.analysis.diagnose.check.edits import REMOVED, JsonPath, Resave, SetJson
from mergescope.analysis.diagnose.check.faults.files.fields import faulty_fields, is_count
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, Finding
from mergescope.analysis.diagnose.check.stop_ids import GENERATION_CONFIG, model_configs
from mergescope.analysis.diagnose.check.subject import (
    PROCESSOR_TEMPLATE,
    TOKENIZER_CONFIG,
    TOKENIZER_JSON,
    TOKENS_MAP,
    Subject,
)
from mergescope.formats.stored import JsonObject, token_text
from mergescope.report.blocks import Severity
from mergescope.report.prose import listed, quoted

_JSON_KEYS = {
    *("version", "truncation", "padding", "added_tokens"),
    *("normalizer", "pre_tokenizer", "post_processor", "decoder", "model"),
}
_MOST_FAULTY_PARTS = 3
_RETYPE = 'Give a token as its text alone, or add `"__type": "AddedToken"` to its object.'
_USUAL_SENTINELS = 100
_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
# transformers refuses a setting that has the name of one of a tokenizer's methods.
_METHODS = ("add_special_tokens", "add_tokens", "encode", "decode", "tokenize", "pad", "get_vocab")
# transformers opens a tokenizer without these files.
_OUTCOME_WITHOUT = {
    GENERATION_CONFIG: "Its stop tokens are lost.",
    PROCESSOR_TEMPLATE: "A processor, which reads it, fails to load.",
}
# The types that transformers takes for some settings of tokenizer_config.json.
_CONFIG_TYPES: dict[str, type | UnionType] = {
    "added_tokens_decoder": dict,
    "additional_special_tokens": list | None,
    "auto_map": dict | list,
    "extra_special_tokens": dict | list | None,
    "model_input_names": list | dict | str,
    "model_max_length": int | float | None,
    "split_special_tokens": bool,
    "tokenizer_class": str | None,
}
_TOKENIZERS_FAILS = "The tokenizers library refuses the file, and so does every program that uses it."
_TRANSFORMERS_FAILS = "transformers fails on this tokenizer."


class _BadSetting(NamedTuple):
    key: str
    problem: str  # It follows the file's name in a sentence.
    repair: str
    changes: tuple[tuple[JsonPath, Any], ...] = ()  # Paths in the file, and their right values.


def unreadable_configs(subject: Subject) -> Iterator[Finding]:
    for name, reason in subject.json.unreadable.items():
        outcome = _OUTCOME_WITHOUT.get(name)
        if name in (TOKENS_MAP, "added_tokens.json") and not subject.json.reads_older_configs:
            outcome = "transformers does not need it here, but other programs read it."
        yield Finding(
            "runtime-refuses",
            "warning" if outcome else "error",
            f"{name} cannot be read",
            f"{reason} {outcome or 'transformers fails to load this model.'}",
            "Correct the file, or get it again from its source.",
            {"file": name, "reasons": [reason]},
        )


def byte_order_marks(subject: Subject) -> Iterator[Finding]:
    marks = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    for name, file in subject.json.files.items():
        if name.endswith((".json", ".jinja")) and file.read(0, 3).startswith(marks):
            is_json = name.endswith(".json")
            outcome = "transformers cannot parse such JSON." if is_json else "It ends up at the start of every prompt."
            yield byte_order_mark(name, outcome)


def byte_order_mark(name: str, outcome: str) -> Finding:
    """The finding for a file that starts with one. `outcome` is a sentence on what that does to its reader."""
    return Finding(
        "invalid-setting",
        "warning",
        f"{name} starts with a byte order mark",
        f"Some editors on Windows put one at the start of a file. {outcome}",
        "Save the file as UTF-8 without that mark.",
        {"file": name},
        edits=(Resave(name, "Programs misread it."),),
    )


def invalid_settings(subject: Subject) -> Iterator[Finding]:
    if subject.has_tokenizer_json and subject.json.tokenizer.get("version") in (None, "1.0"):
        yield from _findings(TOKENIZER_JSON, _in_tokenizer_json(subject), "error", _TOKENIZERS_FAILS)
    yield from _findings(TOKENIZER_CONFIG, _in_tokenizer_config(subject), "error", _TRANSFORMERS_FAILS)
    yield from _findings(TOKENIZER_CONFIG, _miscounted_sentinels(subject), "error", _TRANSFORMERS_FAILS)
    yield from _findings(TOKENS_MAP, _in_tokens_map(subject), "warning", "transformers 5 fails on this tokenizer.")
    for file, settings in model_configs(subject.json).items():
        outcome = "Generation fails, or ignores the setting."
        yield from _findings(file, _in_model_config(subject, dict(settings)), "warning", outcome)


def _findings(file: str, settings: Iterator[_BadSetting], severity: Severity, outcome: str) -> Iterator[Finding]:
    for setting in settings:
        yield Finding(
            "invalid-setting",
            severity,
            f"{quoted(setting.key)} in {file} is invalid",
            f"{file} {setting.problem}. {outcome}",
            setting.repair,
            {"file": file, "paths": [list(path) for path, _ in setting.changes[:MOST_LISTED]]},
            edits=tuple(SetJson(file, path, value, "The setting was invalid.") for path, value in setting.changes),
            # Where generation stops can be judged only once these are ids.
            symptoms=("stop-token",) if setting.key == "eos_token_id" and setting.changes else (),
        )


def _in_tokenizer_json(subject: Subject) -> Iterator[_BadSetting]:
    document = subject.json.tokenizer
    if unknown := sorted(document.keys() - _JSON_KEYS):
        yield _BadSetting(
            unknown[0], f"has {listed(map(quoted, unknown))}, which is not part of its format", "Take it out."
        )
    yield from _incomplete_added_tokens(subject)
    for key, part, names in islice(faulty_fields(subject.json), _MOST_FAULTY_PARTS):
        problem = f"has {part} without a valid {listed(map(quoted, names))}"
        yield _BadSetting(key, problem, "Give each a valid value, as the original file has.")
    for stage in ("normalizer", "pre_tokenizer", "post_processor", "decoder"):
        for step in subject.json.steps(stage):
            kind = step.get("type")
            if kind == "Metaspace" and step.get("add_prefix_space") is False and step.get("prepend_scheme") != "never":
                problem = f"has a Metaspace step in `{stage}` whose `add_prefix_space` is false, while its "
                problem += "`prepend_scheme` is not `never`. tokenizers accepted that only before version 0.19"
                yield _BadSetting(stage, problem, "Set `prepend_scheme` to `never`, if no space is to be added.")
            elif kind == "Precompiled" and step.get("precompiled_charsmap") is None:
                yield _BadSetting(
                    stage, "has a Precompiled normalizer whose `precompiled_charsmap` is null", "Take it out."
                )


def _incomplete_added_tokens(subject: Subject) -> Iterator[_BadSetting]:
    tokens = {token.text.decode(errors="replace"): token for token in subject.spec.special.tokens}
    entries = subject.json.tokenizer.get("added_tokens") or ()
    gaps = []
    for place, entry in enumerate(entries):
        if not is_count(entry.get("id")):
            gaps.append((place, "id"))
        gaps += [(place, flag) for flag in _TOKEN_FLAGS if type(entry.get(flag)) is not bool]
    if not gaps:
        return
    first = entries[gaps[0][0]]
    changes = tuple(
        (("added_tokens", place, key), getattr(token, key))
        for place, key in gaps
        if (token := tokens.get(entries[place]["content"]))
    )
    absent = listed(quoted(key) for place, key in gaps if place == gaps[0][0])
    problem = f"lists the added token {quoted(first['content'])} without a valid {absent}"
    yield _BadSetting("added_tokens", problem, "Give each added token its id and all five flags.", changes)


def _in_tokenizer_config(subject: Subject) -> Iterator[_BadSetting]:
    config = subject.json.tokenizer_config
    # While the config lists no added tokens, the tokens of special_tokens_map.json take the place of its own.
    replaced = subject.json.special_tokens_map if subject.json.reads_older_configs else ()
    for key, value in config.items():
        if key in _METHODS:
            problem = f"has the setting `{key}`, which conflicts with the tokenizer's method of that name"
            yield _BadSetting(key, problem, "Take it out.", (((key,), REMOVED),))
        elif key in ("padding_side", "truncation_side") and value not in ("left", "right"):
            yield _BadSetting(key, f"has {quoted(str(value))} as `{key}`", "Set it to `left` or `right`.")
        elif key == "model_max_length" and isinstance(value, str):
            changes = (((key,), int(value)),) if value.isdecimal() and len(value) < 40 else ()
            yield _BadSetting(key, f"has a string as `{key}`", "Write it as a number.", changes)
        elif key == "unk_token" and token_text(value) == "" and "" in _ends_in(config) and key not in replaced:
            repair = "Name the real tokens in `unk_token`, `bos_token` and `eos_token`, such as `<unk>`."
            yield _BadSetting(
                key, "has the empty text as `unk_token`, so looking a token up recurses without end", repair
            )
        elif key.endswith("_token") and _is_untyped_token(value) and key not in replaced:
            problem = f'has an object without `"__type": "AddedToken"` as {quoted(key)}'
            yield _BadSetting(key, problem, _RETYPE, (((key,), _as_accepted(value)),))
        elif key == "additional_special_tokens" and isinstance(value, str):
            yield _BadSetting(key, f"has a string as `{key}`", "Make it a list.", (((key,), [value]),))
        elif key == "additional_special_tokens" and isinstance(value, list) and any(map(_is_untyped_token, value)):
            yield _BadSetting(key, f"has objects in `{key}`", _RETYPE, (((key,), list(map(_as_accepted, value))),))
        elif key == "chat_template" and isinstance(value, list) and not all(isinstance(each, dict) for each in value):
            problem = f"has a list as `{key}` whose items are not objects with a `name` and a `template`"
            yield _BadSetting(key, problem, "Give the template as one string.")
        elif key == "added_tokens_decoder" and isinstance(value, dict) and str in map(type, value.values()):
            repair = "Give each token as an object, with its text as `content`."
            yield _BadSetting(key, f"has plain texts in `{key}`", repair)
        elif not isinstance(value, _CONFIG_TYPES.get(key, object)):
            problem = f"has {quoted(json.dumps(value))} as `{key}`, which is of the wrong type"
            yield _BadSetting(key, problem, "Correct it, or take it out.")


def _in_tokens_map(subject: Subject) -> Iterator[_BadSetting]:
    key = "additional_special_tokens"
    value = subject.json.special_tokens_map.get(key)
    if value is None or not subject.json.reads_older_configs:
        return
    config = subject.json.tokenizer_config
    has_newer_list = key in config or config.get("extra_special_tokens")
    if not isinstance(value, list):
        yield _BadSetting(key, f"has {quoted(json.dumps(value))} as `{key}`", "Make it a list.")
    elif any(isinstance(token, dict) for token in value) and not has_newer_list:
        if any(map(_has_flags, value)):
            repair = "Load it with transformers 4 and save it again. Texts alone would lose flags such as `lstrip`."
            yield _BadSetting(key, f"has objects in `{key}`", repair)
        else:
            texts = [token_text(token) for token in value]
            yield _BadSetting(key, f"has objects in `{key}`", "Give each token's text alone.", (((key,), texts),))


def _has_flags(token: Any) -> bool:
    return isinstance(token, dict) and any(token.get(flag) for flag in ("lstrip", "rstrip", "single_word"))


def _as_accepted(token: Any) -> Any:
    """A token as tokenizer_config.json must have it. Only an object keeps flags that change ids."""
    return token | {"__type": "AddedToken"} if _has_flags(token) else token_text(token)


def _miscounted_sentinels(subject: Subject) -> Iterator[_BadSetting]:
    """T5's class insists that `extra_ids` is 0, or the number of `<extra_id_N>` tokens that are listed."""
    if subject.json.tokenizer_class != "T5Tokenizer":
        return
    config = subject.json.tokenizer_config
    expected = config.get("extra_ids", _USUAL_SENTINELS)
    tokens = config.get("additional_special_tokens")
    count = sum("<extra_id_" in str(token_text(token)) for token in tokens) if isinstance(tokens, list) else 0
    if expected is None or (count and expected not in (0, count)):
        problem = f"lists {count:,} tokens like `<extra_id_0>` in `additional_special_tokens`, while `extra_ids` is "
        problem += quoted(json.dumps(expected))
        changes = ((("extra_ids",), count),) if count else ()
        yield _BadSetting("extra_ids", problem, "Set it to the number of such tokens in the vocabulary.", changes)


def _ends_in(config: JsonObject) -> list[Any]:
    """transformers looks these two up as it loads, and falls back on the unknown token."""
    return [token_text(config.get(key)) for key in ("bos_token", "eos_token")]


def _in_model_config(subject: Subject, settings: dict[str, Any]) -> Iterator[_BadSetting]:
    for role in ("bos", "eos", "pad"):
        key = f"{role}_token_id"
        value = settings.get(key)
        values = value if isinstance(value, list) and role == "eos" else [value]
        if value is None or all(type(each) is int for each in values):
            continue
        ids = [subject.added_ids.get(each) if isinstance(each, str) else each for each in values]
        is_clear = all(type(each) is int for each in ids)
        changes = (((key,), ids if len(ids) > 1 else ids[0]),) if is_clear else ()
        yield _BadSetting(
            key, f"has {quoted(str(value))} as `{key}`, which is not an id", "Give the token's id.", changes
        )


def _is_untyped_token(value: Any) -> bool:
    return isinstance(value, dict) and "content" in value and value.get("__type") != "AddedToken"
