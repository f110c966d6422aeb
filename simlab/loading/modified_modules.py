"""Detecting which of the user's loaded modules differ from a new import of their files.

A worker imports a module from its file, so it would miss an assignment such as `mine.LEVEL = 1`.
"""

import copyreg
import re
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from simlab.loading import user_modules
from simlab.loading.import_graph import ImportGraph, SourceModule, build_import_graph
from simlab.loading.untracked_reads import find_untracked_reads, reads_environment

_ATOMIC_TYPES = (type(None), bool, int, float, complex, str, bytes, CodeType)


class ModuleModifications(NamedTuple):
    """The modules that differ from their files, with their importers, and the differing names."""

    modules: dict[SourceModule, ModuleType]
    names: list[str]


def find_modifications(graph: ImportGraph) -> ModuleModifications:
    """Compare each module of `graph` that the user has imported with a new import of its file."""
    loaded = _find_loaded_modules(graph)
    names: dict[SourceModule, str] = {}
    if loaded:
        with user_modules.isolate_modules():
            # One module can change another as it loads, so all are imported before any comparison.
            copies = {source: _import_copy(source, module) for source, module in loaded.items()}
            for source, module in loaded.items():
                if name := _find_difference(module, copies[source]):
                    names[source] = name
    affected = set(names)
    while importers := {s for s in graph.keys() - affected if graph[s].modules & affected}:
        affected |= importers
    modules = {source: loaded[source] for source in affected & loaded.keys()}
    return ModuleModifications(modules, sorted(names.values()))


def adopt_modifications(source: SourceModule) -> None:
    """Make simlab's import of `source` use the modules that the user has modified in memory.

    If the files may have changed since the user imported them, the files take precedence.
    """
    graph = build_import_graph([source])
    loaded = _find_loaded_modules(graph)
    modules = find_modifications(graph).modules if loaded and not _is_stale(graph, loaded) else {}
    if (modules or list_adopted_modules(graph)) and not user_modules.is_reimporting():
        for root in {module.root for module in graph}:
            user_modules.unload_modules(root)
    install_modules({source.private_name: module for source, module in modules.items()})


def list_adopted_modules(graph: ImportGraph) -> dict[SourceModule, ModuleType]:
    """Return the user's modules in `graph` that `adopt_modifications` substituted for copies."""
    modules = {source: sys.modules.get(source.private_name) for source in graph}
    return {s: m for s, m in modules.items() if m and not user_modules.is_private(m.__name__)}


def install_modules(modules: dict[str, ModuleType]) -> None:
    """Register `modules` in `sys.modules` and as attributes of their parent packages."""
    sys.modules.update(modules)
    for name, module in modules.items():
        package, _, attribute = name.rpartition(".")
        if package:
            try:
                import_module(package)
            except ModuleNotFoundError:  # The user's process did not find it through sys.path.
                install_modules({package: ModuleType(package)})
            vars(sys.modules[package]).setdefault(attribute, module)


def _find_loaded_modules(graph: ImportGraph) -> dict[SourceModule, ModuleType]:
    sources = {s.file.resolve(): s for s in graph if not user_modules.is_installed(s.file)}
    suffixes = tuple(source.file.name for source in sources.values())
    loaded = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and file.endswith(suffixes)):
            continue
        is_copy = user_modules.is_private(name) or name in ("__main__", "__mp_main__")
        if not is_copy and (source := sources.get(Path(file).resolve())):
            loaded[source] = module
    return loaded


def _is_stale(graph: ImportGraph, loaded: dict[SourceModule, ModuleType]) -> bool:
    """Return True if a new import may read other source, data or variables than the user's did."""
    if reads_environment(read.name for read in find_untracked_reads(graph)):
        return True
    for source, module in loaded.items():
        for file in (source.file, *user_modules.list_named_files(source.file)):
            with suppress(OSError):
                if file.stat().st_ctime > user_modules.get_import_time(module.__name__):
                    return True
    return False


def _import_copy(source: SourceModule, module: ModuleType) -> ModuleType | None:
    if not getattr(module.__spec__, "_initializing", False):  # An import would repeat this run.
        with suppress(Exception, SystemExit):
            return import_module(source.private_name)
    return None


def _find_difference(module: ModuleType, copy: ModuleType | None) -> str | None:
    """Return the name of a global that differs in `module` and `copy`, or the module's name."""
    if copy is None:
        return module.__name__
    actual, expected = _list_members(module), _list_members(copy)
    visited: dict[tuple[int, int], object] = {}
    for name in actual | expected:
        with suppress(Exception):  # Values that cannot be compared count as different.
            if _is_equivalent(actual[name], expected[name], visited):
                continue
        return f"{module.__name__}.{name}"
    return None


def _list_members(owner: type | ModuleType) -> dict[str, Any]:
    """Return the attributes of `owner`, except those that Python and the compiler add to it."""
    members, prefix = {}, f"{owner.__name__}."
    for name, value in list(vars(owner).items()):
        if type(value).__module__.startswith("simlab.") and hasattr(type(value), "__get__"):
            if not hasattr(value, "class_value"):
                continue
            value = value.class_value
        is_special = name.startswith(("__annotat", "_abc_")) or (
            re.fullmatch(r"__\w+__", name) and not isinstance(value, FunctionType)
        )
        is_submodule = isinstance(value, ModuleType) and value.__name__ == prefix + name
        if not (is_special or is_submodule):
            members[name] = value
    return members


def _is_equivalent(actual: Any, expected: Any, visited: dict[tuple[int, int], object]) -> bool:
    if actual is expected or (id(actual), id(expected)) in visited:
        return True
    if type(actual) in _ATOMIC_TYPES:
        is_nan = actual != actual and expected != expected
        return type(actual) is type(expected) and bool(actual == expected or is_nan)
    visited[id(actual), id(expected)] = actual, expected  # The references keep both ids unique.
    if LazyImportType in (type(actual), type(expected)):
        if type(actual) is type(expected):
            return True
        actual, expected = (
            v.resolve() if type(v) is LazyImportType else v for v in (actual, expected)
        )
    pairs = zip(_decompose_value(actual), _decompose_value(expected), strict=True)
    return all(_is_equivalent(left, right, visited) for left, right in pairs)


def _decompose_value(value: Any) -> list[Any]:
    """Return the values that determine the behaviour of `value`."""
    kind = type(value)
    if kind in (list, tuple):
        return [kind, *value]
    if kind in (dict, frozendict, MappingProxyType):
        return [kind, *value.keys(), *value.values()]
    if kind in (set, frozenset):
        return [kind, *sorted(value, key=_describe_value)]
    if kind is np.ndarray and not value.dtype.hasobject:
        return [kind, value.dtype, value.shape, value.tobytes()]
    if isinstance(value, ModuleType):
        return [_identify_module(vars(value))]
    if isinstance(value, type):
        return [value.__qualname__, value.__bases__, dict(sorted(_list_members(value).items()))]
    if kind is FunctionType:
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__code__, _identify_module(value.__globals__), defaults, closure, vars(value)]
    if kind is property:
        return [value.fget, value.fset]
    if hasattr(kind, "__get__") and hasattr(value, "__wrapped__"):  # as with `njit` or `cache`
        return [kind, value.__wrapped__, getattr(value, "targetoptions", None)]
    if kind.__module__.startswith("numba."):  # Their pickles hold addresses and random ids.
        function = getattr(getattr(value, "_dispatcher", None), "py_func", None)
        is_container = kind.__module__.startswith("numba.typed.")
        items = list(getattr(value, "items", value.__iter__)()) if is_container else None
        return [kind, function or items or _describe_value(value)]
    with suppress(Exception):
        reduced = copyreg.dispatch_table.get(kind, lambda _: value.__reduce_ex__(4))(value)
        if not isinstance(reduced, str):
            return [kind, *reduced[:3], *(list(items or ()) for items in reduced[3:5])]
    return [kind, _describe_value(value)]


def _identify_module(namespace: dict[str, Any]) -> str:
    file = namespace.get("__file__")
    name = user_modules.strip_private_prefix(str(namespace.get("__name__")))
    return str(Path(file).resolve()) if file else name


def _describe_value(value: Any) -> str:
    return re.sub(r"0x[0-9a-fA-F]+", "", user_modules.strip_private_prefix(repr(value)))
