"""Serialization of the in-memory state of modules, for workers to use instead of their files."""

import io
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from simlab.core.errors import InputError
from simlab.loading import user_modules
from simlab.loading.modified_modules import install_modules
from simlab.loading.pickling import ScriptPickler, pickle_by_value
from simlab.plugins.component import Component
from simlab.plugins.parameters import get_public_annotations

_OMITTED_GLOBALS = {"__annotate__", "__builtins__", "__loader__", "__spec__", "__warningregistry__"}


def snapshot_modules(modules: set[ModuleType]) -> bytes:
    """Serialize the globals of `modules`. Raise `InputError` if a global cannot be pickled."""
    ids = set(map(id, modules))
    names = {name: module for name, module in list(sys.modules.items()) if id(module) in ids}
    pickler = _SnapshotPickler(buffer := io.BytesIO(), modules)
    pickler.dump(names)
    with pickle_by_value(modules):
        for module in sorted(modules, key=lambda module: module.__name__):
            for name, value in list(vars(module).items()):
                if name in _OMITTED_GLOBALS:
                    continue
                try:
                    pickler.dump((module, name, value, _resolve_annotations(value, modules)))
                except Exception as error:
                    raise InputError(
                        f"the module {module.__name__}, or an imported module, differs in memory "
                        f"from its file, and {module.__name__}.{name} cannot be sent to a worker: "
                        f"{error}. Edit the file and reload the module, or create `{name}` in the "
                        "plugin's start()."
                    ) from error
    pickler.dump(None)
    return buffer.getvalue()


def restore_modules(snapshot: bytes, map_directory: Callable[[Path], Path]) -> None:
    """Install the modules of `snapshot`. `map_directory` gives a directory's path on this host."""
    unpickler = pickle.Unpickler(io.BytesIO(snapshot))
    modules = {}
    for name, module in unpickler.load().items():
        if root := user_modules.get_import_root(name):
            name = f"{user_modules.get_private_name(map_directory(root))}.{name.partition('.')[2]}"
        modules[name] = module
    install_modules(modules)  # A value that is pickled by name must not import the file.
    for module, name, value, annotations in iter(unpickler.load, None):
        setattr(module, name, value)
        for owner, resolved in annotations.items():
            owner.__annotations__ = resolved


def _resolve_annotations(value: Any, modules: set[ModuleType]) -> dict[type, dict[str, Any]]:
    """Return the parameter annotations of `value` and its bases, which cloudpickle drops."""
    bases = value.__mro__ if isinstance(value, type) and issubclass(value, Component) else ()
    names = {module.__name__ for module in modules}
    return {base: get_public_annotations(base) for base in bases if base.__module__ in names}


class _ModuleNamespace:
    """A proxy that unpickles as the namespace of a module."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __reduce__(self) -> Any:
        return vars, (self._module,)


class _SnapshotPickler(ScriptPickler):
    """A pickler whose functions, unlike cloudpickle's, share their globals with their module."""

    def __init__(self, file: io.BytesIO, modules: set[ModuleType]) -> None:
        super().__init__(file)
        self._modules = {id(vars(module)): module for module in modules}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and id(vars(value)) in self._modules:
            return ModuleType, (value.__name__,)
        return super().reducer_override(value)

    def _function_getnewargs(self, function: FunctionType) -> Any:
        code, namespace, *others = super()._function_getnewargs(function)
        module = self._modules.get(id(function.__globals__))
        return code, _ModuleNamespace(module) if module else namespace, *others
