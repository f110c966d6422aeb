"""Learners as users write them. Python 3.11 and simlab 0.2.0 must be able to run this file."""

import numba
import numpy as np

import simlab

compiled = getattr(simlab, "compiled", lambda cls: cls)


class Smoother(simlab.Learner):
    """Keeps no rounds, so its attributes and its generator are all that it has learnt."""

    rate: float = simlab.key(0.1, "The step size.", gt=0)
    level = 0.5

    def needs_horizon_or_bounds(self):
        return False

    def predict(self, t, x):
        return self.game.clip(self.level + 0.01 * self.rng.random())

    def update(self, t, x, y):
        self.level += self.rate * (y - self.level)


class WithLambdas(Smoother):
    def needs_horizon_or_bounds(self):
        return False

    def start(self):
        self.add = lambda a, b: a + b
        self.subtract = lambda a, b: a - b
        self.get_step = lambda error: self.rate * float(np.tanh(2 * error))

    def update(self, t, x, y):
        self.level = self.add(self.level, self.get_step(self.subtract(y, self.level)))


class WithNumbaFunction(WithLambdas):
    def needs_horizon_or_bounds(self):
        return False

    def start(self):
        super().start()
        self.get_step = numba.njit(lambda error: 0.25 * error)


class Delegating(simlab.Learner):
    base: simlab.Spec[simlab.Learner] = "last_label"

    def needs_horizon_or_bounds(self):
        return False

    def start(self):
        self.inner = self.sublearner(self.base)

    def predict(self, t, x):
        return 0.25 + self.inner.predict(t, x) / 2

    def update(self, t, x, y):
        self.inner.update(t, x, y)


@compiled
class Histogram(simlab.Learner):
    count = 0

    def needs_horizon_or_bounds(self):
        return False

    def start(self):
        self.means = np.full(4, 0.5)

    def predict(self, t, x):
        return self.means[int(4 * x) % 4]

    def update(self, t, x, y):
        self.count += 1
        self.means[int(4 * x) % 4] += (y - self.means[int(4 * x) % 4]) / (1 + self.count**0.5)
