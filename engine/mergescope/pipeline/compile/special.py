"""Turn added tokens into the step that finds them."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.structs import address_of
from mergescope.kernels.tables.queue import NEVER
from mergescope.kernels.tables.trie import Trie
from mergescope.kernels.text import special
from mergescope.kernels.text.steps import CompiledStep
from mergescope.spec import AddedToken, Special
from mergescope.strings import Strings
from mergescope.unicode.charset import CODE_POINTS, CharSet
from mergescope.unicode.database import WHITESPACE, word_characters


def special_step(tokens: Sequence[AddedToken], rules: Special, parse_special: bool) -> CompiledStep | None:
    """The step that finds these tokens, or None if none of them can match."""
    longest_first = rules.order == "longest"
    added = _added_tokens(tuple(tokens), longest_first, rules.rescans, rules.strips_separators, parse_special)
    return None if added is None else CompiledStep(find=address_of(special.find_added_tokens), finder=added)


@lru_cache(maxsize=8)  # Diagnosis tries many variants of one tokenizer, which may have thousands of added tokens.
def _added_tokens(
    tokens: tuple[AddedToken, ...], longest_first: bool, rescans: bool, strips_separators: bool, parse_special: bool
) -> special.AddedTokens | None:
    distinct = list({token.text: token for token in tokens if token.text}.values())
    if not any(parse_special or not token.special for token in distinct):
        return None
    if longest_first and not parse_special:
        distinct = [token for token in distinct if not token.special]
    ordered = sorted(distinct, key=lambda token: (-len(token.text), token.id))
    ids, texts, are_special, lstrips, rstrips, single_words, _ = zip(*ordered, strict=True)
    flags = np.where(lstrips, special.LSTRIP, 0) | np.where(rstrips, special.RSTRIP, 0)
    flags |= np.where(single_words, special.SINGLE_WORD, 0)
    looks_at_neighbours = flags.any()
    if not parse_special:
        flags |= np.where(are_special, special.AS_TEXT, 0)
    strings = Strings.of(texts)
    return special.AddedTokens(
        trie=Trie.of(strings),
        first_bytes=list({text[0] for text in texts}),
        ids=ids,
        lengths=strings.lengths,
        flags=flags,
        shorter=_longest_prefixes(texts) if longest_first else (),
        longest_first=longest_first,
        rescans=rescans,
        kinds=_character_kinds(longest_first, strips_separators) if looks_at_neighbours else (),
    )


def _longest_prefixes(texts: Sequence[bytes]) -> list[int]:
    """For each text, the index of the longest other one that it starts with, or NEVER.

    In sorted order, a text's prefixes are among the text before it and that one's prefixes.
    """
    shorter = [NEVER] * len(texts)
    stack: list[int] = []
    for index in sorted(range(len(texts)), key=texts.__getitem__):
        while stack and not texts[index].startswith(texts[stack[-1]]):
            stack.pop()
        shorter[index] = stack[-1] if stack else NEVER
        stack.append(index)
    return shorter


@cache
def _character_kinds(ascii_spaces: bool, separators: bool) -> NDArray[np.uint8]:
    kinds = np.zeros(CODE_POINTS, np.uint8)
    word_characters("16.0").paint(kinds, special.WORD)
    spaces = WHITESPACE & CharSet.between(0, 127) if ascii_spaces else WHITESPACE
    if separators:
        spaces |= CharSet.between(0x1C, 0x1F)
    spaces.paint(kinds, special.SPACE)
    return kinds
