"""Built-in learners' bounds: `refute` finds no violation, and loose bounds match their formulas."""

import math

import numpy as np
import pytest
from search.bounded_learners import BOUNDED_LEARNERS, find_game_with_bound

from simlab import play, refute


@pytest.mark.parametrize("name", BOUNDED_LEARNERS)
def test_short_search_does_not_refute_bound(name, tmp_path):
    result = refute(find_game_with_bound(name, 12), trials=20, out=tmp_path, progress=False)
    assert not result.refuted, str(result)
    assert result.closest.regret > 0


def play_lipschitz_game(learner, horizon=64, **overrides):
    function_class = {"type": "lipschitz", "constant": 1}
    game = {"horizon": horizon, "function_class": function_class, "adversary": "greedy"}
    return play(game | {"learners": {"it": learner}} | overrides)


@pytest.mark.parametrize("horizon", [64, 4096])
def test_dyadic_tree_bound_equals_chaining_sum(horizon):
    """Level j has 2^j nodes, with weights of at most 2^−(j + 1) (Orabona and Pál, Cor. 5)."""
    nodes = 2.0 ** np.arange(math.log2(horizon) + 1)
    stakes, weights = 0.5 / np.sqrt(nodes), 0.5 / nodes
    betting = weights * np.sqrt(
        nodes * horizon * np.log(1 + 24 * (horizon * weights / stakes) ** 2)
    )
    bound = nodes @ stakes + min(betting.cumsum() + horizon * 0.5 / nodes)
    assert play_lipschitz_game("dyadic_tree", horizon).bound == pytest.approx(bound, rel=1e-5)


@pytest.mark.parametrize(("loss", "max_loss"), [("absolute", 3), ("squared", 9)])
def test_hedge_bound_on_finite_class_matches_formula(loss, max_loss):
    experts = {"type": "finite", "members": [0, 1, 3]}
    game = play_lipschitz_game("hedge", function_class=experts, loss=loss, label_range=[0, 3])
    assert game.bound == pytest.approx(max_loss * math.sqrt(64 * math.log(3) / 2))


def test_hedge_bound_on_paths_is_near_grid_optimum():
    """A path of s steps over c cells has weight w^s / (levels·z^(c − 1)), with z ≥ any row sum."""
    levels, cells, w = np.ix_(np.arange(2, 12), np.arange(2, 64), np.linspace(0.01, 0.99, 99))
    z = np.minimum((1 + w) / (1 - w), 1 + (levels - 1) * w)
    log_prior = np.log(levels) - (levels - 1) * np.log(w) + (cells - 1) * np.log(z)
    min_bound = (np.sqrt(64 * log_prior / 2) + 64 * (0.5 / (levels - 1) + 0.5 / cells)).min()
    assert min_bound <= play_lipschitz_game("hedge").bound <= 1.15 * min_bound


def test_auto_bound_is_tree_bound_plus_mixing_regret():
    """ML-Poly's regret to K sublearners is at most √(K·(1 + ln(1 + T))·(1 + T)) + 1."""
    tree, auto = play_lipschitz_game("dyadic_tree"), play_lipschitz_game("auto")
    mixing_regret = math.sqrt(len(auto.learner.parts) * (1 + math.log(65)) * 65) + 1
    assert tree.bound < auto.bound <= tree.bound + mixing_regret
