"""`@simlab.compiled` changes only speed: results equal those of the undecorated class."""

import pickle
import textwrap

import numpy as np
import pytest

import simlab
from simlab.compiler.errors import warn_of_fallback
from simlab.compiler.native import is_jit_enabled
from simlab.compiler.object_types import ObjectType
from simlab.plugins.learner import Learner
from simlab.runs.game.cross_check import JobCrossCheck

LEARNER_TEMPLATE = """\
import math
import statistics

import numpy as np
import scipy.special

import simlab

OFFSETS = np.zeros(2)
LEVEL = 0.25


def count_halvings(x):
    return 0 if x < 0.01 else 1 + count_halvings(x / 2)


{decorator}
class UserLearner(simlab.Learner):
    def start(self):
        self.grid, self.weights = np.linspace(0, 1, 21), np.ones(21)
        self.history, self.narrow, self.small = [], np.ones(2, np.float32), np.uint8(200)
        self.total, OFFSETS[0] = 0, 0
        self.set_level(0.25)
        self.set_shared(0.25)
        np.random.seed(3)

    def update(self, t, x, y):
        self.weights *= np.exp(-0.1 * abs(self.grid - y))
        self.total += y

    @simlab.uncompiled
    def set_level(self, value):
        global LEVEL
        LEVEL = OFFSETS[0] = value

    @simlab.uncompiled
    def set_shared(self, value):
        type(self).shared = value

    @simlab.uncompiled
    def is_late(self, t):
        return t > 5

    @simlab.uncompiled
    def halve(self, t) -> int:
        return t / 2

    def predict(self, t, x):
{body}
"""
FIRST_BODY_LINE = LEARNER_TEMPLATE.count("\n")
HORIZON = 70

# The body of `predict`, the line in it that the warning names, and text in that warning.
UNSUPPORTED_CASES = {
    "bool_sum": ("return ((self.grid[5] < x) + (self.grid[9] < x)) / 2", 0, "`bool + bool`"),
    "bool_variable": (
        "vote = self.grid[5] < x if t % 2 else 0\nreturn (vote + (self.grid[9] < x)) / 2",
        0,
        "both booleans and numbers",
    ),
    "round": ("return round(t * 0.005, 2)", 0, "`round(float, int)`"),
    "global_generator": ("return np.random.random()", 0, "random"),
    "try": ("try:\n    return 2**-t\nexcept ValueError:\n    return 0.0", 2, "`try`"),
    "lstsq": (
        "return abs(np.linalg.lstsq(np.ones((3, 2)), self.grid[:3])[0][0])",
        0,
        "np.linalg.lstsq",
    ),
    "global_array": ("self.set_level(x)\nreturn OFFSETS[0]", 1, "`OFFSETS` is a global array"),
    "global_number": ("self.set_level(x)\nreturn LEVEL", 1, "`LEVEL` is assigned"),
    "class_attribute": ("self.set_shared(x)\nreturn self.shared", 1, "`shared` is assigned"),
    "list": ("self.history.append(x)\nreturn self.history[0]", 0, "`history` is a list"),
    "dict": ("return {0: 0.25, 1: 0.5}[t % 2]", 0, "a dict"),
    "generator": ("return sum(x**k for k in range(4)) / 4", 0, "a generator expression"),
    "scipy": ("return scipy.special.softmax(self.weights)[0]", 0, "`softmax`"),
    "library": ("return statistics.fmean((x, 0.5))", 0, "`fmean`"),
    "unset_attribute": ("self.latest = x\nreturn self.latest", 0, "`latest` is not set"),
    "narrow_array": ("return float(self.narrow[0] / 3)", 0, "array of float32"),
    "narrow_scalar": ("return (self.small + self.small) / 400", 0, "`small` is a uint8"),
    "narrow_local": ("return float(np.ones(1, np.float32)[0] / 3)", 0, "np.float32"),
    "unannotated": ("return 1.0 if self.is_late(t) else 0.0", 0, "`is_late` is uncompiled"),
    "typing_error": ("value = x if t else 'none'\nreturn x if t else len(value) / 8", 0, "Numba"),
    "integer_dtype": (
        "values = np.full(2, x if t % 2 else 0)\nvalues[0] = 0.5\nreturn values[0]",
        0,
        "dtype",
    ),
    "overflow": ("return 3**t % 7 / 7", 0, "power fits int64"),
    "promoted_integer": (
        "value = 0.5 if t % 2 else 2**60 + 1\nreturn (value - 2**60) % 2 / 2",
        0,
        "below 2 to 53",
    ),
    "numpy_division": ("return min(1 / self.grid[0], x)", 0, "divisor is nonzero"),
    "argsort_ties": ("return self.grid[np.argsort(self.weights)[7]]", 0, "no ties"),
}
SUPPORTED_CASES = {
    "choice": "return self.rng.choice(self.grid, p=self.weights / self.weights.sum())",
    "clip": "return np.clip(3 * x - 1, 0, 1)",
    "sum_ties": """
        labels = (np.sin(np.arange(t)) > 0) * 1.0
        return self.grid[np.argmin(np.array([abs(c - labels).sum() for c in self.grid]))]
    """,
    "python_dtype": "counts = np.zeros(2, dtype=int)\ncounts[0] = 3 * x\nreturn counts[0] / 3",
    "comprehension_scope": "k = 5\nvalues = np.array([x * k for k in range(3)])\n"
    "return values[1] * k / 5",
    "nan_extremes": "return max(0.25, math.nan) + min(x / 2, math.nan)",
    "integer_start": "total = 0\nfor weight in self.weights[::-2]:\n    total += weight\n"
    "return min(total / 21, 1) * self.total / (t + 1)",
    "loop_variable": "for k in range(21):\n    if self.grid[k] > x:\n        break\nreturn k / 21",
}
ERROR_CASES = {
    "short_operand": ("self.weights += np.array([x, x])\nreturn x", "ValueError"),
    "short_slice": ("self.weights[:3] = self.grid[:2]\nreturn x", "ValueError"),
    "zero_step": ("self.weights[:: 3 - t] = 1\nreturn x", "ValueError"),
    "constant_zero_step": ("self.weights[::0] = 1\nreturn x", "ValueError"),
    "short_dot": ("return self.weights @ self.grid[1:]", "ValueError"),
    "unbound": ("if t < 3:\n    value = x\nreturn value", "UnboundLocalError"),
    "recursion": ("return count_halvings(math.inf)", "RecursionError"),
}


@pytest.fixture
def write_learner(write):
    """A function that writes a learner with the given `predict` body and returns its reference."""
    warn_of_fallback.cache_clear()

    def write_source(body, decorator="@simlab.compiled"):
        body = textwrap.indent(textwrap.dedent(body).strip(), " " * 8)
        name = "decorated.py" if decorator else "undecorated.py"
        return f"{write(name, LEARNER_TEMPLATE.format(body=body, decorator=decorator))}:UserLearner"

    return write_source


def create_scenario(learner):
    return {
        "horizon": HORIZON,
        "adversary": {"type": "stochastic", "target": "sine"},
        "learners": {"player": learner},
    }


def play_learner(learner):
    return simlab.play(create_scenario(learner))


def list_warnings(caplog):
    return [message for message in caplog.messages if "runs as Python" in message]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", UNSUPPORTED_CASES)
def test_unsupported_code_runs_as_python_with_one_warning(name, write_learner, caplog):
    body, line, construct = UNSUPPORTED_CASES[name]
    expected, learner = (
        play_learner(write_learner(body, "")).predictions.tolist(),
        write_learner(body),
    )
    for _ in range(2):
        assert play_learner(learner).predictions.tolist() == expected
    (warning,) = list_warnings(caplog)
    assert f"decorated.py, line {FIRST_BODY_LINE + line}," in warning
    assert construct in warning


@pytest.mark.parametrize("name", SUPPORTED_CASES)
def test_supported_code_is_compiled_and_matches_python(name, write_learner, caplog):
    actual, expected = (
        play_learner(write_learner(SUPPORTED_CASES[name])),
        play_learner(write_learner(SUPPORTED_CASES[name], "")),
    )
    assert not list_warnings(caplog)
    assert is_jit_enabled(actual.learner)
    assert actual.predictions == pytest.approx(expected.predictions, rel=1e-13)


@pytest.mark.parametrize("name", ERROR_CASES)
def test_invalid_code_raises_python_exception(name, write_learner):
    body, exception = ERROR_CASES[name]
    with pytest.raises(simlab.GameError, match=exception):
        play_learner(write_learner(body))


def test_result_with_wrong_annotation_is_not_truncated(write_learner):
    predictions = play_learner(write_learner("return self.halve(t) / 100")).predictions
    assert predictions.tolist() == [t / 2 / 100 for t in range(HORIZON)]


def test_allowlist_applies_to_unchecked_class(write_learner):
    learner = write_learner(UNSUPPORTED_CASES["round"][0], "@simlab.compiled(checked=False)")
    assert play_learner(learner).predictions.tolist() == [
        round(t * 0.005, 2) for t in range(HORIZON)
    ]


def test_failed_compilation_is_not_repeated(write_learner, monkeypatch):
    learner = write_learner(UNSUPPORTED_CASES["round"][0])
    play_learner(learner)
    compiled_names, compile_method = [], ObjectType.compile_pointer

    def record_compilation(self, name, signature):
        compiled_names.append(name)
        return compile_method(self, name, signature)

    monkeypatch.setattr(ObjectType, "compile_pointer", record_compilation)
    play_learner(learner)
    assert "predict" not in compiled_names


@pytest.mark.parametrize("name", ["list", "overflow"])
def test_fallback_works_in_a_mixture_a_backtest_and_live_use(name, write_learner, write):
    rows = "".join(f"{t * 0.37 % 1},{t * 0.61 % 1}\n" for t in range(HORIZON))
    table = {"type": "replay", "file": write("t.csv", f"x,y\n{rows}"), "example": "x", "label": "y"}
    results = []
    for learner in (
        write_learner(UNSUPPORTED_CASES[name][0]),
        write_learner(UNSUPPORTED_CASES[name][0], ""),
    ):
        live_learner, predictions = simlab.learner(learner, label_range=[0, 1]), []
        for t in range(HORIZON):
            predictions.append(live_learner.predict(t / HORIZON))
            live_learner.update(t / HORIZON, 0.5)
        backtest = {"adversary": table, "label_range": [0, 1], "learners": {"player": learner}}
        predictions += simlab.play(backtest).predictions.tolist()
        predictions += play_learner(
            {"type": "mixture", "of": [learner, "constant"]}
        ).predictions.tolist()
        results.append(predictions)
    assert results[0] == pytest.approx(results[1], rel=1e-13)


def test_method_called_after_game_matches_python(write_learner):
    learner = play_learner(write_learner("return 2 ** (t // 2) % 7 / 7")).learner
    assert is_jit_enabled(learner)
    assert learner.predict(200, 0.5) == 2**100 % 7 / 7


@simlab.compiled
class RecordingLearner(simlab.Learner):
    def start(self):
        self.counts = np.zeros(4, np.int64)

    def predict(self, t, x):
        self.counts[t % 4] += 1
        self.record_round(t, example=x, is_odd=t % 2 == 1, counts=self.counts[::2])
        return x


def test_record_round_calls_python_only_to_allocate(monkeypatch):
    rounds, record_round = [], Learner.record_round

    @simlab.uncompiled
    def count_calls(self, t, **quantities):
        rounds.append(t)
        record_round(self, t, **quantities)

    count_calls.__module__ = record_round.__module__
    monkeypatch.setattr(Learner, "record_round", count_calls)
    with JobCrossCheck("trust"):  # The cross-check would call `record_round` in Python on copies.
        game = play_learner(RecordingLearner)
    recorded, t = pickle.loads(pickle.dumps(game.learner)).recorded_by_round(), np.arange(HORIZON)
    assert rounds == [0]
    assert np.array_equal(recorded["example"], game.examples)
    assert np.array_equal(recorded["is_odd"], t % 2)
    assert np.array_equal(recorded["counts"], np.transpose([t // 4 + 1, (t + 2) // 4]))
