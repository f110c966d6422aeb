"""The exhaustive search, against plain enumeration and backward induction."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from search.conjectures import Hedge, SampledHedge, Smoother

import simlab
from simlab.plugins.searching import fixed_stream
from simlab.search import exhaustive
from support import make_record, play_game

TWO_CONSTANTS = {"type": "finite", "members": [0, 1]}
VARIATION = {"type": "bounded_variation", "variation": 1}


@simlab.compiled
class ReassigningHedge(simlab.Learner):
    def start(self):
        self.weights, self.rate = np.ones(2), math.sqrt(8 * math.log(2) / self.game.horizon)

    def predict(self, t, x):
        return self.weights[1] / self.weights.sum()

    def update(self, t, x, y):
        self.weights = self.weights * np.exp(-self.rate * np.abs(np.arange(2) - y))


@simlab.compiled
class AliasingLearner(simlab.Learner):
    """After an update, two attributes refer to one array."""

    def start(self):
        self.new, self.old = np.full(1, 0.2), np.full(1, 0.7)

    def predict(self, t, x):
        return self.old[0]

    def update(self, t, x, y):
        self.old = self.new
        if y > 0.5:
            self.new = self.new / 2 + 0.4


class NearestLabel(simlab.Learner):
    def start(self):
        self.history = [(0.0, 0.3)]

    def predict(self, t, x):
        return min(reversed(self.history), key=lambda pair: abs(pair[0] - x))[1]

    def update(self, t, x, y):
        self.history.append((x, (y + self.predict(t, x)) / 2))


class ForecastListener(simlab.ForecastLearner):
    def start(self):
        self.level = 0.5

    def on_forecast(self, t):
        self.level = (self.level + self.game.forecast[self.game.horizon - 1]) / 2

    def predict(self, t, x):
        return self.level

    def update(self, t, x, y):
        self.level = (2 * self.level + y) / 3


class ClosureLearner(simlab.Learner):
    def start(self):
        labels = [0.5]
        self.append, self.get_last = lambda y: labels.append(y), lambda: labels[-1]

    def predict(self, t, x):
        return self.get_last()

    def update(self, t, x, y):
        self.append(y)


class GlobalStateLearner(simlab.Learner):
    _labels = ()

    def start(self):
        GlobalStateLearner._labels = (0.25,)

    def predict(self, t, x):
        return sum(GlobalStateLearner._labels) / len(GlobalStateLearner._labels)

    def update(self, t, x, y):
        GlobalStateLearner._labels += (y,)


class OrderedClass(simlab.FunctionClass):
    """Its best loss depends on the order of rounds, which it does not declare."""

    def best(self, examples, labels, loss):
        return float(np.abs(np.diff(labels)).sum() + labels[0]) / 2


def find_exact_regret(learner, grid=None, **keys):
    adversary = {"type": "worst_case", "exhaustive": True} | (grid or {})
    return make_record(learner, adversary=adversary, **keys).regret


def enumerate_regrets(learner, example_options, labels, **keys):
    streams = product(product(*example_options), product(labels, repeat=keys["horizon"]))
    adversaries = (fixed_stream(np.array(x), np.array(y, float)) for x, y in streams)
    return [make_record(learner, adversary=adversary, **keys).regret for adversary in adversaries]


@pytest.mark.parametrize(
    ("learner", "keys"),
    [
        (Smoother, {"function_class": VARIATION}),
        (Smoother, {"function_class": VARIATION, "timing": {"label_delay": 2}}),
        (NearestLabel, {"function_class": "thresholds", "timing": {"label_delay": 1}}),
        (Hedge, {"function_class": OrderedClass}),
        (AliasingLearner, {"function_class": TWO_CONSTANTS}),
        ("hedge", {"function_class": TWO_CONSTANTS, "loss": "squared"}),
        ("hedge", {"function_class": {"type": "switching", "of": TWO_CONSTANTS, "switches": 1}}),
        ("rank_tree", {"function_class": VARIATION}),
        (Smoother, {"function_class": {"type": "path_length", "max_length": 1}}),
    ],
)
def test_regret_at_several_examples_equals_enumeration(learner, keys):
    points = np.random.default_rng(0).random(2).tolist()
    regrets = enumerate_regrets(learner, [points] * 4, (0, 1), horizon=4, **keys)
    actual = find_exact_regret(learner, {"example_points": points}, horizon=4, **keys)
    assert actual == pytest.approx(max(regrets), abs=1e-12)
    assert np.mean(regrets) < actual


def test_regret_with_interior_labels_equals_enumeration():
    keys, levels = {"horizon": 5, "function_class": VARIATION, "loss": "squared"}, [0, 0.4, 0.9]
    expected = max(enumerate_regrets(Smoother, [[0.5]] * 5, levels, **keys))
    assert find_exact_regret(Smoother, {"label_levels": levels}, **keys) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("learner", "forecast_delay"), [("forecast_tree", 0), ("restart", 0), (ForecastListener, 1)]
)
def test_regret_over_predictor_errors_equals_enumeration(learner, forecast_delay):
    keys = {"horizon": 5, "function_class": VARIATION, "timing": {"forecast_delay": forecast_delay}}
    worst = {"type": "faulty", "mistakes": 2, "pattern": "worst"}
    adversary = {"type": "worst_case", "exhaustive": True, "examples": "uniform"}
    examples = play_game(learner, adversary=adversary, predictor=worst, **keys).examples
    regrets = []
    for rounds in combinations(range(1, 5), 2):
        predictor = {"type": "faulty", "wrong": {t + 1: float(examples[t] <= 0.5) for t in rounds}}
        options = examples[:, None]
        regrets.append(
            max(enumerate_regrets(learner, options, (0, 1), predictor=predictor, **keys))
        )
    actual = make_record(learner, adversary=adversary, predictor=worst, **keys).regret
    assert actual == pytest.approx(max(regrets), abs=1e-12)
    assert min(regrets) < actual


@pytest.mark.parametrize("learner", ["hedge", Hedge, ReassigningHedge])
def test_regret_of_hedge_equals_backward_induction(learner):
    horizon = 256
    margins = np.arange(-horizon, horizon + 1)
    predictions = 1 / (1 + np.exp(-math.sqrt(8 * math.log(2) / horizon) * margins))
    values = (abs(margins) - horizon) / 2
    for _ in range(horizon):
        values = np.maximum(1 - predictions + np.roll(values, -1), predictions + np.roll(values, 1))
    actual = find_exact_regret(learner, horizon=horizon, function_class=TWO_CONSTANTS)
    assert actual == pytest.approx(values[horizon], abs=1e-9)


def test_splitting_layers_keeps_the_result(monkeypatch):
    keys = {"horizon": 10, "function_class": TWO_CONSTANTS}
    expected = find_exact_regret(Smoother, **keys)
    monkeypatch.setattr(exhaustive, "_MAX_UNMERGED_NODES", 4)
    assert find_exact_regret(Smoother, **keys) == expected


@pytest.mark.parametrize(
    ("learner", "keys", "message"),
    [
        (Smoother, {"horizon": 60}, "needs more than .* states"),
        ("rank_tree", {"grid": {"example_points": [0, 1]}}, "needs more than .* states"),
        (SampledHedge, {}, "draws no random numbers"),
        (Hedge, {"noise": "bernoulli"}, "no noise"),
        (Hedge, {"timing": {"label_delay": {"type": "geometric", "mean": 2}}}, "random delays"),
        (ClosureLearner, {}, "state can be copied"),
        (GlobalStateLearner, {}, "state can be copied"),
        (Hedge, {"grid": {"label_levels": [0, 2]}}, "within label_range"),
        (Hedge, {"grid": {"example_points": [2]}}, "in `bounds`"),
    ],
)
def test_unsupported_search_raises(learner, keys, message):
    with pytest.raises((simlab.GameError, simlab.InputError), match=message):
        find_exact_regret(learner, **{"horizon": 30} | keys)


def test_learner_failure_on_one_stream_is_reported():
    class DividingLearner(Hedge):
        def predict(self, t, x):
            return 1 / (self.label_margin + 5) / 20

    with pytest.raises(simlab.GameError, match="ZeroDivisionError"):
        find_exact_regret(DividingLearner, horizon=6)
