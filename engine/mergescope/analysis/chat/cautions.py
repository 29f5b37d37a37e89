"""Warnings about a request: what the template left out or misread."""

from collections.abc import Iterator

from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import OTHER_ROLES, FieldName, Rendered, Request
from mergescope.report.prose import listed, quoted

KNOWN_ROLES = frozenset({"system", "user", "assistant", *OTHER_ROLES})

_FIELD_NAMES: dict[FieldName, str] = {
    "content": "the text",
    "reasoning": "the reasoning",
    "tool_calls": "the tool calls",
    "tools": "the tools",
    "documents": "the documents",
}


def request_warnings(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    for field, what in describe_dropped(rendered).items():
        warning = f"The template leaves out {what}, so the model never sees that."
        if field == "content" and template.needs_parts:
            warning += ' It needs content as a list of parts: [{"type": "text", "text": "..."}].'
        yield warning
    roles = dict.fromkeys(message["role"] for message in request.messages)
    if unknown := [role for role in roles if role not in KNOWN_ROLES and role not in template.facts.words]:
        names = listed(map(quoted, unknown))
        yield f"The template does not name the role {names}. The usual ones are `system`, `user` and `assistant`."
    if prints_parts(request, rendered):
        yield "The template does not understand content as a list of parts, and prints the list. Give it a string."
    if _has_arguments_as_string(request) and '"{\\"' in rendered.text:
        yield (
            "A call's `arguments` is a string of JSON, which the template has quoted a second time. Servers parse it "
            "first; give it as an object to see their prompt."
        )
    if unread := [name for name in request.arguments or () if name not in template.facts.variables]:
        yield f"The template never reads {listed(map(quoted, unread))}, so that changes nothing."


def describe_dropped(rendered: Rendered) -> dict[FieldName, str]:
    """For each field that the template left out, a phrase such as "the reasoning of messages 2 and 4"."""
    numbers: dict[FieldName, list[str]] = {}
    for index, field in rendered.dropped:
        numbers.setdefault(field, []).extend([str(index + 1)] if index >= 0 else [])
    phrases = {}
    for field, messages in numbers.items():
        noun = "message" if len(messages) == 1 else "messages"
        phrases[field] = f"{_FIELD_NAMES[field]} of {noun} {listed(messages)}" if messages else _FIELD_NAMES[field]
    return phrases


def prints_parts(request: Request, rendered: Rendered) -> bool:
    """Whether a list of parts stands in the text as Python prints it."""
    if "'type': 'text'" not in rendered.text:
        return False
    contents = (message.get("content") for message in request.messages)
    return any(isinstance(content, list) and content and str(content) in rendered.text for content in contents)


def _has_arguments_as_string(request: Request) -> bool:
    for message in request.messages:
        match message.get("tool_calls"):
            case [{"function": {"arguments": str()}}, *_]:
                return True
    return False
