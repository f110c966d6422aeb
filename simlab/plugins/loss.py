"""The base class of losses."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from simlab.arrays import Floats
from simlab.compiler.interfaces import Interface
from simlab.compiler.members import mark_wrapper, unwrap_method
from simlab.compiler.native import get_native, is_jit_enabled
from simlab.compiler.values import is_compiled
from simlab.core.errors import InputError
from simlab.plugins.component import Component
from simlab.plugins.loss_extremes import (
    compute_grid_middle_regret,
    compute_grid_min_value,
    compute_label_minima,
    compute_linear_extreme,
    compute_linear_middle_regret,
)
from simlab.plugins.overrides import is_built_in
from simlab.solvers.loss_shape import LossShape

_TOLERANCE_FACTOR = 1 + 1e-9
# Step sizes scale with 1 / (maximum slope), and are too small above this maximum-to-mean ratio.
_MAX_SLOPE_RATIO = 100
# A gradient step is too small where the slope is below this fraction of the secant to the label.
_MIN_SLOPE_RATIO = 0.1
_NO_SLOPE_HINT = "Choose a learner that only compares losses, such as hedge or cover."


class Loss(Component):
    """A loss function. Define `value`, which is faster if it accepts NumPy arrays too.

    Attributes
    ----------
    convex : bool
        Whether the loss is convex in the prediction, minimal at the label and non-negative. Most
        bounds require this.
    is_inner_product : bool
        Whether the loss is the inner product of the prediction and the label.

    Examples
    --------
    >>> import numpy as np
    >>> class CappedLoss(simlab.Loss):
    ...     def value(self, prediction, label):
    ...         return min(abs(prediction - label), 0.5)
    >>> CappedLoss().value(np.array([0.25, 1.0]), 0.0).tolist()
    [0.25, 0.5]
    """

    kind: ClassVar[str] = "loss"
    __interface__ = Interface(
        "loss",
        {
            "value": "label label -> float",
            "slope": "label label -> label",
            "fill": "vector float floats -> None",
            "fill_pairs": "labels labels floats -> None",
        },
        default_method="value",
    )
    convex: ClassVar[bool] = False
    is_inner_product: ClassVar[bool] = False

    def __init_subclass__(cls, takes_arrays: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        method = vars(cls).get("value")
        if isinstance(method, FunctionType) and not takes_arrays:
            cls.value = _vectorize_value(method)  # type: ignore[method-assign]

    @abstractmethod
    def value(self, prediction: Any, label: Any) -> Any:
        """Compute the loss of each prediction against its label.

        Parameters
        ----------
        prediction, label : float or ndarray
            Numbers or, if the implementation supports them, arrays.

        Returns
        -------
        float or ndarray
            The loss of each pair.
        """

    def slope(self, prediction: float, label: float) -> float:
        """Compute a derivative of `value` in the prediction. Gradient learners require it.

        Parameters
        ----------
        prediction, label : float
            The point at which to differentiate.

        Returns
        -------
        float
            The derivative, or a subgradient at a kink.
        """
        raise NotImplementedError(f"{type(self).__name__} defines no slope(prediction, label)")

    def fill(self, predictions: Floats, label: float, losses: Floats) -> None:
        """Write the loss of each of `predictions` against one label into `losses`.

        Parameters
        ----------
        predictions : ndarray
            The predictions.
        label : float
            The label.
        losses : ndarray
            The output array, of the same length as `predictions`.
        """
        if not is_compiled():
            losses[:] = _evaluate_at_label(self, predictions, label)
        else:
            for index in range(len(predictions)):
                losses[index] = self.value(predictions[index], label)

    def fill_pairs(self, predictions: Floats, labels: Floats, losses: Floats) -> None:
        """Write the loss of each of `predictions` against its own label into `losses`.

        Parameters
        ----------
        predictions, labels : ndarray
            The pairs to evaluate.
        losses : ndarray
            The output array, of the same length as `predictions`.
        """
        for index in range(len(predictions)):
            losses[index] = self.value(predictions[index], labels[index])

    def range(self) -> float:
        """Return the maximum loss within the label range, minus `compute_min_value()`.

        That is the maximum itself if the loss is never negative. The default evaluates both
        endpoints, and the midpoint, where a loss on angles is maximal.

        Returns
        -------
        float
            An upper bound on the difference of any two losses, which may be infinite.
        """
        low, high = self.game.label_range
        if self.shape():  # a fast path for finite losses, since every restart calls this
            return float(max(self.value(low, high), self.value(high, low)))
        if self.is_inner_product:
            return compute_linear_extreme(self.game, 1) - self.compute_min_value()
        middle = self.game.label_middle
        pairs = (low, high), (high, low), (middle, low), (middle, high)
        values = [_evaluate_pair(self.value, p, y) for p, y in pairs]
        # A relative error is undefined where the prediction and the label are both 0.
        values += filter(math.isfinite, (_evaluate_pair(self.value, y, y) for y in (low, high)))
        return max(*values, 0.0) - self.compute_min_value()

    def compute_min_value(self) -> float:
        """Compute a lower bound on the loss of any allowed prediction against any label.

        The default is exact for the linear loss. Otherwise it evaluates a grid on the label range.

        Returns
        -------
        float
            0 if the loss is never negative. Otherwise a negative number, which may be -inf.
        """
        if self.is_inner_product:
            return compute_linear_extreme(self.game, -1)
        return 0.0 if self._is_non_negative() else compute_grid_min_value(self)

    def compute_min_losses(self, labels: Any) -> Floats:
        """Compute a lower bound on the loss of any allowed prediction against each of `labels`.

        Tests of a bound in expectation depend on it, and never reject if it is -inf.

        Parameters
        ----------
        labels : ndarray
            The labels, with one row each.

        Returns
        -------
        ndarray
            A lower bound for each label, which is at most 0.
        """
        return (
            np.zeros(len(labels)) if self._is_non_negative() else compute_label_minima(self, labels)
        )

    def compute_middle_regret(self) -> float:
        """Compute the maximum regret of the middle prediction in one round.

        A bound of at least `horizon` times this value is vacuous.

        Returns
        -------
        float
            An upper bound on the middle prediction's loss minus that of any member of the class.
        """
        if self.is_inner_product:
            return compute_linear_middle_regret(self.game)
        return compute_grid_middle_regret(self)

    def lipschitz(self) -> float:
        """Return the maximum absolute slope within the label range.

        The default evaluates both endpoints, and a grid if the loss must be steeper between them.

        Returns
        -------
        float
            The Lipschitz constant, or infinity if `slope` is undefined or always 0.
        """
        if shape := self.shape():
            return 2 * shape.curvature * self.game.label_width + max(shape.over, shape.under)
        if not self.has_slope():
            return math.inf
        low, high = self.game.label_range
        abs_slope = partial(_compute_magnitude, self.slope)
        max_slope = max(abs_slope(low, high), abs_slope(high, low))
        is_too_small = max_slope * (high - low) * _TOLERANCE_FACTOR < Loss.range(self)
        if not max_slope or is_too_small or self.compute_min_value() < 0:
            grid = np.linspace(low, high, 257).tolist()
            max_slope = max(abs_slope(p, y) for p in grid for y in (low, high))
        return max_slope or math.inf

    def shape(self) -> LossShape | None:
        """Return the coefficients of a built-in loss, which the exact solvers require.

        Returns
        -------
        LossShape or None
            The coefficients, or None for any other loss.
        """
        return None

    def __call__(self, prediction: Any, label: Any) -> Any:
        return self.value(prediction, label)

    def has_slope(self) -> bool:
        """Return True if the loss defines `slope`.

        Returns
        -------
        bool
            Whether `slope` is overridden.
        """
        return type(self).slope is not Loss.slope

    def has_usable_slope(self) -> bool:
        """Return True if `lipschitz` is finite and small enough to set a step size.

        Returns
        -------
        bool
            Whether `lipschitz()` times the label width is less than 100 times `range()`.
        """
        return self.lipschitz() * self.game.label_width < _MAX_SLOPE_RATIO * self.range()

    def looks_convex(self) -> bool:
        """Return True if the loss declares `convex`, or is convex on a grid.

        Returns
        -------
        bool
            A heuristic result, on which no bound may depend.
        """
        if self.convex:
            return True
        low, high = self.game.label_range
        grid = np.linspace(low, high, 65)[1:-1]
        with np.errstate(all="ignore"):
            values = np.array([self.value(grid, np.full(63, y)) for y in (low, grid[31], high)])
            return not (np.diff(values, 2) < -1e-9 * np.abs(values).max()).any()

    def require_continuous(self) -> None:
        """Raise `InputError` if the loss is discontinuous at the label, as the 0-1 loss is.

        Call it in `check_game` of a learner that averages or regresses.
        """
        if self.convex or not self.game.real_labels:
            return
        low, high = self.game.label_range
        near = max(low + 1e-9 * (high - low), math.nextafter(low, high))
        predictions = low, near, (low + high) / 2
        at_label, close, far = (_evaluate_pair(self.value, p, low) for p in predictions)
        if close - at_label > (far - at_label) / 2 > 0:
            raise InputError(
                "needs a continuous `loss`, since its predictions rarely equal the label. Under "
                f"this `loss`, a small error costs as much as a large error. {_NO_SLOPE_HINT}"
            )

    def require_slope(self) -> None:
        """Raise `InputError` unless gradient steps can use `slope`. Intended for `check_game`."""
        self.require_continuous()
        if not self.has_slope():
            problem = "`loss` defines no slope()"
        elif any(self._is_flat(self.game.label_middle, y) for y in self.game.label_range):
            problem = "this loss is almost flat at the middle of `label_range`"
        elif not self.has_usable_slope():
            problem = "this loss's slope is unbounded or too large within `label_range`"
        else:
            return
        raise InputError(f"needs the loss's slope, but {problem}. {_NO_SLOPE_HINT}")

    def _is_non_negative(self) -> bool:
        """Return True if that is known without a grid. A user's `convex` may be mistaken."""
        return bool(self.shape()) or (is_built_in(type(self)) and not self.is_inner_product)

    def _is_flat(self, prediction: float, label: float) -> bool:
        compute_loss = partial(_evaluate_pair, self.value)
        rise = compute_loss(prediction, label) - compute_loss(label, label)
        tangent_rise = _compute_magnitude(self.slope, prediction, label) * abs(prediction - label)
        return tangent_rise < _MIN_SLOPE_RATIO * rise


def _evaluate_at_label(loss: Loss, predictions: Floats, label: float) -> Any:
    with np.errstate(all="ignore"):  # a loss may be infinite, as log loss is at 0
        return loss.value(predictions, np.full(len(predictions), label))


def _evaluate_pair(method: Callable[[float, float], Any], prediction: float, label: float) -> float:
    """Return `method(prediction, label)`, or infinity if undefined, as log loss is at 0."""
    try:
        with np.errstate(all="ignore"):
            value = float(method(prediction, label))
    except ArithmeticError, ValueError:
        return math.inf
    return math.inf if math.isnan(value) else value


def _compute_magnitude(
    method: Callable[[float, float], Any], prediction: float, label: float
) -> float:
    return abs(_evaluate_pair(method, prediction, label))


def has_valid_limits(loss: Loss, labels: Any) -> bool:
    """Return True if `range` and `lipschitz` of a convex `loss` hold at `labels`, as bounds assume.

    Their defaults evaluate only labels at the endpoints, and a user's loss may be larger elsewhere.
    """
    if loss.shape() or not (loss.convex and loss.game.real_labels):
        return True
    labels = np.unique(labels)
    max_loss = loss.range() * _TOLERANCE_FACTOR + loss.compute_min_value()
    max_slope = loss.lipschitz() * _TOLERANCE_FACTOR
    for end in loss.game.label_range:
        others = labels[labels != end].tolist()
        if max_loss < math.inf and np.any(loss.value(np.full(len(labels), end), labels) > max_loss):
            return False
        if max_slope < math.inf and any(abs(loss.slope(end, y)) > max_slope for y in others):
            return False
    return True


def compute_loss_table(loss: Loss, table: Floats, labels: Floats) -> Floats:
    """Return the `loss` of each entry of `table`, which has one row for each of `labels`."""
    losses = loss.value(table.ravel(), labels.repeat(table.shape[1]))
    return np.asarray(losses, np.float64).reshape(table.shape)


def _vectorize_value(value: Callable[..., Any]) -> Any:
    """Wrap `value` so that it accepts arrays, even if it is written for two scalars."""

    @wraps(value)
    def evaluate_loss(self: Loss, prediction: Any, label: Any) -> Any:
        has_array = isinstance(prediction, np.ndarray) or isinstance(label, np.ndarray)
        game = getattr(self, "game", None)
        if not has_array or (game and not game.real_labels):
            return value(self, prediction, label)
        with suppress(TypeError, ValueError):
            losses = value(self, prediction, label)
            if np.shape(losses) == np.broadcast(prediction, label).shape:
                return losses
        if unwrap_method(type(self).value) is value and is_jit_enabled(self):
            pairs = np.array(np.broadcast_arrays(prediction, label), np.float64)
            losses = np.empty(pairs.shape[1:])
            fill_pairs = get_native(self).bind_plugin_method("fill_pairs")
            with suppress(Exception):  # The Python fallback below returns or raises.
                fill_pairs(*pairs.reshape(2, -1), losses.reshape(-1))
                return losses
        return np.vectorize(partial(value, self), otypes=[np.float64])(prediction, label)

    return mark_wrapper(evaluate_loss, value)
