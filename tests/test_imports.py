"""Import rules that import-linter does not check: within a layer and in plugin directories."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
PLUGIN_DIRECTORIES = ["adversaries", "learners", "predictors"]
MODULE_FILES = {
    ".".join(["simlab", *path.relative_to(ROOT).with_suffix("").parts[name == "simlab" :]]): path
    for name in ["simlab", *PLUGIN_DIRECTORIES]
    for path in (ROOT / name).rglob("*.py")
}


def iter_imports(module, *, include_lazy=True):
    """Yield the dotted name of every import in `module`."""
    tree = ast.parse(MODULE_FILES[module].read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if getattr(node, "is_lazy", False) and not include_lazy:
            continue
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base_module = resolve_name(
                "." * node.level + (node.module or ""), module.rpartition(".")[0]
            )
            yield from (f"{base_module}.{alias.name}" for alias in node.names)


def resolve_module(name):
    parent = name.rpartition(".")[0]
    candidates = (name, f"{name}.__init__", parent, f"{parent}.__init__")
    return next((candidate for candidate in candidates if candidate in MODULE_FILES), None)


def test_import_graph_is_acyclic():
    # `Game` and its loss, function class and metric refer to each other in annotations, and
    # `simlab.__init__` imports its exports lazily, so lazy imports of these two are exempt.
    lazy_cycle_allowed = {"simlab.plugins.game", "simlab.__init__"}
    graph = {
        module: {resolve_module(name) for name in iter_imports(module, include_lazy=checks_lazy)}
        - {None, module}
        for module in MODULE_FILES
        for checks_lazy in [module not in lazy_cycle_allowed]
    }
    assert len([*TopologicalSorter(graph).static_order()]) == len(MODULE_FILES)


def test_no_private_name_is_imported():
    names = [(module, name) for module in MODULE_FILES for name in iter_imports(module)]
    assert [pair for pair in names if "._" in pair[1] and not pair[1].endswith("__")] == []


def test_plugin_directories_are_imported_only_through_entry_point():
    def get_package(name):
        return name.removeprefix("simlab.").partition(".")[0]

    names = [(module, name) for module in MODULE_FILES for name in iter_imports(module)]
    violations = [
        (module, imported)
        for module, imported in names
        if get_package(imported) in PLUGIN_DIRECTORIES
        and get_package(module) != get_package(imported)
    ]
    assert violations == []
    # A bare `import learners` would load a second copy.
    assert [name for _, name in names if name.partition(".")[0] in PLUGIN_DIRECTORIES] == []
