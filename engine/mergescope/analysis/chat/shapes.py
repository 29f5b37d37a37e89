"""Says why a template refused a request, by trying the other shapes in which programs send the same conversation."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations, pairwise
from typing import Any

from mergescope.analysis.chat.request import with_parts
from mergescope.analysis.chat.sandbox import BrokenTemplateError
from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import FieldName, Message, Request
from mergescope.report.prose import listed, quoted

_CALL_ID = "call00000"  # Mistral's templates take only nine letters and digits.
_ONLY_TEXT = "content as a string of text, without images or other media"
_ALTERNATING = "no role twice in a row: join such messages into one"


def what_it_needs(template: ChatTemplate, request: Request) -> str:
    """A sentence that names the one or two changes after which the template takes a request, or "" if none does."""
    names = [name for name, change in _CHANGES.items() if change(request) != request]
    trials = [*combinations(names, 1), *combinations(names, 2)]
    with suppress(BrokenTemplateError):
        for trial in trials:
            changed = request
            for name in trial:
                changed = _CHANGES[name](changed)
            if template.render([changed])[0].error is None:
                cause = _repeated_role(request.messages) if _ALTERNATING in trial else ""
                return f"{cause}It would take the conversation with {listed(trial)}."
    return ""


def what_it_keeps(template: ChatTemplate, request: Request, field: FieldName) -> str:
    """A sentence that names the one change after which the template no longer leaves out a field, or ""."""
    with suppress(BrokenTemplateError):
        for name, change in _CHANGES.items():
            changed = change(request)
            if changed == request or len(changed.messages) < len(request.messages) or name == _ONLY_TEXT:
                continue
            [result] = template.render([changed], layout=True)
            if result.error is None and all(dropped != field for _, dropped in result.dropped):
                return f"It needs {name}."
    return ""


def functions_called(message: Message) -> Iterator[dict[str, Any]]:
    """The object with the `name` and `arguments` of each of a message's calls."""
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        match call:
            case {"function": {"arguments": _} as function} | ({"arguments": _} as function):
                yield function


def _each_message(change: Callable[[Message], None], request: Request) -> Request:
    messages = json.loads(json.dumps(request.messages))
    for message in messages:
        change(message)
    return request._replace(messages=messages)


def _parse_arguments(message: Message) -> None:
    for function in functions_called(message):
        if isinstance(function["arguments"], str):
            with suppress(ValueError, RecursionError):
                function["arguments"] = json.loads(function["arguments"] or "{}")


def _fill_arguments(message: Message) -> None:
    for function in functions_called(message):
        if function["arguments"] is None:
            function["arguments"] = {}


def _write_arguments(message: Message) -> None:
    for function in functions_called(message):
        if isinstance(function["arguments"], dict):
            function["arguments"] = json.dumps(function["arguments"])


def _join_parts(message: Message) -> None:
    parts = message.get("content")
    if isinstance(parts, list) and all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        message["content"] = "".join(part["text"] for part in parts)


def _rename_images(message: Message) -> None:
    parts = message.get("content")
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and part.get("type") == "image_url":
            part["type"] = "image"


def _keep_only_text(message: Message) -> None:
    parts = message.get("content")
    if isinstance(parts, list) and not all(isinstance(part, dict) and "text" in part for part in parts):
        message["content"] = "".join(str(part.get("text", "")) for part in parts if isinstance(part, dict))


def _write_content(message: Message) -> None:
    if isinstance(message.get("content"), dict | int | float):
        message["content"] = json.dumps(message["content"])


def _drop_empty_calls(message: Message) -> None:
    if message.get("tool_calls") == []:
        del message["tool_calls"]


def _fill_content(message: Message) -> None:
    message.setdefault("content", "")


def _name_result(message: Message) -> None:
    if message["role"] == "tool":
        message.setdefault("name", "tool")


def _give_ids(message: Message) -> None:
    if message["role"] == "tool":
        message.setdefault("tool_call_id", _CALL_ID)
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        if isinstance(call, dict):
            call.setdefault("id", _CALL_ID)


def _rename_developer(message: Message) -> None:
    if message["role"] == "developer":
        message["role"] = "system"


def _repeated_role(messages: list[Message]) -> str:
    for number, (first, second) in enumerate(pairwise(messages), 1):
        if first["role"] == second["role"] != "tool":
            return f"Messages {number} and {number + 1} both have the role {quoted(first['role'])}. "
    return ""


def _without_repeated_roles(request: Request) -> Request:
    """Leaving a message out tests the same as joining it to the one before. Each call has a result of its own."""
    first = request.messages[0]
    pairs = pairwise(request.messages)
    later = [message for earlier, message in pairs if message["role"] != earlier["role"] or message["role"] == "tool"]
    return request._replace(messages=[first, *later])


def _with_question_first(request: Request) -> Request:
    roles = [message["role"] for message in request.messages]
    first_question = roles.index("user") if "user" in roles else 0
    before = [message for message in request.messages[:first_question] if message["role"] != "assistant"]
    return request._replace(messages=before + request.messages[first_question:])


def _with_a_question(request: Request) -> Request:
    if any(message["role"] == "user" for message in request.messages):
        return request
    place = int(request.messages[0]["role"] == "system")
    question = {"role": "user", "content": "Go on."}
    return request._replace(messages=[*request.messages[:place], question, *request.messages[place:]])


def _with_system_first(request: Request) -> Request:
    system = [message for message in request.messages if message["role"] == "system"]
    others = [message for message in request.messages if message["role"] != "system"]
    return request._replace(messages=system[:1] + others)


def _without_system(request: Request) -> Request:
    others = [message for message in request.messages if message["role"] != "system"]
    return request._replace(messages=others or request.messages)


# Those that keep all of the conversation come first.
_CHANGES: dict[str, Callable[[Request], Request]] = {
    "each call's `arguments` as an object, not a string of JSON": partial(_each_message, _parse_arguments),
    "each call's `arguments` as a string of JSON, not an object": partial(_each_message, _write_arguments),
    "a call's `arguments` as `{}` where it is null": partial(_each_message, _fill_arguments),
    "no key `tool_calls` where its list is empty": partial(_each_message, _drop_empty_calls),
    "`content` as an empty string where it is null or missing": partial(_each_message, _fill_content),
    "content as a string, not a list of parts": partial(_each_message, _join_parts),
    'content as a list of parts: [{"type": "text", "text": "..."}]': with_parts,
    "the type `image` in place of `image_url`, a change that vLLM makes by itself": partial(
        _each_message, _rename_images
    ),
    "content as a string, not an object or a number": partial(_each_message, _write_content),
    "the tool's `name` in each of its results": partial(_each_message, _name_result),
    "an `id` in each call, and a `tool_call_id` in each result": partial(_each_message, _give_ids),
    "the role `system` in place of `developer`": partial(_each_message, _rename_developer),
    "a message from the user, of which it has none": _with_a_question,
    _ALTERNATING: _without_repeated_roles,
    "no message of the assistant before the user's first": _with_question_first,
    "one system message, which comes first": _with_system_first,
    "no system message": _without_system,
    _ONLY_TEXT: partial(_each_message, _keep_only_text),
}
