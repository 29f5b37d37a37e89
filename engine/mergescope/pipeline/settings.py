"""The switches that people flip: BOS, EOS and the dummy space."""

import dataclasses
from typing import Any

from mergescope.errors import MergescopeError
from mergescope.spec import PairPart, Prepend, Replace, Spec, Step, Wrap


def has_dummy_space(spec: Spec) -> bool:
    return any(map(_is_dummy_space, (*spec.normalize, *spec.split)))


def _is_dummy_space(step: Step) -> bool:
    return isinstance(step, Prepend) and step.text in (" ", "▁")


def pair_template(wrap: Wrap) -> tuple[PairPart, ...]:
    if wrap.pair is not None:
        return wrap.pair
    first, second = (*wrap.before, "A", *wrap.after), (*wrap.before, "B", *wrap.after)
    return *(PairPart(value) for value in first), *(PairPart(value, 1) for value in second)  # type: ignore[arg-type]


def wrapping(spec: Spec, add_special: bool, bos: bool | None, eos: bool | None) -> tuple[tuple[int, ...], ...]:
    """The ids that go before a text, and those that go after it."""
    sides = []
    for asked, wanted, roles in (spec.wrap.before, bos, ("bos", "cls")), (spec.wrap.after, eos, ("eos", "sep")):
        if wanted and not asked:
            asked = tuple(spec.roles[role] for role in roles if role in spec.roles)[:1]
            if not asked or not 0 <= asked[0] < len(spec.vocabulary):
                raise MergescopeError(
                    f"{spec.about.name} has no {roles[0].upper()} token to add. Leave that switch off"
                )
        sides.append(asked if (add_special if wanted is None else wanted) else ())
    return tuple(sides)


def switched(spec: Spec, bos: bool | None, eos: bool | None, dummy_space: bool | None) -> dict[str, Any]:
    """The fields of the spec that these switches change."""
    changes: dict[str, Any] = {}
    before, after = wrapping(spec, True, bos, eos)
    if (before, after) != (spec.wrap.before, spec.wrap.after):
        changes["wrap"] = Wrap(before, after)
    if dummy_space is not None and dummy_space != has_dummy_space(spec):
        changes["decoding"] = dataclasses.replace(spec.decoding, strip_first_space=dummy_space)
        if dummy_space:
            changes["normalize"] = (*spec.normalize, Prepend(_space_after_normalizing(spec)))
        else:
            changes["normalize"] = tuple(step for step in spec.normalize if not _is_dummy_space(step))
            changes["split"] = tuple(step for step in spec.split if not _is_dummy_space(step))
    return changes


def _space_after_normalizing(spec: Spec) -> str:
    escapes = (step.content for step in spec.normalize if isinstance(step, Replace) and step.pattern.source == " ")
    return next(escapes, " ")
