import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope.display import safe
from mergescope.report.blocks import Chips, Heading, Table
from mergescope.report.figures import (
    AlignedTokens,
    Axis,
    Bars,
    BarSeries,
    Cell,
    Curve,
    DrawnToken,
    HeatMap,
    Plot,
    Segment,
    TokenRun,
)
from mergescope.report.figures.document import html_document
from mergescope.report.figures.tables import data_table
from mergescope.report.latex import latex
from mergescope.report.markdown import markdown


def elements(figure, tag):
    return list(ElementTree.fromstring(figure.svg().encode()).iterfind(f"{{*}}{tag}"))


def texts(figure):
    return [element.text or "" for element in elements(figure, "text")]


def every_figure(text):
    token = DrawnToken(text, 7, 0)
    return [
        Bars(text, [text], [BarSeries(text, [1], [text]), BarSeries(text, [0], flagged=[0])], text),
        Plot(text, [Curve(text, [1], [2]), Curve(text, [], [], "points")], Axis(text), Axis(text), (3, text), text),
        HeatMap(text, [text], [text], [[Cell(text, 1)]], caption=text),
        TokenRun(text, [token], with_ids=True),
        AlignedTokens(text, [text, text], [Segment(text, [[token], []], True)]),
    ]


@given(st.text(st.sampled_from("<>&\"'a\0\x1b\u202e\ud800\uffff寿\u0301]"), max_size=12))
def test_any_text_stays_text_in_a_well_formed_drawing(text):
    for figure in every_figure(text):
        assert safe(text) in texts(figure)


def test_bars_are_as_long_as_their_values_and_differ_without_colour():
    figure = Bars("", ["a", "b"], [BarSeries("one", [1000, 250], flagged=[1]), BarSeries("two", [500, 0])])
    first, second, third, fourth = elements(figure, "rect")[-4:]
    widths = [float(bar.get("width")) for bar in (first, second, third, fourth)]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 0.5, 0.25, 0], abs=0.001)
    assert [bar.get("fill")[:4] for bar in (second, third)] == ["url(", "none"]
    assert {"1,000", "† 250"} <= set(texts(figure))


@pytest.mark.parametrize(("axis", "ys", "tick"), [(Axis(log=True), [1, 100, 1000], "100"), (Axis(), [0, 40, 55], "40")])
def test_a_point_stands_level_with_its_tick(axis, ys, tick):
    figure = Plot("", [Curve("a", [1, 2, 3], ys)], y=axis)
    heights = [float(y) for y in re.findall(r"L[\d.]+ ([\d.]+)", elements(figure, "path")[0].get("d"))]
    [label] = [element for element in elements(figure, "text") if element.text == tick]
    assert heights[1] == pytest.approx(float(label.get("y")) - 4, abs=0.2)


@given(st.lists(st.floats(-(2.0**40), 2.0**40, width=32) | st.just(float("nan")), max_size=4), st.booleans())
def test_any_values_stay_inside_a_plot(values, log):
    figure = Plot("", [Curve("a", values, values, "points")], Axis(log=log), Axis(log=log))
    places = re.findall(r"M(\S+) ([^m]+)", elements(figure, "path")[0].get("d"))
    assert all(0 <= float(x) <= 620 and 0 <= float(y) <= 300 for x, y in places)


def test_eight_curves_differ_without_colour():
    figure = Plot("", [Curve(str(number), [0, 1], [0, number]) for number in range(8)])
    marks = {re.search("m[^M]*", path.get("d"))[0] for path in elements(figure, "path") if path.get("fill") != "none"}
    assert len(marks) == 8


def test_a_hotter_cell_is_darker():
    figure = HeatMap("", ["r"], list("abc"), [[Cell("1", heat) for heat in (0, 0.5, 1)]], warm=True)
    lightness = [sum(bytes.fromhex(cell.get("fill")[1:])) for cell in elements(figure, "rect")[1:]]
    assert lightness[0] > lightness[1] > lightness[2]


def test_tokens_wrap_inside_the_figure_and_none_is_lost():
    tokens = [DrawnToken(f"token{number}", number) for number in range(200)]
    for figure in (TokenRun("", tokens), AlignedTokens("", ["a"], [Segment("all", [tokens], True)])):
        assert [text for text in texts(figure) if text.startswith("token")] == [token.label for token in tokens]
        assert max(float(box.get("x", 0)) + float(box.get("width")) for box in elements(figure, "rect")) <= 760


def test_a_table_as_latex_and_markdown():
    table = data_table(["name", "tokens", "share"], [("[a_b] 5% --", 12345, 0.123456), ("\\input{x}", None, 2.0)])
    assert latex([table]).splitlines()[3:] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"name & tokens & share \\",
        r"\midrule",
        r"{[}a\_b{]} 5\% -{}- & 12,345 & 0.1235 \\",
        r"\textbackslash{}input\{x\} & – & 2 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert markdown([table]).splitlines()[2] == r"| \[a\_b\] 5% -- | 12,345 | 0.1235 |"
    assert r"\texttt{\textvisiblespace{}\$}" in latex([Table([("a", Chips([b" $"]))])])


def test_a_document_holds_its_figures_and_refers_to_nothing_outside():
    page = html_document("<script>", [Heading("<script>"), *every_figure("<script>")])
    assert page.count("<svg") == 5
    assert not re.search(r"<script|<link|src=|href=|url\((?!#)", page)
