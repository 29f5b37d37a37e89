"""From a path, a folder, a name or some files to a tokenizer."""

import os
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypedDict, cast

import numpy as np

from mergescope import formats
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile
from mergescope.formats.folders import folder_files
from mergescope.formats.runtimes import RUNTIMES, check_runtime, runtimes_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Runtime, Spec

if TYPE_CHECKING:
    from mergescope.sources import Fetched

__all__ = ["RUNTIMES", "Place", "Source", "load", "runtimes", "with_runtime"]

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = "Place | File | Sequence[Place | File] | Fetched"


class _ReadOptions(TypedDict):
    pre: str | None
    pattern: str | None
    runtime: str | None


def load(
    source: Source,
    *,
    runtime: str | None = None,
    pre: str | None = None,
    pattern: str | None = None,
    bos: bool | None = None,
    eos: bool | None = None,
    dummy_space: bool | None = None,
) -> Tokenizer:
    """Open a file, a folder, a list of files that belong together, or a name such as `openai-community/gpt2`.

    Returns a `Tokenizer`. Any vocabulary that can be read loads; if it cannot be run exactly, `encode` raises.

    `runtime` is the program whose ids are wanted: "transformers-4", "transformers-5", "tokenizers" or "sentencepiece"
    for a Hugging Face model, and "llama.cpp" or "ollama" for a GGUF. By default it is the one that people use for such
    a source. `pre`, one of llama.cpp's names, or a `pattern` replaces the way of splitting. `bos`, `eos` and
    `dummy_space` replace what the file asks for.
    """
    options = _ReadOptions(pre=pre, pattern=pattern, runtime=runtime and runtime.strip().lower())
    spec = _read(source, options)
    given = {name: value for name, value in options.items() if isinstance(value, str)}
    return Tokenizer(_with_about(spec, overrides=given)).configured(bos=bos, eos=eos, dummy_space=dummy_space)


def runtimes(tokenizer: Tokenizer) -> tuple[Runtime, ...]:
    """Return the values of `runtime` that apply to a tokenizer's files, such as `("llama.cpp", "ollama")`."""
    return runtimes_of(tokenizer.spec)


def with_runtime(tokenizer: Tokenizer, runtime: str) -> Tokenizer:
    """Return the tokenizer that `load` gives for the same files and options with another `runtime`.

    Nothing is downloaded again. Changes that were made with `Tokenizer.replace` are not carried over.
    """
    about = tokenizer.spec.about
    check_runtime(tokenizer.spec, runtime)
    if runtime == about.runtime:
        return tokenizer
    texts = {name: value for name, value in about.overrides.items() if isinstance(value, str)}
    switches = {name: value for name, value in about.overrides.items() if isinstance(value, bool)}
    spec = formats.read_again(tokenizer.spec, pre=texts.get("pre"), pattern=texts.get("pattern"), runtime=runtime)
    spec = _with_about(spec, name=about.name, source=about.source, overrides=texts | {"runtime": runtime})
    settings = {field.name: getattr(spec, field.name) for field in fields(spec)}
    for name in "vocabulary", "model":
        # These are seldom different. If they are the same objects, the two tokenizers share their tables.
        if _is_equal(settings[name], getattr(tokenizer.spec, name)):
            del settings[name]
    return tokenizer.replace(**settings).configured(**switches)


def _is_equal(first: object, second: object) -> bool:
    """Whether two parts of a spec hold the same data, which may be in arrays."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return np.array_equal(first, cast(np.ndarray, second))
    if is_dataclass(first):
        return all(_is_equal(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    return first == second


def _read(source: Source, options: _ReadOptions) -> Spec:
    if isinstance(source, str | os.PathLike):
        return _read_place(source, options)
    if hasattr(source, "files"):
        return _read_fetched(cast("Fetched", source), options)
    items = source if isinstance(source, list | tuple) else [source]
    if len(items) == 1 and isinstance(items[0], str | os.PathLike):
        return _read_place(items[0], options)
    spec = formats.read([_file(item) for item in items], **options)
    return _with_about(spec, source=spec.about.files[0] if len(items) == 1 else None)


def _read_place(place: Place, options: _ReadOptions) -> Spec:
    path = os.path.expanduser(place)
    if os.path.isdir(path):
        spec = formats.read(folder_files(Path(path)), **options)
    elif os.path.lexists(path):
        spec = formats.read_local(LocalFile(path), **options)
    else:
        return _read_fetched(_fetch(place), options)
    return _with_about(spec, source=os.path.basename(os.path.abspath(path)))


def _read_fetched(fetched: "Fetched", options: _ReadOptions) -> Spec:
    options = options | {"runtime": options["runtime"] or fetched.runtime}
    spec = formats.read(fetched.files, repository=fetched.name, **options)
    return _with_about(spec, name=fetched.name, source=fetched.name)


def _with_about(spec: Spec, **facts: object) -> Spec:
    return replace(spec, about=replace(spec.about, **facts))  # type: ignore[arg-type]


def _fetch(source: Place) -> "Fetched":
    from mergescope import sources

    if isinstance(source, str) and sources.is_name(source):
        return sources.fetch(source)
    meant = sources.suggestion(source) if isinstance(source, str) else None
    advice = f"Did you mean {meant}?" if meant else "Check the path."
    raise MergescopeError(f"There is no file or folder called {os.fspath(source)!r}. {advice}")


def _file(item: object) -> File:
    if isinstance(item, str | os.PathLike):
        return LocalFile(os.path.expanduser(item))
    if all(hasattr(item, member) for member in ("name", "size", "read")):
        return cast(File, item)
    raise MergescopeError(f"A tokenizer is loaded from a path, a folder or a name, not from {type(item).__name__}.")
