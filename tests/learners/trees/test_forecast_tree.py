"""Tests of the state, cell splitting and regret of `forecast_tree`."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

import simlab
from simlab.forecasts.sequences import LazySequence
from support import make_record, play_game

NOISE = {"type": "gaussian", "std": 0.1}
UNKNOWN_SCALES = {"type": "clustered", "scales": 8}


def make_faulty_predictor(rate, errors="isolated"):
    return {"type": "faulty", "error_rate": rate, "errors": errors}


@pytest.mark.parametrize(
    "adversary", ["nested", "stochastic", {"type": "greedy", "examples": "periodic"}]
)
def test_perfect_forecast_matches_rank_tree(adversary):
    params = {"adversary": adversary, "horizon": 700, "predictor": "perfect"}
    result, transductive = play_game("forecast_tree", **params), play_game("rank_tree", **params)
    assert np.array_equal(result.predictions, transductive.predictions)


@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_isolated_errors_cause_less_regret_than_in_restart(rate):
    params = {"adversary": "nested", "horizon": 8192, "predictor": make_faulty_predictor(rate)}
    assert make_record("forecast_tree", **params).regret < 100
    assert make_record("restart", **params).regret > (2000 if rate == 0.5 else 400)


def test_regret_under_derailing_errors_is_comparable_to_restart():
    params = {
        "adversary": "nested",
        "horizon": 4096,
        "predictor": make_faulty_predictor(0.002, "derailing"),
    }
    result = make_record("forecast_tree", **params)
    assert result.regret < min(1.2 * make_record("restart", **params).regret, result.bound)


@pytest.mark.parametrize("examples", ["uniform", "sorted", UNKNOWN_SCALES])
@pytest.mark.parametrize("target", ["sine", "step"])
def test_regret_on_noisy_labels_is_comparable_to_rank_tree(examples, target):
    adversary = {"type": "stochastic", "examples": examples, "target": target}
    params = {"adversary": adversary, "horizon": 4096, "noise": NOISE}
    max_regret = 1.5 * make_record("rank_tree", **params).regret
    for rate in (0.01, 0.2):
        assert (
            make_record("forecast_tree", predictor=make_faulty_predictor(rate), **params).regret
            <= max_regret
        )


@pytest.mark.parametrize("predictor", ["last_value", {"type": "seasonal", "period": 24}, "noisy"])
def test_tree_splits_dense_cells_missed_by_forecast(predictor):
    class DenseClusterAdversary(simlab.Adversary):
        def commit_examples(self):
            return 0.3 + 1e-9 * self.rng.random(self.game.horizon)

        def commit_labels(self, examples):
            return (examples > 0.3 + 0.5e-9).astype(float)

    params = {"adversary": DenseClusterAdversary, "horizon": 2048}
    assert make_record("forecast_tree", predictor=predictor, **params).regret < 100
    assert make_record("dyadic_tree", **params).regret > 900


def test_forecast_reads_are_linear_in_horizon():
    read_counts = []

    class ChangingPredictor(simlab.Predictor):
        def forecast(self, seen, count):
            def compute_examples(start, stop):
                read_counts.append(stop - start)
                return np.arange(start, stop) * len(seen) % 1009 / 1009

            return LazySequence(compute_examples, count)

    play_game("forecast_tree", horizon=2000, predictor={"type": ChangingPredictor, "lazy": False})
    assert sum(read_counts) <= 11 * 2000  # reads per example: 1 kernel, 1 start, 8 lookahead


def test_weights_after_splits_match_path_enumeration():
    """The 8 initial cells have boundaries at 1. A cell with 3 examples is split at each."""

    class ConstantPredictor(simlab.Predictor):
        def forecast(self, seen, count):
            return np.ones(count)

    game = play_game("forecast_tree", horizon=8, noise=NOISE, predictor=ConstantPredictor)
    examples, switch = game.examples, 2 / 8
    rate = math.sqrt(math.log(2) - 2 * math.log(switch) + 7 * math.log1p(switch))
    cuts, steps = [examples[0], *[1.0] * 6], []
    for t, (x, y) in enumerate(zip(examples, game.labels, strict=True)):
        interior = [example for example in examples[:t] if example not in cuts]
        cells = np.searchsorted(cuts, interior).tolist()
        cuts = sorted(
            cuts + [x for x, c in zip(interior, cells, strict=True) if cells.count(c) > 2]
        )
        paths = np.array(list(itertools.product([0, 1], repeat=len(cuts) + 1)))
        weights = switch ** abs(np.diff(paths)).sum(axis=1)
        weights = weights * np.exp(paths[:, np.searchsorted(cuts, examples[:t])] @ steps)
        expected = weights @ paths[:, np.searchsorted(cuts, x)] / weights.sum()
        assert game.predictions[t] == pytest.approx(expected, abs=1e-12)
        steps.append(np.clip(logit(y) - logit(expected), -rate, rate))
    assert len(cuts) > 7


def test_forecast_tree_learns_on_vector_examples():
    params = {
        "horizon": 2048,
        "function_class": {"type": "finite", "members": [{"type": "sine", "coordinate": 1}]},
        "adversary": {"type": "stochastic", "dimension": 2},
        "predictor": make_faulty_predictor(0.2),
    }
    result = make_record("forecast_tree", **params)
    assert result.regret < 0.4 * make_record("constant", **params).regret
    assert result.bound is None
    batched, unbatched = (
        play_game("forecast_tree", use_batches=use_batches, **params)
        for use_batches in (True, False)
    )
    assert np.array_equal(batched.predictions, unbatched.predictions)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    horizon=st.sampled_from([1, 5, 200, 1000]),
    loss=st.sampled_from(["absolute", "squared", {"type": "pinball", "quantile": 0.2}]),
    variation=st.sampled_from([0, 1, 6]),
    adversary=st.sampled_from(
        [
            "nested",
            {"type": "nested", "block_exponent": 0.5},
            {"type": "greedy", "examples": "sorted"},
            {"type": "greedy", "examples": UNKNOWN_SCALES, "labels": "push", "target": "random"},
            {"type": "greedy", "examples": {"type": "grid", "points": 9}},
        ]
    ),
    predictor=st.sampled_from(
        ["last_value", make_faulty_predictor(0.3), make_faulty_predictor(0.02, "derailing")]
    ),
    seed=st.integers(0, 100),
)
def test_bound_holds_for_any_predictor(variation, **params):
    function_class = {"type": "bounded_variation", "variation": variation}
    game = make_record("forecast_tree", function_class=function_class, **params)
    assert game.regret <= game.bound
