"""Ways in which runtimes differ whatever their files say, on text that people seldom write."""

from collections.abc import Iterator, Sequence

import numpy as np

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.differences import Difference, Stage
from mergescope.analysis.diagnose.diff.stages.sides import Side, match_alike
from mergescope.analysis.diagnose.search import Mask, Test, Texts, disagreement, negated
from mergescope.analysis.inputs import ids_of
from mergescope.report.prose import quoted
from mergescope.spec import LLAMA_CPP_RUNTIMES, TOKENIZERS_RUNTIMES, Runtime, Unigram

_NEW_CHARACTERS = "\u1c89\ua7cb\U00010d50\U00010d40\U000105c0\U00016d43\U000323b0\u088f\u1df6\U0001f16c\U00011de0"
_CONTROLS = [chr(code) for code in (*range(1, 9), *range(0x0B, 0x20), 0x7F, 0x85, 0x1680, 0x2028, 0x200B, 0xFEFF)]

# Each has its stage, the runtimes that have it (none if any two may differ so), its cause, and texts to try.
_QUIRKS: tuple[tuple[Stage, tuple[Runtime, ...], str, Sequence[str]], ...] = (
    ("normalize", ("llama2.c",), "llama2.c does not take a typed `▁` for a space", ["▁", "a▁"]),
    ("normalize", ("llama2.c",), "llama2.c stops reading at a NUL", ["\0", "a\0a"]),
    (
        "split",
        (),
        "the runtimes follow different versions of Unicode, so they class the newest characters differently",
        [frame.format(new) for new in _NEW_CHARACTERS for frame in ("{}'s", "{}.a", "{}(a", "{}123", "  {}", " {}")],
    ),
    (
        "split",
        LLAMA_CPP_RUNTIMES,
        "llama.cpp tells upper from lower case in ASCII only",
        [*(f"{start}'ſ{end}" for start in ("", "a") for end in ("t", "a", "e", "'s", "'t", ".a")), "éA", "aÉt", "оПр"],
    ),
    (
        "normalize",
        TOKENIZERS_RUNTIMES,
        "tokenizers applies a character map to whole graphemes, and so loses or keeps other accents",
        ["a\u0301\u0301", "e\u0302\u0301", " \u0301", "\t\u0301"],
    ),
    (
        "merge",
        (),
        "the runtimes drop or replace a control character at different points",
        [frame.format(code) for code in _CONTROLS for frame in ("{}", "a{}a", ".{}.", " {}.", "a{} ")],
    ),
)


def tied(a: Side, b: Side) -> Test:
    """Tells which texts two Unigrams cut into the same tokens, in whatever order."""

    def test(texts: Texts) -> Mask:
        if not (isinstance(a.spec.model, Unigram) and isinstance(b.spec.model, Unigram)):
            return np.zeros(len(texts), bool)
        first, second = ([sorted(ids_of(side.original, text) or ()) for text in texts] for side in (a, b))
        return np.array([x == y for x, y in zip(first, second, strict=True)], bool)

    return test


def quirks(a: Side, b: Side) -> Iterator[Difference]:
    """The known quirks. A text shows one only if the two sides agree on it in their comparable form."""
    only_a_quirk = negated(disagreement(a.tokenizer, b.tokenizer))
    for side, other in (a, b), (b, a):
        known = {token.id for token in side.original.spec.special.tokens}
        if texts := probes.valid_texts(token.text for token in side.spec.special.tokens if token.id not in known):
            runtime = side.original.spec.about.runtime
            parser = other.original.spec.about.runtime
            cause = f"{parser} takes a typed {quoted(min(texts, key=len))} for a special token, and {runtime} does not"
            yield Difference("special", cause, [[min(texts, key=len)]], only_a_quirk)
        kept = {token.text for token in side.spec.special.tokens}
        if any(token.text == "▁▁".encode() and token.text not in kept for token in side.original.spec.special.tokens):
            cause = f"{side.name} matches a typed `▁▁` before it turns spaces into `▁`"
            yield Difference("special", cause, [[" ▁▁", "▁▁ "]], only_a_quirk)
    if not match_alike(a.original.spec.special, b.original.spec.special):
        texts = probes.valid_texts(token.text for token in a.spec.special.tokens[:300])
        overlaps = [x + y[size:] for x in texts for y in texts for size in (1, 2) if x[-size:] == y[:size]]
        spaced = [f"{space}{text}{space}" for space in "\u00a0\x1f" for text in texts]
        cause = "the runtimes settle overlapping added tokens, and the whitespace around them, differently"
        yield Difference("special", cause, [[*overlaps[:5000], *spaced]], only_a_quirk)
    if a.spec.about.runtime != b.spec.about.runtime:
        cause = "the runtimes round scores differently, so a tie between two cuts can fall either way"
        yield Difference("merge", cause, [[unit * length for unit in "-.0=" for length in range(3, 20)]], tied(a, b))
    for stage, owners, cause, examples in _QUIRKS:
        if not owners or a.spec.about.runtime in owners or b.spec.about.runtime in owners:
            yield Difference(stage, cause, [examples], only_a_quirk)
