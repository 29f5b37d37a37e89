"""See exactly what a tokenizer does to a text, why, and where it differs from another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mergescope.errors import MergescopeError

if TYPE_CHECKING:
    from mergescope.analysis.check import check
    from mergescope.analysis.compare import compare
    from mergescope.analysis.diff import diff
    from mergescope.analysis.explain import explain
    from mergescope.analysis.fix import fix
    from mergescope.analysis.train import train
    from mergescope.loading import load
    from mergescope.pipeline.tokenizer import Tokenizer

__all__ = ["MergescopeError", "Tokenizer", "check", "compare", "diff", "explain", "fix", "load", "train"]

_HOMES = {"load": "loading", "Tokenizer": "pipeline.tokenizer"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a command pays only for what it runs.
    if name not in __all__:
        raise AttributeError(f"module 'mergescope' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"mergescope.{_HOMES.get(name, f'analysis.{name}')}"), name)
    return value
