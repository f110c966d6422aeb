"""Tests of `pieces`, `restart_mixture`, `epsilon_search` and `robust`."""

import math

import numpy as np
import pytest
from mixture_support import RunningMean, compute_reference_hedge

import simlab
from support import make_record, play_game

NOISE = {"type": "gaussian", "std": 0.2}
FAULTY_PREDICTOR = {"type": "faulty", "error_rate": 0.05}
BALL_METRIC = {"type": "epsilon_ball", "epsilon": 0.05}
LIPSCHITZ = {"type": "lipschitz", "constant": 2}
SUBLEARNERS = ["dyadic_tree", "rank_tree", "restart"]


def test_pieces_restarts_base_at_each_boundary_and_mistake():
    params = {"horizon": 103, "noise": NOISE, "predictor": FAULTY_PREDICTOR}
    game = play_game({"type": "pieces", "base": RunningMean, "count": 4}, **params)
    starts = sorted({0, 26, 52, 78, *np.flatnonzero(game.mistakes)})
    for t, prediction in enumerate(game.predictions):
        first = max(start for start in starts if start <= t)
        assert prediction == pytest.approx(game.labels[first:t].mean() if t > first else 0.5)
    assert game.restarts == len(starts) - 1
    remaining = [min(start // 26 * 26 + 26, 103) - start for start in starts]
    assert game.bound == pytest.approx(np.sqrt(remaining).sum())


@pytest.mark.parametrize(
    ("options", "horizon", "counts"),
    [({"lengths": "all"}, 30, range(1, 31)), ({}, 250, [1, 2, 4, 8])],
)
def test_restart_mixture_matches_reference_algorithm_4(options, horizon, counts):
    params = {"horizon": horizon, "noise": NOISE, "predictor": FAULTY_PREDICTOR}
    game = play_game({"type": "restart_mixture", **options}, **params)
    experts = [
        play_game({"type": "pieces", "count": count}, **params).predictions for count in counts
    ]
    assert game.predictions == pytest.approx(
        compute_reference_hedge(experts, game.labels), abs=1e-12
    )
    assert game.restarts == game.mistakes.sum()


@pytest.mark.parametrize("mistakes", [0, 5, 60, 700])
def test_bound_is_within_lemma_4_6(mistakes):
    learner = {"type": "restart_mixture", "base": RunningMean}
    game = play_game(learner, horizon=1024, predictor={"type": "faulty", "mistakes": mistakes})
    lengths = [1024 >> level for level in range(6)]
    best = min((mistakes + 1024 / length) * math.sqrt(length) for length in lengths)
    assert game.bound <= best + math.sqrt(1024 * math.log(6) / 2) + 1e-9


def test_transductive_mixture_is_valid_restart_base():
    base = {"type": "mixture", "of": ["rank_tree", RunningMean]}
    restarted = play_game({"type": "restart", "base": base}, predictor="perfect")
    assert np.array_equal(restarted.predictions, play_game(base).predictions)


def test_epsilon_search_mixes_algorithm_6_over_epsilon_grid():
    params = {"horizon": 16, "noise": NOISE, "function_class": LIPSCHITZ, "predictor": "noisy"}
    game = play_game({"type": "epsilon_search", "shortest": 1}, **params)
    grid = [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 0]  # down to 1/(L·T)
    games = [
        play_game({"type": "restart_mixture", "epsilon": e, "shortest": 1}, **params) for e in grid
    ]
    expected = compute_reference_hedge([subgame.predictions for subgame in games], game.labels)
    assert game.predictions == pytest.approx(expected, abs=1e-12)


def test_epsilon_search_is_within_mixing_term_of_tuned_epsilon():
    predictor = {"type": "faulty", "mistakes": 0, "jitter": 0.1, "metric": BALL_METRIC}
    params = {"horizon": 1024, "noise": NOISE, "function_class": LIPSCHITZ, "predictor": predictor}
    search = make_record("epsilon_search", **params)
    tuned = make_record({"type": "restart_mixture", "epsilon": 1 / 128}, **params)
    mixing_term = math.sqrt(1024 * math.log(12) / 2)
    assert search.restarts == 0
    assert search.regret <= tuned.regret + mixing_term
    assert search.bound == pytest.approx(tuned.bound + mixing_term)


def test_epsilon_search_has_bound_if_only_one_epsilon_does():
    assert play_game("epsilon_search", predictor={"type": "faulty", "error_rate": 0.5}).bound > 0


@pytest.mark.parametrize("name", ["pieces", "restart_mixture", "epsilon_search", "robust"])
def test_delayed_label_is_routed_to_base_that_predicted(name):
    timing = {"label_delay": {"type": "uniform", "high": 40}, "label_drop_rate": 0.1}
    # `RunningMean` raises on a label for a round that the instance did not predict.
    game = play_game({"type": name, "base": RunningMean}, predictor=FAULTY_PREDICTOR, timing=timing)
    assert len(set(game.predictions)) > 1
    assert (game.bound is None) == (name != "robust")  # `forecast_tree` supplies the bound


@pytest.mark.parametrize("adversary", ["nested", {"type": "stochastic", "target": "step"}])
@pytest.mark.parametrize("errors", ["isolated", "derailing"])
@pytest.mark.parametrize("rate", [0, 0.02, 0.5])
def test_robust_is_within_mixing_term_of_best_sublearner(adversary, errors, rate):
    predictor = {"type": "faulty", "error_rate": rate, "errors": errors}
    params = {"horizon": 400, "adversary": adversary, "predictor": predictor}
    games = [
        make_record(item, **params) for item in ("dyadic_tree", "restart_mixture", "forecast_tree")
    ]
    robust, mixing_term = make_record("robust", **params), math.sqrt(400 * math.log(3) / 2)
    assert robust.regret <= min(item.regret for item in games) + mixing_term
    assert robust.bound == pytest.approx(min(item.bound for item in games[1:]) + mixing_term)


@pytest.mark.parametrize("learner", ["epsilon_search", "robust"])
def test_regret_and_bound_scale_with_units(learner):
    def record_scaled_game(label_scale, example_scale):
        return make_record(
            learner,
            label_range=[0, label_scale],
            function_class={"type": "lipschitz", "constant": 3 * label_scale / example_scale},
            adversary={"type": "stochastic", "target": "sine", "bounds": [0, example_scale]},
            predictor={"type": "noisy", "metric": BALL_METRIC | {"epsilon": 0.05 * example_scale}},
        )

    unit, scaled = record_scaled_game(1, 1), record_scaled_game(1e6, 1e-9)
    assert (scaled.regret, scaled.bound) == pytest.approx((1e6 * unit.regret, 1e6 * unit.bound))


def test_custom_loss_without_declared_convexity_has_no_bound():
    class CustomLoss(simlab.Loss):
        def value(self, prediction, label):
            return abs(prediction - label)

        def slope(self, prediction, label):
            return float(np.sign(prediction - label))

    params = {"noise": NOISE, "predictor": FAULTY_PREDICTOR, "function_class": "thresholds"}
    custom, built_in = play_game("robust", loss=CustomLoss, **params), play_game("robust", **params)
    assert custom.predictions == pytest.approx(built_in.predictions)
    assert custom.bound is None


@pytest.mark.parametrize(
    ("trust", "equivalent"),
    [
        (0, "dyadic_tree"),
        (2 / 3, "robust"),
        (1, {"type": "mixture", "of": ["restart_mixture", "forecast_tree"]}),
    ],
)
def test_trust_interpolates_between_online_and_forecast_learners(trust, equivalent):
    params = {"noise": NOISE, "predictor": FAULTY_PREDICTOR}
    game = play_game({"type": "robust", "trust": trust}, **params)
    assert game.predictions == pytest.approx(play_game(equivalent, **params).predictions, abs=1e-12)


@pytest.mark.parametrize("trust", [1e-6, 0.1, 0.999])
@pytest.mark.parametrize("adversary", ["nested", "stochastic"])
@pytest.mark.parametrize("rate", [0, 1])
def test_robust_is_within_prior_term_of_each_sublearner(trust, adversary, rate):
    params = {
        "horizon": 400,
        "adversary": adversary,
        "predictor": FAULTY_PREDICTOR | {"error_rate": rate},
    }
    game, totals = make_record({"type": "robust", "trust": trust}, **params), []
    priors = {"restart_mixture": trust / 2, "forecast_tree": trust / 2, "dyadic_tree": 1 - trust}
    for name, weight in priors.items():
        subgame, term = (
            make_record(name, **params),
            math.log(3 / weight) * math.sqrt(400 / 8 / math.log(3)),
        )
        assert game.regret <= subgame.regret + term
        totals += [] if subgame.bound is None else [subgame.bound + term]
    assert game.bound == pytest.approx(min(totals))


@pytest.mark.parametrize("name", ["restart", "pieces", "restart_mixture", "robust"])
def test_note_explains_restarts_without_predictor_mistakes(name):
    params = {"adversary": {"type": "stochastic", "examples": "grid"}, "horizon": 400}
    rolling = {"type": "last_value", "lazy": False, "metric": BALL_METRIC | {"epsilon": 0.02}}
    game = play_game(name, predictor=rolling, **params)
    (note,) = game.learner.game_notes()
    assert not game.mistakes.any()
    assert "keeps its initial forecast" in note
    strict = play_game({"type": name, "epsilon": 0}, predictor=rolling | {"lazy": True}, **params)
    assert "`epsilon` is below the metric's" in strict.learner.game_notes()[0]
    assert play_game(name, predictor=FAULTY_PREDICTOR, **params).learner.game_notes() == []
