"""The compiler pass that checks a user's typed code against the allowlist and inserts guards."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Never

from numba import types

from simlab.compiler import guards
from simlab.compiler.allowlist import Rule, find_rule
from simlab.compiler.errors import CompileError, format_location
from simlab.compiler.functions import jit_function
from simlab.compiler.numba_internals import ir, ir_utils
from simlab.compiler.object_types import AddressType, ObjectType
from simlab.compiler.operations import (
    OPERAND_NAMES,
    Operation,
    contains_objects,
    describe_statement,
    get_type_names,
    unwrap_type,
)
from simlab.compiler.values import copy_if_array
from simlab.core.draw import Draw

_CONTROL_FLOW_NODES = (
    *(ir.Jump, ir.Branch, ir.Return, ir.Del, ir.PopBlock),
    *(ir.StaticRaise, ir.DynamicRaise),
)
_DATA_FLOW_OPCODES = {
    *("phi", "cast", "null", "undef", "build_tuple", "build_list"),
    *("iternext", "pair_first", "pair_second"),
}
_STRUCTURAL_TYPES = (
    *(types.Module, types.Function, types.BoundFunction, types.Dispatcher, types.NumberClass),
    *(types.ExceptionClass, types.ExceptionInstance, types.NamedTupleClass),
    *(types.IteratorType, types.Pair, types.Phantom, types.UndefVar, types.Undefined),
)
"""The types of values that matter only through the calls and loops that use them."""
_COMPREHENSION_HELPERS = {"length_of_iterator", "range_iter_len", "empty_inferred"}
_INTEGER_OPERATIONS = re.compile(r"a (\+|-|\*|//|%|\*\*) b|[-+]a|(abs|min|max|np\.clip)\(.*")


class Verifier:
    """The verification pass for one function, between type inference and lowering.

    Parameters
    ----------
    state
        Numba's compiler state. Guards are inserted if its `flags.boundscheck` is set.
    """

    def __init__(self, state: Any) -> None:
        self._state = state
        self._blocks = state.func_ir.blocks
        self._definitions = ir_utils.build_definitions(self._blocks)
        self._possible_integers: set[str] = set()
        """The variables of type float64 that may hold an `int` in Python."""
        self._phi_guards: dict[int, list[Any]] = {label: [] for label in self._blocks}

    def run(self) -> None:
        """Raise `CompileError` at the first statement that is not allowed."""
        self._find_possible_integers()
        bodies = {
            label: [new for statement in block.body for new in self._verify_statement(statement)]
            for label, block in sorted(self._blocks.items())
        }
        for label, (*body, terminator) in bodies.items():
            self._blocks[label].body = [*body, *self._phi_guards[label], terminator]
        self._state.func_ir._definitions = ir_utils.build_definitions(self._blocks)

    def _verify_statement(self, statement: Any) -> list[Any]:
        """Return the statements that replace `statement`."""
        if isinstance(statement, _CONTROL_FLOW_NODES):
            return [statement]
        if isinstance(statement, ir.SetAttr):
            owner = self._get_type(statement.target)
            if not isinstance(owner, ObjectType):
                self._reject(f"assignment to `{statement.attr}` is not supported", statement)
            target_type = owner.slots[statement.attr].type
            return [*self._verify_conversion(statement.value, target_type, statement), statement]
        if isinstance(statement, ir.Assign):
            statements = self._verify_assignment(statement)
            if not _is_supported_type(result_type := self._get_type(statement.target)):
                is_recursive = isinstance(result_type, types.RecursiveCall)
                construct = "recursion" if is_recursive else f"a value of type {result_type}"
                self._reject(f"{construct} is not supported", statement)
            return statements
        if not isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._reject(f"`{type(statement).__name__.lower()}` is not supported", statement)
        return self._verify_operation(statement)

    def _verify_assignment(self, statement: Any) -> list[Any]:
        node, target_type = statement.value, self._get_type(statement.target)
        if not isinstance(node, ir.Expr | ir.Var):
            if isinstance(constant := getattr(node, "value", None), slice) and constant.step == 0:
                self._reject("a slice's step is zero", statement)
            return [statement]
        if isinstance(node, ir.Expr) and node.op == "phi":
            for source, label in zip(node.incoming_values, node.incoming_blocks, strict=True):
                if isinstance(source, ir.Var):
                    self._phi_guards[label] += self._verify_conversion(source, target_type, node)
            return [statement]
        if isinstance(node, ir.Var) or node.op in _DATA_FLOW_OPCODES:
            return [*self._verify_data_flow(statement, target_type), statement]
        return [statement] if self._is_structural(statement) else self._verify_operation(statement)

    def _verify_data_flow(self, statement: Any, target_type: Any) -> Iterator[Any]:
        node = statement.value
        if isinstance(node, ir.Var):
            yield from self._verify_conversion(node, target_type, statement)
        elif node.op == "cast" and not self._is_entry_point():
            yield from self._verify_conversion(node.value, self._state.return_type, statement)
        elif node.op == "build_list":
            self._verify_dtype(node.items, statement)
            for item in node.items:
                yield from self._verify_conversion(item, target_type.dtype, statement)

    def _verify_conversion(self, source: Any, target_type: Any, statement: Any) -> list[Any]:
        """Check the conversion of `source` to `target_type`, and return its guards."""
        source_type, target_type = unwrap_type(self._get_type(source)), unwrap_type(target_type)
        is_number = isinstance(target_type, types.Number)
        if source_type == types.boolean and is_number and not self._is_python_scalar(source):
            self._reject("one variable holds both booleans and numbers", statement)
        if source_type == types.int64 and target_type == types.float64:
            return self._emit_guard(guards.value_is_below_2_to_53, [source], statement)
        return []

    def _verify_dtype(self, operands: list[Any], statement: Any) -> None:
        """Reject an array that would be float64 here and may be int64 in Python."""
        floats = [v for v in operands if _get_item_type(self._get_type(v)) == types.float64]
        if floats and all(variable.name in self._possible_integers for variable in floats):
            self._reject("an array's dtype depends on a value that is int or float", statement)

    def _is_structural(self, statement: Any) -> bool:
        """Return True for expressions that compute nothing, or call code that is checked itself."""
        node = statement.value
        if node.op == "call":
            return not node.vararg and _is_trusted_callee(self._get_type(node.func))
        if node.op not in ("getattr", "static_getitem", "getiter", "exhaust_iter"):
            return False
        owner = unwrap_type(self._get_type(node.value))
        if node.op == "getattr":
            is_method = isinstance(self._get_type(statement.target), types.BoundFunction)
            return is_method or isinstance(owner, AddressType | types.Module | types.BaseNamedTuple)
        if node.op == "static_getitem":
            return isinstance(owner, types.BaseTuple)
        return isinstance(owner, types.IteratorType | types.BaseTuple)

    def _verify_operation(self, statement: Any) -> list[Any]:
        operation = self._describe_statement(statement)
        if operation is None:
            self._reject(f"`{statement.value.op}` is not supported", statement)
        template, operands = operation
        operand_types = [self._get_type(operand) for operand in operands]
        if any(map(contains_objects, operand_types)) and _OBJECT_OPERATIONS.fullmatch(template):
            return [statement]
        rule = find_rule(template, [self._get_type_names(operand) for operand in operands])
        if rule is None:
            self._reject(f"`{self._format_operation(operation)}` is not supported", statement)
        is_write = re.match(r"a(\[b\] | [-+*/])= |a\.fill", template)
        if is_write and isinstance(array := operand_types[0], types.Array) and not array.mutable:
            self._reject("the array is read-only", statement)
        if isinstance(statement, ir.Assign):
            if isinstance(self._get_type(statement.target), types.Array):
                self._verify_dtype(operands if "/" not in template else [], statement)
            return list(self._apply_rule(rule, operands, statement))
        return [*self._emit_guard(rule.precondition, operands, statement), statement]

    def _apply_rule(self, rule: Rule, operands: list[Any], statement: Any) -> Iterator[Any]:
        result = statement.target
        yield from self._emit_guard(rule.precondition, operands, statement)
        if rule.replacement:
            load, call = self._emit_call(rule.replacement, operands, statement)
            yield from (load, ir.Assign(call, result, statement.loc))
        else:
            yield statement
        yield from self._emit_guard(rule.postcondition, [result, *operands], statement)
        if result.name in self._possible_integers:
            guard = guards.possible_integer_is_below_2_to_53
            yield from self._emit_guard(guard, [result], statement)

    def _emit_guard(
        self, guard: Callable[..., bool] | None, operands: list[Any], statement: Any
    ) -> list[Any]:
        if guard is None or not self._state.flags.boundscheck:
            return []
        location = statement.loc
        load, call = self._emit_call(guard, operands, statement)
        condition = self._create_variable(types.boolean, location)
        source = format_location(location.filename, location.line)
        message = f'{source}: the condition "{guard.__name__.replace("_", " ")}" is false'
        check = ir.Expr("require", location, condition=condition, message=message)
        unused = self._create_variable(types.none, location)
        return [load, ir.Assign(call, condition, location), ir.Assign(check, unused, location)]

    def _emit_call(self, function: Any, operands: list[Any], statement: Any) -> tuple[Any, Any]:
        """Return a statement that loads `function`, and a call of it with the leading operands."""
        dispatcher, location = _get_dispatcher(function), statement.loc
        operands = operands[: dispatcher.py_func.__code__.co_argcount]
        callee = self._create_variable(dispatcher._numba_type_, location)
        call = ir.Expr.call(callee, operands, (), location)
        argument_types = tuple(unwrap_type(self._get_type(operand)) for operand in operands)
        self._state.calltypes[call] = self._state.typingctx.resolve_function_type(
            self._get_type(callee), argument_types, {}
        )
        return ir.Assign(ir.Global(function.__name__, dispatcher, location), callee, location), call

    def _create_variable(self, numba_type: Any, location: Any) -> Any:
        scope = next(iter(self._blocks.values())).scope
        variable = scope.define(f"$verified{len(self._state.typemap)}", location)
        self._state.typemap[variable.name] = numba_type
        return variable

    def _find_possible_integers(self) -> None:
        assignments = [s for block in self._blocks.values() for s in block.find_insts(ir.Assign)]
        pending = [s for s in assignments if unwrap_type(self._get_type(s.target)) == types.float64]
        while names := {s.target.name for s in pending if self._may_assign_integer(s)}:
            self._possible_integers |= names
            pending = [statement for statement in pending if statement.target.name not in names]

    def _may_assign_integer(self, statement: Any) -> bool:
        def may_be_integer(variable: Any) -> bool:
            is_integer = unwrap_type(self._get_type(variable)) in (types.int64, types.boolean)
            return is_integer or variable.name in self._possible_integers

        node = statement.value
        if isinstance(node, ir.Var):
            return may_be_integer(node)
        if not isinstance(node, ir.Expr):
            return False
        if node.op == "phi":
            return any(map(may_be_integer, node.list_vars()))
        if node.op == "getattr" and isinstance(owner := self._get_type(node.value), ObjectType):
            return (node.attr, types.int64) in owner.members.promoted_types
        callee_type = self._get_type(node.func) if node.op == "call" else None
        if getattr(callee_type, "typing_key", None) is copy_if_array:
            return may_be_integer(node.args[0])
        operation = self._describe_statement(statement)
        if operation is None or not _INTEGER_OPERATIONS.fullmatch(operation.template):
            return False
        combine = any if operation.template.startswith(("min", "max")) else all
        return combine(map(may_be_integer, operation.operands))

    def _is_python_scalar(self, variable: Any, depth: int = 0) -> bool:
        """Return True if, in Python, the variable cannot hold a NumPy scalar."""
        node = self._get_definition(variable)
        if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
            return type(node.value) in (bool, int, float)
        if isinstance(node, ir.Arg):
            return self._is_entry_point() and isinstance(self._get_type(variable), types.Number)
        if not isinstance(node, ir.Expr) or depth > 8:
            return False
        if node.op == "call":
            return getattr(self._get_type(node.func), "typing_key", 0) in (bool, int, float, len)
        return node.op in ("binop", "unary") and all(
            self._is_python_scalar(operand, depth + 1) for operand in node.list_vars()
        )

    def _is_entry_point(self) -> bool:
        """Return True for a method such as `predict`, which simlab calls with Python's numbers."""
        owner = self._state.args[0] if self._state.args else None
        name = self._state.func_id.func_name
        return isinstance(owner, ObjectType) and name in owner.members.interface_methods

    def _describe_statement(self, statement: Any) -> Operation | None:
        return describe_statement(statement, self._get_type, self._get_definition)

    def _get_type(self, variable: Any) -> Any:
        return self._state.typemap[variable.name]

    def _get_type_names(self, variable: Any) -> list[str]:
        names = get_type_names(self._get_type(variable))
        is_python_bool = names == ["bool"] and self._is_python_scalar(variable)
        return [*names, "python_bool"] if is_python_bool else names

    def _get_definition(self, variable: Any) -> Any:
        definitions = self._definitions[variable.name]
        node = definitions[0] if len(definitions) == 1 else None
        return self._get_definition(node) if isinstance(node, ir.Var) else node

    def _format_operation(self, operation: Operation) -> str:
        operand_types = map(self._get_type, operation.operands)
        names = [(get_type_names(item) or [str(item)])[0] for item in operand_types]
        by_letter = dict(zip(OPERAND_NAMES, names, strict=False))
        return re.sub(r"(?<![\w.])[a-z](?![\w=])", lambda m: by_letter[m[0]], operation.template)

    def _reject(self, reason: str, statement: Any) -> Never:
        raise CompileError(reason, statement.loc.filename, statement.loc.line)


_OBJECT_OPERATIONS = re.compile(r"a\[b\]|not a|a is (not )?b|(len|bool|iter|enumerate|zip)\(.*")


@cache
def _get_dispatcher(function: Any) -> Any:
    return function if hasattr(function, "py_func") else jit_function(function, forceinline=True)


def _get_item_type(numba_type: Any) -> Any:
    value_type = unwrap_type(numba_type)
    return getattr(value_type, "dtype", value_type)


def _is_supported_type(numba_type: Any) -> bool:
    value_type = unwrap_type(
        numba_type.type if isinstance(numba_type, types.Omitted) else numba_type
    )
    if isinstance(value_type, types.BaseTuple):
        return all(map(_is_supported_type, value_type))
    if isinstance(value_type, types.List):
        return value_type.dtype in (types.float64, types.int64)
    if isinstance(value_type, types.ListType | types.DictType):
        item_type = (
            value_type.value_type if isinstance(value_type, types.DictType) else value_type.dtype
        )
        return item_type in (types.float64, types.int64)
    is_structural = isinstance(value_type, _STRUCTURAL_TYPES)
    return is_structural or contains_objects(value_type) or bool(get_type_names(value_type))


def _is_trusted_callee(callee_type: Any) -> bool:
    """Return True if a call of `callee_type` needs no rule of the allowlist.

    A dispatcher is either verified separately, or is a `numba.njit` function that Python also
    calls.
    """
    if isinstance(callee_type, types.Function):
        function = callee_type.typing_key
        is_helper = getattr(function, "__name__", "") in _COMPREHENSION_HELPERS
        return is_helper or function in (Draw, copy_if_array)
    trusted = AddressType, types.Dispatcher, types.ExceptionClass, types.NamedTupleClass
    return isinstance(callee_type, trusted)
