"""From a path, a folder, a name or some files to a tokenizer."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from mergescope import formats
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, LocalFile
from mergescope.formats.folders import folder_files
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Spec

if TYPE_CHECKING:
    from mergescope.sources import Fetched

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = "Place | File | Sequence[Place | File] | Fetched"


def load(
    source: Source,
    *,
    pre: str | None = None,
    pattern: str | None = None,
    bos: bool | None = None,
    eos: bool | None = None,
    dummy_space: bool | None = None,
) -> Tokenizer:
    """Open a file, a folder, a list of files that belong together, or a name such as `openai-community/gpt2`.

    `pre`, one of llama.cpp's names, or a `pattern` replaces the way of splitting. `bos`, `eos` and `dummy_space`
    replace what the file asks for. Any vocabulary that can be read loads; if it can't be run, `encode` raises.
    """
    return Tokenizer(_read(source, pre, pattern)).configured(bos=bos, eos=eos, dummy_space=dummy_space)


def _read(source: Source, pre: str | None, pattern: str | None) -> Spec:
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        if os.path.isdir(path):
            return formats.read(folder_files(Path(path)), pre=pre, pattern=pattern)
        if os.path.lexists(path):
            return formats.read_local(LocalFile(path), pre=pre, pattern=pattern)
        source = _fetch(source)
    if hasattr(source, "files"):
        fetched = cast("Fetched", source)
        spec = formats.read(fetched.files, pre=pre, pattern=pattern)
        return replace(spec, about=replace(spec.about, name=fetched.name))
    items = source if isinstance(source, list | tuple) else [source]
    if len(items) == 1 and isinstance(items[0], str | os.PathLike):
        return _read(items[0], pre, pattern)
    return formats.read([_file(item) for item in items], pre=pre, pattern=pattern)


def _fetch(source: Place) -> "Fetched":
    from mergescope import sources

    if isinstance(source, str) and sources.is_name(source):
        return sources.fetch(source)
    raise MergescopeError(f"There is no file or folder called {os.fspath(source)!r}. Check the path.")


def _file(item: object) -> File:
    if isinstance(item, str | os.PathLike):
        return LocalFile(os.path.expanduser(item))
    if all(hasattr(item, member) for member in ("name", "size", "read")):
        return cast(File, item)
    raise MergescopeError(f"A tokenizer is loaded from a path, a folder or a name, not from {type(item).__name__}.")
