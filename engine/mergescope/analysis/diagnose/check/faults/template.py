"""Faults in a chat template by itself, found by rendering it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from mergescope.analysis.chat import sandbox
from mergescope.analysis.diagnose.check.conversation import (
    ANSWER,
    QUESTION,
    SYSTEM,
    Conversations,
    rendered_tool_calls,
    text_between,
)
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding, Severity
from mergescope.analysis.diagnose.check.subject import TOKENIZER_CONFIG, Subject
from mergescope.analysis.inputs import name_of
from mergescope.display import safe
from mergescope.report.prose import quoted

_TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>", "<turn|>")  # Only chat models stop at these.
_CHAT_MODEL_NAME = re.compile(r"(?i)(?<![a-z])(instruct|chat)(?![a-z])")
_MOST_TEMPLATES = 8
_ESCAPED_NEWLINE = re.compile(r"(>|user|assistant|system)\\n")
_INDENTED_TURN = re.compile(rf"\n {{2,}}(<[|｜]|<start_of|{QUESTION})")


def broken_template(subject: Subject) -> Iterator[Finding]:
    if not subject.template:
        yield from _missing_template(subject)
        raise CannotExamine("there is none")
    if subject.names_built_in_template:
        raise CannotExamine(f"the file only names one of llama.cpp's, {quoted(subject.template)}")
    yield from _invalid_named_templates(subject)
    rendering = subject.rendering
    if isinstance(rendering, sandbox.BrokenTemplateError):
        yield _invalid(subject, "The chat template is broken", f"It cannot be rendered: {rendering.cause}.")
    elif not rendering.texts:
        reason = _error_text(rendering.error)
        yield _invalid(
            subject,
            "The chat template fails on every conversation",
            f"It raised an error on each one that was tried, even on a single message from the user: {reason}",
        )
    else:
        yield from _dropped_messages(subject, rendering)
        yield from _generation_prompt(subject, rendering)
        yield from _stray_whitespace(subject, rendering)
    yield from _rival_template(subject)


def _invalid(subject: Subject, title: str, message: str, text: str | None = None) -> Finding:
    return Finding(
        "template-invalid",
        "warning",
        title,
        message,
        _take_original(subject),
        {} if text is None else {"text": text[-1000:]},
        () if text is None else (("It writes", quoted(text[-200:], 200)),),
    )


def _take_original(subject: Subject) -> str:
    return subject.copy_from_original("the chat template")


def _missing_template(subject: Subject) -> Iterator[Finding]:
    # Ollama keeps a template of its own beside the GGUF.
    if not subject.may_generate or subject.spec.about.runtime == "ollama":
        return
    eos = subject.spec.roles.get("eos")
    name = " ".join(str(subject.key(key, "general.") or "") for key in ("name", "finetune"))
    if eos is not None and eos in map(subject.added_ids.get, _TURN_ENDS):
        sign = f"EOS is {name_of(subject.tokenizer, eos)}, which ends a turn of a chat"
    elif word := _CHAT_MODEL_NAME.search(name):
        sign = f"The model's name has {quoted(word[0])} in it"
    else:
        return
    outcome = "llama.cpp falls back on ChatML" if subject.gguf else "`apply_chat_template` fails"
    yield Finding(
        "template-missing",
        "warning",
        "A chat model has no chat template",
        f"{sign}, but there is no template, so {outcome}. Old conversions have none, and nor does a copy that was "
        "made without chat_template.jinja.",
        _take_original(subject),
        {"eos": eos},
    )


def _invalid_named_templates(subject: Subject) -> Iterator[Finding]:
    for name, source in islice(subject.spec.about.chat_templates.items(), _MOST_TEMPLATES):
        if source != subject.template:
            try:
                sandbox.inspect(source)
            except sandbox.BrokenTemplateError as error:
                yield _invalid(
                    subject, f"The chat template {quoted(name)} is broken", f"It cannot be rendered: {error.cause}."
                )


def _dropped_messages(subject: Subject, conversations: Conversations) -> Iterator[Finding]:
    if conversations.prompt is not None and QUESTION not in conversations.prompt:
        role = "user's message"
        text = conversations.prompt
    elif conversations.continued is not None and ANSWER not in conversations.continued:
        role = "assistant's earlier answer"
        text = conversations.continued
    elif conversations.with_system is not None and SYSTEM not in conversations.with_system:
        role = "system message"
        text = conversations.with_system
    else:
        return
    message = f"The {role} is nowhere in what the template writes, and it raises no error. The model never sees it."
    finding = _invalid(subject, f"The chat template drops the {role}", message, text)
    if text is conversations.with_system:  # Such a template works, and is often the original.
        repair = "Use a template that has a system turn, or put the instructions into the first message from the user."
        finding = replace(finding, code="system-dropped", repair=repair)
    yield finding


def _generation_prompt(subject: Subject, conversations: Conversations) -> Iterator[Finding]:
    """A template that ignores `add_generation_prompt` either never opens the assistant's turn, or always does."""
    after_prompt = text_between(conversations.prompt, QUESTION)
    before_answer = text_between(conversations.answered, QUESTION, ANSWER)
    if conversations.prompt != conversations.question or after_prompt is None or before_answer is None:
        return
    opening = before_answer.removeprefix(after_prompt.rstrip()).strip()
    severity: Severity
    if before_answer.startswith(after_prompt.rstrip()) and opening:
        # Some models are trained to open their own turn, but none that opens it with the role's name.
        severity = "warning" if re.search(r"(?i)assistant|response|(?<![a-z_])model", opening) else "note"
        title = "The template never opens the assistant's turn"
        message = f"Answers start with {quoted(opening)}, but `add_generation_prompt` does not write that. Unless the "
        message += "model writes it by itself, it goes on with the user's turn or invents one."
        repair = "Write it at the template's end, inside `{% if add_generation_prompt %}`."
    elif "assistant" in after_prompt.lower():
        severity = "note"  # It does no harm to a model that only answers.
        title = "The template always opens another turn"
        message = f"Even without `add_generation_prompt`, it writes {quoted(after_prompt)} at the end. A training "
        message += "example may then end with the start of an answer that never comes."
        repair = "Put the assistant's opening inside `{% if add_generation_prompt %}`."
    else:
        return
    yield Finding("generation-prompt", severity, title, message, repair, {"text": conversations.prompt})


def _stray_whitespace(subject: Subject, conversations: Conversations) -> Iterator[Finding]:
    text = conversations.continued or conversations.prompt or ""
    if "\n" not in text and _ESCAPED_NEWLINE.search(text):
        title = "The chat template writes a backslash and an n"
        message = "Its line breaks were escaped once too often, so the model gets two characters in place of each."
    elif _INDENTED_TURN.search(text):
        title = "The chat template's indentation ends up in the prompt"
        message = "Spaces stand before a marker or a message. The model was most likely not trained with them."
    else:
        return
    yield _invalid(subject, title, message, text)


def _rival_template(subject: Subject) -> Iterator[Finding]:
    in_config = subject.json.tokenizer_config.get("chat_template")
    if isinstance(in_config, str) and in_config.split() != subject.template.split():
        yield Finding(
            "template-conflict",
            "warning",
            "The folder has two chat templates",
            f"The template in {TOKENIZER_CONFIG} is not the one in the file beside it. transformers uses that file, "
            "so editing the config has no effect there, while programs that read only the config get another prompt.",
            "Remove the one that the model was not trained with.",
            {},
        )


def failing_tool_calls(subject: Subject) -> Iterator[Finding]:
    """OpenAI's clients send a call's arguments as a string of JSON, and transformers takes them as an object."""
    if "tool_calls" not in subject.template or not subject.conversations.texts:
        return
    try:
        as_object, as_string = rendered_tool_calls(subject.tokenizer, subject.template, subject.conversations.style)
    except sandbox.BrokenTemplateError as error:
        raise CannotExamine(f"it cannot write a tool call ({error.cause})") from None
    if not as_string.error:
        return
    if as_object.error:
        title = "The chat template fails on a tool call"
        message = "It has a part for tool calls, but raised an error on a usual one, and on the tool's reply"
        repair = (
            "If the model is given tools, correct the template. `mergescope chat` shows what it makes of a request."
        )
    else:
        title = "The chat template fails on a tool call's arguments as OpenAI's clients send them"
        message = "It takes them only as an object, and raises an error on a string of JSON"
        repair = "Parse `arguments` before you render the template yourself. Most servers do."
    error_text = _error_text(as_object.error or as_string.error)
    yield Finding("tool-calls", "note", title, f"{message}: {error_text}", repair, {"error": error_text})


def _error_text(error: str | None) -> str:
    return safe(error or "").replace("`", "'")[:300]
