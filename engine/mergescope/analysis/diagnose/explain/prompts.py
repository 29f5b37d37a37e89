"""Mistakes in writing a chat prompt: the program used the model's template with other settings, or not at all."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import permutations
from typing import Any, NamedTuple

from mergescope.analysis.chat.cautions.habits import unset_arguments
from mergescope.analysis.chat.template import ChatTemplate, template_for
from mergescope.analysis.chat.worker.records import Request
from mergescope.analysis.diagnose.conversation import (
    ANSWER,
    NEXT_QUESTION,
    QUESTION,
    QUESTION_HEADING,
    SYSTEM,
    TOOL,
    markers_in,
    request_of,
)
from mergescope.analysis.diagnose.mistakes.variant import Mistake, MistakeKind, as_data, editing_text
from mergescope.analysis.inputs import ids_of
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted

_PROMPT = MistakeKind("chat-prompt", "chat", "Write the prompt with the model's template, as `mergescope chat` does.")
_GENERATION = replace(_PROMPT, advice="Pass `add_generation_prompt` as true to generate, and as false to train.")
_ARGUMENT = replace(_PROMPT, advice="Pass the request's `chat_template_kwargs` on to the template, unchanged.")

_BLOCK_TAG = re.compile(r"(\{%)(?![-+])|(?<![-+])(%\})")
_CALL_TAG = re.compile("(?i)tool.call")
ROLE_NAME = re.compile(r"(?i)\b(?:assistant|response|bot)\s*:")
_MESSAGE = re.compile(f"{SYSTEM}|{QUESTION}|{ANSWER}|{NEXT_QUESTION}")
ROLES = ("system", "user", "assistant", "model", "human", "bot", "ai", "gpt")
_MOST_VALUES = 6
_CONTEXT = 8
_SHORTEST_TELLING_LINE = 20


class _Frame(NamedTuple):
    """What a template writes before and after a single question."""

    before: str
    after: str


class Prompts:
    """Guesses about one text, from what the tokenizer's template writes. A tokenizer without one gives none."""

    def __init__(self, tokenizer: Tokenizer, text: str) -> None:
        self._tokenizer = tokenizer
        self._text = text

    def other_settings(self, received: str) -> Iterator[Mistake]:
        """That the program wrote the same conversation with other arguments. `received` is what its ids spell."""
        if self._template:
            yield from self._generation_prompts()
        if self._markers:
            yield from self._arguments()
        # No limit on the length would fall just between the assistant's header and a tag such as `<think>`.
        ending = self._text.removeprefix(received).strip()
        if self._markers and markers_in([ending]) == [ending] and received.endswith("\n"):
            clause = f"left out {quoted(self._text.removeprefix(received))} at the end of the prompt"
            yield _PROMPT(clause, editing_text(lambda _: received))

    def other_formats(self, received: str) -> Iterator[Mistake]:
        """That the program applied the template once too often, or never. `received` is what its ids spell."""
        if wrapped := self._rendered(Request([{"role": "user", "content": self._text}])):
            again = "a second time, to the finished prompt" if self._markers else "to the text, as a user's message"
            advice = "Give the program either messages or a finished prompt. Most have a switch for the second."
            yield _PROMPT(f"applied the chat template {again}", editing_text(lambda _: wrapped), advice=advice)
        if self._markers:
            yield from self._repeated_start(received)
        if self._markers and self._lacks_tools(received):
            clause = "got a prompt without what the chat template writes for `tools`"
            advice = "Pass the request's `tools` on to the template, and do not write them into a message."
            yield _PROMPT(clause, editing_text(lambda _: received), advice=advice)
        expected = markers_in([wrapped])
        has_own_frame = self._text in received and ROLE_NAME.search(received.replace(self._text, " "))
        if has_own_frame and expected and not any(marker in received for marker in expected):
            clause = f"wrote a chat prompt of its own, {quoted(received)}, where the template writes {quoted(wrapped)}"
            yield _PROMPT(clause, editing_text(lambda _: received))
        absent = self._text.removesuffix(received) if self._text.endswith(received) else ""
        if self._markers and "system" in absent and any(map(received.startswith, self._markers)):
            is_default = absent in self._frame(request_of("Q", "plain")).before
            clause = f"left out the {'system message that the template adds' if is_default else 'system message'}"
            yield _PROMPT(f"{clause}, {quoted(absent)}", editing_text(lambda _: received))
        if self._markers and received == self._without_markers:
            clause = "got the prompt without its special tokens, as when it is decoded with `skip_special_tokens`"
            advice = "Keep the prompt's ids, or decode them with their special tokens."
            yield _PROMPT(clause, editing_text(lambda _: received), advice=advice)
        if self._markers and self._without_markers and not any(marker in received for marker in self._markers):
            markers = listed(map(quoted, self._markers), 3)
            clause = f"wrote the prompt without the chat template's {markers}, as {quoted(received)}"
            yield _PROMPT(clause, editing_text(lambda _: received))

    def departures(self) -> Iterator[str]:
        """Clauses on where the text, if it is a chat prompt, is not what the template writes."""
        yield from self._other_roles()
        yield from self._own_labels()
        yield from self._repeated_markers()
        yield from self._other_spacing()

    def _other_roles(self) -> Iterator[str]:
        """A clause if the text opens a turn with a role's name that the template never writes there."""
        if not markers_in([self._text]) or not self._markers:
            return
        prompts = self._usual_prompt + self._rendered(request_of("SQAN", "plain"))
        for marker in self._markers:
            header = re.compile(rf"{re.escape(marker)}([^\W\d_]+)")
            usual = list(dict.fromkeys(header.findall(prompts)))
            if "user" not in usual:
                continue  # This marker opens no turn, or names no role.
            for role in header.findall(self._text):
                # A role that runs into its message is a fault of the whitespace.
                if not role.startswith(tuple(usual)) and get_close_matches(role.lower(), ROLES, 1, 0.8):
                    known = listed(map(quoted, usual))
                    yield f"the text has {quoted(marker + role)} where the chat template's roles are {known}"
                    return

    def _own_labels(self) -> Iterator[str]:
        """A clause if the text is a chat that was laid out by hand, for a model whose template has markers."""
        label = ROLE_NAME.search(self._text)
        if not label or not QUESTION_HEADING.search(self._text) or self._markers:
            return
        prompt = self._usual_prompt
        if markers_in([prompt]) and not ROLE_NAME.search(prompt):
            yield f"the text marks a turn with {quoted(label[0])}, which the model's chat template never writes"

    def _repeated_markers(self) -> Iterator[str]:
        """A clause if the text has one of the template's markers more often than the template writes it."""
        if not markers_in([self._text]):
            return
        prompt = self._usual_prompt
        for marker in self._markers:
            twice = re.compile(rf"{re.escape(marker)}\s*{re.escape(marker)}")
            if twice.search(self._text) and not twice.search(prompt):
                yield f"the text has {quoted(marker)} twice in a row, where the chat template writes it once"
                return
        eos = self._template.variables.get("eos_token") if self._template else None
        if eos and self._markers and eos not in prompt and eos in self._text.rstrip().removesuffix(eos):
            yield f"the text has {quoted(eos)} between its turns, where the chat template does not write it"
        bos = self._bos
        if not bos or not self._markers or prompt.rfind(bos) != 0:
            return
        if bos in self._text.removeprefix(bos).removeprefix(bos):  # Two at the start are named elsewhere.
            yield f"the text has {quoted(bos)} between its turns, where the chat template writes it only at the start"

    def _other_spacing(self) -> Iterator[str]:
        """A clause if the text has what the template writes between two messages, but with other whitespace."""
        if not markers_in([self._text]) or not self._markers:
            return
        plain = request_of("QAN", "plain")
        requests = (request_of("SQAN", "plain"), plain, plain._replace(arguments={"enable_thinking": False}))
        prompts = list(map(self._rendered, requests))
        joints = [joint for prompt in prompts for joint in _MESSAGE.split(prompt)[1:] if markers_in([joint])]
        for joint in dict.fromkeys(joints):
            pattern = _with_any_whitespace(joint)
            usual = {text for prompt in prompts for text in pattern.findall(prompt)}
            for match in pattern.finditer(self._text):
                text = match[0]
                # A message may itself start or end with whitespace, but none follows the end of the prompt.
                is_padded = match.end() == len(self._text) and not text.endswith(tuple(usual))
                if is_padded or not any(each in text for each in usual):
                    yield f"the text has {quoted(text)} where the chat template writes {quoted(joint)}"
                    return

    def advice_on(self, received: str) -> str:
        """Where to look if the program got another text than this one."""
        if not self._markers:
            return "The program encoded that text rightly, so look at what builds it."
        advice = "The program encoded that text rightly, so look at its chat template, and at what it is given."
        if any(line not in received for line in self._lines_for_tools):
            advice += " That text lacks what the template writes for `tools`, so the program may not pass them on."
        if any(_CALL_TAG.search(marker) and marker not in received for marker in markers_in([self._text])):
            advice += " That text has no tool call, so the program may drop a message's `tool_calls`."
        has_same_words = "".join(received.split()) == "".join(self._text.split())
        has_more_whitespace = has_same_words and len(received) > len(self._text)
        if has_more_whitespace and self._needs_trimming():
            advice += (
                " The model's template writes more whitespace if Jinja's `trim_blocks` and `lstrip_blocks` are off. "
                "Turn both on, as transformers does."
            )
        return advice

    @cached_property
    def _template(self) -> ChatTemplate | None:
        return template_for(self._tokenizer) if "default" in self._tokenizer.spec.about.chat_templates else None

    @cached_property
    def _usual_prompt(self) -> str:
        """What the template writes for a question, its answer and another question."""
        return self._rendered(request_of("QAN", "plain"))

    @cached_property
    def _markers(self) -> list[str]:
        """The template's markers in the text. It has some if it is a chat prompt."""
        markers = markers_in([self._usual_prompt])
        return [marker for marker in markers if marker in self._text and marker != self._bos]

    @property
    def _without_markers(self) -> str:
        return self._tokenizer.decode(ids_of(self._tokenizer, as_data(self._text)) or [], skip_special=True)

    @property
    def _bos(self) -> str | None:
        return self._template.variables.get("bos_token") if self._template else None

    def _repeated_start(self, received: str) -> Iterator[Mistake]:
        """A template writes its own system message again each time that it is applied."""
        opening = self._frame(request_of("Q", "plain")).before
        start = opening[: max(opening.rfind(marker) for marker in self._markers)]
        rest = received.removeprefix(start)
        if start not in ("", *markers_in([start])) and start in rest and start + rest.replace(start, "") == self._text:
            clause = f"applied the chat template to parts of the conversation, and so wrote {quoted(start)} again"
            advice = "Render the whole conversation in one call, and cut the prompt from that."
            yield _PROMPT(clause, editing_text(lambda _: received), advice=advice)

    def _generation_prompts(self) -> Iterator[Mistake]:
        opened = self._frame(request_of("Q", "plain"))
        closed = self._frame(request_of("Q", "plain", add_generation_prompt=False))
        clause = "rendered the chat template without `add_generation_prompt`"
        yield self._reframing(_GENERATION, clause, opened, closed)
        yield self._reframing(_GENERATION, "rendered the chat template with `add_generation_prompt`", closed, opened)

    def _arguments(self) -> Iterator[Mistake]:
        assert self._template
        request = request_of("Q", "plain")
        for name in unset_arguments(self._template, request):
            values: list[Any] = [True, False, *self._template.facts.variables[name]]
            settings = {self._frame(request): f"without the argument `{name}`"}
            for value in values[:_MOST_VALUES]:
                frame = self._frame(request._replace(arguments={name: value}))
                settings.setdefault(frame, f"with `{name}` set to {quoted(str(value))}")
            for ours, theirs in permutations(settings, 2):
                clause = f"rendered the chat template {settings[theirs]}, where the text is written {settings[ours]}"
                yield self._reframing(_ARGUMENT, clause, ours, theirs)

    def _reframing(self, kind: MistakeKind, clause: str, ours: _Frame, theirs: _Frame) -> Mistake:
        return kind(clause, editing_text(partial(_reframed, ours, theirs)))

    def _lacks_tools(self, received: str) -> bool:
        lines = self._lines_for_tools
        return bool(lines) and not any(line in received for line in lines)

    @cached_property
    def _lines_for_tools(self) -> list[str]:
        """The text's lines that the template writes only when it is given tools."""
        plain = request_of("SQ", "plain")
        without = self._rendered(plain)
        lines = self._rendered(plain._replace(tools=[TOOL])).splitlines()
        telling = [line for line in lines if len(line) >= _SHORTEST_TELLING_LINE and line not in without]
        # The instructions show the tags of a call, which a chat with calls and no tools has too.
        return [line for line in telling if line in self._text and "".join(markers_in([line])) != line]

    def _needs_trimming(self) -> bool:
        """A `+` inside a tag turns Jinja's trimming off for that side of it."""
        assert self._template
        source = _BLOCK_TAG.sub(lambda tag: "{%+" if tag[1] else "+%}", self._template.source)
        untrimmed = ChatTemplate(self._tokenizer, source)
        plain = request_of("SQAN", "plain")
        requests = (plain, plain._replace(tools=[TOOL]))
        return any(self._rendered(request) != self._rendered(request, untrimmed) for request in requests)

    def _frame(self, request: Request) -> _Frame:
        before, _, after = self._rendered(request).partition(QUESTION)
        return _Frame(before, after)

    def _rendered(self, request: Request, template: ChatTemplate | None = None) -> str:
        """It is empty if there is no template, or if that fails. `check` reports such faults."""
        template = template or self._template
        try:
            return template.render([template.shaped(request)])[0].text if template else ""
        except MergescopeError:
            return ""


def _with_any_whitespace(text: str) -> re.Pattern[str]:
    """A pattern for the markers and words of a text, with whatever whitespace there is around them."""
    words = re.findall(r"<[^\s<>]+>|\[[^\s\]]+\]|\w+|\S", text)
    return re.compile(r"(?<!\s)\s*" + "".join(rf"{re.escape(word)}\s*" for word in words))


def _reframed(ours: _Frame, theirs: _Frame, text: str) -> str:
    """Make the changes in a prompt that turn one frame into the other. A frame that the text lacks changes nothing."""
    if not any(ours) or not any(theirs):
        return text
    if ours.after != theirs.after:
        if not text.endswith(ours.after):
            return text
        text = text.removesuffix(ours.after) + theirs.after
    our_part, their_part = parting(ours.before, theirs.before)
    start = max(our_part.start - _CONTEXT, 0)
    old = ours.before[start : our_part.stop + _CONTEXT]
    return text.replace(old, theirs.before[start : their_part.stop + _CONTEXT], 1)
