"""Compilation of functions and classes with Numba, from source that also runs as Python.

An instance of a compiled class stays an ordinary Python object. At the first call of a compiled
method, the attributes that such methods use are laid out in a block of memory (`fields`), which
Python and compiled code then share. Each method is compiled for that layout (`object_types`).

One plugin calls another through a table of function pointers (`interfaces`). A mixture is therefore
compiled once for all sublearners, and calls an uncompiled sublearner through a callback.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from simlab.compiler.classes import jit_class
from simlab.compiler.functions import get_cpu_seconds as get_cpu_seconds
from simlab.compiler.functions import jit_function
from simlab.compiler.members import CheckLevel
from simlab.compiler.members import uncompiled as uncompiled


@overload
def jit[TargetT: Callable[..., Any]](target: TargetT, /) -> TargetT: ...
@overload
def jit[TargetT: Callable[..., Any]](**options: Any) -> Callable[[TargetT], TargetT]: ...
def jit(target: Any = None, /, **options: Any) -> Any:
    """Compile a built-in function or class, and cache the machine code on disk.

    Indices and integer overflow are not checked, and division follows IEEE 754.

    Parameters
    ----------
    target : function or class, optional
        The definition to compile. If omitted, the result is a decorator that applies `options`.
    **options
        For a function, options of `numba.njit`. For a class that is not a plugin, `entries`: the
        names of the methods that run compiled when Python calls them (default: the public methods).

    Returns
    -------
    function or class
        A Numba dispatcher for a function, or the same class with compiled entry points.

    Examples
    --------
    >>> from simlab.toolkit import jit
    >>> @jit
    ... def square(x):
    ...     return x * x
    >>> square(3.0)
    9.0
    """
    if target is None:
        return partial(jit, **options)
    if isinstance(target, type):
        return jit_class(target, checks=CheckLevel.NONE, **options)
    return jit_function(target, **options)
