"""The search over vector labels: its replays, its exact worst case and its counterexamples."""

import math
import warnings
from itertools import product

import numpy as np
import pytest
from search.published_learners import OptimisticDescent

import simlab
from simlab.adversaries.worst_case.label_annealing import anneal_labels
from simlab.plugins.searching import fixed_stream
from simlab.runs.game import runner
from simlab.search.trials import AdversarySearch
from support import make_setup

BALL = {"loss": "linear", "function_class": "ball"}
SIMPLEX = {"loss": "linear", "function_class": "simplex"}
START = [0.6, 0.8]


class Descent(simlab.Learner):
    takes_vector_labels = True

    def start(self):
        self.point, self.rate = np.array(START), 2 / math.sqrt(self.game.horizon)
        self.squared_norms = 0.0

    def predict(self, t, x):
        return self.point

    def update(self, t, x, y):
        self.point = self.game.prediction_set.project(self.point - self.rate * y)
        self.squared_norms += y @ y

    def get_statistics(self):
        return {"S": self.squared_norms}


@simlab.compiled
class CompiledDescent(Descent):
    pass


class Bettor(simlab.Learner):
    """The Krichevsky–Trofimov bettor, whose wealth can reach 2^T and then collapse."""

    def start(self):
        self.wealth, self.total = 1.0, 0.0

    def predict(self, t, x):
        self.bet = -self.wealth * self.total / (t + 1)
        return self.bet

    def update(self, t, x, y):
        self.wealth -= self.bet * y
        self.total += y


def make_scenario(learner, horizon, rules=BALL, **search):
    adversary = {"type": "worst_case", "outputs": 2, **search}
    return rules | {"horizon": horizon, "adversary": adversary, "learners": {"learner": learner}}


def create_search(learner, horizon, **keys):
    adversary = {"type": "worst_case", "outputs": 2}
    setup = make_setup(learner, adversary=adversary, horizon=horizon, **BALL, **keys)
    return AdversarySearch(setup, "learner", 0, runner.RUNNERS)


@pytest.mark.parametrize("horizon", [4, 16, 25])
def test_search_attains_the_bound_of_gradient_descent(horizon):
    game = simlab.play(make_scenario(CompiledDescent, horizon, trials=50))
    assert game.regret == pytest.approx(2 * math.sqrt(horizon), rel=1e-9)
    assert np.linalg.norm(game.labels, axis=1).max() <= 1 + 1e-12


def test_search_attains_the_bound_with_real_gradients():
    rules = BALL | {"function_class": {"type": "ball", "radius": 3}, "label_range": [-0.5, 0.5]}
    game = simlab.play(make_scenario("projected_descent", 16, rules, outputs=1, trials=30))
    assert game.regret == pytest.approx(3 * 0.5 * 4)


def test_search_opposes_a_users_linear_loss():
    class Product(simlab.Loss):
        def value(self, prediction, label):
            return prediction * label

    class Leader(simlab.Learner):
        total = 0.0

        def predict(self, t, x):
            return -float(np.sign(self.total))

        def update(self, t, x, y):
            self.total += y

    rules = {"loss": Product, "label_range": [-1, 1]}
    rules["function_class"] = {"type": "finite", "members": [-1, 1]}
    assert simlab.play(make_scenario(Leader, 200, rules, outputs=1, trials=1)).regret >= 100


@pytest.mark.parametrize(
    ("learner", "keys"),
    [(Descent, {}), (CompiledDescent, {}), (CompiledDescent, {"timing": {"label_delay": 3}})],
)
def test_annealing_replays_equal_whole_games(learner, keys):
    games, rng = create_search(learner, 16, **keys), np.random.default_rng(0)
    stream = fixed_stream(np.zeros(16), rng.uniform(-0.5, 0.5, (16, 2)))
    session = games.open_session(stream)
    assert session.uses_memory == (learner is CompiledDescent)
    with session.activate():
        anneal_labels(session, 1500, 0.05, rng)
        session.replay_labels(0)
    game = games.play(fixed_stream(np.zeros(16), session.labels.copy()))
    np.testing.assert_allclose(session.predictions, game.predictions, atol=1e-12)
    assert game.regret > 7  # The exact worst case without delays is 8.


@pytest.mark.parametrize(
    ("rules", "learner", "levels"),
    [
        (BALL, Descent, [[1, 0], [-1, 0], [0, 1], [0, -1]]),
        (BALL, "adagrad", [[1, 0], [-1, 0], [0, 1], [0, -1]]),
        (SIMPLEX, "adagrad", [[1, 0], [0, 1]]),
    ],
)
def test_exhaustive_search_equals_enumeration(rules, learner, levels):
    scenario = make_scenario(learner, 4, rules, exhaustive=True)
    setup, name, _ = simlab.play(scenario).origin
    games = AdversarySearch(setup, name, 0, runner.RUNNERS)
    streams = (fixed_stream(np.zeros(4), np.array(rows, float)) for rows in product(*[levels] * 4))
    expected = max(games.play(stream).regret for stream in streams)
    assert simlab.play(scenario).regret == pytest.approx(expected)


@pytest.mark.parametrize(
    ("levels", "message"), [([[1, 1]], "must lie within the ball"), ([0, 1], "have 2 coordinates")]
)
def test_invalid_label_levels_are_rejected(levels, message):
    with pytest.raises(simlab.InputError, match=message):
        simlab.play(make_scenario(Descent, 4, exhaustive=True, label_levels=levels))


def test_counterexample_stays_in_the_ball_and_replays(tmp_path):
    scenario = make_scenario("projected_descent", 16) | {"adversary": "vector_stochastic"}
    options = {"trials": 40, "jobs": 1, "progress": False, "out": tmp_path}
    result = simlab.refute(scenario, bound="0.95*sqrt(T)", min_horizon=8, **options)
    assert np.linalg.norm(result.counterexample.labels, axis=1).max() <= 1 + 1e-12
    replayed = simlab.play(tmp_path / "counterexample.yaml")
    assert np.array_equal(replayed.labels, result.counterexample.labels)
    assert replayed.regret == pytest.approx(result.counterexample.regret)
    assert replayed.regret > replayed.bound
    assert not simlab.refute(scenario, bound="sqrt(T)", **options).refuted


def test_session_maximises_the_ratio_to_a_varying_bound(tmp_path):
    # Small labels give this learner regret of order √S, far above any multiple of S.
    scenario = make_scenario(CompiledDescent, 8)
    result = simlab.refute(scenario, bound="100*S", trials=1100, progress=False, out=tmp_path)
    assert result.refuted


def test_cancellation_error_is_neither_a_counterexample_nor_the_worst_case(tmp_path):
    rules = BALL | {"function_class": {"type": "ball", "constrained": False}}
    scenario = make_scenario(Bettor, 400, rules, outputs=1, trials=10)
    setup, name, _ = simlab.play(scenario).origin
    games = AdversarySearch(setup, name, 0, runner.RUNNERS)
    played = [
        games.play(fixed_stream(np.zeros(400), np.repeat([size, -size], 200)))
        for size in np.linspace(0.9, 1, 12)
    ]
    assert max(game.regret for game in played) > 1e6  # The true regret is below 1.
    assert max(game.score for game in played) < 1


@pytest.mark.parametrize("outputs", [1, 3])
def test_exact_hints_are_among_the_first_trials(tmp_path, outputs):
    class HintCounter(Descent):
        def start(self):
            self.point, self.error = self.game.middle_prediction, 0.0

        def update(self, t, x, y):
            self.error += np.sum(abs(y - x))

        def get_statistics(self):
            return {"S": self.error}

    scenario = make_scenario(HintCounter, 64, outputs=outputs, dimension=outputs, bounds=[-1, 1])
    options = {"trials": 4, "min_horizon": 64, "progress": False, "out": tmp_path}
    game = simlab.refute(scenario, bound="1e6*S", **options).counterexample
    assert game.regret > game.bound


def test_formula_in_k_is_ambiguous_on_the_simplex():
    scenario = make_scenario("adagrad", 4, SIMPLEX, outputs=3, trials=1)
    with pytest.raises(simlab.InputError, match="K is the examples' dimension, 1, and the labels"):
        simlab.play(scenario | {"bound": "sqrt(T*ln(K))"})
    game = simlab.play(scenario | {"bound": "pi*adversary.outputs + dimension"})
    assert game.bound == 3 * math.pi + 1


def test_overflowing_bettor_gets_the_cause():
    rules = BALL | {"function_class": {"type": "ball", "constrained": False}}
    adversary = {"type": "stochastic", "target": {"type": "constant", "value": 1}}
    scenario = make_scenario(Bettor, 400, rules) | {"adversary": adversary}
    with warnings.catch_warnings(action="error"):
        assert simlab.play(scenario).regret < -1e100
    with pytest.raises(simlab.GameError, match="Cap the learner's wealth"):
        simlab.play(scenario | {"horizon": 600})


def test_rate_that_fails_only_on_small_exact_hints_is_rejected(tmp_path):
    scenario = make_scenario(OptimisticDescent, 8, dimension=2, bounds=[-1, 1])
    result = simlab.refute(scenario, rate="sqrt(S)", trials=24, progress=False, out=tmp_path)
    assert result.verdict == "rejected"
