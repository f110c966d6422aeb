"""The built-in losses."""

import math
from typing import Any, ClassVar

import numpy as np

from simlab.compiler import jit
from simlab.compiler.values import compute_dot, is_compiled
from simlab.core.errors import InputError
from simlab.plugins.loss import Loss
from simlab.plugins.overrides import get_definition_depth
from simlab.plugins.parameters import key
from simlab.solvers.loss_shape import LossShape
from simlab.spaces.labels import count_outputs


@jit(inline="always")
def compute_loss(curvature: float, over: float, under: float, error: float) -> float:
    """Return the loss of a `LossShape` at `error` = prediction − label."""
    return curvature * error * error + max(over * error, -under * error)


class _ShapedLoss(Loss):
    convex: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A subclass that overrides `value` is a different loss, so reset `shape` and `convex`.
        depth = get_definition_depth(cls, "value")
        if get_definition_depth(cls, "shape") > depth:
            cls.shape = Loss.shape  # type: ignore[method-assign]
            cls.convex = cls.convex and get_definition_depth(cls, "convex") <= depth
        # Bounds depend on `slope`, so a convex subclass must define its own.
        if cls.convex and get_definition_depth(cls, "slope") > depth:
            cls.slope = Loss.slope  # type: ignore[method-assign]


@jit
class Absolute(_ShapedLoss, takes_arrays=True):
    """The absolute loss, |prediction − label|.

    Examples
    --------
    >>> from simlab.losses import Absolute
    >>> Absolute().value(0.25, 1.0)
    0.75
    """

    def value(self, prediction: Any, label: Any) -> Any:
        return abs(prediction - label)

    def slope(self, prediction: float, label: float) -> float:
        return 1.0 if prediction > label else -1.0 if prediction < label else 0.0

    def shape(self) -> LossShape:
        return LossShape(0.0, 1.0, 1.0)


@jit
class Squared(_ShapedLoss, takes_arrays=True):
    """The squared loss, |prediction − label|², for real, complex and vector labels.

    Examples
    --------
    >>> from simlab.losses import Squared
    >>> Squared().value(0.5, 1.0)
    0.25
    """

    takes_vector_labels: ClassVar[bool] = True

    def value(self, prediction: Any, label: Any) -> Any:
        squares = abs(prediction - label) ** 2
        if isinstance(prediction, float) and isinstance(label, float):
            return squares
        if is_compiled():
            return squares.sum()
        has_vectors = np.ndim(squares) and hasattr(self, "game") and self.game.label_shape
        return squares.sum(axis=-1) if has_vectors else squares

    def range(self) -> float:
        return count_outputs(self.game) * super().range()

    def lipschitz(self) -> float:
        return math.sqrt(count_outputs(self.game)) * super().lipschitz()

    def slope(self, prediction: float, label: float) -> float:
        return 2 * (prediction - label)

    def shape(self) -> LossShape:
        return LossShape(1.0, 0.0, 0.0)


@jit
class Pinball(_ShapedLoss, takes_arrays=True):
    """The quantile loss: `quantile` per unit below the label, and 1 − `quantile` per unit above.

    Parameters
    ----------
    quantile : float
        The quantile of the labels that minimises the loss.

    Examples
    --------
    >>> from simlab.losses import Pinball
    >>> Pinball(quantile=0.75).value(0.0, 1.0).item()
    0.75
    """

    quantile: float = key(0.5, gt=0, lt=1)

    def value(self, prediction: Any, label: Any) -> Any:
        error = prediction - label
        return np.maximum((1 - self.quantile) * error, -self.quantile * error)

    def slope(self, prediction: float, label: float) -> float:
        if prediction == label:
            return 0.0
        return 1 - self.quantile if prediction > label else -self.quantile

    def shape(self) -> LossShape:
        return LossShape(0.0, 1 - self.quantile, self.quantile)


@jit
class Log(_ShapedLoss, takes_arrays=True):
    """The log loss, or cross-entropy, −y·ln p − (1 − y)·ln(1 − p) in nats, where 0·ln 0 = 0.

    The prediction p is the probability of the label 1, and `label_range` must be [0, 1]. A certain
    and wrong prediction has infinite loss. A class member's value is clipped to [0, 1].

    Examples
    --------
    >>> from simlab.losses import Log
    >>> Log().value(0.5, 1.0), Log().value(1.0, 1.0), Log().value(0.0, 1.0)
    (0.6931471805599453, 0.0, inf)
    """

    convex: ClassVar[bool] = True

    def check_game(self) -> None:
        if (label_range := list(self.game.label_range)) != [0, 1]:
            raise InputError(
                f"log loss needs probabilities, but `label_range` is {label_range}. "
                "Set `label_range: [0, 1]`."
            )

    def value(self, prediction: Any, label: Any) -> Any:
        if is_compiled() or not (np.ndim(prediction) or np.ndim(label)):
            return compute_log_loss(prediction, label)
        return _compute_log_losses(prediction, label)

    def slope(self, prediction: float, label: float) -> float:
        if prediction <= 0:
            return 1.0 if label == 0 else -math.inf
        if prediction >= 1:
            return -1.0 if label == 1 else math.inf
        return (1 - label) / (1 - prediction) - label / prediction


def is_log_loss(loss: Loss) -> bool:
    """Return True if `loss` is `Log`, or a subclass with the same `value`.

    Parameters
    ----------
    loss : Loss
        The loss to test.

    Returns
    -------
    bool
        Whether results that are specific to log loss apply.

    Examples
    --------
    >>> from simlab.losses import Log, Squared, is_log_loss
    >>> is_log_loss(Log()), is_log_loss(Squared())
    (True, False)
    """
    return type(loss).value is Log.value


def reject_log_loss(loss: Loss) -> None:
    """Raise `InputError` if `loss` is the log loss, for a class that cannot minimise it."""
    if is_log_loss(loss):
        raise InputError(
            "has no exact best loss under `loss: log`. Choose the class finite, experts, convex, "
            "switching, juntas, thresholds or monotone, or the constants: "
            "{type: bounded_variation, variation: 0}."
        )


def compute_log_loss(prediction: float, label: float) -> float:
    """Compute the loss of `Log` in one round. Compiled code can call this function.

    Parameters
    ----------
    prediction : float
        The probability of the label 1. It is clipped to [0, 1].
    label : float
        A number in [0, 1].

    Returns
    -------
    float
        The loss in nats, which may be infinite.

    Examples
    --------
    >>> from simlab.losses import compute_log_loss
    >>> compute_log_loss(1.0, 0.0)
    inf
    """
    if prediction <= 0 or prediction >= 1:
        return 0.0 if label == (1.0 if prediction >= 1 else 0.0) else math.inf
    return -label * math.log(prediction) - (1 - label) * math.log1p(-prediction)


def _compute_log_losses(predictions: Any, labels: Any) -> Any:
    predictions = np.clip(np.asarray(predictions, np.float64), 0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        losses = -labels * np.log(predictions) - (1 - labels) * np.log1p(-predictions)
    return np.where(np.isnan(losses) & (predictions == labels), 0.0, losses)


@jit
class ZeroOne(Loss, takes_arrays=True):
    """The 0-1 loss: 1 for a prediction that differs from the label, and 0 otherwise.

    It is not convex and has no slope. `hedge` and `cover` support it by sampling an expert.

    Parameters
    ----------
    tolerance : float
        The maximum absolute error that has loss 0.

    Examples
    --------
    >>> from simlab.losses import ZeroOne
    >>> loss = ZeroOne(tolerance=0.1)
    >>> loss.value(0.95, 1.0), loss.value(0.5, 1.0)
    (0.0, 1.0)
    """

    tolerance: float = key(0.0, ge=0)

    def check_game(self) -> None:
        if self.tolerance >= self.game.label_width:
            problem = f"{self.tolerance} spans `label_range`, so every loss is 0."
            raise InputError(f"{problem} Decrease `tolerance`.", ("tolerance",))

    def value(self, prediction: Any, label: Any) -> Any:
        return 1.0 * (abs(prediction - label) > self.tolerance)


@jit
class Linear(Loss, takes_arrays=True):
    """The linear loss: the inner product of the prediction and the label, which is a gradient.

    It is the loss of online linear optimisation, with the class `ball` or `simplex`. Labels may be
    real numbers or vectors, and losses may be negative.

    Examples
    --------
    >>> from simlab.losses import Linear
    >>> Linear().value(0.5, -1.0)
    -0.5
    """

    is_inner_product: ClassVar[bool] = True
    takes_vector_labels: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A subclass that overrides `value` is a different loss.
        depth = get_definition_depth(cls, "is_inner_product")
        cls.is_inner_product = depth <= get_definition_depth(cls, "value")

    def check_game(self) -> None:
        if self.game.complex_labels:
            raise InputError("takes real or vector labels, and these are complex.")

    def value(self, prediction: Any, label: Any) -> Any:
        if isinstance(prediction, float) and isinstance(label, float):
            return prediction * label
        if is_compiled() or (hasattr(self, "game") and self.game.label_shape):
            return compute_dot(prediction, label)
        return prediction * label

    def slope(self, prediction: Any, label: Any) -> Any:
        return label

    def lipschitz(self) -> float:
        labels = self.game.label_set
        return labels.compute_max_distance(np.zeros_like(labels.centre))
