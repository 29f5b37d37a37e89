"""Well-known vocabularies, and what the models that use them need. They are recognised by their ordinary tokens.

There are two ways to recognise one. A rank file holds nothing but tokens and gets its ids from its family, so it must
match a hash of them all. Diagnosis must know a vocabulary even when a few tokens are damaged, so it uses a sketch.
"""

import hashlib
import heapq
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mergescope.kernels.tables.index import packed
from mergescope.spec import Kind, Vocabulary
from mergescope.strings import Strings

_SKETCH_LENGTH = 16


class Family(NamedTuple):
    name: str
    size: int = 0  # The number of tokens of the type `normal`.
    sketch: str = ""  # What `sketch` gives for those tokens.
    pres: tuple[str, ...] = ()  # llama.cpp's names for its pattern: the usual one, then others that models rightly use.
    bos: str | None = None  # The token that must come before each text, if there is one.
    eos: str | None = None  # The token that must come after each text, if there is one.
    never_first: str | None = None  # The token that configs call BOS, though the models were trained without one.
    dummy_space: bool | None = None  # Whether a space goes before the text. None if its models differ.
    splits_spelled_text: bool = False  # Whether its models were trained with steps that come after ByteLevel.
    rows: int = 0  # The number of rows in the embedding of its base models. 0 if they differ.
    # The rest is known only for vocabularies that are published as rank files.
    ranks: int = 0  # The number of tokens in that file.
    fingerprint: str = ""  # What `fingerprint` gives for them.
    pattern: str = ""  # As tiktoken reads it.
    special_tokens: Callable[[], dict[int, str]] = dict

    @property
    def pre(self) -> str | None:
        """The usual value of `tokenizer.ggml.pre`, or None if this vocabulary is not split by a pattern."""
        return self.pres[0] if self.pres else None


_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s+(?!\S)|\s+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"

GPT2_PATTERN = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|{_SPACES}"
LLAMA3_PATTERN = rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|\s*[\r\n]+|{_SPACES}"
QWEN_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")
CL100K_PATTERN = LLAMA3_PATTERN.replace(r"\s*[\r\n]+", r"\s+\z|\s*[\r\n]")
O200K_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}?|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}?|\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*"
    rf"|\s*[\r\n]+|{_SPACES}"
)


def _numbered(first: int, *groups: Iterable[str]) -> dict[int, str]:
    return dict(enumerate((f"<|{name}|>" for group in groups for name in group), first))


def _reserved(prefix: str, start: int, stop: int) -> list[str]:
    return [f"{prefix}reserved_special_token_{number}" for number in range(start, stop)]


def _gpt2() -> dict[int, str]:
    return {50256: "<|endoftext|>"}


def _cl100k() -> dict[int, str]:
    return _numbered(100257, ["endoftext", "fim_prefix", "fim_middle", "fim_suffix"]) | {100276: "<|endofprompt|>"}


def _o200k() -> dict[int, str]:
    return {199999: "<|endoftext|>", 200018: "<|endofprompt|>"}


def _qwen() -> dict[int, str]:
    return _numbered(151643, ["endoftext", "im_start", "im_end"], (f"extra_{number}" for number in range(205)))


def _llama3() -> dict[int, str]:
    return _numbered(
        128000,
        ["begin_of_text", "end_of_text", *_reserved("", 0, 2), "finetune_right_pad_id", "step_id"],
        ["start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image", *_reserved("", 2, 246)],
    )


def _llama4() -> dict[int, str]:
    return _numbered(
        200000,
        ["begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"],
        ["header_start", "header_end", "eom", "eot", "step", *_reserved("text_post_train_", 0, 6)],
        ["python_start", "python_end", "finetune_right_pad", *_reserved("text_post_train_", 8, 69)],
        ["image_start", "image_end", *_reserved("vision_", 0, 2), "tile_x_separator", "tile_y_separator"],
        [*_reserved("vision_", 2, 6), "image", *_reserved("vision_", 6, 7), "patch", *_reserved("vision_", 7, 1048)],
        [*_reserved("reasoning_", 0, 8), "reasoning_thinking_start", "reasoning_thinking_end"],
        _reserved("", 0, 904),
    )


# Those with ranks come largest first, since Llama 3 begins with all of cl100k, and p50k with all of GPT-2.
FAMILIES = (
    Family(
        "Llama 4",
        size=200000,
        sketch="1176 65e3 1be92 2153e 299ef 2e11c 2f36c 34290 35892 36353 44c67 482e4 4afe6 4cf0a 4dfdc 5daae",
        pres=("llama4",),
        bos="<|begin_of_text|>",
        dummy_space=False,
        ranks=200000,
        fingerprint="3abb13d592f57660",
        pattern=O200K_PATTERN,
        special_tokens=_llama4,
    ),
    Family(
        "o200k",
        size=199998,
        sketch="1176 462e 4907 65e3 1bc64 1be92 2153e 2ce11 34290 44c67 482e4 4afe6 4cf0a 4dfdc 5269f 5daae",
        pres=("gpt-4o",),
        dummy_space=False,
        ranks=199998,
        fingerprint="f2929b2254fb87b0",
        pattern=O200K_PATTERN,
        special_tokens=_o200k,
    ),
    Family(
        "Qwen",
        size=151642,
        sketch="4907 65e3 1be92 2153e 2725d 27884 34290 44c67 4afe6 4bca7 4cf0a 4dfdc 5daae 5eb6e 66708 75473",
        pres=("qwen2", "qwen35"),
        never_first="<|endoftext|>",
        dummy_space=False,
        ranks=151643,
        fingerprint="830a6e66fe4a3647",
        pattern=QWEN_PATTERN,
        special_tokens=_qwen,
    ),
    Family(
        "Llama 3",
        size=128000,
        rows=128256,
        sketch="4907 65e3 1be92 27884 34290 44c67 4afe6 4cf0a 4dfdc 5daae 5eb6e 75473 7728a 7891c 7b5d2 81566",
        pres=("llama-bpe", "smaug-bpe"),
        bos="<|begin_of_text|>",
        dummy_space=False,
        ranks=128000,
        fingerprint="db19e012e1f5d3fe",
        pattern=LLAMA3_PATTERN,
        special_tokens=_llama3,
    ),
    Family(
        "cl100k",
        size=100256,
        sketch="4907 65e3 1be92 27884 34290 44c67 4cf0a 4dfdc 5daae 5eb6e 75473 7891c 7b5d2 81566 86288 86bba",
        pres=("dbrx", "stablelm2", "llama-bpe", "granite-docling"),
        ranks=100256,
        fingerprint="6ee860e1ed2e05c1",
        pattern=CL100K_PATTERN,
        special_tokens=_cl100k,
    ),
    Family(
        "p50k",
        pres=("gpt-2",),
        ranks=50281,
        fingerprint="36b0cf7e828577e1",
        pattern=GPT2_PATTERN,
        special_tokens=_gpt2,
    ),
    Family(
        "GPT-2",
        size=50256,
        sketch="65e3 44c67 5eb6e 81566 8af36 b5c09 bb965 c9f77 d63ed e8dc5 f6a70 fb21f fbef7 11acd6 12d20a 164577",
        pres=("gpt-2",),
        ranks=50256,
        fingerprint="59673ab759512986",
        pattern=GPT2_PATTERN,
        special_tokens=_gpt2,
    ),
    Family(
        "GPT-NeoX",
        size=50252,
        sketch="65e3 44c67 5eb6e 6d356 81566 86bba 8af36 9b006 bb965 c9f77 e8dc5 f6a70 fb21f 11799a 11acd6 12d20a",
        pres=("mpt",),
    ),
    Family(
        "SmolLM",
        size=49135,
        rows=49152,
        sketch="65e3 44c67 5eb6e 8af36 9b006 bb965 d63ed e8dc5 f6a70 fb21f fbef7 11acd6 14566d 164577 16c1f8 18e9bc",
        pres=("smollm",),
    ),
    Family(
        "StarCoder",
        size=49114,
        sketch="65e3 48122 4dfdc 6d356 86288 8af36 df25c f6a70 fa46c 11799a 1385bd 14186c 143f42 164577 16c1f8 18e9bc",
        pres=("starcoder",),
    ),
    Family(
        "Falcon",
        size=65012,
        rows=65024,
        sketch="65e3 44c67 5daae 5eb6e 81566 86288 86bba 8af36 9b006 bb965 c5984 c9f77 d63ed f6a70 fb21f fbef7",
        pres=("falcon",),
        splits_spelled_text=True,
    ),
    Family(
        "Command R",
        size=254992,
        sketch="1176 65e3 8a92 b74f 2153e 26dfc 29a32 2ce11 2f36c 35892 36353 37c17 41c92 44c67 482e4 4afe6",
        pres=("command-r",),
        bos="<BOS_TOKEN>",
    ),
    Family(
        "DeepSeek Coder",
        size=32000,
        sketch="65e3 6d356 8af36 d63ed f6a70 fa4f7 fb21f fcf7b 1375a8 14186c 164577 18e9bc 22b42c 2715f4 274fdf 299829",
        pres=("deepseek-coder",),
        bos="<｜begin▁of▁sentence｜>",
    ),
    Family(
        "DeepSeek LLM",
        size=100000,
        sketch="65e3 b74f 2725d 44c67 4bca7 4dfdc 5daae 5eb6e 6d356 8af36 92d69 9b006 b5c09 bb965 c9f77 d23af",
        pres=("deepseek-llm",),
        bos="<｜begin▁of▁sentence｜>",
    ),
    Family(
        "DeepSeek V3",
        size=127997,
        sketch="4907 65e3 1be92 2153e 2725d 44c67 4afe6 4bca7 4fdf8 5daae 5eb6e 66855 6d356 7728a 7caf1 81566",
        pres=("deepseek-v3",),
        bos="<｜begin▁of▁sentence｜>",
    ),
    Family(
        "Tekken",
        size=130072,
        rows=131072,
        sketch="1176 462e 65e3 12cb3 1be92 2153e 299ef 29a32 34290 45d52 4afe6 4bca7 5269f 5eb6e 66708 6a839",
        pres=("tekken",),
        bos="<s>",
    ),
    Family(
        "Llama 2",
        size=31741,
        rows=32000,
        sketch="65e3 12cb3 299ef 6d356 86288 86bba 8af36 f6a70 11acd6 164577 16c1f8 18e9bc 2715f4 29bf9d 2bcd21 2daad4",
        bos="<s>",
        dummy_space=True,
    ),
    Family(
        "Mistral",
        size=31741,
        rows=32000,
        sketch="65e3 6d356 86288 8af36 f6a70 fb21f 11799a 11acd6 "
        "14186c 164577 18e9bc 22b42c 2715f4 274fdf 299829 29bf9d",
        bos="<s>",
        dummy_space=True,
    ),
    Family(
        "Gemma",
        size=255528,
        rows=256000,
        sketch="1176 65e3 b1f5 1d5d3 299c8 299ef 2f36c 35892 3d163 44c67 4a59c 4bca7 4dfdc 5269f 5d79a 5daae",
        bos="<bos>",
        dummy_space=False,
    ),
    Family(
        "Gemma 3",
        size=255474,
        sketch="1176 462e 65e3 b1f5 2153e 26dfc 28435 299ef 29a32 2f36c 30614 35892 3907b 3d163 44c67 482e4",
        bos="<bos>",
        dummy_space=False,
    ),
    Family(
        "T5",
        size=31997,
        sketch="44c67 86bba 8af36 b5fbb f6a70 fb21f 11acd6 12d20a "
        "164577 16c1f8 19d46f 1c6a38 1da488 207b79 219271 22b42c",
        eos="</s>",
    ),
    Family(
        "XLM-RoBERTa",
        size=249997,
        rows=250002,
        sketch="1176 5480 65e3 1bc64 1ed6d 2153e 26dfc 2725d 30112 33975 341f9 40638 41c92 442c7 482e4 4afe6",
        bos="<s>",
        eos="</s>",
    ),
    Family(
        "BERT",
        size=30517,
        rows=30522,
        sketch="65e3 2d54a 5eb6e 86288 8af36 bb965 d09ef f6a70 fb21f 11acd6 164577 16c1f8 16f3e3 18d0ea 18d2c6 1d19ec",
        bos="[CLS]",
        eos="[SEP]",
    ),
    Family(
        "BERT cased",
        size=28991,
        rows=28996,
        sketch="65e3 2d54a 5eb6e 8af36 f6a70 fb21f fbef7 11acd6 "
        "164577 16c1f8 1da488 24b72b 24bd13 263044 2715f4 276b07",
        bos="[CLS]",
        eos="[SEP]",
    ),
)


def fingerprint(tokens: Strings) -> str:
    """Return a hash of some tokens and their order."""
    return hashlib.sha256(tokens.lengths.astype("<u4").tobytes() + packed(tokens).data.tobytes()).hexdigest()[:16]


def sketch(tokens: Strings) -> str:
    """Return the lowest CRCs of some tokens, in hex. Changing a few tokens seldom changes more than one of them."""
    return " ".join(f"{crc:x}" for crc in heapq.nsmallest(_SKETCH_LENGTH, map(zlib.crc32, tokens)))


def family_of_ranks(tokens: Strings) -> Family | None:
    """Return the family whose rank file has exactly these tokens."""
    for family in FAMILIES:
        if family.ranks == len(tokens) and family.fingerprint == fingerprint(tokens):
            return family
    return None


def family_of(vocabulary: Vocabulary) -> Family | None:
    """Return the largest family whose rank file is the start of this vocabulary, which may be of any format."""
    for family in FAMILIES:
        start = vocabulary.contents.take(slice(family.ranks))
        if found := family_of_ranks(start):
            return found
    return None


def family_resembling(vocabulary: Vocabulary) -> Family | None:
    """Return the family that has nearly the same ordinary tokens. Fine-tuning leaves those alone.

    A vocabulary that extends a known one by much, as Llama 3 does cl100k, may have other rules, and gives None.
    """
    ordinary = np.flatnonzero(vocabulary.kinds == Kind.NORMAL)
    candidates = [family for family in FAMILIES if abs(family.size - len(ordinary)) <= family.size // 100]
    if not candidates:
        return None
    # A wrong decoder spoils the contents. The pieces of a byte-level vocabulary are the same bytes.
    for tokens in vocabulary.contents, vocabulary.pieces:
        crcs = set(sketch(tokens.take(ordinary)).split())
        for family in candidates:
            if len(crcs.intersection(family.sketch.split())) >= _SKETCH_LENGTH - 1:
                return family
    return None
