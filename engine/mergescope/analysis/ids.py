"""Token ids as people paste them."""

import re

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.escapes import QUOTED_STRING
from mergescope.errors import MergescopeError

# llama-tokenize prints `  9906 -> 'Hello'` for each token, among its log lines.
_ARROW_LINE = re.compile(r"^[ \t]*(-?\d+) -> '", re.MULTILINE)
_DOUBLE_ARROW_LINE = re.compile(r"^[ \t]*(\d+) <-+> ", re.MULTILINE)  # As in `100 <--> [UNK]`.
# Other programs print `9906: Hello`, `9906="Hello"` or `(9906, 'Hello')`, and llama.cpp logs `[ 'Hello':9906 ]`.
_ID_THEN_TOKEN = re.compile(
    r"""[ \t]*(\d+)[ \t]*(?:->|=>|[:=]|-[ \t]|(?=["'].*[^\d\s"']))[ \t]*+(?!-?\d+[\s,;|]*$)[^\[]"""
)
_TUPLE = re.compile(rf"\((\d+), ?b?{QUOTED_STRING}\)|\(b?{QUOTED_STRING}, ?(\d+)\)")
# Tests print `9906 'Hello', 1917 ' world',` or `Hello(9906),  world(1917),` in one line.
_ID_AND_QUOTED = re.compile(r"(?<!\S)(\d+) '.{0,200}?',(?=\s+\d+ '|\s*\Z)", re.DOTALL)
_ID_IN_PARENTHESES = re.compile(r"\((\d+)\)(?=, |,?\s*\Z)")
_LOGGED_LIST = re.compile(r"\A[^\[]*+\[ '.*':\d+ \]", re.DOTALL)
_LOGGED_ID = re.compile(r"':(\d+)(?=, '| \]\Z)")
_ID_FIELD = re.compile(r"""\{\s*["']id["']\s*:\s*(-?\d+)""")
_IDS_KEY = re.compile(r"""\b(?:input_ids|token_ids|prompt_token_ids|ids|tokens)["']?\s*[:=]""", re.IGNORECASE)
_NOTEBOOK_PROMPT = re.compile(r"\A\ufeff?(?:(?:\s*In \[\d+\]:(?:(?!In \[).)*?)??\s*Out\[\d+\]:)?", re.DOTALL)
_BARE_NUMBERS = re.compile(r"\[?(?:[0-9]{0,18}+[\s,]++)*+[0-9]{0,18}\]?\s*", re.ASCII)
_SEPARATORS = str.maketrans("[],", "   ")
_SCALAR = re.compile(r"\b(?:np\.u?int\d\d|tensor|Optional|Some)\((-?\d+)\)")
_SHAPE = re.compile(r"""\b(?:dims|shape|Size|TensorShape)["']?\s*[:=(]\s*\[[^\[\]]*\]""")
_LIST = re.compile(r"\[([^\[\]]*)\]")
_INDEX = re.compile(r"(?<=\w)\[(\d)\]")  # As in `texts[0]`.
_NEXT_ROW = re.compile(r"[\s,)]*(?:\w+\()?\[\s*-?\d")
_LIST_AFTER_KEY = re.compile(_IDS_KEY.pattern + r"\s*\[\s*\d", re.IGNORECASE)
_TITLE = re.compile(r"\A[^\W\d][^\d\n]*[\n:=]")
_WORD = re.compile(r"""[^\s,;|(){}"'`]+""")
_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0*|[nLuU]|_?[iu](?:32|64))?")  # JavaScript prints `15043n`.
_FAILED_LOOKUP = re.compile(r"\b(?:null|undefined|None|nil|NaN)\b(?=\s*(?:[,\]]|\Z))")

NO_ID = -1  # Stands where a program found no id for a token.

# A row number and an id: `0  15496`, `0,15496`, `0: 15496`, `[0] 15496` or `| 0 | 15496 |`.
_NUMBERED_ROW = re.compile(
    r"""[\s|\["]*+(\d{1,9})(?:\.(?=\s)|[\s,;:|=\]")])[\s,;:|="]*+(-?\d{1,18})(?:\.0*)?[\s|"]*+"""
)
# A table's header or rule, and the line that pandas prints under a column.
_HEADER = re.compile(r"\D*|[\s,]+0\s*")
_PANDAS_FOOTER = re.compile(r"(?:Name: .*, )?(?:Length: \d+, )?dtype: \w+\s*")
_MOST_HEADER_LINES = 3
# `15,496` with no other comma touching it, unlike the same characters in `1,15,496,2`.
_THOUSANDS = re.compile(r"(?<![\d,])[1-9]\d{0,2},\d{3}(?!,?\d)")
_COMPACT_LIST = re.compile(r"\[[\d,]+\]")

# A long run of ids with one separator throughout, as `encode`, `encode --json` and Python print them.
_LONG_RUNS = {
    " ": rb"\s*+(\d{1,18}+(?: \d{1,18}+)*+|\d{1,18}+(?:\r?\n\d{1,18}+)*+)\s*+",
    ",": rb'\s*+(?:\{"ids": )?\[(\d{1,18}+(?:, ?\d{1,18}+)*+)\](?:, "count": [^\[\]]*+)?\s*+',
}
_LONG_INPUT_BYTES = 1 << 20


def parse_ids(text: str, *, from_program: bool = False) -> list[int]:
    """Return the ids in a list, a printed tensor or encoding, llama-tokenize's output, a table or bare numbers.

    Text that can be read in two ways, such as `15,496`, raises an error. With `from_program` it is two ids, since
    a program that prints ids does not group their digits.

    >>> parse_ids("tensor([[1, 15043]], device='cuda:0')")
    [1, 15043]
    >>> parse_ids("0  15496\\n1    612")
    [15496, 612]
    """
    text = _SHAPE.sub("", _SCALAR.sub(r"\1", _NOTEBOOK_PROMPT.sub("", text)))
    if words := _ids_beside_tokens(text):
        return [_number(word) for word in words]
    if (column := _column_beside_row_numbers(text, from_program)) is not None:
        return column
    if not from_program:
        _refuse_thousands(text)
    if _BARE_NUMBERS.fullmatch(text):  # This is the quick way, for millions of ids from a pipe.
        return list(map(int, text.translate(_SEPARATORS).split()))
    return [_number(word) for word in _WORD.findall(_list_in(text.strip()))]


def parse_long_run(data: bytes) -> NDArray[np.int64] | None:
    """Return millions of plainly printed ids with no Python object for each, or None if `parse_ids` is needed."""
    if len(data) > _LONG_INPUT_BYTES:
        for separator, shape in _LONG_RUNS.items():
            if found := re.fullmatch(shape, data):
                return np.fromstring(found[1], np.int64, sep=separator)
    return None


def with_failed_lookups(text: str) -> str:
    """Return pasted ids with NO_ID for each `null`, `undefined` or `None` that stands among them."""
    return _FAILED_LOOKUP.sub(str(NO_ID), text)


def is_from_llama_cpp(text: str) -> bool:
    """Whether pasted ids are in the form that llama.cpp prints."""
    return bool(_ARROW_LINE.search(text) or _LOGGED_LIST.search(text))


def _ids_beside_tokens(text: str) -> list[str]:
    """The ids of a listing that shows each token too, or nothing if the text is no such listing."""
    if words := _ARROW_LINE.findall(text):
        return words
    # Beside a list of ids, the field `id` numbers something else, such as the request.
    if not _LIST_AFTER_KEY.search(text) and (words := _ID_FIELD.findall(text) or _DOUBLE_ARROW_LINE.findall(text)):
        return words
    if logged := _LOGGED_LIST.search(text):
        return _LOGGED_ID.findall(logged[0])
    if text.rstrip().endswith("',") and (words := _ID_AND_QUOTED.findall(text)):
        return words
    if len(words := _ID_IN_PARENTHESES.findall(text)) > 1:
        return words
    if not _TUPLE.sub("", text).strip("[], \r\n"):
        return [first or last for first, last in _TUPLE.findall(text)]
    lines = [line for line in text.splitlines() if line.strip()]
    rows = [_ID_THEN_TOKEN.match(line) for line in lines]
    words = [row[1] for row in rows if row]
    # Numbers that count from 0 or 1 are those of the rows.
    counts_rows = words in ([str(row + first) for row in range(len(words))] for first in (0, 1))
    return words if len(words) == len(lines) > 1 and not counts_rows else []


def _column_beside_row_numbers(text: str, from_program: bool) -> list[int] | None:
    """The second column of a table whose first column counts its rows, or None if the text is no such table."""
    lines = [line for line in text.splitlines() if line.strip()]
    for _ in range(_MOST_HEADER_LINES):
        if lines and _HEADER.fullmatch(lines[0]):
            del lines[0]
    from_pandas = bool(lines and _PANDAS_FOOTER.fullmatch(lines[-1]))
    if from_pandas:
        del lines[-1]
    if len(lines) < 2 and not from_pandas:
        return None

    row_numbers = []
    ids = []
    for line in lines:
        row = _NUMBERED_ROW.fullmatch(line)
        if not row:
            return None
        row_numbers.append(int(row[1]))
        ids.append(int(row[2]))
    counts_up = all(number == row_numbers[0] + place for place, number in enumerate(row_numbers))
    if from_pandas or (counts_up and row_numbers[0] == 0):
        return ids
    if not from_program:
        _refuse_thousands(text)
    if counts_up and (row_numbers[0] == 1 or len(ids) > 2):
        return ids
    if from_program:
        return None
    raise MergescopeError(
        "The ids are ambiguous: each line has two numbers, and the first may be a row number. "
        "Paste only the column of ids, or put all the ids in one list."
    )


def _refuse_thousands(text: str) -> None:
    if "," in text and (found := _THOUSANDS.search(_COMPACT_LIST.sub("", text))):
        raise MergescopeError(
            f"The ids are ambiguous: {found[0]!r} may be one id or two. "
            f"Write {found[0].replace(',', '')} for one, or {found[0].replace(',', ', ')} for two."
        )


def _list_in(text: str) -> str:
    """What stands between the brackets of the list of ids, or the text without its title if it has no brackets."""
    text = _INDEX.sub(r"_\1", text)
    key = _IDS_KEY.search(text)
    found = _LIST.search(text, key.end() if key else 0) or _LIST.search(text)
    if not found:
        return _TITLE.sub("", text)
    if _NEXT_ROW.match(text, found.end()):
        raise MergescopeError("The ids hold several lists, as a batch does. Paste the ids of one text.")
    outside = _WORD.findall(text[: found.start()] + " " + text[found.end() :])
    is_number = [bool(_NUMBER.fullmatch(word)) for word in outside]
    if any(is_number) and (all(is_number) or not (key or found[1].strip())):
        raise MergescopeError("Some of the ids are outside the brackets. Paste one list.")
    return found[1]


def _number(word: str) -> int:
    if number := _NUMBER.fullmatch(word):
        return int(number[1])
    if word in ("..", "...", "…"):
        raise MergescopeError("The ids were shortened with '...' when they were printed. Print them with .tolist().")
    raise MergescopeError(
        f"{word[:40]!r} is not a token id. Give whole numbers, as a list or separated by spaces, commas or lines."
    )
