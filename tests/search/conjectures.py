"""User-defined learners with valid and invalid regret bounds."""

import math
from typing import ClassVar

import numpy as np

import simlab
from simlab.learners.restarts.restart import Restart
from simlab.learners.trees.rank_tree import RankTree


class Hedge(simlab.Learner):
    """Hedge over the two endpoints of `label_range`, with a valid, nearly tight bound."""

    bound_factor: float = 1.0

    def start(self):
        self.label_margin, self.rate = 0.0, math.sqrt(8 * math.log(2) / self.game.horizon)

    def predict(self, t, x):
        return self.game.label_width / (1 + math.exp(-self.rate * self.label_margin))

    def update(self, t, x, y):
        self.label_margin += 2 * y / self.game.label_width - 1

    def bound(self):
        return self.bound_factor * math.sqrt(self.game.horizon * math.log(2) / 2)


class DelayUnawareHedge(Hedge):
    bound_covers_delays: ClassVar[bool] = True


class SampledHedge(Hedge):
    bound = Hedge.bound

    def predict(self, t, x):
        mean = super().predict(t, x)
        return simlab.Draw(self.rng.random() < mean, mean)


class VisibleDrawHedge(Hedge):
    """Randomized Hedge whose bound holds only for labels that are independent of the draw."""

    bound = Hedge.bound

    def predict(self, t, x):
        return float(self.rng.random() < super().predict(t, x))

    def is_random(self):
        return True


class SingleDrawLearner(simlab.Learner):
    """Learner whose expected regret is the bound; a game's regret is 0 or twice the bound."""

    def start(self):
        self.prediction = float(self.rng.integers(2))

    def predict(self, t, x):
        return self.prediction

    def is_random(self):
        return True

    def bound(self):
        return self.game.horizon / 2


class MultiExpertHedge(simlab.Learner):
    """Hedge over `dimension` experts, with a bound that is valid only for two experts."""

    def start(self):
        self.losses = np.zeros(self.game.dimension)
        self.rate = math.sqrt(8 * math.log(self.game.dimension) / self.game.horizon)

    def predict(self, t, x):
        weights = np.exp(self.rate * (self.losses.min() - self.losses))
        return self.game.clip(weights @ x / weights.sum())

    def update(self, t, x, y):
        self.losses += abs(x - y)

    def bound(self):
        return math.sqrt(self.game.horizon * math.log(2) / 2)


class FollowTheLeader(simlab.Learner):
    """Follow-the-leader with an invalid bound in terms of the best loss."""

    high_total = low_total = 0.0

    def predict(self, t, x):
        return 0.5 if self.high_total == self.low_total else float(self.high_total > self.low_total)

    def update(self, t, x, y):
        self.high_total, self.low_total = self.high_total + y, self.low_total + 1 - y

    def bound(self):
        return 1 + math.sqrt(min(self.high_total, self.low_total))


class NearestNeighbour(simlab.Learner):
    """Nearest-neighbour learner with an invalid logarithmic bound."""

    only_exact: bool = False

    def start(self):
        self.label_by_example = {}

    def predict(self, t, x):
        return (
            self.label_by_example[min(self.label_by_example, key=lambda other: abs(other - x))]
            if self.label_by_example
            else 0.5
        )

    def update(self, t, x, y):
        self.label_by_example[x] = y

    def bound(self):
        if self.only_exact and not self.game.exact:
            return None
        return 2 + 2 * math.log2(self.game.horizon)


class TighterRankTree(RankTree):
    def bound(self):
        return 0.6 * super().bound()


class FalseBoundRestart(Restart):
    """Restart learner whose bound ignores the Predictor's mistakes."""

    def bound(self):
        return 2 * math.sqrt(self.game.horizon)


class OffByOneLearner(simlab.Learner):
    """Learner that raises IndexError for `x` = 1."""

    def predict(self, t, x):
        return [0.5, 0.5, 0.5, 0.5][int(4 * x)]


class UnclippedLearner(simlab.Learner):
    """Learner whose prediction exceeds `label_range` after six labels of 1."""

    level = 0.5

    def predict(self, t, x):
        return self.level

    def update(self, t, x, y):
        self.level = max(self.level + (0.09 if y == 1 else -0.09), 0)

    def bound(self):
        return self.game.horizon


class BiasedDrawLearner(simlab.Learner):
    """Learner that predicts 1 in all rounds with probability 1/32, and otherwise 0.

    The bound equals the expected regret when all labels are 1.
    """

    def start(self):
        self.prediction = float(self.rng.integers(32) == 0)

    def predict(self, t, x):
        return self.prediction

    def is_random(self):
        return True

    def bound(self):
        return self.game.horizon * 31 / 32


class ErrorSensitiveHedge(Hedge, simlab.ForecastLearner):
    """Hedge that predicts 0 once the forecast errors match `trigger`, violating its bound."""

    trigger: str = "burst"

    def bound(self):
        """Return None for horizons below 48, where random errors could also match `trigger`."""
        return Hedge.bound(self) if self.game.horizon >= 48 else None

    def start(self):
        super().start()
        self.last_forecast, self.misses, self.is_triggered = None, [], False

    def predict(self, t, x):
        if self.last_forecast is not None and self.game.metric.missed(self.last_forecast, x):
            self.misses.append((t, self.last_forecast, x))
            self.is_triggered |= self.matches_trigger(
                *map(np.array, zip(*self.misses, strict=True))
            )
        self.last_forecast = self.game.forecast[t + 1] if t + 1 < self.game.horizon else None
        return 0.0 if self.is_triggered else super().predict(t, x)

    def matches_trigger(self, rounds, forecasts, examples):
        if len(rounds) < 5:
            return False
        if self.trigger == "burst":
            return rounds[-1] - rounds[0] == 4
        if self.trigger == "periodic":
            return len(set(np.diff(rounds))) == 1 and rounds[-1] - rounds[0] > 20
        if self.trigger == "first":
            return rounds[-1] == 5
        if self.trigger == "alike":
            return len(set(forecasts)) == 1
        if self.trigger == "far":
            return all(abs(forecasts - examples) >= 0.5) and set(forecasts) <= {0, 1}
        return all(abs(forecasts - examples) < 1.05 * self.game.metric.radius)


@simlab.compiled
class Smoother(simlab.Learner):
    """No two label sequences give it the same state."""

    def start(self):
        self.level = 0.4

    def predict(self, t, x):
        return self.level * (1 - x / 2)

    def update(self, t, x, y):
        self.level += 0.3 * (y - self.level)
