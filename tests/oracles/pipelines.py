"""Random tokenizer.json files, with vocabularies that suit their pipelines."""

import base64
import json
from itertools import pairwise

import tokenizers

from tests.oracles.common import MARKERS, chars_map, text

BEHAVIORS = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
LITERALS = [" ", "a", "ab", "▁", ".", "\n", "  ", "''", "é"]
REGEXES = [
    r"\s+",
    r" {2,}",
    r"\p{N}{1,3}",
    r"\d",
    r"\w+",
    r"[^\w\s]",
    r" ?\p{L}+|\p{P}",
    r"[一-龥぀-ゟ゠-ヿ]+",
    r"\p{Han}|\p{Lu}\p{Ll}*",
    r"(?i:'s|'t|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"\s+$",
    r"^\s+",
    r"a|ab|aba",
    r"t.+?e",
    r"(?<=a)b",
    r"\bthe\b",
    r"[[:punct:]]+",
    r"(\r?\n)+",
    r"\d{1,3}(?=(?:\d{3})*\b)",
]
# A split may cut at an empty match. What tokenizers makes of replacing one depends on its bookkeeping of offsets.
EMPTY_MATCHES = [r"a*", r"(?=\s)", r"\b"]


def flag(rng):
    return rng.random() < 0.5


def pattern(rng, regexes=REGEXES):
    return {"String": rng.choice(LITERALS)} if rng.random() < 0.35 else {"Regex": rng.choice(regexes)}


def normalizer(rng):
    simple = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt"]
    match rng.choice([*simple, "Strip", "Replace", "Replace", "Prepend", "Precompiled", "BertNormalizer", "ByteLevel"]):
        case "Strip":
            return {"type": "Strip", "strip_left": flag(rng), "strip_right": flag(rng)}
        case "Replace":
            return {"type": "Replace", "pattern": pattern(rng), "content": rng.choice(["", " ", "▁", "b a"])}
        case "Prepend":
            return {"type": "Prepend", "prepend": rng.choice(["▁", " ", "ab"])}
        case "Precompiled":
            return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(chars_map()).decode()}
        case "BertNormalizer":
            flags = {key: flag(rng) for key in ("clean_text", "handle_chinese_chars", "lowercase")}
            return {"type": "BertNormalizer", "strip_accents": rng.choice([None, True, False]), **flags}
        case name:
            return {"type": name}


def byte_level(rng):
    return {"type": "ByteLevel", "add_prefix_space": flag(rng), "trim_offsets": False, "use_regex": flag(rng)}


def metaspace(rng):
    scheme = rng.choice(["always", "always", "first", "never"])
    return {"type": "Metaspace", "replacement": rng.choice("▁▁▁_ "), "prepend_scheme": scheme, "split": flag(rng)}


def pre_tokenizer(rng):
    simple = ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]
    others = ["ByteLevel", "Metaspace", "Split", "Split", "Punctuation", "Digits", "CharDelimiterSplit", "FixedLength"]
    match rng.choice(simple + others):
        case "ByteLevel":
            return byte_level(rng)
        case "Metaspace":
            return metaspace(rng)
        case "Split":
            chosen = pattern(rng, REGEXES + EMPTY_MATCHES)
            return {"type": "Split", "pattern": chosen, "behavior": rng.choice(BEHAVIORS), "invert": rng.random() < 0.3}
        case "Punctuation":
            return {"type": "Punctuation", "behavior": rng.choice(BEHAVIORS)}
        case "Digits":
            return {"type": "Digits", "individual_digits": flag(rng)}
        case "CharDelimiterSplit":
            return {"type": "CharDelimiterSplit", "delimiter": rng.choice(" a▁")}
        case "FixedLength":
            return {"type": "FixedLength", "length": rng.randint(1, 6)}
        case name:
            return {"type": name}


def post_processor(rng):
    ends = {"sep": ["</s>", 2], "cls": ["<s>", 1]}

    def template(*texts):
        items = [{"Sequence": {"id": name, "type_id": rng.randrange(2)}} for name in texts]
        items += [
            {"SpecialToken": {"id": rng.choice("xy"), "type_id": rng.randrange(3)}} for _ in range(rng.randrange(4))
        ]
        return rng.sample(items, len(items))

    tokens = {"x": {"id": "x", "ids": [1], "tokens": ["<s>"]}, "y": {"id": "y", "ids": [2, 0], "tokens": ["a", "b"]}}
    choices = [
        {"type": "BertProcessing", **ends},
        {"type": "RobertaProcessing", **ends, "trim_offsets": False, "add_prefix_space": False},
        {"type": "TemplateProcessing", "single": template("A"), "pair": template("A", "B"), "special_tokens": tokens},
    ]
    nested = {"type": "Sequence", "processors": [rng.choice([byte_level(rng), *choices[:2]]), rng.choice(choices)]}
    return rng.choice([None, byte_level(rng), nested, *choices])


def added_tokens(rng):
    texts = rng.sample(
        [*MARKERS, "the", "then", "he", "Hello", "  ", "\n", "é", "a b", "日本"], rng.choice([0, 2, 4, 8])
    )
    odds = {"special": 0.6, "lstrip": 0.2, "rstrip": 0.2, "single_word": 0.15, "normalized": 0.3}
    return [{"id": 0, "content": content} | {key: rng.random() < odds[key] for key in odds} for content in texts]


def model(rng, kind, words):
    tokens = ["<unk>", "<s>", "</s>"]
    byte_fallback = kind in ("BPE", "Unigram") and rng.random() < 0.3
    tokens += [f"<0x{byte:02X}>" for byte in range(rng.choice([256, 256, 0xE5]))] * byte_fallback
    if kind == "BPE":
        return _bpe(rng, tokens, words) | {"byte_fallback": byte_fallback}
    if kind == "WordLevel":
        return {"type": kind, "vocab": _numbered(tokens + words[::2]), "unk_token": "<unk>"}
    parts = [word[start : start + rng.choice([1, 1, 1, 2, 3, 5])] for word in words for start in range(len(word))]
    if kind == "WordPiece":
        prefix = rng.choice(["##", "##", "", "▁"])
        vocab = _numbered(tokens + parts[::2] + [prefix + part for part in parts])
        settings = {"continuing_subword_prefix": prefix, "max_input_chars_per_word": rng.choice([100, 100, 6])}
        return {"type": kind, "vocab": vocab, "unk_token": "<unk>", **settings}
    # Round scores make ties, and long decimals show how they are parsed.
    score = rng.choice([lambda: -rng.randint(1, 6), lambda: -rng.randint(1, 30) / 7, lambda: -rng.random() * 12])
    vocab = [[token, score()] for token in [*_numbered(tokens + parts), *parts[:2]]]
    return {"type": kind, "vocab": vocab, "unk_id": 0, "byte_fallback": byte_fallback}


def _bpe(rng, tokens, words):
    prefix, suffix = rng.choice([("", "")] * 4 + [("##", ""), ("", "</w>"), ("##", "</w>")])
    spelled = [[prefix * (at > 0) + c + suffix * (at == len(word) - 1) for at, c in enumerate(word)] for word in words]
    tokens += [unit for word in spelled for unit in word]
    merges = []
    for word in rng.choices(spelled, k=250 if spelled else 0):
        if len(word) > 1:
            at, pair = rng.choice(list(enumerate(pairwise(word))))
            word[at : at + 2] = [pair[0] + pair[1][len(prefix) :]]
            merges.append(pair)
            tokens.append(word[at])
    if rng.random() < 0.2:
        rng.shuffle(merges)
    as_lines = flag(rng) and not any(" " in left + right for left, right in merges)
    return {
        "type": "BPE",
        "vocab": _numbered(tokens + words[:20]),
        "merges": [" ".join(pair) for pair in merges] if as_lines else merges,
        "unk_token": rng.choice(["<unk>", "<unk>", None]),
        "fuse_unk": flag(rng),
        "ignore_merges": rng.random() < 0.3,
        "continuing_subword_prefix": prefix or None,
        "end_of_word_suffix": suffix or None,
    }


def _numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def completed(rng, document, kind):
    """The document with a model for the words that its pipeline makes."""
    empty = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    oracle = tokenizers.Tokenizer.from_str(json.dumps(document | {"model": empty, "added_tokens": []}))
    words = []
    for _ in range(40):
        sample = text(rng)
        sample = oracle.normalizer.normalize_str(sample) if oracle.normalizer else sample
        words += (
            [word for word, _ in oracle.pre_tokenizer.pre_tokenize_str(sample)] if oracle.pre_tokenizer else [sample]
        )
    return {"version": "1.0", **document, "model": model(rng, kind, [word for word in words if word])}


def sequence(key, items):
    return {"type": "Sequence", key: items} if len(items) > 1 else items[0] if items else None


def document(rng, kind):
    splitters = [pre_tokenizer(rng) for _ in range(rng.choice([0, 1, 1, 2]))]
    splitters += rng.choice(
        [[], [], [], [byte_level(rng)], [metaspace(rng)], [{"type": "WhitespaceSplit"}, metaspace(rng)]]
    )
    parts = {
        "added_tokens": added_tokens(rng),
        "normalizer": sequence("normalizers", [normalizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]),
        "pre_tokenizer": sequence("pretokenizers", splitters),
        "post_processor": post_processor(rng),
    }
    return completed(rng, parts, kind)
