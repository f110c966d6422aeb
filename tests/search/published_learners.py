"""Five published learners, written as a user's plugins against the public interface.

A learner without a `bound` method reports the statistics that its published bound needs. Each
bound holds only in the game that its learner's docstring describes.
"""

import math

import numpy as np

import simlab


class AdaHedge(simlab.Learner):
    """AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014), on the simplex.

    Theorem 6 bounds the regret by 2·√(V·ln N) + (4/3)·ln N + 2 for N experts with losses in
    [0, 1], where V is the cumulative variance of the losses under the learner's weights.
    """

    takes_vector_labels = True

    def start(self):
        self.losses = np.zeros(self.game.label_shape)
        self.gap = self.variance = 0.0

    def compute_mixture(self, losses):
        """Return the weights and the cumulative mix loss of `losses`, at the current rate."""
        minimum = losses.min()
        if self.gap == 0:
            leaders = losses == minimum
            return leaders / leaders.sum(), minimum
        rate = math.log(losses.size) / self.gap
        weights = np.exp(-rate * (losses - minimum))
        return weights / weights.sum(), minimum - math.log(weights.mean()) / rate

    def predict(self, t, x):
        return self.compute_mixture(self.losses)[0]

    def update(self, t, x, y):
        weights, previous_mix_loss = self.compute_mixture(self.losses)
        self.losses += y
        mix_loss = self.compute_mixture(self.losses)[1] - previous_mix_loss
        self.gap += max(0.0, weights @ y - mix_loss)
        self.variance += weights @ (y - weights @ y) ** 2

    def get_statistics(self):
        return {"V": self.variance, "N": self.losses.size}


@simlab.compiled
class OptimisticDescent(simlab.Learner):
    """Optimistic gradient descent (Rakhlin and Sridharan, 2013), with the example as the hint.

    Corollary 2 of "Optimization, Learning, and Games with Predictable Sequences" bounds the regret
    by 3.5·R·(√S + 1). S is the sum of the hints' squared errors, and R² is the maximum Bregman
    divergence, which is 2·radius² on a ball.
    """

    takes_vector_labels = True

    def start(self):
        self.iterate = np.zeros(self.game.label_shape)
        self.max_rate = self.rate = math.sqrt(2) * self.game.function_class.radius
        self.squared_errors = 0.0

    def predict(self, t, x):
        return self.game.prediction_set.project(self.iterate - self.rate * x)

    def update(self, t, x, y):
        self.iterate = self.game.prediction_set.project(self.iterate - self.rate * y)
        previous_root = math.sqrt(self.squared_errors)
        self.squared_errors += (y - x) @ (y - x)
        self.rate = self.max_rate / max(1.0, previous_root + math.sqrt(self.squared_errors))

    def get_statistics(self):
        return {"S": self.squared_errors}


@simlab.compiled
class DynamicDescent(simlab.Learner):
    """Gradient descent with the rate η = 1/√T (Zinkevich, 2003), under absolute loss on [0, 1].

    Theorem 2 bounds the regret by 7/(4η) + P/η + T·η/2 against a comparator of path length P.
    `bound` uses the class's `max_length`, and the statistic P is the best comparator's length.
    """

    def start(self):
        self.level = 0.5
        self.rate = 1 / math.sqrt(self.game.horizon)

    def predict(self, t, x):
        return self.level

    def update(self, t, x, y):
        self.level = self.game.clip(self.level - self.rate * self.game.loss.slope(self.level, y))

    def bound(self):
        max_length = self.game.function_class.max_length
        return (7 / 4 + max_length) / self.rate + self.game.horizon * self.rate / 2

    def get_statistics(self):
        return {"P": np.abs(np.diff(self.played.best_values)).sum()}


@simlab.compiled
class CoinBetting(simlab.Learner):
    """Krichevsky-Trofimov coin betting with initial wealth 1 (Orabona and Pál, 2016).

    `bound` is Corollary 5, for gradients of norm at most 1 and unconstrained predictions.
    """

    takes_vector_labels = True

    def start(self):
        self.wealth = 1.0
        self.gradient_sum = np.zeros(self.game.label_shape)

    def predict(self, t, x):
        return -self.gradient_sum * (self.wealth / (t + 1))

    def update(self, t, x, y):
        self.wealth -= self.predict(t, x) @ y
        self.gradient_sum += y

    def bound(self):
        horizon, norm = self.game.horizon, np.linalg.norm(self.played.best_values[0])
        root = math.sqrt(horizon * math.log1p(24 * (horizon * norm) ** 2))
        return norm * root + 1 - 1 / (math.e * math.sqrt(math.pi * horizon))


class KrichevskyTrofimov(simlab.Learner):
    """The add-½ estimator (Krichevsky and Trofimov, 1981), under log loss.

    `bound` is that of Willems, Shtarkov and Tjalkens (1995), in nats. It extends to fractional
    labels, because the gamma function is log-convex.
    """

    def start(self):
        self.label_sum, self.label_count = 0.0, 0

    def predict(self, t, x):
        return (self.label_sum + 0.5) / (self.label_count + 1)

    def update(self, t, x, y):
        self.label_sum += y
        self.label_count += 1

    def bound(self):
        return math.log(self.game.horizon) / 2 + math.log(2)
