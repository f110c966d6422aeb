"""Lowering that never truncates an attribute, and emits the guards that `verification` inserts."""

from typing import Any

from numba import types

from simlab.compiler.errors import CompileError, NeedsPythonError, TypePromotionError
from simlab.compiler.numba_internals import cgutils, ir, lowering
from simlab.compiler.object_types import ObjectType


class CheckedLowering(lowering.Lower):  # type: ignore[misc]
    def lower_inst(self, statement: Any) -> Any:
        if isinstance(statement, ir.SetAttr):
            owner, value = self.typeof(statement.target.name), self.typeof(statement.value.name)
            if isinstance(owner, ObjectType):
                self._require_type(owner, statement.attr, types.unliteral(value), statement.loc)
        return super().lower_inst(statement)

    def lower_expr(self, result_type: Any, expression: Any) -> Any:
        if expression.op != "require":
            return super().lower_expr(result_type, expression)
        condition = self.loadvar(expression.condition.name)
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.call_conv.return_user_exc(self.builder, NeedsPythonError, (expression.message,))
        return self.context.get_dummy_value()

    def _require_type(self, owner: ObjectType, name: str, value: Any, location: Any) -> None:
        slot = owner.slots[name]
        unified = self.context.typing_context.unify_pairs(slot.type, value)
        if name not in owner.assigned_names:
            reason = "has a type that compiled code cannot assign"
        elif not isinstance(unified, types.Number | types.Optional | type(slot.type)):
            reason = f"has type {slot.type} after start(), but is assigned {value} here"
        elif unified != slot.type:
            raise TypePromotionError(owner, name, unified)
        else:
            return
        raise CompileError(f"`{name}` {reason}", location.filename, location.line)
