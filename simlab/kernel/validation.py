"""Validation of plugins' return values, so that a game fails at the first invalid value."""

import reprlib
import sys
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Examples, Floats
from simlab.core import limits
from simlab.core.exact import Midpoint
from simlab.plugins.component import Component
from simlab.plugins.game import UNBOUNDED_LABEL_RANGE, Game
lazy from simlab.spaces.convex_sets import ConvexSet

_CANCELLATION_TOLERANCE = 1e-13


class InvalidValueError(Exception):
    """The error for an invalid return value of a plugin's `method` in round `t`, counted from 0."""

    def __init__(self, plugin: Component, method: str, t: int | None, problem: str) -> None:
        super().__init__(problem)
        self.plugin = plugin
        self.method = method
        self.t = t


class ReturnValidator(NamedTuple):
    """A validator of the values that one method of a plugin returns.

    Each `validate_` method raises `InvalidValueError`, which the kernel reports as a `GameError`.

    Attributes
    ----------
    plugin : Component
        The plugin to name in errors.
    method : str
        The name of the method.
    game : Game
        The game, which gives the valid shapes and ranges.

    Examples
    --------
    >>> from simlab.toolkit import ReturnValidator
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    >>> validator = ReturnValidator(simlab.Adversary(), "choose_label", game)
    >>> validator.validate_label(1, t=0)
    1.0
    >>> print(validator.create_error(0, "nan"))
    choose_label returned nan.
    """

    plugin: Component
    method: str
    game: Game

    def validate_examples(
        self, values: Any, t: int, count: int | None, *, bounded: bool = True
    ) -> Examples:
        """Validate examples.

        Parameters
        ----------
        values : array_like
            The returned examples.
        t : int
            The round of the first example.
        count : int or None
            The expected number of rows, or None for a single example without a row axis.
        bounded : bool
            Whether the examples must lie within `game.bounds`.

        Returns
        -------
        ndarray
            A new array, with one row per round.
        """
        shape = () if self.game.dimension == 1 else (self.game.dimension,)
        array = self._validate_shape(values, shape, t, count)
        if array.dtype == object or (array.dtype.kind in "iu" and (abs(array) > 2**53).any()):
            array = self._to_exact(array, t)
        else:
            array = self._to_numeric(array, np.float64, t)
        rounded = array.astype(np.float64, copy=False)
        low, high = self.game.bounds
        if bounded and not shape and low <= rounded.min() and rounded.max() <= high:
            return array
        if self.game.sleeping:
            rounded = np.where(np.isnan(rounded), low, rounded)
        self._require_all(np.isfinite(rounded), array, t, "which is not a finite number")
        if bounded and not (is_inside := _is_within_tolerance(rounded, low, high)).all():
            problem = f"which is outside its bounds, {low} to {high}. Extend `bounds`"
            self._require_all(is_inside, array, t, problem)
        return array

    def validate_labels(self, values: Any, t: int, count: int | None) -> NDArray[Any]:
        """Validate labels or, if `method` is `predict` or `play`, predictions.

        Parameters
        ----------
        values : array_like
            The returned labels or predictions.
        t : int
            The round of the first row.
        count : int or None
            The expected number of rows, or None for a single value without a row axis.

        Returns
        -------
        ndarray
            A new array, with one row per round. Rounding errors beyond the range are clipped.
        """
        array = self._validate_shape(values, self.game.label_shape, t, count)
        dtype = np.complex128 if self.game.complex_labels else np.float64
        array = self._to_numeric(array, dtype, t)
        reals = as_real_view(array)
        if valid_set := self._get_custom_set():
            return self._project_rows(array, valid_set, t)
        low, high = self.game.label_range
        if not (low <= reals.min() and reals.max() <= high):
            self._require_all(np.isfinite(reals), array, t, "which is not a finite number")
            problem = (
                f"which is outside label_range [{low}, {high}]. "
                "Clip the value, or extend `label_range`"
            )
            self._require_all(_is_within_tolerance(reals, low, high), array, t, problem)
            reals.clip(low, high, out=reals)
        return array

    def validate_label(self, value: Any, t: int) -> Any:
        """Validate one label or prediction.

        Parameters
        ----------
        value : object
            The returned value.
        t : int
            The round, counted from 0.

        Returns
        -------
        float, complex or ndarray
            The value, converted to the game's label type.
        """
        game = self.game
        low, high = game.prediction_range if self._returns_predictions else game.label_range
        if isinstance(value, float | int) and self.game.real_labels and low <= value <= high:
            return float(value)
        array = self.validate_labels(value, t, None)
        return array[0] if self.game.label_shape else array.item()

    def create_error(self, t: int | None, problem: str) -> InvalidValueError:
        """Create the error for an invalid return value.

        Parameters
        ----------
        t : int or None
            The round, or None outside any round.
        problem : str
            The text that follows "METHOD returned" in the message.

        Returns
        -------
        InvalidValueError
            The error, for the caller to raise.
        """
        return InvalidValueError(self.plugin, self.method, t, f"{self.method} returned {problem}.")

    @property
    def _returns_predictions(self) -> bool:
        return self.method in ("predict", "play")

    def _get_custom_set(self) -> ConvexSet | None:
        if self._returns_predictions:
            return self.game.function_class.get_prediction_set()
        return self.game.function_class.get_label_set()

    def _project_rows(self, array: Floats, valid_set: ConvexSet, t: int) -> Floats:
        """Move the rows of `array` that rounding left outside `valid_set`, and reject others."""
        self._require_all(np.isfinite(array), array, t, "which is not a finite number")
        rows = array.reshape(len(array), -1)
        hint = "Project it, or set `constrained: false` in `function_class`"
        if not self._returns_predictions:
            hint = "Scale it, or extend `label_range`"
        elif valid_set.high == UNBOUNDED_LABEL_RANGE[1]:
            hint = "That limit prevents overflow. Cap the learner's wealth, or decrease `horizon`"
        problem = f"which is outside {valid_set}. {hint}"
        with np.errstate(over="ignore"):
            for index in np.flatnonzero(~valid_set.contains(rows)).tolist():
                member = valid_set.project(rows[index])
                is_near = abs(member - rows[index]) <= 1e-9 * (valid_set.high - valid_set.low)
                self._require_all(is_near, array[index : index + 1], t + index, problem)
                rows[index] = member
        return array

    def _validate_shape(
        self, values: Any, row_shape: tuple[int, ...], t: int, count: int | None
    ) -> Examples:
        shape = row_shape if count is None else (count, *row_shape)
        try:
            array = np.asarray(values)
        except ValueError:
            problem = f"{reprlib.repr(values)}, whose rows differ in length"
            raise self.create_error(t, problem) from None
        # Accept a trailing axis of length 1, as from a fitted model or a single column.
        if array.shape != shape and (row_shape or array.shape != (*shape, 1)):
            actual = f"shape {array.shape}" if array.ndim else reprlib.repr(values)
            expected = f"shape {shape}" if shape else "one number"
            if count is not None and array.ndim and array.shape[1:] == row_shape:
                actual, expected = f"{len(array)} values", f"one for each of {count} rounds"
            raise self.create_error(t, f"{actual}, where {expected} is needed")
        return array.reshape(-1, *row_shape)

    def _to_numeric(self, array: Examples, dtype: type, t: int) -> Examples:
        if array.dtype == object:
            is_number = [isinstance(x, Real | Decimal | Midpoint) for x in array.flat]
            self._require_all(np.array(is_number), array, t, "which is not a number")
        elif not np.can_cast(array.dtype, dtype, "same_kind"):
            problem = f"{reprlib.repr(array[0].tolist())}, which is not a real number"
            raise self.create_error(t, problem)
        return array.astype(dtype, order="C")

    def _to_exact(self, array: Examples, t: int) -> Examples:
        numbers = array.ravel().tolist()
        if {type(x) for x in numbers} <= {Midpoint, float}:
            is_exact = Midpoint in map(type, numbers)
        else:
            self._to_numeric(array, np.float64, t)
            numbers = [_as_exact(x) for x in numbers]
            is_exact = not all(type(x) is float for x in numbers)
        if not is_exact:
            return array.astype(np.float64)
        if array.ndim > 1:
            problem = "exact numbers in a vector. Only examples on a line can be exact"
            raise self.create_error(t, problem)
        for index, x in enumerate(numbers):
            if type(x) is Fraction and x.denominator.bit_length() > limits.MAX_EXACT_BITS:
                problem = f"more than the limit of {limits.MAX_EXACT_BITS:,} bits"
                raise self.create_error(t + index, problem)
        return np.fromiter(numbers, dtype=object, count=len(numbers))

    def _require_all(
        self, is_valid: NDArray[np.bool_], array: Examples, t: int, problem: str
    ) -> None:
        if not is_valid.all():
            index = int(is_valid.reshape(len(array), -1).all(axis=1).argmin())
            value = array[index : index + 1].tolist()[0]
            display = float(value) if isinstance(value, Fraction) else value
            raise self.create_error(t + index, f"{reprlib.repr(display)}, {problem}")


def estimate_cancellation(losses: Floats) -> float:
    """Return the rounding error that cancellation can leave in the sum of `losses`.

    A search subtracts it from its score. Otherwise it would prefer games in which an unconstrained
    learner wins and then loses 10³⁰, and whose regret is only rounding error.
    """
    return -_CANCELLATION_TOLERANCE * float(losses.sum(where=losses < 0))


def as_real_view(labels: NDArray[Any]) -> NDArray[np.float64]:
    """Return a view of the real coordinates of `labels`, with one row per label."""
    if labels.dtype.kind != "c":
        return labels
    return labels.reshape(len(labels), -1).view(np.float64)


def _as_exact(number: Any) -> Any:
    if isinstance(number, Fraction | Midpoint):
        return number
    value = float(number)
    is_rounded = isinstance(number, Decimal | int) and abs(value) < np.inf and value != number
    return Fraction(number) if is_rounded else value


def _is_within_tolerance(values: NDArray[np.float64], low: Any, high: Any) -> NDArray[np.bool_]:
    """Return a mask of the `values` that lie in [`low`, `high`], up to rounding error."""
    tolerance = 1e-9 * (high - low) + 4 * sys.float_info.epsilon * np.maximum(abs(low), abs(high))
    return np.asarray((values >= low - tolerance) & (values <= high + tolerance))


def compute_round_losses(game: Game, predictions: Any, labels: Any) -> NDArray[np.float64]:
    """Return the loss in each round, which may be inf. NaN and -inf raise `InvalidValueError`."""
    with np.errstate(divide="ignore"):  # the logarithm of a probability of 0
        losses = np.asarray(game.loss.value(predictions, labels), dtype=float)
    validator = ReturnValidator(game.loss, "value", game)
    if losses.shape != (len(labels),):
        problem = f"shape {losses.shape}, where a loss for each round is needed"
        raise validator.create_error(None, problem)
    if not (is_valid := losses > -np.inf).all():
        t = int(is_valid.argmin())
        raise validator.create_error(t, f"{losses[t]}, which is not a finite number or +inf")
    return losses
