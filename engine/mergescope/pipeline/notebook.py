"""Draw a trace in a notebook."""

from html import escape

from mergescope.display import counted, visible
from mergescope.pipeline.trace import Trace

_MOST_TOKENS = 2000
_HUES = (210, 30, 140, 330, 265, 55)
_CHIP = "display:inline-block;margin:1px;padding:1px 4px;border-radius:4px;text-align:center;unicode-bidi:isolate"


def trace_html(trace: Trace) -> str:
    vocabulary, ids = trace.spec.vocabulary, trace.ids[:_MOST_TOKENS].tolist()
    chips = "".join(
        f'<span style="{_CHIP};background:hsl({_HUES[index % len(_HUES)]} 80% 55% / .25)" '
        f'title="{escape(visible(vocabulary.spellings[token]))}">'
        f'{escape(visible(vocabulary.contents[token]))}<br><small style="opacity:.7">{token}</small></span>'
        for index, token in enumerate(ids)
    )
    summary = f"{visible(trace.spec.about.name)}: {counted(len(trace.ids), 'token')}"
    summary += f", of which the first {_MOST_TOKENS:,} are shown" if len(trace.ids) > _MOST_TOKENS else ""
    # The classes keep MathJax from reading a token such as $x$ as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" dir="ltr"><p>{escape(summary)}</p>'
        f'<div style="font-family:monospace">{chips}</div></div>'
    )
