"""Fairness on parallel text: what each language pays for the same content, against a baseline."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from mergescope.analysis.compare.metrics import gini, ratio
from mergescope.analysis.compare.statistics import Statistics
from mergescope.corpus import BY_COLUMN, BY_FILE, Corpus
from mergescope.corpus.columns import NO_GROUP
from mergescope.errors import MergescopeError
from mergescope.report.prose import listed


@dataclass(frozen=True)
class Parity:
    """Premiums and Gini mean something only if every group holds translations of the same text."""

    baseline: str  # The group's full name.
    premiums: dict[str, dict[str, float | None]]  # For each tokenizer and group: its tokens over the baseline's.
    gini: dict[str, float | None]  # For each tokenizer, over its groups' tokens.
    segments: dict[str, int]  # For each group: its rows or, for whole text files, its lines that are not empty.

    @property
    def misaligned(self) -> list[str]:
        """The groups that have more or fewer segments than the baseline, and so cannot be its translations."""
        return [group for group, count in self.segments.items() if count != self.segments[self.baseline]]


def parity(statistics: Statistics, baseline: str) -> Parity:
    """Each group's premium over the `baseline` group. Rows that have no group are left out."""
    sizes = statistics.group_sizes()
    groups = languages_of(statistics)
    _require_several(groups)
    found = find_group(baseline, groups)
    premiums = {}
    ginis = {}
    for usage in statistics.usages:
        tokens = dict(zip(statistics.groups, usage.tokens.tolist(), strict=True))
        premiums[usage.name] = {group: ratio(tokens[group], tokens[found]) for group in groups}
        ginis[usage.name] = gini([tokens[group] for group in groups])
    return Parity(found, premiums, ginis, {group: sizes[group]["segments"] for group in groups})


def languages_of(statistics: Statistics) -> list[str]:
    """The groups that can be a baseline."""
    return [group for group in statistics.groups if group not in ("", NO_GROUP)]


def grouped_by_language(corpus: Corpus) -> Corpus:
    """Unless it is grouped already, the corpus with a group for each of several columns, or else for each file."""
    if corpus.group_by is not None:
        return corpus
    return corpus.grouped(BY_COLUMN if len(corpus.column_names) > 1 else BY_FILE)


def check_baseline(baseline: str, corpus: Corpus) -> None:
    """Raises before a long count, if the names of the files or columns already show that the baseline is wrong."""
    groups = corpus.possible_groups()
    if not groups:
        return
    _require_several(groups)
    # Several matches are no error yet, since all but one may be files that the count leaves out.
    if not _matching_groups(baseline, groups):
        raise _no_such_group(baseline, groups)


def find_group(wanted: str, groups: Sequence[str]) -> str:
    """The group with this name, in any letter case. A part of a file's or a column's name will do if only one has it.

    `eng_Latn` finds `dev/eng_Latn.dev`, and `en` finds `translation.en` or `en/test.txt`.
    """
    matches = _matching_groups(wanted, groups)
    if not matches:
        raise _no_such_group(wanted, groups)
    if len(matches) > 1:
        raise MergescopeError(f"The baseline {wanted!r} could be {listed(map(repr, matches))}. Give its whole name.")
    return matches[0]


def _require_several(groups: Sequence[str]) -> None:
    if len(groups) < 2:
        raise MergescopeError(
            "A baseline is compared with other groups, and this corpus has only one. "
            "Group it by its language column, name a column for each language, or give a file for each."
        )


def _no_such_group(wanted: str, groups: Sequence[str]) -> MergescopeError:
    return MergescopeError(
        f"There is no group {wanted!r} for a baseline. The groups are {listed(map(repr, groups), 20)}."
    )


def _matching_groups(wanted: str, groups: Sequence[str]) -> list[str]:
    if wanted in groups:
        return [wanted]
    plain = wanted.strip().casefold()
    for spellings in (_whole_name, _parts_of_name):
        if matches := [group for group in groups if plain in spellings(group.strip().casefold())]:
            return matches
    return []


def _whole_name(group: str) -> set[str]:
    return {group, os.path.basename(group)}


def _parts_of_name(group: str) -> set[str]:
    parts = group.replace("\\", "/").replace(".", "/").split("/")
    return {*parts, *(piece for part in parts for piece in part.split("_"))}
