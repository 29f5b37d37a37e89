"""Writes files whole or not at all, and tables that a spreadsheet reads as text."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mergescope.errors import MergescopeError

StrPath = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def check_target(path: StrPath, *, overwrite: bool = False, inputs: Iterable[StrPath | None] = ()) -> None:
    """Raise if `new_file` would refuse this path. Call it before long work."""
    target = Path(path)
    if os.path.isdir(target):
        raise MergescopeError(f"{target}: this is a folder. Give the name of a file to write.")
    if not os.path.isdir(target.parent):
        raise MergescopeError(f"{target}: there is no folder {target.parent}. Create it, or choose another place.")
    if os.path.exists(target):
        if not target.is_file():
            raise MergescopeError(f"{target}: this is not an ordinary file. Choose another name.")
        _refuse_input(target, inputs)
    if os.path.lexists(target) and not overwrite:
        raise MergescopeError(
            f"{target}: the file exists. Choose another name, or replace it with --force (overwrite=True in Python)."
        )


def _refuse_input(target: Path, inputs: Iterable[StrPath | None]) -> None:
    if any(source and os.path.exists(source) and target.samefile(source) for source in inputs):
        raise MergescopeError(f"{target}: this is an input, and inputs are never changed. Choose another name.")


def check_folder_target(
    path: StrPath, names: Iterable[str], *, overwrite: bool = False, inputs: Sequence[StrPath | None] = ()
) -> None:
    """Raise if `write_folder` would refuse to write files of these names."""
    folder = Path(path)
    if folder.is_dir():
        _refuse_input(folder, inputs)
        for name in names:
            check_target(folder / name, overwrite=overwrite, inputs=inputs)
    elif os.path.lexists(folder):
        raise MergescopeError(f"{folder}: this is not a folder. Give the name of a folder to write.")
    else:
        check_target(folder)


@contextmanager
def new_file(path: StrPath, *, overwrite: bool = False, inputs: Iterable[StrPath | None] = ()) -> Iterator[BinaryIO]:
    """A file that appears at `path` only if the block ends normally. It never replaces one of `inputs`."""
    target = Path(path)
    check_target(target, overwrite=overwrite, inputs=inputs)
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            target.touch(exist_ok=False)  # Fails if another program took the name meanwhile.
        partial.replace(target)
    except OSError as error:
        raise MergescopeError(
            f"{target}: could not be written ({error.strerror or error}). Nothing was changed."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write(path: StrPath, data: bytes, *, overwrite: bool = False, inputs: Iterable[StrPath | None] = ()) -> None:
    with new_file(path, overwrite=overwrite, inputs=inputs) as file:
        file.write(data)


def write_folder(
    path: StrPath, files: Mapping[str, bytes], *, overwrite: bool = False, inputs: Sequence[StrPath | None] = ()
) -> None:
    """Write all of these files into a folder, or none. The folder is made if need be, and its other files stay."""
    folder = Path(path)
    check_folder_target(folder, files, overwrite=overwrite, inputs=inputs)
    with ExitStack() as stack:
        if not folder.is_dir():
            stack.enter_context(_new_folder(folder))
        for name, data in files.items():
            file = stack.enter_context(new_file(folder / name, overwrite=overwrite, inputs=inputs))
            file.write(data)
            file.flush()  # A full disk shows here, before any of the files has its name.


@contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    """Makes a folder, and removes it again if nothing was put in it."""
    try:
        folder.mkdir()
    except OSError as error:
        raise MergescopeError(f"{folder}: could not be created ({error.strerror}). Choose another place.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            folder.rmdir()


def csv_bytes(header: Sequence[object], rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV file in which text that a spreadsheet would run, such as `=SUM(`, has an apostrophe in front."""
    text = io.StringIO()
    # Quoting all text keeps a token such as `;=1` in one cell where the spreadsheet expects another separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")  # Excel reads UTF-8 only after a BOM.


def _inert(cell: object) -> object:
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
