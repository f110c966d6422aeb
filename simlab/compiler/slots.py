"""The memory layout of one attribute, and the code that loads and stores it."""

import ctypes
from array import array
from functools import cache
from typing import Any

from numba import types
from numba.extending import intrinsic

from simlab.compiler.functions import jit_function
from simlab.compiler.numba_internals import cgutils, cpu_target, llvm

WORD_BYTES = ctypes.sizeof(ctypes.c_void_p)
_NUMBER_TYPES = types.float64, types.int64, types.boolean
# Offsets of the data, shape and strides pointers in NumPy's C struct, after the object header.
_DATA_OFFSET, _SHAPE_OFFSET, _STRIDES_OFFSET = (
    object.__basicsize__ + WORD_BYTES * index for index in (0, 2, 3)
)


def emit_pointer(
    builder: Any, address: Any, offset: int, llvm_type: Any = cgutils.voidptr_t
) -> Any:
    """Emit a pointer to a value of type `llvm_type` at `offset` bytes after `address`."""
    return builder.bitcast(builder.gep(address, [cgutils.intp_t(offset)]), llvm_type.as_pointer())


class Slot:
    """The storage of one attribute. The base class is one word: a number or an object's address."""

    def __init__(self, numba_type: Any, format_codes: str = "q") -> None:
        self.type = numba_type
        self.format_codes = format_codes
        """One `struct` format character for each word."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.type})"

    @property
    def is_assignable(self) -> bool:
        is_number = bool(self.format_codes) and self.type in _NUMBER_TYPES
        return is_number or isinstance(self, OwnedSlot)

    def load(self, context: Any, builder: Any, address: Any) -> Any:
        pointer = emit_pointer(builder, address, 0, context.get_data_type(self.type))
        return context.unpack_value(builder, self.type, pointer)

    def store(self, context: Any, builder: Any, address: Any, value: Any) -> None:
        pointer = emit_pointer(builder, address, 0, context.get_data_type(self.type))
        context.pack_value(builder, self.type, value, pointer)


class ConstantSlot(Slot):
    """A compile-time constant: None, a bool, a string or a function that is never reassigned."""

    def __init__(self, value: Any, name: str = "") -> None:
        numba_types = {bool: types.boolean, str: types.unicode_type}
        super().__init__(numba_types.get(type(value), types.none), "")
        self.value, self._name = value, name or repr(value)

    def __repr__(self) -> str:
        return f"Constant({self._name})"

    def load(self, context: Any, builder: Any, address: Any) -> Any:
        if self.type == types.none:
            return context.get_dummy_value()
        return context.get_constant_generic(builder, self.type, self.value)


class InvalidSlot(Slot):
    """An unsupported attribute, which is an error only if compiled code uses it."""

    def __init__(self, reason: str) -> None:
        super().__init__(None, "")
        self.reason = reason

    def __repr__(self) -> str:
        return f"Invalid({self.reason})"


class BorrowedSlot(Slot):
    """The address of a NumPy array that Python keeps alive, without reference counting."""

    def load(self, context: Any, builder: Any, address: Any) -> Any:
        source = builder.load(emit_pointer(builder, address, 0))
        view = context.make_array(self.type)(context, builder)
        extents = llvm.ArrayType(cgutils.intp_t, self.type.ndim).as_pointer()
        shape, strides = (
            builder.load(emit_pointer(builder, source, o, extents))
            for o in (_SHAPE_OFFSET, _STRIDES_OFFSET)
        )
        item = context.get_data_type(self.type.dtype)
        context.populate_array(
            view,
            data=builder.load(emit_pointer(builder, source, _DATA_OFFSET, item.as_pointer())),
            shape=builder.load(shape),
            strides=builder.load(strides),
            itemsize=context.get_abi_sizeof(item),
            meminfo=None,
            parent=source,
        )
        return view._getvalue()


class TupleSlot(Slot):
    """A tuple, stored as the consecutive slots of its items."""

    def __init__(self, items: tuple[Slot, ...], cls: type) -> None:
        tuple_type = types.BaseTuple.from_types([item.type for item in items], cls)
        super().__init__(tuple_type, "".join(item.format_codes for item in items))
        self._items, self._field_names = items, getattr(cls, "_fields", ())

    def __repr__(self) -> str:
        return f"Tuple({self.type}, {self._field_names}, {self._items})"

    def load(self, context: Any, builder: Any, address: Any) -> Any:
        values, offset = [], 0
        for item in self._items:
            pointer = emit_pointer(builder, address, offset, llvm.IntType(8))
            values.append(item.load(context, builder, pointer))
            offset += WORD_BYTES * len(item.format_codes)
        return context.make_tuple(builder, self.type, values)


class OwnedSlot(Slot):
    """The address of a `ValueBuffer`, for a value that Numba reference-counts."""

    def load(self, context: Any, builder: Any, address: Any) -> Any:
        value = super().load(context, builder, builder.load(emit_pointer(builder, address, 0)))
        context.nrt.incref(builder, self.type, value)
        return value

    def store(self, context: Any, builder: Any, address: Any, value: Any) -> None:
        buffer, numba_type = builder.load(emit_pointer(builder, address, 0)), self.type
        old_value = super().load(context, builder, buffer)
        context.nrt.incref(builder, numba_type, value)
        super().store(context, builder, buffer, value)
        if isinstance(numba_type, types.Array):
            # Copy a borrowed array, such as an example, whose memory is freed after the game.
            meminfo = context.make_array(numba_type)(context, builder, value).meminfo
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, meminfo)):
                signature = numba_type.copy(layout="C", readonly=False)(numba_type)
                copy = context.compile_internal(builder, lambda a: a.copy(), signature, [value])
                super().store(context, builder, buffer, copy)
        context.nrt.decref(builder, numba_type, old_value)


class ValueBuffer:
    """A separately allocated buffer that holds one value of a Numba type."""

    def __init__(self, slot: Slot, value: Any) -> None:
        self._type, self._decref = slot.type, _compile_accessor(slot.type, "decref")
        self._memory = array("q", _allocate_zeros(slot))
        self._pointer = array("q", self._memory.buffer_info()[:1])
        self.address, self.byte_count = self._pointer[0], WORD_BYTES * len(self._memory)
        _compile_accessor(slot.type, "store")(self._pointer.buffer_info()[0], value)

    def get(self) -> Any:
        return _compile_accessor(self._type, "load")(self._pointer.buffer_info()[0])

    def __del__(self) -> None:
        if hasattr(self, "_pointer"):
            self._decref(self.address)


@cache
def _allocate_zeros(slot: Slot) -> bytes:
    """Return zero bytes for one value of `slot.type`, rounded up to whole words."""
    context = cpu_target.target_context
    try:
        data_type = context.get_data_type(slot.type)
    except KeyError:  # A cache hit imports no registries, and some types' models are in those.
        context.refresh()
        data_type = context.get_data_type(slot.type)
    size: int = context.get_abi_sizeof(data_type)
    return bytes(size + -size % WORD_BYTES)


def _define_load(context: Any, address: Any, type_ref: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        return OwnedSlot(signature.return_type).load(context, builder, pointer)

    return type_ref.instance_type(address, type_ref), emit


def _define_store(context: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        OwnedSlot(signature.args[1]).store(context, builder, pointer, values[1])

    return types.none(address, value), emit


def _define_decref(context: Any, address: Any, type_ref: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        value_type = type_ref.instance_type
        context.nrt.decref(builder, value_type, Slot(value_type).load(context, builder, pointer))

    return types.none(address, type_ref), emit


_load_value, _store_value = intrinsic(_define_load), intrinsic(_define_store)
_decref_value = intrinsic(_define_decref)


@cache
def _compile_accessor(numba_type: Any, operation: str) -> Any:
    def load_value(address: int) -> Any:
        return _load_value(address, numba_type)

    def store_value(address: int, value: Any) -> None:
        _store_value(address, value)

    def decref_value(address: int) -> None:
        _decref_value(address, numba_type)

    functions: dict[str, Any] = {"load": load_value, "store": store_value, "decref": decref_value}
    function = jit_function(functions[operation])
    return function.compile((types.intp, numba_type) if operation == "store" else (types.intp,))
