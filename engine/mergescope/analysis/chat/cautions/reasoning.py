"""What to say about the reasoning in a request's earlier answers."""

from collections.abc import Iterator
from contextlib import suppress

from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import ANSWER_ROLES, REASONING_KEYS, Rendered, Request
from mergescope.errors import MergescopeError
from mergescope.report.prose import quoted

_PROBE = "Is this reasoning kept"


def renamed_reasoning(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    """transformers 5 offers reasoning under other names too. Most programs hand a message over as it is."""
    read = [key for key in REASONING_KEYS if key in template.facts.words]
    for _, _, index, field in rendered.spans:
        given = [key for key in REASONING_KEYS if field == "reasoning" and key in request.messages[index]]
        if given and read and not set(given) & set(read):
            yield (
                f"Message {index + 1} has its reasoning under {quoted(given[0])}, but the template reads "
                f"{quoted(read[0])}. It is in this prompt because transformers 5 renames the key. With transformers 4, "
                "or a server that does not rename it, the model never sees that reasoning."
            )
            return


def absent_reasoning(template: ChatTemplate, request: Request, rendered: Rendered) -> Iterator[str]:
    """Many clients do not send reasoning back. That matters where the template would keep it, as between tool calls."""
    answers = [place for place, message in enumerate(request.messages[:-1]) if message["role"] in ANSWER_ROLES]
    if not answers or not request.add_generation_prompt or False in (request.arguments or {}).values():
        return
    last = request.messages[answers[-1]]
    has_reasoned = "tool_calls" in last or rendered.text.rstrip().endswith("<think>")
    if not has_reasoned or any(map(last.get, REASONING_KEYS)) or "</think>" in str(last.get("content")):
        return
    messages = list(request.messages)
    messages[answers[-1]] = last | {"reasoning_content": _PROBE}
    with suppress(MergescopeError):
        if _PROBE in template.render([request._replace(messages=messages)])[0].text:
            yield (
                f"Message {answers[-1] + 1} has no `reasoning_content`, which the template would keep there. If the "
                "model did reason, send that back: without it the model does worse, and a prompt cache misses."
            )
