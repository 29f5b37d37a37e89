"""Finds a request's own text in what a template wrote.

Searching for it would mistake a message that says "user" for the template's word. So the request is rendered again
with a numbered mark on each side of each stretch of its text, and the marks are read back from the output:

    content    " <think>Hm.</think> Yes"
    marked     " <think>(2)Hm.(3)</think> (4)Yes(5)"

The marks stay inside the whitespace and the switches, such as `</think>`, so that a template trims and splits the
marked text as it does the real one.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mergescope.analysis.chat.worker.media import is_media
from mergescope.analysis.chat.worker.records import REASONING_KEYS, TEXT_KEYS, FieldName, Message, Request

# ASCII without letters, which passes unchanged through `tojson`, `upper` and Python's `repr`.
_MARK = re.compile(r"~7306149:(\d{1,9})~")
_CONTENT_KEYS = ("text", "value", "parts", "message", "refusal")  # Where other formats keep a message's content.
_NEARBY = 80  # Characters of markup that may stand between two arguments of a call.


def mark(number: int) -> str:
    return f"~7306149:{number}~"


# Marks 0 and 1 enclose a `{% generation %}` block. Marks 2n + 2 and 2n + 3 enclose stretch n.
GENERATION_MARKS = (mark(0), mark(1))


class _Stretch(NamedTuple):
    """Text between two marks."""

    message: int
    field: FieldName
    before: str = ""  # Whitespace and switches that were left outside the marks.
    after: str = ""
    group: int | None = None  # Shared by the strings of one object, such as a call, which become one span.
    rest: tuple[Any, ...] = ()  # The keys and values that follow this string in its object and cannot be marked.


@dataclass(slots=True)
class Span:
    """Where some of a request's text lies in the output."""

    start: int
    end: int
    message: int
    field: FieldName
    first_mark: int  # Between `start` and here are switches, which a generation prompt may also write.


class RequestMarker:
    """Marks one request, and then finds the marks again."""

    def __init__(self, switches: re.Pattern[str]) -> None:
        self._switches = switches
        self._stretches: list[_Stretch] = []
        self._texts: list[str] = []  # Of each stretch.
        self._seen: set[int] = set()
        self.switches_in: dict[int, tuple[str, ...]] = {}  # By message.

    def marked(self, request: Request) -> Request:
        messages = [self._message(message, index) for index, message in enumerate(request.messages)]
        tools = request.tools and [self._tool(tool) for tool in request.tools]
        documents = request.documents and [self._object(each, -1, "documents") for each in request.documents]
        return Request(messages, tools, documents, *request[3:])

    def marked_by_search(self, text: str) -> str:
        """The output with marks where each stretch is first found, for a template that refuses the marked request."""
        parts = []
        position = 0
        for number, core in enumerate(self._texts, 1):
            start = text.find(core, position)
            if start >= 0:
                parts += [text[position:start], mark(2 * number), core, mark(2 * number + 1)]
                position = start + len(core)
            elif core in text:
                self._seen.add(number - 1)
        return "".join([*parts, text[position:]])

    def locate(self, marked_text: str, text: str) -> tuple[list[Span], list[tuple[int, int]]]:
        """The spans of the request's text in `text`, in order, and those of the `{% generation %}` blocks."""
        found: list[tuple[int, int, int]] = []
        generated = []
        opened: dict[int, int] = {}
        for number, position in _mark_positions(marked_text, text):
            if number % 2 == 0:
                opened[number] = position
            elif number == 1:
                generated.append((opened.pop(0, position), position))
            elif number // 2 <= len(self._stretches):
                # A template that keeps only the end of a text has cut off its first mark.
                found.append((number // 2 - 1, opened.pop(number - 1, position), position))
        # One that keeps only the start has cut off the second.
        self._seen.update(number // 2 - 1 for number in opened)
        return self._spans(found, text), generated

    def dropped(self) -> list[tuple[int, FieldName]]:
        """The fields of which `locate` missed some text. Templates rightly leave out parts of objects."""
        if len(self._seen) == len(self._stretches):
            return []
        kept = {stretch[:2] for number, stretch in enumerate(self._stretches) if number in self._seen}
        kept_groups = {self._stretches[number].group for number in self._seen}
        fields: dict[tuple[int, FieldName], None] = {}
        for number, stretch in enumerate(self._stretches):
            if number not in self._seen and (stretch.group is None or stretch.group not in kept_groups):
                is_thought = "think" in stretch.after.lower() and stretch[:2] in kept
                fields[stretch.message, "reasoning" if is_thought else stretch.field] = None
        return list(fields)

    def _message(self, message: Message, index: int) -> Message:
        marked = message.copy()
        content = message.get("content")
        if isinstance(content, str):
            marked["content"] = self._text(content, index, "content")
        elif isinstance(content, list):
            marked["content"] = [self._part(part, index) for part in content]
        elif isinstance(content, dict):
            marked["content"] = self._object(content, index, "content")
        if len(message) == 2 and content is not None:
            return marked
        reasonings = {key: message[key] for key in REASONING_KEYS if isinstance(message.get(key), str)}
        # One text under two keys needs to be written only once.
        marked_texts = {text: self._text(text, index, "reasoning") for text in dict.fromkeys(reasonings.values())}
        marked |= {key: marked_texts[text] for key, text in reasonings.items()}
        if isinstance(calls := message.get("tool_calls"), list):
            marked["tool_calls"] = [self._object(call, index, "tool_calls") for call in calls]
        elif "function_call" in message:
            marked["function_call"] = self._object(message["function_call"], index, "tool_calls")
        if not content:
            marked |= {key: self._object(message[key], index, "content") for key in _CONTENT_KEYS if key in message}
        return marked

    def _part(self, part: Any, index: int) -> Any:
        if isinstance(part, str):
            return self._text(part, index, "content")
        if not isinstance(part, dict):
            return part
        if "type" not in part and "text" not in part and not is_media(part):  # One item of a tool's result.
            return self._object(part, index, "content")
        field: FieldName = "reasoning" if part.get("type") in ("thinking", "reasoning") else "content"
        return part | {key: self._text(part[key], index, field) for key in TEXT_KEYS if isinstance(part.get(key), str)}

    def _tool(self, tool: dict[str, Any]) -> dict[str, Any]:
        """Marks a tool's description alone, since a template may branch on any string of a schema."""
        if isinstance(tool.get("function"), dict):
            return tool | {"function": self._tool(tool["function"])}
        key = "description" if tool.get("description") else "name"
        if not isinstance(tool.get(key), str):
            return tool
        return tool | {key: self._enclosed(tool[key], _Stretch(-1, "tools", group=-1))}

    def _text(self, text: str, index: int, field: FieldName) -> str:
        if not text or text.isspace():
            return text
        pieces = self._switches.split(text)  # Text and switches by turns.
        if len(pieces) > 1:
            self.switches_in[index] = tuple(dict.fromkeys([*self.switches_in.get(index, ()), *pieces[1::2]]))
            if not "".join(pieces[::2]).strip():
                pieces = [text]
        cores = []
        outside = [""]  # What stands before, between and after the cores.
        for place, piece in enumerate(pieces):
            core = "" if place % 2 else piece.strip()
            if core:
                start = piece.index(core[0])
                outside[-1] += piece[:start]
                outside.append(piece[start + len(core) :])
                cores.append(core)
            else:
                outside[-1] += piece
        marked = [outside[0]]
        for place, core in enumerate(cores):
            stretch = _Stretch(index, field, "" if place else outside[0], outside[place + 1])
            marked += [self._enclosed(core, stretch), stretch.after]
        return "".join(marked)

    def _object(self, value: Any, index: int, field: FieldName) -> Any:
        """Marks the strings of a call, a document or a tool's result."""
        stretch = _Stretch(index, field, group=len(self._stretches))
        unmarked: list[Any] = []

        def marked(value: Any, depth: int) -> Any:
            if isinstance(value, list):
                return [marked(item, depth + 1) for item in value]
            if isinstance(value, dict):
                copy = value.copy()
                for key, item in value.items():
                    if depth or key not in ("id", "type"):  # Templates compare these two.
                        unmarked.append(key)
                        copy[key] = marked(item, depth + 1)
                return copy
            if isinstance(value, str) and value.strip():
                unmarked.clear()
                return self._enclosed(value, stretch)
            unmarked.append(value)
            return value

        result = marked(value, 0)
        if unmarked and len(self._stretches) != stretch.group:
            self._stretches[-1] = stretch._replace(rest=tuple(unmarked))
        return result

    def _enclosed(self, text: str, stretch: _Stretch) -> str:
        self._stretches.append(stretch)
        number = 2 * len(self._stretches)
        core = text.strip()
        self._texts.append(core)
        return text.replace(core, f"{mark(number)}{core}{mark(number + 1)}", 1)

    def _spans(self, found: list[tuple[int, int, int]], text: str) -> list[Span]:
        spans: list[Span] = []
        previous = None
        for place, (number, start, end) in enumerate(found):
            stretch = self._stretches[number]
            if number in self._seen and stretch.field == "tool_calls":
                continue  # The function's name again, in the heading of its result.
            self._seen.add(number)
            span = Span(start, end, stretch.message, stretch.field, start)
            limit = found[place + 1][1] if place + 1 < len(found) else len(text)
            if stretch.before:
                span.start -= self._matched_length(stretch.before, text[spans[-1].end if spans else 0 : start], True)
            if stretch.after:
                span.end += self._matched_length(stretch.after, text[end:limit], False)
            if stretch.rest:
                span.end = _end_of_values(stretch.rest, text, end, limit)
            if previous and previous[:2] == stretch[:2] and _belong_together(previous, stretch, spans[-1], span, text):
                spans[-1].end = span.end
            else:
                spans.append(span)
            previous = stretch
        return spans

    def _matched_length(self, outside: str, beside: str, backwards: bool) -> int:
        """How much of the output `beside` a stretch is the text that was left `outside` its marks.

        A template may take `<think>` out of a message and write it back with other whitespace.
        """
        switches = self._switches.findall(outside)
        if backwards:
            outside = outside[::-1]
            beside = beside[::-1]
            switches = [switch[::-1] for switch in reversed(switches)]
        if beside.startswith(outside):
            return len(outside)
        length = 0
        for switch in switches:
            start = beside.find(switch, length)
            if start < 0 or beside[length:start].strip():
                return 0
            length = start + len(switch)
        return length


def shared_length(a: Sequence[str], b: Sequence[str]) -> int:
    """The length of the start that two strings or lists have in common."""
    differences = (place for place, (left, right) in enumerate(zip(a, b, strict=False)) if left != right)
    return next(differences, min(len(a), len(b)))


def _belong_together(first: _Stretch, second: _Stretch, left: Span, right: Span, text: str) -> bool:
    if first.group is not None:
        return first.group == second.group
    return bool(first.after) and not text[left.end : right.start].strip()


def _end_of_values(items: Sequence[Any], text: str, end: int, limit: int) -> int:
    """The end of the numbers, booleans and nulls that close an object, which are found by following its keys."""
    cursor = end
    for item in items:
        spellings = [item] if isinstance(item, str) else [json.dumps(item), str(item)]
        hits = [(text.find(each, cursor, min(cursor + _NEARBY + len(each), limit)), each) for each in spellings]
        if ends := [start + len(each) for start, each in hits if start >= 0]:
            cursor = min(ends)
            if not isinstance(item, str):
                end = cursor
    return end


def _mark_positions(marked_text: str, text: str) -> Iterator[tuple[int, int]]:
    """Each mark's number, and its place in the real text."""
    pieces = _MARK.split(marked_text)  # Text and numbers by turns.
    position = 0
    for piece, number in zip(pieces[::2], pieces[1::2], strict=False):
        if text.startswith(piece, position):
            position += len(piece)
        else:
            position = _end_of_changed(piece, text, position)
        yield int(number), position


def _end_of_changed(piece: str, text: str, position: int) -> int:
    """Where a piece ends that the marks have changed, as they do if a template writes a message's length."""
    horizon = position + 2 * len(piece) + 1000
    shared = shared_length(piece, text[position : position + len(piece)])
    length = len(piece)
    while length:
        start = text.find(piece[-length:], position + max(shared - length, 0), horizon)
        if start >= 0:
            return start + length
        length //= 2
    return position + shared
