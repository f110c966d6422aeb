"""Implementations that follow Python's or NumPy's algorithm where Numba's has other results.

The order of additions matters beyond the last digit, because it decides ties in an `argmin`.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from simlab.compiler.functions import jit_function

_MAX_MULTIPLICATIONS = 16
_BLOCK_SIZE = 128
"""NumPy's `PW_BLOCKSIZE`: longer arrays are summed as two halves."""


def select_min(a: Any, b: Any) -> Any:
    return b if b < a else a


def select_max(a: Any, b: Any) -> Any:
    return b if b > a else a


def select_min_of_three(a: Any, b: Any, c: Any) -> Any:
    a = b if b < a else a
    return c if c < a else a


def select_max_of_three(a: Any, b: Any, c: Any) -> Any:
    a = b if b > a else a
    return c if c > a else a


def find_min(values: Any) -> Any:
    result = values[0]
    for value in values:
        result = value if value < result else result
    return result


def find_max(values: Any) -> Any:
    result = values[0]
    for value in values:
        result = value if value > result else result
    return result


@intrinsic  # type: ignore[untyped-decorator]
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), emit


def raise_to_power(base: float, exponent: float) -> float:
    """Return `base ** exponent`, more accurately than Numba and faster than C's `pow`.

    Small integer powers use compensated multiplication: Graillat, "Accurate floating-point product
    and exponentiation", IEEE Transactions on Computers 58(7), 2009.
    """
    x = float(base)
    if not (0 <= exponent <= _MAX_MULTIPLICATIONS and exponent == int(exponent)):
        return math.pow(x, float(exponent))
    if exponent <= 2:
        return x * x if exponent == 2 else x if exponent else 1.0
    power, error = x, 0.0
    for _ in range(1, int(exponent)):
        product = power * x
        power, error = product, error * x + _fma(power, x, -product)
    return power + error if error else power


def raise_array_to_power(base: Any, exponent: float) -> Any:
    return np.sqrt(base) if exponent == 0.5 else np.power(base, exponent)


@jit_function
def _sum_block(values: Any, start: int, stop: int) -> float:
    total, index = 0.0, start
    if stop - start >= 8:
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        while index + 8 <= stop:
            s0, s1 = s0 + values[index], s1 + values[index + 1]
            s2, s3 = s2 + values[index + 2], s3 + values[index + 3]
            s4, s5 = s4 + values[index + 4], s5 + values[index + 5]
            s6, s7 = s6 + values[index + 6], s7 + values[index + 7]
            index += 8
        total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for remaining in range(index, stop):
        total += values[remaining]
    return total


@jit_function
def _sum_blocks(values: Any) -> float:
    """Run NumPy's recursion with an explicit stack of the right halves and the left sums."""
    stops, left_sums, has_left_sum = np.empty(64, np.int64), np.empty(64), np.empty(64, np.bool_)
    start, stop, depth = 0, len(values), 0
    while True:
        while stop - start > _BLOCK_SIZE:
            stops[depth], has_left_sum[depth] = stop, False
            stop = start + (stop - start) // 16 * 8
            depth += 1
        total: float = _sum_block(values, start, stop)
        while depth and has_left_sum[depth - 1]:
            depth -= 1
            total += left_sums[depth]
        if not depth:
            return total
        left_sums[depth - 1], has_left_sum[depth - 1] = total, True
        start, stop = stop, stops[depth - 1]


@jit_function
def sum_vector(values: Any) -> float:
    """Sum `values` in the order of NumPy's pairwise summation."""
    count = len(values)
    return float(_sum_block(values, 0, count) if count <= _BLOCK_SIZE else _sum_blocks(values))


def sum_matrix(values: Any) -> float:
    return float(sum_vector(values.ravel()))


def sum_along_axis(values: Any, axis: int) -> Any:
    row_count, column_count = values.shape
    if axis % 2:
        sums = np.empty(row_count)
        for row in range(row_count):
            sums[row] = sum_vector(values[row])
        return sums
    sums = np.zeros(column_count)
    for row in range(row_count):
        for column in range(column_count):
            sums[column] += values[row, column]
    return sums


def compute_mean(values: Any) -> float:
    return float(sum_vector(values)) / len(values)


@jit_function
def compute_variance(values: Any) -> float:
    deviations = values - sum_vector(values) / len(values)
    return float(sum_vector(deviations * deviations)) / len(values)


def compute_standard_deviation(values: Any) -> float:
    return math.sqrt(compute_variance(values))


def compute_norm(values: Any) -> float:
    contiguous = np.ascontiguousarray(values)
    return math.sqrt(np.dot(contiguous, contiguous))


@jit_function
def _search_sorted(values: Any, key: float, is_right: bool) -> int:
    """Search for `key` with NumPy's midpoints, which decide the result if `values` is unsorted."""
    start, length = 0, len(values)
    while length:
        half = length // 2
        value = values[start + half]
        if is_right:
            is_before = value <= key or math.isnan(key)
        else:
            is_before = value < key or (math.isnan(key) and not math.isnan(value))
        start += max(half, 1) * is_before
        length -= max(half, 1)
    return start


def search_from_left(values: Any, key: float) -> int:
    return int(_search_sorted(values, key, False))


def search_from_right(values: Any, key: float) -> int:
    return int(_search_sorted(values, key, True))


def invert_matrix(matrix: Any) -> Any:
    return np.linalg.solve(matrix, np.eye(len(matrix)))


def clip_values(values: Any, low: float, high: float) -> Any:
    return np.minimum(np.maximum(values, low), high)
