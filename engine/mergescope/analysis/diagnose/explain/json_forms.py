"""Two prompts that hold the same JSON, written in two ways. Each engine for chat templates has its own `tojson`."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mergescope.analysis.diagnose.mistakes.text import OTHER_TEXT
from mergescope.analysis.diagnose.mistakes.variant import Mistake, editing_text

_ADVICE = (
    "The model knows only the form that it was trained on. transformers' `tojson` is Python's `json.dumps` with "
    "`ensure_ascii=False`: keys stay in order, a space follows `,` and `:`, and nothing is escaped for HTML."
)
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_OBJECTS = 200
# Each is a pattern, and what to say of a text that has more of it than the other, or less.
_TRAITS = (
    (r'":\S', "no spaces after `,` and `:`", "spaces after `,` and `:`"),
    (r'\{\n\s*"', "indented lines", "no indented lines"),
    (r"\\u00(?:3[cCeE]|2[67])", "`<`, `>`, `&` and `'` escaped for HTML", "no escapes for HTML"),
    (r"\\u(?!00[0-7])", "`\\u` escapes for what is not ASCII", "no `\\u` escapes for what is not ASCII"),
    (r"\\/", "`\\/` for `/`", "`/` for `\\/`"),
    (r"\d\.0\b", "`.0` after whole numbers", "no `.0` after whole numbers"),
)


class _Parsed(NamedTuple):
    between: list[str]  # The text around the objects.
    objects: list[Any]


def json_guesses(ours: str, theirs: str) -> Iterator[Mistake]:
    """That the program got the same prompt with its JSON in another form."""
    our_json = _parsed(ours)
    if not our_json.objects:
        return
    change = editing_text(lambda _: theirs)
    their_json = _parsed(theirs)
    if our_json == their_json:
        traits = [*_key_orders(our_json.objects, their_json.objects), *_traits(ours, theirs)]
        clause = f"got the same JSON in another form ({'; '.join(traits) or 'other spaces'})"
        yield OTHER_TEXT(clause, change, advice=_ADVICE)
    elif any(str(each) in theirs for each in our_json.objects):
        clause = "got the text with an object printed as Python prints it, in single quotes, and not as JSON"
        yield OTHER_TEXT(clause, change, advice=_ADVICE)


def _parsed(text: str) -> _Parsed:
    decoder = json.JSONDecoder()
    parsed = _Parsed([], [])
    done = 0
    for found in list(_OBJECT_START.finditer(text))[:_MOST_OBJECTS]:
        if found.start() < done:
            continue
        try:
            value, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError):  # Prompts also show the form of a call, with gaps in it.
            continue
        parsed.between.append(text[done : found.start()])
        parsed.objects.append(value)
        done = end
    parsed.between.append(text[done:])
    return parsed


def _key_orders(ours: list[Any], theirs: list[Any]) -> Iterator[str]:
    our_keys, their_keys, sorted_keys = (
        re.findall(r'"\w+":', written)
        for written in (json.dumps(ours), json.dumps(theirs), json.dumps(theirs, sort_keys=True))
    )
    if our_keys != their_keys:
        yield "sorted keys" if their_keys == sorted_keys else "keys in another order"


def _traits(ours: str, theirs: str) -> Iterator[str]:
    for pattern, more, fewer in _TRAITS:
        surplus = len(re.findall(pattern, theirs)) - len(re.findall(pattern, ours))
        if surplus:
            yield more if surplus > 0 else fewer
