"""Verdicts under losses that can be negative."""

import math
from itertools import product

import numpy as np
import pytest

import simlab
from simlab.analysis.expectation import is_bound_violated

HORIZON = 128


class ProductLoss(simlab.Loss):
    def value(self, prediction, label):
        return prediction * label

    def slope(self, prediction, label):
        return label


class QuadraticLoss(simlab.Loss):
    """A loss whose minimum, at the prediction -0.3·label, lies between grid points."""

    def value(self, prediction, label):
        return prediction**2 + 0.6 * prediction * label

    def slope(self, prediction, label):
        return 2 * prediction + 0.6 * label


class ShiftedAbsoluteLoss(simlab.Loss):
    def value(self, prediction, label):
        return abs(prediction - label) - 3


class RewardLoss(simlab.Loss):
    def value(self, prediction, label):
        return -float(prediction == label)


class Constants(simlab.FunctionClass):
    radius: float = 1.0

    def best(self, examples, labels, loss):
        return -self.radius * abs(math.fsum(labels))


class RepeatedLabels(simlab.Adversary):
    pattern: tuple[float, ...] = (1.0,)

    def commit_examples(self):
        return np.zeros(self.game.horizon)

    def commit_labels(self, examples):
        return np.resize(self.pattern, len(examples))


class AdaptiveOnes(simlab.Adversary):
    def choose_example(self, t):
        return 0.0

    def choose_label(self, t, x, prediction):
        return 1.0


class Middle(simlab.Learner):
    def predict(self, t, x):
        return 0.0


class SingleDraw(simlab.Learner):
    """Follows one of 32 experts, drawn once. Expert 0 predicts -1, and the others 0."""

    def start(self):
        self.prediction = 0.0 if self.rng.integers(32) else -1.0

    def predict(self, t, x):
        return simlab.Draw(self.prediction, self.prediction)


SCENARIO = {
    "horizon": HORIZON,
    "label_range": [-1, 1],
    "loss": ProductLoss,
    "function_class": Constants,
    "adversary": RepeatedLabels,
    "learners": {"a": Middle},
    "record": {"checkpoints": 1},
}


@pytest.fixture
def run_scenario(tmp_path, monkeypatch):
    monkeypatch.setattr("simlab.api.report_process.publish_report", lambda *_, **__: None)
    return lambda **keys: simlab.run(SCENARIO | keys, tmp_path, jobs=1, progress=False)


def build_loss(loss):
    return simlab.play(SCENARIO | {"loss": loss, "horizon": 2}).learner.game.loss


@pytest.mark.parametrize("plugin", [ProductLoss, QuadraticLoss, ShiftedAbsoluteLoss, RewardLoss])
def test_limits_match_enumeration(plugin):
    loss, grid = build_loss(plugin), np.linspace(-1, 1, 201)
    values = loss.value(*np.meshgrid(grid, grid, indexing="ij"))
    assert loss.compute_min_value() == pytest.approx(values.min())
    assert loss.range() == pytest.approx(max(values.max(), 0) - values.min())
    assert loss.compute_min_losses(grid[::10]) == pytest.approx(values.min(axis=0)[::10], abs=1e-9)
    assert loss.compute_middle_regret() == pytest.approx((values[100] - values.min(axis=0)).max())
    labels = np.linspace(-1, 1, 1001)
    assert (loss.compute_min_losses(labels)[::5] <= values.min(axis=0) + 1e-9).all()


def test_slope_and_continuity_use_signed_values():
    assert build_loss(QuadraticLoss).lipschitz() == pytest.approx(2.6)
    with pytest.raises(simlab.InputError, match="continuous"):
        build_loss(RewardLoss).require_continuous()


@pytest.mark.parametrize(("bound", "is_vacuous"), [(11, False), (127, False), (128, True)])
def test_bound_is_vacuous_only_if_the_middle_meets_it_on_every_stream(
    run_scenario, bound, is_vacuous
):
    results = run_scenario(bound=bound, adversary={"type": RepeatedLabels, "pattern": [1, -1]})
    row = results.summary.row(0, named=True)
    assert (row["vacuous"], "vacuous" in repr(results)) == (is_vacuous, is_vacuous)
    assert (row["loss_floor"], row["greatest_loss"]) == (-HORIZON, HORIZON)


def test_bound_that_the_middle_broke_is_never_vacuous(run_scenario):
    # The members' values lie outside the label range, so the loss's minimum does not hold for them.
    keys = {"function_class": {"type": Constants, "radius": 3}, "bound": "2*T"}
    results = run_scenario(**keys)
    assert results.summary.select("regret", "vacuous").row(0) == (3 * HORIZON, False)
    assert "vacuous" not in repr(results)


def test_bound_above_the_middles_loss_is_plotted(run_scenario):
    results = run_scenario(bound=11, record={"checkpoints": 4})
    dashed = [line for line in results.plot().axes[0].lines if line.get_linestyle() == "--"]
    assert [line.get_ydata()[-1] for line in dashed] == [11]


@pytest.mark.parametrize(("bound", "is_vacuous"), [("T", True), ("T - 0.5", False)])
def test_refute_reports_vacuous_bounds(tmp_path, bound, is_vacuous):
    scenario = SCENARIO | {"horizon": 4, "function_class": {"type": Constants, "radius": 0.5}}
    result = simlab.refute(scenario, bound=bound, trials=30, jobs=1, out=tmp_path, progress=False)
    assert (result.refuted, "is vacuous" in result.summary) == (False, is_vacuous)


def test_cancellation_does_not_break_an_exact_bound(run_scenario):
    class FollowBest(simlab.Learner):
        def predict(self, t, x):
            return 1.0

    class NoSlopeLoss(simlab.Loss):
        def value(self, prediction, label):
            return prediction * label

    adversary = {"type": RepeatedLabels, "pattern": [0.1, 0.2, -0.1, -0.2]}
    keys = {"adversary": adversary, "learners": {"a": FollowBest}, "loss": NoSlopeLoss}
    results = run_scenario(**keys, horizon=4, bound=0)
    assert 0 < results.summary["regret"][0] < 1e-15
    assert results.ok
    assert not run_scenario(**keys, horizon=4, bound=-1e-6).ok


@pytest.mark.parametrize("adversary", [RepeatedLabels, AdaptiveOnes])
def test_true_bound_in_expectation_holds_and_false_one_is_broken(run_scenario, adversary):
    # The expected regret is 31/32·T, and yet 12 games of 12 usually have regret T.
    keys = {"learners": {"a": SingleDraw}, "adversary": adversary, "horizon": 8}
    results = run_scenario(**keys, bound="31/32*T", replicates=12, sweep={"seed": [*range(4)]})
    assert results.ok
    assert (results.summary.group_by("seed").min()["regret"] == 8).any()
    (verdict,) = run_scenario(**keys, bound="T/2", replicates=60).verdicts
    assert verdict.outcome == "BROKEN BOUND"


@pytest.mark.parametrize(("bound", "is_refuted"), [("33/32*T", False), ("T/2", True)])
def test_refute_decides_bounds_in_expectation(tmp_path, bound, is_refuted):
    # The expected regret is 33/32·T on the labels -1, and less on any others.
    scenario = SCENARIO | {"learners": {"a": SingleDraw}, "horizon": 1}
    result = simlab.refute(scenario, bound=bound, trials=12, jobs=1, out=tmp_path, progress=False)
    assert result.refuted == is_refuted


def test_claim_interval_allows_for_a_rare_negative_loss(run_scenario):
    # The expected loss is -T/32, although the games below all have loss 0.
    claim = {"learner": "a", "of": "learner_loss", "at_least": -0.1}
    results = run_scenario(learners={"a": SingleDraw}, replicates=4, expect=[claim])
    assert set(results.summary["learner_loss"]) == {0}
    assert [verdict.outcome for verdict in results.verdicts] == ["UNDECIDED"]


def test_no_sample_rejects_without_a_lower_bound():
    assert not is_bound_violated(np.full(10_000, 5.0), np.full(10_000, np.inf))


def test_hedge_keeps_its_bound_under_a_negative_loss():
    experts = {"type": "finite", "members": [{"type": "constant", "value": v} for v in (-1, 1)]}
    hedge = {"type": "hedge", "sampled": True}
    scenario = SCENARIO | {"function_class": experts, "learners": {"a": hedge}}
    game = simlab.play(scenario)
    assert 0 < game.regret < game.bound == pytest.approx(2 * math.sqrt(HORIZON * math.log(2) / 2))


def list_points(kind, low, high):
    """Return a grid on a set in the plane that includes its extreme points."""
    if kind == "ball":
        angles = np.linspace(0, 2 * np.pi, 17)
        return high * np.c_[np.cos(angles), np.sin(angles)]
    if kind == "simplex":
        return np.linspace([0.0, 1.0], [1.0, 0.0], 5)
    return np.array([*product(np.linspace(low, high, 5), repeat=2)])


@pytest.mark.parametrize(
    ("kind", "label_range"),
    [("ball", (-2, 2)), *product(["simplex", "none"], [(0, 1), (-1, 3), (-3, -1), (1, 2)])],
)
def test_linear_limits_match_enumeration(kind, label_range):
    scenario = {"horizon": 1, "loss": "linear", "label_range": label_range}
    scenario["function_class"] = {"type": "ball", "radius": 3} if kind == "ball" else kind
    scenario["adversary"] = {"type": "vector_greedy", "outputs": 2, "target": "constant"}
    game = simlab.play(scenario | {"learners": {"a": "constant"}}).learner.game
    labels = list_points("ball" if kind == "ball" else "box", *label_range)
    values = list_points(kind, *((-3, 3) if kind == "ball" else label_range)) @ labels.T
    loss, middle_losses = game.loss, labels @ game.middle_prediction
    assert loss.compute_min_value() == pytest.approx(min(values.min(), 0))
    assert loss.range() == pytest.approx(np.ptp([0, *values.flat]))
    assert loss.compute_min_losses(labels) == pytest.approx(values.min(axis=0, initial=0))
    assert loss.compute_middle_regret() == pytest.approx((middle_losses - values).max())


class RareLargePrediction(simlab.Learner):
    """Predicts -1000 with probability 1/1000, so its expected regret on the labels 1 is 0."""

    def start(self):
        self.prediction = 0.0 if self.rng.integers(1000) else -1000.0

    def predict(self, t, x):
        return self.prediction

    def is_random(self):
        return True


def test_unconstrained_predictions_never_break_a_bound_in_expectation(run_scenario):
    keys = {"loss": "linear", "function_class": {"type": "ball", "constrained": False}}
    results = run_scenario(**keys, learners={"a": RareLargePrediction}, bound="T/2", replicates=40)
    row = results.summary.row(0, named=True)
    assert (row["least_loss"], row["greatest_loss"], row["vacuous"]) == (-math.inf, math.inf, False)
    assert results.summary["regret"].mean() == HORIZON
    assert "BROKEN BOUND" not in [verdict.outcome for verdict in results.verdicts]


class SampledSign(simlab.Learner):
    def predict(self, t, x):
        return simlab.Draw(3.0 if self.rng.random() < 0.5 else -3.0, 0.0)


@pytest.mark.parametrize(("bound", "outcomes"), [("3*T", []), ("3*T - 0.01", ["BROKEN BOUND"])])
def test_one_game_decides_a_bound_in_expectation_under_linear_loss(run_scenario, bound, outcomes):
    keys = {"loss": "linear", "function_class": {"type": "ball", "radius": 3}}
    results = run_scenario(**keys, learners={"a": SampledSign}, bound=bound)
    assert [verdict.outcome for verdict in results.verdicts] == outcomes
    assert results.summary["vacuous"].to_list() == [not outcomes]


@pytest.mark.parametrize(("radius", "max_norm"), [(1, 1e20), (1e-20, 1), (1e-20, 1e20)])
def test_broken_bound_is_reported_at_any_scale_of_a_ball(tmp_path, radius, max_norm):
    scenario = {
        "horizon": 100,
        "loss": "linear",
        "function_class": {"type": "ball", "radius": radius},
        "label_range": [-max_norm, max_norm],
        "adversary": {"type": RepeatedLabels, "pattern": [max_norm]},
        "learners": {"middle": Middle},
        "bound": 99.9 * radius * max_norm,
    }
    results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
    assert [verdict.outcome for verdict in results.verdicts] == ["BROKEN BOUND"]
