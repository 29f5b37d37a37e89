"""Structs: named groups of arrays and numbers that kernels receive as one pointer.

A named tuple of arrays costs a microsecond an array to pass in, which is more than encoding a short text takes.

Python owns all the memory, and a kernel that needs more asks for it with `reserve`. Whenever a kernel calls Python,
that call may raise: there may be no memory, or a signal may have arrived. The kernel then stops at once and its caller
gets the exception. The structs that it was writing to are left half done, so the caller must drop them.
"""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, Self, get_args, get_origin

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

from mergescope.kernels.runtime.rows import Rows
from mergescope.kernels.runtime.spans import I64, Bytes, Floats, Ints, Longs, Shorts, SpanType, tagged
from mergescope.kernels.runtime.threads import on_another_thread

# A struct is an array of 64-bit slots. The first holds the address of its Python object, and the fields follow.
_OWNER_SLOT = 0
_FIRST_FIELD_SLOT = 1
_ITEM_TYPES = {Bytes: np.uint8, Shorts: np.uint16, Ints: np.int32, Longs: np.int64, Floats: np.float64}
_MAX_ITEMS = 2**31 - 1  # Positions are stored as int32.
_FIRST_SIZE = 1024


class StructType(types.Type):
    """Numba's type for a pointer to the slots of one class of struct."""

    def __init__(self, struct: type["Struct"]) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")


register_model(StructType)(models.OpaqueModel)


class _Field:
    """Keeps a Python attribute and its slots in step."""

    slot_count = 1

    def __init__(self, name: str, slot: int, numba_type: Any) -> None:
        self.name = name
        self.slot = slot
        self.type = numba_type


class _NumberField(_Field):
    def __get__(self, struct: "Struct", _: type) -> int:
        return struct._slots[self.slot]

    def __set__(self, struct: "Struct", value: int) -> None:
        struct._slots[self.slot] = int(value)


class _StructField(_Field):
    """Kernels may swap two of these, so the struct is found by the address in the slot."""

    def __get__(self, struct: "Struct", _: type) -> "Struct":
        return struct._children[struct._slots[self.slot]]

    def __set__(self, struct: "Struct", child: "Struct") -> None:
        previous = struct._slots[self.slot]
        struct._children[child.address] = child
        struct._slots[self.slot] = child.address
        if previous not in struct._slots:
            struct._children.pop(previous, None)


class _ArrayField(_Field):
    """Its slots are an address and a length. It has no `__get__`, so the array is read as a plain attribute."""

    slot_count = 2

    def __init__(self, name: str, slot: int, annotation: Any) -> None:
        if get_origin(annotation) is Rows:
            (row,) = get_args(annotation)
            self.empty = np.empty(0, row.dtype)
            super().__init__(name, slot, row.rows_type)
        else:
            self.empty = np.empty(0, _ITEM_TYPES[annotation])
            super().__init__(name, slot, SpanType(numba.from_dtype(self.empty.dtype)))

    def __set__(self, struct: "Struct", value: Any) -> None:
        array = np.ascontiguousarray(value, self.empty.dtype)
        # No call comes between these two stores, so no signal handler can run while they disagree.
        struct._slots[self.slot : self.slot + 2] = [array.ctypes.data, array.size]
        struct.__dict__[self.name] = array


def _field(name: str, slot: int, annotation: Any) -> _Field:
    if annotation in (int, bool):
        return _NumberField(name, slot, types.int64)
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return _StructField(name, slot, annotation._numba_type_)
    return _ArrayField(name, slot, annotation)


class Struct:
    """Subclass it with annotated fields: `int`, `bool`, an array type, `Rows`, or another struct. All start empty."""

    _numba_type_: ClassVar[StructType]
    _fields: ClassVar[dict[str, _Field]] = {}
    _empty_arrays: ClassVar[dict[str, Any]]
    _slot_count: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls._numba_type_ = StructType(cls)
        cls._fields = {}
        cls._empty_arrays = {}
        cls._slot_count = _FIRST_FIELD_SLOT
        for name, annotation in cls.__annotations__.items():
            field = _field(name, cls._slot_count, annotation)
            cls._fields[name] = field
            cls._slot_count += field.slot_count
            setattr(cls, name, field)
            if isinstance(field, _ArrayField):
                cls._empty_arrays[name] = field.empty

    def __init__(self, **values: Any) -> None:
        self._slots = (ctypes.c_int64 * self._slot_count)()
        self._slots[_OWNER_SLOT] = id(self)
        self.address = ctypes.addressof(self._slots)
        self._children: dict[int, Struct] = {}  # Keeps alive the structs that the slots point to, by address.
        self.__dict__.update(self._empty_arrays)
        for name, value in values.items():
            if name not in self._fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            setattr(self, name, value)

    def __reduce__(self) -> Any:
        raise TypeError("a struct holds addresses, so it cannot be copied")

    def replaced(self, **values: Any) -> Self:
        """A new struct that shares the other fields."""
        kept = {name: getattr(self, name) for name, field in self._fields.items() if self._slots[field.slot]}
        return type(self)(**kept | values)

    def keep_alive(self, structs: Iterable["Struct"]) -> None:
        """Hold on to structs whose addresses this one stores in an array."""
        self._children.update((struct.address, struct) for struct in structs)

    def held_bytes(self) -> int:
        """The size of its arrays, and of those in its structs."""
        own = sum([getattr(self, name).nbytes for name in self._empty_arrays])
        return own + sum([child.held_bytes() for child in self._children.values()])

    def run_python(self, argument: Any) -> None:
        """Called by `run_python` in a kernel. A subclass that is used that way overrides it."""
        raise NotImplementedError

    def _grow(self, name: str, count: int) -> None:
        """Called by `reserve` in a kernel."""
        if count > _MAX_ITEMS:
            raise MemoryError
        old = getattr(self, name)
        new = np.empty(min(max(count, 2 * len(old), _FIRST_SIZE), _MAX_ITEMS), old.dtype)
        new[: len(old)] = old
        setattr(self, name, new)

    def _handle_signals(self) -> None:
        """Called by `handle_signals` in a kernel. Python runs the pending handlers on entering any function."""


Struct._numba_type_ = StructType(Struct)


def compiled(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's entry point for these struct classes and Numba types. It skips dispatch, and checks no types."""
    return kernel.compile(tuple(getattr(argument, "_numba_type_", argument) for argument in arguments))


@cache
def address_of(kernel: Any) -> int:
    """For `call`: the address of a kernel, compiled for the structs and integers that its annotations name."""
    annotations = [annotation for name, annotation in kernel.py_func.__annotations__.items() if name != "return"]
    signature = tuple(getattr(annotation, "_numba_type_", types.int64) for annotation in annotations)
    kernel.compile(signature)
    result = kernel.overloads[signature]
    # As with compiling, a signal on the main thread could leave LLVM's lock held.
    return int(on_another_thread(result.library.get_pointer_to_function, result.fndesc.llvm_func_name))


# How kernels read and write fields.


def _slot(builder: Any, struct: Any, slot: int, llvm_type: Any = I64) -> Any:
    slots = builder.bitcast(struct, I64.as_pointer())
    return builder.bitcast(builder.gep(slots, [I64(slot)]), llvm_type.as_pointer())


def _field_pointer(context: Any, builder: Any, struct: Any, field: _Field) -> Any:
    return _slot(builder, struct, field.slot, context.get_value_type(field.type))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        field = struct.struct._fields.get(name)
        return field.type if field else None


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    field = struct_type.struct._fields[name]
    return tagged(builder, builder.load(_field_pointer(context, builder, struct, field)), name)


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


# How kernels call Python, and each other.


def _owner(builder: Any, struct: Any) -> Any:
    return builder.load(_slot(builder, struct, _OWNER_SLOT, cgutils.voidptr_t))


def _call_method(context: Any, builder: Any, struct: Any, method: str, formats: str = "", *arguments: Any) -> None:
    """Call a method of a struct's Python object. If it raises, the kernel returns with that exception set.

    This goes through Python's C API, which reports every failure. A ctypes callback does not: it swallows an exception
    that a signal handler raises as the callback is entered. `formats` describes the arguments, as for Py_BuildValue.
    """
    pointer = cgutils.voidptr_t

    def call_api(name: str, result: Any, fixed: list[Any], variable: tuple[Any, ...] | None = None) -> Any:
        function_type = ir.FunctionType(result, [value.type for value in fixed], var_arg=variable is not None)
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [*fixed, *(variable or ())])

    def text(value: str) -> Any:
        return builder.bitcast(context.insert_const_string(builder.module, value), pointer)

    gil = call_api("PyGILState_Ensure", cgutils.int32_t, [])
    result = call_api("PyObject_CallMethod", pointer, [_owner(builder, struct), text(method), text(formats)], arguments)
    call_api("Py_DecRef", ir.VoidType(), [result])  # It accepts NULL.
    call_api("PyGILState_Release", ir.VoidType(), [gil])
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)


@intrinsic(prefer_literal=True)
def reserve(_: Any, struct: Any, name: Any, count: Any) -> Any:
    """The named array, grown to at least `count` items. Spans that were read from that field before are then stale."""
    if not isinstance(name, types.StringLiteral):
        return None
    field = struct.struct._fields[name.literal_value]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slots, _, wanted = args
        size = tagged(builder, builder.load(_slot(builder, slots, field.slot + 1)), field.name)
        with builder.if_then(builder.icmp_signed("<", size, wanted), likely=False):
            field_name = context.insert_const_string(builder.module, field.name)
            _call_method(context, builder, slots, "_grow", "sL", field_name, wanted)
        return tagged(builder, builder.load(_field_pointer(context, builder, slots, field)), field.name)

    return field.type(struct, name, types.int64), generate


@intrinsic
def run_python(_: Any, struct: Any, argument: Any) -> Any:
    """Take the GIL and call the struct's `run_python` with another struct."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _call_method(context, builder, args[0], "run_python", "O", _owner(builder, args[1]))
        return context.get_dummy_value()

    return types.none(struct, argument), generate


@intrinsic
def handle_signals(_: Any, struct: Any) -> Any:
    """Take the GIL, so that Ctrl-C can stop a long kernel. Any struct will do."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _call_method(context, builder, args[0], "_handle_signals")
        return context.get_dummy_value()

    return types.none(struct), generate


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
