"""Tests of `convex` and `switching` against general solvers and enumeration."""

from itertools import combinations, pairwise, product

import numpy as np
import pytest
from classes.streams import LOSSES, get_exact_loss
from scipy import sparse
from scipy.optimize import linprog

import simlab
from simlab.plugins.function_class import compute_best_values
from support import make_game, make_record


def build_class(function_class, size, **params):
    adversary = {"type": "stochastic", "dimension": size}
    return make_game(function_class=function_class, adversary=adversary, **params).function_class


def make_forecasts(seed, count, size):
    """Return a table of biased, noisy expert predictions, and the labels.

    `seed % 4` selects a variant: 1 rounds to integers, 2 duplicates an expert, and 3 reverses the
    expert order at the midpoint.
    """
    rng = np.random.default_rng(seed)
    labels = rng.random(count)
    table = labels[:, None] + rng.normal(rng.normal(0, 0.2, size), rng.random(size), (count, size))
    if seed % 4 == 1:
        table, labels = table.round(), labels.round()
    if seed % 4 == 2:
        table[:, 0] = table[:, -1]
    if seed % 4 == 3:
        table[count // 2 :] = table[count // 2 :, ::-1]
    return table, labels


def solve_convex_reference(table, labels, loss):
    """Return the minimum loss, by linear programming or least squares on each simplex face."""
    (count, size), (curvature, over, under) = table.shape, loss.shape()
    if not curvature:
        identity = sparse.eye_array(count)
        rows = sparse.block_array([[table, -identity, identity], [np.ones((1, size)), None, None]])
        costs = np.repeat([0, over, under], [size, count, count])
        return linprog(costs, A_eq=rows, b_eq=np.append(labels, 1)).fun
    losses = []
    for first, *others in (face for n in range(size) for face in combinations(range(size), n + 1)):
        design, target = table[:, others] - table[:, [first]], labels - table[:, first]
        weights = np.linalg.lstsq(design, target)[0]
        if (weights >= 0).all() and weights.sum() <= 1:
            losses.append(((design @ weights - target) ** 2).sum())
    return min(losses)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_convex_best_loss_matches_reference_solver(loss):
    for seed, (count, size) in enumerate([(1, 3), (30, 2), (30, 5), (3, 6), *[(1100, 3)] * 4]):
        table, labels = make_forecasts(seed, count, size)
        convex, rounds = build_class("convex", size), sorted({1, (count + 2) // 3, count})
        expected = [solve_convex_reference(table[:n], labels[:n], loss) for n in rounds]
        actual = map(get_exact_loss, convex.best_at(table, labels, loss, rounds))
        assert list(actual) == pytest.approx(expected, rel=1e-8, abs=1e-10)
        weights = convex.fit_weights(table, labels, loss)
        assert (weights.min() >= 0, weights.sum()) == (True, pytest.approx(1))
        assert loss(table @ weights, labels).sum() == pytest.approx(expected[-1], abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_convex_best_loss_handles_scaling_outlier_and_perfect_expert(loss):
    table, labels = make_forecasts(0, 1500, 3)
    convex, power = build_class("convex", 3), 1 + bool(loss.shape().curvature)
    baseline = get_exact_loss(convex.best(table, labels, loss))
    for unit, offset in [(1e-9, 0), (1e9, 0), (1, 1e6)]:
        best = convex.best(unit * table + offset, unit * labels + offset, loss)
        assert get_exact_loss(best) == pytest.approx(baseline * unit**power, rel=1e-7, abs=0)
    for outlier in 1e9, 1e30:
        extended_table = np.column_stack((table, labels + outlier))
        best = build_class("convex", 4).best(extended_table, labels, loss)
        assert best.loss - best.gap <= baseline * (1 + 1e-9)
        assert best.loss <= baseline * (1 + 1e-9)
    assert convex.best(np.column_stack((table[:, :2], labels)), labels, loss) == (0, 0)
    assert get_exact_loss(convex.best(table, table @ [0.2, 0.5, 0.3], loss)) < 1e-9


@pytest.mark.parametrize("loss", ["absolute", "squared", "zero_one"])
@pytest.mark.parametrize("switches", [0, 1, 2, 10**9])
def test_switching_best_loss_matches_enumeration(switches, loss):
    switching = build_class({"type": "switching", "switches": switches}, 3, loss=loss)
    game, paths = switching.game, np.array(list(product(range(3), repeat=7)))
    paths = paths[(np.diff(paths) != 0).sum(axis=1) <= switches]
    for seed in range(8):
        table, labels = make_forecasts(seed, 7, 3)
        values = table[range(7), paths]
        expected = game.loss(values, labels).cumsum(axis=1).min(axis=0)
        assert switching.best_at(table, labels, game.loss, range(1, 8)) == pytest.approx(expected)
        assert compute_best_values(game, table, labels).tolist() in values.tolist()


def test_switching_over_finite_class_samples_valid_members():
    base_class = {"type": "finite", "members": [0, 0.5, 1]}
    params = {
        "function_class": {"type": "switching", "of": base_class, "switches": 3},
        "horizon": 40_000,
    }
    assert make_record(adversary="stochastic", **params).best_loss == [0]
    switching = make_game(**params).function_class
    values = switching.sample(np.random.default_rng(1))(np.zeros(40_000))
    assert 0 < sum(a != b for a, b in pairwise(values)) <= 3


@pytest.mark.parametrize(
    ("function_class", "best_loss"),
    [("experts", 3), ({"type": "switching", "switches": 1}, 1), ("convex", 3)],
)
def test_missing_advice_is_imputed_with_row_mean(function_class, best_loss, tmp_path):
    # After imputation, the rows are (0, 2, 4), (2, 4, 6) and (5, 5, 5).
    (tmp_path / "missing.csv").write_text("a,b,c,y\n0,,4,1\n2,4,6,6\n,5,,5\n")
    file = str(tmp_path / "missing.csv")
    adversary = {"type": "replay", "file": file, "example": ["a", "b", "c"], "label": "y"}
    scenario = {"adversary": adversary, "learners": {"c": "constant"}}
    result = simlab.play(scenario | {"function_class": function_class})
    assert (len(result.labels), result.best_loss) == (3, pytest.approx(best_loss))


def test_unsupported_loss_base_class_and_measurement_are_rejected(tmp_path):
    with pytest.raises(simlab.InputError, match="no exact best loss"):
        build_class("convex", 2, loss="zero_one")
    with pytest.raises(simlab.InputError, match=r"function_class\.of|\bof\b"):
        simlab.play(
            {
                "horizon": 5,
                "adversary": "stochastic",
                "function_class": {"type": "switching", "switches": 1, "of": "monotone"},
                "learners": {"c": "constant"},
            }
        )
    scenario = {"horizon": 5, "adversary": "stochastic", "learners": {"c": "constant"}}
    switching = {"type": "switching", "switches": 1}
    with pytest.raises(simlab.InputError, match="depend on the round"):
        simlab.measure(scenario | {"function_class": switching}, tmp_path)
