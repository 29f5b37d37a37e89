"""Figures of one tokenizer: a text's tokens, and its vocabulary at a glance."""

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis import vocabulary
from mergescope.analysis.explore.windows import Window
from mergescope.display import counted, visible
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.figures import COLOURS, Axis, Bars, BarSeries, Curve, DrawnToken, Plot, TokenRun
from mergescope.spec import Vocabulary

_LONGEST_TOKEN = 24
_MOST_SCRIPTS = 9
_MOST_POINTS = 400
_STRETCHES = 60


def token_run(trace: Trace, view: Window, with_ids: bool = False, spelled: bool = False) -> TokenRun:
    """Return the tokens in a window of a trace. With `spelled`, they read as the file stores them."""
    words = trace.spec.vocabulary
    texts = words.spellings if spelled else vocabulary.shown(words)
    ids = trace.ids[view.tokens].tolist()
    is_special = np.isin(trace.causes[view.tokens], [Cause.ADDED_TOKEN, Cause.WRAP, Cause.UNKNOWN])
    tokens = [
        DrawnToken(visible(texts[token]), token, None if special else place % len(COLOURS))
        for place, (token, special) in enumerate(zip(ids, is_special, strict=True))
    ]
    caption = f"These are the tokens of bytes {view.start:,} to {view.end:,}." if len(ids) < len(trace.ids) else ""
    return TokenRun(f"{trace.spec.about.name}: {counted(len(trace.ids), 'token')}", tokens, with_ids, caption)


def overview(tokenizer: Tokenizer) -> dict[str, Bars | Plot]:
    """Return four figures of a vocabulary, by a short name for each."""
    words = tokenizer.spec.vocabulary
    scripts = list(vocabulary.script_counts(words).items())
    commonest = dict(scripts[:_MOST_SCRIPTS])
    if others := sum(count for _, count in scripts[_MOST_SCRIPTS:]):
        commonest["All others"] = others
    kinds = dict(sorted(vocabulary.kind_counts(words).items(), key=lambda item: -item[1]))
    return {
        "lengths": _lengths(words),
        "scripts": Bars("Script", list(commonest), [BarSeries("Tokens", list(commonest.values()), colour=1)]),
        "types": Bars("Type", list(kinds), [BarSeries("Tokens", list(kinds.values()), colour=2)]),
        "order": _order(tokenizer),
    }


def _lengths(words: Vocabulary) -> Plot:
    lengths = words.contents.lengths[~vocabulary.is_marker(words)]
    counts = np.bincount(lengths.clip(max=_LONGEST_TOKEN), minlength=2)[1:]
    notes = [
        f"{counted(count, 'token')} of {counted(length, 'byte')}{' or more' if length == _LONGEST_TOKEN else ''}"
        for length, count in enumerate(counts.tolist(), 1)
    ]
    return Plot("Length in bytes", [Curve("Tokens", np.arange(1, len(counts) + 1), counts, "columns", notes)])


def _order(tokenizer: Tokenizer) -> Plot:
    """Scores by id. Ranks mostly just follow the ids, so for those it shows how tokens grow as merging goes on."""
    words = tokenizer.spec.vocabulary
    ranks = vocabulary.ranks(tokenizer)
    if ranks is not None and (ranks >= 0).any():
        built = np.flatnonzero(ranks >= 0)
        ids = built[np.argsort(ranks[built])]
        return _mean_lengths("rank", ranks[ids], words.contents.lengths[ids])
    ids = np.flatnonzero(~vocabulary.is_marker(words))
    scores = vocabulary.scores(tokenizer)
    if scores is None or not len(ids):
        return _mean_lengths("id", ids, words.contents.lengths[ids])
    ids = ids[np.unique(np.linspace(0, len(ids) - 1, _MOST_POINTS).astype(int))]
    notes = [f"id {token}: {scores[token]:,.4f}" for token in ids]
    return Plot("Score by id", [Curve("Score", ids, scores[ids], "points", notes, colour=3)])


def _mean_lengths(name: str, places: NDArray[np.integer], lengths: NDArray[np.integer]) -> Plot:
    """One point for each of some equal stretches of the tokens."""
    firsts = np.unique(np.linspace(0, len(places), _STRETCHES, endpoint=False).astype(int))[: len(places)]
    means = np.add.reduceat(lengths, firsts) / np.diff(firsts, append=len(places))
    notes = [f"from {name} {place:,}: {mean:.1f} bytes" for place, mean in zip(places[firsts], means, strict=True)]
    curve = Curve("Bytes", places[firsts], means, notes=notes, colour=3)
    return Plot(f"Mean length by {name}", [curve], y=Axis(from_zero=True))
