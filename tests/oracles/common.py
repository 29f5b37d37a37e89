"""Seeded text for the comparisons. ORACLE_ROUNDS=100 makes each of them run a hundred times as many cases."""

import functools
import io
import json
import os
import random

import sentencepiece

import mergescope
from mergescope.formats.files import MemoryFile
from mergescope.formats.sentencepiece.proto import message_class

ROUNDS = int(os.environ.get("ORACLE_ROUNDS", "1"))

WORDS = """
the then there a an and aa aaa ab abab hello Hello HELLO world it's I'LL don't x_y 0 12 345 2026 3.14
"""
FOREIGN = "café cafe\u0301 Straße İı ΣΑΣ привет 日本語 カタカナー ｶﾞ 한국어 \u1112\u1161 مرحبا नमस्ते ﬁ ²½ Ⅷ ① ١٢"
SIGNS = [*".,!?'\"-_#<>|$+", "...", "##", "—", "«", "。", "▁", "▁▁", "Ġ", "😀", "👩\u200d💻", "🇯🇵", "\u0323\u0301", "¨"]
SPACES = [" "] * 12 + ["  ", "   ", "\n", "\n\n", "\r\n", "\t", " \n", "\xa0", "\u3000", "\u2028", "\x85"]
CONTROLS = ["\0", "\x01", "\x0b", "\x1c", "\x7f", "\xad", "\u200b", "\ufeff", "\ufffd", "\ue000", "\U0010ffff"]
MARKERS = ["<s>", "</s>", "<unk>", "<mask>", "<0x41>", "[X]", "<s", "</w>"]


def seeds(count):
    return range(count * ROUNDS)


def text(rng, parts=12, rare=True):
    """With `rare`, it may also hold any code point at all."""
    groups = rng.choices(
        [WORDS.split(), SPACES, FOREIGN.split(), SIGNS, CONTROLS, MARKERS, None], [9, 9, 3, 3, 1, 1.5, rare], k=parts
    )
    return "".join(rng.choice(group) if group else _any_character(rng) for group in groups[: rng.randint(0, parts)])


def _any_character(rng):
    code = rng.randrange(rng.choice([0x100, 0x800, 0x3400, 0x10000, 0x20000]))
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def load(name, content, **beside):
    """A tokenizer from bytes or a JSON value. `tokenizer_config={...}` puts that JSON file beside it."""
    contents = {name: content} | {f"{stem}.json": value for stem, value in beside.items()}
    encoded = {name: data if isinstance(data, bytes) else json.dumps(data).encode() for name, data in contents.items()}
    return mergescope.load([MemoryFile(name, data) for name, data in encoded.items()])


def ids_across_a_cut(tokenizer, rng):
    """A text, and its ids when it is encoded in two parts as a stream would be; or None if it has no safe cut."""
    seen = "".join(rng.choice([text(rng, 3), "".join(rng.choices(WORDS.split(), k=2)), " "]) for _ in range(12))
    if not (cut := tokenizer.safe_cut(seen)):
        return None
    sample = seen + text(rng)
    head, _ = tokenizer.encode_flat([sample[:cut]], add_special=False)
    tail, _ = tokenizer.encode_flat([sample[cut:]], add_special=False, continued=True)
    return sample, [*head.tolist(), *tail.tolist()]


def train_sentencepiece(**options):
    rng, model = random.Random(0), io.BytesIO()
    lines = [text(rng, 20, rare=False).replace("\0", "") for _ in range(200)]
    settings = {"vocab_size": 500, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **settings)
    return model.getvalue()


@functools.cache
def chars_map(rule="nmt_nfkc"):
    model = train_sentencepiece(model_type="char", normalization_rule_name=rule)
    return message_class().FromString(model).normalizer_spec.precompiled_charsmap
