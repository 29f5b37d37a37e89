"""Puts each token of a conversation down to the encoder, the template or one message, and adds up their costs."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mergescope.analysis.chat.encoded import EncodedTexts
from mergescope.analysis.chat.template import ChatTemplate
from mergescope.analysis.chat.worker.records import FieldName, Rendered, Request, TextSpan
from mergescope.analysis.inputs import as_text
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import parting


class Author(NamedTuple):
    """Who put a token in the prompt. The template is the author of the tools and documents that it writes out.

    It is also that of its own special tokens between a call's arguments. Those still have the call's `message`.
    """

    added_by: Literal["encoder", "template", "message"]
    message: int | None = None  # The message's index.
    field: FieldName | None = None

    @property
    def part(self) -> str:
        """The part of the prompt whose cost it adds to: "message 2", "tools", "documents", "markup" or "encoder"."""
        if self.message is not None:
            return f"message {self.message + 1}"
        return self.field or ("markup" if self.added_by == "template" else "encoder")


ENCODER = Author("encoder")
TEMPLATE = Author("template")


@dataclass(frozen=True)
class PartCost:
    part: str  # As in `Author.part`.
    role: str | None  # Of a message.
    tokens: int
    trained_tokens: int


def authors_of(encoded: EncodedTexts, spans: Sequence[TextSpan], before: int, after: int) -> list[Author]:
    """Each token's author. The encoder added `before` tokens at the start, and `after` at the end.

    Where spans overlap, the later one wins. A token that holds both markup and a message's text is the message's.
    """
    authors = [TEMPLATE] * len(encoded.ids)
    firsts, stops, _ = encoded.token_ranges((0, start, end) for start, end, _, _ in spans)
    for (_, _, index, field), first, stop in zip(spans, firsts.tolist(), stops.tolist(), strict=True):
        author = Author("template", None, field) if index < 0 else Author("message", index, field)
        authors[first:stop] = [author] * (stop - first)
    authors[:before] = [ENCODER] * before
    authors[len(authors) - after :] = [ENCODER] * after
    return authors


def markup_in_objects(
    tokenizer: Tokenizer, encoded: EncodedTexts, requests: Sequence[Request], results: Sequence[Rendered]
) -> list[int]:
    """The positions of the added tokens, such as `<arg_key>`, that a template wrote inside a call or another object.

    One span covers the whole of an object, so these are the tokens in it whose text the object does not hold.
    """
    spans = []
    objects = []
    for row, (request, rendered) in enumerate(zip(requests, results, strict=True)):
        for start, end, index, field in rendered.spans:
            value = getattr(request, field) if index < 0 else request.messages[index].get(field)
            if field != "reasoning" and not isinstance(value, str):
                spans.append((row, start, end))
                objects.append(value)
    if not spans:
        return []
    added = {token.id: _as_json(as_text(token.text))[1:-1] for token in tokenizer.spec.special.tokens}
    positions = np.flatnonzero(np.isin(encoded.ids, np.fromiter(added, int), kind="table"))
    firsts, stops, _ = encoded.token_ranges(spans)
    markup = []
    for value, first, stop in zip(objects, positions.searchsorted(firsts), positions.searchsorted(stops), strict=True):
        written = _as_json(value) if first < stop else ""
        markup += [place for place in positions[first:stop].tolist() if added[encoded.ids[place]] not in written]
    return markup


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def spans_with_instructions(template: ChatTemplate, request: Request, rendered: Rendered, now: float) -> list[TextSpan]:
    """The spans, with those of the tools and documents widened to all that the template writes because of them."""
    widened: list[TextSpan] = []
    for field, without in (("tools", request._replace(tools=None)), ("documents", request._replace(documents=None))):
        own = [span for span in rendered.spans if span[3] == field]
        if not own:
            continue
        start = own[0][0]
        end = own[-1][1]
        [other] = template.render([without], now=now)
        if other.error is None:
            # Tools may also change a distant place, such as a system message, so the span stops at its neighbours.
            changed = parting(rendered.text, other.text)[0]
            floor = max((span[1] for span in rendered.spans if span[1] <= start), default=0)
            ceiling = min((span[0] for span in rendered.spans if span[0] >= end), default=len(rendered.text))
            changed = _slid_back(rendered.text, changed, floor, end)
            start = min(start, max(changed.start, floor))
            end = max(end, min(changed.stop, ceiling))
        widened.append((start, end, -1, own[0][3]))
    return [*widened, *rendered.spans]


def _slid_back(text: str, inserted: range, floor: int, end: int) -> range:
    """Putting `<turn>a` before `<turn>b` is the same as putting `a<turn>` after `<turn>`. This prefers the first."""
    start = inserted.start
    stop = inserted.stop
    while floor < start < stop and stop > end and text[start - 1] == text[stop - 1]:
        start -= 1
        stop -= 1
    return range(start, stop)


def cost_by_part(request: Request, authors: Sequence[Author], mask: Sequence[bool]) -> list[PartCost]:
    """The tools, the documents, each message, the template's markup and the encoder. The costs add up to the whole."""
    tokens: Counter[str] = Counter()
    trained: Counter[str] = Counter()
    for (author, is_trained), count in Counter(zip(authors, mask, strict=True)).items():
        tokens[author.part] += count
        trained[author.part] += count if is_trained else 0
    parts: dict[str, str | None] = {}
    if request.tools:
        parts["tools"] = None
    if request.documents:
        parts["documents"] = None
    for index, message in enumerate(request.messages):
        parts[Author("message", index).part] = message["role"]
    parts[TEMPLATE.part] = None
    if tokens[ENCODER.part]:
        parts[ENCODER.part] = None
    return [PartCost(part, role, tokens[part], trained[part]) for part, role in parts.items()]
