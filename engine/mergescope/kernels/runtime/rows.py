"""Rows: small records of integers with named columns, which lie end to end in one array.

    class Edit(Row):
        start: int
        end: int

A struct's field `edits: Rows[Edit]` is a structured array in Python. In a kernel, `work.edits[3]` points at a row, and
`work.edits[3].end` reads or writes one of its columns.
"""

import operator
from typing import Any, ClassVar, Protocol, TypeVar, overload

import numpy as np
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numpy.typing import NDArray

from mergescope.kernels.runtime.spans import I64, SpanModel, SpanType, item_pointer, tagged


class Row:
    """Subclass it with columns annotated `int`. They have 32 bits each, unless the class says `bits=64`."""

    dtype: ClassVar[np.dtype[np.void]]
    rows_type: ClassVar["RowsType"]

    def __init_subclass__(cls, bits: int = 32) -> None:
        columns = tuple(cls.__annotations__)
        cls.dtype = np.dtype([(column, f"int{bits}") for column in columns])
        cls.rows_type = RowsType(RowType(cls.__name__, columns, bits))


AnyRow = TypeVar("AnyRow", bound=Row, covariant=True)


class Rows(Protocol[AnyRow]):
    """The annotation for an array of rows."""

    @overload
    def __getitem__(self, index: int) -> AnyRow: ...
    @overload
    def __getitem__(self, index: slice) -> NDArray[np.void]: ...
    def __len__(self) -> int: ...


class RowType(types.Type):
    """Numba's type for a pointer to one row."""

    def __init__(self, name: str, columns: tuple[str, ...], bits: int) -> None:
        self.columns = columns
        self.cell = types.Integer.from_bitwidth(bits)
        super().__init__(name)


class RowsType(SpanType):
    """Numba's type for a span of rows."""

    def __init__(self, row: RowType) -> None:
        super().__init__(types.UniTuple(row.cell, len(row.columns)), row)


register_model(RowType)(models.OpaqueModel)
register_model(RowsType)(SpanModel)


@infer_getattr
class _Columns(AttributeTemplate):
    key = RowType

    def generic_resolve(self, row: RowType, column: str) -> Any:
        return types.int64 if column in row.columns else None


@lower_builtin(operator.getitem, RowsType, types.int64)
def _get_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(item_pointer(context, builder, *args), context.get_value_type(signature.return_type))


def _cell_pointer(context: Any, builder: Any, row_type: RowType, row: Any, column: str) -> Any:
    cells = builder.bitcast(row, context.get_value_type(row_type.cell).as_pointer())
    return builder.gep(cells, [I64(row_type.columns.index(column))], inbounds=True)


@lower_getattr_generic(RowType)
def _get_cell(context: Any, builder: Any, row_type: RowType, row: Any, column: str) -> Any:
    cell = builder.load(_cell_pointer(context, builder, row_type, row, column))
    return context.cast(builder, tagged(builder, cell, f"{row_type}.{column}"), row_type.cell, types.int64)


@lower_setattr_generic(RowType)
def _set_cell(context: Any, builder: Any, signature: Any, args: Any, column: str) -> None:
    row_type, value_type = signature.args
    row, value = args
    cell = context.cast(builder, value, value_type, row_type.cell)
    store = builder.store(cell, _cell_pointer(context, builder, row_type, row, column))
    tagged(builder, store, f"{row_type}.{column}")
