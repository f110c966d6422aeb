"""Uniform B-splines on the unit cell: their values, and their coefficients on each half."""

import math
from functools import reduce
from typing import Any

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit


@jit
def fill_splines(position: Floats, buffer: Floats, out: Floats) -> None:
    """Write the tensor B-splines of a cell at `position`, in [0, 1] on each axis, to `out`.

    `buffer` holds the splines of one axis, so its length is the degree plus 1.
    """
    out[0], count = 1.0, 1
    for axis in range(len(position) if len(buffer) > 1 else 0):
        buffer[0] = 1.0
        for order in range(1, len(buffer)):  # the recurrence of Cox and de Boor
            carry = 0.0
            for k in range(order):
                term = buffer[k] * (position[axis] + (order - 1 - k)) / order
                buffer[k], carry = buffer[k] - term + carry, term
            buffer[order] = carry
        for index in range(count - 1, -1, -1):
            product = out[index]
            for k in range(len(buffer)):
                out[index * len(buffer) + k] = product * buffer[k]
        count *= len(buffer)


def compute_splines(positions: Floats, degree: int) -> Floats:
    """Return the (`degree` + 1)^dimension B-spline values, with one row for each position."""
    values = np.empty((len(positions), (degree + 1) ** positions.shape[1]))
    _fill_rows(np.ascontiguousarray(positions), np.empty(degree + 1), values)
    return values


@jit
def _fill_rows(positions: Floats, buffer: Floats, values: Floats) -> None:
    for row in range(len(positions)):
        fill_splines(positions[row], buffer, values[row])


def build_subdivision(degree: int, dimension: int, axis: int, side: int) -> Floats:
    """Return the matrix from a cell's spline coefficients to those of half `side` on `axis`."""
    if not degree:
        return np.ones((1, 1))
    half = np.zeros((degree + 1, degree + 1))
    for fine, coarse in np.ndindex(*half.shape):
        if (k := fine + side + degree - 2 * coarse) >= 0:
            half[fine, coarse] = math.comb(degree + 1, k) / 2**degree
    factors: list[Any] = [half if i == axis else np.eye(degree + 1) for i in range(dimension)]
    return np.asarray(reduce(np.kron, factors))
