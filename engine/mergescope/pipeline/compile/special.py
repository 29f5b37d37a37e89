"""Turn added tokens into the step that finds them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.structs import address_of
from mergescope.kernels.tables.queue import NEVER
from mergescope.kernels.tables.trie import Trie
from mergescope.kernels.text import special
from mergescope.kernels.text.steps import Step
from mergescope.spec import AddedToken, Special
from mergescope.strings import Strings
from mergescope.unicode.charset import CODE_POINTS, CharSet
from mergescope.unicode.database import WHITESPACE, word_characters


def special_step(tokens: Sequence[AddedToken], rules: Special, parse_special: bool) -> Step | None:
    """None if nothing can match."""
    by_text, longest_first = {token.text: token for token in tokens if token.text}, rules.order == "longest"
    if not any(parse_special or not token.special for token in by_text.values()):
        return None
    if longest_first and not parse_special:
        by_text = {text: token for text, token in by_text.items() if not token.special}
    ordered = sorted(by_text.values(), key=lambda token: (-len(token.text), token.id))
    ids, texts, specials, lstrips, rstrips, single_words, _ = zip(*ordered, strict=True)
    flags = (
        np.array(lstrips) * special.LSTRIP
        | np.array(rstrips) * special.RSTRIP
        | np.array(single_words) * special.SINGLE_WORD
    )
    strings = Strings.of(texts)
    added = special.AddedTokens(
        trie=Trie.of(strings),
        first_bytes=list({text[0] for text in texts}),
        ids=ids,
        lengths=strings.lengths,
        flags=flags | np.array(specials) * (0 if parse_special else special.AS_TEXT),
        shorter=_longest_prefixes(texts) if longest_first else (),
        rescans=rules.rescans,
        kinds=_character_kinds(longest_first) if flags.any() else (),
    )
    return Step(find=address_of(special.find_longest_first if longest_first else special.find_leftmost), finder=added)


def _longest_prefixes(texts: Sequence[bytes]) -> list[int]:
    """In sorted order, a text's prefixes are among those of the text before it."""
    shorter, stack = [NEVER] * len(texts), list[int]()
    for index in sorted(range(len(texts)), key=texts.__getitem__):
        while stack and not texts[index].startswith(texts[stack[-1]]):
            stack.pop()
        shorter[index] = stack[-1] if stack else NEVER
        stack.append(index)
    return shorter


@cache
def _character_kinds(ascii_spaces: bool) -> NDArray[np.uint8]:
    kinds = np.zeros(CODE_POINTS, np.uint8)
    word_characters("16.0").paint(kinds, special.WORD)
    (WHITESPACE & CharSet.between(0, 127) if ascii_spaces else WHITESPACE).paint(kinds, special.SPACE)
    return kinds
