"""Assignment of values to dotted keys, for `--set` and for sweeps."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from simlab.core.errors import InputError, KeyPath, validate_name
from simlab.loading.instances import STATE_KEY, extract_parameters
from simlab.loading.spec import Spec, map_leaves
from simlab.plugins.adversary import Adversary
from simlab.plugins.component import Component
from simlab.plugins.parameters import merge_default_items
from simlab.scenario.document import YamlNode, parse_scalar, parse_yaml
from simlab.scenario.source import TEXT_KEYS, read_key_value


def parse_setting(argument: str) -> tuple[str, Any]:
    """Parse the command-line `argument` `KEY=VALUE`, reading the value as YAML."""
    name, text = _split_assignment(argument, "KEY=VALUE, such as horizon=1000")
    if name in TEXT_KEYS:
        return name, text
    return name, read_key_value(name, parse_yaml(text, argument), argument)


def parse_axis(argument: str) -> tuple[str, Any]:
    """Parse the command-line `argument` `KEY=V1,V2,…`, `KEY=[…]` or `KEY={from: …}`."""
    name, text = _split_assignment(argument, "KEY=V1,V2,…, such as horizon=100,1000")
    node: YamlNode = parse_yaml(f"[{text}]", argument)
    if len(node.data) == 1:
        item = node.children[0]
        if isinstance(item.data, dict) and "from" in item.data:
            return name, item.data
        node = item if isinstance(item.data, list) else node
    return name, [read_key_value(name, child, argument) for child in node.children.values()]


def _split_assignment(argument: str, form: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not (equals and name.strip()):
        raise InputError(f"'{argument}' is not of the form {form}.")
    return name.strip(), text


def assign_key(data: Any, dotted_key: str, value: Any, path: KeyPath = ()) -> Any:
    """Return a copy of `data` with `dotted_key` set to `value`. Other subtrees are shared."""
    if isinstance(data, list | tuple):
        step, _, rest = dotted_key.partition(".")
        if not (step.isdecimal() and int(step) < len(data)):
            raise InputError(
                f"'{step}' is not a 0-based index of a list of length {len(data)}.", path
            )
        items, index = list(data), int(step)
        items[index] = assign_key(items[index], rest, value, (*path, index)) if rest else value
        return items
    if isinstance(data, Component):
        data = {"type": type(data), **extract_parameters(data)}
    elif not isinstance(data, Mapping):
        data = {} if data is None else {"type": data}
    if STATE_KEY in data:
        raise InputError(
            f"this instance was changed after it was built, so '{dotted_key}' cannot be set on it. "
            "Construct a separate instance for each value.",
            path,
        )
    # A learner name, or a key of the `sweep` block, can itself contain dots.
    matches = [key for key in data if f"{dotted_key}.".startswith(f"{key}.")]
    default = dotted_key if path == ("sweep",) else dotted_key.partition(".")[0]
    step = max(matches, key=len, default=default)
    rest = dotted_key[len(step) + 1 :]
    if rest and path == ("learners",):
        validate_name(step, data, "learner", path)
    return {**data, step: assign_key(data.get(step), rest, value, (*path, step)) if rest else value}


def complete_label_range(data: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Complete `label_range` in `data` if a setting such as `label_range.1=2` omits an endpoint."""
    if not isinstance(data.get("label_range"), Mapping):
        return data
    default = None
    with suppress(Exception):  # An invalid adversary is reported later, at its own key.
        adversary = Spec.parse(Adversary, data["adversary"], directory).build()
        default = adversary.describe(None).label_range
    return data | {"label_range": merge_default_items(data["label_range"], default or (0, 1))}


def resolve_cli_path(directory: Path, value: Any) -> Any:
    """Make a file path `value` absolute if it exists in the working directory, not `directory`."""
    if isinstance(value, str):
        name = value.rpartition(":")[0] if ".py:" in value else value
        is_file = os.path.isfile  # Path.is_file raises on text that is too long for a name
        if Path(name).suffix and is_file(name) and not is_file(directory / name):
            return f"{Path(name).resolve()}{value[len(name) :]}"
    return value


def to_relative_path(directory: Path, value: Any) -> Any:
    """Make a path `value` relative to `directory`, so that results omit the home directory."""
    if isinstance(value, Path) or (isinstance(value, str) and ".py:" in value):
        is_convertible = Path(value).is_absolute() and Path(value).anchor == directory.anchor
        return os.path.relpath(value, directory) if is_convertible else str(value)
    return value


class _LineDumper(yaml.SafeDumper):
    """A dumper that accepts frozendicts, and quotes strings so that `parse_yaml` restores them."""

    def represent_data(self, data: Any) -> yaml.Node:
        node = super().represent_data(dict(data) if isinstance(data, frozendict) else data)
        if isinstance(data, str) and isinstance(node, yaml.ScalarNode):
            if not data.isprintable():
                node.style = '"'  # Only this style escapes line breaks.
            elif not isinstance(parse_scalar(data), str):
                node.style = "'"  # PyYAML does not treat 1e3 as a number.
        return node


def as_yaml(value: Any) -> str:
    """Format `value` as one line of YAML, which `--set` can parse."""
    options: Any = {"default_flow_style": True, "allow_unicode": True, "width": 2**30}
    data = [map_leaves(_to_serializable, value)]
    text: str = yaml.dump(data, Dumper=_LineDumper, sort_keys=False, **options)
    return text.strip()[1:-1]


def _to_serializable(value: Any) -> Any:
    if isinstance(value, Component):
        return map_leaves(_to_serializable, {"type": type(value), **extract_parameters(value)})
    if isinstance(value, type):
        return value.__name__
    return value if isinstance(value, str | int | float | None) else str(value)
