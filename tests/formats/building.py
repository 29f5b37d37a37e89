"""Small tokenizer files of every layout, written without mergescope."""

import base64
import json
import math
import struct
from functools import cache

import tiktoken
import tokenizers
from hypothesis import strategies as st

import mergescope
from mergescope.formats.files import MemoryFile
from mergescope.unicode.database import BYTE_ALPHABET

CORPUS = [
    "the cat sat on the mat, and then the other cat said it's there. They'll be THERE in 2024, or 12345.",
    "café déjà vu\n\n  indented\tline\r\n日本語の日本 мир мир 😀😀 CamelCase /path/to",
] * 3
TEXTS = st.lists(
    st.sampled_from([*" ".join(CORPUS[:2]).split(" "), " ", "  ", "\n", "\r\n", "'S", "'ſ", "\u0301", "\u00a0", "\0"])
    | st.text(max_size=3),
    max_size=12,
).map("".join)
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]

_SCALARS = {"u8": (0, "B"), "u16": (2, "H"), "u32": (4, "I"), "i32": (5, "i"), "f32": (6, "f"), "bool": (7, "?")}
_SCALARS |= {"u64": (10, "Q"), "f64": (12, "d")}


def opened(data, name="model", **overrides):
    return mergescope.load(MemoryFile(name, data), **overrides)


def ids(tokenizer, text, *options):
    return tokenizer.encode(text, *options).tolist()


def spelled(tokenizer, text, add_special=False, parse_special=True):
    return [tokenizer.id_to_token(token) for token in ids(tokenizer, text, add_special, parse_special)]


@cache
def trained():
    """A byte-level BPE from `tokenizers`, its tokens by id, and its merges."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(CORPUS, vocab_size=400, min_frequency=1, show_progress=False)
    model = json.loads(tokenizer.to_str())["model"]
    return tokenizer, sorted(model["vocab"], key=model["vocab"].get), [" ".join(pair) for pair in model["merges"]]


def ranks():
    return [bytes(map(BYTE_ALPHABET.index, token)) for token in trained()[1]]


def encoding(pattern, special=None):
    table = {token: rank for rank, token in enumerate(ranks())}
    return tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=table, special_tokens=special or {})


def rank_file():
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(ranks()))


def tekken_file(pattern, size, **more):
    config = {"pattern": pattern, "default_vocab_size": size, "default_num_special_tokens": 30, "version": "v3"}
    vocab = [{"rank": rank, "token_bytes": base64.b64encode(token).decode()} for rank, token in enumerate(ranks())]
    return json.dumps({"config": config, "vocab": vocab, **more}).encode()


def gguf_file(keys, tensors=(), version=3, order="<"):
    """A key without a dot in front gets `tokenizer.ggml.`. A value may be (type, value), as in ("u64", 1)."""
    count = order + ("I" if version == 1 else "Q")

    def encoded(value, kind=None):
        if isinstance(value, tuple):
            kind, value = value
        if isinstance(value, list):
            items = [encoded(item, kind) for item in value]
            head = struct.pack(order + "I", items[0][0] if items else 8) + struct.pack(count, len(items))
            return 9, head + b"".join(data for _, data in items)
        if isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            return 8, struct.pack(count, len(data)) + data
        number, code = _SCALARS[kind or {bool: "bool", int: "u32", float: "f32"}[type(value)]]
        return number, struct.pack(order + code, value)

    keys = {key: value for key, value in keys.items() if value is not None}
    out = b"GGUF" + struct.pack(order + "I", version) + struct.pack(count, len(tensors)) + struct.pack(count, len(keys))
    for key, value in keys.items():
        kind, data = encoded(("i32", value) if key == "token_type" and isinstance(value, list) else value)
        out += encoded(key[1:] if key[0] == "." else f"tokenizer.ggml.{key}")[1] + struct.pack(order + "I", kind) + data
    offset = 0
    for name, shape in tensors:
        out += encoded(name)[1] + struct.pack(order + "I", len(shape))
        out += b"".join(struct.pack(count, size) for size in shape) + struct.pack(order + "IQ", 0, offset)
        offset += 4 * math.prod(shape)
    return out + (bytes(-len(out) % 32 + offset) if tensors else b"")


def bpe_keys(added=(), **more):
    """`added` has a (text, type) for each further token."""
    _, tokens, merges = trained()
    types = [1] * len(tokens) + [kind for _, kind in added]
    tokens = tokens + [text for text, _ in added]
    return {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "token_type": types, "merges": merges} | more


def spm_keys(added=(), **more):
    pieces = ["ab", "bc", "▁a", "▁ab", "▁", "a", "b", "c"]
    return {
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>", *BYTE_TOKENS, *pieces, *(text for text, _ in added)],
        "token_type": [2, 3, 3, *[6] * 256, *[1] * len(pieces), *(kind for _, kind in added)],
        "scores": [0.0] * 259 + [-float(place) for place in range(len(pieces) + len(added))],
    } | more


def bert_keys(**more):
    tokens = ["[UNK]", "[CLS]", "[SEP]", "▁un", "able", "▁cafe", "▁!", "▁中", "▁Un", "▁$"]
    roles = {"unknown_token_id": 0, "bos_token_id": 1, "seperator_token_id": 2}
    return {"model": "bert", "tokens": tokens, "token_type": [3, 3, 3] + [1] * 7} | roles | more


def t5_keys(**more):
    tokens = ["<pad>", "</s>", "<unk>", "▁", "a", "b", "ab", "▁a"]
    scores = [0.0, 0.0, 0.0, -1.0, -2.0, -2.0, -2.5, -2.0]
    return {"model": "t5", "tokens": tokens, "token_type": [3, 3, 2, 1, 1, 1, 1, 1], "scores": scores} | more


def rwkv_keys():
    return {"model": "rwkv", "tokens": ["<s>", *(f"\\x{byte:02x}" for byte in range(256)), "ab", "abc\\n", "\\\\\\t"]}


def id_pair_keys(**more):
    specials = [b"<unk>", b"<|endoftext|>", b"<|user|>", b"<|assistant|>"]
    tokens = [*specials, *(bytes([byte]) for byte in range(256)), b"ab", b" ab", b"  ", b"\xff\0", b"b\xff"]
    return {"model": "bpe", "tokens": tokens, "merges": ["101 102", "36 260", "36 36", "259 4", "102 259"]} | more


def records(tokens, scores):
    return b"".join(struct.pack("<fI", score, len(token)) + token for token, score in zip(tokens, scores, strict=True))


def llama2_file():
    keys = spm_keys()
    tokens = [b"<unk>", b"\n<s>\n", b"\n</s>\n", *(token.replace("▁", " ").encode() for token in keys["tokens"][3:])]
    return struct.pack("<I", 6) + records(tokens, keys["scores"])


def llama3_file():
    tokens = [*ranks(), b"<|begin_of_text|>", b"<|end_of_text|>"]
    return struct.pack("<I", 20) + records(tokens, range(len(tokens)))


def qwen_records(*padding):
    added = [b"<|endoftext|>", b"<think>", *padding]
    scores = [-1e6] * 256 + [-math.log(rank + 1) for rank in range(len(ranks()) - 256)] + [-1e6] * len(added)
    return records(ranks() + added, scores)


def qwen_files():
    end = len(ranks())
    fork = struct.pack("<14I", 0x71746B6E, 2, end + 3, 20, end, end, *[0] * 8)
    return {
        "qwen3.c": struct.pack("<3I", 20, end, end) + qwen_records(),
        "count only": struct.pack("<I", end + 2) + qwen_records(),
        "fork": fork + qwen_records(b"<|pad_%d|>" % (end + 2)),
    }


def llm_c_file():
    tokens = [*ranks(), b"<|endoftext|>"]
    header = struct.pack("<4I", 20240328, 2, len(tokens), len(tokens) - 1).ljust(1024, b"\0")
    return header + b"".join(bytes([len(token)]) + token for token in tokens)


def characters_file(characters=" abc中"):
    return json.dumps({text: i for i, text in enumerate(["<pad>", "<s>", "</s>", "<unk>", *characters])}).encode()


def bare_records(tokens, length="<I"):
    return b"".join(struct.pack(length, len(token)) + token for token in tokens)


def july_2023_tokens():
    """As llama2.c wrote them then: each byte's token is the character with its number."""
    pieces = [b"ab", b" ab", b"a", b"b", b" "]
    return [b"<unk>", b"\n<s>\n", b"\n</s>\n", *(chr(byte).encode() for byte in range(256)), *pieces]


def july_2023_file():
    return struct.pack("<I", 6) + records(july_2023_tokens(), [0.0] * 259 + [-1.0, -2.0, -3.0, -4.0, -5.0])


def rwkv_text():
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b"it's", b" \"a' ", "é\u2028".encode(), b"abc"]
    literals = [token.decode() if token.isascii() or len(token) > 1 else token for token in tokens]
    lines = (f"{at} {text!r} {len(token)}\n" for at, (text, token) in enumerate(zip(literals, tokens, strict=True), 1))
    return "".join(lines).encode()


def clip_text():
    return "\"bpe_simple_vocab_16e6.txt#version: 0.2\ni t</w>\nc a\nca t</w>\n' s</w>\nÃ ©</w>\n".encode()
