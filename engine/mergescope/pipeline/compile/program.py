"""A spec, compiled into the list of steps that the kernels run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

from numba import types

from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.kernels.encode import Program, encode_texts, load_text
from mergescope.kernels.runtime.spans import SpanType
from mergescope.kernels.runtime.structs import Struct, compiled
from mergescope.kernels.runtime.work import Work
from mergescope.kernels.text.steps import CompiledStep, run_step
from mergescope.limits import MAX_GROWTH
from mergescope.patterns.automaton import Automaton, automaton
from mergescope.patterns.composition import composed
from mergescope.pipeline.compile.character_maps import can_follow
from mergescope.pipeline.compile.normalizing import compile_step, map_step
from mergescope.pipeline.compile.python_steps import refusing_step
from mergescope.pipeline.compile.shortcuts import idle_steps
from mergescope.pipeline.compile.special import special_step
from mergescope.pipeline.compile.splitting import automaton_step
from mergescope.spec import AddedToken, Prepend, Spec, Split, Step

StageName = Literal["special", "normalize", "split"]
WrappingIds = tuple[tuple[int, ...], ...]  # Those before a text, and those after it.


@dataclass(frozen=True)
class Stage:
    """A compiled step, and where it came from."""

    name: StageName  # The stage that a trace shows it in.
    step: CompiledStep
    source: Step | None  # None for a search for added tokens, or for a refused text.
    texts: tuple[bytes, ...] = ()  # What that search looks for.


@cache
def encoding_kernel() -> Callable[..., int]:
    """`encode_texts`, taking `bytes`."""
    return compiled(encode_texts, Program, Work, SpanType(types.uint8), types.int64, types.int64)


@cache
def loading_kernel() -> Callable[..., None]:
    """`load_text`, taking `bytes`."""
    return compiled(load_text, Program, Work, SpanType(types.uint8), types.int64)


def compile_stages(spec: Spec, parse_special: bool) -> list[Stage]:
    """Every step before the merge stage, in order."""
    normalize = _normalizing_stages(spec)
    raw_tokens = [token for token in spec.special.tokens if not token.normalized]
    late_tokens = [token for token in spec.special.tokens if token.normalized]
    if spec.special.normalize_tokens and normalize and late_tokens:
        late_tokens = _normalized_tokens(late_tokens, normalize)

    stages = [
        *(Stage("special", refusing_step(refused), None, (refused.text,)) for refused in spec.special.refused),
        *_search_stages("special", spec, raw_tokens, parse_special),
        *normalize,
        *_search_stages("normalize" if normalize else "special", spec, late_tokens, parse_special),
        *_splitting_stages(spec),
    ]
    if any(isinstance(stage.source, Prepend) and stage.source.first_fragment for stage in stages):
        for stage in stages:
            stage.step.keeps_head = True
    return stages


def _normalized_tokens(tokens: list[AddedToken], normalize: list[Stage]) -> list[AddedToken]:
    """The tokens as the normalizer spells them."""
    work = Work.empty()
    normalized = []
    for token in tokens:
        text = rewritten(normalize, work, token.text)
        if token.text and not text:
            raise MergescopeError(
                f"its normalizer leaves nothing of the added token “{visible(token.text[:40])}”, which tokenizers then "
                "finds between any two characters. mergescope does not implement that. Turn off its flag `normalized`"
            )
        normalized.append(token._replace(text=text))
    return normalized


def _search_stages(name: StageName, spec: Spec, tokens: list[AddedToken], parse_special: bool) -> list[Stage]:
    step = special_step(tokens, spec.special, parse_special)
    return [Stage(name, step, None, tuple(token.text for token in tokens))] if step else []


def _normalizing_stages(spec: Spec) -> list[Stage]:
    """Steps that one table of characters can do together become one stage."""
    groups: list[list[Step]] = []
    idle = idle_steps(spec, valid_utf8=True)
    for step in spec.normalize:
        if groups and step not in idle and can_follow(groups[-1], step):
            groups[-1].append(step)
        else:
            groups.append([step])
    stages = []
    for group in groups:
        compiled_step = map_step(tuple(group)) if len(group) > 1 else compile_step(group[0], after_a_split=False)
        stages.append(Stage("normalize", compiled_step, group[0]))
    return stages


def _splitting_stages(spec: Spec) -> list[Stage]:
    """What comes before the first cut, such as a dummy space, is shown as normalizing."""
    stages = []
    has_split = any(isinstance(step, Split) for step in spec.normalize)
    for step in spec.split:
        compiled_step = compile_step(step, after_a_split=has_split)
        has_split |= isinstance(step, Split)
        stages.append(Stage("split" if has_split else "normalize", compiled_step, step))
    return stages


def load_plain_text(work: Work, text: bytes) -> None:
    """Put a text in the working memory, for steps or a model to be run on it."""
    loading_kernel()(Program(max_growth=MAX_GROWTH), work, text, False)


def rewritten(stages: list[Stage], work: Work, text: bytes) -> bytes:
    """A text after these stages."""
    load_plain_text(work, text)
    for stage in stages:
        run_step(stage.step, work)
    return work.text.copy().tobytes()


def link(stages: list[Stage], merge: int, merger: Struct, wrap: WrappingIds, valid_utf8: bool) -> Program:
    """The quickest program that runs these stages, and hands their chunks to the kernel at the address `merge`."""
    program = _program(stages, _with_splits_composed(stages), merge, merger, wrap)
    program.merges_by_window = bool(stages) and isinstance(stages[-1].source, Split)
    program.valid_utf8 = valid_utf8
    return program


def link_for_trace(stages: list[Stage], merge: int, merger: Struct, wrap: WrappingIds) -> Program:
    """A program that runs each stage by itself, just as a trace shows them."""
    return _program(stages, [stage.step for stage in stages], merge, merger, wrap)


def _program(stages: list[Stage], steps: list[CompiledStep], merge: int, merger: Struct, wrap: WrappingIds) -> Program:
    before, after = wrap
    program = Program(
        steps=[step.address for step in steps],
        tracks_head=any(isinstance(stage.source, Prepend) and stage.source.first_only for stage in stages),
        max_growth=MAX_GROWTH,
        merge=merge,
        merger=merger,
        before=before,
        after=after,
    )
    program.keep_alive(steps)
    return program


def _with_splits_composed(stages: list[Stage]) -> list[CompiledStep]:
    """The stages' steps, with one in place of each run of splits that have a common automaton."""
    steps: list[CompiledStep | Automaton] = []
    for stage in stages:
        machine = automaton(stage.source) if isinstance(stage.source, Split) else None
        if machine and steps and isinstance(steps[-1], Automaton) and (both := composed(steps[-1], machine)):
            steps[-1] = both
        else:
            steps.append(machine or stage.step)
    return [automaton_step(step) if isinstance(step, Automaton) else step for step in steps]
