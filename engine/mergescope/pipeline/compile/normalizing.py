"""Turn the spec's normalize and split steps into the steps that kernels run."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from mergescope import spec
from mergescope.errors import MergescopeError
from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.runtime.work import PADDING
from mergescope.kernels.tables.index import Texts
from mergescope.kernels.tables.pairs import PairTable
from mergescope.kernels.tables.trie import Trie
from mergescope.kernels.text import charsmap, forms, rewrite
from mergescope.kernels.text.steps import CompiledStep
from mergescope.pipeline.compile.character_maps import character_map, is_by_character
from mergescope.pipeline.compile.python_steps import rewriting_step
from mergescope.pipeline.compile.splitting import search_step, split_step
from mergescope.strings import Strings
from mergescope.unicode import database
from mergescope.unicode.charset import CODE_POINTS
from mergescope.unicode.graphemes import LONG_GRAPHEMES

_UNLESS = {
    "empty": rewrite.UNLESS_EMPTY,
    "present": rewrite.UNLESS_PRESENT,
    "blank": rewrite.UNLESS_BLANK,
    "never": rewrite.ALWAYS,
}


def compile_step(step: spec.Step, after_a_split: bool) -> CompiledStep:
    """The kernels and tables that run one step of a spec."""
    if is_by_character(step):
        return map_step((step,))
    match step:
        case spec.Split():
            return split_step(step)
        case spec.Prepend(text, unless, first_only):
            prefix = _array(text)
            rule = rewrite.Prefix(text=np.pad(prefix, (0, PADDING)), size=len(prefix), unless=_UNLESS[unless])
            rule.first_only = first_only
            rule.before_any_split = not after_a_split
            return _rewriting(CompiledStep(), rewrite.prepend, rule)
        case spec.CharsMap(match=match):
            finder = search_step(LONG_GRAPHEMES) if match == "grapheme" else CompiledStep()
            finder.keeps_head = match == "grapheme"
            return _rewriting(finder, charsmap.apply_map, compiled_map(step))
        case spec.UnicodeForm(form, version):
            return _rewriting(CompiledStep(), forms.apply_form, form_tables(form, version))
        case spec.Replace(pattern, content):
            finder = search_step(pattern)
            finder.aligns_to_end = True
            contents = Texts.of(Strings.of([content.encode("utf-8", "surrogatepass")]))
            return _rewriting(finder, rewrite.replace_matches, rewrite.Replacement(contents=contents))
        case spec.PythonRewrite():
            return rewriting_step(step)
    raise MergescopeError(f"{step} needs a class of single characters")


def map_step(steps: tuple[spec.Step, ...]) -> CompiledStep:
    """One step that does all of these, which each go character by character."""
    return _rewriting(CompiledStep(), rewrite.map_characters, character_map(steps))


def _rewriting(step: CompiledStep, kernel: Any, rule: Struct) -> CompiledStep:
    """Give a step, which may already have a finder, the kernel that rewrites and that kernel's rule."""
    step.rewrite = address_of(kernel)
    step.rewriter = rule
    return step


def _array(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


@cache
def form_tables(form: str, version: spec.UnicodeVersion) -> forms.Form:
    """The tables for NFC, NFD, NFKC or NFKD."""
    compatible = database.mapping("compatible", version) if "K" in form else {}
    parts = database.mapping("canonical", version) | compatible
    decomposing = database.code_points("".join(parts))
    lengths = np.fromiter(map(len, parts.values()), np.int64) + 1
    decompositions = np.zeros(CODE_POINTS, np.uint16)
    decompositions[decomposing] = 1 + np.cumsum(lengths) - lengths

    marks = database.mapping("combining", version)
    combining_classes = np.zeros(CODE_POINTS, np.uint8)
    combining_classes[database.code_points("".join(marks))] = list(marks.values())

    compositions = database.code_points(database.table("compositions")).reshape(-1, 3)
    compositions = compositions[database.assigned(version).holds(compositions[:, 2])]
    firsts, seconds, composites = compositions.T

    composes = form.endswith("C")
    checks = combining_classes.copy()
    checks[decomposing] = forms.UNSTABLE
    if composes:
        checks[composites] = combining_classes[composites]  # These decompose, but then compose again.
        checks[seconds] = forms.UNSTABLE
        checks[database.code_points("".join(compatible))] = forms.UNSTABLE
        # Since Unicode 16 a composite may begin with a character that composes with the one before it.
        checks[composites[checks[firsts] == forms.UNSTABLE]] = forms.UNSTABLE
        checks[forms.FIRST_VOWEL : forms.FIRST_VOWEL + forms.VOWEL_COUNT] = forms.UNSTABLE
        checks[forms.NO_TRAILING + 1 : forms.NO_TRAILING + forms.TRAILING_COUNT] = forms.UNSTABLE
    else:
        database.HANGUL_SYLLABLES.paint(checks, forms.UNSTABLE)
    return forms.Form(
        quick_checks=checks,
        combining_classes=combining_classes,
        decompositions=decompositions,
        parts=database.code_points("\0".join(["", *parts.values(), ""])),
        composes=composes,
        pairs=PairTable.of(compositions),
        composites=composites,
    )


@lru_cache(maxsize=8)
def compiled_map(step: spec.CharsMap) -> charsmap.CompiledMap:
    """The data is the trie's size in four bytes, the trie, and then the replacements."""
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
        treatments=np.zeros(CODE_POINTS, np.uint8),
        ascii=np.empty(128, np.int32),
    )
    charsmap.fill_ascii(rule)
    return rule
