"""Selection of the games whose compiled code is compared with Python, and mismatch handling."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, Literal, Self

from simlab.compiler.native import CompilationContext
from simlab.core.errors import GameError, log_warning
from simlab.kernel.call_comparison import is_user_compiled
from simlab.kernel.round_sampler import RoundSampler
from simlab.scenario.setup import Setup

_CHECK_INTERVAL_ROUNDS = 2 * 10**7
_GAME_OVERHEAD_ROUNDS = 10**4  # Setting up a game takes about as long as this many rounds.

type JobMode = Literal["trust", "compare", "python"]


def get_variant(setup: Setup, learner: str) -> tuple[Any, ...]:
    """Return a key for the machine code of the compiled user classes in the game of `learner`.

    That is each such class with its string, boolean and None parameters. The result is empty if
    the game has no such class.
    """
    return tuple(
        (spec.plugin, *(v for v in spec.keys.values() if isinstance(v, str | bool | None)))
        for path, spec in setup.iter_components()
        if is_user_compiled(spec.plugin) and (path[0] != "learners" or path[1] == learner)
    )


class GameSampler:
    """A deterministic sampler of a sequence of games.

    For each variant, it selects the first game, any game more than twice as long as all selected
    games, and one game in every `_CHECK_INTERVAL_ROUNDS` rounds.
    """

    def __init__(self) -> None:
        self._history: dict[Hashable, tuple[int, int]] = {}
        """For each variant: the maximum selected length, and the rounds since the last selection.
        """

    def select_game(self, variant: Hashable, round_count: int) -> bool:
        """Count a game of `round_count` rounds, and return True if selected for a cross-check."""
        longest, elapsed = self._history.get(variant, (0, 0))
        elapsed += round_count + _GAME_OVERHEAD_ROUNDS
        is_selected = round_count > 2 * longest or elapsed >= _CHECK_INTERVAL_ROUNDS
        state = (max(longest, round_count), 0) if is_selected else (longest, elapsed)
        self._history[variant] = state
        return is_selected


class MismatchError(BaseException):
    """A job's cross-check mismatch, which bypasses error attribution to plugins."""


class CrossCheck:
    """The cross-check of a process's own games: `simlab.play`, and searches outside a run.

    After a mismatch the game is replayed as Python, and so are later games of its variant.
    """

    def __init__(self) -> None:
        self._sampler = GameSampler()
        self._mismatched_variants: set[Hashable] = set()

    def __enter__(self) -> Self:
        self._token = _active_check.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _active_check.reset(self._token)

    def play_game[ResultT](
        self, play: Callable[[], ResultT], setup: Setup, learner: str, round_count: int
    ) -> tuple[ResultT, bool]:
        """Return the result of `play`, and True if a mismatch forced a fallback to Python."""
        context = CompilationContext()
        can_compile = context.can_compile_plugins and context.can_compile_user_classes
        variant = get_variant(setup, learner) if can_compile else ()
        if variant not in self._mismatched_variants:
            if not (variant and self._sampler.select_game(variant, round_count)):
                return play(), False
            try:
                with RoundSampler(round_count) as sampler:
                    result = play()
                if not sampler.mismatch:
                    return result, False
            except GameError:
                if not sampler.mismatch:
                    raise
            self._report_mismatch(sampler.mismatch)
            self._mismatched_variants.add(variant)
        with CompilationContext(user_classes=False):
            return play(), True

    def _report_mismatch(self, mismatch: str) -> None:
        warn_of_mismatch(mismatch)


class JobCrossCheck(CrossCheck):
    """The cross-check of one job of a run, with no state shared between a worker's jobs.

    The run selects the jobs and reacts to a `MismatchError`, so that its results do not depend on
    how the jobs are divided among workers.
    """

    def __init__(self, mode: JobMode) -> None:
        super().__init__()
        self._mode = mode

    def play_game[ResultT](
        self, play: Callable[[], ResultT], setup: Setup, learner: str, round_count: int
    ) -> tuple[ResultT, bool]:
        if self._mode == "compare":
            return super().play_game(play, setup, learner, round_count)
        with CompilationContext(user_classes=self._mode != "python"):
            return play(), self._mode == "python"

    def _report_mismatch(self, mismatch: str) -> None:
        raise MismatchError(mismatch)


def warn_of_mismatch(mismatch: str) -> None:
    """Warn that games run as Python because of `mismatch`."""
    log_warning(f"{mismatch}. The games run as Python, which is slower.")


def get_cross_check() -> CrossCheck:
    """Return the `CrossCheck` of the innermost `with` block, or the process-wide default."""
    return _active_check.get() or _process_check


_process_check = CrossCheck()
_active_check: ContextVar[CrossCheck | None] = ContextVar("cross_check", default=None)
