"""A corpus: its files, and their documents or rows in order."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

from mergescope import limits
from mergescope.corpus.archives import archive_files, is_archive
from mergescope.corpus.blocks import (
    Block,
    Malformed,
    Place,
    Record,
    UnreadableFile,
    in_blocks,
)
from mergescope.corpus.cells import cell_blocks, whole_row_blocks
from mergescope.corpus.columns import BY_COLUMN, BY_FILE, ColumnChoice, ColumnName, RowSource
from mergescope.corpus.delimited import csv_table
from mergescope.corpus.files import CorpusFile, OpenFile, Source, find_files, opened
from mergescope.corpus.jsonl import json_table
from mergescope.corpus.recognize import FORMATS, format_of
from mergescope.corpus.text import line_documents, whole_text
from mergescope.errors import MergescopeError

BLOCK_BYTES = 1 << 20

_SAMPLED_FILES = 50

Item = TypeVar("Item")
# Reads one file. It takes the open file, its format, and whether it came from a folder or an archive.
_FileReader = Callable[[OpenFile, str, bool], Iterator[Item]]


class Corpus:
    """Documents from paths, folders, archives and open binary files, read afresh on each pass.

    A text file is one document, byte for byte but for a byte-order mark; with `lines`, each of its lines is one.
    In a table, a document is one row's cell in `column`, which may be nested ("doc.text") or a list of columns.
    `group_by` is a column, "file" or, with several columns, "column". `format` overrides detection.
    A row that cannot be read is left out and recorded in `malformed`, and so is a file in a folder or an archive.
    """

    def __init__(
        self,
        sources: Source | Iterable[Source],
        *,
        column: str | Sequence[str] | None = None,
        group_by: str | ColumnName | None = None,
        lines: bool = False,
        format: str | None = None,
    ) -> None:
        if format is not None and format not in FORMATS:
            raise MergescopeError(f"There is no corpus format {format!r}. Choose one of {', '.join(FORMATS)}.")
        single = isinstance(sources, str | os.PathLike) or hasattr(sources, "read")
        named: list[Source] = [sources] if single else list(sources)  # type: ignore[list-item, arg-type]
        self._name = ", ".join(map(_source_name, named[:3])) or "The corpus"
        self.files = [file for source in named for file in find_files(source)]
        self.size = _total_size(self.files)  # In bytes, as stored. None if a file is a pipe.
        self.column_names = (column,) if isinstance(column, str) else tuple(column or ())
        self.group_by = group_by
        self._lines = lines
        self._format = format
        self._is_shard = False
        if format == "text" and (name := self.column_choice.first_name) is not None:
            raise MergescopeError(f"Plain text has no column {name!r}. Name no column, or give another format.")
        self.start_pass()

    def start_pass(self) -> None:
        """Resets what a pass over the corpus records."""
        self.position = 0  # How much of `size` has been read.
        self.malformed = Malformed()
        self.formats: Counter[str] = Counter()  # How many files have been read in each format.
        self.first_refusal: UnreadableFile | None = None  # With its advice, in case nothing else can be read.
        self.found_any = False  # Whether any document or row has been read.

    def __iter__(self) -> Iterator[bytes]:
        """Each document, whole."""
        parts: list[bytes] = []
        for block in self.blocks():
            if not block.continued and not block.unfinished:
                yield from block.texts
                continue
            parts += block.texts
            if not block.unfinished:
                document = b"".join(parts)
                parts = []
                yield document
            elif len(parts) * BLOCK_BYTES > limits.MAX_TEXT_BYTES:
                raise MergescopeError(
                    f"{block.file} is one document of more than {limits.MAX_TEXT_BYTES:,} bytes. Split the file."
                )

    def blocks(
        self, block_bytes: int = BLOCK_BYTES, keep_whole: Callable[[Collection[str]], bool] | None = None
    ) -> Iterator[Block]:
        """The documents in blocks, so that memory stays flat. A long text file is cut into parts of `block_bytes`.

        `keep_whole` gets the names of the columns that a table has in place of text, if any. If it returns True,
        each of that table's documents is a whole row, as JSON.
        """

        def read(file: OpenFile, kind: str, in_folder: bool) -> Iterator[Block]:
            if kind == "text":
                blocks = self._text_blocks(file, block_bytes, in_folder)
            else:
                blocks = self._table_blocks(file, kind, keep_whole)
            for block in blocks:
                yield block._replace(groups=[file.name] * len(block.texts)) if self.group_by == BY_FILE else block

        return self._pass(read)

    def records(self) -> Iterator[Record]:
        """Each row of each table, whole, with its file and line."""

        def read(file: OpenFile, kind: str, in_folder: bool) -> Iterator[Record]:
            if kind == "text":
                raise UnreadableFile(file.name, "is plain text, and has no rows", "Give JSON Lines, CSV or Parquet.")
            with self._table(file, kind) as table:
                for batch in table.read(None):
                    for line, value in zip(batch.lines, batch.rows(), strict=True):
                        if isinstance(value, dict | list):
                            yield Record(Place(file.name, line), value)
                        else:
                            self.malformed.add(file.name, line, "is not a JSON object")

        return self._pass(read)

    def columns(self) -> list[str]:
        """The names of the columns that the first tables have. A nested one is given by its path, as `doc.text`."""

        def read(file: OpenFile, kind: str, in_folder: bool) -> Iterator[list[str]]:
            if kind == "text":
                yield []
                return
            with self._table(file, kind) as table:
                yield [column.name for column in table.columns if column.holds != "nested"]

        sampled = islice(self.shard(self.files)._pass(read), _SAMPLED_FILES)
        return list(dict.fromkeys(name for names in sampled for name in names))

    def possible_groups(self) -> list[str] | None:
        """The names that its groups can have, or None if only a whole pass can tell, as with a column's values."""
        if self._by_column:
            return list(dict.fromkeys(self.column_names))
        if self.group_by != BY_FILE or self.size is None or any(map(_holds_files, self.files)):
            return None
        return [file.name for file in self.files]

    def paths(self) -> list[Path]:
        """Every local file that the corpus holds, whether or not it can be read."""
        return [file.source for file in self.files if isinstance(file.source, Path)]

    def shard(self, files: list[CorpusFile]) -> Self:
        """Some of the `files`, read in the same way. Unlike a whole corpus, a shard may turn out to be empty."""
        shard = copy.copy(self)
        shard.files = files
        shard.size = _total_size(files)
        shard._is_shard = True
        shard.start_pass()
        return shard

    def grouped(self, group_by: str | ColumnName) -> Self:
        """The same corpus, grouped in this way."""
        other = copy.copy(self)
        other.group_by = group_by
        return other

    def check_not_empty(self) -> None:
        """Raises, with the first cause, if the last pass found nothing."""
        if self.found_any or self._is_shard:
            return
        if self.first_refusal:
            raise MergescopeError(f"{self._name} holds no text that can be read. {self.first_refusal}")
        cause = f" ({self.malformed.listed[0]})" if self.malformed.count else ""
        raise MergescopeError(f"{self._name} holds no text that can be read{cause}. Choose other files.")

    @property
    def _by_column(self) -> bool:
        return self.group_by == BY_COLUMN and len(self.column_names) > 1

    @property
    def column_choice(self) -> ColumnChoice:
        """The columns that were named for the text and for the group."""
        if isinstance(self.group_by, ColumnName):
            return ColumnChoice(self.column_names, self.group_by.name)
        by_value = self.group_by != BY_FILE and not self._by_column
        return ColumnChoice(self.column_names, self.group_by if by_value else None)

    def _pass(self, read: _FileReader[Item]) -> Iterator[Item]:
        """What `read` gives for each file in turn."""
        self.start_pass()
        for stored in self.files:
            start = self.position
            for item in self._read_file(stored, read, start):
                self.found_any = True
                yield item
            self.position = max(self.position, start + (stored.size or 0))
        self.check_not_empty()

    def _read_file(self, stored: CorpusFile, read: _FileReader[Item], start: int | None) -> Iterator[Item]:
        """`start` is the corpus's position at the file's first byte, and None for a member of an archive."""
        partly_read = False
        try:
            with opened(stored) as raw:
                file = OpenFile(stored.name, raw)
                for item in self._read_contents(file, read, stored.in_folder, in_archive=start is None):
                    partly_read = True
                    if start is not None:
                        self.position = max(self.position, start + file.position)
                    yield item
        except UnreadableFile as refusal:
            if not stored.in_folder:
                raise
            self.first_refusal = self.first_refusal or refusal
            reason = f"{refusal.reason}; only its start was read" if partly_read else refusal.reason
            self.malformed.add(stored.name, None, reason)

    def _read_contents(
        self, file: OpenFile, read: _FileReader[Item], in_folder: bool, in_archive: bool
    ) -> Iterator[Item]:
        if not is_archive(file):
            kind = format_of(file, self.column_choice, self._format)
            for number, item in enumerate(read(file, kind, in_folder)):
                if number == 0:
                    self.formats[kind] += 1
                yield item
        elif in_archive:
            raise UnreadableFile(file.name, "is an archive inside an archive", "Unpack the outer one first.")
        else:
            for member in archive_files(file):
                yield from self._read_file(member, read, None)

    def _text_blocks(self, file: OpenFile, block_bytes: int, in_folder: bool) -> Iterator[Block]:
        column = self.column_choice.first_name
        if column is not None:
            reason = f"is plain text, and has no column {column!r}"
            raise UnreadableFile(file.name, reason, "Name no column, or give the format.")
        if self._lines:
            return in_blocks(file.name, line_documents(file, self.malformed), block_bytes)
        return whole_text(file, block_bytes, check_first=in_folder)

    def _table_blocks(
        self, file: OpenFile, kind: str, keep_whole: Callable[[Collection[str]], bool] | None
    ) -> Iterator[Block]:
        choice = self.column_choice
        with self._table(file, kind) as table:
            if keep_whole and keep_whole(choice.names_in_place_of_text(table)):
                yield from whole_row_blocks(file.name, table, choice)
            else:
                yield from cell_blocks(file.name, table, choice, self._by_column, self.malformed)

    def _table(self, file: OpenFile, kind: str) -> AbstractContextManager[RowSource]:
        if kind == "csv":
            return nullcontext(csv_table(file, self.column_choice, self.malformed))
        if kind == "jsonl":
            return nullcontext(json_table(file, self.malformed))
        from mergescope.corpus.parquet import parquet_table  # pyarrow is slow to import.

        return parquet_table(file, self.column_choice, self.malformed)


def _source_name(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else str(getattr(source, "name", "input"))


def _holds_files(stored: CorpusFile) -> bool:
    try:
        with opened(stored) as raw:
            return is_archive(OpenFile(stored.name, raw))
    except UnreadableFile:
        return False  # The pass will report it.


def _total_size(files: list[CorpusFile]) -> int | None:
    sizes = [file.size for file in files if file.size is not None]
    return sum(sizes) if len(sizes) == len(files) else None
