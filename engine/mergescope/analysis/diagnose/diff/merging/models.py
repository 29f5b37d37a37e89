"""How two sides differ in the merge stage. Tokens are matched by their pieces, whatever their ids."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.differences import Difference, and_more, any_texts
from mergescope.analysis.diagnose.diff.merging.pairing import Pairing, paired
from mergescope.analysis.diagnose.diff.merging.rows import merge_differences
from mergescope.analysis.diagnose.diff.stages.sides import Side, same_program
from mergescope.analysis.diagnose.search import Test, disagreement, giving
from mergescope.analysis.inputs import ids_of, name_of
from mergescope.analysis.merging import has_affixes, unreachable_ids
from mergescope.display import counted
from mergescope.formats.spelling import where
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted
from mergescope.spec import Bpe, Kind, Model, Unigram

_TEXTS_WITH_NO_TOKEN = ("\U000f0000", "\U000f0000\U000f0001", "a\U000f0000a")


def model_differences(a: Side, b: Side) -> Iterator[Difference]:
    if _method(a.spec.model) != _method(b.spec.model):
        schemes = a.spec.about.scheme, b.spec.about.scheme
        cause = "A is {} and B is {}".format(*schemes)
        if schemes[0] == schemes[1]:
            cause = "A and B mark or limit word pieces differently"
        yield Difference("merge", cause, any_texts(a.tokenizer), disagreement(a.tokenizer, b.tokenizer))
        return
    pairing = paired(a, b)
    yield from _moved(pairing)
    yield from _unshared(pairing, pairing.a, pairing.only_a, "B")
    yield from _unshared(pairing, pairing.b, pairing.only_b, "A")
    if isinstance(a.spec.model, Bpe):
        yield from merge_differences(pairing)
        yield from _whole_chunks(a, b, pairing)
    if isinstance(a.spec.model, Unigram):
        yield from _scores(pairing, same_program(a.original.spec, b.original.spec))
    if a.spec.fallback != b.spec.fallback:
        texts = [text for byte in range(256) for text in probes.completions(bytes([byte]))[:1]]
        cause = "A and B differ on text that has no token of its own"
        yield Difference("merge", cause, [[*texts, *_TEXTS_WITH_NO_TOKEN]], _fallback_matters(pairing), exhaustive=True)


def _fallback_matters(pairing: Pairing) -> Test:
    """A's fallback against B's, both on A's vocabulary."""
    fallback = pairing.b.spec.fallback
    in_a = np.append(np.where(pairing.b_to_a < pairing.a.vocab_size, pairing.b_to_a, -1), -1)
    byte_ids = fallback.byte_ids and tuple(in_a[list(fallback.byte_ids)].tolist())
    unknown = -1 if fallback.unknown_id is None else int(in_a[fallback.unknown_id])
    theirs = replace(fallback, byte_ids=byte_ids, unknown_id=None if unknown < 0 else unknown)
    return disagreement(pairing.a, pairing.a.replace(fallback=theirs))


def _method(model: Model) -> object:
    if isinstance(model, Bpe):
        return model.unit, model.continuing_prefix, model.final_suffix
    return Unigram if isinstance(model, Unigram) else model


def _moved(pairing: Pairing) -> Iterator[Difference]:
    b_to_a = pairing.b_to_a
    b = pairing.b
    moved = np.flatnonzero((b_to_a < pairing.a.vocab_size) & (b_to_a != np.arange(len(b_to_a))) & pairing.in_play_b)

    def cause(text: str = "") -> str:
        first = _first_given(b, moved, text)
        others = and_more(len(moved), ", and {:,} more of the tokens moved")
        return f"{quoted(b.token_bytes(first))} is {b_to_a[first]} in A and {first} in B{others}"

    if len(moved):
        texts = pairing.texts_with(b.spec.vocabulary.contents.take(moved))
        yield Difference("merge", cause(), texts, giving(b, moved), cause_for=cause)


def _unshared(pairing: Pairing, tokenizer: Tokenizer, ids: NDArray[np.int64], other: str) -> Iterator[Difference]:
    def cause(text: str = "") -> str:
        others = and_more(len(ids))
        return f"{other} lacks the token {name_of(tokenizer, _first_given(tokenizer, ids, text))}{others}"

    if len(ids):
        vocabulary = tokenizer.spec.vocabulary
        texts = pairing.texts_with(
            where(vocabulary.contents.lengths == 0, vocabulary.pieces, vocabulary.contents).take(ids)
        )
        # A token that is ever given is given for its own text. Merges that pass through one are compared apart.
        yield Difference("merge", cause(), texts, giving(tokenizer, ids), True, cause, f"tokens that {other} lacks")


def _first_given(tokenizer: Tokenizer, ids: NDArray[np.int64], text: str) -> int:
    return int(next(iter(np.intersect1d(ids, ids_of(tokenizer, text) or [])), ids[0]))


def _whole_chunks(a: Side, b: Side, pairing: Pairing) -> Iterator[Difference]:
    ways = {side.name: side.spec.model.whole_chunks for side in (a, b) if isinstance(side.spec.model, Bpe)}
    if ways["A"] == ways["B"]:
        return
    merges_more, looks_up = sorted(ways, key=lambda name: ("never", "newlines", "always").index(ways[name]))
    tokenizer = pairing.a if looks_up == "A" else pairing.b
    model = tokenizer.spec.model
    vocabulary = tokenizer.spec.vocabulary
    assert isinstance(model, Bpe)
    # Only a token that merging does not build can tell the two apart.
    if ways[looks_up] == "newlines":
        texts = ["\n" * length for length in range(1, 200)]
    else:
        ids = np.arange(len(vocabulary)) if has_affixes(model) else unreachable_ids(tokenizer)
        texts = probes.in_contexts(probes.valid_texts(vocabulary.contents.take(ids)))
    if not texts:
        return
    cause = f"{looks_up} looks a whole chunk up before it merges (`ignore_merges`), and {merges_more} does not"
    merging = tokenizer.replace(model=replace(model, whole_chunks=ways[merges_more]))
    yield Difference("merge", cause, [texts], disagreement(tokenizer, merging), exhaustive=True)


def _scores(pairing: Pairing, exact: bool) -> Iterator[Difference]:
    a = pairing.a.spec.vocabulary
    b = pairing.b.spec.vocabulary
    assert a.scores is not None and b.scores is not None
    # Programs score their other kinds of token by rules of their own, and GGUF and SentencePiece store only 32 bits.
    compared = (pairing.b_to_a < len(a)) & pairing.in_play_b & (exact | (b.kinds == Kind.NORMAL))
    precision: type[np.floating] = np.float64 if exact else np.float32
    shared = np.flatnonzero(compared)
    scores_a = a.scores[pairing.b_to_a[shared]].astype(precision)
    scores_b = b.scores[shared].astype(precision)
    changed = np.flatnonzero(scores_a != scores_b)
    if len(changed):
        furthest = changed[np.argsort(-np.abs(scores_a[changed] - scores_b[changed]))[:200]]
        likely = b.contents.take(shared[furthest])
        texts = chain(pairing.texts_with(likely), any_texts(pairing.a), pairing.beside_tokens(likely))
        cause = f"A and B give {counted(len(changed), 'token')} different scores"
        yield Difference("merge", cause, texts, pairing.differ)
    elif _unknown_scores(pairing.a.spec.model) != _unknown_scores(pairing.b.spec.model):
        cause = "A and B score text that has no token differently"
        yield Difference("merge", cause, any_texts(pairing.a, _TEXTS_WITH_NO_TOKEN), pairing.differ)


def _unknown_scores(model: Model) -> object:
    assert isinstance(model, Unigram)
    return round(model.unknown_score, 3), list(model.unknown_pieces), model.unknown_piece_scores
