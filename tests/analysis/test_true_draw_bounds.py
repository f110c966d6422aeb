"""The means of a learner's draws do not break a bound that is true in expectation."""

import numpy as np
from search.conjectures import SampledHedge

import simlab
from simlab.losses import Absolute
from support import make_record

TWO_CONSTANTS = {"type": "finite", "members": [0, 1]}


class CappedLoss(Absolute):
    """It inherits `convex`, and is not convex."""

    def value(self, prediction, label):
        return np.minimum(2 * abs(prediction - label), 1)


class UnseededAdversary(simlab.Adversary):
    def commit_examples(self):
        return np.zeros(self.game.horizon)

    def commit_labels(self, examples):
        return np.random.default_rng().integers(2, size=len(examples)).astype(float)


def test_loss_that_inherits_convex_has_no_loss_of_means():
    keys = {"horizon": 4, "function_class": TWO_CONSTANTS, "adversary": "stochastic"}
    assert make_record(SampledHedge, **keys).statistics["loss_of_means"] is not None
    assert make_record(SampledHedge, loss=CappedLoss, **keys).statistics["loss_of_means"] is None


def test_adversary_with_own_generator_has_random_stream():
    keys = {"horizon": 4, "function_class": TWO_CONSTANTS, "adversary": UnseededAdversary}
    assert make_record(SampledHedge, **keys).statistics["random_stream"]
