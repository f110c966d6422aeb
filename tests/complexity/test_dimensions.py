"""Dimensions, covers and entropy, against closed forms, linear programs and brute force."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from complexity_support import (
    LookupTableClass,
    make_complexity,
    make_lipschitz_spec,
    make_setup_and_stream,
    make_variation_spec,
)
from scipy.optimize import linprog

from simlab.complexity import behaviours
from simlab.complexity.dimensions import ClassComplexity
from simlab.complexity.packing import PointPacking
from simlab.complexity.scales import build_scale_table

SQUARED_CONFIG = {"loss": "squared", "label_range": [-1, 1]}


@pytest.mark.parametrize("tenths", [1, 2, 3, 5, 7, 10])
def test_fat_dimension_matches_closed_forms(tenths):
    grid, scale = np.arange(121) / 120, tenths / 10
    for function_class, fat in [
        (make_variation_spec(0.3), 3 // tenths + 1),
        (make_variation_spec(2), 20 // tenths + 1),
        (make_lipschitz_spec(1), 10 // tenths + 1),
        (make_lipschitz_spec(3), 30 // tenths + 1),
        ("monotone", 10 // tenths),
        ("thresholds", 1),
    ]:
        dimensions = make_complexity(grid, function_class)
        assert dimensions.bound_fat_dimension(scale) == (fat, fat)
        assert dimensions.bound_fat_dimension(1.01) == (0, 0)


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7, 8, 100])
def test_thresholds_sequential_dimension_and_cover_match_closed_forms(count):
    dimensions = make_complexity(np.linspace(0, 1, count).repeat(2), "thresholds")
    depth = math.floor(math.log2(count + 1))
    assert (
        dimensions.bound_sequential_dimension(1)
        == dimensions.bound_sequential_dimension(0.01)
        == (depth, depth)
    )
    assert dimensions.bound_log_cover(0.49) == pytest.approx([math.log(count + 1)] * 2)
    assert dimensions.bound_log_cover(0.5) == dimensions.bound_entropy(0.5) == (0, 0)
    assert dimensions.bound_entropy(0.49) == (math.inf, math.inf)


def build_constraints(points, constant, budget, monotone):
    """Return A and b such that f is a member's values at `points` if and only if A·f ≤ b."""
    steps, rows, limits = np.diff(np.eye(len(points)), axis=0), [np.zeros(len(points))], [0]
    if monotone:
        rows, limits = [*rows, *-steps], limits + [0] * len(steps)
    if constant is not None:
        rows, limits = [*rows, *steps, *-steps], limits + [*constant * np.diff(points)] * 2
    if budget is not None and len(steps):
        signed = [np.array(signs) @ steps for signs in product((-1, 1), repeat=len(steps))]
        rows, limits = rows + signed, limits + [budget] * len(signed)
    return np.array(rows), np.array(limits)


def compute_max_margin(points, *constraints):
    """Compute the maximum scale at which `points` are shattered, over all witnesses."""
    a, b = build_constraints(points, *constraints)
    signs = np.array(list(product((-1, 1), repeat=len(points))))
    patterns, flat = len(signs), np.diag(signs.ravel())
    witness = flat @ np.tile(np.eye(len(points)), (patterns, 1))
    margins = np.hstack((-flat, witness, np.full((len(flat), 1), 0.5)))
    members = np.pad(np.kron(np.eye(patterns), a), ((0, 0), (0, len(points) + 1)))
    limits = np.append(np.zeros(len(flat)), np.tile(b, patterns))
    costs = -np.eye(margins.shape[1])[-1]
    return -linprog(costs, np.vstack((margins, members)), limits, bounds=(0, 1)).fun


CONSTRAINT_CASES = [
    (make_variation_spec(0.7), (None, 0.7, False)),
    (make_lipschitz_spec(1.5), (1.5, None, False)),
    (make_lipschitz_spec(3, variation=0.6), (3, 0.6, False)),
    ("monotone", (None, None, True)),
]


@pytest.mark.parametrize(("function_class", "constraints"), CONSTRAINT_CASES)
def test_fat_dimension_on_irregular_examples_matches_linear_program(function_class, constraints):
    points = np.sort(np.random.default_rng(3).random(4))
    subsets = [np.array(subset) for size in range(1, 5) for subset in combinations(points, size)]
    margins = [(len(subset), compute_max_margin(subset, *constraints)) for subset in subsets]
    dimensions = make_complexity(points[[2, 0, 3, 1, 2]], function_class)
    for scale in np.linspace(0.013, 0.993, 29):
        fat = max(size for size, margin in margins if margin >= scale)
        assert dimensions.bound_fat_dimension(scale) == (fat, fat)


def count_greedy_packing(members, distance):
    """Return the size of a maximal subset of `members` with pairwise distances > `distance`."""
    count = 0
    while len(members):
        members, count = members[abs(members - members[0]).max(axis=1) > distance], count + 1
    return count


@pytest.mark.parametrize(("function_class", "constraints"), CONSTRAINT_CASES)
def test_cover_bounds_are_consistent_with_grid_packings(function_class, constraints):
    points, grid = np.array([0.1, 0.3, 0.9]), np.linspace(0, 1, 25)
    a, b = build_constraints(points, *constraints)
    members = np.array(list(product(grid, repeat=3)))
    members = members[(members @ a.T <= b + 1e-12).all(axis=1)]
    dimensions = make_complexity(points, function_class)
    for scale in (0.12, 0.16, 0.21, 0.41):
        low, high = np.exp(dimensions.bound_log_cover(scale))
        packing_size = count_greedy_packing(members, 2 * scale)
        assert packing_size <= high + 1e-9
        assert 1 < low <= count_greedy_packing(members, scale - 1 / 24)
        if function_class == "monotone":
            assert low == pytest.approx(high) == packing_size


def compute_exact_fat(rows, scale):
    def is_shattered(subset):
        for cuts in product(*map(set, subset)):
            cuts = np.array(cuts)[:, None]
            low, high = subset <= cuts, subset >= cuts + scale
            if len(set(map(tuple, high.T[(low | high).all(axis=0)]))) == 2 ** len(subset):
                return True
        return False

    subsets = (np.array(subset) for size in (1, 2, 3) for subset in combinations(rows, size))
    return max((len(subset) for subset in subsets if is_shattered(subset)), default=0)


def compute_exact_depth(rows, scale):
    splits = [(row <= cut, row >= cut + scale) for row in rows for cut in set(row)]
    sides = [[rows[:, low], rows[:, high]] for low, high in splits if high.any()]
    return max((1 + min(compute_exact_depth(s, scale) for s in pair) for pair in sides), default=0)


def compute_exact_cover(rows, scale):
    members = rows.shape[1]
    min_sizes = [0]
    fits = [
        group and np.ptp(rows[:, group >> np.arange(members) & 1 > 0], axis=1).max() <= 2 * scale
        for group in range(2**members)
    ]
    groups = np.flatnonzero(fits).tolist()
    for uncovered in range(1, 2**members):
        min_sizes.append(
            1 + min(min_sizes[uncovered & ~group] for group in groups if group & uncovered)
        )
    return min_sizes[-1]


@pytest.mark.parametrize("seed", range(4))
def test_finite_class_measures_are_exact_or_bracketed_at_step_limit(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = rng.integers(5, size=(3, 8)) / 4 if seed else np.indices((2, 2, 2)).reshape(3, 8) * 1.0
    table = {"type": LookupTableClass, "rows": rows.tolist()}
    for scale in (0.25, 0.375, 0.5, 1):
        exact_values = [
            compute_exact_fat(rows, scale),
            compute_exact_depth(rows, scale),
            math.log(compute_exact_cover(rows, scale)),
        ]
        for steps in (20_000, 3):
            monkeypatch.setattr(behaviours, "_MAX_STEPS", steps)
            dimensions = make_complexity([0, 0.1, 0.2], table)
            brackets = (
                dimensions.bound_fat_dimension(scale),
                dimensions.bound_sequential_dimension(scale),
                dimensions.bound_log_cover(scale),
            )
            for (low, high), exact_value in zip(brackets, exact_values, strict=True):
                assert low - 1e-12 <= exact_value <= high + 1e-12
                assert low == pytest.approx(high) or steps == 3


def test_chromatic_number_is_exact_where_greedy_and_clique_bounds_are_loose():
    ring = [1 << (n - 1) % 5 | 1 << (n + 1) % 5 for n in range(5)]
    assert behaviours._bound_chromatic_number(ring, 2) == (3, 3)
    path = [0b0100, 0b1000, 0b1001, 0b0110]
    assert behaviours._bound_chromatic_number(path, 1) == (2, 2)


def test_point_packing_brackets_largest_separated_subset():
    points = np.random.default_rng(0).random((8, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 9 * np.eye(8)
    subsets = [list(subset) for size in range(1, 9) for subset in combinations(range(8), size)]
    for distance in (0.05, 0.2, 0.4, 0.6, 2):
        max_size = max(
            len(subset) for subset in subsets if distances[subset][:, subset].min() > distance
        )
        low, high = PointPacking(points, "euclidean").bound_size(distance)
        assert low <= max_size <= high
        assert low == high or 0.05 < distance < 2


@pytest.mark.parametrize(
    ("function_class", "dimension"),
    [
        ("linear", 1),
        ("linear", 3),
        ("rkhs", 1),
        ("analytic", 1),
        ("sobolev", 1),
        ({"type": "holder", "order": 0.5}, 2),
        ({"type": "holder", "order": 1.5}, 1),
        ("functionals", 4),
        ({"type": "ramps", "slope": 5}, 1),
        ({"type": "aggregation", "constant": 2}, 2),
    ],
)
def test_cover_upper_bound_exceeds_packing_of_sampled_members(
    function_class, dimension, monkeypatch
):
    # Sampled members affect only the lower bounds, which this test does not use.
    monkeypatch.setattr("simlab.complexity.dimensions._SAMPLED_MEMBER_COUNT", 2)
    rng = np.random.default_rng(0)
    examples = rng.random((20, dimension)).squeeze()
    _, stream = make_setup_and_stream(examples, function_class, **SQUARED_CONFIG)
    dimensions = ClassComplexity(stream.game, stream.examples, rng)
    members = np.array([stream.game.function_class.sample(rng)(examples) for _ in range(50)])
    for scale in (0.3, 0.1, 0.03):
        packing_size = math.log(count_greedy_packing(members.clip(-1, 1), 2 * scale))
        assert (
            packing_size
            <= dimensions.bound_log_cover(scale).high
            <= dimensions.bound_entropy(scale).high
            < 1e300
        )
    assert packing_size > 0


def test_linear_class_has_type_i_entropy():
    _, stream = make_setup_and_stream(np.eye(3), "linear", **SQUARED_CONFIG)
    table = build_scale_table(
        stream.game, ClassComplexity(stream.game, stream.examples, np.random.default_rng(0))
    )
    last_row = table.row(-1, named=True)
    assert (last_row["fat_low"], last_row["fat_high"]) == (3, 3)
    assert last_row["entropy_high"] == pytest.approx(
        3 * math.log(1 + 2 * 3**0.5 / last_row["scale"])
    )
