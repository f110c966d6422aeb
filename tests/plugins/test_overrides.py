"""A subclass of a function class, loss or metric inherits no bound that its overrides void."""

from typing import ClassVar

import numpy as np
import pytest

import simlab
from simlab.classes.bounded_variation import BoundedVariation, fit_variation
from simlab.classes.finite import Finite
from simlab.classes.linear import Linear
from simlab.classes.listed import FiniteClass
from simlab.classes.thresholds import Thresholds
from simlab.complexity.measurement import compute_measures
from simlab.complexity.random_labels import SamplingBudget
from simlab.losses import Absolute
from simlab.metrics import EpsilonBall, ZeroOneMetric
from tests.support import make_game, make_record, make_setup

BERNOULLI_STREAM = {"adversary": {"type": "stochastic", "target": "constant"}, "noise": "bernoulli"}


class ZeroBestMixin:
    """The class of all functions: on distinct examples with random labels, regret is linear."""

    def best(self, examples, labels, loss):
        return 0.0


class ZeroBestThresholds(ZeroBestMixin, Thresholds):
    pass


class ZeroBestFinite(ZeroBestMixin, Finite):
    pass


class ZeroBestLinear(ZeroBestMixin, Linear):
    pass


@pytest.mark.parametrize(
    ("learner", "function_class"),
    [
        ("rank_tree", ZeroBestThresholds),
        ("cover", ZeroBestThresholds),
        ("hedge", {"type": ZeroBestFinite, "members": [0, 1]}),
        ("aar", ZeroBestLinear),
    ],
)
def test_overriding_best_removes_inherited_bound(learner, function_class):
    settings = {"function_class": function_class, "loss": "squared", "label_range": [0, 1]}
    assert make_record(learner, **settings, **BERNOULLI_STREAM).bound is None


def test_redeclaring_variation_restores_bound():
    class RedeclaredThresholds(Thresholds):
        def best(self, examples, labels, loss):
            return BoundedVariation(variation=1).best(examples, labels, loss)

        def greatest_variation(self):
            return 1.0

    builtin_spec = {"type": "bounded_variation", "variation": 1}
    actual, expected = (
        make_record("cover", function_class=spec, **BERNOULLI_STREAM)
        for spec in (RedeclaredThresholds, builtin_spec)
    )
    assert actual.bound == expected.bound > 0


def test_complexity_measures_use_overridden_best():
    setup = make_setup(function_class=ZeroBestThresholds, horizon=6, **BERNOULLI_STREAM)
    measures = compute_measures(setup, "learner", SamplingBudget(None, 1.0))
    assert measures.value["least"].item() == 3
    assert measures.scales["fat_high"].min() == 6
    assert measures.bounds.filter(side="upper")["regret"].min() >= 3


def test_fast_paths_respect_overrides():
    class LargeVariation(BoundedVariation):
        def fit(self, line, shape):
            return fit_variation(line, shape, 100)

    class HalvedClass(Finite):
        def values(self, examples):
            return super().values(examples) / 2

    class AnyPrefixClass(Thresholds):
        def best_at(self, examples, labels, loss, rounds):
            return [0.0] * len(rounds)

    assert make_record(function_class={"type": LargeVariation, "variation": 0}).best_loss == [0]
    halved = {"type": HalvedClass, "members": [1]}
    assert make_record(
        function_class=halved, adversary=BERNOULLI_STREAM["adversary"]
    ).best_loss == [0]
    assert (
        make_record("minimax", function_class=AnyPrefixClass, horizon=4, **BERNOULLI_STREAM).bound
        == 2
    )


def test_net_of_independently_sampled_class_has_no_bound():
    class RandomConstant(FiniteClass):
        def start(self):
            self.level = self.rng.random()

        def size(self):
            return 1

        def values(self, examples):
            return np.full((len(examples), 1), self.level)

    settings = {"function_class": RandomConstant, "loss": "squared"}
    assert make_record("aggregating", **settings).bound == 0
    assert (
        make_record({"type": "aggregating", "for_class": RandomConstant}, **settings).bound is None
    )


def test_nets_can_be_mixed_with_forecast_learners():
    learner = {"type": "aggregating", "of": ["aggregating", "forecast_tree"]}
    settings = {"function_class": {"type": "finite", "members": [0, "sine"]}, "loss": "squared"}
    result = make_record(learner, predictor="perfect", **settings)
    assert result.regret <= result.bound


def test_function_class_is_validated_before_dependent_learner():
    learner = {"type": "kernel_aar", "for_class": {"type": "besov", "order": 0.5}}
    with pytest.raises(simlab.InputError, match="must be more than dimension/p"):
        make_setup(learner, loss="squared")


def test_minimax_has_no_bound_when_best_ignores_loss():
    class MeanClass(simlab.FunctionClass):
        def best(self, examples, labels, loss):
            return float(labels.var() * len(labels))

    settings = {
        "function_class": MeanClass,
        "loss": "squared",
        "label_range": [0, 10],
        **BERNOULLI_STREAM,
    }
    for horizon in (1, 4):
        assert make_record("minimax", horizon=horizon, **settings).bound is None


def test_no_bound_when_labels_exceed_estimated_loss_range():
    class RelativeLoss(simlab.Loss):
        convex: ClassVar[bool] = True

        def value(self, prediction, label):
            return abs(prediction - label) / (abs(label) + 0.01)

        def slope(self, prediction, label):
            return np.sign(prediction - label) / (abs(label) + 0.01)

    class DeclaredSubclass(RelativeLoss):
        def range(self):
            return 100.0

        def lipschitz(self):
            return 100.0

    settings = {
        "function_class": {"type": "finite", "members": [0, 1]},
        "label_range": [-1, 1],
        "adversary": BERNOULLI_STREAM["adversary"],
    }
    assert make_record("hedge", loss=RelativeLoss, **settings).bound is None
    record = make_record("hedge", loss=DeclaredSubclass, **settings)
    assert 0 < record.regret <= record.bound


def test_singleton_ramp_class_has_zero_bound_and_regret():
    result = make_record(
        {"type": "cover", "scale": 0}, function_class={"type": "ramps", "slope": 1}
    )
    assert result.bound == 0
    assert result.regret == pytest.approx(0, abs=1e-12)


def test_overriding_loss_value_removes_inherited_shape_and_slope():
    class TenfoldMixin:
        def value(self, prediction, label):
            return 10 * abs(prediction - label)

    class MixinLoss(TenfoldMixin, Absolute):
        pass

    class DeclaredSubclass(MixinLoss):
        convex: ClassVar[bool] = True

    loss = make_game(loss=MixinLoss, function_class="thresholds").loss
    assert loss.shape() is None
    assert not loss.convex
    assert not make_game(loss=DeclaredSubclass, function_class="thresholds").loss.has_slope()


@pytest.mark.parametrize("learner", ["dyadic_tree", "box_tree"])
def test_bound_holds_for_any_subgradient_at_label(learner):
    class OneSidedSlopeLoss(simlab.Loss):
        convex: ClassVar[bool] = True

        def value(self, prediction, label):
            return abs(prediction - label)

        def slope(self, prediction, label):
            return 1.0 if prediction > label else -1.0

    result = make_record(
        learner,
        loss=OneSidedSlopeLoss,
        horizon=2000,
        function_class={"type": "finite", "members": [0, 1]},
        adversary={
            "type": "stochastic",
            "examples": "sorted",
            "target": {"type": "step", "at": 0.6, "low": 1, "high": 0},
        },
    )
    assert result.regret <= result.bound


@pytest.mark.parametrize(
    ("parent", "parameters"), [(ZeroOneMetric, {}), (EpsilonBall, {"epsilon": 1e-6})]
)
def test_restart_has_no_bound_for_metric_with_unknown_radius(parent, parameters):
    class NoMissMetric(parent):
        def missed(self, forecast, example):
            return False

        def misses(self, forecasts, examples):
            return np.zeros(len(examples), bool)

    class DeclaredSubclass(NoMissMetric):
        radius: ClassVar[float] = 1.0

    def record_with_metric(metric):
        predictor = {"type": "last_value", "metric": {"type": metric, **parameters}}
        lipschitz = {"type": "lipschitz", "constant": 7}
        return make_record("restart", function_class=lipschitz, predictor=predictor)

    assert record_with_metric(NoMissMetric).bound is None
    assert record_with_metric(DeclaredSubclass).bound > 100


def test_mixin_kind_attribute_does_not_change_plugin_kind():
    class TagMixin:
        kind = "mine"

    class ConstantAdversary(simlab.Adversary, TagMixin):
        def choose_example(self, t):
            return 0.5

        def choose_label(self, t, x, prediction):
            return 1.0

    assert make_record("constant", adversary=ConstantAdversary, horizon=4).learner_loss == [2.0]


def test_first_base_class_determines_plugin_kind():
    class DualKindAdversary(simlab.Adversary, simlab.ExampleSource):
        def draw(self):
            raise AssertionError

        def choose_example(self, t):
            return 0.5

        def choose_label(self, t, x, prediction):
            return 1.0

    assert make_record("constant", adversary=DualKindAdversary, horizon=4).learner_loss == [2.0]
