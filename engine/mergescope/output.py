"""Writes files whole or not at all, and tables that a spreadsheet reads as text."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
        if any(source and os.path.exists(source) and target.samefile(source) for source in inputs):
            raise MergescopeError(f"{target}: this is an input, and inputs are never changed. Choose another name.")
    if os.path.lexists(target) and not overwrite:
        raise MergescopeError(
            f"{target}: the file exists. Choose another name, or replace it with --force (overwrite=True in Python)."
        )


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
