"""Mistakes in cutting the text into chunks. Most are edits to the reference's own pattern."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal, get_args

from mergescope.analysis.diagnose.mistakes.variant import (
    Change,
    Mistake,
    MistakeKind,
    Variant,
    editing_steps,
    setting_spec,
)
from mergescope.formats.gguf.pre import PRE
from mergescope.patterns.parser import parse
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted
from mergescope.spec import Bpe, LongestMatch, Pattern, Spec, Split, Step, UnicodeVersion
from mergescope.unicode.charset import CharSet
from mergescope.unicode.database import characters_with

SourceEdit = Callable[[str], str]

_LOOKAHEAD = MistakeKind(
    "no-lookahead",
    "split",
    r"Your pattern lacks `\s+(?!\S)`. If your regex engine has no lookahead, match `\s+`, and give its last "
    "character back when the run is longer than one and more text follows.",
)
_ASCII = MistakeKind("ascii-classes", "split", r"Give `\p{L}`, `\p{N}`, `\p{P}` and `\s` their Unicode meanings.")
_CLASSES = MistakeKind("character-classes", "split", "Use exactly the Unicode properties that the pattern names.")
_CONTRACTIONS = MistakeKind("contractions", "split", "Match `'s`, `'t`, `'re` and the rest as the pattern writes them.")
_DIGITS = MistakeKind("digit-groups", "split", "Group digits as the reference's pattern does.")
OLDER_UNICODE = MistakeKind("older-unicode", "split", "Update your Unicode tables.")
_PATTERN = MistakeKind("split-pattern", "split", "Copy the reference's pattern exactly.")
_OTHER_PATTERN = replace(_PATTERN, advice="Read the pattern from the tokenizer's file.", group="split")
_EXTRA_CUT = replace(_PATTERN, advice="Cut the text only where the reference does.", group="split")
_NO_SPLIT = MistakeKind("no-split", "split", "Split by the reference's pattern, and merge inside each chunk.", "split")
_PRE = MistakeKind(
    "pre", "split", "Set `tokenizer.ggml.pre`. `mergescope fix MODEL.gguf --like ORIGINAL` does.", "split"
)

PATTERN_FAMILIES = {
    "gpt-2": "GPT-2",
    "llama-bpe": "GPT-4 and Llama 3",
    "qwen2": "Qwen",
    "gpt-4o": "GPT-4o",
    "tekken": "Mistral's Tekken (`fix_mistral_regex`)",
}
_USUAL_PRE = ("default", "gpt-2", "llama-bpe", "qwen2", "gpt-4o", "smollm")
_MOST_BRANCHES = 16

# An escape, or a square bracket. That is enough to tell whether a class stands inside brackets.
_PATTERN_PART = re.compile(r"\\[pP]\{\w+\}|\\.|[\[\]]", re.DOTALL)
_CONTRACTION_LIST = re.compile(
    r"\(\?i:'s[a-z'|]+\)|\(\?:'\[sS\][\w'|\[\]]+\)|'\(\?i?:\[sdmt\][a-z|]+\)|'s\|'t\|'re\|'ve\|'m\|'ll\|'d"
)
_LOWERCASE_CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
_DIGIT_RUN = re.compile(r"(?<![^|?(:])\\p\{N\}(?:\{1,3\}\+?|\+\+?)?(?=\||\Z)")

_ASCII_LETTERS = {r"\p{L}": "a-zA-Z", r"\p{Lu}": "A-Z", r"\p{Ll}": "a-z"}
_ASCII_DIGITS = {r"\p{N}": "0-9"}
_ASCII_SPACES = {r"\s": r" \t\n\r\f\v"}
_ASCII_PUNCTUATION = {r"\p{P}": r"!-/:-@\[-`{-~"}
_ASCII_READINGS = {
    "letters and digits": _ASCII_LETTERS | _ASCII_DIGITS,
    "letters, digits and whitespace": _ASCII_LETTERS | _ASCII_DIGITS | _ASCII_SPACES,
    "letters": _ASCII_LETTERS,
    "digits": _ASCII_DIGITS,
    "punctuation": _ASCII_PUNCTUATION,
}
_OTHER_READINGS = {
    r"took `\p{N}` for `\d`, which leaves out numbers such as `½` and `²`": {r"\p{N}": r"\p{Nd}"},
    "counted combining marks as letters": {r"\p{L}": r"\p{L}\p{M}"},
    r"took `\p{L}` for the Alphabetic property, which includes many marks": {r"\p{L}": r"\p{Alphabetic}"},
    "counted `_` as a letter": {r"\p{L}": r"\p{L}_"},
    r"took `\p{L}` for `[^\W\d_]`, which includes numbers such as `²`": {
        r"\p{L}": r"\p{L}\p{Nl}\p{No}",
        r"\p{N}": r"\p{Nd}",
    },
    "counted every character beyond ASCII as a letter": {r"\p{L}": r"a-zA-Z\u0080-\x{10FFFF}"}
    | _ASCII_DIGITS
    | _ASCII_SPACES,
    "counted U+001C to U+001F as whitespace, as Python's `re` and `isspace` do": {r"\s": r"\s\x1c-\x1f"},
    "counted U+FEFF as whitespace and U+0085 as not, as JavaScript does": {r"\s": r"\t-\r\p{Z}\uFEFF"},
    "counted only the space, the tab and line ends as whitespace": {r"\s": r" \t\n\r"},
    "counted only ASCII whitespace without the vertical tab, as RE2 and Go do": {r"\s": r" \t\n\r\f"},
    "did not count `~` as a symbol": {r"\p{S}": r"[^\P{S}~]"},
    "counted all symbols as punctuation": {r"\p{P}": r"\p{P}\p{S}"},
}
# Parts of the usual patterns, and what ports write in their place.
_SLIPS = {
    "did not keep line ends with the punctuation before them": (r"+[\r\n]*", "+"),
    "let only a space lead a word, and no other character": (r"[^\r\n\p{L}\p{N}]?", " ?"),
    "let a line end lead a word": (r"[^\r\n\p{L}\p{N}]?", r"[^\p{L}\p{N}]?"),
    "did not keep a space with the word after it": (r" ?\p{L}", r"\p{L}"),
    "did not keep a space with the number after it": (r" ?\p{N}", r"\p{N}"),
    "did not keep a space with the punctuation after it": (r" ?[^\s", r"[^\s"),
    "did not keep a space with what follows it": (" ?", ""),
    "let any whitespace lead a chunk, and not only a space": (" ?", r"\s?"),
    "let a whole run of whitespace lead a chunk, and not only one space": (" ?", r"\s*"),
    "let a whole run of spaces lead a chunk, and not only one": (" ?", " *"),
    "cut punctuation into single characters": (r"[^\s\p{L}\p{N}]+", r"[^\s\p{L}\p{N}]"),
    "did not count `$`, `+`, `<` and the other ASCII symbols as punctuation": ("$+<=>^`|~", ""),
    "counted `-` as a letter": (r"\p{L}+", r"[\p{L}\-]+"),
    "counted `'` as a letter": (r"\p{L}+", r"[\p{L}']+"),
}
_WORD_SPLIT_ADVICE = "Split at whitespace, and make each punctuation mark and each ASCII symbol a word of its own."
# What ports of BERT's tokenizer write in place of its split.
_WORD_SPLITS = {
    "split the text at whitespace only": Split(Pattern(r"\s+"), "removed"),
    r"split the text by `\w+|[^\w\s]+`, which keeps runs of punctuation whole": Split(
        Pattern(r"\w+|[^\w\s]+"), "removed", invert=True
    ),
    r"kept only words and punctuation (`\w+|\p{P}`), and lost symbols such as `$` and `+`": Split(
        Pattern(r"\w+|\p{P}"), "removed", invert=True
    ),
    r"kept only words (`\w+`), and lost punctuation and symbols": Split(Pattern(r"\w+"), "removed", invert=True),
}
# Each pattern matches what the program keeps apart from its neighbours.
_EXTRA_CUTS = {
    "never joined spaces into one token, as when it merges word by word or lacks such tokens": "[ ▁]?[^ ▁]+|[ ▁]",
    "kept each newline apart from its neighbours": r"\n",
    "kept each space apart from the word after it": "[ ▁]",
    "kept each digit apart": r"\p{N}",
    "kept each punctuation mark apart": r"\p{P}",
    "kept each symbol, such as an emoji, apart": r"[^\P{S}▁]",
    "kept each Chinese character apart": r"[\u3400-\u9FFF]",
    "cut words before a capital letter that follows a small one": r"[\s\S]*?\p{Ll}(?=\p{Lu})",
}


def splitting_mistakes(spec: Spec) -> Iterator[Mistake]:
    splits = [step for step in spec.split if isinstance(step, Split) and step.pattern.syntax != "literal"]
    sources = [step.pattern.source for step in splits]
    for kind, clause, edit in _pattern_edits(splits):
        if any(edit(source) != source for source in sources):
            yield kind(clause, editing_steps(partial(_with_source, edit)))
    if splits:
        clause = "saw no letters or digits above U+FFFF, as a pattern does that runs on UTF-16 units"
        yield _CLASSES(clause, without_letters(~CharSet.between(0, 0xFFFF)))
        yield from _older_unicode(splits[-1].pattern.unicode)
    if len(splits) > 1:
        for step in splits:
            clause = f"skipped the split by {quoted(step.pattern.source)}"
            yield _PATTERN(clause, editing_steps(partial(_unless, step)), advice="Apply each of the splits in turn.")
    yield from _extra_cuts(spec)
    if isinstance(spec.model, Bpe):
        yield from _other_rules(spec, spec.model)
    elif splits:
        advice = _WORD_SPLIT_ADVICE if isinstance(spec.model, LongestMatch) else ""
        for clause, simpler in _WORD_SPLITS.items():
            yield _OTHER_PATTERN(clause, editing_steps(partial(_in_place_of_splits, simpler)), advice=advice)


def _pattern_edits(splits: list[Split]) -> Iterator[tuple[MistakeKind, str, SourceEdit]]:
    # This fits only a text with rare whitespace. Such a text would hardly be chosen to show a missing lookahead.
    yield _ASCII, "recognised only ASCII whitespace", partial(_with_classes, _ASCII_SPACES)
    clause = "kept each run of whitespace whole, where the last space belongs to the next chunk"
    yield _LOOKAHEAD, clause, _substituting(r"\s+(?!\S)", r"\s+")
    for name, classes in _ASCII_READINGS.items():
        yield _ASCII, f"recognised only ASCII {name}", partial(_with_classes, classes)
    for clause, contractions in {
        "matched contractions such as `'S` in upper case too": f"(?i:{_LOWERCASE_CONTRACTIONS})",
        "matched contractions in lower case only": f"(?:{_LOWERCASE_CONTRACTIONS})",
        "split without the pattern's rule for contractions such as `'s`": r"[^\s\S]",
        "took any letters after an apostrophe for a contraction": r"'\p{L}+",
        "matched contractions with a curly apostrophe too": "['’](?:s|t|re|ve|m|ll|d)",
    }.items():
        yield _CONTRACTIONS, clause, partial(_substitute_matches, _CONTRACTION_LIST, contractions)
    for ending in ("re", "ve", "ll"):
        clause = f"ended the contraction `'{ending}` after its first letter"
        yield _CONTRACTIONS, clause, partial(_with_short_contraction, ending)
    for clause, count in {
        "kept each run of digits whole": "+",
        "split numbers into single digits": "",
        "split numbers into groups of three digits": "{1,3}",
        "split numbers into groups of two digits": "{1,2}",
        "split numbers into groups of four digits": "{1,4}",
        "split numbers into groups of five digits": "{1,5}",
        "grouped digits in threes from the right": r"{1,3}(?=(?:\p{N}{3})*(?!\p{N}))",
    }.items():
        yield _DIGITS, clause, partial(_substitute_matches, _DIGIT_RUN, r"\p{N}" + count)
    for clause, classes in _OTHER_READINGS.items():
        yield _CLASSES, clause, partial(_with_classes, classes)
    branches_of_each = [parse(step.pattern).names for step in splits]
    for clause, (old, new) in _SLIPS.items():
        needed = next((branch for branches in branches_of_each for branch in branches if old in branch), old)
        kind = replace(_PATTERN, advice=f"Your pattern needs {_as_code(needed)} there.", group=old)
        yield kind, clause, _substituting(old, new)
    # This is rarer than the slips, and often gives the same ids as one of them.
    yield _CLASSES, "counted only the space as whitespace", partial(_with_classes, {r"\s": " "})
    for branches in branches_of_each:
        for branch in branches if 1 < len(branches) <= _MOST_BRANCHES else ():
            kind = replace(_PATTERN, advice=f"Your pattern lacks {_as_code(branch)}.", group=branch)
            yield kind, f"split without the branch {_as_code(branch)}", partial(_without_branch, branch)


def _older_unicode(version: UnicodeVersion) -> Iterator[Mistake]:
    """Each version that we have tables for stands for those near it."""
    for older in reversed(get_args(UnicodeVersion)):
        if float(older) < float(version):
            clause = f"classified characters as Unicode {older} does, where the reference follows {version}"
            yield OLDER_UNICODE(clause, editing_steps(partial(_at_version, older)))


def _extra_cuts(spec: Spec) -> Iterator[Mistake]:
    """The cuts that a program makes on top of the reference's own."""
    for clause, source in _EXTRA_CUTS.items():
        yield _EXTRA_CUT(clause, setting_spec(split=(*spec.split, Split(Pattern(source)))))


def _other_rules(spec: Spec, model: Bpe) -> Iterator[Mistake]:
    if model.unit == "byte":
        yield _NO_SPLIT("did not split the text into chunks", setting_spec(split=()))
        for clause, source in {
            "split the text only before each space": " ?[^ ]+| ",
            "split the text only at whitespace": r" ?\S+|\s+(?!\S)|\s+",
            "split the text into words and runs of whitespace": r"\S+|\s+",
        }.items():
            yield _OTHER_PATTERN(clause, setting_spec(split=(Split(Pattern(source)),)))
    # Transformers offers Tekken's pattern as a repair even for models that are not byte-level.
    for name, family in PATTERN_FAMILIES.items() if model.unit == "byte" else reversed(PATTERN_FAMILIES.items()):
        split = tuple(new for step in PRE[name].split for new in _at_version("16.0", step))
        yield _OTHER_PATTERN(
            f"split the text by the pattern of {family}", setting_spec(split=split), far_fetched=not spec.split
        )


def pre_mistakes(spec: Spec) -> Iterator[Mistake]:
    """One mistake for each way of splitting that llama.cpp knows by name. The first is a missing `pre`."""
    if not isinstance(spec.model, Bpe) or spec.model.unit != "byte":
        return
    # Changing `whole_chunks` means building the tables again, so the names that agree on it share one tokenizer.
    with_lookup = lru_cache(4)(_with_whole_chunks)

    def with_pre(name: str, variant: Variant) -> Variant:
        tokenizer = with_lookup(variant.tokenizer, PRE[name].whole_chunks)
        return replace(variant, tokenizer=tokenizer.replace(split=PRE[name].split))

    seen = set()
    for name in (*_USUAL_PRE, *PRE):
        behaviour = (PRE[name].split, PRE[name].whole_chunks)
        if PRE[name].byte_level and behaviour not in seen:
            seen.add(behaviour)
            when = "when `pre` is missing" if name == "default" else f"with `pre` = `{name}`"
            clause = f"split the text as llama.cpp does {when}"
            yield _PRE(clause, partial(with_pre, name), far_fetched=name not in _USUAL_PRE)


def _with_whole_chunks(tokenizer: Tokenizer, whole_chunks: Literal["never", "always", "newlines"]) -> Tokenizer:
    model = tokenizer.spec.model
    assert isinstance(model, Bpe)
    if model.whole_chunks == whole_chunks:
        return tokenizer
    return tokenizer.replace(model=replace(model, whole_chunks=whole_chunks))


def _as_code(source: str) -> str:
    return quoted(source.replace("\r", r"\r").replace("\n", r"\n"), 200).replace("␣", " ")


def _substituting(old: str, new: str) -> SourceEdit:
    return lambda source: source.replace(old, new)


def _substitute_matches(old: re.Pattern[str], new: str, source: str) -> str:
    return old.sub(lambda _: new, source)


def _with_short_contraction(ending: str, source: str) -> str:
    contractions = _LOWERCASE_CONTRACTIONS.replace(ending, ending[0])

    def rewrite(rule: re.Match[str]) -> str:
        ignores_case = "?i:" in rule[0] or "[sS]" in rule[0]
        return f"(?i:{contractions})" if ignores_case else f"(?:{contractions})"

    return _CONTRACTION_LIST.sub(rewrite, source)


def _without_branch(branch: str, source: str) -> str:
    return f"|{source}|".replace(f"|{branch}|", "|", 1)[1:-1]


def _with_classes(classes: dict[str, str], source: str) -> str:
    r"""Give some classes other members: with `\s` as a space alone, `[^\s.]\S` becomes `[^ .][^ ]`."""
    depth = 0

    def rewrite(match: re.Match[str]) -> str:
        nonlocal depth
        part = match[0]
        opposite = part[:2].swapcase() + part[2:]
        if part in "[]":
            depth = max(depth + (1 if part == "[" else -1), 0)
        elif part in classes:
            return classes[part] if depth else f"[{classes[part]}]"
        elif opposite in classes and not depth:
            return f"[^{classes[opposite]}]"
        return part

    return _PATTERN_PART.sub(rewrite, source)


def without_letters(lost: CharSet) -> Change:
    """The change after which the patterns take these characters for neither letters nor digits."""

    def edit(step: Step) -> list[Step]:
        if not isinstance(step, Split):
            return [step]
        classes = {}
        for category in "L", "N":
            members = characters_with(category, step.pattern.unicode) - lost
            classes[rf"\p{{{category}}}"] = "".join(f"{chr(start)}-{chr(end - 1)}" for start, end in members.ranges())
        return _with_source(partial(_with_classes, classes), step)

    return editing_steps(edit)


def _in_place_of_splits(split: Split, step: Step) -> list[Step]:
    return [split if isinstance(step, Split) else step]


def _with_source(edit: SourceEdit, step: Step) -> list[Step]:
    if not isinstance(step, Split) or step.pattern.syntax == "literal":
        return [step]
    return [replace(step, pattern=replace(step.pattern, source=edit(step.pattern.source)))]


def _at_version(version: UnicodeVersion, step: Step) -> list[Step]:
    return [replace(step, pattern=replace(step.pattern, unicode=version)) if isinstance(step, Split) else step]


def _unless(skipped: Step, step: Step) -> list[Step]:
    return [] if step == skipped else [step]
