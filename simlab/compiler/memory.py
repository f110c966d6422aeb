"""Snapshots of a compiled object, as copies of the memory that its compiled methods can write."""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import numba.typed
import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.lib.array_utils import byte_bounds

from simlab.arrays import Integers
from simlab.compiler import jit, uncompiled
from simlab.compiler.native import NativeObject, get_native
from simlab.compiler.numba_internals import cgutils
from simlab.compiler.slots import WORD_BYTES, ValueBuffer

_DROPPED_BITS = 16  # Floats that agree in about 10 significant digits have the same key.
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_ITEM_COUNT_WORD, _ITEM_SIZE_WORD, _DATA_WORD = 2, 3, 4  # in Numba's array struct


class SnapshotError(Exception):
    """The object has state that this kind of snapshot cannot save."""


@lru_cache
def find_transient_names(cls: type) -> frozenset[str]:
    """Return the names in `__transient__`, except those that `bound` or its callees mention."""
    transient, names = frozenset(getattr(cls, "__transient__", ())), set[str]()
    pending: list[Any] = ["bound"] if transient else []
    while pending:
        if isinstance(item := pending.pop(), CodeType):
            pending += [*item.co_names, *item.co_consts]
        elif isinstance(item, str) and item not in names:
            names.add(item)
            for member in filter(callable, _iter_definitions(cls, item)):
                pending.append(getattr(inspect.unwrap(member), "__code__", None))
    return transient - names


def _iter_definitions(cls: type, name: str) -> Iterator[Any]:
    """Yield the value of `name` in each base of `cls`, or the getter of a property."""
    for member in (vars(base).get(name) for base in cls.__mro__):
        yield getattr(member, "fget", None) or getattr(member, "func", member)


@jit(entries=("save", "restore"))
class MemorySnapshots:
    """Saves the state of `owner` in a row of an integer matrix, and restores it in place.

    The state is every assigned attribute and writable array of `owner` and of the compiled objects
    that it refers to. Objects for which `is_shared` is True are left out, and so are the attributes
    in a class's `__transient__`. If any of those objects runs Python code, `SnapshotError` is
    raised, because that code could change other state.
    """

    def __init__(self, owner: Any, is_shared: Callable[[Any], bool]) -> None:
        self.natives: list[NativeObject] = []
        self.has_rng = False
        self._is_shared = is_shared
        self._references: list[Any] = []
        regions = list(self._find_regions(get_native(owner)))
        self._addresses, self._sizes, is_float, is_indirect = (
            np.array(regions, np.int64).reshape(-1, 4).T.copy()
        )
        self._indirect = np.flatnonzero(is_indirect)
        """The regions whose address is that of an array struct, which may point to new data."""
        self._data = self._addresses.copy()
        word_counts = -(-self._sizes // WORD_BYTES)
        self._offsets = word_counts.cumsum() - word_counts
        self._is_float = is_float.repeat(word_counts)
        arrays = [value for value in self._references if isinstance(value, np.ndarray)]
        self._array_bounds = np.array([*map(byte_bounds, arrays)], np.int64).reshape(-1, 2)

    @uncompiled
    def _find_regions(self, native: NativeObject) -> Iterator[tuple[int, int, bool, bool]]:
        """Yield each region's address and size, and whether it holds floats and is indirect."""
        if native in self.natives or self._is_shared(native.owner):
            return
        if (fields := native.ensure_fields()) is None:
            raise SnapshotError
        self.natives.append(native)
        transient = find_transient_names(native.owner.__class__)
        for name, kind, address, values in fields.iter_attributes():
            if name in transient:
                continue
            if address and values and isinstance(values[-1], ValueBuffer):
                is_array, value = isinstance(kind, types.Array), values[-1].get()
                if isinstance(value, np.random.Generator) or (is_array and kind.layout != "C"):
                    raise SnapshotError
                size = value.nbytes if is_array else values[-1].byte_count
                yield address, size, is_array and value.dtype == np.float64, is_array
            elif address:
                yield address, WORD_BYTES, kind == types.float64, False
            else:
                yield from self._find_referenced_regions(values)

    @uncompiled
    def _find_referenced_regions(self, values: Any) -> Iterator[tuple[int, int, bool, bool]]:
        for value in values:
            self.has_rng |= isinstance(value, np.random.Generator)
            if isinstance(value, numba.typed.List | numba.typed.Dict):
                raise SnapshotError
            if isinstance(value, NativeObject):
                yield from self._find_regions(value)
            elif isinstance(value, tuple) and not self._is_shared(value):
                yield from self._find_referenced_regions(value)
            elif isinstance(value, np.ndarray):
                self._references.append(value)
                if value.flags.writeable and value.size:
                    start, stop = byte_bounds(value)
                    yield start, stop - start, value.dtype == np.float64, False

    @uncompiled
    def allocate_states(self, count: int) -> Integers:
        """Return storage for `count` snapshots."""
        return np.zeros((count, len(self._is_float)), np.int64)

    def save(self, states: Integers, row: int) -> None:
        self._locate_arrays()
        start = np.int64(states.ctypes.data) + row * states.strides[0]
        for region in range(len(self._data)):
            target = start + WORD_BYTES * self._offsets[region]
            _copy_bytes(target, self._data[region], self._sizes[region])

    def restore(self, states: Integers, row: int) -> None:
        self._locate_arrays()
        start = np.int64(states.ctypes.data) + row * states.strides[0]
        for region in range(len(self._data)):
            source = start + WORD_BYTES * self._offsets[region]
            _copy_bytes(self._data[region], source, self._sizes[region])

    def compute_key(self, states: Integers, row: int) -> int:
        """Return a hash of a snapshot, with its floats rounded."""
        key = 0
        for index in range(len(self._is_float)):
            word = states[row, index]
            if self._is_float[index]:
                word = round_float_bits(word)
            key = (key ^ word) * _HASH_MULTIPLIER
            key ^= (key >> 32) & 0xFFFFFFFF
        return key

    def _locate_arrays(self) -> None:
        """Find the data of the reassigned arrays, which must keep their sizes and not overlap."""
        for position, region in enumerate(self._indirect):
            struct, size = self._addresses[region], self._sizes[region]
            start = self._data[region] = _load_word(struct + WORD_BYTES * _DATA_WORD)
            item_count = _load_word(struct + WORD_BYTES * _ITEM_COUNT_WORD)
            is_valid = size == item_count * _load_word(struct + WORD_BYTES * _ITEM_SIZE_WORD)
            for other in self._indirect[:position]:
                other_start = self._data[other]
                is_valid &= start + size <= other_start or other_start + self._sizes[other] <= start
            for bounds in self._array_bounds:
                is_valid &= start + size <= bounds[0] or bounds[1] <= start
            if not is_valid:
                raise SnapshotError


@jit
def round_float_bits(bits: Any) -> Any:
    """Return the int64 bits of floats without their last digits, rounded to the nearest."""
    return (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS


def _define_copy(context: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in values[:2])
        cgutils.raw_memcpy(builder, *pointers, values[2], 1)

    return types.none(types.int64, types.int64, types.int64), emit


def _define_load(context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], cgutils.intp_t.as_pointer()))

    return types.int64(types.int64), emit


_copy_bytes, _load_word = intrinsic(_define_copy), intrinsic(_define_load)
