"""Checks many models at once."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from mergescope.analysis.diagnose.check.examination import examine
from mergescope.analysis.diagnose.check.findings import SEVERITIES, Checkup, Finding
from mergescope.analysis.diagnose.check.models import find_models
from mergescope.display import counted, safe
from mergescope.errors import MergescopeError
from mergescope.loading import Place, load
from mergescope.progress import Progress
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Severity, Table
from mergescope.report.prose import listed
from mergescope.report.provenance import Provenance
from mergescope.sources.listing import without_home

_MOST_THREADS = 4  # Each holds one vocabulary in memory.
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Sweep(Report):
    """The checkups of several models. The name of each is its path, or the name by which it was opened."""

    models: tuple[Checkup, ...]
    passed_over: dict[str, str]  # Why each of some files and folders was left out.
    origin: Provenance | None = field(default=None, repr=False)

    def fails(self, fail_on: Severity = "error") -> bool:
        """Return whether any model has a finding of this severity, or of a worse one."""
        return any(model.fails(fail_on) for model in self.models)

    @property
    def summary(self) -> str:
        with_errors = sum(model.fails("error") for model in self.models)
        with_warnings = sum(model.fails("warning") for model in self.models) - with_errors
        counts = {
            "with errors": with_errors,
            "with warnings": with_warnings,
            "with no error or warning": len(self.models) - with_errors - with_warnings,
        }
        parts = [f"{count:,} {which}" for which, count in counts.items() if count]
        return f"{counted(len(self.models), 'model')} checked: {listed(parts)}."

    def provenance(self) -> Provenance | None:
        return self.origin

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary)
        # The folder that all the paths start with is named once, which keeps the table narrow.
        folder = _common_folder([model.name for model in self.models])
        if folder:
            yield f"They are in {_code(folder)}."
        rows = [
            (_code(model.name.removeprefix(folder) or "."), *(_codes(model, severity) for severity in SEVERITIES))
            for model in self.models
        ]
        yield Table(rows, ("Model", "Errors", "Warnings", "Notes"))
        for model in self.models:
            yield from (finding.message for finding in model.findings if finding.code == UNREADABLE)
        for path, reason in self.passed_over.items():
            yield f"{_code(path)} was passed over, since {reason}."


def _common_folder(paths: list[str]) -> str:
    """["models/a.gguf", "models/old/b.gguf"] gives "models/"."""
    folder = paths[0] if paths else ""
    while folder and not (folder.endswith(os.sep) and all(path.startswith(folder) for path in paths)):
        folder = folder[:-1]
    return folder


def _code(path: str) -> str:
    return f"`{' '.join(safe(path).replace('`', '‹60›').splitlines())}`"


def _codes(model: Checkup, severity: Severity) -> str:
    codes = dict.fromkeys(finding.code for finding in model.findings if finding.severity == severity)
    return ", ".join(codes) or "–"


def sweep(
    places: Place | Iterable[Place] | Mapping[str, str], *, progress: Progress | None = None, **overrides: Any
) -> Sweep:
    """Check every model in some files, folders and names. Folders are searched at any depth.

    Returns a `Sweep`, whose `models` has a `Checkup` for each. One that cannot be opened gets the error `unreadable`.
    `places` may also map a label to each model. `overrides` are those of `load`, such as `runtime`.
    """
    if isinstance(places, Mapping):
        models = _check_all(places, overrides, progress)
        named = [without_home(source) for source in places.values()]  # The report may be published.
        remark = "Start in your home folder." if named != list(places.values()) else ""
        return Sweep(models, {}, Provenance(tuple(places), _command(models, named), remark))
    named = [os.fspath(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]
    if not named:
        raise MergescopeError("No file or folder was given to check.")
    sources, passed_over = find_models(named)
    models = _check_all({source: source for source in sources}, overrides, progress)
    files = tuple(os.path.basename(os.path.abspath(source)) for source in sources)
    return Sweep(models, passed_over, Provenance(files, _command(models, named)))


def _command(models: tuple[Checkup, ...], named: list[str]) -> tuple[str, ...]:
    # Each model's own command is `check FILE OPTION...`, and they all have the same options.
    options = next((model.origin.arguments[2:] for model in models if model.origin), ())
    return ("check", *options, "--", *named)


def _check_all(sources: Mapping[str, str], overrides: dict[str, Any], progress: Progress | None) -> tuple[Checkup, ...]:
    checkups = []
    pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
    try:
        for checkup in pool.map(lambda label: _check_one(label, sources[label], overrides), sources):
            checkups.append(checkup)
            if progress:
                progress(len(checkups), len(sources))
    finally:
        pool.shutdown(cancel_futures=True)  # After Ctrl-C, the models that are still waiting are not started.
    return tuple(checkups)


def _check_one(label: str, source: str, overrides: dict[str, Any]) -> Checkup:
    try:
        return replace(examine(load(source, **overrides)), name=label)
    except MergescopeError as error:
        repair = "Get the file again from its source, or move it out of the folder."
        return Checkup(label, (Finding(UNREADABLE, "error", "It cannot be opened", str(error), repair, {}),))
