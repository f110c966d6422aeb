"""Verdicts on bounds in expectation, for learners that return a `Draw` or a plain sample."""

import math

import numpy as np
import pytest

import simlab
from simlab.analysis.expectation import FALSE_POSITIVE_RATE, is_endpoint_bound_violated
from simlab.conformance import run_checks

SCENARIO = {"function_class": {"type": "finite", "members": [0, 1]}, "record": {"checkpoints": 1}}
SEEDS = {"seed": list(range(6))}


class ConstantLabels(simlab.Adversary):
    def commit_examples(self):
        return np.zeros(self.game.horizon)

    def commit_labels(self, examples):
        return np.ones(len(examples))


class AlternatingLabels(ConstantLabels):
    def commit_labels(self, examples):
        return np.arange(len(examples)) % 2


class RandomLabels(ConstantLabels):
    def commit_labels(self, examples):
        return self.rng.integers(2, size=len(examples))


class OpposingLabels(simlab.Adversary):
    def commit_examples(self):
        return np.zeros(self.game.horizon)

    def choose_label(self, t, x, prediction):
        return float(prediction < 0.5)


class SampledHedge(simlab.Learner):
    """Hedge on 0 and 1. Its bound is `factor` times its expected regret on alternating labels."""

    factor: float = 1.0

    def start(self):
        self.lead, self.rate = 0.0, math.sqrt(32 / self.game.horizon)

    def compute_mean(self):
        return 1 / (1 + math.exp(-self.rate * self.lead))

    def predict(self, t, x):
        mean = self.compute_mean()
        return simlab.Draw(float(self.rng.random() < mean), mean)

    def update(self, t, x, y):
        self.lead += 2 * y - 1

    def bound(self):
        return self.factor * self.game.horizon * math.tanh(self.rate / 2) / 4


class PlainSampleHedge(SampledHedge):
    """Returns a `Draw` in only the first `draw_count` rounds, and has Hedge's true bound."""

    draw_count: int = 0

    def predict(self, t, x):
        draw = super().predict(t, x)
        return draw if t < self.draw_count else float(draw)

    def is_random(self):
        return True

    def bound(self):
        return math.log(2) / self.rate + self.rate * self.game.horizon / 8


class InitialDrawLearner(simlab.Learner):
    """Has mean 1 with probability 1/32, and otherwise 0.5. Its bound is exact for labels of 1."""

    def start(self):
        self.mean = 1.0 if self.rng.integers(32) == 17 else 0.5

    def predict(self, t, x):
        return simlab.Draw(self.rng.random() < self.mean, self.mean)

    def bound(self):
        return self.game.horizon / 2 * 31 / 32


class ReactiveLearner(simlab.Learner):
    """Like `InitialDrawLearner`, but its mean becomes 1 if its first five draws are 1."""

    def start(self):
        self.total = 0

    def predict(self, t, x):
        mean = 1.0 if self.total == 5 else 0.5
        value = self.rng.random() < mean
        self.total += value and t < 5
        return simlab.Draw(value, mean)

    def bound(self):
        return 2.5 + (self.game.horizon - 5) / 2 * 31 / 32


class ZeroMeanLearner(simlab.Learner):
    """Its bound is its exact regret on average over uniform binary labels."""

    def predict(self, t, x):
        return simlab.Draw(0.0, 0.0)

    def bound(self):
        horizon = self.game.horizon
        return horizon * math.comb(horizon, horizon // 2) / 2 ** (horizon + 1)


class RareMidpointLearner(simlab.Learner):
    """Draws 0.5 once per game on average, and otherwise 0. Its bound is exact for squared loss."""

    def predict(self, t, x):
        probability = 1 / self.game.horizon
        return simlab.Draw(0.5 * (self.rng.random() < probability), probability / 2)

    def bound(self):
        return self.game.horizon - 0.75


@pytest.fixture
def run_learner(tmp_path):
    def run_scenario(learner, adversary, horizon, **keys):
        scenario = {"learners": {"a": learner}, "adversary": adversary, "horizon": horizon}
        return simlab.run(SCENARIO | scenario | keys, tmp_path, jobs=1, progress=False)

    return run_scenario


def list_outcomes(results):
    return [verdict.outcome for verdict in results.verdicts]


@pytest.mark.parametrize(
    ("loss", "replicates"), [("absolute", 1), ("squared", 1), ("zero_one", 1), ("squared", 3)]
)
@pytest.mark.parametrize("factor", [0.9, 1.0])
def test_long_game_decides_bound_within_ten_percent(run_learner, loss, replicates, factor):
    learner = {"type": SampledHedge, "factor": factor}
    results = run_learner(learner, AlternatingLabels, 10_000, loss=loss, replicates=replicates)
    # The excess is 7.1, and a loss that is not linear in the draw needs a total of 9.3.
    is_decidable = loss == "absolute" or replicates > 1
    assert list_outcomes(results) == ["BROKEN BOUND"] * (factor < 1 and is_decidable)
    expected_loss = 5000 + 2500 * math.tanh(math.sqrt(32 / 10_000) / 2)
    assert results.summary["endpoint_loss"][0] == pytest.approx(expected_loss)


def test_loss_of_means_is_loss_of_deterministic_hedge(run_learner):
    sampled = run_learner({"type": "hedge", "sampled": True}, OpposingLabels, 200, bound=1)
    assert list_outcomes(sampled) == ["BROKEN BOUND"]
    loss_of_means = sampled.summary["loss_of_means"][0]
    deterministic = run_learner("hedge", OpposingLabels, 200).summary
    assert loss_of_means == pytest.approx(deterministic["learner_loss"][0])


@pytest.mark.parametrize("learner", [InitialDrawLearner, ReactiveLearner])
def test_true_bound_passes_if_means_depend_on_rare_draw(run_learner, learner):
    results = run_learner(learner, ConstantLabels, 400, replicates=4, sweep=SEEDS)
    assert results.ok
    assert results.summary["loss_of_means"].count() == 0


def test_true_bound_passes_if_rare_draws_are_inside_label_range(run_learner):
    results = run_learner(RareMidpointLearner, ConstantLabels, 50, loss="squared", sweep=SEEDS)
    assert results.summary["endpoint_loss"].max() > results.summary["bound"].max()
    assert results.ok


@pytest.mark.parametrize("expected_draw_count", [1, 5, 10])
def test_endpoint_test_respects_false_positive_rate(expected_draw_count):
    # The worst case for a true bound: each draw inside the range saves a full round's loss.
    is_violated = is_endpoint_bound_violated(np.array([expected_draw_count]), 1.0)
    assert is_violated == (math.exp(-expected_draw_count) <= FALSE_POSITIVE_RATE / 11)


def test_bound_on_average_over_random_streams_passes(run_learner):
    results = run_learner(ZeroMeanLearner, RandomLabels, 100, replicates=4, sweep=SEEDS)
    assert (results.summary["regret"] > results.summary["bound"]).any()
    assert results.ok


def test_false_bound_on_random_streams_is_undecided(run_learner):
    results = run_learner({"type": SampledHedge, "factor": 0.9}, "greedy", 10_000, replicates=4)
    assert list_outcomes(results) == ["UNDECIDED"]
    assert "simlab refute" in str(results.verdicts[0])


@pytest.mark.parametrize("draw_count", [0, 1])
def test_labels_that_react_to_samples_give_no_verdict(run_learner, draw_count):
    learner = {"type": PlainSampleHedge, "draw_count": draw_count}
    results = run_learner(learner, OpposingLabels, 200, replicates=30)
    assert results.summary["regret"].min() > 5 * results.summary["bound"].max()
    assert results.ok
    assert "Return simlab.Draw" in repr(results)
    assert "Undecided" not in repr(results)


def test_check_passes_true_bound_with_labels_that_react_to_samples():
    scenario = SCENARIO | {"adversary": "greedy", "learners": {"a": PlainSampleHedge}}
    findings = run_checks(PlainSampleHedge, scenario=scenario | {"horizon": 32}, rounds=32)
    assert next(finding.status for finding in findings if finding.name == "bound") == "passed"


@pytest.mark.parametrize("loss", ["absolute", "zero_one"])
def test_refute_finds_small_excess_by_means(tmp_path, loss):
    learners = {"a": {"type": "hedge", "sampled": True}}
    scenario = SCENARIO | {"adversary": "greedy", "horizon": 64, "learners": learners, "loss": loss}
    scenario |= {"bound": "0.7 * sqrt(T * log(2) / 2) + 0.3"}
    result = simlab.refute(scenario, trials=40, out=tmp_path, progress=False)
    assert result.counterexample.is_from_means
    assert (result.counterexample.replicates == 1) == (loss == "absolute")
    replay = simlab.run(tmp_path / "counterexample.yaml", tmp_path / "run", jobs=1, progress=False)
    assert list_outcomes(replay) == ["BROKEN BOUND"]
