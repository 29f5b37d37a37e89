"""A vocab.json with no merges, in which each character is a token, as OCR and speech models have."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats import spelling
from mergescope.formats.added_tokens import with_added
from mergescope.formats.files import File, check_limit, for_keeping, path_of, read_json, title_of
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.formats.stored import stored_json
from mergescope.formats.transformers import auto
from mergescope.kernels.tables.index import Index
from mergescope.spec import (
    About,
    AddedToken,
    Fallback,
    Kind,
    Lookup,
    PairPart,
    Pattern,
    Refusal,
    Replace,
    Spec,
    Special,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

_DEFAULT_ROLES = {"unk": "<unk>", "pad": "<pad>", "bos": "<s>", "eos": "</s>"}
_MARKER = re.compile(r"<.+>|\[.+\]")  # The usual look of a special token: <unk> or [PAD].
_SPEECH_CLASSES = ("Wav2Vec2CTCTokenizer", "Wav2Vec2Tokenizer")
# Classes that keep a vocab.json, but do more than look characters up.
_NOT_IMPLEMENTED = ("VitsTokenizer", "Wav2Vec2PhonemeCTCTokenizer", "MgpstrTokenizer", "FastSpeech2ConformerTokenizer")


def read(file: File, beside: Mapping[str, File], runtime: str | None = None) -> Spec:
    """Return the spec of a vocab.json. `beside` holds the other files of its folder, by name."""
    configs = SideConfigs(beside, decide_ids=True)
    ids = _ids(file, configs)
    spec = _character_lookup(file, ids)
    about = spec.about
    kinds = spec.vocabulary.kinds

    index = Index.of(spec.vocabulary.spellings)
    usual_roles = _DEFAULT_ROLES if "<unk>" in ids else _DEFAULT_ROLES | {"unk": "[UNK]", "pad": "[PAD]"}
    added = configs.added_tokens(index, usual_roles)
    added_ids = {token.text.decode(errors="replace"): token.id for token in added}
    long_texts = [text for text in ids if len(text) > 1 and text not in added_ids]
    words = [text for text in long_texts if not _MARKER.fullmatch(text)]
    if len(words) > len(ids) / 4:  # So many long tokens mean a BPE vocabulary that came without its merges.
        return configs.applied(_without_merges(file, spec, len(words)), index)

    known = ids | added_ids
    roles = {role: known[text] for role, text in (usual_roles | configs.role_texts()).items() if text in known}
    if "unk" in roles and roles["unk"] < len(kinds):
        kinds[roles["unk"]] = Kind.UNKNOWN
    class_name = auto.class_names(configs).main
    delimiter = _word_delimiter(configs)
    is_speech = class_name in _SPEECH_CLASSES
    if not is_speech and not configs.tokenizer_class and delimiter in ids and " " not in ids:
        is_speech = True
        about = replace(about, notes=(f"It has {delimiter!r} and no space, so it is read as wav2vec2's.",))
    if is_speech:
        added = _speech_tokens(ids, added)
    else:
        added = sorted([*added, *(AddedToken(ids[text], text.encode()) for text in long_texts)])
    spec = replace(
        spec,
        about=replace(about, stop_ids=(roles["eos"],) if "eos" in roles else ()),
        vocabulary=with_added(spec.vocabulary, added),
        special=Special(tuple(token._replace(normalized=False) for token in added)),
        fallback=Fallback(unknown_id=roles.get("unk"), otherwise="error"),
        wrap=Wrap() if is_speech else _wrap(roles),
        roles=roles,
        refusal=_refusal(file, configs, ids, class_name, is_speech),
    )
    if is_speech:
        spec = _with_delimiter(spec, delimiter, ids.get(delimiter))
    spec = configs.applied(spec, index)
    return _for_either_version(spec, file, runtime) if class_name in _SPEECH_CLASSES else spec


def _character_lookup(file: File, ids: dict[str, int]) -> Spec:
    """Return a spec that only looks each character up, with no added tokens or roles yet."""
    texts = {token_id: text.encode() for text, token_id in ids.items()}
    tokens = Strings.of(texts.get(token_id, b"") for token_id in range(max(texts) + 1))
    kinds = np.where(tokens.lengths == 0, Kind.UNUSED, Kind.NORMAL).astype(np.uint8)
    about = About(title_of(file), "vocab.json", "transformers", "Characters", (file.name,), path_of(file))
    return Spec(about, Vocabulary(tokens, tokens, tokens, kinds), Lookup("character"))


def _word_delimiter(configs: SideConfigs) -> str:
    """Return the token that a speech model has in place of a space."""
    delimiter = configs["word_delimiter_token"]
    if isinstance(delimiter.value, dict):
        delimiter = delimiter["content"]
    return delimiter.get(str, "|")


def _for_either_version(spec: Spec, file: File, runtime: str | None) -> Spec:
    """Return the spec labelled with the version of transformers that was asked for. Both run wav2vec2 alike."""
    stored = stored_json(spec)
    stored = replace(stored, files={"vocab.json": for_keeping(file), **stored.files})
    chosen = next((each for each in auto.RUNTIMES if each == runtime), spec.about.runtime)
    return replace(spec, about=replace(spec.about, runtime=chosen, runtimes=auto.RUNTIMES, stored=stored))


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


def _speech_tokens(ids: dict[str, int], added: list[AddedToken]) -> list[AddedToken]:
    """Return wav2vec2's added tokens. Every token of several characters is one, and takes the whitespace around it."""
    special_ids = {token.id for token in added if token.special}
    by_id = {token.id: token for token in added}
    for text, token_id in ids.items():
        if len(text) > 1:
            by_id[token_id] = AddedToken(token_id, text.encode(), token_id in special_ids, lstrip=True, rstrip=True)
    return sorted(by_id.values())


def _with_delimiter(spec: Spec, delimiter: str, token: int | None) -> Spec:
    """Return a spec that encodes a space as the delimiter, and decodes the delimiter's `token` as a space."""
    vocabulary = spec.vocabulary
    if token is not None:
        vocabulary = replace(vocabulary, contents=vocabulary.contents.replaced([token], Strings.of([b" "])))
    return replace(spec, vocabulary=vocabulary, normalize=(Replace(Pattern(" ", "literal"), delimiter),))


def _wrap(roles: dict[str, int]) -> Wrap:
    """A text becomes `BOS A EOS`, and a pair `BOS A EOS B EOS`, with whichever of those tokens exist."""
    before = (roles["bos"],) if "bos" in roles else ()
    after = (roles["eos"],) if "eos" in roles else ()
    bos = [PairPart(token) for token in before]
    eos = [PairPart(token) for token in after]
    return Wrap(before, after, (*bos, PairPart("A"), *eos, PairPart("B"), *eos))


def _refusal(
    file: File, configs: SideConfigs, ids: dict[str, int], class_name: str | None, is_speech: bool
) -> Refusal | None:
    if class_name and class_name in _NOT_IMPLEMENTED:
        return auto.class_refusal(file.name, class_name)
    if is_speech and configs["do_lower_case"].get(bool, False):
        reason = "mergescope does not implement wav2vec2's do_lower_case, which turns the text to upper case."
    elif len(set(ids.values())) < len(ids):
        reason = "Two of its tokens have the same id."
    else:
        return None
    return Refusal(f"{file.name} cannot be run. {reason}")
