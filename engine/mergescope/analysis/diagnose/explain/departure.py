"""The step of the right encoding at which some other ids leave it."""

from itertools import accumulate

from mergescope.analysis.inputs import name_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.prose import quoted


def first_wrong_step(tokenizer: Tokenizer, trace: Trace, given: list[int], position: int) -> str:
    """`given` agrees with the trace before `position`."""
    if unknown := [i for i in given if not 0 <= i < tokenizer.vocab_size]:
        return f"The id {unknown[0]} is not in this vocabulary, whose ids end at {tokenizer.vocab_size - 1}."
    right = trace.ids.tolist()
    spelled, wanted = (tokenizer.decode_bytes(ids[position:]) for ids in (given, right))
    shared = min(len(spelled), len(wanted), 24)
    if position in (len(given), len(right)):
        return f"They {'end there' if position == len(given) else 'go on after the right ids end'}."
    if not shared or spelled[:shared] != wanted[:shared]:
        theirs, ours = (quoted(text, 40) if text else "nothing" for text in (spelled, wanted))
        return f"From there they spell {theirs}, and the right ids spell {ours}."
    token = trace.token(position)
    if token.cause in (Cause.ADDED_TOKEN, Cause.WRAP) or token.chunk is None:
        return f"They break up {name_of(tokenizer, token.id)}, which is an added token and is never merged or split."

    first = trace.token_chunks.tolist().index(token.chunk)
    chunk = trace.chunks[token.chunk].data
    pieces = tokenizer.spec.vocabulary.pieces
    own = tokenizer.spec.vocabulary.contents
    lengths = (
        len(pieces[i]) if pieces[i] and pieces[i] in chunk else len(own[i]) for i in given[first : first + len(chunk)]
    )
    edges = set(accumulate(lengths))
    if len(chunk) not in edges and not trace.by_word:
        return f"One of their tokens runs past the end of the chunk {quoted(chunk)}, which no token may do."
    working = trace.steps(token.chunk)
    if isinstance(working, Merging) and working.whole is not None and working.merged_ids != (working.whole,):
        return f"They cut {quoted(chunk)}, which is looked up whole before any merging."
    for step, (pair, _) in enumerate(working.merges if isinstance(working, Merging) else (), 1):
        if pair.middle in edges:
            worth = f"score {pair.score:g}" if pair.rank is None else f"rank {pair.rank}"
            left, after = quoted(chunk[pair.start : pair.middle]), quoted(chunk[pair.middle : pair.end])
            return f"In {quoted(chunk)}, merge step {step} joins {left} and {after} ({worth}). They keep those apart."
    return f"They spell the same text, but cut {quoted(chunk)} in other places."
