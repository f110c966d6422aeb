import itertools
from fractions import Fraction

import numpy as np
import pytest
from expert_support import LOSSES, Huber

import simlab
from support import make_game, make_record, make_setup


def make_ramps_game(slope, bounds=(0, 1), **params):
    adversary = {"type": "stochastic", "bounds": bounds}
    return make_game(
        function_class={"type": "ramps", "slope": slope}, adversary=adversary, **params
    )


def make_scenario(function_class, dimension, **params):
    adversary = {"type": "stochastic", "dimension": dimension, "bounds": [-1, 1]}
    return {
        "function_class": function_class,
        "adversary": adversary,
        "label_range": [-4, 4],
        **params,
    }


def compute_exact_ramp_loss(game, examples, labels):
    """Return the minimum loss over all breakpoints and the vertex of each quadratic piece."""
    low, high, left, right, slope, curvature, over, under = map(
        Fraction, (*game.label_range, *game.bounds, game.function_class.slope, *game.loss.shape())
    )
    rounds = [(Fraction(x), Fraction(y)) for x, y in zip(examples, labels, strict=True)]

    def compute_loss(offset):
        errors = [min(max(low + slope * (x - offset), low), high) - y for x, y in rounds]
        return sum(curvature * e * e + max(over * e, -under * e) for e in errors)

    max_offset = max(right - (high - low) / slope, left)
    offsets = {x - (value - low) / slope for x, y in rounds for value in (low, y, high)}
    offsets = sorted(
        {left, max_offset} | {offset for offset in offsets if left < offset < max_offset}
    )
    for a, b in itertools.pairwise(offsets.copy()):
        if second_difference := compute_loss(a) - 2 * compute_loss((a + b) / 2) + compute_loss(b):
            offsets.append(
                min(
                    max(
                        (a + b) / 2
                        - (b - a) * (compute_loss(b) - compute_loss(a)) / (4 * second_difference),
                        a,
                    ),
                    b,
                )
            )
    return float(min(map(compute_loss, offsets)))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("steepness", [1, 1.5, 8, 1e9])
def test_ramp_best_loss_is_exact(loss, steepness):
    rng = np.random.default_rng(0)
    for (low, high), (left, right) in [((0, 1), (0, 1)), ((-2e6, 5e6), (3, 7))] * 3:
        slope = steepness * (high - low) / (right - left)
        game = make_ramps_game(slope, (left, right), loss=loss, label_range=[low, high])
        # Include ties, both bounds, and examples closer together than the ramp's width.
        positions = rng.choice([0, 1, *rng.random(3)], 9) + rng.choice([0, 0.3, 0.6], 9) / steepness
        examples = left + (right - left) * positions.clip(0, 1)
        labels = low + (high - low) * rng.normal(0.5, 0.5, 9).clip(0, 1)
        actual = game.function_class.best_at(examples, labels, game.loss, [1, 9])
        for count, best in zip([1, 9], actual, strict=True):
            expected = compute_exact_ramp_loss(game, examples[:count], labels[:count])
            assert best == pytest.approx((expected, 0), abs=1e-11 * game.loss.range())


@pytest.mark.parametrize("loss", LOSSES)
def test_sampled_ramp_has_zero_best_loss_on_long_stream(loss):
    game, rng = make_ramps_game(300, loss=loss), np.random.default_rng(0)
    examples = rng.random(100_000)
    labels = game.function_class.sample(rng)(examples)
    assert game.function_class.best(examples, labels, game.loss).loss < 1e-8


@pytest.mark.parametrize("slope", [1, 1.2, 7, 500])
@pytest.mark.parametrize("scale", [0.4, 0.03])
def test_ramp_net_and_cover_are_within_error_of_every_member(slope, scale):
    function_class, rng = make_ramps_game(slope).function_class, np.random.default_rng(0)
    examples = np.append(rng.uniform(0.2, 0.7, 5), rng.uniform(-0.1, 1.1))
    offsets = np.linspace(0, 1 - 1 / slope, 3001)[:, None]
    members = (slope * (examples - offsets)).clip(0, 1)
    for net in (function_class.net(scale), function_class.build_cover(examples, scale)):
        table = np.unique(net.compute_table(examples).clip(0, 1).T, axis=0)
        distances = abs(members[:, None] - table).max(axis=2).min(axis=1)
        assert distances.max() - 1e-12 <= net.error <= scale * (1 + 1e-8)


@pytest.mark.parametrize("loss", [*LOSSES, Huber])
def test_junta_and_expert_best_losses_are_exact(loss):
    rng = np.random.default_rng(0)
    examples, labels = rng.uniform(-1, 1, (3000, 4)), rng.uniform(-1, 1, 3000)
    juntas = [w for w in itertools.product([0, -5, 0.5, 1], repeat=4) if np.count_nonzero(w) == 2]
    for function_class, weights in [
        ({"type": "juntas", "coordinates": 2, "coefficients": [1, -5, 0.5, 1]}, np.array(juntas)),
        ("experts", np.eye(4)),
    ]:
        game = make_game(**make_scenario(function_class, 4, loss=loss))
        totals = game.loss.value(examples @ weights.T, labels[:, None]).cumsum(axis=0)
        actual = game.function_class.best_at(examples, labels, game.loss, [1, 700, 3000])
        assert actual == pytest.approx(totals[[0, 699, 2999]].min(axis=1), rel=1e-11)
        assert game.function_class.size() == len(weights)
        member_labels = game.function_class.sample(rng)(examples)
        assert game.function_class.best(examples, member_labels, game.loss) < 1e-10


def test_juntas_fit_hyperplane_on_sparse_examples():
    game = make_scenario({"type": "juntas", "coordinates": 2}, 5)
    game["adversary"].update(target="hyperplane", examples={"type": "linear_system", "support": 2})
    assert make_record(**game).best_loss[0] < 1e-12
    game["adversary"].update(examples="uniform")
    assert make_record(**game).best_loss[0] > 1


def test_finite_cover_is_within_error_of_every_member():
    function_class = make_game(
        **make_scenario({"type": "juntas", "coordinates": 2}, 4)
    ).function_class
    examples = np.random.default_rng(0).uniform(-1, 1, (6, 4)) * [1, 1, 0.1, 0]
    members, sizes = function_class.values(examples).T, []
    for scale in (0, 0.05, 0.5):
        cover = function_class.build_cover(examples, scale)
        distances = abs(members[:, None] - cover.compute_table(examples).T).max(axis=2).min(axis=1)
        assert distances.max() <= cover.error <= scale
        sizes.append(cover.size)
    assert 3 * 25 + 3 * 5 == sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            make_scenario({"type": "juntas", "coordinates": 9}, 8),
            "more than the examples' dimension",
        ),
        (make_scenario("juntas", 40), "57,118,750 experts, above the limit of 10,000,000"),
        (make_scenario({"type": "juntas", "coordinates": 5000}, 10_000), "the limit of"),
        ({"function_class": "juntas"}, "must set `label_range`"),
        ({"function_class": {"type": "ramps", "slope": 0.5}}, "does not fit within the bounds"),
        ({"function_class": {"type": "ramps", "slope": 1e15}}, "Use `thresholds`"),
        ({"function_class": {"type": "ramps", "slope": 5}, "adversary": "nested"}, "exact numbers"),
        ({"function_class": "experts", "adversary": "nested"}, "exact numbers"),
    ],
)
def test_invalid_configuration_is_rejected(params, message):
    with pytest.raises(simlab.InputError, match=message):
        make_setup(**params)
