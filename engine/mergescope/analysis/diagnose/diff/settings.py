"""Two tokenizers' settings in words, stage by stage, and whether llama.cpp pairs them as draft and target."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.inputs import name_of
from mergescope.formats.stored import (
    require_gguf,
    stored_pre,
    stored_refusals,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import (
    LLAMA_CPP_RUNTIMES,
    Bpe,
    ByteAlphabet,
    CharsMap,
    Lowercase,
    Pad,
    Prepend,
    PythonRewrite,
    RepairUtf8,
    Replace,
    Split,
    Step,
    UnicodeForm,
)

# llama.cpp compares a draft model's tokens from this id on, and lets the two sizes differ by this much.
_FIRST_COMPARED = 5
_MOST_APART = 128


@dataclass(frozen=True)
class Setting:
    stage: str
    name: str
    a: str
    b: str


@dataclass(frozen=True)
class DraftPairing:
    accepted: bool | None  # None unless both are files that llama.cpp reads.
    reason: str


def described(step: Step) -> str:
    """What a step does, as a clause without its subject."""
    match step:
        case RepairUtf8():
            return "replaces invalid UTF-8"
        case UnicodeForm(form):
            return f"normalizes text to {form}"
        case Lowercase():
            return "lowercases text"
        case Replace(pattern, "") if pattern.source == r"\p{Mn}":
            return "removes accents"
        case Replace(pattern, ""):
            return f"removes {quoted(pattern.source)}"
        case Replace(pattern, content):
            return f"replaces {quoted(pattern.source)} with {quoted(content)}"
        case PythonRewrite(name=name):
            return f"applies {name}"
        case Pad():
            return "sets Chinese characters apart"
        case Prepend(text, _, first_only):
            return f"puts {quoted(text)} before {'the text' if first_only else 'each piece'}"
        case CharsMap(data):
            return f"applies a SentencePiece character map of {len(data):,} bytes"
        case ByteAlphabet():
            return "respells bytes in GPT-2's alphabet"
        case Split(pattern):
            return f"splits by {quoted(pattern.source, 400)}"


def compare_settings(a: Tokenizer, b: Tokenizer) -> tuple[Setting, ...]:
    first = _settings(a)
    second = _settings(b)
    return tuple(Setting(*key, first[key], second[key]) for key in first if first[key] or second[key])


def _settings(tokenizer: Tokenizer) -> dict[tuple[str, str], str]:
    spec = tokenizer.spec
    about = spec.about
    model = spec.model
    fallback = spec.fallback
    merges = model.merges if isinstance(model, Bpe) else None

    def names(ids: tuple[int, ...]) -> str:
        return listed(name_of(tokenizer, i) for i in ids) if ids else ""

    return {
        ("file", "Runtime"): about.runtime,
        ("special", "Added tokens"): f"{len(spec.special.tokens):,}",
        ("normalize", "Steps"): "; ".join(map(described, spec.normalize)),
        ("split", "`pre`"): quoted(pre) if (pre := stored_pre(spec)) else "",
        ("split", "Steps"): "; ".join(map(described, spec.split)),
        ("merge", "Scheme"): about.scheme,
        ("merge", "Merges"): "" if merges is None else f"{len(merges):,}",
        ("merge", "Whole chunks looked up"): model.whole_chunks if isinstance(model, Bpe) else "",
        ("merge", "Unknown token"): names(() if fallback.unknown_id is None else (fallback.unknown_id,)),
        ("wrap", "Adds before"): names(spec.wrap.before),
        ("wrap", "Adds after"): names(spec.wrap.after),
        ("chat", "Stops at"): names(about.stop_ids),
        ("chat", "Template names"): listed(map(quoted, about.chat_templates)) if about.chat_templates else "",
    }


def draft_pairing(a: Tokenizer, b: Tokenizer) -> DraftPairing:
    if not all(each.spec.about.runtime in LLAMA_CPP_RUNTIMES for each in (a, b)):
        return DraftPairing(None, "Only two GGUF files that llama.cpp reads can be draft and target.")
    if obstacles := list(_obstacles(a, b)):
        return DraftPairing(False, f"llama.cpp refuses the pair as draft and target: {'; '.join(obstacles)}.")
    return DraftPairing(
        True, "llama.cpp accepts the pair as draft and target. It does not compare `pre`, merges or types."
    )


def _obstacles(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    for name, tokenizer in ("A", a), ("B", b):
        if stored_refusals(tokenizer.spec):
            yield f"it will not load {name}"
    algorithm_a, algorithm_b = ("BPE" if s.pre else s.model for s in (require_gguf(a.spec), require_gguf(b.spec)))
    if algorithm_a != algorithm_b:
        yield "their algorithms differ"
    if a.spec.wrap.before != b.spec.wrap.before:
        yield "they do not add the same BOS"
    if a.spec.wrap.after != b.spec.wrap.after:
        yield "they do not add the same EOS"
    if (gap := abs(a.vocab_size - b.vocab_size)) > _MOST_APART:
        yield f"their sizes differ by {gap:,}, and the limit is {_MOST_APART}, even for padding"
    spellings = a.spec.vocabulary.spellings, b.spec.vocabulary.spellings
    unequal = np.flatnonzero(~equal_at_each_id(*spellings)[_FIRST_COMPARED:]) + _FIRST_COMPARED
    for i in unequal[:1]:
        yield f"token {i} is {quoted(spellings[0][i])} in A and {quoted(spellings[1][i])} in B"
