"""The ways of splitting that a tokenizer can be trained for, each with the layout of ids that its family uses."""

from typing import Literal, NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats.families import GPT2_PATTERN, LLAMA3_PATTERN
from mergescope.formats.gguf import id_pairs
from mergescope.formats.spelling import METASPACE
from mergescope.spec import Pattern, Prepend, Replace, Split, Step

# Whether this cuts depends only on the two neighbours, so no token spans a cut, and encoding needs no split at all.
_WORDS = r"▁?[\p{L}\p{M}]+|▁?[^▁\p{L}\p{M}\p{N}]+|[\p{N}▁]"


class Rule(NamedTuple):
    name: str
    title: str
    summary: str
    scheme: Literal["ranks", "id-pairs", "scores", "characters"]
    split: tuple[Step, ...] = ()  # For `scores` and `characters`, only training splits.
    normalize: tuple[Step, ...] = ()
    reserved: tuple[bytes, ...] = ()  # The special tokens that come first.
    whole_chunks: Literal["never", "always"] = "never"  # Changes no id, since merges reach every trained token.


def _cut(source: str) -> tuple[Step, ...]:
    return (Split(Pattern(source, "oniguruma")),)


RULES = {
    rule.name: rule
    for rule in (
        Rule(
            "gpt2",
            "GPT-2",
            "Letters, digits and signs stay apart; a space joins what follows.",
            "ranks",
            _cut(GPT2_PATTERN),
        ),
        Rule(
            "llama3",
            "Llama 3",
            "As GPT-2, but at most three digits in a chunk.",
            "ranks",
            _cut(LLAMA3_PATTERN),
            whole_chunks="always",
        ),
        Rule(
            "id-pair",
            "Id-pair byte classes",
            "Runs of letters, spaces or signs, told apart by their bytes; digits stand alone.",
            "id-pairs",
            (Split(Pattern(id_pairs.PATTERN)),),
            reserved=(b"<unk>", b"<|endoftext|>", b"<|user|>", b"<|assistant|>"),
        ),
        Rule(
            "sentencepiece",
            "SentencePiece-style",
            "Merges characters, writes a space as ▁, and falls back to bytes for rare characters.",
            "scores",
            _cut(_WORDS),
            (Prepend(METASPACE), Replace(Pattern(" ", "literal"), METASPACE)),
            (b"<unk>", b"<s>", b"</s>"),
        ),
        Rule("none", "No splitting", "Any two neighbours may merge, so tokens grow across words.", "ranks"),
        Rule(
            "characters",
            "Characters only",
            "One token for each character of the text, and no merges.",
            "characters",
            _cut(r"[\s\S]"),
            reserved=(b"<pad>", b"<s>", b"</s>", b"<unk>"),
        ),
    )
}


def rule_named(name: str) -> Rule:
    """`GPT-2` and `gpt2` are one name."""
    for rule in RULES.values():
        if _folded(rule.name) == _folded(str(name)):
            return rule
    raise MergescopeError(f"There is no split rule called {name!r}. Choose one of {', '.join(RULES)}.")


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
