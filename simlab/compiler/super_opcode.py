"""Support for the opcode LOAD_SUPER_ATTR, which Numba's bytecode frontend lacks.

Python compiles `super().name` and `super(C, self).name` to this one instruction. It is translated
to a two-argument call of `super` and an attribute lookup, which `constant_folding` then resolves.
"""

from typing import Any

from simlab.compiler.numba_internals import byteflow, interpreter, ir


def _trace_stack(runner: Any, state: Any, instruction: Any) -> None:
    instance, owner, function = state.pop(), state.pop(), state.pop()
    proxy, result = state.make_temp(), state.make_temp()
    state.push(result)
    if instruction.arg & 1:  # A method call follows.
        state.push(state.make_null())
    state.append(instruction, operands=(function, owner, instance), proxy=proxy, result=result)


def _emit_ir(
    frontend: Any, instruction: Any, operands: tuple[str, ...], proxy: str, result: str
) -> None:
    function, *arguments = map(frontend.get, operands)
    frontend.store(ir.Expr.call(function, arguments, (), frontend.loc), proxy)
    name = frontend.code_names[instruction.arg >> 2]
    frontend.store(ir.Expr.getattr(frontend.get(proxy), name, frontend.loc), result)


def register_super_opcode() -> None:
    """Add the handlers to Numba, which looks them up by the opcode's name."""
    byteflow.TraceRunner.op_LOAD_SUPER_ATTR = _trace_stack
    interpreter.Interpreter.op_LOAD_SUPER_ATTR = _emit_ir
