"""How two sides differ in normalizing and splitting. Each field of `TextStages` that differs gives a difference."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.differences import Difference, any_texts
from mergescope.analysis.diagnose.diff.settings import described
from mergescope.analysis.diagnose.diff.stages.idioms import common_form
from mergescope.analysis.diagnose.diff.stages.sides import Side, same_cuts
from mergescope.analysis.diagnose.diff.stages.special import texts_around
from mergescope.analysis.diagnose.diff.stages.text_stages import TextStages
from mergescope.analysis.diagnose.mistakes.splitting import PATTERN_FAMILIES
from mergescope.analysis.diagnose.search import Test, disagreement
from mergescope.analysis.inputs import as_text
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.stored import lacks_pre, stored_pre
from mergescope.patterns import distinguishing_text
from mergescope.report.prose import listed, quoted
from mergescope.spec import ByteAlphabet, Pattern, Prepend, PythonRewrite, Replace, Split, UnicodeForm

_NO_SPLIT = Split(Pattern(r"[^\s\S]"))


def text_differences(a: Side, b: Side) -> Iterator[Difference]:
    yield from _rewrites(a, b)
    for side, other in (a, b), (b, a):
        yield from _spaces(side, other)
    if a.stages.dummy != b.stages.dummy:
        yield from list(_dummy_space(a, b)) + list(_dummy_space(b, a)) or [_other_dummy_space(a, b)]
    if a.stages.cuts != b.stages.cuts:
        matters = _changed_by(a, a.stages._replace(cuts=b.stages.cuts))
        batches = any_texts(a.tokenizer, [*probes.ORDINARY, *probes.short_texts(), *_cut_differently(a, b)])
        yield Difference("split", _split_cause(a, b), batches, matters, cause_for=partial(_split_cause, a, b))


def _changed_by(side: Side, stages: TextStages) -> Test:
    """Tells which texts get other ids when the side has these stages in place of its own."""
    return disagreement(side.tokenizer, stages.applied_to(side.tokenizer))


def _rewrites(a: Side, b: Side) -> Iterator[Difference]:
    if a.stages.rewrites == b.stages.rewrites:
        return
    for side, other in (a, b), (b, a):
        own = side.stages.rewrites
        extra = [step for step in own if step not in other.stages.rewrites]
        if tuple(step for step in own if step not in extra) == other.stages.rewrites:
            # One side has all the other's steps and some more, so each of those can be named.
            # A text is credited to the first step that it shows, and NFD is only there to serve a later one.
            for step in sorted(extra, key=lambda step: isinstance(step, UnicodeForm)):
                without = side.stages._replace(rewrites=tuple(each for each in own if each != step))
                cause = f"{side.name} {described(step)}, and {other.name} does not"
                if other.stages.squeezes and isinstance(step, Replace) and step.pattern.source == " {2,}":
                    cause = f"{side.name} collapses runs of spaces, and {other.name} trims them too"
                yield Difference("normalize", cause, _texts_to_rewrite(side, other), _changed_by(side, without))
            return
    matters = _changed_by(a, a.stages._replace(rewrites=b.stages.rewrites))
    cause = "A and B normalize text differently"
    yield Difference("normalize", cause, _texts_to_rewrite(a, b), matters, cause_for=partial(_rewrite_cause, a, b))


def _rewrite_cause(a: Side, b: Side, witness: str) -> str:
    first, second = (_rewritten(side, witness) for side in (a, b))
    cause = f"A normalizes {quoted(witness)} to {first}, and B to {second}"
    only_a, only_b = (
        [step for step in x.stages.rewrites if step not in y.stages.rewrites] for x, y in ((a, b), (b, a))
    )
    if len(only_a) == len(only_b) == 1:
        cause += f", since A {described(only_a[0])} where B {described(only_b[0])}"
    return cause


def _rewritten(side: Side, text: str) -> str:
    """With its code points, since two normal forms often look alike."""
    rewriting = TextStages(side.stages.rewrites).applied_to(side.tokenizer)
    result = as_text(b"".join(rewriting.trace(text).normalized.texts))
    if result.isascii():
        return quoted(result)
    return f"{quoted(result)} ({' '.join(f'U+{ord(character):04X}' for character in result[:4])})"


def _texts_to_rewrite(side: Side, other: Side) -> Iterator[Sequence[str]]:
    steps = (*side.stages.rewrites, *other.stages.rewrites)
    yield [*probes.short_texts(), *(step.example for step in steps if isinstance(step, PythonRewrite))]
    patterns = [step.pattern for step in steps if isinstance(step, Replace)]
    matches = (distinguishing_text(Split(pattern, "removed"), _NO_SPLIT) for pattern in patterns)
    yield probes.in_contexts(filter(None, matches))
    yield probes.characters()
    yield from probes.token_texts(side.spec.vocabulary.contents)


def _spaces(side: Side, other: Side) -> Iterator[Difference]:
    """What the side does to spaces and the other does not."""
    if side.stages.squeezes and not other.stages.squeezes:
        cause = f"{side.name} trims spaces and collapses runs of them, and {other.name} does not"
        matters = _changed_by(side, side.stages._replace(squeezes=False))
        yield Difference("normalize", cause, any_texts(side.tokenizer), matters)
    if side.stages.escapes and not other.stages.escapes:
        cause = f"{side.name} turns spaces into `▁`, and {other.name} does not"
        yield Difference("normalize", cause, [["a a"]], _changed_by(side, side.stages._replace(escapes=False)))


def _dummy_space(side: Side, other: Side) -> Iterator[Difference]:
    """The places in which the side adds a dummy space and the other does not."""
    own = side.stages.dummy
    theirs = other.stages.dummy
    if not own:
        return
    if not theirs:
        cause = f"{side.name} puts a space before the text, and {other.name} does not"
        if any(isinstance(step, Prepend) for step in other.stages.cuts):
            cause = f"{side.name} adds the dummy space before it splits the text, and {other.name} does so after"
        matters = _changed_by(side, side.stages._replace(dummy=None))
        yield Difference("normalize", cause, any_texts(side.tokenizer, ["a"]), matters)
        return
    if theirs.first_only and not own.first_only and side.spec.special.tokens:
        cause = f"{side.name} adds a space after each special token, and {other.name} does not"
        matters = _changed_by(side, side.stages._replace(dummy=replace(own, first_only=True)))
        yield Difference("normalize", cause, [texts_around(side.spec.special.tokens)], matters)
    if theirs.unless == "present" and own.unless != "present":
        cause = f"{side.name} puts a space before text that already starts with one, and {other.name} does not"
        matters = _changed_by(side, side.stages._replace(dummy=replace(own, unless="present")))
        yield Difference("normalize", cause, any_texts(side.tokenizer, [" a"]), matters)


def _other_dummy_space(a: Side, b: Side) -> Difference:
    """Both add a dummy space, and none of the usual differences between two of them applies."""
    assert a.stages.dummy and b.stages.dummy
    # With no added token and no normalizer, the first piece of a text is the only one, and starts where the text does.
    single_piece = not a.spec.special.tokens and not a.stages.rewrites
    harmless = single_piece and replace(a.stages.dummy, first_only=b.stages.dummy.first_only) == b.stages.dummy
    matters = _changed_by(a, a.stages._replace(dummy=b.stages.dummy))
    batches = [["a", " a", *probes.short_texts()]]
    return Difference("normalize", "A and B add the dummy space differently", batches, matters, exhaustive=harmless)


def _cut_differently(a: Side, b: Side) -> list[str]:
    texts = [
        distinguishing_text(own, theirs)
        for own, theirs in zip(a.stages.cuts, b.stages.cuts, strict=False)
        if isinstance(own, Split) and isinstance(theirs, Split)
    ]
    return probes.in_contexts(filter(None, texts))


def _what_is_cut(text: str) -> str:
    if any(map(str.isnumeric, text)):
        return "digits"
    if any(unicodedata.category(character)[0] in "PS" for character in text):
        return "punctuation"
    return "whitespace" if any(map(str.isspace, text)) else "words"


def _split_cause(a: Side, b: Side, witness: str = "") -> str:
    what = _what_is_cut(witness) if witness else "text"
    for side in b, a:
        if lacks_pre(side.original.spec):
            return f"{side.name} splits {what} differently because its `pre` is missing"
    named = [f"{quoted(pre)} in {side.name}" for side in (a, b) if (pre := stored_pre(side.spec))]
    for side in a, b:
        if named and not stored_pre(side.spec) and (family := _family(side)):
            return f"A and B split {what} differently: {side.name} has the pattern of {family}, and `pre` is {named[0]}"
    if named:
        return f"A and B split {what} differently because `pre` is {listed(named)}"
    example = f": {quoted(witness)} gives {_chunks(a, witness)} in A, but {_chunks(b, witness)} in B" if witness else ""
    return f"A and B split text differently because {_split_reason(a, b)}{example}"


def _split_reason(a: Side, b: Side) -> str:
    for side, other in (a, b), (b, a):
        own = side.stages.cuts
        theirs = other.stages.cuts
        if ByteAlphabet() in own[:-1] and ByteAlphabet() not in theirs[:-1]:
            return f"{side.name} splits again after its byte-level step, where bytes are letters such as `Ġ` and `²`"
        extra = [step for step in own if step not in theirs]
        if len(extra) == 1 and all(step in own for step in theirs):
            return f"only {side.name} {described(extra[0])}"
    if set(a.stages.cuts) == set(b.stages.cuts):
        return "their steps come in another order"
    families = _family(a), _family(b)
    if families[0] == families[1]:
        return "the patterns differ"
    first, second = (f"the pattern of {family}" if family else "another pattern" for family in families)
    return f"A has {first} and B has {second}"


def _family(side: Side) -> str | None:
    """The well-known model whose pattern is the side's only one."""
    own = [common_form(step, ascii_case=True) for step in side.stages.cuts]
    for name, family in PATTERN_FAMILIES.items():
        if same_cuts(own, [common_form(step, ascii_case=True) for step in PRE[name].split]):
            return family
    return None


def _chunks(side: Side, text: str) -> str:
    chunks = side.original.trace(text, by_word=False).chunks.texts
    return " ".join(map(quoted, chunks)) or "no chunk"
