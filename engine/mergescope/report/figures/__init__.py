"""Figures as plain data. Each has `svg()`, which gives a drawing that can be read in print and without colour.

Bars("Tokens", ["GPT-2", "Llama 3"], [BarSeries("Tokens", [812, 640])]).svg()
"""

from mergescope.report.figures.bars import Bars, BarSeries
from mergescope.report.figures.canvas import COLOURS, Figure
from mergescope.report.figures.heat_map import Cell, HeatMap
from mergescope.report.figures.plots import Axis, Curve, Plot
from mergescope.report.figures.tokens import AlignedTokens, DrawnToken, Segment, TokenRun

__all__ = [
    "COLOURS",
    "AlignedTokens",
    "Axis",
    "BarSeries",
    "Bars",
    "Cell",
    "Curve",
    "DrawnToken",
    "Figure",
    "HeatMap",
    "Plot",
    "Segment",
    "TokenRun",
]
