"""Translation of statements of Numba's typed IR to the allowlist's templates and type names."""

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from simlab.compiler import values
from simlab.compiler.draws import DRAW_TYPE
from simlab.compiler.numba_internals import OPERATORS_TO_BUILTINS, ir
from simlab.compiler.object_types import AddressType

OPERAND_NAMES = "abcdefghijklmnopqrstuvwxyz"
_SCALAR_NAMES = {types.boolean: "bool", types.int64: "int", types.float64: "float"}
_OPERATOR_SYMBOLS = OPERATORS_TO_BUILTINS | {
    operator.not_: "not ",
    operator.matmul: "@",
    operator.imatmul: "@=",
}
_NAMESPACES = {"": builtins, "math.": math, "np.": np, "np.linalg.": np.linalg}
_METHOD_NAMES: dict[Any, str] = {values.get_item: "item", values.draw_integer: "integers"}
"""The functions that `constant_folding` substitutes for methods."""
_CLASS_NAMES = {
    types.SliceType: "slice",
    types.RangeType: "range",
    types.NoneType: "None",
    types.UnicodeType: "str",
    types.NumPyRandomGeneratorType: "rng",
    types.List: "list",
    types.ListType: "typed_list",
    types.DictType: "typed_dict",
}


class Operation(NamedTuple):
    """A template such as `"a + b"`, and the variables that its letters stand for."""

    template: str
    operands: list[Any]


def unwrap_type(numba_type: Any) -> Any:
    """Return the type of an operand at run time. Unwrapping None raises `TypeError`."""
    numba_type = types.unliteral(numba_type)
    if isinstance(numba_type, types.Optional):
        return unwrap_type(numba_type.type)
    return types.float64 if numba_type == DRAW_TYPE else numba_type


def get_type_names(numba_type: Any) -> list[str]:
    """Return the allowlist's names for a type, the most specific first. It may have none."""
    value_type = unwrap_type(numba_type)
    if isinstance(numba_type, types.Optional):
        return [*get_type_names(value_type), "optional"]
    if isinstance(numba_type, types.StringLiteral):
        return [repr(numba_type.literal_value), "str"]
    if value_type in _SCALAR_NAMES:
        return [_SCALAR_NAMES[value_type]]
    if (
        isinstance(value_type, types.Array)
        and value_type.dtype in _SCALAR_NAMES
        and value_type.ndim
    ):
        return [f"{_SCALAR_NAMES[value_type.dtype]}[{',' * (value_type.ndim - 1)}]"]
    if isinstance(value_type, types.BaseTuple):
        items = (get_type_names(item) or [str(item)] for item in value_type)
        return [f"({','.join(names[0] for names in items)})", "tuple"]
    if isinstance(value_type, types.NumberClass):
        return [f"np.{value_type.instance_type}"]
    return [name for base, name in _CLASS_NAMES.items() if isinstance(value_type, base)]


def contains_objects(numba_type: Any) -> bool:
    """Return True for a compiled object, a component, or an array or iterator of components."""
    value_type = unwrap_type(numba_type)
    return isinstance(getattr(value_type, "dtype", value_type), AddressType)


def describe_statement(
    statement: Any, get_type: Callable[[Any], Any], get_definition: Callable[[Any], Any]
) -> Operation | None:
    """Return the operation of an item assignment or a supported expression, else None."""
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
        return Operation("a[b] = c", [statement.target, index, statement.value])
    node = statement.value
    match node.op:
        case "binop" if node.fn is operator.contains:
            return Operation("b in a", [node.lhs, node.rhs])
        case "binop" | "inplace_binop":
            is_scalar = node.op == "inplace_binop" and not unwrap_type(get_type(node.lhs)).mutable
            symbol = _OPERATOR_SYMBOLS[node.immutable_fn if is_scalar else node.fn]
            return Operation(f"a {symbol} b", [node.lhs, node.rhs])
        case "unary":
            return Operation(f"{_OPERATOR_SYMBOLS[node.fn]}a", [node.value])
        case "getitem":
            return Operation("a[b]", [node.value, node.index])
        case "static_getitem":
            return Operation("a[b]", [node.value, node.index_var])
        case "getattr":
            return Operation(f"a.{node.attr}", [node.value])
        case "getiter" | "exhaust_iter":
            return Operation("iter(a)", [node.value])
        case "call":
            return _describe_call(node, get_type(node.func), get_definition(node.func))
    return None


def _describe_call(call: Any, callee_type: Any, definition: Any) -> Operation:
    operands, function = list(call.args), getattr(callee_type, "typing_key", None)
    if isinstance(callee_type, types.BoundFunction):
        is_direct = isinstance(definition, ir.Expr) and definition.op == "getattr"
        name = f"a.{definition.attr}" if is_direct else "a.method"
        operands.insert(0, definition.value if is_direct else call.func)
    elif isinstance(callee_type, types.NumberClass):
        name = f"np.{callee_type.instance_type}"
    elif function in _METHOD_NAMES:
        name = f"a.{_METHOD_NAMES[function]}"
    else:
        name = _get_qualified_name(function) if function else call.func.name
    keywords = dict(call.kws)
    labels = [""] * len(operands) + [f"{keyword}=" for keyword in keywords]
    arguments = [label + letter for label, letter in zip(labels, OPERAND_NAMES, strict=False)]
    text = ", ".join(arguments[name.startswith("a.") :])
    return Operation(f"{name}({text})", [*operands, *keywords.values()])


def _get_qualified_name(function: Any) -> str:
    name = getattr(function, "__name__", str(function))
    for prefix, module in _NAMESPACES.items():
        if getattr(module, name, None) is function:
            return prefix + name
    return f"{getattr(function, '__module__', None) or 'np.random'}.{name}"
