"""Balls of Besov spaces, normed by the coefficients of B-splines at all dyadic scales."""

import math
from typing import NamedTuple

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.core.errors import InputError
from simlab.spaces.game_protocol import GameLike
from simlab.spaces.labels import get_corners, to_point_rows
from simlab.spaces.levels import MAX_BISECTIONS, MAX_LEVELS, MultilevelSpace
from simlab.spaces.splines import compute_splines

_MAX_BLOCK_SIZE = 64
_SAMPLED_COEFFICIENT_COUNT = 2**14  # coefficients of a random member's finest level


def get_longest_side(game: GameLike) -> float:
    low, high = get_corners(game)
    return float((high - low).max()) or 1.0


def get_dual_exponent(power: float) -> float:
    """Return the exponent of the norm that is dual to the ℓ-`power` norm."""
    return math.inf if power == 1 else 1 / (1 - 1 / power)


class SplineBall(NamedTuple):
    """The functions b + Σ amplitude(j)·θ(j, k)·B(j, k), with b in the label range and ‖θ‖ ≤ 1.

    The norm is ℓp with p = `norm_exponent`, over all levels j and indices k. B(j, k) are the tensor
    B-splines on the grid that divides the bounding cube into 2^j intervals along each axis.
    """

    game: GameLike
    order: float
    norm_exponent: float
    radius: float

    @property
    def decay_exponent(self) -> float:
        """The order s − m/p to which members are Hölder continuous."""
        return self.order - self.game.dimension / self.norm_exponent

    @property
    def degree(self) -> int:
        """The smallest spline degree that is smoother than the space (DeVore and Popov, 1988)."""
        return math.floor(self.order - 1 / self.norm_exponent) + 1

    def check_order(self) -> None:
        dimension = self.game.dimension
        if self.decay_exponent <= 0:
            min_order = dimension / self.norm_exponent
            raise InputError(
                f"{self.order:g} must be more than dimension/p = {min_order:g}, or "
                "members have no values at single points. Increase `order`.",
                ("order",),
            )
        if (self.degree + 1) ** dimension > _MAX_BLOCK_SIZE:
            raise InputError(
                f"{self.order:g} needs {self.degree + 1}^{dimension} splines on each cell, beyond "
                f"the limit of {_MAX_BLOCK_SIZE}. Reduce `order`, or use fewer coordinates.",
                ("order",),
            )

    def compute_amplitude(self, level: int) -> float:
        spacing = get_longest_side(self.game) * 0.5**level
        return float(self.radius * spacing**self.decay_exponent)

    def compute_tail_bound(self, level: int) -> float:
        """Bound the sum of a member's terms deeper than `level`, by Hölder's inequality."""
        dual = get_dual_exponent(self.norm_exponent)
        divisor = (1 - 0.5 ** (self.decay_exponent * dual)) ** (1 / dual)
        return float(self.compute_amplitude(level + 1) / divisor)

    def evaluate_splines(self, points: Floats, level: int) -> tuple[Floats, Floats]:
        """Return each point's cell on `level`, as an index per axis, and its B-spline values."""
        fractions = (points - get_corners(self.game)[0]) / get_longest_side(self.game)
        positions = fractions.clip(0, 1) * 2.0**level
        cells = np.minimum(np.floor(positions), 2.0**level - 1)
        return cells, compute_splines(positions - cells, self.degree)

    def build_space(self) -> MultilevelSpace:
        """Represent the ball as a `MultilevelSpace`.

        A B-spline covers at most (`degree` + 1)^dimension cells, which bounds the norm of the
        coefficients of the cells.
        """
        game, dimension = self.game, self.game.dimension
        steps = np.arange(dimension * min(MAX_BISECTIONS, MAX_LEVELS // dimension) + 1)
        norms = np.zeros(len(steps))
        norms[::dimension] = [self.compute_amplitude(j) for j in range(len(steps[::dimension]))]
        norms[0] += game.label_width / 2
        norms *= (self.degree + 1) ** (dimension / self.norm_exponent)
        tails = np.array([self.compute_tail_bound(step // dimension) for step in steps.tolist()])
        sides = np.full(dimension, get_longest_side(game))
        return MultilevelSpace(
            game, sides, steps[:-1] % dimension, self.degree, self.norm_exponent, norms, tails
        )

    def compute_max_change(self, distance: float) -> float:
        """Bound the change of a member over `distance`.

        A level's slope along an axis is at most twice its largest coefficient per knot spacing.
        """
        ratio = 2 * math.sqrt(self.game.dimension) * distance / get_longest_side(self.game)
        terms = [self.compute_amplitude(level) * min(ratio * 2.0**level, 2) for level in range(64)]
        tail = 2 * self.compute_tail_bound(63) if distance else 0.0
        return float(np.linalg.norm(terms, get_dual_exponent(self.norm_exponent))) + tail

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member with random signs and equal level norms, scaled into the label range."""
        game, dimension, degree = self.game, self.game.dimension, self.degree
        level_count = max(_SAMPLED_COEFFICIENT_COUNT.bit_length() // dimension, 1)
        grids = []
        for level in range(level_count):
            signs = rng.choice([-1.0, 1.0], (2**level + degree,) * dimension)
            norm = (level_count * signs.size) ** (1 / self.norm_exponent)
            grids.append(signs * self.compute_amplitude(level) / norm)
        supremum = sum(grid.max(initial=-grid.min()) for grid in grids)
        divisor = max(supremum * 2 / game.label_width, 1)
        offsets = np.indices((degree + 1,) * dimension).reshape(dimension, 1, -1)

        def evaluate_member(examples: Examples) -> Floats:
            total = np.zeros(len(examples))
            for level, grid in enumerate(grids):
                cells, values = self.evaluate_splines(to_point_rows(examples), level)
                total += (grid[*(cells.T[:, :, None].astype(int) + offsets)] * values).sum(axis=1)
            return (game.label_middle + total / divisor).clip(*game.label_range)

        return evaluate_member
