"""What all figures share: SVG elements, text that stays text, the title, the legend and the caption."""

import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from html import escape

from mergescope.display import safe

# The hues of the pages' tokens, at a strength that reads on light and dark backgrounds.
COLOURS = ("#6c7ff2", "#e8913a", "#2fae8f", "#e2649b", "#3aa7d9", "#c2a81e", "#a673e0", "#74b03f")
INK = "#1a1a1a"
MUTED = "#555555"
GRID = "#dddddd"
MONOSPACE = "DejaVu Sans Mono, Menlo, Consolas, monospace"
FONT_SIZE = 12
LINE_HEIGHT = 17
MARGIN = 12
USUAL_WIDTH = 620

_SANS_SERIF = "Helvetica, Arial, sans-serif"
_TITLE_SIZE = 14
_LEGEND_KEY_WIDTH = 34
# The strokes of each hatching, in a tile of 6 by 6. The first is none.
_HATCHINGS = (
    "",
    "M-1 7L7-1M-1 1L1-1M5 7L7 5",
    "M0 3H6",
    "M-1-1L7 7M5-1L7 1M-1 5L1 7",
    "M3 0V6",
    "M0 0L6 6M0 6L6 0",
    "M2 3H4",
    "M0 3H6M3 0V6",
)


class Figure:
    """A drawing. Its texts may come from a file or a user, and are escaped when it is drawn."""

    title: str
    caption: str = ""

    def svg(self) -> str:
        """The figure as an SVG document that needs no other file."""
        raise NotImplementedError

    def _repr_svg_(self) -> str:
        return self.svg()


class Canvas:
    """Collects elements from the top down. `bottom` is where the next part of the figure starts."""

    def __init__(self, title: str, width: float = USUAL_WIDTH) -> None:
        self.width = width
        self.bottom: float = MARGIN
        self._title = title
        self._elements: list[str] = []
        self._patterns: dict[str, str] = {}
        if title:
            self._paragraph(title, _TITLE_SIZE, font_weight="bold")
            self.bottom += 8

    def add(self, tag: str, **attributes: str | float) -> None:
        """An underscore in an attribute's name stands for a hyphen."""
        self._elements.append(f"<{tag}{_attributes(attributes)}/>")

    def text(self, x: float, y: float, text: str, anchor: str = "start", **attributes: str | float) -> None:
        """One line of text, whose middle is at the height `y`."""
        placed = _attributes({"x": x, "y": y + FONT_SIZE / 3, "text_anchor": anchor, **attributes})
        self._elements.append(f"<text{placed}>{_escaped(text)}</text>")

    def line(self, x1: float, y1: float, x2: float, y2: float, stroke: str = GRID, **attributes: str | float) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **attributes)

    def hatching(self, number: int, colour: str, ink: str = INK) -> str:
        """A fill of this colour, with lines that tell it from the others in black and white."""
        strokes = _HATCHINGS[number % len(_HATCHINGS)]
        if not strokes:
            return colour
        # The name says all that the pattern holds, so figures on one HTML page cannot take each other's by mistake.
        name = f"hatching-{number % len(_HATCHINGS)}-{colour[1:]}-{ink[1:]}"
        self._patterns[name] = (
            f'<pattern id="{name}" width="6" height="6" patternUnits="userSpaceOnUse">'
            f'<rect width="6" height="6" fill="{colour}"/><path d="{strokes}" stroke="{ink}" stroke-width="0.8"/>'
            "</pattern>"
        )
        return f"url(#{name})"

    def legend(self, names: Sequence[str], draw_key: Callable[[int, float, float], None]) -> None:
        """`draw_key(index, x, y)` draws the sample that stands before a name, 28 units wide."""
        x: float = MARGIN
        for index, name in enumerate(names):
            label = shortened(name, 60)
            width = _LEGEND_KEY_WIDTH + text_width(label) + 16
            if x > MARGIN and x + width > self.width:
                x = MARGIN
                self.bottom += LINE_HEIGHT
            middle = self.bottom + LINE_HEIGHT / 2
            draw_key(index, x, middle)
            self.text(x + _LEGEND_KEY_WIDTH, middle, label)
            x += width
        self.bottom += LINE_HEIGHT + 8

    def finish(self, caption: str = "") -> str:
        """The SVG document, with the caption at its foot."""
        if caption:
            self.bottom += 8
            self._paragraph(caption, FONT_SIZE - 1, fill=MUTED)
        width = round(self.width)
        height = round(self.bottom + MARGIN)
        opening = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            f' font-family="{_SANS_SERIF}" font-size="{FONT_SIZE}" fill="{INK}" role="img">'
        )
        lines = [
            opening,
            f"<title>{_escaped(self._title)}</title>",
            f"<defs>{''.join(self._patterns.values())}</defs>",
            f'<rect width="{width}" height="{height}" fill="#ffffff"/>',
            *self._elements,
            "</svg>\n",
        ]
        return "\n".join(lines)

    def _paragraph(self, text: str, size: int, **attributes: str | float) -> None:
        shown = safe(text)
        character_width = text_width(shown, size) / len(shown)
        for line in textwrap.wrap(shown, max(int((self.width - 2 * MARGIN) / character_width), 1)):
            self.text(MARGIN, self.bottom + LINE_HEIGHT / 2, line, "start", font_size=size, **attributes)
            self.bottom += LINE_HEIGHT


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def tint(colour: str, strength: float) -> str:
    """A colour such as "#6c7ff2", mixed with white. A strength of 0 gives white."""
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in channels).hex()


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """A generous estimate, since the reader's fonts are not known."""
    return size * sum(map(_character_width, safe(text)))


def shortened(text: str, longest: int) -> str:
    """The middle is cut out, since paths and the names of models often differ only at their ends."""
    if len(text) <= longest:
        return text
    half = (longest - 1) // 2
    return f"{text[:half]}…{text[-half:]}"


def _character_width(character: str) -> float:
    """As a share of the font's size."""
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.15
    is_alphabetic_or_sign = character < "\u0590" or "\u1e00" <= character < "\u2600"
    return 0.602 if is_alphabetic_or_sign else 0.85


def _escaped(text: str) -> str:
    return escape(safe(text), quote=False)


def _attributes(attributes: dict[str, str | float]) -> str:
    written = []
    for name, value in attributes.items():
        shown = escape(value) if isinstance(value, str) else f"{round(value, 1):g}"
        written.append(f' {name.replace("_", "-")}="{shown}"')
    return "".join(written)
