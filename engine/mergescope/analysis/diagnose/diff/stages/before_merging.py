"""How two levelled tokenizers differ before the merge stage."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.splitting import lacks_pre
from mergescope.analysis.diagnose.diff.settings import described
from mergescope.analysis.diagnose.diff.stages.equal_terms import Side
from mergescope.analysis.diagnose.diff.stages.text_stages import Front
from mergescope.analysis.diagnose.diff.suspects import Suspect, any_texts
from mergescope.analysis.diagnose.search import Test, disagreement, giving
from mergescope.formats.stored import (
    stored_pre,
)
from mergescope.patterns import distinguishing_text
from mergescope.report.prose import listed, quoted
from mergescope.spec import AddedToken, Split

_FLAGS = {
    "lstrip": "swallows the whitespace before {}",
    "rstrip": "swallows the whitespace after {}",
    "single_word": "matches {} only as a whole word",
    "normalized": "looks for {} only after normalizing",
}
_FRAMES = ("{}", " {}", "{} ", "{}\n", "a{}", "{}a", "a {} a")
_MOST_TOKENS = 500


def special_suspects(a: Side, b: Side) -> Iterator[Suspect]:
    tokens_a, tokens_b = ({token.text: token for token in side.spec.special.tokens} for side in (a, b))
    if moved := [token for text, token in tokens_a.items() if tokens_b.get(text, token).id != token.id]:
        first = min(moved, key=lambda token: len(token.text))
        cause = f"{quoted(first.text)} is {first.id} in A and {tokens_b[first.text].id} in B"
        others = f", and {len(moved) - 1:,} more of the added tokens moved" * (len(moved) > 1)
        yield Suspect(
            "special", cause + others, [_texts([first]), _texts(moved)], giving(a.tokenizer, [t.id for t in moved])
        )
    for side, own, other, theirs in (a, tokens_a, b, tokens_b), (b, tokens_b, a, tokens_a):
        extra = [token for text, token in own.items() if text not in theirs]
        contents = other.spec.vocabulary.contents
        plain = [token for token in extra if token.id < len(contents) and contents[token.id] == token.text]
        absent = list({*extra} - {*plain})
        for tokens, fault in (plain, "does not mark {} as special"), (absent, "has no added token {}"):
            if tokens:
                cause = f"{other.name} {fault.format(_names(tokens))}"
                yield Suspect("special", cause, [_texts(tokens)], _without(side, tokens))
        for flag, effect in _FLAGS.items():
            if tokens := [t for text, t in own.items() if getattr(t, flag) and not getattr(theirs.get(text, t), flag)]:
                cause = f"{side.name} {effect.format(_names(tokens))}, and {other.name} does not"
                chosen = set(tokens)
                changed = [t._replace(**{flag: False}) if t in chosen else t for t in own.values()]  # type: ignore[arg-type]
                texts = _texts(tokens)
                if flag == "normalized":
                    texts += [form for text in texts for form in (text.upper(), *_look_alikes(text))]
                yield Suspect("special", cause, [texts], _with_tokens(side, changed), exhaustive=flag == "normalized")


def _names(tokens: Sequence[AddedToken]) -> str:
    return listed((quoted(token.text) for token in _shortest(tokens)[:3]), 3, len(tokens))


def _shortest(tokens: Sequence[AddedToken]) -> list[AddedToken]:
    return sorted(tokens, key=lambda token: (len(token.text), token.id))[:_MOST_TOKENS]


def _texts(tokens: Sequence[AddedToken]) -> list[str]:
    return [frame.format(text) for text in probes.valid_texts(t.text for t in _shortest(tokens)) for frame in _FRAMES]


def _look_alikes(text: str) -> list[str]:
    return [unicodedata.normalize("NFD", text), text.replace("<", "＜")]


def _with_tokens(side: Side, tokens: Sequence[AddedToken]) -> Test:
    return disagreement(
        side.tokenizer, side.tokenizer.replace(special=replace(side.spec.special, tokens=tuple(tokens)))
    )


def _without(side: Side, tokens: Sequence[AddedToken]) -> Test:
    dropped = set(tokens)
    return _with_tokens(side, [token for token in side.spec.special.tokens if token not in dropped])


def _changing(side: Side, front: Front) -> Test:
    return disagreement(side.tokenizer, front.on(side.tokenizer))


def front_suspects(a: Side, b: Side) -> Iterator[Suspect]:
    extra_a, extra_b = ([s for s in x.front.changes if s not in y.front.changes] for x, y in ((a, b), (b, a)))
    if bool(extra_a) != bool(extra_b):
        side, other = (a, b) if extra_a else (b, a)
        for step in extra_a or extra_b:
            without = side.front._replace(changes=tuple(s for s in side.front.changes if s != step))
            cause = f"{side.name} {described(step)}, and {other.name} does not"
            yield Suspect("normalize", cause, _to_normalize(side), _changing(side, without))
    elif a.front.changes != b.front.changes:
        test = _changing(a, a.front._replace(changes=b.front.changes))
        yield Suspect("normalize", "A and B normalize text differently", _to_normalize(a), test)

    if a.front.squeezes != b.front.squeezes:
        side, other = (a, b) if a.front.squeezes else (b, a)
        cause = f"{side.name} trims spaces and collapses runs of them, and {other.name} does not"
        yield Suspect("normalize", cause, any_texts(a.tokenizer), _changing(side, side.front._replace(squeezes=False)))
    if a.front.escapes != b.front.escapes and a.spec.about.scheme == b.spec.about.scheme:
        side, other = (a, b) if a.front.escapes else (b, a)
        cause = f"{side.name} turns spaces into `▁`, and {other.name} does not"
        yield Suspect("normalize", cause, [["a a"]], _changing(side, side.front._replace(escapes=False)))
    yield from _dummy_space(a, b)
    if a.front.cuts != b.front.cuts:
        test = _changing(a, a.front._replace(cuts=b.front.cuts))
        texts = any_texts(a.tokenizer, [*probes.ORDINARY, *probes.short_texts(), *_cut_differently(a, b)])
        yield Suspect("split", _split_cause(a, b), texts, test, retold=partial(_split_cause, a, b))


def _to_normalize(side: Side) -> Iterator[Sequence[str]]:
    yield probes.short_texts()
    yield probes.characters()
    yield from probes.token_texts(side.spec.vocabulary.contents)


def _dummy_space(a: Side, b: Side) -> Iterator[Suspect]:
    for side, other in (a, b), (b, a):
        own, theirs = side.front.dummy, other.front.dummy
        if own and not theirs:
            cause = f"{side.name} puts a space before the text, and {other.name} does not"
            test = _changing(side, side.front._replace(dummy=None))
            yield Suspect("normalize", cause, any_texts(side.tokenizer, ["a"]), test)
        if own and theirs and theirs.first_only and not own.first_only and side.spec.special.tokens:
            cause = f"{side.name} adds a space after each special token, and {other.name} does not"
            test = _changing(side, side.front._replace(dummy=replace(own, first_only=True)))
            yield Suspect("normalize", cause, [_texts(side.spec.special.tokens)], test)
        if own and theirs and theirs.unless == "present" and own.unless != "present":
            cause = f"{side.name} puts a space before text that already starts with one, and {other.name} does not"
            test = _changing(side, side.front._replace(dummy=replace(own, unless="present")))
            yield Suspect("normalize", cause, any_texts(side.tokenizer, [" a"]), test)


def _cut_differently(a: Side, b: Side) -> list[str]:
    pairs = [(x, y) for x, y in zip(a.front.cuts, b.front.cuts, strict=False) if x != y]
    texts = (distinguishing_text(x, y) for x, y in pairs if isinstance(x, Split) and isinstance(y, Split))
    return probes.in_contexts(filter(None, texts))


def _what_is_cut(text: str) -> str:
    for what, found in [
        ("digits", any(map(str.isnumeric, text))),
        ("whitespace", text.isspace()),
        ("punctuation", any(unicodedata.category(character)[0] in "PS" for character in text)),
        ("whitespace", any(map(str.isspace, text))),
    ]:
        if found:
            return what
    return "words"


def _split_cause(a: Side, b: Side, witness: str = "") -> str:
    what = _what_is_cut(witness) if witness else "text"
    for side in b, a:
        if lacks_pre(side.original):
            return f"{side.name} splits {what} differently because its `pre` is missing"
    names = [(side.name, pre) for side in (a, b) if (pre := stored_pre(side.spec))]
    reason = f"`pre` is {listed(f'{quoted(pre)} in {name}' for name, pre in names)}" if names else "the patterns differ"
    return f"A and B split {what} differently because {reason}"
