"""Writes a tokenizer in another format, and checks the copy against it."""

from mergescope.analysis.convert.conversion import Conversion, convert, destinations, save
from mergescope.analysis.convert.pre import closest_pre
from mergescope.analysis.convert.targets import TARGETS, Target, gguf_keys, own_target, target_for

__all__ = [
    "TARGETS",
    "Conversion",
    "Target",
    "closest_pre",
    "convert",
    "destinations",
    "gguf_keys",
    "own_target",
    "save",
    "target_for",
]
