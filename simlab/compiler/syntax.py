"""The restrictions on a user's compiled code that need no types: syntax, globals and locals."""

import dis
import inspect
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from simlab.compiler.code_cache import list_code_objects
from simlab.compiler.errors import CompileError
from simlab.compiler.functions import jit_function
from simlab.compiler.numba_internals import ir, ir_utils

_UNSUPPORTED_OPCODES = {
    "PUSH_EXC_INFO": "`try` or `with`",
    "MAKE_FUNCTION": "a generator expression, a lambda or a nested function",
    "YIELD_VALUE": "`yield`",
    "DELETE_FAST": "`del`",
    "STORE_GLOBAL": "assignment to a global",
    "STORE_DEREF": "assignment to a closure variable",
    "BUILD_MAP": "a dict",
    "BUILD_SET": "a set",
    "IMPORT_NAME": "`import`",
}
_LIBRARY_DIRECTORIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def verify_syntax(code: CodeType) -> None:
    """Raise `CompileError` if `code` has a construct that is never compiled."""
    if code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        reason = "variadic and keyword-only parameters are not supported"
        raise CompileError(reason, code.co_filename, code.co_firstlineno)
    line = code.co_firstlineno
    instructions = list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions):
        if construct := _UNSUPPORTED_OPCODES.get(instruction.opname):
            line = next(filter(None, (i.line_number for i in instructions[index:])), line)
            raise CompileError(f"{construct} is not supported", code.co_filename, line)


def find_global_error(name: str, value: Any, reader: FunctionType) -> str | None:
    """Return why `reader` cannot treat a global or a class attribute as a constant, or None."""
    if isinstance(value, tuple):
        if reason := next(filter(None, (find_global_error(name, v, reader) for v in value)), ""):
            return reason
    elif isinstance(value, np.ndarray) and (value.flags.writeable or value.base is not None):
        return f"`{name}` is a global array, which may change. Assign it to an attribute in start()"
    elif isinstance(value, list | dict | set):
        return f"`{name}` is a global {type(value).__name__}, which is not supported"
    elif type(value) is int and not -(2**63) <= value < 2**63:
        return "an integer of more than 64 bits is not supported"
    if isinstance(value, int | float | str | tuple | None) and name in find_assigned_names(reader):
        return f"`{name}` is assigned by another function, so it is not a constant"
    return None


def is_library_function(function: FunctionType, caller: FunctionType) -> bool:
    """Return True if `function` is from an installed package other than simlab or the caller's."""
    package, own_package = ((f.__module__ or "").partition(".")[0] for f in (function, caller))
    is_installed = function.__code__.co_filename.startswith((*_LIBRARY_DIRECTORIES, "<frozen"))
    return is_installed and package not in ("simlab", own_package)


@lru_cache(maxsize=16)
def find_assigned_names(reader: FunctionType) -> set[str]:
    """Return the globals and the class or module attributes that `reader`'s module may rebind."""
    names = set()
    for function in _iterate_functions(reader):
        for code in list_code_objects(function.__code__):
            instructions = list(dis.get_instructions(code))
            for index, current in enumerate(instructions):
                # `target.name += value` starts with the target, COPY and LOAD_ATTR.
                previous = instructions[index - 1]
                is_augmented = current.opname == "LOAD_ATTR" and previous.opname == "COPY"
                target = instructions[index - 1 - is_augmented]
                if current.opname == "STORE_GLOBAL" or (
                    (current.opname == "STORE_ATTR" or is_augmented) and _loads_namespace(target)
                ):
                    names.add(current.argval)
    return names


def _loads_namespace(instruction: dis.Instruction) -> bool:
    """Return True for a global, `cls`, `self.__class__`, or a call such as `type(self)`."""
    name = instruction.argval[-1] if isinstance(instruction.argval, tuple) else instruction.argval
    return instruction.opname in ("LOAD_GLOBAL", "CALL") or name in ("cls", "__class__")


def _iterate_functions(reader: FunctionType) -> Iterator[FunctionType]:
    """Yield the functions and methods of the module that defines `reader`."""
    for value in list(reader.__globals__.values()):
        for member in list(vars(value).values()) if isinstance(value, type) else [value]:
            function = inspect.unwrap(member) if isinstance(member, FunctionType) else None
            if isinstance(function, FunctionType) and function.__globals__ is reader.__globals__:
                yield function


def guard_unbound_locals(function_ir: Any) -> None:
    """Make a read of an unassigned local raise. Numba would read zero.

    CPython compiles every read that may find its variable unassigned to LOAD_FAST_CHECK.
    """
    instructions = dis.get_instructions(function_ir.func_id.code)
    reads = {(i.argval, i.line_number) for i in instructions if i.opname == "LOAD_FAST_CHECK"}
    entry = function_ir.blocks[min(function_ir.blocks)]
    flags = {name: entry.scope.redefine(f"{name}_is_assigned", entry.loc) for name, _ in reads}
    for block in function_ir.blocks.values() if flags else ():
        body = [
            ir.Assign(ir.Const(False, entry.loc), flag, entry.loc)
            for flag in (flags.values() if block is entry else ())
        ]
        for statement in block.body:
            location = statement.loc
            target = statement.target if isinstance(statement, ir.Assign) else None
            for variable in statement.list_vars():
                name = variable.name.partition(".")[0]
                if variable is not target and (name, location.line) in reads:
                    body += _emit_assertion(flags[name], block.scope, location)
            body.append(statement)
            if target and (flag := flags.get(target.name.partition(".")[0])):
                body.append(ir.Assign(ir.Const(True, location), flag, location))
        block.body = body
    function_ir._definitions = ir_utils.build_definitions(function_ir.blocks)


def _emit_assertion(flag: Any, scope: Any, location: Any) -> list[Any]:
    callee, result = (scope.redefine("$assertion", location) for _ in range(2))
    return [
        ir.Assign(ir.Global("require_assigned", require_assigned, location), callee, location),
        ir.Assign(ir.Expr.call(callee, [flag], (), location), result, location),
    ]


@jit_function
def require_assigned(is_assigned: bool) -> None:
    """Raise `UnboundLocalError` unless `is_assigned`."""
    if not is_assigned:
        raise UnboundLocalError("a local variable is read before it is assigned")
