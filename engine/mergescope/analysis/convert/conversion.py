"""A copy in another format is made in memory, read back and compared. Only then is anything written."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mergescope.analysis.convert.targets import Files, Target, read_back, target_for
from mergescope.analysis.diagnose.diff import Diff, Witness, diff
from mergescope.errors import MergescopeError
from mergescope.formats.stored import (
    stored_refusals,
)
from mergescope.formats.tiktoken import writer as tiktoken_writer
from mergescope.output import StrPath, check_target, new_file
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted
from mergescope.spec import Spec

_CONFIG = "tokenizer_config.json"


@dataclass(frozen=True)
class Conversion:
    format: str
    files: Files = field(repr=False)  # By their usual names, the main one first.
    verdict: str  # That of `diff`, on the source and the copy.
    loss: str | None  # What the format cannot express, with a text that shows it.
    witnesses: tuple[Witness, ...]
    notes: tuple[str, ...]
    arguments: dict[str, Any]  # For a rank file, what `tiktoken.Encoding` must be given beside it.
    paths: tuple[Path, ...] = ()  # Once saved.

    @property
    def summary(self) -> str:
        if self.loss:
            return self.loss
        if self.verdict == "same":
            return "The copy was read back, and gives the same ids."
        return "The copy was read back. Its settings differ, but no text was found on which its ids do."


def convert(tokenizer: Tokenizer, to: str) -> Conversion:
    """The nearest copy that a format can hold, and what it loses."""
    target, spec = target_for("", to), tokenizer.spec
    if tokenizer.refusal:
        raise MergescopeError(f"{tokenizer.refusal} So no copy of it could be checked.")
    written = target.write(tokenizer)
    stem = re.sub(r"[^\w.-]+", "-", tokenizer.name)[:80].strip(".-") or "tokenizer"
    files = {target.file_name.format(stem): written} if isinstance(written, bytes) else written
    try:
        copy = Tokenizer(read_back(spec, target, files))
        copy.encode("")
        for refusal in stored_refusals(copy.spec):
            raise MergescopeError(f"llama.cpp would refuse it. {refusal.message}")
    except MergescopeError as error:
        raise MergescopeError(
            f"{tokenizer.name} ({spec.about.scheme}) cannot be written as {target.title}, not even with losses, since "
            f"the copy would not run: {error}"
        ) from None

    result = diff(tokenizer, copy)
    arguments = _tiktoken_arguments(spec) if target.name == "tiktoken" else {}
    notes = tuple(_notes(spec, target, result.witnesses))
    return Conversion(target.name, files, result.verdict, _loss(result, target), result.witnesses, notes, arguments)


def save(
    tokenizer: Tokenizer, path: StrPath, to: str | None = None, lossy: bool = False, overwrite: bool = False
) -> Conversion:
    """Write the format that `to` (json, gguf, bin, tiktoken or characters) or else the file's name says.

    A copy that would give other ids is refused, unless `lossy` is set.
    """
    target = target_for(path, to)
    inputs = _inputs(tokenizer.spec)
    paths = destinations(path, target, overwrite, inputs)
    conversion = convert(tokenizer, target.name)
    if conversion.loss and not lossy:
        raise MergescopeError(
            f"{path}: not written. {conversion.loss} Choose another format, or take this copy with --lossy "
            "(lossy=True in Python)."
        )
    with ExitStack() as stack:
        if not paths[0].parent.is_dir():
            _make_folder(paths[0].parent, stack)
        for place, data in zip(paths, conversion.files.values(), strict=True):
            file = stack.enter_context(new_file(place, overwrite=overwrite, inputs=inputs))
            file.write(data)
            file.flush()  # A full disk shows here, before any of the files has its name.
    return replace(conversion, paths=paths)


def destinations(path: StrPath, target: Target, overwrite: bool, inputs: list[StrPath]) -> tuple[Path, ...]:
    """The files that saving would write. Raises if it could not. A character vocabulary may be given a folder."""
    main = Path(path).expanduser()
    if target.name != "characters":
        paths: tuple[Path, ...] = (main,)
    elif main.suffix.lower() == ".json" and main.name != target.file_name:
        raise MergescopeError(
            f"{path}: a character vocabulary is found by its name. Call it vocab.json, or give a folder."
        )
    else:
        folder = main.parent if main.name == target.file_name else main
        paths = folder / target.file_name, folder / _CONFIG
        if not folder.is_dir():
            check_target(folder, inputs=inputs)
            return paths
    for place in paths:
        check_target(place, overwrite=overwrite, inputs=inputs)
    return paths


def _make_folder(folder: Path, stack: ExitStack) -> None:
    def remove_if_empty() -> None:
        with suppress(OSError):
            folder.rmdir()

    try:
        folder.mkdir()
    except OSError as error:
        raise MergescopeError(f"{folder}: could not be created ({error.strerror}). Choose another place.") from None
    stack.callback(remove_if_empty)


def _inputs(spec: Spec) -> list[StrPath]:
    main = spec.about.path
    return [main, *(os.path.join(os.path.dirname(main), name) for name in spec.about.files)] if main else []


def _loss(result: Diff, target: Target) -> str | None:
    def ids(values: list[int]) -> str:
        return f"[{', '.join(map(str, values[:12]))}{', …' * (len(values) > 12)}]"

    def spelled(text: str) -> str:
        """Two texts that a normalizer would make one look alike."""
        points = " ".join(f"U+{ord(character):04X}" for character in text)
        return quoted(text) if text.isascii() or len(text) > 4 else f"{quoted(text)} ({points})"

    if result.verdict != "differs":
        return None
    causes = [
        f"{found.cause}. For {spelled(found.text)}, A gives {ids(found.ids_a)} and B gives {ids(found.ids_b)}"
        for found in result.witnesses
        if found.origin == "file"
    ]
    first, *others = *causes, *result.failures
    more = f" There {'is 1 more cause' if len(others) == 1 else f'are {len(others)} more causes'}." * bool(others)
    return f"{target.title} cannot express {result.names[0]} (A), so the copy (B) differs: {first}.{more}"


def _tiktoken_arguments(spec: Spec) -> dict[str, Any]:
    special = {token.text.decode(errors="replace"): token.id for token in spec.special.tokens}
    return {"pat_str": tiktoken_writer.pattern_of(spec), "special_tokens": special}


def _notes(spec: Spec, target: Target, witnesses: tuple[Witness, ...]) -> Iterator[str]:
    if target.name == "tiktoken":
        yield "A rank file holds no split pattern and no special tokens. Give them to tiktoken beside it."
    if target.name == "bin" or (target.name == "tiktoken" and (spec.wrap.before or spec.wrap.after)):
        added = ", ".join(map(str, (*spec.wrap.before, *spec.wrap.after)))
        yield f"The program that reads this file decides on BOS and EOS. The source adds {added or 'none'}."
    if spec.about.chat_templates and target.name != "gguf":
        yield "The chat template is left out: of these formats, only GGUF holds one."
    if quirks := [witness for witness in witnesses if witness.origin == "runtime"]:
        texts = ", ".join(quoted(witness.text, 20) for witness in quirks[:3])
        yield f"Whatever the files say, the two runtimes differ on unusual input such as {texts}."
