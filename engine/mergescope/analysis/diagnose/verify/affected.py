"""What can be said about failures that no known mistake accounts for."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import regex

from mergescope.analysis.diagnose.mistakes.departure import Departure, departure
from mergescope.analysis.diagnose.mistakes.evidence import character_names, token_names
from mergescope.analysis.diagnose.mistakes.variant import Stage
from mergescope.analysis.diagnose.verify.differences import Differences
from mergescope.analysis.inputs import as_text
from mergescope.analysis.vocabulary import ranks
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed

_MOST_LISTED = 100
_SHORT_BYTES = 8
_LONG_BYTES = 16
_CLASSES = {
    "whitespace": r"\s",
    "digits": r"\p{N}",
    "capital letters": r"\p{Lu}",
    "combining marks": r"\p{M}",
    "control or format characters": r"[\p{Cc}\p{Cf}]",
    "Chinese characters": r"\p{Han}",
    "letters": r"[^\P{L}\p{Lu}\p{Han}]",
    "punctuation": r"\p{P}",
    "symbols": r"\p{S}",
}


@dataclass(frozen=True)
class Affected:
    """The lists are cut short, and the sentences give the full counts."""

    stages: list[Stage]
    characters: list[str]  # Went wrong every time that they were sent.
    tokens: list[int]  # The reference built them, and the target never did.
    ranks: tuple[int, int] | None  # The lowest and highest rank among those tokens' merges.
    shortest_bytes: int  # Of the failing texts that were found.
    sentences: list[str]


def locate(tokenizer: Tokenizer, texts: list[str], differences: Differences) -> list[Departure]:
    """Where each of some answers goes wrong, with what the other answers add to that."""
    traces = {text: tokenizer.trace(text) for text in texts}
    places = {text: departure(tokenizer, trace, differences.answers[text]) for text, trace in traces.items()}
    cuts = {text: found.unmerged for text, found in places.items() if found.unmerged}
    # No order of merging makes a token that crosses the end of a chunk, or stops while a pair is left.
    split_is_wrong = (
        any(found.stage == "split" for found in places.values())
        or any(_leaves_a_merge_undone(tokenizer, text, *cut[:2], differences) for text, cut in cuts.items())
        or any(_never_joins_such_characters(tokenizer, *cut, differences) for cut in cuts.values())
    )
    if split_is_wrong:
        places |= {text: departure(tokenizer, traces[text], differences.answers[text], "split") for text in cuts}
    return list(places.values())


def _never_joins_such_characters(
    tokenizer: Tokenizer, left: bytes, right: bytes, joined: int | None, differences: Differences
) -> bool:
    """Whether the target keeps all such pairs of characters apart, as a pattern does and a lost merge does not."""
    meeting = (_class_of(as_text(left)[-1]), _class_of(as_text(right)[0]))
    if None in meeting or not tokenizer.spec.split or (joined is not None and differences.given[joined]):
        return False
    last = as_text(left)[-1]
    first = as_text(right)[0]
    classes = [_same_kind_as(character) for character in (last, first)]
    borders = [classes[0] + classes[1]]
    if last != first and "letters" not in meeting:
        borders.append(f"{regex.escape(last)}(?!{regex.escape(last)}){classes[1]}")
        borders.append(f"(?!{regex.escape(first)}){classes[0]}{regex.escape(first)}")
    built = _spelled_apart(tokenizer, differences.given)
    lost = _spelled_apart(tokenizer, differences.never_built)
    return any(not regex.search(border, built) and len(set(regex.findall(border, lost))) > 1 for border in borders)


def _leaves_a_merge_undone(
    tokenizer: Tokenizer, text: str, left: bytes, right: bytes, differences: Differences
) -> bool:
    """Whether the target's two tokens at this cut are a pair that it merges elsewhere."""
    if len(text.encode()) > _SHORT_BYTES:
        return False  # In a long chunk, a limit on merging could do the same.
    merges = tokenizer.merges()
    for first, second in pairwise(differences.answers[text]):
        if tokenizer.token_bytes(first).endswith(left) and tokenizer.token_bytes(second).startswith(right):
            results = merges[(merges[:, 0] == first) & (merges[:, 1] == second), 2].tolist()
            if any(differences.given[result] for result in results):
                return True
    return False


def _same_kind_as(character: str) -> str:
    side = "=" if character.isascii() else "!"
    return rf"(?{side}[\x00-\x7f]){_CLASSES[_class_of(character) or '']}"


def _spelled_apart(tokenizer: Tokenizer, ids: Iterable[int]) -> str:
    """The tokens' texts, with a stray byte between them that no class holds."""
    contents = tokenizer.spec.vocabulary.contents.take([i for i in ids if 0 <= i < tokenizer.vocab_size])
    return as_text(b"\xff".join(contents))


def _class_of(character: str) -> str | None:
    if "\udc80" <= character <= "\udcff":
        return None
    return next((name for name, pattern in _CLASSES.items() if regex.match(pattern, character)), None)


def affected(tokenizer: Tokenizer, differences: Differences, stages: list[Stage], shortest: str) -> Affected:
    """`stages` has the stage of each shrunk failure."""
    tokens = [i for i in differences.never_built if 0 <= i < tokenizer.vocab_size and not differences.given[i]]
    rank_of = ranks(tokenizer)
    lost_ranks = [] if rank_of is None else [rank for rank in rank_of[tokens].tolist() if rank >= 0]
    rank_range = (min(lost_ranks), max(lost_ranks)) if lost_ranks else None
    size = len(shortest.encode())
    # When much goes wrong, some rare characters are always caught up in it by chance.
    characters = differences.characters
    suspicious = set(characters)
    with_one = sum(not suspicious.isdisjoint(text[span.start : span.stop]) for text, span in differences.spans)
    if 2 * with_one < len(differences.spans):
        characters = []

    sentences = [f"{len(differences.expected):,} of the {counted(len(differences.answers), 'answer')} are wrong."]
    if size > _LONG_BYTES:
        sentences.append(f"The shortest failing text that was found has {size:,} bytes, so length may matter.")
    elif characters:
        sentences.append(_about_characters(characters))
    sentences += _about_places(differences)
    if tokens and size <= _LONG_BYTES:
        sentences.append(_about_tokens(tokenizer, tokens, rank_range))
    by_count = [stage for stage, _ in Counter(stages).most_common()]
    return Affected(by_count, characters[:_MOST_LISTED], tokens[:_MOST_LISTED], rank_range, size, sentences)


def _about_characters(characters: list[str]) -> str:
    sentence = f"{counted(len(characters), 'character')} went wrong every time: {character_names(characters)}."
    if len(characters) < 3:
        return sentence
    traits = [f"lie between U+{ord(characters[0]):04X} and U+{ord(characters[-1]):04X}"]
    categories = sorted({unicodedata.category(each) for each in characters})
    if len(categories) <= 3:
        traits.append(f"are in Unicode's category {' or '.join(categories)}")
    if len(widths := {len(each.encode()) for each in characters}) == 1:
        traits.append(f"take {counted(widths.pop(), 'byte')} in UTF-8")
    return f"{sentence} They all {listed(traits)}."


def _about_places(differences: Differences) -> Iterator[str]:
    parts = {text[span.start : span.stop] for text, span in differences.spans}
    if len(parts) < 5:
        return
    for name, pattern in _CLASSES.items():
        if name != "letters" and all(map(regex.compile(pattern).search, parts)):
            yield f"Each of the {len(parts):,} different places that went wrong holds {name}."
    if not any(part.isascii() for part in parts):
        yield "No place that went wrong is plain ASCII."


def _about_tokens(tokenizer: Tokenizer, tokens: list[int], rank_range: tuple[int, int] | None) -> str:
    names = token_names(tokenizer, tokens)
    sentence = f"It never built {counted(len(tokens), 'token')} that the reference did: {names}."
    if len(tokens) == 1:
        return sentence + (f" Its merge has rank {rank_range[0]:,}." if rank_range else "")
    lengths = tokenizer.spec.vocabulary.contents.lengths[tokens]
    sizes = f"{lengths.min()} to {lengths.max()}" if lengths.min() < lengths.max() else lengths.min()
    traits = [f"ids from {tokens[0]:,} to {tokens[-1]:,}", f"{sizes} bytes"]
    if rank_range:
        traits.append(f"merges of rank {rank_range[0]:,} to {rank_range[1]:,}")
    return f"{sentence} They have {listed(traits)}."
