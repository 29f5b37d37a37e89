"""Looks for the known faults in a tokenizer, even one too broken to run."""

import os
from dataclasses import replace

from mergescope.analysis.diagnose.check.examination import examine
from mergescope.analysis.diagnose.check.findings import Checkup, Finding, Unexamined
from mergescope.analysis.diagnose.check.models import find_models
from mergescope.analysis.diagnose.check.sweeping import Sweep, sweep
from mergescope.analysis.inputs import Loadable, opened
from mergescope.display import counted

__all__ = ["Checkup", "Finding", "Sweep", "check", "sweep"]


def check(source: Loadable, *, errors_only: bool = False) -> Checkup:
    """Look for every fault that one tokenizer shows by itself. `source` is a tokenizer, or anything that `load` takes.

    Returns a `Checkup` with its `findings`, and with what was `examined` and `not_examined`. `errors_only` leaves out
    warnings and notes, and is quicker. For a folder of several models, use `sweep`.
    """
    checkup = examine(opened(source), errors_only=errors_only)
    if isinstance(source, str | os.PathLike) and (others := len(find_models([source]).sources) - 1) > 0:
        rest = Unexamined(f"folder's {counted(others, 'other model')}", "`check` takes one (`sweep` takes them all)")
        return replace(checkup, not_examined=(*checkup.not_examined, rest))
    return checkup
