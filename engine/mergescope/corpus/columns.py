"""A table's columns, and the choice of those that hold the text and name the group."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from mergescope.corpus.blocks import UnreadableFile

BY_FILE = "file"
BY_COLUMN = "column"
NO_GROUP = "(none)"
USUAL_NAMES = ("text", "content")
MAX_DEPTH = 5  # Keys that are nested deeper are not listed as columns.

# A `RowBatch` ends at whichever of these it reaches first.
BATCH_ROWS = 2048
BATCH_BYTES = 1 << 19

_LISTED_NAMES = 30

Holds = Literal["text", "nested", "other"]  # A list holds what its items are.


class ColumnName(NamedTuple):
    """Says that a name is a column's: `group_by=ColumnName("file")` groups by that column, and not by file."""

    name: str


class Column(NamedTuple):
    """The keys that lead from a row to a value. The column `doc.text` has the keys ("doc", "text")."""

    keys: tuple[str, ...]
    holds: Holds

    @property
    def name(self) -> str:
        return ".".join(self.keys)


class RowBatch(NamedTuple):
    """Consecutive rows of a table. Reading a column of them at once is much faster than reading row by row."""

    lines: list[int]
    cells: Callable[[str], list[Any]]  # Gives each row's value for a top-level key, or None where it has none.
    rows: Callable[[], list[Any]]  # Gives the rows whole.


class RowSource(NamedTuple):
    """An open table of any format."""

    columns: list[Column]
    # Gives the rows. It takes the top-level keys that are needed, or None for all of them.
    read: Callable[[Collection[str] | None], Iterator[RowBatch]]
    columns_are_sampled: bool = False  # True for a long JSON file, where a later row may have other keys.
    may_guess_text: bool = False  # Whether a lone column of text is taken for the text, whatever its name.
    rows_are_lists: bool = False  # Each row is a list of objects, and the columns are their keys.


class ColumnChoice(NamedTuple):
    """Column names as the user gave them. Letter case and the spaces around a name do not matter."""

    texts: tuple[str, ...]  # Empty if the user named none.
    group: str | None

    @property
    def first_name(self) -> str | None:
        """A column that the user named, if there is any."""
        return self.texts[0] if self.texts else self.group

    def names_text(self, names: Collection[str]) -> bool:
        """Whether a column of text is among these names."""
        return any(find_name(name, names) is not None for name in self.texts or USUAL_NAMES)

    def text_columns(self, file: str, table: RowSource) -> list[Column]:
        """The columns that were named, or else the one that plainly holds the text."""
        if not self.texts:
            return [_default_text_column(file, table)]
        found = []
        for name in self.texts:
            column = find_column(name, table.columns)
            if column is None:
                raise _no_text_column(file, name, table.columns)
            if column not in found:
                found.append(column)
        return found

    def names_in_place_of_text(self, table: RowSource) -> list[str]:
        """The one column that was named, if it is nested; or, if none was named and none is `text`, all of them.

        A row that is a bare list of turns counts as a column `messages`.
        """
        names = [column.name for column in table.columns]
        if not self.texts and table.rows_are_lists and names and "text" not in names:
            return ["messages"]
        if not self.texts:
            return [] if self.names_text(names) else names
        column = find_column(self.texts[0], table.columns)
        return [column.name] if len(self.texts) == 1 and column and column.holds == "nested" else []

    def group_column(self, file: str, table: RowSource) -> Column | None:
        if self.group is None:
            return None
        column = find_column(self.group, table.columns)
        if column is None and table.columns_are_sampled:
            return Column(tuple(self.group.split(".")), "other")
        if column is None:
            raise no_group_column(file, self.group, table.columns)
        return column


def find_name(wanted: str, names: Collection[str]) -> str | None:
    """The name that is `wanted`, exactly or but for letter case and the spaces around it."""
    if wanted in names:
        return wanted
    plain = wanted.strip().casefold()
    return next((name for name in names if name.strip().casefold() == plain), None)


def find_column(wanted: str, columns: Sequence[Column]) -> Column | None:
    by_name = {column.name: column for column in columns}
    name = find_name(wanted, by_name)
    return None if name is None else by_name[name]


def value_at(value: Any, keys: Sequence[str]) -> Any:
    """What the keys lead to, or None. A list on the way gives a list: [{"a": 1}, {"a": 2}] at ("a",) is [1, 2]."""
    for depth, key in enumerate(keys):
        if isinstance(value, list):
            return [value_at(item, keys[depth:]) for item in value]
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def group_name(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    name = "" if value is None else str(value).strip()
    return name.encode(errors="replace").decode() or NO_GROUP


def no_group_column(file: str, name: str, columns: Sequence[Column]) -> UnreadableFile:
    return UnreadableFile(file, f"has no column {name!r} to group by", f"It has {_listed(columns)}.")


def _default_text_column(file: str, table: RowSource) -> Column:
    for name in USUAL_NAMES:
        if column := find_column(name, table.columns):
            return column
    # Nested columns are candidates too, so that an `id` is not taken for the text of a row that has `messages`.
    candidates = [column for column in table.columns if column.holds != "other"]
    if table.may_guess_text and len(candidates) == 1 and candidates[0].holds == "text":
        return candidates[0]
    raise _no_text_column(file, USUAL_NAMES[0], table.columns)


def _no_text_column(file: str, name: str, columns: Sequence[Column]) -> UnreadableFile:
    advice = f"Choose the column that holds the text: {_listed(columns)}. Or read it whole, with the format 'text'."
    return UnreadableFile(file, f"has no column called {name!r}", advice)


def _listed(columns: Iterable[Column]) -> str:
    names = [repr(column.name[:60]) for column in columns if column.holds != "nested"]
    return ", ".join(names[:_LISTED_NAMES]) or "none"
