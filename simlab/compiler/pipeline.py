"""Numba's compiler pipeline, with added passes that fold constants and verify a user's code."""

from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numba

from simlab.compiler.callees import CalleeCompiler
from simlab.compiler.code_cache import CodeCache, compute_digest
from simlab.compiler.constant_folding import ConstantFolder
from simlab.compiler.lowering import CheckedLowering
from simlab.compiler.members import CheckLevel, get_compiler_digest
from simlab.compiler.numba_internals import (
    compiler,
    compiler_machinery,
    typed_passes,
    untyped_passes,
)
from simlab.compiler.super_opcode import register_super_opcode
from simlab.compiler.syntax import guard_unbound_locals, verify_syntax
lazy from simlab.compiler.verification import Verifier

_dispatchers: WeakKeyDictionary[FunctionType, dict[Any, Any]] = WeakKeyDictionary()


def get_dispatcher(
    function: FunctionType, *, checks: CheckLevel, from_python: bool = False, role: str = ""
) -> Any:
    """Return the cached dispatcher of `function` at the check level `checks`.

    Numba treats globals as constants, so the cache key includes a digest of `function` and its
    globals. A method passes `role` instead, because the type of its `self` includes that digest.
    """
    dispatchers = _dispatchers.setdefault(function, {})
    # A reloader can replace the code and the defaults of a function in place.
    definition = function.__code__, repr((function.__defaults__, function.__kwdefaults__))
    key = checks, from_python, role or compute_digest(function), definition
    if key not in dispatchers:
        if checks:
            verify_syntax(function.__code__)
        has_guards, is_callee = checks is CheckLevel.GUARDS, not (from_python or role == "table")
        dispatcher = dispatchers[key] = numba.njit(
            _copy_without_annotations(function),
            boundscheck=has_guards,
            error_model="python" if has_guards else "numpy",
            no_cpython_wrapper=not from_python,
            no_cfunc_wrapper=True,
            pipeline_class=_PIPELINES[bool(checks), is_callee],
        )
        dispatcher._cache = CodeCache(dispatcher, bool(checks), get_compiler_digest())
    return dispatchers[key]


def _copy_without_annotations(function: FunctionType) -> FunctionType:
    """Copy `function` without annotations, because Numba fails on their unbound names."""
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
    copy.__doc__ = function.__doc__
    return copy


class _FoldingPass(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "simlab_fold"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        checks = CheckLevel.NONE
        if isinstance(state.pipeline, _VerifyingCompiler):
            checks = CheckLevel.GUARDS if state.flags.boundscheck else CheckLevel.ALLOWLIST
        get_callee = partial(get_dispatcher, checks=checks)
        ConstantFolder(state.func_ir, state.args, state.typingctx, get_callee, bool(checks)).run()
        if checks is CheckLevel.GUARDS:
            guard_unbound_locals(state.func_ir)
        return True


class _VerificationPass(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "simlab_verify"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        Verifier(state).run()
        return True


class _LoweringPass(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "simlab_lower"
    lowering_class = CheckedLowering


register_super_opcode()
for _pass_class in (_FoldingPass, _VerificationPass, _LoweringPass):
    compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)(_pass_class)


class _ConstantFoldingCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(_FoldingPass, untyped_passes.InlineClosureLikes)
        manager.passes = [
            (_LoweringPass if cls is typed_passes.NativeLowering else cls, description)
            for cls, description in manager.passes
        ]
        manager.finalize()
        return [manager]


class _VerifyingCompiler(_ConstantFoldingCompiler):
    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.add_pass_after(_VerificationPass, typed_passes.NopythonTypeInference)
        manager.finalize()
        return [manager]


class _FoldingCalleeCompiler(_ConstantFoldingCompiler, CalleeCompiler):
    pass


class _VerifyingCalleeCompiler(_VerifyingCompiler, CalleeCompiler):
    pass


_PIPELINES = {
    (False, False): _ConstantFoldingCompiler,
    (False, True): _FoldingCalleeCompiler,
    (True, False): _VerifyingCompiler,
    (True, True): _VerifyingCalleeCompiler,
}
"""Keyed by whether the function is a user's, and whether only compiled code calls it."""
