"""Every assigned code point through each component of `tokenizers` that has a table of its own."""

import base64
import json

import pytest
import tokenizers

from tests.oracles.common import ROUNDS, chars_map, load

# Unless the run is a long one, the great blocks of ideographs and syllables, and the empty planes, are only sampled.
FULL = [range(0x3500), range(0x9F00, 0xAD00), range(0xD700, 0xD800), range(0xF800, 0x20100), range(0xE0000, 0xE0200)]
EDGES = [0x4DBF, 0x4DC0, 0x4E00, 0x2A6DF, 0x2A6E0, 0x2A700, 0x2B81F, 0x2B820, 0x2B91F, 0x2B920, 0x2CEAF, 0x2CEB0]
CODES = sorted({*EDGES, *range(0, 0x110000, 499 if ROUNDS == 1 else 1)}.union(*FULL, range(0x2F800, 0x2FA21)))
CHARACTERS = [chr(code) for code in CODES if not 0xD800 <= code < 0xE000]

BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}
NORMALIZERS = [{"type": name} for name in ("NFC", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt")] + [BERT]
SPLITTERS = [
    {"type": "BertPreTokenizer"},
    {"type": "Whitespace"},
    {"type": "UnicodeScripts"},
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False},
    {"type": "Split", "pattern": {"Regex": r"\w+|\d|\p{P}\p{S}?"}, "behavior": "Isolated", "invert": False},
]


def both(**parts):
    document = {"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}, **parts}
    return load("tokenizer.json", document), tokenizers.Tokenizer.from_str(json.dumps(document))


def blocks(form):
    return ("".join(map(form.format, CHARACTERS[at : at + 2000])) for at in range(0, len(CHARACTERS), 2000))


def check_normalizer(normalizer, form):
    ours, oracle = both(normalizer=normalizer)
    for block in blocks(form):
        got = b"".join(ours.trace(block).normalized.texts).decode()
        assert got.split("|") == oracle.normalizer.normalize_str(block).split("|")


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=lambda normalizer: normalizer["type"])
def test_normalizers(normalizer):
    check_normalizer(normalizer, "a{}\u0323|")


def test_precompiled_map_and_its_graphemes():
    normalizer = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(chars_map()).decode()}
    check_normalizer(normalizer, "ª{0}|{0}\u0301|{0}ª|")


@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda splitter: splitter["type"])
def test_pre_tokenizers(splitter):
    ours, oracle = both(pre_tokenizer=splitter)
    for block in blocks("a{0}.{0}"):
        got = [chunk.decode() for chunk in ours.trace(block).chunks.texts]
        assert got == [chunk for chunk, _ in oracle.pre_tokenizer.pre_tokenize_str(block)]


def test_word_boundaries_and_stripping_of_added_tokens():
    flags = {"special": True, "lstrip": True, "rstrip": True, "single_word": True, "normalized": False}
    ours, oracle = both(added_tokens=[{"id": 1, "content": "<x>", **flags}])
    for block in blocks("<x>{0}<y>{0}<x>"):
        assert ours.encode(block).tolist() == oracle.encode(block).ids
