"""The learners for linear loss, against transcriptions of their papers and against their bounds."""

import math
import pickle

import numpy as np
import pytest
from linear_support import play_gradients

import simlab
from simlab.classes.constant_vectors import Ball
from simlab.compiler.native import CompilationContext, is_jit_enabled

LEARNERS = ["projected_descent", "adagrad", "coin_betting", "optimistic_descent"]
RADIUS, LIMIT = 3.0, 2.0
GAMES = [
    pytest.param(name, size, constrained, id=f"{name}-{size}-{constrained}")
    for name, size in [("ball", 1), ("ball", 3), ("simplex", 4)]
    for constrained in (True, False)
]
FREE_BALL = {"type": "ball", "constrained": False}


class Domain:
    """A ball or a simplex in plain NumPy, with the settings of its game."""

    def __init__(self, name, size, constrained):
        self.is_ball, self.size, self.constrained = name == "ball", size, constrained
        self.centre = np.full(size, 0 if self.is_ball else 1 / size)
        self.radius = RADIUS if self.is_ball else math.sqrt(1 - 1 / size)
        self.diameter = 2 * RADIUS if self.is_ball else math.sqrt(2)
        self.max_norm = LIMIT if self.is_ball else LIMIT * math.sqrt(size)
        self.spec = {"type": name, "constrained": constrained}
        self.spec |= {"radius": RADIUS} if self.is_ball else {}

    def project(self, point):
        if self.is_ball:
            return point / max(1, np.linalg.norm(point) / RADIUS)
        thresholds = (np.sort(point)[::-1].cumsum() - 1) / np.arange(1, self.size + 1)
        return np.maximum(point - thresholds.max(), 0)

    def minimize(self, gradient):
        if self.is_ball:
            return -RADIUS * gradient / np.linalg.norm(gradient)
        return np.eye(self.size)[gradient.argmin()]

    def draw_gradients(self, rng, count):
        """Draw valid labels whose mean changes four times."""
        means = rng.normal(size=(5, self.size)).repeat(count // 5, axis=0)
        rows = means + rng.normal(size=means.shape) * rng.choice([0.1, 1, 5])
        if self.is_ball:
            return rows / np.maximum(1, np.linalg.norm(rows, axis=1, keepdims=True) / LIMIT)
        return LIMIT * np.tanh(rows / LIMIT)

    def play(self, learner, gradients, hints):
        return play_gradients(learner, gradients, self.spec, hints, label_range=[-LIMIT, LIMIT])


def run_projected_descent(domain, gradients, hints):
    point, rate = domain.centre, domain.radius / domain.max_norm / math.sqrt(len(gradients))
    for gradient in gradients:
        yield point
        point = domain.project(point - rate * gradient)


def run_adagrad(domain, gradients, hints):
    point = domain.centre
    for gradient, total in zip(gradients, (gradients**2).sum(axis=1).cumsum(), strict=True):
        yield point
        point = domain.project(point - domain.diameter / math.sqrt(2 * total) * gradient)


def run_coin_betting(domain, gradients, hints):
    wealth, total = 1.0, np.zeros(domain.size)
    for t, gradient in enumerate(gradients / domain.max_norm, 1):
        bet = -total / t * wealth
        point = domain.project(domain.centre + bet) if domain.constrained else domain.centre + bet
        yield point
        normal, surrogate = domain.centre + bet - point, gradient
        if np.linalg.norm(normal) > 1e-9 and gradient @ normal < 0:
            surrogate = gradient - (gradient @ normal) * normal / (normal @ normal)
        wealth, total = wealth - surrogate @ bet, total + surrogate


def run_optimistic_descent(domain, gradients, hints):
    yield domain.minimize(hints[0])
    point, totals = domain.minimize(gradients[0]), ((gradients - hints) ** 2).sum(axis=1).cumsum()
    for gradient, hint, total in zip(gradients[1:], hints[1:], totals, strict=False):
        rate = domain.diameter * math.sqrt(3 / (4 * total))
        yield domain.project(point - rate * hint)
        point = domain.project(point - rate * gradient)


def compute_expected_bound(learner, domain, gradients, hints):
    horizon, radius = len(gradients), domain.radius
    betting = radius * math.sqrt(horizon * math.log(1 + 24 * horizon**2 * radius**2))
    return {
        "projected_descent": radius * domain.max_norm * math.sqrt(horizon),
        "adagrad": domain.diameter * math.sqrt(2 * (gradients**2).sum()),
        "coin_betting": domain.max_norm * (1 + betting),
        "optimistic_descent": domain.diameter * math.sqrt(3 * ((gradients - hints) ** 2).sum()),
    }[learner]


@pytest.mark.parametrize(("name", "size", "constrained"), GAMES)
@pytest.mark.parametrize("learner", LEARNERS)
def test_compiled_and_python_rounds_match_transcription(learner, name, size, constrained):
    domain, rng = Domain(name, size, constrained), np.random.default_rng(0)
    gradients = domain.draw_gradients(rng, 40)
    hints = gradients + rng.normal(size=gradients.shape)
    expected = np.array(list(globals()[f"run_{learner}"](domain, gradients, hints)))
    for is_compiled in (True, False):
        with CompilationContext(plugins=is_compiled):
            game = domain.play(learner, gradients, hints)
            assert is_jit_enabled(game.learner) == is_compiled
        assert game.predictions.reshape(40, -1) == pytest.approx(expected, rel=1e-9, abs=1e-9)
        assert game.bound == pytest.approx(
            compute_expected_bound(learner, domain, gradients, hints)
        )


@pytest.mark.parametrize(("name", "size", "constrained"), GAMES)
@pytest.mark.parametrize("learner", LEARNERS)
def test_bound_holds_on_random_streams(learner, name, size, constrained):
    domain, rng = Domain(name, size, constrained), np.random.default_rng(1)
    for count, hint_error in [(5, 1e-9), (5, 10), (20, 0.1), (100, 1e-3), (300, 1)]:
        gradients = domain.draw_gradients(rng, count) * rng.choice([0, 1, 1, 1], (count, 1))
        hints = gradients + hint_error * rng.normal(size=gradients.shape)
        game = domain.play(learner, gradients, hints)
        assert game.regret <= game.bound


@pytest.mark.parametrize(
    ("learner", "first_run", "last_run", "fraction"),
    [
        ("projected_descent", 0, 50, 0.99),
        ("adagrad", 4, 72, 0.8),
        ("optimistic_descent", 4, 58, 0.7),
        ("coin_betting", 0, 190, 0.6),
    ],
)
def test_smaller_constant_fails(learner, first_run, last_run, fraction):
    """Alternating labels cost a step each, and the last run costs the distance to the best member.

    The first run moves an adaptive learner to the opposite boundary, while its rate is large.
    """
    pair_count = (2500 - first_run - last_run) // 2
    labels = [-1.0, 1.0] * 10 + [-1.0] * first_run + [-1.0, 1.0] * (pair_count - 10)
    labels += [1.0] * last_run
    game = play_gradients(learner, labels, FREE_BALL)
    assert fraction * game.bound < game.regret <= game.bound * (1 + 1e-12)


@pytest.mark.parametrize(("rate", "bound"), [(None, 2 * 5), (0.5, 4 + 25 / 4)])
def test_descent_from_boundary_has_bound_in_diameter(rate, bound):
    learner = {"type": "projected_descent", "initial": [0.6, 0.8], "rate": rate}
    game = play_gradients(learner, [[0.6, 0.8]] * 25)
    assert game.predictions[1] == pytest.approx((1 - (rate or 0.4)) * np.array([0.6, 0.8]))
    assert game.bound == pytest.approx(bound)


def test_huge_rate_projects_to_boundary():
    learner = {"type": "projected_descent", "rate": 1e100}
    game = play_gradients(learner, [[3e99, 4e99]] * 2, label_range=[-1e100, 1e100])
    assert game.predictions[1] == pytest.approx([-0.6, -0.8])


@pytest.mark.parametrize("name", ["ball", "simplex"])
@pytest.mark.parametrize("learner", ["adagrad", "optimistic_descent"])
def test_adaptive_learner_is_scale_free(learner, name):
    domain, rng = Domain(name, 3, True), np.random.default_rng(2)
    gradients, hints = domain.draw_gradients(rng, 30), rng.normal(size=(30, 3))
    gradients[:2] = hints[:2] = 0
    game, tiny = (domain.play(learner, s * gradients, s * hints) for s in (1, 1e-200))
    assert (game.predictions[:2] == domain.centre).all()
    assert tiny.predictions == pytest.approx(game.predictions, abs=1e-9)
    assert [1e200 * tiny.regret, 1e200 * tiny.bound] == pytest.approx([game.regret, game.bound])


@pytest.mark.parametrize("name", ["ball", "simplex"])
@pytest.mark.parametrize("first_error", [0, 1e-200])
def test_perfect_hints_give_minimum_loss_in_each_round(name, first_error):
    domain = Domain(name, 3, True)
    gradients = domain.draw_gradients(np.random.default_rng(3), 20)
    gradients[0] = 0
    game = domain.play("optimistic_descent", gradients, gradients + first_error)
    assert game.learner_loss == pytest.approx(sum(g @ domain.minimize(g) for g in gradients[1:]))
    assert game.bound <= 20 * first_error


@pytest.mark.parametrize("direction", [[1.0], [0.6, 0.8]])
@pytest.mark.parametrize("signs", [[1] * 3000, [1] * 110 + [-1] * 110 + [1, -1] * 50])
def test_bettor_keeps_bound_where_wealth_would_overflow_or_collapse(signs, direction):
    game = play_gradients("coin_betting", np.outer(signs, direction), FREE_BALL)
    assert np.abs(game.predictions).max() <= 1e6 * len(signs)
    assert -math.inf < game.regret < -1e5 * len(signs)


@pytest.mark.parametrize("learner", LEARNERS)
def test_delays_leave_no_bound(learner):
    game = play_gradients(learner, [[1.0, 0.0]] * 9, timing={"label_delay": 2})
    assert game.bound is None
    assert game.predictions[-1, 0] < 0


class DoubledBall(Ball):
    def best_at(self, examples, labels, loss, rounds):
        return [2 * value for value in super().best_at(examples, labels, loss, rounds)]


@pytest.mark.parametrize(
    ("learner", "settings", "message"),
    [
        ("adagrad", {"function_class": "thresholds"}, "members of `ball` or `simplex`"),
        ("coin_betting", {"function_class": DoubledBall}, "members of `ball` or `simplex`"),
        ("adagrad", {"loss": "squared"}, "loss: linear"),
        ({"type": "projected_descent", "initial": [0, 0]}, {}, "initial: .* has size 2"),
        ({"type": "projected_descent", "initial": 1.5}, {}, "initial: 1.5 is outside the ball"),
        ("optimistic_descent", {"adversary": "vector_greedy"}, "`dimension` to 2"),
    ],
)
def test_unsupported_game_is_rejected(learner, settings, message):
    with pytest.raises(simlab.InputError, match=message):
        play_gradients(learner, [1.0], **settings)


@pytest.mark.parametrize("name", ["ball", "simplex"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_saved_live_learner_continues_vector_game(learner, name, tmp_path):
    domain, rng = Domain(name, 3, True), np.random.default_rng(4)
    gradients, hints = domain.draw_gradients(rng, 20), rng.normal(size=(20, 3))
    spec = {"type": learner} | ({"rate": 0.1} if learner == "projected_descent" else {})
    simlab.learner(domain.play(spec, gradients[:10], hints[:10])).save(tmp_path / "saved")
    live, predictions = simlab.load_learner(tmp_path / "saved"), []
    for hint, gradient in zip(hints[10:], gradients[10:], strict=True):
        predictions.append(live.predict(hint))
        live.update(hint, gradient)
        live = pickle.loads(pickle.dumps(live))
    expected = domain.play(spec, gradients, hints).predictions[10:]
    assert np.array(predictions) == pytest.approx(expected)


def test_live_learner_uses_sets_of_ball():
    live = simlab.learner("adagrad", loss="linear", function_class={"type": "ball", "radius": 5})
    live.update(0.0, -1.0)
    assert live.predict(0.0) == pytest.approx(5)
    live = simlab.learner(play_gradients("adagrad", [[0.0, 0.0]]))
    with pytest.raises(simlab.InputError, match="outside the ball of Euclidean radius 1"):
        live.update([0, 0], [0.8, 0.8])
    assert live.rounds == 1
