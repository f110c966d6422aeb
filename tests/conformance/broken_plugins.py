"""Plugins with one defect each; `expect_failure` registers the failing check and its message."""

import math
import random
import time
from typing import ClassVar

import numpy as np

import simlab
from simlab.compiler.values import is_compiled
from simlab.losses import Absolute
from simlab.metrics import ZeroOneMetric
from simlab.noise import Gaussian

EXPECTED_FAILURES = {}
SHARED_GENERATOR = np.random.default_rng(1)
FIRST_DRAW = {}


def expect_failure(check, message):
    def register_plugin(plugin):
        EXPECTED_FAILURES[plugin.__name__] = check, message
        return plugin

    return register_plugin


class RandomAdversary(simlab.Adversary):
    def choose_example(self, t):
        return self.rng.random()

    def choose_label(self, t, x, prediction):
        return float(self.rng.integers(2))


@expect_failure("values", "returned 1.5, which is outside label_range")
class OutOfRangeAdversary(RandomAdversary):
    def choose_label(self, t, x, prediction):
        return 1.5 if t == 40 else 0.5


@expect_failure("values", "shape (2,)")
class WrongShapeLearner(simlab.Learner):
    def predict(self, t, x):
        return [0.5, 0.5]


@expect_failure("values", "not a finite number")
class NanForecastPredictor(simlab.Predictor):
    lazy: bool = False

    def forecast(self, seen, count):
        class LazyForecast:
            def __getitem__(self, rounds):
                return np.where(np.arange(count) > 50, np.nan, 0.5)[rounds]

        return LazyForecast()


@expect_failure("randomness", "global generator of `numpy.random`")
class GlobalNumpyAdversary(RandomAdversary):
    def choose_example(self, t):
        return np.random.random()


@expect_failure("randomness", "global generator of `random`")
class GlobalSeedAdversary(RandomAdversary):
    def start(self):
        random.seed(0)

    def choose_example(self, t):
        return random.random()


@expect_failure("randomness", "seed 42")
class FixedSeedAdversary(RandomAdversary):
    def start(self):
        self.rng = np.random.default_rng(42)


@expect_failure("randomness", "different predictions")
class ClockLearner(simlab.Learner):
    def predict(self, t, x):
        return time.perf_counter() % 1


@expect_failure("shared state", "SHARED_GENERATOR")
class ModuleRngAdversary(RandomAdversary):
    def choose_example(self, t):
        return SHARED_GENERATOR.random()


@expect_failure("shared state", "FIRST_DRAW")
class CachedDrawAdversary(RandomAdversary):
    def choose_example(self, t):
        return FIRST_DRAW.setdefault(t, self.rng.random())


@expect_failure("shared state", "ClassCounterLearner.game_count")
class ClassCounterLearner(simlab.Learner):
    game_count = 0

    def start(self):
        ClassCounterLearner.game_count += 1

    def predict(self, t, x):
        return float(ClassCounterLearner.game_count > 500)


@expect_failure("shared state", "a default argument of MutableDefaultLearner.predict")
class MutableDefaultLearner(simlab.Learner):
    def predict(self, t, x, history=[]):  # noqa: B006
        history.append(x)
        return 1 / len(history)


@expect_failure("peeking", "changes with the labels")
class LabelLookaheadLearner(simlab.Learner):
    def predict(self, t, x):
        return 0.5

    def play(self, t, examples, labels):
        return labels


@expect_failure("peeking", "changes with the examples")
class ExampleLookaheadLearner(simlab.Learner):
    def predict(self, t, x):
        return x

    def play(self, t, examples, labels):
        return np.full(len(examples), examples.mean())


@expect_failure("stretches", "single rounds give")
class BatchResetLearner(simlab.Learner):
    last_label = 0.5

    def predict(self, t, x):
        return self.last_label

    def update(self, t, x, y):
        self.last_label = y

    def play(self, t, examples, labels):
        return np.append(0.5, labels[:-1])


@expect_failure("delays", "KeyError")
class NoDelayLearner(simlab.Learner):
    def predict(self, t, x):
        self.pending_examples = {t: x}
        return 0.5

    def update(self, t, x, y):
        self.pending_examples.pop(t)


@expect_failure("bound", "a stream of worst_case")
class FalseBoundLearner(simlab.Learner):
    """Learner with low regret on slowly varying labels and linear regret on greedy labels."""

    last_label = 0.5

    def check_game(self):
        if self.game.function_class.greatest_variation() != 2 or self.game.label_width != 1:
            raise simlab.InputError("needs variation 2.")

    def predict(self, t, x):
        return self.last_label

    def update(self, t, x, y):
        self.last_label = y

    def bound(self):
        return 0.4 * self.game.horizon


@expect_failure("bound", "Mean regret over 32 replicates")
class RandomLearner(simlab.Learner):
    def predict(self, t, x):
        return simlab.Draw(self.rng.random(), 0.5)

    def bound(self):
        return math.sqrt(self.game.horizon)


class ConstantClass(simlab.FunctionClass):
    levels: ClassVar = np.linspace(0, 1, 11)

    def best(self, examples, labels, loss):
        return min(loss(level, labels).sum() for level in self.levels)

    def sample(self, rng):
        level = rng.choice(self.levels)
        return lambda examples: np.full(len(examples), level)


@expect_failure("members", "a member from `sample` has loss")
class CoarseGridClass(ConstantClass):
    def best(self, examples, labels, loss):
        return min(loss(level, labels).sum() for level in self.levels[::2])


@expect_failure("attainable", "no function has a loss below")
class ZeroLossClass(ConstantClass):
    def best(self, examples, labels, loss):
        return 0.0


@expect_failure("prefixes", "best_at")
class WrongPrefixClass(ConstantClass):
    def best_at(self, examples, labels, loss, rounds):
        return [self.best(examples, labels, loss)] * len(rounds)


@expect_failure("declarations", "greatest_variation gives 0")
class WrongVariationClass(simlab.FunctionClass):
    def best(self, examples, labels, loss):
        return loss(examples, labels).sum()

    def sample(self, rng):
        return lambda examples: examples

    def greatest_variation(self):
        return 0.0


@expect_failure("arrays", "for scalars")
class SizeDependentLoss(Absolute):
    def value(self, prediction, label):
        return abs(prediction - label) / np.size(label)


@expect_failure("slope", "but the derivative of `value`")
class WrongSlopeLoss(Absolute):
    def slope(self, prediction, label):
        return float(np.sign(label - prediction))


@expect_failure("declarations", "not convex")
class NonConvexLoss(simlab.Loss):
    convex: ClassVar[bool] = True

    def value(self, prediction, label):
        return np.log1p(abs(prediction - label))

    def slope(self, prediction, label):
        return np.sign(prediction - label) / (1 + abs(prediction - label))

    def lipschitz(self):
        return 1.0


@expect_failure("declarations", "lipschitz() is")
class WrongLipschitzLoss(NonConvexLoss):
    convex: ClassVar[bool] = False

    def lipschitz(self):
        return 0.5


@expect_failure("arrays", "disagree")
class InconsistentMetric(ZeroOneMetric):
    def missed(self, forecast, example):
        return True


@expect_failure("arrays", "different labels")
class MeanCentredNoise(Gaussian):
    def apply(self, label, draw):
        return label + draw - np.mean(draw)


def _get_divergent_value():
    return 0.333 if is_compiled() else 1 / 3


@expect_failure("compiled", "The predictions differ at t = 0")
@simlab.compiled
class DivergentLearner(simlab.Learner):
    def predict(self, t, x):
        return _get_divergent_value()


@expect_failure("compiled", "The labels differ at t = 0")
@simlab.compiled
class DivergentAdversary(RandomAdversary):
    def choose_label(self, t, x, prediction):
        return _get_divergent_value()


@expect_failure("compiled", "differs")
@simlab.compiled
class DivergentLoss(simlab.Loss):
    def value(self, prediction, label):
        return abs(prediction - label) * _get_divergent_value()
