from pathlib import Path
from typing import Any

import pytest

import simlab

SCENARIO = {
    "horizon": 50,
    "replicates": 2,
    "function_class": "monotone",
    "adversary": "stochastic",
    "noise": {"type": "gaussian", "std": 0.2},
    "learners": {"ranks": "rank_tree", "last": "last_label"},
}


def test_play_matches_run_and_writes_no_files(write):
    games = {
        (name, replicate): simlab.play(SCENARIO, name, replicate)
        for name in SCENARIO["learners"]
        for replicate in range(2)
    }
    assert not list(Path().iterdir())
    for row in simlab.run(SCENARIO, jobs=1, progress=False).summary.iter_rows(named=True):
        game = games[row["learner"], row["replicate"]]
        assert (game.regret, game.bound) == pytest.approx((row["regret"], row["bound"]))
        assert game.learner_loss == pytest.approx(abs(game.predictions - game.labels).sum())


def test_play_defaults_to_first_learner_and_sweep_point():
    learners = SCENARIO["learners"] | {"other": "rank_tre"}
    scenario = SCENARIO | {"learners": learners, "sweep": {"horizon": [7, 9]}}
    assert type(simlab.play(scenario).learner).__name__ == "RankTree"
    assert len(simlab.play(scenario).labels) == 7
    assert len(simlab.play(scenario, set={"horizon": 11}).labels) == 11


def test_unknown_learner_and_unset_tuned_parameter_are_rejected():
    with pytest.raises(simlab.InputError, match="Did you mean 'last'"):
        simlab.play(SCENARIO, "lats")
    tuned = SCENARIO | {"tune": {"learners.ranks.variation": [1, 2]}}
    with pytest.raises(simlab.InputError, match="Set each tuned key"):
        simlab.play(tuned)
    assert simlab.play(tuned, "last").regret == simlab.play(SCENARIO, "last").regret


def test_tuple_override_keeps_type():
    class LookupLearner(simlab.Learner):
        index: Any = None

        def predict(self, t, x):
            return {(1, 2): 0.25}[self.index]

    game = simlab.play(
        SCENARIO | {"learners": {"it": LookupLearner}}, set={"learners.it.index": (1, 2)}
    )
    assert set(game.predictions) == {0.25}


def test_run_and_play_distinguish_tuple_from_list(write):
    write(
        "shape.py",
        "import typing, simlab\n"
        "class Shape(simlab.Learner):\n"
        "    index: typing.Any = None\n"
        "    def predict(self, t, x): return float(isinstance(self.index, tuple))\n",
    )
    constant_labels = {
        "adversary": {"type": "stochastic", "target": {"type": "constant", "value": 1}}
    }
    for index, loss in (([1, 2], 50), ((1, 2), 0)):
        learners = {"it": {"type": "shape.py:Shape", "index": index}}
        scenario = SCENARIO | constant_labels | {"noise": None, "learners": learners}
        results = simlab.run(scenario, "out", jobs=1, progress=False)
        assert results.summary["learner_loss"].to_list() == [loss, loss]
        assert results.manifest["games"]["played"] == 2
        assert simlab.play(scenario).learner_loss == loss
