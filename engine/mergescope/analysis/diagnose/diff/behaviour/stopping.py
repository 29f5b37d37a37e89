"""Whether two models stop generating at the same tokens, each in its own runtime."""

from typing import NamedTuple

from mergescope.analysis.diagnose.check.faults.special.stopping import unfit_stops
from mergescope.analysis.diagnose.check.stop_ids import stop_ids
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.analysis.diagnose.diff.vocabularies import same_token_at_each_id
from mergescope.analysis.inputs import name_of
from mergescope.formats.stored import JsonObject, stored_json, writes_audio
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Table
from mergescope.report.prose import listed, quoted


class _Stops(NamedTuple):
    name: str  # "A" or "B".
    tokenizer: Tokenizer
    asked: frozenset[int]  # The ids at which the files ask to stop.
    actual: frozenset[int]  # Those, and the ones that the runtime adds because it knows their names.
    program: str | None  # None if only an EOS is known, so that the model may have further stop tokens.

    def names(self, ids: frozenset[int]) -> str:
        return listed(name_of(self.tokenizer, token_id) for token_id in sorted(ids))


def compare_stopping(a: Tokenizer, b: Tokenizer) -> Behaviour:
    if any(writes_audio(stored_json(each.spec).config) for each in (a, b)):
        return Behaviour("stop", "unknown", "a model that writes audio stops at an audio code, which is not compared")
    first = _stops("A", a)
    second = _stops("B", b)
    if first is None or second is None:
        silent = listed(name for name, stops in (("A", first), ("B", second)) if stops is None)
        reason = f"the files of {silent} name no stop token"
        known = first or second
        if known and (unfit := known.asked & unfit_stops(Subject(known.tokenizer))):
            return Behaviour("stop", "differs", f"{known.name} stops at {known.names(unfit)}, and {reason}")
        return Behaviour("stop", "unknown", reason)

    table = Table([(f"{each.name} stops at", each.names(each.actual)) for each in (first, second)])
    clauses = [*_missed_by(second, first), *_missed_by(first, second)]
    clauses = clauses or _other_in_llama_cpp(first, second) or _other_eos(first, second) or _other_token(first, second)
    if clauses:
        return Behaviour("stop", "differs", "; ".join(clauses), (table,))
    clauses = _other_in_vllm(first, second) or _other_eos_token(a, b)
    clauses = clauses or _other_strings(a, b) or _suppressed_in_one(first, second)
    if clauses:
        return Behaviour("stop", "differs", clauses[0])
    for known, partial in (first, second), (second, first):
        if partial.program is None and not known.asked <= partial.actual:
            unlisted = known.names(known.asked - partial.actual)
            reason = f"{known.name} also stops at {unlisted}, and the files of {partial.name} name only an EOS"
            return Behaviour("stop", "unknown", reason)
    if not first.actual:
        return Behaviour("stop", "same", f"neither has a token at which {first.program} stops")
    reason = f"both stop at {first.names(first.asked or first.actual)}"
    for side, other in (first, second), (second, first):
        if by_name := other.asked - side.asked:
            reason += f", but {side.name} does not declare {other.names(by_name)}. llama.cpp knows it by name, and "
            reason += "its older versions and other programs run on"
    return Behaviour("stop", "same", reason)


def _stops(name: str, tokenizer: Tokenizer) -> _Stops | None:
    by_program = stop_ids(tokenizer)
    about = tokenizer.spec.about
    # An encoder such as BERT declares no stop token, and a rank file cannot: those of its family were supplied.
    has_default = "llama.cpp" in by_program and "eos" in tokenizer.spec.roles
    if not by_program or not (about.stop_ids or has_default) or about.runtime == "tiktoken":
        return None
    program, actual = next(iter(by_program.items()))
    asked = by_program.get("declared", actual) & actual
    return _Stops(name, tokenizer, asked, actual, None if program == "declared" else program)


def _missed_by(side: _Stops, other: _Stops) -> list[str]:
    """A clause if the side goes on past a token at which the other asks to stop."""
    missed = other.asked - side.actual
    if side.program is None and other.program is not None:
        # This side's list may be incomplete, so only a stop that no model has can show a difference.
        missed = missed and missed & unfit_stops(Subject(other.tokenizer))
    return [f"{other.name} stops at {other.names(missed)}, and {side.name} does not"] if missed else []


def _other_in_llama_cpp(first: _Stops, second: _Stops) -> list[str]:
    """It also stops at tokens that no key names as stops, such as a default EOS, or the padding of infilling."""
    if not first.program == second.program == "llama.cpp":
        return []
    pairs = (first, second), (second, first)
    extras = [(side, side.actual - other.actual) for side, other in pairs]
    return [f"llama.cpp stops at {side.names(ids)} only in {side.name}" for side, ids in extras if ids]


def _other_in_vllm(first: _Stops, second: _Stops) -> list[str]:
    """Two folders may agree in transformers and not in vLLM, which also stops at the tokenizer's `eos_token`."""
    ids_a = stop_ids(first.tokenizer).get("vLLM")
    ids_b = stop_ids(second.tokenizer).get("vLLM")
    if ids_a is None or ids_b is None or ids_a == ids_b:
        return []
    return [f"their `eos_token` differs, so in vLLM A stops at {first.names(ids_a)}, and B at {second.names(ids_b)}"]


def _other_eos_token(a: Tokenizer, b: Tokenizer) -> list[str]:
    """Two folders may list the same stop ids, and still have another of them as the tokenizer's `eos_token`."""
    eos_a = a.spec.roles.get("eos")
    eos_b = b.spec.roles.get("eos")
    have_configs = all(stored_json(each.spec).tokenizer_config for each in (a, b))
    if not have_configs or eos_a is None or eos_b is None or eos_a == eos_b:
        return []
    return [
        f"`eos_token` is {name_of(a, eos_a)} in A and {name_of(b, eos_b)} in B, and trainers, converters and some "
        "servers go by that alone"
    ]


def _other_strings(a: Tokenizer, b: Tokenizer) -> list[str]:
    """A clause if the configs of two models ask to stop at different texts."""
    folders = [stored_json(each.spec) for each in (a, b)]
    if not all(stored.generation_config or stored.config for stored in folders):
        return []
    in_a, in_b = (_stop_strings(stored.generation_config or stored.config) for stored in folders)
    only = {"A": in_a - in_b, "B": in_b - in_a}
    parts = [f"{listed(map(quoted, sorted(texts)))} only in {side}" for side, texts in only.items() if texts]
    return [f"`stop_strings` has {' and '.join(parts)}"] if parts else []


def _suppressed_in_one(first: _Stops, second: _Stops) -> list[str]:
    for side, other in (first, second), (second, first):
        if ids := _suppressed(side) - _suppressed(other):
            return [f"{side.name} can never generate {side.names(ids)}, since its `suppress_tokens` holds that"]
    return []


def _suppressed(side: _Stops) -> frozenset[int]:
    suppressed = stored_json(side.tokenizer.spec).generation_config.get("suppress_tokens")
    return frozenset(token_id for token_id in side.actual if isinstance(suppressed, list) and token_id in suppressed)


def _stop_strings(config: JsonObject) -> set[str]:
    value = config.get("stop_strings") or []
    return set(map(str, value if isinstance(value, list) else [value]))


def _other_token(first: _Stops, second: _Stops) -> list[str]:
    """A clause if both stop at one id, but it holds another token in each."""
    same_token = same_token_at_each_id(first.tokenizer.spec.vocabulary, second.tokenizer.spec.vocabulary)
    ids = frozenset(i for i in first.asked & second.asked if i < len(same_token) and not same_token[i])
    return [f"A stops at {first.names(ids)}, and B at {second.names(ids)}"] if ids else []


def _other_eos(first: _Stops, second: _Stops) -> list[str]:
    """llama.cpp may stop at both by name, but other programs that read a GGUF go by what it declares."""
    if not first.program == second.program == "llama.cpp" or first.asked == second.asked:
        return []
    eos_ids = [side.tokenizer.spec.roles.get("eos") for side in (first, second)]
    if eos_ids[0] == eos_ids[1]:
        return []
    return [
        f"A declares {first.names(first.asked)} and B declares {second.names(second.asked)}, "
        "though llama.cpp knows both by name and stops at either"
    ]
