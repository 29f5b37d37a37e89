"""Checks a student's merges against a recipe: the first that departs, the counts at that step, and the likely reason.

A reason is a mistake that is made on purpose, to see whether it gives the student's list. Some mistakes are slips in
the loop (slips.py). The others cut or count the text wrongly before the loop starts, and are tried here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mergescope.analysis.teaching.homework_result import CountedPair, Homework, Reason
from mergescope.analysis.teaching.merge_lists import ListedMerge, read_merges
from mergescope.analysis.teaching.slips import Replay, Slip, any_tie_rule, slips_for
from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.limits import MAX_TOKEN_BYTES, MAX_TOKENS
from mergescope.pipeline.counting import CountedChunks
from mergescope.spec import Pattern, Split
from mergescope.training import RECIPES, MergeTraining, Recipe, TrainingTexts, recipe_for
from mergescope.training.alphabet import spell
from mergescope.training.assembly import Blueprint, chunking_spec
from mergescope.training.recipes import EndOfWord
from mergescope.training.texts import chunks_of, rereadable
from mergescope.training.trainer import blueprint_for, train_on_chunks

Merge = tuple[bytes, bytes]

_SHOWN_PAIRS = 6
# Reasons are tested on so many merges before and after the first that departs.
_EXAMINED_BEFORE = 100
_EXAMINED_AFTER = 200
_ENOUGH_TO_SUSPECT = 5  # A mistake that gives only a part of the list is mentioned if it gives this many more merges.


def check_homework(
    texts: TrainingTexts, merges: str, recipe: str | Recipe, *, special_tokens: Iterable[str] = ()
) -> Homework:
    """Compare a student's merges with those that a recipe learns from the same texts, and return the verdict.

    `texts` are as for `train`. `merges` is the list as the student's program printed it: Python tuples of bytes,
    strings or ids, the lines of a merges.txt, or a pair such as `e s` on each line.

    >>> check_homework({"low": 5, "lower": 2, "widest": 3, "newest": 6}, "e s", "cs336").summary
    'Merge 1 of 1 departs: you have `e` + `s`, and the recipe cs336 gives `s` + `t`.'
    """
    blueprint = blueprint_for(recipe_for(recipe), special_tokens)
    recipe = blueprint.recipe
    if not recipe.makes_merges:
        raise MergescopeError(f"The recipe {recipe.name!r} makes no merges, so there are none to check.")
    texts = rereadable(texts)
    chunks = chunks_of(chunking_spec(blueprint), texts)
    spelled = spell(recipe, chunks, MAX_TOKENS)
    listed = read_merges(merges, recipe, set(spelled.alphabet.take(spelled.symbol_counts() > 0)))
    training = _trained(blueprint, chunks, len(listed), _SHOWN_PAIRS)
    given = _as_texts(listed, training)
    right = _common_start(given, training.merge_list())
    if right == len(given):
        return Homework("right", recipe.name, len(given))

    first = max(right - _EXAMINED_BEFORE, 0)
    examined = given[: right + 1 + _EXAMINED_AFTER]
    given_pair, reasons = _replayed(_trained(blueprint, chunks, first), chunks, examined, right)
    reasons += _mistakes_before_the_loop(blueprint, texts, chunks, examined)
    leaders = tuple(_leaders(training, right))
    return Homework(
        verdict="departs",
        recipe=recipe.name,
        merges=len(given),
        step=right + 1,
        given=given_pair,
        expected=leaders[0] if leaders else None,
        leaders=leaders,
        reasons=_likeliest(reasons, right, len(examined)),
        examined=(first + 1, len(examined)),
    )


def _trained(blueprint: Blueprint, chunks: CountedChunks, merges: int, shown: int = 1) -> MergeTraining:
    training = train_on_chunks(blueprint, chunks, None, merges, shown)
    assert isinstance(training, MergeTraining)
    return training


def _as_texts(listed: list[ListedMerge], training: MergeTraining) -> list[Merge]:
    """The merges with each id replaced by its text.

    A program on bytes mostly numbers them from 0 and its merges from 256, whatever the recipe's own layout. So both
    numberings are tried, and the one that agrees longer with the recipe is taken.
    """
    layouts = [list(training.token_texts().take(slice(training.first_merged)))]
    if training.recipe.units == "bytes":
        single_bytes = [bytes([byte]) for byte in range(256)]
        special = [token.text for token in training.tokenizer.spec.special.tokens]
        layouts = [single_bytes, single_bytes + special, *layouts]
    readings = [merges for layout in layouts if (merges := _read_with(layout, listed)) is not None]
    if not readings:
        raise MergescopeError("A merge uses an id that no earlier merge has made. Give the merges as text instead.")
    expected = training.merge_list()
    return max(readings, key=lambda merges: _common_start(merges, expected))


def _read_with(first_tokens: list[bytes], listed: list[ListedMerge]) -> list[Merge] | None:
    tokens = list(first_tokens)
    merges = []
    for merge in listed:
        if any(isinstance(part, int) and part >= len(tokens) for part in merge):
            return None
        left, right = (tokens[part] if isinstance(part, int) else part for part in merge)
        if len(left) + len(right) > MAX_TOKEN_BYTES:
            return None
        merges.append((left, right))
        tokens.append(left + right)
    return merges


def _common_start(one: list[Merge], other: list[Merge]) -> int:
    """The number of merges with which two lists start alike."""
    differing = (step for step, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return next(differing, min(len(one), len(other)))


def _leaders(training: MergeTraining, step: int) -> Iterator[CountedPair]:
    texts = training.token_texts()
    for row in training.leaders[step : step + 1]:
        for left, right, count, left_count, right_count in row[row["count"] > 0].tolist():
            score = count / (left_count * right_count or 1)
            yield CountedPair(visible(texts[left]), visible(texts[right]), count, score)


def _replayed(
    so_far: MergeTraining, chunks: CountedChunks, given: list[Merge], departure: int
) -> tuple[CountedPair, list[Reason]]:
    """Replays the student's merges from where a shorter run stopped.

    Returns their pair at the departure, and how far each slip gives their list.
    """
    replay = Replay(so_far, chunks)
    symbol_of = {text: symbol for symbol, text in enumerate(replay.texts)}
    unknown_rule = any_tie_rule(so_far.recipe)
    reach: dict[Slip, int] = dict.fromkeys([*slips_for(so_far.recipe), unknown_rule], so_far.steps)
    given_pair = CountedPair(visible(given[departure][0]), visible(given[departure][1]), 0, 0.0)
    for step, (left, right) in enumerate(given[so_far.steps :], so_far.steps):
        if left not in symbol_of or right not in symbol_of:
            break
        pair = (symbol_of[left], symbol_of[right])
        if step == departure and (number := replay.pairs.number_of(pair)) is not None:
            counts = replay.pairs.counts
            given_pair = replace(given_pair, count=int(counts[number]), score=float(replay.scores(counts)[number]))
        fitting = [slip for slip, reached in reach.items() if reached == step and slip.picks(replay, pair)]
        reach.update(dict.fromkeys(fitting, step + 1))
        if not fitting:
            break
        replay.merge(*pair)
        symbol_of[replay.texts[-1]] = len(replay.texts) - 1

    # An unknown tie rule explains anything that a known one does, so it counts only where it explains more.
    if sorted(reach.values())[-2] >= reach[unknown_rule]:
        del reach[unknown_rule]
    return given_pair, [Reason(slip.code, slip.explanation, reached) for slip, reached in reach.items()]


class _Variant(NamedTuple):
    code: str
    explanation: str
    blueprint: Blueprint


def _variants(blueprint: Blueprint) -> Iterator[_Variant]:
    """The recipe with one mistake in how the text is cut or spelled."""
    recipe = blueprint.recipe

    def changed(code: str, explanation: str, **settings: object) -> _Variant:
        return _Variant(code, explanation, replace(blueprint, recipe=replace(recipe, **settings)))  # type: ignore[arg-type]

    if recipe.split:
        across = "You merge across chunks. Split the text first, and count pairs only inside each chunk."
        yield changed("across-chunks", across, split=())
    if recipe.units == "bytes":
        splits = {
            "by GPT-2's pattern": RECIPES["gpt2"].split,
            "by GPT-4's pattern": RECIPES["minbpe-regex"].split,
            "at whitespace, and drop it": RECIPES["textbook"].split,
        }
        for how, split in splits.items():
            if split != recipe.split:
                yield changed("other-split", f"You split the text {how}. The recipe is: {recipe.summary}", split=split)
        by_line = (Split(Pattern(r"[^\n]*\n")), *recipe.split)
        lines = "You split the text into lines first, so a run of whitespace is cut at each line's end."
        yield changed("other-split", lines, split=by_line)
        if recipe.reserved or blueprint.special:
            special = "You merge inside or across special tokens. Cut them out of the text before you split it."
            yield _Variant("special-tokens", special, Blueprint(replace(recipe, reserved=()), [], blueprint.name))
    if end := recipe.end_of_word:
        attached, apart = "attached to the last character", "a symbol of its own"
        yours, ours = (apart, attached) if end.attached else (attached, apart)
        mark = f"Your end-of-word mark is {yours}. In this recipe it is {ours}."
        yield changed("end-of-word", mark, end_of_word=EndOfWord(end.text, not end.attached))
        yield changed("end-of-word", f"You have no end-of-word mark. In this recipe it is {ours}.", end_of_word=None)
    if recipe.least_count > 1:
        rare = f"You go on merging rare pairs. This recipe stops when none occurs {recipe.least_count} times."
        yield changed("least-count", rare, least_count=1)


def _mistakes_before_the_loop(
    blueprint: Blueprint, texts: TrainingTexts, chunks: CountedChunks, given: list[Merge]
) -> Iterator[Reason]:
    def reach(variant: Blueprint, its_chunks: CountedChunks) -> int:
        return _common_start(given, _trained(variant, its_chunks, len(given)).merge_list())

    once = "You count each distinct word once. A pair's count must be multiplied by how often its word occurs."
    yield Reason("word-counts", once, reach(blueprint, chunks._replace(weights=np.ones_like(chunks.weights))))
    for code, explanation, variant in _variants(blueprint):
        try:
            yield Reason(code, explanation, reach(variant, chunks_of(chunking_spec(variant), texts)))
        except MergescopeError:
            continue  # With this mistake the text is too large to train on, so it is not the student's.


def _likeliest(reasons: list[Reason], right: int, examined: int) -> tuple[Reason, ...]:
    """Those that give most of the list, if that is all of it or clearly more than the recipe itself gives."""
    most = max(reason.merges_explained for reason in reasons)
    if most < min(examined, right + _ENOUGH_TO_SUSPECT):
        return ()
    return tuple(reason for reason in reasons if reason.merges_explained == most)
