"""Tokens in boxes: one tokenizer's as running text, and several tokenizers' lined up under the text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mergescope.report.figures.canvas import (
    FONT_SIZE,
    INK,
    MARGIN,
    MONOSPACE,
    MUTED,
    Canvas,
    Figure,
    colour_of,
    shortened,
    text_width,
    tint,
)

_WIDTH = 760
_BOX_HEIGHT = 20
_ID_SIZE = 9
_PADDING = 6
_LONGEST_LABEL = 60
_LONGEST_NAME = 28


class DrawnToken(NamedTuple):
    label: str  # As `display.visible` gives it.
    id: int
    hue: int | None = None  # Its number in `COLOURS`, or None for grey.


@dataclass(frozen=True)
class TokenRun(Figure):
    """Tokens as running text. A line ends at the margin, and after a token that ends with a line break."""

    title: str
    tokens: Sequence[DrawnToken]
    with_ids: bool = False
    caption: str = ""

    def svg(self) -> str:
        canvas = Canvas(self.title, _WIDTH)
        line_height = _BOX_HEIGHT + (_ID_SIZE + 9 if self.with_ids else 4)
        x: float = MARGIN
        for token in self.tokens:
            width = _box_width(token.label)
            if self.with_ids:
                width = max(width, text_width(str(token.id), _ID_SIZE) + _PADDING)
            if x > MARGIN and x + width > _WIDTH - MARGIN:
                x = MARGIN
                canvas.bottom += line_height
            _draw_box(canvas, token, x, canvas.bottom, width)
            if self.with_ids:
                below = canvas.bottom + _BOX_HEIGHT + _ID_SIZE / 2 + 2
                canvas.text(x + width / 2, below, str(token.id), "middle", font_size=_ID_SIZE, fill=MUTED)
            x = _WIDTH if token.label.endswith("↵") else x + width
        canvas.bottom += line_height
        return canvas.finish(self.caption)


class Segment(NamedTuple):
    """A stretch of text that no token reaches out of, with each tokenizer's tokens for it."""

    text: str
    rows: Sequence[Sequence[DrawnToken]]
    differs: bool


@dataclass(frozen=True)
class AlignedTokens(Figure):
    """A row for each tokenizer. The rows wrap together, and each segment in which they differ has a heavy frame."""

    title: str
    names: Sequence[str]
    segments: Sequence[Segment]
    caption: str = ""

    def svg(self) -> str:
        canvas = Canvas(self.title, _WIDTH)
        names = [shortened(name, _LONGEST_NAME) for name in self.names]
        left = MARGIN + max(map(text_width, names), default=0) + 8
        for line in self._lines(_WIDTH - MARGIN - left):
            top = canvas.bottom + _BOX_HEIGHT
            for row, name in enumerate(names):
                canvas.text(MARGIN, top + (row + 0.5) * _BOX_HEIGHT, name, fill=MUTED)
            x = left
            for segment in line:
                _draw_segment(canvas, segment, x, top)
                x += _segment_width(segment)
            canvas.bottom = top + len(names) * _BOX_HEIGHT + 12
        return canvas.finish(self.caption)

    def _lines(self, room: float) -> Iterator[list[Segment]]:
        line: list[Segment] = []
        used = 0.0
        for whole in self.segments:
            for segment in _fitted(whole, room):
                width = _segment_width(segment)
                if line and used + width > room:
                    yield line
                    line = []
                    used = 0
                line.append(segment)
                used += width
        if line:
            yield line


def _box_width(label: str) -> float:
    return max(text_width(shortened(label, _LONGEST_LABEL)), FONT_SIZE / 2) + _PADDING


def _segment_width(segment: Segment) -> float:
    rows = [sum(_box_width(token.label) for token in row) for row in segment.rows]
    return max([_box_width(segment.text), *rows])


def _fitted(segment: Segment, room: float) -> Iterator[Segment]:
    """The segment or, if it is wider than a line, a part of it for each line."""
    text = segment.text
    rows = [list(row) for row in segment.rows]
    while any(rows) or text:
        counts = [_how_many_fit(row, room) for row in rows]
        yield Segment(text, [row[:count] for row, count in zip(rows, counts, strict=True)], segment.differs)
        text = ""
        rows = [row[count:] for row, count in zip(rows, counts, strict=True)]


def _how_many_fit(tokens: Sequence[DrawnToken], room: float) -> int:
    used = 0.0
    for count, token in enumerate(tokens):
        used += _box_width(token.label)
        if count and used > room:
            return count
    return len(tokens)


def _draw_segment(canvas: Canvas, segment: Segment, left: float, top: float) -> None:
    width = _segment_width(segment)
    text = shortened(segment.text, _LONGEST_LABEL)
    canvas.text(left + width / 2, top - _BOX_HEIGHT / 2, text, "middle", font_family=MONOSPACE)
    for row, tokens in enumerate(segment.rows):
        # A row's boxes are stretched to fill the segment, so that the boundaries which all rows share line up.
        stretch = width / (sum(_box_width(token.label) for token in tokens) or 1)
        x = left
        for token in tokens:
            box_width = stretch * _box_width(token.label)
            _draw_box(canvas, token, x, top + row * _BOX_HEIGHT, box_width)
            x += box_width
    if segment.differs:
        height = len(segment.rows) * _BOX_HEIGHT
        canvas.add("rect", x=left, y=top, width=width, height=height, fill="none", stroke=INK, stroke_width=1.8)


def _draw_box(canvas: Canvas, token: DrawnToken, x: float, y: float, width: float) -> None:
    fill = "#f6f6f6" if token.hue is None else tint(colour_of(token.hue), 0.3)
    canvas.add("rect", x=x, y=y, width=width, height=_BOX_HEIGHT, fill=fill, stroke="#777777", stroke_width=0.6)
    label = shortened(token.label, _LONGEST_LABEL)
    canvas.text(x + width / 2, y + _BOX_HEIGHT / 2, label, "middle", font_family=MONOSPACE)
