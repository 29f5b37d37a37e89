"""What a template does with a model's reasoning."""

from collections.abc import Iterator

from mergescope.analysis.chat.worker.records import Request
from mergescope.analysis.diagnose.check.findings import Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import (
    ANSWER,
    QUESTION,
    message_of,
    request_of,
    text_between,
)

_THOUGHT = "Let me count"


def handled_reasoning(subject: Subject) -> Iterator[Finding]:
    conversations = subject.conversations
    has_switch = "enable_thinking" in subject.chat_template.facts.variables
    if has_switch and _switch_does_nothing(subject):
        yield Finding(
            "reasoning",
            "warning",
            "`enable_thinking` changes nothing",
            "The template reads it, but writes the same prompt for true and for false.",
            subject.copy_from_original("the chat template"),
            {},
        )
    if "</think>" not in subject.template and "<think>" not in (conversations.prompt or ""):
        return
    if (text_between(conversations.prompt, QUESTION) or "").rstrip().endswith("<think>"):
        message = "So a reply has only the closing tag, and programs that look for both find no reasoning."
        if not has_switch:
            message += " The template has no `enable_thinking` to turn that off."
        yield _habit("The generation prompt ends with `<think>`", message, "Parse replies as if they began with it.")
    thoughtful = message_of("assistant", f"<think>\n{_THOUGHT}\n</think>\n\n{ANSWER}", conversations.style)
    question, follow_up = request_of("QN", conversations.style).messages
    answered = Request([question, thoughtful], add_generation_prompt=False)
    last, switched_on, earlier = subject.render(
        answered, answered._replace(arguments={"enable_thinking": True}), Request([question, thoughtful, follow_up])
    )
    if ANSWER in last.text and _THOUGHT not in last.text:
        repair = "To fine-tune, use a template that keeps the text between `<think>` and `</think>`."
        yield _habit(
            "The chat template removes the reasoning from every answer",
            "That includes the last answer, so a model that is fine-tuned with it is shown no reasoning.",
            "To fine-tune, set `enable_thinking` to true." if _THOUGHT in switched_on.text else repair,
        )
    elif ANSWER in earlier.text and _THOUGHT not in earlier.text:
        yield _habit(
            "The chat template removes the reasoning from earlier answers",
            "So a longer chat does not start with the tokens of a shorter one. Prompt caches miss, and loss masks "
            "that are built turn by turn go wrong.",
            "None is needed to chat. To fine-tune on several turns, use a template that keeps the reasoning.",
        )


def _habit(title: str, message: str, repair: str) -> Finding:
    return Finding("reasoning", "note", title, message, repair, {}, is_common=True)


def _switch_does_nothing(subject: Subject) -> bool:
    request = request_of("Q", subject.conversations.style)
    on, off = subject.render(*(request._replace(arguments={"enable_thinking": value}) for value in (True, False)))
    return on == off and not on.error
