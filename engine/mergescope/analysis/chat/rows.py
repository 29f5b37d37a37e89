"""Turns a dataset's rows into requests: `messages`, ShareGPT, Alpaca, prompt with completion, and plain text."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from mergescope.analysis.chat.request import read_messages, read_objects
from mergescope.analysis.chat.worker.records import Message, Request
from mergescope.errors import MergescopeError
from mergescope.report.prose import listed, quoted

RowFormat = Literal["messages", "ShareGPT", "Alpaca", "prompt/completion", "text"]

_LIST_COLUMNS = ("messages", "conversations", "conversation")
_PAIR_COLUMNS: tuple[tuple[str, str, RowFormat], ...] = (
    ("instruction", "output", "Alpaca"),
    ("instruction", "response", "Alpaca"),
    ("prompt", "completion", "prompt/completion"),
    ("prompt", "response", "prompt/completion"),
    ("question", "answer", "prompt/completion"),
    ("question", "response", "prompt/completion"),
)
_PROMPT_COLUMNS = ("prompt", "question", "instruction", *_LIST_COLUMNS)
_JSON_MESSAGES = re.compile(r'\[\s*\{\s*"(?:(?:role|content)"\s*:|from"\s*:\s*"(?:human|gpt|system)")')
_TEMPLATED = re.compile(r"\s*(?:<[^\s<>]{1,40}>|\[INST\])")
_SHAREGPT_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "model": "assistant",
    "observation": "tool",
    "function_response": "tool",
}


class Conversation(NamedTuple):
    """One row, as a request to train on."""

    request: Request
    format: RowFormat
    unused: list[str]  # The columns that had a value and were not read.


def holds_conversations(columns: Collection[str], column: str | None = None) -> bool:
    """Whether rows with these columns are conversations. `column` is one that the user named as the list of turns."""
    names = {name.strip().lower() for name in columns}
    if column is not None:
        return column.strip().lower() in names.intersection(_LIST_COLUMNS)
    return not names.isdisjoint(_LIST_COLUMNS) or any({first, second} <= names for first, second, _ in _PAIR_COLUMNS)


def read_conversations(record: Any, column: str | None = None) -> list[Conversation]:
    """As `read_row`, but a row with `chosen` and `rejected` holds two conversations, and gives both."""
    cells = _cells(record) if isinstance(record, Mapping) and column is None else {}
    if isinstance(cells.get("chosen"), bool | None):
        return [read_row(record, column)]
    answers = [_as_turns("assistant", cells.pop(name)) for name in ("chosen", "rejected") if name in cells]
    name = next((name for name in _PROMPT_COLUMNS if name in cells), None)
    prompt = cells.pop(name) if name else []
    conversations = []
    for turns in answers:
        rest = cells.copy()
        if _role_of(next(iter(turns), None)) in ("system", "user"):
            before = []  # This side repeats the prompt.
        elif name == "instruction" and isinstance(prompt, str):
            before = _alpaca_prompt(prompt, rest)
        else:
            before = _as_turns("user", prompt)
        conversations.append(_conversation(before + turns, "prompt/completion", rest))
    return conversations


def read_row(record: Any, column: str | None = None) -> Conversation:
    """The conversation in a row. Raises MergescopeError, whose message is the reason, if it holds none.

    `column` names the column that holds the list of turns, if it has none of the usual names.
    """
    if isinstance(record, list):
        record = {column or "messages": record}
    if not isinstance(record, Mapping):
        raise MergescopeError("The row is not a JSON object.")
    # Each cell is removed as it is read, so that the unused ones remain.
    cells = _cells(record)
    messages, row_format = _turns(cells, column)
    return _conversation(messages, row_format, cells)


def _conversation(messages: list[Any], row_format: RowFormat, cells: dict[str, Any]) -> Conversation:
    """`cells` are those of the row that did not give the messages."""
    for name in () if row_format == "text" else ("system", "system_prompt"):
        if cells.get(name) and not (messages and _role_of(messages[0]) == "system"):
            messages = [_turn("system", cells.pop(name)), *messages]
    arguments = _parsed(cells.pop("chat_template_kwargs", None), "chat_template_kwargs")
    if not isinstance(arguments, dict | None):
        raise MergescopeError("`chat_template_kwargs` must be a JSON object.")
    request = Request(
        read_messages(messages),
        read_objects(_parsed(cells.pop("tools", None), "tools"), "tools"),
        read_objects(_parsed(cells.pop("documents", None), "documents"), "documents"),
        arguments,
        add_generation_prompt=False,
    )
    unused = [name for name, value in cells.items() if value not in ("", [], {})]
    return Conversation(request, row_format, unused)


def _cells(record: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are not null, by their columns' names in lower case."""
    return {name.strip().lower(): value for name, value in record.items() if value is not None}


def _turns(cells: dict[str, Any], column: str | None) -> tuple[list[Any], RowFormat]:
    if column and column.strip().lower() == "text" and _is_plain_text(cells.get("text")):
        return [_turn("assistant", cells.pop("text"))], "text"
    for name in [column.strip().lower()] if column else _LIST_COLUMNS:
        if name in cells:
            turns = _parsed(cells.pop(name), name)
            if not isinstance(turns, list):
                raise MergescopeError(f"{quoted(name)} is not a list of turns.")
            return _as_turns("user", turns), "ShareGPT" if _is_sharegpt(turns) else "messages"
    if column:
        raise MergescopeError(f"The row has no {quoted(column)}.")
    for first, second, row_format in _PAIR_COLUMNS:
        if first in cells and second in cells:
            prompt = cells.pop(first)
            answer = cells.pop(second)
            if row_format == "Alpaca":
                return [*_alpaca_prompt(prompt, cells), _turn("assistant", answer)], row_format
            return [*_as_turns("user", prompt), *_as_turns("assistant", answer)], row_format
    if _is_plain_text(cells.get("text")):
        return [_turn("assistant", cells.pop("text"))], "text"
    raise MergescopeError(
        f"The row has {listed(map(quoted, cells), 8) if cells else 'no values'}. A conversation needs `messages`, "
        "`conversations`, `instruction` with `output`, `prompt` with `completion`, or a finished `text`."
    )


def _is_sharegpt(turns: list[Any]) -> bool:
    return bool(turns) and isinstance(turns[0], dict) and "from" in turns[0]


def _is_plain_text(cell: Any) -> bool:
    """Trainers take a column called `text` as it is. It is kept as one answer, since all of it is trained."""
    return isinstance(cell, str) and not _JSON_MESSAGES.match(cell)


def _from_sharegpt(turn: Any, number: int) -> Message:
    if not isinstance(turn, dict) or not isinstance(turn.get("from"), str) or turn.get("value") is None:
        raise MergescopeError(f"Turn {number} needs both `from` and `value`.")
    speaker = turn["from"].lower()
    if speaker != "function_call":
        others = {key: value for key, value in turn.items() if key not in ("from", "value")}
        return others | _turn(_SHAREGPT_ROLES.get(speaker, speaker), turn["value"])
    called = _parsed(turn["value"], "function_call")
    calls = [{"type": "function", "function": call} for call in (called if isinstance(called, list) else [called])]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def _alpaca_prompt(instruction: Any, cells: dict[str, Any]) -> list[Message]:
    history = _parsed(cells.pop("history", None), "history") or []
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise MergescopeError("`history` must be a list of [question, answer] pairs.")
    messages = []
    for question, answer in history:
        messages += [_turn("user", question), _turn("assistant", answer)]
    parts = [instruction, cells.pop("input", "") or cells.pop("context", "")]
    return [*messages, _turn("user", "\n\n".join(_text(part) for part in parts if part != ""))]


def _as_turns(role: str, value: Any) -> list[Any]:
    """A prompt or a completion is a text, a message or a list of messages, which a CSV file holds as JSON."""
    if isinstance(value, str) and _JSON_MESSAGES.match(value):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, list | dict):
        return [_turn(role, value)]
    turns = value if isinstance(value, list) else [value]
    return [_from_sharegpt(turn, number) for number, turn in enumerate(turns, 1)] if _is_sharegpt(turns) else turns


def _turn(role: str, value: Any) -> Message:
    return {"role": role, "content": _text(value)}


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise MergescopeError("A turn's text is not a string.")
    return str(value)


def _role_of(message: Any) -> Any:
    return message.get("role") if isinstance(message, dict) else None


def _parsed(cell: Any, name: str) -> Any:
    """A cell that holds a list or an object, which CSV files and many datasets store as a string of JSON."""
    if not isinstance(cell, str):
        return cell
    try:
        return json.loads(cell) if cell.strip() else None
    except (ValueError, RecursionError):
        cause = " It looks like a prompt that a chat template has written." if _TEMPLATED.match(cell) else ""
        raise MergescopeError(f"{quoted(name)} is a string, and not valid JSON.{cause}") from None
