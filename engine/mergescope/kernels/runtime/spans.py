"""Spans: arrays as kernels see them, a pointer and a length.

Unlike Numba's arrays they have no reference count and no negative indices, and every integer loads as int64, so that
mixed arithmetic never turns into floats. With NUMBA_BOUNDSCHECK=1 every access is checked.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Shorts = NDArray[np.uint16]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]

I64 = ir.IntType(64)


def aligned_zeros(count: int) -> Longs:
    """Zeros that start on a cache line. A large array starts on a huge page, to save page faults and TLB misses."""
    boundary = 1 << 18 if count >= 1 << 17 else 8
    room = np.zeros(count + 2 * boundary, np.int64)
    first = -room.ctypes.data // 8 % boundary
    return room[first : first + count]


class SpanType(types.Type):
    """Numba's type for a span. `dtype` is what it stores, and `item` is what indexing it gives."""

    def __init__(self, dtype: Any, item: Any = None) -> None:
        self.dtype = dtype
        self.item = item or (types.int64 if isinstance(dtype, types.Integer) else dtype)
        super().__init__(f"Span[{item or dtype}]")


@register_model(SpanType)
class SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.dtype)), ("size", types.int64)])


def item_pointer(context: Any, builder: Any, span: Any, index: Any, count: Any = 1) -> Any:
    """The address of `count` items. Every read and write of a span goes through here."""
    if config.BOUNDSCHECK:
        size = builder.extract_value(span, 1)
        count = I64(count) if isinstance(count, int) else count
        starts_outside = builder.icmp_unsigned(">", index, size)
        ends_outside = builder.icmp_unsigned(">", count, builder.sub(size, index))
        with builder.if_then(builder.or_(starts_outside, ends_outside)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


def tagged(builder: Any, access: Any, kind: str) -> Any:
    """Tell LLVM that a load or store touches only one kind of memory, so that fields stay in registers."""
    node = builder.module.add_metadata
    kind_node = node([kind, node(["mergescope"]), I64(0)])
    access.set_metadata("tbaa", node([kind_node, kind_node, I64(0)]))
    return access


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return args[0].item(args[0], types.int64) if isinstance(args[0], SpanType) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return types.none(args[0], types.int64, args[0].item) if isinstance(args[0], SpanType) else None


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return types.int64(*args) if isinstance(args[0], SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.int64)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span = signature.args[0]
    item = tagged(builder, builder.load(item_pointer(context, builder, *args)), "item")
    return context.cast(builder, item, span.dtype, span.item)


@lower_builtin(operator.setitem, SpanType, types.int64, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span = signature.args[0]
    item = context.cast(builder, args[2], span.item, span.dtype)
    tagged(builder, builder.store(item, item_pointer(context, builder, *args[:2])), "item")
    return context.get_dummy_value()


@lower_builtin(len, SpanType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@unbox(SpanType)
def _from_bytes(span: SpanType, value: Any, c: Any) -> NativeValue:
    """A kernel that declares a span of bytes takes a `bytes` object, at far less cost than an array."""
    data = cgutils.alloca_once(c.builder, cgutils.voidptr_t)
    size = cgutils.alloca_once(c.builder, I64)
    worked = c.pyapi.bytes_as_string_and_size(value, data, size)
    packed = cgutils.pack_struct(c.builder, [c.builder.load(data), c.builder.load(size)])
    return NativeValue(packed, is_error=c.builder.not_(worked))


@intrinsic
def span_of(_: Any, array: Any) -> Any:
    """The span of a contiguous array that Python passed in."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        return cgutils.pack_struct(builder, [fields.data, fields.nitems])

    return (SpanType(array.dtype)(array), generate) if array.layout == "C" else None


@intrinsic(prefer_literal=True)
def local_span(_: Any, size: Any) -> Any:
    """A few integers on the stack, which LLVM can keep in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_struct(builder, [cgutils.alloca_once(builder, I64, size.literal_value), args[0]])

    return SpanType(types.int64)(size), generate


@intrinsic
def after(_: Any, span: Any, count: Any) -> Any:
    """A span without its first `count` items."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.sub(builder.extract_value(args[0], 1), args[1])
        return cgutils.pack_struct(builder, [item_pointer(context, builder, args[0], args[1], count=0), size])

    return span(span, types.int64), generate
