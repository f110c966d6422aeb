"""Unpickling into the current classes, from stored identifiers or from a release's own names."""

import io
import pickle
import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

from simlab.backtest.saving import table, user_code
from simlab.backtest.saving.migrations import migrate_instances
from simlab.backtest.saving.pickler import OWNER_SENTINEL, UnresolvedObject, load_code
from simlab.loading import user_modules
from simlab.loading.instances import InstanceState

_CODE_ARGUMENTS = (  # of `types.CodeType`, from Python 3.11 on
    "argcount posonlyargcount kwonlyargcount nlocals stacksize flags code consts names varnames "
    "filename name qualname firstlineno linetable exceptiontable freevars cellvars"
)
_RELEASED_USER_MODULE = re.compile(r"_simlab_([0-9a-f]+)\.?(.*)")


class StableUnpickler(pickle.Unpickler):
    """An unpickler for the output of `StablePickler`.

    Parameters
    ----------
    data
        The pickle.
    directory
        The directory to search for a user's plugin file that is no longer at its stored path.
    is_same_python
        Whether the bytecode in `data` can run in this interpreter.

    Attributes
    ----------
    instances
        After `load`, every loaded object that has attributes, outermost first.
    has_unresolved
        After `load`, whether anything was loaded as `UnresolvedObject`.
    """

    def __init__(self, data: bytes, directory: Path, *, is_same_python: bool) -> None:
        super().__init__(io.BytesIO(data))
        self.instances: list[Any] = []
        self.has_unresolved = False
        self._directory, self._is_same_python = directory, is_same_python
        self._existing_classes: list[type] = []

    def load(self) -> Any:
        """Return the stored object, with every attribute under its current name."""
        result = super().load()
        for value in {id(value): value for value in self.memo.copy().values()}.values():
            cls: type = type(value)
            if not cls.__dictoffset__ or isinstance(value, type):
                continue
            self.instances.append(value)
            if table.is_listed(cls):
                attributes = table.rename_keys(vars(value), table.get_current_names(cls))
                vars(value).clear()
                vars(value).update(attributes)
            if isinstance(value, InstanceState) and isinstance(value._pickled_attributes, bytes):
                value._pickled_attributes = self._load_nested(value._pickled_attributes)
        return result

    def load_learner(self) -> Any:
        """Return the stored live learner, with its state migrated."""
        live = self.load()
        migrate_instances(self.instances)
        return live

    def persistent_load(self, reference: Any) -> Any:
        """Return the object for a `reference` from `StablePickler.persistent_id`."""
        if reference == "self":
            return OWNER_SENTINEL
        match reference:
            case (root, module_name, name):
                return self._import_from_file(root, module_name, name)
            case (identifier, method_name):
                return self._get_attribute(self.persistent_load(identifier), method_name)
        if reference not in table.get_table():
            return self._create_unresolved(f"this version of simlab has no '{reference}'.")
        overrides: dict[Any, Any] = {
            user_code.create_class: self._create_class,
            user_code.set_class_state: partial(self._set_class_state, user_code.set_class_state),
            load_code: load_code if self._is_same_python else lambda _, description: description,
        }
        member = table.resolve_identifier(reference)
        return overrides.get(member, member)

    def find_class(self, module_name: str, name: str) -> Any:
        """Return `name` from `module_name`, with wrappers for cloudpickle's constructors."""
        if module_name == "numba.core.serialize" and not self._is_same_python:
            # Numba nests a pickle of the function's bytecode. It is restored as a plain function.
            is_rebuild = name == "custom_rebuild"
            return (lambda parts: parts[1]["py_func"]) if is_rebuild else self._load_nested
        if (module_name, name) == ("builtins", "getattr"):  # which restores a bound method
            return self._get_attribute
        try:
            member = super().find_class(module_name, name)
        except ImportError, AttributeError:
            return self._create_unresolved(
                f"it needs `{name}` of the module {module_name}, which cannot be imported. "
                "Define or install that before calling load_learner."
            )
        constructors: dict[str, Any] = {
            "_builtin_type": lambda name: (
                _describe_arguments if name == "CodeType" else member(name)
            ),
            "_make_function": partial(self._create_function, member),
            "_function_setstate": lambda f, state: (
                isinstance(f, UnresolvedObject) or member(f, state)
            ),
            "_make_skeleton_class": self._create_class,
            "_class_setstate": partial(self._set_class_state, member),
        }
        return constructors.get(name, member) if "cloudpickle" in module_name else member

    def _load_nested(self, data: bytes) -> Any:
        nested = type(self)(data, self._directory, is_same_python=self._is_same_python)
        result = nested.load()
        self.instances += nested.instances
        self.has_unresolved |= nested.has_unresolved
        return result

    def _create_unresolved(self, description: str) -> type:
        self.has_unresolved = True
        return type("UnresolvedObject", (UnresolvedObject,), {"description": description})

    def _get_attribute(self, owner: Any, name: str) -> Any:
        if hasattr(owner, name):
            return getattr(owner, name)
        return self._create_unresolved(f"it needs `{name}` of {type(owner).__name__}.")()

    def _import_from_file(self, root: str, module_name: str, name: str) -> Any:
        for directory in (Path(root), self._directory):
            top_level_name = module_name.partition(".")[0]
            if not module_name or user_modules.find_module_spec(directory, top_level_name):
                full_name = f"{user_modules.get_private_name(directory)}.{module_name}".rstrip(".")
                with suppress(AttributeError):
                    return pkgutil.resolve_name(f"{import_module(full_name).__name__}:{name}")
        return self._create_unresolved(
            f"it needs `{name or module_name}` of {Path(root, *module_name.split('.'))}.py, which "
            "is missing. Restore that file, or put it in the saved learner's directory."
        )

    def _create_class(
        self, metaclass: type, name: str, bases: Any, namespace: Any, *_: Any
    ) -> type:
        """Return the running program's class `name` if defined, or else create the class."""
        module_name = namespace.get("__module__", "__main__")
        if cls := user_code.find_class(module_name, namespace.get("__qualname__", name)):
            self._existing_classes.append(cls)
        return cls or user_code.create_class(metaclass, name, bases, namespace)

    def _set_class_state(self, set_state: Callable[..., Any], cls: type, state: Any) -> None:
        if cls not in self._existing_classes:
            set_state(cls, state)

    def _create_function(self, create: Any, code: Any, module_globals: Any, *rest: Any) -> Any:
        if isinstance(code, CodeType):
            return create(code, module_globals, *rest)
        description = code if isinstance(code, dict) else user_code.describe_code(code)
        if current_code := user_code.find_code(description, module_globals, self._directory):
            return create(current_code, module_globals, *rest)
        return self._create_unresolved(
            f"it holds `{description['name']}` of {module_globals.get('__file__', 'a script')} as "
            "bytecode of another Python version, and no source file has that function. Restore "
            "the file, or define the function or its class before calling load_learner."
        )()


class ReleaseUnpickler(StableUnpickler):
    """An unpickler for a pickle or cloudpickle of simlab 0.3.0, which uses that release's names."""

    def find_class(self, module_name: str, name: str) -> Any:
        """Return the current definition of the release's `name` in `module_name`."""
        if match := _RELEASED_USER_MODULE.fullmatch(module_name):
            return self._import_from_file(bytes.fromhex(match[1]).decode(), match[2], name)
        class_name, _, method_name = name.partition(".")
        identifier = self.get_identifier(module_name, class_name)
        if not module_name.startswith("simlab.") or identifier not in table.get_table():
            return super().find_class(module_name, name)
        member = table.resolve_identifier(identifier)
        if not hasattr(member, "_fields"):
            return self._get_attribute(member, method_name) if method_name else member
        fields = self.get_fields(identifier)

        def create_instance(_: type, *values: Any) -> Any:
            return table.create_named_tuple(member, dict(zip(fields, values, strict=False)))

        return type(name, (), {"__new__": create_instance})

    def get_identifier(self, module_name: str, name: str) -> str:
        """Return `name` in snake case, qualified by `module_name` if the table lists that form."""
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.lstrip("_")).lower()
        qualified = f"{module_name.rpartition('.')[2]}.{name}"
        return qualified if qualified in table.get_table() else name

    def get_fields(self, identifier: str) -> list[str]:
        """Return the stored field names of the named tuple `identifier`, in the release's order."""
        return list(table.get_table()[identifier].attributes)


def _describe_arguments(*values: Any) -> SimpleNamespace:
    names = (f"co_{name}" for name in _CODE_ARGUMENTS.split())
    return SimpleNamespace(**dict(zip(names, values, strict=True)))
