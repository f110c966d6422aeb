"""Calls from compiled code to Python methods, with numbers and vectors."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from simlab.arrays import make_read_only
from simlab.compiler.draws import DRAW_TYPE, pack_draw
from simlab.compiler.errors import NeedsPythonError
from simlab.compiler.members import get_super_key
from simlab.compiler.numba_internals import as_dtype, cgutils
from simlab.core.draw import Draw

VECTOR_TYPE = types.Array(types.float64, 1, "C", readonly=True)


def can_pass_to_python(numba_type: Any) -> bool:
    if isinstance(numba_type, types.Array):
        return isinstance(numba_type.dtype, types.Number | types.Boolean)
    return (
        isinstance(numba_type, types.Integer | types.Float | types.Boolean)
        or numba_type == DRAW_TYPE
    )


def emit_callback(
    context: Any,
    builder: Any,
    target: Any,
    name: str,
    signature: Any,
    values: list[Any],
    keywords: tuple[str, ...] = (),
) -> Any:
    """Emit `target.run_callback(message, *values)`. Compiled code always holds the GIL."""
    python, return_type = context.get_python_api(builder), signature.return_type
    arrays = ((i, arg) for i, arg in enumerate(signature.args) if isinstance(arg, types.Array))
    read_only_indices = " ".join(str(index) for index, array in arrays if not array.mutable)
    result_format = "vector" if isinstance(return_type, types.Array) else str(return_type)
    message = f"{name};{result_format};{read_only_indices};{' '.join(keywords)}"
    boxed = [python.string_from_string(context.insert_const_string(builder.module, message))]
    arguments = zip(signature.args, values, strict=True)
    boxed += [_box_value(context, builder, *argument) for argument in arguments]
    result = python.call_method(builder.bitcast(target, python.pyobj), "run_callback", boxed)
    for item in boxed:
        python.decref(item)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)
    if return_type == DRAW_TYPE:
        pair = python.complex_real_as_double(result), python.complex_imag_as_double(result)
        value = pack_draw(context, builder, *pair)
    else:
        value = python.to_native_value(return_type, result).value
    python.decref(result)
    return value


def _box_value(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    python = context.get_python_api(builder)
    if not isinstance(numba_type, types.Array):
        return python.from_native_value(numba_type, value)
    dtype = python.unserialize(python.serialize_object(as_dtype(numba_type.dtype)))
    boxed = python.nrt_adapt_ndarray_to_python(numba_type, value, dtype)
    python.decref(dtype)
    return boxed


@cache
def create_callback(message: str) -> Callable[[Any, tuple[Any, ...]], Any]:
    """Return the handler of `emit_callback`'s `message`. It takes the owner and the arguments."""
    name, result_format, arrays, keyword_text = message.split(";")
    views = list(map(int, arrays.split()))
    keywords, convert = keyword_text.split(), _CONVERSIONS[result_format]
    get_method: Callable[[Any, str], Any] = _get_super_method if "@" in name else getattr

    def call(owner: Any, values: Any) -> Any:
        return convert(get_method(owner, name)(*values))

    def call_with_conversion(owner: Any, boxed: tuple[Any, ...]) -> Any:
        values = list(boxed)
        for index in views:
            # An example is a view of borrowed memory, and the method may keep a reference to it.
            values[index] = make_read_only(values[index].copy())
        count = len(values) - len(keywords)
        kwargs = dict(zip(keywords, values[count:], strict=True))
        return convert(get_method(owner, name)(*values[:count], **kwargs))

    return call_with_conversion if views or keywords else call


def _get_super_method(instance: Any, key: str) -> Any:
    name = key.partition("@")[0]
    owner = next(base for base in type(instance).__mro__ if get_super_key(name, base) == key)
    return getattr(super(owner, instance), name)


def _to_float_array(value: Any, max_ndim: int) -> Any:
    """Convert `value` to a flat float64 array, or raise `NeedsPythonError` if that is unsafe."""
    array = np.asarray(value) if isinstance(value, int | np.generic | np.ndarray | list) else None
    if (
        array is None
        or array.dtype.kind not in "biuf"
        or (array.size > 1 and array.ndim > max_ndim)
    ):
        raise NeedsPythonError(f"compiled code cannot convert the return value {value!r} to float")
    return np.ascontiguousarray(array, np.float64).ravel()  # no copy, so aliasing is as in Python


def _to_float(value: Any) -> float:
    return value if isinstance(value, float) else float(_to_float_array(value, 0)[0])


def _require_equal(value: Any, converted: int) -> int:
    if converted != value:
        raise NeedsPythonError(f"a method returned {value!r}, expected {type(converted).__name__}")
    return converted


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "none": lambda _: None,
    "bool": lambda value: bool(_require_equal(value or False, bool(value))),
    "int64": lambda value: _require_equal(value, int(value)),
    "float64": _to_float,
    "vector": lambda value: _to_float_array(value, 1),
    "Draw": lambda p: complex(_to_float(p), p.mean if isinstance(p, Draw) else np.nan),
}
