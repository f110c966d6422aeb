"""The stream of a game: requesting, validating and storing the adversary's moves."""

import math
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Example, Examples, Floats, make_read_only
from simlab.compiler import jit, uncompiled
from simlab.compiler.native import bind_native_calls
from simlab.compiler.values import get_row, is_vector, set_row
from simlab.forecasts.forecast import ExampleHistory, ForecastState
from simlab.kernel.validation import ReturnValidator, as_real_view
from simlab.noise import Noise
from simlab.plugins.adversary import Adversary, is_committed
from simlab.plugins.game import Game
from simlab.plugins.overrides import overrides_method
lazy from simlab.spaces.convex_sets import ConvexSet


class UndeclaredExactError(Exception):
    """The error for an exact example in a game that was built for floats."""


class ExampleMismatchError(Exception):
    """The error for an example `actual` in round `t` that differs from the dry run's `expected`."""

    def __init__(self, t: int, actual: Example, expected: Example) -> None:
        super().__init__(t, actual, expected)
        self.t, self.actual, self.expected = t, actual, expected


@jit(entries=())
class Stream:
    """The examples and labels of a game, requested in each round unless they are committed."""

    def __init__(
        self,
        adversary: Adversary,
        noise: Noise | None,
        game: Game,
        state: ForecastState | None = None,
    ) -> None:
        self.game = game
        self.adversary = adversary
        self._noise, self._can_leave_range = noise, int(bool(noise and noise.can_leave_range))
        self._has_observer = overrides_method(type(adversary), "observe")
        self._has_real_labels, self._has_vectors = game.real_labels, game.dimension > 1
        self._has_forecasts = game.has_predictor
        self._low, self._high = map(float, game.label_range)
        self._label_set = game.label_set if has_real_vectors(game) else None
        self._bounds: Any = (math.inf, -math.inf) if game.exact else game.bounds
        self._clipped_count = np.zeros(1, np.int64)
        self.labels = allocate_labels(game)
        self.committed_examples: Examples | None = None
        self._expected_examples: Examples | None = None
        self.has_committed_labels = False
        self._recorded_forecasts: list[Examples | None] = []
        self._attach_state(state or ForecastState(ExampleHistory(allocate_examples(game))))

    @classmethod
    def from_rounds(cls, game: Game, examples: Examples, labels: NDArray[Any]) -> Self:
        """Create a stream from `examples` and `labels` that are already validated."""
        stream = cls(Adversary(), None, game)
        stream.committed_examples = make_read_only(np.array(examples, stream._examples.dtype))
        stream.labels[:], stream.has_committed_labels = labels, True
        return stream

    def _attach_state(self, state: ForecastState) -> None:
        self.forecast_state = state
        """The adversary's forecast state."""
        self.history = state.history
        self._examples, self._example_count = self.history.array, self.history.count
        self._requested_round = np.full(1, -1)

    @uncompiled
    def open(self) -> None:
        """Start the adversary, draw the noise, and store any committed examples and labels."""
        adversary, horizon = self.adversary, self.game.horizon
        adversary.start()
        if self._noise:
            self._noise.start()
            self._noise_draws = self._noise.draw(as_real_view(self.labels).shape)
        if is_committed(type(adversary), "example"):
            values = adversary.commit_examples()
            examples = self._validate_examples("commit_examples", values, 0, horizon)
            self.committed_examples = make_read_only(examples)
            if is_committed(type(adversary), "label"):
                validator = ReturnValidator(adversary, "commit_labels", self.game)
                labels = validator.validate_labels(adversary.commit_labels(examples), 0, horizon)
                self.labels = self._apply_noise(labels, 0)
                self.has_committed_labels = True
        if self._noise and not self.has_committed_labels:
            self._noise_draws = np.array(self._noise_draws, np.float64)

    @uncompiled
    def expect_examples(self, examples: Examples) -> None:
        """Commit the `examples` of a dry run, for an adversary that defines `choose_example`.

        The adversary is still called in each round. `reveal_example` raises `ExampleMismatchError`
        if the adversary chooses another example.
        """
        self.committed_examples = self._expected_examples = examples

    @uncompiled
    def bind_adversary(self) -> None:
        """Bind the adversary's compiled methods. Call it after `forecast_state` is final."""
        self._direct_adversary: Any = None if self.can_skip else bind_native_calls(self.adversary)

    @uncompiled
    def clone(self, game: Game, examples: Examples | None = None) -> Self:
        """Copy a stream that `can_skip`, rewound to round 0, for another `game` or `examples`."""
        stream = copy(self)
        stream.game = game
        stream.committed_examples = self.committed_examples if examples is None else examples
        stream._attach_state(ForecastState(ExampleHistory(allocate_examples(game))))
        return stream

    @uncompiled
    def get_recorded_forecasts(self) -> Examples | None:
        """Return the adversary's recorded forecasts, cached for all games that share the stream."""
        if not self._recorded_forecasts:
            recorded, game = self.adversary.recorded_forecasts(), self.game
            if recorded is not None:
                validator = ReturnValidator(self.adversary, "recorded_forecasts", game)
                values = validator.validate_examples(recorded, 0, game.horizon, bounded=False)
                recorded = make_read_only(values)
            self._recorded_forecasts.append(recorded)
        return self._recorded_forecasts[0]

    @property
    @uncompiled
    def can_skip(self) -> bool:
        """Whether a batch of rounds can be played without calling the adversary."""
        return self.has_committed_labels and not self._has_observer

    @property
    @uncompiled
    def clipped_count(self) -> int:
        return self._clipped_count.item()

    @property
    @uncompiled
    def current_round(self) -> int | None:
        """The round in progress, or None before the first round."""
        latest = max(self._requested_round.item(), self._example_count.item() - 1)
        return latest if latest >= 0 else None

    def reveal_example(self, t: int) -> Example:
        """Request, store and return the example of round `t`."""
        if self.committed_examples is not None and self._expected_examples is None:
            x = (
                get_row(self.committed_examples, t)
                if self._has_vectors
                else self.committed_examples.item(t)
            )
            if not self._has_forecasts:  # Only forecasts read the history.
                self._example_count[0] = t + 1
                return x
        else:
            self._requested_round[0] = t
            x, (low, high) = self._direct_adversary.choose_example(t), self._bounds
            if self._has_vectors:
                is_valid = is_vector(x, low) and _is_within_bounds(x, low, high)
            else:
                is_valid = type(x) is float and low <= x <= high
            if not is_valid:
                self._store_validated_example(x, t)
                x = get_row(self._examples, t)
        self._example_count[0] = t + 1
        if self._has_vectors:
            set_row(self._examples, t, x)
            if self._expected_examples is not None:
                for axis in range(self._examples.shape[1]):
                    if self._examples[t, axis] != self._expected_examples[t, axis]:
                        self._require_expected_example(t)
            return get_row(self._examples, t)  # the stored row, which the adversary cannot modify
        self._examples[t] = x
        if self._expected_examples is not None and x != self._expected_examples[t]:
            self._require_expected_example(t)
        return x

    def get_example(self, t: int) -> Example:
        """Return the example of round `t`, which must already be revealed."""
        return get_row(self.examples, t)

    @property
    def examples(self) -> Examples:
        return self._examples if self.committed_examples is None else self.committed_examples

    def reveal_label(self, t: int, x: Example, prediction: Any) -> Any:
        """Request, store and return the label of round `t`, after noise."""
        if self.has_committed_labels:
            y = self.labels.item(t) if self._has_real_labels else get_row(self.labels, t)
        elif not self._has_real_labels:
            label = self._direct_adversary.choose_label(t, x, prediction)
            if self._noise is not None or not store_member(self.labels, t, label, self._label_set):
                self._store_validated_label(label, t)
            y = get_row(self.labels, t)
        else:
            y = self._direct_adversary.choose_label(t, x, prediction)
            if not (type(y) is float and self._low <= y <= self._high):
                y = self._validate_label(y, t)
            if self._noise is not None:
                y = float(self._noise.apply(y, self._noise_draws.item(t)))
                if not self._low <= y <= self._high:
                    y = self._clip_label(y, t)
            self.labels[t] = y
        if self._has_observer:
            self._direct_adversary.observe(t, x, y)
        return y

    @uncompiled
    def _store_validated_example(self, x: Any, t: int) -> None:
        self._examples[t] = self._validate_examples("choose_example", x, t, None)[0]

    @uncompiled
    def _require_expected_example(self, t: int) -> None:
        """Raise `ExampleMismatchError` unless the only unequal coordinates are NaN in both runs."""
        actual, expected = get_row(self._examples, t), get_row(self.examples, t)
        if not (self.game.sleeping and np.array_equal(actual, expected, equal_nan=True)):
            raise ExampleMismatchError(t, actual, expected)

    @uncompiled
    def _validate_label(self, y: Any, t: int) -> float:
        return ReturnValidator(self.adversary, "choose_label", self.game).validate_label(y, t)  # type: ignore[no-any-return]

    @uncompiled
    def _store_validated_label(self, y: Any, t: int) -> None:
        self.labels[t] = self._apply_noise(np.array([self._validate_label(y, t)]), t)[0]

    def _clip_label(self, y: float, t: int) -> float:
        if math.isnan(y):
            self._reject_nan_noise(t)
        self._clipped_count[0] += self._can_leave_range
        return min(max(y, self._low), self._high)

    @uncompiled
    def _reject_nan_noise(self, t: int) -> None:
        assert self._noise
        raise ReturnValidator(self._noise, "apply", self.game).create_error(t, "nan")

    def _validate_examples(self, method: str, values: Any, t: int, count: int | None) -> Examples:
        validator = ReturnValidator(self.adversary, method, self.game)
        examples = validator.validate_examples(values, t, count)
        if examples.dtype == object and not self.game.exact:
            raise UndeclaredExactError
        return examples.astype(self._examples.dtype, copy=False)

    @uncompiled
    def _apply_noise(self, labels: NDArray[Any], t: int) -> NDArray[Any]:
        if self._noise:
            reals, (low, high) = as_real_view(labels), self.game.label_range
            noisy = self._noise.apply(reals, self._noise_draws[t : t + len(reals)])
            if np.isnan(noisy).any():
                self._reject_nan_noise(t)
            is_outside = ((noisy < low) | (noisy > high)).reshape(len(noisy), -1).any(axis=1)
            reals[:] = noisy.clip(low, high)
            if self._label_set and self.game.function_class.get_label_set():
                is_outside = ~self._label_set.contains(noisy)
                for index in np.flatnonzero(is_outside):
                    reals[index] = self._label_set.project(noisy[index])
            self._clipped_count[0] += self._can_leave_range * is_outside.sum()
        return labels


@jit
def _is_within_bounds(x: Floats, low: Floats, high: Floats) -> bool:
    is_inside = True
    for axis in range(len(x)):
        is_inside &= low[axis] <= x[axis] <= high[axis]
    return is_inside


def has_real_vectors(game: Game) -> bool:
    return bool(game.label_shape) and not game.complex_labels


def store_member(rows: NDArray[Any], t: int, vector: Any, valid_set: ConvexSet | None) -> bool:
    """Write `vector` to `rows[t]` and return True, if it is a float vector in `valid_set`."""
    if valid_set is None or not (is_vector(vector, rows[t]) and valid_set.contains(vector)):
        return False
    set_row(rows, t, vector)
    return True


def get_scalar_range(game: Game) -> tuple[float, float]:
    """Return the range within which a float is a valid prediction without further validation.

    Parameters
    ----------
    game : Game
        The game.

    Returns
    -------
    tuple of float
        `game.prediction_range`, or the empty range (inf, -inf) if labels are vectors or complex.

    Examples
    --------
    >>> from simlab.toolkit import get_scalar_range
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    >>> get_scalar_range(game), get_scalar_range(game._replace(complex_labels=True))
    ((0.0, 1.0), (inf, -inf))
    """
    low, high = game.prediction_range if game.real_labels else (math.inf, -math.inf)
    return float(low), float(high)


def allocate_examples(game: Game) -> Examples:
    """Return an array of zeros with one row for the example of each round of `game`."""
    shape = (game.horizon,) if game.dimension == 1 else (game.horizon, game.dimension)
    return np.zeros(shape, dtype=object if game.exact else np.float64)


def allocate_labels(game: Game, count: int | None = None) -> NDArray[Any]:
    """Allocate an array for labels or predictions.

    Parameters
    ----------
    game : Game
        The game, which gives the shape and type of a label.
    count : int, optional
        The number of rows. Default: the horizon.

    Returns
    -------
    ndarray
        An array of zeros.

    Examples
    --------
    >>> from simlab.toolkit import allocate_labels
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    >>> allocate_labels(game).shape, allocate_labels(game._replace(label_shape=(2,)), 3).shape
    ((10,), (3, 2))
    """
    dtype = np.complex128 if game.complex_labels else np.float64
    return np.zeros((count or game.horizon, *game.label_shape), dtype=dtype)
