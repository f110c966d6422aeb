"""Bytecode inspection of a learner subclass, to detect reads of the example or the game.

A parent's declaration, such as `takes_missing_values`, describes the parent's code. It stays true
of a subclass whose methods do not read the value that the declaration is about.
"""

import inspect
from collections.abc import Iterator
from functools import cached_property
from types import CodeType
from typing import Any
lazy import dis

type BytecodeOperation = tuple[str, Any]
"""An opcode's name and its argument. Every load of a local variable is named `VARIABLE`."""

HORIZON_AND_BOUNDS = frozenset({"horizon", "bounds", "function_class", "sublearner"})
LABEL_RANGE = frozenset(
    {"label_range", "label_width", "label_middle", "range", "lipschitz", "sublearner"}
)
_ROUND_METHODS = "predict", "update"
_NON_PLAYING_PREFIXES = "bound", "check_game", "rough_cost", "game_notes", "__annotate"
_ATTRIBUTE_OPCODES = "LOAD_ATTR", "STORE_ATTR", "LOAD_SUPER_ATTR"


def reads_game(classes: tuple[type, ...], attributes: frozenset[str]) -> bool:
    """Return True if a method of `classes` may read one of the game's `attributes`.

    Parameters
    ----------
    classes
        The subclasses and mixins to inspect. Methods that cannot affect predictions are skipped.
    attributes
        The attribute names. Passing on `self.game`, or `self` to a function, may read any of them.
    """
    for name, code in iterate_methods(classes):
        if name.startswith(_NON_PLAYING_PREFIXES):
            continue
        operations = list_operations(code)
        for index, (opcode, argument) in enumerate(operations):
            if opcode == "LOAD_ATTR" and argument in attributes:
                return True
            is_game = (opcode, argument) == ("LOAD_ATTR", "game")
            # `Parent.update(self, ...)` is a call of the parent, as `super().update(...)` is.
            is_parent_call = operations[index - 1] == ("LOAD_ATTR", name)
            is_self = (opcode, argument) == ("VARIABLE", "self") and not is_parent_call
            if (is_game or is_self) and operations[index + 1][0] not in _ATTRIBUTE_OPCODES:
                return True
    return False


def reads_example(classes: tuple[type, ...], *, ignore_constant_index: bool = False) -> bool:
    """Return True if `predict` or `update` of `classes` uses `x` other than by forwarding it.

    Parameters
    ----------
    classes
        The subclasses and mixins to inspect.
    ignore_constant_index
        Whether to ignore reads such as `x[0]`, which an appended coordinate does not change.
    """
    for name, code in iterate_methods(classes):
        if name not in _ROUND_METHODS or code.co_argcount < 3:
            continue
        operations = list_operations(code)
        for index, operation in enumerate(operations):
            if operation != ("VARIABLE", code.co_varnames[2]) or _is_forwarded(operations, index):
                continue
            (opcode, argument), consumer = operations[index + 1 : index + 3]
            is_constant_index = opcode == "LOAD_SMALL_INT" and consumer == ("BINARY_OP", "[]")
            if not (ignore_constant_index and is_constant_index and argument >= 0):
                return True
    return False


def _is_forwarded(operations: list[BytecodeOperation], index: int) -> bool:
    """Return True if `operations[index]` loads the unchanged `x` of a `predict` or `update`."""
    preceding = [
        operation for operation in operations[:index] if operation != ("VARIABLE", "self")
    ][-2:]
    if len(preceding) < 2 or preceding[0][1] not in _ROUND_METHODS:
        return False
    following, second = operations[index + 1][0], operations[index + 2][0]
    is_operand = following in ("LOAD_ATTR", "BINARY_OP") or second == "BINARY_OP"
    return following.startswith("CALL") or not is_operand


def iterate_methods(classes: tuple[type, ...]) -> Iterator[tuple[str, CodeType]]:
    """Yield the name and the code of each method and property that `classes` define."""
    for cls in classes:
        for name, value in vars(cls).items():
            if isinstance(value, property | cached_property):
                value = value.fget if isinstance(value, property) else value.func
            if inspect.isfunction(value):
                yield name, inspect.unwrap(value).__code__


def find_reachable_names(plugin: type, method: str) -> set[str]:
    """Return the attribute and global names that `method` of `plugin` or its callees use."""
    methods, names, pending = list(iterate_methods(plugin.__mro__)), set[str](), [method]
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            operations = (
                op for key, code in methods if key == name for op in list_operations(code)
            )
            pending += [argument for _, argument in operations if isinstance(argument, str)]
    return names


def list_operations(code: CodeType) -> list[BytecodeOperation]:
    """Return the operations of `code` and of its nested functions, with fused opcodes split."""
    operations: list[BytecodeOperation] = []
    for instruction in dis.get_instructions(code):
        opcode, argument = instruction.opname, instruction.argval
        if "LOAD_FAST" in opcode or opcode == "LOAD_DEREF":
            names = argument if isinstance(argument, tuple) else (argument,)
            operations += [("VARIABLE", name) for name in names[opcode.startswith("STORE") :]]
        elif opcode not in ("PUSH_NULL", "EXTENDED_ARG", "COPY"):
            operations.append((opcode, instruction.argrepr if opcode == "BINARY_OP" else argument))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            operations += list_operations(constant)
    return [*operations, ("END", None)]
