"""Reuses one conversation's layout for others of the same shape, which spares a dataset most of its marked renders.

Most rows are plain turns, and differ only in their texts. If a row's output is an earlier row's with the texts
exchanged, then its spans and answers are the earlier row's too, moved by the differences in length.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from itertools import accumulate
from typing import NamedTuple

from mergescope.analysis.chat.worker.records import Rendered, Request, TextSpan

# A place in the output: how many texts stand before it, and how many characters of markup.
_Place = tuple[int, int]


class PlainTurns(NamedTuple):
    """A request whose messages have only a role and a text."""

    shape: Hashable  # Everything but the texts.
    texts: list[str]  # Without the whitespace around them, which is part of the shape.


def plain_turns(request: Request, find_switch: Callable[[str], object]) -> PlainTurns | None:
    """None unless a template has no reason to treat this request's texts differently from any others."""
    if request.tools or request.documents or request.arguments or request.continue_final_message:
        return None
    shape: list[Hashable] = [request.add_generation_prompt]
    texts = []
    for message in request.messages:
        content = message.get("content")
        if len(message) != 2 or not isinstance(content, str):
            return None
        text = content.strip()
        # A tag at the start could be the end of a generation prompt.
        if not text or text[0] == "<" or find_switch(text):
            return None
        before, _, after = content.partition(text)
        shape += (message["role"], before, after)
        texts.append(text)
    return PlainTurns(tuple(shape), texts)


class LayoutPattern(NamedTuple):
    """A layout with the texts taken out."""

    markup: list[str]  # What stands before, between and after the texts.
    spans: list[tuple[_Place, _Place]]  # One for each message.
    answers: list[tuple[_Place, _Place]]

    def filled(self, texts: list[str], output: str) -> Rendered | None:
        """The layout of `output`, or None if that is not this markup around these texts."""
        pieces = [""] * (2 * len(texts) + 1)
        pieces[::2] = self.markup
        pieces[1::2] = texts
        if "".join(pieces) != output:
            return None
        shifts = [0, *accumulate(map(len, texts))]
        spans: list[TextSpan] = [
            (shifts[start[0]] + start[1], shifts[end[0]] + end[1], index, "content")
            for index, (start, end) in enumerate(self.spans)
        ]
        answers = [(shifts[start[0]] + start[1], shifts[end[0]] + end[1]) for start, end in self.answers]
        return Rendered(output, None, tuple(spans), tuple(answers))


def pattern_of(rendered: Rendered, texts: list[str]) -> LayoutPattern | None:
    """None unless the template wrote each text once, unchanged and in order."""
    if [span[2:] for span in rendered.spans] != [(index, "content") for index in range(len(texts))]:
        return None
    starts = []
    markup = []
    position = 0
    for (start, end, _, _), text in zip(rendered.spans, texts, strict=True):
        if rendered.text[start:end].strip() != text:
            return None
        starts.append(rendered.text.index(text, start))
        markup.append(rendered.text[position : starts[-1]])
        position = starts[-1] + len(text)
    markup.append(rendered.text[position:])
    shifts = [0, *accumulate(map(len, texts))]

    def place(position: int) -> _Place:
        texts_before = bisect_left(starts, position)
        return texts_before, position - shifts[texts_before]

    spans = [(place(start), place(end)) for start, end, _, _ in rendered.spans]
    return LayoutPattern(markup, spans, [(place(start), place(end)) for start, end in rendered.answers])
