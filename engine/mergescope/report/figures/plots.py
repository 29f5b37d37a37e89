"""Lines, steps, points and columns on two axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.report.figures.canvas import (
    INK,
    LINE_HEIGHT,
    MARGIN,
    MUTED,
    Canvas,
    Figure,
    colour_of,
    text_width,
    tint,
)

_PLOT_HEIGHT = 250
_MARKS_ON_A_LINE = 5
_DASHES = ("none", "7 3", "2 3", "9 3 2 3")
# Outlines around a point: a circle, a square, a triangle, a diamond, and so on.
_MARKS = (
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-3-3h6v6h-6z",
    "m0-4l4 7h-8z",
    "m0-4l4 4l-4 4l-4-4z",
    "m0 4l4-7h-8z",
    "m-3-3l6 6m0-6l-6 6",
    "m-4 0h8m-4-4v8",
    "m4 0l-7 4v-8z",
)


@dataclass(frozen=True)
class Axis:
    title: str = ""
    log: bool = False  # Values that are not positive are left out.
    percent: bool = False  # The values are shares, so 0.5 is shown as 50%.
    from_zero: bool = False


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "steps", "points", "columns"] = "line"
    notes: Sequence[str] = ()  # What a page says when one points at each point, in place of its x and y.
    colour: int | None = None  # Its number in `COLOURS`. By default, the curve's position.


@dataclass(frozen=True, eq=False)
class Plot(Figure):
    """Several curves get a legend, and each its own dashes and marks. Every point is drawn, so thin out long ones."""

    title: str
    curves: Sequence[Curve]
    x: Axis = Axis()
    y: Axis = Axis()
    landmark: tuple[float, str] | None = None  # An upright line at this x, with a label.
    caption: str = ""

    def colour(self, curve: int) -> str:
        chosen = self.curves[curve].colour
        return colour_of(curve if chosen is None else chosen)

    def svg(self) -> str:
        canvas = Canvas(self.title)
        if len(self.curves) > 1:
            names = [curve.name for curve in self.curves]
            canvas.legend(names, lambda number, x, y: self._draw_key(canvas, number, x, y))
        points = [self._points(curve) for curve in self.curves]
        x_scale, y_scale = self._scales(canvas, points)
        self._draw_axes(canvas, x_scale, y_scale)
        for number, (xs, ys) in enumerate(points):
            self._draw_curve(canvas, number, x_scale.place(xs), y_scale.place(ys), y_scale.start)
        if self.landmark:
            x = float(x_scale.place(self.landmark[0]))
            canvas.line(x, y_scale.start, x, y_scale.end, MUTED, stroke_dasharray="1 2")
            on_the_right = x > canvas.width / 2
            anchor = "end" if on_the_right else "start"
            canvas.text(x - 5 if on_the_right else x + 5, y_scale.start - 12, self.landmark[1], anchor, fill=MUTED)
        return canvas.finish(self.caption)

    def _points(self, curve: Curve) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Those that the axes can show."""
        xs = np.asarray(curve.x, np.float64)
        ys = np.asarray(curve.y, np.float64)
        shown = np.isfinite(xs) & np.isfinite(ys)
        if self.x.log:
            shown &= xs > 0
        if self.y.log:
            shown &= ys > 0
        return xs[shown], ys[shown]

    def _scales(
        self, canvas: Canvas, points: list[tuple[NDArray[np.float64], NDArray[np.float64]]]
    ) -> tuple["_Scale", "_Scale"]:
        all_x = [x for xs, _ in points for x in xs.tolist()]
        all_y = [y for _, ys in points for y in ys.tolist()]
        if self.landmark:
            all_x.append(self.landmark[0])
        if any(curve.style == "columns" for curve in self.curves) and all_x:
            all_x += [min(all_x) - 0.5, max(all_x) + 0.5]
            all_y.append(0)
        top = canvas.bottom + 6
        y_scale = _Scale(self.y, all_y, top + _PLOT_HEIGHT, top)
        left = MARGIN + max(text_width(label) for _, label in y_scale.ticks) + 6
        if self.y.title:
            left += LINE_HEIGHT + 4
        return _Scale(self.x, all_x, left, canvas.width - MARGIN - 16), y_scale

    def _draw_axes(self, canvas: Canvas, x_scale: "_Scale", y_scale: "_Scale") -> None:
        left = x_scale.start
        floor = y_scale.start
        for y, label in y_scale.ticks:
            canvas.line(left, y, x_scale.end, y)
            canvas.text(left - 6, y, label, "end")
        for x, label in x_scale.ticks:
            canvas.line(x, floor, x, floor + 4, INK)
            canvas.text(x, floor + 14, label, "middle")
        canvas.line(left, floor, x_scale.end, floor, INK)
        canvas.bottom = floor + 22
        if self.x.title:
            canvas.text((left + x_scale.end) / 2, canvas.bottom + LINE_HEIGHT / 2, self.x.title, "middle")
            canvas.bottom += LINE_HEIGHT
        if self.y.title:
            canvas.text(-(floor + y_scale.end) / 2, MARGIN + 6, self.y.title, "middle", transform="rotate(-90)")

    def _draw_curve(
        self, canvas: Canvas, number: int, xs: NDArray[np.float64], ys: NDArray[np.float64], floor: float
    ) -> None:
        style = self.curves[number].style
        if style == "columns":
            width = 0.8 * np.diff(np.unique(xs)).min(initial=50)
            fill = canvas.hatching(number, tint(self.colour(number), 0.75))
            for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
                box = {"x": x - width / 2, "y": y, "width": width, "height": floor - y}
                canvas.add("rect", fill=fill, stroke=INK, stroke_width=0.6, **box)
        elif style == "points":
            self._draw_marks(canvas, number, xs, ys)
        elif len(xs):
            step = "H{:.1f}V{:.1f}" if style == "steps" else "L{:.1f} {:.1f}"
            self._draw_line(canvas, number, f"M{xs[0]:.1f} {ys[0]:.1f}" + "".join(map(step.format, xs, ys)))
            if len(self.curves) > 1 or len(xs) == 1:
                # Each curve's marks are shifted along it, so that curves which overlap can still be told apart.
                shares = (np.arange(_MARKS_ON_A_LINE) + (number + 1) / (len(self.curves) + 1)) / _MARKS_ON_A_LINE
                marked = np.unique(np.searchsorted(xs, xs[0] + shares * (xs[-1] - xs[0])).clip(max=len(xs) - 1))
                self._draw_marks(canvas, number, xs[marked], ys[marked])

    def _draw_key(self, canvas: Canvas, number: int, x: float, y: float) -> None:
        style = self.curves[number].style
        if style == "columns":
            fill = canvas.hatching(number, tint(self.colour(number), 0.75))
            canvas.add("rect", x=x, y=y - 7, width=28, height=14, fill=fill, stroke=INK, stroke_width=0.6)
            return
        if style != "points":
            self._draw_line(canvas, number, f"M{x:.1f} {y:.1f}h28")
        self._draw_marks(canvas, number, np.array([x + 14]), np.array([y]))

    def _draw_line(self, canvas: Canvas, number: int, path: str) -> None:
        dashes = _DASHES[number % len(_DASHES)]
        canvas.add("path", d=path, fill="none", stroke=self.colour(number), stroke_width=2, stroke_dasharray=dashes)

    def _draw_marks(self, canvas: Canvas, number: int, xs: NDArray[np.float64], ys: NDArray[np.float64]) -> None:
        mark = _MARKS[number % len(_MARKS)]
        path = "".join(f"M{x:.1f} {y:.1f}{mark}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
        # Outlines would blot out a dense cloud of points.
        outline = "none" if len(xs) > 200 and number == 0 else INK
        canvas.add("path", d=path, fill=self.colour(number), stroke=outline, stroke_width=0.7)


class _Scale:
    """Maps an axis's values to the places from `start` to `end`. `ticks` has the place and label of round values."""

    def __init__(self, axis: Axis, values: list[float], start: float, end: float) -> None:
        self._is_log = axis.log
        self.start = start
        self.end = end
        least = min(values, default=1)
        most = max(values, default=1)
        if axis.log:
            ticks = _powers_of_ten(least, most)
        else:
            ticks = _round_values(min(least, 0) if axis.from_zero else least, most)
        self._low = self._straightened(ticks[0])
        self._high = self._straightened(ticks[-1])
        labels = [f"{tick * 100:g}%" if axis.percent else f"{tick:,.10g}" for tick in ticks]
        self.ticks = list(zip(self.place(ticks).tolist(), labels, strict=True))

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        share = (self._straightened(values) - self._low) / (self._high - self._low)
        return self.start + share * (self.end - self.start)

    def _straightened(self, values: ArrayLike) -> NDArray[np.float64]:
        array = np.asarray(values, np.float64)
        return np.log10(array) if self._is_log else array


def _powers_of_ten(least: float, most: float) -> list[float]:
    """3 to 250 gives 1, 10, 100, 1000."""
    first = math.floor(math.log10(least))
    last = max(math.ceil(math.log10(most)), first + 1)
    stride = math.ceil((last - first) / 7)
    return [10.0**power for power in range(first, last + stride, stride)]


def _round_values(least: float, most: float) -> list[float]:
    """A few round values that cover a range: 3 to 250 gives 0, 50, 100, 150, 200, 250."""
    if math.isclose(least, most):
        most = least + max(abs(least), 1)
    least_stride = (most - least) / 6
    power = 10 ** math.floor(math.log10(least_stride))
    stride = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_stride)
    return [step * stride for step in range(math.floor(least / stride), math.ceil(most / stride) + 1)]
