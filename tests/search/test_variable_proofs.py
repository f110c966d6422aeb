"""Tests that the exhaustive search proves no false bound in a statistic, E or the comparator."""

from itertools import product

import numpy as np
import pytest

import simlab

SCENARIO = {
    "horizon": 6,
    "function_class": {"type": "finite", "members": [0, 1]},
    "adversary": "worst_case",
}
RARE_LABELS = [0, 1, 1, 0, 1, 0]


class PatternLearner(simlab.Learner):
    """A learner whose statistic is 0 only after `RARE_LABELS`."""

    def start(self):
        self.matches = True

    def predict(self, t, x):
        return 0.5

    def update(self, t, x, y):
        self.matches &= y == RARE_LABELS[t]

    def get_statistics(self):
        return {"V": not (self.matches and self.game.horizon == 6)}


class RecordingLearner(simlab.Learner):
    def predict(self, t, x):
        return 0.5

    def update(self, t, x, y):
        self.record_round(t, label=y)

    def get_statistics(self):
        return {"V": self.recorded_by_round()["label"].sum()}


class LabelsClass(simlab.FunctionClass):
    """The class of all sequences, whose best loss does not depend on the order of rounds."""

    def best(self, examples, labels, loss):
        return 0.0

    def best_values(self, examples, labels, loss):
        return labels


class StatelessLearner(simlab.Learner):
    def predict(self, t, x):
        return 0.5

    def bound(self):
        return 0 if self.played.best_values.tolist() == RARE_LABELS else 100


@pytest.fixture
def refute(tmp_path):
    def run(learner, bound=None, trials=60, **keys):
        scenario = SCENARIO | {"learners": {"it": learner}} | keys
        return simlab.refute(scenario, bound=bound, trials=trials, out=tmp_path, progress=False)

    return run


def test_statistic_is_read_at_each_leaf(refute):
    result = refute(PatternLearner, "100*V - 1")
    assert (result.counterexample.labels.tolist(), result.verified_horizon) == (RARE_LABELS, 5)
    assert refute(PatternLearner, "100*V + 1").verified_horizon == 6


def test_statistic_of_unsaved_state_proves_nothing(refute):
    result = refute(RecordingLearner, "100 + V", horizon=2)
    assert result.verified_horizon is None
    assert "`get_statistics` reads state" in result.summary


def test_bound_in_best_values_disables_merging(refute):
    # `trials` also sets the exhaustive search's budget, and each leaf calls the solver.
    result = refute(StatelessLearner, trials=120, function_class=LabelsClass)
    assert (result.counterexample.labels.tolist(), result.verified_horizon) == (RARE_LABELS, 5)


def test_bound_in_learner_loss_sees_streams_of_smaller_loss(refute):
    # Of the streams with two labels of each kind, 0 0 1 1 has the loss 1.5, and 0 1 0 1 has 3.5.
    formula = "100*((learner_loss - 1.5)**2 + (L - 2)**2) - 1"
    assert refute("last_label", formula).verified_horizon == 3


def test_proof_in_forecast_error_matches_enumeration(refute):
    points = [0.0, 0.25, 1.0]
    keys = {"horizon": 3, "predictor": "last_value"}
    keys["adversary"] = {"type": "worst_case", "example_points": points}
    errors = {np.abs(np.diff(examples)).sum() for examples in product(points, repeat=3)}
    assert 1.75 in errors  # which no shorter stream has
    assert refute("constant", "1000*(E - 1.75)**2", **keys).verified_horizon == 2
