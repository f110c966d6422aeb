"""Pickling a script's classes and functions by value, with the syntax that cloudpickle lacks."""

import dis
import functools
import inspect
import io
import marshal
import sys
from annotationlib import Format, ForwardRef
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, NamedTuple, TypeAliasType

import cloudpickle

lazy from simlab.compiler.code_cache import (
    list_code_objects,
    list_referenced_names,
    resolve_globals,
)

_CACHED_FUNCTION_TYPE = type(functools.cache(int))


class ScriptPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A cloudpickle pickler for lazy imports, deferred annotations and `type` statements."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle drops the file name, which errors show.
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is LazyImportType:
            return _return_argument, (value.resolve(),)
        if type(value) is ForwardRef:  # It refers to all the globals of its module.
            return ForwardRef, (value.__forward_arg__,)
        if type(value) is TypeAliasType and _is_pickled_by_value(value):
            return _create_alias, (value.__name__, value.__value__, value.__type_params__)
        if type(value) is _CACHED_FUNCTION_TYPE and _is_pickled_by_value(value):
            return _create_cached_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def _dynamic_function_reduce(self, function: FunctionType) -> Any:
        _load_lazy_imports(function)
        return super()._dynamic_function_reduce(_ensure_evaluable_annotations(function))


class PickleReferences(NamedTuple):
    """The modules that a pickle imports, and the identifiers in the code that it contains."""

    modules: frozenset[str]
    identifiers: frozenset[str]


class _ReferenceRecorder(ScriptPickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()
        self.identifiers: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            self.identifiers.update(list_referenced_names(value))
            for code in list_code_objects(value):
                instructions = dis.get_instructions(code)
                self.modules.update(i.argval for i in instructions if i.opname == "IMPORT_NAME")
        elif isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return str, ()
        reduced = super().reducer_override(value)
        is_named = isinstance(value, type | FunctionType | _CACHED_FUNCTION_TYPE)
        if reduced is NotImplemented and is_named:
            self.modules.add(value.__module__)
        return reduced


def find_references(values: Iterable[Any], by_value: Iterable[ModuleType] = ()) -> PickleReferences:
    """Return the references of `values`, when the modules `by_value` are pickled by value."""
    recorder = _ReferenceRecorder()
    with pickle_by_value(by_value):
        for value in values:
            with suppress(Exception):  # Sending the value to a worker reports the error.
                recorder.dump(value)
    ignored = {"__main__", "builtins", "cloudpickle", "copyreg", "marshal", "_abc", "_operator"}
    modules = {name for name in recorder.modules if name and name.partition(".")[0] not in ignored}
    return PickleReferences(frozenset(modules), frozenset(recorder.identifiers))


@contextmanager
def pickle_by_value(modules: Iterable[ModuleType]) -> Iterator[None]:
    """In this block, pickle the classes and functions of `modules` by value."""
    registered = cloudpickle.list_registry_pickle_by_value()
    added = {module for module in modules if module.__name__ not in registered}
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _is_pickled_by_value(value: Any) -> bool:
    return value.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}


def _create_cached_function(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _return_argument(value: Any) -> Any:
    return value


def _create_alias(name: str, value: Any, type_params: tuple[Any, ...]) -> Any:
    return TypeAliasType(name, value, type_params=type_params)


def _load_lazy_imports(function: FunctionType) -> None:
    """Load the lazy imports of `function`, since cloudpickle sends only loaded submodules."""
    resolve_globals(function)
    names = set(list_referenced_names(function.__code__))
    for module_name in list(sys.lazy_modules):
        if "." in module_name and names.issuperset(module_name.split(".")):
            with suppress(ImportError):
                import_module(module_name)


def _ensure_evaluable_annotations(function: FunctionType) -> FunctionType:
    """Return `function`, or a copy with string annotations if they contain an undefined name."""
    with suppress(NameError, AttributeError, ImportError):
        inspect.get_annotations(function)
        return function
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "dict"):
        setattr(copy, f"__{name}__", getattr(function, f"__{name}__"))
    copy.__annotations__ = inspect.get_annotations(function, format=Format.STRING)
    return copy
