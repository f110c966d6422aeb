"""The extreme values of a loss: in closed form if it is linear, and otherwise from a grid."""

import math
import weakref
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from simlab.arrays import Floats
lazy from simlab.plugins.game import UNBOUNDED_LABEL_RANGE, Game
lazy from simlab.spaces.convex_sets import Box, ConvexSet, EuclideanBall, ProbabilitySimplex

_PREDICTION_GRID_SIZE, _LABEL_GRID_SIZE = 33, 5
_MAX_GRID_COUNT = 4  # The last grid has a spacing of 10⁻⁵ of the label range.
_MAX_DISTINCT_LABELS = 1024  # With more distinct labels, all share one lower bound.
_min_values: dict[int, dict[tuple[float, ...], float]] = {}
"""A cache by loss identity and label range, since every restart of a learner reads the range.

It is not an attribute of the loss, which a live learner would save.
"""


class LossLike(Protocol):
    """The members of `Loss` that this module reads. `Loss` imports this module."""

    game: Game

    @property
    def is_inner_product(self) -> bool: ...
    def value(self, prediction: Any, label: Any) -> Any: ...
    def shape(self) -> Any: ...
    def compute_min_value(self) -> float: ...
    def compute_min_losses(self, labels: Any) -> Floats: ...


def compute_linear_extreme(game: Game, sign: int) -> float:
    """Return the maximum (`sign` 1) or minimum (`sign` -1) of 0 and the linear loss in `game`."""
    if game.prediction_range[1] >= UNBOUNDED_LABEL_RANGE[1]:
        return sign * math.inf
    origin = np.zeros_like(game.prediction_set.centre)
    return sign * max(_maximize_product(game.prediction_set, origin, game.label_set, sign), 0) + 0.0


def compute_linear_middle_regret(game: Game) -> float:
    """Return the maximum regret of the middle prediction in one round, under the linear loss."""
    members = getattr(game.function_class, "member_set", game.prediction_set)
    return _maximize_product(members, game.prediction_set.centre, game.label_set, -1)


def _maximize_product(points: ConvexSet, origin: Floats, labels: ConvexSet, sign: int) -> float:
    """Return the maximum of `sign`·(point − `origin`)·label, or an upper bound for a user's set."""
    if not {type(points), type(labels)} <= {Box, EuclideanBall, ProbabilitySimplex}:
        return points.compute_max_distance(origin) * labels.compute_max_distance(0 * origin)
    # By symmetry, a maximum is at the point with the maximum or the minimum sum of coordinates.
    offsets = [sign * (points.maximize(np.full(len(origin), s)) - origin) for s in (-1.0, 1.0)]
    return max(float(offset @ labels.maximize(offset)) for offset in offsets)


def compute_grid_min_value(loss: LossLike) -> float:
    """Return the minimum of 0 and of `loss` on a grid of predictions and labels."""
    if id(loss) not in _min_values:
        weakref.finalize(loss, _min_values.pop, id(loss))
    values, label_range = _min_values.setdefault(id(loss), {}), tuple(loss.game.label_range)
    if label_range not in values:
        minima = _compute_grid_minima(loss, _list_labels(loss, _LABEL_GRID_SIZE))
        values[label_range] = float(minima.min())
    return values[label_range]


def compute_grid_middle_regret(loss: LossLike) -> float:
    """Return the maximum excess of the middle prediction's `loss`, on a grid of labels."""
    labels = _list_labels(loss, 2 if loss.shape() else _LABEL_GRID_SIZE)
    middle = np.full_like(labels, loss.game.middle_prediction)
    regrets = _evaluate_rows(loss, middle, labels) - loss.compute_min_losses(labels)
    return float(np.fmax.reduce(regrets))


def compute_label_minima(loss: LossLike, labels: Any) -> Floats:
    """Return a lower bound, which is at most 0, on `loss` at each of `labels`."""
    game, min_value = loss.game, loss.compute_min_value()
    if -math.inf < min_value < 0:
        distinct, indices = np.unique(labels, axis=0, return_inverse=True)
        if len(distinct) <= _MAX_DISTINCT_LABELS:
            if not loss.is_inner_product:
                return _compute_grid_minima(loss, distinct)[indices]
            points, rows = game.prediction_set, distinct.reshape(len(distinct), -1)
            return np.array([min(row @ points.maximize(-row), 0.0) for row in rows])[indices]
    if loss.is_inner_product:
        return np.full(len(labels), min_value)
    ends = (np.full_like(labels, game.label_at(end)) for end in game.label_range)
    losses = [_evaluate_rows(loss, predictions, labels) for predictions in (labels, *ends)]
    return np.asarray(np.fmin.reduce(losses, initial=min_value))


def _evaluate_rows(loss: LossLike, predictions: Any, labels: Any) -> Floats:
    """Return the `loss` of each row, or NaN where it raises, as on a label that it never gets."""
    losses = np.full(len(labels), np.nan)
    with np.errstate(all="ignore"):
        try:
            losses[:] = loss.value(predictions, labels)
        except Exception:
            for row in range(len(labels)):
                with suppress(Exception):
                    losses[row : row + 1] = loss.value(predictions[row, None], labels[row, None])
    return losses


def _list_labels(loss: LossLike, count: int) -> Any:
    """Return `count` evenly spaced labels, from the minimum to the maximum."""
    values = np.linspace(*loss.game.label_range, count)
    return values if loss.game.real_labels else np.array([*map(loss.game.label_at, values)])


def _compute_grid_minima(loss: LossLike, labels: Any) -> Floats:
    """Return the minimum of 0 and of `loss` at each of `labels`, over a grid of predictions.

    A negative minimum is refined on finer grids. No grid covers vectors, so there it gives -inf.
    """
    game, count = loss.game, _PREDICTION_GRID_SIZE
    grid, repeated = _list_labels(loss, count), np.concatenate([labels] * count)
    predictions, step = grid.repeat(len(labels), axis=0), game.label_width / (count - 1)
    minima = np.fmin(_evaluate_rows(loss, labels, labels), 0.0)
    for _ in range(_MAX_GRID_COUNT):
        losses = np.fmin(_evaluate_rows(loss, predictions, repeated), np.inf).reshape(count, -1)
        minima = np.minimum(minima, losses.min(axis=0))
        if not (minima.any() and game.real_labels):
            return np.where(minima < 0, -np.inf, 0.0)
        centres = np.take_along_axis(predictions.reshape(count, -1), losses.argmin(0)[None], 0)
        predictions = np.linspace(centres - step, centres + step, count).ravel()
        predictions, step = predictions.clip(*game.label_range), 2 * step / (count - 1)
    return np.asarray(minima)
