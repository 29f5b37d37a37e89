"""Marian's translation models: source.spm cuts the text into pieces, and vocab.json gives each piece its id."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mergescope.formats import spelling
from mergescope.formats.added_tokens import with_added
from mergescope.formats.files import File
from mergescope.formats.huggingface.parts.models import Tokens, tokens_of
from mergescope.formats.huggingface.parts.refusals import Inexact, Remarks, RuntimeRefuses
from mergescope.formats.huggingface.parts.tables import read_ids
from mergescope.formats.huggingface.side_configs import SideConfigs, encoded
from mergescope.formats.json_nodes import Node
from mergescope.formats.spelling import METASPACE
from mergescope.formats.transformers.added import ConfiguredTokens, entered_in_python
from mergescope.formats.transformers.classes.base import Setup, TokenizerClass, Version
from mergescope.kernels.tables.index import Index
from mergescope.spec import (
    Fallback,
    Kind,
    PairPart,
    Pattern,
    Prepend,
    Replace,
    Spec,
    Special,
    Split,
    Unigram,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings

_LANGUAGE_CODE = re.compile(rb">>[!-;=?-~]*<<")
# A language code such as >>fra<< is a token only at the start of a text. There it is marked with a NUL, which no
# character map touches, and its piece has the same mark.
_MARK = "\0"
# The options of sentencepiece that change its pieces. A config hands them on as `sp_model_kwargs`.
_PIECE_OPTIONS = ("enable_sampling", "add_bos", "add_eos", "reverse", "emit_unk_piece")


class _Marian(TokenizerClass):
    roles: Mapping[str, str] = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}


def read(source: Spec, beside: Mapping[str, File], configs: SideConfigs, version: Version) -> Spec:
    """The tokenizer, given source.spm as sentencepiece reads it. Raises `Inexact` if the configs rule it out."""
    remarks = Remarks()
    if "vocab.json" not in beside or not isinstance(source.model, Unigram) or source.about.format != "sentencepiece":
        remarks.refusals.append("is for MarianTokenizer, which needs a Unigram model in source.spm, and a vocab.json")
        return replace(source, refusal=remarks.refusal(source.about.files[0]))
    options = configs["sp_model_kwargs"].get(dict, {})
    if option := next(filter(options.get, _PIECE_OPTIONS), None):
        raise Inexact(f"comes with `{option}` in `sp_model_kwargs`, which mergescope does not implement")
    file = beside["vocab.json"]
    tokens = tokens_of(Node(file, {"vocab": read_ids(file)}), remarks)
    rules = _Marian()
    configured = ConfiguredTokens(configs, version, ())
    setup = Setup(version, configs.node("tokenizer_config.json"), False, configured.role_texts(rules))
    if version == 4 and tokens.ids.get(encoded(setup.roles.get("pad", ""))) is None:
        remarks.refuse(RuntimeRefuses("lacks the pad token, so transformers 4 refuses it"))
    added = entered_in_python(tokens, configured, rules, setup)
    ids = {token.text: token.id for token in added}
    roles = {role: ids[encoded(text)] for role, text in setup.roles.items()}
    if roles.get("unk", tokens.size) >= tokens.size or "eos" not in roles:
        remarks.refusals.append("lacks the unknown token or EOS, which MarianTokenizer needs")
        return replace(source, refusal=remarks.refusal(file.name))

    codes = {token_id: text for token_id, text in enumerate(tokens.spellings) if _LANGUAGE_CODE.fullmatch(text)}
    vocabulary = _vocabulary(source.vocabulary, tokens, codes, roles["unk"])
    without_id = (tokens.ids.find(source.vocabulary.pieces) < 0) & (source.vocabulary.pieces.lengths > 0)
    assert source.vocabulary.scores is not None
    model = replace(
        source.model,
        unknown_pieces=source.vocabulary.pieces.take(without_id),
        unknown_piece_scores=tuple(source.vocabulary.scores[without_id].tolist()),
    )
    end = PairPart(roles["eos"])
    # With `split_special_tokens`, this class reads every added token as text.
    matched = tuple(token._replace(special=True, normalized=False) for token in added)
    spec = replace(
        source,
        about=replace(source.about, files=source.about.files[:1], stop_ids=(), notes=()),
        vocabulary=with_added(vocabulary, added),
        model=model,
        special=Special(matched, strips_separators=True),
        normalize=(*_marking_steps(list(codes.values())), *source.normalize),
        split=(Split(Pattern(rf"\A{METASPACE}\x00>>[^<]*<<", "oniguruma")), Prepend(METASPACE, "present")),
        fallback=Fallback(unknown_id=roles["unk"], fuse_unknown=True, otherwise="error"),
        wrap=Wrap((), (roles["eos"],), (PairPart("A"), PairPart("B"), end)),
        roles=roles,
        refusal=source.refusal or remarks.refusal(file.name),
    )
    return configs.applied(spec, tokens.ids)


def _vocabulary(source: Vocabulary, tokens: Tokens, codes: dict[int, bytes], unknown_id: int) -> Vocabulary:
    """The tokens of vocab.json with the scores of source.spm. Those that it lacks never compete."""
    assert source.scores is not None
    places = Index.of(source.pieces).find(tokens.usable)
    scores = np.where(places >= 0, source.scores[places], -np.inf)
    marked = {**codes, unknown_id: b">><<"}
    scores[list(marked)] = 0
    prefix = (METASPACE + _MARK).encode()
    pieces = tokens.usable.replaced(list(marked), Strings.of(prefix + text for text in marked.values()))
    kinds = np.where(tokens.spellings.lengths > 0, np.uint8(Kind.NORMAL), np.uint8(Kind.UNUSED))
    kinds[unknown_id] = Kind.UNKNOWN
    return Vocabulary(tokens.spellings, pieces, spelling.with_spaces(tokens.spellings), kinds, scores)


def _marking_steps(codes: list[bytes]) -> tuple[Replace, Replace]:
    """Whatever lies between a leading `>>` and the first `<<` is a code. One that is no token is emptied first."""
    known = "".join(f"(?!{re.escape(code.decode())})" for code in codes)
    return (
        Replace(Pattern(rf"\A{known}>>[\s\S]*?<<"), ">><<"),
        Replace(Pattern(r"\A>>(?=[^<]*<<)"), f"{_MARK}>>"),
    )
