"""The JSON Schema of a scenario file, for editors. The registry supplies the components."""

from typing import Any

from pydantic.json_schema import models_json_schema

from simlab.loading.catalog import KIND_HEADINGS, get_summary, list_parameter_entries
from simlab.loading.registry import get_components
from simlab.plugins.parameters import get_parameter_model
from simlab.scenario.claims import Claim
from simlab.scenario.model import Scenario

_USER_PLUGIN_SCHEMA = {
    "type": "string",
    "pattern": ":",
    "description": "file.py:Class or package.module:Class",
}
_RANGE_PROPERTIES = {name: {"type": "number"} for name in ("from", "to", "factor", "step")}
_VALUES_SCHEMA = {
    "anyOf": [
        {"type": "array", "minItems": 1},
        {"type": "object", "properties": _RANGE_PROPERTIES, "additionalProperties": False},
    ]
}
_AXES_SCHEMA = {"type": "object", "additionalProperties": _VALUES_SCHEMA}
_TOGETHER_SCHEMA = {"anyOf": [_AXES_SCHEMA, {"type": "array", "items": _AXES_SCHEMA}]}
_SWEEP_SCHEMA = _AXES_SCHEMA | {
    "description": "Dotted keys and their values. Every combination is played.",
    "properties": {"together": _TOGETHER_SCHEMA},
}
_TUNE_SCHEMA = _SWEEP_SCHEMA | {
    "description": "Learner parameters and their values. Pilot games choose for each sweep point.",
    "properties": {"together": _TOGETHER_SCHEMA, "pilots": {"type": "integer", "minimum": 1}},
}


def build_scenario_schema() -> dict[str, Any]:
    plugins = {kind: get_components(kind) for kind in KIND_HEADINGS}
    models = [get_parameter_model(cls) for group in plugins.values() for cls in group.values()]
    models += [Scenario, Claim]
    references, combined = models_json_schema([(model, "validation") for model in models])
    names = {model: link["$ref"].rpartition("/")[2] for (model, _), link in references.items()}
    definitions = {k: v for k, v in combined["$defs"].items() if k not in names.values()}

    def get_schema(model: Any) -> dict[str, Any]:
        return dict(combined["$defs"][names[model]])

    for kind, group in plugins.items():
        forms: list[Any] = [
            _USER_PLUGIN_SCHEMA,
            {"type": "object", "properties": {"type": _USER_PLUGIN_SCHEMA}, "required": ["type"]},
        ]
        for name, plugin in group.items():
            schema = get_schema(get_parameter_model(plugin))
            for entry in list_parameter_entries(plugin):
                schema["properties"][entry.name]["description"] = entry.description
            name_schema = {"const": name, "description": get_summary(plugin)}
            forms += [] if schema.get("required") else [name_schema]
            schema["properties"] = {"type": name_schema, **schema["properties"]}
            forms.append(schema | {"required": ["type", *schema.get("required", [])]})
        forms += [{"const": "none"}] if kind in ("noise", "predictor") else []
        definitions[kind] = {"anyOf": forms}
    schema = get_schema(Scenario)
    schema["properties"] |= {
        "folder": {"type": "string", "description": "The base directory of relative paths."},
        "sweep": _SWEEP_SCHEMA,
        "tune": _TUNE_SCHEMA,
        "expect": {"type": "array", "items": get_schema(Claim)},
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dict(_add_kind_refs(dialect | schema | {"$defs": definitions}))


def _add_kind_refs(value: Any) -> Any:
    """Replace each `x-kind` annotation in `value` with a `$ref` to that kind's definition."""
    if isinstance(value, list):
        return [_add_kind_refs(item) for item in value]
    if not isinstance(value, dict):
        return value
    schema = {name: _add_kind_refs(item) for name, item in value.items() if name != "x-kind"}
    return schema | {"$ref": f"#/$defs/{value['x-kind']}"} if "x-kind" in value else schema
