"""How two levelled tokenizers differ in the merge stage. Tokens are matched by their pieces, whatever their ids."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.merging.pairing import Pairing, paired
from mergescope.analysis.diagnose.diff.merging.rows import merge_suspects
from mergescope.analysis.diagnose.diff.stages.equal_terms import Side
from mergescope.analysis.diagnose.diff.suspects import Suspect, any_texts
from mergescope.analysis.diagnose.search import Test, disagreement, giving
from mergescope.analysis.inputs import ids_of, name_of
from mergescope.analysis.merging import has_affixes, unreachable_ids
from mergescope.display import counted
from mergescope.formats.spelling import where
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted
from mergescope.spec import Bpe, Kind, Model, Unigram

_STRANGERS = ("\U000f0000", "\U000f0000\U000f0001", "a\U000f0000a")


def model_suspects(a: Side, b: Side) -> Iterator[Suspect]:
    if _method(a.spec.model) != _method(b.spec.model):
        schemes = a.spec.about.scheme, b.spec.about.scheme
        cause = (
            "A is {} and B is {}".format(*schemes) if len({*schemes}) > 1 else "A and B mark word pieces differently"
        )
        yield Suspect("merge", cause, any_texts(a.tokenizer), disagreement(a.tokenizer, b.tokenizer))
        return
    pairing = paired(a, b)
    yield from _moved(pairing)
    yield from _unshared(pairing, pairing.a, pairing.only_a, "B")
    yield from _unshared(pairing, pairing.b, pairing.only_b, "A")
    if isinstance(a.spec.model, Bpe):
        yield from merge_suspects(pairing)
        yield from _whole_chunks(a, b, pairing)
    if isinstance(a.spec.model, Unigram):
        yield from _scores(pairing)
    if a.spec.fallback != b.spec.fallback:
        texts = [text for byte in range(256) for text in probes.completions(bytes([byte]))[:1]]
        cause = "A and B differ on text that has no token of its own"
        yield Suspect("merge", cause, [[*texts, *_STRANGERS]], _falling_back(pairing), exhaustive=True)


def _falling_back(pairing: Pairing) -> Test:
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


def _moved(pairing: Pairing) -> Iterator[Suspect]:
    b_to_a, b = pairing.b_to_a, pairing.b
    moved = np.flatnonzero((b_to_a < pairing.a.vocab_size) & (b_to_a != np.arange(len(b_to_a))) & pairing.in_play_b)

    def cause(text: str = "") -> str:
        first = _first_given(b, moved, text)
        others = f", and {len(moved) - 1:,} more of the tokens moved" * (len(moved) > 1)
        return f"{quoted(b.token_bytes(first))} is {b_to_a[first]} in A and {first} in B{others}"

    if len(moved):
        texts = pairing.texts_with(b.spec.vocabulary.contents.take(moved))
        yield Suspect("merge", cause(), texts, giving(b, moved), retold=cause)


def _unshared(pairing: Pairing, tokenizer: Tokenizer, ids: NDArray[np.int64], other: str) -> Iterator[Suspect]:
    def cause(text: str = "") -> str:
        others = f" and {len(ids) - 1:,} more" * (len(ids) > 1)
        return f"{other} lacks the token {name_of(tokenizer, _first_given(tokenizer, ids, text))}{others}"

    if len(ids):
        vocabulary = tokenizer.spec.vocabulary
        texts = pairing.texts_with(
            where(vocabulary.contents.lengths == 0, vocabulary.pieces, vocabulary.contents).take(ids)
        )
        # A token that is ever given is given for its own text. Merges that pass through one are compared apart.
        yield Suspect("merge", cause(), texts, giving(tokenizer, ids), True, cause, f"tokens that {other} lacks")


def _first_given(tokenizer: Tokenizer, ids: NDArray[np.int64], text: str) -> int:
    return int(next(iter(np.intersect1d(ids, ids_of(tokenizer, text) or [])), ids[0]))


def _whole_chunks(a: Side, b: Side, pairing: Pairing) -> Iterator[Suspect]:
    ways = {side.name: side.spec.model.whole_chunks for side in (a, b) if isinstance(side.spec.model, Bpe)}
    if ways["A"] == ways["B"]:
        return
    lazy, eager = sorted(ways, key=lambda name: ("never", "newlines", "always").index(ways[name]))
    tokenizer = pairing.a if eager == "A" else pairing.b
    model, vocabulary = tokenizer.spec.model, tokenizer.spec.vocabulary
    assert isinstance(model, Bpe)
    # Only a token that merging does not build can tell the two apart.
    if ways[eager] == "newlines":
        texts = ["\n" * length for length in range(1, 200)]
    else:
        ids = np.arange(len(vocabulary)) if has_affixes(model) else unreachable_ids(tokenizer)
        texts = probes.valid_texts(vocabulary.contents.take(ids))
    cause = f"{eager} looks a whole chunk up before it merges (`ignore_merges`), and {lazy} does not"
    merging = tokenizer.replace(model=replace(model, whole_chunks=ways[lazy]))
    yield Suspect("merge", cause, [texts], disagreement(tokenizer, merging), exhaustive=True)


def _scores(pairing: Pairing) -> Iterator[Suspect]:
    a, b = pairing.a.spec.vocabulary, pairing.b.spec.vocabulary
    assert a.scores is not None and b.scores is not None
    shared = np.flatnonzero((pairing.b_to_a < len(a)) & pairing.in_play_b & (b.kinds == Kind.NORMAL))
    # GGUF and SentencePiece store 32 bits of a score.
    gaps = np.abs(a.scores[pairing.b_to_a[shared]].astype(np.float32) - b.scores[shared].astype(np.float32))
    if changed := int(np.count_nonzero(gaps)):
        likely = b.contents.take(shared[np.argsort(-gaps)[: min(changed, 200)]])
        texts = chain(pairing.texts_with(likely), any_texts(pairing.a), pairing.beside_tokens(likely))
        yield Suspect("merge", f"A and B give {counted(changed, 'token')} different scores", texts, pairing.differ)
