"""Functions that rise once, at a fixed slope, from the bottom of the label range to the top."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simlab.arrays import Examples, Floats, Integers, Member
from simlab.classes.line import Line
from simlab.classes.line_class import LineClass
from simlab.classes.listed import ListedClass, Net
from simlab.core.errors import InputError
from simlab.plugins.parameters import key
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.sorted_rounds import FitResult, sum_losses

_MIN_RELATIVE_WIDTH = 1e-12  # relative to the examples; floats cannot resolve a narrower ramp
_MAX_NET_SIZE = 2**60


class Ramps(LineClass, ListedClass):
    """Ramps that rise at `slope` from the bottom of the label range to the top.

    A member is constant before and after its rising segment, which lies within the bounds.

    Parameters
    ----------
    slope : float
        The slope of the rising segment, in label units per example unit.

    Notes
    -----
    The best loss is exact under the absolute, squared and pinball losses. It is piecewise quadratic
    in the ramp's position, and one sweep over the pieces costs O(T log T). A net at scale α has
    about slope/(2α) members, so `hedge` learns ramps online with regret of order √(T·ln(slope·T)),
    although the paper presents them as not online learnable.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Definition 4.14, where the slope is M.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": {"type": "ramps", "slope": 10},
    ...     "adversary": {"type": "stochastic", "target": "random"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss < 1e-9
    True
    """

    slope: float = key(..., gt=0, examples=[10])

    def check_game(self) -> None:
        super().check_game()
        self.game.require_distances()
        left, right = self.game.bounds
        if self._ramp_width > (right - left) * (1 + 1e-9):
            raise InputError(
                f"at slope {self.slope:g}, a full-range ramp has width {self._ramp_width:g}, "
                f"and does not fit within the bounds [{left:g}, {right:g}]. Increase `slope`, or "
                "extend `bounds`.",
                ("slope",),
            )
        if self._ramp_width < _MIN_RELATIVE_WIDTH * max(abs(left), abs(right)):
            raise InputError(
                f"{self.slope:g} is too steep for floats to resolve the ramp. Use `thresholds`.",
                ("slope",),
            )

    def fit(self, line: Line, shape: LossShape) -> FitResult:
        low, width = self.game.label_range[0], self.game.label_width
        curvature, over, under = shape
        scaled_shape = LossShape(curvature * width, over, under)
        heights = (line.labels - low) / width
        anchor, height = _find_best_position(
            line.keys, heights, scaled_shape, self._ramp_width, *self.game.bounds
        )
        values = width * ((line.keys - anchor) / self._ramp_width + height).clip(0, 1)
        return FitResult(low + values, sum_losses(values, line.labels - low, *shape))

    def sample(self, rng: np.random.Generator) -> Member:
        offset = np.array([rng.uniform(0, self._max_offset)])
        return lambda examples: self._lines(examples, offset)[:, 0].clip(*self.game.label_range)

    def net(self, scale: float) -> Net:
        count = self._compute_net_size(scale)
        return self._build_net(count, np.array([0]), np.array([count]))

    def build_cover(self, examples: Examples, scale: float) -> Net:
        """Return the net's ramps that rise at one of `examples`, and one neighbour on each side."""
        count = self._compute_net_size(scale)
        if count == 1:
            return self.net(scale)
        spacing, offsets = self._max_offset / count, np.sort(examples) - self.game.bounds[0]
        positions = (offsets - self._ramp_width) / spacing - 0.5
        starts = np.floor(positions).clip(0, count - 1).astype(np.int64)
        stops = np.ceil(offsets / spacing - 0.5).clip(0, count - 1).astype(np.int64) + 1
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        return self._build_net(count, starts, stops - starts)

    def greatest_variation(self) -> float:
        return self.game.label_width

    def greatest_change(self, distance: float) -> float:
        return min(self.slope * distance, self.game.label_width)

    @property
    def _ramp_width(self) -> float:
        """The width of the rising segment."""
        return self.game.label_width / self.slope

    @property
    def _max_offset(self) -> float:
        """The maximum distance from the lower bound to the start of the rising segment."""
        left, right = self.game.bounds
        return max(float(right - left) - self._ramp_width, 0.0)

    def _compute_net_size(self, scale: float) -> int:
        if not self._max_offset:
            return 1
        size = self.slope * self._max_offset / (2 * scale) if scale else math.inf
        # The tolerance prevents rounding error in the units from adding a ramp.
        return max(math.ceil(min(size * (1 - 1e-9), _MAX_NET_SIZE)), 1)

    def _build_net(self, count: int, starts: Integers, lengths: Integers) -> Net:
        """Build a net from index ranges (`starts`, `lengths`) of `count` evenly spaced ramps."""
        spacing = self._max_offset / count
        ranges = _RampRanges(self._lines, spacing, starts, lengths)
        return Net(int(lengths.sum()), ranges, self.slope * spacing / 2)

    def _lines(self, examples: Examples, offsets: Floats) -> Floats:
        """Evaluate the unclipped ramps that start at `offsets` from the lower bound."""
        lines: Floats = (examples - self.game.bounds[0])[:, None] - offsets
        lines *= self.slope
        lines += self.game.label_range[0]
        return lines


@dataclass
class _RampRanges:
    """A callable that evaluates ranges of adjacent ramps, enumerated lazily."""

    evaluate_ramps: Callable[[Examples, Floats], Floats]
    spacing: float
    start_indices: Integers
    lengths: Integers

    def __call__(self, examples: Examples) -> Floats:
        return self.evaluate_ramps(examples, self._offsets)

    @cached_property
    def _offsets(self) -> Floats:
        skipped = self.start_indices + self.lengths - self.lengths.cumsum()
        indices = np.arange(self.lengths.sum()) + skipped.repeat(self.lengths)
        return np.asarray((indices + 0.5) * self.spacing)


def _find_best_position(
    examples: Floats, heights: Floats, shape: LossShape, width: float, left: float, right: float
) -> tuple[float, float]:
    """Return an example or a bound, and the height in [0, 1] of the best ramp there.

    As the ramp moves right, its value at an example leaves 1, crosses the label and reaches 0. Each
    of these events changes the slope of the total loss. A position is stored as an anchor and a
    height, because their difference would lose precision for a steep ramp.
    """
    count, (curvature, over, under) = len(examples), shape
    anchors = np.concatenate((examples, examples, examples, [left, right]))
    levels = np.concatenate((np.ones(count), heights.clip(0, 1), np.zeros(count), [0, 1]))
    at_top, at_bottom = -2 * curvature * (1 - heights) - over, -2 * curvature * heights - under
    slope_jumps = np.concatenate((at_top, np.full(count, over + under), at_bottom, [0, 0]))
    order = np.argsort((anchors - left) - levels * width, kind="stable")
    anchors, levels = anchors[order], levels[order]
    active = np.repeat([1, 0, -1, 0], [count, count, count, 2])[order].cumsum()[:-1]
    # While no example is on the rising segment, the loss is constant.
    steps = np.where(active, np.diff(anchors) / width - np.diff(levels), 0.0)
    curvatures = 2 * curvature * active
    slopes = (slope_jumps[order][:-1] + curvatures * steps).cumsum() - curvatures * steps
    losses = np.append(0.0, (steps * (slopes + curvatures * steps / 2)).cumsum())

    first, last = np.flatnonzero(order >= 3 * count)
    shifts = np.zeros(len(losses))
    if curvature:
        minimisers = (-slopes / np.maximum(curvatures, curvature)).clip(0, steps)
        shifts[first:last] = minimisers[first:last]
        losses[:-1] += shifts[:-1] * (slopes + curvatures * shifts[:-1] / 2)
    best = first + losses[first : last + 1].argmin()
    return float(anchors[best]), float(levels[best] - shifts[best])
