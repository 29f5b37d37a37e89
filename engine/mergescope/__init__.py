"""See exactly what a tokenizer does to a text, why, and where it differs from another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mergescope.errors import MergescopeError

if TYPE_CHECKING:
    from mergescope.analysis.chat import chat
    from mergescope.analysis.chat.audit import audit
    from mergescope.analysis.compare import compare
    from mergescope.analysis.diagnose.check import check, sweep
    from mergescope.analysis.diagnose.diff import diff
    from mergescope.analysis.diagnose.explain import explain
    from mergescope.analysis.diagnose.fix import fix
    from mergescope.analysis.diagnose.verify import vectors, verify
    from mergescope.analysis.teaching.extending import extend
    from mergescope.analysis.teaching.homework import check_homework
    from mergescope.analysis.untrained import untrained
    from mergescope.corpus import Corpus
    from mergescope.loading import load
    from mergescope.pipeline.tokenizer import Tokenizer
    from mergescope.training import train

# Each name is imported from its module on first use, so that a command pays only for what it runs.
_HOMES = {
    "Corpus": "corpus",
    "Tokenizer": "pipeline.tokenizer",
    "audit": "analysis.chat.audit",
    "chat": "analysis.chat",
    "check": "analysis.diagnose.check",
    "check_homework": "analysis.teaching.homework",
    "compare": "analysis.compare",
    "diff": "analysis.diagnose.diff",
    "explain": "analysis.diagnose.explain",
    "extend": "analysis.teaching.extending",
    "fix": "analysis.diagnose.fix",
    "load": "loading",
    "sweep": "analysis.diagnose.check",
    "train": "training",
    "untrained": "analysis.untrained",
    "vectors": "analysis.diagnose.verify",
    "verify": "analysis.diagnose.verify",
}

__all__ = [
    "Corpus",
    "MergescopeError",
    "Tokenizer",
    "audit",
    "chat",
    "check",
    "check_homework",
    "compare",
    "diff",
    "explain",
    "extend",
    "fix",
    "load",
    "sweep",
    "train",
    "untrained",
    "vectors",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mergescope' has no attribute {name!r}")
    value = getattr(import_module(f"mergescope.{_HOMES[name]}"), name)
    globals()[name] = value
    return value
