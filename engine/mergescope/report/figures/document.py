"""A report with its figures, as one HTML file that needs no network and runs no script."""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from typing import Any

from mergescope.display import safe
from mergescope.report.blocks import Block
from mergescope.report.figures.canvas import Figure
from mergescope.report.html import html

_STYLE = """
body { font: 15px Helvetica, Arial, sans-serif; color: #1a1a1a; background: #fff; max-width: 60rem; margin: 2rem auto;
  padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
figure { margin: 1.5rem 0; break-inside: avoid; }
svg { max-width: 100%; height: auto; }
"""


def html_document(title: str, parts: Iterable[Block | Figure]) -> str:
    """A whole HTML page with these blocks and figures, in order."""
    heading = escape(safe(title))
    body = []
    for are_figures, grouped in groupby(parts, lambda part: isinstance(part, Figure)):
        run: list[Any] = list(grouped)
        body += [f"<figure>{figure.svg()}</figure>" for figure in run] if are_figures else [html(run)]
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{heading}</title>",
        f"<style>{_STYLE}</style>",
        f"<h1>{heading}</h1>",
        *body,
        "</html>\n",
    ]
    return "\n".join(lines)
