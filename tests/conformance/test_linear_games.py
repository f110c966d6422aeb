"""`simlab check` selects games under linear loss for a user's plugin that needs them."""

import math

import numpy as np
import pytest

import simlab
from simlab.classes.constant_vectors import Ball
from simlab.conformance import run_checks


class ScalarDescent(simlab.Learner):
    """Plays any game, and has a bound only under linear loss."""

    factor: float = 1.0

    def start(self):
        self.low, self.high = self.game.prediction_range
        self.point = self.game.middle_prediction
        self.scale = self.game.loss.lipschitz() * math.sqrt(self.game.horizon)
        self.radius = getattr(self.game.function_class, "radius", self.game.label_width / 2)

    def predict(self, t, x):
        return self.point

    def update(self, t, x, y):
        step = self.radius / self.scale * self.game.loss.slope(self.point, y)
        self.point = min(max(self.point - step, -self.radius, self.low), self.radius, self.high)

    def bound(self):
        return self.factor * self.radius * self.scale if self.game.loss.is_inner_product else None


@simlab.compiled
class VectorDescent(simlab.Learner):
    """Declares no requirement, and can start only with vector labels and the class `ball`."""

    takes_vector_labels = True
    factor: float = 1.0

    def start(self):
        self.point, self.radius = (
            np.zeros(self.game.label_shape[0]),
            self.game.function_class.radius,
        )
        self.scale = self.game.label_range[1] * math.sqrt(self.game.horizon)

    def predict(self, t, x):
        return self.point

    def update(self, t, x, y):
        point = self.point - self.radius / self.scale * y
        self.point = point / max(1.0, math.sqrt(np.sum(point * point)) / self.radius)

    def bound(self):
        return self.factor * self.radius * self.scale


class ExponentiatedGradient(simlab.Learner):
    takes_vector_labels = True
    factor: float = 1.0

    def check_game(self):
        if type(self.game.function_class).__name__ != "Simplex":
            raise simlab.InputError("needs `simplex`.")

    def start(self):
        self.totals = np.zeros(self.game.label_shape)
        self.unit_bound = math.sqrt(self.game.horizon * math.log(len(self.totals)) / 2)
        self.rate = 4 * self.unit_bound / self.game.horizon / self.game.label_width

    def predict(self, t, x):
        weights = np.exp(self.rate * (self.totals.min() - self.totals))
        return weights / weights.sum()

    def update(self, t, x, y):
        self.totals += y

    def bound(self):
        return self.factor * self.game.label_width * self.unit_bound


def get_statuses(plugin, **options):
    return {finding.name: finding.status for finding in run_checks(plugin, rounds=16, **options)}


@pytest.mark.parametrize("plugin", [ScalarDescent, VectorDescent, ExponentiatedGradient])
def test_true_bound_passes_and_false_bound_fails(plugin):
    statuses = get_statuses(plugin)
    assert statuses["bound"] == "passed"
    assert "failed" not in statuses.values()
    assert get_statuses({"type": plugin, "factor": 0.1})["bound"] == "failed"


@pytest.mark.parametrize(
    ("plugin", "outputs", "function_class"),
    [(ScalarDescent, 1, "ball"), (VectorDescent, 2, "ball"), (ExponentiatedGradient, 2, "simplex")],
)
def test_scenario_under_linear_loss_is_checked(plugin, outputs, function_class):
    scenario = {"horizon": 16, "loss": "linear", "function_class": function_class}
    scenario |= {"adversary": {"type": "vector_greedy", "outputs": outputs}}
    statuses = get_statuses(plugin, scenario=scenario | {"learners": {"mine": plugin}})
    assert statuses["bound"] == "passed"
    assert "failed" not in statuses.values()


def test_linear_games_do_not_hide_failure_in_first_round():
    class NegativeLearner(simlab.Learner):
        def predict(self, t, x):
            return -0.5

    class CrashingLearner(ExponentiatedGradient):
        def predict(self, t, x):
            return 1 / t

    assert get_statuses(NegativeLearner)["values"] == "failed"
    assert get_statuses(CrashingLearner)["values"] == "failed"


def test_class_with_wrong_best_loss_fails():
    class HalvedBall(Ball):
        def best_at(self, examples, labels, loss, rounds):
            return [value / 2 for value in super().best_at(examples, labels, loss, rounds)]

    assert get_statuses(HalvedBall)["members"] == "failed"


def test_vector_adversary_passes():
    class PushingAdversary(simlab.Adversary):
        label_shape = (2,)

        def check_game(self):
            if not self.game.loss.is_inner_product:
                raise simlab.InputError("needs `loss: linear`.")

        def choose_example(self, t):
            return 0.5

        def choose_label(self, t, x, prediction):
            return self.game.label_set.maximize(prediction + self.rng.normal(size=2))

    assert set(get_statuses(PushingAdversary).values()) == {"passed", "not applicable"}
