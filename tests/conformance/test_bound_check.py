"""Tests of the `bound` check of `simlab check`, and of its scenario selection."""

import math

import numpy as np
import pytest
from search.conjectures import MultiExpertHedge

import simlab
from simlab.conformance import run_checks


def get_finding(plugin, name="bound", **options):
    return next(finding for finding in run_checks(plugin, **options) if finding.name == name)


def list_failures(plugin, **options):
    return [finding for finding in run_checks(plugin, **options) if finding.status == "failed"]


def make_scenario(learner="constant", **overrides):
    stream = {"type": "stochastic", "target": "sine"}
    scenario = {"horizon": 24, "function_class": "thresholds", "adversary": stream}
    return scenario | {"learners": {"mine": learner}} | overrides


class BinnedLearner(simlab.Learner):
    """Gradient descent in T^(1/3) bins, with low regret only on non-adversarial streams."""

    def start(self):
        self.bin_count = round(self.game.horizon ** (1 / 3))
        self.levels = [0.5] * (self.bin_count + 1)

    def predict(self, t, x):
        return self.levels[int(x * self.bin_count)]

    def update(self, t, x, y):
        level = self.levels[int(x * self.bin_count)]
        self.levels[int(x * self.bin_count)] = self.game.clip(level + math.copysign(0.1, y - level))

    def bound(self):
        return 3 * self.game.horizon ** (2 / 3)


def test_unattainable_bound_fails():
    scenario = make_scenario(function_class={"type": "bounded_variation", "variation": 2})
    finding = get_finding(BinnedLearner, scenario=scenario, rounds=512)
    assert finding.status == "failed"
    assert "above its bound of 192" in finding.message


def test_random_learner_far_above_bound_fails():
    class RandomLearner(simlab.Learner):
        def predict(self, t, x):
            return simlab.Draw(self.rng.integers(2), 0.5)

        def bound(self):
            return 1

    assert (
        get_finding(RandomLearner, scenario=make_scenario(replicates=2), rounds=24).status
        == "failed"
    )


def test_bound_inside_regret_bracket_passes():
    class WideBracketClass(simlab.FunctionClass):
        """The constant 0.5, with a best-loss gap as large as the loss."""

        def best(self, examples, labels, loss):
            total = loss(0.5, labels).sum()
            return simlab.Best(total, total)

    class MidpointLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.5

        def bound(self):
            return 0.25

    finding = get_finding(
        MidpointLearner, scenario=make_scenario(function_class=WideBracketClass), rounds=24
    )
    assert finding.status == "passed"
    assert "inside the bracket" in finding.message


@pytest.mark.parametrize(("prediction", "status"), [(0.5, "not applicable"), (0.0, "failed")])
def test_bound_met_by_midpoint_is_vacuous_unless_violated(prediction, status):
    class ConstantLearner(simlab.Learner):
        def predict(self, t, x):
            return prediction

        def bound(self):
            return self.game.horizon / 2

    finding = get_finding(ConstantLearner, scenario=make_scenario(), rounds=24)
    assert finding.status == status
    assert ("vacuous" in finding.message) == (status != "failed")


def test_experts_learner_is_checked_with_experts_class():
    class NormalizedHedge(MultiExpertHedge):
        def update(self, t, x, y):
            self.losses += self.game.loss(x, y) / self.game.loss.range()

        def bound(self):
            if type(self.game.function_class).__name__ != "Experts":
                return None
            return self.game.loss.range() * self.rate * self.game.horizon / 4

    class FalseBoundHedge(NormalizedHedge):
        def bound(self):
            return (bound := super().bound()) and bound / 4

    statuses = {finding.name: finding.status for finding in run_checks(NormalizedHedge, rounds=24)}
    assert statuses["values"] == statuses["bound"] == "passed"
    assert "dimension: 3" in get_finding(FalseBoundHedge, rounds=24).message


def test_other_learners_in_scenario_are_ignored():
    learners = {"needs_forecast": "restart", "misspelt": "rank_tre", "mine": "last_label"}
    assert not list_failures("last_label", scenario=make_scenario(learners=learners), rounds=8)
    assert not list_failures("dyadic_tree", scenario=make_scenario(learners=learners), rounds=8)
    with pytest.raises(simlab.InputError, match="levl"):
        run_checks("dyadic_tree", scenario=make_scenario({"type": "dyadic_tree", "levl": 1}))


def test_zero_one_only_learner_is_checked_with_zero_one_loss():
    class ZeroOneLearner(simlab.Learner):
        def check_game(self):
            if self.game.loss.has_slope():
                raise simlab.InputError("needs 0-1 loss.")

        def predict(self, t, x):
            return 0.0

    assert not list_failures(ZeroOneLearner, rounds=8)


def test_unbounded_loss_without_slope_passes():
    class LogLoss(simlab.Loss):
        def value(self, prediction, label):
            return -(label * np.log(prediction) + (1 - label) * np.log(1 - prediction))

    statuses = {finding.name: finding.status for finding in run_checks(LogLoss, rounds=8)}
    assert statuses.pop("slope") == statuses.pop("compiled") == "not applicable"
    assert set(statuses.values()) == {"passed"}


def test_negative_loss_passes_unless_its_range_ignores_its_minimum():
    class ShiftedLoss(simlab.Loss):
        def value(self, prediction, label):
            return abs(prediction - label) - 0.5

    class MaximumAsRange(ShiftedLoss):
        def range(self):
            return 0.5

    assert not list_failures(ShiftedLoss, rounds=8)
    (failure,) = list_failures(MaximumAsRange, rounds=8)
    assert "spans -0.5 to 0.5" in failure.message
