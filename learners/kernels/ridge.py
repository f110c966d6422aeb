"""The ridge regressors of `aar` and `kernel_aar`, in feature form and tree form.

Let r be the ridge prediction and v = φ′A⁻¹φ before the round. Each form predicts r/(1 + v), which
equals φ′(A + φφ′)⁻¹ Σ yφ. For numerical stability, each stores a triangular factor of A instead of
the inverse.
"""

import math

import numpy as np

from simlab import uncompiled
from simlab.arrays import Floats, Integers
from simlab.spaces.features import build_features
from simlab.spaces.labels import count_outputs, get_label_radius
from simlab.spaces.levels import CellTree, MultilevelSpace
from simlab.spaces.series import SeriesSpace
from simlab.toolkit import jit

from .row_learner import Regressor

type Shape = tuple[int, ...]
"""The shape of one triangular factor."""


class Ridge(Regressor):
    """A regressor with regret at most `penalty` + Y²·`log_det` + the cost of `get_error()`."""

    penalty: float
    """The ridge times the maximum squared norm of a class member."""
    log_det: float
    """ln det(I + K/ridge) over the labelled rounds."""
    tail_error = 0.0

    def get_error(self) -> float:
        """Return an upper bound on the features' RMS error in approximating a class member."""
        return self.features.get_error() if self.features else self.tail_error


@jit
class FeatureRidge(Ridge):
    """Ridge regression on d features, by a triangular factor of [A | Σ yx], in O(d²) per round."""

    def __init__(self, space: SeriesSpace, ridge: float) -> None:
        self.features = self._feature_map = build_features(space)
        self._ridge, self.penalty, self.log_det = float(ridge), ridge * space.norm**2, 0.0
        count = self._feature_map.feature_count
        columns = count + count_outputs(space.game)
        self._factor = np.zeros((1, count, columns))
        self._values, self._row = np.zeros(count), np.zeros(columns)

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        values, row, shape = self._values, self._row, self._factor.shape[1:]
        self._feature_map.fill(t, point, values)
        _initialize_row(row, values, out[:0])
        _shrink_prediction(row, 1 + _eliminate_row(self._factor, shape, 0, self._ridge, row), out)

    def update(self, label: Floats) -> None:
        row, shape = self._row, self._factor.shape[1:]
        _initialize_row(row, self._values, label)
        self.log_det -= math.log(_rotate_row(self._factor, shape, 0, self._ridge, row, 1.0))


@jit
class TreeRidge(Ridge):
    """Ridge regression on a tree of B-splines, in O(depth) per round.

    The kernel is Σ l(j)·[same level-j cell]·(B-splines)·(B-splines)′. Elimination from the leaf to
    the root accesses only the cells that contain the example. Each cell passes one polynomial to
    its parent, so a level's cost is quadratic in the number of coefficients per cell. A row holds
    the cell's coefficients, then the inherited coefficients, then the label.
    """

    def __init__(self, space: MultilevelSpace, ridge: float) -> None:
        game, block = space.game, space.block_size
        label_radius = get_label_radius(game, space.centre)
        energies, counts = (space.compute_norms(2) / label_radius) ** 2, space.count_coefficients()
        # Approximately the l(j) that minimises level j's term of the bound.
        variances = energies / counts + np.sqrt(energies / game.horizon)
        penalties = energies / np.where(variances > 0, variances, 1)
        terms = penalties + counts * np.log1p(variances * game.horizon / counts)
        columns = 2 * block + count_outputs(game)
        depth = space.choose_depth(label_radius**2 * terms.cumsum(), columns + 2)

        self.penalty = ridge * label_radius**2 * float(penalties[: depth + 1].sum())
        self.tail_error, self.log_det = float(space.tail_bounds[depth]), 0.0
        self._variances = variances[: depth + 1] / ridge
        self._cells, self._row = CellTree(space, depth), np.zeros(columns)
        self._factors = self._cells.grow_capacity(np.zeros((0, block, columns)))
        self._is_scalar = columns == 3  # the common case: a constant shape lets the loops unroll

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        if self._cells.is_full():
            self._grow_factors()
        cells, factors, variances, row = self._cells, self._factors, self._variances, self._row
        cells.find_path(point)
        nodes, branches, subdivisions, growth = cells.nodes, cells.branches, cells.subdivisions, 1.0
        shape = (1, 3) if self._is_scalar else factors.shape[1:]
        _initialize_row(row, cells.values, out[:0])
        for level in range(len(branches), -1, -1):
            _propagate_row(row, shape[0], subdivisions, branches, level)
            if variances[level] > 0:
                growth += _eliminate_row(factors, shape, nodes[level], 1 / variances[level], row)
        _shrink_prediction(row, growth, out)

    def update(self, label: Floats) -> None:
        cells, factors, variances, row = self._cells, self._factors, self._variances, self._row
        nodes, branches, subdivisions, weight = cells.nodes, cells.branches, cells.subdivisions, 1.0
        shape = (1, 3) if self._is_scalar else factors.shape[1:]
        _initialize_row(row, cells.values, label)
        for level in range(len(branches), -1, -1):
            _propagate_row(row, shape[0], subdivisions, branches, level)
            if variances[level] > 0:
                ridge = 1 / variances[level]
                weight = _rotate_row(factors, shape, nodes[level], ridge, row, weight)
        self.log_det -= math.log(weight)

    @uncompiled
    def _grow_factors(self) -> None:
        self._factors = self._cells.grow_capacity(self._factors)


def _initialize_row(row: Floats, values: Floats, label: Floats) -> None:
    """Fill `row` with `values`, then zeros, then `label`, which may be empty."""
    for k in range(len(row)):
        row[k] = values[k] if k < len(values) else 0.0
    for output in range(len(label)):
        row[len(row) - len(label) + output] = label[output]


def _shrink_prediction(row: Floats, growth: float, out: Floats) -> None:
    """Write r/`growth` to `out`. After elimination with label 0, `row` ends with −r."""
    for output in range(len(out)):
        out[output] = -row[len(row) - len(out) + output] / growth


@jit(inline="always")
def _propagate_row(
    row: Floats, block: int, subdivisions: Floats, branches: Integers, level: int
) -> None:
    """Convert the inherited entries of both blocks of `row` to the B-splines of `level`."""
    for k in range(block if level < len(branches) else 0):
        total = 0.0
        for i in range(block):
            total += row[block + i] * subdivisions[level, branches[level], i, k]
        row[k] = total
    for k in range(block):
        row[block + k] = row[k]


@jit(inline="always")
def _eliminate_row(factors: Floats, shape: Shape, node: int, ridge: float, row: Floats) -> float:
    """Forward-substitute `row` in the factor of `node`, and return that factor's term of v.

    The diagonal of a factor stores each pivot minus `ridge`.
    """
    variance = 0.0
    for i in range(shape[0]):
        entry = row[i]
        if entry != 0:
            variance += entry * entry / (ridge + factors[node, i, i])
            # Unsigned indices need no wraparound check, so the loop can be vectorised.
            for k in range(np.uint64(i + 1), np.uint64(shape[1])):
                row[k] -= entry * factors[node, i, k]
    return variance


@jit(inline="always")
def _rotate_row(
    factors: Floats, shape: Shape, node: int, ridge: float, row: Floats, weight: float
) -> float:
    """Add `row` with `weight` to the factor of `node`, and return the row's remaining weight.

    The update uses Givens rotations without square roots (Gentleman, 1973).
    """
    for i in range(shape[0]):
        entry = row[i]
        if entry != 0:
            pivot, gain = ridge + factors[node, i, i], weight * entry * entry
            inverse = 1 / (pivot + gain)
            cosine, sine = pivot * inverse, weight * entry * inverse
            weight *= cosine
            factors[node, i, i] += gain
            for k in range(np.uint64(i + 1), np.uint64(shape[1])):
                old = factors[node, i, k]
                factors[node, i, k] = cosine * old + sine * row[k]
                row[k] -= entry * old
    return weight
