"""The check that a compiled plugin agrees with the same plugin run as Python."""

from itertools import product
from typing import Any

import numpy as np

from simlab.compiler.errors import NeedsPythonError
from simlab.compiler.members import get_members
from simlab.compiler.native import CompilationContext, get_native, is_jit_enabled
from simlab.conformance.finding import CheckFailedError, NotApplicableError
from simlab.conformance.fixture import CheckFixture, add_game_context
from simlab.conformance.subject import LEARNER_NAME
from simlab.kernel.round_sampler import RoundSampler
from simlab.plugins.loss import Loss
from simlab.runs.game.cross_check import JobCrossCheck
from simlab.runs.game.runner import UNCOMPILED_NOTE, Transcript, run_game
from simlab.scenario.setup import Setup

_TOLERANCE = 1e-9
_FALLBACK_MESSAGE = "The plugin runs as Python. The warning gives the reason."


def check_compilation(fixture: CheckFixture) -> str:
    plugin: Any = fixture.subject.plugin
    if not hasattr(plugin, "__check_level__") or get_members(plugin).is_overridden:
        raise NotApplicableError("The plugin is not decorated with @simlab.compiled.")
    for game in [fixture.extend_horizon(fixture.games[0]), *fixture.games[1:]]:
        with add_game_context(setup := fixture.build_setup(game)), JobCrossCheck("trust"):
            native = run_game(setup, LEARNER_NAME)
            if UNCOMPILED_NOTE in native.search_notes:
                raise NotApplicableError(_FALLBACK_MESSAGE)
            with CompilationContext(plugins=False):
                python, repeat = run_game(setup, LEARNER_NAME), run_game(setup, LEARNER_NAME)
        if _find_differences(repeat, python):
            raise NotApplicableError("Skipped: the game is nondeterministic for a fixed seed.")
        differences = _find_differences(native, python)
        if differences and not _is_amplified_rounding(setup, native, python):
            t, _, name = min(differences)
            actual, expected = getattr(native, name)[t], getattr(python, name)[t]
            raise _make_mismatch_error(f"The {name} differ at t = {t}", actual, expected)
        if plugin.kind == "loss":
            _compare_loss(native.game.loss)
    return "The compiled plugin gives the same results as its Python source."


def _is_amplified_rounding(setup: Setup, native: Transcript, python: Transcript) -> bool:
    """Return True if `native` and `python` diverge gradually, but agree from equal states.

    A chaotic plugin amplifies a difference in the last digit until it exceeds any tolerance.
    """
    first_round = min(_find_differences(native, python))[0]
    if min(_find_differences(native, python, tolerance=0.0))[0] == first_round:
        return False
    sampler = RoundSampler(setup.horizon, every_round=True)
    with add_game_context(setup), JobCrossCheck("trust"), sampler:
        run_game(setup, LEARNER_NAME)
    return not sampler.mismatch and sampler.compared_rounds.issuperset(range(first_round + 1))


def _find_differences(
    native: Transcript, python: Transcript, tolerance: float = _TOLERANCE
) -> list[tuple[int, int, str]]:
    """Return (first differing round, order within a round, name) for each array that differs."""
    differences = []
    for index, name in enumerate(("examples", "predictions", "labels")):
        actual, expected = (np.asarray(getattr(run, name), complex) for run in (native, python))
        mask = abs(actual - expected) > tolerance * np.nanmax(abs(expected))
        if mask.any():
            differences.append((int(np.argwhere(mask)[0, 0]), index, name))
    return differences


def _compare_loss(loss: Loss) -> None:
    """Compare the compiled and Python methods of `loss`, which a game may never call natively."""
    if not is_jit_enabled(loss):
        raise NotApplicableError(_FALLBACK_MESSAGE)
    grid = np.linspace(*loss.game.label_range, 9)[1:-1].tolist()
    for name in ("value", "slope") if loss.has_slope() else ("value",):
        for pair in product(grid, grid):
            try:
                actual = get_native(loss).bind_plugin_method(name)(*pair)
            except NeedsPythonError as error:
                raise NotApplicableError(f"Games with this loss run as Python: {error}.") from None
            expected = getattr(loss, name)(*pair)
            if not np.isclose(actual, expected, rtol=_TOLERANCE, atol=0, equal_nan=True):
                raise _make_mismatch_error(f"{name}{pair} differs", actual, expected)


def _make_mismatch_error(summary: str, actual: Any, expected: Any) -> CheckFailedError:
    return CheckFailedError(
        f"{summary}: {actual} when compiled, but {expected} in Python. Look for a tie that depends "
        "on rounding, or a global variable that changes during a game."
    )
