"""The likely rules for a bare vocabulary that comes with no config to name its class."""

import re
from dataclasses import replace

import numpy as np

from mergescope.formats import spelling
from mergescope.formats.families import GPT2_PATTERN, QWEN_PATTERN, family_of
from mergescope.formats.huggingface.parts.models import Tokens, tokens_of
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.side_configs import encoded
from mergescope.formats.json_nodes import Node
from mergescope.formats.transformers.classes import CLASSES
from mergescope.formats.transformers.classes.base import Setup, Template, TokenizerClass
from mergescope.formats.transformers.classes.byte_level import OwnPattern
from mergescope.formats.transformers.versions import Folder, Pipeline, wrap_for
from mergescope.spec import Vocabulary, Wrap

_CAPITALIZED_WORD = re.compile(rb"(##)?[A-Z][a-z]*")


def likely_pipeline(folder: Folder, remarks: Remarks) -> Pipeline:
    """The pipeline that the vocabulary itself suggests. Each guess leaves a note.

    No token is invented, and added tokens keep the ids that the configs give them.
    """
    configs = folder.configs
    tokens = tokens_of(Node(folder.file, folder.tables), remarks)
    config = configs.node("tokenizer_config.json")
    settings = replace(config, value={key: value for key, value in config.value.items() if value is not None})
    if "merges" in folder.tables:
        rules = _bpe_rules(tokens, remarks)
    else:
        rules = CLASSES["MPNetTokenizer" if tokens.spellings[0] == b"<s>" else "BertTokenizer"]
        if not settings["do_lower_case"]:
            settings = replace(settings, value=settings.value | {"do_lower_case": _is_lowercase(tokens, remarks)})
    roles = {**rules.roles, **configs.role_texts()}
    added = configs.added_tokens(tokens.ids, rules.roles)
    if rules.mask_flags(Setup(4, settings, False, roles)) and not settings["added_tokens_decoder"]:
        added = [token._replace(lstrip=True) if token.text == encoded(roles["mask"]) else token for token in added]
    for token in added:
        if token.id < len(tokens.spellings) and tokens.spellings[token.id] not in (b"", token.text):
            remarks.refusals.append(f"gives the id {token.id} to one token, and its configs give it to another")
            break
    setup = Setup(5, settings, False, roles)
    wrap = Wrap()
    with remarks.refusing():
        wrap = wrap_for(rules.template(setup) or Template(), setup, tokens, added)
    return Pipeline(rules.stages(setup), rules.model(setup) | folder.tables, tokens, added, wrap, roles)


def _bpe_rules(tokens: Tokens, remarks: Remarks) -> TokenizerClass:
    """A well-known vocabulary brings its pattern. Others are told apart by their special tokens."""

    def id_of(text: str) -> int | None:
        return tokens.ids.get(text.encode())

    if id_of("Ġ") is None:
        remarks.refusals.append("is not byte-level, and does not say how text is split. A tokenizer.json would")
        return CLASSES["GPT2Tokenizer"]
    contents = spelling.unspell(tokens.spellings)
    family = family_of(Vocabulary(contents, contents, contents, np.ones(len(contents), np.uint8)))
    if family and family.pattern != QWEN_PATTERN:
        return CLASSES["GPT2Tokenizer"] if family.pattern == GPT2_PATTERN else OwnPattern(family.pattern)
    if family:
        name = "Qwen2"
    elif (id_of("<s>"), id_of("<pad>"), id_of("</s>")) == (0, 1, 2):
        name = "Roberta"
    elif id_of("<|startoftext|>") is not None and id_of("!</w>") is not None:
        name = "CLIP"
    else:
        name = "GPT2"
    remarks.notes.append(
        f"These files do not say how text is split, and no config does. The rules of {name.lower()} are used."
    )
    return CLASSES[f"{name}Tokenizer"]


def _is_lowercase(tokens: Tokens, remarks: Remarks) -> bool:
    cased = any(map(_CAPITALIZED_WORD.fullmatch, tokens.spellings))
    verdict = "has capitals, so case is kept" if cased else "has no capitals, so text is lowercased"
    remarks.notes.append(f"No tokenizer_config.json sets do_lower_case. The vocabulary {verdict}.")
    return not cased
