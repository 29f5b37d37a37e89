"""Where a program's ids leave the right ones: the stage, and a sentence about it that the two lists bear out."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mergescope.analysis.diagnose.mistakes.evidence import token_names
from mergescope.analysis.diagnose.mistakes.variant import Stage
from mergescope.analysis.ids import NO_ID
from mergescope.analysis.inputs import as_text, name_of
from mergescope.analysis.vocabulary import is_marker
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.prose import parting, quoted
from mergescope.spec import Kind, Unigram

_CONTEXT_CHARACTERS = 8
_SHOWN = 40


class Departure(NamedTuple):
    stage: Stage
    sentence: str
    # If they cut a chunk where the reference merges: the two sides, and the token that joins them.
    unmerged: tuple[bytes, bytes, int | None] | None = None


def departure(tokenizer: Tokenizer, trace: Trace, given: list[int], stage: Stage | None = None) -> Departure:
    """Compare `given` with the trace of the right ids, one stage at a time. The two must differ.

    A cut inside a chunk may come from the split or from merging. `stage` settles that, if a cause is known.
    """
    right = trace.ids.tolist()
    if strange := [i for i in given if not 0 <= i < tokenizer.vocab_size]:
        if strange[0] == NO_ID:
            return Departure("merge", f"They have no id at position {given.index(NO_ID):,}: a token was not found.")
        if 0 <= strange[0] < (tokenizer.spec.about.embedding_rows or 0):
            return Departure("merge", f"The id {strange[0]} has no token. It is one of the embedding's spare rows.")
        last = tokenizer.vocab_size - 1
        return Departure("merge", f"The id {strange[0]} is not in this vocabulary, whose ids run from 0 to {last}.")

    is_body = trace.token_chunks >= 0
    body = trace.ids[is_body].tolist()
    start, end = _body_within(tokenizer, given, body)
    theirs = given[start:end]
    if theirs == body:
        return _at_the_ends(tokenizer, given[:start], given[end:])
    if given == right[: len(given)] and len(theirs) > 1 and stage in (None, "wrap"):
        return Departure("wrap", f"They end after {len(given):,} ids, and the right ids go on.")
    if found := _in_added_tokens(tokenizer, body, theirs):
        return found
    if _spelled(tokenizer, theirs) != _spelled(tokenizer, body):
        return _in_spelling(tokenizer, body, theirs)
    return _in_cuts(tokenizer, trace, np.flatnonzero(is_body).tolist(), theirs, stage)


def _spelled(tokenizer: Tokenizer, ids: Sequence[int]) -> bytes:
    """What the ids spell, with the dummy space."""
    return b"".join(tokenizer.spec.vocabulary.contents.take(ids))


def _body_within(tokenizer: Tokenizer, given: list[int], body: list[int]) -> tuple[int, int]:
    """Where the text's own tokens start and end in `given`. The text may itself start or end with special tokens."""
    spec = tokenizer.spec
    markers = {*np.flatnonzero(is_marker(spec.vocabulary)).tolist(), *spec.wrap.before, *spec.wrap.after}
    markers.discard(spec.fallback.unknown_id)
    markers.discard(spec.roles.get("unk"))

    def leading(ids: list[int]) -> int:
        return next((at for at, token in enumerate(ids) if token not in markers), len(ids))

    if markers.issuperset([*body, *given]):
        places = [at for at in range(len(given) + 1) if given[at : at + len(body)] == body]
        if places:
            start = min(places, key=lambda at: abs(at - len(spec.wrap.before)))
            return start, start + len(body)
    start = max(leading(given) - leading(body), 0)
    if given[: len(spec.wrap.before)] == list(spec.wrap.before) and given[start : start + len(body)] != body:
        start = len(spec.wrap.before)
    trailing = max(leading(given[start:][::-1]) - leading(body[::-1]), 0)
    if given[start : len(given) - trailing] != body:
        has_ending = given[len(given) - len(spec.wrap.after) :] == list(spec.wrap.after)
        trailing = len(spec.wrap.after) if has_ending else 0
    return start, max(len(given) - trailing, start)


def _at_the_ends(tokenizer: Tokenizer, before: list[int], after: list[int]) -> Departure:
    wrap = tokenizer.spec.wrap
    is_at_start = before != list(wrap.before)
    theirs = token_names(tokenizer, before if is_at_start else after)
    ours = token_names(tokenizer, wrap.before if is_at_start else wrap.after)
    side = "Before" if is_at_start else "After"
    return Departure("wrap", f"{side} the text they have {theirs}, and the right ids have {ours}.")


def _in_added_tokens(tokenizer: Tokenizer, body: list[int], theirs: list[int]) -> Departure | None:
    spec = tokenizer.spec
    added = {token.id for token in spec.special.tokens}
    added.update(np.flatnonzero(spec.vocabulary.kinds == Kind.CONTROL).tolist())
    added -= {spec.fallback.unknown_id, spec.roles.get("unk")}
    our_added = [i for i in body if i in added]
    their_added = [i for i in theirs if i in added]
    ours, others = parting(our_added, their_added)
    if not ours and not others:
        return None
    if not ours:
        extra = their_added[others.start]
        where = "more often than the text has it" if extra in our_added else "where the text has none"
        return Departure("special", f"They have the added token {name_of(tokenizer, extra)} {where}.")
    missing = name_of(tokenizer, our_added[ours.start])
    if not others:
        return Departure("special", f"They lack the added token {missing} where the text has it.")
    return Departure(
        "special", f"They have {name_of(tokenizer, their_added[others.start])} for the added token {missing}."
    )


def _in_spelling(tokenizer: Tokenizer, body: list[int], theirs: list[int]) -> Departure:
    our_ids, their_ids = parting(body, theirs)
    ours = body[our_ids.start : our_ids.stop]
    others = theirs[their_ids.start : their_ids.stop]
    stage = _stage_of_respelling(tokenizer, ours, others, body[max(our_ids.start - 1, 0) : our_ids.stop + 1])
    if stage == "merge":
        if len(ours) == len(others):  # The tokens between two wrong ones may be right.
            wrong = [place for place in range(len(ours)) if ours[place] != others[place]]
            ours = [ours[place] for place in wrong]
            others = [others[place] for place in wrong]
        return Departure(
            stage, f"They have {token_names(tokenizer, others)} in place of {token_names(tokenizer, ours)}."
        )

    our_text = as_text(_spelled(tokenizer, body))
    their_text = as_text(_spelled(tokenizer, theirs))
    place = parting(our_text, their_text)[0].start
    # An excerpt that lacks only a letter or two of the start would look like a fault of its own.
    start = place - _CONTEXT_CHARACTERS if place > 2 * _CONTEXT_CHARACTERS else 0
    texts = (their_text, our_text)
    shown = [quoted(text[start:], _SHOWN) if text else "nothing" for text in texts]
    if unicodedata.normalize("NFC", shown[0]) == unicodedata.normalize("NFC", shown[1]):
        shown = [
            f"{each} ({_code_points(text, other)})" for each, text, other in zip(shown, texts, texts[::-1], strict=True)
        ]
    where = f"From character {start:,} they" if start else "They"
    return Departure(stage, f"{where} spell {shown[0]}, and the right ids spell {shown[1]}.")


def _code_points(text: str, other: str) -> str:
    """Those of the part that differs, for two texts that look alike."""
    part = parting(text, other)[0]
    return " ".join(f"U+{ord(character):04X}" for character in text[part.start : part.stop][:4])


def _stage_of_respelling(tokenizer: Tokenizer, ours: list[int], theirs: list[int], around: list[int]) -> Stage:
    """Ids spell another text if the text was changed, or if tokens got the wrong ids."""
    spec = tokenizer.spec
    our_text = as_text(_spelled(tokenizer, ours))
    their_text = as_text(_spelled(tokenizer, theirs))
    if theirs and their_text.replace(METASPACE, " ") == our_text:
        return "merge"  # They have the bytes of `▁` itself.
    if our_text.split() == their_text.split() or "".join(our_text.split()) == "".join(their_text.split()):
        if {token.id for token in spec.special.tokens}.intersection(around) and len(their_text) < len(our_text):
            return "special"
        if getattr(spec.model, "continuing_prefix", b"") or getattr(spec.model, "final_suffix", b""):
            return "split"  # The spaces that these tokens spell are only the borders of their chunks.
        return "normalize"

    unknown = {spec.fallback.unknown_id, spec.roles.get("unk")}
    kinds = spec.vocabulary.kinds
    if unknown.intersection(theirs) and not ours and not unknown.intersection(around):
        return "normalize"  # They kept something that the reference removes.
    if unknown.intersection([*ours, *theirs]):
        return "merge"
    if _folded(our_text) == _folded(their_text) or not our_text:
        return "normalize"
    if ours and all(kinds[i] == Kind.BYTE for i in ours):
        return "merge"
    remaining = iter(our_text)
    kept = [character for character in their_text if character not in "?\ufffd "]
    if all(character in remaining for character in kept) or len(theirs) != len(ours):
        return "normalize"
    return "merge"


def _folded(text: str) -> str:
    """What is left of a text after any usual normalizer."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(each for each in decomposed if unicodedata.category(each)[0] not in "MCZ")


def _in_cuts(
    tokenizer: Tokenizer, trace: Trace, places: list[int], theirs: list[int], stage: Stage | None
) -> Departure:
    """Both lists spell the same bytes, so places in those bytes can be compared."""
    lengths = tokenizer.spec.vocabulary.contents.lengths
    body = trace.ids[places].tolist()
    chunks = trace.token_chunks[places].tolist()
    our_starts = [0, *accumulate(lengths[body].tolist())]
    their_cuts = {0, *accumulate(lengths[theirs].tolist())}
    our_ids, their_ids = parting(body, theirs)
    if not our_ids or their_cuts == set(our_starts):
        ours = token_names(tokenizer, body[our_ids.start : our_ids.stop])
        others = token_names(tokenizer, theirs[their_ids.start : their_ids.stop])
        return Departure("merge", f"They spell the same text with {others} in place of {ours}.")

    spelled = _spelled(tokenizer, body)
    # The borders of the chunks, as indices into `body`.
    borders = [at for at in range(len(body) + 1) if at in (0, len(body)) or chunks[at] != chunks[at - 1]]
    first = max(border for border in borders if border <= our_ids.start)
    last = min(border for border in borders if border > our_ids.start)
    chunk = spelled[our_starts[first] : our_starts[last]]
    if our_starts[last] not in their_cuts:
        return Departure("split", f"One of their tokens runs past the end of the chunk {quoted(chunk)}.")

    cuts = {cut - our_starts[first] for cut in their_cuts if our_starts[first] < cut < our_starts[last]}
    our_cuts = {start - our_starts[first] for start in our_starts[first:last]}
    if stage == "split" and (extra := cuts - our_cuts):
        return Departure("split", f"They cut the chunk {quoted(chunk)} after {quoted(chunk[: min(extra)])}.")
    scores = tokenizer.spec.vocabulary.scores
    if isinstance(tokenizer.spec.model, Unigram) and scores is not None:
        their_starts = accumulate(lengths[theirs].tolist(), initial=0)
        inside = [i for i, at in zip(theirs, their_starts, strict=False) if our_starts[first] <= at < our_starts[last]]
        sums = f"{scores[inside].sum():.6g}, and the right ones to {scores[body[first:last]].sum():.6g}"
        return Departure("merge", f"In {quoted(chunk)}, the scores of their tokens add up to {sums}.")
    return _in_merging(trace, places[first], chunk, cuts)


def _in_merging(trace: Trace, first_token: int, chunk: bytes, cuts: set[int]) -> Departure:
    """`chunk` is what the chunk's tokens spell, and `cuts` is where the program cut it."""
    token = trace.token(first_token)
    steps = None if token.chunk is None else trace.steps(token.chunk)
    elsewhere = Departure("merge", f"They spell the same text, but cut {quoted(chunk)} in other places.")
    if not isinstance(steps, Merging):
        return elsewhere
    if token.cause == Cause.WHOLE_CHUNK and steps.merged_ids != (token.id,):
        return Departure("merge", f"They cut {quoted(chunk)}, which is looked up whole before any merging.")

    def as_spelled(piece: bytes) -> bytes:
        return piece if steps.chunk == chunk else piece.replace(METASPACE.encode(), b" ")

    if as_spelled(steps.chunk) != chunk:
        return elsewhere
    for number, (pair, _) in enumerate(steps.merges, 1):
        if len(as_spelled(steps.chunk[: pair.middle])) in cuts:
            left = as_spelled(steps.chunk[pair.start : pair.middle])
            right = as_spelled(steps.chunk[pair.middle : pair.end])
            rank = pair.id if pair.score and pair.id == -pair.score else pair.rank  # A tiktoken rank is the id.
            worth = f"score {pair.score:g}" if rank is None else f"rank {rank:,}"
            step = f"merge step {number} joins {quoted(left)} and {quoted(right)} ({worth})"
            return Departure(
                "merge", f"In {quoted(chunk)}, {step}. These ids keep those apart.", (left, right, pair.id)
            )
    return elsewhere
