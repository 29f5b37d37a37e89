"""Training from start to finish: count the chunks, spell them, learn the vocabulary, and assemble the tokenizer."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral

import numpy as np

from mergescope import limits
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.pipeline.counting import CountedChunks
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.spec import Spec
from mergescope.training import assembly
from mergescope.training.alphabet import NO_SYMBOL, SpelledChunks, least_alphabet, spell
from mergescope.training.assembly import Blueprint
from mergescope.training.merging import MergeRules, learn_merges
from mergescope.training.pruning import prune
from mergescope.training.recipe_choice import recipe_for
from mergescope.training.recipes import Recipe
from mergescope.training.results import MergeTraining, Training, UnigramTraining, round_spec
from mergescope.training.seed import seed_of
from mergescope.training.texts import TrainingTexts, chunks_of

DEFAULT_SIZE = 4096

_UNIGRAM_MEMORY_FACTOR = 4  # It needs about so many times the memory that BPE does.
_SMALL_TEXT = 100_000  # In characters.


def train(
    texts: TrainingTexts,
    vocab_size: int | None = None,
    *,
    merges: int | None = None,
    model: str | None = None,
    recipe: str | Recipe | None = None,
    split: str | None = None,
    pattern: str | None = None,
    special_tokens: Iterable[str] = (),
    name: str = "trained",
    progress: Progress | None = None,
) -> Tokenizer:
    """Train a tokenizer on some texts, and return it.

    A `str` or `bytes` is text, a `Path` or a `Corpus` is read, and a dict gives words with their counts. The size is
    `vocab_size`, which counts every token and is 4,096 by default, or else a number of `merges`. For Unigram, that
    is the number of pieces beyond the single characters.

    `model` is bpe, wordpiece or unigram. `recipe` gives a course's own result: cs336, minbpe-basic, minbpe-regex,
    subword-nmt, huggingface or textbook. Without one, `split` is gpt2 (the default), llama3, id-pair, sentencepiece,
    none, or characters for a vocabulary with no merges. `pattern` splits by a regular expression instead.
    `progress` is called with the steps done and wanted.

    >>> train({"low": 5, "lower": 2, "widest": 3, "newest": 6}, merges=2, recipe="cs336").token_bytes(258)
    b'est'
    """
    chosen = recipe_for(recipe, split=split, model=model, pattern=pattern)
    run = run_training(
        texts, chosen, vocab_size, merges=merges, special_tokens=special_tokens, name=name, progress=progress
    )
    return run.tokenizer


def run_training(
    texts: TrainingTexts,
    recipe: str | Recipe,
    vocab_size: int | None = None,
    *,
    merges: int | None = None,
    special_tokens: Iterable[str] = (),
    name: str = "trained",
    shown: int = 1,
    progress: Progress | None = None,
    reading: Progress | None = None,
) -> Training:
    """As `train`, but returns the record of the run too, with the `shown` best pairs before each merge.

    `reading` is called with the bytes of a corpus that have been read, and its size.
    """
    blueprint = blueprint_for(recipe_for(recipe), special_tokens, name)
    if vocab_size is None and merges is None:
        vocab_size = DEFAULT_SIZE
    _check_size(blueprint, vocab_size, merges)
    chunks = chunks_of(assembly.chunking_spec(blueprint), texts, reading)
    return train_on_chunks(blueprint, chunks, vocab_size, merges, shown, progress)


def train_on_chunks(
    blueprint: Blueprint,
    chunks: CountedChunks,
    vocab_size: int | None,
    merges: int | None,
    shown: int = 1,
    progress: Progress | None = None,
) -> Training:
    """The part of `run_training` that follows the reading. One of the two sizes is given."""
    room = int(vocab_size or limits.MAX_TOKENS) - len(blueprint.fixed_tokens)
    spelled = spell(blueprint.recipe, chunks, room)
    if not len(spelled.alphabet):
        raise MergescopeError("The text has no character to train on. Give some text in UTF-8.")
    wanted = room - len(spelled.alphabet)
    if merges is not None:
        wanted = min(int(merges), wanted)
    if blueprint.recipe.model == "unigram":
        return _train_by_pruning(blueprint, spelled, len(spelled.alphabet) + wanted, progress)
    if blueprint.recipe.model == "characters":
        wanted = 0
    return _train_by_merging(blueprint, spelled, wanted, shown, progress)


def blueprint_for(recipe: Recipe, special_tokens: Iterable[str] = (), name: str = "trained") -> Blueprint:
    """Checks the special tokens, and drops those that are repeated or that the recipe has already."""
    texts = []
    for token in [special_tokens] if isinstance(special_tokens, str) else special_tokens:
        if not isinstance(token, str) or not 0 < len(token) <= 1000 or not token.isprintable():
            raise MergescopeError(f"{token!r:.60} cannot be a special token. Give a short name such as <|end|>.")
        texts.append(token.encode())
    return Blueprint(recipe, [text for text in dict.fromkeys(texts) if text not in recipe.reserved], name)


def smallest_size(blueprint: Blueprint) -> int:
    """The number of tokens that exist before anything is learned, whatever the text."""
    recipe = blueprint.recipe
    has_two_forms = recipe.model == "wordpiece" or recipe.end_of_word is not None
    return len(blueprint.fixed_tokens) + max(len(least_alphabet(recipe)), 2 if has_two_forms else 1)


def _train_by_merging(
    blueprint: Blueprint, chunks: SpelledChunks, wanted: int, shown: int, progress: Progress | None
) -> MergeTraining:
    recipe = blueprint.recipe
    # WordPiece's score is highest for two symbols that occur once, side by side. On a real text it would fill the
    # vocabulary with typing errors, so there only the commonest pairs compete.
    frequent_only = recipe.prefers_frequent and int(chunks.symbol_weights().sum()) > _SMALL_TEXT
    notes = ["In a text of this size, only the most frequent pairs competed for each merge."] if frequent_only else []
    is_wordpiece = recipe.model == "wordpiece"
    rules = MergeRules(recipe.tie_rule, recipe.least_count, is_wordpiece, frequent_only, blueprint.fixed_tokens)
    texts, leaders = learn_merges(chunks, wanted, rules, shown, progress)

    leaders["left"] += blueprint.alphabet_start
    leaders["right"] += blueprint.alphabet_start
    pairs = np.column_stack([leaders["left"][:, 0], leaders["right"][:, 0]])
    spec = assembly.merging_spec(blueprint, texts, pairs)
    exhausted = len(leaders) < wanted
    if exhausted:
        often_enough = f" that occurs {rules.least_count:,} times" if rules.least_count > 1 else ""
        notes.append(
            f"No pair was left to merge{often_enough}, so training stopped after {len(leaders):,} of "
            f"{counted(wanted, 'merge')}, at {counted(len(spec.vocabulary), 'token')}."
        )
    replayer = Tokenizer(_with_notes(spec, notes + _lost_characters(blueprint, chunks)))
    tokenizer = Tokenizer(assembly.longest_match_spec(replayer.spec)) if is_wordpiece else replayer
    return MergeTraining(
        tokenizer, recipe, exhausted, replayer, blueprint.alphabet_start + len(chunks.alphabet), leaders
    )


def _train_by_pruning(
    blueprint: Blueprint, chunks: SpelledChunks, wanted: int, progress: Progress | None
) -> UnigramTraining:
    pruning = blueprint.recipe.pruning
    assert pruning is not None
    most_characters = limits.MAX_TRAINING_BYTES // _UNIGRAM_MEMORY_FACTOR
    if len(chunks.symbols) > most_characters:
        raise MergescopeError(
            f"The text's distinct chunks come to {len(chunks.symbols):,} characters, and Unigram's limit is "
            f"{most_characters:,}. Train on a part of it."
        )
    seed = seed_of(chunks, pruning, wanted, blueprint.fixed_tokens)
    rounds = prune(seed, len(chunks.alphabet), wanted, pruning, progress)
    spec = round_spec(blueprint, seed.pieces, rounds[-1])
    notes = _lost_characters(blueprint, chunks)
    exhausted = len(seed.pieces) < wanted
    if exhausted:
        notes.append(
            f"The text has too few substrings for that size, so all were kept: {len(spec.vocabulary):,} tokens."
        )
    return UnigramTraining(
        Tokenizer(_with_notes(spec, notes)), blueprint.recipe, exhausted, seed.pieces, rounds, blueprint
    )


def _lost_characters(blueprint: Blueprint, chunks: SpelledChunks) -> list[str]:
    """A note, if the training text has characters that the tokenizer will give as unknown."""
    if blueprint.recipe.units != "characters":
        return []
    lost = int(chunks.symbol_weights()[chunks.symbols == NO_SYMBOL].sum())
    return [f"The vocabulary has no token for {counted(lost, 'character')} of the text."] if lost else []


def _with_notes(spec: Spec, notes: list[str]) -> Spec:
    return replace(spec, about=replace(spec.about, notes=tuple(notes)))


def _check_size(blueprint: Blueprint, vocab_size: int | None, merges: int | None) -> None:
    recipe = blueprint.recipe
    smallest = smallest_size(blueprint)
    if merges is None:
        if not isinstance(vocab_size, Integral) or not smallest <= vocab_size <= limits.MAX_TOKENS:
            raise MergescopeError(
                f"The vocabulary size must be a whole number from {smallest:,} to {limits.MAX_TOKENS:,}, not "
                f"{vocab_size!r:.20}. It counts every token, and {recipe.name!r} has {smallest:,} before it learns any."
            )
    elif vocab_size is not None:
        raise MergescopeError("Give a vocabulary size or a number of merges, not both.")
    elif recipe.model == "characters":
        raise MergescopeError(f"The recipe {recipe.name!r} makes no merges. Give a vocabulary size instead.")
    elif not isinstance(merges, Integral) or not 0 <= merges <= limits.MAX_TOKENS - smallest:
        raise MergescopeError(
            f"The number of merges must be a whole number from 0 to {limits.MAX_TOKENS - smallest:,}, "
            f"not {merges!r:.20}."
        )
