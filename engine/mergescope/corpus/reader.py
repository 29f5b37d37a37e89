"""A corpus: its files, the format of each, and their documents in order."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from mergescope import limits
from mergescope.corpus.blocks import Block, Malformed, Row, in_blocks
from mergescope.corpus.columns import Wanted
from mergescope.corpus.delimited import csv_rows, find_header
from mergescope.corpus.files import FORMATS, OpenFile, Source, find_files, opened
from mergescope.corpus.jsonl import json_columns, json_rows
from mergescope.corpus.text import HALF_SURROGATE, is_binary, line_rows, utf8_fault, whole_text
from mergescope.errors import MergescopeError

BY_FILE = "file"
BLOCK_BYTES = 1 << 20

_SAMPLED_FILES = 50
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv"}


class Corpus:
    """Documents from paths, folders and open binary files, read afresh on each pass.

    A text file is one document, byte for byte but for a byte-order mark; with `lines`, each of its lines is one. In a
    table, a document is one row's cell in `column`. `group_by` is a column, or "file". `format` overrides detection.
    A row that cannot be read is left out, and recorded in `malformed`.
    """

    def __init__(
        self,
        sources: Source | Iterable[Source],
        *,
        column: str | None = None,
        group_by: str | None = None,
        lines: bool = False,
        format: str | None = None,
    ) -> None:
        if format is not None and format not in FORMATS:
            raise MergescopeError(f"There is no corpus format {format!r}. Choose one of {', '.join(FORMATS)}.")
        single = isinstance(sources, str | os.PathLike) or hasattr(sources, "read")
        named: list[Source] = [sources] if single else list(sources)  # type: ignore[list-item, arg-type]
        self._name = ", ".join(str(getattr(source, "name", source)) for source in named[:3]) or "The corpus"
        self._files = [file for source in named for file in find_files(source)]
        self._wanted = Wanted(column, None if group_by == BY_FILE else group_by)
        self._by_file, self._lines, self._format = group_by == BY_FILE, lines, format
        sizes = [file.size for file in self._files]
        self.size = None if None in sizes else sum(filter(None, sizes))  # As stored. Unknown for a pipe.
        self.position = 0  # How much of `size` the current pass has read.
        self.malformed = Malformed()
        self.formats: Counter[str] = Counter()  # How many files the pass has read in each format.

    def __iter__(self) -> Iterator[bytes]:
        """Each document, whole."""
        parts: list[bytes] = []
        for block in self.blocks():
            if not block.continued and not block.unfinished:
                yield from block.texts
                continue
            parts += block.texts
            if len(parts) * BLOCK_BYTES > limits.MAX_TEXT_BYTES and block.unfinished:
                raise MergescopeError(
                    f"{block.file} is one document of more than {limits.MAX_TEXT_BYTES:,} bytes. Split the file."
                )
            if not block.unfinished:
                document, parts = b"".join(parts), []
                yield document

    def blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """The documents in blocks of about this size, so that memory stays flat however long a text file is."""
        self.position, self.malformed, self.formats = 0, Malformed(), Counter()
        empty = True
        for member in self._files:
            start = self.position
            with opened(member) as file:
                kind = self._format_of(file)
                if fault := self._fault(file, kind):
                    if not member.in_folder:
                        raise MergescopeError(f"{file.name} {fault[0]}. {fault[1]}")
                    self.malformed.add(file.name, None, fault[0])
                else:
                    self.formats[kind] += 1
                    for block in self._read(file, kind, block_bytes):
                        self.position, empty = max(self.position, start + file.position), False
                        yield block
            self.position = max(self.position, start + (member.size or 0))
        if empty:
            cause = f" ({self.malformed.listed[0]})" if self.malformed.count else ""
            raise MergescopeError(f"{self._name} holds no text that can be read{cause}. Choose other files.")

    def columns(self) -> list[str]:
        """The columns that the tables among the first files have."""
        names: dict[str, None] = {}
        for member in self._files[:_SAMPLED_FILES]:
            with opened(member) as file:
                names |= dict.fromkeys(self._columns(file, self._format_of(file)))
        return [name for name in names if name]

    def _columns(self, file: OpenFile, kind: str) -> list[str]:
        if kind == "parquet":
            from mergescope.corpus.parquet import parquet_columns

            return parquet_columns(file)
        return find_header(file, self._wanted).names if kind == "csv" else json_columns(file)

    def _format_of(self, file: OpenFile) -> str:
        """Content decides where it can. Any text could be CSV, so that takes the extension or a column's name."""
        if self._format:
            return self._format
        if file.head.startswith(b"PAR1\x15"):
            return "parquet"
        if self._wanted.text_among(json_columns(file)) is not None:
            return "jsonl"
        if file.suffix in _SUFFIXES:
            return _SUFFIXES[file.suffix]
        if self._wanted.text is not None and json_columns(file):
            return "jsonl"
        if self._wanted.text is not None and self._wanted.text_among(find_header(file, self._wanted).names):
            return "csv"
        return "text"

    def _fault(self, file: OpenFile, kind: str) -> tuple[str, str] | None:
        """Why a whole file cannot be read, and what to do."""
        if kind == "parquet":
            return None
        if self._format != "text" and is_binary(file.head):
            return "is binary or UTF-16, not UTF-8 text", "Save it as UTF-8, or unpack it if it is an archive."
        if kind != "text":
            return None
        if self._format is None and (column := self._wanted.text or self._wanted.group):
            return f"is plain text, and has no column {column!r}", "Name no column, or give the format."
        if not self._lines and (fault := utf8_fault(file.head)):
            return fault, "Save it as UTF-8, or read it by lines to leave such lines out."
        return None

    def _read(self, file: OpenFile, kind: str, block_bytes: int) -> Iterator[Block]:
        group = file.name if self._by_file else ""
        if kind == "text" and not self._lines:
            return whole_text(file, group, block_bytes)
        blocks = in_blocks(file.name, self._rows(file, kind), block_bytes)
        return (block._replace(groups=[group] * len(block.texts)) for block in blocks) if group else blocks

    def _rows(self, file: OpenFile, kind: str) -> Iterator[Row]:
        if kind == "text":
            return line_rows(file, self.malformed)
        if kind == "parquet":
            from mergescope.corpus.parquet import parquet_rows

            return parquet_rows(file, self._wanted, self.malformed)
        return (csv_rows if kind == "csv" else json_rows)(file, self._wanted, self.malformed)


class Documents(Corpus):
    """Texts that come from Python, each one a document. A generator is read as it goes."""

    def __init__(self, texts: Iterable[str | bytes]) -> None:
        super().__init__([])
        self._texts, self.size = [texts] if isinstance(texts, str | bytes) else texts, None

    def blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        self.position, self.malformed, block = 0, Malformed(), None
        for block in in_blocks("documents", self._numbered(), block_bytes):
            self.position += sum(map(len, block.texts))
            yield block
        if block is None:
            raise MergescopeError("There are no documents that can be read. Give some, as str or bytes.")

    def _numbered(self) -> Iterator[Row]:
        for number, text in enumerate(self._texts, 1):
            try:
                yield number, text if isinstance(text, bytes) else str.encode(text), ""
            except (TypeError, UnicodeEncodeError):
                self.malformed.add("documents", number, HALF_SURROGATE if isinstance(text, str) else "is not text")
