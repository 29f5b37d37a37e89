"""The switches that people flip: BOS, EOS and the dummy space."""

import dataclasses
from typing import Any

from mergescope.errors import MergescopeError
from mergescope.spec import PairPart, Prepend, Replace, Spec, Step, Wrap


def has_dummy_space(spec: Spec) -> bool:
    """Whether a space is put before the text."""
    return any(map(_is_dummy_space, (*spec.normalize, *spec.split)))


def pair_template(wrap: Wrap) -> tuple[PairPart, ...]:
    """How two texts are joined. If the file does not say, each is wrapped by itself."""
    if wrap.pair is not None:
        return wrap.pair
    first = [PairPart(value, 0) for value in (*wrap.before, "A", *wrap.after)]  # type: ignore[arg-type]
    second = [PairPart(value, 1) for value in (*wrap.before, "B", *wrap.after)]  # type: ignore[arg-type]
    return (*first, *second)


def wrapping(spec: Spec, add_special: bool, bos: bool | None, eos: bool | None) -> tuple[tuple[int, ...], ...]:
    """The ids that go before a text, and those that go after it."""
    before = _ids_on_one_side(spec, spec.wrap.before, add_special, bos, ("bos", "cls"))
    after = _ids_on_one_side(spec, spec.wrap.after, add_special, eos, ("eos", "sep"))
    return before, after


def wrapping_of_part(
    switches: tuple[bool, bool | None, bool | None], is_first: bool, is_last: bool
) -> tuple[bool, bool | None, bool | None]:
    """The switches add_special, bos and eos for one part of a text. Only its two ends get anything added."""
    add_special, bos, eos = switches
    return add_special, (bos if is_first else False), (eos if is_last else False)


def switched(spec: Spec, bos: bool | None, eos: bool | None, dummy_space: bool | None) -> dict[str, Any]:
    """The fields of the spec that these switches change, with their new values."""
    changes: dict[str, Any] = {}
    before, after = wrapping(spec, True, bos, eos)
    if (before, after) != (spec.wrap.before, spec.wrap.after):
        changes["wrap"] = Wrap(before, after, pair_refusal=spec.wrap.pair_refusal)
    if dummy_space is not None and dummy_space != has_dummy_space(spec):
        changes["decoding"] = dataclasses.replace(spec.decoding, strip_first_space=dummy_space)
        if dummy_space:
            changes["normalize"] = (*spec.normalize, Prepend(_space_after_normalizing(spec)))
        else:
            changes["normalize"] = tuple(step for step in spec.normalize if not _is_dummy_space(step))
            changes["split"] = tuple(step for step in spec.split if not _is_dummy_space(step))
    return changes


def _is_dummy_space(step: Step) -> bool:
    return isinstance(step, Prepend) and step.text in (" ", "▁")


def _ids_on_one_side(
    spec: Spec, from_file: tuple[int, ...], add_special: bool, switch: bool | None, roles: tuple[str, ...]
) -> tuple[int, ...]:
    """A switch that is on where the file adds nothing takes the first token that has one of these roles."""
    if switch is None:
        return from_file if add_special else ()
    if not switch or from_file:
        return from_file if switch else ()
    token = next((spec.roles[role] for role in roles if role in spec.roles), -1)
    if not 0 <= token < len(spec.vocabulary):
        raise MergescopeError(f"{spec.about.name} has no {roles[0].upper()} token to add. Leave that switch off")
    return (token,)


def _space_after_normalizing(spec: Spec) -> str:
    """What the normalizer turns a space into."""
    escapes = (step.content for step in spec.normalize if isinstance(step, Replace) and step.pattern.source == " ")
    return next(escapes, " ")
