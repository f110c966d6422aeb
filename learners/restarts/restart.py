"""Algorithms 2 and 5: a transductive learner that restarts whenever the forecast misses."""

from functools import cached_property
from typing import ClassVar

import simlab
from simlab.arrays import Example
from simlab.metrics import create_metric
from simlab.toolkit import ExecutionProfile, jit, overrides_method

from .epoch_forecast import EpochForecast, EpochSequence
from .epochs import EpochLearner


def is_transductive(base: simlab.Spec[simlab.Learner], game: simlab.Game) -> bool:
    """Return True if `base` is transductive in `game`. A mixture's sublearners determine this."""
    if issubclass(base.plugin, simlab.TransductiveLearner):
        return True
    learner = base.build(game)
    return learner.needs_examples() and not learner.needs_forecast()


def check_restarts(
    base: simlab.Spec[simlab.Learner], epsilon: float | None, game: simlab.Game
) -> None:
    """Raise InputError if `restart` cannot use `base` or `epsilon` in `game`."""
    if not is_transductive(base, game):
        raise simlab.InputError(
            f"{base.name} is not a TransductiveLearner. Choose a transductive learner, "
            "such as rank_tree, or derive your class from simlab.TransductiveLearner.",
            ("base",),
        )
    if epsilon:
        game.require_distances()


def get_restart_notes(game: simlab.Game, restarts: int, epsilon: float | None) -> list[str]:
    """Return a note with the cause if `restarts` exceeds the Predictor's mistake count."""
    if not game.feed or restarts <= game.feed.state.mistake_count:
        return []
    if epsilon is not None and epsilon < game.metric.radius:
        cause = "`epsilon` is below the metric's radius, so smaller errors also cause restarts."
    else:
        cause = (
            "Mistakes are counted on the newest forecast, but an epoch keeps its initial forecast "
            "and restarts when that one misses, as a rolling forecast does beyond its `lead`."
        )
    return [f"The learner restarted more often than the Predictor missed. {cause}"]


@jit
class Restart(EpochLearner, simlab.ForecastLearner):
    """Runs a transductive learner on the forecast, and restarts it when the forecast misses.

    A new base receives the current example followed by the active forecast, and always predicts at
    those examples instead of the true ones.

    Parameters
    ----------
    base : Spec[Learner]
        The transductive learner to restart.
    epsilon : float, optional
        The forecast error that triggers a restart; 0 means any difference. Default: the metric's.

    Notes
    -----
    The bound is the sum of the bases' bounds (Lemma 4.4). For ε > 0 it adds T · the loss's
    Lipschitz constant · a member's maximum change over the distance ε (Lemma 4.8). So there is then
    no bound for a class with jumps, or under a custom metric that defines no `radius`.

    A round costs one round of `base`. A restart builds a new base, unless `base` implements
    `start_epoch`, as `rank_tree` does.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Algorithms 2 and 5.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500, "function_class": "thresholds", "adversary": "nested",
    ...     "predictor": {"type": "faulty", "mistakes": 3}, "learners": {"learner": "restart"}})
    >>> game.learner.restarts, game.regret < game.bound
    (3, True)
    """

    bound_covers_delays: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True

    base: simlab.Spec[simlab.Learner] = simlab.key("rank_tree")
    epsilon: float | None = simlab.key(None, ge=0)

    def check_game(self) -> None:
        check_restarts(self.base, self.epsilon, self.game)

    def start(self) -> None:
        super().start()
        feed, has_epsilon = self.game.feed, self.epsilon is not None
        assert feed
        self._metric = create_metric(self.epsilon or 0.0) if has_epsilon else self.game.metric
        self._forecast = EpochForecast(feed)
        self._start, self._stop, self._offset = feed.start, feed.stop, feed.start
        self._round_count, self.restarts = self.game.horizon, 0

    def predict(self, t: int, x: Example) -> float:
        forecast = self._forecast
        if not t or self._metric.missed(forecast.get_example(t - self.epoch_start), x):
            forecast.reset(self._start + t, self._stop, x)
            self.begin_epoch(t, forecast.length)
            self.restarts += t > 0
        index = t - self.epoch_start
        return self.active_learner.predict(index, forecast.get_example(index))

    def update(self, t: int, x: Example, y: float) -> None:
        if t >= self.epoch_start:
            index = t - self.epoch_start
            self.active_learner.update(index, self._forecast.get_example(index), y)
        elif t < self.replacement_round:
            self.update_past_epoch(t, x, y)

    def start_epoch(self, first: int, horizon: int) -> bool:
        if not self._can_reset_base:
            return False  # A new `Restart` gives each piece's bases their own seeds.
        self._start = self._offset + first
        self._stop, self._round_count = self._start + horizon, self._round_count + horizon
        return True

    def create_sublearner(self, t: int, horizon: int) -> simlab.Learner:
        game, forecast = self.game._replace(horizon=horizon, feed=None), self._forecast
        self.epoch_examples = forecast.to_sequence()
        sequence = EpochSequence(forecast) if self._can_reset_base else self.epoch_examples
        return self.sublearner(self.base, game, sequence)

    def bound(self) -> float | None:
        """Return the bound on the forecast examples, plus the cost of forecast errors up to ε."""
        game, radius = self.game, self._metric.radius
        if (total := super().bound()) is None:
            return None
        if not self._metric.has_radius():
            return self.no_bound("The metric states no `radius`, so forecast errors are unbounded.")
        if not radius:
            return total
        if (change := game.function_class.greatest_change(radius)) is None:
            return self.no_bound("With ε > 0 the bound needs a class whose members do not jump.")
        if not game.loss.convex:
            return self.no_bound("With ε > 0 the bound needs a loss that is declared convex.")
        # A forecast can leave the bounds, where a mixture's online sublearners have no guarantee.
        if not issubclass(self.base.plugin, simlab.TransductiveLearner):
            return self.no_bound("With ε > 0 the bound needs a `base` that is not a mixture.")
        return total + (self._round_count * game.loss.lipschitz() * change if change else 0.0)

    def game_notes(self) -> list[str]:
        return get_restart_notes(self.game, self.restarts, self.epsilon)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        seconds = 1e-6 if self._can_reset_base and self.game.dimension == 1 else 2e-4
        hint = "Each mistake starts a new base; `forecast_tree` does not restart."
        restart_cost = simlab.Cost(pace.mistakes * seconds, 0, hint)
        return self.base.build(self.game).rough_cost(pace) + restart_cost

    @cached_property
    def _can_reset_base(self) -> bool:
        return overrides_method(self.base.plugin, "start_epoch")
