"""Every registered component passes `simlab.check`."""

import pytest

import simlab
from simlab.classes.constant_vectors import ConstantVectors
from simlab.loading.registry import get_registry
from simlab.plugins.parameters import get_declared_parameters, get_parameter_model
from simlab.plugins.searching import SearchingAdversary

COMPONENTS = [
    pytest.param(plugin, id=f"{kind}-{name}")
    for kind, plugins in get_registry().components.items()
    for name, plugin in plugins.items()
    if name != "none"  # the class with no members
]
OPTIONAL_CHECKS = {"stretches", "bound", "declarations", "slope"}
COMPILED_ONLY_CHECKS = {"compiled"}
SLOW_PLUGINS = {"Minimax", "Analytic"}  # Computing the best loss takes seconds at 32 rounds.


@pytest.mark.parametrize("plugin", COMPONENTS)
def test_built_in_passes_every_check(plugin, write):
    parameters = {"trials": 20} if issubclass(plugin, SearchingAdversary) else {}
    if plugin.__name__ == "ExactReplay":
        parameters = {"file": write("stream.csv", "example,label\n" + "1/3,1.0\n2/3,0.0\n" * 16)}
    findings = simlab.check(
        plugin, rounds=8 if plugin.__name__ in SLOW_PLUGINS else 32, **parameters
    )
    is_exempt = getattr(plugin, "depends_on_round", False) or issubclass(plugin, ConstantVectors)
    optional_checks = OPTIONAL_CHECKS | ({"attainable"} if is_exempt else set())
    optional_checks |= set() if hasattr(plugin, "__check_level__") else COMPILED_ONLY_CHECKS
    assert {finding.name for finding in findings if finding.status != "passed"} <= optional_checks
    assert not any("None in every test game" in finding.message for finding in findings)


def test_built_in_state_attributes_are_not_parameters():
    plugins = [plugin for kind in get_registry().components.values() for plugin in kind.values()]
    assert [
        plugin_class
        for plugin_class in plugins
        if get_parameter_model(plugin_class).model_fields.keys()
        - get_declared_parameters(plugin_class)
    ] == []
