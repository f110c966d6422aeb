"""Detection of plugin state that is stored outside instances, and persists between games."""

import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

from simlab.compiler.members import FieldDescriptor
from simlab.loading.user_modules import get_import_root, strip_private_prefix


def hash_global_state(plugin: type) -> dict[str, bytes]:
    """Hash each class attribute, global, closure variable and default in the code of `plugin`."""
    digests: dict[str, bytes] = {}
    visited: dict[int, Any] = {}
    stack: list[tuple[str, Any]] = [(base.__name__, base) for base in plugin.__mro__]
    stack += [(base.__module__, sys.modules.get(base.__module__)) for base in plugin.__mro__]
    while stack:
        name, value = stack.pop()
        if not isinstance(value, type | FunctionType | ModuleType):
            with suppress(Exception):  # Skip values that cannot be pickled, such as files.
                digests[strip_private_prefix(name)] = hashlib.sha256(pickle.dumps(value)).digest()
        elif id(value) not in visited and _is_plugin_code(value, plugin):
            visited[id(value)] = value
            stack += _iter_references(value)
    return digests


def find_changed_names(before: dict[str, bytes], after: dict[str, bytes]) -> list[str]:
    return sorted(name for name, digest in after.items() if before.get(name) != digest)


def _is_plugin_code(value: Any, plugin: type) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
    return module == plugin.__module__ or bool(get_import_root(module))


def _iter_references(owner: type | FunctionType | ModuleType) -> Iterator[tuple[str, Any]]:
    for name, value in list(vars(owner).items()):
        if isinstance(
            value, LazyImportType
        ):  # Resolve it, so that first use is not a state change.
            with suppress(ImportError):
                value = getattr(owner, name)
        if isinstance(value, FieldDescriptor):
            if "class_value" not in vars(value):
                continue
            value = value.class_value
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_")):
            wrapped = getattr(value, "__func__", None) if type(value) is classmethod else None
            yield f"{owner.__name__}.{name}", wrapped or value
    if isinstance(owner, FunctionType):
        for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                yield f"{name} in {owner.__qualname__}", cell.cell_contents
        defaults = owner.__defaults__, owner.__kwdefaults__
        yield f"a default argument of {owner.__qualname__}", defaults
