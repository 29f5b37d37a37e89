"""Draws a report as LaTeX, to paste into a paper."""

import re
from collections.abc import Iterable

from mergescope.display import visible
from mergescope.report.blocks import Block, Chips, Heading, Table
from mergescope.report.prose import runs

_NOTE = (
    "% Needs \\usepackage[T1]{fontenc} and \\usepackage{booktabs}.\n"
    "% Scripts other than Latin need XeLaTeX or LuaLaTeX, with a font that has them."
)
_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "#$%&_{}"},
        # After the \\ that ends a row, a bracket or a star would be read as its argument.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\textquotedbl{}",
        "`": r"\textasciigrave{}",
        "\n": " ",
        "\t": " ",
        "␣": r"\textvisiblespace{}",
        "▁": r"\rule{0.5em}{0.2ex}",
        "↵": r"\ensuremath{\hookleftarrow}",
        "⇥": r"\ensuremath{\rightarrow}",
        "␍": r"\textsc{cr}",
        "◌": r"\ensuremath{\circ}",
        "−": r"\ensuremath{-}",
        "α": r"\ensuremath{\alpha}",
        "†": r"\dag{}",
    }
)
_LIGATURES = re.compile(r"([-',])(?=\1)")  # TeX would set two hyphens as one dash.


def latex(blocks: Iterable[Block]) -> str:
    """The blocks as a part of a document, under a comment that names the packages that it needs."""
    return "\n\n".join([_NOTE, *map(_block, blocks)]) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        text = f"{block.badge}: {block.text}" if block.badge else block.text
        return f"\\subsection*{{{_cell(text)}}}"
    return _table(block) if isinstance(block, Table) else _cell(block)


def _table(table: Table) -> str:
    width = max(map(len, [table.headers, *table.rows]))
    alignments = ["l"]
    for column in range(1, width):
        if any(isinstance(row[column], Chips) for row in table.rows):
            alignments.append(r"p{0.6\linewidth}")
        else:
            alignments.append("r" if table.numeric else "l")
    lines = [f"\\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule"]
    if table.headers:
        lines += [_row(table.headers), r"\midrule"]
    return "\n".join([*lines, *map(_row, table.rows), r"\bottomrule", r"\end{tabular}"])


def _row(cells: Iterable[str | Chips]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: str | Chips) -> str:
    if isinstance(cell, Chips):
        return " ".join(f"\\fbox{{\\strut{_code(visible(text))}}}" for text in cell.texts) or "–"
    return "".join(_code(part) if is_code else _escaped(part) for part, is_code in runs(cell))


def _code(text: str) -> str:
    return f"\\texttt{{{_escaped(text)}}}"


def _escaped(text: str) -> str:
    return _LIGATURES.sub(r"\1{}", text.translate(_ESCAPES))
