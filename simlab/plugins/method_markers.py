"""Decorators that declare a property of one of a learner's methods.

The declaration is stored on the function, so an override of the method does not inherit it.
"""

from collections.abc import Callable
from typing import Any


def mark_forwarding[MethodT](on_forecast: MethodT) -> MethodT:
    """Declare that `on_forecast` at most calls sublearners, so a batch need not stop for it.

    Parameters
    ----------
    on_forecast : callable
        A learner's `on_forecast` method.

    Returns
    -------
    callable
        The same method.

    Examples
    --------
    >>> from simlab.toolkit import mark_forwarding
    >>> class WrapperLearner(simlab.ForecastLearner):
    ...     @mark_forwarding
    ...     def on_forecast(self, t):
    ...         self.inner.on_forecast(t)
    """
    on_forecast.is_forwarding = True  # type: ignore[attr-defined]
    return on_forecast


def mark_class_agnostic[MethodT](bound: MethodT) -> MethodT:
    """Declare that `bound` depends on the function class only through its best losses.

    An unmarked `bound` is not called if the function class redefines its members but inherits
    metadata, such as `greatest_variation`, from a built-in class.

    Parameters
    ----------
    bound : callable
        A learner's `bound` method.

    Returns
    -------
    callable
        The same method.

    Examples
    --------
    >>> from simlab.toolkit import mark_class_agnostic
    >>> class TrivialLearner(simlab.Learner):
    ...     @mark_class_agnostic
    ...     def bound(self):
    ...         return self.game.horizon * self.game.loss.range()
    """
    bound.is_class_agnostic = True  # type: ignore[attr-defined]
    return bound


def enable_if[MethodT](condition: Callable[[Any], Any]) -> Callable[[MethodT], MethodT]:
    """Declare that `play` is faster than the kernel's loop only if `condition` holds.

    Parameters
    ----------
    condition : callable
        A predicate of the started learner. If it is false, the kernel plays single rounds.

    Returns
    -------
    callable
        A decorator for a learner's `play` method.

    Examples
    --------
    >>> from simlab.toolkit import enable_if
    >>> class ZeroLearner(simlab.Learner):
    ...     @enable_if(lambda learner: learner.game.horizon > 1000)
    ...     def play(self, t, examples, labels):
    ...         return 0 * labels
    """

    def mark_method(play: MethodT) -> MethodT:
        play.condition = condition  # type: ignore[attr-defined]
        return play

    return mark_method
