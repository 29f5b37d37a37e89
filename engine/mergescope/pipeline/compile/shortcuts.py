"""Steps that need not run. A trace runs them all the same, to show them."""

from mergescope.errors import MergescopeError
from mergescope.kernels.tables.index import packed
from mergescope.patterns.automaton import automaton
from mergescope.pipeline.remembering import per_vocabulary
from mergescope.spec import Bpe, RepairUtf8, Replace, Spec, Split, Step, Vocabulary

_MARK = "▁"


def idle_steps(spec: Spec, valid_utf8: bool) -> list[Step]:
    """The spec's steps that would change no id, given whether the input is known to be valid UTF-8."""
    steps: list[Step] = [step for step in spec.normalize if valid_utf8 and isinstance(step, RepairUtf8)]
    # A broken character may swallow a part of the mark, and then its bytes matter.
    if space_alias(spec) and isinstance(spec.model, Bpe) and (valid_utf8 or spec.model.broken_utf8 == "byte"):
        steps.append(spec.normalize[-1])
    return steps


def space_alias(spec: Spec) -> int | None:
    """The code point of `▁`, if BPE can read a space as that, in place of a last step that rewrites every space."""
    model = spec.model
    last = spec.normalize[-1] if spec.normalize else None
    if not (isinstance(last, Replace) and (last.pattern.source, last.content) == (" ", _MARK)):
        return None
    if last in spec.normalize[:-1]:
        return None
    if not isinstance(model, Bpe) or model.unit != "character" or model.whole_chunks == "always":
        return None
    if model.continuing_prefix or model.final_suffix or any(token.normalized for token in spec.special.tokens):
        return None
    return ord(_MARK) if all(map(_treats_mark_as_space, spec.split)) and _mark_never_falls_back(spec, model) else None


def _treats_mark_as_space(step: Step) -> bool:
    try:
        machine = automaton(step) if isinstance(step, Split) else None
    except MergescopeError:
        return False
    return machine is not None and machine.class_of(ord(" ")) == machine.class_of(ord(_MARK))


def _mark_never_falls_back(spec: Spec, model: Bpe) -> bool:
    """It must be a token, and so must all that it merges into. A fallback would read the bytes of the text."""
    in_a_symbol = len(model.symbols) > 0 and _MARK.encode() in packed(model.symbols).data.tobytes()
    return _has_mark(spec.vocabulary) and not in_a_symbol


@per_vocabulary
def _has_mark(vocabulary: Vocabulary) -> bool:
    mark = _MARK.encode()
    pieces = vocabulary.pieces
    return bool(pieces.take(pieces.lengths == len(mark)).start_with(mark).any())
