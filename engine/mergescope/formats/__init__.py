"""File -> spec. Each format has a module with a `read(file, beside) -> Spec`, and is recognised by its content."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from mergescope import limits
from mergescope.formats.files import File, LocalFile, check_limit
from mergescope.formats.folders import Choice, choose, with_neighbours
from mergescope.formats.recognize import Content
from mergescope.spec import Spec


def read(files: Sequence[File], *, pre: str | None = None, pattern: str | None = None) -> Spec:
    """The tokenizer in some files. `pre`, one of llama.cpp's names, or a `pattern` replaces its way of splitting."""
    return _read(choose(files), pre, pattern)


def read_local(file: LocalFile, *, pre: str | None = None, pattern: str | None = None) -> Spec:
    """The same for one file on this computer, with the merges, settings or further parts that lie beside it."""
    return _read(with_neighbours(file), pre, pattern)


def _read(choice: Choice, pre: str | None, pattern: str | None) -> Spec:
    content, file, beside, notes = choice
    module = "characters.reader" if content == Content.VOCAB_JSON and "merges.txt" not in beside else content.value
    reader = import_module(f"{__name__}.{module}").read
    if content == Content.GGUF:
        # There `pre` also decides defaults, such as whether BOS is added.
        spec, pre = reader(file, beside, pre=pre), None
    else:
        spec = reader(file, beside)
    check_limit(file, "tokens", len(spec.vocabulary), limits.MAX_TOKENS)
    longest = int(spec.vocabulary.spellings.lengths.max(initial=0))
    check_limit(file, "bytes in one token", longest, limits.MAX_TOKEN_BYTES)
    if pre is not None or pattern is not None:
        from mergescope.formats.overrides import with_split

        spec = with_split(spec, pre, pattern)
    return replace(spec, about=replace(spec.about, notes=(*notes, *spec.about.notes))) if notes else spec
