"""What a training run is told to do: the chunks, the units, the end of a word, the tie rule and the layout of ids.

`SPLITS` holds the recipes that are named after a way of splitting, and `COURSES` those that give the result of one
course or program.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from mergescope.formats.families import GPT2_PATTERN, LLAMA3_PATTERN
from mergescope.formats.gguf import id_pairs
from mergescope.formats.spelling import ESCAPE_SPACES, METASPACE
from mergescope.spec import Pattern, Prepend, Split, Step

ModelName = Literal["bpe", "wordpiece", "unigram", "characters"]
TieRule = Literal["smallest-ids", "first-seen", "greatest"]
# With `characters+bytes`, the rarest characters are left to 256 byte tokens, as in SentencePiece.
Units = Literal["bytes", "characters", "characters+bytes"]

MODELS: dict[ModelName, str] = {"bpe": "BPE", "wordpiece": "WordPiece", "unigram": "Unigram"}
# Each completes the sentence "A tie goes to ...".
TIE_RULES: dict[TieRule, str] = {
    "smallest-ids": "the pair with the smallest ids",
    "first-seen": "the pair that comes first in the text as it now stands",
    "greatest": "the pair that sorts last, by its left part and then its right",
}


class EndOfWord(NamedTuple):
    """The mark on the end of every word. `low` starts as `l o w</w>` if it is attached, and else as `l o w </w>`."""

    text: str
    attached: bool


class Pruning(NamedTuple):
    """How Unigram gets from its seed vocabulary to the final one."""

    seed_size: int  # The most pieces to start from, single characters included.
    share_removed: float  # In each round.
    estimates: bool  # Each round estimates the probabilities anew by EM, and the last stops at the very size wanted.
    token_price: float = 0.0  # Added to the loss for each token of the text, so that shorter cuts are preferred.
    whole_words: bool = True  # If not, a word is a seed only where it is part of a longer one.


@dataclass(frozen=True)
class Recipe:
    """Everything about a training run but its text and its size. Change one with `dataclasses.replace`."""

    name: str
    title: str
    summary: str
    model: ModelName = "bpe"

    # The chunks. No token is learned across two of them.
    normalize: tuple[Step, ...] = ()
    split: tuple[Step, ...] = ()
    splits_when_encoding: bool = True

    units: Units = "bytes"
    end_of_word: EndOfWord | None = None

    tie_rule: TieRule = "smallest-ids"
    least_count: int = 1  # A rarer pair is never merged.
    prefers_frequent: bool = False  # For WordPiece: in a large text, only the commonest pairs compete by score.
    pruning: Pruning | None = None

    # The ids: the reserved tokens, any byte tokens, the units, the learned tokens, and the user's special tokens.
    reserved: tuple[bytes, ...] = ()
    special_first: bool = False  # The user's special tokens follow the reserved ones instead.
    gpt2_byte_order: bool = False  # The bytes are in the order of the characters that GPT-2 spells them with.
    stored_as: Literal["ranks", "id-pairs", "scores"] = "ranks"  # How a BPE tokenizer of this family holds its merges.
    whole_chunks: Literal["never", "always"] = "never"  # Changes no id, since merges reach every trained token.

    @property
    def makes_merges(self) -> bool:
        return self.model in ("bpe", "wordpiece")

    @property
    def takes_pattern(self) -> bool:
        """An end-of-word symbol of its own stands for whitespace, so there the words can be nothing else."""
        return self.end_of_word is None or self.end_of_word.attached

    @property
    def tie_sentence(self) -> str:
        return f"A tie goes to {TIE_RULES[self.tie_rule]}."


def _cut_at(pattern: str) -> tuple[Step, ...]:
    """Each match is a chunk, and so is the text between two matches."""
    return (Split(Pattern(pattern, "oniguruma")),)


def _only(pattern: str) -> tuple[Step, ...]:
    """Each match is a chunk, and the text between them is dropped."""
    return (Split(Pattern(pattern, "oniguruma"), "removed", invert=True),)


_MARK_SPACES = (Prepend(METASPACE), ESCAPE_SPACES)
# Whether this cuts depends only on the two neighbours, so no token spans a cut, and encoding needs no split at all.
_MARKED_WORDS = r"▁?[\p{L}\p{M}]+|▁?[^▁\p{L}\p{M}\p{N}]+|[\p{N}▁]"
_BERT_WORDS = (Split(Pattern(r"[^\s\p{P}$+<=>^`|~]+|[\p{P}$+<=>^`|~]", "oniguruma"), "removed", invert=True),)
_UNKNOWN = (b"<unk>",)
_END_OF_TEXT = (b"<|endoftext|>",)

_GPT2 = Recipe(
    "gpt2", "GPT-2", "Letters, digits and signs stay apart; a space joins what follows.", split=_cut_at(GPT2_PATTERN)
)
_SENTENCEPIECE = Recipe(
    "sentencepiece",
    "SentencePiece-style",
    "Merges characters, writes a space as ▁, and falls back to bytes for rare characters.",
    normalize=_MARK_SPACES,
    split=_cut_at(_MARKED_WORDS),
    splits_when_encoding=False,
    units="characters+bytes",
    reserved=(b"<unk>", b"<s>", b"</s>"),
    stored_as="scores",
)
_WORDPIECE = Recipe(
    "wordpiece",
    "BERT-style",
    "Splits at spaces and punctuation, and keeps case. In a large text, only the most frequent pairs compete.",
    "wordpiece",
    split=_BERT_WORDS,
    units="characters",
    tie_rule="first-seen",
    prefers_frequent=True,
    reserved=(b"[PAD]", b"[UNK]", b"[CLS]", b"[SEP]", b"[MASK]"),
)
_UNIGRAM = replace(
    _SENTENCEPIECE,
    name="unigram",
    summary="Starts from the repeated substrings. Each round estimates their probabilities, and removes a quarter.",
    model="unigram",
    split=_cut_at(r"▁?[\p{L}\p{M}]+|▁?[^▁\p{L}\p{M}]+|▁+(?![^▁])"),
    pruning=Pruning(seed_size=1_000_000, share_removed=0.25, estimates=True, token_price=5.0),
)

_SPLITS = (
    _GPT2,
    Recipe(
        "llama3",
        "Llama 3",
        "As GPT-2, but at most three digits in a chunk.",
        split=_cut_at(LLAMA3_PATTERN),
        whole_chunks="always",
    ),
    Recipe(
        "id-pair",
        "Id-pair byte classes",
        "Runs of letters, spaces or signs, told apart by their bytes; digits stand alone.",
        split=(Split(Pattern(id_pairs.PATTERN)),),
        reserved=(b"<unk>", b"<|endoftext|>", b"<|user|>", b"<|assistant|>"),
        stored_as="id-pairs",
    ),
    _SENTENCEPIECE,
    Recipe("none", "No splitting", "Any two neighbours may merge, so tokens grow across words."),
    Recipe(
        "characters",
        "Characters only",
        "One token for each character of the text, and no merges.",
        "characters",
        split=_cut_at(r"[\s\S]"),
        splits_when_encoding=False,
        units="characters",
        reserved=(b"<pad>", b"<s>", b"</s>", b"<unk>"),
    ),
)

_COURSES = (
    Recipe(
        "cs336",
        "Stanford CS336",
        "Bytes, split by GPT-2's pattern, with the special tokens cut out first.",
        split=_GPT2.split,
        tie_rule="greatest",
        reserved=_END_OF_TEXT,
        special_first=True,
    ),
    Recipe("minbpe-basic", "minbpe, basic", "Bytes, with no split.", tie_rule="first-seen"),
    Recipe(
        "minbpe-regex",
        "minbpe, regex",
        "Bytes, split by GPT-4's pattern.",
        split=_cut_at(LLAMA3_PATTERN),  # It cuts exactly as minbpe's spelling of GPT-4's pattern does.
        tie_rule="first-seen",
    ),
    Recipe(
        "subword-nmt",
        "subword-nmt",
        "The characters of each word, the last with </w> attached. A pair must occur twice.",
        split=_only(r"[^ \r\n]+"),
        units="characters",
        end_of_word=EndOfWord("</w>", attached=True),
        tie_rule="greatest",
        least_count=2,
        reserved=_UNKNOWN,
    ),
    Recipe(
        "huggingface",
        "Hugging Face tokenizers",
        "Bytes, split by GPT-2's pattern, and numbered in the order of GPT-2's alphabet.",
        split=_GPT2.split,
        special_first=True,
        gpt2_byte_order=True,
    ),
    Recipe(
        "textbook",
        "Textbook",
        "The characters of each word, then an end-of-word symbol of its own.",
        split=_only(r"\S+"),
        units="characters",
        end_of_word=EndOfWord("</w>", attached=False),
        tie_rule="first-seen",
        reserved=_UNKNOWN,
    ),
    Recipe(
        "hf-course-bpe",
        "Hugging Face course",
        "Bytes, split by GPT-2's pattern.",
        split=_GPT2.split,
        tie_rule="first-seen",
        reserved=_END_OF_TEXT,
        special_first=True,
        gpt2_byte_order=True,
    ),
    replace(
        _WORDPIECE,
        name="hf-course-wordpiece",
        title="Hugging Face course",
        summary="Splits at spaces and punctuation. The score alone decides, however rare the pair.",
        prefers_frequent=False,
    ),
    Recipe(
        "hf-course-unigram",
        "Hugging Face course",
        "Starts from 300 substrings, with probabilities from their counts. Each round removes a tenth.",
        "unigram",
        normalize=_MARK_SPACES,
        split=_cut_at(r"▁[^▁]*"),
        units="characters",
        pruning=Pruning(seed_size=300, share_removed=0.1, estimates=False),
        reserved=_UNKNOWN,
    ),
    Recipe(
        "hf-course-unigram-words",
        "Hugging Face course, by hand",
        "Bare words. It starts from their strict substrings, with probabilities from their counts.",
        "unigram",
        split=_only(r"\S+"),
        units="characters",
        pruning=Pruning(seed_size=300, share_removed=0.1, estimates=False, whole_words=False),
        reserved=_UNKNOWN,
    ),
)

SPLITS = {recipe.name: recipe for recipe in _SPLITS}
COURSES = {recipe.name: recipe for recipe in _COURSES}
RECIPES = {**SPLITS, "wordpiece": _WORDPIECE, "unigram": _UNIGRAM, **COURSES}
