"""Turn the spec's normalize and split steps into the steps that kernels run."""

import unicodedata
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from mergescope import spec
from mergescope.errors import MergescopeError
from mergescope.kernels import charsmap, forms, rewrite
from mergescope.kernels.index import Texts
from mergescope.kernels.pairs import PairTable
from mergescope.kernels.steps import Step
from mergescope.kernels.structs import Struct, address_of
from mergescope.kernels.trie import Trie
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Choice, one_character
from mergescope.pipeline.splitting import search_step, split_step
from mergescope.strings import Strings
from mergescope.unicode import database
from mergescope.unicode.charset import CODE_POINTS, CharSet
from mergescope.unicode.graphemes import LONG_GRAPHEMES

_SHORT_CONTENT = 32
_UNLESS = {
    "empty": rewrite.UNLESS_EMPTY,
    "present": rewrite.UNLESS_PRESENT,
    "blank": rewrite.UNLESS_BLANK,
    "never": rewrite.ALWAYS,
}


def compile_step(step: spec.Step, after_a_split: bool) -> Step:
    match step:
        case spec.Split():
            return split_step(step)
        case spec.Prepend(text, unless, first_only):
            rule = rewrite.Prefix(
                text=_array(text), unless=_UNLESS[unless], first_only=first_only, before_any_split=not after_a_split
            )
            return _rewriting(Step(), rewrite.prepend, rule)
        case spec.CharsMap(match=match):
            finder = search_step(LONG_GRAPHEMES) if match == "grapheme" else Step()
            finder.keeps_head = match == "grapheme"
            return _rewriting(finder, charsmap.apply_map, compiled_map(step))
        case spec.UnicodeForm(form, version) if form != "NFD-first":
            return _rewriting(Step(), forms.apply_form, form_tables(form, version))
        case spec.Replace(pattern, content) if not is_by_character(step):
            return _rewriting(
                search_step(pattern), rewrite.replace_matches, rewrite.Replacement(content=_array(content))
            )
    return _rewriting(Step(), rewrite.map_characters, character_map(step))


def _rewriting(step: Step, kernel: Any, rule: Struct) -> Step:
    step.rewrite, step.rewriter = address_of(kernel), rule
    return step


def _array(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


def _characters(pattern: spec.Pattern) -> CharSet | None:
    return one_character(Choice(parse(pattern).branches))


def is_by_character(step: spec.Replace) -> bool:
    return _characters(step.pattern) is not None and len(step.content) <= _SHORT_CONTENT


@lru_cache(maxsize=32)
def character_map(step: spec.Step) -> rewrite.CharacterMap:
    changes, results, stray_change = np.zeros(CODE_POINTS, np.uint16), [""], 0

    def change_each(table: Mapping[str, str]) -> None:
        changes[database.code_points("".join(table))] = np.arange(1, len(table) + 1)
        results.extend(table.values())

    match step:
        case spec.Replace(pattern, content) if (chars := _characters(pattern)) is not None:
            chars.paint(changes, 1)
            results.append(content)
        case spec.Pad(pattern) if (chars := _characters(pattern)) is not None:
            chars.paint(changes, rewrite.PAD)
        case spec.RepairUtf8():
            stray_change = 1
            results.append("\ufffd")
        case spec.Lowercase(version, simple):
            known = database.assigned(version)
            lower = database.mapping("lowercase", version)
            exists = known.holds([ord(small[0]) for small in lower.values()])
            change_each(
                {big: lower[big][: 1 if simple else None] for big, keep in zip(lower, exists, strict=True) if keep}
            )
        case spec.UnicodeForm(_, version):
            syllables = map(chr, range(*database.HANGUL_SYLLABLES.edges))
            parts = database.mapping("canonical", version) | {
                char: unicodedata.normalize("NFD", char) for char in syllables
            }
            change_each({char: decomposed[0] for char, decomposed in parts.items()})
        case spec.ByteAlphabet():
            change_each({chr(byte): letter for byte, letter in enumerate(database.BYTE_ALPHABET)})
        case _:
            raise MergescopeError(f"{step} needs a class of single characters")

    texts = Strings.of(result.encode("utf-8", "surrogatepass") for result in results)
    ready = [
        bytes([byte]) if not change else b" %c " % byte if change == rewrite.PAD else texts[change]
        for byte, change in enumerate(changes[:128].tolist())
    ]
    return rewrite.CharacterMap(
        changes=changes,
        results=Texts.of(texts),
        ascii=[int.from_bytes(text, "little") | len(text) << 56 if len(text) < 8 else -1 for text in ready]
        + [-1] * 128,
        widest=max(texts.lengths.max(), 3),
        by_byte=isinstance(step, spec.ByteAlphabet),
        stray_change=stray_change,
    )


@cache
def form_tables(form: str, version: spec.UnicodeVersion) -> forms.Form:
    parts = database.mapping("canonical", version)
    compatible = database.mapping("compatible", version) if "K" in form else {}
    parts |= compatible
    sources, lengths = database.code_points("".join(parts)), np.fromiter(map(len, parts.values()), np.int64) + 1
    decompositions = np.zeros(CODE_POINTS, np.uint16)
    decompositions[sources] = 1 + np.cumsum(lengths) - lengths

    marks = database.mapping("combining", version)
    orders = np.zeros(CODE_POINTS, np.uint8)
    orders[database.code_points("".join(marks))] = list(marks.values())

    triples = database.code_points(database.table("compositions")).reshape(-1, 3)
    triples = triples[database.assigned(version).holds(triples[:, 2])]
    checks = orders.copy()
    checks[sources] = forms.UNSTABLE
    if composes := form.endswith("C"):
        checks[triples[:, 2]] = orders[triples[:, 2]]
        checks[triples[:, 1]] = checks[database.code_points("".join(compatible))] = forms.UNSTABLE
        # Since Unicode 16 a composite may begin with a character that composes with the one before it.
        checks[triples[checks[triples[:, 0]] == forms.UNSTABLE, 2]] = forms.UNSTABLE
        checks[forms.VOWEL : forms.VOWEL + forms.VOWELS] = forms.UNSTABLE
        checks[forms.TRAILING + 1 : forms.TRAILING + forms.TRAILINGS] = forms.UNSTABLE
    else:
        database.HANGUL_SYLLABLES.paint(checks, forms.UNSTABLE)
    return forms.Form(
        checks=checks,
        orders=orders,
        decompositions=decompositions,
        parts=database.code_points("\0".join(["", *parts.values(), ""])),
        composes=composes,
        pairs=PairTable.of(triples),
        composites=triples[:, 2],
    )


@lru_cache(maxsize=8)
def compiled_map(step: spec.CharsMap) -> charsmap.CompiledMap:
    size = int.from_bytes(step.data[:4], "little")
    if step.data and (size % 4 or not 0 < size <= len(step.data) - 4):
        raise MergescopeError("its precompiled character map is damaged: the trie's size does not fit the data")
    rule = charsmap.CompiledMap(
        units=np.frombuffer(step.data[4 : 4 + size] or bytes(4), "<i4"),
        pool=np.frombuffer(step.data[4 + size :] + "\0\ufffd\0".encode(), np.uint8),
        protected=Trie.of(Strings.of(step.protected)),
        protects_partly=step.match == "longest-partial",
        by_grapheme=step.match == "grapheme",
        squeeze=step.squeeze,
        ascii=np.empty(128, np.int32),
    )
    charsmap.fill_ascii(rule)
    return rule
