"""Warnings about a request's messages: what the template left out or misread."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice

from mergescope.analysis.chat.cautions.calls import call_warnings, results_without_a_call, schema_warnings
from mergescope.analysis.chat.cautions.habits import unset_arguments
from mergescope.analysis.chat.cautions.reasoning import renamed_reasoning
from mergescope.analysis.chat.request import with_parts
from mergescope.analysis.chat.shapes import what_it_keeps
from mergescope.analysis.chat.template import ChatTemplate, template_for
from mergescope.analysis.chat.worker.records import OTHER_ROLES, REASONING_KEYS, FieldName, Message, Rendered, Request
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted

KNOWN_ROLES = frozenset({"system", "user", "assistant", *OTHER_ROLES})
NO_GENERATION_TAGS = (
    "The template has no `{% generation %}` tags, so the loss mask here comes from the assistant's turns. "
    "transformers' `return_assistant_tokens_mask` needs those tags, and gives all zeros with this template."
)

_OPEN_ANSWER = re.compile(r"(?:[>|]assistant(?:<\|end_header_id\|>|\|>)?|<start_of_turn>model|<｜Assistant｜>)\s*\Z")
# The marks show if the template loses the first few of these. The others are bookkeeping.
_ROUTINE_KEYS = {"content", "tool_calls", *REASONING_KEYS, "role", "tool_call_id", "id", "cache_control"}
_LOOP_OVER_CONTENT = re.compile(r"\bfor \w+ in \w+(\.content\b|\[.content.\])")
_RESHAPED_BY_VLLM = "vLLM reshapes requests so, unless `--chat-template-content-format` is `string`."
_LINE_OR_MARKER = re.compile(r"<[^\s<>]+>|[^<\n]+|[<\n]")
_PLAIN_HEADING = re.compile(r"(?:#+ ?)?[A-Z]\w{1,20}:")  # As in `### Instruction:` or `USER:`.
_MOST_COMPARED = 300  # Lines and markers. Comparing more takes long, and a template repeats itself in each turn.
_LONGEST_OPENING = 80
_ANSWER = "Where does this start"
_CHARACTERS_AROUND = 20  # Quoted on each side of the place where two prompts part.
_FIELD_NAMES: dict[FieldName, str] = {
    "content": "the text",
    "reasoning": "the reasoning",
    "tool_calls": "the tool calls",
    "tools": "the tools",
    "documents": "the documents",
    "media": "the images or other media",
}


def request_warnings(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    for field, what in describe_dropped(rendered).items():
        advice = what_it_keeps(template, request, field) if field in ("content", "tool_calls", "media") else ""
        yield f"The template leaves out {what}, so the model never sees that part. {advice}".rstrip()
    reads_bare_content = "content" in unset_arguments(template, request) and "set content" not in template.source
    if reads_bare_content and any(field == "content" for _, field in rendered.dropped):
        yield "The template reads a variable `content`, which nothing sets. A message's text is `message['content']`."
    yield from islice(_unseparated_messages(rendered), 1)
    roles = dict.fromkeys(message["role"] for message in request.messages)
    if unknown := [role for role in roles if role not in KNOWN_ROLES and role not in template.facts.words]:
        names = listed(map(quoted, unknown))
        yield f"The template does not name the role {names}. The usual ones are `system`, `user` and `assistant`."
    if prints_parts(request, rendered):
        yield "The template does not understand content as a list of parts, and prints the list. Give it a string."
    yield from call_warnings(template.source, request, rendered)
    yield from islice(results_without_a_call(request), 1)
    yield from schema_warnings(template.source, request, rendered)
    yield from renamed_reasoning(template, request, rendered)
    yield from _generation_prompt_warnings(template, request, rendered)
    yield from _lost_as_parts(template, request, rendered)
    if unread := unread_arguments(template, request):
        yield f"The template never reads {listed(map(quoted, unread))}, so that changes nothing."
    if unread := unread_keys(template, request, rendered):
        yield f"The template never reads a message's {listed(map(quoted, unread))}, so the model does not see that."


def _unseparated_messages(rendered: Rendered) -> Iterator[str]:
    starts = {start for start, _, _, _ in rendered.spans}
    for _, end, index, field in rendered.spans:
        heading = _PLAIN_HEADING.match(rendered.text, end)
        if heading and field == "content" and end not in starts and not rendered.text[end - 1].isspace():
            yield (
                f"The template writes {quoted(heading[0])} straight after the text of message {index + 1}, with no "
                "line break between them. The model may not take it for a heading."
            )


def unread_arguments(template: ChatTemplate, request: Request) -> list[str]:
    return [name for name in request.arguments or () if name not in template.facts.variables]


def unread_keys(template: ChatTemplate, request: Request, rendered: Rendered) -> list[str]:
    """The keys of messages that have a value, and that the template neither looks up nor prints."""
    keys: dict[str, None] = {}
    for message in request.messages:
        if message.keys() <= _ROUTINE_KEYS:
            continue
        for key, value in message.items():
            # A result's `name` only repeats that of its call.
            is_routine = key in _ROUTINE_KEYS or (key == "name" and message["role"] == "tool")
            if not is_routine and value not in ("", [], {}) and key not in template.facts.words:
                keys[key] = None
    return [key for key in keys if not any(f"{quote}{key}{quote}: " in rendered.text for quote in "\"'")]


def runtime_warnings(tokenizer: Tokenizer, template: ChatTemplate) -> Iterator[str]:
    about = tokenizer.spec.about
    if about.runtime == "ollama" and template.source in about.chat_templates.values():
        yield (
            "This is the prompt of the GGUF's own template. Ollama may write another, with a Go template or a built-in "
            "renderer, and neither is run here. `mergescope verify --url` compares what a running Ollama writes."
        )


def null_warnings(
    template: ChatTemplate, request: Request, given: list[Message], text: str, now: float
) -> Iterator[str]:
    """`given` is the messages with their null keys, which only transformers 5 drops."""
    keys = dict.fromkeys(key for message in given for key, value in message.items() if value is None)
    if not keys:
        return
    messages = [raw | checked for raw, checked in zip(given, request.messages, strict=True)]
    with suppress(MergescopeError):
        [with_nulls] = template.render([request._replace(messages=messages)], now=now)
        if with_nulls.error is None and with_nulls.text == text:
            return
        outcome = f"writes {_around_difference(with_nulls.text, text)}"
        if with_nulls.error:
            outcome = f"fails with {quoted(with_nulls.error).replace('␣', ' ')}"
        yield (
            f"The request has null for {listed(map(quoted, keys))}. transformers 5 drops such keys, as is done here. "
            f"With transformers 4, or a server that keeps them, the template {outcome}."
        )


def departure_warnings(
    tokenizer: Tokenizer, template: ChatTemplate, request: Request, text: str, now: float
) -> Iterator[str]:
    """For a template that is not the model's: where its `text` departs from that of the model's own."""
    if template.source in tokenizer.spec.about.chat_templates.values():
        return
    with suppress(MergescopeError):  # The model has no template, or a broken one.
        own_template = template_for(tokenizer, None, request.tools is not None)
        [own] = own_template.render([own_template.shaped(request)], now=now)
        if own.error is None and own.text != text:
            place = parting(text, own.text)[0].start
            yield (
                f"This template departs from the model's own, at character {place:,}. It writes "
                f"{_around_difference(text, own.text)} where the model's writes {_around_difference(own.text, text)}."
                + _later_departures(text, own.text)
            )


def _later_departures(text: str, own: str) -> str:
    """A sentence, after a space, that names each other way in which two prompts differ. Empty if there is none."""
    ours, theirs = (_LINE_OR_MARKER.findall(each) for each in (text, own))
    start = parting(ours, theirs)[0].start
    is_cut = max(len(ours), len(theirs)) > start + _MOST_COMPARED
    ours, theirs = (pieces[start : start + _MOST_COMPARED] for pieces in (ours, theirs))
    steps = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    changes = []
    # Where the prompts were cut off, they differ only for that reason.
    for tag, our_start, our_end, their_start, their_end in steps[:-1] if is_cut else steps:
        if tag != "equal":
            changes.append(_change("".join(ours[our_start:our_end]), "".join(theirs[their_start:their_end])))
    later = list(dict.fromkeys(changes))[1:]
    return f" Further on, it {listed(later)}." if later else ""


def _change(ours: str, theirs: str) -> str:
    if not ours:
        return f"lacks {quoted(theirs, 40)}"
    if not theirs:
        return f"adds {quoted(ours, 40)}"
    return f"has {_around_difference(ours, theirs)} for {_around_difference(theirs, ours)}"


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


def opens_an_answer(rendered: Rendered) -> bool:
    """Whether the text ends with the header of an assistant's turn, in one of the usual formats."""
    return bool(_OPEN_ANSWER.search(rendered.text[-_LONGEST_OPENING:]))


def _around_difference(text: str, other: str) -> str:
    place = parting(text, other)[0].start
    start = max(place - _CHARACTERS_AROUND, 0)
    end = place + _CHARACTERS_AROUND
    return quoted(("…" if start else "") + text[start:end] + ("…" if text[end:] else ""))


def _generation_prompt_warnings(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    text = rendered.text.rstrip()
    if not request.add_generation_prompt:
        if not request.continue_final_message and opens_an_answer(rendered):
            yield "The template opens the assistant's turn at the end, though `add_generation_prompt` is false."
        return
    ends_with_an_answer = rendered.answers and rendered.answers[-1][1] >= len(text)
    markup_at_the_end = text[max((end for _, end, _, _ in rendered.spans), default=0) :]
    is_closed = markup_at_the_end.endswith(template.stop_texts) and not opens_an_answer(rendered)
    if ends_with_an_answer or is_closed or _opens_answers_later(template, request, text):
        yield (
            "A generation prompt was asked for, but the template ends with the last turn and opens no new one. The "
            "model would start to write outside any turn."
        )


def _opens_answers_later(template: ChatTemplate, request: Request, prompt: str) -> bool:
    """Whether an answer, once it is there, comes after a header that the prompt lacks."""
    answer = template.shaped(Request([{"role": "assistant", "content": _ANSWER}])).messages
    with suppress(MergescopeError):
        [answered] = template.render(
            [request._replace(messages=request.messages + answer, add_generation_prompt=False)]
        )
        opening = answered.text.removeprefix(prompt).partition(_ANSWER)[0]
        return answered.text.startswith(prompt) and "assistant" in opening.lower()
    return False


def _lost_as_parts(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    """vLLM gives every message as a list of parts to a template that takes such lists."""
    loops_over_parts = _LOOP_OVER_CONTENT.search(template.source)
    if not loops_over_parts and not any(message["role"] == "tool" for message in request.messages):
        return
    reshaped = with_parts(request)
    with suppress(MergescopeError):
        [as_parts] = template.render([reshaped], layout=True)
        if as_parts.error and loops_over_parts:
            error = quoted(as_parts.error).replace("␣", " ")
            yield f"If all content comes as lists of parts, the template fails with {error}. {_RESHAPED_BY_VLLM}"
        contents = [(index, field) for index, field in as_parts.dropped if field == "content"]
        lost = tuple(each for each in contents if each not in rendered.dropped)
        roles = {request.messages[index]["role"] for index, _ in lost}
        if roles == {"tool"}:
            what = describe_dropped(Rendered(dropped=lost))["content"]
            yield (
                f"If content comes as a list of parts, the template leaves out {what}, which is a tool's result. "
                + _RESHAPED_BY_VLLM
            )
