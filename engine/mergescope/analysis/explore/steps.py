"""The merge stage's work on one chunk, told step by step, with the reason for each choice.

Positions count bytes of the chunk. The choices all come from the kernel's log; only the wording is added here.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from mergescope.analysis.vocabulary import is_ranked_by_id
from mergescope.display import counted, visible
from mergescope.pipeline.trace.merge_steps import (
    Attempt,
    Edge,
    Lattice,
    Matching,
    MergeSteps,
    Merging,
    Pair,
    State,
    Symbol,
)
from mergescope.spec import LongestMatch, Spec

Option = Pair | Edge | Symbol


class NarratedStep(NamedTuple):
    held: list[Symbol]  # How the chunk is divided at this step.
    options: list[Option]  # Best first, so the first wins. Empty in the last step.
    reason: str


def narrate(spec: Spec, merge_steps: MergeSteps) -> list[NarratedStep]:
    """Return one step for each choice in a chunk's `Trace.steps`, and a last one that says why there are no more."""
    if isinstance(merge_steps, Merging):
        states = map(_with_ids_as_ranks, merge_steps.states()) if is_ranked_by_id(spec) else merge_steps.states()
        return [_merge_step(merge_steps, state) for state in states]
    if isinstance(merge_steps, Lattice):
        return list(_lattice_steps(merge_steps))
    return list(_matching_steps(spec, merge_steps))


def shortcut(merge_steps: MergeSteps) -> str | None:
    """If the runtime looked the chunk up whole, a sentence on that and on what merging would have given."""
    if not isinstance(merge_steps, Merging) or merge_steps.whole is None:
        return None
    start = f"The runtime finds this whole chunk in the vocabulary (id {merge_steps.whole}) and never merges it."
    if merge_steps.merged_ids == (merge_steps.whole,):
        return f"{start} Merging, shown here, would reach the same token."
    ids = ", ".join(map(str, merge_steps.merged_ids))
    return f"{start} Merging, shown here, would give {counted(len(merge_steps.merged_ids), 'token')} instead: {ids}."


def _quoted(merge_steps: MergeSteps, start: int, end: int) -> str:
    return f"“{visible(merge_steps.chunk[start:end])}”"


def _number(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".").replace("-", "−")


def _priority(pair: Pair) -> float:
    """The lowest merges first."""
    return -(pair.score or 0.0) if pair.rank is None else pair.rank


def _with_ids_as_ranks(state: State) -> State:
    def ranked(pair: Pair) -> Pair:
        return pair._replace(rank=pair.id, score=None)

    return State(state.symbols, list(map(ranked, state.candidates)), state.winner and ranked(state.winner))


def _merge_step(merging: Merging, state: State) -> NarratedStep:
    winner = state.winner
    if winner is None:
        return NarratedStep(state.symbols, [], _why_stopped(merging, state.symbols))
    rivals = sorted((pair for pair in state.candidates if pair != winner), key=_priority)

    def named(pair: Pair) -> str:
        return f"{_quoted(merging, pair.start, pair.middle)} + {_quoted(merging, pair.middle, pair.end)}"

    def rank_or_score(pair: Pair) -> str:
        return _number(-_priority(pair) if pair.rank is None else pair.rank)

    measure = "score" if winner.rank is None else "rank"
    best = "highest" if winner.rank is None else "lowest"
    if not rivals:
        why = f"it is the only pair that can merge ({measure} {rank_or_score(winner)})"
    elif ties := sum(_priority(pair) == _priority(winner) for pair in rivals):
        why = f"{ties + 1} pairs share the {best} {measure}, {rank_or_score(winner)}, "
        why += "and on a tie the leftmost goes first"
    else:
        why = f"its {measure}, {rank_or_score(winner)}, is the {best}. "
        why += f"Next is {named(rivals[0])}, at {rank_or_score(rivals[0])}"
    return NarratedStep(state.symbols, [winner, *rivals], f"{named(winner)} wins: {why}.")


def _why_stopped(merging: Merging, symbols: list[Symbol]) -> str:
    if len(symbols) > 1:
        pairs = [f"{_quoted(merging, *a[:2])} + {_quoted(merging, *b[:2])}" for a, b in pairwise(symbols[:4])]
        listed = ", ".join(pairs) + (" and so on" if len(symbols) > 4 else "")
        reason = f"Merging stops: the tokenizer has no merge for {'any of ' if len(pairs) > 1 else ''}{listed}."
    else:
        reason = "Merging stops: the whole chunk is one piece." if symbols else "There is nothing to merge."
    tokenless = [_quoted(merging, *symbol[:2]) for symbol in symbols if symbol.id is None]
    if tokenless:
        others = f", nor for {len(tokenless) - 1} more" if len(tokenless) > 1 else ""
        reason += f" There is no token for {tokenless[0]}{others}, so the fallback decides the result."
    return reason


def _lattice_steps(lattice: Lattice) -> Iterator[NarratedStep]:
    arriving = defaultdict(list)
    for edge in lattice.edges:
        arriving[edge.end].append(edge)
    paths: dict[int, list[Symbol]] = {0: []}
    for end in sorted(arriving):
        best, *rivals = sorted(arriving[end], key=lambda edge: (not edge.chosen, -edge.total, edge.start))
        paths[end] = [*paths.get(best.start, []), Symbol(best.start, best.end, best.id)]
        last = _quoted(lattice, best.start, end) + (" as an unknown" if best.id is None else "")
        goal = _quoted(lattice, 0, end) if end <= 24 else "the text so far"
        if not rivals:
            reason = f"The only way to spell {goal} ends in {last}, for a total of {_number(best.total)}."
        else:
            rival = _quoted(lattice, rivals[0].start, end)
            margin = (
                f"ties with {rival}" if rivals[0].total == best.total else f"{rival} gives {_number(rivals[0].total)}"
            )
            reason = f"The best way to spell {goal} ends in {last}, for a total of {_number(best.total)}; {margin}."
        yield NarratedStep(paths[end], [best, *rivals], reason)
    chosen = sorted(edge for edge in lattice.edges if edge.chosen)
    total = _number(sum(edge.score for edge in chosen))
    reason = f"The chunk is spelled out. Of all paths, this one has the highest sum of scores, {total}."
    yield NarratedStep([Symbol(edge.start, edge.end, edge.id) for edge in chosen], [], reason)


def _matching_steps(spec: Spec, matching: Matching) -> Iterator[NarratedStep]:
    held: list[Symbol] = []
    for attempt in matching.attempts:
        held = [*held, *attempt.matches[-1:]]
        yield NarratedStep(held, [*reversed(attempt.matches)], _why_matched(spec, matching, attempt))
    failed = not all(attempt.matches for attempt in matching.attempts)
    if not matching.attempts:
        reason = "The chunk is longer than this tokenizer will try, so all of it is unknown."
    elif failed and isinstance(spec.model, LongestMatch) and spec.model.unknown == "chunk":
        held = []
        reason = "One place had no match, so the matches are thrown away and the whole chunk is unknown."
    else:
        reason = "The end of the chunk is reached. A match, once taken, is never reconsidered."
    yield NarratedStep(held, [], reason)


def _why_matched(spec: Spec, matching: Matching, attempt: Attempt) -> str:
    if not attempt.matches:
        rest = matching.chunk[attempt.start :].decode("utf-8", "surrogateescape")
        return f"No token matches at the start of “{visible(rest[:12])}{'…' if len(rest) > 12 else ''}”."
    longest = attempt.matches[-1]
    taken = _quoted(matching, longest.start, longest.end)
    if not isinstance(spec.model, LongestMatch):
        return f"{taken} is looked up in the vocabulary, and has id {longest.id}."
    if len(attempt.matches) == 1:
        reason = f"{taken} is the only token that matches here."
    else:
        reason = f"{taken} is the longest of the {len(attempt.matches)} tokens that match here."
    if attempt.reach > longest.end:
        reason += f" Some token begins with {_quoted(matching, attempt.start, attempt.reach)}, but goes on differently."
    return reason
