"""Renders a dataset's conversations in batches, so that one bad row does not stop the rest."""

import time
from collections.abc import Sequence

from mergescope import limits
from mergescope.analysis.chat.rows import Conversation
from mergescope.analysis.chat.sandbox import BrokenTemplateError, check_growth
from mergescope.analysis.chat.template import ChatTemplate, TemplateChoice, template_for
from mergescope.analysis.chat.worker.records import Rendered, Request
from mergescope.pipeline.tokenizer import Tokenizer

BATCH_ROWS = 256  # Conversations that share one time limit.
_TIME_LIMITS_PER_BATCH = 4  # The time for a batch that failed as a whole, and is rendered again row by row.


def render_conversations(
    tokenizer: Tokenizer,
    conversations: Sequence[Conversation],
    *,
    template: TemplateChoice = None,
    layout: bool = False,
) -> list[Rendered]:
    """Each conversation's `.text` in the tokenizer's template, or the `.error` with which the template refused it.

    Raises MergescopeError if the tokenizer has no template, or one that cannot be run at all.
    """
    results = [Rendered()] * len(conversations)
    unwritten = []
    for place, conversation in enumerate(conversations):
        if conversation.format == "text":
            results[place] = Rendered(conversation.request.messages[0]["content"])
        else:
            unwritten.append(place)
    for has_tools in (False, True):
        places = [place for place in unwritten if (conversations[place].request.tools is not None) == has_tools]
        for start in range(0, len(places), BATCH_ROWS):
            chosen = template_for(tokenizer, template, has_tools)
            batch = places[start : start + BATCH_ROWS]
            requests = [_shaped(chosen, conversations[place]) for place in batch]
            for place, rendered in zip(batch, _render_batch(chosen, requests, layout), strict=True):
                results[place] = rendered
    return results


def _shaped(template: ChatTemplate, conversation: Conversation) -> Request:
    """A row of `messages` is rendered as it stands, as a trainer would render it. The others have no shape yet."""
    return conversation.request if conversation.format == "messages" else template.shaped(conversation.request)


def _render_batch(template: ChatTemplate, requests: list[Request], layout: bool) -> list[Rendered]:
    try:
        return template.render(requests, layout=layout)
    except BrokenTemplateError:
        # If even this fails, the fault is the template's and no row's, and the error ends the job.
        template.render([Request([{"role": "user", "content": "Hi"}])])
        return _render_one_by_one(template, requests, layout)


def _render_one_by_one(template: ChatTemplate, requests: list[Request], layout: bool) -> list[Rendered]:
    seconds = _TIME_LIMITS_PER_BATCH * limits.TEMPLATE_SECONDS
    deadline = time.monotonic() + seconds
    results = []
    for request in requests:
        if time.monotonic() > deadline:
            raise BrokenTemplateError(f"it took more than {seconds:g} seconds for {len(requests)} rows")
        try:
            results += template.render([request], layout=layout)
        except BrokenTemplateError as error:
            results.append(Rendered(error=error.cause))
        check_growth(requests, results)
    return results
