"""Tests that invalid claims are rejected when the scenario is validated."""

import subprocess
import sys

import pydantic
import pytest

import simlab
from simlab.core.errors import InputError
from simlab.scenario.claims import Claim
from simlab.scenario.study import load_study

AXES = [
    {"rate": [0, 0.1]},
    {"lazy": [True, False]},
    {"horizon": [10, 100, 1000], "slope": [1, 2, 3]},
    {"delay": ["5", "{type: geometric}"]},
]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "nothing is claimed"),
        ({"exponent": [0.6, 0.4]}, "not a valid range"),
        ({"exponent": [None, None]}, "not a valid range"),
        ({"below": "b", "at_most": 3}, "two claims"),
        ({"near": 3}, "needs a tolerance"),
        ({"at_most": 3, "factor": 2}, "is valid only with below"),
        ({"at_least": 3, "at_most": 2}, "less than at_least"),
        ({"below": "a"}, "compared with itself"),
        ({"belw": "b"}, "Did you mean 'below'"),
        ({"at_most": float("nan")}, "finite"),
        ({"at_most": "sqrt(T"}, "is not a formula"),
        ({"at_most": 1, "against": "M"}, "is valid only with exponent"),
        ({"exponent": [0, 1], "against": {"rate": 0}}, "is valid only with below"),
        ({"exponent": [0, 1], "against": "M +"}, "is not a formula"),
    ],
)
def test_malformed_claim_is_rejected(fields, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        Claim(learner="a", **fields)


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"learner": "c", "at_most": 1}, ("learner",)),
        ({"below": "c"}, ("below",)),
        ({"at_most": 1, "where": {"rat": 0}}, ("where", "rat")),
        ({"at_most": 1, "where": {"rate": 0.2}}, ("where", "rate")),
        ({"at_most": 1, "where": {"rate": []}}, ("where", "rate")),
        ({"at_most": 1, "where": {"rate": False}}, ("where", "rate")),
        ({"at_most": 1, "where": {"horizon": 10, "slope": 2}}, ("where",)),
        ({"below": "b", "against": {"rate": 0.5}}, ("against", "rate")),
        ({"below": "b", "against": {"horizon": 10, "slope": 2}}, ("against",)),
        ({"exponent": [0, 1], "where": {"slope": 2}}, ("exponent",)),
    ],
)
def test_invalid_claim_reference_reports_path(fields, path):
    with pytest.raises(InputError) as error:
        Claim(**{"learner": "a"} | fields).check_references(["a", "b"], AXES)
    assert error.value.path == path


def test_log_slope_claim_requires_swept_horizon():
    with pytest.raises(InputError, match="two horizons"):
        Claim(learner="a", log_slope=[0, 1]).check_references(["a"], AXES[:2])


def test_where_matches_normalized_sweep_values():
    def get_indices(axis, **where):
        return Claim(learner="a", at_most=1, where=where).get_where_indices(AXES[axis])

    assert get_indices(0, rate=0.0) == [0]
    assert get_indices(2, horizon=[1e2, 1000]) == [1, 2]
    assert get_indices(3, delay=5) == [0]
    assert get_indices(3, delay={"type": "geometric"}) == [1]


def test_claims_module_imports_no_slow_libraries():
    code = (
        "import sys, simlab.scenario.claims;"
        "sys.exit(bool({'polars', 'scipy.special', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


SCENARIO = {
    "horizon": 8,
    "replicates": 2,
    "function_class": {"type": "path_length", "max_length": 2},
    "adversary": "stochastic",
    "learners": {"a": "constant"},
}


@pytest.mark.parametrize(
    ("formula", "hint"),
    [("sqrt(t)", "T"), ("midle_loss", "middle_loss"), ("function_class.length", ".*max_length")],
)
def test_unknown_variable_is_rejected_before_play(tmp_path, formula, hint):
    scenario = SCENARIO | {"expect": [{"learner": "a", "at_most": formula}]}
    with pytest.raises(InputError, match=f"expect.0.at_most: .*Did you mean '{hint}'"):
        simlab.run(scenario, tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


def test_claim_is_skipped_if_override_removes_its_parameter():
    scenario = SCENARIO | {"expect": [{"learner": "a", "at_most": "function_class.max_length"}]}
    assert load_study(scenario, {"function_class.max_length": 3}).to_resolved_dict()["expect"]
    study = load_study(scenario, {"function_class": "thresholds"})
    assert not study.to_resolved_dict()["expect"]
    assert "Not checked" in study.notes[-1]


class LabelCounter(simlab.Learner):
    count = 0

    def predict(self, t, x):
        return 0.5

    def update(self, t, x, y):
        self.count += 1

    def get_statistics(self):
        return {"label_count": self.count}


def test_run_resolves_statistic_in_claims_and_plot(tmp_path):
    formulas = ["1000 * label_count * function_class.max_length", "label_cuont"]
    scenario = SCENARIO | {
        "learners": {"a": LabelCounter},
        "sweep": {"horizon": [8, 16]},
        "expect": [{"learner": "a", "at_most": formula} for formula in formulas],
    }
    results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
    held, undecided = results.verdicts
    assert held.held
    assert "against 16000" in held.text
    assert undecided.outcome == "UNDECIDED"
    assert undecided.text.endswith("Did you mean 'label_count'?")
    line = results.plot(x="label_count", y="label_count / T").axes[0].lines[0]
    assert line.get_xydata().tolist() == [[8, 1], [16, 1]]
