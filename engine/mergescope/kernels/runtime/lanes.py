"""Lanes: sixteen 32-bit integers that a kernel works on at once, as NumPy would on a small array.

    ids = load_lanes(work.ids, 0)
    store_lanes(work.ids, 0, where(ids < 5, ids << 1, 0))

A plain integer stands for the same value in every lane. A comparison gives -1 where it holds, and 0 elsewhere.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import NDArray

from mergescope.kernels.runtime.spans import I64, item_pointer, tagged

Lanes: TypeAlias = NDArray[np.int32]
LANES = 16

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(_I32, LANES)


class _LanesType(types.Type):
    """Numba's type for them."""


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _VECTOR)


_LANES_TYPE = _LanesType("Lanes")


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), builder.trunc(value, _I32), _I32(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _operand_type(kind: Any) -> Any:
    return kind if kind == _LANES_TYPE else types.int64


def _define_operator(function: Any, write: Callable[[Any, Any, Any], Any]) -> None:
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            return _LANES_TYPE(*map(_operand_type, args)) if _LANES_TYPE in args else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return write(builder, _as_vector(builder, args[0]), _as_vector(builder, args[1]))

    infer_global(function)(Typing)
    for operands in ((_LanesType, _LanesType), (_LanesType, types.int64), (types.int64, _LanesType)):
        lower_builtin(function, *operands)(generate)


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.sext(builder.icmp_signed(symbol, a, b), _VECTOR)


_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.lshift, ir.IRBuilder.shl)
_define_operator(operator.rshift, ir.IRBuilder.ashr)
_define_operator(operator.eq, _comparison("=="))
_define_operator(operator.lt, _comparison("<"))


def _is_set(builder: Any, condition: Any) -> Any:
    return builder.icmp_signed("!=", condition, _VECTOR(None))


def _vector_pointer(context: Any, builder: Any, ints: Any, index: Any) -> Any:
    return builder.bitcast(item_pointer(context, builder, ints, index, LANES), _VECTOR.as_pointer())


@intrinsic
def load_lanes(_: Any, ints: Any, index: Any) -> Any:
    """The items from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return tagged(builder, builder.load(_vector_pointer(context, builder, *args), align=4), "item")

    return _LANES_TYPE(ints, types.int64), generate


@intrinsic
def store_lanes(_: Any, ints: Any, index: Any, lanes: Any) -> Any:
    """Set the items from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _vector_pointer(context, builder, *args[:2])
        tagged(builder, builder.store(_as_vector(builder, args[2]), pointer, align=4), "item")
        return context.get_dummy_value()

    return types.none(ints, types.int64, _operand_type(lanes)), generate


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """In each lane, `a if condition else b`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_is_set(builder, args[0]), _as_vector(builder, args[1]), _as_vector(builder, args[2]))

    return _LANES_TYPE(condition, _operand_type(a), _operand_type(b)), generate


@intrinsic
def lane_bits(_: Any, condition: Any) -> Any:
    """One bit for each lane, set if the condition holds there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(_is_set(builder, args[0]), ir.IntType(LANES)), I64)

    return types.int64(condition), generate
