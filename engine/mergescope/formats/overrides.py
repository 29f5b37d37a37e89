"""Replacing a tokenizer's way of splitting, as `load` does for `pre=` and `pattern=`."""

from dataclasses import replace
from difflib import get_close_matches

from mergescope.errors import MergescopeError
from mergescope.formats.gguf.pre import PRE, Pre
from mergescope.spec import Bpe, Pattern, Spec, Split

# Ends the refusal of a file that lacks nothing else.
ASK_FOR_SPLIT = "Give the model's split pattern, or llama.cpp's name for it, with the option `pattern` or `pre`."


def named_pre(name: str) -> Pre:
    if name not in PRE:
        nearest = " or ".join(get_close_matches(name.lower(), PRE, 2) or ["llama-bpe", "qwen2"])
        raise MergescopeError(f"llama.cpp has no pre-tokenizer called {name!r}. Try {nearest}.")
    return PRE[name]


def with_split(spec: Spec, pre: str | None, pattern: str | None) -> Spec:
    """The spec with another way of splitting. A file that lacked only that can then be run."""
    if pre is not None:
        rules = named_pre(pre)
        if not (isinstance(spec.model, Bpe) and spec.model.unit == "byte" and rules.byte_level):
            raise MergescopeError(f"The `pre` {pre!r} does not apply to {spec.about.name} ({spec.about.scheme}).")
        spec = replace(spec, split=rules.split)
    if pattern is not None:
        split = tiktoken_split(pattern) if spec.about.runtime == "tiktoken" else (Split(Pattern(pattern)),)
        spec = replace(spec, split=split)
    return replace(spec, refusal=None) if spec.refusal and spec.refusal.code == "needs-split" else spec


def tiktoken_split(pattern: str) -> tuple[Split]:
    """tiktoken keeps only what its pattern matches."""
    return (Split(Pattern(pattern, "rust"), "removed", invert=True),)
