from pathlib import Path

import numpy as np
import pytest
from runs.project import BASE_SCENARIO, get_game_counts

import simlab
from simlab.scenario.study import load_study

TUNED_KEY = "learners.half.value"
VALUE_GRID = {"from": 0, "to": 1, "step": 0.025}


def test_tuning_has_no_selection_bias_on_random_labels(project):
    """Every constant has an expected absolute loss of T / 2."""
    horizon, game_count = 64, 30
    scenario = {
        "horizon": horizon,
        "adversary": {"type": "stochastic", "target": {"type": "constant", "value": 0.5}},
        "noise": "bernoulli",
        "learners": {"half": "constant"},
        "record": {"checkpoints": 1},
    }
    tuning = {"replicates": game_count // 3, "tune": {TUNED_KEY: VALUE_GRID, "pilots": 1}}
    tuned = simlab.run(scenario | tuning, sweep={"seed": [0, 1, 2]}).summary
    swept = simlab.run(scenario | {"replicates": game_count}, sweep={TUNED_KEY: VALUE_GRID}).summary
    hindsight_best = swept.group_by("replicate").min()
    standard_error = np.sqrt(
        horizon / 4 / game_count
    )  # the standard error of the constants 0 and 1
    assert abs(horizon / 2 - tuned["learner_loss"].mean()) < 3 * standard_error
    assert horizon / 2 - hindsight_best["learner_loss"].mean() > 3 * standard_error


def test_tuning_is_per_sweep_point_and_matches_explicit_setting(project):
    target_key = "adversary.target.value"
    scenario = BASE_SCENARIO | {
        "adversary": {"type": "stochastic", "target": {"type": "constant"}},
        "horizon": 100,
        "replicates": 2,
        "sweep": {target_key: [0.2, 0.8]},
    }
    tuned = simlab.run(scenario | {"tune": {TUNED_KEY: [0.2, 0.5, 0.8]}})
    assert tuned.summary[TUNED_KEY].to_list() == [0.2, 0.2, None, None, 0.8, 0.8, None, None]
    assert tuned.manifest["games"]["pilots"] == 2 * 3 * 5
    untuned = simlab.run(scenario, set={target_key: 0.8, TUNED_KEY: 0.8})
    assert get_game_counts(untuned) == (0, 4, 0)
    assert untuned.summary["regret"].equals(tuned.summary["regret"][4:])


@pytest.mark.parametrize("shuffle", [False, True])
def test_tuning_split_applies_to_every_learner(project, shuffle):
    Path("table.csv").write_text("x,y\n" + "".join(f"{t},{int(t >= 10)}\n" for t in range(50)))
    replay = {"type": "replay", "file": "table.csv", "example": "x", "label": "y"}
    scenario = {
        "adversary": replay | {"shuffle": shuffle},
        "learners": {"half": "constant", "one": {"type": "constant", "value": 1}},
        "tune": {TUNED_KEY: [1, 0]},
    }
    summary = simlab.run(scenario).summary
    assert summary.select("horizon", "learner_loss", TUNED_KEY).rows() == [
        (40, 39, 0),
        (40, 0, None),
    ]
    with pytest.raises(simlab.InputError, match="at most 40"):
        simlab.run(scenario, set={"horizon": 41})


def test_note_reports_pilots_that_equal_evaluation_stream(project):
    project.write_file("levels.txt", "0.1 0.1")
    source = (project.directory / "world.py").read_text()
    settings = {"tune": {"learners.average.step": [1, 0.5], "pilots": 2}, "replicates": 1}
    assert "2 pilot replicates" in project.run_scenario(**settings).manifest["notes"][0]
    project.write_file("world.py", source.replace("self.rng.random()", "0.5"))
    assert "the very examples and labels" in project.run_scenario(**settings).manifest["notes"][0]


def test_failing_candidate_is_reported_and_not_selected(project):
    learners = {"average": project.make_learner_spec(hook="assert self.step < 1")}
    results = project.run_scenario(
        learners=learners, tune={"learners.average.step": [1, 0.5], "pilots": 1}
    )
    assert (set(results.summary["learners.average.step"]), results.ok) == ({0.5}, False)
    (failure,) = results.manifest["failures"]
    assert f"--set learners.average.step=1 --set seed={2**32}" in failure["command"]


def test_sweeping_one_learner_parameter_runs_other_learners_once(project):
    assert get_game_counts(simlab.run(BASE_SCENARIO, sweep={TUNED_KEY: [0, 0.5, 1]})) == (
        3 + 1,
        2,
        0,
    )


def test_override_or_sweep_removes_key_from_tuning():
    scenario = BASE_SCENARIO | {"tune": {TUNED_KEY: [0, 1]}}
    assert load_study(scenario).tuned_keys == [TUNED_KEY]
    assert (
        load_study(scenario, {TUNED_KEY: 0.3}).tuned_keys
        == load_study(scenario, {}, {TUNED_KEY: [1]}).tuned_keys
        == []
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tune": {"horizon": [1, 2]}}, "only a learner's keys"),
        ({"tune": {"learners.hafl.value": [1]}}, "Did you mean 'half'"),
        ({"tune": {"learners.half.valu": [1]}}, "Did you mean 'value'"),
        ({"tune": {TUNED_KEY: [0, "high"]}}, "value=high"),
        ({"tune": {TUNED_KEY: []}}, "not a list of values"),
        ({"tune": {TUNED_KEY: [0], "pilots": 0}}, "tune.pilots: 0 is not a number"),
        ({"tune": {TUNED_KEY: [0]}, "sweep": {TUNED_KEY: [1]}}, "both tuned and swept"),
        ({"tune": {TUNED_KEY: VALUE_GRID, "pilots": 10**6}}, "the limit of"),
        ({"tune": [1]}, "is not a mapping"),
    ],
)
def test_invalid_tune_block_is_rejected_on_load(settings, message):
    with pytest.raises(simlab.InputError, match=message):
        load_study(BASE_SCENARIO | settings)
