"""Verdicts and annotations computed from simulated games."""

import numpy as np
import pytest

import simlab

HORIZON = 1000
CONSTANT_LABEL_DATA = {"x": np.linspace(0, 1, HORIZON), "y": np.ones(HORIZON)}
SCENARIO = {
    "adversary": {"type": "replay", "data": CONSTANT_LABEL_DATA, "example": "x", "label": "y"},
    "label_range": [0, 1],
    "function_class": "monotone",
}


class SingleDrawLearner(simlab.Learner):
    """Learner that draws one prediction, 0 or 1, for all rounds; the expected loss is T/2."""

    def is_random(self):
        return True

    def predict(self, t, x):
        if t == 0:
            self.prediction = float(self.rng.integers(2))
        return self.prediction

    def bound(self):
        return self.game.horizon / 2


class FalseBoundLearner(SingleDrawLearner):
    def predict(self, t, x):
        return float(self.rng.integers(2))

    def bound(self):
        return 1.0


class FailingLearner(simlab.Learner):
    fails: bool = True

    def predict(self, t, x):
        assert not self.fails
        return 0.5


@pytest.fixture
def run_scenario(tmp_path):
    def run_in_tmp_path(scenario):
        scenario = {"record": {"checkpoints": 1}} | scenario
        return simlab.run(scenario, tmp_path, jobs=1, progress=False)

    return run_in_tmp_path


def test_valid_expected_bound_passes_with_one_replicate(run_scenario):
    results = run_scenario(
        SCENARIO | {"learners": {"a": SingleDrawLearner}, "sweep": {"seed": list(range(8))}}
    )
    assert set(results.summary["regret"]) == {0, HORIZON}
    assert results.ok


def test_false_expected_bound_never_passes(run_scenario):
    results = run_scenario(
        SCENARIO | {"learners": {"a": FalseBoundLearner}, "sweep": {"replicates": [1, 2, 10]}}
    )
    outcomes = [verdict.outcome for verdict in results.verdicts]
    assert outcomes == ["UNDECIDED", "BROKEN BOUND", "BROKEN BOUND"]


def test_one_replicate_with_random_labels_is_undecided(run_scenario):
    scenario = {
        "horizon": 64,
        "adversary": {"type": "nested", "blocks": 1},
        "function_class": "monotone",
        "learners": {"last": "last_label", "middle": "constant"},
        "sweep": {"seed": list(range(8))},
        "expect": [{"learner": "last", "below": "middle", "where": {"seed": n}} for n in range(8)],
    }
    assert {verdict.outcome for verdict in run_scenario(scenario).verdicts} == {"UNDECIDED"}


def test_failed_game_counts_once_in_sweep_of_other_learner_parameter(run_scenario):
    learners = {"dies": FailingLearner, "k": "constant"}
    results = run_scenario(
        SCENARIO | {"learners": learners, "sweep": {"learners.k.value": [0, 0.5, 1]}}
    )
    assert "1 of 4 games failed" in repr(results)
    assert "Without 1 failed game." in results.plot().texts[0].get_text()


def test_figure_is_written_when_all_games_of_one_sweep_point_fail(run_scenario):
    sweep = {"learners.a.fails": [False, True]}
    results = run_scenario(
        SCENARIO | {"learners": {"a": FailingLearner}, "sweep": sweep, "record": {}}
    )
    assert (results.folder / "figures/average-loss.png").is_file()


class RandomExpertLearner(SingleDrawLearner):
    """Learner that follows one random expert of 32, of which one is correct; the bound is tight."""

    def predict(self, t, x):
        if t == 0:
            self.prediction = float(self.rng.integers(32) == 0)
        return self.prediction

    def bound(self):
        return self.game.horizon * 31 / 32


class ExplicitDrawLearner(RandomExpertLearner):
    bound = RandomExpertLearner.bound

    def predict(self, t, x):
        return simlab.Draw(super().predict(t, x), 1 / 32)


@pytest.mark.parametrize("learner", [RandomExpertLearner, ExplicitDrawLearner])
def test_ten_games_with_single_draw_are_undecided(run_scenario, learner):
    claims = [{"learner": "a", "at_least": 99.9, "where": {"seed": n}} for n in range(4)]
    scenario = {"horizon": 100, "replicates": 10, "sweep": {"seed": [0, 1, 2, 3]}, "expect": claims}
    results = run_scenario(SCENARIO | scenario | {"learners": {"a": learner}})
    assert results.table()["regret"].max() == 100  # All ten games have regret 100.
    assert [verdict.outcome for verdict in results.verdicts] == ["UNDECIDED"] * 4


def test_many_replicates_decide_claim_about_single_draw_learner(run_scenario):
    claims = [{"learner": "a", "at_least": minimum} for minimum in (80, 99.9)]
    scenario = {"horizon": 100, "replicates": 200, "expect": claims}
    verdicts = run_scenario(SCENARIO | scenario | {"learners": {"a": RandomExpertLearner}}).verdicts
    assert [verdict.outcome for verdict in verdicts] == ["held", "FAILED"]


def test_tight_bound_on_balanced_stream_is_not_vacuous(run_scenario):
    endpoint_class = {"type": "finite", "members": [0, 1]}
    scenario = {"adversary": "greedy", "function_class": endpoint_class, "learners": {"a": "hedge"}}
    assert "vacuous" not in repr(run_scenario(scenario | {"horizon": 100}))
    assert "vacuous" in repr(run_scenario(scenario | {"horizon": 100, "bound": "T/2"}))


@pytest.mark.parametrize("horizon", [3, 5, 6])
def test_rounding_does_not_violate_bound_at_large_label_offset(run_scenario, horizon):
    scenario = {
        "horizon": horizon,
        "label_range": [1e7, 1e7 + 0.7],
        "function_class": "monotone",
        "adversary": {"type": "worst_case", "trials": 60},
        "learners": {"a": "minimax"},
    }
    results = run_scenario(scenario)
    assert results.ok
    assert results.summary["regret"][0] == pytest.approx(results.summary["bound"][0])
    assert not simlab.refute(scenario, trials=40, out=results.folder, progress=False).refuted
