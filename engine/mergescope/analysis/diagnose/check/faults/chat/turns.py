"""Faults in how a working template lays out the turns of an ordinary chat."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from mergescope.analysis.diagnose.check.faults.chat.template import invalid_template
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import (
    ANSWER,
    NEXT_QUESTION,
    QUESTION,
    SYSTEM,
    error_text,
    markers_in,
    request_of,
    text_between,
)
from mergescope.analysis.inputs import ids_of
from mergescope.report.blocks import Severity
from mergescope.report.prose import listed, parting, quoted

_NOT_TRAINED = "The model was most likely not trained on that."
# What a template should never write, each with what it is called and where it comes from.
_STRAY_TEXTS = (
    (r"\A[^\n]*(>|user|assistant|system)\\n[^\n]*\Z", "a backslash and an n", "Its line breaks were escaped twice."),
    (rf"\n {{2,}}(<[|｜]|<start_of|{QUESTION})", "its own indentation", "A tag lacks the `-` that removes it."),
    (r"\r", "carriage returns", "It was saved with the line ends of Windows."),
    (r"\A\s+(<[|｜]|<s>|<bos>|<start_of)", "whitespace before the first marker", "A tag lacks a `-` to remove it."),
    (r"\A[\"']|[\"']\s*\Z", "a stray quotation mark", "It was copied out of JSON with its quotes."),
    (r"\{\{|\{%|%\}", "Jinja's own syntax", "A tag is quoted, or is not closed."),
    (r"&lt;|&gt;|&#3[49];", "HTML entities", "It was copied out of a web page, or escapes what it writes."),
)
# Departures from the best-known chat formats, each with the rule that it breaks.
_DEPARTURES = (
    (r"<\|im_start\|>(\s+\w+|(system|user|assistant)[^\n<])", "In ChatML, a role and a newline open a turn"),
    (r"<\|im_end\|>(| +|\n\n+)<\|im_start\|>\w+\n", "In ChatML, one newline stands between two turns"),
    (r"<\|end_header_id\|>(?!\n\n)", "In Llama 3's format, two newlines follow each header"),
    (r"<\|eot_id\|>\s+<\|start_header_id\|>", "In Llama 3's format, nothing stands between two turns"),
    (rf"({QUESTION}|{ANSWER})\s+(<\|im_end\|>|<\|eot_id\|>|<end_of_turn>)", "A turn's end follows its text directly"),
    (r"<start_of_turn>assistant", "In Gemma's format, the assistant's role is called `model`"),
    (r"<end_of_turn>(| +|\n\n+)<start_of_turn>", "In Gemma's format, one newline stands between two turns"),
)  # fmt: skip
_ANSWER_ROLE = re.compile("(?i)assistant|response|(?<![a-z_])model")
_RERANKER_ROLE = re.compile(r"[\"'](query|document)[\"']")
_TURN_MARKERS = {"<|im_start|>": "<|im_end|>", "<start_of_turn>": "<end_of_turn>", "<|start_header_id|>": "<|eot_id|>"}


def wrong_turns(subject: Subject) -> Iterator[Finding]:
    """At most one warning, since one slip in a template usually shows in several ways."""
    ignores_chats = QUESTION not in "".join(subject.conversations.texts)
    if ignores_chats and len(set(_RERANKER_ROLE.findall(subject.template))) == 2:
        raise CannotExamine("the template is a reranker's, which takes a query and a document in place of a chat")
    searches = (
        _lost_messages,
        _wrong_order,
        _stray_text,
        _inverted_opening,
        _closed_opening,
        _unopened_answer,
        _same_roles,
        _other_opening,
        _unbalanced,
        _departures,
    )
    for search in searches:
        for finding in search(subject):
            yield finding
            if finding.severity != "note" and not finding.is_common:
                return


def _lost_messages(subject: Subject) -> Iterator[Finding]:
    conversations = subject.conversations
    expected = (
        ("user's message", QUESTION, conversations.prompt),
        ("assistant's earlier answer", ANSWER, conversations.continued),
        ("user's earlier message", QUESTION, conversations.continued),
        ("user's second message", NEXT_QUESTION, conversations.continued),
        ("user's message after a system message", QUESTION, conversations.with_system),
        ("system message", SYSTEM, conversations.with_system),
    )
    for role, content, text in expected:
        if text is None or text.count(content) == 1:
            continue
        if content not in text and content.lower() in text.lower():
            message = f"{quoted(content)} reaches the model in another case. {_NOT_TRAINED}"
            yield invalid_template(subject, f"The chat template changes the {role}", message, text)
            continue
        if content in text:
            message = f"The {role} stands {text.count(content)} times in what the template writes."
            yield invalid_template(subject, f"The chat template repeats the {role}", message, text)
            continue
        message = f"The {role} is nowhere in what the template writes, and it raises no error. The model never sees it."
        finding = invalid_template(subject, f"The chat template drops the {role}", message, text)
        if content == SYSTEM:  # Such a template works, and is often the original.
            repair = "Use a template that has a system turn, or put the instructions into the user's first message."
            finding = replace(finding, code="system-dropped", repair=repair, is_common=True)
        yield finding
    if conversations.prompt is not None and conversations.continued is None:
        (result,) = subject.render(request_of("QAN", conversations.style))
        message = f"It writes one question, but raises an error once the chat has an answer: {error_text(result.error)}"
        yield invalid_template(subject, "The chat template fails on a second turn", message)


def _wrong_order(subject: Subject) -> Iterator[Finding]:
    text = subject.conversations.continued or ""
    if 0 <= text.find(NEXT_QUESTION) < text.find(QUESTION):
        message = "The last message comes before the first."
        yield invalid_template(subject, "The chat template writes the messages in another order", message, text)


def _inverted_opening(subject: Subject) -> Iterator[Finding]:
    prompt = subject.conversations.prompt
    question = subject.conversations.question
    if prompt and question and question.startswith(prompt) and _ANSWER_ROLE.search(question.removeprefix(prompt)):
        yield Finding(
            "generation-prompt",
            "warning",
            "The template opens the assistant's turn only when that is not asked for",
            f"It writes {quoted(question.removeprefix(prompt))} if `add_generation_prompt` is false, and not if it is "
            "true. The model goes on with the user's turn, or invents one.",
            "Turn the template's condition round.",
            {"text": prompt},
        )


def _stray_text(subject: Subject) -> Iterator[Finding]:
    text = subject.conversations.continued or subject.conversations.prompt or ""
    for pattern, what, cause in _STRAY_TEXTS:
        if found := re.search(pattern, text):
            title = f"The chat template writes {what} into the prompt"
            yield invalid_template(subject, title, f"{cause} {_NOT_TRAINED}", _around(text, found))


def _around(text: str, found: re.Match[str]) -> str:
    return text[max(found.start() - 30, 0) : found.end() + 30]


def _closed_opening(subject: Subject) -> Iterator[Finding]:
    opening = text_between(subject.conversations.prompt, QUESTION) or ""
    eos = subject.chat_template.variables.get("eos_token")
    if eos and re.search(rf"(?i:assistant|response):\s*{re.escape(eos)}\s*\Z", opening):
        yield Finding(
            "generation-prompt",
            "warning",
            "The generation prompt ends with EOS",
            f"After the user's message, the template writes {quoted(opening)}. The answer is closed before it has "
            "begun, so the model starts a new text.",
            "Write `eos_token` only after an answer.",
            {"text": subject.conversations.prompt},
        )


def _unopened_answer(subject: Subject) -> Iterator[Finding]:
    """A template that ignores `add_generation_prompt` either never opens the assistant's turn, or always does."""
    conversations = subject.conversations
    after_prompt = text_between(conversations.prompt, QUESTION)
    before_answer = text_between(conversations.answered, QUESTION, ANSWER)
    if conversations.prompt != conversations.question or after_prompt is None or before_answer is None:
        return
    opening = before_answer.removeprefix(after_prompt.rstrip()).strip()
    severity: Severity
    if before_answer.startswith(after_prompt.rstrip()) and opening:
        # Some models are trained to open their own turn, but none that opens it with the role's name.
        severity = "warning" if _ANSWER_ROLE.search(opening) else "note"
        title = "The template never opens the assistant's turn"
        message = f"Answers start with {quoted(opening)}, but `add_generation_prompt` does not write that. Unless the "
        message += "model writes it by itself, it goes on with the user's turn or invents one."
        repair = "Write it at the template's end, inside `{% if add_generation_prompt %}`."
    elif "assistant" in after_prompt.lower():
        severity = "note"  # It does no harm to a model that only answers.
        title = "The template always opens another turn"
        message = f"Even without `add_generation_prompt`, it writes {quoted(after_prompt)} at the end. A training "
        message += "example may then end with the start of an answer that never comes."
        if "assistant" not in (text_between(conversations.answered, ANSWER) or "").lower():
            title = "The template ignores `add_generation_prompt`"
            message = f"It writes {quoted(after_prompt)} after every question, whether or not that is asked for."
        repair = "Put the assistant's opening inside `{% if add_generation_prompt %}`."
    else:
        return
    evidence = {"text": conversations.prompt}
    yield Finding("generation-prompt", severity, title, message, repair, evidence, is_common=severity == "note")


def _other_opening(subject: Subject) -> Iterator[Finding]:
    """The generation prompt must open an answer as the template opens those that the model was trained on."""
    conversations = subject.conversations
    opening = text_between(conversations.prompt, QUESTION)
    trained = [text_between(text, QUESTION, ANSWER) for text in (conversations.answered, conversations.continued)]
    bos = subject.chat_template.variables.get("bos_token")
    if bos and bos != subject.chat_template.variables.get("eos_token") and bos in (trained[0] or ""):
        return  # That BOS is a fault of its own.
    if not opening or conversations.prompt == conversations.question or None in trained:
        return
    added = opening.removeprefix(text_between(conversations.question, QUESTION) or "")
    if added.strip() and (conversations.continued or "").count(added) > 2:
        title = "The generation prompt is written after every message"
        message = f"{quoted(added)} belongs only at the end, but it stands inside the template's loop."
        repair = "Move `{% if add_generation_prompt %}` out of the loop."
    elif not any(_opens_alike(opening, each or "") for each in trained):
        title = "The generation prompt is not how an answer starts"
        message = f"After the user's message, the generation prompt is {quoted(opening)}, but a finished answer "
        message += f"follows {quoted(trained[0] or '')}. The model is asked to go on from text that it has not seen."
        repair = "Make the template write the same in both places."
    else:
        yield from _longer_opening(opening, trained[0] or "")
        return
    yield Finding("generation-prompt", "warning", title, message, repair, {"text": conversations.prompt})


def _longer_opening(opening: str, trained: str) -> Iterator[Finding]:
    extra = opening.removeprefix(trained).strip()
    if extra and extra != "<think>" and opening.startswith(trained):  # An open `<think>` has a note of its own.
        yield Finding(
            "generation-prompt",
            "note",
            "The generation prompt is longer than the start of a finished answer",
            f"It ends with {quoted(extra)}, which a finished answer lacks. A trainer that masks as many tokens as the "
            "prompt has also masks the start of the answer, or all of a short one.",
            "To fine-tune, find where the answer starts in the finished text.",
            {"text": opening},
            is_common=True,
        )


def _opens_alike(opening: str, trained: str) -> bool:
    """Either may go on with tags of its own, such as `<think>`. A space may come with the answer's first word."""
    shared = parting(opening, trained)[0].start
    rests = opening[shared:], trained[shared:]
    if rests in (("", ""), ("", " ")):
        return True
    if re.search("(?i)think|thought|reason|channel|analysis", opening + trained):
        return True
    # Command R puts a further turn of instructions before the answer's own opening.
    has_further_turn = opening.endswith(rests[1]) and bool(markers_in([opening.removesuffix(rests[1])[shared:]]))
    return has_further_turn or ("" in rests and any(rest.strip() for rest in rests))


def trailing_space(subject: Subject) -> Iterator[Finding]:
    """Most vocabularies put a space into the token of the word that follows it."""
    prompt = (subject.conversations.prompt or "")[-100:]
    ids = ids_of(subject.tokenizer, prompt)
    longer = ids_of(subject.tokenizer, prompt + "The")
    if prompt.endswith(" ") and ids and longer and longer[: len(ids)] != ids:
        yield Finding(
            "generation-prompt",
            "note",
            "The generation prompt ends with a space",
            "That space gets a token of its own, while in training it was part of the answer's first token. Answers "
            "start oddly, and a prompt's ids are not the start of the whole chat's.",
            "Write the space with the answer, and not at the end of the generation prompt.",
            {"text": prompt, "ids": ids},
        )


def _same_roles(subject: Subject) -> Iterator[Finding]:
    text = subject.conversations.continued
    before_answer = text_between(text, QUESTION, ANSWER)
    if before_answer == subject.chat_template.variables.get("eos_token"):
        return  # DialoGPT has no roles. Its speakers take turns, and EOS stands between them.
    if before_answer and markers_in([before_answer]) and before_answer == text_between(text, ANSWER, NEXT_QUESTION):
        message = f"Both start with {quoted(before_answer)}, so the model cannot tell who is speaking."
        yield invalid_template(subject, "The chat template gives the user and the assistant one role", message, text)


def _unbalanced(subject: Subject) -> Iterator[Finding]:
    text = subject.conversations.continued or ""
    for opener, closer in _TURN_MARKERS.items():
        markers = re.findall(f"{re.escape(opener)}|{re.escape(closer)}", text)
        # A format that opens no more than one turn with this marker is another one.
        if markers.count(opener) < 2 or closer not in markers:
            continue
        for first, second in pairwise(markers):
            if first == second:
                fault = "leaves a turn open" if first == opener else "ends a turn twice"
                message = f"{listed(map(quoted, (opener, closer)))} should alternate. {_NOT_TRAINED}"
                yield invalid_template(subject, f"The chat template {fault}", message, text)


def _departures(subject: Subject) -> Iterator[Finding]:
    text = subject.conversations.continued or ""
    for pattern, rule in _DEPARTURES:
        found = re.search(pattern, text)
        if found and subject.marker_ids.keys() >= set(markers_in([found[0]])):
            message = f"{rule}, but the template writes {quoted(found[0] + text[found.end() :][:12])}. Unless the "
            message += "model was trained with this template, its answers get worse."
            yield invalid_template(subject, "The chat template departs from its format", message)
