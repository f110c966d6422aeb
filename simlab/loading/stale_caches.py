"""Refreshing the user's `functools.cache` and `numba.njit` functions after a change in memory.

Both keep the values that their globals had at the first call. A worker starts with empty caches,
so without this a game in the calling process would differ from the same game in a run.
"""

import functools
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from simlab.loading.sources import is_user_module
from simlab.loading.user_modules import is_private
from simlab.plugins.overrides import is_built_in
lazy from simlab.compiler.code_cache import (
    CodeCache,
    compute_digest,
    list_referenced_names,
    resolve_globals,
)
lazy from simlab.compiler.numba_internals import Dispatcher

_CACHED_FUNCTION_TYPE = type(functools.cache(int))
_digests: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""For each function: the digest of its code and globals at the latest refresh."""


def refresh_caches(plugins: Iterable[type]) -> None:
    """Refresh each cached function reachable from `plugins` whose globals have changed."""
    stale = []
    for function in _find_cached_functions(plugins):
        try:
            digest = compute_digest(function)
        except RecursionError, ValueError:  # a global that contains itself, or an unbound cell
            stale.append(function)
            continue
        # The user may have compiled it before a change. Recompiling once loses no data.
        is_unknown = isinstance(function, Dispatcher) and not is_private(function.__module__)
        if _digests.get(function, None if is_unknown else digest) != digest:
            stale.append(function)
        _digests[function] = digest
    while stale:
        _refresh_function(stale.pop(), stale)


def _refresh_function(function: Any, pending: list[Any]) -> None:
    """Clear or recompile `function`, after its callees in `pending`, whose code it links."""
    if type(function) is _CACHED_FUNCTION_TYPE:
        function.cache_clear()
        return
    names = list_referenced_names(function.py_func.__code__)
    values = resolve_globals(function.py_func)
    for callee in list(pending):
        if callee in pending and (callee.__name__ in names or any(callee is v for v in values)):
            pending.remove(callee)
            _refresh_function(callee, pending)
    if function.signatures:
        if function.stats.cache_path:  # Numba would store the new code as that of the source file.
            function._cache = CodeCache(function)
        function.recompile()


def _find_cached_functions(plugins: Iterable[type]) -> set[Any]:
    """Search the user's modules and classes that are reachable from `plugins` through globals."""
    is_user_name = functools.cache(lambda name: name == "__main__" or is_user_module(str(name)))
    pending: list[Any] = [base for p in plugins if not is_built_in(p) for base in p.__mro__]
    functions, visited = set(), set()
    while pending:
        value = pending.pop()
        kind = type(value)  # `isinstance` would load a lazy import or a proxy's target.
        is_cached = kind is _CACHED_FUNCTION_TYPE or issubclass(kind, Dispatcher)
        if kind in (staticmethod, classmethod):
            pending.append(value.__func__)
        elif id(value) not in visited and (
            is_cached or issubclass(kind, type | ModuleType | FunctionType)
        ):
            visited.add(id(value))
            name = getattr(value, "__name__" if issubclass(kind, ModuleType) else "__module__", "")
            if is_user_name(name):
                functions.update([value] * is_cached)
                pending += [sys.modules.get(name), *vars(value).values()]
    return functions
