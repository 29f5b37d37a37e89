"""Split patterns: parsed in their runtime's dialect, and compiled to automata."""

from mergescope.patterns.comparison import distinguishing_text, equivalent

__all__ = ["distinguishing_text", "equivalent"]
