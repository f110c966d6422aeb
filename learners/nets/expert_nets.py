"""Nets for the aggregating algorithm: enumerated nets, and products over a partition's cells."""

import math
from abc import ABC, abstractmethod
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.classes.listed import Net
from simlab.losses import is_log_loss
from simlab.spaces.feature_map import BlockFeatureMap, FeatureMap
from simlab.spaces.labels import count_outputs, to_point_rows
from simlab.spaces.partitions import Partition
from simlab.toolkit import jit

from ..kernels.row_learner import Regressor
from .bayes import compute_posterior_mean, update_posterior
from .substitution import (
    MixingConfig,
    add_losses,
    apply_substitution,
    compute_log_inverse,
    fill_weights,
    normalise_advice,
)


class ExpertNet(ABC):
    """An immutable, lightweight description of a net of real functions that act as experts.

    For labels with several real coordinates, the net is a Cartesian power of a real net, so each
    coordinate has independent weights.
    """

    max_weight_count: ClassVar[int]
    """The maximum `weight_count` of an automatically selected net."""

    game: simlab.Game
    weight_count: int
    """The number of weights that the net's regressor stores."""
    log_size: float
    error: float
    """The maximum distance from a class member, clipped to the label range, to the net."""

    def __deepcopy__(self, memo: object) -> Self:
        """Return a shallow copy, so that copying a spec does not copy the game or the class."""
        return copy(self)

    @abstractmethod
    def create_regressor(self, mixing: MixingConfig) -> Regressor:
        """Create a regressor that runs the aggregating algorithm on this net."""

    def estimate_round_seconds(self) -> float:
        """Return the estimated seconds per round, for an arbitrary example."""
        return 1e-8 * self.weight_count

    def compute_complexity(self, regressor: Any) -> float:
        """Return ln(1/w), where w is the prior weight of the best function in `regressor`."""
        return self.log_size * count_outputs(self.game)

    def get_observed_error(self, regressor: Any) -> float:
        """Return the approximation error on the examples that `regressor` has processed."""
        return self.error

    def measure_error(self, examples: Examples) -> float:
        """Return the maximum of `error` and the approximation error on `examples`."""
        return self.error

    def compute_added_loss(self, error: float) -> float:
        """Return the maximum increase in the best member's loss if its values change by `error`.

        The class is known only by its modulus of continuity. The best function with that modulus
        has no more loss than the label midpoint, so its residuals have norm at most Y·√T.
        """
        return self.game.horizon * error * (self.game.label_width + error)


class ListedNet(ExpertNet):
    """An enumerated net, all of whose functions are evaluated in each round."""

    max_weight_count = 2**16

    def __init__(self, game: simlab.Game, net: Net, prior: list[float] | None = None) -> None:
        self.game, self._net, self._prior = game, net, prior
        self.weight_count, self.log_size, self.error = net.size, math.log(net.size), net.error

    def create_regressor(self, mixing: MixingConfig) -> Regressor:
        values = self._net.values
        advice = values if isinstance(values, FeatureMap) else _NetFeatureMap(self._net)
        scores = np.tile(self._create_scores(), (count_outputs(self.game), 1))
        regressor_type = _BayesRegressor if is_log_loss(self.game.loss) else _ListedNetRegressor
        return regressor_type(advice, scores, mixing)

    def _create_scores(self) -> Floats:
        if self._prior:
            return compute_log_inverse(np.array(self._prior))
        return np.zeros(self.weight_count)

    def compute_complexity(self, regressor: Any) -> float:
        if not self._prior:
            return super().compute_complexity(regressor)
        initial_scores = self._create_scores()
        return float(initial_scores[(regressor.scores - initial_scores).argmin(axis=1)].sum())

    def compute_added_loss(self, error: float) -> float:
        return self.game.horizon * error * 2 * self.game.label_width


class _NetFeatureMap(BlockFeatureMap):
    def __init__(self, net: Net) -> None:
        super().__init__(net.size, net.rounds_per_block)
        self._net = net

    def compute_rows(self, t: int, examples: Examples) -> Floats:
        return self._net.compute_table(examples)


@jit
class _ListedNetRegressor(Regressor):
    features: FeatureMap

    def __init__(self, advice: FeatureMap, scores: Floats, mixing: MixingConfig) -> None:
        self.features, self.scores, self._mixing = advice, scores, mixing
        self._advice, self._weights = np.zeros(advice.feature_count), np.zeros(advice.feature_count)

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        advice, mixing = self._advice, self._mixing
        self.features.fill(t, point, advice)
        for expert in range(len(advice)):
            advice[expert] = normalise_advice(advice[expert], mixing)
        for output in range(len(out)):
            fill_weights(self.scores[output], self._weights)
            out[output] = apply_substitution(self._weights, advice, mixing)

    def update(self, label: Floats) -> None:
        for output in range(len(label)):
            add_losses(self.scores[output], self._advice, label[output], self._mixing)


@jit
class _BayesRegressor(_ListedNetRegressor):
    def predict(self, t: int, point: Floats, out: Floats) -> None:
        self.features.fill(t, point, self._advice)
        out[0] = compute_posterior_mean(self.scores[0], self._advice)

    def update(self, label: Floats) -> None:
        update_posterior(self.scores[0], self._advice, label[0])


class CellNet(ExpertNet):
    """The functions that take one of `count` evenly spaced values on each cell of a partition.

    The weights factorise over the cells, so a round accesses only those of the example's cell.
    """

    max_weight_count = 2**23

    def __init__(self, game: simlab.Game, cells: Partition, count: int) -> None:
        self.game, self._cells, self._value_count = game, cells, count
        self.weight_count = cells.cell_count * count
        self.log_size = cells.cell_count * math.log(count)
        self.error = self._compute_error(cells)

    def create_regressor(self, mixing: MixingConfig) -> Regressor:
        fractions = (np.arange(self._value_count) + 0.5) / self._value_count
        values = self.game.label_range[0] + self.game.label_width * fractions
        # Copy the partition, because `find_cell` may record statistics of the examples.
        return _CellNetRegressor(copy(self._cells), values, count_outputs(self.game), mixing)

    def get_observed_error(self, regressor: Any) -> float:
        return self._compute_error(regressor.cells)

    def measure_error(self, examples: Examples) -> float:
        cells = copy(self._cells)
        for point in to_point_rows(examples):
            cells.find_cell(point)
        return max(self.error, self._compute_error(cells))

    def _compute_error(self, cells: Partition) -> float:
        return float(cells.get_max_change() + self.game.label_width / (2 * self._value_count))

    def estimate_round_seconds(self) -> float:
        return 1e-8 * (self._value_count + self.game.dimension)


@jit
class _CellNetRegressor(Regressor):
    def __init__(
        self, cells: Partition, values: Floats, output_count: int, mixing: MixingConfig
    ) -> None:
        self.cells, self._cell, self._mixing = cells, 0, mixing
        self._advice = (values - mixing.midpoint) / mixing.half_width
        self._weights = np.zeros(len(values))
        self._scores = np.zeros((cells.cell_count, output_count, len(values)))

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        self._cell = self.cells.find_cell(point)
        for output in range(len(out)):
            fill_weights(self._scores[self._cell, output], self._weights)
            out[output] = apply_substitution(self._weights, self._advice, self._mixing)

    def update(self, label: Floats) -> None:
        for output in range(len(label)):
            add_losses(self._scores[self._cell, output], self._advice, label[output], self._mixing)
