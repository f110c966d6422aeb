"""Functions stored as sums of features, in feature, kernel or tree form.

Features are scaled to norm at most 1, in the dual of the ℓp norm on the weights.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from simlab import uncompiled
from simlab.arrays import Examples, Floats
from simlab.spaces.feature_map import BlockFeatureMap, FeatureMap
from simlab.spaces.features import build_features
from simlab.spaces.labels import count_outputs, get_label_radius, to_point_rows
from simlab.spaces.levels import CellTree, MultilevelSpace
from simlab.spaces.series import Kernel, SeriesSpace
from simlab.toolkit import Interface, jit

from .space_learner import KernelLearner


@jit
class Expansion(ABC):
    """The function x ↦ w·φ(x), with one weight vector w per real coordinate of a label.

    `_values` holds the current point's features, in blocks. The weights of block j are
    `weights[_nodes[j]]`. Only the first `_width` entries of each block are used.
    """

    __interface__ = Interface(
        "expansion",
        {
            "set_point": "int vector -> float",
            "evaluate": "int float -> float",
            "add_features": "int float -> None",
        },
    )

    features: FeatureMap | None = None
    tail_error = 0.0

    def __init__(self, norm: float, block_count: int, width: int, output_count: int) -> None:
        self.norm = float(norm)
        """The maximum norm of a class member's weights."""
        self.weights, self._values = (
            np.zeros((1, output_count, width)),
            np.zeros((block_count, width)),
        )
        self._nodes, self._width = np.zeros(block_count, np.int64), width

    @abstractmethod
    def set_point(self, t: int, point: Floats) -> float:
        """Compute the features of `point` in round `t`, and return their squared Euclidean norm."""

    def evaluate(self, output: int, power: float) -> float:
        """Return link(w)·φ at the current point, which equals w·φ if `power` is 2."""
        weights, values, nodes, total = self.weights, self._values, self._nodes, 0.0
        for block in range(len(nodes)):
            for k in range(self._width):
                total += apply_link(weights[nodes[block], output, k], power) * values[block, k]
        return total

    def add_features(self, output: int, factor: float) -> None:
        """Add `factor` times the current point's features to the weights of `output`."""
        weights, values, nodes = self.weights, self._values, self._nodes
        for block in range(len(nodes)):
            for k in range(self._width):
                weights[nodes[block], output, k] += factor * values[block, k]

    def get_error(self) -> float:
        """Return an upper bound on the features' RMS error in approximating a class member."""
        return self.features.get_error() if self.features else self.tail_error


def apply_link(total: float, power: float) -> float:
    """Return the derivative of |`total`|^q/q, where q is the dual exponent of `power`."""
    return total if power == 2 else math.copysign(abs(total) ** (1 / (power - 1)), total)


@jit
class FeatureExpansion(Expansion):
    """An expansion with one weight for each of finitely many features."""

    features: FeatureMap

    def __init__(self, space: SeriesSpace, power: float) -> None:
        self.features = build_features(space)
        count = self.features.feature_count
        self._max_norm = space.compute_tail_bound(-1) * count ** (1 / 2 - 1 / power) or 1.0
        super().__init__(space.norm * self._max_norm, 1, count, count_outputs(space.game))

    def set_point(self, t: int, point: Floats) -> float:
        values, max_norm, squared_norm = self._values[0], self._max_norm, 0.0
        self.features.fill(t, point, values)
        for k in range(len(values)):
            values[k] /= max_norm
            squared_norm += values[k] * values[k]
        return squared_norm


@jit
class KernelExpansion(Expansion):
    """An expansion with one weight for each round's kernel section K(xₜ, ·)."""

    features: FeatureMap

    def __init__(self, space: Kernel) -> None:
        game, max_norm = space.game, space.compute_tail_bound(-1) or 1.0
        super().__init__(space.norm * max_norm, 1, game.horizon, count_outputs(game))
        self.features, self._round, self._width = _KernelSections(space, max_norm), 0, 0

    def set_point(self, t: int, point: Floats) -> float:
        self.features.fill(t, point, self._values[0])
        self._round, self._width = t, max(self._width, t + 1)
        return float(self._values[0, t])

    def add_features(self, output: int, factor: float) -> None:
        self.weights[0, output, self._round] += factor


class _KernelSections(BlockFeatureMap):
    """The kernel values between a round's point and the points of all rounds so far."""

    def __init__(self, space: Kernel, max_norm: float) -> None:
        super().__init__(space.game.horizon)
        self._space, self._max_norm, self._point_count = space, max_norm, 0
        self._points = np.zeros((self.feature_count, space.game.dimension))

    def compute_rows(self, t: int, examples: Examples) -> Floats:
        points = to_point_rows(examples)
        self._points[np.arange(t, t + len(points))] = points  # raises beyond the horizon
        self._point_count = max(self._point_count, t + len(points))
        gram = self._space.compute_gram(points, self._points[: self._point_count])
        return gram / self._max_norm**2


@jit
class TreeExpansion(Expansion):
    """An expansion in the B-splines of a tree's cells.

    The B-splines are scaled so that a class member's norm is the sum of its norms on each level.
    `rate` is the regret per unit of norm, in units of Y, and determines the tree's depth.
    """

    def __init__(self, space: MultilevelSpace, power: float, rate: float) -> None:
        game, norms = space.game, space.compute_norms(power)
        label_radius = get_label_radius(game, space.centre)
        depth = space.choose_depth(rate * label_radius * norms.cumsum(), count_outputs(game) + 2)
        super().__init__(norms[: depth + 1].sum(), depth + 1, space.block_size, count_outputs(game))
        self.tail_error = float(space.tail_bounds[depth])
        self._scales = (norms[: depth + 1] / self.norm) ** (1 - 1 / power)
        self._cells = CellTree(space, depth)
        self._nodes = self._cells.nodes

    def set_point(self, t: int, point: Floats) -> float:
        """Evaluate the B-splines of all cells that contain `point`, from the leaf to the root."""
        if self._cells.is_full():
            self._grow_weights()
        cells, values, scales, squared_norm = self._cells, self._values, self._scales, 0.0
        cells.find_path(point)
        branches, subdivisions, block = cells.branches, cells.subdivisions, values.shape[1]
        for k in range(block):
            values[len(branches), k] = cells.values[k]
        for level in range(len(branches) - 1, -1, -1):
            for k in range(block):
                total = 0.0
                for i in range(block):
                    total += values[level + 1, i] * subdivisions[level, branches[level], i, k]
                values[level, k] = total
        for level in range(len(values)):
            for k in range(block):
                values[level, k] *= scales[level]
                squared_norm += values[level, k] * values[level, k]
        return squared_norm

    @uncompiled
    def _grow_weights(self) -> None:
        self.weights = self._cells.grow_capacity(self.weights)


class ExpansionLearner(KernelLearner):
    """The base class of learners whose state is one `Expansion`."""

    def _create_expansion(self, power: float, rate: float) -> Expansion:
        """Create an expansion with weights in ℓ-`power`, for a bound of about `rate`·Y·norm."""
        if isinstance(self.space, MultilevelSpace):
            return TreeExpansion(self.space, power, rate)
        kernel = self._select_kernel() if power == 2 else None
        return KernelExpansion(kernel) if kernel else FeatureExpansion(self.space, power)
