"""Draws a report as HTML, for a page or a notebook."""

from collections.abc import Iterable
from html import escape

from mergescope.display import visible
from mergescope.report.blocks import Block, Chips, Heading
from mergescope.report.prose import runs

# Translucent colours and inherited text work on any background.
STYLE = """
.ms-report { line-height: 1.55; overflow-wrap: break-word; }
.ms-report p { margin: .4em 0; }
.ms-report h4 { font-size: 1.05em; font-weight: 600; margin: 1.1em 0 .3em; padding: 0; }
.ms-report h4:first-child { margin-top: 0; }
.ms-table { overflow-x: auto; }
.ms-report table { border-collapse: collapse; margin: .4em 0; width: 100%; }
.ms-report th, .ms-report td { text-align: left; vertical-align: baseline; padding: .3em 1em .3em 0;
  border: 0; border-top: 1px solid #8883; }
.ms-report th { font-weight: 400; opacity: .7; white-space: nowrap; }
.ms-report tbody th { width: 1%; min-width: 8.5em; }
.ms-report td:nth-child(2):nth-last-child(2) { width: 42%; }
.ms-report .ms-numeric :is(th, td):not(:first-child) { text-align: right; }
.ms-report code, .ms-chip { font: .9em ui-monospace, monospace; color: inherit; background: #8882;
  border-radius: 4px; padding: .1em .3em; unicode-bidi: isolate; overflow-wrap: anywhere; }
.ms-chip { display: inline-block; margin: 2px 4px 2px 0; text-align: center; vertical-align: top; }
.ms-chip small { display: block; opacity: .7; }
.ms-chip.ms-marked { background: #f903; outline: 2px solid #e80; outline-offset: -1px; }
.ms-badge { font-size: .78em; border-radius: 1em; padding: .15em .7em; margin-right: .6em; background: #8883; }
.ms-badge.ms-error { background: #f335; } .ms-badge.ms-warning { background: #fb05; }
.ms-badge.ms-good { background: #2b55; }
@media (max-width: 600px) {
  .ms-report th { white-space: normal; }
  .ms-report tbody th { min-width: 5em; }
}
"""


def html(blocks: Iterable[Block]) -> str:
    # The two "ignore" classes keep a notebook's MathJax from reading a token such as $x$ as a formula.
    classes = "ms-report tex2jax_ignore mathjax_ignore"
    return f'<style>{STYLE}</style><div class="{classes}" dir="ltr">{"".join(map(_html, blocks))}</div>'


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{_html_cell(block)}</p>"
    if isinstance(block, Heading):
        badge = f'<span class="ms-badge ms-{block.tone}">{escape(block.badge)}</span>' if block.badge else ""
        return f"<h4>{badge}{_html_cell(block.text)}</h4>"
    head = "".join(f"<th>{_html_cell(header)}</th>" for header in block.headers)
    body = "".join(
        f"<tr><th>{_html_cell(label)}</th>{''.join(f'<td>{_html_cell(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in block.rows
    )
    head = f"<thead><tr>{head}</tr></thead>" if head else ""
    classes = "ms-numeric" if block.numeric else ""
    return f'<div class="ms-table"><table class="{classes}">{head}<tbody>{body}</tbody></table></div>'


def prose_html(prose: str) -> str:
    """Some prose, escaped, with what stands between backticks as code."""
    return "".join(f"<code>{escape(part)}</code>" if code else escape(part) for part, code in runs(prose))


def _html_cell(cell: str | Chips) -> str:
    if isinstance(cell, str):
        return prose_html(cell)
    chips = [
        f'<span class="{"ms-chip ms-marked" if i in cell.marked else "ms-chip"}"><bdi>{escape(visible(text))}</bdi>'
        f"{f'<small>{cell.ids[i]}</small>' if cell.ids else ''}</span>"
        for i, text in enumerate(cell.texts)
    ]
    return "".join(chips) or "–"
