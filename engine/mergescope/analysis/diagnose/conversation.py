"""A few short conversations as a chat template writes them, which is how the diagnoses learn what it does."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import Message, Request
from mergescope.display import safe

SYSTEM = "Be brief"
QUESTION = "How many"
ANSWER = "Forty-two"
NEXT_QUESTION = "Why so"
THOUGHT = "Let me count."
TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>", "<turn|>")  # Only chat models stop at these.
QUESTION_HEADING = re.compile(r"(?im)^(?:#+ )?(?:user|human|instruction):")  # In a format without markers.

_MARKER = re.compile(r"<[^\s<>'\"{}]{1,60}>|\[/?[A-Za-z_]{3,30}\]")  # Such as <|im_end|>, </think> or [INST].
_MOST_MARKERS = 500

# Some templates take only one way of writing a request. They are tried in this order.
Style = Literal["plain", "parts", "reasoning", "tools", "image"]
_STYLES: tuple[Style, ...] = ("plain", "parts", "reasoning", "tools", "image")

_TEXT_OF = {"S": ("system", SYSTEM), "Q": ("user", QUESTION), "A": ("assistant", ANSWER), "N": ("user", NEXT_QUESTION)}
# The turns and `add_generation_prompt` for each text of `Conversations`.
_REQUESTS = (("Q", True), ("Q", False), ("QA", False), ("QAN", True), ("SQ", True))
TOOL = {
    "type": "function",
    "function": {
        "name": "count_things",
        "description": "Count things.",
        "parameters": {"type": "object", "properties": {"what": {"type": "string", "description": "The things."}}},
    },
}


class Conversations(NamedTuple):
    """Each text is None if the template turned that conversation down."""

    prompt: str | None = None  # QUESTION, with the generation prompt.
    question: str | None = None  # QUESTION, without it.
    answered: str | None = None  # QUESTION and ANSWER.
    continued: str | None = None  # QUESTION, ANSWER and NEXT_QUESTION, with the generation prompt.
    with_system: str | None = None  # SYSTEM and QUESTION, with the generation prompt.
    style: Style = "plain"
    error: str | None = None  # Why the first conversation was turned down, if it was.

    @property
    def texts(self) -> list[str]:
        return [text for text in (self.prompt, self.answered, self.continued, self.with_system) if text is not None]


def rendered_conversations(chat_template: ChatTemplate) -> Conversations:
    """Return the conversations in the first style that the template takes best. Raises if it is not valid Jinja."""
    attempts = []
    for style in _STYLES:
        results = chat_template.render([request_of(turns, style, prompt) for turns, prompt in _REQUESTS])
        prompt, question, answered, continued, with_system = (None if each.error else each.text for each in results)
        attempts.append(Conversations(prompt, question, answered, continued, with_system, style, results[0].error))
        if all(_completeness(attempts[-1])):
            break
    return max(attempts, key=_completeness)


def looks_like_marker(text: str) -> bool:
    """Return whether a token's text is in brackets, as that of nearly every special token is."""
    return bool(re.fullmatch(r"\s*[<\[].+[>\]]\s*", text))


def markers_in(texts: Iterable[str]) -> list[str]:
    """Return each marker in some texts once: "<s>[INST] Hi [/INST]" gives <s>, [INST] and [/INST]."""
    found = (marker for text in texts for marker in _MARKER.findall(text))
    return list(dict.fromkeys(found))[:_MOST_MARKERS]


def text_between(text: str | None, start: str, end: str = "") -> str | None:
    """Return what follows the last `start`, up to `end` if one is given. None if either is not in the text."""
    _, has_start, rest = (text or "").rpartition(start)
    if not has_start or end not in rest:
        return None
    return rest.partition(end)[0] if end else rest


def _completeness(conversations: Conversations) -> tuple[bool, bool, bool]:
    texts = conversations.texts
    return any(QUESTION in text for text in texts), any(ANSWER in text for text in texts), bool(texts)


def request_of(turns: str, style: Style, add_generation_prompt: bool = True) -> Request:
    """Return a request with one message for each letter: "SQA" is SYSTEM, QUESTION and ANSWER."""
    messages = [message_of(*_TEXT_OF[turn], style) for turn in turns]
    tools = [TOOL] if style == "tools" else None
    return Request(messages, tools, add_generation_prompt=add_generation_prompt)


def message_of(role: str, text: str, style: Style) -> Message:
    message: Message = {"role": role, "content": text}
    if style in ("parts", "image"):
        message["content"] = [{"type": "text", "text": text}]
    if style == "image" and role == "user":
        message["content"].insert(0, {"type": "image"})
    if style == "reasoning" and role == "assistant":
        message["reasoning_content"] = THOUGHT
    return message


def error_text(error: str | None) -> str:
    """Return a template's error in a form that is safe to put into a message."""
    return safe(error or "").replace("`", "'")[:300]
