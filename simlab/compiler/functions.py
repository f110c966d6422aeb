"""Compiled functions with a disk cache, and a CPU clock that excludes compilation time."""

import logging
import time
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba

from simlab.compiler.cache_directory import find_cache_directory
from simlab.compiler.callees import CalleeCompiler
from simlab.compiler.code_cache import CodeCache
from simlab.compiler.numba_internals import CPUDispatcher, event


def jit_function(function: Callable[..., Any], **options: Any) -> Any:
    """Return `numba.njit(function, **options)` with a disk cache and IEEE 754 division."""
    dispatcher = _create_dispatcher(function, options)
    if isinstance(dispatcher, CPUDispatcher):  # False under NUMBA_DISABLE_JIT.
        dispatcher.__class__ = _JitDispatcher
        dispatcher.options = options
    return dispatcher


def _create_dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher = numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher._cache = CodeCache(dispatcher, tracks_overloads=False)
    return dispatcher


class _JitDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A dispatcher that gives compiled callers a second dispatcher, without machine code."""

    @cached_property
    def _callee(self) -> Any:
        options = {"no_cpython_wrapper": True, "pipeline_class": CalleeCompiler}
        return _create_dispatcher(self.py_func, self.options | options)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


class _CompileTimer(event.Listener):  # type: ignore[misc]
    """A listener that sums the CPU time of compiling and loading, and logs the first compile."""

    seconds = 0.0
    depth = 0

    def on_start(self, start_event: event.Event) -> None:
        if not self.depth:
            self.seconds -= time.thread_time()
        self.depth += 1
        if start_event.kind == "numba:compile":
            _log_first_compilation()

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += time.thread_time()


@cache
def _log_first_compilation() -> None:
    if find_cache_directory(Path(__file__).parent, numba.config.CACHE_DIR):
        logging.getLogger("simlab").info("Compiling for this machine; later runs reuse it.")
    else:
        logging.getLogger("simlab").warning(
            "Compiling in every run and worker, because no cache directory is writable by you "
            "alone. Set NUMBA_CACHE_DIR to a private directory."
        )


_compile_timer = _CompileTimer()
event.register("numba:compiler_lock", _compile_timer)
event.register("numba:compile", _compile_timer)


def get_cpu_seconds() -> float:
    """Return this thread's CPU seconds, excluding the time spent in the compiler."""
    return time.thread_time() - _compile_timer.seconds
