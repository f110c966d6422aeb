"""Every public function and class documents its parameters, its result and an example."""

import ast
import inspect
import pkgutil
from annotationlib import Format
from pathlib import Path

import pytest

import simlab
from simlab import toolkit
from simlab.cli.reference import get_exports, get_public_members
from simlab.core.docstrings import get_descriptions, parse_entries, parse_sections
from simlab.loading.catalog import KIND_HEADINGS, list_parameter_entries
from simlab.loading.registry import get_components
from simlab.plugins.component import Component

ROOT = Path(__file__).parent.parent
NAMES_IN_MANUAL = [
    "simlab.classes.bounded_variation:fit_variation",
    "simlab.classes.line:Line",
    "simlab.delays:Delay",
    "simlab.noise:Noise",
    "simlab.plugins.predictor:Metric",
    "simlab.report:regret_figure",
]
COMPONENTS = [plugin for kind in KIND_HEADINGS for plugin in get_components(kind).values()]


def list_plugin_imports():
    """Return everything that a built-in plugin imports from a module of simlab."""
    return [
        pkgutil.resolve_name(f"{node.module}:{alias.name}")
        for directory in ("adversaries", "learners", "predictors")
        for path in (ROOT / directory).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.startswith("simlab")
        for alias in node.names
    ]


def collect_public_objects():
    values = [*get_exports(simlab).values(), *get_exports(toolkit).values(), Component]
    values += [*COMPONENTS, *list_plugin_imports(), *map(pkgutil.resolve_name, NAMES_IN_MANUAL)]
    values = [getattr(value, "py_func", value) for value in values]
    return {
        f"{value.__module__}.{value.__name__}": value
        for value in values
        if inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value))
    }


def find_undocumented(function, sections):
    """Return the parameters of `function`, and "Returns", if `sections` lacks them."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    headers = parse_entries(sections.get("Parameters", ""))
    documented = {name.lstrip("*") for header in headers for name in header.split(", ")}
    missing = [name for name in signature.parameters if name not in {"self", *documented}]
    has_result = signature.return_annotation not in ("None", "NoReturn")
    return missing + ["Returns"] * (has_result and not sections.keys() & {"Returns", "Yields"})


def find_omissions(value):
    sections = parse_sections(value)
    missing = [] if ">>> " in sections.get("Examples", "") else ["Examples"]
    if not inspect.isclass(value):
        return missing + find_undocumented(value, sections)
    if value in COMPONENTS:
        descriptions = get_descriptions(value)
        names = [entry.name for entry in list_parameter_entries(value)]
        return missing + [name for name in names if not descriptions.get(name)]
    attributes = inspect.get_annotations(value, format=Format.STRING).keys() - {"kind"}
    attributes -= get_descriptions(value).keys()
    missing += sorted(name for name in attributes if name[0] != "_")
    if inspect.isfunction(constructor := vars(value).get("__init__")) and not attributes:
        is_generated = constructor.__code__.co_filename.startswith("<")
        missing += [] if is_generated else find_undocumented(constructor, sections)
    for name, member in get_public_members(value).items():
        if not member.__doc__:
            missing.append(f"{name}: docstring")
        elif inspect.isfunction(member) or inspect.ismethod(member):
            missing += [
                f"{name}: {omission}"
                for omission in find_undocumented(member, parse_sections(member))
            ]
    return missing


PUBLIC_OBJECTS = collect_public_objects()


@pytest.mark.parametrize("name", sorted(PUBLIC_OBJECTS))
def test_public_docstring_is_complete(name):
    assert not (missing := find_omissions(PUBLIC_OBJECTS[name])), f"{name} lacks {missing}"


def test_incomplete_docstring_is_reported():
    def scale_value(value: float, factor: float) -> float:
        """Multiply.

        Parameters
        ----------
        value
            The number.
        """

    assert find_omissions(scale_value) == ["Examples", "factor", "Returns"]
