"""Exact examples: numbers of unlimited precision.

Any `fractions.Fraction` is an exact example. Bisection needs one more bit in each round, so its
midpoints share one bit string: memory is linear, and two midpoints compare in constant time.
"""

import operator
from collections.abc import Callable
from fractions import Fraction
from itertools import repeat
from typing import Any

import numpy as np

from simlab.arrays import Booleans, Examples, Floats, Integers

_FLOAT_BITS = 1100  # No float in [0, 1] has a nonzero bit beyond this binary position.


class Bisection:
    """The exact midpoints of a repeated bisection of [0, 1].

    Parameters
    ----------
    upward : numpy.ndarray of bool
        For each step, True to keep the upper half of the interval, and False to keep the lower
        half.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import Bisection
    >>> bisection = Bisection(np.array([True, False, True]))
    >>> [float(x) for x in bisection.create_midpoints()]
    [0.5, 0.75, 0.625]
    """

    def __init__(self, upward: Booleans) -> None:
        self.step_count = len(upward)
        self.bits = int.from_bytes(np.packbits(upward).tobytes()) >> (-self.step_count % 8)
        # A midpoint is below all later midpoints if its step is upward, and above them otherwise.
        step = np.arange(self.step_count)
        self._sort_keys: list[int] = np.where(upward, step, 2 * self.step_count - step).tolist()
        self._stand_ins: dict[int, Fraction] = {}

    def compute_fraction(self, step: int) -> Fraction:
        """Compute the exact value of one midpoint.

        Parameters
        ----------
        step : int
            The index of the midpoint, from 0.

        Returns
        -------
        fractions.Fraction
            The midpoint, whose denominator is `2 ** (step + 1)`.
        """
        return Fraction(2 * (self.bits >> (self.step_count - step)) + 1, 2 ** (step + 1))

    def get_stand_in(self, step: int) -> Fraction:
        """Return a fraction of bounded size that compares with every float as the midpoint does.

        Parameters
        ----------
        step : int
            The index of the midpoint, from 0.

        Returns
        -------
        fractions.Fraction
            The midpoint of step `min(step, 1100)`, which is cached.
        """
        step = min(step, _FLOAT_BITS)
        if step not in self._stand_ins:
            self._stand_ins[step] = self.compute_fraction(step)
        return self._stand_ins[step]

    def create_midpoints(self) -> Examples:
        """Create all midpoints as exact examples.

        Returns
        -------
        numpy.ndarray
            An object array with one `Midpoint` for each step.
        """
        steps = range(min(self.step_count, _FLOAT_BITS + 1))
        rounded = [(2 * (self.bits >> (self.step_count - i)) + 1) / (2 << i) for i in steps]
        rounded += rounded[-1:] * (self.step_count - len(rounded))
        points = map(Midpoint, repeat(self), range(self.step_count), self._sort_keys, rounded)
        return np.fromiter(points, dtype=object, count=self.step_count)


def _create_comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Midpoint, Any], bool]:
    def compare_midpoint(self: Midpoint, other: Any) -> bool:
        if type(other) is Midpoint:
            if other.bisection is self.bisection:
                return compare(self.sort_key, other.sort_key)
            other = other.as_fraction()
        elif isinstance(other, float):
            # Rounding is monotonic, so only a tie needs more bits.
            is_tie = self.nearest_float == other
            value = self.bisection.get_stand_in(self.step) if is_tie else self.nearest_float
            return compare(value, other)
        return compare(self.as_fraction(), other)

    return compare_midpoint


def _create_operators(apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return (
        lambda self, other: apply(self.as_fraction(), other),
        lambda self, other: apply(other, self.as_fraction()),
    )


class Midpoint:
    """One midpoint of a `Bisection`, with the comparisons and arithmetic of its exact fraction."""

    __slots__ = ("bisection", "nearest_float", "sort_key", "step")

    def __init__(self, bisection: Bisection, step: int, sort_key: int, rounded: float) -> None:
        self.bisection = bisection
        self.step = step
        self.sort_key = sort_key
        self.nearest_float = rounded

    def as_fraction(self) -> Fraction:
        if self.step <= _FLOAT_BITS:
            return self.bisection.get_stand_in(self.step)
        return self.bisection.compute_fraction(self.step)

    def __float__(self) -> float:
        return self.nearest_float

    def __hash__(self) -> int:
        return hash(self.as_fraction())

    def __repr__(self) -> str:
        return f"Midpoint({self.nearest_float!r}, bits={self.step + 1})"

    __eq__ = _create_comparison(operator.eq)
    __ne__ = _create_comparison(operator.ne)
    __lt__ = _create_comparison(operator.lt)
    __le__ = _create_comparison(operator.le)
    __gt__ = _create_comparison(operator.gt)
    __ge__ = _create_comparison(operator.ge)
    __add__, __radd__ = _create_operators(operator.add)
    __sub__, __rsub__ = _create_operators(operator.sub)
    __mul__, __rmul__ = _create_operators(operator.mul)
    __truediv__, __rtruediv__ = _create_operators(operator.truediv)


def compute_sort_keys(examples: Examples) -> Floats:
    """Compute floats that have the same order and ties as `examples`.

    Parameters
    ----------
    examples : numpy.ndarray
        Scalar examples: floats, or exact numbers in an object array.

    Returns
    -------
    numpy.ndarray
        One sort key per example. A float array is returned unchanged.

    Examples
    --------
    >>> from fractions import Fraction
    >>> import numpy as np
    >>> from simlab.toolkit import compute_sort_keys
    >>> compute_sort_keys(np.array([Fraction(2, 3), Fraction(1, 3), Fraction(2, 3)]))
    array([1., 0., 1.])
    """
    if examples.dtype != object:
        return examples
    points = examples.tolist()
    is_midpoint = np.array([type(x) is Midpoint for x in points], dtype=np.bool_)
    exact_points, floats = examples[is_midpoint].tolist(), examples[~is_midpoint].tolist()
    if len({x.bisection for x in exact_points}) <= 1 and set(map(type, floats)) <= {float}:
        keys = np.array([x.sort_key for x in exact_points], dtype=np.float64)
        if not floats:
            return keys
        # Rounding is monotonic, and `sort_key` breaks ties unless a midpoint ties with a float.
        rounded = np.array([x.nearest_float for x in exact_points], dtype=np.float64)
        if not np.isin(floats, rounded).any():
            examples = np.empty(len(points), np.complex128)
            examples[is_midpoint], examples[~is_midpoint] = rounded + 1j * keys, floats
    return np.unique(examples, return_inverse=True)[1].astype(np.float64)


def compute_stand_ins(examples: Examples) -> Floats:
    """Return the floats nearest to `examples`, raised by one ulp for each tie from rounding."""
    keys = compute_sort_keys(examples)
    _, first_indices, ranks = np.unique(keys, return_index=True, return_inverse=True)
    nearest = examples[first_indices].astype(np.float64)
    # Non-negative floats have the same order as their bit patterns.
    bits = np.abs(nearest).view(np.int64) * np.sign(nearest).astype(np.int64)
    steps = np.arange(len(first_indices))
    bits = np.maximum.accumulate(bits - steps) + steps
    return np.asarray(np.copysign(np.abs(bits).view(np.float64), bits)[ranks])


def count_below(sorted_values: Examples, examples: Examples) -> Integers:
    """Return, for each of `examples`, the number of smaller entries in `sorted_values`."""
    if examples.dtype != object or sorted_values.dtype == object:
        return sorted_values.searchsorted(examples)
    # NumPy would convert every float to an object. Rounding preserves order, except for ties.
    rounded = examples.astype(np.float64)
    below = sorted_values.searchsorted(rounded)
    right_indices = sorted_values.searchsorted(rounded, side="right")
    for tie in np.flatnonzero(below != right_indices):
        if examples[tie] > rounded.item(tie):
            below[tie] = right_indices[tie]
    return below


def compute_fingerprint(examples: Examples) -> bytes:
    """Return a fingerprint of `examples`. Equal fingerprints imply equal examples."""
    if examples.dtype != object:
        return examples.tobytes()
    bisections: dict[Bisection, int] = {}
    tokens = [
        f"{bisections.setdefault(x.bisection, len(bisections))}@{x.step}"
        if type(x) is Midpoint
        else "{:x}/{:x}".format(*x.as_integer_ratio())
        for x in examples.tolist()
    ]
    tokens += [f"{bisection.step_count}:{bisection.bits:x}" for bisection in bisections]
    return " ".join(tokens).encode()
