"""A copy in another format is made in memory, read back and compared. Only then is anything written."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mergescope import output
from mergescope.analysis.convert.read_back import read_back
from mergescope.analysis.convert.targets import Files, Target, target_for
from mergescope.analysis.convert.wording import loss_of, notes_on, summary_of
from mergescope.analysis.diagnose.diff import Witness, diff
from mergescope.analysis.inputs import files_of
from mergescope.errors import MergescopeError
from mergescope.formats.stored import stored_refusals
from mergescope.formats.tiktoken import writer as tiktoken_writer
from mergescope.output import StrPath
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Spec


@dataclass(frozen=True)
class Conversion:
    format: str
    files: Files = field(repr=False)  # By their usual names.
    verdict: str  # That of `diff`, on the source and the copy.
    summary: str
    loss: str | None  # What the format cannot express, with a text that shows it.
    witnesses: tuple[Witness, ...]
    notes: tuple[str, ...]
    arguments: dict[str, Any]  # For a rank file, what `tiktoken.Encoding` must be given beside it.
    paths: tuple[Path, ...] = ()  # Once saved.


def convert(tokenizer: Tokenizer, to: str) -> Conversion:
    """Return the nearest copy that the format called `to` can hold, and what it loses. Nothing is written."""
    target = target_for("", to)
    files, copy = nearest_copy(tokenizer, to)
    compared = copy if target.holds_wrap else copy.replace(wrap=tokenizer.spec.wrap)
    result = diff(tokenizer, compared)
    loss = loss_of(result, target)
    return Conversion(
        format=target.name,
        files=files,
        verdict=result.verdict,
        summary=loss or summary_of(result, copy),
        loss=loss,
        witnesses=result.witnesses,
        notes=tuple(notes_on(result, target)),
        arguments=_tiktoken_arguments(tokenizer.spec) if target.name == "tiktoken" else {},
    )


def nearest_copy(tokenizer: Tokenizer, to: str) -> tuple[Files, Tokenizer]:
    """Return the files of that copy, and the tokenizer that they open as. They are not compared with the source."""
    target = target_for("", to)
    if tokenizer.refusal:
        raise MergescopeError(f"{tokenizer.refusal} So no copy of it could be checked.")
    files = _files(tokenizer, target)
    return files, _opened_copy(tokenizer, target, files)


def save(
    tokenizer: Tokenizer, path: StrPath, to: str | None = None, lossy: bool = False, overwrite: bool = False
) -> Conversion:
    """Write the format that `to` names, or else the one that the file's name does, and return what was written.

    A copy that would give other ids is refused, unless `lossy` is set. An existing file is replaced only with
    `overwrite`, and a file of the source never is.
    """
    target = target_for(path, to, tokenizer.spec)
    inputs: list[StrPath] = [*files_of(tokenizer)]
    paths = destinations(path, target, overwrite, inputs)
    conversion = convert(tokenizer, target.name)
    if conversion.loss and not lossy:
        raise MergescopeError(
            f"{path}: not written. {conversion.loss} Choose another format, or take this copy with --lossy "
            "(lossy=True in Python)."
        )
    if len(paths) == 1:
        output.write(paths[0], *conversion.files.values(), overwrite=overwrite, inputs=inputs)
    else:
        output.write_folder(paths[0].parent, conversion.files, overwrite=overwrite, inputs=inputs)
    return replace(conversion, paths=paths)


def destinations(path: StrPath, target: Target, overwrite: bool, inputs: list[StrPath]) -> tuple[Path, ...]:
    """The files that saving would write. Raises if it could not. A format of several files may be given a folder."""
    place = Path(path).expanduser()
    if len(target.file_names) == 1:
        output.check_target(place, overwrite=overwrite, inputs=inputs)
        return (place,)
    if place.name in target.file_names:
        place = place.parent
    elif place.suffix.lower() in (".json", ".txt"):
        main = target.file_names[0]
        raise MergescopeError(f"{path}: this format is found by its files' names. Call it {main}, or give a folder.")
    output.check_folder_target(place, target.file_names, overwrite=overwrite, inputs=inputs)
    return tuple(place / name for name in target.file_names)


def _files(tokenizer: Tokenizer, target: Target) -> Files:
    written = target.write(tokenizer)
    if not isinstance(written, bytes):
        return written
    stem = re.sub(r"[^\w.-]+", "-", tokenizer.name)[:80].strip(".-") or "tokenizer"
    return {target.file_names[0].format(stem): written}


def _opened_copy(tokenizer: Tokenizer, target: Target, files: Files) -> Tokenizer:
    try:
        copy = Tokenizer(read_back(tokenizer.spec, target, files))
        copy.encode("")
        for refusal in stored_refusals(copy.spec):
            raise MergescopeError(f"llama.cpp would refuse it. {refusal.message}")
    except MergescopeError as error:
        raise MergescopeError(
            f"{tokenizer.name} ({tokenizer.spec.about.scheme}) cannot be written as {target.title}, not even with "
            f"losses, since the copy would not run: {error}"
        ) from None
    return copy


def _tiktoken_arguments(spec: Spec) -> dict[str, Any]:
    special = {token.text.decode(errors="replace"): token.id for token in spec.special.tokens}
    return {"pat_str": tiktoken_writer.pattern_of(spec), "special_tokens": special}
