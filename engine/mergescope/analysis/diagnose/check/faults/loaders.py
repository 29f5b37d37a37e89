"""Faults that give a model folder other ids in one program than in another."""

from collections.abc import Iterator
from dataclasses import replace

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.edits import Edit, SetJson
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.search import disagreement, passing, shortest
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.loading import runtimes, with_runtime
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted

_GENERIC_CLASS = "PreTrainedTokenizerFast"
_PROGRAMS = {"transformers-4": "transformers 4", "transformers-5": "transformers 5", "tokenizers": "tokenizers"}
# A difference is shown on the first of these that has it, since they are easier to read than the shortest text.
_READABLE_TEXTS = ("Hello", "Hello world", "Hello ", " Hello", "Hello  world", "Hello\nworld", "Hello\n", "In 2024")


def loader_class(subject: Subject) -> Iterator[Finding]:
    """transformers 4 mostly runs tokenizer.json as it is. Version 5 builds the pipeline from the class."""
    if "transformers-5" not in runtimes(subject.tokenizer):
        yield from filter(None, [_ignored_switch(subject, subject.tokenizer)])
        raise CannotExamine("no config leads transformers to a tokenizer class")
    if subject.json.unreadable.keys() - {"generation_config.json"}:
        raise CannotExamine("a config cannot be read")
    if finding := _known_load_failure(subject):
        yield finding
        return
    loaded = {name: with_runtime(subject.tokenizer, name) for name in _PROGRAMS if name in runtimes(subject.tokenizer)}
    version_4 = loaded["transformers-4"]
    version_5 = loaded["transformers-5"]
    for version in version_4, version_5:
        refusal = version.spec.refusal
        if refusal and refusal.code == "runtime-refuses" and not subject.spec.refusal:
            runtime = version.spec.about.runtime
            finding = _cannot_load(runtime, refusal.message, "Use the other version, or correct the files.")
            # Files that need the current version are not at fault for that.
            yield replace(finding, severity="note") if runtime == "transformers-4" else finding
            return
    if version_4.refusal or version_5.refusal:
        raise CannotExamine("mergescope cannot run this tokenizer's class as both versions do")
    finding = _disagreement(subject, version_4, version_5)
    alone = loaded.get("tokenizers")
    if alone and not alone.refusal:
        finding = _invented_tokens(alone, version_5) or finding or _disagreement(subject, alone, version_5)
    if finding := finding or _ignored_switch(subject, version_5):
        yield finding


def _ignored_switch(subject: Subject, loaded: Tokenizer) -> Finding | None:
    """The config asks for BOS or EOS, and neither version of transformers adds it."""
    config = subject.json.tokenizer_config
    for role, added in ("bos", loaded.spec.wrap.before), ("eos", loaded.spec.wrap.after):
        key = f"add_{role}_token"
        if config.get(key) is True and config.get(f"{role}_token") and not added:
            return Finding(
                "loader-class",
                "warning",
                f"The files disagree on adding {role.upper()}",
                f"`{key}` is true in {TOKENIZER_CONFIG}, but transformers goes by tokenizer.json, which adds none. "
                "Programs that read the config, such as llama.cpp's converter, add it.",
                "Make both say what the model was trained with.",
                {"key": key, "config": True, "ids": ids_of(loaded, "", add_special=True)},
            )
    return None


def _invented_tokens(alone: Tokenizer, configured: Tokenizer) -> Finding | None:
    """transformers silently makes a new token of a text that a config names and tokenizer.json lacks."""
    ids = range(alone.vocab_size, configured.vocab_size)
    if not ids:
        return None
    return Finding(
        "id-conflict",
        "warning",
        "A config names a token that tokenizer.json lacks",
        f"transformers adds {listed((name_of(configured, token_id) for token_id in ids[:5]), total=len(ids))} to the "
        "vocabulary as it loads. Programs that read only tokenizer.json take such a token for ordinary text, and the "
        "model has never seen its id unless it was trained this way.",
        f"If the model was trained with it, add it to {TOKENIZER_JSON}. Otherwise correct {TOKENIZER_CONFIG}.",
        {"ids": list(ids[:MOST_LISTED]), "texts": [configured.id_to_token(i) for i in ids[:MOST_LISTED]]},
    )


def _disagreement(subject: Subject, first: Tokenizer, second: Tokenizer) -> Finding | None:
    text, is_ordinary = _differing_text(subject, first, second)
    if text is None:
        return None
    ids = ids_of(first, text, add_special=True) or []
    other_ids = ids_of(second, text, add_special=True) or []
    differing, other_differing = parting(ids, other_ids)
    against_the_file = first.spec.about.runtime == "tokenizers"
    names = ("tokenizer.json alone", "transformers") if against_the_file else ("transformers 4", "transformers 5")
    if against_the_file:
        cause = f"transformers applies {TOKENIZER_CONFIG} on top of tokenizer.json, and programs that read only "
        cause += "tokenizer.json do not"
        repair = "Make both files say what the model was trained with. Saving the tokenizer with transformers does so."
    else:
        cause = (
            f"The two versions make different pipelines of these files for {quoted(subject.json.tokenizer_class or '')}"
        )
        repair = "Use the version that the model was trained with."
        if subject.has_tokenizer_json:
            repair += f" To make both take tokenizer.json as it is, set `tokenizer_class` to `{_GENERIC_CLASS}`."
    return Finding(
        "loader-class",
        "warning" if is_ordinary else "note",
        f"{names[0]} and {names[1]} give different ids",
        f"{cause}. That changes the ids of {quoted(text)}.",
        repair,
        {
            "class": subject.json.tokenizer_class,
            "text": text,
            "runtimes": [first.spec.about.runtime, second.spec.about.runtime],
            "ids": ids,
            "class_ids": other_ids,
        },
        ((names[0], chips_of(first, ids, differing)), (names[1], chips_of(second, other_ids, other_differing))),
    )


def _differing_text(subject: Subject, first: Tokenizer, second: Tokenizer) -> tuple[str | None, bool]:
    """A text whose ids differ, and whether the difference will matter in ordinary use."""
    text, is_ordinary = (None, False) if _have_same_steps(first, second) else _differing_body(subject, first, second)
    same_ends = (first.spec.wrap.before, first.spec.wrap.after) == (second.spec.wrap.before, second.spec.wrap.after)
    if same_ends or is_ordinary:
        return text, is_ordinary
    # Where no config speaks of BOS or EOS, the difference is only a class's default.
    is_asked_for = any(f"add_{role}_token" in subject.json.tokenizer_config for role in ("bos", "eos"))
    return _READABLE_TEXTS[0], is_asked_for or first.spec.about.runtime == "tokenizers"


def _differing_body(subject: Subject, first: Tokenizer, second: Tokenizer) -> tuple[str | None, bool]:
    """The same, leaving BOS and EOS aside."""
    differs = disagreement(first, second)
    eos = subject.spec.roles.get("eos")
    tokens = [as_text(token.text) for token in first.spec.special.tokens if token.id == eos]
    tokens += [*subject.marker_ids][:20]
    around_tokens = [frame.format(token) for token in tokens for frame in ("{}Hello", "Hello{}", "Hello {} world")]
    if readable := passing([*_READABLE_TEXTS, *around_tokens], [differs]):
        return readable[0], True
    if ordinary := passing(probes.ORDINARY, [differs]):
        return shortest([ordinary], differs), len(ordinary) > 2 or any(map(str.isascii, ordinary))
    other_tokens = {as_text(token.text) for each in (first, second) for token in each.spec.special.tokens[:500]}
    return shortest([probes.short_texts(), [f"a {token} a" for token in sorted(other_tokens)]], differs), False


def _have_same_steps(first: Tokenizer, second: Tokenizer) -> bool:
    """True spares building the tables of a second tokenizer, which takes long for a large vocabulary."""
    a = first.spec
    b = second.spec
    same_stages = (a.special, a.normalize, a.split, a.fallback) == (b.special, b.normalize, b.split, b.fallback)
    return same_stages and _settings(a.model) == _settings(b.model)


def _settings(model: object) -> dict[str, object]:
    return {name: value for name, value in vars(model).items() if name not in ("merges", "symbols")}


def _known_load_failure(subject: Subject) -> Finding | None:
    """A setting at which transformers 4 stops with an error, and for which there is a repair."""
    config = subject.json.tokenizer_config
    name = config.get("tokenizer_class")
    edits: tuple[Edit, ...] = ()
    if name == "TokenizersBackend":
        problem = "names the class `TokenizersBackend`, which only transformers 5 has"
        repair = f"Set `tokenizer_class` to `{_GENERIC_CLASS}`, which both versions know."
        edits = (SetJson(TOKENIZER_CONFIG, ("tokenizer_class",), _GENERIC_CLASS, "Both versions know this name."),)
    elif name == "LLaMATokenizer":
        problem = "names the class `LLaMATokenizer`, which is spelled `LlamaTokenizer`"
        repair = "Correct `tokenizer_class`."
        edits = (SetJson(TOKENIZER_CONFIG, ("tokenizer_class",), "LlamaTokenizer", "That is its spelling."),)
    elif isinstance(extra := config.get("extra_special_tokens"), list) and extra:
        problem = (
            "has a list as `extra_special_tokens`, as transformers 5 saves it, and version 4 needs an object there"
        )
        repair = "Rename the list to `additional_special_tokens`, which both versions read."
        reason = "transformers 4 reads a list only as `additional_special_tokens`."
        if not config.get("additional_special_tokens"):
            edits = (
                SetJson(TOKENIZER_CONFIG, ("additional_special_tokens",), extra, reason),
                SetJson(TOKENIZER_CONFIG, ("extra_special_tokens",), {}, reason),
            )
    else:
        return None
    return _cannot_load("transformers-4", f"{TOKENIZER_CONFIG} {problem}.", repair, edits)


def _cannot_load(runtime: str, reason: str, repair: str, edits: tuple[Edit, ...] = ()) -> Finding:
    title = f"{_PROGRAMS[runtime]} cannot load this tokenizer"
    return Finding("loader-class", "warning", title, reason, repair, {"runtimes": [runtime]}, edits=edits)


def fixed_length(subject: Subject) -> Iterator[Finding]:
    truncation = subject.json.tokenizer.get("truncation")
    padding = subject.json.tokenizer.get("padding")
    strategy = padding.get("strategy") if isinstance(padding, dict) else None
    lengths = {
        "truncation": truncation.get("max_length") if isinstance(truncation, dict) else None,
        "padding": strategy.get("Fixed") if isinstance(strategy, dict) else None,
    }
    lengths = {key: length for key, length in lengths.items() if isinstance(length, int)}
    if not lengths:
        return
    verbs = {"truncation": "cut every text off at", "padding": "pad every text to"}
    effects = listed(f"{verbs[key]} {length:,} tokens" for key, length in lengths.items())
    yield Finding(
        "fixed-length",
        "warning",
        f"tokenizer.json asks for {listed(lengths)}",
        f"Programs that use the tokenizers library directly will {effects}, and say nothing of it. transformers "
        "ignores this. Saving a tokenizer after it was used for training leaves these settings behind.",
        f"Set {listed(f'`{key}`' for key in lengths)} to null in tokenizer.json.",
        lengths,
        edits=tuple(SetJson(TOKENIZER_JSON, (key,), None, "It changes every text's length.") for key in lengths),
    )


def versioned_files(subject: Subject) -> Iterator[Finding]:
    names = subject.json.tokenizer_config.get("fast_tokenizer_files")
    if isinstance(names, list) and names:
        yield Finding(
            "loader-class",
            "warning",
            "The tokenizer depends on the version of transformers",
            f"`fast_tokenizer_files` in {TOKENIZER_CONFIG} makes transformers read "
            f"{listed(quoted(str(name)) for name in names)} in place of tokenizer.json, by its own version number. "
            "Other programs, and this check, read tokenizer.json.",
            "Compare the files with `mergescope diff`, keep the right one as tokenizer.json, and remove the setting.",
            {"files": names[:MOST_LISTED]},
        )
