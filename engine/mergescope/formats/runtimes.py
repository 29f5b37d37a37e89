"""The programs that can read one model, each in its own way."""

from mergescope.errors import MergescopeError
from mergescope.spec import Runtime, Spec

# The runtimes that people choose between. Every other format has one runtime only.
RUNTIMES: tuple[Runtime, ...] = (
    "transformers",
    "transformers-4",
    "transformers-5",
    "tokenizers",
    "sentencepiece",
    "llama.cpp",
    "ollama",
)


def runtimes_of(spec: Spec) -> tuple[Runtime, ...]:
    """The runtimes that can read this tokenizer's files, the one in effect among them."""
    return spec.about.runtimes or (spec.about.runtime,)


def check_runtime(spec: Spec, runtime: str | None) -> None:
    """Raise an error unless `runtime` is None or can read this tokenizer's files."""
    choices = runtimes_of(spec)
    if runtime is None or runtime in choices:
        return
    cause = f"{runtime} does not read" if runtime in RUNTIMES else f"There is no runtime {runtime!r:.60} for"
    name = spec.about.files[0] if spec.about.files else spec.about.name
    raise MergescopeError(f"{cause} {name}. Choose {' or '.join(choices)}.")
