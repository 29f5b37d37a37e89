"""Normalizers and pre-tokenizers, as the spec's steps.

`tokenizers` takes its character classes from several libraries, which follow different versions of Unicode.
"""

import base64
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from mergescope.formats.families import GPT2_PATTERN
from mergescope.formats.huggingface.parts.refusals import Inexact
from mergescope.formats.huggingface.parts.scripts import script_runs
from mergescope.formats.json_nodes import Node
from mergescope.spec import (
    ByteAlphabet,
    CharsMap,
    Lowercase,
    Pad,
    Pattern,
    Prepend,
    Replace,
    Split,
    Step,
    UnicodeForm,
    UnicodeVersion,
)


class Unicode(NamedTuple):
    """The version of Unicode behind each component."""

    punctuation: UnicodeVersion = "8.0"
    forms: UnicodeVersion = "9.0"
    standard_library: UnicodeVersion = "17.0"  # Rust's, for lowercase and digits.


# By the version of the file. Only tokenizers 1.x reads version 2.0, and it follows newer versions of Unicode.
UNICODE_OF = {"1.0": Unicode(), "2.0": Unicode(punctuation="16.0", forms="17.0", standard_library="18.0")}
_BERT_UNICODE: UnicodeVersion = "8.0"
_ACCENTS_UNICODE: UnicodeVersion = "9.0"
_REGEX_UNICODE: UnicodeVersion = "16.0"

WHITESPACE_SPLIT = Split(Pattern(r"\s+", "oniguruma"), "removed")

_PUNCTUATION = r"\p{P}$+<=>^`|~"  # With the ASCII symbols.
_CHINESE = (
    r"[\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}"
    r"\x{2F800}-\x{2FA1F}]"
)
_BEHAVIORS: dict[str, Any] = {
    "Isolated": "isolated",
    "Removed": "removed",
    "MergedWithPrevious": "merged_with_previous",
    "MergedWithNext": "merged_with_next",
    "Contiguous": "contiguous",
}
_SCHEMES = {name: name for name in ("always", "first", "never")}
_SYNTAXES: dict[str, Literal["oniguruma", "rust"]] = {"oniguruma": "oniguruma", "fancy_regex": "rust"}
# The oldest files leave out some types. Those components are known by their fields.
_FIELDS_BY_TYPE = {
    "BertNormalizer": ("clean_text", "handle_chinese_chars", "lowercase"),
    "Strip": ("strip_left", "strip_right"),
    "Sequence": ("normalizers",),
    "Precompiled": ("precompiled_charsmap",),
    "Replace": ("pattern", "content"),
    "Prepend": ("prepend",),
}


def type_of(node: Node, fields_by_type: dict[str, tuple[str, ...]]) -> str:
    """Return a component's type. If it states none, return the first type whose fields it has."""
    inferred = next((name for name, fields in fields_by_type.items() if node.has(*fields)), None)
    return node["type"].get(str, inferred)


def pattern_of(node: Node) -> Pattern:
    """Return the pattern of a `Split` or a `Replace`, which is a plain text or a regular expression."""
    if node["String"]:
        return Pattern(node["String"].get(str), "literal")
    regex = node["Regex"]
    if isinstance(regex.value, dict):  # The form in version 2.0 of the file.
        source = regex["pattern"].get(str)
        # In tokenizers 1.x a class such as [:alpha:] matches only ASCII, unlike in Oniguruma.
        if posix := re.search(r"\[:\^?[a-z]+:\]", source):
            raise Inexact(f"has {posix[0]} in a pattern, which mergescope implements only for version 1.0 of the file")
        return Pattern(source, regex["syntax"].one_of(_SYNTAXES, "oniguruma"), _REGEX_UNICODE)
    return _regex(regex.get(str))


def prepend_scheme(metaspace: Node) -> str:
    """Return when a `Metaspace` puts its mark before the text: "always", "first" or "never"."""
    if not metaspace["add_prefix_space"].get(bool, True):
        return "never"
    return metaspace["prepend_scheme"].one_of(_SCHEMES, "always")


def normalizer_steps(node: Node, unicode: Unicode = UNICODE_OF["1.0"]) -> Iterator[Step]:
    """Yield the steps of a normalizer. Raises `Inexact` for one that is not implemented."""
    if not node:
        return
    match type_of(node, _FIELDS_BY_TYPE):
        case "Sequence":
            for item in node["normalizers"].items():
                yield from normalizer_steps(item, unicode)
        case "NFC" | "NFD" | "NFKC" | "NFKD" as form:
            yield UnicodeForm(form, unicode.forms)
        case "Lowercase":
            yield Lowercase(unicode.standard_library)
        case "StripAccents":
            yield Replace(_regex(r"\p{M}", _ACCENTS_UNICODE), "")
        case "Strip":
            sides = {"strip_left": r"\A\s+", "strip_right": r"\s+\z"}
            if stripped := [source for key, source in sides.items() if node[key].get(bool)]:
                yield Replace(_regex("|".join(stripped)), "")
        case "Replace":
            yield Replace(pattern_of(node["pattern"]), node["content"].get(str))
        case "Prepend":
            if text := node["prepend"].get(str):
                yield Prepend(text)
        case "Nmt":
            yield Replace(_regex(r"[\u0001-\u0008\u000B\u000E-\u001F\u007F\u008F\u009F]"), "")
            yield Replace(_regex(r"[\t\n\f\r\u1680\u200B-\u200F\u2028\u2029\u2581\uFEFF\uFFFD]"), " ")
        case "Precompiled":
            try:
                data = base64.b64decode(node["precompiled_charsmap"].get(str, ""), validate=True)
            except ValueError:
                node["precompiled_charsmap"].fail("base64")
            if data:
                yield CharsMap(data, "grapheme")
        case "ByteLevel":
            yield ByteAlphabet()
        case "BertNormalizer" | "Bert":
            yield from _bert_normalizer(node, unicode)
        case _:
            raise Inexact.unknown("normalizer", node)


def piece_normalizer_steps(node: Node) -> Iterator[Step]:
    """Version 2.0 of the file has this stage, between the second pass for added tokens and the pre-tokenizer."""
    if not node:
        return
    match node["type"].get(str):
        case "PrefixSpace":
            yield Prepend(" ", "present")
        case "Metaspace":
            mark = node["replacement"].character()
            scheme = node["prepend"].one_of(_SCHEMES, "always")
            if node["whitespace_match"].one_of({"only_space": False, "any_unicode": True}, "only_space"):
                yield Replace(_regex(r"\A\s+|\s+\z"), "")
                yield Replace(_regex(rf"\s+{escaped(mark)}?"), mark)
            else:
                yield Replace(Pattern(" ", "literal"), mark)
            if scheme != "never":
                yield Prepend(mark, "present", first_only=scheme == "first", first_fragment=scheme == "first")
        case _:
            raise Inexact.unknown("piece normalizer", node)


def pre_tokenizer_steps(node: Node, unicode: Unicode = UNICODE_OF["1.0"]) -> Iterator[Step]:
    """Yield the steps of a pre-tokenizer. Raises `Inexact` for one that is not implemented."""
    if not node:
        return
    match node["type"].get(str):
        case "Sequence":
            for item in node["pretokenizers"].items():
                yield from pre_tokenizer_steps(item, unicode)
        case "Split":
            behavior = node["behavior"].one_of(_BEHAVIORS, "Isolated")
            yield Split(pattern_of(node["pattern"]), behavior, node["invert"].get(bool, False))
        case "ByteLevel":
            if node["add_prefix_space"].get(bool):
                yield Prepend(" ", "present")
            if node["use_regex"].get(bool, True):
                yield Split(_regex(GPT2_PATTERN))
            yield ByteAlphabet()
        case "Metaspace":
            mark = node["replacement"].character()
            yield Replace(Pattern(" ", "literal"), mark)
            scheme = prepend_scheme(node)
            if scheme != "never":
                yield Prepend(mark, "present", first_only=scheme == "first")
            if node["split"].get(bool, True):
                yield Split(Pattern(mark, "literal"), "merged_with_next")
        case "BertPreTokenizer":
            yield Split(_regex(rf"[^\s{_PUNCTUATION}]+|[{_PUNCTUATION}]", unicode.punctuation), "removed", invert=True)
        case "Whitespace":
            yield Split(Pattern(r"\w+|[^\w\s]+", "rust", _REGEX_UNICODE), "removed", invert=True)
        case "WhitespaceSplit":
            yield WHITESPACE_SPLIT
        case "CharDelimiterSplit":
            yield Split(Pattern(node["delimiter"].character(), "literal"), "removed")
        case "Punctuation":
            behavior = node["behavior"].one_of(_BEHAVIORS, "Isolated")
            yield Split(_regex(f"[{_PUNCTUATION}]", unicode.punctuation), behavior)
        case "Digits":
            digits = r"\p{N}" if node["individual_digits"].get(bool) else r"\p{N}+"
            yield Split(_regex(digits, unicode.standard_library))
        case "FixedLength":
            length = node["length"].number(5)
            if length == 0:
                node["length"].fail("1 or more")
            yield Split(_regex(rf"[\s\S]{{1,{length}}}"))
        case "UnicodeScripts":
            yield Split(script_runs(), "removed", invert=True)
        case _:
            raise Inexact.unknown("pre-tokenizer", node)


def escaped(character: str) -> str:
    """A character as it may stand in a pattern, inside a class or outside."""
    return rf"\x{ord(character):02X}" if character.isascii() else character


def _regex(source: str, unicode: UnicodeVersion = _REGEX_UNICODE) -> Pattern:
    return Pattern(source, "oniguruma", unicode)


def _bert_normalizer(node: Node, unicode: Unicode) -> Iterator[Step]:
    if node["clean_text"].get(bool):
        yield Replace(_regex(r"[\p{Cc}\p{Cf}\p{Co}\uFFFD&&[^\t\n\r]]", _BERT_UNICODE), "")
        yield Replace(_regex(r"[^\S ]"), " ")
    if node["handle_chinese_chars"].get(bool):
        yield Pad(_regex(_CHINESE))
    lowercase = node["lowercase"].get(bool)
    if node["strip_accents"].get(bool, lowercase):
        yield UnicodeForm("NFD", unicode.forms)
        yield Replace(_regex(r"\p{Mn}", _BERT_UNICODE), "")
    if lowercase:
        yield Lowercase(unicode.standard_library)
