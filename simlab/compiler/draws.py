"""The Numba type of `Draw`: a value and a mean. The mean is NaN for a deterministic prediction."""

import math
from typing import Any

from numba import types
from numba.extending import (
    box,
    lower_builtin,
    lower_cast,
    make_attribute_wrapper,
    models,
    overload,
    register_model,
    type_callable,
)

from simlab.compiler.numba_internals import Conversion, cgutils
from simlab.core.draw import Draw, get_draw_mean

_REAL_TYPES = types.Float, types.Integer, types.Boolean


class DrawType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Draw")

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, _REAL_TYPES) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _REAL_TYPES) else None

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None


DRAW_TYPE = DrawType()


class _DrawModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, draw_type: Any) -> None:
        super().__init__(manager, draw_type, [("value", types.float64), ("mean", types.float64)])


def pack_draw(context: Any, builder: Any, value: Any, mean: Any) -> Any:
    return cgutils.pack_struct(builder, [value, mean])


def _cast_from_real(context: Any, builder: Any, from_type: Any, to_type: Any, value: Any) -> Any:
    value = context.cast(builder, value, from_type, types.float64)
    return pack_draw(context, builder, value, context.get_constant(types.float64, math.nan))


def _box_draw(draw_type: Any, draw: Any, box_context: Any) -> Any:
    builder, python = box_context.builder, box_context.pyapi
    value, mean = (builder.extract_value(draw, index) for index in (0, 1))
    boxed = cgutils.alloca_once_value(builder, python.float_from_double(value))
    with builder.if_then(builder.fcmp_ordered("ord", mean, mean)):
        cls = python.unserialize(python.serialize_object(Draw))
        args = builder.load(boxed), python.float_from_double(mean)
        builder.store(python.call_function_objargs(cls, args), boxed)
        for item in (cls, *args):
            python.decref(item)
    return builder.load(boxed)


def _infer_constructor_type(context: Any) -> Any:
    return lambda value, mean: DRAW_TYPE(types.float64, types.float64)


def _overload_get_mean(prediction: Any) -> Any:
    if prediction == DRAW_TYPE:
        return lambda prediction: prediction.mean
    return lambda prediction: math.nan


def _overload_float(x: Any) -> Any:
    if isinstance(x, types.Boolean):  # Numba does not implement `float(bool)`.
        return lambda x: 1.0 if x else 0.0
    return (lambda x: x.value) if x == DRAW_TYPE else None


register_model(DrawType)(_DrawModel)
for _field_name in ("value", "mean"):
    make_attribute_wrapper(DrawType, _field_name, _field_name)
for _real_type in _REAL_TYPES:
    lower_cast(_real_type, DrawType)(_cast_from_real)
lower_cast(DrawType, types.Float)(lambda _, builder, *cast: builder.extract_value(cast[-1], 0))
box(DrawType)(_box_draw)
type_callable(Draw)(_infer_constructor_type)
lower_builtin(Draw, types.Float, types.Float)(lambda *call: pack_draw(*call[:2], *call[-1]))
overload(get_draw_mean, strict=False)(_overload_get_mean)
overload(float, strict=False)(_overload_float)
