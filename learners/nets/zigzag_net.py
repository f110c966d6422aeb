"""Kolmogorov and Tikhomirov's net of univariate Lipschitz functions, mixed by message passing.

Each function of the net is a zigzag: across each cell it rises or falls by ε = Y/n, within the
label range. Its values at the knots are the levels 0 … 2n, odd at even knots and even at odd knots.
A cell therefore has 2n possible segments, and the weights form a chain. The total weight of the
zigzags through a segment is the segment's weight times one message from each side.

Message entries can differ by more than the floating-point range, and at a jump in the labels the
smallest entries dominate the product. Each value therefore has a separate integer exponent.
"""

import math

import numpy as np
from numpy.typing import NDArray

import simlab
from simlab.arrays import Floats
from simlab.spaces.labels import count_outputs
from simlab.toolkit import jit

from ..kernels.row_learner import Regressor
from .expert_nets import ExpertNet
from .substitution import MixingConfig, apply_substitution

type Exponents = NDArray[np.int32]

_ZERO_EXPONENT = -(2**30)  # the exponent of a segment that does not exist
_MIN_EXPONENT = -90
_EXPONENT_BIAS, _FRACTION_BITS = 1023, 52


class ZigzagNet(ExpertNet):
    """A net of at most n·2^`cells` zigzags, where n is `steps`.

    A function whose slope is at most the zigzags' slope is within ε of a zigzag. Each class member
    is within `base_error` of such a function.
    """

    max_weight_count = 2**22

    def __init__(self, game: simlab.Game, steps: int, cells: int, base_error: float) -> None:
        self.game, self.step_count, self.cell_count = game, steps, cells
        self.weight_count = 2 * steps * cells
        self.log_size = math.log(steps) + cells * math.log(2)
        self.error = game.label_width / 2 / steps + base_error

    def create_regressor(self, mixing: MixingConfig) -> Regressor:
        return _ZigzagRegressor(self, mixing)

    def estimate_round_seconds(self) -> float:
        return 1e-9 * self.weight_count + 3e-8 * self.cell_count


@jit
class _ZigzagRegressor(Regressor):
    """The aggregating algorithm on a `ZigzagNet`.

    Row 3j holds knot j's message, and the next two rows hold the segments of the following cell.
    Column s holds the odd level 2s − 1, its segments to the adjacent levels, and the even level 2s.
    All messages are directed towards the most recently visited cell.
    """

    def __init__(self, net: ZigzagNet, mixing: MixingConfig) -> None:
        low, high = net.game.bounds
        self._low, self._scale = float(low), float(net.cell_count / (high - low or math.inf))
        self._cell_count, self._step_count, self._mixing = net.cell_count, net.step_count, mixing
        shape = count_outputs(net.game), 3 * net.cell_count + 1, net.step_count + 2
        self._fractions, self._exponents = np.ones(shape), np.zeros(shape, np.int32)
        for row in (1, 2):
            self._exponents[:, row::3, [0, -1]] = _ZERO_EXPONENT
        # Initialise the messages: a pass from the last cell reads only those that it has written.
        for fractions, exponents in zip(self._fractions, self._exponents, strict=True):
            _pass_messages(fractions, exponents, net.cell_count - 1, 0)
        self._cell, self._powers = 0, np.zeros(2 * net.step_count, np.int64)
        self._advice, self._weights = np.zeros(2 * net.step_count), np.zeros(2 * net.step_count)

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        advice, weights, powers = self._advice, self._weights, self._powers
        position = (point[0] - self._low) * self._scale
        cell = min(max(int(position), 0), self._cell_count - 1)
        odd, even, offset = 3 * cell, 3 * cell + 3, position - cell
        if cell % 2:
            odd, even, offset = even, odd, 1 - offset
        for output in range(len(out)):
            fractions, exponents, max_power = (
                self._fractions[output],
                self._exponents[output],
                -(2**62),
            )
            _pass_messages(fractions, exponents, self._cell, cell)
            for segment in range(len(advice)):
                s, side = segment // 2 + 1, segment % 2
                row, end = 3 * cell + 1 + side, s - 1 + side
                advice[segment] = (2 * s - 1 + (2 * side - 1) * offset) / self._step_count - 1
                weights[segment] = fractions[odd, s] * fractions[row, s] * fractions[even, end]
                powers[segment] = exponents[odd, s] + exponents[row, s] + exponents[even, end]
                max_power = max(max_power, powers[segment])
            for segment in range(len(advice)):
                power, weight = powers[segment] - max_power, weights[segment]
                weights[segment] = _scale_fraction(weight, power) if power > _MIN_EXPONENT else 0.0
            out[output] = apply_substitution(weights, advice, self._mixing)
        self._cell = cell

    def update(self, label: Floats) -> None:
        advice, mixing, first = self._advice, self._mixing, 3 * self._cell + 1
        for output in range(len(label)):
            fractions, exponents = self._fractions[output], self._exponents[output]
            y = (label[output] - mixing.midpoint) / mixing.half_width
            for segment in range(len(advice)):
                s, row = segment // 2 + 1, first + segment % 2
                factor = math.exp(-((y - advice[segment]) ** 2) / mixing.temperature)
                fractions[row, s], exponent = _split_float(fractions[row, s] * factor)
                exponents[row, s] += exponent


@jit(inline="always")
def _scale_fraction(fraction: float, exponent: int) -> float:
    """Return `fraction`·2^`exponent` for `exponent` ≤ 0, with the exponent clamped at −500."""
    bits = np.int64(max(exponent, -500) + _EXPONENT_BIAS) << _FRACTION_BITS
    return float(fraction * np.int64(bits).view(np.float64))


@jit(inline="always")
def _split_float(number: float) -> tuple[float, int]:
    """Split `number` into a fraction in [1, 2) and an exponent, as a vectorisable `frexp`."""
    bits = np.float64(number).view(np.int64)
    exponent = (bits >> _FRACTION_BITS) - _EXPONENT_BIAS
    fraction = np.int64(bits - (exponent << _FRACTION_BITS)).view(np.float64)
    return float(fraction), int(exponent)


@jit(fastmath={"contract"})
def _pass_messages(fractions: Floats, exponents: Exponents, cell: int, end_cell: int) -> None:
    """Redirect the messages that point towards `cell` so that they point towards `end_cell`."""
    width, f, e = fractions.shape[1], fractions.reshape(-1), exponents.reshape(-1)
    while cell != end_cell:
        source, target = (cell, cell + 1) if cell < end_cell else (cell + 1, cell)
        odd_levels = 1 - target % 2
        # Unsigned indices need no wraparound check, so the loop can be vectorised.
        out = np.uint64(3 * target * width + odd_levels)
        first = np.uint64(3 * source * width + 1 - odd_levels)
        second = np.uint64(3 * source * width + odd_levels)
        below = np.uint64((3 * cell + 1) * width + 1)
        above = np.uint64((3 * cell + 2) * width + odd_levels)
        for s in range(np.uint64(width - 1 - odd_levels)):
            lower, upper = e[first + s] + e[below + s], e[second + s] + e[above + s]
            max_power = max(lower, upper)
            fraction, exponent = _split_float(
                _scale_fraction(f[first + s] * f[below + s], lower - max_power)
                + _scale_fraction(f[second + s] * f[above + s], upper - max_power)
            )
            f[out + s], e[out + s] = fraction, max_power + exponent
        cell += 1 if cell < end_cell else -1
