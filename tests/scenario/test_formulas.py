"""Tests of bound formulas and of the game metadata that they reference."""

import math

import numpy as np
import pytest

import simlab
from simlab.analysis.games import GameArrays
from simlab.results import ResultTables

SCENARIO = {
    "horizon": 10,
    "function_class": {"type": "finite", "members": [0, 1]},
    "adversary": {"type": "stochastic", "target": "sine", "dimension": 3},
    "predictor": {"type": "faulty", "mistakes": 4},
    "timing": {"label_delay": 2},
    "learners": {"it": "constant"},
}


class MetadataBoundLearner(simlab.Learner):
    bound_covers_delays = True

    def predict(self, t, x):
        return 0.5

    def bound(self):
        return 1000 * self.played.mistakes + self.played.total_delay + self.played.best_loss / 10


def test_formula_and_learner_read_same_metadata():
    game = simlab.play(SCENARIO | {"bound": "1000*M + D + L/10"})
    # Outstanding labels per round: 0, 1, then 2 in each of the other 8 rounds, so D = 17.
    assert game.bound == pytest.approx(4000 + 17 + game.best_loss / 10)
    assert simlab.play(SCENARIO | {"learners": {"it": MetadataBoundLearner}}).bound == game.bound
    dropped = SCENARIO | {"bound": "D", "timing": {"label_drop_rate": 1}}
    assert simlab.play(dropped).bound == sum(range(10))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (" sqrt(T*log(K)/2)", math.sqrt(5 * math.log(3))),
        ("min(T, M, 7) + max(-1, K)**2", 13),
        (2.5, 2.5),
        ("ln(T) + 1e1 + 1.E1", math.log(10) + 20),
        ("predictor.mistakes * timing.label_delay + function_class.members.1.value", 9),
        ("label_range.1 + timing.forecast_delay", 1),
        ("log(M - 4)", None),
        ("9**9**9**9", None),
    ],
)
def test_formula_evaluates_arithmetic(formula, expected):
    assert simlab.play(SCENARIO | {"bound": formula}).bound == pytest.approx(expected)


def test_sublearner_metadata_requires_whole_game():
    game = SCENARIO | {"timing": {}}
    assert (
        simlab.play(
            game, set={"learners.it": {"type": "mixture", "of": [MetadataBoundLearner]}}
        ).bound
        > 4000
    )
    with pytest.raises(simlab.GameError, match="after a whole game"):
        simlab.play(
            game, set={"learners.it": {"type": "pieces", "base": MetadataBoundLearner, "count": 2}}
        )


def test_learner_can_shadow_played_attribute():
    class ShadowingLearner(MetadataBoundLearner):
        def start(self):
            self.played = 7

        def bound(self):
            return self.played

    assert simlab.play(SCENARIO | {"learners": {"it": ShadowingLearner}}).bound == 7


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sqrt(T", "syntax is invalid"),
        ("T^0.5", r"written \*\*"),
        ("sqrt(t)", "'t' is not a variable"),
        ("2T", "syntax is invalid"),
        ("", "syntax is invalid"),
        ("log(T, 2)", "syntax is invalid"),
        ("exp(T)", "syntax is invalid"),
        ("open('made', 'w')", "syntax is invalid"),
        ("T.real", "'T.real' is not a parameter"),
        ("predictor.mistake", "Did you mean 'predictor.mistakes'"),
        ("function_class.members", "not a parameter that has a numeric value"),
        ("sqrt * T", "'sqrt' is a function"),
        ("(T).real", "syntax is invalid"),
        ("T # M", "syntax is invalid"),
        ("'3' * T", "syntax is invalid"),
        ("2j * T", "syntax is invalid"),
        ("T if M else 1", "syntax is invalid"),
        ("T; T", "syntax is invalid"),
        ("T+" * 100 + "T", "at most 200 characters"),
    ],
)
def test_unsupported_formula_is_rejected(formula, message):
    with pytest.raises(simlab.InputError, match=f"bound.*{message}"):
        simlab.play(SCENARIO | {"bound": formula})


def test_parameters_resolve_from_results_directory(tmp_path):
    sweep = {
        "loss": ["absolute", "pinball", {"type": "pinball", "quantile": 0.9}],
        "predictor.mistakes": [1, 3],
    }
    simlab.run(SCENARIO | {"sweep": sweep}, out=tmp_path, jobs=1, progress=False)
    games = GameArrays(ResultTables(tmp_path))
    values = games.evaluate_formula("loss.quantile + predictor.mistakes + 10*timing.label_delay")
    expected = [[math.nan, math.nan], [21.5, 23.5], [21.9, 23.9]]
    np.testing.assert_allclose(values[..., 0, 0], expected)
    with pytest.raises(simlab.InputError, match=r"Did you mean 'loss\.quantile'"):
        games.evaluate_formula("loss.quantil")
    with pytest.raises(simlab.InputError, match="Did you mean 'T'"):
        games.evaluate_formula("sqrt(t)")
    del games.results.manifest["parameters"]  # as in the results of simlab 0.3.0
    assert games.evaluate_formula("timing.label_delay").min() == 2
    with pytest.raises(simlab.InputError, match="do not record"):
        games.evaluate_formula("loss.quantile")
