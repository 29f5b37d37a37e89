"""Faults that give a model folder other ids in one program than in another."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.edits import REMOVED, Edit, SetJson
from mergescope.analysis.diagnose.check.faults.files.classes import GENERIC_CLASS
from mergescope.analysis.diagnose.check.findings import MOST_LISTED, CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, TOKENIZER_JSON, TOKENS_MAP, Subject
from mergescope.analysis.diagnose.search import disagreement, passing, shortest
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.formats.transformers.classes import CLASSES, ONLY_IN_5
from mergescope.loading import runtimes, with_runtime
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted
from mergescope.spec import Bpe

_PROGRAMS = {"transformers-4": "transformers 4", "transformers-5": "transformers 5", "tokenizers": "tokenizers"}
# A difference is shown on the first of these that has it, since they are easier to read than the shortest text.
_PLAIN_TEXTS = ("Hello", "Hello world", "Hello\nworld", "In 2024")
_SPACED_TEXTS = ("Hello ", " Hello", "Hello  world", "Hello\n")
_FEWEST_OTHER_SCRIPTS = 3  # A difference in fewer texts that are not English is about some rare character.


def loader_class(subject: Subject) -> Iterator[Finding]:
    """transformers 4 mostly runs tokenizer.json as it is. Version 5 builds the pipeline from the class."""
    if "transformers-5" not in runtimes(subject.tokenizer):
        yield from filter(None, [_ignored_switch(subject, subject.tokenizer)])
        raise CannotExamine("no config leads transformers to a tokenizer class")
    if subject.json.unreadable.keys() - {"generation_config.json"}:
        raise CannotExamine("a config cannot be read")
    if finding := _listed_extra_tokens(subject):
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
            is_for_5 = "backend" in subject.json.tokenizer_config or not _names_class_of_version_4(subject)
            yield replace(finding, severity="note") if runtime == "transformers-4" and is_for_5 else finding
            return
        if refusal and refusal.code == "end-without-id":
            yield _end_not_set(version.spec.about.runtime, refusal.message)
            return
    if version_4.refusal or version_5.refusal:
        raise CannotExamine("mergescope cannot run this tokenizer's class as both versions do")
    finding = _other_algorithm(subject, version_5) or _disagreement(subject, version_4, version_5)
    alone = loaded.get("tokenizers")
    if alone and not alone.refusal:
        invented = _invented_tokens(alone, version_5)
        yield from filter(None, [invented])
        has_same_ends = alone.spec.wrap == version_5.spec.wrap
        if not finding and not (invented and has_same_ends):
            finding = _disagreement(subject, alone, version_5)
    switch = _ignored_switch(subject, version_5, version_4) if subject.has_tokenizer_json else None
    # Where the switch is at fault, the text's own ids may still differ for another reason.
    if switch and finding and not _differing_body(subject, version_4, version_5)[1]:
        finding = None
    yield from filter(None, [switch, finding])


def _end_not_set(runtime: str, reason: str) -> Finding:
    return Finding(
        "loader-class",
        "warning",
        "A config takes away a token that goes around each text",
        f"{reason} {_PROGRAMS[runtime]} then fails to load it, or puts a wrong id in that place.",
        f"Name the token again in {TOKENIZER_CONFIG} and {TOKENS_MAP}, in place of null.",
        {"runtimes": [runtime]},
    )


def _other_algorithm(subject: Subject, loaded: Tokenizer) -> Finding | None:
    """A class takes the pieces of a SentencePiece model for BPE or for Unigram, whatever they were trained as."""
    if "sentencepiece" not in runtimes(subject.tokenizer):
        return None
    trained = type(with_runtime(subject.tokenizer, "sentencepiece").spec.model)
    if isinstance(loaded.spec.model, trained):
        return None
    names = ("BPE", "Unigram") if trained is Bpe else ("Unigram", "BPE")
    return Finding(
        "loader-class",
        "warning",
        "The class runs the vocabulary by another algorithm",
        f"{subject.spec.about.files[0]} was trained as {names[0]}, but {quoted(subject.json.tokenizer_class or '')} "
        f"runs its pieces as {names[1]}. Words get other ids than SentencePiece gives them.",
        f"Name a class for {names[0]}, or give the folder a tokenizer.json that `mergescope convert` wrote.",
        {"class": subject.json.tokenizer_class, "runtimes": ["sentencepiece", "transformers-5"]},
    )


def _names_class_of_version_4(subject: Subject) -> bool:
    name = subject.json.tokenizer_config.get("tokenizer_class")
    return isinstance(name, str) and name.removesuffix("Fast") in CLASSES.keys() - set(ONLY_IN_5)


def _ignored_switch(subject: Subject, loaded: Tokenizer, version_4: Tokenizer | None = None) -> Finding | None:
    """The config turns BOS or EOS on or off, and tokenizer.json, which transformers 5 goes by, does the opposite."""
    config = subject.json.tokenizer_config
    for role in "bos", "eos":
        key = f"add_{role}_token"
        value = config.get(key)
        if not isinstance(value, bool) or not config.get(f"{role}_token") or _adds(loaded, role) == value:
            continue
        if version_4 and _adds(version_4, role) == value:
            outcome = "transformers 4 follows the config and version 5 follows tokenizer.json, so their ids differ."
        else:
            outcome = "transformers follows tokenizer.json, and programs such as llama.cpp's converter the config."
        repair = "Make both say what the model was trained with. That is most often what the config says."
        if role == "eos" and value and subject.continues_text:
            repair = "To generate, set it to false, since EOS ends the prompt. For embeddings, make both add it."
        return Finding(
            "loader-class",
            "warning",
            f"The files disagree on adding {role.upper()}",
            f"`{key}` is {str(value).lower()} in {TOKENIZER_CONFIG}, but the `post_processor` of tokenizer.json adds "
            f"{'none' if value else 'it'}. {outcome}",
            repair,
            {"key": key, "config": value, "ids": ids_of(loaded, "", add_special=True)},
        )
    return None


def _adds(tokenizer: Tokenizer, role: str) -> bool:
    wrap = tokenizer.spec.wrap
    return tokenizer.spec.roles.get(role) in (wrap.before if role == "bos" else wrap.after)


def _invented_tokens(alone: Tokenizer, configured: Tokenizer) -> Finding | None:
    """transformers silently makes a new token of a text that a config names and tokenizer.json lacks."""
    # CodeLlama's `<FILL_ME>` is taken out of a text, and never reaches the model.
    refused = [as_text(each.text) for each in configured.spec.special.refused]
    ids = [i for i in range(alone.vocab_size, configured.vocab_size) if configured.id_to_token(i) not in refused]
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
        {"ids": ids[:MOST_LISTED], "texts": [configured.id_to_token(i) for i in ids[:MOST_LISTED]]},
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
        cause = f"Version 5 builds the pipeline from the class, {quoted(subject.json.tokenizer_class or '')}, where "
        cause += "version 4 mostly follows the files"
        repair = "Use the version that the model was trained with."
        if subject.has_tokenizer_json:
            repair += f" If tokenizer.json is right, `tokenizer_class` = `{GENERIC_CLASS}` makes both follow it."
    message = f"{cause}. They differ in {listed(_differing_stages(first, second))}, which changes the ids of "
    message += f"{quoted(text)}."
    decoded = [each.decode(ids_of(each, text) or []) for each in (first, second)]
    if decoded.count(text) == 1:
        loser = 1 - decoded.index(text)
        message += f" With {names[loser]}, it comes back as {quoted(decoded[loser])}."
    return Finding(
        "loader-class",
        "warning" if is_ordinary else "note",
        f"{names[0]} and {names[1]} give different ids",
        message,
        repair,
        {
            "class": subject.json.tokenizer_class,
            "text": text,
            "runtimes": [first.spec.about.runtime, second.spec.about.runtime],
            "ids": ids,
            "class_ids": other_ids,
        },
        ((names[0], chips_of(first, ids, differing)), (names[1], chips_of(second, other_ids, other_differing))),
        is_common=not is_ordinary,
    )


def _differing_stages(first: Tokenizer, second: Tokenizer) -> list[str]:
    a = first.spec
    b = second.spec
    differences = {
        "the added tokens or their flags": set(a.special.tokens) != set(b.special.tokens),
        "the normalizer": a.normalize != b.normalize,
        "the pre-tokenizer": a.split != b.split,
        "the model's type or settings": _settings(a.model) != _settings(b.model) or a.fallback != b.fallback,
        "the BOS or EOS that is added": (a.wrap.before, a.wrap.after) != (b.wrap.before, b.wrap.after),
    }
    return [stage for stage, differs in differences.items() if differs] or ["the vocabulary"]


def _differing_text(subject: Subject, first: Tokenizer, second: Tokenizer) -> tuple[str | None, bool]:
    """A text whose ids differ, and whether the difference will matter in ordinary use."""
    text, is_ordinary = (None, False) if _have_same_steps(first, second) else _differing_body(subject, first, second)
    same_ends = (first.spec.wrap.before, first.spec.wrap.after) == (second.spec.wrap.before, second.spec.wrap.after)
    if same_ends or is_ordinary:
        return text, is_ordinary
    # Where no config speaks of BOS or EOS, the difference is only a class's default.
    is_asked_for = any(f"add_{role}_token" in subject.json.tokenizer_config for role in ("bos", "eos"))
    is_encoder = any(each.spec.wrap.before and each.spec.wrap.after for each in (first, second))  # It needs both.
    has_other_bos = all(each.spec.wrap.before for each in (first, second))
    has_other_bos &= first.spec.wrap.before != second.spec.wrap.before
    return _PLAIN_TEXTS[0], is_asked_for or is_encoder or has_other_bos or first.spec.about.runtime == "tokenizers"


def _differing_body(subject: Subject, first: Tokenizer, second: Tokenizer) -> tuple[str | None, bool]:
    """The same, leaving BOS and EOS aside."""
    differs = disagreement(first, second)
    eos = subject.spec.roles.get("eos")
    tokens = [as_text(token.text) for token in first.spec.special.tokens if token.id == eos]
    tokens += [*subject.marker_ids][:20]
    around_tokens = [frame.format(token) for token in tokens for frame in ("{}Hello", "Hello{}", "Hello {} world")]
    if plain := passing(_PLAIN_TEXTS, [differs]):
        return plain[0], True
    if chats := passing(subject.conversations.texts, [differs]):
        return next(iter(passing(around_tokens, [differs])), None) or shortest([chats], differs), True
    tidy = passing([" ".join(text.split()) for text in probes.ORDINARY], [differs])
    if len(tidy) >= _FEWEST_OTHER_SCRIPTS or any(map(str.isascii, tidy)):
        return shortest([tidy], differs), True
    if readable := passing([*_SPACED_TEXTS, *around_tokens], [differs]):
        return readable[0], False
    other_tokens = {as_text(token.text) for each in (first, second) for token in each.spec.special.tokens[:500]}
    return shortest(
        [probes.ORDINARY, probes.short_texts(), [f"a {token} a" for token in sorted(other_tokens)]], differs
    ), False


def _have_same_steps(first: Tokenizer, second: Tokenizer) -> bool:
    """True spares building the tables of a second tokenizer, which takes long for a large vocabulary."""
    a = first.spec
    b = second.spec
    same_stages = (a.special, a.normalize, a.split, a.fallback) == (b.special, b.normalize, b.split, b.fallback)
    return same_stages and _settings(a.model) == _settings(b.model)


def _settings(model: object) -> dict[str, object]:
    return {name: value for name, value in vars(model).items() if name not in ("merges", "symbols")}


def _listed_extra_tokens(subject: Subject) -> Finding | None:
    config = subject.json.tokenizer_config
    extra = config.get("extra_special_tokens")
    if "extra_special_tokens" in config and extra in (None, []):
        return _cannot_load(
            "transformers-4",
            f"`extra_special_tokens` in {TOKENIZER_CONFIG} is empty, but not an object, which version 4 needs there.",
            "Take that setting out.",
            (SetJson(TOKENIZER_CONFIG, ("extra_special_tokens",), REMOVED, "transformers 4 fails on it."),),
        )
    if not isinstance(extra, list):
        return None
    reason = "transformers 4 reads a list only as `additional_special_tokens`."
    edits = (
        SetJson(TOKENIZER_CONFIG, ("additional_special_tokens",), extra, reason),
        SetJson(TOKENIZER_CONFIG, ("extra_special_tokens",), {}, reason),
    )
    return _cannot_load(
        "transformers-4",
        f"{TOKENIZER_CONFIG} has a list as `extra_special_tokens`, as transformers 5 saves it, and version 4 needs an "
        "object there.",
        "Rename the list to `additional_special_tokens`, which both versions read.",
        () if config.get("additional_special_tokens") else edits,
    )


def _cannot_load(runtime: str, reason: str, repair: str, edits: tuple[Edit, ...] = ()) -> Finding:
    title = f"{_PROGRAMS[runtime]} cannot load this tokenizer"
    return Finding("loader-class", "warning", title, reason, repair, {"runtimes": [runtime]}, edits=edits)


def foreign_path(subject: Subject) -> Iterator[Finding]:
    keys = ("tokenizer_file",) if subject.has_tokenizer_json else ("vocab_file", "merges_file")
    for key in keys:
        path = subject.json.tokenizer_config.get(key)
        if isinstance(path, str) and re.match(r"/|[A-Za-z]:", path):
            yield _cannot_load(
                "transformers-4",
                f"`{key}` in {TOKENIZER_CONFIG} is {quoted(path)}, a path on the computer that saved it. "
                "Version 4 looks for the file there, and fails on any other computer.",
                "Take that setting out.",
                (SetJson(TOKENIZER_CONFIG, (key,), REMOVED, "It is a path on another computer."),),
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
