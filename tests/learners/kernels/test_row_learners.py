"""Tests of compilation, batching, copying and subclassing of regression and net learners."""

from copy import deepcopy

import numpy as np
import pytest

from simlab.classes.listed import FiniteClass
from simlab.compiler.native import is_jit_enabled
from simlab.learners.kernels.aar import Aar
from simlab.learners.nets.aggregating import Aggregating
from simlab.plugins.learner import uses_play
from support import play_game

NARROW_RKHS = {"type": "rkhs", "width": 0.01}
FINITE = {"type": "finite", "members": [0.1, 0.5, 0.8]}
CLOSED_FORM_CASES = [
    ("aar", "linear"),
    ("kernel_aar", "holder"),
    ("defensive", "analytic"),
    ("gradient_descent", "holder"),
    ("path_cells", "functionals"),
    ("entropy_nets", "linear"),
    ("aggregating", {"type": "lipschitz", "constant": 1}),
    ({"type": "universal", "norms": 2}, "holder"),
    ({"type": "aggregating", "of": ["aggregating", "last_label"]}, FINITE),
]
LISTED_CASES = [
    ({"type": "gradient_descent", "form": "kernel"}, "rkhs"),
    ({"type": "defensive", "form": "features"}, NARROW_RKHS),
    ("aggregating", FINITE),
]


def play_squared(learner, function_class, **params):
    return play_game(
        learner, function_class=function_class, loss="squared", label_range=[0, 1], **params
    )


@pytest.mark.parametrize(("learner", "function_class"), CLOSED_FORM_CASES)
def test_closed_form_learner_runs_in_compiled_loop(learner, function_class):
    learner = play_squared(learner, function_class).learner
    assert is_jit_enabled(learner)
    assert not uses_play(learner)


@pytest.mark.parametrize("block_size", [50, 700])
@pytest.mark.parametrize(("learner", "function_class"), LISTED_CASES)
def test_block_predictions_match_single_rounds(learner, function_class, block_size, monkeypatch):
    for module in ("spaces.feature_map", "spaces.features", "learners.nets.net_learner"):
        monkeypatch.setattr(f"simlab.{module}.VALUES_PER_BLOCK", block_size)
    game = play_squared(learner, function_class, horizon=130, noise="bernoulli")
    unbatched = play_squared(
        learner, function_class, horizon=130, noise="bernoulli", use_batches=False
    )
    assert uses_play(game.learner)
    assert game.predictions == pytest.approx(unbatched.predictions, abs=1e-9)
    assert game.bound == pytest.approx(unbatched.bound)


@pytest.mark.parametrize(("learner", "function_class"), [CLOSED_FORM_CASES[k] for k in (1, 3, 6)])
def test_updating_copy_does_not_modify_original(learner, function_class):
    original = play_squared(learner, function_class).learner
    before, copy = original.predict(100, 0.3), deepcopy(original)
    copy.update(100, 0.3, 0.0)
    assert original.predict(101, 0.3) == before
    assert copy.predict(101, 0.3) < before


@pytest.mark.parametrize("use_batches", [True, False])
def test_finite_class_receives_exact_examples(use_batches):
    received = []

    class RecordingClass(FiniteClass):
        def size(self):
            return 2

        def values(self, examples):
            received.extend(examples)
            return np.tile([0.0, 1.0], (len(examples), 1))

    game = play_squared(
        "aggregating", RecordingClass, adversary="nested", horizon=200, use_batches=use_batches
    )
    assert len(set(map(float, game.examples))) < 200
    assert received[-200:] == list(game.examples)


def test_subclass_overrides_take_precedence_over_block_play():
    class HalvedAar(Aar):
        def predict(self, t, x):
            return super().predict(t, x) / 2

    class ZeroAdvice(Aggregating):
        def collect_advice(self, t, x):
            advice, means = super().collect_advice(t, x)
            return advice * 0, means

    baseline = play_squared("aar", NARROW_RKHS).predictions
    assert play_squared(HalvedAar, NARROW_RKHS).predictions == pytest.approx(baseline / 2, abs=1e-9)
    assert play_squared(ZeroAdvice, FINITE).predictions == pytest.approx(0, abs=1e-12)
