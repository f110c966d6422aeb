"""Plugins that use common Python idioms produce the expected results."""

import math
import random
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, Protocol

import numpy as np
import pytest
from pydantic import ValidationError

import simlab
from simlab.classes.monotone import Monotone
from simlab.learners.baselines.constant import Constant
from simlab.learners.baselines.last_label import LastLabel
from simlab.runs.game import runner
from support import make_record, make_setup, play_game


class LevelLearner(simlab.Learner):
    level: float = 0.1

    def predict(self, t, x):
        return self.level


@dataclass
class DataclassLearner(LevelLearner):
    level: float = 0.1
    history: list = field(default_factory=list)
    _private_history: list = field(default_factory=list)

    def update(self, t, x, y):
        self.history.append(y)
        self._private_history.append(y)


class CustomInitLearner(LevelLearner):
    def __init__(self, level=0.1):
        self.level = level


class SuperInitLearner(LevelLearner):
    def __init__(self, level=0.1):
        super().__init__(level=level)


@pytest.mark.parametrize(
    "plugin", [LevelLearner, DataclassLearner, CustomInitLearner, SuperInitLearner]
)
def test_parameter_is_applied_from_spec_constructor_or_assignment(plugin):
    modified = plugin()
    modified.level = 0.7
    for learner in ({"type": plugin, "level": 0.7}, plugin(level=0.7), modified):
        assert set(play_game(learner).predictions) == {0.7}
    assert set(play_game(plugin).predictions) == {0.1}


def test_init_transforms_argument_once():
    class HalvingLearner(LevelLearner):
        def __init__(self, level):
            self.level = level / 2

    assert set(play_game(HalvingLearner(0.5)).predictions) == {0.25}


def test_init_that_fixes_one_parameter_accepts_others():
    class FixedLevelLearner(LevelLearner):
        shift: float = 0

        def __init__(self):
            super().__init__(level=0.25)

        def predict(self, t, x):
            return self.level + self.shift

    assert set(play_game({"type": FixedLevelLearner, "shift": 0.5}).predictions) == {0.75}


def test_unannotated_init_argument_is_rejected():
    class UnannotatedLearner(Constant):
        def __init__(self, rate=0.1):
            self.rate = rate

    for learner in (UnannotatedLearner(0.7), {"type": UnannotatedLearner, "rate": 0.7}):
        with pytest.raises(ValidationError, match="Annotate the attribute"):
            play_game(learner)


def test_annotation_is_state_if_start_sets_and_parameter_if_start_reads():
    class TypedLearner(simlab.Learner):
        levels: list[float]
        total: float

        def start(self):
            self.levels = np.array(self.levels)
            self.total = self.levels.sum()

        def predict(self, t, x):
            return self.total

    assert set(play_game({"type": TypedLearner, "levels": [0.25, 0.5]}).predictions) == {0.75}
    with pytest.raises(simlab.GameError, match="Set the parameter `levels`"):
        play_game(TypedLearner)


def test_unassigned_annotation_is_required_parameter():
    class NoDefaultLearner(LevelLearner):
        shift: float

    with pytest.raises(ValidationError, match="shift"):
        play_game(NoDefaultLearner)


def test_state_annotation_allows_non_parameter_type():
    class SizedProtocol(Protocol):
        def size(self): ...

    class ModelLearner(LevelLearner):
        model: SizedProtocol

        def start(self):
            self.model = None

    assert set(play_game(ModelLearner).predictions) == {0.1}


@pytest.mark.parametrize(
    "parameters", [{"pair": [0, True]}, {"rows": [[np.True_]]}, {"count": False}]
)
def test_boolean_is_rejected_as_number_at_any_depth(parameters):
    class NumericLearner(LevelLearner):
        pair: tuple[float, float] = (0, 1)
        rows: list[list[float]] | None = None
        count: Annotated[int, "any"] | None = None
        either: bool | float = 0

    assert play_game({"type": NumericLearner, "either": True}).learner.either is True
    with pytest.raises(ValidationError, match="is not a number"):
        play_game({"type": NumericLearner, **parameters})


@pytest.mark.parametrize("name", ["kind", "start", "bound"])
def test_parameter_shadowing_base_attribute_is_rejected(name):
    plugin = type(
        "ShadowingLearner", (LevelLearner,), {"__annotations__": {name: float}, name: 0.5}
    )
    with pytest.raises(ValidationError, match=f"cannot have a parameter `{name}`"):
        play_game(plugin)


def test_class_attributes_and_default_arguments_are_isolated_per_game():
    class StatefulLearner(simlab.Learner):
        model = SimpleNamespace(count=0)
        pair = ([], [])
        generator = random.Random(1)

        def __init__(self, history=[]):  # noqa: B006
            self.history = history

        def predict(self, t, x):
            self.model.count += 1
            self.pair[0].append(x)
            self.history.append(x)
            return self.generator.random() / (
                self.model.count + len(self.pair[0]) + len(self.history)
            )

    setup, first = make_setup(StatefulLearner), random.Random(1).random() / 3
    assert [runner.run_game(setup, "learner").predictions[0] for _ in range(2)] == [first, first]


def test_uncopyable_class_attribute_is_rejected():
    class GeneratorLearner(LevelLearner):
        levels = (step / 1000 for step in range(1000))

    with pytest.raises(simlab.InputError, match="`levels` cannot be copied"):
        play_game(GeneratorLearner)


def test_single_element_array_is_accepted_as_scalar():
    class FittedLearner(simlab.TransductiveLearner):
        def predict(self, t, x):
            return np.array([x])

    class Column(simlab.Adversary):
        def commit_examples(self):
            return self.rng.random((self.game.horizon, 1))

        def commit_labels(self, examples):
            return examples[:, None]

    for learner in (FittedLearner, {"type": "restart", "base": FittedLearner}):
        game = play_game(learner, adversary=Column, predictor="perfect")
        assert game.predictions.tolist() == game.labels.tolist() == game.examples.tolist()


@pytest.mark.parametrize(
    "value",
    [
        lambda p, y: p - y if p > y else y - p,
        lambda p, y: math.fabs(p - y),
        lambda p, y: np.linalg.norm(p - y),
    ],
)
def test_scalar_only_loss_matches_builtin(value):
    class Scalar(simlab.Loss):
        def value(self, prediction, label):
            return value(prediction, label)

        def slope(self, prediction, label):
            return np.sign(prediction - label)

    actual, expected = (
        make_record(loss=loss, function_class="thresholds") for loss in (Scalar, "absolute")
    )
    assert actual.learner_loss + actual.best_loss == pytest.approx(
        expected.learner_loss + expected.best_loss
    )


def test_overridden_best_determines_best_loss():
    class MonotoneSubclass(Monotone):
        def best(self, examples, labels, loss):
            return min(Monotone.best(self, sign * examples, labels, loss) for sign in (1, -1))

    class DecreasingFunction(simlab.Function):
        def __call__(self, examples):
            return 1 - examples

    adversary = {"type": "stochastic", "target": DecreasingFunction}
    assert make_record(function_class=MonotoneSubclass, adversary=adversary).best_loss == [0]


def test_best_returning_plain_tuple_is_rejected():
    class Constants(simlab.FunctionClass):
        def best(self, examples, labels, loss):
            return loss(np.median(labels), labels).sum(), np.median(labels)

    with pytest.raises(simlab.GameError, match=r"simlab\.Best"):
        make_record(function_class=Constants)


def test_initialization_errors_include_hint():
    class NoSuperLearner(LastLabel):
        def start(self):
            self.count = 0

    class EarlyGameAdversary(simlab.Adversary):
        def __init__(self):
            self.rounds = self.game.horizon

    with pytest.raises(simlab.GameError, match=r"calls super\(\)\.start\(\)"):
        play_game(NoSuperLearner)
    with pytest.raises(simlab.InputError, match=r"Read self\.game in start\(\)"):
        play_game(adversary=EarlyGameAdversary)


def test_plugin_import_output_goes_to_stderr(command, write):
    write("loud.py", "from simlab.learners.baselines.constant import Constant\nprint('loading')")
    game = "{horizon: 2, function_class: thresholds, adversary: stochastic, learners: {x: %s}}"
    write("game.yaml", game % "loud.py:Constant")
    status, output, errors = command("run", "game.yaml", "--learner", "x")
    assert (status, "loading" in output, "loading" in errors) == (0, False, True)


@pytest.mark.parametrize("learner", ["rank_tree", "dyadic_tree"])
def test_tree_learner_beats_constant_under_capped_loss(learner):
    class CappedLoss(simlab.Loss):
        def value(self, prediction, label):
            return min(abs(prediction - label), 0.75)

        def slope(self, prediction, label):
            return np.sign(prediction - label) * (abs(prediction - label) < 0.75)

    game = {"loss": CappedLoss, "function_class": "thresholds", "adversary": "stochastic"}
    assert make_record(learner, **game).regret < make_record("constant", **game).regret
