"""Best losses under log loss, against enumeration and Clarabel's exponential cone."""

import itertools
import math

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy

import simlab
from simlab.classes.monotone import Monotone
from simlab.conformance.subject import get_example_parameters
from simlab.loading.registry import get_components
from simlab.plugins.function_class import compute_best_values
from support import make_game

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CONSTANTS = [
    {"type": "bounded_variation", "variation": 0},
    {"type": "lipschitz", "constant": 0},
    {"type": "lipschitz", "constant": 3, "variation": 0},
    {"type": "path_length", "max_length": 0},
]


def build_game(function_class, dimension=1):
    adversary = {"type": "stochastic", "target": "sine", "dimension": dimension}
    settings = {"loss": "log", "label_range": [0, 1], "adversary": adversary}
    return make_game(function_class=function_class, **settings)


def sum_losses(values, labels):
    return -(xlogy(labels, values) + xlogy(1 - labels, 1 - values)).sum(axis=-1)


def make_labels(rng, probabilities):
    """Return binary labels, with fractional ones in a random share of the rounds."""
    is_fractional = rng.random(len(probabilities)) < rng.choice([0, 0, 0.3, 1])
    return np.where(is_fractional, probabilities, rng.random(len(probabilities)) < probabilities)


def solve_with_clarabel(design, labels, nonnegative_rows, is_simplex=False):
    """Minimise the log loss of `design`·w, subject to `nonnegative_rows`·w ≥ 0."""
    counts, size = np.append(labels, 1 - labels), design.shape[1]
    rows, offsets = np.vstack((design, -design)), np.repeat([0.0, 1.0], len(labels))
    rows, offsets, counts = rows[counts > 0], offsets[counts > 0], counts[counts > 0]
    # The cone of (z, 1, probability) means z ≤ ln(probability).
    cone_rows = np.zeros((len(counts), 3, size + len(counts)))
    cone_rows[:, 0, size:], cone_rows[:, 2, :size] = np.eye(len(counts)), rows
    cone_offsets = np.column_stack((0 * counts, 0 * counts + 1, offsets))
    linear = np.vstack((np.full(size, 1.0 * is_simplex), nonnegative_rows, -np.eye(size)))
    linear_offsets = np.repeat([-1.0 * is_simplex, 0, 1], [1, len(nonnegative_rows), size])
    matrix = np.vstack((np.pad(linear, ((0, 0), (0, len(counts)))), *cone_rows))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(len(linear) - 1)]
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix((matrix.shape[1],) * 2),
        np.append(np.zeros(size), -counts),
        sparse.csc_matrix(-matrix),
        np.append(linear_offsets, cone_offsets),
        cones + [clarabel.ExponentialConeT()] * len(counts),
        settings,
    ).solve()
    assert str(solution.status) in ("Solved", "AlmostSolved")
    return solution.obj_val


def assert_best_losses(game, examples, labels, solve_prefix):
    """Compare `best_at`, `best` and `best_values` with `solve_prefix(count)`."""
    function_class, rounds = game.function_class, [len(labels) // 2, len(labels)]
    results = [
        *function_class.best_at(examples, labels, game.loss, rounds),
        function_class.best(examples, labels, game.loss),
    ]
    losses, gaps = zip(*(r if isinstance(r, tuple) else (r, 0) for r in results), strict=True)
    half, whole = map(solve_prefix, rounds)
    assert losses == pytest.approx((half, whole, whole), rel=1e-6, abs=1e-6)
    assert gaps == (0, 0, 0)
    if whole < math.inf:
        values = compute_best_values(game, examples, labels)
        assert sum_losses(values.clip(0, 1), labels) == pytest.approx(losses[-1])


@pytest.mark.parametrize("spec", ["monotone", *CONSTANTS], ids=str)
def test_monotone_and_constant_classes_match_clarabel(spec):
    game, rng = build_game(spec), np.random.default_rng(0)
    for _ in range(12):
        examples = rng.integers(0, rng.choice([3, 40]), 24) / 40
        labels = make_labels(rng, examples * rng.random() + rng.choice([0, 0.02]))

        def solve_prefix(count, examples=examples, labels=labels):
            groups = np.unique(examples[:count] * (spec == "monotone"), return_inverse=True)[1]
            identity = np.eye(groups.max() + 1)
            steps = np.diff(identity, axis=0, prepend=0)
            return solve_with_clarabel(identity[groups], labels[:count], steps)

        assert_best_losses(game, examples, labels, solve_prefix)


@pytest.mark.parametrize("dimension", [2, 5, 30])
def test_convex_matches_clarabel(dimension):
    game, rng = build_game("convex", dimension), np.random.default_rng(dimension)
    for _ in range(12):
        forecasts = rng.random((24, dimension)) ** rng.choice([1, 8])
        forecasts[:, 0] = forecasts[:, 0].round()  # often has infinite loss
        forecasts[:, -1] = forecasts[:, rng.integers(1, dimension)]
        labels = make_labels(rng, forecasts[:, rng.integers(dimension)])

        def solve_prefix(count, forecasts=forecasts, labels=labels):
            return solve_with_clarabel(forecasts[:count], labels[:count], np.eye(dimension), True)

        assert_best_losses(game, forecasts, labels, solve_prefix)


@pytest.mark.parametrize("switches", [0, 1, 2])
def test_experts_and_switching_match_enumeration(switches):
    spec = {"type": "switching", "switches": switches} if switches else "experts"
    game, rng = build_game(spec, 3), np.random.default_rng(switches)
    sequences = np.array(list(itertools.product(range(3), repeat=6)))
    sequences = sequences[np.count_nonzero(np.diff(sequences), axis=1) <= switches]
    for _ in range(30):
        forecasts = rng.choice([0, 0.2, 0.7, 1], (6, 3))
        labels, members = make_labels(rng, forecasts[:, 0]), forecasts[range(6), sequences]
        rng.shuffle(labels[:3])

        def solve_prefix(count, members=members, labels=labels):
            return sum_losses(members[:, :count], labels[:count]).min()

        assert_best_losses(game, forecasts, labels, solve_prefix)


@pytest.mark.parametrize("spec", ["thresholds", {"type": "finite", "members": [-1, 0, 0.3, 1, 2]}])
def test_thresholds_and_finite_match_enumeration(spec):
    game, rng = build_game(spec), np.random.default_rng(0)
    for _ in range(30):
        examples = rng.random(6)
        labels = 1.0 * ((examples > rng.uniform(-0.5, 1.5)) ^ (rng.random(6) < 0.1))
        members = 1.0 * (examples >= np.append(examples, 2)[:, None])
        members = members if spec == "thresholds" else np.outer([0, 0.3, 1], np.ones(6))

        def solve_prefix(count, members=members, labels=labels):
            return sum_losses(members[:, :count], labels[:count]).min()

        assert_best_losses(game, examples, labels, solve_prefix)


@pytest.mark.parametrize("labels", [[1, 1, 1, 1 - 2**-53], [0, 0, 0, 5e-324]])
def test_mean_that_rounds_to_an_endpoint_has_finite_loss(labels):
    game = build_game(CONSTANTS[0])
    assert 0 <= game.function_class.best(np.zeros(4), np.array(labels), game.loss).loss < 1e-13


def test_every_other_class_is_rejected_with_the_supported_ones():
    accepted = set()
    for name, plugin in get_components("class").items():
        try:
            build_game({"type": name, **get_example_parameters(plugin)})
            accepted.add(name)
        except simlab.InputError as error:
            assert "Choose the class finite, experts" in str(error), name  # noqa: PT017
    supported = "finite experts convex switching juntas thresholds monotone none"
    assert accepted == set(supported.split())


def test_subclass_with_its_own_fit_is_rejected():
    class Binary(Monotone):
        def fit(self, line, shape):
            raise NotImplementedError

    with pytest.raises(simlab.InputError, match="no exact best loss"):
        build_game(Binary)


def test_convex_rejects_forecasts_that_are_not_probabilities():
    adversary = {"type": "stochastic", "dimension": 2, "bounds": [0, 2]}
    with pytest.raises(simlab.InputError, match=r"forecasts in \[0, 1\]"):
        make_game(function_class="convex", loss="log", adversary=adversary)
