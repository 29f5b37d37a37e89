"""Machine operations on spans, as portable LLVM IR. Indices count a span's own items; words are little-endian."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mergescope.kernels.runtime.spans import I64, SpanType, item_pointer, tagged

I32 = ir.IntType(32)
MASK_WIDTH = 64
# Eight bytes for each value of a byte: the positions of its bits that are set, and then zeros.
_BIT_PLACES = b"".join(bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256))


class _Code:
    """Helpers with which an operation writes its LLVM instructions."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context = context
        self.builder = builder

    def item_bytes(self, span: Any) -> int:
        return int(self.context.get_abi_sizeof(span.type.elements[0].pointee))

    def pointer(self, span: Any, index: Any, llvm_type: Any) -> Any:
        count = max(self.context.get_abi_sizeof(llvm_type) // self.item_bytes(span), 1)
        return self.builder.bitcast(
            item_pointer(self.context, self.builder, span, index, count), llvm_type.as_pointer()
        )

    def raw(self, span: Any, index: Any, size: Any) -> Any:
        width = self.item_bytes(span)
        count = self.builder.udiv(self.builder.add(size, I64(width - 1)), I64(width))
        return self.builder.bitcast(item_pointer(self.context, self.builder, span, index, count), cgutils.voidptr_t)

    def vector(self, span: Any, index: Any, lanes: int) -> Any:
        return self.builder.load(
            self.pointer(span, index, ir.VectorType(span.type.elements[0].pointee, lanes)), align=1
        )

    def mask(self, comparison: str, span: Any, index: Any, value: Any) -> Any:
        items = self.vector(span, index, MASK_WIDTH)
        repeated = self.repeated(self.builder.trunc(value, items.type.element), MASK_WIDTH)
        return self.builder.bitcast(self.builder.icmp_unsigned(comparison, items, repeated), I64)

    def repeated(self, value: Any, lanes: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))

    def call(self, name: str, result: Any, *args: Any) -> Any:
        function_type = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, function_type, name), args)


def _operation(write: Callable[..., Any]) -> Any:
    """An intrinsic over spans and int64s that gives an int64, or 0 if `write` returns nothing."""

    def typed(_: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = [
                value if isinstance(kind, SpanType) else context.cast(builder, value, kind, types.int64)
                for value, kind in zip(cgutils.unpack_tuple(builder, args[0]), arguments, strict=True)
            ]
            return write(_Code(context, builder), *values) or I64(0)

        return types.int64(types.StarArgTuple.from_types(arguments)), generate

    typed.__name__, typed.__doc__ = write.__name__, write.__doc__
    return intrinsic(typed)


@_operation
def load_word(code: _Code, span: Any, index: Any) -> Any:
    """Eight bytes, aligned or not."""
    return code.builder.load(code.pointer(span, index, I64), align=1)


@_operation
def store_word(code: _Code, span: Any, index: Any, word: Any) -> None:
    tagged(code.builder, code.builder.store(word, code.pointer(span, index, I64), align=1), "item")


@_operation
def copy_bytes(code: _Code, target: Any, to: Any, source: Any, start: Any, size: Any) -> None:
    cgutils.raw_memcpy(code.builder, code.raw(target, to, size), code.raw(source, start, size), size, 1)


@_operation
def move_bytes(code: _Code, span: Any, to: Any, start: Any, size: Any) -> None:
    """A copy within one span, which may overlap."""
    cgutils.raw_memmove(code.builder, code.raw(span, to, size), code.raw(span, start, size), size, 1)


@_operation
def same_bytes(code: _Code, a: Any, a_start: Any, b: Any, b_start: Any, size: Any) -> Any:
    order = code.call("memcmp", I32, code.raw(a, a_start, size), code.raw(b, b_start, size), size)
    return code.builder.zext(code.builder.icmp_signed("==", order, I32(0)), I64)


@_operation
def widen(code: _Code, ints: Any, to: Any, text: Any, start: Any) -> None:
    """Copy 64 bytes into 32-bit items."""
    wide = code.builder.zext(code.vector(text, start, MASK_WIDTH), ir.VectorType(I32, MASK_WIDTH))
    code.builder.store(wide, code.pointer(ints, to, wide.type), align=1)


@_operation
def mask_equal(code: _Code, span: Any, index: Any, value: Any) -> Any:
    """One bit for each of 64 items, set if it equals the value."""
    return code.mask("==", span, index, value)


@_operation
def mask_at_least(code: _Code, span: Any, index: Any, value: Any) -> Any:
    """One bit for each of 64 items, set if it is at least the value."""
    return code.mask(">=", span, index, value)


@_operation
def store_bit_places(code: _Code, ints: Any, to: Any, byte: Any, offset: Any) -> None:
    """Store `offset` plus the position of each bit that is set in a byte. Eight items are written in any case."""
    builder = code.builder
    table = code.context.insert_unique_const(builder.module, "bit_places", cgutils.make_bytearray(_BIT_PLACES))
    row = builder.gep(builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer()), [byte])
    places = builder.zext(builder.load(row, align=1), ir.VectorType(I32, 8))
    moved = builder.add(places, code.repeated(builder.trunc(offset, I32), 8))
    tagged(builder, builder.store(moved, code.pointer(ints, to, moved.type), align=1), "item")


@_operation
def least_of_32(code: _Code, ints: Any, index: Any) -> Any:
    return code.builder.sext(code.call("llvm.vector.reduce.smin.v32i32", I32, code.vector(ints, index, 32)), I64)


@_operation
def find_among_8(code: _Code, longs: Any, index: Any, wanted: Any, ignored_bits: Any) -> Any:
    """The one word of eight that equals `wanted` but for some bits, or 0."""
    builder = code.builder
    words = code.vector(longs, index, 8)
    masked = builder.or_(words, code.repeated(ignored_bits, 8))
    target = builder.or_(wanted, ignored_bits)
    equal = builder.icmp_unsigned("==", masked, code.repeated(target, 8))
    matches = builder.zext(builder.bitcast(equal, ir.IntType(8)), I64)
    place = builder.and_(builder.cttz(matches, cgutils.false_bit), I64(7))
    word = builder.load(code.pointer(longs, builder.add(index, place), I64))
    # A mask and not a choice, which LLVM would turn into a branch around the load.
    any_match = builder.ashr(builder.neg(matches), I64(63))
    return builder.and_(word, any_match)


@_operation
def rarely(code: _Code, condition: Any) -> Any:
    """The condition, marked as seldom true."""
    return code.call("llvm.expect.i64", I64, condition, I64(0))


@_operation
def lowest_bit(code: _Code, word: Any) -> Any:
    """The position of the lowest bit that is set, or 64 if none is."""
    return code.builder.cttz(word, cgutils.false_bit)


@_operation
def count_bits(code: _Code, word: Any) -> Any:
    return code.builder.ctpop(word)


@_operation
def shift_down(code: _Code, word: Any, bits: Any) -> Any:
    """`>>` that fills with zeros."""
    return code.builder.lshr(word, bits)


@_operation
def times(code: _Code, a: Any, b: Any) -> Any:
    """`*` that is allowed to overflow."""
    return code.builder.mul(a, b)


@_operation
def choose(code: _Code, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` for a condition that cannot be predicted."""
    choice = code.builder.select(code.builder.icmp_signed("!=", condition, I64(0)), a, b)
    choice.set_metadata("unpredictable", code.builder.module.add_metadata([]))
    return choice


@_operation
def prefetch(code: _Code, span: Any, index: Any) -> None:
    """Start fetching an item into the CPU's cache. Nothing is read, so the index may be out of bounds."""
    address = code.builder.bitcast(code.builder.gep(code.builder.extract_value(span, 0), [index]), cgutils.voidptr_t)
    code.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))


@_operation
def load_acquire(code: _Code, ints: Any, index: Any) -> Any:
    """Read an item. All that its writer stored before `store_release` can then be read too."""
    return code.builder.sext(code.builder.load_atomic(code.pointer(ints, index, I32), "acquire", 4), I64)


@_operation
def store_release(code: _Code, ints: Any, index: Any, value: Any) -> None:
    code.builder.store_atomic(code.builder.trunc(value, I32), code.pointer(ints, index, I32), "release", 4)


@_operation
def fetch_and_add(code: _Code, longs: Any, index: Any, amount: Any) -> Any:
    """Add to an item in one atomic step. Gives its old value."""
    return code.builder.atomic_rmw("add", code.pointer(longs, index, I64), amount, "monotonic")
