"""A Predictor with an exact, configurable number of mistakes."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

import simlab
from simlab.arrays import Examples, Floats, Integers, make_read_only
from simlab.toolkit import ErrorInjectingPredictor, ExampleSequence, ForecastErrors, ForecastTable

_MAX_REDRAWS = 64
_PLACEMENT_PARAMETERS = ("error_rate", "mistakes", "mistake_exponent", "pattern", "trials")


class Faulty(ErrorInjectingPredictor):
    """Forecasts the true examples with an exact number of mistakes under the scenario's metric.

    Set exactly one of `error_rate`, `mistakes`, `mistake_exponent` and `wrong`.

    With `isolated` errors, the forecast is the true sequence with the wrong rounds replaced, so it
    remains informative about the far future. With `derailing` errors, the forecast is correct up to
    its next mistake, and independent of the true examples after it. Wrong values are uniform within
    the bounds, and lie outside the bounds only if no value inside would miss. A forecast costs
    O(1).

    With `pattern: worst`, a search chooses the wrong rounds and values that maximise the learner's
    regret. With the adversary `worst_case`, the same search also chooses the stream. Under
    `pattern: worst` or `wrong`, a derailing forecast repeats its wrong value in all later rounds.

    Parameters
    ----------
    error_rate : float, optional
        The fraction of wrong rounds, for round(rate·(T − 1)) mistakes.
    mistakes : int, optional
        The number of mistakes, at most T − 1.
    mistake_exponent : float, optional
        The exponent p, for min(T − 1, round(T^p)) mistakes.
    wrong : dict, optional
        Explicit mistakes: a mapping from each wrong round, counted from 1, to its forecast.
    errors : {"isolated", "derailing"}
        The kind of mistake.
    pattern : {"random", "periodic", "burst", "early", "late", "worst"}
        The positions of the mistakes. With `random`, the wrong rounds of a higher rate include
        those of a lower rate.
    trials : int
        The number of private games for `pattern: worst`, unless the adversary runs the search.
    jitter : float
        The maximum perturbation of the correct forecasts, as a fraction of the ε-ball's radius.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 101, "function_class": "thresholds",
    ...     "adversary": "stochastic", "learners": {"learner": "constant"},
    ...     "predictor": {"type": "faulty", "error_rate": 0.25}})
    >>> int(game.mistakes.sum())
    25
    """

    sees_examples: ClassVar[bool] = True

    error_rate: float | None = simlab.key(None, ge=0, le=1, examples=[0.1])
    mistakes: int | None = simlab.key(None, ge=0)
    mistake_exponent: float | None = simlab.key(None, ge=0, le=1)
    wrong: dict[Annotated[int, Field(ge=2)], float | list[float]] | None = None
    errors: Literal["isolated", "derailing"] = "isolated"
    pattern: Literal["random", "periodic", "burst", "early", "late", "worst"] = "random"
    trials: int = simlab.key(1000, ge=1, le=10**8)
    jitter: float = simlab.key(0, ge=0, le=1)

    @classmethod
    def get_pattern(cls, parameters: dict[str, Any]) -> str | None:
        return super().get_pattern(parameters) if parameters["wrong"] is None else None

    @classmethod
    def get_searcher(cls, parameters: dict[str, Any]) -> Any:
        return {"type": "worst_case", "trials": parameters["trials"]}

    @classmethod
    def encode_errors(cls, parameters: dict[str, Any], errors: ForecastErrors) -> dict[str, Any]:
        wrong = dict(zip((errors.rounds + 1).tolist(), errors.values.tolist(), strict=True))
        names = [name for name in parameters if name not in _PLACEMENT_PARAMETERS]
        return {name: parameters[name] for name in names} | {"wrong": wrong}

    def check_game(self) -> None:
        if [self.error_rate, self.mistakes, self.mistake_exponent, self.wrong].count(None) != 3:
            raise simlab.InputError(
                "takes exactly one of error_rate, mistakes, mistake_exponent, wrong."
            )
        if self.wrong is not None and self.pattern != "random":
            message = "`wrong` already sets the rounds of the mistakes. Remove `pattern`."
            raise simlab.InputError(message, ("pattern",))
        for t, value in (self.wrong or {}).items():
            if t > self.game.horizon or np.size(value) != self.game.dimension:
                raise simlab.InputError(
                    f"round {t}, {value}: expected a round ≤ {self.game.horizon}, and a forecast "
                    f"of dimension {self.game.dimension}.",
                    ("wrong",),
                )
        if self.count_mistakes() >= self.game.horizon:
            raise simlab.InputError(
                f"{self.mistakes} exceeds the limit. Round 1 is never a mistake, so a horizon of "
                f"{self.game.horizon} allows at most {self.game.horizon - 1}.",
                ("mistakes",),
            )
        if self.jitter and not self.game.metric.radius:
            raise simlab.InputError(
                f"{self.jitter} would make every round a mistake. "
                "Add `metric: {type: epsilon_ball, epsilon: 0.05}`, or remove `jitter`.",
                ("jitter",),
            )

    def count_mistakes(self) -> int:
        horizon = self.game.horizon
        if self.error_rate is not None:
            return round(self.error_rate * (horizon - 1))
        if self.mistake_exponent is not None:
            return min(horizon - 1, round(math.pow(horizon, self.mistake_exponent)))
        return self.mistakes or len(self.wrong or ())

    def start(self) -> None:
        horizon, explicit = self.game.horizon, self._get_explicit_errors()
        # Separate generators keep each round's values the same at every error rate.
        rngs: Any = self.rng.spawn(4) if self.jitter or not explicit else [None] * 4
        round_rng, value_rng, jitter_rng, long_range_rng = rngs
        rounds = explicit.rounds if explicit else np.sort(self._choose_rounds(round_rng))
        values = explicit.values.copy() if explicit else self._draw_wrong_values(rounds, value_rng)
        forecast = self._jitter_examples(jitter_rng)
        forecast[rounds] = self._force_misses(values, self.examples[rounds])
        ends = long_range = None
        if self.errors == "derailing":
            edges = np.append(rounds, horizon)
            ends = (edges + 1).repeat(np.diff(edges, prepend=0))
            if not explicit:
                long_range = make_read_only(self._draw_uniform(long_range_rng, horizon))
        self._table = ForecastTable(self.examples, make_read_only(forecast), ends, long_range)

    def forecast(self, seen: Examples, count: int) -> Examples | ExampleSequence:
        return self._table.get_forecast(len(seen) - 1)

    def forecast_table(self, examples: Examples) -> ForecastTable:
        return self._table

    def _get_explicit_errors(self) -> ForecastErrors | None:
        if self.wrong is None:
            return self.chosen
        rounds = np.array(sorted(self.wrong), np.int64)
        rows = [np.reshape(self.wrong[t], self.examples.shape[1:]) for t in rounds]
        values = np.array(rows, np.float64).reshape(len(rounds), *self.examples.shape[1:])
        if len(correct := rounds[~self.game.metric.misses(values, self.examples[rounds - 1])]):
            message = f"`wrong` is not a miss in round {correct[0]}. Change that round's forecast."
            raise simlab.InputError(message)
        return ForecastErrors(rounds - 1, values)

    def _choose_rounds(self, rng: np.random.Generator) -> Integers:
        max_count, count = self.game.horizon - 1, self.count_mistakes()
        if self.pattern in ("random", "worst"):  # `worst` is random until a search sets `chosen`.
            return 1 + rng.permutation(max_count)[:count]
        if self.pattern == "periodic":
            return np.arange(1, count + 1) * (max_count + 1) // (count + 1)
        slack = max_count - count
        first = {"early": 0, "late": slack, "burst": int(rng.integers(slack + 1))}[self.pattern]
        return 1 + first + np.arange(count)

    def _draw_uniform(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.uniform(*self.game.bounds, size=(count, *self.examples.shape[1:]))

    def _jitter_examples(self, rng: np.random.Generator) -> Examples:
        if not self.jitter:
            return self.examples.copy()
        horizon, dimension = self.game.horizon, self.game.dimension
        directions = rng.standard_normal((horizon, dimension))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        radii = self.jitter * self.game.metric.radius * rng.random((horizon, 1)) ** (1 / dimension)
        jittered = self.examples + (radii * directions).reshape(self.examples.shape)
        jittered = np.clip(jittered, *self.game.bounds)
        is_miss = self.game.metric.misses(jittered, self.examples)
        jittered[is_miss] = self.examples[is_miss]
        return np.asarray(jittered)

    def _draw_wrong_values(self, rounds: Integers, rng: np.random.Generator) -> Floats:
        examples, misses = self.examples[rounds], self.game.metric.misses
        values = self._draw_uniform(rng, self.game.horizon)[rounds]
        pending = np.flatnonzero(~misses(values, examples))
        for _ in range(_MAX_REDRAWS):
            if not len(pending):
                return values
            values[pending] = self._draw_uniform(rng, self.game.horizon)[rounds[pending]]
            pending = pending[~misses(values[pending], examples[pending])]
        return values

    def _force_misses(self, values: Floats, examples: Examples) -> Floats:
        """Replace `values` that match `examples` by the farthest corner or an exterior point."""
        misses, (low, high) = self.game.metric.misses, self.game.bounds
        is_miss = ~np.isnan(values if values.ndim == 1 else values[:, 0])
        is_miss[is_miss] = misses(values[is_miss], examples[is_miss])
        if not len(pending := np.flatnonzero(~is_miss)):
            return values
        targets = examples[pending].astype(np.float64)
        values[pending] = np.where(targets - low > high - targets, low, high)
        pending = pending[~misses(values[pending], examples[pending])]
        step = np.maximum(self.game.metric.radius or 1.0, 1e-6 * np.abs(high))
        values[pending] = high + 2 * step
        return values
