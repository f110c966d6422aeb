"""Bounds and claims that depend on a best loss which is known only within a bracket."""

import math

import numpy as np
import pytest

import simlab
from simlab.analysis.bounds import check_bounds
from simlab.analysis.games import GameArrays


class BracketedClass(simlab.FunctionClass):
    """A class whose best loss is from T/4 to 3T/8, so that `Middle` has regret from T/8 to T/4."""

    def best(self, examples, labels, loss):
        return simlab.Best(3 * len(labels) / 8, len(labels) / 8)


class Middle(simlab.Learner):
    def predict(self, t, x):
        return 0.5

    def bound(self):
        return 0.75 * self.played.best_loss


class PartialBound(Middle):
    def bound(self):
        return 50 * math.sqrt(self.played.best_loss - 2.75)


SCENARIO = {
    "horizon": 8,
    "function_class": BracketedClass,
    "adversary": "greedy",
    "learners": {"a": Middle},
}


@pytest.fixture
def run_scenario(tmp_path):
    return lambda **keys: simlab.run(SCENARIO | keys, tmp_path, jobs=1, progress=False)


@pytest.mark.parametrize(
    ("keys", "bound", "gap", "is_violated", "is_in_bracket"),
    [
        ({}, 2.25, 0.75, False, True),  # At L = 2, the regret 2 is above the bound 1.5.
        ({"bound": "0.75*L"}, 2.25, 0.75, False, True),
        ({"bound": "L"}, 3, 1, False, False),
        ({"bound": "L/4"}, 0.75, 0.25, True, False),
        ({"bound": "9 - 3*L"}, 3, 3, False, True),  # At L = 2, the regret 2 is below the bound 3.
        ({"bound": "T/4"}, 2, 0, False, False),
        ({"bound": "50*sqrt(L - 2.75)"}, 25, np.inf, False, True),
        ({"learners": {"a": PartialBound}}, 25, np.inf, False, True),
    ],
)
def test_bound_is_judged_at_both_ends(run_scenario, keys, bound, gap, is_violated, is_in_bracket):
    results = run_scenario(**keys)
    checks = check_bounds(GameArrays(results))
    assert (checks.is_violated.item(), checks.is_in_bracket.item()) == (is_violated, is_in_bracket)
    assert results.summary["bound", "bound_gap"].row(0) == (bound, gap)


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ({"at_most": "L"}, "held"),
        ({"at_most": "0.75*L"}, "UNDECIDED"),
        ({"at_most": "0.75*best_loss"}, "UNDECIDED"),
        ({"at_most": "L/4"}, "FAILED"),
        ({"at_most": "9 - 3*L"}, "UNDECIDED"),
        ({"at_least": "0.75*L"}, "UNDECIDED"),
        ({"at_least": "L/4"}, "held"),
        ({"of": "learner_loss", "at_most": "1.5*L"}, "UNDECIDED"),
        ({"of": "learner_loss", "at_most": "2*L"}, "held"),
    ],
)
def test_claim_is_judged_at_both_ends(run_scenario, claim, expected):
    results = run_scenario(expect=[{"learner": "a", **claim}], replicates=8)
    assert results.verdicts[0].outcome == expected


@pytest.mark.parametrize(
    ("bound", "verified_horizon"), [("0.75*L", None), ("9*T/8 - 3*L", None), ("L", 4)]
)
def test_refute_neither_proves_nor_refutes_inside_the_bracket(tmp_path, bound, verified_horizon):
    scenario = SCENARIO | {"horizon": 4}
    result = simlab.refute(scenario, bound=bound, trials=20, out=tmp_path, jobs=1, progress=False)
    assert (result.refuted, result.verified_horizon) == (False, verified_horizon)
    assert ("Undecided in" in result.summary) == (verified_horizon is None)


@pytest.mark.parametrize(("variable", "expected"), [("L + 1", "UNDECIDED"), ("T + 1", "held")])
def test_slope_against_a_bracketed_variable_is_undecided(run_scenario, variable, expected):
    claim = {"learner": "a", "of": "learner_loss", "exponent": [0.5, 2], "against": variable}
    results = run_scenario(expect=[claim], sweep={"horizon": [8, 16, 32]}, replicates=8)
    assert results.verdicts[0].outcome == expected
