"""Tests of `path_length` against general solvers, and of the bounds stated against it."""

import numpy as np
import pytest
from classes.streams import LOSSES, get_exact_loss, make_stream
from solvers.programs import solve_reference

import simlab
from simlab.conformance.subject import get_example_parameters
from simlab.loading.registry import get_components
from simlab.plugins.parameters import get_declared_parameters
from support import make_game, make_setup, play_game


def make_spec(max_length):
    return {"type": "path_length", "max_length": max_length}


def compute_path_length(values):
    return abs(np.diff(values)).sum()


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("max_length", [0, 0.4, 3])
def test_best_loss_of_prefixes_matches_general_solver(max_length, loss):
    function_class = make_game(function_class=make_spec(max_length)).function_class
    for seed in range(6):
        examples, labels = make_stream(seed, 30)
        counts = [2, 11, 30]
        expected = [
            solve_reference(np.arange(n), labels[:n], loss.shape(), variation=max_length)
            for n in counts
        ]
        actual = function_class.best_at(examples, labels, loss, counts)
        assert list(map(get_exact_loss, actual)) == pytest.approx(expected, abs=1e-6)
        assert function_class.best(examples, labels, loss).loss == pytest.approx(actual[-1].loss)
        values = function_class.best_values(examples, labels, loss)
        assert loss.value(values, labels).sum() == pytest.approx(expected[-1], abs=1e-6)
        assert compute_path_length(values) <= max_length + 1e-9
        assert labels.min() - 1e-9 <= values.min() <= values.max() <= labels.max() + 1e-9


@pytest.mark.parametrize("adversary", [{"type": "stochastic", "dimension": 3}, "nested"])
def test_best_loss_ignores_vector_and_exact_examples(adversary):
    transcript = play_game(function_class=make_spec(0.7), adversary=adversary, horizon=40)
    game, labels = transcript.game, transcript.labels
    expected = solve_reference(np.arange(40), labels, game.loss.shape(), variation=0.7)
    best = game.function_class.best(transcript.examples, labels, game.loss)
    assert best.loss == pytest.approx(expected, abs=1e-7)


def test_sampled_members_use_max_length_and_stay_in_label_range():
    game = make_game(function_class=make_spec(5), label_range=[-1, 2], horizon=5000)
    rng = np.random.default_rng(0)
    members = np.array([game.function_class.sample(rng)(np.zeros(5000)) for _ in range(10)])
    assert max(map(compute_path_length, members)) == pytest.approx(5)
    assert -1 <= members.min() < members.max() <= 2


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize("dimension", [1, 2])
def test_only_minimax_states_bound(loss, dimension):
    """Every other built-in bound is proved against functions of the example."""
    settings = {
        "function_class": make_spec(1),
        "adversary": {"type": "stochastic", "dimension": dimension},
        "loss": loss,
        "horizon": 4,
    }
    bounded, played = set(), set()
    for name, plugin in get_components("learner").items():
        variants = [get_example_parameters(plugin)]
        if "for_class" in get_declared_parameters(plugin):
            variants.append(variants[0] | {"for_class": {"type": "lipschitz", "constant": 1}})
        for parameters in variants if plugin.bound is not simlab.Learner.bound else ():
            try:
                transcript = play_game(
                    {"type": name, **parameters}, predictor="perfect", **settings
                )
            except simlab.InputError:
                continue
            played.add(name)
            bounded |= set() if transcript.bound is None else {name}
    assert {"auto", "dyadic_tree", "rank_tree"} <= played
    assert bounded == {"minimax"}


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_minimax_bound_holds_on_every_binary_stream(loss):
    game = simlab.play(
        {
            "horizon": 6,
            "function_class": make_spec(1),
            "loss": loss,
            "adversary": {"type": "worst_case", "exhaustive": True},
            "learners": {"it": "minimax"},
        }
    )
    assert 0 < game.regret <= game.bound + 1e-9
    assert loss == "squared" or game.regret == pytest.approx(game.bound)


@pytest.mark.parametrize(("bound", "is_refuted"), [("T/2 - 1", True), ("T/2", False)])
def test_refute_finds_regret_of_middle_prediction(bound, is_refuted, tmp_path):
    """The middle prediction loses at most T/2, and a member of loss 0 exists for one switch."""
    scenario = {
        "horizon": 24,
        "function_class": make_spec(1),
        "adversary": "greedy",
        "learners": {"it": "constant"},
    }
    result = simlab.refute(scenario, bound=bound, trials=50, out=tmp_path, progress=False)
    assert result.refuted == is_refuted


def test_unsupported_loss_and_measure_are_rejected(tmp_path):
    with pytest.raises(simlab.InputError, match=r"function_class.*no exact best loss"):
        make_setup(function_class=make_spec(1), loss="zero_one")
    scenario = {"horizon": 8, "adversary": "stochastic", "learners": {"it": "constant"}}
    with pytest.raises(simlab.InputError, match="depend on the round"):
        simlab.measure(scenario | {"function_class": make_spec(1)}, tmp_path)
