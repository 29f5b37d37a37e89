"""Renders a dataset's conversations in batches, so that one bad row does not stop the rest."""

import time
from collections.abc import Sequence

from mergescope import limits
from mergescope.analysis.chat.rows import Conversation
from mergescope.analysis.chat.sandbox import BrokenTemplateError
from mergescope.analysis.chat.template import ChatTemplate, template_source
from mergescope.analysis.chat.worker.records import Rendered, Request
from mergescope.pipeline.tokenizer import Tokenizer

_BATCH = 256  # Conversations that share one time limit.
_MOST_FAILURES = 3  # Rows of one batch that may pass a limit before the template, and not the rows, is blamed.


def render_conversations(
    tokenizer: Tokenizer, conversations: Sequence[Conversation], *, template: str | None = None
) -> list[Rendered]:
    """Each conversation's `.text` in the tokenizer's template, or the `.error` with which the template refused it.

    Raises MergescopeError if the tokenizer has no template, or one that cannot be run at all.
    """
    by_source: dict[str, list[int]] = {}
    for place, conversation in enumerate(conversations):
        source = template_source(tokenizer, template, conversation.request.tools is not None)
        by_source.setdefault(source, []).append(place)
    results = [Rendered()] * len(conversations)
    for source, places in by_source.items():
        chosen = ChatTemplate(tokenizer, source)
        for start in range(0, len(places), _BATCH):
            batch = places[start : start + _BATCH]
            requests = [_shaped(chosen, conversations[place]) for place in batch]
            for place, rendered in zip(batch, _render_batch(chosen, requests), strict=True):
                results[place] = rendered
    return results


def _shaped(template: ChatTemplate, conversation: Conversation) -> Request:
    """A row of `messages` is rendered as it stands, as a trainer would render it. The others have no shape yet."""
    return conversation.request if conversation.format == "messages" else template.shaped(conversation.request)


def _render_batch(template: ChatTemplate, requests: list[Request]) -> list[Rendered]:
    template.facts  # noqa: B018 - An invalid template is no row's fault, so it is reported first.
    try:
        return template.render(requests)
    except BrokenTemplateError:
        return _render_one_by_one(template, requests)


def _render_one_by_one(template: ChatTemplate, requests: list[Request]) -> list[Rendered]:
    deadline = time.monotonic() + (_MOST_FAILURES + 1) * limits.TEMPLATE_SECONDS
    results = []
    for request in requests:
        try:
            results += template.render([request])
        except BrokenTemplateError as error:
            results.append(Rendered(error=error.cause))
        if time.monotonic() > deadline:
            raise BrokenTemplateError(f"it is too slow, taking more than {limits.TEMPLATE_SECONDS:g} seconds a batch")
    return results
