"""From a recipe and what was learned to a spec.

Ids run: the recipe's reserved tokens, byte tokens if it falls back to them, the alphabet, the learned tokens, and the
user's special tokens. Some recipes put the user's special tokens after the reserved ones instead.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.formats import spelling
from mergescope.formats.huggingface.parts.assembly import USUAL_ROLES
from mergescope.kernels.tables.index import replace_all
from mergescope.spec import (
    About,
    AddedToken,
    Bpe,
    Decoding,
    Fallback,
    Kind,
    LongestMatch,
    Lookup,
    PairPart,
    Pattern,
    Replace,
    Spec,
    Special,
    Split,
    Unigram,
    Vocabulary,
    Wrap,
)
from mergescope.strings import NO_STRINGS, Strings
from mergescope.training.alphabet import CONTINUING_PREFIX, least_alphabet
from mergescope.training.recipes import EndOfWord, Recipe

_NO_PAIRS = np.empty((0, 2), np.int64)
_UNKNOWN_NAMES = (b"<unk>", b"[UNK]")
_UNKNOWN_PENALTY = 10.0  # How far below the lowest score Unigram's runtimes put an unknown character.
_SCORE_STEP = 2.0**-7
_LONGEST_WORD = 100  # BERT's. A longer word is unknown.


@dataclass(frozen=True)
class Blueprint:
    """All that is known of a tokenizer before training."""

    recipe: Recipe
    special: Sequence[bytes]  # The user's special tokens.
    name: str

    @property
    def leading(self) -> list[bytes]:
        """The special tokens that take the first ids."""
        return [*self.recipe.reserved, *(self.special if self.recipe.special_first else ())]

    @property
    def trailing(self) -> list[bytes]:
        """The special tokens that take the last ids."""
        return [] if self.recipe.special_first else list(self.special)

    @property
    def byte_tokens(self) -> Strings:
        return spelling.BYTE_NAMES if self.recipe.units == "characters+bytes" else NO_STRINGS

    @property
    def alphabet_start(self) -> int:
        """The id of the alphabet's first symbol."""
        return len(self.leading) + len(self.byte_tokens)

    @property
    def fixed_tokens(self) -> Strings:
        """The tokens that are neither in the alphabet nor learned."""
        return Strings.of([*self.leading, *self.byte_tokens, *self.trailing])


def chunking_spec(blueprint: Blueprint) -> Spec:
    """A spec that cuts a text into the chunks to train on."""
    spec = _plain_spec(blueprint, least_alphabet(blueprint.recipe), _NO_PAIRS)
    return replace(spec, split=blueprint.recipe.split)


def merging_spec(blueprint: Blueprint, texts: Strings, pairs: NDArray[np.int64]) -> Spec:
    """The spec that replays some merges. `texts` is the alphabet and then what they made, and `pairs` has their ids."""
    recipe = blueprint.recipe
    spec = _plain_spec(blueprint, texts, pairs)
    if recipe.model == "wordpiece":
        spec = _with_continuing_prefix(spec)
    elif recipe.model == "characters":
        spec = _by_character(spec)
    elif recipe.end_of_word is not None:
        spec = _with_end_of_word(spec, recipe.end_of_word)
    elif recipe.stored_as == "scores":
        spec = _by_score(spec)
    elif recipe.stored_as == "id-pairs":
        spec = _named_scheme(spec, "Id-pair byte BPE")
    elif recipe.units == "bytes":
        spec = _in_gpt2_alphabet(spec)
    _check_special_tokens(blueprint, spec)
    return spec


def longest_match_spec(merging: Spec) -> Spec:
    """WordPiece forgets its merges once it is trained, and takes the longest token that matches."""
    first, last = merging.roles["cls"], merging.roles["sep"]
    pair = (PairPart(first), PairPart("A"), PairPart(last), PairPart("B", 1), PairPart(last, 1))
    model = LongestMatch("chunk", CONTINUING_PREFIX, _LONGEST_WORD)
    fallback = Fallback(unknown_id=merging.fallback.unknown_id, otherwise="error")
    return replace(merging, model=model, fallback=fallback, wrap=Wrap((first,), (last,), pair))


def unigram_spec(blueprint: Blueprint, pieces: Strings, scores: NDArray[np.float64]) -> Spec:
    """The spec of a Unigram vocabulary with these pieces and log probabilities."""
    spec = _with_marked_spaces(_plain_spec(blueprint, pieces, _NO_PAIRS))
    # Most formats hold a score in 32 bits, and the ids must not change on saving. sentencepiece adds them in 32 bits
    # too, which is exact for coarser scores. A course's own probabilities are not coarsened.
    if blueprint.recipe.pruning and blueprint.recipe.pruning.estimates:
        scores = np.round(scores / _SCORE_STEP) * _SCORE_STEP
    all_scores = np.pad(scores.astype(np.float32), (blueprint.alphabet_start, len(blueprint.trailing)))
    # A byte token scores below any way of cutting its name, so that a typed <0x41> stays text in every runtime.
    all_scores[spec.vocabulary.kinds == Kind.BYTE] = np.floor(len("<0x41>") * all_scores.min()) - 1
    _check_special_tokens(blueprint, spec)
    return replace(
        _named_scheme(spec, "Unigram"),
        vocabulary=replace(spec.vocabulary, scores=all_scores.astype(np.float64)),
        model=Unigram(float(all_scores.min()) - _UNKNOWN_PENALTY),
        fallback=Fallback(spec.fallback.byte_ids, spec.roles["unk"], fuse_unknown=True, otherwise="error"),
    )


def _plain_spec(blueprint: Blueprint, texts: Strings, pairs: NDArray[np.int64]) -> Spec:
    """BPE in which every token is spelled as what it stands for. The other functions make each family from this."""
    recipe = blueprint.recipe
    tokens = Strings.of(blueprint.leading) + blueprint.byte_tokens + texts + Strings.of(blueprint.trailing)
    learned_end = blueprint.alphabet_start + len(texts)
    special = dict(enumerate(blueprint.leading)) | dict(enumerate(blueprint.trailing, learned_end))
    roles: dict[str, int] = {}
    for token, text in special.items():
        roles = {role: token for role, usual in USUAL_ROLES.items() if text in usual} | roles

    kinds = np.full(len(tokens), Kind.NORMAL, np.uint8)
    kinds[list(special)] = Kind.CONTROL
    kinds[len(blueprint.leading) : blueprint.alphabet_start] = Kind.BYTE
    for token, text in enumerate(recipe.reserved):
        if text in _UNKNOWN_NAMES:
            roles["unk"] = token
            kinds[token] = Kind.UNKNOWN
    if recipe.stored_as == "id-pairs":
        del special[roles["unk"]]  # That family's runtime does not look for it in a text.

    merges = np.column_stack([pairs, np.arange(learned_end - len(pairs), learned_end)]).astype(np.int32)
    on_bytes = recipe.units == "bytes"
    stop_ids = (roles["eos"],) if "eos" in roles else ()
    return Spec(
        About(blueprint.name, "trained", "mergescope", "Byte-level BPE" if on_bytes else "BPE", stop_ids=stop_ids),
        Vocabulary(tokens, tokens.blanked(kinds != Kind.NORMAL), tokens, kinds),
        Bpe(merges, "byte" if on_bytes else "character", whole_chunks=recipe.whole_chunks),
        Special(tuple(AddedToken(token, text) for token, text in special.items())),
        recipe.normalize,
        recipe.split if recipe.splits_when_encoding else (),
        Fallback() if on_bytes else Fallback(unknown_id=roles.get("unk")),
        roles=roles,
    )


def _named_scheme(spec: Spec, scheme: str) -> Spec:
    return replace(spec, about=replace(spec.about, scheme=scheme))


def _respelled(spec: Spec, **columns: Strings) -> Spec:
    """The spec with other `spellings` or `contents` for its ordinary tokens."""
    vocabulary = spec.vocabulary
    is_ordinary = vocabulary.kinds == Kind.NORMAL
    changed = {name: spelling.where(is_ordinary, new, getattr(vocabulary, name)) for name, new in columns.items()}
    return replace(spec, vocabulary=replace(vocabulary, **changed))  # type: ignore[arg-type]


def _in_gpt2_alphabet(spec: Spec) -> Spec:
    return _respelled(spec, spellings=spelling.spell(spec.vocabulary.spellings))


def _with_marked_spaces(spec: Spec) -> Spec:
    """SentencePiece's habits: `▁` is a space, and a vocabulary with byte tokens falls back to them and adds BOS."""
    spec = _respelled(spec, contents=spelling.with_spaces(spec.vocabulary.spellings))
    spec = replace(spec, decoding=Decoding(strip_first_space=bool(spec.normalize)))
    byte_ids = np.flatnonzero(spec.vocabulary.kinds == Kind.BYTE).astype(np.int32)
    if not len(byte_ids):
        return spec
    return replace(
        spec,
        vocabulary=replace(spec.vocabulary, contents=spelling.with_bytes(spec.vocabulary.contents, byte_ids)),
        fallback=Fallback(tuple(byte_ids.tolist()), otherwise="error"),
        wrap=Wrap((spec.roles["bos"],)),
    )


def _by_score(spec: Spec) -> Spec:
    """As in SentencePiece, merged tokens score -0, -1, -2 and so on, and the single characters follow."""
    assert isinstance(spec.model, Bpe) and spec.model.merges is not None
    made = spec.model.merges[:, 2]
    characters = np.setdiff1d(np.flatnonzero(spec.vocabulary.kinds == Kind.NORMAL), made)
    order = np.concatenate([made, characters])
    scores = np.zeros(len(spec.vocabulary))
    scores[order] = -np.arange(len(order))
    spec = _named_scheme(_with_marked_spaces(spec), "BPE by score, with byte fallback")
    return replace(spec, vocabulary=replace(spec.vocabulary, scores=scores), model=Bpe(None, "character"))


def _by_character(spec: Spec) -> Spec:
    bos, eos = spec.roles["bos"], spec.roles["eos"]
    pair = (PairPart(bos), PairPart("A"), PairPart(eos), PairPart("B"), PairPart(eos))
    spec = _named_scheme(spec, "Character vocabulary")
    return replace(spec, model=Lookup("character"), wrap=Wrap((bos,), (eos,), pair))


def _with_end_of_word(spec: Spec, end_of_word: EndOfWord) -> Spec:
    """The mark decodes to a space. As a symbol of its own it is a space, which the normalizer puts after each word."""
    model = spec.model
    assert isinstance(model, Bpe)
    mark = end_of_word.text.encode()
    texts = spec.vocabulary.spellings
    spec = replace(_named_scheme(spec, "BPE with an end-of-word symbol"), decoding=Decoding(strip_last_space=True))
    if end_of_word.attached:
        contents = Strings.of(text[: -len(mark)] + b" " if text[1:].endswith(mark) else text for text in texts)
        return replace(_respelled(spec, contents=contents), model=replace(model, final_suffix=mark))
    return replace(
        _respelled(spec, spellings=replace_all(texts, b" ", mark)),
        normalize=(Replace(Pattern(r"\s", "oniguruma"), " "), Replace(Pattern(r"\z", "oniguruma"), " ")),
        split=(Split(Pattern(r"[^ ]+ ", "oniguruma"), "removed", invert=True),),
    )


def _with_continuing_prefix(spec: Spec) -> Spec:
    """`##ing` decodes to `ing`, and `sing` to ` sing`."""
    assert isinstance(spec.model, Bpe)
    prefix = CONTINUING_PREFIX
    texts = spec.vocabulary.spellings
    contents = Strings.of(text[len(prefix) :] if text.startswith(prefix) else b" " + text for text in texts)
    return replace(
        _named_scheme(_respelled(spec, contents=contents), "WordPiece"),
        model=replace(spec.model, continuing_prefix=prefix),
        decoding=Decoding(strip_first_space=True),
    )


def _check_special_tokens(blueprint: Blueprint, spec: Spec) -> None:
    if not blueprint.special:
        return
    uses = Counter(spec.vocabulary.spellings)
    for text in blueprint.special:
        if uses[text] > 1:
            raise MergescopeError(
                f"The special token {visible(text)} is spelled as an ordinary token is. Give it a name such as <|end|>."
            )
