"""The user's modules that a module can import, found from source without running it."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from simlab.loading import user_modules

_NEVER_TRUE_ON_IMPORT = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


class SourceModule(NamedTuple):
    """A source file, and the directory from which its absolute imports start."""

    root: Path
    file: Path

    @property
    def parts(self) -> tuple[str, ...]:
        """The components of the module's dotted name."""
        parts = self.file.with_suffix("").relative_to(self.root).parts
        return parts[:-1] if parts[-1] == "__init__" else parts

    @property
    def private_name(self) -> str:
        """The name under which simlab imports its private copy of the module."""
        return user_modules.get_private_name(self.root, *self.parts)


class ModuleImports(NamedTuple):
    """The imports of one module: the user's modules, and each library with its line number."""

    modules: set[SourceModule]
    libraries: dict[str, int]


type ImportGraph = dict[SourceModule, ModuleImports]


def locate_module(name: str) -> SourceModule | None:
    """Return the source of the loaded module `name`, or None if it has no importable .py file."""
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "").absolute()
    if name in ("__main__", "__mp_main__") or file.suffix != ".py" or not file.is_file():
        return None
    if root := user_modules.get_import_root(name):
        return SourceModule(root, file)
    root = file.parents[min(name.count(".") + (file.stem == "__init__"), len(file.parents) - 1)]
    # Private names encode resolved directories. `is_installed` expects the path as imported.
    resolved = root if user_modules.is_installed(file) else root.resolve()
    return SourceModule(resolved, resolved / file.relative_to(root))


def build_import_graph(modules: Iterable[SourceModule]) -> ImportGraph:
    """Follow every import statement of `modules`, including lazy ones and those in functions."""
    graph: ImportGraph = {}
    pending = list(modules)
    while pending:
        if (module := pending.pop()) not in graph:
            graph[module] = _resolve_imports(module)
            pending += graph[module].modules
    return graph


def list_nodes(file: Path) -> list[ast.AST]:
    """Return the syntax nodes of `file`, except in blocks that an import never runs."""
    with suppress(OSError, SyntaxError, ValueError):  # Importing the file reports these.
        return _parse_source(file.read_bytes())
    return []


@lru_cache(maxsize=256)
def _parse_source(source: bytes) -> list[ast.AST]:
    nodes: list[ast.AST] = [ast.parse(source)]
    for node in nodes:
        is_skipped = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE_ON_IMPORT
        nodes += getattr(node, "orelse", ()) if is_skipped else ast.iter_child_nodes(node)
    return nodes


def _resolve_imports(module: SourceModule) -> ModuleImports:
    imports = ModuleImports(set(_find_modules(module.root, module.parts[:-1])), {})
    is_installed = user_modules.is_installed(module.file)
    package = module.file.parent.relative_to(module.root).parts
    for node in list_nodes(module.file):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, prefix = getattr(node, "level", 0), getattr(node, "module", None)
        for alias in node.names:
            parts = (f"{prefix}.{alias.name}" if prefix else alias.name).split(".")
            root: Path | None = module.root
            if level:
                parts[:0] = package[: len(package) + 1 - level]
            elif is_installed:  # Only imports from the same package are followed.
                root = root if parts[0] == module.parts[0] else None
            else:
                owner = user_modules.find_private_package(parts[0], module.root, module.file) or ""
                root, parts[:0] = user_modules.get_import_root(owner), owner.split(".")[1:]
            if root:
                imports.modules.update(_find_modules(root, parts))
            if not root or _is_extension(root, parts):
                imports.libraries.setdefault(parts[0], node.lineno)
    return imports


def _find_modules(root: Path, parts: Iterable[str]) -> Iterator[SourceModule]:
    """Yield the module `parts` under `root` and its parent packages. `*` matches all submodules."""
    path = root
    for part in parts:
        files = path.glob("*.py") if part == "*" else [path / f"{part}.py"]
        path /= part
        yield from (SourceModule(root, f) for f in (path / "__init__.py", *files) if f.is_file())


def _is_extension(root: Path, parts: list[str]) -> bool:
    find_spec = user_modules.find_module_spec
    specs = (find_spec(root.joinpath(*parts[:i]), part) for i, part in enumerate(parts))
    return any(spec and spec.origin and not spec.origin.endswith(".py") for spec in specs)
