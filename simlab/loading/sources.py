"""Locating a plugin's source code and the inputs that the code can depend on."""

import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from simlab.loading.import_graph import ImportGraph, build_import_graph, locate_module
from simlab.loading.modified_modules import find_modifications, list_adopted_modules
from simlab.loading.pickling import PickleReferences, find_references
from simlab.loading.untracked_reads import (
    UntrackedRead,
    find_untracked_reads,
    is_allowed_library,
    reads_environment,
)
from simlab.loading.user_modules import is_installed, is_private
from simlab.plugins.component import Component
from simlab.plugins.overrides import is_built_in


class PluginSource(NamedTuple):
    """The user's code that defines a plugin class or a parameter's value."""

    file: Path | None
    """The file from which a worker imports the class, or None if the class is pickled."""
    graph: ImportGraph
    untracked_reads: list[UntrackedRead]
    modified_modules: set[ModuleType]
    """The modules that a worker must receive as they are in memory."""
    modified_names: list[str]


def get_source_file(plugin: type) -> Path | None:
    """Return the file from which `plugin` can be imported again, or None if there is none."""
    module = sys.modules.get(plugin.__module__)
    file = getattr(module, "__file__", None)
    is_script = plugin.__module__ in ("__main__", "__mp_main__")
    if not file or is_script or getattr(module, plugin.__qualname__, None) is not plugin:
        return None
    return Path(file).absolute() if Path(file).is_file() else None


def is_user_module(name: str) -> bool:
    """Return True if `name` is a loaded source module that is neither simlab's nor installed."""
    source = name.partition(".")[0] != "simlab" and locate_module(name)
    return bool(source and not is_installed(source.file))


def list_defining_modules(plugin: type) -> list[ModuleType]:
    """Return the user's modules that define `plugin` or a base of it inside a function."""
    names = {base.__module__ for base in plugin.__mro__ if get_source_file(base) is None}
    return [sys.modules[name] for name in names if is_user_module(name)]


def inspect_plugin(plugin: type) -> PluginSource:
    """Analyze the source of the user's class `plugin`, and compare it with the loaded modules."""
    if (file := get_source_file(plugin)) is None:
        return inspect_references(find_references([plugin], list_defining_modules(plugin)))
    names = {
        base.__module__
        for base in plugin.__mro__
        if not is_built_in(base)
        and (issubclass(base, Component) or is_user_module(base.__module__))
    }
    source = _inspect_modules(names, is_copy=is_private(plugin.__module__))
    if not source.graph:
        source.untracked_reads.append(UntrackedRead(f"{file.name} is not Python source", True))
    return source._replace(file=file)


def inspect_references(references: PickleReferences) -> PluginSource:
    """Analyze code that has no source file, from the `references` of its pickle."""
    names = set(filter(is_user_module, references.modules))
    source = _inspect_modules(names, is_copy=False)
    if reads_environment(references.identifiers):
        source.untracked_reads.append(UntrackedRead("its code reads the environment", False))
    source.untracked_reads.extend(
        UntrackedRead(f"its code uses {name}", True)
        for name in sorted(references.modules - names)
        if not is_allowed_library(name)
    )
    return source


def _inspect_modules(names: Iterable[str], *, is_copy: bool) -> PluginSource:
    """Analyze the modules `names`. With `is_copy`, simlab imported and already compared them."""
    graph = build_import_graph(filter(None, map(locate_module, names)))
    if is_copy:
        modules = list_adopted_modules(graph)
        modified_names = sorted(module.__name__ for module in modules.values())
    else:
        modules, modified_names = find_modifications(graph)
    modified = set(modules.values())
    # A value that the user assigned can come from a module that no import statement reaches.
    values = [v for module in modified for name, v in vars(module).items() if name[:2] != "__"]
    referenced = set(filter(is_user_module, find_references(values, modified).modules))
    if {locate_module(name) for name in referenced} - graph.keys():
        return _inspect_modules({*names, *referenced}, is_copy=False)
    return PluginSource(None, graph, find_untracked_reads(graph), modified, modified_names)
