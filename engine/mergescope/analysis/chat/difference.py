"""Compares two tokenizers' chat templates by what they do, so that a difference in spelling is no difference."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from mergescope import limits
from mergescope.analysis.chat import sandbox
from mergescope.analysis.chat.battery import Body, battery, tailored
from mergescope.analysis.chat.template import prompt_ids, render_requests, template_for, token_variables
from mergescope.analysis.chat.worker.records import Rendered
from mergescope.analysis.inputs import chips_of
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_gguf, stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Chips, Heading, Table
from mergescope.report.prose import parting, quoted

_TOKENS_AROUND = 8  # Shown on each side of the place that differs.
_MOST_MARKED = 60
_TIME_LIMITS = 12  # For the whole comparison.
_BATCH = 100  # Requests that share one time limit.


@dataclass(frozen=True)
class ChatOutcome:
    """What one tokenizer made of a conversation: its text and ids, or the error with which its template refused."""

    text: str = ""
    ids: list[int] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class ChatDifference(Report):
    """Whether two models get the same prompts. `request` is the shortest conversation on which they do not.

    `cause` is `template` if the templates write different text or only one refuses, `encoding` if the same text gets
    different ids, `missing` if only one file has a template, and `broken` if only one template can be run.
    """

    verdict: Literal["same", "differs", "unknown"]
    summary: str
    cause: Literal["template", "encoding", "missing", "broken"] | None = None
    conversations: int = 0  # How many were compared.
    request: Body | None = None
    template: str | None = None  # The name of the template, if it is one that has to be asked for.
    outcomes: tuple[ChatOutcome, ...] = ()
    tokenizers: tuple[Tokenizer, ...] = field(default=(), repr=False)

    def blocks(self) -> Iterator[Block]:
        if self.verdict == "differs":
            yield Heading("The chat prompts differ", "error")
        yield self.summary
        if self.request is None:
            return
        rows: list[tuple[str, str | Chips]] = [("Conversation", _shown(self.request))]
        places = parting(*(outcome.ids for outcome in self.outcomes))
        for tokenizer, outcome, place in zip(self.tokenizers, self.outcomes, places, strict=True):
            refusal = f"Refuses it: {quoted(outcome.error, 200)}" if outcome.error else None
            rows.append((quoted(tokenizer.name), refusal or _chips_around(tokenizer, outcome.ids, place)))
        yield Table(rows)


def diff_templates(a: Tokenizer, b: Tokenizer) -> ChatDifference:
    """Render many conversations through both tokenizers' templates, and compare the ids that their runtimes give.

    Returns `unknown` where a file's format cannot hold a template, or no conversation could be compared.
    """
    if not (a.spec.about.chat_templates and b.spec.about.chat_templates):
        return _without_template(a, b)
    lacking = [tokenizer for tokenizer in (a, b) if "default" not in tokenizer.spec.about.chat_templates]
    if len(lacking) == 1:
        summary = f"No chat template of {quoted(lacking[0].name)} is named `default`, so a plain chat gets none."
        return ChatDifference("differs", summary, "missing")
    hiding = [tokenizer for tokenizer in (a, b) if stored_json(tokenizer.spec).has_template_only_for_processor]
    if len(hiding) == 1 and not any(stored_gguf(tokenizer.spec) for tokenizer in (a, b)):
        summary = f"The template of {quoted(hiding[0].name)} is only in chat_template.json, which a tokenizer ignores."
        return ChatDifference("differs", summary, "missing")
    causes = [_why_broken(tokenizer) for tokenizer in (a, b)]
    if all(causes):
        return ChatDifference("unknown", f"Neither chat template can be rendered: {causes[0]}.")
    for tokenizer, cause in zip((a, b), causes, strict=True):
        if cause:
            summary = f"The chat template of {quoted(tokenizer.name)} cannot be rendered: {cause}."
            return ChatDifference("differs", summary, "broken")
    try:
        return _by_behaviour(a, b)
    except MergescopeError as error:
        return ChatDifference("unknown", f"The chat prompts could not be compared. {error}")


def _without_template(a: Tokenizer, b: Tokenizer) -> ChatDifference:
    lacking = [tokenizer for tokenizer in (a, b) if not tokenizer.spec.about.chat_templates]
    for tokenizer in lacking:
        if stored_gguf(tokenizer.spec) is None and not stored_json(tokenizer.spec).tokenizer_config:
            summary = f"Chat was not compared: {quoted(tokenizer.name)} came with no file that can hold a template."
            return ChatDifference("unknown", summary)
    if len(lacking) == 2:
        return ChatDifference("same", "Neither has a chat template.")
    return ChatDifference("differs", f"{quoted(lacking[0].name)} has no chat template, and the other has.", "missing")


def _why_broken(tokenizer: Tokenizer) -> str | None:
    try:
        render_requests(tokenizer, [battery()["one question"]], template=_usual_name(tokenizer))
    except sandbox.BrokenTemplateError as error:
        return error.cause
    return None


def _usual_name(tokenizer: Tokenizer) -> str | None:
    """None leaves the choice to the request, which works only where there is a default template."""
    templates = tokenizer.spec.about.chat_templates
    return None if "default" in templates else min(templates)


def _by_behaviour(a: Tokenizer, b: Tokenizer) -> ChatDifference:
    templates_a = a.spec.about.chat_templates
    templates_b = b.spec.about.chat_templates
    requests = _requests_for(a, b)
    now = time.time()
    # If only one template needs text as parts, that is a difference, which shaping would hide.
    shape = all(template_for(tokenizer, _usual_name(tokenizer)).needs_parts for tokenizer in (a, b))
    compared = 0
    encoded_differently = None
    others = sorted((templates_a.keys() & templates_b.keys()) - {"default", "tool_use"})
    for name in [None, *others]:
        texts_a = _rendered(a, requests, name, shape, now)
        texts_b = _rendered(b, requests, name, shape, now)
        for request, text_a, text_b in zip(requests, texts_a, texts_b, strict=True):
            if time.time() > now + _TIME_LIMITS * limits.TEMPLATE_SECONDS:
                return ChatDifference(
                    "unknown", f"The chat templates are too slow: only {compared:,} conversations ran."
                )
            if text_a.error and text_b.error:
                continue
            compared += 1
            same_text = text_a == text_b
            if same_text and encoded_differently:
                continue
            outcomes = (_outcome(a, text_a), _outcome(b, text_b))
            if outcomes[0].ids == outcomes[1].ids and not (text_a.error or text_b.error):
                continue
            if not same_text:
                summary = "The templates treat this conversation differently. It is the shortest that was found."
                return ChatDifference("differs", summary, "template", compared, request, name, outcomes, (a, b))
            # A difference between the templates themselves says more, so the search goes on.
            summary = "The templates write the same text for this conversation, but it gets different ids."
            encoded_differently = ChatDifference(
                "differs", summary, "encoding", compared, request, name, outcomes, (a, b)
            )
    if encoded_differently:
        return encoded_differently
    if lone := sorted((templates_a.keys() ^ templates_b.keys()) - {"default", "tool_use"}):
        return ChatDifference("differs", f"Only one has the chat template {quoted(lone[0])}.", "missing", compared)
    if not compared:
        return ChatDifference("unknown", "Both chat templates refused every conversation that was tried.")
    summary = f"The chat templates give the same ids on {counted(compared, 'conversation')}."
    return ChatDifference("same", summary, conversations=compared)


def _requests_for(a: Tokenizer, b: Tokenizer) -> list[Body]:
    """The conversations to try, the shortest first."""
    requests = list(battery().values())
    facts = [sandbox.inspect(source) for tokenizer in (a, b) for source in tokenizer.spec.about.chat_templates.values()]
    read = {name for each in facts for name in each.variables}
    variables_a = token_variables(a)
    variables_b = token_variables(b)
    same_tokens = all(variables_a.get(name) == variables_b.get(name) for name in read)
    if not same_tokens or a.spec.about.chat_templates != b.spec.about.chat_templates:
        requests += tailored(facts)
    # An empty question is shorter than any other, but a poorer example.
    return sorted(requests, key=lambda request: len(json.dumps(request).replace('""', '"empty"')))


def _rendered(
    tokenizer: Tokenizer, requests: list[Body], name: str | None, shape: bool, now: float
) -> Iterator[Rendered]:
    for start in range(0, len(requests), _BATCH):
        batch = requests[start : start + _BATCH]
        yield from render_requests(tokenizer, batch, template=name or _usual_name(tokenizer), shape=shape, now=now)


def _outcome(tokenizer: Tokenizer, rendered: Rendered) -> ChatOutcome:
    if rendered.error:
        return ChatOutcome(error=rendered.error)
    return ChatOutcome(rendered.text, prompt_ids(tokenizer, rendered.text))


def _shown(request: Body) -> str:
    text = json.dumps(request, ensure_ascii=False).replace("`", "\\u0060")
    return f"`{text}`" if len(text) <= 1500 else f"`{text[:1500]}…`"


def _chips_around(tokenizer: Tokenizer, ids: list[int], place: range) -> Chips:
    start = max(place.start - _TOKENS_AROUND, 0)
    stop = min(place.stop, place.start + _MOST_MARKED)
    # Where this side lacks something, the token that stands in its place is marked.
    marked = range(place.start - start, max(stop, place.start + 1) - start)
    return chips_of(tokenizer, ids[start : stop + _TOKENS_AROUND], marked)
