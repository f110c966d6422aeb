import operator
from fractions import Fraction

import numpy as np
import pytest

import simlab
from simlab.core.exact import (
    Bisection,
    compute_fingerprint,
    compute_sort_keys,
    compute_stand_ins,
    count_below,
)
from support import make_record, play_game

COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


def iterate_midpoints(upward):
    low, high = Fraction(0), Fraction(1)
    for up in upward:
        middle = (low + high) / 2
        yield middle
        low, high = (middle, high) if up else (low, middle)


@pytest.mark.parametrize("upward_fraction", [0, 0.02, 0.5, 1])
def test_midpoints_match_equivalent_fractions(upward_fraction):
    rng = np.random.default_rng(1)
    upward = rng.random(1301) < upward_fraction
    points, fractions = Bisection(upward).create_midpoints(), list(iterate_midpoints(upward))
    assert [point.as_fraction() for point in points] == fractions
    assert [float(point) for point in points] == [float(fraction) for fraction in fractions]
    assert compute_sort_keys(points).argsort().tolist() == sorted(
        range(1301), key=fractions.__getitem__
    )
    for i, j in [(0, 0), (1300, 1300), (1200, 1300), *rng.integers(1301, size=(150, 2))]:
        for compare in COMPARISONS:
            assert compare(points[i], points[j]) == compare(fractions[i], fractions[j])
            for other in (float(fractions[j]), fractions[j], 0):
                assert compare(points[i], other) == compare(fractions[i], other)
                assert compare(other, points[i]) == compare(other, fractions[i])
        assert 3 * points[i] - points[j] == 3 * fractions[i] - fractions[j]


def test_count_below_compares_exact_examples_with_floats_exactly():
    points = Bisection(np.random.default_rng(2).random(200) < 0.5).create_midpoints()
    ordered = np.sort(points.astype(float))
    expected = [sum(x < point.as_fraction() for x in ordered.tolist()) for point in points]
    assert count_below(ordered, points).tolist() == expected


def test_fingerprint_distinguishes_examples_with_equal_floats():
    upward = np.arange(100) % 2 == 0
    other = np.concatenate((upward[:90], ~upward[90:]))
    first, second = Bisection(upward).create_midpoints(), Bisection(other).create_midpoints()
    assert first.astype(float).tolist() == second.astype(float).tolist()
    assert compute_fingerprint(first) != compute_fingerprint(second)
    assert compute_fingerprint(first) == compute_fingerprint(Bisection(upward).create_midpoints())


class BisectionAdversary(simlab.Adversary):
    in_fractions: bool = True

    def start(self):
        self.low, self.high = (Fraction(0), Fraction(1)) if self.in_fractions else (0.0, 1.0)

    def choose_example(self, t):
        return (self.low + self.high) / 2

    def choose_label(self, t, x, prediction):
        label = t % 2
        self.low, self.high = (self.low, x) if label else (x, self.high)
        return label


def test_custom_adversary_fractions_stay_exact_beyond_float_precision():
    game = {"function_class": "thresholds", "horizon": 400}
    assert make_record(adversary=BisectionAdversary, **game).regret == 200
    assert (
        make_record(adversary={"type": BisectionAdversary, "in_fractions": False}, **game).regret
        < 40
    )


def test_undeclared_fractions_raise_if_class_needs_distances():
    with pytest.raises(simlab.GameError, match="needs distances"):
        play_game(adversary=BisectionAdversary, function_class={"type": "lipschitz", "constant": 1})


def test_exact_example_above_bit_limit_raises():
    class OversizedAdversary(BisectionAdversary):
        def choose_example(self, t):
            return Fraction(1, 1 << 10**7)

    with pytest.raises(simlab.GameError, match="limit of 10,000,000 bits"):
        play_game(adversary=OversizedAdversary)


def test_stand_ins_preserve_order_ties_and_approximate_values():
    rng = np.random.default_rng(0)
    points = Bisection(rng.random(300) < 0.5).create_midpoints().tolist()
    points += [0.0, 0.5, -1.0, Fraction(-1) + Fraction(1, 10**30), Fraction(1, 3), points[200]]
    floats = compute_stand_ins(np.array(points, object)).tolist()
    for a, b in [*rng.integers(len(points), size=(3000, 2)).tolist(), (302, 303), (200, 305)]:
        assert (points[a] < points[b], points[a] == points[b]) == (
            floats[a] < floats[b],
            floats[a] == floats[b],
        )
    assert np.allclose(floats, [float(point) for point in points], rtol=1e-13, atol=0)
