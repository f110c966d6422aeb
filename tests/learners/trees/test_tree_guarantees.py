"""Tests of the guarantees shared by the tree learners and by `restart` over them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simlab
from support import make_record, make_setup, play_game

NOISE = {"type": "gaussian", "std": 0.2}
UNKNOWN_VARIATION_CLASS = {"type": "finite", "members": ["step"]}
VECTORS = {"adversary": {"type": "stochastic", "dimension": 3}}
LOSSES = ["absolute", "squared", {"type": "pinball", "quantile": 0.9}]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    learner=st.sampled_from(["rank_tree", "dyadic_tree", "restart"]),
    horizon=st.sampled_from([1, 2, 3, 17, 300, 3000]),
    loss=st.sampled_from(LOSSES),
    label_range=st.sampled_from([[0, 1], [-5, 3], [1e6, 1e6 + 0.5]]),
    size=st.sampled_from([0, 0.1, 1, 30]),
    examples=st.sampled_from(["uniform", "sorted", "clustered", {"type": "grid", "points": 1}]),
    labels=st.sampled_from(["flip", "push", None]),
    epsilon=st.sampled_from([0, 0.01]),
    seed=st.integers(0, 100),
)
def test_regret_is_within_bound(
    learner, horizon, loss, label_range, size, examples, labels, epsilon, seed
):
    function_class = {"type": "lipschitz", "constant": size}
    if learner != "dyadic_tree" and not epsilon:
        function_class = {"type": "bounded_variation", "variation": size}
    adversary = {"type": "greedy", "labels": labels} if labels else {"type": "stochastic"}
    predictor = {"type": "faulty", "error_rate": 0.002}
    if epsilon:
        predictor |= {"metric": {"type": "epsilon_ball", "epsilon": epsilon}, "jitter": 1}
    game = make_record(
        learner,
        horizon=horizon,
        loss=loss,
        label_range=label_range,
        function_class=function_class,
        adversary={**adversary, "examples": examples, "target": "random"},
        predictor=predictor,
        seed=seed,
    )
    assert game.regret <= game.bound


def test_bound_is_none_if_proof_requires_continuous_class():
    assert play_game("dyadic_tree").bound is None
    ball = {"type": "last_value", "metric": {"type": "epsilon_ball", "epsilon": 0.5}}
    assert play_game("restart", predictor=ball).bound is None
    assert play_game({"type": "restart", "epsilon": 0}, predictor=ball).bound > 0


@pytest.mark.parametrize("learner", ["rank_tree", "dyadic_tree", "restart"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("examples", ["uniform", {"type": "grid", "points": 65, "shuffle": True}])
def test_regret_and_bound_scale_with_units(learner, loss, examples):
    def record_scaled_game(label_scale, example_scale):
        return make_record(
            learner,
            horizon=500,
            loss=loss,
            label_range=[label_scale, 2 * label_scale],
            function_class={"type": "lipschitz", "constant": 3 * label_scale / example_scale},
            adversary={
                "type": "stochastic",
                "examples": examples,
                "target": "sine",
                "bounds": [0, example_scale],
            },
            noise={"type": "gaussian", "std": 0.2 * label_scale},
            predictor={
                "type": "last_value",
                "metric": {"type": "epsilon_ball", "epsilon": 0.75 * example_scale},
            },
        )

    unit, scaled = record_scaled_game(1, 1), record_scaled_game(3e6, 1e-9)
    factor = 3e6 ** (2 if loss == "squared" else 1)
    assert scaled.mistakes == unit.mistakes
    assert (scaled.regret, scaled.bound) == pytest.approx(
        (factor * unit.regret, factor * unit.bound)
    )


@pytest.mark.parametrize("learner", ["rank_tree", "dyadic_tree"])
def test_custom_loss_matches_equivalent_built_in_loss(learner):
    class CustomSquaredLoss(simlab.Loss):
        def value(self, prediction, label):
            return (prediction - label) ** 2

        def slope(self, prediction, label):
            return 2 * (prediction - label)

    custom, built_in = (
        play_game(learner, loss=loss, function_class="thresholds", noise=NOISE)
        for loss in (CustomSquaredLoss, "squared")
    )
    assert custom.predictions == pytest.approx(built_in.predictions)
    assert custom.bound is None


def test_dyadic_tree_learns_function_of_last_coordinate():
    adversary = {"type": "stochastic", "dimension": 3, "target": {"type": "step", "coordinate": 2}}
    params = {"adversary": adversary, "function_class": {"type": "finite", "members": [0]}}
    game = play_game("dyadic_tree", horizon=5000, **params)
    assert abs(game.predictions - game.labels)[-1000:].mean() < 0.02


class MistakeLoss(simlab.Loss):
    """A custom 0-1 loss whose `slope` is 0, the derivative almost everywhere."""

    def value(self, prediction, label):
        return 1.0 * (prediction != label)

    def slope(self, prediction, label):
        return 0.0


@pytest.mark.parametrize("loss", ["zero_one", MistakeLoss])
@pytest.mark.parametrize(
    "learner",
    [
        *("rank_tree", "dyadic_tree", "box_tree", "additive_tree", "forecast_tree", "restart"),
        *(
            {"type": name, "base": "cover"}
            for name in ("restart_mixture", "epsilon_search", "robust")
        ),
        {"type": "mixture", "of": ["cover", "last_label"]},
    ],
)
def test_incompatible_loss_is_rejected(learner, loss):
    with pytest.raises(simlab.InputError, match="small error costs as much"):
        make_setup(learner, loss=loss, function_class="thresholds", predictor="perfect")


@pytest.mark.parametrize(
    ("learner", "params", "reason"),
    [
        ("dyadic_tree", {}, "do not jump"),
        ("additive_tree", {}, "aggregation"),
        ("rank_tree", {"function_class": UNKNOWN_VARIATION_CLASS, **VECTORS}, "do not jump"),
        ("forecast_tree", {"function_class": "experts", **VECTORS}, "on a line"),
        ({"type": "restart_mixture", "epsilon": 0.1}, {}, "With ε > 0 the bound needs a class"),
        ({"type": "pieces", "base": "last_label"}, {}, "`base` states no bound"),
        ({"type": "mixture", "of": ["constant"]}, {}, "No sublearner has"),
    ],
)
def test_missing_bound_has_reason(learner, params, reason):
    assert reason in play_game(learner, predictor="perfect", **params).no_bound_reason
