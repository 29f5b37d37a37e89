"""How two sides differ in their added tokens."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.differences import Difference, and_more
from mergescope.analysis.diagnose.diff.stages.sides import Side, sorted_stages
from mergescope.analysis.diagnose.search import Test, disagreement, giving
from mergescope.report.prose import listed, quoted
from mergescope.spec import AddedToken

_FLAG_EFFECTS = {
    "lstrip": "swallows the whitespace before {}",
    "rstrip": "swallows the whitespace after {}",
    "single_word": "matches {} only as a whole word",
    "normalized": "looks for {} only after normalizing",
}
_FRAMES = ("{}", " {}", "{} ", "{}\n", "\n{}", "a{}", "{}a", "a {} a")
_MOST_TOKENS = 500
_TO_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def special_differences(a: Side, b: Side) -> Iterator[Difference]:
    yield from _moved(a, b)
    for side, other in (a, b), (b, a):
        yield from _unshared(side, other)
        yield from _flags(side, other)


def second_pass_differences(a: Side, b: Side) -> Iterator[Difference]:
    """Tokens with `normalized` are looked for between the normalizer and the pre-tokenizer.

    So for them, it matters in which of the two a step stands. The comparable form hides that, and the originals do not.
    """
    theirs = _by_text(b)
    shared = [token for token in a.spec.special.tokens if token.normalized and theirs.get(token.text) == token]
    specs = a.original.spec, b.original.spec
    if shared and sorted_stages(specs[0].normalize, *specs) != sorted_stages(specs[1].normalize, *specs):
        cause = f"A and B look for {_names(shared)} after different steps"
        yield Difference("special", cause, [_texts_to_normalize(shared)], disagreement(a.original, b.original))


def texts_around(tokens: Sequence[AddedToken]) -> list[str]:
    """The shortest of these tokens, alone and beside letters and whitespace."""
    texts = probes.valid_texts(token.text for token in _shortest(tokens))
    return [frame.format(text) for text in texts for frame in _FRAMES]


def _by_text(side: Side) -> dict[bytes, AddedToken]:
    return {token.text: token for token in side.spec.special.tokens}


def _moved(a: Side, b: Side) -> Iterator[Difference]:
    theirs = _by_text(b)
    moved = [token for text, token in _by_text(a).items() if theirs.get(text, token).id != token.id]
    if moved:
        first = min(moved, key=lambda token: len(token.text))
        others = and_more(len(moved), ", and {:,} more of the added tokens moved")
        cause = f"{quoted(first.text)} is {first.id} in A and {theirs[first.text].id} in B{others}"
        batches = [texts_around([first]), texts_around(moved)]
        yield Difference("special", cause, batches, giving(a.tokenizer, [token.id for token in moved]))


def _unshared(side: Side, other: Side) -> Iterator[Difference]:
    theirs = _by_text(other)
    contents = other.spec.vocabulary.contents
    ordinary_there: list[AddedToken] = []
    absent_there: list[AddedToken] = []
    for text, token in _by_text(side).items():
        if text not in theirs:
            has_token = token.id < len(contents) and contents[token.id] == text
            (ordinary_there if has_token else absent_there).append(token)
    unmarked = "does not mark {} as " + ("special" if all(token.special for token in ordinary_there) else "added")
    for tokens, fault in (ordinary_there, unmarked), (absent_there, "has no added token {}"):
        if tokens:
            dropped = set(tokens)
            rest = [token for token in side.spec.special.tokens if token not in dropped]
            cause = f"{other.name} {fault.format(_names(tokens))}"
            yield Difference("special", cause, [texts_around(tokens)], _changed_by(side, rest))


def _flags(side: Side, other: Side) -> Iterator[Difference]:
    own = _by_text(side)
    theirs = _by_text(other)
    for flag, effect in _FLAG_EFFECTS.items():
        tokens = [
            each for each in own.values() if getattr(each, flag) and not getattr(theirs.get(each.text, each), flag)
        ]
        if tokens:
            cleared = own | {token.text: token._replace(**{flag: False}) for token in tokens}  # type: ignore[arg-type]
            texts = _texts_to_normalize(tokens) if flag == "normalized" else texts_around(tokens)
            cause = f"{side.name} {effect.format(_names(tokens))} (`{flag}`), and {other.name} does not"
            yield Difference("special", cause, [texts], _changed_by(side, list(cleared.values())))


def _names(tokens: Sequence[AddedToken]) -> str:
    return listed((quoted(token.text) for token in _shortest(tokens)[:3]), 3, len(tokens))


def _shortest(tokens: Sequence[AddedToken]) -> list[AddedToken]:
    return sorted(tokens, key=lambda token: (len(token.text), token.id))[:_MOST_TOKENS]


def _texts_to_normalize(tokens: Sequence[AddedToken]) -> list[str]:
    """The tokens in context, and the look-alikes that a normalizer may turn into them."""
    texts = []
    for text in texts_around(tokens):
        wide = text[0].translate(_TO_FULL_WIDTH) + text[1:]
        texts += [text, text.upper(), unicodedata.normalize("NFD", text), wide, text.replace(" ", "▁")]
    return texts


def _changed_by(side: Side, tokens: Sequence[AddedToken]) -> Test:
    """Tells which texts get other ids when the side has these added tokens in place of its own."""
    changed = side.tokenizer.replace(special=replace(side.spec.special, tokens=tuple(tokens)))
    return disagreement(side.tokenizer, changed)
