"""Compilation without machine code, for functions that only compiled code calls.

Numba copies a callee's LLVM code into each of its callers, so the callee's own machine code and
Python wrapper would never run.
"""

from typing import Any

from simlab.compiler.numba_internals import codegen, compiler


class CalleeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is linked into callers, and never given to the JIT engine."""

    def _optimize_final_module(self) -> None:
        """Do nothing: each caller optimizes the whole module after linking."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def serialize_using_object_code(self) -> Any:
        return self.serialize_using_bitcode()

    @property
    def codegen(self) -> CalleeLibrary:
        return self  # Numba uses this only to call `set_env`.

    def set_env(self, name: str, environment: Any) -> None:
        """Do nothing: `CodeCache.save_overload` sets the environment in each caller."""


class CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's compiler, with a `CalleeLibrary` as its output."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = CalleeLibrary(self.state.targetctx.codegen(), "callee")
