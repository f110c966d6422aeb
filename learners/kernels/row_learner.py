"""The base class of squared-loss learners that treat examples and labels as rows of floats."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Example, Examples, Floats
from simlab.spaces.feature_map import BlockFeatureMap, FeatureMap
from simlab.spaces.labels import (
    as_labels,
    count_outputs,
    has_squared_loss,
    to_label_rows,
    to_point_rows,
)
from simlab.toolkit import Interface, enable_if, get_coordinate, is_compiled, jit, replay_rounds

_NO_ROUND = -1


@jit
class Regressor(ABC):
    """An online regression algorithm on float rows, compiled for any example and label type."""

    __interface__ = Interface(
        "regressor", {"predict": "int vector floats -> None", "update": "vector -> None"}
    )
    __entries__ = "predict", "update"

    features: FeatureMap | None = None

    @abstractmethod
    def predict(self, t: int, point: Floats, out: Floats) -> None:
        """Write the unclipped prediction for `point` in round `t` to `out`."""

    @abstractmethod
    def update(self, label: Floats) -> None:
        """Update the model with the `label` of the most recently predicted point."""


@jit
class RowLearner(simlab.Learner):
    """A learner that runs a `Regressor` and clips its predictions to the label range."""

    @abstractmethod
    def _create_regressor(self) -> tuple[Regressor, float]:
        """Return a new regressor, and the centre to subtract from its labels."""

    @abstractmethod
    def _compute_squared_bound(self) -> float | None:
        """Return the regret bound under squared loss, or None if there is none."""

    @property
    def _can_compile(self) -> bool:
        return super()._can_compile and self.game.real_labels

    def check_game(self) -> None:
        self.game.loss.require_continuous()

    def start(self) -> None:
        game = self.game
        self._regressor, centre = self._create_regressor()
        features = self._regressor.features
        self._block_map = features if isinstance(features, BlockFeatureMap) else None
        self._low, self._high, self._centre = map(float, (*game.label_range, centre))
        self._has_real_labels, self._predicted_round = game.real_labels, _NO_ROUND
        self._point, self._row = np.zeros(game.dimension), np.zeros(count_outputs(game))

    def predict(self, t: int, x: Example) -> Any:
        self._predict_row(t, x)
        self._predicted_round = t
        if not self._has_real_labels:
            return as_labels(self._row[None], self.game, self._centre)[0]
        value = float(self._row[0]) + self._centre
        return self._low if value < self._low else self._high if value > self._high else value

    def update(self, t: int, x: Example, y: Any) -> None:
        if t != self._predicted_round:  # the label is delayed
            self._predict_row(t, x)
        self._predicted_round = _NO_ROUND
        if self._has_real_labels:
            self._row[0] = y - self._centre
        else:
            self._row[:] = to_label_rows([y], self.game, self._centre)
        self._regressor.update(self._row)

    def _predict_row(self, t: int, x: Example) -> None:
        point = self._point
        if is_compiled():
            for axis in range(len(point)):
                point[axis] = get_coordinate(x, axis)
        else:
            point[:] = x
            if self._block_map and self.game.exact:
                self._block_map.exact_example = x
        self._regressor.predict(t, point, self._row)

    @enable_if(lambda learner: learner._block_map or not learner._can_compile)
    def play(self, t: int, examples: Examples, labels: Floats) -> Floats:
        """Run the regressor from round `t`, with the NumPy steps batched over all `examples`."""
        self._predicted_round = _NO_ROUND
        if self._block_map:
            self._block_map.queue_examples(t, examples)
        rows = to_label_rows(labels, self.game, self._centre)
        rows = replay_rows(self._regressor, self.game, t, to_point_rows(examples), rows)
        if self._block_map:
            self._block_map.queue_examples(0, np.empty(0))
        return as_labels(rows, self.game, self._centre)

    def bound(self) -> float | None:
        if has_squared_loss(self.game):
            return self._compute_squared_bound()
        return self.no_bound("The learner fits squared loss, and has a bound only under that loss.")


def replay_rows(
    regressor: Any, game: simlab.Game, t: int, points: Floats, labels: Floats
) -> Floats:
    """Run `regressor` on `points` and `labels` from round `t`, and return its predictions."""
    adapter, placeholders = _RegressorAdapter(), np.zeros(len(labels))
    adapter.game = simlab.Game(*game[:3], (0.0, 1.0), (0.0, 1.0), 1, game.metric)
    adapter.regressor, adapter.first, adapter.points, adapter.labels = regressor, t, points, labels
    adapter.predictions = predictions = np.empty_like(labels)
    replay_rounds(adapter, 0, placeholders, placeholders)
    return predictions


@jit
class _RegressorAdapter(simlab.Learner):
    """An adapter that runs a regressor in the compiled round loop.

    That loop accepts only scalars, so it receives placeholders and the rows are attributes.
    """

    regressor: Any = None
    first: int = 0
    points: Any = None
    labels: Any = None
    predictions: Any = None

    def predict(self, t: int, x: Example) -> float:
        self.regressor.predict(self.first + t, self.points[t], self.predictions[t])
        return 0.0

    def update(self, t: int, x: Example, y: float) -> None:
        self.regressor.update(self.labels[t])
