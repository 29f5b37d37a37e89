"""Warnings about tools and their calls, which a template may write in a form that the model does not know."""

import json
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

from mergescope.analysis.chat.shapes import functions_called
from mergescope.analysis.chat.worker.records import Rendered, Request
from mergescope.report.prose import listed, quoted

HTML_ESCAPE = re.compile(r"&#3[49];|&quot;|&lt;")
NULL_FIELDS = (
    "Arrow and Parquet give each object every field that any other has, and fill the gaps with null. Store tools and "
    "arguments as strings of JSON, or take the nulls out."
)

_IN_PLACE_OF_TYPE = ("anyOf", "oneOf", "allOf", "$ref")
_TYPE_IN_CAPITALS = re.compile(r"type\W{1,8}upper")  # As in `value['type'] | upper`.
_PLAIN_WORDS = re.compile(r"[A-Za-z ]{12,}")  # No template escapes these.
_PRINTED_BY_PYTHON = re.compile(
    r"(?P<list>\['\w+', '\w+')[^\]\n]{0,40}\]|(?P<object>\{'(?!type': 'text')\w+': )[^}\n]{1,40}\}?"
)
_MOST_PRINTED = 100


def call_warnings(source: str, request: Request, rendered: Rendered) -> Iterator[str]:
    """What a template, whose text is `source`, did wrong with the calls of a request."""
    arguments = [function["arguments"] for message in request.messages for function in functions_called(message)]
    raw = [each for each in arguments if isinstance(each, str) and each.startswith("{")]
    if any(_is_quoted_again(each, rendered) for each in raw):
        yield (
            "A call's `arguments` is a string of JSON, which the template has quoted a second time. It needs an "
            "object, so a server must parse the string first."
        )
    if any(re.search(r"\{\s*" + re.escape(each), rendered.text) for each in raw):
        yield (
            "A call's `arguments` is a string of JSON, which the template has put inside braces of its own. It needs "
            "an object, which it writes in the model's syntax."
        )
    yield from islice(_damaged_arguments(source, request, rendered), 1)


def results_without_a_call(request: Request) -> Iterator[str]:
    for number, (answer, result) in enumerate(pairwise(request.messages), 2):
        is_empty = answer["role"] == "assistant" and not answer.get("content") and not list(functions_called(answer))
        if is_empty and result["role"] == "tool":
            yield (
                f"Message {number} is a tool's result, but the answer before it is empty and has no `tool_calls`. The "
                "model does not see the call that it made."
            )


def quoted_results(request: Request, rendered: Rendered) -> Iterator[str]:
    """Some models are trained on results in this form, so it is a remark and no warning."""
    results = [message.get("content") for message in request.messages if message["role"] in ("tool", "ipython")]
    raw = [each for each in results if isinstance(each, str) and each.startswith(("{", "["))]
    if any(_is_quoted_again(each, rendered) for each in raw):
        yield (
            "A tool's result is a string of JSON, which the template has quoted a second time. The model sees one "
            "string with escaped quotes, and not the object."
        )


def _is_quoted_again(text: str, rendered: Rendered) -> bool:
    return any(json.dumps(text, ensure_ascii=escapes) in rendered.text for escapes in (False, True))


def schema_warnings(source: str, request: Request, rendered: Rendered) -> Iterator[str]:
    """The same for the tools that are offered, and for any other object of the request."""
    if nulls := null_fields(request, rendered):
        yield f"The prompt has null for {listed(map(quoted, nulls))}. {NULL_FIELDS}"
    if (escape := HTML_ESCAPE.search(rendered.text)) and escape[0] not in str(request) + source:
        yield (
            f"The template escapes text as HTML, such as {quoted(escape[0])}, so its JSON is no longer JSON. Joining a "
            "text to one that is marked `safe` does this."
        )
    yield from islice(_mangled_parameters(source, request, rendered), 1)
    if printed := _printed_by_python(source, request, rendered):
        yield (
            f"The template prints a list or an object as Python does: {quoted(printed)}. It probably expects a "
            "string there. Other engines write something else, or fail."
        )


def null_fields(request: Request, rendered: Rendered) -> list[str]:
    """The parameters of tools that are null, which no schema allows, and that the template wrote as such."""
    names = [name for name, schema in _parameters(request) if schema is None and name in rendered.text]
    return list(dict.fromkeys(names)) if names and re.search("null|None", rendered.text) else []


def _printed_by_python(source: str, request: Request, rendered: Rendered) -> str | None:
    """The first list or object in Python's notation that is no part of the request's own strings, such as code."""
    printed = list(islice(_PRINTED_BY_PYTHON.finditer(rendered.text), _MOST_PRINTED))
    if not printed:
        return None
    given = json.dumps(request, ensure_ascii=False) + source
    for found in printed:
        # Only the start is compared, since a template may have escaped something in the rest.
        if (found["list"] or found["object"]) not in given:
            return found[0]
    return None


def _mangled_parameters(source: str, request: Request, rendered: Rendered) -> Iterator[str]:
    if (-1, "tools") in rendered.dropped:
        return
    for name, schema in _parameters(request):
        if not isinstance(schema, dict):
            continue
        words = _PLAIN_WORDS.search(str(schema.get("description")))
        if words and words[0].strip() not in rendered.text:
            yield f"The template leaves out the parameter {quoted(name)}, or its description."
        is_lost = any(key in schema and key not in rendered.text for key in _IN_PLACE_OF_TYPE)
        if "type" not in schema and (is_lost or _TYPE_IN_CAPITALS.search(source)):
            yield (
                f"The parameter {quoted(name)} has no `type`, which the template expects. It writes none, and other "
                "engines may fail on that."
            )


def _parameters(request: Request) -> Iterator[tuple[str, Any]]:
    """The name and the schema of each parameter of each tool."""
    for tool in request.tools or ():
        match tool.get("function", tool):
            case {"parameters": {"properties": dict(schemas)}}:
                yield from schemas.items()


def _damaged_arguments(source: str, request: Request, rendered: Rendered) -> Iterator[str]:
    """A warning for each text argument that the model cannot read back from its call."""
    for call, given, value in _text_arguments(request, rendered):
        for quote in "'\"":
            if quote in value and quote + value + quote in call:
                yield (
                    "The template puts an argument between quotes without escaping the quote in it: "
                    f"{quoted(quote + value + quote)}. The model sees a malformed call."
                )
        written = [word for word in re.findall(r"\w+", call) if value in word] if value.isalnum() else []
        # An argument that was left out may still be part of another word, as `weather` is of `get_weather`.
        new = [word for word in written if word not in given and word not in source]
        if new and value not in written:
            yield f"The template writes the argument {quoted(value)} as {quoted(new[-1])}, which changes the call."


def _text_arguments(request: Request, rendered: Rendered) -> Iterator[tuple[str, str, str]]:
    """Each argument that is a string, after its message's calls as the template wrote them and as they were given."""
    for start, end, index, field in rendered.spans:
        if field != "tool_calls":
            continue
        call = rendered.text[start : end + 1]  # The span ends before the last argument's closing quote.
        given = str(request.messages[index].get("tool_calls"))
        for function in functions_called(request.messages[index]):
            values = function["arguments"].values() if isinstance(function["arguments"], dict) else ()
            yield from ((call, given, value) for value in values if isinstance(value, str))
