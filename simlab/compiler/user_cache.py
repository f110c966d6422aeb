"""Replacement of Numba's cache with `CodeCache` for a user's functions with `cache=True`.

Numba's cache does not detect changes to constants and functions imported from another file.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partialmethod
from typing import Any, cast

lazy from simlab.compiler.code_cache import CodeCache
lazy from simlab.compiler.numba_internals import CFunc, Dispatcher, UFuncDispatcher

type UserModulePredicate = Callable[[dict[str, Any]], bool]
"""A predicate that takes a module's globals and is True for a user's module."""

_lock = threading.Lock()
_undo_stack: list[ExitStack] = []


def install_cache(is_user_module: UserModulePredicate) -> None:
    """Use `CodeCache` for functions defined from now on in modules that match `is_user_module`."""

    def enable_caching(self: Any, original: Any) -> None:
        function = getattr(self, "py_func", None) or self._pyfunc  # The latter is a CFunc's.
        if not is_user_module(function.__globals__):
            original(self)
        elif isinstance(self, Dispatcher):
            cast(Any, self)._cache = CodeCache(self)

    with _lock:
        _undo_stack.append(undo := ExitStack())
        for cls in list[Any]([Dispatcher, UFuncDispatcher, CFunc]):
            undo.callback(setattr, cls, "enable_caching", vars(cls)["enable_caching"])
            cls.enable_caching = partialmethod(enable_caching, cls.enable_caching)


@contextmanager
def use_cache(is_user_module: UserModulePredicate) -> Iterator[None]:
    """Apply `install_cache` within a `with` block, and restore Numba's cache on exit."""
    install_cache(is_user_module)
    try:
        yield
    finally:
        with _lock:
            _undo_stack.pop().close()  # The latest entry may belong to another thread.
