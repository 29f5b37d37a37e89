"""Horizontal bars, each with its figure beside it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mergescope.report.figures.canvas import INK, MARGIN, Canvas, Figure, colour_of, shortened, text_width, tint

LONGEST_LABEL = 36

_BAR_HEIGHT = 15
_GAP = 7


@dataclass(frozen=True)
class BarSeries:
    name: str
    values: Sequence[float]  # One for each label. None is negative.
    texts: Sequence[str] = ()  # What stands beside each bar, if not its value.
    flagged: Collection[int] = ()  # The positions of the bars that are not to be trusted. They are hollow, with a †.
    colour: int | None = None  # Its number in `COLOURS`. By default, the series' position.

    def text(self, position: int) -> str:
        text = self.texts[position] if self.texts else f"{self.values[position]:,}"
        return f"† {text}" if position in self.flagged else text


@dataclass(frozen=True)
class Bars(Figure):
    """One bar for each label and series. Several series get a legend, and a hatching each."""

    title: str
    labels: Sequence[str]
    series: Sequence[BarSeries]
    caption: str = ""
    colour_by_label: bool = False  # Each label has the colour of its position, as when the labels are tokenizers.

    def colour(self, series: int, position: int) -> str:
        if self.colour_by_label:
            return colour_of(position)
        chosen = self.series[series].colour
        return colour_of(series if chosen is None else chosen)

    def svg(self) -> str:
        canvas = Canvas(self.title)

        def draw_bar(series: int, position: int, x: float, y: float, width: float) -> None:
            fill = canvas.hatching(series, tint(self.colour(series, position), 0.75))
            look = {"fill": fill}
            if position in self.series[series].flagged:
                look = {"fill": "none", "stroke_dasharray": "3 2"}
            canvas.add("rect", x=x, y=y, width=width, height=_BAR_HEIGHT - 1, stroke=INK, stroke_width=0.6, **look)

        if len(self.series) > 1:
            names = [series.name for series in self.series]
            canvas.legend(names, lambda series, x, y: draw_bar(series, -1, x, y - _BAR_HEIGHT / 2, 28))
        labels = [shortened(label, LONGEST_LABEL) for label in self.labels]
        texts = [series.text(position) for series in self.series for position in range(len(labels))]
        left = MARGIN + max(map(text_width, labels), default=0) + _GAP
        room = max(canvas.width - left - max(map(text_width, texts), default=0) - _GAP - MARGIN, 1)
        longest = max((value for series in self.series for value in series.values), default=0) or 1
        for position, label in enumerate(labels):
            canvas.text(left - _GAP, canvas.bottom + len(self.series) * _BAR_HEIGHT / 2, label, "end")
            for number, series in enumerate(self.series):
                width = room * series.values[position] / longest
                draw_bar(number, position, left, canvas.bottom, width)
                canvas.text(left + width + _GAP, canvas.bottom + _BAR_HEIGHT / 2, series.text(position))
                canvas.bottom += _BAR_HEIGHT
            canvas.bottom += _GAP
        return canvas.finish(self.caption)
