"""A vocab.json with no merges, in which each character is a token, as OCR and speech models have."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats import spelling
from mergescope.formats.added_tokens import with_added
from mergescope.formats.characters import speech
from mergescope.formats.files import File, check_limit, for_keeping, path_of, read_json, title_of
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.formats.stored import stored_json
from mergescope.formats.transformers import auto
from mergescope.formats.transformers.classes.base import Version
from mergescope.kernels.tables.index import Index
from mergescope.spec import (
    About,
    AddedToken,
    Fallback,
    Kind,
    Lookup,
    PairPart,
    Refusal,
    Runtime,
    Spec,
    Special,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

_DEFAULT_ROLES = {"unk": "<unk>", "pad": "<pad>", "bos": "<s>", "eos": "</s>"}
_MARKER = re.compile(r"<.+>|\[.+\]")  # The usual look of a special token: <unk> or [PAD].
_VERSIONS: dict[Runtime, tuple[Version, ...]] = {"transformers": (5, 4), "transformers-4": (4,), "transformers-5": (5,)}


def read(file: File, beside: Mapping[str, File], runtime: str | None = None) -> Spec:
    """Return the spec of a vocab.json. `beside` holds the other files of its folder, by name."""
    configs = SideConfigs(beside, decide_ids=True)
    ids = _ids(file, configs)
    spec = _character_lookup(file, ids)
    index = Index.of(spec.vocabulary.spellings)
    usual_roles = _DEFAULT_ROLES if "<unk>" in ids else _DEFAULT_ROLES | {"unk": "[UNK]", "pad": "[PAD]"}
    added = configs.added_tokens(index, usual_roles)
    role_texts = usual_roles | configs.role_texts()
    added_ids = _ids_of(added)
    long_texts = [text for text in ids if len(text) > 1 and text not in added_ids]
    words = [text for text in long_texts if not _MARKER.fullmatch(text)]
    class_name = auto.class_names(configs).main
    if class_name in speech.CLASS_NAMES:
        return _read_by_speech_class(file, spec, ids, configs, runtime)
    if len(words) > len(ids) / 4:  # So many long tokens mean a BPE vocabulary that came without its merges.
        return configs.applied(_without_merges(file, spec, len(words)), index)

    delimiter = speech.word_delimiter(configs, 4)
    if not configs.tokenizer_class and delimiter in ids and " " not in ids:
        spec = _speech_spec(file, ids, added, role_texts, configs, delimiter)
        note = f"It has {delimiter!r} and no space, so it is read as wav2vec2's."
        spec = replace(spec, about=replace(spec.about, notes=(note,)))
    else:
        added = sorted([*added, *(AddedToken(ids[text], text.encode()) for text in long_texts)])
        spec = _with_tokens(spec, ids, added, role_texts)
        spec = replace(spec, wrap=_wrap(spec.roles))
    if class_name and auto.is_unimplemented(class_name):
        spec = replace(spec, refusal=auto.class_refusal(file.name, class_name))
    return configs.applied(spec, index)


def _read_by_speech_class(
    file: File, plain: Spec, ids: dict[str, int], configs: SideConfigs, runtime: str | None
) -> Spec:
    """Return what transformers makes of the vocabulary. By default that is version 5, or else version 4."""
    chosen: Runtime = next((each for each in auto.RUNTIMES if each == runtime), "transformers")
    for version in _VERSIONS[chosen]:
        try:
            added, role_texts = speech.configured_tokens(plain.vocabulary.spellings, len(ids), configs, version)
        except Inexact as inexact:
            spec = replace(plain, refusal=inexact.refusal(file.name))
        else:
            spec = _speech_spec(file, ids, added, role_texts, configs, speech.word_delimiter(configs, version))
            break
    spec = configs.applied(spec)
    stored = stored_json(spec)
    stored = replace(stored, files={"vocab.json": for_keeping(file), **stored.files})
    return replace(spec, about=replace(spec.about, runtime=chosen, runtimes=auto.RUNTIMES, stored=stored))


def _speech_spec(
    file: File,
    ids: dict[str, int],
    added: list[AddedToken],
    role_texts: Mapping[str, str],
    configs: SideConfigs,
    delimiter: str,
) -> Spec:
    # An added token of one character is also looked up, such as a delimiter that the vocabulary lacks.
    ids = ids | {text: token_id for text, token_id in _ids_of(added).items() if len(text) == 1}
    spec = _with_tokens(_character_lookup(file, ids), ids, speech.with_long_tokens(ids, added, delimiter), role_texts)
    if configs["do_lower_case"].get(bool, False):
        reason = "mergescope does not implement wav2vec2's do_lower_case, which turns the text to upper case."
        spec = replace(spec, refusal=Refusal(f"{file.name} cannot be run. {reason}", code="upper-case"))
    return speech.for_speech(spec, configs, delimiter, ids.get(delimiter))


def _ids_of(added: list[AddedToken]) -> dict[str, int]:
    return {token.text.decode(errors="replace"): token.id for token in added}


def _with_tokens(spec: Spec, ids: dict[str, int], added: list[AddedToken], role_texts: Mapping[str, str]) -> Spec:
    """Return the spec with its added tokens, and with each role whose token exists."""
    known = ids | _ids_of(added)
    roles = {role: known[text] for role, text in role_texts.items() if text in known}
    kinds = spec.vocabulary.kinds.copy()
    if "unk" in roles and roles["unk"] < len(kinds):
        kinds[roles["unk"]] = Kind.UNKNOWN
    return replace(
        spec,
        about=replace(spec.about, stop_ids=(roles["eos"],) if "eos" in roles else ()),
        vocabulary=with_added(replace(spec.vocabulary, kinds=kinds), added),
        special=Special(tuple(token._replace(normalized=False) for token in added)),
        fallback=Fallback(unknown_id=roles.get("unk"), otherwise="error"),
        roles=roles,
    )


def _character_lookup(file: File, ids: dict[str, int]) -> Spec:
    """Return a spec that only looks each character up, with no added tokens or roles yet."""
    texts = {token_id: text.encode() for text, token_id in ids.items()}
    tokens = Strings.of(texts.get(token_id, b"") for token_id in range(max(texts) + 1))
    kinds = np.where(tokens.lengths == 0, Kind.UNUSED, Kind.NORMAL).astype(np.uint8)
    about = About(title_of(file), "vocab.json", "transformers", "Characters", (file.name,), path_of(file))
    refusal = None
    if len(texts) < len(ids):
        refusal = Refusal(f"{file.name} cannot be run. Two of its tokens have the same id.", "duplicate-token")
    return Spec(about, Vocabulary(tokens, tokens, tokens, kinds), Lookup("character"), refusal=refusal)


def _ids(file: File, configs: SideConfigs) -> dict[str, int]:
    """Return each token's id. From a file with one vocabulary for each language, the configs choose one."""
    root = Node(file, read_json(file))
    if all(isinstance(value, dict) for value in root.get(dict).values()):
        if not configs["target_lang"]:
            raise MergescopeError(
                f"{file.name} holds a vocabulary for each of {len(root.value):,} languages. "
                "Open it with a tokenizer_config.json that sets target_lang."
            )
        root = root[configs["target_lang"].get(str)]
    ids = root.get(dict)
    for text, token in ids.items():
        if type(token) is not int or token < 0:
            root[text].fail("a whole number from 0 up")
    if all(_MARKER.fullmatch(text) for text in ids):
        raise MergescopeError(f"{file.name} holds only special tokens. Open it with the vocabulary that they extend.")
    check_limit(file, "tokens", max(ids.values()) + 1, limits.MAX_TOKENS)
    return ids


def _without_merges(file: File, spec: Spec, words: int) -> Spec:
    """Return a spec that can be browsed but not run, for a BPE vocabulary with `words` long tokens."""
    spellings = spec.vocabulary.spellings
    contents = spelling.unspell(spellings)
    if np.count_nonzero(contents.lengths) < 0.9 * len(contents):  # It is not spelled in GPT-2's alphabet.
        contents = spelling.with_spaces(spellings)
    vocabulary = replace(spec.vocabulary, contents=spelling.where(contents.lengths == 0, spellings, contents))
    refusal = Refusal(
        f"{file.name} cannot be run. It has {words:,} tokens of several characters, so it has lost its merges.txt. "
        "Open the two together."
    )
    return replace(
        spec, about=replace(spec.about, scheme="BPE without its merges"), vocabulary=vocabulary, refusal=refusal
    )


def _wrap(roles: Mapping[str, int]) -> Wrap:
    """A text becomes `BOS A EOS`, and a pair `BOS A EOS B EOS`, with whichever of those tokens exist."""
    before = (roles["bos"],) if "bos" in roles else ()
    after = (roles["eos"],) if "eos" in roles else ()
    bos = [PairPart(token) for token in before]
    eos = [PairPart(token) for token in after]
    return Wrap(before, after, (*bos, PairPart("A"), *eos, PairPart("B"), *eos))
