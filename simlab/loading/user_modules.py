"""Importing the user's modules, isolated by directory and reloaded after an edit.

Each directory becomes a private package, and the `import` statements of its modules are redirected
to that package. Two directories can therefore each have a `helper.py`, no file shadows a module for
the rest of the process, and `sys.path` is not modified.
"""

import ast
import builtins
import hashlib
import os
import re
import sys
import sysconfig
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from importlib import machinery
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from simlab.compiler import user_cache
from simlab.loading.inputs import InputStates, read_input_state, record_input

_PRIVATE_PREFIX = "_simlab_"
_ESCAPED_DOT = "\N{ONE DOT LEADER}"  # replaces the dot in a name like plugin.v2.py

module_inputs: dict[str, InputStates] = defaultdict(dict)
"""The inputs that each of the user's modules has read, including its own file."""
module_imports: dict[str, set[str]] = defaultdict(set)
"""The modules that each of the user's modules has imported."""
_inferred_inputs: dict[str, InputStates] = defaultdict(dict)
"""The inputs inferred from each module's source. Only a worker records the actual reads."""
_MODULE_TABLES: list[dict[str, Any]] = [
    sys.modules,
    module_inputs,
    module_imports,
    _inferred_inputs,
]
_is_reload_enabled = True
_reimport_lock = threading.Lock()
_import_times: dict[str, float] = {}
_LOADED_AT = time.time()


def get_private_name(root: Path, *parts: str) -> str:
    """Return the private name of a module. It encodes `root`, so any process can import it."""
    package = _PRIVATE_PREFIX + os.fsencode(root).hex()
    return ".".join([package, *(part.replace(".", _ESCAPED_DOT) for part in parts)])


def is_private(module: str) -> bool:
    return module.startswith(_PRIVATE_PREFIX)


def get_import_root(module: str) -> Path | None:
    """Return the directory that the name `module` encodes, or None if the name is not private."""
    encoded = module.partition(".")[0].removeprefix(_PRIVATE_PREFIX)
    return Path(os.fsdecode(bytes.fromhex(encoded))) if is_private(module) else None


def strip_private_prefix(text: str) -> str:
    """Return `text` with the private package prefix removed from each module name."""
    return re.sub(rf"\b{_PRIVATE_PREFIX}[0-9a-f]+\.", "", text)


def find_module_spec(directory: Path | str, name: str) -> ModuleSpec | None:
    """Find the module `name` in `directory`, with a new finder since finders cache listings."""
    extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
    finder = machinery.FileFinder(str(directory), extensions, (_UserModuleLoader, [".py"]))
    head, _, tail = name.rpartition(".")
    file = Path(directory, tail.replace(_ESCAPED_DOT, ".") + ".py")
    if _ESCAPED_DOT in tail and file.is_file():
        spec = ModuleSpec(f"{head}.{tail}", _UserModuleLoader(name, str(file)), origin=str(file))
        spec.has_location = True
        return spec
    return finder.find_spec(name)


def find_top_level_spec(name: str) -> ModuleSpec | None:
    """Return the spec that Python's finders give for the top-level module `name`."""
    return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)


def get_spec_path(spec: ModuleSpec) -> Path | None:
    """Return the file of the module `spec`, or its directory if `spec` is a package."""
    path = next(iter(spec.submodule_search_locations or ()), spec.has_location and spec.origin)
    return Path(path).absolute() if path else None


def is_installed(path: Path) -> bool:
    """Return True if `path` belongs to the standard library or to an installed package."""
    return any(map(_is_library_directory, path.parents))


@cache
def _is_library_directory(directory: Path) -> bool:
    if directory.name in ("site-packages", "dist-packages"):
        return True
    is_on_path = str(directory) in sys.path
    return directory == Path(sysconfig.get_path("stdlib")) or (
        is_on_path and any(directory.glob("*.dist-info/INSTALLER"))
    )


def find_private_package(name: str, root: Path, importer: Path | None = None) -> str | None:
    """Return the private package of the top-level module `name`, or None if it is a library."""
    if name in sys.stdlib_module_names or name in ("simlab", "__main__") or get_import_root(name):
        return None
    local = find_module_spec(root, name)
    # `import river` in a file named river.py refers to the library.
    if local and local.origin and importer != root / f"{name}.py":
        return get_private_name(root)
    spec = find_top_level_spec(name)
    path = get_spec_path(spec) if spec else None
    if spec and (spec.origin or not local):
        if path is None or path.stem != name or is_installed(path) or _has_extensions(path):
            return None
        return None if path.resolve() == importer else get_private_name(path.parent.resolve())
    if local and not local.origin:
        return None if path and is_installed(path) else get_private_name(root)
    if importer and importer.parent != root and find_module_spec(importer.parent, name):
        return get_private_name(root, *importer.parent.relative_to(root).parts)
    return None


def _has_extensions(path: Path) -> bool:
    """Return True if `path` contains extension modules, which cannot be loaded twice."""
    return any(path.rglob(f"*{machinery.EXTENSION_SUFFIXES[-1]}"))


def collect_dependencies(modules: Iterable[str]) -> set[str]:
    """Return `modules`, their parent packages, and their transitive imports."""
    visited, pending = set(), list(modules)
    while pending:
        if (module := pending.pop()) not in visited:
            visited.add(module)
            pending += [*module_imports.get(module, ()), module.rpartition(".")[0] or module]
    return visited


def disable_reloading() -> None:
    """Stop reloading edited modules, so that `module_inputs` stays valid for every class in use."""
    global _is_reload_enabled
    _is_reload_enabled = False


def is_worker() -> bool:
    """Return True once `disable_reloading` has been called."""
    return not _is_reload_enabled


def is_reimporting() -> bool:
    """Return True inside a `reimport_modules` block."""
    return _reimport_lock.locked()


def get_import_time(module: str) -> float:
    """Return the later of the last import times of `module` and of this module."""
    return _import_times.get(module, _LOADED_AT)


def list_named_files(file: Path) -> list[Path]:
    """Return the paths that the string literals of the source `file` may name."""
    with suppress(OSError, SyntaxError, ValueError):
        names = _infer_inputs(compile(file.read_bytes(), file, "exec"), file.parent)
        return [Path(name.removeprefix("stamp:")) for name in names if name.startswith("stamp:")]
    return []


def unload_if_edited(root: Path) -> None:
    """Unload the modules under `root` if any of their inputs has changed."""
    if not _is_reload_enabled:
        return
    modules = collect_dependencies(_list_package_modules({get_private_name(root)}))
    tables = module_inputs, _inferred_inputs
    states = {item for m in modules for table in tables for item in table.get(m, {}).items()}
    if any(read_input_state(name) != state for name, state in states):
        unload_modules(root)


def unload_modules(root: Path) -> None:
    """Unload the modules under `root`, their dependencies, and the dependents of either."""

    def get_packages(modules: Iterable[str]) -> set[str]:
        return {m.partition(".")[0] for m in collect_dependencies(modules) if is_private(m)}

    stale = get_packages(_list_package_modules({get_private_name(root)}))
    dependents = [module for module in list(module_imports) if get_packages([module]) & stale]
    for module in _list_package_modules(
        stale | {module.partition(".")[0] for module in dependents}
    ):
        for table in _MODULE_TABLES:
            table.pop(module, None)


@contextmanager
def reimport_modules() -> Iterator[None]:
    """Import the user's modules anew in this block, as a worker does, then restore the old ones."""
    if not _reimport_lock.acquire(blocking=False):  # Another thread is using the new modules.
        yield
        return
    try:
        with isolate_modules() if any(map(is_private, list(sys.modules))) else nullcontext():
            yield
    finally:
        _reimport_lock.release()


@contextmanager
def isolate_modules() -> Iterator[None]:
    """Hide the loaded private modules in this block, and discard those that it imports."""
    saved = list(map(_pop_private_entries, _MODULE_TABLES))
    try:
        yield
    finally:
        for table, entries in zip(_MODULE_TABLES, saved, strict=True):
            _pop_private_entries(table)
            table.update(entries)


def _pop_private_entries(table: dict[str, Any]) -> dict[str, Any]:
    return {name: table.pop(name) for name in list(table) if is_private(name)}


def _list_package_modules(packages: set[str]) -> set[str]:
    return {name for name in (*module_inputs, *sys.modules) if name.partition(".")[0] in packages}


class _UserModuleLoader(machinery.SourceFileLoader):
    def __init__(self, fullname: str, path: str) -> None:
        super().__init__(fullname, path)
        self._lazy_names: list[str] = []

    def get_code(self, fullname: str) -> CodeType:
        # Bypass .pyc files, which stay valid after an edit of equal size within the same second.
        text = Path(self.path).read_bytes()
        record_input(module_inputs[fullname], f"file:{self.path}", hashlib.sha256(text).hexdigest())
        tree = ast.parse(text, self.path)
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import) and node.is_lazy)
        self._lazy_names[:] = [a.name for node in imports for a in node.names if not a.asname]
        code = compile(tree, self.path, "exec", dont_inherit=True)
        names = _infer_inputs(code, Path(self.path).parent) if _is_reload_enabled else ()
        _inferred_inputs[fullname] = {name: read_input_state(name) for name in names}
        return code

    def exec_module(self, module: ModuleType) -> None:
        importer = _UserModuleImporter(module.__name__, Path(self.path), self._lazy_names)
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": importer}
        with user_cache.use_cache(lambda namespace: is_private(str(namespace.get("__name__")))):
            super().exec_module(module)


def _infer_inputs(code: CodeType, directory: Path) -> Iterator[str]:
    """Yield the variables and files that `code` names, in `directory` or the working directory."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _infer_inputs(constant, directory)
        elif isinstance(constant, str) and re.fullmatch(r"[A-Z_]\w*", constant):
            yield f"variable:{constant}"
        elif isinstance(constant, str) and re.fullmatch(r".+\.\w+", constant):
            yield from (f"stamp:{path}" for path in (directory / constant, constant))


class _UserModuleImporter:
    """The `__import__` function of one of the user's modules."""

    def __init__(self, module: str, file: Path, lazy_names: list[str]) -> None:
        self._module_name = module
        self._lazy_names = lazy_names
        self._root = get_import_root(module) or file.parent
        self._file = file
        self._packages: dict[str, str | None] = {}

    def __call__(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        package = None if level else self._resolve_package(top)
        full_name = f"{package}.{name}" if package else name
        absolute_name = resolve_name(
            "." * level + full_name, globals and globals.get("__package__")
        )
        self._record_import(absolute_name, fromlist)
        module = __import__(full_name, globals, locals, fromlist, level)
        if not level:
            self._packages[top] = package
        if package and not fromlist:
            # After `lazy import a.b` and `lazy import a.c`, Python resolves only the latter. It
            # records the former as pending under `a`, which is not the package's private name.
            for sibling in self._lazy_names:
                if sibling.startswith(f"{top}."):
                    self._record_import(f"{package}.{sibling}", ())
                    __import__(f"{package}.{sibling}")
        return sys.modules[f"{package}.{top}"] if package and not fromlist else module

    def _resolve_package(self, name: str) -> str | None:
        if name in self._packages:
            return self._packages[name]
        package = find_private_package(name, self._root, self._file)
        root = get_import_root(package or "")
        if root and root != self._root:
            dependencies = collect_dependencies([self._module_name])
            if root not in map(get_import_root, dependencies):
                unload_if_edited(root)
        return package

    def _record_import(self, module: str, parts: Sequence[str] | None) -> None:
        """Record the import of `module`, and the missing files that would shadow it if created."""
        imports, top = module_imports[self._module_name], module.partition(".")[0]
        for name in {module, *(f"{module}.{part}" for part in parts or ())} - imports:
            imports.add(name)
            if top not in sys.stdlib_module_names and top != "simlab":
                root = get_import_root(name)
                path = root.joinpath(*name.split(".")[1:]) if root else self._root / top
                for file in (f"{path}.py", path / "__init__.py"):
                    if not Path(file).exists():
                        record_input(module_inputs[self._module_name], f"file:{file}", None)


class _UserModuleFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        root = get_import_root(name)
        if root is None:
            _import_times[name] = time.time()
            return None
        if path is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(root)]
            return spec
        return next(filter(None, (find_module_spec(directory, name) for directory in path)), None)


sys.meta_path.insert(0, _UserModuleFinder())
