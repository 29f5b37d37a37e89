"""Tells a corpus file's format, and refuses by name what only looks like text."""

import re

from mergescope.corpus.blocks import UnreadableFile
from mergescope.corpus.columns import ColumnChoice
from mergescope.corpus.delimited import find_header
from mergescope.corpus.files import OpenFile
from mergescope.corpus.jsonl import looks_like_json
from mergescope.corpus.text import starts_as_utf8

FORMATS = {"text": "text", "jsonl": "JSON Lines", "csv": "CSV", "parquet": "Parquet"}

_FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}
_BINARY_SUFFIXES = {".parquet", ".arrow", ".zip", ".tar", ".tgz", ".xlsx"}
_MARKUP_SUFFIXES = {".html", ".htm", ".xhtml", ".xml", ".php", ".vue", ".svelte", ".erb", ".j2", ".jinja", ".md"}
_WEB_PAGE = re.compile(rb"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html\b|head>|error>)", re.I | re.S)
_ERROR_TITLE = re.compile(rb"<(title|h1)>\s*(error\s*)?[45]\d\d\b", re.I)
_JUDGED_BYTES = 8000


def format_of(file: OpenFile, choice: ColumnChoice, given: str | None) -> str:
    """One of `FORMATS`. `given` is the format that the user asked for, if any."""
    if given in (None, "parquet") and file.head.startswith(b"PAR1\x15"):
        return "parquet"
    _refuse_stand_ins(file, given)
    if given != "parquet":
        _refuse_binary(file, given)
    return given or _text_format(file, choice)


def _text_format(file: OpenFile, choice: ColumnChoice) -> str:
    """Content decides where it can. Any text could be CSV, so that takes the extension or a column's name."""
    if looks_like_json(file, choice):
        return "jsonl"
    if file.suffix in _FORMAT_OF_SUFFIX:
        return _FORMAT_OF_SUFFIX[file.suffix]
    if choice.texts and choice.names_text(find_header(file, choice).names):
        return "csv"
    if file.suffix in _BINARY_SUFFIXES:
        start = file.head[:40].decode(errors="replace")
        reason = f"is not the {file.suffix} file that its name says, but text that starts {start!r}"
        raise UnreadableFile(file.name, reason, "Fetch it again, or give the format.")
    return "text"


def _refuse_stand_ins(file: OpenFile, given: str | None) -> None:
    """Refuses what a failed download leaves in the place of the data."""
    if file.head.startswith(b"version https://git-lfs.github.com/spec/"):
        raise UnreadableFile(file.name, "is a Git LFS pointer, not the data", "Run `git lfs pull` to fetch the data.")
    start = file.head[:_JUDGED_BYTES]
    if given == "text" or not _WEB_PAGE.match(start):
        return
    if file.suffix not in _MARKUP_SUFFIXES or _ERROR_TITLE.search(start):
        advice = "Fetch the data again or, to count the page's HTML, give the format 'text'."
        raise UnreadableFile(file.name, "is an HTML or XML page, such as a failed download leaves", advice)


def _refuse_binary(file: OpenFile, given: str | None) -> None:
    if given == "text":
        return
    if file.head.startswith(b"%PDF-"):
        raise UnreadableFile(file.name, "is a PDF", "Save its text as UTF-8.")
    if file.head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        raise UnreadableFile(file.name, "is an Arrow file", "Save it as Parquet or JSON Lines.")
    # Text may hold a stray NUL. UTF-16 and binary files hold many, or hold them among bytes that are not UTF-8.
    start = file.head[:_JUDGED_BYTES]
    zeros = start.count(0)
    if zeros * 4 > len(start) or (zeros and not starts_as_utf8(start)):
        raise UnreadableFile(file.name, "is binary or UTF-16, not UTF-8 text", "Save it as UTF-8.")
