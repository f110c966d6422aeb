"""Small functions with separate implementations for Python and for compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable

from simlab.arrays import Example, Floats, make_read_only
from simlab.compiler.draws import DRAW_TYPE


def get_row(array: Any, t: int) -> Any:
    """Return the example or label of round `t`, in the form that plugins receive.

    Parameters
    ----------
    array : numpy.ndarray
        One row per round.
    t : int
        The row index.

    Returns
    -------
    float or numpy.ndarray
        A scalar if `array` is one-dimensional. Otherwise the row: a read-only copy in Python, and a
        view in compiled code.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import get_row
    >>> get_row(np.array([0.25, 0.5]), 1)
    0.5
    """
    # In Python, a view would expose the later rows through `base`. Compiled code has no `base`.
    return array.item(t) if array.ndim == 1 else make_read_only(array[t].copy())


def set_row(array: Any, t: int, value: Any) -> None:
    """Assign `array[t] = value`, which Numba would take seconds to compile for a vector.

    Parameters
    ----------
    array : numpy.ndarray
        One row per round.
    t : int
        The row index.
    value : float or numpy.ndarray
        The new row.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import set_row
    >>> array = np.zeros((2, 2))
    >>> set_row(array, 1, np.array([3.0, 4.0]))
    >>> array.tolist()
    [[0.0, 0.0], [3.0, 4.0]]
    """
    array[t] = value


def is_float(value: Any) -> bool:
    return type(value) is float


def is_float_in_range(value: Any, low: float, high: float) -> bool:
    """Return True if `value` is a built-in float in [`low`, `high`].

    Parameters
    ----------
    value : object
        The value to test, such as a prediction.
    low, high : float
        The inclusive bounds.

    Returns
    -------
    bool
        True if `value` needs no further validation. False for a `Draw`, an integer or NaN.

    Examples
    --------
    >>> from simlab.toolkit import is_float_in_range
    >>> is_float_in_range(0.5, 0.0, 1.0), is_float_in_range(simlab.Draw(1.0, 0.5), 0.0, 1.0)
    (True, False)
    """
    return type(value) is float and low <= value <= high


def get_coordinate(x: Example, axis: int) -> float:
    """Return one coordinate of a vector or scalar example.

    Parameters
    ----------
    x : float or numpy.ndarray
        The example.
    axis : int
        The index of the coordinate. It is ignored if `x` is a scalar.

    Returns
    -------
    float
        `x[axis]`, or `x` if it is a scalar.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import get_coordinate
    >>> get_coordinate(np.array([0.25, 0.75]), 1), get_coordinate(0.5, 0)
    (0.75, 0.5)
    """
    return float(x[axis] if isinstance(x, np.ndarray) else x)


def compute_dot(a: Any, b: Any) -> Any:
    """Return the inner product of two vectors. Compiled code allocates nothing.

    Parameters
    ----------
    a, b : numpy.ndarray
        Vectors of equal length or, outside compiled code, one vector per row.

    Returns
    -------
    float or numpy.ndarray
        The inner product along the last axis.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import compute_dot
    >>> float(compute_dot(np.array([1.0, 2.0]), np.array([3.0, 4.0])))
    11.0
    """
    return np.vecdot(a, b)


def _compute_dot_by_loop(a: Any, b: Any) -> float:
    if len(a) != len(b):
        raise ValueError("the vectors of an inner product differ in length")
    total = 0.0
    for axis in range(len(a)):
        total += a[axis] * b[axis]
    return total


def is_compiled() -> bool:
    """Return True in a compiled method, and False in Python.

    Returns
    -------
    bool
        A compile-time constant, so the compiler removes the branch that is only for Python.

    Examples
    --------
    >>> from simlab.toolkit import is_compiled
    >>> is_compiled()
    False
    """
    return False


def is_vector(x: Any, template: Floats) -> bool:
    return type(x) is np.ndarray and x.shape == template.shape and x.dtype == template.dtype


def _overload_is_float(value: Any) -> Any:
    is_float_type = isinstance(value, types.Float)
    if value == DRAW_TYPE:
        return lambda value: np.isnan(value.mean)
    return lambda value: is_float_type


def get_item(array: Any, index: int) -> Any:
    return array.item(index)


def draw_integer(rng: np.random.Generator, count: int) -> Any:
    return rng.integers(0, count)


def copy_if_array(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _overload_copy_if_array(value: Any) -> Any:
    return (lambda value: value.copy()) if isinstance(value, types.Array) else lambda value: value


def _overload_get_item(array: Any, index: Any) -> Any:
    return (lambda array, index: array[index]) if array.ndim == 1 else None


def _overload_choice(rng: Any, options: Any, p: Any = None) -> Any:
    """Implement `Generator.choice` for one item, with the same random draws as NumPy."""
    is_count = isinstance(options, types.Integer)
    if p is None or isinstance(p, types.NoneType | types.Omitted):
        if is_count:
            return lambda rng, options, p=None: rng.integers(0, options)
        return lambda rng, options, p=None: options[rng.integers(0, len(options))]
    if is_count:
        return lambda rng, options, p=None: _draw_index(rng, options, p)
    return lambda rng, options, p=None: options[_draw_index(rng, len(options), p)]


@register_jitable  # type: ignore[untyped-decorator]
def _draw_index(rng: np.random.Generator, count: int, p: Floats) -> int:
    if len(p) != count:
        raise ValueError("a and p must have same size")
    total, cumulative, uniform = 0.0, 0.0, rng.random()
    for probability in p:
        total += probability
    for index in range(count):
        cumulative += p[index]
        if cumulative / total > uniform:
            return index
    return count - 1


def _overload_abs(x: Any) -> Any:
    return (lambda x: np.abs(x)) if isinstance(x, types.Array) else None


def _overload_clip(a: Any, low: Any, high: Any) -> Any:
    is_scalar = all(isinstance(arg, types.Number) for arg in (a, low, high))
    return (lambda a, low, high: np.minimum(np.maximum(a, low), high)) if is_scalar else None


def _overload_set_row(array: Any, t: Any, value: Any) -> Any:
    def set_vector(array: Any, t: int, value: Any) -> None:
        for axis in range(array.shape[1]):
            array[t, axis] = value[axis]

    return set_vector if array.ndim > 1 else set_row


def _overload_get_coordinate(x: Any, axis: Any) -> Any:
    return (lambda x, axis: x[axis]) if isinstance(x, types.Array) else lambda x, axis: x


overload(get_row, strict=False)(lambda array, t: lambda array, t: array[t])
overload(compute_dot, strict=False)(lambda a, b: _compute_dot_by_loop)
overload(copy_if_array, strict=False)(_overload_copy_if_array)
overload(get_item, strict=False)(_overload_get_item)
overload(draw_integer, strict=False)(lambda rng, count: draw_integer)
overload_method(types.NumPyRandomGeneratorType, "choice", strict=False)(_overload_choice)
overload(abs, strict=False)(_overload_abs)
overload(np.clip, strict=False)(_overload_clip)
overload(set_row, strict=False)(_overload_set_row)
overload(is_float, strict=False)(_overload_is_float)
overload(get_coordinate, strict=False)(_overload_get_coordinate)
overload(is_vector, strict=False)(lambda x, template: lambda x, template: len(x) == len(template))
