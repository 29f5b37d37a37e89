"""A spec, compiled into the list of steps that the kernels run."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from numba import types

from mergescope import spec as specs
from mergescope.kernels.encode import Program, encode_texts, load_text
from mergescope.kernels.runtime.spans import SpanType
from mergescope.kernels.runtime.structs import Struct, compiled
from mergescope.kernels.runtime.work import Work
from mergescope.kernels.text.steps import Step, run_step
from mergescope.pipeline.compile.character_maps import can_follow
from mergescope.pipeline.compile.normalizing import compile_step, map_step
from mergescope.pipeline.compile.shortcuts import idle_steps
from mergescope.pipeline.compile.special import special_step
from mergescope.spec import Prepend, Spec, Split


@dataclass(frozen=True)
class Stage:
    name: Literal["special", "normalize", "split"]
    step: Step
    source: specs.Step | None  # None for a search for added tokens.
    texts: tuple[bytes, ...] = ()  # What that search looks for.


@cache
def entry_points() -> tuple:
    """`encode_texts` and `load_text`, taking `bytes`."""
    text = SpanType(types.uint8)
    return compiled(encode_texts, Program, Work, text, types.int64), compiled(load_text, Program, Work, text)


def compile_stages(spec: Spec, parse_special: bool) -> list[Stage]:
    normalize = _normalizing_stages(spec)
    raw = [token for token in spec.special.tokens if not token.normalized]
    late = [token for token in spec.special.tokens if token.normalized]
    if spec.special.normalize_tokens and normalize and late:
        work = Work.empty()
        late = [token._replace(text=rewritten(normalize, work, token.text)) for token in late]

    stages = []
    if first_pass := special_step(raw, spec.special, parse_special):
        stages.append(Stage("special", first_pass, None, tuple(token.text for token in raw)))
    stages += normalize
    if second_pass := special_step(late, spec.special, parse_special):
        stages.append(
            Stage("normalize" if normalize else "special", second_pass, None, tuple(token.text for token in late))
        )
    # What comes before the first cut, such as a dummy space, is shown as normalizing.
    has_split = any(isinstance(step, Split) for step in spec.normalize)
    for step in spec.split:
        compiled_step, has_split = compile_step(step, has_split), has_split or isinstance(step, Split)
        stages.append(Stage("split" if has_split else "normalize", compiled_step, step))
    if any(isinstance(stage.source, Prepend) and stage.source.first_fragment for stage in stages):
        for stage in stages:
            stage.step.keeps_head = True
    return stages


def _normalizing_stages(spec: Spec) -> list[Stage]:
    groups: list[list[specs.Step]] = []
    idle = idle_steps(spec, valid_utf8=True)
    for step in spec.normalize:
        if groups and step not in idle and can_follow(groups[-1], step):
            groups[-1].append(step)
        else:
            groups.append([step])
    return [
        Stage("normalize", map_step(tuple(group)) if group[1:] else compile_step(group[0], False), group[0])
        for group in groups
    ]


def rewritten(stages: list[Stage], work: Work, text: bytes) -> bytes:
    entry_points()[1](Program(), work, text)
    for stage in stages:
        run_step(stage.step, work)
    return work.text.copy().tobytes()


def link(
    stages: list[Stage], merge: int, merger: Struct, wrap: tuple[tuple[int, ...], ...], valid_utf8: bool
) -> Program:
    """`merge` is the kernel that gets the chunks. The caller keeps the stages alive."""
    return Program(
        steps=[stage.step.address for stage in stages],
        streams=bool(stages) and isinstance(stages[-1].source, Split),
        tracks_head=any(isinstance(stage.source, Prepend) and stage.source.first_only for stage in stages),
        valid_utf8=valid_utf8,
        merge=merge,
        merger=merger,
        before=wrap[0],
        after=wrap[1],
    )
