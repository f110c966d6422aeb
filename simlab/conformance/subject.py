"""The plugin under test: class, parameters, and key path in a scenario."""

import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from simlab.core.errors import InputError
from simlab.loading import references, registry, user_modules
from simlab.loading.instances import extract_parameters
from simlab.loading.sources import get_source_file
from simlab.loading.spec import Spec, to_plain_data
from simlab.plugins.component import Component
from simlab.plugins.overrides import is_built_in
from simlab.plugins.parameters import get_parameter_model
from simlab.scenario.assignments import as_yaml, assign_key
from simlab.scenario.validation_errors import to_input_errors

LEARNER_NAME = "checked"
_SCENARIO_PATHS = {
    "learner": f"learners.{LEARNER_NAME}",
    "adversary": "adversary",
    "predictor": "predictor",
    "class": "function_class",
    "loss": "loss",
    "noise": "noise",
    "metric": "predictor.metric",
    "examples": "adversary.examples",
    "function": "adversary.target",
    "delay": "timing.label_delay",
}

type RawConfig = dict[str, Any]
"""The configuration of a scenario or a component, as parsed from YAML."""


class PluginUnderTest(NamedTuple):
    plugin: type[Component]
    config: RawConfig

    @property
    def kind(self) -> str:
        return self.plugin.kind

    def insert_into(self, game: RawConfig) -> RawConfig:
        if self.kind in _SCENARIO_PATHS:
            return dict(assign_key(game, _SCENARIO_PATHS[self.kind], self.config))
        raise InputError(f"To check a {self.kind}, check a component with a {self.kind} parameter.")

    def reload_plugin(self) -> PluginUnderTest | None:
        """Return the re-imported plugin, or None if the plugin is not in a user's file."""
        reference = self.config["type"]
        if not (isinstance(reference, str) and ".py:" in reference):
            file = get_source_file(self.plugin)
            if file is None or is_built_in(self.plugin) or user_modules.is_installed(file):
                return None
            reference = f"{file}:{self.plugin.__name__}"
        try:
            plugin = references.load_class(reference, Path.cwd())[0]
            root = user_modules.get_import_root(plugin.__module__)
            if root is None:  # The imported module differs from its file, as under pytest.
                return None
            user_modules.unload_modules(root)
            return _parse_subject(self.config | {"type": reference}, Path.cwd())
        except InputError:
            return None  # For example, a parameter value is an object of the original module.


def list_subjects(
    plugin: Any, parameters: Mapping[str, Any], specs: list[Spec[Any]]
) -> list[PluginUnderTest]:
    """Return the configurations of `plugin` to try, in order.

    `parameters` override those of a matching spec in `specs`, which override the plugin's
    `examples`. Examples of optional parameters are added only in the second configuration.
    """
    config = _to_config(plugin)
    plugin_class = _resolve_class(config["type"])
    if isinstance(config["type"], str) and ":" not in config["type"]:
        config["type"] = plugin_class
    for spec in specs:
        if _get_class_identity(spec.plugin) == _get_class_identity(plugin_class):
            config = spec.to_data() | config
            break
    for name, value in parameters.items():
        config = assign_key(config, name, value)
    required = get_example_parameters(plugin_class) | config
    complete = get_example_parameters(plugin_class, optional=True) | config
    candidates = [required, complete] if complete.keys() - required else [complete]
    return [_parse_subject(candidate, Path.cwd()) for candidate in candidates]


def is_named_in(plugin: Any, config: Any) -> bool:
    """Return True if the name of `plugin` occurs at any depth of the component `config`."""
    plugin_class = _resolve_class(_to_config(plugin)["type"])
    names = {plugin_class.__name__, registry.get_registered_name(plugin_class)}
    return not names.isdisjoint(re.findall(r"\w+", as_yaml(config)))


def get_example_parameters(plugin: type, *, optional: bool = False) -> RawConfig:
    """Return the first of the `examples` of each required or usual parameter of `plugin`.

    If `optional` is True, include every parameter that has examples. Paths are relative to the
    plugin's directory, or to `simlab.scenarios` for a built-in plugin.
    """
    file = get_source_file(plugin)
    directory = file.parent if file else Path.cwd()
    directory = Path(str(files("simlab.scenarios"))) if is_built_in(plugin) else directory
    return {
        field.alias or name: directory / field.examples[0]
        if Path in (field.annotation, *get_args(field.annotation))
        else field.examples[0]
        for name, field in get_parameter_model(plugin).model_fields.items()
        if field.examples
        and (optional or field.is_required() or field.json_schema_extra == {"x-usual": True})
    }


def _to_config(plugin: Any) -> RawConfig:
    if isinstance(plugin, Component):
        return {"type": type(plugin), **to_plain_data(extract_parameters(plugin))}
    if isinstance(plugin, Mapping) and "type" in plugin:
        return dict(plugin)
    return {"type": str(plugin) if isinstance(plugin, Path) else plugin}


def _resolve_class(value: Any) -> type[Component]:
    if isinstance(value, str) and ":" in value:
        value = references.load_class(value, Path.cwd())[0]
    elif isinstance(value, str):
        value = _find_class_by_name(value)
    if not (isinstance(value, type) and issubclass(value, Component) and hasattr(value, "kind")):
        raise InputError(
            f"{getattr(value, '__name__', value)} is not a plugin. A plugin must subclass "
            "simlab.Adversary, Predictor, Learner, FunctionClass or Loss."
        )
    return value


def _find_class_by_name(name: str) -> type[Component]:
    if name.endswith(".py"):
        raise InputError(f"'{name}' has no class name. Write {name}:Class.")
    matches = registry.find_by_name(name)
    if len(matches) > 1:
        choices = " or ".join(f"{plugin.__module__}:{plugin.__name__}" for plugin in matches)
        raise InputError(f"'{name}' names more than one component. Write {choices}.")
    return matches[0]


def _get_class_identity(plugin: type) -> tuple[object, str]:
    """Return a key for `plugin` that is identical for Python imports and simlab file imports."""
    file = get_source_file(plugin)
    return file.resolve() if file else plugin.__module__, plugin.__qualname__


def _parse_subject(config: RawConfig, directory: Path) -> PluginUnderTest:
    try:
        spec = Spec.parse(Component, config, directory)
    except ValidationError as error:
        lines = [str(item) for item in to_input_errors(error, config)]
        if any(details["type"] == "missing" for details in error.errors()):
            lines.append("Give the parameter with --set KEY=VALUE, or `examples` in simlab.key.")
        raise InputError("\n".join(lines)) from None
    return PluginUnderTest(spec.plugin, spec.to_data())
