"""Reads a table of words and their counts, as people type or print one."""

import re

from mergescope.errors import MergescopeError

_COUNT = r"(?P<count>\d{1,3}(?:,\d{3})+|\d{1,18})(?:\.0)?"
_PYTHON_START = re.compile(r"""(\w+\s*=\s*)?(\w+\()?[\[({]\s*\(?\s*["']""")
_PYTHON_ROW = re.compile(rf"""(["'])(?P<word>(?:(?!\1).){{1,500}}+)\1\s*[,:]\s*{_COUNT}(?![.\w])""")
_HEADER = re.compile(
    r"\D*\b(counts?|freq|frequency|frequencies|occurrences|times|weight)\b\D*|words?\W+n\W*", re.IGNORECASE
)
_TITLE = re.compile(r"\D+:|```\w*")
# All the rows of a table have one of these forms.
_ROW_FORMS = [
    *(re.compile(rf'(?P<word>.+?) *{sign} *"?{_COUNT}"?[,;]?') for sign in "\t;,:=×"),
    re.compile(rf"(?P<word>\S+)\s+{_COUNT}[,;]?"),
    *(re.compile(rf'"?{_COUNT}"? *{sign} *(?P<word>\S+)') for sign in "\t;,:× "),
]
_LONGEST_ROW = 1000
_ADVICE = "Write a word and its count on each line, such as “low 5”."


def read_word_counts(text: str) -> dict[str, int]:
    r"""Return the words of a table in their order, each with its count. A repeated word adds up.

    >>> read_word_counts("low 5\nlower 2") == read_word_counts("{low: 5, lower: 2}") == {"low": 5, "lower": 2}
    True

    The count may come first, as `uniq -c` has it, and there may be a header. Python's and JSON's quotes are read too.
    """
    text = text.removeprefix("\ufeff").strip()
    counts: dict[str, int] = {}
    for row in _python_rows(text) if _PYTHON_START.match(text) else _plain_rows(text):
        word = _unquoted(row["word"])
        counts[word] = counts.get(word, 0) + int(row["count"].replace(",", ""))
    if not counts:
        raise MergescopeError(f"The table is empty. {_ADVICE}")
    return counts


def _python_rows(text: str) -> list[re.Match[str]]:
    rows = list(_PYTHON_ROW.finditer(text))
    if re.search("""["']""", _PYTHON_ROW.sub("", text)):
        raise MergescopeError(f"A word in the table has no whole number for a count. {_ADVICE}")
    return rows


def _plain_rows(text: str) -> list[re.Match[str]]:
    lines = re.split(r"\r\n|\r|\n", text)
    if len(lines) == 1:
        lines = re.split(r"(?<=\d)[,;]\s+", text.strip("{}"))
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    for number, line in numbered:
        if len(line) > _LONGEST_ROW:
            raise MergescopeError(f"Row {number} of the table has {len(line):,} characters. {_ADVICE}")
    # What stands above a header is a title. Any other line without a count is a mistake, and must not vanish.
    header = max((place for place, (_, line) in enumerate(numbered[:5]) if _HEADER.fullmatch(line)), default=-1)
    numbered = [(number, line) for number, line in numbered[header + 1 :] if not _TITLE.fullmatch(line)]

    most_rows = 0
    for form in _ROW_FORMS:
        rows = []
        for _, line in numbered:
            if not (row := form.fullmatch(line)):
                break
            rows.append(row)
        if len(rows) == len(numbered):
            return rows
        most_rows = max(most_rows, len(rows))
    number, line = numbered[most_rows]
    raise MergescopeError(f"Row {number} of the table, {line!r:.60}, is not just a word and a whole number. {_ADVICE}")


def _unquoted(word: str) -> str:
    """A word without the quotes that a spreadsheet put around it."""
    return word[1:-1].replace('""', '"') if len(word) > 2 and word[0] == word[-1] == '"' else word
