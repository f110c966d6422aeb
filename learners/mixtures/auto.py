"""A learner for any table, with no parameters to tune."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.classes.switching import Switching
from simlab.toolkit import LazySequence, get_coordinate, jit

from ..baselines.running_quantile import RUNNING_QUANTILE
from ..baselines.series_state import SeriesState
from ..kernels.forgetting_ridge import MAX_INPUTS
from ..kernels.series_history import SeriesHistory
from ..kernels.table_learner import TableLearner
from .auto_weights import DampedAdaptiveWeights, DampedPolynomialWeights
from .ensemble import Ensemble
from .rule import WeightedMean
from .series_weights import SERIES_ML_POLY, SeriesWeights

_INITIAL_BIAS = 16.0
_RIDGE_PARAMETERS = "inputs", "target", "forgetting", "penalty"
_RIDGE_CONFIGS = [
    ("levels", "label", 0, 1),
    ("levels", "label", 1 / 16, 1),
    ("levels", "change", 1 / 128, 10),
    ("changes", "change", 1 / 1024, 10),
    ("both", "change", 0, 1),
    ("both", "change", 1 / 1024, 10),
]
_INFINITE_ROUND = 2**62


@jit
class _DampedEnsemble(Ensemble):
    """An ensemble whose rule is robust to outliers.

    The rule ignores rounds predicted before the first label, and restarts if an early label proves
    to be an outlier.
    """

    takes_sleeping_experts: ClassVar[bool] = True
    takes_missing_values: ClassVar[bool] = True
    takes_series: ClassVar[bool] = True

    def start(self) -> None:
        super().start()
        self._label_history = SeriesHistory(self.game, 0)
        self._first_informed_round = SeriesState(self.game, np.array([_INFINITE_ROUND]))
        self._round_count = 0

    def predict(self, t: int, x: Example) -> float:
        rule: Any = self.rule
        rule.select_series(x)
        self._round_count = t + 1
        return Ensemble.predict(self, t, x)

    def update(self, t: int, x: Example, y: float) -> None:
        rule: Any = self.rule
        first = self._first_informed_round.get_array(x)
        first[0] = min(first[0], self._round_count)
        rule.select_series(x)
        rule.learn_damped(self._pending.pop(t), y, t < first[0])
        self._label_history.record_row(t, x, y)
        if self._label_history.needs_reset:
            self._restart_rule()
        for learner in self.parts:
            learner.update(t, x, y)

    @simlab.uncompiled
    def _restart_rule(self) -> None:
        self.rule.restart()  # type: ignore[attr-defined]

    def bound(self) -> float | None:
        return super().bound()  # a class that overrides `predict` does not inherit `bound`

    def get_expert_names(self) -> list[str]:
        return [_format_spec_name(spec) for spec in self.get_specs()]

    def sublearner(self, spec: Any, game: Any = None, sequence: Any = None) -> Any:
        game = self.game
        if spec.name in ("fixed_share", "dyadic_tree"):  # their bounds need the class's label range
            game = game._replace(label_range=game.function_class.game.label_range)
        return super().sublearner(spec, game)

    def _create_damped_rule(
        self, rule_type: Callable[..., WeightedMean], count: int
    ) -> WeightedMean:
        bias = _INITIAL_BIAS * self.game.columns_are_forecasts
        create_rule = partial(rule_type, self.game.loss, count, bias)
        if self.game.has_series:
            return SeriesWeights(self.game, count, create_rule)
        return create_rule()


class _RegressionEnsemble(_DampedEnsemble):
    """The inner ML-Poly mixture of `Auto`, over the regressions and `last_label`."""

    def start(self) -> None:
        super().start()
        regressions = [learner for learner in self.parts if isinstance(learner, TableLearner)]
        for learner in regressions[1:]:
            learner.history = regressions[0].history

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        game, function_class = self.game, self.game.function_class
        combiner = SERIES_ML_POLY if game.has_series else "ml_poly"
        configs: list[Any] = [combiner] * game.columns_are_forecasts + ["last_label"]
        if 2 * (game.dimension + 1) <= MAX_INPUTS:
            configs += [
                {"type": "forgetting_ridge", **dict(zip(_RIDGE_PARAMETERS, values, strict=True))}
                for values in _RIDGE_CONFIGS
            ]
        configs += [
            {"type": "nearest_neighbours", "target": target} for target in ("label", "change")
        ]
        if isinstance(function_class, Switching) and function_class.combines_columns():
            configs += ["fixed_share"] * (not game.has_series)
        elif not function_class.combines_columns() and function_class.greatest_change(0.0) == 0:
            configs += ["dyadic_tree"] * (not game.has_series)
        return [simlab.Spec.parse(simlab.Learner, config) for config in configs]

    def create_rule(self, count: int) -> WeightedMean:
        return self._create_damped_rule(DampedPolynomialWeights, count)


@jit
class Auto(_DampedEnsemble):
    """A mixture for tabular data in any units, under absolute, squared or pinball loss.

    `ml_poly` mixes `last_label`, six instances of `forgetting_ridge` (on levels and changes, with
    slow and fast forgetting) and two of `nearest_neighbours`. If the columns are forecasts, the
    mixture also includes `ml_poly` on the columns, with an initial bias in its favour. `adahedge`
    then combines that mixture with the naive baselines: the last label, each lag, and the median of
    the last 128 labels. Both rules scale a round's regrets down to at most three times the previous
    maximum, and ignore rounds predicted before the first label.

    Predictions are non-negative until a label or a lag of the same series is negative.

    With `series`, the regressions are trained on all series, and each series has its own last
    label, median, level and scale. Each series mixes shared weights with its own weights.
    Multiplying one series by a positive number multiplies its predictions by that number, and does
    not change the predictions of other series.

    Notes
    -----
    The regret bound is a sublearner's bound plus the mixing terms and the cost of clipping at 0. To
    provide that bound, the mixture includes `fixed_share` for the class `switching`, and
    `dyadic_tree` for a class of continuous functions, unless the table has series. Only those two
    sublearners read the horizon or a range. A round costs O(d² + 1024·d) for d columns. With more
    than 511 columns, the ridge regressions are omitted.

    References
    ----------
    Vovk (2006). Metric entropy in competitive on-line prediction. Section 9 proposes a mixture over
    classes.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "target": "sine", "examples": "sorted"}
    >>> noise = {"type": "gaussian", "std": 0.05}
    >>> scenario = {"horizon": 1000, "adversary": adversary, "noise": noise}
    >>> losses = [
    ...     simlab.play({**scenario, "learners": {"model": name}}).learner_loss
    ...     for name in ("auto", "last_label")
    ... ]
    >>> losses[0] < 0.85 * losses[1]
    True
    """

    takes_missing_values: ClassVar[bool] = True
    takes_series: ClassVar[bool] = True

    def check_game(self) -> None:
        super().check_game()
        self.game.require_distances()
        self.game.loss.require_slope()

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        configs = [{"type": "last_label", "lag": lag} for lag in (None, *self.game.lags)]
        naive = [simlab.Spec.parse(simlab.Learner, config) for config in configs]
        return [simlab.Spec(_RegressionEnsemble, _RegressionEnsemble, {}), *naive, RUNNING_QUANTILE]

    def needs_label_range(self) -> bool:
        return False

    def needs_horizon_or_bounds(self) -> bool:
        ensemble = self.get_specs()[0].build(self.game)
        assert isinstance(ensemble, Ensemble)
        return any(spec.build(self.game).needs_horizon_or_bounds() for spec in ensemble.get_specs())

    def create_rule(self, count: int) -> WeightedMean:
        return self._create_damped_rule(DampedAdaptiveWeights, count)

    def start(self) -> None:
        super().start()
        self._start_clipping()

    def _start_clipping(self) -> None:
        game = self.game
        self._lag_stop = game.dimension - game.has_series
        self._lag_start = self._lag_stop - len(game.lags)
        # For each series, the first round in which a prediction may be negative.
        first_round = _INFINITE_ROUND * (game.label_range[1] > 0)
        self._first_signed_round = SeriesState(game, np.array([first_round]))
        self._clipping_cost = 0.0

    def predict(self, t: int, x: Example) -> float:
        prediction = float(_DampedEnsemble.predict(self, t, x))
        first_signed = self._first_signed_round.get_array(x)
        for index in range(self._lag_start, self._lag_stop):
            if get_coordinate(x, index) < 0:
                first_signed[0] = min(first_signed[0], t)
        return max(prediction, 0.0) if t < first_signed[0] else prediction

    def update(self, t: int, x: Example, y: float) -> None:
        first_signed = self._first_signed_round.get_array(x)
        if y < 0 and t < first_signed[0]:
            first_signed[0] = min(first_signed[0], self._round_count)
            self._add_clipping_cost(y)
        _DampedEnsemble.update(self, t, x, y)

    @simlab.uncompiled
    def _add_clipping_cost(self, y: float) -> None:
        """Add the loss of predicting 0, which bounds the cost of clipping for a negative `y`."""
        self._clipping_cost += float(self.game.loss.value(0.0, y))

    def bound(self) -> float | None:
        bound = super().bound()
        return None if bound is None else bound + self._clipping_cost

    def recorded_by_round(self) -> dict[str, Any]:
        """Return the weights by round, with the inner mixture expanded into its sublearners."""
        weights = super().recorded_by_round()["weights"]
        outer_weight, horizon = weights.pop(self.get_expert_names()[0]), self.game.horizon
        for name, inner_weight in self.parts[0].recorded_by_round()["weights"].items():
            get_values = partial(_combine_weights, outer_weight, inner_weight, weights.get(name))
            weights[name] = LazySequence(get_values, horizon)
        return {"weights": weights}


def _combine_weights(outer: Any, inner: Any, direct: Any, start: int, stop: int) -> Floats:
    """Return `direct` + `outer`·`inner` for rounds `start` to `stop`. `direct` may be None."""
    offset = 0 if direct is None else direct.get_values(start, stop)
    return np.asarray(offset + outer.get_values(start, stop) * inner.get_values(start, stop))


def _format_spec_name(spec: simlab.Spec[simlab.Learner]) -> str:
    parameters = spec.keys
    if "forgetting" in parameters:
        memory = f"{1 / parameters['forgetting']:g}" if parameters["forgetting"] else "all"
        return f"ridge: {parameters['inputs']}, {memory} rows"
    if parameters.get("lag"):
        return f"lag {parameters['lag']}"
    if "target" in parameters:
        return f"neighbours: {parameters['target']}"
    if spec.plugin is SERIES_ML_POLY.plugin:
        return "ml_poly"
    return "running median" if spec is RUNNING_QUANTILE else spec.name
