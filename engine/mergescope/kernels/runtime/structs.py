"""Structs: named groups of arrays and numbers that kernels receive as one pointer.

A named tuple of arrays costs a microsecond an array to pass in, which is more than encoding a short text takes.
Python owns all the memory. A kernel that needs more asks for it with `reserve`.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from mergescope.kernels.runtime.spans import I64, Bytes, Floats, Ints, Longs, Shorts, SpanType, tagged

# A struct's slots begin with its Python object and the address of `_answer`.
_OWNER, _CALLBACK, _FIRST_FIELD = range(3)
_RUN_PYTHON = -1
_ITEM_TYPES = {Bytes: np.uint8, Shorts: np.uint16, Ints: np.int32, Longs: np.int64, Floats: np.float64}
_MAX_ITEMS = 2**31 - 1  # Positions are stored as int32.


class StructType(types.Type):
    def __init__(self, struct: type["Struct"]) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")


register_model(StructType)(models.OpaqueModel)


class _Field:
    """Keeps a Python attribute and its slots in step. An array takes two slots: address and length."""

    def __init__(self, name: str, slot: int, annotation: Any) -> None:
        self.name, self.slot, self.dtype = name, slot, None
        if annotation in (int, bool):
            self.type = types.int64
        elif isinstance(annotation, type) and issubclass(annotation, Struct):
            self.type = annotation._numba_type_
        else:
            self.dtype = np.dtype(_ITEM_TYPES[annotation])
            self.type = SpanType(numba.from_dtype(self.dtype))

    def __get__(self, struct: "Struct", _: type) -> Any:
        if self.dtype is not None:
            return struct._held[self.name]
        value = struct._slots[self.slot]
        # Kernels swap struct fields, so those are found by address.
        return struct._held[value] if isinstance(self.type, StructType) else value

    def __set__(self, struct: "Struct", value: Any) -> None:
        if self.dtype is not None:
            array = struct._held[self.name] = np.ascontiguousarray(value, self.dtype)
            struct._slots[self.slot : self.slot + 2] = [array.__array_interface__["data"][0], array.size]
        elif isinstance(self.type, StructType):
            struct._held.pop(struct._slots[self.slot], None)
            struct._held[value.address] = value
            struct._slots[self.slot] = value.address
        else:
            struct._slots[self.slot] = int(value)


class Struct:
    """Subclass it with annotated fields: `int`, `bool`, an array type, or another struct. All start empty."""

    _numba_type_: ClassVar[StructType]
    _fields: ClassVar[dict[str, _Field]] = {}
    _size: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls._numba_type_, cls._fields, cls._size = StructType(cls), {}, _FIRST_FIELD
        for name, annotation in cls.__annotations__.items():
            field = cls._fields[name] = _Field(name, cls._size, annotation)
            cls._size += 1 if field.dtype is None else 2
            setattr(cls, name, field)

    def __init__(self, **values: Any) -> None:
        self._slots = (ctypes.c_int64 * self._size)(id(self), _ANSWER_ADDRESS)
        self._held: dict[str | int, Any] = {
            name: np.empty(0, field.dtype) for name, field in self._fields.items() if field.dtype is not None
        }
        self.address = ctypes.addressof(self._slots)
        for name, value in values.items():
            self._fields[name].__set__(self, value)

    def __reduce__(self) -> Any:
        raise TypeError("a struct holds addresses, so it cannot be copied")

    def replaced(self, **values: Any) -> Self:
        """A new struct that shares the other fields."""
        is_set = (name for name, field in self._fields.items() if self._slots[field.slot])
        return type(self)(**{name: getattr(self, name) for name in is_set} | values)

    def held_bytes(self) -> int:
        return sum(held.held_bytes() if isinstance(held, Struct) else held.nbytes for held in self._held.values())

    def run_python(self, argument: Any) -> None:
        """What `run_python` in a kernel does."""
        raise NotImplementedError

    def _grow(self, slot: int, count: int) -> None:
        field = next(field for field in self._fields.values() if field.slot == slot)
        old = self._held[field.name]
        if count > _MAX_ITEMS:
            raise MemoryError
        new = np.empty(min(max(count, 2 * len(old), 1024), _MAX_ITEMS), field.dtype)
        new[: len(old)] = old
        field.__set__(self, new)


Struct._numba_type_ = StructType(Struct)


class Interrupted(Exception):
    """Python raised while a kernel waited for it. `interruption` has the cause."""


_this_thread = threading.local()


def interruption() -> BaseException:
    return vars(_this_thread).pop("interruption")


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_int64, ctypes.c_int64)
def _answer(struct: Struct, request: int, argument: int) -> int:
    try:
        if request == _RUN_PYTHON:
            struct.run_python(ctypes.cast(argument, ctypes.py_object).value)
        else:
            struct._grow(request, argument)
    except BaseException as error:  # ctypes would print and swallow it.
        _this_thread.interruption = error
        return 0
    return 1


_ANSWER_ADDRESS = cast(int, ctypes.cast(_answer, ctypes.c_void_p).value)


def compiled(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's entry point for these struct classes and Numba types. It skips dispatch, and checks no types."""
    return kernel.compile(tuple(getattr(argument, "_numba_type_", argument) for argument in arguments))


def address_of(kernel: Any) -> int:
    """For `call`: the address of a kernel, compiled for the structs and integers that its annotations name."""
    annotations = [annotation for name, annotation in kernel.py_func.__annotations__.items() if name != "return"]
    signature = tuple(getattr(annotation, "_numba_type_", types.int64) for annotation in annotations)
    if signature not in kernel.overloads:
        kernel.compile(signature)
    result = kernel.overloads[signature]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def _slot(builder: Any, struct: Any, slot: int, llvm_type: Any = I64) -> Any:
    return builder.bitcast(builder.gep(builder.bitcast(struct, I64.as_pointer()), [I64(slot)]), llvm_type.as_pointer())


def _field_pointer(context: Any, builder: Any, struct: Any, field: _Field) -> Any:
    return _slot(builder, struct, field.slot, context.get_value_type(field.type))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        field = struct.struct._fields.get(name)
        return field and field.type


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    return tagged(
        builder, builder.load(_field_pointer(context, builder, struct, struct_type.struct._fields[name])), name
    )


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    field = signature.args[0].struct._fields[name]
    value = context.cast(builder, args[1], signature.args[1], field.type)
    tagged(builder, builder.store(value, _field_pointer(context, builder, args[0], field)), name)


@unbox(StructType)
def _from_object(struct_type: StructType, struct: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(struct, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


def _ask_python(context: Any, builder: Any, struct: Any, request: int, argument: Any) -> None:
    callback = builder.load(_slot(builder, struct, _CALLBACK, ir.FunctionType(I64, [I64] * 3).as_pointer()))
    worked = builder.call(callback, [builder.load(_slot(builder, struct, _OWNER)), I64(request), argument])
    with cgutils.if_zero(builder, worked):
        context.call_conv.return_user_exc(builder, Interrupted, ())


@intrinsic(prefer_literal=True)
def reserve(_: Any, struct: Any, name: Any, count: Any) -> Any:
    """The named array, grown to at least `count` items. Spans that were read from that field before are then stale."""
    if not isinstance(name, types.StringLiteral):
        return None
    field = struct.struct._fields[name.literal_value]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = tagged(builder, builder.load(_slot(builder, args[0], field.slot + 1)), field.name)
        with builder.if_then(builder.icmp_signed("<", size, args[2]), likely=False):
            _ask_python(context, builder, args[0], field.slot, args[2])
        return tagged(builder, builder.load(_field_pointer(context, builder, args[0], field)), field.name)

    return field.type(struct, name, types.int64), generate


@intrinsic
def run_python(_: Any, struct: Any, argument: Any) -> Any:
    """Take the GIL and call the struct's `run_python` with another struct."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _ask_python(context, builder, args[0], _RUN_PYTHON, builder.load(_slot(builder, args[1], _OWNER)))
        return context.get_dummy_value()

    return types.none(struct, argument), generate


@intrinsic
def call(_: Any, address: Any, *arguments: Any) -> Any:
    """Call a kernel that returns nothing, by its `address_of`. Only the kernels that a tokenizer uses are compiled."""
    packed = types.StarArgTuple.from_types([types.unliteral(argument) for argument in arguments])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(args[0], convention.get_function_type(types.none, packed.types).as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, function, types.none, packed.types, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, packed), generate


@intrinsic
def struct_at(_: Any, like: Any, address: Any) -> Any:
    """The struct at an address, of the same class as `like`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], args[0].type)

    return like(like, types.int64), generate
