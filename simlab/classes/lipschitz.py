"""Lipschitz functions."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.line import Line
from simlab.classes.line_class import MAX_PIECES, LineClass, get_solvable_shape, sample_random_walk
from simlab.compiler import jit
from simlab.core.cost import Cost
from simlab.core.errors import InputError
from simlab.plugins.game import Game
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.best import Best
from simlab.solvers.holder_fit import estimate_holder_cost
from simlab.solvers.lipschitz_heaps import find_minima_by_heaps
from simlab.solvers.lipschitz_space import solve_lipschitz
from simlab.solvers.lipschitz_tree import find_minima_by_tree
from simlab.solvers.lipschitz_variation import fit_within_variation
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.sorted_rounds import FitResult, normalise_slopes

MAX_PAIR_COUNT = 2 * 10**11
"""The limit on rounds squared times coordinates."""
MAX_PINBALL_ROUNDS = 2**16
"""The limit on rounds under a pinball loss, whose network flow can cost about T^2.5."""

# Heaps are faster than the tree, but their worst case grows with the smaller integer slope, and
# their rounding error with constant·(example span)/(label spread).
_MAX_HEAP_SLOPE = 128
_MAX_HEAP_VARIATION = 256


def fit_lipschitz(line: Line, shape: LossShape, constant: float) -> FitResult:
    """Fit the best function on a line whose slope is at most `constant` in magnitude.

    The cost of the best path that ends at a value is convex in that value. Each label adds its
    loss, and each step shifts the two sides of the minimum apart by the maximum change of the path.

    >>> line = Line.of(np.array([0.1, 0.5, 0.9]), np.array([0.0, 1.0, 0.0]))
    >>> round(fit_lipschitz(line, LossShape(0.0, 1.0, 1.0), constant=1).loss, 9)
    0.6
    """
    keys, constant = line.keys, float(constant)
    with np.errstate(over="ignore"):  # overflow to infinity correctly means no constraint
        if (np.abs(np.diff(line.labels)) <= constant * np.diff(keys)).all():
            return FitResult(line.labels.copy(), 0.0)
    labels = line.labels - line.label_offset
    if shape.curvature:
        values = find_minima_by_tree(keys, labels, constant, True, 0.0, 0.0)
    else:
        over, under = normalise_slopes(shape)
        max_change = constant * float(keys[-1] - keys[0])
        is_precise = max_change <= _MAX_HEAP_VARIATION * np.ptp(labels)
        if is_precise and 1 <= min(over, under) <= _MAX_HEAP_SLOPE:
            values = find_minima_by_heaps(keys, labels, constant, over, under)
        else:
            values = find_minima_by_tree(keys, labels, constant, False, over, under)
    _backtrack_path(keys, values, constant)
    return line.build_fit(values, shape)


@jit
def _backtrack_path(keys: Floats, values: Floats, constant: float) -> None:
    """Clip `values` in place, last to first, so that no slope exceeds `constant`."""
    # Compute a linear segment from its last point, so that rounding does not lose tiny steps.
    floor_index = ceiling_index = len(keys) - 1
    for i in range(len(keys) - 2, -1, -1):
        if keys[i] == keys[i + 1]:
            values[i] = values[i + 1]
            continue
        floor = values[floor_index] - constant * (keys[floor_index] - keys[i])
        ceiling = values[ceiling_index] + constant * (keys[ceiling_index] - keys[i])
        target = values[i]
        values[i] = min(max(target, floor), ceiling)
        if target >= floor:
            floor_index = i
        if target <= ceiling:
            ceiling_index = i


def sample_piecewise_linear(
    game: Game, rng: np.random.Generator, constant: float, variation: float
) -> Member:
    """Sample a piecewise linear function with slopes from half the maximum to the maximum.

    If `variation` is less than `constant` allows, each piece is constant on a fraction of its
    length.
    """
    # An aggregation samples one function for each coordinate, so limit the total piece count.
    max_pieces = min(MAX_PIECES - 8, 1024 * MAX_PIECES // game.dimension)
    count = int(min(2 * variation / game.label_width, max_pieces) + rng.integers(2, 6))
    left, right = game.bounds
    max_change = constant * (right - left)
    fraction = variation / max_change if variation < max_change else 1.0
    starts = np.arange(count) + ((1 - fraction) * rng.random(count) if fraction < 1 else 0)
    positions = np.column_stack((starts, starts + fraction)).ravel()
    knots = left + (right - left) * positions / count
    steps = variation / count * rng.uniform(0.5, 1, count)
    values = sample_random_walk(game, rng, steps).repeat(2)[1:-1]
    return lambda examples: np.interp(examples, knots, values).clip(*game.label_range)


def sample_radial_function(game: Game, rng: np.random.Generator, constant: float) -> Member:
    """Sample a triangle wave of the distance to the nearest of a few random centres."""
    centres = rng.uniform(*game.bounds, (rng.integers(2, 6), game.dimension))
    slope, phase = constant / game.label_width * rng.uniform(0.5, 1), rng.uniform(0, 2)

    def evaluate_member(examples: Examples) -> Floats:
        nearest = np.min([np.linalg.norm(examples - centre, axis=1) for centre in centres], axis=0)
        fractions = np.abs((phase + slope * nearest) % 2 - 1)
        return np.asarray(np.interp(fractions, (0, 1), game.label_range))

    return evaluate_member


def check_pair_count(game: Game) -> None:
    """Raise `InputError` if `game.horizon` exceeds the round limit of the best-loss solver."""
    max_rounds = math.isqrt(MAX_PAIR_COUNT // game.dimension)
    if not get_solvable_shape(game.loss).curvature:
        max_rounds = min(max_rounds, MAX_PINBALL_ROUNDS)
    if game.horizon > max_rounds:
        raise InputError(
            f"{game.horizon:,} rounds exceed the limit of {max_rounds:,} for the best loss in "
            f"{game.dimension:,} dimensions, under this loss. Reduce `horizon`."
        )


class Lipschitz(LineClass):
    """Functions that change by at most `constant` per unit of Euclidean distance.

    The class needs distances, so it rejects exact examples.

    Parameters
    ----------
    constant : float
        The maximum slope, in label units per example unit.
    variation : float, optional
        On a line, an additional limit on total variation, in the labels' units.

    Notes
    -----
    On a line the best loss is exact under the absolute, squared and pinball losses, with or without
    `variation`. The dynamic program costs O(T log T).

    In n dimensions the best loss is exact under the absolute and pinball losses, by the network
    simplex method, and a narrow bracket under the squared loss. Both cost more than linear time, so
    n·T² is limited to 2·10¹¹. The network simplex method also limits T to 65,536.

    References
    ----------
    Agarwal, Phillips and Sadri (2010), for the dynamic program. "Transductive and
    Learning-Augmented Online Regression", Corollary 4.13, for the class with `variation`.

    Examples
    --------
    >>> from simlab.losses import Absolute
    >>> examples, labels = np.array([0.0, 0.25]), np.array([0.0, 1.0])
    >>> Lipschitz(constant=2).best(examples, labels, Absolute())
    Best(loss=0.5, gap=0.0)
    """

    size_key: ClassVar[str] = "constant"

    constant: float = key(..., ge=0, examples=[2])
    variation: float | None = key(None, ge=0)

    def check_game(self) -> None:
        game = self.game
        game.require_distances()
        if not self._solves_log_loss(game.loss):
            get_solvable_shape(game.loss)
        if game.dimension > 1:
            if self.variation is not None:
                raise InputError(
                    f"needs examples on a line, but examples have {game.dimension} coordinates. "
                    "Remove `variation`, or use one coordinate.",
                    ("variation",),
                )
            check_pair_count(game)

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        if examples.ndim == 1:
            return super().best(examples, labels, loss)
        points = self.constant * (examples - examples.min(axis=0))
        return solve_lipschitz(points, labels, get_solvable_shape(loss))

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        if examples.ndim == 1:
            return super().best_at(examples, labels, loss, rounds)
        return [self.best(examples[:count], labels[:count], loss) for count in rounds]

    def fit(self, line: Line, shape: LossShape) -> FitResult:
        fit = fit_lipschitz(line, shape, self.constant)
        if self.variation is None:
            return fit
        return fit_within_variation(line, shape, self.constant, self.variation, fit)

    def _has_only_order_constraints(self) -> bool:
        return 0 in (self.constant, self.variation) and self.game.dimension == 1

    def sample(self, rng: np.random.Generator) -> Member:
        variation = self.greatest_variation()
        if variation is None:
            return sample_radial_function(self.game, rng, self.constant)
        return sample_piecewise_linear(self.game, rng, self.constant, variation)

    def greatest_variation(self) -> float | None:
        if self.game.dimension > 1:
            return None
        left, right = self.game.bounds
        return min(self.constant * float(right - left), self._max_variation)

    def greatest_change(self, distance: float) -> float:
        return min(self.constant * distance, self.game.label_width, self._max_variation)

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        size = self.game.dimension
        return super().rough_cost(rounds) if size == 1 else estimate_holder_cost(size, rounds)

    @property
    def _max_variation(self) -> float:
        return math.inf if self.variation is None else self.variation
