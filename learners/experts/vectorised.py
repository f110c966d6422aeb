"""Exponential, minimum and maximum functions that the compiler can vectorise in a loop."""

import math

import numpy as np

from simlab.arrays import Floats
from simlab.toolkit import jit

_TAYLOR_COEFFICIENTS = tuple(math.log(2) ** power / math.factorial(power) for power in range(12))
_MIN_EXPONENT = -500.0  # 2^-500 is a negligible weight, and its products are still normal floats
_EXPONENT_OFFSET = 2.0**52 + 1023  # integer + offset has the biased exponent in its low bits


@jit(fastmath={"contract", "nnan", "nsz"})
def compute_exp2(power: float) -> float:
    """Compute 2^max(`power`, −500) to 14 digits, for `power` ≤ 0."""
    power = max(power, _MIN_EXPONENT)
    exponent = np.rint(power)
    x, c = power - exponent, _TAYLOR_COEFFICIENTS
    # Estrin's scheme has shorter dependency chains than Horner's, so it pipelines better.
    square = x * x
    low = (c[0] + x * c[1]) + square * (c[2] + x * c[3])
    middle = (c[4] + x * c[5]) + square * (c[6] + x * c[7])
    high = (c[8] + x * c[9]) + square * (c[10] + x * c[11])
    fraction = low + square * square * (middle + square * square * high)
    bits = np.float64(exponent + _EXPONENT_OFFSET).view(np.int64) << 52
    return float(fraction * np.int64(bits).view(np.float64))


@jit
def find_min_max(values: Floats) -> tuple[float, float]:
    """Return the minimum and maximum of `values`. A NaN in `values` makes one result NaN."""
    low, high = np.int64(2**63 - 1), np.int64(-(2**63))
    for index in range(len(values)):
        low, high = min(low, to_sort_key(values[index])), max(high, to_sort_key(values[index]))
    return from_sort_key(low), from_sort_key(high)


@jit
def to_sort_key(value: float) -> np.int64:
    """Map `value` to an integer such that integer order matches float order."""
    bits = np.float64(value).view(np.int64)
    return np.int64(bits ^ ((bits >> 63) & (2**63 - 1)))


@jit
def from_sort_key(key: np.int64) -> float:
    return float(np.int64(key ^ ((key >> 63) & (2**63 - 1))).view(np.float64))
