"""Well-known vocabularies, recognised by their ordinary tokens. A rank file needs this, since it holds nothing else."""

import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mergescope.kernels.tables.index import packed
from mergescope.spec import Vocabulary
from mergescope.strings import Strings


class Family(NamedTuple):
    name: str
    ranks: int  # How many ordinary tokens it has.
    fingerprint: str
    pre: str  # llama.cpp's name for its pattern.
    pattern: str  # As tiktoken reads it.
    special_tokens: Callable[[], dict[int, str]]


_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _SIGNS, _SPACES = r"[^\r\n\p{L}\p{N}]?", r" ?[^\s\p{L}\p{N}]+", r"\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"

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


# Largest first, since Llama 3 begins with all of cl100k, and p50k with all of GPT-2.
FAMILIES = (
    Family("Llama 4", 200000, "3abb13d592f57660", "llama4", O200K_PATTERN, _llama4),
    Family("o200k", 199998, "f2929b2254fb87b0", "gpt-4o", O200K_PATTERN, _o200k),
    Family("Qwen", 151643, "830a6e66fe4a3647", "qwen2", QWEN_PATTERN, _qwen),
    Family("Llama 3", 128000, "db19e012e1f5d3fe", "llama-bpe", LLAMA3_PATTERN, _llama3),
    Family("cl100k", 100256, "6ee860e1ed2e05c1", "dbrx", CL100K_PATTERN, _cl100k),
    Family("p50k", 50281, "36b0cf7e828577e1", "gpt-2", GPT2_PATTERN, _gpt2),
    Family("GPT-2", 50256, "59673ab759512986", "gpt-2", GPT2_PATTERN, _gpt2),
)


def fingerprint(tokens: Strings) -> str:
    return hashlib.sha256(tokens.lengths.astype("<u4").tobytes() + packed(tokens).data.tobytes()).hexdigest()[:16]


def family_of_ranks(tokens: Strings) -> Family | None:
    """The family that has exactly these ordinary tokens."""
    return next((f for f in FAMILIES if f.ranks == len(tokens) and f.fingerprint == fingerprint(tokens)), None)


def family_of(vocabulary: Vocabulary) -> Family | None:
    """The largest family whose ordinary tokens begin this vocabulary, in whatever format."""
    starts = (vocabulary.contents.take(slice(family.ranks)) for family in FAMILIES if family.ranks <= len(vocabulary))
    return next(filter(None, map(family_of_ranks, starts)), None)
