"""One input past each limit. As a program, it tries them all under a cap on memory, and prints what came of each."""

import gzip
import json
import resource
import struct
import sys
import time
from pathlib import Path

from numba.core import event

import mergescope
from mergescope import MergescopeError, limits
from mergescope.analysis.chat import chat
from mergescope.analysis.compare import Corpus

MEMORY_BYTES = 3 << 30
WORDS = {"type": "WordLevel", "vocab": {"a": 0, "?": 1}, "unk_token": "?"}


def saved(name, data, size=None):
    """With a size, the file goes on in zeros that take no room on disk."""
    with open(name, "wb") as file:
        file.write(data if isinstance(data, bytes) else json.dumps(data).encode())
        file.truncate(size)
    return Path(name)


def tiny(name="tiny.json", **parts):
    return saved(name, {"version": "1.0", "model": WORDS} | parts)


def encode(text="a", **parts):
    return mergescope.load(tiny(**parts)).encode(text)


def split(pattern, text="a"):
    return encode(
        text, pre_tokenizer={"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    )


def gguf(key, value, keys=1):
    """A file of a gigabyte, so that it is the limit that refuses a count, and not the end of the file."""
    head = b"GGUF" + struct.pack("<IQQQ", 3, 0, keys, len(key)) + key.encode() + value
    return mergescope.load(saved("large.gguf", head, 1 << 30))


def render(template, messages=1):
    tiny("chat/tokenizer.json")
    saved("chat/tokenizer_config.json", {"chat_template": template})
    return chat("chat", [{"role": "user", "content": "a"}] * messages)


def count(file, **options):
    return mergescope.compare(tiny(), corpus=Corpus(file, **options))


def unpack():
    member = gzip.compress((b"a" * 1023 + b"\n") * 1024)
    for _ in Corpus(saved("bomb.txt.gz", member * 2000)).blocks():
        pass


def many_groups():
    rows = b"".join(b"a,%d\n" % number for number in range(limits.MAX_GROUPS + 1))
    return count(saved("groups.csv", b"text,id\n" + rows), column="text", group_by="id")


def wide_embedding():
    shape = {"dtype": "F32", "shape": [2, limits.MAX_EMBEDDING_WIDTH + 1], "data_offsets": [0, 0]}
    header = json.dumps({"wte.weight": shape}).encode()
    saved("model.safetensors", struct.pack("<Q", len(header)) + header)
    mergescope.untrained(tiny("tokenizer.json"))


def many_special_tokens():
    size = limits.MAX_SPECIAL_TOKENS + 1
    config = {"pattern": ".", "default_vocab_size": size + 1, "default_num_special_tokens": size, "version": "v3"}
    return mergescope.load(saved("tekken.json", {"config": config, "vocab": [{"rank": 0, "token_bytes": "AA=="}]}))


CASES = {
    "MAX_TOKENS": lambda: encode(model=WORDS | {"vocab": {"?": 0, "a": 2_000_000_000}}),
    "MAX_SPECIAL_TOKENS": many_special_tokens,
    "MAX_MERGES": lambda: gguf("tokenizer.ggml.merges", struct.pack("<IIQ", 9, 8, limits.MAX_MERGES + 1)),
    "MAX_TOKEN_BYTES": lambda: encode(model=WORDS | {"vocab": {"?": 0, "a" * (limits.MAX_TOKEN_BYTES + 1): 1}}),
    "MAX_FILE_BYTES": lambda: mergescope.load(saved("large.json", b'{"model": ' + b" " * 99_999, 1 << 30)),
    "MAX_HEADER_BYTES": lambda: gguf("general.name", struct.pack("<IQ", 8, limits.MAX_HEADER_BYTES)),
    "MAX_HEADER_ENTRIES": lambda: gguf("a", b"", keys=limits.MAX_HEADER_ENTRIES + 1),
    "MAX_NESTING": lambda: gguf("a", struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 10_000),
    "MAX_STEPS": lambda: encode(
        normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "NFD"}] * 200}
    ),
    "MAX_GROWTH": lambda: encode(
        "a",
        normalizer={
            "type": "Sequence",
            "normalizers": [{"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 30}] * 9,
        },
    ),
    "MAX_PATTERN_CHARS": lambda: split("a" * (limits.MAX_PATTERN_CHARS + 1)),
    "PATTERN_SECONDS": lambda: split(r"(a|aa|aaa)+\1(?<=b)", "a" * 200),
    "MAX_TEXT_BYTES": lambda: encode(bytes(limits.MAX_TEXT_BYTES + 1)),
    "MAX_EXPLAINED_BYTES": lambda: mergescope.explain(tiny(), "a" * (limits.MAX_EXPLAINED_BYTES + 1), [0]),
    "MAX_TRAINING_BYTES": lambda: mergescope.train([b"a" * (limits.MAX_TRAINING_BYTES + 1)], vocab_size=300),
    "MAX_ROW_BYTES": lambda: count(saved("row.jsonl", b'{"text": "' + b"a" * 99_999, 1 << 30), format="jsonl"),
    "MAX_UNPACKED_RATIO": unpack,
    "MAX_GROUPS": many_groups,
    "MAX_EMBEDDING_WIDTH": wide_embedding,
    "MAX_MESSAGES": lambda: render("a", limits.MAX_MESSAGES + 1),
    "MAX_TEMPLATE_CHARS": lambda: render("a" * (limits.MAX_TEMPLATE_CHARS + 1)),
    "MAX_RENDERED_CHARS": lambda: render("{% for _ in range(99999) %}{{ 'a' * 999 }}{% endfor %}"),
    "MAX_TEMPLATE_MEMORY_BYTES": lambda: render("{{ messages[0].role.ljust(2000000000) | length }}"),
    "TEMPLATE_SECONDS": lambda: render(
        "{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}"
    ),
}


def attempt(case):
    """The refusal, and the time that it took, not counting any first compile."""
    compiling, start, message = [], time.perf_counter(), None
    with event.install_timer("numba:compiler_lock", compiling.append):
        try:
            case()
        except MergescopeError as error:
            message = str(error)
    return message, time.perf_counter() - start - sum(compiling)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    Path("chat").mkdir(exist_ok=True)
    print(json.dumps({name: attempt(CASES[name]) for name in sys.argv[1:] or CASES}))
