"""Warnings about a request: what the template left out or misread."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from mergescope.analysis.chat.request import with_parts
from mergescope.analysis.chat.shapes import AS_PARTS, functions_called
from mergescope.analysis.chat.template import ChatTemplate, template_for
from mergescope.analysis.chat.worker.records import OTHER_ROLES, REASONING_KEYS, FieldName, Rendered, Request
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted

KNOWN_ROLES = frozenset({"system", "user", "assistant", *OTHER_ROLES})
NO_GENERATION_TAGS = (
    "The template has no `{% generation %}` tags, so the loss mask here comes from the assistant's turns. "
    "transformers' `return_assistant_tokens_mask` needs those tags, and gives all zeros with this template."
)

NULL_FIELDS = (
    "Arrow and Parquet give each object every field that any other has, and fill the gaps with null. Store tools and "
    "arguments as strings of JSON, or take the nulls out."
)

HTML_ESCAPE = re.compile(r"&#3[49];|&quot;|&lt;")

_OPEN_ANSWER = re.compile(r"(?:[>|]assistant(?:<\|end_header_id\|>|\|>)?|<start_of_turn>model|<｜Assistant｜>)\s*\Z")
_EMPTY_REASONING = re.compile(r"<think>\s*</think>")
_CHARACTERS_AROUND = 20  # Quoted on each side of the place where two prompts part.
_FIELD_NAMES: dict[FieldName, str] = {
    "content": "the text",
    "reasoning": "the reasoning",
    "tool_calls": "the tool calls",
    "tools": "the tools",
    "documents": "the documents",
}


def request_warnings(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    for field, what in describe_dropped(rendered).items():
        warning = f"The template leaves out {what}, so the model never sees that part."
        if field == "content" and template.needs_parts:
            warning += f" It needs {AS_PARTS}."
        yield warning
    roles = dict.fromkeys(message["role"] for message in request.messages)
    if unknown := [role for role in roles if role not in KNOWN_ROLES and role not in template.facts.words]:
        names = listed(map(quoted, unknown))
        yield f"The template does not name the role {names}. The usual ones are `system`, `user` and `assistant`."
    if prints_parts(request, rendered):
        yield "The template does not understand content as a list of parts, and prints the list. Give it a string."
    yield from _call_warnings(template, request, rendered)
    yield from _reasoning_warnings(template, request, rendered)
    ends_with_an_answer = rendered.answers and rendered.answers[-1][1] >= len(rendered.text.rstrip())
    if request.add_generation_prompt and ends_with_an_answer:
        yield (
            "A generation prompt was asked for, but the template ends with the assistant's last turn and opens no new "
            "one. The model would start to write outside any turn."
        )
    if not request.add_generation_prompt and _OPEN_ANSWER.search(rendered.text[-_CHARACTERS_AROUND * 4 :]):
        yield "The template opens the assistant's turn at the end, though `add_generation_prompt` is false."
    if nulls := null_fields(request, rendered):
        yield f"The prompt has null for {listed(map(quoted, nulls))}. {NULL_FIELDS}"
    yield from _lost_as_parts(template, request, rendered)
    if unread := [name for name in request.arguments or () if name not in template.facts.variables]:
        yield f"The template never reads {listed(map(quoted, unread))}, so that changes nothing."


def departure_warnings(
    tokenizer: Tokenizer, template: ChatTemplate, request: Request, text: str, now: float
) -> Iterator[str]:
    """For a template that is not the model's: where its `text` first departs from that of the model's own."""
    if template.source in tokenizer.spec.about.chat_templates.values():
        return
    with suppress(MergescopeError):  # The model has no template, or a broken one.
        own_template = template_for(tokenizer, None, request.tools is not None)
        [own] = own_template.render([own_template.shaped(request)], now=now)
        if own.error is None and own.text != text:
            place = parting(text, own.text)[0].start
            around = slice(max(place - _CHARACTERS_AROUND, 0), place + _CHARACTERS_AROUND)
            yield (
                f"This template departs from the model's own, at character {place:,}. It writes "
                f"{quoted(text[around])} where the model's writes {quoted(own.text[around])}."
            )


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


def null_fields(request: Request, rendered: Rendered) -> list[str]:
    """The parameters of tools that are null, which no schema allows, and that the template wrote as such."""
    if not request.tools or not re.search("null|None", rendered.text):
        return []
    names = []
    for tool in request.tools:
        match tool:
            case {"function": {"parameters": {"properties": dict(fields)}}} | {
                "parameters": {"properties": dict(fields)}
            }:
                names += [name for name, schema in fields.items() if schema is None and name in rendered.text]
    return list(dict.fromkeys(names))


def _lost_as_parts(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    """vLLM gives every message as a list of parts to a template that takes such lists."""
    if not any(message["role"] == "tool" for message in request.messages):
        return
    reshaped = with_parts(request)
    with suppress(MergescopeError):
        [as_parts] = template.render([reshaped], layout=True)
        lost = tuple(each for each in as_parts.dropped if each not in rendered.dropped)
        roles = {request.messages[index]["role"] for index, _ in lost}
        if roles == {"tool"}:
            what = describe_dropped(Rendered(dropped=lost))["content"]
            yield (
                f"If content comes as a list of parts, the template leaves out {what}, which is a tool's result. vLLM "
                "reshapes requests so, unless `--chat-template-content-format` is `string`."
            )


def _call_warnings(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    arguments = [function["arguments"] for message in request.messages for function in functions_called(message)]
    if any(isinstance(each, str) for each in arguments) and '"{\\"' in rendered.text:
        yield (
            "A call's `arguments` is a string of JSON, which the template has quoted a second time. It needs an "
            "object, so a server must parse the string first."
        )
    raw = [each for each in arguments if isinstance(each, str) and each.startswith("{")]
    if any(re.search(r"\{\s*" + re.escape(each), rendered.text) for each in raw):
        yield (
            "A call's `arguments` is a string of JSON, which the template has put inside braces of its own. It needs "
            "an object, which it writes in the model's syntax."
        )
    if (escape := HTML_ESCAPE.search(rendered.text)) and escape[0] not in str(request) + template.source:
        yield (
            f"The template escapes text as HTML, such as {quoted(escape[0])}, so its JSON is no longer JSON. Joining a "
            "text to one that is marked `safe` does this."
        )
    yield from islice(_damaged_arguments(template, request, rendered), 1)


def _damaged_arguments(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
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
        new = [word for word in written if word not in given and word not in template.source]
        if new and value not in written:
            yield f"The template writes the argument {quoted(value)} as {quoted(new[-1])}, which changes the call."


def _text_arguments(request: Request, rendered: Rendered) -> Iterator[tuple[str, str, str]]:
    """Each argument that is a string, after its message's calls as the template wrote them and as they were given."""
    for start, end, index, field in rendered.spans:
        if field != "tool_calls":
            continue
        call = rendered.text[start : end + 1]  # The span ends before the last argument's closing quote.
        given = str(request.messages[index]["tool_calls"])
        for function in functions_called(request.messages[index]):
            values = function["arguments"].values() if isinstance(function["arguments"], dict) else ()
            yield from ((call, given, value) for value in values if isinstance(value, str))


def _reasoning_warnings(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    """transformers 5 offers reasoning under other names too. Most programs hand a message over as it is."""
    yield from _absent_reasoning(request, rendered)
    read = [key for key in REASONING_KEYS if key in template.facts.words]
    for _, _, index, field in rendered.spans:
        given = [key for key in REASONING_KEYS if field == "reasoning" and key in request.messages[index]]
        if given and read and not set(given) & set(read):
            yield (
                f"Message {index + 1} has its reasoning under {quoted(given[0])}, but the template reads "
                f"{quoted(read[0])}. It is in this prompt because transformers 5 renames the key. With transformers 4, "
                "or a server that does not rename it, the model never sees that reasoning."
            )
            return


def _absent_reasoning(request: Request, rendered: Rendered) -> Iterator[str]:
    """The model is asked to think, so it did before too. Many clients do not send that reasoning back."""
    is_asked_to_think = request.add_generation_prompt and rendered.text.rstrip().endswith("<think>")
    if is_asked_to_think and _EMPTY_REASONING.search(rendered.text) and rendered.answers:
        yield (
            "An earlier answer has no `reasoning_content`, and the template writes an empty `<think></think>` for it. "
            "If the model did reason there, the prompt departs from what it wrote, and a prompt cache misses."
        )
