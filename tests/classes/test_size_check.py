"""Tests of the notes on a too small or too large class, and of `compute_best_values`."""

import pytest

import simlab
from simlab.classes.bounded_variation import BoundedVariation
from simlab.classes.size_check import SizeCheck, compute_size_check
from simlab.plugins.function_class import compute_best_values
from simlab.runs.game.runner import run_game
from simlab.scenario.study import load_study

LOSSES = ["absolute", "squared", {"type": "pinball", "quantile": 0.8}]


def play_scenario(function_class, loss="absolute", **adversary):
    scenario = {
        "horizon": 200,
        "loss": loss,
        "function_class": function_class,
        "adversary": {"type": "stochastic", "target": "sine", **adversary},
        "noise": {"type": "gaussian", "std": 0.1},
        "learners": {"constant": "constant"},
    }
    return run_game(next(load_study(scenario).iter_points()).setup, "constant"), simlab.play(
        scenario
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("constant", "hint"), [(1e-3, "Raise"), (3, None), (1e9, "lower")])
def test_extreme_lipschitz_constant_produces_note(loss, constant, hint):
    examples = {"type": "grid", "points": 70}
    transcript, game = play_scenario(
        {"type": "lipschitz", "constant": constant}, loss, examples=examples
    )
    check = compute_size_check(transcript.game, transcript.examples, transcript.labels)
    note = check.format_note(game.best_loss)
    assert f"{hint} `function_class.constant`" in note if hint else note is None

    def compute_min_loss(labels):
        return min(transcript.game.loss(value, labels).sum() for value in [*labels, labels.mean()])

    groups = [transcript.labels[transcript.examples == x] for x in set(transcript.examples)]
    assert check[1:3] == pytest.approx(
        (compute_min_loss(transcript.labels), sum(map(compute_min_loss, groups)))
    )


def test_note_wording_depends_on_best_loss():
    check = SizeCheck("radius", constant_loss=10.0, min_loss=0.0, has_repeats=False)
    # `linear` has no intercept, so its best loss can exceed that of a constant.
    assert "is worse than a constant" in check.format_note(30.0)
    # The best loss is 0 if the labels are the values of a member.
    assert "Unless they have almost no noise" in check.format_note(0.0)


def test_fitting_medians_of_repeated_examples_produces_no_note():
    examples = {"type": "grid", "points": 10}
    transcript, game = play_scenario({"type": "lipschitz", "constant": 1e9}, examples=examples)
    assert (
        compute_size_check(transcript.game, transcript.examples, transcript.labels).format_note(
            game.best_loss
        )
        is None
    )


def test_size_check_is_skipped_without_size_parameter_or_distinct_examples():
    variation = {"type": "bounded_variation", "variation": 1}
    for transcript, _ in (
        play_scenario("monotone"),
        play_scenario(variation, examples={"type": "grid", "points": 1}),
    ):
        assert compute_size_check(transcript.game, transcript.examples, transcript.labels) is None


@pytest.mark.parametrize(
    "function_class",
    [
        "thresholds",
        "monotone",
        "experts",
        {"type": "finite", "members": [0.2, "sine", "step"]},
        {"type": "ramps", "slope": 4},
        {"type": "lipschitz", "constant": 2},
        {"type": "bounded_variation", "variation": 1},
    ],
)
def test_best_values_attain_best_loss(function_class):
    transcript, game = play_scenario(function_class)
    values = compute_best_values(transcript.game, transcript.examples, transcript.labels)
    assert abs(values - transcript.labels).sum() == pytest.approx(game.best_loss)


class ZeroFunctionClass(BoundedVariation):
    def best(self, examples, labels, loss):
        return loss(0 * labels, labels).sum()


def test_subclass_overriding_best_does_not_inherit_best_values():
    transcript, _ = play_scenario(ZeroFunctionClass(variation=1))
    assert compute_best_values(transcript.game, transcript.examples, transcript.labels) is None
