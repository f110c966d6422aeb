"""Tests of `get_statistics`, and of statistics and parameters as variables and columns."""

import math
import textwrap
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import simlab


class CountingLearner(simlab.Learner):
    rate: float = 0.25

    def start(self):
        self.total = 0.0

    def predict(self, t, x):
        return 0.5

    def update(self, t, x, y):
        self.total += y

    def get_statistics(self):
        return {"V": self.total}


@simlab.compiled
class CompiledCountingLearner(CountingLearner):
    def predict(self, t, x):
        return 0.5

    def update(self, t, x, y):
        self.total += y


class ReportingLearner(simlab.Learner):
    result: object = None

    def predict(self, t, x):
        return 0.5

    def get_statistics(self):
        return self.result


class SwitchingAdversary(simlab.Adversary):
    def start(self):
        self.switch_count = 0

    def choose_example(self, t):
        return 0.5

    def choose_label(self, t, x, prediction):
        self.switch_count += t % 3 == 0
        return self.switch_count % 2

    def get_statistics(self):
        return {"S": self.switch_count}


SCENARIO = {
    "horizon": 10,
    "function_class": {"type": "finite", "members": [0, 1]},
    "adversary": SwitchingAdversary,  # the labels 1 1 1 0 0 0 1 1 1 0
    "learners": {"it": CountingLearner},
}


def play_reporting(result, **keys):
    learners = {"it": {"type": ReportingLearner, "result": result}}
    return simlab.play(SCENARIO | {"learners": learners} | keys)


@pytest.mark.parametrize("learner", [CountingLearner, CompiledCountingLearner])
def test_statistics_are_variables_of_bound(learner):
    formula = "100*V + S + learners.it.rate + learner_loss/1000"
    game = simlab.play(SCENARIO | {"learners": {"it": learner}, "bound": formula})
    assert game.statistics == {"S": 4, "V": 6}
    assert game.bound == pytest.approx(604.255)


def test_precomputed_adversary_keeps_statistics_of_its_base():
    adversary = {"type": "precomputed", "base": SwitchingAdversary, "reference_learner": "constant"}
    assert simlab.play(SCENARIO | {"adversary": adversary, "bound": "S"}).bound == 4


def test_numeric_types_become_floats():
    values = [True, np.bool_(False), np.int8(3), np.array(0.5), Fraction(1, 4), math.inf]
    statistics = play_reporting(dict(zip("abcdef", values, strict=True))).statistics
    assert [statistics[name] for name in "abcdef"] == [1, 0, 3, 0.5, 0.25, math.inf]
    assert {type(value) for value in statistics.values()} == {float}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"E": 1}, "a built-in variable"),
        ({"ln": 1}, "a function"),
        ({"regret": 1}, "a column of summary.csv"),
        ({"seed": 1}, "a key of scenarios"),
        ({"S": 1}, "the adversary's statistic"),
        ({"path length": 1}, "not an identifier"),
        ({1: 1}, "not an identifier"),
        *(({"V": v}, "not a real number") for v in ("3", None, math.nan, np.ones(1), 1j)),
    ],
)
def test_invalid_statistic_names_the_method(result, message):
    with pytest.raises(simlab.GameError, match=f"(?s)ReportingLearner.*{message}.*get_statistics"):
        play_reporting(result)


def test_unrelated_member_named_get_statistics_is_ignored():
    class HelperLearner(CountingLearner):
        def get_statistics(self, t):
            raise AssertionError

    assert simlab.play(SCENARIO | {"learners": {"it": HelperLearner}}).statistics == {"S": 4}
    assert play_reporting((1, 2)).statistics == {"S": 4}
    with pytest.raises(simlab.InputError, match="in a dict"):
        play_reporting((1, 2), bound="V", adversary="greedy")


def test_misspelt_variable_is_an_input_error(tmp_path):
    scenario = SCENARIO | {"bound": "sqrt(v)"}
    with pytest.raises(simlab.InputError, match=r"Did you mean 'V'\? The variables are T, .* V"):
        simlab.play(scenario)
    for option in ("bound", "rate"):
        with pytest.raises(simlab.InputError, match="Did you mean 'V'"):
            simlab.refute(SCENARIO, **{option: "sqrt(v)"}, out=tmp_path, progress=False)


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("S", {}),
        ("S", {"learners": {"it": "constant"}}),
        ("noise.std", {"noise": {"type": "gaussian", "std": 1}}),
    ],
)
def test_refute_rejects_variables_of_the_replaced_adversary(tmp_path, formula, keys):
    with pytest.raises(simlab.InputError, match="replaces the adversary"):
        simlab.refute(SCENARIO | keys, bound=formula, out=tmp_path, progress=False)


def test_counterexample_replays_without_other_learner(tmp_path):
    scenario = SCENARIO | {"learners": {"it": CountingLearner, "other": CountingLearner}}
    result = simlab.refute(scenario, bound="V*learners.other.rate", out=tmp_path, progress=False)
    game = simlab.play(result.scenario)
    assert game.regret > game.bound == game.labels.sum() / 4


def test_check_calls_get_statistics():
    with pytest.raises(AssertionError, match="a column of summary"):
        simlab.check(ReportingLearner, rounds=8, result={"regret": 1})


def test_backtest_has_statistics():
    adversary = {
        "type": "replay",
        "data": pl.DataFrame({"x": [1, 2, 3], "y": [4, 5, 9]}),
        "example": "x",
        "label": "y",
    }
    game = simlab.play({"adversary": adversary, "learners": {"it": CountingLearner}})
    assert game.statistics == {"V": 18}


PLUGINS = """
    import math
    import numpy as np
    import simlab

    class Ones(simlab.Adversary):
        def commit_examples(self):
            return np.zeros(self.game.horizon)
        def commit_labels(self, examples):
            self.count = len(examples)
            return np.ones(len(examples))
        def get_statistics(self):
            return {"ones": self.count}

    class First(simlab.Learner):
        rate: float = 0.25
        def predict(self, t, x):
            return self.rate
        def get_statistics(self):
            return {"V": 8 * self.rate, "key": math.inf}

    class Second(First):
        def get_statistics(self):
            return {"W": 7}
"""


def test_run_writes_columns_and_reuses_games(tmp_path):
    (tmp_path / "players.py").write_text(textwrap.dedent(PLUGINS))
    file = tmp_path / "players.py"
    scenario = SCENARIO | {
        "adversary": f"{file}:Ones",
        "learners": {"a": f"{file}:First", "b": f"{file}:Second", "c": "constant"},
        "bound": "V + ones + learners.b.rate",
    }

    def run(**settings):
        return simlab.run(scenario, out=tmp_path / "out", set=settings, jobs=1, progress=False)

    for reused_count in (0, 3):
        results = run()
        assert results.manifest["games"]["reused"] == reused_count
        assert results.summary.select(
            "bound", "learners.b.rate", "ones", "V", "key", "W"
        ).rows() == [
            (12.25, 0.25, 10, 2, math.inf, None),
            (None, 0.25, 10, None, None, 7),
            (None, 0.25, 10, None, None, None),
        ]
    assert "no statistic 'V'" in results.summary["no_bound_reason"][1]
    assert run(**{"learners.b.rate": 0.5}).summary["bound"][0] == 12.5
    searched = run(adversary={"type": "worst_case", "trials": 3}, bound="V")
    assert searched.summary["bound"].to_list() == [2, None, None]
    with pytest.raises(simlab.InputError, match="Did you mean 'V'"):
        run(bound="sqrt(v)")


class ComparatorLearner(simlab.Learner):
    def predict(self, t, x):
        return 0.5

    def bound(self):
        return float(self.played.best_values @ np.arange(self.game.horizon))


def test_bound_reads_best_values():
    scenario = SCENARIO | {"learners": {"it": ComparatorLearner}}
    assert simlab.play(scenario).bound == sum(range(10))  # The best member is the constant 1.

    class OpaqueClass(simlab.FunctionClass):
        def best(self, examples, labels, loss):
            return 0.0

    game = simlab.play(scenario | {"function_class": OpaqueClass})
    assert game.bound is None
    assert "`best_values` of the function class" in game.no_bound_reason
