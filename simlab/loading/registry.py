"""Every named component, found by walking the packages in the `simlab.plugins` entry point."""

import inspect
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from simlab.core.errors import InputError, suggest_name, validate_name
from simlab.loading.attribution import format_error
from simlab.plugins.component import Component
from simlab.plugins.parameters import get_parameter_model

_ENTRY_POINT_GROUP = "simlab.plugins"
_CORE_MODULES = ["losses", "metrics", "noise", "delays", "classes"]

type _NamedComponents = Iterator[tuple[str, type[Component]]]


class Registry(NamedTuple):
    """The components by kind and name, and the errors from loading them."""

    components: dict[str, dict[str, type[Component]]]
    errors: list[str]


def get_registered_name(plugin: type) -> str:
    return str(vars(plugin).get("registered_as", to_snake_case(plugin.__name__)))


def to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


@cache
def get_registry() -> Registry:
    """Load all installed components. Built-ins load first, so no package can take their names."""
    registry = Registry(defaultdict(dict), [])
    for entry_point in _list_entry_points():
        for name, plugin in _load_entry_point(entry_point, registry.errors):
            first = registry.components[plugin.kind].setdefault(name, plugin)
            if first is not plugin:
                registry.errors.append(
                    f"the {plugin.kind} name '{name}' belongs to {first.__module__}; "
                    f"write {plugin.__module__}:{plugin.__name__} to select the second class."
                )
    return registry


def get_components(kind: str) -> dict[str, type[Component]]:
    return dict(sorted(get_registry().components[kind].items()))


def find_by_name(name: str, extra_names: Iterable[str] = ()) -> list[type[Component]]:
    """Return the components called `name`. Reject an unknown name unless in `extra_names`."""
    kinds = get_registry().components.values()
    validate_name(
        name, {*extra_names, *(registered for kind in kinds for registered in kind)}, "name"
    )
    return [kind[name] for kind in kinds if name in kind]


@cache
def find_component(kind: str, name: str) -> type[Component]:
    """Return the component of `kind` called `name`, importing modules only until it is found."""
    for registered_name, plugin in _iterate_candidates(kind, name):
        if (plugin.kind, registered_name) == (kind, name):
            return plugin
    hint = suggest_name(name, get_registry().components[kind])
    if ".py" in name:
        hint = "Add the class, as in file.py:Class."
    errors = "".join(f"\nNote: {error}" for error in get_registry().errors)
    raise InputError(f"unknown {kind} '{name}'. {hint}{errors}")


def _iterate_candidates(kind: str, name: str) -> _NamedComponents:
    """Yield the components of built-in modules named after `name` or `kind`, then all others."""
    for module in _list_built_in_modules():
        if module.rpartition(".")[2] in (name, kind, f"{kind}s", f"{kind}es"):
            yield from _scan_module(module, [])
    for entry_point in _list_entry_points():
        yield from _load_entry_point(entry_point, [])


@cache
def _list_built_in_modules() -> list[str]:
    """Return the names of the built-in plugin modules, without importing them."""
    modules = []
    for spec in filter(None, (find_spec(p.value) for p in _list_entry_points() if _is_built_in(p))):
        for directory in spec.submodule_search_locations or ():
            files = sorted(Path(directory).rglob("[a-z]*.py"))
            paths = (file.relative_to(directory).with_suffix("").parts for file in files)
            modules += [".".join([spec.name, *parts]) for parts in paths]
        modules += [] if spec.submodule_search_locations else [spec.name]
    return modules


@cache
def _list_entry_points() -> list[EntryPoint]:
    core = [EntryPoint(name, f"simlab.{name}", _ENTRY_POINT_GROUP) for name in _CORE_MODULES]
    installed = entry_points(group=_ENTRY_POINT_GROUP)
    return core + sorted(installed, key=lambda p: (not _is_built_in(p), p.value))


def _is_built_in(entry_point: EntryPoint) -> bool:
    return entry_point.value.startswith("simlab.")


def _load_entry_point(entry_point: EntryPoint, errors: list[str]) -> _NamedComponents:
    """Yield the components of `entry_point`, by class name in a module, else by entry name."""
    if ":" in entry_point.value:
        with _collect_errors(entry_point.value, errors):
            plugin = entry_point.load()
            if not _is_component(plugin):
                raise TypeError("the entry point is not a concrete plugin class")
            get_parameter_model(plugin).model_rebuild()
            yield entry_point.name, plugin
    elif _is_built_in(entry_point):  # Tests validate built-in parameter models, which is slow.
        yield from _scan_module(entry_point.value, errors)
    else:
        for name, plugin in _scan_module(entry_point.value, errors):
            class_entry = EntryPoint(
                name, f"{plugin.__module__}:{plugin.__name__}", _ENTRY_POINT_GROUP
            )
            yield from _load_entry_point(class_entry, errors)


@contextmanager
def _collect_errors(name: str, errors: list[str]) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        errors.append(f"{name} could not be loaded: {format_error(error)}")


def _scan_module(name: str, errors: list[str]) -> _NamedComponents:
    """Yield the public components that the module `name` and its submodules define."""
    with _collect_errors(name, errors):
        module = import_module(name)
        for value in list(vars(module).values()):
            if _is_component(value) and value.__module__ == name and value.__name__[0] != "_":
                yield get_registered_name(value), value
        for child in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
            if not child.name.endswith(".__main__"):
                yield from _scan_module(child.name, errors)


def _is_component(value: object) -> bool:
    is_subclass = isinstance(value, type) and issubclass(value, Component)
    return is_subclass and hasattr(value, "kind") and not inspect.isabstract(value)
