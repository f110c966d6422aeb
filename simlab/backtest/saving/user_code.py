"""Storing by value the classes and functions that cannot be imported, such as a script's.

Running another Python version's bytecode can crash the interpreter. Such a function is therefore
compiled again from its source file.
"""

import dis
import inspect
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from simlab.compiler.decorator import compiled
from simlab.compiler.members import CheckLevel, FieldDescriptor, unwrap_method
from simlab.plugins.overrides import is_built_in
from simlab.plugins.parameters import get_public_annotations

_GENERATED_ATTRIBUTES = {
    *("__dict__", "__weakref__", "_abc_impl", "__annotate_func__", "__annotations_cache__"),
    *("__check_level__", "__methods__"),
}
_CONSTANT_OPCODES = ("LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")


def get_class_state(cls: type) -> dict[str, Any]:
    """Return the body of the user's class `cls`, without the attributes that simlab added."""
    namespace = {"__annotations__": get_public_annotations(cls)}
    for name, member in vars(cls).items():
        if isinstance(member, FieldDescriptor):
            if not hasattr(member, "class_value"):
                continue
            member = member.class_value
        member = unwrap_method(member) if inspect.isfunction(member) else member
        is_added = inspect.isfunction(member) and is_built_in(member)
        if not (is_added or inspect.ismemberdescriptor(member) or name in _GENERATED_ATTRIBUTES):
            namespace[name] = member
    level = vars(cls).get("__check_level__")
    has_guards = None if level is None else level is CheckLevel.GUARDS
    return {"namespace": namespace, "checked": has_guards}


def find_class(module_name: str, qualified_name: str) -> type | None:
    """Return the running program's class `qualified_name`, or None if undefined."""
    member = getattr(sys.modules.get(module_name), qualified_name, None)
    return member if isinstance(member, type) else None


def create_class(metaclass: type, name: str, bases: Any, namespace: dict[str, Any]) -> type:
    """Create the empty class `name`. `set_class_state` adds methods, which may refer to it."""
    return types.new_class(
        name, bases, {"metaclass": metaclass}, lambda body: body.update(namespace)
    )


def set_class_state(cls: Any, state: dict[str, Any]) -> None:
    """Apply `state` from `get_class_state` to `cls`, and recompile a compiled class."""
    for name, member in state["namespace"].items():
        setattr(cls, name, member)
    super(cls, cls).__init_subclass__()
    if state["checked"] is not None:
        compiled(checked=state["checked"])(cls)


def describe_code(code: Any) -> dict[str, Any]:
    """Return the properties of `code` that are independent of the Python version.

    Parameters
    ----------
    code
        A code object, or an object with its `co_` attributes.
    """
    nested = list(_walk_code(code))
    constants = [value for block in nested for value in block.co_consts]
    for block in nested:
        if isinstance(block, CodeType):  # Some constants are only in the instructions.
            instructions = dis.get_instructions(block)
            constants += [op.argval for op in instructions if op.opname.endswith(_CONSTANT_OPCODES)]
    return {
        "name": code.co_qualname,
        "line": code.co_firstlineno,
        "arguments": code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
        "free_variables": code.co_freevars,
        "names": {name for block in nested for name in block.co_names if name[:2] != "__"},
        "constants": set(_flatten_constants(constants)),
    }


def _flatten_constants(values: Any) -> Iterator[int | float | str]:
    """Yield the scalars in `values`; constant folding and docstring indents vary by version."""
    for value in values:
        if isinstance(value, slice):
            yield from _flatten_constants((value.start, value.stop, value.step))
        elif isinstance(value, tuple | frozenset):
            yield from _flatten_constants(value)
        elif type(value) in (int, float, str):
            yield " ".join(value.split()) if isinstance(value, str) else value


def find_code(description: dict[str, Any], module_globals: Any, directory: Path) -> CodeType | None:
    """Return this Python version's code object that matches `description`, or None.

    Parameters
    ----------
    description
        The result of `describe_code` for the stored function.
    module_globals
        The `__name__` and `__file__` of the module that defined the function.
    directory
        Another directory to search for that file.
    """
    for roots in _list_sources(module_globals, directory):
        codes = [code for root in roots for code in _walk_code(root)]
        matches = [code for code in codes if _is_match(code, description)]
        if len(matches) > 1:
            matches = [code for code in matches if code.co_firstlineno == description["line"]]
        if len(matches) == 1:
            return matches[0]  # type: ignore[no-any-return]
    return None


def _is_match(code: CodeType, stored: dict[str, Any]) -> bool:
    if code.co_qualname != stored["name"]:
        return False
    current = describe_code(code)
    is_equal = all(current[key] == stored[key] for key in ("arguments", "free_variables", "names"))
    return is_equal and stored["constants"] <= current["constants"]


def _list_sources(module_globals: Any, directory: Path) -> Iterator[list[CodeType]]:
    """Yield the code of the module's stored, moved and current files, then of its functions."""
    current = getattr(sys.modules.get(module_globals.get("__name__", "")), "__dict__", {})
    stored_file = module_globals.get("__file__")
    moved_file = stored_file and directory / Path(stored_file).name
    for file in filter(None, (stored_file, moved_file, current.get("__file__"))):
        with suppress(OSError, SyntaxError):
            yield [compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)]
    members = list(current.values())
    members += [member for cls in members if isinstance(cls, type) for member in vars(cls).values()]
    yield list({unwrap_method(item).__code__ for item in members if inspect.isfunction(item)})


def _walk_code(code: Any) -> Iterator[Any]:
    yield code
    for constant in code.co_consts:
        if hasattr(constant, "co_consts"):
            yield from _walk_code(constant)
