"""Error messages that attribute a game's failure to a plugin and a source line."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from traceback import walk_tb
from typing import Any

from simlab.classes.functions import Random
from simlab.core.errors import GameError, UndefinedVariableError
from simlab.kernel.driver import Driver
from simlab.kernel.validation import InvalidValueError
from simlab.loading.attribution import (
    find_failed_plugin,
    format_error,
    is_user_frame,
    locate_definition,
)
from simlab.loading.spec import Spec
from simlab.plugins.component import Component
from simlab.plugins.learner import Learner

_DELEGATED_METHODS = {
    ("commit_examples", "examples"): "draw",
    ("commit_labels", "function"): "__call__",
}


def describe_failure(error: BaseException, t: int | None, learner: Spec[Any]) -> str:
    """Return a message with the failed plugin, the round `t`, the cause and the source line."""
    if isinstance(error, InvalidValueError):
        return _describe_invalid_value(error, learner)
    plugin = find_failed_plugin(error)
    subject = f"{plugin.kind} {_get_class(plugin, learner).__name__}" if plugin else "the game"
    hints = _get_unset_state_hint(error) + _get_forecast_hint(error, plugin)
    return f"{subject} failed{_format_round(t)}: {format_error(error)}{hints}"


class ErrorAttribution(AbstractContextManager[None]):
    """A context manager that converts a plugin's error outside any round to a `GameError`.

    It is a class because `contextmanager` would propagate a plugin's `StopIteration`.
    """

    def __init__(self, learner: Spec[Any]) -> None:
        self._learner = learner

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        is_described = isinstance(error, GameError | UndefinedVariableError)
        if isinstance(error, Exception | SystemExit) and not is_described:
            raise GameError(describe_failure(error, None, self._learner)) from error


def _get_class(plugin: Component, learner: Spec[Any]) -> type[Component]:
    """Return the class that a message names: that of `plugin`, or of `learner` for a `Driver`."""
    return learner.plugin if isinstance(plugin, Driver) else type(plugin)


def _get_unset_state_hint(error: BaseException) -> str:
    """Return a hint if `error` may come from a `start` that omits `super().start()`."""
    owner = error.obj if isinstance(error, AttributeError) else None
    return _get_super_start_hint(type(owner)) if isinstance(owner, Component) else ""


def _get_super_start_hint(plugin: type) -> str:
    location = locate_definition(plugin, "start")
    if not location or sum("start" in vars(base) for base in plugin.__mro__) < 3:
        return ""
    return f"\n  {location}: check that this method calls super().start()."


def _get_forecast_hint(error: BaseException, plugin: Component | None) -> str:
    """Return a hint if `error` may come from reading the forecast in a non-forecast learner."""
    if not (isinstance(plugin, Learner) and "NoneType" in str(error)) or plugin.game.feed:
        return ""
    frames = (frame for frame, _ in walk_tb(error.__traceback__) if is_user_frame(frame))
    if not any("forecast" in frame.f_code.co_names for frame in frames):
        return ""
    return "\n  To read self.game.forecast, derive the class from simlab.ForecastLearner."


def _describe_invalid_value(error: InvalidValueError, learner: Spec[Any]) -> str:
    plugin = _get_class(error.plugin, learner)
    subject, sources = f"{plugin.kind} {plugin.__name__}", [locate_definition(plugin, error.method)]
    if not sources[0]:
        # A built-in plugin only forwards the values of the user's subcomponents.
        locations = {
            d: locate_definition(d, name) for d, name in _iterate_delegates(error, learner)
        }
        sources = list(locations.values())
        if names := ", ".join(d.__name__ for d in locations if locations[d] and d != plugin):
            subject += f" ({'playing' if plugin.kind == 'learner' else 'using'} {names})"
    lines = "".join(f"\n  {source}" for source in sources if source)
    return f"{subject} failed{_format_round(error.t)}: {error}{lines}"


def _iterate_delegates(error: InvalidValueError, learner: Spec[Any]) -> Iterator[tuple[type, str]]:
    """Yield the class and method of each subcomponent that may have produced the invalid value."""
    if error.plugin.kind == "learner":
        specs = (spec for _, spec in learner.walk() if spec.plugin.kind == "learner")
        yield from ((spec.plugin, error.method) for spec in specs)
    for spec in vars(error.plugin).values():
        if isinstance(spec, Spec) and (
            method := _DELEGATED_METHODS.get((error.method, spec.plugin.kind))
        ):
            sampler = type(error.plugin.game.function_class), "sample"
            yield sampler if spec.plugin is Random else (spec.plugin, method)


def _format_round(t: int | None) -> str:
    return "" if t is None else f" in round {t + 1} (t = {t})"
