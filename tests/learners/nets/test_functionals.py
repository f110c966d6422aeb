"""Tests of the type IV class: path examples, best loss and the `path_cells` learner."""

import numpy as np
import pytest
from scipy.optimize import nnls

from simlab.spaces.partitions import PathPartition
from support import make_game, make_record, play_game

UNIT_GAME = {"loss": "squared", "label_range": [-1, 1], "function_class": "functionals"}


def make_path_game(length, moves="zigzag", **params):
    examples = {"type": "paths", "moves": moves}
    adversary = {"type": "stochastic", "examples": examples, "dimension": length, "bounds": [-1, 1]}
    return {**UNIT_GAME, "adversary": adversary, **params}


def compute_min_loss(points, labels, constant):
    """Return the minimum loss under all pairwise constraints, by Lawson-Hanson NNLS."""
    high, low = np.nonzero(~np.eye(len(labels), dtype=bool))
    rows = np.eye(len(labels))[high] - np.eye(len(labels))[low]
    excess = rows @ labels - constant * abs(points[high] - points[low]).max(axis=1)
    system, target = np.vstack((-rows.T, excess)), np.append(np.zeros(len(labels)), 1)
    residual = system @ nnls(system, target, maxiter=10**6)[0] - target
    return ((residual[:-1] / residual[-1]) ** 2).sum()


@pytest.mark.parametrize("seed", range(8))
def test_bracket_contains_reference_loss(seed):
    rng = np.random.default_rng(seed)
    length, constant = int(rng.integers(1, 8)), float(rng.choice([0.3, 1, 4]))
    params = make_path_game(
        length, ["zigzag", "uniform"][seed % 2], horizon=int(rng.integers(2, 90))
    )
    params |= {
        "function_class": {"type": "functionals", "constant": constant},
        "noise": "bernoulli",
    }
    game = play_game(**params)
    loss, gap = game.game.function_class.best(game.examples, game.labels, game.game.loss)
    exact = compute_min_loss(game.examples.reshape(len(game.labels), -1), game.labels, constant)
    assert loss - gap - 1e-7 <= exact <= loss + 1e-7
    assert gap <= 1e-3 * len(game.labels)


def test_sampled_member_has_zero_best_loss():
    game = make_record(**make_path_game(9, "uniform", horizon=300))
    assert game.best_loss[-1] < 1e-12 < 1 < game.learner_loss[-1]


def test_zigzags_are_exhausted_before_repeating():
    paths = play_game(**make_path_game(5, horizon=80)).examples
    assert abs(np.diff(paths, prepend=0)) == pytest.approx(0.2)
    for first, count in [(0, 32), (32, 32), (64, 16)]:
        assert len(np.unique(paths[first : first + count], axis=0)) == count


@pytest.mark.parametrize("moves", ["zigzag", "uniform"])
@pytest.mark.parametrize("length", [1, 7, 12, 70])
def test_cell_diameter_is_at_most_twice_max_change(length, moves):
    params = make_path_game(length, moves, horizon=200)
    paths = play_game(**params).examples.reshape(200, -1)
    distances = abs(paths[:, None] - paths).max(axis=2)
    for turns in (1, 3, 5, 12):
        partition = PathPartition(make_game(**params), turns, lambda distance: distance)
        cell_indices = np.array([partition.find_cell(path) for path in paths])
        assert partition.get_max_change() <= (1 + 1e-8) / turns
        assert (
            distances[cell_indices[:, None] == cell_indices].max()
            <= 2 * partition.get_max_change() + 1e-12
        )


@pytest.mark.parametrize("use_batches", [True, False])
def test_prediction_is_shrunken_mean_of_path_labels(use_batches):
    params = make_path_game(3, noise="bernoulli")
    game = play_game({"type": "path_cells", "turns": 3}, use_batches=use_batches, **params)
    earlier = np.tril((game.examples[:, None] == game.examples).all(axis=2), -1)
    assert game.predictions == pytest.approx(earlier @ game.labels / (earlier.sum(axis=1) + 2))


def test_bound_increases_for_non_lipschitz_paths():
    adversary = {"type": "stochastic", "examples": "uniform", "dimension": 3, "bounds": [-1, 1]}
    params = {**UNIT_GAME, "adversary": adversary, "horizon": 500}
    assert make_record({"type": "path_cells", "turns": 3}, **params).bound > 2 * 500
    assert (
        make_record({"type": "path_cells", "turns": 3}, **make_path_game(3, horizon=500)).bound < 50
    )


def test_regret_on_all_paths_with_random_labels_is_nearly_linear():
    regrets = []
    for length in (8, 11):
        params = make_path_game(length, horizon=2**length, noise="bernoulli")
        params["adversary"]["target"] = "constant"
        regrets.append(
            np.mean([make_record("path_cells", replicate=n, **params).regret for n in range(4)])
        )
    assert 0.75 < np.log(regrets[1] / regrets[0]) / np.log(8) < 0.95
