"""BERT's vocab.txt: a WordPiece token on each line."""

import re
from collections.abc import Mapping

import numpy as np

from mergescope import limits
from mergescope.formats.files import File, check_limit, read_text
from mergescope.formats.huggingface.classes import BERT, ROBERTA, ROBERTA_ROLES, assemble_as, named_family
from mergescope.formats.huggingface.parts.models import tokens_of
from mergescope.formats.huggingface.parts.refusals import Remarks
from mergescope.formats.huggingface.parts.tables import IDS, Table
from mergescope.formats.huggingface.side_configs import SideConfigs
from mergescope.formats.json_nodes import Node
from mergescope.spec import Spec
from mergescope.strings import Strings

_MPNET = ROBERTA._replace(roles=ROBERTA_ROLES | {"unk": "[UNK]"})
_LIKE_BERT = """
bert convbert distilbert dprcontextencoder dprquestionencoder dprreader electra layoutlm lxmert mobilebert realm
retribert squeezebert
"""
_HABITS = dict.fromkeys(_LIKE_BERT.split(), BERT) | {"mpnet": _MPNET}
# What Rust trims from the end of each line. Python's own idea of whitespace has four more characters.
_WHITESPACE = " \t\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def read(file: File, beside: Mapping[str, File]) -> Spec:
    configs, remarks = SideConfigs(beside, decide_ids=True), Remarks()
    text = read_text(file).rstrip(" \t\r\n")
    text = re.sub(r"\r+\n", "\n", text) if "\n" in text else text.replace("\r", "\n")
    check_limit(file, "tokens", text.count("\n") + 1, limits.MAX_TOKENS)
    lines = text.split("\n")
    if "" in lines:
        remarks.notes.append(f"Line {lines.index('') + 1:,} is empty. It still takes an id, as it does in tokenizers.")
    texts = Strings.of([line.rstrip(_WHITESPACE).encode() for line in lines])
    habits = _HABITS[named_family(configs, _HABITS, remarks) or ("mpnet" if lines[0] == "<s>" else "bert")]
    model = {
        "type": "WordPiece",
        "vocab": Table(IDS, texts, np.arange(len(texts), dtype=np.float64)),
        "unk_token": configs.role_texts().get("unk", habits.roles["unk"]),
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    parts = {
        "model": model,
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": configs["tokenize_chinese_chars"].get(bool, True),
            "strip_accents": configs["strip_accents"].get(bool) if configs["strip_accents"] else None,
            "lowercase": _lowercases(configs, text, remarks),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }
    return assemble_as(habits, file, parts, tokens_of(Node(file, model), remarks), configs, "vocab.txt", remarks)


def _lowercases(configs: SideConfigs, text: str, remarks: Remarks) -> bool:
    if configs["do_lower_case"]:
        return configs["do_lower_case"].get(bool)
    cased = bool(re.search(r"\n(##)?[A-Z][a-z]*(\s|\Z)", text))
    verdict = "has capitals, so case is kept" if cased else "has no capitals, so text is lowercased"
    remarks.notes.append(f"No tokenizer_config.json sets do_lower_case. The vocabulary {verdict}.")
    return not cased
