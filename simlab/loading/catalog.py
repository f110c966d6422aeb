"""Descriptions of components from their docstrings, for `simlab list` and the manual."""

import json
from typing import Literal, NamedTuple, get_args, get_origin

from simlab.core.docstrings import get_descriptions, parse_sections
from simlab.loading.spec import to_plain_data
from simlab.plugins.parameters import get_parameter_model

KIND_HEADINGS = {
    "learner": "Learners",
    "adversary": "Adversaries",
    "predictor": "Predictors",
    "class": "Function classes",
    "loss": "Losses",
    "noise": "Noise",
    "metric": "Metrics",
    "examples": "Example streams",
    "function": "Functions",
    "delay": "Label delays",
}


class ParameterEntry(NamedTuple):
    name: str
    default: str
    description: str


def get_description(plugin: object) -> str:
    """Return the docstring of `plugin` without its Parameters section."""
    sections = parse_sections(plugin)
    sections.pop("Parameters", None)
    text = (f"{name}\n{'-' * len(name)}\n" * bool(name) + body for name, body in sections.items())
    return "\n\n".join(text)


def get_summary(plugin: type) -> str:
    return get_description(plugin).partition("\n")[0]


def list_parameter_entries(plugin: type) -> list[ParameterEntry]:
    """Return the name, default and description of each parameter of `plugin`."""
    entries, descriptions = [], get_descriptions(plugin)
    for name, field in get_parameter_model(plugin).model_fields.items():
        value = None if field.is_required() else field.get_default(call_default_factory=True)
        default = value if isinstance(value, str) else json.dumps(to_plain_data(value), default=str)
        description = field.description or descriptions.get(field.alias or name, "")
        if get_origin(field.annotation) is Literal:
            description += f" One of: {', '.join(map(str, get_args(field.annotation)))}."
        default_text = "required" if field.is_required() else "" if value is None else default
        entries.append(ParameterEntry(field.alias or name, default_text, description.strip()))
    return entries
