"""The decorator with which users compile their plugins."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from simlab.compiler.classes import jit_class
from simlab.compiler.members import CheckLevel


@overload
def compiled[TargetT: Callable[..., Any]](target: TargetT, /) -> TargetT: ...
@overload
def compiled[TargetT: Callable[..., Any]](
    *, checked: bool = True
) -> Callable[[TargetT], TargetT]: ...
def compiled(target: Any = None, /, *, checked: bool = True) -> Any:
    """Compile the per-round methods of a learner, an adversary or a loss with Numba.

    The class stays a Python class, and gives the same results as without the decorator. If it uses
    an unsupported construct, it runs as Python, with a warning.

    Parameters
    ----------
    target : class, optional
        The class to compile. If omitted, the result is a decorator that applies `checked`.
    checked : bool
        If False, omit the run-time checks of indices, shapes and overflow. That is faster and
        unsafe.

    Returns
    -------
    class
        `target`, modified in place.

    Examples
    --------
    >>> @simlab.compiled
    ... class PreviousLabel(simlab.Learner):
    ...     def start(self):
    ...         self.label = 0.0
    ...
    ...     def predict(self, t, x):
    ...         return self.label
    ...
    ...     def update(self, t, x, y):
    ...         self.label = y
    >>> live = simlab.learner(PreviousLabel)
    >>> live.predict(0.5)
    0.0
    """
    if target is None:
        return partial(compiled, checked=checked)
    if not isinstance(target, type):
        return target  # A function is compiled with the methods that call it.
    return jit_class(target, checks=CheckLevel.GUARDS if checked else CheckLevel.ALLOWLIST)
