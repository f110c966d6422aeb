"""Tests of `box_tree` and `additive_tree`, the tree learners for vector examples."""

import numpy as np
import pytest

import simlab
from simlab.compiler.native import CompilationContext, is_jit_enabled
from simlab.forecasts.sequences import LazySequence
from simlab.learners.trees.box_tree import BoxTree
from support import make_game, make_record, make_setup, play_game

LOSSES = ["absolute", "squared", {"type": "pinball", "quantile": 0.9}]
EXAMPLES = ["uniform", "sorted", "clustered", "grid", {"type": "grid", "points": 1}]
LIPSCHITZ = {"type": "lipschitz", "constant": 2}


def make_vector_game(dimension=3, **adversary):
    return {
        "function_class": LIPSCHITZ,
        "adversary": {"type": "stochastic", "dimension": dimension, **adversary},
    }


@pytest.mark.parametrize("learner", ["box_tree", "additive_tree", "dyadic_tree", "restart"])
def test_regret_is_within_bound(learner):
    rng = np.random.default_rng(0)

    def choose_option(*options):
        return options[rng.integers(len(options))]

    for seed in range(24):
        low, high = choose_option([0, 1], [-5, 3], [1e6, 1e6 + 0.5])
        function_class = choose_option(
            {"type": "lipschitz"}, {"type": "aggregation", "by": choose_option("max", "min")}
        )
        if learner == "additive_tree":
            function_class = {"type": "aggregation"}
        labels = choose_option("flip", "push", "push", None)
        adversary = {"type": "greedy", "labels": labels} if labels else {"type": "stochastic"}
        stream = {
            "examples": choose_option(*EXAMPLES),
            "dimension": choose_option(1, 2, 3),
            "target": "random",
        }
        game = make_record(
            learner,
            seed=seed,
            horizon=choose_option(1, 2, 17, 300, 600),
            loss=choose_option(*LOSSES),
            label_range=[low, high],
            function_class=function_class
            | {"constant": choose_option(0, 0.1, 1, 30) * (high - low)},
            adversary=adversary | stream,
            predictor={"type": "faulty", "error_rate": 0.003},
        )
        assert game.regret + game.best_loss_gap[-1] <= game.bound


@pytest.mark.parametrize("learner", ["box_tree", "additive_tree"])
@pytest.mark.parametrize("dimension", [1, 3])
def test_predictions_are_invariant_to_batching_and_units(learner, dimension):
    stream = {"examples": {"type": "grid", "points": 7, "shuffle": True}, "target": "sine"}
    params = make_vector_game(dimension, **stream) | {"horizon": 700, "loss": "squared"}
    predictions = play_game(learner, **params).predictions
    assert (
        predictions.tolist() == play_game(learner, use_batches=False, **params).predictions.tolist()
    )
    params |= make_vector_game(dimension, bounds=[-3e-7, 11e-7], **stream) | {
        "label_range": [0, 1000]
    }
    assert play_game(learner, **params).predictions == pytest.approx(1000 * predictions, abs=1e-6)


def test_additive_tree_matches_dyadic_tree_in_one_dimension():
    params = {"function_class": {"type": "aggregation", "constant": 2}, "horizon": 300}
    additive, dyadic = play_game("additive_tree", **params), play_game("dyadic_tree", **params)
    assert additive.predictions.tolist() == dyadic.predictions.tolist()
    assert additive.bound == pytest.approx(dyadic.bound)
    assert play_game("additive_tree", **make_vector_game()).bound is None


@pytest.mark.parametrize(("dimension", "low", "high"), [(1, 0.5, 0.6), (3, 2 / 3, 0.8)])
def test_bound_exponent_matches_theory_up_to_log_factors(dimension, low, high):
    params = make_vector_game(dimension) | {
        "function_class": {"type": "lipschitz", "constant": 0.5}
    }
    short, long = (
        play_game("box_tree", horizon=horizon, **params).bound for horizon in (2**11, 2**15)
    )
    assert low < np.log2(long / short) / 4 < high


def test_box_tree_outperforms_dyadic_tree_on_clustered_examples():
    params = make_vector_game(examples={"type": "clustered", "spread": 0.02}, target="random")
    params |= {"function_class": {"type": "lipschitz", "constant": 30}, "horizon": 4096}
    box, dyadic = make_record("box_tree", **params), make_record("dyadic_tree", **params)
    assert box.regret < 0.75 * dyadic.regret
    assert box.bound < 0.75 * dyadic.bound


def test_rank_tree_and_restart_delegate_vectors_to_box_tree():
    params = make_vector_game() | {"horizon": 400, "predictor": "perfect"}
    box = play_game("box_tree", **params)
    for learner in ("rank_tree", "restart"):
        game = play_game(learner, **params)
        assert game.predictions.tolist() == box.predictions.tolist()
        assert game.bound == box.bound
    assert play_game("robust", **params).bound is not None
    with pytest.raises(simlab.InputError, match="requires scalar examples"):
        make_game(learner={"type": "rank_tree", "variation": 1}, **params)
    with pytest.raises(simlab.InputError, match="box_tree"):
        make_game(learner="cover", **params)


@pytest.mark.parametrize("delay", [0, 3])
def test_reset_tree_matches_rebuilt_tree(delay):
    class RebuiltTree(BoxTree):
        def start_epoch(self, first, horizon):
            return False

    params = make_vector_game(2, target="random") | {
        "horizon": 900,
        "timing": {"label_delay": delay},
    }
    params["predictor"] = {"type": "faulty", "mistakes": 6}
    reset, rebuilt = (
        play_game({"type": "restart", "base": base}, **params) for base in (BoxTree, RebuiltTree)
    )
    assert reset.learner.restarts == 6
    assert reset.predictions.tolist() == rebuilt.predictions.tolist()
    assert reset.bound == pytest.approx(rebuilt.bound)


@pytest.mark.parametrize("learner", ["box_tree", "additive_tree", "dyadic_tree"])
def test_compiled_predictions_match_interpreted(learner):
    params = make_vector_game(target="random") | {"horizon": 300}
    game = play_game(learner, **params)
    assert is_jit_enabled(game.learner)
    with CompilationContext(plugins=False):
        assert play_game(learner, **params).predictions.tolist() == game.predictions.tolist()


def test_example_lookahead_is_linear_in_rounds_played():
    setup, read_stops = (
        make_setup("box_tree", horizon=300_000, loss="squared", **make_vector_game(2)),
        [],
    )

    def compute_examples(start, stop):
        read_stops.append(stop)
        return np.random.default_rng(start).random((stop - start, 2))

    learner = setup.scenario.learners["learner"].build(setup.build_game())
    learner.enter(setup.build_game(), LazySequence(compute_examples, setup.horizon))
    for t in range(300):
        learner.predict(t, np.zeros(2))
        assert max(read_stops) <= 256 + 16 * t


def test_bound_holds_on_geometrically_decreasing_examples():
    class GeometricAdversary(simlab.Adversary):
        def commit_examples(self):
            return 0.4 ** np.arange(self.game.horizon)

        def choose_label(self, t, x, prediction):
            return float(prediction < 0.5)

    game = make_record(
        "box_tree", adversary=GeometricAdversary, function_class=LIPSCHITZ, horizon=250
    )
    assert game.regret <= game.bound
