"""Run-time conditions under which a compiled operation agrees with Python.

Compiled code cannot distinguish a Python number from a NumPy scalar, and the two differ in edge
cases: `1.0 / 0` raises, whereas `np.float64(1) / 0` is infinite. A failed guard therefore only
stops the compiled code, and the game is replayed in Python.

A guard takes the leading operands of its operation. A postcondition takes the result before them.
"""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

_MAX_EXACT = 2**53
"""Integers of smaller magnitude convert to float64 without rounding."""
_MIN_INT64 = -(2**63)


def _define_overflow_test(instruction: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_value(getattr(builder, f"{instruction}_with_overflow")(*values), 1)

    def define_intrinsic(context: Any, a: Any, b: Any) -> Any:
        return types.boolean(types.int64, types.int64), emit

    return intrinsic(define_intrinsic)


_sum_overflows, _difference_overflows, _product_overflows = map(
    _define_overflow_test, ("sadd", "ssub", "smul")
)


def sum_fits_int64(a: int, b: int) -> bool:
    return not _sum_overflows(a, b)


def difference_fits_int64(a: int, b: int) -> bool:
    return not _difference_overflows(a, b)


def product_fits_int64(a: int, b: int) -> bool:
    return not _product_overflows(a, b)


def negation_fits_int64(a: int) -> bool:
    return a != _MIN_INT64


def quotient_fits_int64(a: int, b: int) -> bool:
    return b != 0 and a != _MIN_INT64


def power_fits_int64(a: int, b: int) -> bool:
    return 0 <= b < _MAX_EXACT and (
        (b <= 2 and abs(float(a)) < 2.0**31) or abs(math.pow(float(a), float(b))) < _MAX_EXACT
    )


def left_shift_fits_int64(a: int, b: int) -> bool:
    return 0 <= b < 64 and (a << b) >> b == a


def shift_count_is_in_range(a: int, b: int) -> bool:
    return 0 <= b < 64


def value_is_below_2_to_53(a: float) -> bool:
    return -_MAX_EXACT < a < _MAX_EXACT


def second_value_is_below_2_to_53(a: float, b: float) -> bool:
    return -_MAX_EXACT < b < _MAX_EXACT


def both_values_are_below_2_to_53(a: float, b: float) -> bool:
    return -_MAX_EXACT < a < _MAX_EXACT and -_MAX_EXACT < b < _MAX_EXACT


def all_values_are_below_2_to_53(a: int, b: int, c: int) -> bool:
    return max(abs(float(a)), abs(float(b)), abs(float(c))) < _MAX_EXACT


def stored_value_is_below_2_to_53(array: Any, index: Any, value: float) -> bool:
    return -_MAX_EXACT < value < _MAX_EXACT


def possible_integer_is_below_2_to_53(a: float) -> bool:
    return not _MAX_EXACT <= abs(a) < math.inf


def divisor_is_nonzero(a: float, b: float) -> bool:
    return b != 0


def divisor_is_nonzero_and_values_are_below_2_to_53(a: float, b: float) -> bool:
    return b != 0 and -_MAX_EXACT < a < _MAX_EXACT and -_MAX_EXACT < b < _MAX_EXACT


def result_is_finite(result: float, a: float) -> bool:
    return math.isfinite(result) or math.isnan(a)


def shape_is_broadcastable(a: Any, b: Any) -> bool:
    for axis in range(1, b.ndim + 1):
        if b.shape[-axis] != a.shape[-axis] and b.shape[-axis] != 1:
            return False
    return True


def lengths_are_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b)


def inner_dimensions_are_equal(a: Any, b: Any) -> bool:
    return bool(a.shape[-1] == len(b) and a.size and b.size)


def matrix_is_square(a: Any) -> bool:
    return bool(a.shape[0] == a.shape[1] > 0)


def system_is_square(a: Any, b: Any) -> bool:
    return bool(a.shape[0] == a.shape[1] == len(b) > 0)


def index_is_in_range(a: Any, index: int) -> bool:
    return -len(a) <= index < len(a)


def row_index_is_in_range(a: Any, index: tuple[int, slice]) -> bool:
    return bool(-a.shape[0] <= index[0] < a.shape[0])


def column_index_is_in_range(a: Any, index: tuple[slice, int]) -> bool:
    return bool(-a.shape[1] <= index[1] < a.shape[1])


def step_is_nonzero_and_below_2_to_53(start: Any, stop: Any, step: int) -> bool:
    return step != 0 and -_MAX_EXACT < step < _MAX_EXACT


def indices_are_in_range(a: Any, indices: Any) -> bool:
    is_in_range = True
    for index in indices:
        is_in_range &= -len(a) <= index < len(a)
    return is_in_range


def array_is_not_empty(a: Any) -> bool:
    return bool(a.size)


def axis_is_in_range(a: Any, axis: int) -> bool:
    return -2 <= axis < 2


def array_is_finite(a: Any) -> bool:
    is_finite = len(a) > 0
    for value in a:
        is_finite &= math.isfinite(value)
    return is_finite


def array_has_no_ties(order: Any, a: Any) -> bool:
    is_increasing = True
    for index in range(1, len(a)):
        is_increasing &= a[order[index - 1]] < a[order[index]]
    return is_increasing


def parameter_is_positive(rng: Any, a: float) -> bool:
    return 0 < a < math.inf


def parameters_are_positive(rng: Any, a: float, b: float) -> bool:
    return 0 < a < math.inf and 0 < b < math.inf


def scale_is_not_negative(rng: Any, location: float, scale: float) -> bool:
    return math.copysign(1.0, scale) > 0


def interval_is_finite_and_not_empty(rng: Any, low: float, high: float) -> bool:
    return 0 < float(high) - float(low) < math.inf


def range_fits_int64_and_is_not_empty(rng: Any, low: int, high: int) -> bool:
    return low < high and not _difference_overflows(high, low)


def options_are_not_empty(rng: Any, options: Any) -> bool:
    return len(options) > 0


def probabilities_sum_to_one(rng: Any, options: Any, p: Any) -> bool:
    total = 0.0
    for probability in p:
        total += probability if probability >= 0 else math.nan
    return abs(total - 1) < 1e-8  # NumPy's tolerance is 1.5e-8.
