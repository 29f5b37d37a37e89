"""Token ids as people paste them."""

import re

from mergescope.errors import MergescopeError

# llama-tokenize prints `  9906 -> 'Hello'` for each token, among its log lines.
_ARROW_LINE = re.compile(r"^[ \t]*(-?\d+) -> '", re.MULTILINE)
_ID_FIELD = re.compile(r"""\{\s*["']id["']\s*:\s*(-?\d+)""")
_IDS_KEY = re.compile(r"""\b(?:input_ids|token_ids|prompt_token_ids|ids|tokens)["']?\s*[:=]""", re.IGNORECASE)
_PREAMBLE = re.compile(r"\A\ufeff?\s*(?:Out\[\d+\]:)?")
_PLAIN = re.compile(r"\[?(?:[0-9]{0,18}+[\s,]++)*+[0-9]{0,18}\]?\s*", re.ASCII)
_SEPARATORS = str.maketrans("[],", "   ")
_SCALAR = re.compile(r"\b(?:np\.u?int\d\d|tensor)\((-?\d+)\)")
_LIST = re.compile(r"\[([^\[\]]*)\]")
_NEXT_ROW = re.compile(r"[\s,]*\[\s*-?\d")
_TITLE = re.compile(r"\A[^\W\d][^\d\n]*[\n:=]")
_WORD = re.compile(r"""[^\s,;|(){}"'`]+""")
_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0*)?")


def parse_ids(text: str) -> list[int]:
    """The ids in a list, a printed tensor or encoding, llama-tokenize's output, or bare numbers.

    >>> parse_ids("tensor([[1, 15043]], device='cuda:0')")
    [1, 15043]
    """
    if _PLAIN.fullmatch(text):  # Quick, for millions of ids from a pipe.
        return list(map(int, text.translate(_SEPARATORS).split()))
    text = _SCALAR.sub(r"\1", _PREAMBLE.sub("", text).strip())
    words = _ARROW_LINE.findall(text) or _ID_FIELD.findall(text) or _WORD.findall(_list_in(text))
    return [_number(word) for word in words]


def _list_in(text: str) -> str:
    key = _IDS_KEY.search(text)
    found = _LIST.search(text, key.end() if key else 0) or _LIST.search(text)
    if not found:
        return _TITLE.sub("", text)
    if _NEXT_ROW.match(text, found.end()):
        raise MergescopeError("The ids hold several lists, as a batch does. Paste the ids of one text.")
    outside = _WORD.findall(text[: found.start()] + " " + text[found.end() :])
    if outside and all(map(_NUMBER.fullmatch, outside)):
        raise MergescopeError("Some of the ids are outside the brackets. Paste one list.")
    return found[1]


def _number(word: str) -> int:
    if number := _NUMBER.fullmatch(word):
        return int(number[1])
    if word in ("...", "…"):
        raise MergescopeError("The ids were shortened with '...' when they were printed. Print them with .tolist().")
    raise MergescopeError(
        f"{word[:40]!r} is not a token id. Give whole numbers, as a list or separated by spaces, commas or lines."
    )
