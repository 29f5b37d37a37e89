"""What a template does by itself. None of it is a fault, but each often explains a prompt that looks wrong."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from mergescope.analysis.chat.cautions.calls import quoted_results
from mergescope.analysis.chat.cautions.reasoning import absent_reasoning
from mergescope.analysis.chat.request import REQUEST_KEYS
from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import ANSWER_ROLES, Rendered, Request
from mergescope.analysis.inputs import name_of
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted

_FUNCTIONS = ("raise_exception", "strftime_now")
_SENTENCE = re.compile(r"(?<![\w<|])[^\W\d_]+(?: [^\s<>]+){2,}")
_CLOSED_THINKING = re.compile(r"<think>\s*</think>\s*\Z")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}){2}")
_ENDING = 40
_PROBE = "⁂"  # No default value starts or ends with it.
_MOST_ARGUMENTS = 24
_LONGEST_TRIED = 20_000  # Characters. The prompt is rendered several times for each argument.
_OVER_A_YEAR = 400 * 24 * 3600  # Seconds after which the day, the month and the year are all others.


def habits(template: ChatTemplate, request: Request, rendered: Rendered, now: float) -> Iterator[str]:
    last = request.messages[-1]
    if request.add_generation_prompt and last["role"] in ANSWER_ROLES:
        yield (
            "The last message is the assistant's. It is closed, and a new turn is asked for. To have the model go on "
            "with it, set `continue_final_message`."
        )
    if not (request.add_generation_prompt or request.continue_final_message) and last["role"] == "user":
        yield "The last message is the user's, and `add_generation_prompt` is false. To get an answer, set it to true."
    if request.add_generation_prompt and rendered.text.rstrip().endswith("<think>"):
        yield "The prompt ends with `<think>`, so the reply has only the closing tag. A parser must allow for that."
    if request.add_generation_prompt and _CLOSED_THINKING.search(rendered.text[-_ENDING:]):
        yield (
            "The prompt ends with an empty, closed `<think></think>`. That is how this model is told not to think. The "
            "reply has no `</think>`, so a parser that waits for one takes all of it for reasoning."
        )
    if any(_ESCAPES.search(str(message.get("content"))) for message in request.messages):
        yield "A message's text has `\\u` escapes, which take several tokens each. `ensure_ascii=False` avoids them."
    yield from quoted_results(request, rendered)
    yield from absent_reasoning(template, request, rendered)
    yield from _own_words(request, rendered)
    yield from _trimmed(request, rendered)
    with suppress(MergescopeError):
        if (
            "strftime_now" in template.source
            and template.render([request], now=now + _OVER_A_YEAR)[0].text != rendered.text
        ):
            yield "The template writes today's date, with `strftime_now`. Plain Jinja lacks that function."
        yield from _idle_switches(template, request, rendered, now)
        if effects := list(_effective_arguments(template, request, rendered, now)):
            yield f"The request does not set {listed(effects)}, which would change this prompt."


def absent_bos(tokenizer: Tokenizer, ids: list[int]) -> Iterator[str]:
    """A fine-tune may have been trained without the BOS of its base model, so this need not be a fault."""
    bos = tokenizer.spec.roles.get("bos")
    if bos is not None and bos in tokenizer.spec.wrap.before and bos not in ids:
        yield (
            f"The tokenizer starts a plain text with {name_of(tokenizer, bos)}, but this prompt has none. If the model "
            "was trained with one, the template must write `bos_token`."
        )


def reshaping(request: Request, body: Mapping[str, Any]) -> Iterator[str]:
    """`body` is the request as it was given."""
    pairs = zip(request.messages, body["messages"], strict=True)
    if any(isinstance(shaped.get("content"), list) and isinstance(given["content"], str) for shaped, given in pairs):
        yield (
            "The template takes content only as a list of parts, so each turn was given that shape here. A program "
            "that passes a plain string gets an error, or a prompt without the text."
        )


def loose_arguments(request: Request, body: Mapping[str, Any]) -> Iterator[str]:
    if loose := [name for name in request.arguments or () if name in body and name != "reasoning_effort"]:
        yield (
            f"{listed(map(quoted, loose))} stands beside `messages`, and is passed to the template here. Most servers "
            "drop it unless it is inside `chat_template_kwargs`."
        )


def unset_arguments(template: ChatTemplate, request: Request) -> list[str]:
    """The variables that the template reads, and that a request could set in `chat_template_kwargs`."""
    known = {*REQUEST_KEYS, *_FUNCTIONS, *(request.arguments or ())}
    names = [name for name in template.facts.variables if name not in known and not name.endswith("_token")]
    return [name for name in names[:_MOST_ARGUMENTS] if not _is_own_variable(template.source, name)]


def _is_own_variable(source: str, name: str) -> bool:
    """Whether the template sets a variable itself, and never asks if it was given."""
    is_set = re.search(rf"\bset {name} ?=", source)
    is_asked_for = re.search(rf"(?<![\w.]){name}\s*(?:is (?:not )?(?:un)?defined|\|\s*d|\bor\b|\bif\b)", source)
    return bool(is_set) and not is_asked_for


def _own_words(request: Request, rendered: Rendered) -> Iterator[str]:
    """The instructions that come with tools or documents are expected, so they are passed over."""
    if request.tools or request.documents or not rendered.spans:
        return
    start = min(span[0] for span in rendered.spans)
    if words := _SENTENCE.search(rendered.text, 0, start):
        yield f"The template puts text of its own before the first message, starting with {quoted(words[0], 60)}."


def _trimmed(request: Request, rendered: Rendered) -> Iterator[str]:
    kept = {index for _, _, index, field in rendered.spans if field == "content"}
    for index in sorted(kept):
        content = request.messages[index].get("content")
        if not isinstance(content, str) or content == content.strip() or content.strip() not in rendered.text:
            continue
        is_continued = request.continue_final_message and index == len(request.messages) - 1
        is_whole = rendered.text.endswith(content) if is_continued else content in rendered.text
        if not is_whole:
            yield f"The template trims the whitespace around the text of message {index + 1}."
            return


def _idle_switches(template: ChatTemplate, request: Request, rendered: Rendered, now: float) -> Iterator[str]:
    arguments = request.arguments or {}
    for name in [name for name in template.facts.variables if isinstance(arguments.get(name), bool)][:_MOST_ARGUMENTS]:
        flipped = request._replace(arguments=arguments | {name: not arguments[name]})
        if template.render([flipped], now=now)[0].text == rendered.text:
            yield f"The template reads {quoted(name)}, but writes this prompt alike whether that is true or false."


def _effective_arguments(template: ChatTemplate, request: Request, rendered: Rendered, now: float) -> Iterator[str]:
    """Each unset argument that changes the prompt. One that is written out comes with the text that it replaces."""
    if len(rendered.text) > _LONGEST_TRIED:
        return
    settings = [
        (name, value)
        for name in unset_arguments(template, request)
        for value in (_PROBE, True, False, *template.facts.variables[name][:2])
    ]
    requests = [request._replace(arguments={**(request.arguments or {}), name: value}) for name, value in settings]
    effects: dict[str, str] = {}
    for (name, _), result in zip(settings, template.render(requests, now=now), strict=True):
        if name in effects or result.error or result.text == rendered.text:
            continue
        ours, theirs = parting(rendered.text, result.text)
        effects[name] = quoted(name)
        if ours and result.text[theirs.start : theirs.stop] == _PROBE:
            effects[name] += f" (by default {quoted(rendered.text[ours.start : ours.stop], 40)})"
    yield from effects.values()
