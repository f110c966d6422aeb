"""`record_round` in compiled code, which writes into the arrays that the Python method allocates.

An object's memory has three words for each quantity: the address of its array, the row count and
the row length. They are initially zero. A call outside these bounds is passed to Python, which
allocates the array or raises, and the words are then updated.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from simlab.compiler.numba_internals import cgutils, llvm
from simlab.compiler.slots import WORD_BYTES, emit_pointer

WORDS_PER_QUANTITY = 3
_SCALAR_WIDTH = -1


def describe_buffer(array: Any) -> tuple[int, int, int]:
    """Return the three words for a quantity's array, or zeros if only Python can write to it."""
    if array is None or array.ndim > 2:
        return 0, 0, 0
    return array.ctypes.data, len(array), array.shape[1] if array.ndim == 2 else _SCALAR_WIDTH


def can_record(argument_types: Any, offsets: list[int | None]) -> bool:
    """Return True if the arguments are a round and, by keyword, real numbers or vectors."""
    round_type, *quantity_types = argument_types
    item_types = (item.dtype if getattr(item, "ndim", 0) == 1 else item for item in quantity_types)
    return (
        round_type == types.int64
        and len(offsets) == len(quantity_types)
        and None not in offsets
        and all(item in (types.float64, types.int64, types.boolean) for item in item_types)
    )


def emit_recording(
    context: Any,
    builder: Any,
    offsets: list[Any],
    argument_types: Any,
    values: Any,
    emit_python_call: Callable[[], Any],
) -> None:
    """Emit a call of `record_round`. `values` are the object, the round and the quantities."""
    address, t, *quantities = values
    word, is_in_bounds, writes = cgutils.intp_t, cgutils.true_bit, []
    for offset, numba_type, value in zip(offsets, argument_types[1:], quantities, strict=True):
        data, row_count, width = (
            builder.load(emit_pointer(builder, address, offset + WORD_BYTES * index, word))
            for index in range(WORDS_PER_QUANTITY)
        )
        is_vector = isinstance(numba_type, types.Array)
        value = context.make_array(numba_type)(context, builder, value) if is_vector else value
        actual_width = value.nitems if is_vector else word(_SCALAR_WIDTH)
        is_in_bounds = builder.and_(is_in_bounds, builder.icmp_unsigned("<", t, row_count))
        is_in_bounds = builder.and_(is_in_bounds, builder.icmp_signed("==", width, actual_width))
        writes.append((builder.inttoptr(data, llvm.DoubleType().as_pointer()), numba_type, value))
    with builder.if_else(is_in_bounds, likely=True) as (compiled_branch, python_branch):
        with compiled_branch:
            for write in writes:
                _emit_row(context, builder, t, *write)
        with python_branch:
            emit_python_call()


def _emit_row(context: Any, builder: Any, t: Any, data: Any, numba_type: Any, value: Any) -> None:
    if not isinstance(numba_type, types.Array):
        number = context.cast(builder, value, numba_type, types.float64)
        builder.store(number, builder.gep(data, [t]))
        return
    row = builder.gep(data, [builder.mul(t, value.nitems)])
    with cgutils.for_range(builder, value.nitems) as loop:
        pointer = cgutils.get_item_pointer(context, builder, numba_type, value, [loop.index])
        item = context.unpack_value(builder, numba_type.dtype, pointer)
        _emit_row(context, builder, loop.index, row, numba_type.dtype, item)
