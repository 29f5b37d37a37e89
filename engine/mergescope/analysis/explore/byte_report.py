"""How a text's characters and bytes line up with its tokens, and what does not survive."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.explore.windows import Window
from mergescope.analysis.vocabulary import is_marker
from mergescope.pipeline.remembering import per_vocabulary
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.spec import Spec, Vocabulary

Mark = Literal["", "fallback", "split", "unknown", "dropped", "removed"]

_ALL_CONTINUATION = 2


class LossCounts(NamedTuple):
    fallback_tokens: int
    split_characters: int
    unknown_tokens: int
    dropped_bytes: int


class Character(NamedTuple):
    start: int
    data: bytes
    code_point: int | None  # None for a byte that is not UTF-8.


class AlignedGroup(NamedTuple):
    """The fewest characters and tokens that begin and end together. Either list may be empty."""

    characters: list[Character]
    tokens: list[int]  # Positions in the trace.
    mark: Mark  # `dropped` text had no token. `removed` text was deleted before the merge stage, on purpose.


def count_characters(data: bytes) -> int:
    """Return the number of characters. A byte that is not UTF-8 counts as one."""
    return len(data.decode("utf-8", "surrogateescape"))


def counts(trace: Trace) -> LossCounts:
    """Return how often the text met byte fallback, split characters, unknown tokens and dropped bytes."""
    continuing = _continuing(trace.spec.vocabulary)[trace.ids]
    # A character in three tokens is one split, so a token that only carries on an earlier split is not counted.
    carrying_on = np.roll(continuing == _ALL_CONTINUATION, 1) & (continuing > 0)
    carrying_on[:1] = False
    return LossCounts(
        int((trace.causes == Cause.BYTE_FALLBACK).sum()),
        int(((continuing > 0) & ~carrying_on).sum()),
        int((trace.causes == Cause.UNKNOWN).sum()),
        int(np.diff(trace.dropped.reshape(-1, 2)).sum()),
    )


@per_vocabulary
def _continuing(vocabulary: Vocabulary) -> NDArray[np.int8]:
    """1 for a token that starts inside a character, and 2 if no character starts in it at all."""
    contents = vocabulary.contents
    leads = np.append(np.flatnonzero(contents.data & 0xC0 != 0x80), len(contents.data))
    first_lead = leads[np.searchsorted(leads, contents.starts)]
    inside = (first_lead > contents.starts) & (contents.lengths > 0)
    return (inside * (1 + (first_lead >= contents.ends))).astype(np.int8)


def aligned(trace: Trace, view: Window) -> list[AlignedGroup]:
    """Return a window's characters and tokens, in order: `aé` as three tokens -> (a, [0]), (é, [1, 2])."""
    characters = _characters(trace.data, view.start, view.end)
    groups: list[tuple[list[Character], list[int]]] = []
    taken = 0

    def take_until(place: int) -> list[Character]:
        nonlocal taken
        first = taken
        while taken < len(characters) and characters[taken].start < place:
            taken += 1
        return characters[first:taken]

    def skip_to(place: int) -> None:
        groups.extend(([character], []) for character in take_until(place))

    continuing = _continuing(trace.spec.vocabulary)
    character_of_byte = {
        place: character.start
        for character in characters
        for place in range(character.start, character.start + len(character.data))
    }
    reach = view.start  # The end of the text that the tokens so far have covered.
    for index in range(*view.tokens.indices(len(trace.ids))):
        start, end = trace.byte_offsets[index].tolist()
        start = character_of_byte.get(start, start)
        is_wrap = trace.causes[index] == Cause.WRAP
        shares_text = not is_wrap and (start < reach or continuing[trace.ids[index]])
        follows_text_token = groups and groups[-1][1] and trace.causes[index - 1] != Cause.WRAP
        if not (shares_text and follows_text_token):
            skip_to(start)
            groups.append(([], []))
        groups[-1][0].extend(take_until(end))
        groups[-1][1].append(index)
        reach = max(reach, end)
    skip_to(view.end)
    return [AlignedGroup(members, tokens, _mark(trace, members, tokens)) for members, tokens in groups]


def _characters(data: bytes, start: int, end: int) -> list[Character]:
    characters = []
    for character in data[start:end].decode("utf-8", "surrogateescape"):
        encoded = character.encode("utf-8", "surrogateescape")
        characters.append(Character(start, encoded, None if "\udc80" <= character <= "\udcff" else ord(character)))
        start += len(encoded)
    return characters


def _mark(trace: Trace, characters: list[Character], tokens: list[int]) -> Mark:
    causes = trace.causes[tokens]
    if characters:
        start = characters[0].start
        end = characters[-1].start + len(characters[-1].data)
        if _overlaps(trace.dropped, start, end):
            return "dropped"
        if not tokens:  # A token that began in an earlier window may reach this far.
            earlier = np.searchsorted(trace.byte_offsets[:, 0], start, "right") - 1
            if earlier < 0 or trace.byte_offsets[earlier, 1] <= start:
                return "removed"
            causes = trace.causes[[earlier]]
    if Cause.UNKNOWN in causes:
        return "unknown"
    if Cause.BYTE_FALLBACK in causes:
        return "fallback"
    return "split" if _continuing(trace.spec.vocabulary)[trace.ids[tokens[1:]]].any() else ""


def _overlaps(spans: NDArray[np.int64], start: int, end: int) -> bool:
    spans = spans.reshape(-1, 2)
    first = np.searchsorted(spans[:, 1], start, "right")
    return bool(first < len(spans) and spans[first, 0] < end)


class ByteTokens(NamedTuple):
    ordinary: int | None  # The token for this byte alone, such as `A` or `Ġ`.
    fallback: int | None  # Such as `<0x41>`.


def fallback_ids(spec: Spec) -> dict[int, int]:
    """For each byte, its token such as `<0x41>`. Ordinary tokens that a runtime falls back on are left out."""
    spellings = spec.vocabulary.spellings
    listed = enumerate(spec.fallback.byte_ids or ())
    return {byte: token for byte, token in listed if 0 <= token < len(spellings) and len(spellings[token]) > 2}


def byte_tokens(spec: Spec) -> list[ByteTokens]:
    """Return the tokens that stand for each of the 256 bytes alone."""
    contents = spec.vocabulary.contents
    fallbacks = fallback_ids(spec)
    single = (contents.lengths == 1) & ~is_marker(spec.vocabulary)
    single[list(fallbacks.values())] = False
    ordinary = {contents[token][0]: token for token in np.flatnonzero(single).tolist()}
    return [ByteTokens(ordinary.get(byte), fallbacks.get(byte)) for byte in range(256)]


def naive_pieces(trace: Trace, view: Window) -> list[str]:
    """What a program prints if it turns each token into text on its own."""
    contents = trace.spec.vocabulary.contents
    return [contents[token].decode("utf-8", "replace") for token in trace.ids[view.tokens].tolist()]
