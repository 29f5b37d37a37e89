r"""Reads a list of merges, however a student's program printed it.

[(b'e', b's'), (b'es', b't')]          Python, with bytes or str, in a list, a dict or one to a line
merge 1/3: (97, 97) -> 256             ids, as minbpe prints them
Ġ t                                    merges.txt, subword-nmt's codes, or minbpe's .model
1. e + s -> es (9)                     by hand, one to a line or with commas between
"""

import ast
import csv
import json
import re
import warnings
from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.formats import spelling
from mergescope.strings import Strings
from mergescope.training import Recipe

Part = bytes | int  # A token's text, or its id.

_STRING = r"""b?'(?:[^'\\\n]|\\.){1,500}+'|b?"(?:[^"\\\n]|\\.){1,500}+\""""
_PART = rf"{_STRING}|\d{{1,9}}"
# A tuple, or the start of one that is broken off, or a string that is matched only so that nothing in it is.
_TUPLE = re.compile(rf"[(\[]\s*+({_PART})\s*+,(?:\s*+({_PART})\s*+,?\s*+[)\]])?|{_STRING}")
_QUOTED_LINE = re.compile(rf"({_STRING})\s*[,+]?\s*({_STRING})(?:\s.*)?")
_LIST_OF_STRINGS = re.compile(rf"(?:\w+\s*=\s*)?\[\s*(?:(?:{_STRING})\s*+,?\s*+)++\]")
_NUMBERING = re.compile(r"(?:(?:merge|step)\s*#?\d+(?:/\d+)?[.:)]?|\d+[.:)])\s+(?=\S+\s+\S|\()", re.IGNORECASE)
_RESULT = r"(?:\s+(?:-+>|→|=>?|:)\s.*|\s+\(?\d+\)?)?"
_WRITTEN_PAIRS = [
    re.compile(r"\[(.+?)\]\[(.+?)\] -> .*"),  # minbpe's .vocab
    re.compile(rf"\((\S+), (\S+)\){_RESULT}"),
    re.compile(rf"(\S+)\s+\+\s+(\S+){_RESULT}"),
    re.compile(rf"(\S+)\s+(\S+){_RESULT}"),
    re.compile(r"([^,+\s]+)[,+]([^,+\s]+)"),
]
_SIGNS = {"␣": b" ", "↵": b"\n", "⇥": b"\t", "␍": b"\r", "◌": b""}
_SHOWN_CHARACTER = re.compile("[␣↵⇥␍]|^◌|‹([0-9A-F]{2})›|‹U\\+(10[0-9A-F]{4}|[0-9A-F]{4,5})›")
_LONGEST_LINE = 1000
_MOST_TITLE_LINES = 5
_USUAL_ENDS = (b"</w>", b"_")


class ListedMerge(NamedTuple):
    left: Part
    right: Part


def read_merges(text: str, recipe: Recipe, alphabet: set[bytes]) -> list[ListedMerge]:
    """The merges in a text, with their parts written as `MergeTraining.token_texts` writes tokens.

    `alphabet` is the symbols of the training text. It tells whether `_` or `Ġ` can be meant as itself.
    """
    text = text.removeprefix("\ufeff").strip()
    if (from_json := _from_our_json(text)) is not None:
        return from_json
    pairs = _from_answer_key(text) or _from_tuples(text) or _from_lines(text)
    if not pairs:
        raise MergescopeError("There are no merges to check. Give one on each line, such as “e s” or (b'e', b's').")
    texts = {part for pair in pairs for part in pair if isinstance(part, str)}
    meanings: dict[str | Part, Part] = dict(_meanings(sorted(texts), recipe, alphabet).items())
    return [ListedMerge(*(meanings[part] if isinstance(part, str) else part for part in pair)) for pair in pairs]


def _from_our_json(text: str) -> list[ListedMerge] | None:
    """What `train --json` prints."""
    try:
        return [ListedMerge(*map(bytes.fromhex, pair)) for pair in json.loads(text)["merge_list"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _from_answer_key(text: str) -> list[tuple[str | Part, ...]]:
    """A table with the columns Left and Right, as the answer key has."""
    lines = text.splitlines()
    for separator in ",;\t":
        rows = csv.reader(lines, delimiter=separator)
        header = [name.strip().lower() for name in next(rows, [])]
        if "left" in header and "right" in header:
            columns = (header.index("left"), header.index("right"))
            filled = [row for row in rows if any(row)]
            if any(len(row) <= max(columns) for row in filled):
                raise MergescopeError("A row of the table of merges has no Left or no Right.")
            # A spreadsheet's guard against formulas is no part of the token.
            return [tuple(re.sub("^'(?=[-=+@])", "", row[column]) for column in columns) for row in filled]
    return []


def _from_tuples(text: str) -> list[tuple[str | Part, ...]]:
    """Python's tuples or JSON's arrays of two, wherever they stand."""
    if _LIST_OF_STRINGS.fullmatch(text) and all(" " in string[2:-2] for string in re.findall(_STRING, text)):
        return []  # Two merges such as ['s t', 'e st'], and not one pair.
    tuples = [found for found in _TUPLE.finditer(text) if found[1]]
    if not tuples or not tuples[0][2] or text.count("\n", 0, tuples[0].start()) > _MOST_TITLE_LINES:
        return []  # Lines of merges may happen to hold something like a tuple.
    if broken := next((found for found in tuples if not found[2]), None):
        raise MergescopeError(f"The merge that starts {broken[0]:.60} is not a pair. Was the list cut short?")
    return [(_literal(found[1]), _literal(found[2])) for found in tuples]


def _from_lines(text: str) -> list[tuple[str | Part, ...]]:
    lines = re.split(r"\r\n|\r|\n", text)
    if _LIST_OF_STRINGS.fullmatch(text):
        lines = [str(_literal(string.removeprefix("b"))) for string in re.findall(_STRING, text)]
    elif lines[0] == "minbpe v1" and len(lines) > 2 and lines[2].isdecimal():
        lines = lines[3 + int(lines[2]) :]
    elif len(lines) == 1 and len(text.split()) > 2:
        lines = re.split(r"(?<=\S)[,;]\s+(?![^(]{0,100}\))", text)

    pairs: list[tuple[str | Part, ...]] = []
    for number, line in enumerate(lines, 1):
        line = line.strip(" \t")
        if len(line) > _LONGEST_LINE:
            raise MergescopeError(f"Line {number} of the merges has {len(line):,} characters, too many for one pair.")
        is_title = not pairs and (line.startswith("#version") or re.fullmatch(r"[\w ]{4,}:", line))
        if not line or is_title or (re.fullmatch(r"\[.+\] \d+", line) and "->" not in line):
            continue
        if numbering := _NUMBERING.match(line):
            line = line[numbering.end() :]
        if quoted := _QUOTED_LINE.fullmatch(line):
            pairs.append((_literal(quoted[1]), _literal(quoted[2])))
        elif written := next(filter(None, (form.fullmatch(line) for form in _WRITTEN_PAIRS)), None):
            pairs.append((written[1], written[2]))
        else:
            raise MergescopeError(
                f"Line {number} of the merges, {line!r:.60}, is not two parts. Write a merge as “e s” or as "
                "(b'e', b's'), and a space in a token as ␣ or Ġ."
            )
    # A first merge joins two single symbols, so numbers of several digits there can only be ids.
    parts = [str(part) for pair in pairs for part in pair]
    if parts and all(re.fullmatch(r"[0-9]{1,9}", part) for part in parts) and len(parts[0] + parts[1]) > 2:
        return [tuple(int(str(part)) for part in pair) for pair in pairs]
    return pairs


def _literal(source: str) -> str | Part:
    try:
        with warnings.catch_warnings(action="ignore"):
            return int(source) if source.isdecimal() else ast.literal_eval(source)
    except (SyntaxError, ValueError):
        raise MergescopeError(f"{source:.60} in the merges is not a string that Python could have printed.") from None


def _meanings(texts: list[str], recipe: Recipe, alphabet: set[bytes]) -> dict[str, bytes]:
    """The bytes that each of a student's texts stands for."""
    meant = [_without_signs(text) for text in texts]
    if recipe.units == "bytes":
        # GPT-2's alphabet is told by Ġ and its like, or by a character that is no byte of the text as UTF-8.
        unspelled = list(spelling.unspell(Strings.of(meant)))
        has_stand_in = any("\u0100" <= character <= "\u0143" for text in texts for character in text)
        is_impossible = any(bytes([byte]) not in alphabet for text in meant for byte in text)
        if all(unspelled) and (has_stand_in or is_impossible):
            meant = unspelled
    if recipe.end_of_word is not None:
        mark = recipe.end_of_word.text.encode()
        for other in _USUAL_ENDS:
            if other != mark and other not in alphabet:
                meant = [text.removesuffix(other) + mark if text.endswith(other) else text for text in meant]
    return dict(zip(texts, meant, strict=True))


def _without_signs(text: str) -> bytes:
    """The way back from `display.visible`."""

    def meaning(sign: re.Match[str]) -> str:
        if sign[1]:
            return bytes.fromhex(sign[1]).decode("utf-8", "surrogateescape")
        return chr(int(sign[2], 16)) if sign[2] else _SIGNS[sign[0]].decode()

    try:
        return _SHOWN_CHARACTER.sub(meaning, text).encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise MergescopeError(f"{text!a:.60} in the merges holds half of a surrogate pair.") from None
