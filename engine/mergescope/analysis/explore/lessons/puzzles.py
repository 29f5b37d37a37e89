"""The lessons on things that models get wrong: counting letters, arithmetic, trailing spaces and untrained tokens."""

import random
import re
from collections.abc import Callable

import numpy as np

from mergescope.analysis.explore.lessons.basics import sentences
from mergescope.analysis.explore.lessons.losses import changes, losses
from mergescope.analysis.inputs import as_text
from mergescope.analysis.untrained import Untrained
from mergescope.display import counted, visible
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.prose import listed

_NUMBER = re.compile(r"[0-9]+")
_MOST_NUMBERS_NAMED = 4
_NUMBERS_OF_EACH_LENGTH = 25
_LONGEST_NUMBER = 8


def letter_positions(trace: Trace, letter: str) -> list[int]:
    """The positions of the tokens that hold this letter, in either case, or a part of it."""
    places = _places_of(letter, as_text(trace.data))
    return [
        position
        for position, (start, end) in enumerate(trace.offsets.tolist())
        if any(start <= place < end for place in places)
    ]


def letters_verdict(trace: Trace, letter: str) -> str:
    """How many of a letter the text has, and how many of those a model can see as tokens of their own."""
    if len(letter) != 1:
        return "Type one letter to count."
    text = as_text(trace.data)
    places = _places_of(letter, text)
    given = f"The model gets {counted(len(trace.ids), 'id')} for {counted(len(text), 'character')}."
    if not places:
        return f"{given} There is no “{visible(letter)}” in them."
    count = f"“{visible(letter)}” comes {'once' if len(places) == 1 else f'{len(places)} times'}"
    if losses(trace):
        return sentences(given, f"{count}.", changes(trace))
    longer = [(start, end) for start, end in trace.offsets.tolist() if len(text[start:end].strip()) > 1]
    hidden = sum(any(start <= place < end for start, end in longer) for place in places)
    if not hidden:
        return f"{given} {count}, and never shares a token with another letter, so here tokens are no obstacle."
    how_many = "always" if hidden == len(places) else f"{hidden} of them"
    if len(places) == 1:
        how_many = "and that is"
    return f"{given} {count}, {how_many} inside a longer token, whose spelling the model has to remember."


def _places_of(letter: str, text: str) -> list[int]:
    return [place for place, character in enumerate(text) if character.lower() == letter.lower()]


def digit_groups(trace: Trace) -> list[list[str]]:
    """Each number of the text, cut where its tokens are: `[["123", "45"], ["7"]]`."""
    text = as_text(trace.data)
    cuts = set(trace.offsets.ravel().tolist())
    numbers = []
    for match in _NUMBER.finditer(text):
        starts = [match.start(), *(place for place in range(match.start() + 1, match.end()) if place in cuts)]
        numbers.append([text[start:end] for start, end in zip(starts, [*starts[1:], match.end()], strict=True)])
    return numbers


def digits_verdict(trace: Trace) -> str:
    """How the numbers of this text are cut, and whether their groups line up as their digits do."""
    numbers = digit_groups(trace)
    if not numbers:
        return "Type a number to see how it is cut."
    if lost := losses(trace):
        return f"Here this tokenizer {' and '.join(lost)}."
    cut = f"Here the model sees {listed(('|'.join(groups) for groups in numbers), _MOST_NUMBERS_NAMED)}."
    if len(numbers) == 1:
        return cut
    # Where each number is cut, counted from its last digit. Only the places that two numbers both have can differ.
    borders = [np.cumsum([len(group) for group in reversed(groups)]).tolist() for groups in numbers]
    is_aligned = all(
        {place for place in a if place < min(a[-1], b[-1])} == {place for place in b if place < min(a[-1], b[-1])}
        for a in borders
        for b in borders
    )
    if is_aligned:
        return f"{cut} Counted from the right, the cuts fall in the same places, so the columns of a sum line up."
    return f"{cut} Counted from the right, the cuts fall in different places, so the columns of a sum do not line up."


def digits_habit(tokenizer: Tokenizer) -> str:
    """The rule by which this tokenizer cuts numbers, as far as some numbers of each length show one."""
    chance = random.Random(0)
    lengths = [length for length in range(1, _LONGEST_NUMBER + 1) for _ in range(_NUMBERS_OF_EACH_LENGTH)]
    numbers = [str(chance.randrange(10 ** (length - 1), 10**length)) for length in lengths]
    trace = tokenizer.trace(" ".join(numbers), add_special=False)
    tried = f"On {len(numbers)} numbers of up to {_LONGEST_NUMBER} digits, this tokenizer"
    if Cause.UNKNOWN in trace.causes or len(trace.dropped):
        return f"{tried} could not spell them all."
    sizes = [[len(group) for group in groups] for groups in digit_groups(trace)]

    def always(rule: Callable[[int], list[int]]) -> bool:
        return all(groups == rule(sum(groups)) for groups in sizes)

    if always(lambda length: [1] * length):
        return f"{tried} always gave one token for each digit."
    if always(_threes):
        return f"{tried} always cut groups of three from the left, though place value counts from the right."
    if always(lambda length: _threes(length)[::-1]):
        return f"{tried} always cut groups of three from the right, as commas do."
    longest = max(map(max, sizes))
    if len(set(map(tuple, sizes))) == _LONGEST_NUMBER:
        return f"{tried} cut groups of up to {longest} digits, in the same places for all numbers of one length."
    return f"{tried} cut groups of up to {longest} digits, in places that depend on which digits they are."


def _threes(length: int) -> list[int]:
    return [min(3, length - start) for start in range(0, length, 3)]


def trailing_space_verdict(bare: Trace, spaced: Trace, whole: Trace) -> str:
    """`bare` is a prompt, `spaced` the same with a space after it, and `whole` that with the next word."""
    if np.array_equal(bare.ids, spaced.ids):
        return "This tokenizer drops the space at the end, so here it does no harm."
    if np.array_equal(spaced.ids, whole.ids[: len(spaced.ids)]):
        return "The whole sentence starts with the same ids as the prompt, space included, so here it does no harm."
    return (
        "The prompt ends in an id that the whole sentence does not have there: in training, the space was part of the "
        "next token. After this prompt, the model must write a second space, or go on in a way it has seldom seen."
    )


def rare_token_verdict(trace: Trace, ranking: Untrained | None = None) -> str:
    """Whether a text is one token and, given a `ranking` of the weights, whether its tokens look untrained."""
    if lost := losses(trace):
        return f"Here this tokenizer {' and '.join(lost)}."
    if not len(trace.ids):
        return "Type a rare word or name to see whether it has a token of its own."
    if len(trace.ids) == 1:
        spelling = f"This text is one token here, id {trace.ids[0]}."
    else:
        spelling = f"This text has no token of its own here. It is spelled from {len(trace.ids)} shorter ones."
    if ranking is None:
        return f"{spelling} The tokenizer does not record which tokens the model has learned."
    suspects = set(ranking.order[: ranking.suspects].tolist())
    if found := [str(token) for token in dict.fromkeys(trace.ids.tolist()) if token in suspects]:
        noun = "id" if len(found) == 1 else "ids"
        return f"{spelling} The weights suggest that training seldom or never met {noun} {listed(found)}."
    return f"{spelling} In the weights, nothing in it stands out as untrained."
