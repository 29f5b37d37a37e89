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
CHAT_TEMPLATE = r"""{#- ChatML, with tools, documents and reasoning. It never rewrites an earlier turn. -#}
{%- macro text_of(content) -%}
    {%- if content is string -%}
        {{- content -}}
    {%- else -%}
        {%- for part in content -%}
            {{- part.text if part.type == 'text' else raise_exception('This model reads only text.') -}}
        {%- endfor -%}
    {%- endif -%}
{%- endmacro -%}
{%- set no_thought = '<think></think>\n' if enable_thinking is false else '' -%}

{%- if tools -%}
    {{- '<|im_start|>system\nYou may call these tools:' -}}
    {%- for tool in tools -%}
        {{- '\n' + tool | tojson -}}
    {%- endfor -%}
    {{- '<|im_end|>\n' -}}
{%- endif -%}
{%- for document in documents or [] -%}
    {{- '<|im_start|>document\n' + document | tojson + '<|im_end|>\n' -}}
{%- endfor -%}

{%- for message in messages -%}
    {{- '<|im_start|>' + message.role + '\n' -}}
    {%- if message.reasoning_content -%}
        {{- '<think>' + message.reasoning_content + '</think>\n' -}}
    {%- elif message.role == 'assistant' -%}
        {{- no_thought -}}
    {%- endif -%}
    {{- text_of(message.content) -}}
    {%- for call in message.tool_calls -%}
        {{- '<call>' + (call.function or call) | tojson + '</call>' -}}
    {%- endfor -%}
    {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '<|im_start|>assistant\n' + no_thought -}}
{%- endif -%}
"""


def novels(database: bytes) -> Iterator[str]:
    """An R data file is a run of zlib streams, each after its length, and each a serialized vector of lines."""
    while database:
        stream = zlib.decompressobj()
        vector = stream.decompress(database[4:])
        database = stream.unused_data
        # Version 3 of the format adds the name of an encoding to the header.
        position = 14 if vector[5] == 2 else 18 + vector[17]
        (count,) = struct.unpack_from(">4xi", vector, position)
        position += 8
        lines = []
        for _ in range(count):
            (length,) = struct.unpack_from(">4xi", vector, position)
            position += 8
            lines.append(vector[position : position + length].decode())
            position += length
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
