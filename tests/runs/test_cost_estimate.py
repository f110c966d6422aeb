import json
from pathlib import Path

import pytest

import simlab
from simlab.runs import cost_estimate
from simlab.runs.game import cost
from simlab.scenario.study import load_study
from support import SCENARIO_DEFAULTS

GB = 1e9
PLUGIN_SOURCE = """
import simlab

class ExpensiveLearner(simlab.Learner):
    hours: float = 0
    gigabytes: float = 0

    def predict(self, t, x):
        return 0.5

    def rough_cost(self, pace):
        return simlab.Cost(3600 * self.hours, 1e9 * self.gigabytes, "Try another.")

class LastValuePredictor(simlab.Predictor):
    def forecast(self, history, count):
        return history[-1:].repeat(count)
"""
SCENARIO = {
    **SCENARIO_DEFAULTS,
    "function_class": {"type": "finite", "members": [0.5]},
    "horizon": 10,
}


@pytest.fixture(autouse=True)
def mock_machine(tmp_path, monkeypatch):
    """Simulate a machine with 16 GB of memory and 8 cores, and write the plugin file."""
    monkeypatch.setattr(cost_estimate, "get_memory_limit", lambda: 16 * GB)
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.chdir(tmp_path)
    Path("expensive.py").write_text(PLUGIN_SOURCE)


def make_learners(**parameters):
    return {"expensive": {"type": "expensive.py:ExpensiveLearner", **parameters}}


def assess_scenario(learners, jobs=None, cores=1, is_local=True, **settings):
    study = load_study({**SCENARIO, "learners": learners, **settings})
    return cost_estimate.estimate_study_cost(study).assess_resources(jobs, cores, is_local=is_local)


def test_duration_is_total_time_per_core_and_at_least_one_game():
    assert assess_scenario(make_learners(hours=0.4)).warnings == []
    assert assess_scenario(make_learners(hours=0.4), cores=8, replicates=8).warnings == []
    assert (
        "about 10 hours on 4 cores"
        in assess_scenario(make_learners(hours=1), 4, replicates=40).warnings[0]
    )
    (warning,) = assess_scenario(make_learners(hours=3) | {"cheap": "constant"}, cores=8).warnings
    assert "about 3 hours" in warning
    assert "100% of it for learner 'expensive' (ExpensiveLearner). Try another." in warning


def test_game_shared_by_sweep_points_is_counted_once():
    sweep = {"learners.cheap.value": [0, 0.5, 1]}
    (warning,) = assess_scenario(
        make_learners(hours=3) | {"cheap": "constant"}, sweep=sweep
    ).warnings
    assert "about 3 hours" in warning


def test_large_sweep_is_estimated_from_sample(monkeypatch):
    calls = []
    monkeypatch.setattr(
        cost_estimate,
        "estimate_game_costs",
        lambda *args: calls.append(1) or cost.estimate_game_costs(*args),
    )
    (warning,) = assess_scenario(
        make_learners(hours=0.1), sweep={"seed": list(range(300))}
    ).warnings
    assert "about 30 hours" in warning
    assert len(calls) < 60


def test_default_worker_count_is_limited_by_memory():
    settings = {"learners": make_learners(gigabytes=4), "cores": 8, "replicates": 20}
    assert assess_scenario(**settings).worker_count == 3
    assessment = assess_scenario(jobs=8, **settings)
    assert assessment.worker_count == 8
    assert "give --jobs 3" in assessment.warnings[0]
    assert assess_scenario(make_learners(gigabytes=1), cores=8, replicates=20)[:3] == (8, [], None)


def test_deep_tree_memory_counts_nodes_at_short_horizon():
    learners = {"it": {"type": "dyadic_tree", "depth": 26}}  # 2²⁷ nodes of 32 bytes
    assert assess_scenario(learners, cores=8, replicates=8).worker_count == 2


def test_only_local_game_far_above_memory_limit_is_rejected():
    assessment = assess_scenario(make_learners(gigabytes=17), cores=8, replicates=8)
    assert (assessment.worker_count, len(assessment.warnings), assessment.memory_error) == (
        1,
        1,
        None,
    )
    assert assess_scenario(make_learners(gigabytes=100), is_local=False)[:3] == (1, [], None)
    with pytest.raises(
        simlab.InputError, match=r"100 GB, mostly for learner 'expensive'.* has 16 GB"
    ):
        simlab.run({**SCENARIO, "learners": make_learners(gigabytes=100)}, "out")


def test_run_estimate_excludes_stored_games(caplog):
    for replicates, expected in ((3, "about 3 hours"), (8, "about 5 hours")):
        scenario = {
            **SCENARIO,
            "learners": make_learners(hours=1, gigabytes=10),
            "replicates": replicates,
        }
        simlab.run(scenario, "out", progress=False)
        assert expected in caplog.text


def test_failing_cost_estimate_only_warns():
    Path("expensive.py").write_text(
        PLUGIN_SOURCE.replace("3600 * self.hours", "self.made_in_start")
    )
    worker_count, (warning,), memory_error, _ = assess_scenario(make_learners(), cores=8)
    assert (worker_count, memory_error) == (8, None)
    assert "no estimate" in warning
    assert "made_in_start" in warning


SQUARED_RKHS = {"loss": "squared", "function_class": "rkhs"}
SEARCH_ADVERSARY = {"type": "worst_case", "trials": 10**6}
NESTED_SPEC = {"type": "nested", "blocks": 100}
LINEAR_SYSTEM = {"type": "linear_system", "order": 1000}
USER_PREDICTOR = {"type": "expensive.py:LastValuePredictor"}


@pytest.mark.parametrize(
    ("learner", "settings", "expected_cause"),
    [
        ("rank_tree", {"horizon": 10**7}, None),
        (
            "minimax",
            {"horizon": 10**5, "function_class": {"type": "lipschitz", "constant": 2}},
            "learner 'it' (minimax)",
        ),
        ("constant", {"horizon": 10**4, "adversary": SEARCH_ADVERSARY}, "adversary.trials"),
        ("cover", {"horizon": 10**7}, "learner 'it' (cover)"),
        ("restart_mixture", {"horizon": 10**7, "predictor": "perfect"}, None),
        (
            {"type": "restart_mixture", "base": {"type": "mixture", "of": ["rank_tree"]}},
            {"horizon": 10**7, "predictor": USER_PREDICTOR},
            "forecast_tree",
        ),
        ("robust", {"horizon": 10**7, "predictor": "last_value", "adversary": NESTED_SPEC}, None),
        (
            "constant",
            {"horizon": 10**8, "predictor": USER_PREDICTOR | {"lazy": False}},
            "lazy: true",
        ),
        ("constant", {"horizon": 10**4, "predictor": LINEAR_SYSTEM}, "wider `metric`"),
        ("constant", {"horizon": 10**6, "record": {"checkpoints": 10**5}}, "record.checkpoints"),
        (
            "constant",
            {"horizon": 10**7, "adversary": {"type": "greedy", "dimension": 1000}, **SQUARED_RKHS},
            "GB",
        ),
        (
            "constant",
            {"horizon": 60_000, "adversary": {"type": "greedy", "dimension": 1000}, **SQUARED_RKHS},
            "the class rkhs",
        ),
        (
            "constant",
            {"horizon": 10**7, "adversary": {"type": "stochastic", "dimension": 2}, **SQUARED_RKHS},
            None,
        ),
    ],
)
def test_validate_names_most_expensive_component(command, learner, settings, expected_cause):
    Path("s.yaml").write_text(
        json.dumps({**SCENARIO_DEFAULTS, "learners": {"it": learner}, **settings})
    )
    status, output, errors = command("validate", "s.yaml")
    assert (status, output) == (0, "s is valid: 1 game.\n")
    assert expected_cause in errors if expected_cause else not errors
