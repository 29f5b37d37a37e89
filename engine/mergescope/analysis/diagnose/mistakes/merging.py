"""Mistakes in turning a chunk into tokens."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.mistakes.chunk_encoders import Cutter, Cutters, Priority
from mergescope.analysis.diagnose.mistakes.variant import Change, Mistake, MistakeKind, setting, setting_spec
from mergescope.analysis.merging import has_affixes
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, LongestMatch, Spec, Unigram

_BEST_PAIR = "At each step, merge the best pair of the whole chunk: the lowest rank, or the highest score."
_BEST_PATH = "Take the segmentation whose scores have the highest sum, as Viterbi's algorithm finds it."
_ATTACH_THE_SUFFIX = "Attach the end-of-word suffix to the last character of each chunk before merging."

LOST_MERGES = MistakeKind("lost-merges", "merge", "Load every merge, and compare their count with the file's.")
LOST_TOKENS = MistakeKind("lost-tokens", "merge", "Load every token, and try each one, however long.", "never-built")
WRONG_IDS = MistakeKind("wrong-ids", "merge", "Check how these tokens are read from the file, and numbered.")
LENGTH_LIMIT = MistakeKind("length-limit", "merge", "Remove the limit, or make it the reference's.")
_ROUNDING = MistakeKind("rounding", "merge", "Both cuts have the same score, so there is nothing to change.")
_WHOLE_CHUNKS = MistakeKind("whole-chunks", "merge", "Follow the file's `ignore_merges`.")
_TIES = MistakeKind(
    "tie-order", "merge", "Of two equal pairs, merge the left one: compare with `<`, not `<=`.", "merge"
)
_LEFT_TO_RIGHT = MistakeKind("left-to-right", "merge", _BEST_PAIR, "merge")
_LONGEST_MATCH = MistakeKind("longest-match", "merge", _BEST_PAIR, "merge")
_ORDER = MistakeKind("merge-order", "merge", _BEST_PAIR, "merge")
# The suffix decodes to a space, so ids that lack it spell another text.
_SUFFIX = MistakeKind("merge-order", "merge", _BEST_PAIR, "fallback")
_WORD_PIECE = MistakeKind("word-piece", "merge", "Follow the reference's WordPiece settings.", "merge")


def merging_mistakes(tokenizer: Tokenizer) -> Iterator[Mistake]:
    cutters = Cutters(tokenizer)
    match tokenizer.spec.model:
        case Bpe() as model:
            yield from _extra_lookup_mistakes(model)
            if has_affixes(model):
                yield from _suffix_mistakes(model)
            else:
                yield from _bpe_algorithms(cutters, model)
            yield from _lost_merges(tokenizer, model)
        case Unigram():
            yield from _other_rounding(tokenizer)
            yield from _unigram_algorithms(cutters)
        case LongestMatch(unknown="chunk") as model:
            yield from _word_piece_mistakes(model, cutters)


def with_merges(merges: NDArray[np.int32]) -> Change:
    """The change that gives BPE another list of merges."""
    return _changing_model(merges=np.ascontiguousarray(merges))


def _changing_model(**fields: Any) -> Change:
    return lambda variant: variant.with_spec(model=replace(variant.tokenizer.spec.model, **fields))


def _cutting(cutters: Cutters, cut: Cutter) -> Change:
    return setting(encode_chunk=cutters.encoder(cut))


def missed_lookup_mistakes(spec: Spec) -> Iterator[Mistake]:
    """This changes so few texts that it is likelier than a wrong split that gives the same ids."""
    if isinstance(spec.model, Bpe) and spec.model.whole_chunks != "never":
        clause = "did not look each whole chunk up before merging it (`ignore_merges`)"
        advice = "If a chunk is a token, give its id without merging."
        yield _WHOLE_CHUNKS(clause, _changing_model(whole_chunks="never"), advice=advice)


def _extra_lookup_mistakes(model: Bpe) -> Iterator[Mistake]:
    if model.whole_chunks == "never":
        clause = "looked each whole chunk up before merging it"
        advice = "Always merge. This tokenizer does not set `ignore_merges`."
        if model.final_suffix:
            clause = "left out the end-of-word suffix, `</w>`, and looked each chunk up as it is"
            advice = _ATTACH_THE_SUFFIX
        yield _WHOLE_CHUNKS(clause, _changing_model(whole_chunks="always"), advice=advice)


def _suffix_mistakes(model: Bpe) -> Iterator[Mistake]:
    if model.final_suffix:
        clause = "left out the end-of-word suffix, `</w>`"
        yield _SUFFIX(clause, _changing_model(final_suffix=b""), advice=_ATTACH_THE_SUFFIX)


def _bpe_algorithms(cutters: Cutters, model: Bpe) -> Iterator[Mistake]:
    if model.unit == "character":
        clause = "started merging from graphemes, which keep a letter with its marks, and not from code points"
        advice = "Start from code points. In Swift, loop over `unicodeScalars`."
        yield _ORDER(clause, setting(encode_chunk=cutters.from_graphemes), advice=advice)
    rightmost = partial(cutters.merged, priority=cutters.by_rank, rightmost=True)
    yield _TIES("merged the rightmost of several equal pairs first", _cutting(cutters, rightmost))
    if model.unit == "character":
        clause = "merged from left to right, as happens when its file has lost the scores"
        advice = "Convert the model again from its `tokenizer.model`. `mergescope check` finds such a GGUF."
        yield _LEFT_TO_RIGHT(clause, _cutting(cutters, partial(cutters.merged, priority=cutters.equal)), advice=advice)
    yield _LONGEST_MATCH("took the longest matching token at each place", _cutting(cutters, cutters.longest_matches))
    clause = "merged from left to right, and not the best pair first"
    for priority in cutters.by_rank, cutters.by_id:
        for look_back in True, False:
            cut = partial(cutters.left_to_right, priority=priority, look_back=look_back)
            yield _LEFT_TO_RIGHT(clause, _cutting(cutters, cut))
        yield _LEFT_TO_RIGHT(clause, _cutting(cutters, partial(cutters.in_sweeps, priority=priority)))
    orders: dict[str, Priority] = {
        "merged by token id, and not by rank or score": cutters.by_id,
        "merged the worst pair first": cutters.worst_first,
        "merged the longest pair first": cutters.longest_first,
    }
    for clause, order in orders.items():
        yield _ORDER(clause, _cutting(cutters, partial(cutters.merged, priority=order)))
    rare_orders: dict[str, Priority] = {
        "kept only the low 8 bits of each rank": partial(cutters.by_low_bits, bits=8),
        "kept only the low 16 bits of each rank": partial(cutters.by_low_bits, bits=16),
        "rounded the scores to whole numbers": cutters.by_whole_number,
    }
    for clause, order in rare_orders.items():
        yield _ORDER(clause, _cutting(cutters, partial(cutters.merged, priority=order)), far_fetched=True)
    yield _ORDER("cut each chunk into the fewest tokens", _cutting(cutters, cutters.fewest_tokens))
    if model.unit == "character":
        clause = "took the cut with the best sum of scores, as if this were Unigram"
        yield _ORDER(clause, _cutting(cutters, cutters.best_sum_of_scores))
    but_last = partial(cutters.merged_but_last, priority=cutters.by_rank)
    yield _ORDER("never looked at the last pair of a chunk", _cutting(cutters, but_last), far_fetched=True)
    for most in 10, 100:
        cut = partial(cutters.merged, priority=cutters.by_rank, most=most)
        yield LENGTH_LIMIT(f"stopped after {most} merges in each chunk", _cutting(cutters, cut), far_fetched=True)
    advice = "Check that the merges were loaded, and that their tokens are spelled as in the vocabulary."
    yield replace(LOST_MERGES, group="merge")("made no merges at all", _cutting(cutters, cutters.units), advice=advice)


def _lost_merges(tokenizer: Tokenizer, model: Bpe) -> Iterator[Mistake]:
    """The slips of a program that reads merges.txt."""
    if model.merges is None or not len(model.merges):
        return
    advice = "Skip the first line only if it starts with `#version`, and do not take rank 0 for a missing merge."
    yield LOST_MERGES("lost the first merge", with_merges(model.merges[1:]), advice=advice)
    advice = "Read the last line too, even if no newline follows it."
    yield LOST_MERGES("lost the last merge", with_merges(model.merges[:-1]), advice=advice)

    symbols = tokenizer.spec.vocabulary.pieces + model.symbols
    if (comments := symbols.start_with(b"#")[model.merges[:, 0]]).any():
        clause = "skipped the merges that start with `#`, as if they were comments"
        advice = "Only the first line of merges.txt, `#version`, is not a merge."
        yield LOST_MERGES(clause, with_merges(model.merges[~comments]), advice=advice)


def _other_rounding(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """`---` `-` and `-` `---` have the same score, so the last bit of a sum picks one. The real runtimes differ too."""
    vocabulary = tokenizer.spec.vocabulary
    assert vocabulary.scores is not None
    exact = replace(vocabulary, scores=vocabulary.scores.astype(np.float32).astype(np.float64))

    def summing_in(precision: str) -> Change:
        return lambda variant: _changing_model(precision=precision)(variant.with_spec(vocabulary=exact))

    rounded = setting_spec(vocabulary=replace(vocabulary, scores=np.round(vocabulary.scores)))
    yield _ORDER("rounded the scores to whole numbers", rounded, advice="Keep scores as floats.", far_fetched=True)
    yield _ROUNDING("summed scores in 64 bits, which breaks some ties the other way", summing_in("f64"))
    yield _ROUNDING("summed scores in 32 bits, which breaks some ties the other way", summing_in("f32"))


def _unigram_algorithms(cutters: Cutters) -> Iterator[Mistake]:
    clause = "kept the last of several paths with the same score"
    advice = "Replace the best path to a place only with a better one: compare with `>`, not `>=`."
    yield _TIES(clause, _cutting(cutters, cutters.last_best_path), advice=advice)
    clause = "took the longest matching token at each place"
    yield _LONGEST_MATCH(clause, _cutting(cutters, cutters.longest_matches), advice=_BEST_PATH)
    as_bpe = partial(cutters.merged, priority=cutters.by_rank)
    yield _ORDER("merged pairs by score, as if this were BPE", _cutting(cutters, as_bpe), advice=_BEST_PATH)
    clause = "cut each chunk into the fewest tokens, whatever their scores"
    yield _ORDER(clause, _cutting(cutters, cutters.fewest_tokens), advice=_BEST_PATH)


def _word_piece_mistakes(model: LongestMatch, cutters: Cutters) -> Iterator[Mistake]:
    advice = "If any part of a word has no token, give one unknown token for the whole word."
    for clause, skip_unknown, mark_unknown in (
        ("gave the unknown token for the rest of a word, and kept its first pieces", False, True),
        ("gave the unknown token for one character, and kept the rest of the word", True, True),
        ("left out each character that has no token, and went on with the rest of the word", True, False),
    ):
        change = setting(
            encode_chunk=partial(cutters.word_pieces, skip_unknown=skip_unknown, mark_unknown=mark_unknown)
        )
        yield _WORD_PIECE(clause, change, advice=advice)
    yield _WORD_PIECE(
        "matched the pieces of a word from its end",
        setting(encode_chunk=cutters.word_pieces_from_the_end),
        advice="Take the longest piece at the start of the word, and then go on to the right.",
        far_fetched=True,  # Beside another mistake, it fits many words by chance.
    )
    yield _WORD_PIECE(
        "looked up only whole words, and gave the unknown token for any other",
        setting(encode_chunk=cutters.whole_word),
        advice="Cut a word that is not a token into its longest pieces, from the left.",
        far_fetched=True,  # It fits any word that has become unknown.
    )
    if prefix := model.continuing_prefix.decode(errors="replace"):
        advice = f"Look up every piece but the first of a word with `{prefix}` in front."
        clause = f"left `{prefix}` off the later pieces of a word"
        yield _WORD_PIECE(clause, _changing_model(continuing_prefix=b""), advice=advice)
    if limit := model.max_characters:
        advice = f"Give the unknown token for a word of more than {limit} characters."
        yield LENGTH_LIMIT("set no limit on the length of a word", _changing_model(max_characters=None), advice=advice)
        for other in 2 * limit, limit - 1:
            clause = f"allowed words of up to {other} characters"
            yield LENGTH_LIMIT(clause, _changing_model(max_characters=other), advice=advice)
