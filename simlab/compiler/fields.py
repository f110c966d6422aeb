"""An object's attributes as one block of memory, which Python and compiled code share."""

import struct
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, cast

import numba
import numba.typed
import numpy as np
from numba import types

from simlab.compiler.code_cache import compute_digest
from simlab.compiler.interfaces import ComponentType, Interface, create_variant
from simlab.compiler.members import ClassMembers
from simlab.compiler.object_types import ObjectType, intern_object_type
from simlab.compiler.pipeline import get_dispatcher
from simlab.compiler.recording import WORDS_PER_QUANTITY, describe_buffer
from simlab.compiler.slots import (
    BorrowedSlot,
    ConstantSlot,
    InvalidSlot,
    OwnedSlot,
    Slot,
    TupleSlot,
    ValueBuffer,
)

UNSET = object()
_FLOAT_SLOT = Slot(types.float64, "d")
_INTEGER_SLOT, _BOOLEAN_SLOT = Slot(types.int64), Slot(types.boolean)
_NUMBER_SLOTS = {slot.type: slot for slot in (_FLOAT_SLOT, _INTEGER_SLOT, _BOOLEAN_SLOT)}
_CONTIGUOUS_FLAG, _WRITEABLE_FLAG = 0x1, 0x400  # Bits of `ndarray.flags.num`.
_PYTHON_DTYPE_CODES = "dl?Dq"  # The dtypes whose arithmetic matches that of Python's numbers.
# Slots are interned, because layouts compare them by identity.
_get_slot, _get_constant_slot = cache(Slot), cache(ConstantSlot)
_get_borrowed_slot, _get_owned_slot = cache(BorrowedSlot), cache(OwnedSlot)
_get_tuple_slot, _get_invalid_slot = cache(TupleSlot), cache(InvalidSlot)
_SINGLETON_SLOTS: dict[Any, Slot] = {v: _get_constant_slot(v) for v in (None, True, False)}
_SINGLETON_SLOTS[UNSET] = _get_invalid_slot("is not set when the game starts. Set it in start()")
_function_slots: dict[str, ConstantSlot] = {}


class NotCompilableError(Exception):
    """An attribute that prevents compilation: exact numbers, or a helper that runs as Python."""


class NativeFields:
    """The memory block that holds the attributes of `owner` for compiled code.

    Attributes that compiled code assigns are stored only here; the others are copies of the Python
    attributes. `get_native` returns the `NativeObject` of an object that an attribute refers to.
    """

    def __init__(
        self,
        owner: Any,
        members: ClassMembers,
        callback_address: int,
        get_native: Callable[[Any], Any],
    ) -> None:
        self._members, self._get_native = members, get_native
        self._references: dict[str, Any] = {}
        """By attribute name: the objects that must stay alive because its words point to them."""
        self.helpers: list[Any] = []
        self.list_attributes: list[str] = []
        """The names of the attributes that are lists of subcomponents."""
        slots, words, refs = [], list[Any]([callback_address]), self._references
        assigned_names, is_unpromoted = members.assigned_names, not members.promoted_types
        for name in members.attributes:
            value: Any = getattr(owner, name, UNSET)
            cls, slot = type(value), None
            # Fast path for common types, because a search lays out thousands of short games.
            if cls is float or (cls is int and -(2**63) <= value < 2**63):
                if is_unpromoted:
                    slot = _FLOAT_SLOT if cls is float else _INTEGER_SLOT
                    words.append(value)
            elif name not in assigned_names and not members.is_checked:
                if cls is np.ndarray:
                    if slot := _get_array_slot(value.dtype, value.ndim, value.flags.num):
                        words.append(id(value))
                        refs[name] = value
                elif cls is bool or value is None or value is UNSET:
                    slot = _SINGLETON_SLOTS[value]
            if slot is None:
                slot = self._encode_attribute(name, value, words)
                if cls is list and slot.format_codes:
                    self.list_attributes.append(name)
            slots.append(slot)
        key = tuple(slots)
        if (layout := members.layouts.get(key)) is None:
            layout = members.layouts[key] = intern_object_type(members, key, get_dispatcher)
        self._slots = layout.slots
        self._numba_type_: ObjectType = layout
        words += [0] * (WORDS_PER_QUANTITY * len(members.quantities))
        self._memory = array("q", struct.pack(layout.struct_format, *words))
        self.address = self._memory.buffer_info()[0]
        self.assigned_names = layout.assigned_names

    def read(self, name: str) -> Any:
        slot = self._slots[name]
        if isinstance(slot, OwnedSlot):
            return self._references[name][-1].get()
        offset = self._numba_type_.offsets[name]
        (value,) = struct.unpack_from(slot.format_codes, self._memory, offset)
        return bool(value & 1) if slot is _BOOLEAN_SLOT else value

    def iter_attributes(self) -> Iterator[tuple[str, Any, int, list[Any]]]:
        """Yield each attribute's name, Numba type, address and the objects that it refers to.

        The address is that of the value, or 0 if compiled code never assigns the attribute.
        """
        for name, slot in self._slots.items():
            values, address = self._references.get(name, []), 0
            if name in self.assigned_names:
                is_owned = isinstance(slot, OwnedSlot)
                offset = self._numba_type_.offsets[name]
                address = values[-1].address if is_owned else self.address + offset
            yield name, slot.type, address, values if isinstance(values, list) else [values]

    def write(self, name: str, value: Any) -> bool:
        """Store `value` in the field `name`. Return False if its type needs a new layout."""
        slot, words, refs = self._slots[name], list[Any](), self._references.get(name, [])
        if slot is _FLOAT_SLOT and isinstance(value, float | int) and self._fits_float(name, value):
            words = [value]
        elif self._encode_attribute(name, value, words) is not slot:
            self._references[name] = refs
            return False
        struct.pack_into(slot.format_codes, self._memory, self._numba_type_.offsets[name], *words)
        return True

    def _fits_float(self, name: str, value: float) -> bool:
        """Return False for a user's `int` attribute that compiled code never assigns."""
        is_checked = self._members.is_checked
        return isinstance(value, float) or not is_checked or name in self.assigned_names

    def link_quantities(self, arrays: dict[str, Any]) -> None:
        """Make compiled calls of `record_round` write to `arrays`, which is keyed by quantity."""
        self._references["record_round"] = list(arrays.values())
        for name, offset in self._numba_type_.quantity_offsets.items():
            struct.pack_into("3q", self._memory, offset, *describe_buffer(arrays.get(name)))

    def _encode_attribute(self, name: str, value: Any, words: list[Any]) -> Slot:
        refs = self._references[name] = [value]
        if self._members.is_checked and _is_unsupported_number(value):
            return _get_invalid_slot(f"is a {type(value).__name__}, which is not supported")
        is_assigned = name in self._members.assigned_names
        if not is_assigned or (numba_type := _get_assignable_type(value)) is None:
            return self._encode_read_only(value, words, refs)
        while promoted_type := self._members.promoted_types.get((name, numba_type)):
            numba_type = promoted_type
        if slot := _NUMBER_SLOTS.get(numba_type):
            words.append(int(value) if slot is not _FLOAT_SLOT else value)
            return slot
        return _encode_owned_value(numba_type, value, words, refs)

    def _encode_read_only(self, value: Any, words: list[Any], refs: list[Any]) -> Slot:
        cls, is_checked = type(value), self._members.is_checked
        if isinstance(value, float):
            words.append(value)
            return _FLOAT_SLOT
        if value is None or cls is bool or cls is str:
            return _get_constant_slot(value)
        if cls is int or isinstance(value, np.integer):
            if not -(2**63) <= value < 2**63:
                return _get_invalid_slot("is an integer of more than 64 bits")
            words.append(value)
            return _INTEGER_SLOT
        if cls is np.ndarray:
            return self._encode_array(value, words, refs)
        if hasattr(cls, "__compiled__"):
            refs.append(value := value.__compiled__(self._members.referenced_names))
            cls = type(value)
        if interface := getattr(cls, "__interface__", None):
            refs.append(native := self._get_native(value))
            words.append(native.table_address)
            vectors = interface.returns_vectors(value), interface.returns_vector_labels(value)
            has_draws = not is_checked or interface.returns_draws(value)
            return _get_component_slot(interface, create_variant(*vectors), has_draws)
        if hasattr(cls, "__check_level__"):
            refs.append(native := self._get_native(value))
            if (fields := native.ensure_fields()) is None:
                raise NotCompilableError
            native.is_referenced = True
            refs.append(fields)
            self.helpers.append(native)
            words.append(fields.address)
            return _get_slot(fields._numba_type_)
        if isinstance(value, list | tuple) and value and hasattr(value[0], "__interface__"):
            return self._encode_components(value, words, refs)
        if isinstance(value, tuple):
            item_words = list[Any]()
            items = tuple(self._encode_read_only(item, item_words, refs) for item in value)
            if invalid_slots := [item for item in items if isinstance(item, InvalidSlot)]:
                return invalid_slots[0]
            words += item_words
            return _get_tuple_slot(items, cast(Any, cls))
        return self._encode_object(value, words, refs)

    def _encode_array(self, value: Any, words: list[Any], refs: list[Any]) -> Slot:
        is_checked = self._members.is_checked
        if value.dtype == object and not is_checked:
            raise NotCompilableError
        slot = _get_array_slot(value.dtype, value.ndim, value.flags.num)
        if slot is None or (is_checked and value.dtype.char not in _PYTHON_DTYPE_CODES):
            return _get_invalid_slot(f"is an array of {value.dtype}. Use float64, int64 or bool")
        if is_checked:  # A user's code may pass a view of the array to Python.
            return _encode_owned_value(slot.type, value, words, refs)
        words.append(id(value))
        return slot

    def _encode_components(self, components: Any, words: list[Any], refs: list[Any]) -> Slot:
        tables = list[Any]()
        item_types = [self._encode_read_only(item, tables, refs).type for item in components]
        if len({getattr(item, "interface", None) for item in item_types}) > 1:
            return _get_invalid_slot("holds components of several kinds. Use one list per kind")
        refs.append(addresses := np.array(tables, np.int64))
        words.append(id(addresses))
        return _get_component_list_slot(max(item_types, key=lambda item: item.has_draws))

    def _encode_object(self, value: Any, words: list[Any], refs: list[Any]) -> Slot:
        if value is UNSET:
            return _SINGLETON_SLOTS[UNSET]
        if isinstance(value, np.bool_):
            return _get_constant_slot(bool(value))
        if isinstance(getattr(value, "py_func", value), FunctionType):
            digest = compute_digest(value)
            _function_slots[digest] = _function_slots.get(digest) or ConstantSlot(value, digest)
            return _function_slots[digest]
        if isinstance(value, complex | np.random.Generator | numba.typed.List | numba.typed.Dict):
            with suppress(TypeError):  # An empty container may have no type yet.
                numba_type = numba.typeof(value)
                if "array" not in str(numba_type):  # A container could retain a borrowed array.
                    return _encode_owned_value(numba_type, value, words, refs)
        return _get_invalid_slot(
            f"is a {type(value).__name__}, which compiled code cannot hold. Use a number, a NumPy "
            "array, a tuple of those, or another component"
        )


def _is_unsupported_number(value: Any) -> bool:
    """Return True for a scalar whose arithmetic is not that of int64 or float64."""
    if isinstance(value, tuple):
        return any(map(_is_unsupported_number, value))
    supported_types = bool, int, float, np.int64, np.float64
    return isinstance(value, int | float | np.number) and type(value) not in supported_types


def _get_assignable_type(value: Any) -> Any:
    """Return the Numba type of `value` if compiled code can reassign it, else None."""
    if value is None:
        return types.Optional(types.float64)
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if isinstance(value, int | np.integer):
        return types.int64 if -(2**63) <= value < 2**63 else None
    if isinstance(value, float):
        return types.float64
    if type(value) is np.ndarray and value.dtype.char in _PYTHON_DTYPE_CODES:
        slot = _get_array_slot(value.dtype, value.ndim, value.flags.num)
        return slot and slot.type
    is_flat = type(value) is tuple and all(type(item) in (int, float) for item in value)
    return numba.typeof(value) if is_flat or isinstance(value, complex) else None


def _encode_owned_value(numba_type: Any, value: Any, words: list[Any], refs: list[Any]) -> Slot:
    refs.append(buffer := ValueBuffer(slot := _get_owned_slot(numba_type), value))
    words.append(buffer.address)
    return slot


@cache
def _get_array_slot(dtype: np.dtype[Any], ndim: int, flags: int) -> Slot | None:
    if dtype.kind not in "biufc" or not (dtype.isnative and ndim):
        return None
    order, is_read_only = "C" if flags & _CONTIGUOUS_FLAG else "A", not flags & _WRITEABLE_FLAG
    return _get_borrowed_slot(types.Array(numba.from_dtype(dtype), ndim, order, is_read_only))


@cache
def _get_component_slot(interface: Interface, variant: int, has_draws: bool) -> Slot:
    return Slot(ComponentType(interface, variant, has_draws))


@cache
def _get_component_list_slot(item_type: ComponentType) -> Slot:
    return BorrowedSlot(types.Array(item_type, 1, "C", readonly=True))
