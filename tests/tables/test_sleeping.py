"""An expert is sleeping in the rounds where its column has a missing value."""

import numpy as np
import pytest

import simlab
from simlab import InputError
from support import play_game

SPARSE_CSV = "a,b,y\n1,,1\n2,NA,2\n,,3\n,5,4\n5,6,\n6,7,6\n"
EXPECTED_ADVICE = [[1, np.nan], [2, np.nan], [np.nan, 5], [6, 7]]


class MeanLearner(simlab.Learner):
    def predict(self, t, x):
        return self.game.clip(float(np.nanmean(x)))


class AwakeMeanLearner(MeanLearner):
    takes_sleeping_experts = True


@pytest.mark.parametrize(
    ("function_class", "experts"), [("experts", None), ("convex", None), ("none", True)]
)
def test_rows_with_missing_advice_are_kept_for_experts(tables, function_class, experts):
    adversary = tables.build_config(SPARSE_CSV, example=["a", "b"], experts=experts)
    game = play_game(AwakeMeanLearner, adversary=adversary, function_class=function_class)
    assert np.array_equal(game.examples, EXPECTED_ADVICE, equal_nan=True)
    assert game.predictions.tolist() == [1, 2, 5, 6.5]
    assert (game.game.sleeping, game.game.columns_are_forecasts) == (True, True)
    assert np.array_equal(game.game.bounds, [[1, 5], [6, 7]])
    assert "'b' sleeps in 2 rows" in tables.get_notes(SPARSE_CSV, example=["a", "b"], experts=True)


@pytest.mark.parametrize(("function_class", "experts"), [("experts", False), ("none", None)])
def test_rows_with_missing_values_are_dropped_without_experts(tables, function_class, experts):
    adversary = tables.build_config(SPARSE_CSV, example=["a", "b"], experts=experts)
    game = play_game(MeanLearner, adversary=adversary, function_class=function_class)
    assert (game.examples.tolist(), game.game.sleeping) == ([[6, 7]], False)


@pytest.mark.parametrize(
    "settings",
    [
        {"learner": MeanLearner},
        {"predictor": "last_value"},
        {"function_class": {"type": "lipschitz", "constant": 1}},
    ],
)
def test_components_without_sleeping_expert_support_are_rejected(tables, settings):
    adversary = tables.build_config(SPARSE_CSV, example=["a", "b"], experts=True)
    with pytest.raises(InputError, match=r"does not take sleeping experts.*`experts: false`"):
        play_game(
            **{
                "learner": AwakeMeanLearner,
                "adversary": adversary,
                "function_class": "none",
                **settings,
            }
        )


def test_table_without_sleeping_experts_accepts_any_learner(tables):
    adversary = tables.build_config("a,b,y\n1,2,3\n,,4\n2,3,4\n", example=["a", "b"])
    game = play_game(MeanLearner, adversary=adversary, function_class="experts")
    assert (game.labels.tolist(), game.game.sleeping) == ([3, 4], False)


def test_empty_or_non_numeric_expert_column_is_rejected(tables):
    parameters = {"example": ["a", "b"], "experts": True}
    assert "(2 in 'b')" in tables.get_error("a,b,y\n1,,3\n2,,4\n", **parameters)
    assert "'high' in column 'b' is not a" in tables.get_error("a,b,y\n1,high,3\n", **parameters)


@pytest.mark.parametrize("learner", ["constant", "last_label"])
def test_learners_that_ignore_examples_accept_sleeping_experts(tables, learner):
    adversary = tables.build_config(SPARSE_CSV, example=["a", "b"])
    assert len(play_game(learner, adversary=adversary, function_class="experts").labels) == 4


@pytest.mark.parametrize(
    ("function_class", "experts"), [("experts", None), ("experts", False), ("none", True)]
)
def test_expert_advice_is_not_clipped_to_inferred_range(tables, function_class, experts):
    adversary = tables.build_config("x,y\n9,4\n1,5\n", experts=experts)
    game = play_game("ml_poly", adversary=adversary, function_class=function_class)
    assert game.predictions.tolist() == [9, 1]


def test_calendar_feature_is_rejected_as_expert(tables):
    parameters = {"time": "d", "calendar": "month", "experts": True}
    assert "must forecast the label" in tables.get_error("d,x,y\n2021-01-01,1,2\n", **parameters)
