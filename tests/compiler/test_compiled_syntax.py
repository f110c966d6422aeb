"""`super()`, `lazy import` and deferred annotations in compiled classes."""

import sys
from typing import TYPE_CHECKING

import numpy as np
import pytest

import simlab
from simlab.compiler.code_cache import compute_digest
from simlab.compiler.native import CompilationContext, is_jit_enabled
from support import play_game

if TYPE_CHECKING:
    from numpy.typing import NDArray


def play_compiled(learner):
    """Return the predictions, after checking that they are compiled and equal Python's."""
    game = play_game(learner)
    assert is_jit_enabled(game.learner)
    assert not game.search_notes
    with CompilationContext(plugins=False):
        expected = play_game(learner)
    assert not is_jit_enabled(expected.learner)
    assert game.predictions == pytest.approx(expected.predictions, abs=1e-12)
    return game.predictions


@simlab.compiled
class BaseLearner(simlab.Learner):
    @property
    def offset(self):
        return 0.125

    @simlab.uncompiled
    def get_scale(self) -> float:
        return 0.5

    def predict(self, t, x):
        return x


@simlab.compiled
class DerivedLearner(BaseLearner):
    @property
    def offset(self):
        return super().offset * 2

    def get_scale(self) -> float:
        return 100.0

    def predict(self, t, x):
        return super().predict(t, x=x) * super().get_scale() + self.offset


def test_super_with_zero_and_two_arguments_follows_the_mro():
    @simlab.compiled
    class LeafLearner(DerivedLearner):
        def predict(self, t, x):
            parent = super()
            skipped = super(DerivedLearner, self).predict(t, x)
            return (super(LeafLearner, self).predict(t, x) + parent.predict(t, x) + skipped) / 4  # noqa: UP008

    examples = play_game(LeafLearner).examples
    assert play_compiled(LeafLearner) == pytest.approx((2 * examples + 0.5) / 4)


def compute_mean(values: NDArray) -> float:
    return values.mean()


@simlab.compiled
def halve_values(values: NDArray) -> NDArray:
    return values / 2


@simlab.compiled
class AnnotatedHelper:
    history: NDArray

    def __init__(self):
        self.history = np.full(2, 0.5)

    def get_item(self, index: NDArray) -> float:
        return self.history[index]


def test_annotations_may_name_imports_under_type_checking():
    @simlab.compiled
    class AnnotatedLearner(simlab.Learner):
        def start(self):
            self.weights = np.full(2, 0.5)

        @simlab.uncompiled
        def get_median(self, values: NDArray) -> float:
            return float(np.median(values))

        def predict(self, t, x: NDArray) -> NDArray:
            return compute_mean(halve_values(self.weights)) + self.get_median(self.weights)

    assert set(play_compiled(AnnotatedLearner)) == {0.75}
    assert AnnotatedHelper().get_item(index=1) == 0.5


LAZY_LEARNER_SOURCE = """
lazy import numpy as np
lazy import lazy_settings
lazy from math import sqrt
lazy from missing_package import optional
import simlab

@simlab.compiled
class LazyImportLearner(simlab.Learner):
    use_optional: bool = False

    def predict(self, t, x):
        if self.use_optional:
            return optional(x)
        return np.abs(sqrt(lazy_settings.LEVEL))
"""


def test_lazy_imports_compile_and_affect_digest(tmp_path):
    (tmp_path / "learner.py").write_text(LAZY_LEARNER_SOURCE)
    (tmp_path / "lazy_settings.py").write_text("lazy from lazy_constants import LEVEL")
    for level in (0.25, 0.0625):
        (tmp_path / "lazy_constants.py").write_text(f"LEVEL = {level}")
        assert set(play_compiled(f"{tmp_path}/learner.py:LazyImportLearner")) == {level**0.5}


def test_digest_is_unchanged_by_resolving_lazy_import(tmp_path, monkeypatch):
    (tmp_path / "lazy_package").mkdir()
    (tmp_path / "lazy_package" / "__init__.py").touch()
    (tmp_path / "lazy_package" / "rates.py").write_text("RATE = 0.5")
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "script"}
    exec("lazy import lazy_package.rates\ndef get(): return lazy_package.rates.RATE", namespace)
    before = compute_digest(namespace["get"])
    assert namespace["get"]() == 0.5
    assert compute_digest(namespace["get"]) == before
    sys.modules["lazy_package.rates"].RATE = 0.9
    assert compute_digest(namespace["get"]) != before
