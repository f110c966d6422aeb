"""Constant folding and dead-branch elimination before type inference.

Numba types both branches of every `if`. For `if self.base is None` or `if isinstance(x, float)`,
typing could fail in the branch that never runs for these argument types, so that branch is removed.
"""

import operator
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types

from simlab.compiler.errors import CompileError
from simlab.compiler.members import get_super_key, unwrap_method
from simlab.compiler.numba_internals import analysis, ir, ir_utils
from simlab.compiler.object_types import AddressType, ObjectType
from simlab.compiler.slots import ConstantSlot
from simlab.compiler.syntax import find_assigned_names, find_global_error, is_library_function
from simlab.compiler.values import copy_if_array, draw_integer, get_item, is_compiled, is_float

_UNANNOTATED_MESSAGE = "is uncompiled and its result is used. Annotate `-> float`, `int` or `bool`"
_COMPARISONS = operator.is_, operator.is_not, operator.eq, operator.ne
_METHOD_REPLACEMENTS: dict[tuple[type, str], Any] = {
    (types.Array, "item"): get_item,
    (types.NumPyRandomGeneratorType, "integers"): draw_integer,
}
_DTYPE_FUNCTIONS = "zeros", "ones", "empty", "array", "astype"
_PYTHON_TYPES = {types.Array: np.ndarray, types.Float: float, types.Integer: int}


class _Literal(NamedTuple):
    value: Any


class _SuperProxy(NamedTuple):
    instance: ir.Var
    owner_class: type


class ConstantFolder:
    """The constant-folding pass over one function's untyped IR.

    An expression evaluates to a `_Literal`, a Numba type, a `_SuperProxy`, or None if it is
    unknown.
    """

    def __init__(
        self,
        function_ir: Any,
        arg_types: Any,
        typing_context: Any,
        get_dispatcher: Callable[..., Any],
        is_checked: bool,
    ) -> None:
        self._ir, self._argument_types, self._typing_context = (
            function_ir,
            arg_types,
            typing_context,
        )
        self._get_dispatcher, self._is_checked = get_dispatcher, is_checked

    def run(self) -> None:
        while self._remove_branches():
            pass
        for statement in self._iterate_statements():
            self._validate_attribute(getattr(statement, "value", None), statement.loc)
            self._validate_attribute(statement, statement.loc)
        self._require_return_annotations()
        self._rewrite_unsupported_forms()
        assignments = self._list_assignments()
        for assignment, value in [(s, self._simplify_node(s.value)) for s in assignments]:
            assignment.value = value
        while self._remove_dead_code():
            pass
        self._ir._definitions = ir_utils.build_definitions(self._ir.blocks)

    def _iterate_statements(self) -> Iterator[Any]:
        return (statement for block in self._ir.blocks.values() for statement in block.body)

    def _list_assignments(self) -> list[Any]:
        return [s for s in self._iterate_statements() if isinstance(s, ir.Assign)]

    def _remove_branches(self) -> bool:
        blocks, changed = self._ir.blocks, False
        self._ir._definitions = ir_utils.build_definitions(blocks)
        for block in blocks.values():
            last = block.body[-1]
            condition = self._evaluate_node(last.cond) if isinstance(last, ir.Branch) else None
            if isinstance(condition, _Literal):
                block.body[-1] = ir.Jump(last.truebr if condition.value else last.falsebr, last.loc)
                changed = True
        for label in analysis.compute_cfg_from_blocks(blocks).dead_nodes():
            del blocks[label]
        return changed

    def _find_used_variables(self) -> set[str]:
        return {
            variable.name
            for statement in self._iterate_statements()
            for variable in statement.list_vars()
            if not (isinstance(statement, ir.Assign) and variable is statement.target)
            or variable is statement.value
        }

    def _remove_dead_code(self) -> bool:
        """Remove unused loads, such as of a class or `super`, which Numba could not type."""
        used = self._find_used_variables()

        def is_unused(statement: Any) -> bool:
            if not isinstance(statement, ir.Assign) or statement.target.name in used:
                return False
            is_load = isinstance(statement.value, ir.Global | ir.FreeVar | ir.Const)
            return is_load or _has_opcode(statement.value, "getattr")

        count = sum(1 for _ in self._iterate_statements())
        for block in self._ir.blocks.values():
            block.body = [statement for statement in block.body if not is_unused(statement)]
        return count > sum(1 for _ in self._iterate_statements())

    def _require_return_annotations(self) -> None:
        """Reject any use of the result of an `uncompiled` method without a return annotation."""
        used = self._find_used_variables()
        for statement in self._list_assignments():
            if _has_opcode(statement.value, "call"):
                method = self._ir._definitions[statement.value.func.name][0]
                owner = _has_opcode(method, "getattr") and self._evaluate_node(method.value)
                is_used = isinstance(owner, ObjectType) and statement.target.name in used
                if owner and is_used and owner.get_callback_type(method.attr) == types.none:
                    self._reject(f"`{method.attr}` {_UNANNOTATED_MESSAGE}", statement.loc)

    def _reject(self, reason: str, location: Any) -> None:
        raise CompileError(reason, location.filename, location.line)

    def _rewrite_unsupported_forms(self) -> None:
        """Rewrite `type(x) is float`, `a += b` and the `_METHOD_REPLACEMENTS` for Numba."""
        assignments = self._list_assignments()
        definitions = {statement.target.name: statement for statement in assignments}
        for statement in assignments:
            node = statement.value
            if _has_opcode(node, "binop") and node.fn is operator.is_:
                if node.lhs.is_temp and not self._is_checked:
                    call = definitions[node.lhs.name].value
                    operands = (call.func, node.rhs) if _has_opcode(call, "call") else ()
                    if [*map(self._evaluate_node, operands)] == [_Literal(type), _Literal(float)]:
                        self._replace_with_call(definitions[node.lhs.name], is_float, call.args)
                        statement.value = node.lhs
            elif _has_opcode(node, "inplace_binop"):
                if self._is_checked and not self._is_operator_result(node.rhs):
                    # NumPy allows overlapping operands, as in `a[1:] += a[:-1]`. Numba does not.
                    variable = statement.target.scope.redefine("$copy", node.loc)
                    copy = ir.Assign(node.rhs, variable, node.loc)
                    body = self._find_block(statement).body
                    body.insert(next(i for i, s in enumerate(body) if s is statement), copy)
                    self._replace_with_call(copy, copy_if_array, [node.rhs])
                    node.rhs = copy.target
            elif _has_opcode(node, "call"):
                method = definitions[node.func.name].value
                if _has_opcode(method, "getattr") and len(node.args) == 1 and not node.kws:
                    owner = self._evaluate_node(method.value)
                    if function := _METHOD_REPLACEMENTS.get((type(owner), method.attr)):
                        self._replace_with_call(statement, function, [method.value, *node.args])
            if _has_opcode(node, "call") and self._is_checked:
                self._convert_dtypes(node)
        self._ir._definitions = ir_utils.build_definitions(self._ir.blocks)

    def _is_operator_result(self, variable: Any) -> bool:
        """Return True for the direct result of an operator, which shares no memory."""
        definitions = self._ir._definitions[variable.name]
        return variable.is_temp and all(_has_opcode(node, "binop") for node in definitions)

    def _convert_dtypes(self, call: Any) -> None:
        """Replace the dtype in a call such as `np.zeros(3, int)` with the NumPy type, for Numba."""
        callee = self._ir._definitions[call.func.name][0]
        if not (_has_opcode(callee, "getattr") and callee.attr in _DTYPE_FUNCTIONS):
            return
        for argument in (*call.args, *dict(call.kws).values()):
            for node in self._ir._definitions[argument.name] if argument.is_temp else ():
                if isinstance(node, ir.Global) and node.name in ("bool", "int", "float"):
                    node.value = np.dtype(node.value).type
                    node.name = node.value.__name__

    def _find_block(self, statement: Any) -> Any:
        return next(b for b in self._ir.blocks.values() if any(s is statement for s in b.body))

    def _replace_with_call(self, statement: Any, function: Any, arguments: list[Any]) -> None:
        block = self._find_block(statement)
        location = statement.loc
        callee = block.scope.redefine("$function", location)
        load = ir.Global(function.__name__, function, location)
        block.body.insert(0, ir.Assign(load, callee, location))
        statement.value = ir.Expr.call(callee, arguments, (), location)

    def _validate_attribute(self, node: Any, location: Any) -> None:
        if _has_opcode(node, "getattr") or isinstance(node, ir.SetAttr):
            owner = self._evaluate_node(node.target if isinstance(node, ir.SetAttr) else node.value)
            if isinstance(owner, AddressType) and (reason := owner.find_access_error(node.attr)):
                self._reject(f"`{node.attr}` {reason}", location)
            is_checked = isinstance(owner, ObjectType) and owner.members.is_checked
            function = self._ir.func_id.func
            if self._is_checked and is_checked and node.attr in find_assigned_names(function):
                self._reject(f"`{node.attr}` is assigned on a class, so it may change", location)

    def _simplify_node(self, node: Any) -> Any:
        folded = self._evaluate_node(node)
        proxy = _has_opcode(node, "getattr") and self._evaluate_node(node.value)
        if isinstance(proxy, _SuperProxy):
            key = get_super_key(node.attr, proxy.owner_class)
            return ir.Expr.getattr(proxy.instance, key, node.loc)
        if isinstance(folded, _SuperProxy):
            return ir.Const(None, node.loc)
        if not isinstance(folded, _Literal) or isinstance(node, ir.Var | ir.Const):
            return node
        if isinstance(folded.value, FunctionType) and not self._is_typed(folded.value):
            if is_library_function(folded.value, self._ir.func_id.func):
                self._reject(f"`{folded.value.__name__}` is not supported", node.loc)
            function = self._compile_callee(unwrap_method(folded.value))
            return ir.Global(folded.value.__name__, function, node.loc)
        is_scalar = isinstance(node, ir.Expr) and isinstance(folded.value, bool | int | float | str)
        return ir.Const(folded.value, node.loc) if is_scalar else node

    def _compile_callee(self, function: Any) -> Any:
        """Return the dispatcher of `function`. A method of `self` keeps its own check level."""
        owner = self._argument_types[0] if self._argument_types else None
        for method in owner.members.methods.values() if isinstance(owner, ObjectType) else ():
            if method.function is function:
                return self._get_dispatcher(function, checks=method.check_level)
        return self._get_dispatcher(function)

    def _is_typed(self, function: FunctionType) -> bool:
        try:
            self._typing_context.resolve_value_type(function)
        except ValueError:
            return False
        return True

    def _evaluate_node(self, node: Any, depth: int = 0) -> Any:
        def evaluate(child: Any) -> Any:
            return self._evaluate_node(child, depth + 1) if depth < 20 else None

        if isinstance(node, ir.Var):
            definitions = self._ir._definitions[node.name]
            return evaluate(definitions[0]) if len(definitions) == 1 else None
        if isinstance(node, ir.Arg):
            arg_type = self._argument_types[node.index]
            return _Literal(None) if arg_type == types.none else arg_type
        if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
            return self._require_constant(getattr(node, "name", ""), _Literal(node.value), node)
        if _has_opcode(node, "getattr"):
            owner = evaluate(node.value)
            value = _fold_attribute(owner, node.attr)
            is_global = isinstance(owner, _Literal) and value is not None
            return self._require_constant(node.attr, value, node) if is_global else value
        if _has_opcode(node, "unary") and node.fn is operator.not_:
            truth = _fold_truth(evaluate(node.value))
            return truth and _Literal(not truth.value)
        if _has_opcode(node, "binop") and node.fn in _COMPARISONS:
            left, right = evaluate(node.lhs), evaluate(node.rhs)
            is_identity = node.fn in (operator.is_, operator.is_not)
            is_value = isinstance(right, _Literal) and right.value is not None
            if self._is_checked and is_identity and is_value:
                return None  # `np.True_ is True` is false.
            return _fold_comparison(node.fn, left, right)
        if _has_opcode(node, "call") and isinstance(function := evaluate(node.func), _Literal):
            return self._fold_call(function.value, [evaluate(child) for child in node.args], node)
        return None

    def _require_constant(self, name: str, literal: _Literal, node: Any) -> _Literal:
        reader = self._ir.func_id.func
        if self._is_checked and (reason := find_global_error(name, literal.value, reader)):
            self._reject(reason, node.loc)
        return literal

    def _fold_call(self, function: Any, arguments: list[Any], node: Any) -> Any:
        if function is is_compiled:
            return _Literal(True)
        if function is bool and len(arguments) == 1:
            return _fold_truth(arguments[0])
        if function is isinstance and isinstance(arguments[1], _Literal):
            matches = (cls for base, cls in _PYTHON_TYPES.items() if isinstance(arguments[0], base))
            python_type = next(matches, None)
            if self._is_checked and np.ndarray not in (python_type, arguments[1].value):
                return None  # A number may be a Python scalar or a NumPy scalar.
            return python_type and _Literal(issubclass(python_type, arguments[1].value))
        if function is super and len(arguments) == 2:
            owner = arguments[0]
            return _SuperProxy(node.args[1], owner.value) if isinstance(owner, _Literal) else None
        method = self._ir.func_id.func
        if function is super and not arguments and "__class__" in method.__code__.co_freevars:
            cell = method.__closure__[method.__code__.co_freevars.index("__class__")]
            first = next(s for s in self._list_assignments() if isinstance(s.value, ir.Arg))
            return _SuperProxy(first.target, cell.cell_contents)
        return None


def _has_opcode(node: Any, opcode: str) -> bool:
    return isinstance(node, ir.Expr) and node.op == opcode


def _fold_attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, ObjectType) and (slot := owner.slots.get(name)):
        return _Literal(slot.value) if isinstance(slot, ConstantSlot) else slot.type
    is_namespace = isinstance(owner, _Literal) and isinstance(owner.value, ModuleType | type)
    has_attribute = is_namespace and hasattr(owner.value, name)
    return _Literal(getattr(owner.value, name)) if has_attribute else None


def _fold_truth(folded: Any) -> _Literal | None:
    if isinstance(folded, _Literal) and isinstance(folded.value, bool | str | None):
        return _Literal(bool(folded.value))
    names = "__len__", "__bool__"
    is_truthy = isinstance(folded, AddressType) and not any(map(folded.get_attribute_type, names))
    return _Literal(True) if is_truthy else None


def _fold_comparison(compare: Any, left: Any, right: Any) -> _Literal | None:
    if not isinstance(right, _Literal) or not isinstance(right.value, bool | str | None):
        return None
    if isinstance(left, _Literal) and isinstance(left.value, bool | str | None):
        return _Literal(compare(left.value, right.value))
    is_not_none = isinstance(left, AddressType | types.Number | types.Array | types.BaseTuple)
    if is_not_none and right.value is None and compare in (operator.is_, operator.is_not):
        return _Literal(compare is operator.is_not)
    return None
