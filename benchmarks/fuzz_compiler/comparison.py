"""Playing one program with and without its decorator, and comparing the two outcomes."""

import faulthandler
import logging
import tempfile
import warnings
from enum import StrEnum
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import simlab
from benchmarks.fuzz_compiler.grammar import DECORATOR, HORIZON
from simlab.compiler.native import is_jit_enabled

_TIMEOUT_SECONDS = 300
_TOLERANCE = 1e-9
_COMPARED_ATTRIBUTES = (
    "outputs level count flag previous label weights gradient prior counts matrix"
)


class Verdict(StrEnum):
    """The result of one comparison, as the summary prints it."""

    COMPILED = "ran compiled, with Python's numbers"
    FALLBACK = "ran as Python, with Python's numbers"
    RAISED = "raised Python's exception"
    ILL_CONDITIONED = "differed, but so does Python when its inputs are rounded differently"
    CROSS_CHECK = "MISMATCH that the cross-check caught"
    MISMATCH = "MISMATCH"
    CRASH = "CRASH or timeout"


class _Outcome(NamedTuple):
    values: dict[str, Any]
    error: str = ""
    is_compiled: bool = False
    warnings: str = ""


def compare_program(source: str) -> tuple[Verdict, str]:
    """Return the verdict on the program `source`, and the first difference or the warnings.

    Call it in a worker process, which exits if the program does not finish within the timeout.
    """
    faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
    plain_source = source.replace(DECORATOR, "")
    expected, actual = _play_program(plain_source), _play_program(source)
    faulthandler.cancel_dump_traceback_later()
    if difference := _find_difference(actual, expected):
        is_stable = not _find_difference(_play_program(plain_source, 1 - 1e-15), expected)
        return Verdict.MISMATCH if is_stable else Verdict.ILL_CONDITIONED, difference
    if "differs from Python" in actual.warnings:
        return Verdict.CROSS_CHECK, actual.warnings
    if expected.error:
        return Verdict.RAISED, expected.error
    return Verdict.COMPILED if actual.is_compiled else Verdict.FALLBACK, actual.warnings


class _FixedAdversary(simlab.Adversary):
    """An adversary with fixed examples and labels in [0, 1], multiplied by `scale`."""

    scale: float = 1.0

    def commit_examples(self) -> Any:
        return self.scale * np.random.default_rng(0).random(HORIZON)

    def commit_labels(self, examples: Any) -> Any:
        return self.scale * np.random.default_rng(1).random(HORIZON)


def _play_program(source: str, scale: float = 1.0) -> _Outcome:
    handler, logger = BufferingHandler(capacity=1000), logging.getLogger("simlab")
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory, "generated.py")
        path.write_text(source, encoding="utf-8")
        scenario = {
            "horizon": HORIZON,
            "label_range": [-1e6, 1e6],
            "adversary": {"type": _FixedAdversary, "scale": scale},
            "learners": {"generated": f"{path}:GeneratedLearner"},
        }
        try:
            game = simlab.play(scenario)
        except simlab.GameError as error:
            return _Outcome({}, str(error).replace(directory, ""), False, _join_messages(handler))
        finally:
            logger.removeHandler(handler)
        values = {name: getattr(game.learner, name) for name in _COMPARED_ATTRIBUTES.split()}
        values |= game.learner.recorded_by_round()
        values |= {"predictions": game.predictions, "next draw": game.learner.rng.random()}
        messages = _join_messages(handler)
        return _Outcome(values, "", is_jit_enabled(game.learner) and not messages, messages)


def _join_messages(handler: BufferingHandler) -> str:
    return "\n".join(record.getMessage() for record in handler.buffer)


def _find_difference(actual: _Outcome, expected: _Outcome) -> str | None:
    if actual.error != expected.error:
        return f"compiled: {actual.error or 'no error'}\nPython: {expected.error or 'no error'}"
    for name, value in expected.values.items():
        if not _are_close(actual.values.get(name), value):
            return f"{name}, compiled: {actual.values.get(name)!r}\n{name}, Python: {value!r}"
    return None


def _are_close(actual: Any, expected: Any) -> bool:
    if np.shape(actual) != np.shape(expected):
        return False
    if np.array_equal(actual, expected):  # None, and integers beyond the range of a float
        return True
    actual, expected = np.asarray(actual), np.asarray(expected)
    kinds = {actual.dtype.kind, expected.dtype.kind}
    if kinds.isdisjoint("fc") or actual.tolist() is None or expected.tolist() is None:
        return False
    actual, expected = actual.astype(complex), expected.astype(complex)
    return np.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)
