"""Conversion of a class to a compiled class, with entry points and shared attributes."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

from simlab.compiler.errors import NeedsPythonError, TypePromotionError
from simlab.compiler.members import CheckLevel, is_uncompiled, mark_wrapper, unwrap_method
from simlab.compiler.native import can_replay, get_native


def jit_class(cls: Any, *, checks: CheckLevel, entries: tuple[str, ...] | None = None) -> Any:
    """Mark `cls` as compiled and wrap its entry points. Each method is compiled at first use."""
    if not hasattr(cls, "__check_level__"):
        _share_attributes(cls)
    cls.__check_level__ = checks
    methods = {n: f for n, f in vars(cls).items() if isinstance(f, FunctionType)}
    methods = {n: f for n, f in methods.items() if not is_uncompiled(cls.__mro__, n)}
    if interface := getattr(cls, "__interface__", None):
        entries = getattr(cls, "__entries__", ())
    else:
        public = [n for n, m in vars(cls).items() if n in methods or isinstance(m, property)]
        public = [n for n in public if not n.startswith("_") or n in ("__len__", "__bool__")]
        # Annotated attributes are included, because the owner's compiled code may read them.
        annotations = inspect.get_annotations(cls, format=Format.FORWARDREF)
        cls.__methods__ = (*getattr(cls, "__methods__", ()), *public, *annotations)
        entries = tuple(public) if entries is None else entries
    for name in methods.keys() & entries:
        if not interface or name in interface.methods:
            setattr(cls, name, _create_entry_point(name, methods[name], checks))
    return cls


def _create_entry_point(name: str, method: FunctionType, checks: CheckLevel) -> Callable[..., Any]:
    source = unwrap_method(method)

    @wraps(method)
    def call_method(self: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal method, source
        if checks and (current := vars(call_method)["source"][1]) is not method:
            method, source = current, unwrap_method(current)  # IPython's autoreload replaced it.
        if checks and not can_replay():
            return method(self, *args, **kwargs)
        try:
            call = self.__dict__["_native"].callables[source]
        except KeyError:
            call = get_native(self).get_callable(name, source)
        if call is None:
            return method(self, *args, **kwargs)
        if kwargs:
            signature = inspect.signature(source, annotation_format=Format.FORWARDREF)
            args = signature.bind(self, *args, **kwargs).args[1:]
        try:
            return call(*args)
        except TypePromotionError as error:  # Raised during compilation, so no code has run.
            native = get_native(self)
            if native.is_referenced:  # The owner's compiled code assumes the narrower type.
                error.record_promotion()
                message = f"`{error.name}` needs the wider type {error.promoted_type}"
                raise NeedsPythonError(message) from None
            if not native.promote_type(error):
                raise
            return getattr(self, name)(*args)

    return mark_wrapper(call_method, method)


def _share_attributes(cls: Any) -> None:
    base_setattr, base_getstate = cls.__setattr__, cls.__getstate__

    def set_attribute(self: Any, name: str, value: Any) -> None:
        attributes = self.__dict__
        if "_native" not in attributes or not attributes["_native"].set_attribute(name, value):
            base_setattr(self, name, value)

    def get_state(self: Any) -> Any:
        """Return the state for `pickle` and `copy`, with field values and without `_native`."""
        attributes = self.__dict__
        native = attributes.pop("_native", None)
        fields = native and native.fields
        field_values = {name: fields.read(name) for name in fields.assigned_names} if fields else {}
        attributes.update(field_values)
        try:
            result = base_getstate(self)
            return dict(result) if result is attributes else result
        finally:
            for name in field_values:
                del attributes[name]
            attributes.update({"_native": native} if native else {})

    cls.__setattr__, cls.__getstate__ = set_attribute, get_state
