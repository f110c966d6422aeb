"""Vector predictions and labels in the round loop, and other components under linear loss."""

import math
from itertools import product

import numpy as np
import pytest
from linear_support import play_gradients

import simlab
from simlab.compiler.native import CompilationContext, is_jit_enabled
from simlab.conformance.subject import get_example_parameters
from simlab.loading.registry import get_components

GREEDY = {"type": "vector_greedy", "outputs": 2}
NOISE = {"type": "gaussian", "std": 0.5}


def play_linear(learner, adversary=GREEDY, function_class="ball", **settings):
    scenario = {"horizon": 6, "loss": "linear", "function_class": function_class}
    return simlab.play(scenario | {"adversary": adversary, "learners": {"a": learner}} | settings)


@simlab.compiled
class FixedLearner(simlab.Learner):
    """Predicts `values`, given as text to allow NaN, from round 2 on."""

    takes_vector_labels = True
    values: str

    def start(self):
        self.vector = np.array(self.values.split(), float)
        self.centre = self.game.prediction_set.centre.copy()

    def predict(self, t, x):
        return self.vector if t >= 2 else self.centre


@simlab.compiled
class FixedAdversary(simlab.Adversary):
    """Chooses the label `values`, given as text to allow NaN, from round 2 on."""

    label_shape = (2,)
    values: str

    def start(self):
        self.vector, self.zeros = np.array(self.values.split(), float), np.zeros(2)

    def choose_example(self, t):
        return 0.5

    def choose_label(self, t, x, prediction):
        return self.vector if t >= 2 else self.zeros


INVALID_VECTORS = [
    ("ball", "0.8 0.8", "outside the ball"),
    ("ball", "1e200 0", "outside the ball"),
    ("ball", "nan 0", "not a finite number"),
    ("simplex", "inf 0", "not a finite number"),
    ("simplex", "nan 1", "not a finite number"),
    ("simplex", "1.5 -0.5", "outside"),
    ("ball", "0.1", "shape"),
    ("simplex", "0 0 1", "shape"),
]


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize(
    ("name", "values", "problem"), [*INVALID_VECTORS, ("simplex", "0.4 0.4", "outside the simplex")]
)
def test_invalid_prediction_is_rejected(name, values, problem, is_compiled):
    error = pytest.raises(simlab.GameError, match=rf"\(t = 2\): predict returned .*{problem}")
    with CompilationContext(plugins=is_compiled), error:
        play_linear({"type": FixedLearner, "values": values}, GREEDY, name)


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize("noise", [None, NOISE])
@pytest.mark.parametrize(("name", "values", "problem"), INVALID_VECTORS)
def test_invalid_label_is_rejected(name, values, problem, noise, is_compiled):
    error = pytest.raises(simlab.GameError, match=rf"\(t = 2\): choose_label returned .*{problem}")
    with CompilationContext(plugins=is_compiled), error:
        play_linear("adagrad", {"type": FixedAdversary, "values": values}, name, noise=noise)


@pytest.mark.parametrize("name", ["ball", "simplex"])
@pytest.mark.parametrize(
    "vector", [[0, 1], (0.0, 1.0), np.array([0, 1]), np.float32([0, 1]), np.array([0, 1 + 1e-10])]
)
def test_other_sequence_types_and_rounding_errors_are_accepted(name, vector):
    class SequenceLearner(simlab.Learner):
        takes_vector_labels = True

        def predict(self, t, x):
            return vector

    class SequenceAdversary(simlab.Adversary):
        label_shape = (2,)

        def choose_example(self, t):
            return 0.5

        def choose_label(self, t, x, prediction):
            return vector

    game = play_linear(SequenceLearner, SequenceAdversary, name)
    assert game.predictions == pytest.approx(np.tile([0, 1], (6, 1)), abs=1e-15)
    assert game.labels == pytest.approx(game.predictions, abs=1e-15)


@simlab.compiled
class RandomAdversary(simlab.Adversary):
    label_shape = (3,)

    def start(self):
        self.total = np.zeros(3)

    def choose_example(self, t):
        return 0.5

    def choose_label(self, t, x, prediction):
        direction = prediction - 0.1 * self.total + self.rng.normal(size=3)
        return self.game.label_set.maximize(direction)

    def observe(self, t, x, y):
        self.total += y


@simlab.compiled
class MeanOfTwo(simlab.Learner):
    takes_vector_labels = True
    first: simlab.Spec[simlab.Learner] = simlab.key("adagrad")
    second: simlab.Spec[simlab.Learner] = simlab.key("coin_betting")

    def start(self):
        self.parts = (self.sublearner(self.first), self.sublearner(self.second))

    def predict(self, t, x):
        return (self.parts[0].predict(t, x) + self.parts[1].predict(t, x)) / 2

    def update(self, t, x, y):
        for part in self.parts:
            part.update(t, x, y)


@pytest.mark.parametrize("name", ["ball", "simplex"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"noise": NOISE}, {"timing": {"label_delay": {"type": "geometric", "mean": 3}}}],
)
def test_compiled_mixture_and_adversary_match_python(name, settings):
    game = play_linear(MeanOfTwo, RandomAdversary, name, horizon=30, **settings)
    assert is_jit_enabled(game.learner)
    with CompilationContext(plugins=False):
        expected = play_linear(MeanOfTwo, RandomAdversary, name, horizon=30, **settings)
    assert game.labels == pytest.approx(expected.labels, abs=1e-9)
    assert game.predictions == pytest.approx(expected.predictions, abs=1e-9)
    assert game.learner.game.label_set.contains(game.labels).all()
    assert game.learner_loss == pytest.approx((game.labels * game.predictions).sum())


@pytest.mark.parametrize(
    ("adversary", "outputs"), [("greedy", {}), ("vector_greedy", {"outputs": 1})]
)
@pytest.mark.parametrize("target", [-0.5, 0.5])
def test_push_favours_target(adversary, outputs, target):
    config = {"type": adversary, "labels": "push", "target": {"type": "constant", "value": target}}
    game = play_linear("adagrad", config | outputs)
    assert (game.predictions - target) * game.labels == pytest.approx(
        abs(game.predictions - target)
    )


@pytest.mark.parametrize("name", ["ball", "simplex"])
def test_precomputed_and_replayed_vectors_give_same_game(name, tmp_path):
    adversary = {"type": "precomputed", "base": GREEDY, "reference_learner": "adagrad"}
    settings = {"function_class": name, "label_range": [-1, 1]}
    game = play_linear("adagrad", adversary, noise=NOISE, **settings)
    rows = np.column_stack([game.examples, game.labels])
    np.savetxt(tmp_path / "rounds.csv", rows, delimiter=",", header="x,a,b", comments="")
    replay = {
        "type": "replay",
        "file": tmp_path / "rounds.csv",
        "example": "x",
        "label": ["a", "b"],
    }
    replayed = play_linear("adagrad", replay, **settings)
    assert [replayed.regret, replayed.bound] == pytest.approx([game.regret, game.bound])


@pytest.mark.parametrize("name", get_components("learner"))
def test_built_in_learner_keeps_its_bound_or_rejects_game(name):
    learner = {"type": name, **get_example_parameters(get_components("learner")[name])}
    small_ball, large_ball = ({"type": "ball", "radius": radius} for radius in (0.25, 3))
    for function_class, adversary in [
        (small_ball, "greedy"),
        (large_ball, "greedy"),
        (small_ball, GREEDY),
        ("simplex", GREEDY),
        ({"type": "finite", "members": [-1, 1]}, "greedy"),
    ]:
        try:
            with CompilationContext(plugins=False):
                game = play_linear(
                    learner, adversary, function_class, label_range=[-1, 1], predictor="perfect"
                )
        except simlab.InputError:
            continue
        assert game.regret <= (math.inf if game.bound is None else game.bound)


def test_regression_learner_is_rejected_if_it_can_leave_class():
    with pytest.raises(simlab.InputError, match=r"dyadic_tree: predicts anywhere.*radius 0\.5"):
        play_linear(
            {"type": "mixture", "of": ["adagrad", "dyadic_tree"]},
            "greedy",
            {"type": "ball", "radius": 0.5},
        )


@pytest.mark.parametrize("learner", ["adagrad", "optimistic_descent", "projected_descent"])
def test_interleaved_bound_holds_on_every_sign_stream(learner):
    """The last label never arrives, and the earlier ones may be too small to add to the bound."""
    spec = {"type": "interleaved", "base": learner}
    for *signs, last in product([-1e-6, 1e-6], [-1e-6, 1e-6], [-1e-6, 1], [-1, 1]):
        game = play_gradients(spec, [*signs, last], timing={"label_delay": 1})
        assert game.regret <= game.bound
