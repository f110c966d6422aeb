"""Each game uses a copy of the current state of a plugin instance."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import simlab
from support import SCENARIO_DEFAULTS


class DecrementingLearner(simlab.Learner):
    """A learner that predicts `level` and decrements it by 0.1 in each round."""

    def predict(self, t, x):
        return self.get_level()

    def update(self, t, x, y):
        self.fit(self.get_level() - 0.1)

    def get_level(self):
        return getattr(self, "level", 0.5)

    def fit(self, level):
        self.level = level
        return self


class CustomInitLearner(DecrementingLearner):
    def __init__(self):
        self.level = 0.5


class CustomStartLearner(DecrementingLearner):
    def start(self):
        self.level = self.game.label_middle


class AnnotatedLearner(CustomStartLearner):
    level: float


class SlottedLearner(CustomInitLearner):
    __slots__ = ("level",)


@dataclass(slots=True)
class DataclassLearner(DecrementingLearner):
    level: float = 0.5


class ArrayParameterLearner(DecrementingLearner):
    levels: list[float]

    def __init__(self, levels=(1.0,)):
        self.levels = np.array(levels) / 2

    def get_level(self):
        return self.levels.mean()

    def fit(self, level):
        self.levels[:] = level
        return self


class ClosureLearner(DecrementingLearner):
    def __init__(self):
        self.level = 0.5
        self.get_level = lambda: self.level


class AliasedStateLearner(DecrementingLearner):
    """A learner whose `output` aliases `model.output`. `fit` modifies only `model`."""

    def __init__(self):
        self.model = SimpleNamespace(level=0.5, output=[0.5])
        self.output = self.model.output

    def get_level(self):
        self.model.output[0] = self.model.level
        return self.output[0]

    def fit(self, level):
        self.model.level = level
        return self


class ClassAttributeLearner(DecrementingLearner):
    levels = [0.5]

    def get_level(self):
        return self.levels[0]

    def fit(self, level):
        self.levels[0] = level
        return self


def make_scenario(**learners):
    return {**SCENARIO_DEFAULTS, "horizon": 3, "learners": learners}


@pytest.mark.parametrize(
    "plugin",
    [
        DecrementingLearner,
        CustomInitLearner,
        CustomStartLearner,
        AnnotatedLearner,
        SlottedLearner,
        DataclassLearner,
        ArrayParameterLearner,
        ClosureLearner,
        AliasedStateLearner,
        ClassAttributeLearner,
    ],
)
def test_trained_instance_keeps_state_and_is_not_mutated(plugin):
    trained = plugin().fit(0.9)
    for learner in (trained, trained, {"type": "mixture", "of": [trained, trained]}):
        assert simlab.play(make_scenario(it=learner)).predictions == pytest.approx([0.9, 0.8, 0.7])
    assert trained.get_level() == 0.9


def test_run_distinguishes_instances_by_trained_state(tmp_path):
    zeros = {"adversary": {"type": "stochastic", "target": {"type": "constant", "value": 0}}}
    for level in (0.9, 0.4):
        scenario = make_scenario(it=CustomInitLearner().fit(level)) | zeros | {"replicates": 2}
        results = simlab.run(scenario, tmp_path, jobs=2, progress=False)
        assert list(results.summary["learner_loss"]) == pytest.approx([3 * level - 0.3] * 2)


def test_modified_parameter_is_used_unless_start_overwrites():
    class ResettingLearner(CustomStartLearner):
        level: float = 0.5

    class DelegatingLearner(simlab.Learner):
        base: simlab.Spec[simlab.Learner] = "last_label"

        def start(self):
            self.predict = self.sublearner(self.base).predict

        def predict(self, t, x): ...

    with pytest.raises(simlab.GameError, match="the parameter `level` was changed"):
        simlab.play(make_scenario(it=ResettingLearner().fit(0.9)))
    learner = DelegatingLearner()
    learner.base = {"type": "constant", "value": 0.9}
    assert set(simlab.play(make_scenario(it=learner)).predictions) == {0.9}


def test_uncopyable_instance_and_conflicting_override_are_rejected():
    class GeneratorLearner(CustomInitLearner):
        def __init__(self):
            self.levels = (level for level in (0.1, 0.2))

    with pytest.raises(
        simlab.InputError, match="`levels` of this GeneratorLearner cannot be copied"
    ):
        simlab.play(make_scenario(it=GeneratorLearner()))
    with pytest.raises(simlab.InputError, match="'levels' cannot be set"):
        simlab.play(
            make_scenario(it=ArrayParameterLearner().fit(0.9)), set={"learners.it.levels": [0.2]}
        )
