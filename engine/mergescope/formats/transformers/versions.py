"""The tokenizer that each version of transformers builds from a folder, and the one on which they agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import orjson

from mergescope.formats.files import File, read_utf8
from mergescope.formats.folders import usual_name
from mergescope.formats.huggingface import bare_files
from mergescope.formats.huggingface.parts.models import Tokens, scheme_of, tokens_of
from mergescope.formats.huggingface.parts.refusals import EndWithoutId, Inexact, Remarks, RuntimeRefuses
from mergescope.formats.huggingface.parts.steps import normalizer_steps, pre_tokenizer_steps
from mergescope.formats.huggingface.parts.tables import IDS, LINES, JsonTable
from mergescope.formats.huggingface.parts.wrapping import wrap_of
from mergescope.formats.huggingface.reader import TokenizerJson
from mergescope.formats.huggingface.side_configs import SideConfigs, encoded
from mergescope.formats.json_nodes import Node
from mergescope.formats.transformers import added, mistral
from mergescope.formats.transformers.added import ConfiguredTokens, Entry
from mergescope.formats.transformers.classes import CLASSES, GENERIC, ONLY_IN_5, TAKING_JSON_IN_5
from mergescope.formats.transformers.classes.base import Part, Setup, Stages, Template, TokenizerClass
from mergescope.spec import AddedToken, Format, Kind, PairPart, RefusedText, Wrap
from mergescope.strings import NO_STRINGS

if TYPE_CHECKING:
    from mergescope.formats.transformers.pieces import SentencePieceModel


@dataclass
class Folder:
    """A folder's vocabulary, which is in one of three forms, and its configs."""

    file: File  # The one that holds the vocabulary.
    format: Format
    configs: SideConfigs
    json: TokenizerJson | None = None
    pieces_file: File | None = None  # A SentencePiece model. It may lie beside a tokenizer.json.
    tables: Part = field(default_factory=dict)  # "vocab" and "merges", from vocab.txt or vocab.json and merges.txt.
    beside: Mapping[str, File] = field(default_factory=dict)
    repository: str = ""  # The model's name on the Hub, if it came from there.

    @cached_property
    def pieces(self) -> "SentencePieceModel":
        # It imports protobuf, which takes a while.
        from mergescope.formats.transformers.pieces import SentencePieceModel

        assert self.pieces_file
        return SentencePieceModel(self.pieces_file)


@dataclass(frozen=True)
class Pipeline:
    """The parts of a tokenizer, as a tokenizer.json would hold them."""

    stages: Stages
    model: Part
    tokens: Tokens
    added: list[AddedToken]
    wrap: Wrap
    roles: dict[str, str]
    refused: tuple[RefusedText, ...] = ()


def in_version_4(folder: Folder, name: str | None, remarks: Remarks, *, keep_vocabulary: bool = False) -> Pipeline:
    """What version 4 builds with the class of that name.

    `keep_vocabulary` takes the vocabulary from tokenizer.json even where the class converts the SentencePiece model.
    """
    if name is None:
        raise RuntimeRefuses("has configs that name no tokenizer class, and transformers 4 has none for its model")
    rules = CLASSES[name]
    config = folder.configs.node("tokenizer_config.json")
    if name in ONLY_IN_5:
        raise RuntimeRefuses(f"is for the class {name}, which transformers 4 does not have")
    json = folder.json
    ignores_json = not json or rules.ignores_json(config)
    if ignores_json:
        _check_convertible(folder, rules)
    if not json:
        return _converted(folder, rules, remarks)
    # From the Hub, only Llama's and T5's older files are fetched along with a tokenizer.json.
    if ignores_json and folder.repository and not rules.prefix_space_converts:
        if not keep_vocabulary:
            raise Inexact("is passed over by transformers 4 for older files. Download the folder, and open that")
    elif ignores_json:
        older = _with_older_files(folder, rules, remarks)
        if not keep_vocabulary:
            return _converted(older, rules, remarks)
    configured = ConfiguredTokens(folder.configs, 4, json.added)
    roles = configured.role_texts(rules, "" if ignores_json else _padding_token(json))
    setup = Setup(4, _config_in_4(folder, rules), not ignores_json, roles, _charsmap(json))
    stages = rules.stages(setup) if ignores_json else rules.edited(_stages_of(json), setup)
    # A SentencePiece model would bring the file's control tokens along. The other older files bring none.
    present = [] if ignores_json and rules.reads != "sentencepiece" else json.added
    tokens = added.entered_by_4(json.tokens, present, configured, rules, setup)
    if not keep_vocabulary and stages.normalizer != _stages_of(json).normalizer:
        _check_normalized(tokens)
    return _pipeline(folder, rules, setup, stages, json.document["model"].value, json.tokens, tokens)


def _check_convertible(folder: Folder, rules: TokenizerClass) -> None:
    """Version 4 fails to convert the older files if a setting that it needs for that is null."""
    roles = ConfiguredTokens(folder.configs, 4, ()).role_texts(rules)
    null_keys = [f"{role}_token" for role in rules.needed_roles_in_4 if role not in roles]
    if folder.configs.node("tokenizer_config.json").value.get("vocab_file", "") is None:
        null_keys.append("vocab_file")
    if null_keys:
        raise RuntimeRefuses(f"comes with `{null_keys[0]}` set to null, on which transformers 4 fails")


def _config_in_4(folder: Folder, rules: TokenizerClass) -> Node:
    """A class that passes over a tokenizer.json hands its own default of `add_prefix_space`, null, to the converter."""
    config = folder.configs.node("tokenizer_config.json")
    if folder.json and rules.prefix_space_converts:
        return replace(config, value={"add_prefix_space": None} | config.value)
    return config


def _with_older_files(folder: Folder, rules: TokenizerClass, remarks: Remarks) -> Folder:
    """The folder with the vocabulary that lies beside its tokenizer.json, in the form that a class converts."""
    beside = folder.beside
    if rules.reads == "sentencepiece" and folder.pieces_file:
        return folder
    if rules.reads == "vocab.txt" and "vocab.txt" in beside:
        return replace(folder, format="vocab.txt", tables=bare_files.line_tables(beside["vocab.txt"], None, remarks))
    if rules.reads == "vocab.json" and rules.converts and "vocab.json" in beside and "merges.txt" in beside:
        tables = bare_files.bpe_tables(beside["vocab.json"], beside["merges.txt"], remarks)
        return replace(folder, format="vocab.json", tables=tables)
    raise RuntimeRefuses(
        "comes with `add_prefix_space`, `from_slow` or `tokenizer_file` set so that transformers 4 passes it over, "
        "and without the older files that it needs in its place"
    )


def _converted(folder: Folder, rules: TokenizerClass, remarks: Remarks) -> Pipeline:
    """What version 4 builds from the files that came before tokenizer.json."""
    configured = ConfiguredTokens(folder.configs, 4, folder.json.added if folder.json else ())
    setup = Setup(4, _config_in_4(folder, rules), False, configured.role_texts(rules))
    own_entries: list[Entry] = []
    if folder.pieces_file and rules.reads == "sentencepiece":
        setup = replace(setup, charsmap=folder.pieces.charsmap)
        model = folder.pieces.model(rules, setup)
        own_entries = folder.pieces.entries(Kind.CONTROL, Kind.USER_DEFINED)
        role_texts = {setup.roles.get(role) for role in rules.roles if rules.marks_role_pieces}
        own_entries = [entry._replace(special=entry.special or entry.text in role_texts) for entry in own_entries]
    else:
        model = _model_of_tables(folder, rules, setup)
    tokens = tokens_of(Node(folder.file, model), remarks)
    present = added.with_entries(tokens, (), own_entries)
    added_tokens = added.entered_by_4(tokens, present, configured, rules, setup)
    pipeline = _pipeline(folder, rules, setup, rules.stages(setup), model, tokens, added_tokens)
    if rules.reads == "vocab.txt" and not setup.flag("do_basic_tokenize", True):
        _check_normalized(added_tokens)
    if rules.reads != "sentencepiece":
        _check_stated_ids(pipeline, configured.stated_ids)
    return pipeline


def in_version_5(folder: Folder, name: str, remarks: Remarks, *, keep_vocabulary: bool = False) -> Pipeline:
    """What version 5 builds with the class of that name. `keep_vocabulary` keeps the model of tokenizer.json."""
    rules = CLASSES[name]
    json = folder.json
    configured = ConfiguredTokens(folder.configs, 5, json.added if json else ())
    roles = configured.role_texts(rules, _padding_token(json) if json else "")
    setup = Setup(5, folder.configs.node("tokenizer_config.json"), bool(json), roles)
    present: list[AddedToken] = []
    own_entries: list[Entry] | None = None
    if json and name in TAKING_JSON_IN_5:
        stages, model, present = _stages_of(json), json.document["model"].value, json.added
    elif json:
        setup = replace(setup, charsmap=_charsmap(json), has_post_processor=bool(json.document["post_processor"]))
        stages = rules.stages(setup)
        model = json.document["model"].value if keep_vocabulary else _model_of_json(json, rules.model(setup))
    elif name == GENERIC and usual_name(folder.file.name) == "tokenizer.model":
        setup = replace(setup, charsmap=folder.pieces.charsmap, roles={**folder.pieces.roles(), **setup.roles})
        stages, model = folder.pieces.generic_stages(setup), folder.pieces.generic_model(configured.stated_ids)
        own_entries = folder.pieces.entries(Kind.CONTROL)
        if folder.pieces.proto.normalizer_spec.add_dummy_prefix:
            configured.listed = [entry._replace(normalized=False) for entry in configured.listed]
    elif folder.pieces_file and rules.reads == "sentencepiece":
        setup = replace(setup, charsmap=folder.pieces.charsmap)
        stages, model = rules.stages(setup), folder.pieces.model(rules, setup)
        own_entries = folder.pieces.entries(Kind.CONTROL, *([Kind.USER_DEFINED] if model["type"] == "BPE" else []))
    else:
        model = _model_of_tables(folder, rules, setup)
        stages = rules.stages(setup)
    tokens = json.tokens if json and model["vocab"] is json.vocabulary else tokens_of(Node(folder.file, model), remarks)
    for role in rules.needed_roles_in_5:
        if tokens.ids.get(encoded(setup.roles.get(role, ""))) is None:
            raise RuntimeRefuses(f"lacks the config's `{role}_token`, so transformers 5 fails on it")
    if name not in TAKING_JSON_IN_5 and not (json and keep_vocabulary):
        model = _with_unknown_id(model, tokens)
    added_tokens = added.entered_by_5(tokens, present, configured, rules, setup, own_entries)
    return _pipeline(folder, rules, setup, stages, model, tokens, added_tokens)


def in_common(folder: Folder, name_4: str | None, name_5: str, remarks: Remarks) -> Pipeline:
    """What both versions agree on. Where they differ, tokenizer.json decides, or version 5 if there is none.

    If only one version can open the folder, that one decides.
    """
    try:
        in_5 = in_version_5(folder, name_5, remarks, keep_vocabulary=True)
    except Inexact:
        return in_version_4(folder, name_4, remarks)
    if not folder.json:
        return in_5
    try:
        in_4 = in_version_4(folder, name_4, remarks, keep_vocabulary=True)
    except Inexact:
        return in_version_5(folder, name_5, remarks)
    rebuilt = CLASSES[name_4 or GENERIC].ignores_json(folder.configs.node("tokenizer_config.json"))
    return _agreed(folder.json, in_4, in_5, rebuilt_in_4=rebuilt)


def _agreed(json: TokenizerJson, in_4: Pipeline, in_5: Pipeline, *, rebuilt_in_4: bool) -> Pipeline:
    """tokenizer.json with each change that both versions make to it.

    If both replace its stages, either's will do on a text where they agree. Those of version 4 are then the nearer to
    the file's, unless it has `rebuilt` them from the SentencePiece model.
    """
    stages = _stages_of(json)
    nearer, other = in_4, in_5
    if not _act_alike(json.document.file, stages, in_4.stages):
        if _act_alike(json.document.file, stages, in_5.stages):
            nearer, other = in_5, in_4
        elif rebuilt_in_4:
            nearer, other = in_5, in_4
            stages = in_5.stages
        else:
            normalizer = _shared_settings(stages.normalizer, in_4.stages.normalizer, in_5.stages.normalizer)
            stages = in_4.stages._replace(normalizer=normalizer)
    wrap = in_4.wrap
    if (wrap.before, wrap.after) != (in_5.wrap.before, in_5.wrap.after):
        wrap = wrap_of(json.document["post_processor"])
    elif wrap.pair_refusal:
        wrap = in_5.wrap
    tokens = added.agreed(json.added, nearer.added, other.added)
    roles = {**in_5.roles, **in_4.roles}
    refused = tuple(dict.fromkeys([*in_4.refused, *in_5.refused]))
    return Pipeline(stages, json.document["model"].value, json.tokens, tokens, wrap, roles, refused)


def _shared_settings(in_json: Part | None, in_4: Part | None, in_5: Part | None) -> Part | None:
    """Version 4's form of a part. If all three are of one type, it keeps only the changes that version 5 makes too."""
    if not (in_json and in_4 and in_5) or in_4.get("type") != in_5.get("type"):
        return in_4
    return in_json | {key: value for key, value in in_4.items() if in_5.get(key) == value}


def _with_unknown_id(model: Part, tokens: Tokens) -> Part:
    """Some Unigram classes of version 5 look their unknown token up by its text and a score of 0."""
    if model["type"] != "Unigram" or not model.get("unk_token"):
        return model
    unknown = encoded(model["unk_token"])
    places = (at for at, text in enumerate(tokens.spellings) if text == unknown and model["vocab"].numbers[at] == 0)
    return model | {"unk_id": next(places, model["unk_id"])}


def _check_normalized(tokens: list[AddedToken]) -> None:
    """Version 4 replaces the normalizer last, so it looks for added tokens as the earlier normalizer spelled them."""
    for token in tokens:
        if token.normalized and not (token.text.isascii() and token.text == token.text.lower()):
            raise Inexact(
                "has a config that contradicts its normalizer, so transformers 4 looks for the added token "
                f"{token.text.decode(errors='replace')!r:.60} in another spelling. mergescope does not implement that"
            )


def _check_stated_ids(pipeline: Pipeline, stated_ids: Mapping[str, int]) -> None:
    """Most converters of version 4 put the id that a config states around each text, though the token gets another."""
    for token in pipeline.added:
        text = token.text.decode(errors="replace")
        if token.id in (*pipeline.wrap.before, *pipeline.wrap.after) and stated_ids.get(text, token.id) != token.id:
            raise Inexact(f"comes with the id {stated_ids[text]} for {text!r:.60}, to which transformers 4 gives two")


def _pipeline(
    folder: Folder,
    rules: TokenizerClass,
    setup: Setup,
    stages: Stages,
    model: Part,
    tokens: Tokens,
    added_tokens: list[AddedToken],
) -> Pipeline:
    if template := rules.template(setup):
        wrap = wrap_for(template, setup, tokens, added_tokens)
    else:
        assert folder.json
        wrap = wrap_of(folder.json.document["post_processor"])
    size = tokens.size if setup.version == 4 else max([tokens.size, *(token.id + 1 for token in added_tokens)])
    on_hub = bool(folder.repository)
    splitter = mistral.fixed_splitter(stages.pre_tokenizer, folder.configs, setup.version, size, on_hub)
    stages = stages._replace(pre_tokenizer=splitter)
    return Pipeline(stages, model, tokens, added_tokens, wrap, dict(setup.roles), rules.refused_texts(setup))


def wrap_for(template: Template, setup: Setup, tokens: Tokens, added_tokens: list[AddedToken]) -> Wrap:
    """A template with ids in place of its words."""
    added_ids = {token.text: token.id for token in added_tokens}

    def id_of(word: str) -> int:
        if word.isalpha() and word not in setup.roles:  # A token's own text is in brackets.
            raise EndWithoutId(f"comes with no `{word}_token`, which its class puts around each text")
        text = setup.roles.get(word, word)
        token_id = added_ids.get(encoded(text), tokens.ids.get(encoded(text)))
        if token_id is None:
            raise Inexact(f"lacks the token {text!r:.60}, which goes around each text")
        return token_id

    texts: dict[str, Literal["A", "B"]] = {"A": "A", "B": "B"}
    pair = [
        PairPart(texts.get(word) or id_of(word), type_id)
        for type_id, part in enumerate(template.pair.split(" / "))
        for word in part.split()
    ]
    words = template.single.split()
    at = words.index("A")
    before = tuple(map(id_of, words[:at]))
    after = tuple(map(id_of, words[at + 1 :]))
    return Wrap(before, after, tuple(pair), template.pair_refusal)


def _stages_of(json: TokenizerJson) -> Stages:
    return Stages(*(json.document[key].get(dict) if json.document[key] else None for key in Stages._fields))


def _act_alike(file: File, first: Stages, second: Stages) -> bool:
    def steps(stages: Stages) -> list[object]:
        return [
            *normalizer_steps(Node(file, stages.normalizer)),
            *pre_tokenizer_steps(Node(file, stages.pre_tokenizer)),
        ]

    return first[:2] == second[:2] or steps(first) == steps(second)


def _padding_token(json: TokenizerJson) -> str:
    padding = json.document["padding"]
    return padding["pad_token"].get(str, "") if padding else ""


def _charsmap(json: TokenizerJson) -> str:
    normalizer = json.document["normalizer"]
    if not normalizer:
        return ""
    parts = normalizer["normalizers"].items() if normalizer["normalizers"] else [normalizer]
    return next((part["precompiled_charsmap"].get(str) for part in parts if part["precompiled_charsmap"]), "")


def _model_of_tables(folder: Folder, rules: TokenizerClass, setup: Setup) -> Part:
    if rules.reads != folder.format or (setup.version == 4 and not rules.converts):
        raise Inexact(f"is not a vocabulary that its tokenizer class reads in transformers {setup.version}")
    return rules.model(setup) | folder.tables


def _model_of_json(json: TokenizerJson, settings: Part) -> Part:
    """Version 5 puts the vocabulary and merges of the file into the model of the class, whatever the file's was."""
    stored = json.document["model"]
    vocabulary = json.vocabulary
    was_unigram = scheme_of(stored) == "Unigram"
    if settings["type"] == "Unigram":
        if not was_unigram:
            raise RuntimeRefuses("has no scores, which its class needs, so transformers 5 refuses it")
        # Python parses the scores here, and rounds some of them otherwise than tokenizers does.
        entries = orjson.loads(read_utf8(stored.file))["model"]["vocab"]
        return settings | {"vocab": vocabulary._replace(numbers=np.array([score for _, score in entries], np.float64))}
    if was_unigram:
        vocabulary = JsonTable(IDS, vocabulary.texts, np.arange(len(vocabulary.texts), dtype=np.float64))
    return settings | {"vocab": vocabulary, "merges": stored["merges"].value or JsonTable(LINES, NO_STRINGS)}
