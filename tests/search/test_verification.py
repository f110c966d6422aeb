"""The exhaustive search of `refute` proves no more than it searched."""

import numpy as np
import pytest
from search.conjectures import DelayUnawareHedge, Hedge

import simlab
from simlab.arrays import make_read_only
from simlab.kernel.snapshots import _copy_array


class LoggingHedge(Hedge):
    __transient__ = (*simlab.Learner.__transient__, "log")

    def start(self):
        super().start()
        self.log = []

    def update(self, t, x, y):
        super().update(t, x, y)
        self.log.append(y)

    def has_prefix(self):
        return self.log == [1, 0, 1, 1]

    def bound(self):
        return 0 if self.has_prefix() else 10


class DividingHedge(Hedge):
    def bound(self):
        return 100 / abs(int(self.label_margin) - 3)


@pytest.fixture
def run_refute(tmp_path):
    def refute_learner(learner, **keys):
        scenario = {
            "horizon": 4,
            "function_class": {"type": "finite", "members": [0, 1]},
            "adversary": "stochastic",
            "learners": {"a": learner},
        }
        return simlab.refute(scenario | keys, trials=100, jobs=1, out=tmp_path, progress=False)

    return refute_learner


def test_transient_attribute_that_bound_reads_is_saved(run_refute):
    result = run_refute(LoggingHedge)
    assert result.counterexample.labels.tolist() == [1, 0, 1, 1]
    assert result.verified_horizon == 3


def test_bound_that_raises_gives_counterexample(run_refute):
    result = run_refute(DividingHedge)
    assert "ZeroDivisionError" in result.counterexample.failure
    assert result.verified_horizon == 2


@pytest.mark.parametrize(
    "timing", [{"label_delay": {"type": "geometric", "mean": 0.001}}, {"label_drop_rate": 0.001}]
)
def test_rare_random_delays_give_no_proof(run_refute, timing):
    assert run_refute(DelayUnawareHedge, timing=timing).verified_horizon is None


def test_proof_with_random_predictor_states_its_limits(run_refute):
    predictor = {"type": "faulty", "mistakes": 1, "jitter": 0.5, "pattern": "worst"}
    metric = {"type": "epsilon_ball", "epsilon": 0.1}
    summary = run_refute(Hedge, predictor=predictor | {"metric": metric}).summary
    assert "farther end of `bounds`) and one draw of the game's random numbers" in summary


def test_snapshot_copies_read_only_view_of_examples():
    examples = np.zeros((2, 2))
    copy = _copy_array(make_read_only(examples[0]))
    examples[0] = 1
    assert copy.tolist() == [0, 0]
    assert not copy.flags.writeable
