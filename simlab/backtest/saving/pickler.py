"""Pickling with stored identifiers in place of the names of simlab's classes and attributes."""

import io
import marshal
import sys
from pickle import PickleBuffer
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import typed
from numba.extending import is_jitted

from simlab.backtest.saving import table, user_code
from simlab.core.errors import InputError
from simlab.loading import user_modules
from simlab.loading.instances import InstanceState
from simlab.loading.pickling import ScriptPickler
from simlab.plugins.component import Component

_DATA_TYPES = {int, float, str, tuple, np.ndarray, np.dtypes.Float64DType, PickleBuffer}
"""The types in stored rounds. Skipping the checks for these types makes saving faster."""
OWNER_SENTINEL: Any = object()
"""A placeholder for the plugin instance in the attributes of an `InstanceState`."""


class UnresolvedObject:
    """A placeholder for a stored class, instance or function that cannot be loaded.

    It is an error only if the learner still refers to it after migration.
    """

    description: str
    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __call__(self, *arguments: Any) -> Any:
        return self


def load_code(bytecode: bytes, description: dict[str, Any]) -> Any:
    """Load a code object from `bytecode`. The unpickler overrides this across Python versions."""
    return marshal.loads(bytecode)


def create_typed_container(items: list[Any] | dict[Any, Any], numba_type: Any) -> Any:
    """Return Numba's typed `List` or `Dict` of type `numba_type` that holds `items`."""
    if isinstance(items, dict):
        container = typed.Dict.empty(numba_type.key_type, numba_type.value_type)
        container.update(items)
    else:
        container = typed.List.empty_list(numba_type.item_type)
        for item in items:
            container.append(item)
    return container


class StablePickler(ScriptPickler):
    """A pickler whose output `StableUnpickler` reads."""

    def persistent_id(self, value: Any) -> Any:
        """Return a stable reference if `value` is defined in simlab or in a user's file."""
        if type(value) in _DATA_TYPES:
            return None
        cls = value if isinstance(value, type) else type(value)
        if UnresolvedObject in cls.__mro__ and hasattr(cls, "description"):
            raise InputError(cls.description)
        if value is OWNER_SENTINEL:
            return "self"
        if isinstance(value, ModuleType):
            module_name, name = value.__name__, ""
        elif isinstance(value, type | FunctionType) or is_jitted(value):
            module_name, name = str(value.__module__), value.__qualname__
        else:
            return None
        if name and not _is_importable(value):
            return None
        class_name, _, method_name = name.partition(".")
        if identifier := table.find_identifier(module_name, class_name):
            return (identifier, method_name) if method_name else identifier
        if root := user_modules.get_import_root(module_name):
            return str(root), module_name.partition(".")[2], name
        return None

    def reducer_override(self, value: Any) -> Any:
        """Reduce `value`, using stored names for attributes and storing users' code by value."""
        cls: type = type(value)
        if cls in _DATA_TYPES:
            return NotImplemented
        if isinstance(value, type):
            return self._reduce_class(value)
        if cls is CodeType:
            return load_code, (marshal.dumps(value), user_code.describe_code(value))
        if is_jitted(value) and _is_importable(value):
            return value.__qualname__
        if cls in (typed.List, typed.Dict) and value._typed:
            items = list(value) if cls is typed.List else dict(value)
            return create_typed_container, (items, value._numba_type_)
        if not table.is_listed(cls):
            return super().reducer_override(value)
        stored_names = {new: stored for stored, new in table.get_current_names(cls).items()}
        if isinstance(value, tuple):
            fields = table.rename_keys(value._asdict(), stored_names)  # type: ignore[attr-defined]
            return table.create_named_tuple, (cls, fields)
        reduced = list(value.__reduce_ex__(self.proto))
        if cls is InstanceState:  # Its nested pickle would hold the current names.
            attributes = value._load_attributes(OWNER_SENTINEL)
            reduced[2] = vars(value) | {"_pickled_attributes": attributes}
        if len(reduced) > 2 and isinstance(reduced[2], dict):
            reduced[2] = table.rename_keys(reduced[2], stored_names)
        elif len(reduced) > 2 and hasattr(cls, "__slots__") and isinstance(reduced[2], tuple):
            reduced[2] = table.rename_keys(reduced[2][0] or {}, stored_names), reduced[2][1]
        return tuple(reduced)

    def _reduce_class(self, cls: type) -> Any:
        is_compiled = hasattr(cls, "__check_level__")
        if _is_importable(cls) or not (issubclass(cls, Component) or is_compiled):
            return super().reducer_override(cls)
        namespace = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
        arguments = type(cls), cls.__name__, cls.__bases__, namespace
        state = user_code.get_class_state(cls)
        return user_code.create_class, arguments, state, None, None, user_code.set_class_state


def _is_importable(definition: Any) -> bool:
    module_name, name = definition.__module__, definition.__qualname__
    is_loadable = module_name in sys.modules or user_modules.is_private(str(module_name))
    return is_loadable and module_name != "__main__" and "<" not in name


def dump_stable_pickle(value: Any) -> bytes:
    """Return the pickle of `value`. Raise `InputError` if `value` holds an `UnresolvedObject`."""
    StablePickler(buffer := io.BytesIO(), protocol=5).dump(value)
    return buffer.getvalue()
