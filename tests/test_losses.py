"""Properties that losses report, and the requirement checks that depend on them."""

import math

import numpy as np
import pytest

import simlab
from simlab.losses import Absolute, Log, Pinball, Squared, ZeroOne


class ZeroSlopeLoss(simlab.Loss):
    """0-1 loss with a placeholder `slope` of 0."""

    def value(self, prediction, label):
        return float(prediction != label)

    def slope(self, prediction, label):
        return 0.0


class ThresholdLoss(ZeroSlopeLoss):
    def value(self, prediction, label):
        return float((prediction > 0.5) != (label > 0.5))


class LogLoss(simlab.Loss):
    def value(self, prediction, label):
        return -math.log(prediction if label else 1 - prediction)

    def slope(self, prediction, label):
        return -1 / prediction if label else 1 / (1 - prediction)


class ClippedLogLoss(LogLoss):
    def value(self, prediction, label):
        return super().value(min(max(prediction, 1e-9), 1 - 1e-9), label)

    def slope(self, prediction, label):
        return super().slope(min(max(prediction, 1e-9), 1 - 1e-9), label)


class QuarticLoss(simlab.Loss):
    def value(self, prediction, label):
        return (prediction - label) ** 4


class CauchyLoss(simlab.Loss):
    def value(self, prediction, label):
        return np.log1p(100 * (prediction - label) ** 2)

    def slope(self, prediction, label):
        return 200 * (prediction - label) / (1 + 100 * (prediction - label) ** 2)


class TruncatedLoss(simlab.Loss):
    max_loss = 0.1

    def value(self, prediction, label):
        return np.minimum(abs(prediction - label), self.max_loss)

    def slope(self, prediction, label):
        return np.sign(prediction - label) * (abs(prediction - label) < self.max_loss)


class HighCapTruncatedLoss(TruncatedLoss):
    """Truncated loss with a nonzero slope at the initial prediction, 0.5."""

    max_loss = 0.8


class WelschLoss(simlab.Loss):
    """Loss whose slope at prediction 0.5 is about 1e-9, but nonzero."""

    def value(self, prediction, label):
        return 1 - np.exp(-100 * (prediction - label) ** 2)

    def slope(self, prediction, label):
        return 200 * (prediction - label) * np.exp(-100 * (prediction - label) ** 2)


def attach_game(loss):
    loss.game = simlab.Game(10, loss, None, (0.0, 1.0), (0.0, 1.0), 1, None)
    return loss


def is_satisfied(requirement):
    try:
        requirement()
    except simlab.InputError:
        return False
    return True


@pytest.mark.parametrize(
    ("loss", "max_loss", "max_slope", "convex", "continuous", "has_gradient"),
    [
        (Absolute, 1, 1, True, True, True),
        (Squared, 1, 2, True, True, True),
        (Pinball, 0.5, 0.5, True, True, True),
        (Log, math.inf, math.inf, True, True, False),
        (ZeroOne, 1, math.inf, False, False, False),
        (ZeroSlopeLoss, 1, math.inf, False, False, False),
        (ThresholdLoss, 1, math.inf, False, True, False),
        (LogLoss, math.inf, math.inf, True, True, False),
        (ClippedLogLoss, math.log(1e9), 1e9, True, True, False),
        (QuarticLoss, 1, math.inf, True, True, False),
        (TruncatedLoss, 0.1, 1, False, True, False),
        (HighCapTruncatedLoss, 0.8, 1, False, True, True),
        (WelschLoss, 1, math.sqrt(200 / math.e), False, True, False),
        (CauchyLoss, math.log(101), 10, False, True, True),
    ],
)
def test_loss_reports_range_lipschitz_convexity_and_requirements(
    loss, max_loss, max_slope, convex, continuous, has_gradient
):
    loss = attach_game(loss())
    assert (loss.range(), loss.lipschitz()) == pytest.approx((max_loss, max_slope), rel=1e-3)
    assert loss.looks_convex() == convex
    assert is_satisfied(loss.require_continuous) == continuous
    assert is_satisfied(loss.require_slope) == has_gradient


def test_zero_one_counts_errors_beyond_tolerance():
    predictions, labels = np.array([0, 0.25, 0.75, 1]), np.zeros(4)
    assert ZeroOne()(predictions, labels).tolist() == [0, 1, 1, 1]
    assert ZeroOne(tolerance=0.25)(predictions, labels).tolist() == [0, 0, 1, 1]
    with pytest.raises(simlab.InputError, match="every loss is 0"):
        attach_game(ZeroOne(tolerance=1)).check_game()


def test_parameter_named_linear_does_not_change_the_limits_of_a_loss():
    class MixedLoss(simlab.Loss):
        linear: float = 3.0

        def value(self, prediction, label):
            return self.linear * abs(prediction - label) + (prediction - label) ** 2

    scenario = {"horizon": 1, "loss": MixedLoss, "adversary": "greedy"}
    loss = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game.loss
    assert (loss.range(), loss.compute_middle_regret()) == (4, 1.75)
