"""Which `pre` belongs to a vocabulary, told from its ordinary tokens, which fine-tuning leaves alone.

A fingerprint is their number and their 16 lowest CRCs. Unlike a hash of the whole, it survives a few damaged tokens,
which is just when it is needed.
"""

import heapq
import zlib
from typing import NamedTuple

from mergescope.spec import Kind, Vocabulary

_KEPT = 16


class Family(NamedTuple):
    name: str
    pres: tuple[str, ...]  # The one to suggest, then those that other models with this vocabulary rightly use.
    size: int
    lowest: tuple[int, ...]


# Each entry has a name, its values of `pre` and its count, then the CRCs that `fingerprint` gives.
_TABLE = """
GPT-2 gpt-2 50256
    65e3 44c67 5eb6e 81566 8af36 b5c09 bb965 c9f77 d63ed e8dc5 f6a70 fb21f fbef7 11acd6 12d20a 164577
GPT-NeoX mpt 50252
    65e3 44c67 5eb6e 6d356 81566 86bba 8af36 9b006 bb965 c9f77 e8dc5 f6a70 fb21f 11799a 11acd6 12d20a
Llama_3 llama-bpe,smaug-bpe 128000
    4907 65e3 1be92 27884 34290 44c67 4afe6 4cf0a 4dfdc 5daae 5eb6e 75473 7728a 7891c 7b5d2 81566
Qwen qwen2,qwen35 151642
    4907 65e3 1be92 2153e 2725d 27884 34290 44c67 4afe6 4bca7 4cf0a 4dfdc 5daae 5eb6e 66708 75473
SmolLM smollm 49135
    65e3 44c67 5eb6e 8af36 9b006 bb965 d63ed e8dc5 f6a70 fb21f fbef7 11acd6 14566d 164577 16c1f8 18e9bc
StarCoder starcoder 49114
    65e3 48122 4dfdc 6d356 86288 8af36 df25c f6a70 fa46c 11799a 1385bd 14186c 143f42 164577 16c1f8 18e9bc
Falcon falcon 65012
    65e3 44c67 5daae 5eb6e 81566 86288 86bba 8af36 9b006 bb965 c5984 c9f77 d63ed f6a70 fb21f fbef7
Command_R command-r 254992
    1176 65e3 8a92 b74f 2153e 26dfc 29a32 2ce11 2f36c 35892 36353 37c17 41c92 44c67 482e4 4afe6
DeepSeek_Coder deepseek-coder 32000
    65e3 6d356 8af36 d63ed f6a70 fa4f7 fb21f fcf7b 1375a8 14186c 164577 18e9bc 22b42c 2715f4 274fdf 299829
DeepSeek_LLM deepseek-llm 100000
    65e3 b74f 2725d 44c67 4bca7 4dfdc 5daae 5eb6e 6d356 8af36 92d69 9b006 b5c09 bb965 c9f77 d23af
DeepSeek_V3 deepseek-v3 127997
    4907 65e3 1be92 2153e 2725d 44c67 4afe6 4bca7 4fdf8 5daae 5eb6e 66855 6d356 7728a 7caf1 81566
cl100k dbrx,stablelm2,llama-bpe,granite-docling 100256
    4907 65e3 1be92 27884 34290 44c67 4cf0a 4dfdc 5daae 5eb6e 75473 7891c 7b5d2 81566 86288 86bba
o200k gpt-4o 199998
    1176 462e 4907 65e3 1bc64 1be92 2153e 2ce11 34290 44c67 482e4 4afe6 4cf0a 4dfdc 5269f 5daae
Llama_4 llama4 200000
    1176 65e3 1be92 2153e 299ef 2e11c 2f36c 34290 35892 36353 44c67 482e4 4afe6 4cf0a 4dfdc 5daae
Tekken tekken 130072
    1176 462e 65e3 12cb3 1be92 2153e 299ef 29a32 34290 45d52 4afe6 4bca7 5269f 5eb6e 66708 6a839
"""


def _family(line: str) -> Family:
    name, pres, count, *lowest = line.split()
    return Family(name.replace("_", " "), tuple(pres.split(",")), int(count), tuple(int(crc, 16) for crc in lowest))


FAMILIES = tuple(map(_family, _TABLE.replace("\n ", " ").strip().splitlines()))


def fingerprint(vocabulary: Vocabulary) -> tuple[int, tuple[int, ...]]:
    ordinary = vocabulary.contents.take(vocabulary.kinds == Kind.NORMAL)
    return len(ordinary), tuple(heapq.nsmallest(_KEPT, map(zlib.crc32, ordinary)))


def family_of(vocabulary: Vocabulary) -> Family | None:
    """A vocabulary that extends a known one by much, as Llama 3 does cl100k, may split otherwise, and is unknown."""
    count, lowest = fingerprint(vocabulary)
    near = (family for family in FAMILIES if abs(family.size - count) <= family.size // 100)
    return next((family for family in near if len({*family.lowest} & {*lowest}) >= _KEPT - 1), None)
