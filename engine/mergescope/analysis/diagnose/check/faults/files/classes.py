"""Whether `AutoTokenizer` finds a class for a folder, and that class the files that it needs."""

from collections.abc import Iterator
from difflib import get_close_matches

from mergescope.analysis.diagnose.check.edits import Edit, SetJson
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, Subject
from mergescope.formats.transformers.classes import CLASSES
from mergescope.formats.transformers.facts import facts
from mergescope.loading import runtimes, with_runtime
from mergescope.report.blocks import Severity
from mergescope.report.prose import quoted
from mergescope.spec import Bpe

GENERIC_CLASS = "PreTrainedTokenizerFast"
# Classes that exist, though no type of model has them by default.
_RARE_CLASSES = ("DPRContextEncoder", "DPRReader", "Wav2Vec2", "MistralCommon", "FastSpeech2Conformer", "Pop2Piano")


def unusable_class(subject: Subject) -> Iterator[Finding]:
    stored = subject.json
    name = stored.tokenizer_config.get("tokenizer_class") or stored.config.get("tokenizer_class")
    main_file = subject.spec.about.files[0]
    if modules := _own_modules(subject):
        yield from _own_code(subject, modules)
    elif not isinstance(name, str):
        yield from _no_class(subject)
    elif name == "TokenizersBackend":
        yield _class_of_version_5(subject)
    elif name.removesuffix("Fast") not in _known_classes():
        yield _unknown_class(subject, name)
    elif name == GENERIC_CLASS and not subject.has_tokenizer_json and subject.spec.about.format != "tiktoken":
        problem = f"`tokenizer_class` is `{name}`, which needs a tokenizer.json, and the folder has none."
        repair = f"Get tokenizer.json from the original model, or name the class that reads {main_file}."
        yield _unloadable("tokenizer.json is missing", problem, repair)
    elif name.removesuffix("Fast") == "LlamaTokenizer" and subject.spec.about.format == "tiktoken":
        problem = f"`{name}` reads a SentencePiece model, but {main_file} is a tiktoken rank file."
        yield _unloadable("The class cannot read this file", problem, "Use the model's tokenizer.json in its place.")


def class_of_another_scheme(subject: Subject) -> Iterator[Finding]:
    """Version 5.27 overrules this class for a byte-level vocabulary, so comparing the two versions does not show it."""
    name = subject.json.tokenizer_config.get("tokenizer_class")
    model = subject.spec.model
    is_byte_level = isinstance(model, Bpe) and model.unit == "byte"
    if name in ("LlamaTokenizer", "LlamaTokenizerFast") and is_byte_level and subject.has_tokenizer_json:
        yield Finding(
            "reader-support",
            "note",
            "Early releases of transformers 5 lose spaces, or show `Ġ`",
            f"`tokenizer_class` is `{name}`, which writes a space as `▁`, but the vocabulary is byte-level and writes "
            "it as `Ġ`. Releases such as 5.8 build the pipeline from the class all the same, unless they make an "
            "exception for this model. Versions 4 and 5.27 do not do that.",
            f"Update transformers, or set `tokenizer_class` to `{GENERIC_CLASS}`.",
            {"class": name},
        )


def overruled_gpt2_class(subject: Subject) -> Iterator[Finding]:
    """Version 5.27 knows the models whose class would lose their split pattern, as Granite's would."""
    name = subject.json.tokenizer_config.get("tokenizer_class")
    has_own_pattern = any(step.get("type") == "Split" for step in subject.json.steps("pre_tokenizer"))
    if name not in ("GPT2Tokenizer", "GPT2TokenizerFast") or not has_own_pattern:
        return
    if "transformers-5" not in runtimes(subject.tokenizer):
        return
    if with_runtime(subject.tokenizer, "transformers-5").spec.split == subject.spec.split:
        yield Finding(
            "reader-support",
            "note",
            "Early releases of transformers 5 may split text by GPT-2's pattern",
            f"`tokenizer_class` is `{name}`, but tokenizer.json has a pattern of its own. Releases such as 5.7 build "
            "the pipeline from the class, unless they make an exception for this model. Numbers and whitespace then "
            "get wrong ids. Versions 4 and 5.27 do not do that.",
            f"Update transformers, or set `tokenizer_class` to `{GENERIC_CLASS}`.",
            {"class": name},
        )


def _known_classes() -> set[str]:
    rare = {f"{prefix}Tokenizer" for prefix in _RARE_CLASSES}
    return {*CLASSES, *facts().usual_classes(), *rare, "PythonBackend", "MistralCommonBackend"}


def _class_of_version_5(subject: Subject) -> Finding:
    title = "transformers 4 cannot load this tokenizer"
    problem = f"{TOKENIZER_CONFIG} names the class `TokenizersBackend`, which only transformers 5 has."
    if not subject.has_tokenizer_json:  # The generic class would need one.
        repair = f"Set `tokenizer_class` to the class that reads {subject.spec.about.files[0]}."
        return _unloadable(title, problem, repair)
    edits = _naming(GENERIC_CLASS)
    if "model_input_names" not in subject.json.tokenizer_config:
        reason = "Otherwise transformers 4 also returns `token_type_ids`, unlike the old class."
        edits += (SetJson(TOKENIZER_CONFIG, ("model_input_names",), ["input_ids", "attention_mask"], reason),)
    return _unloadable(title, problem, f"Set `tokenizer_class` to `{GENERIC_CLASS}`, which both versions know.", edits)


def _unknown_class(subject: Subject, name: str) -> Finding:
    problem = f"`tokenizer_class` is {quoted(name)}. transformers has no tokenizer of that name, and no `auto_map` "
    problem += "leads to code for it. Version 4 fails to load it, and version 5 guesses another class."
    by_lowercase = {known.lower(): known for known in _known_classes()}
    spelled = by_lowercase.get(name.lower().removesuffix("fast"))
    if spelled:
        return _unloadable("The tokenizer's class is misspelled", problem, f"Write `{spelled}`.", _naming(spelled))
    repair = "Restore `auto_map` and the model's own Python file, or name a class that transformers has"
    near = get_close_matches(name, _known_classes(), 1, 0.9)
    if near or subject.has_tokenizer_json:
        repair += f", such as `{near[0] if near else GENERIC_CLASS}`"
    # Without a model's config, these may be the files of a tokenizer for another library.
    severity: Severity = "warning" if subject.json.config else "note"
    return _unloadable("The tokenizer's class does not exist", problem, f"{repair}.", severity=severity)


def _no_class(subject: Subject) -> Iterator[Finding]:
    model_type = subject.architecture
    has_usual_class = model_type in facts().class_of_model_type_4 or model_type in facts().class_of_model_type_5
    if subject.json.tokenizer_config and not subject.json.config:
        problem = f"{TOKENIZER_CONFIG} has no `tokenizer_class`, and no config.json came with it to say the model's "
        problem += "type. Without either, `AutoTokenizer` of transformers 4 fails with `Unrecognized model`."
        yield _unloadable("No config names the tokenizer's class", problem, _set_class(subject), severity="note")
    if not subject.json.config or has_usual_class or model_type.endswith("encoder-decoder"):
        return
    kind = f"transformers knows no tokenizer for the `model_type` {quoted(model_type)}"
    problem = f"No config has `tokenizer_class`, and {kind if model_type else 'config.json has no `model_type`'}."
    severity: Severity = "warning" if model_type else "note"
    yield _unloadable("No config names the tokenizer's class", problem, _set_class(subject), severity=severity)


def _set_class(subject: Subject) -> str:
    advice = f"Set `tokenizer_class` in {TOKENIZER_CONFIG}"
    return f"{advice}. `{GENERIC_CLASS}` runs tokenizer.json as it is." if subject.has_tokenizer_json else f"{advice}."


def _own_modules(subject: Subject) -> list[str]:
    """The Python files in which a model's own tokenizer classes are, such as "tokenization_qwen.py"."""
    auto_map = subject.json.tokenizer_config.get("auto_map")
    names = auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map
    if not isinstance(names, list):
        return []
    return [f"{name.rpartition('.')[0]}.py" for name in names if isinstance(name, str)]


def _own_code(subject: Subject, modules: list[str]) -> Iterator[Finding]:
    # A name with `--` is in another repository.
    local = [module for module in modules if "--" not in module and "/" not in module]
    present = {path.name for path in subject.folder.glob("*.py")} if subject.folder else set(local)
    if absent := [module for module in local if module not in present]:
        problem = f"`auto_map` in {TOKENIZER_CONFIG} points to {quoted(absent[0])}, which is not in the folder."
        repair = "Copy that file from the original model. Saving a fine-tuned model often leaves it behind."
        yield _unloadable("The tokenizer's own code is missing", problem, repair)
    else:
        problem = f"Its class is in {quoted(modules[0])}, which runs only with `trust_remote_code=True`. Without "
        problem += "that, loading fails or uses another class. That code was not examined."
        yield _unloadable("The tokenizer needs code of its own", problem, "Pass that option.", severity="note")


def _naming(class_name: str) -> tuple[Edit, ...]:
    return (SetJson(TOKENIZER_CONFIG, ("tokenizer_class",), class_name, "Both versions of transformers know it."),)


def _unloadable(
    title: str, problem: str, repair: str, edits: tuple[Edit, ...] = (), severity: Severity = "warning"
) -> Finding:
    return Finding("loader-class", severity, title, problem, repair, {"runtimes": ["transformers-4"]}, edits=edits)
