"""A user's compiled class returns the same values and raises the same exceptions as in Python."""

import copy
import inspect
import math
import pickle
import sys
import textwrap
from collections import namedtuple

import numpy as np
import pytest

import simlab
from simlab.compiler.native import CompilationContext, is_jit_enabled
from simlab.learners.mixtures.mixture import Mixture
from simlab.learners.trees.rank_tree import RankTree
from support import SCENARIO_DEFAULTS, play_game

GAUSSIAN_NOISE = {"type": "gaussian", "std": 0.1}
FAULTY_PREDICTOR = {"type": "faulty", "error_rate": 0.2}
STEP = 0.1


def play_and_compare(learner, **settings):
    """Return the compiled game, after asserting that it equals the interpreted game."""
    game = play_game(learner, **settings)
    with CompilationContext(plugins=False):
        interpreted = play_game(learner, **settings)
    assert not is_jit_enabled(interpreted.learner)
    for name in ("examples", "predictions", "labels"):
        assert np.allclose(getattr(game, name), getattr(interpreted, name), rtol=0, atol=1e-12)
    return game


def assert_compiled(game):
    assert is_jit_enabled(game.learner)
    assert not game.search_notes


@simlab.compiled
class SmoothingLearner(simlab.Learner):
    rate: float = 0.1

    def start(self):
        self.level = self.game.label_middle

    def predict(self, t, x):
        return self.level

    def update(self, t, x, y):
        self.level += self.rate * (y - self.level)


@simlab.compiled
class AdaptiveAdversary(simlab.Adversary):
    def start(self):
        self.last_value = 0.5

    def choose_example(self, t):
        step = self.rng.choice((-1, 1)) * self.rng.integers(5) / self.rng.choice(np.arange(8, 12))
        return self.game.clip(self.last_value + self.rng.normal(step, 0.3))

    def choose_label(self, t, x, prediction):
        return self.game.loss(prediction, 1) >= self.game.loss.value(prediction, 0)

    def observe(self, t, x, y):
        self.last_value = (x + y) / 2


def test_compiled_learner_matches_recurrence_and_exposes_attributes():
    game, level = (
        play_and_compare({"type": SmoothingLearner, "rate": 0.3}, noise=GAUSSIAN_NOISE),
        0.5,
    )
    for prediction, y in zip(game.predictions, game.labels, strict=True):
        assert prediction == level
        level += 0.3 * (y - level)
    assert game.learner.level == level
    assert type(game.learner) is SmoothingLearner
    assert_compiled(game)


@pytest.mark.parametrize("timing", [{}, {"label_delay": {"type": "geometric", "mean": 3}}])
def test_compiled_learner_and_adversary_match_python_random_draws(timing):
    assert_compiled(
        play_and_compare(
            SmoothingLearner, adversary=AdaptiveAdversary, noise=GAUSSIAN_NOISE, timing=timing
        )
    )


def test_compiled_learner_supports_pickle_copy_and_assignment():
    learner = play_game(SmoothingLearner, noise=GAUSSIAN_NOISE).learner
    level, copies = learner.level, [pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner)]
    for clone in copies:
        clone.update(100, 0.5, 1.0)
        assert clone.predict(101, 0.5) == level + 0.1 * (1 - level)
    assert learner.predict(t=100, x=0.5) == level
    learner.level, learner.rate = 0, 1
    learner.update(100, 0.5, 0.25)
    assert learner.level == 0.25


def test_attribute_types_are_promoted_without_truncation():
    @simlab.compiled
    class MixedTypeLearner(simlab.Learner):
        count = 0

        def start(self):
            self.total, self.last, self.flag, self.pair = 0, None, False, (0, 1)
            self.weights, self.last_x = np.zeros(2), np.zeros(2)

        def predict(self, t, x):
            if self.last is None:
                return 0.5
            return self.game.clip((self.total / self.count + self.last + self.weights @ x) / 3)

        def update(self, t, x, y):
            self.total += y
            self.count += 1
            self.last, self.flag, self.pair, self.last_x = y, self.flag + 1, (y, y), x
            self.weights = self.weights + 0.01 * y * x
            self.record_round(t, total=self.total, weights=self.weights)

    game = play_and_compare(
        MixedTypeLearner,
        adversary={"type": "stochastic", "dimension": 2},
        noise=GAUSSIAN_NOISE,
        function_class="linear",
        label_range=[0, 1],
        loss="squared",
    )
    learner = game.learner
    assert learner.total == pytest.approx(game.labels.sum())
    assert (learner.count, learner.flag, MixedTypeLearner.count) == (100, 100, 0)
    assert learner.pair == (game.labels[-1],) * 2
    assert np.array_equal(learner.last_x, game.examples[-1])
    assert np.allclose(learner.recorded_by_round()["total"], game.labels.cumsum())
    assert np.allclose(learner.recorded_by_round()["weights"][-1], learner.weights)
    assert_compiled(game)


@pytest.mark.parametrize(
    "formula",
    [
        lambda t: 2**-t,
        lambda t: 3**t % 7 / 7,
        lambda t: (t * 6364136223846793005 + 1) % 1000 / 1000,
        lambda t: (1 << t) % 5 / 5,
        lambda t: int(10.0**t) % 3 / 3,
    ],
)
def test_integer_overflow_and_negative_power_fall_back_to_python(formula):
    @simlab.compiled
    class ArithmeticLearner(simlab.Learner):
        def predict(self, t, x):
            return formula(t)

    game = play_game(ArithmeticLearner)
    assert game.predictions.tolist() == [formula(t) for t in range(100)]
    assert "played uncompiled" in game.search_notes[0]


@pytest.mark.parametrize(
    ("formula", "error"),
    [
        (lambda t: np.zeros(7)[t], "IndexError"),
        (lambda t: 0 / (7 - t), "ZeroDivisionError"),
        (lambda t: 1 / (1 + math.exp(110 * t)), "OverflowError"),
        (lambda t: 0.0 if math.log(7 - t) > 0 else 1.0, "ValueError"),
    ],
)
def test_runtime_error_reports_python_exception_and_line(formula, error):
    @simlab.compiled
    class RaisingLearner(simlab.Learner):
        def predict(self, t, x):
            return formula(t)

    with pytest.raises(simlab.GameError) as error_info:
        play_game({"type": "mixture", "of": ["constant", RaisingLearner]})
    assert f"learner RaisingLearner failed in round 8 (t = 7): {error}" in str(error_info.value)
    assert f"{__file__}, line {formula.__code__.co_firstlineno}" in str(error_info.value)


class LabelListLearner(simlab.Learner):
    def start(self):
        self.labels = []

    def predict(self, t, x):
        return 0.5


def test_uncompiled_method_can_use_python_objects():
    @simlab.compiled
    class Median(LabelListLearner):
        def predict(self, t, x):
            return self.compute_median() if t else 0.5

        def update(self, t, x, y):
            self.append_value(y)

        @simlab.uncompiled
        def append_value(self, y):
            self.labels.append(y)

        @simlab.uncompiled
        def compute_median(self) -> float:
            return np.median(self.labels)

    game = play_and_compare(Median, noise=GAUSSIAN_NOISE)
    assert game.predictions[-1] == np.median(game.labels[:-1])
    assert_compiled(game)


def test_changed_global_triggers_recompilation(monkeypatch):
    @simlab.compiled
    class GlobalReader(simlab.Learner):
        def predict(self, t, x):
            return STEP

    assert play_game(GlobalReader).predictions[0] == 0.1
    monkeypatch.setitem(globals(), "STEP", 0.7)
    assert play_game(GlobalReader).predictions[0] == 0.7


def test_override_applies_with_and_without_compilation():
    class InterpretedMixture(Mixture):
        def collect_advice(self, t, x):
            advice, means = super().collect_advice(t, x)
            return advice * 0, means

    @simlab.compiled
    class CompiledMixture(Mixture):
        def collect_advice(self, t, x):
            advice, means = Mixture.collect_advice(self, t, x)
            return advice * 0, means

    for plugin in (InterpretedMixture, CompiledMixture):
        game = play_game({"type": plugin, "of": ["rank_tree", "dyadic_tree"]})
        assert not game.predictions.any()
        assert is_jit_enabled(game.learner) == (plugin is CompiledMixture)


def test_compiled_subclass_calls_parent_through_super():
    @simlab.compiled
    class HalvingLearner(SmoothingLearner):
        def predict(self, t, x):
            return super().predict(t, x) / 2

    game = play_and_compare(HalvingLearner)
    assert np.array_equal(game.predictions, play_game(SmoothingLearner).predictions / 2)
    assert_compiled(game)


def test_empty_subclass_uses_compiled_parent_code():
    class EmptySubclass(RankTree):
        pass

    settings = {"predictor": FAULTY_PREDICTOR, "adversary": "nested"}
    actual, expected = (
        play_game({"type": "restart", "base": b}, **settings) for b in (EmptySubclass, "rank_tree")
    )
    assert np.array_equal(actual.predictions, expected.predictions)
    assert actual.bound == expected.bound
    assert is_jit_enabled(actual.learner.active_learner)
    assert actual.learner.replacement_round == 0  # reset at each mistake, never reconstructed


@pytest.mark.parametrize("decorate", [simlab.compiled, lambda plugin: plugin])
def test_user_defined_absolute_loss_matches_builtin(decorate):
    @decorate
    class Distance(simlab.Loss):
        convex = True

        def value(self, prediction, label):
            return prediction - label if prediction > label else label - prediction

        def slope(self, prediction, label):
            return (prediction > label) - (prediction < label)

    settings = {
        "predictor": FAULTY_PREDICTOR,
        "noise": GAUSSIAN_NOISE,
        "function_class": "thresholds",
    }
    actual, expected = (
        play_game("robust", loss=Distance, **settings),
        play_game("robust", **settings),
    )
    assert np.array_equal(actual.predictions, expected.predictions)
    assert np.array_equal(
        actual.game.loss.value(actual.predictions, actual.labels),
        abs(actual.predictions - actual.labels),
    )
    assert_compiled(actual)


@simlab.compiled
class RandomizedLearner(simlab.Learner):
    def predict(self, t, x):
        return simlab.Draw(self.rng.random() < 0.25, 0.25) if t % 2 else 0.5


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_adversary_observes_only_mean_of_randomized_prediction(is_wrapped):
    @simlab.compiled
    class WrapperLearner(simlab.Learner):
        of: simlab.Spec[simlab.Learner] = simlab.key(RandomizedLearner)

        def start(self):
            self.inner = self.sublearner(self.of)

        def predict(self, t, x):
            return self.inner.predict(t, x)

    game = play_and_compare(
        WrapperLearner if is_wrapped else RandomizedLearner, adversary=AdaptiveAdversary
    )
    assert game.means.tolist() == [0.5, 0.25] * 50
    assert set(game.predictions[1::2]) == {0, 1}
    assert game.labels.all()


@pytest.mark.parametrize(
    "settings",
    [
        {"predictor": FAULTY_PREDICTOR, "timing": {"forecast_delay": 2}},
        {"predictor": "last_value", "adversary": AdaptiveAdversary},
    ],
)
def test_compiled_learner_reads_forecast_and_receives_callback(settings):
    @simlab.compiled
    class LookaheadLearner(simlab.ForecastLearner):
        def start(self):
            self.shift = 0

        def on_forecast(self, t):
            self.shift = float(self.game.forecast[:].mean())

        def predict(self, t, x):
            forecast = self.game.forecast
            return (forecast[min(t + 1, len(forecast) - 1)] + forecast[0] + self.shift) / 3

    assert_compiled(play_and_compare(LookaheadLearner, **settings))


def test_start_epoch_reset_matches_new_base_learner():
    @simlab.compiled
    class LastExampleLearner(simlab.TransductiveLearner):
        def start(self):
            self.update_count = 0

        def predict(self, t, x):
            return (self.sequence[-1] + self.update_count / len(self.sequence)) / 2

        def update(self, t, x, y):
            self.update_count += 1

    @simlab.compiled
    class ResettingLearner(LastExampleLearner):
        def start_epoch(self, first, horizon):
            self.update_count = 0
            return True

    games = [
        play_game({"type": "pieces", "base": b}, predictor=FAULTY_PREDICTOR)
        for b in (LastExampleLearner, ResettingLearner)
    ]
    assert np.array_equal(games[0].predictions, games[1].predictions)
    assert games[0].restarts == games[1].restarts
    assert [game.learner.replacement_round for game in games] == [90, 0]


def test_compiled_learner_receives_exact_examples_unrounded():
    @simlab.compiled
    class ComparisonLearner(simlab.Learner):
        def start(self):
            self.last = 0.0

        def predict(self, t, x):
            is_higher, self.last = x > self.last, x
            return is_higher

    game = play_game({"type": "mixture", "of": [ComparisonLearner]}, adversary="nested")
    assert game.predictions[1:].tolist() == (game.examples[1:] > game.examples[:-1]).tolist()
    assert game.predictions[60:].any()


def test_active_tracer_runs_methods_as_python():
    call_names = []

    def record_call(frame, event, argument):
        call_names.append(frame.f_code.co_qualname)

    previous_tracer = sys.gettrace()
    sys.settrace(record_call)
    try:
        traced_game = play_game(SmoothingLearner, horizon=5)
    finally:
        sys.settrace(previous_tracer)
    assert call_names.count("SmoothingLearner.update") == 5
    assert np.array_equal(
        traced_game.predictions, play_game(SmoothingLearner, horizon=5).predictions
    )


def test_compiled_learner_supports_workers_store_and_live_use(write, tmp_path):
    @simlab.compiled
    class LocalLearner(SmoothingLearner):
        def predict(self, t, x):
            return self.level / 2

    source = "import simlab\n\n" + textwrap.dedent(inspect.getsource(SmoothingLearner))
    learners = {"file": f"{write('smoother.py', source)}:SmoothingLearner", "local": LocalLearner}
    scenario = {"horizon": 50, **SCENARIO_DEFAULTS, "learners": learners}
    expected = [simlab.play(scenario, name).learner_loss for name in learners]
    for _ in range(2):
        results = simlab.run(scenario, tmp_path / "out", jobs=1, progress=False)
        assert results.summary["learner_loss"].to_list() == pytest.approx(expected)
    live_learner = simlab.learner(SmoothingLearner, label_range=[0, 1])
    live_learner.update(0.3, 1.0)
    assert pickle.loads(pickle.dumps(live_learner)).predict(0.3) == 0.55


def test_numeric_attribute_can_be_reset_to_none():
    @simlab.compiled
    class OptionalLevelLearner(SmoothingLearner):
        def predict(self, t, x):
            return 0.25 if self.level is None else self.level

        def update(self, t, x, y):
            self.level = None if t % 2 else y

    game = play_and_compare(OptionalLevelLearner)
    assert set(game.predictions[2::2]) == {0.25}
    assert_compiled(game)


def test_python_and_compiled_methods_share_state():
    @simlab.compiled
    class Window:
        def __init__(self):
            self.count = 0

        def __len__(self):
            return self.count

        def add(self):
            self.count += 1

    @simlab.compiled
    class SharedStateLearner(simlab.Learner):
        def start(self):
            self.sums, self.history, self.is_fitted, self.window = np.zeros(4), [], False, Window()

        def predict(self, t, x):
            return float(self.is_fitted) / 2 + (self.sums[-1] % 1 / 2 if self.window else 0.25)

        def update(self, t, x, y):
            self.sums[0] = y
            self.sums[1:] += self.sums[:-1]
            self.window.add()
            self.append_value(self.sums * 2)

        @simlab.uncompiled
        def append_value(self, sums):
            self.history.append(sums)
            self.is_fitted = len(self.history) > 5

    game = play_and_compare(SharedStateLearner)
    assert [sums[0] for sums in game.learner.history] == (2 * game.labels).tolist()
    assert_compiled(game)


def test_type_promotion_of_helper_preserves_owner_reference():
    @simlab.compiled
    class Accumulator:
        def __init__(self):
            self.total = 0

        def add(self, y):
            self.total += y

    @simlab.compiled
    class Mean(simlab.Learner):
        def start(self):
            self.labels = Accumulator()

        def predict(self, t, x):
            return self.labels.total / (t + 1)

        @simlab.uncompiled
        def update(self, t, x, y):
            self.labels.add(y)

    for _ in range(2):
        game = play_game(Mean)
        assert game.predictions[-1] == pytest.approx(game.labels[:-1].sum() / 100)


def test_named_tuples_with_different_field_order_are_distinct():
    @simlab.compiled
    class ReaderLearner(simlab.Learner):
        names: str = "level other"

        def start(self):
            self.settings = namedtuple("Settings", self.names)(level=0.25, other=0.75)

        def predict(self, t, x):
            return self.settings.level

    for names in ("level other", "other level"):
        assert play_game({"type": ReaderLearner, "names": names}).predictions[0] == 0.25


def test_instance_can_be_trained_before_game_starts():
    @simlab.compiled
    class TrainedLearner(simlab.Learner):
        def __init__(self):
            self.level = 0.0

        def predict(self, t, x):
            return self.level

        def update(self, t, x, y):
            self.level += (y - self.level) / 2

    model = TrainedLearner()
    model.update(0, 0.5, 1.0)
    assert play_game(model).predictions[0] == 0.5


@pytest.mark.parametrize("is_wrapper_updated", [False, True])
def test_method_redefined_in_place_runs_new_code(is_wrapper_updated):
    @simlab.compiled
    class OldLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.25

    @simlab.compiled
    class NewLearner(simlab.Learner):
        def predict(self, t, x):
            return 0.75

    scenario = {
        "horizon": 3,
        "function_class": {"type": "finite", "members": ["step"]},
        "adversary": {"type": "stochastic", "target": "step"},
        "learners": {"old": OldLearner},
    }
    assert set(simlab.play(scenario).predictions) == {0.25}
    if is_wrapper_updated:  # as IPython's autoreload does
        OldLearner.predict.__code__, OldLearner.predict.__dict__ = (
            NewLearner.predict.__code__,
            NewLearner.predict.__dict__,
        )
    else:
        OldLearner.predict.__wrapped__.__code__ = NewLearner.predict.__wrapped__.__code__
    game = simlab.play(scenario)
    assert {*game.predictions, game.learner.predict(0, 0.5)} == {0.75}
