"""The template and the stop strings that Ollama keeps beside a GGUF. The template is read, but cannot be run."""

import re
from collections.abc import Iterator

from mergescope.analysis.chat.cautions.stops import INSIDE_A_REPLY
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.conversation import (
    ANSWER,
    QUESTION_HEADING,
    THOUGHT,
    markers_in,
    request_of,
    text_between,
)
from mergescope.errors import MergescopeError
from mergescope.report.prose import listed, quoted
from mergescope.sources import ollama

# Each of these belongs to one chat format, and is a token in every model that was trained with it.
_TURN_STARTS = ("<|im_start|>", "<|start_header_id|>", "<start_of_turn>")


def faulty_modelfile(subject: Subject) -> Iterator[Finding]:
    name = subject.spec.about.source or ""
    if not name.startswith(ollama.PREFIX):
        raise CannotExamine("that needs the model's `ollama:` name")
    try:
        modelfile = ollama.modelfile(name)
    except MergescopeError:
        raise CannotExamine("its template or its parameters cannot be read") from None
    yield from _early_stops(subject, modelfile)
    if not modelfile.has_renderer:
        yield from list(_other_template(subject, modelfile)) or _dropped_tools(subject, modelfile)
        yield from _dropped_system(modelfile)
        yield from _unstopped_heading(modelfile)
    raise CannotExamine("only its markers and stops can be read here, and `verify --url` tests the prompts themselves")


def _early_stops(subject: Subject, modelfile: ollama.Modelfile) -> Iterator[Finding]:
    conversations = subject.conversations
    # What the model writes between the end of its prompt and its answer.
    opening = text_between(conversations.answered, conversations.prompt or "\0", ANSWER) or ""
    reasoned = subject.render(request_of("QA", "reasoning", False))[0].text if conversations.answered else None
    inside = markers_in([opening, text_between(reasoned, THOUGHT, ANSWER) or ""])
    early = [stop for stop in modelfile.stops if INSIDE_A_REPLY.fullmatch(stop) or stop in inside]
    if early:
        yield Finding(
            "stop-token",
            "warning",
            "Ollama stops in the middle of a reply",
            f"Its parameter `stop` has {listed(map(quoted, early))}, which the model writes before its answer or its "
            "tool call is complete. Replies come out empty or cut off.",
            "Create the model again, without those `PARAMETER stop` lines in its Modelfile.",
            {"terminator": None, "stop_strings": early, "runtimes": ["ollama"]},
        )


def _other_template(subject: Subject, modelfile: ollama.Modelfile) -> Iterator[Finding]:
    repair = "Create the model again, with a `TEMPLATE` in the format that it was trained with."
    written = [marker for marker in _TURN_STARTS if marker in modelfile.template]
    # A fine-tune may keep its base model's tokens, and be trained with another format.
    known = subject.markers or subject.added_ids
    foreign = [marker for marker in written if marker not in known]
    if foreign:
        why = "the model's own template does not" if subject.markers else "is no special token of this model"
        yield Finding(
            "marker-missing",
            "warning",
            "Ollama's template is of another chat format",
            f"It writes {listed(map(quoted, foreign))}, which {why}.",
            repair,
            {"markers": foreign},
        )
    elif subject.markers and not any(marker in modelfile.template for marker in subject.markers):
        what = f"the template {quoted(modelfile.template)}" if modelfile.template else "no template"
        added_anyway = [subject.tokenizer.id_to_token(token_id) for token_id in subject.spec.wrap.before]
        lost = [marker for marker in subject.markers if marker not in added_anyway]
        if not lost:
            return
        yield Finding(
            "template-missing",
            "note",
            "Ollama's own template lacks this model's markers" if modelfile.template else "Ollama has no template",
            f"Its Modelfile has {what}. A version of Ollama that does not run the GGUF's Jinja then leaves out "
            f"{listed(map(quoted, lost), 3)}, and the model rambles or never stops.",
            repair,
            {"markers": lost[:10]},
        )


def _dropped_system(modelfile: ollama.Modelfile) -> Iterator[Finding]:
    template = modelfile.template
    if modelfile.has_system_message and template and ".System" not in template and ".Messages" not in template:
        yield Finding(
            "system-dropped",
            "warning",
            "Ollama's template has no place for the system message",
            f"The Modelfile sets `SYSTEM`, but its template, {quoted(template)}, never writes `.System`.",
            "Create the model again, with `{{ .System }}` in its `TEMPLATE`.",
            {"template": template[:1000]},
        )


def _dropped_tools(subject: Subject, modelfile: ollama.Modelfile) -> Iterator[Finding]:
    if modelfile.template and ".Tools" not in modelfile.template and re.search(r"\btools\b", subject.template):
        yield Finding(
            "tool-calls",
            "note",
            "Ollama's template has no place for tools",
            "The GGUF's own template takes tools, but the Modelfile's never reads `.Tools`. Ollama then answers a "
            "request that has some with an error.",
            "Pull the model again, or create it with a `TEMPLATE` that writes `.Tools`.",
            {"template": modelfile.template[:1000]},
        )


def _unstopped_heading(modelfile: ollama.Modelfile) -> Iterator[Finding]:
    heading = QUESTION_HEADING.search(modelfile.template)
    if heading and not modelfile.stops:
        yield Finding(
            "stop-token",
            "note",
            "Ollama has no stop string for its template's headings",
            f"A turn starts with the plain text {quoted(heading[0])}, and the Modelfile has no `PARAMETER stop`. If "
            "the model writes no EOS, it goes on to ask and answer questions by itself.",
            "Create the model again, with a `PARAMETER stop` for each heading.",
            {"terminator": None, "stop_strings": [], "runtimes": ["ollama"]},
        )
