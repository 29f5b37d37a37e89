"""Rebuild sample_models/ with the project's own trainer: python scripts/sample_models.py

The text comes from two Debian 12 packages, so this needs apt-get and dpkg. sample_models/README.md credits them.
"""

import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import mergescope
from mergescope import Tokenizer

SAMPLES = Path(__file__).resolve().parent.parent / "sample_models"
SIZE = 4096
CHAT_TOKENS = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
CHAT_TEMPLATE = """\
{%- for message in messages -%}
{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}
{{ '<|im_start|>assistant\\n' }}
{%- endif -%}
"""


def novels(database: bytes) -> Iterator[str]:
    """An R data file is a run of zlib streams, each a serialized vector of lines."""
    while database:
        stream = zlib.decompressobj()
        vector, database = stream.decompress(database[4:]), stream.unused_data
        at = 14 if vector[5] == 2 else 18 + vector[17]
        (count,), at, lines = struct.unpack_from(">4xi", vector, at), at + 8, []
        for _ in range(count):
            (length,) = struct.unpack_from(">4xi", vector, at)
            lines.append(vector[at + 8 : at + 8 + length].decode())
            at += 8 + length
        yield "\n".join(lines) + "\n"


def fetch_texts() -> tuple[str, list[str]]:
    """Pride and Prejudice, and the tutorial, FAQs and HOWTOs of Python's documentation."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", "-qq", "r-cran-janeaustenr", "python3.11-doc"], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, scratch], check=True)
        database = Path(scratch, "usr/lib/R/site-library/janeaustenr/data/Rdata.rdb").read_bytes()
        sources = Path(scratch, "usr/share/doc/python3.11/html/_sources")
        pages = [path for part in ("tutorial", "faq", "howto") for path in sorted((sources / part).glob("*.txt"))]
        novel = next(text for text in novels(database) if text.startswith("PRIDE AND PREJUDICE"))
        return novel, [path.read_text("utf-8") for path in pages]


def for_chat(tokenizer: Tokenizer) -> Tokenizer:
    first, _, last = (token.id for token in tokenizer.spec.special.tokens)
    about = replace(tokenizer.spec.about, chat_templates={"default": CHAT_TEMPLATE}, stop_ids=(last,))
    return tokenizer.replace(about=about, roles={"bos": first, "eos": last, "pad": first})


def main() -> None:
    novel, pages = fetch_texts()
    texts = [novel, *pages]
    SAMPLES.mkdir(exist_ok=True)
    excerpt = novel[: novel.index("\nChapter 21\n")].rstrip() + "\n"
    (SAMPLES / "pride-and-prejudice.txt").write_bytes(excerpt.encode())

    byte_level = mergescope.train(texts, SIZE, special_tokens=CHAT_TOKENS, name="byte-level")
    score_based = mergescope.train(texts, SIZE, split="sentencepiece", name="score-based")
    samples = {
        "byte-level.json": byte_level,
        "byte-level.gguf": for_chat(byte_level),
        "id-pair.gguf": mergescope.train(texts, SIZE, split="id-pair", name="id-pair"),
        "score-based.gguf": score_based,
        "tokenizer.bin": score_based,
        "characters/vocab.json": mergescope.train(texts, 128, split="characters"),
    }
    for name, tokenizer in samples.items():
        tokenizer.save(SAMPLES / name, overwrite=True)


if __name__ == "__main__":
    main()
