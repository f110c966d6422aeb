"""Reading a scenario from a file, a bundled name or a dictionary."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from simlab.core import limits
from simlab.core.errors import InputError, KeyPath, suggest_name
from simlab.core.text import decode_text
from simlab.scenario.document import YamlNode, parse_yaml
from simlab.scenario.model import Scenario

TEXT_KEYS = ("name", "description")
STUDY_KEYS = ("sweep", "tune", "expect")
BUNDLED_MARKER = "(bundled)"
"""The `folder` value that denotes the installed directory of the bundled scenarios."""
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_COLUMN_KEY_PATTERN = re.compile(
    r"(^|\.)adversary\.(example|label|forecast|time|label_time|categories|sheet|where)(\.|$)"
)
# Speeds up `simlab.play` in a loop. Callers must not modify the nodes.
_parse_yaml_cached = lru_cache(maxsize=8)(parse_yaml)

type ScenarioLike = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class ScenarioSource:
    """The unvalidated data of a scenario, with its source location."""

    data: dict[str, Any]
    directory: Path
    """The base directory of relative paths."""
    cli_argument: str | None = None
    """The command-line argument that names the scenario."""
    root: YamlNode | None = None

    def format_location(self, path: KeyPath) -> str:
        line = self.root and self.root.find_line(path)
        return (self.cli_argument or "scenario") + (f", line {line}" if line else "")


def get_bundled_directory() -> Path:
    return Path(str(files("simlab.scenarios")))


def list_bundled_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(get_bundled_directory().glob("*.yaml"))}


def read_source(source: ScenarioLike) -> ScenarioSource:
    if isinstance(source, Mapping):
        data = dict(source)
        return ScenarioSource(data, _pop_directory(data, Path.cwd()))
    argument = os.fspath(source)
    path = _find_scenario_file(argument)
    if path.stat().st_size > limits.MAX_SCENARIO_BYTES:
        limit = f"the limit of {limits.MAX_SCENARIO_BYTES:,} bytes for a scenario"
        raise InputError(f"{argument} exceeds {limit}. Move the data to a table file for `replay`.")
    try:
        root = _parse_yaml_cached(decode_text(path.read_bytes(), argument), argument)
    except OSError as error:
        raise InputError(f"{argument} cannot be read: {error.strerror}.") from None
    if not root.data or not isinstance(root.data, dict):
        problem = "holds no `key: value` lines" if root.data else "is empty"
        raise InputError(f"{argument} {problem}. A scenario needs horizon, adversary, learners.")
    data = {"name": path.stem}
    for name, node in root.children.items():
        if not _is_anchor_block(name, node):
            data[name] = read_key_value(name, node, f"{argument}, line {node.line}")
    return ScenarioSource(data, _pop_directory(data, path.resolve().parent), argument, root)


def _pop_directory(data: dict[str, Any], default: Path) -> Path:
    """Remove `folder` from `data`, and return the base directory, which need not exist."""
    if (value := data.pop("folder", None)) is None:
        return default
    if value == BUNDLED_MARKER:
        return get_bundled_directory().resolve()
    return (default / Path(str(value)).expanduser()).resolve()


def read_key_value(name: str, node: YamlNode, location: str) -> Any:
    """Return the value of `node`, with the conversions that apply to the key `name`."""
    if name in TEXT_KEYS and node.text is not None:
        return node.text
    if name in ("horizon", "replicates") and _THOUSANDS_PATTERN.fullmatch(node.text or ""):
        digits = str(node.text).replace(".", "")
        raise InputError(f"{location}: {name}: {node.text} is ambiguous. Write {digits}.")
    return _convert_node(name, node)


def _convert_node(key: str, node: YamlNode) -> Any:
    """Return the data of `node`. A numeric column name such as 1.10 keeps its source text."""
    if isinstance(node.data, list):
        return [_convert_node(key, child) for child in node.children.values()]
    if isinstance(node.data, dict):
        return {name: _convert_node(f"{key}.{name}", item) for name, item in node.children.items()}
    is_reformatted = type(node.data) in (int, float) and str(node.data) != node.text
    return node.text if is_reformatted and _COLUMN_KEY_PATTERN.search(key) else node.data


def _find_scenario_file(argument: str) -> Path:
    path = Path(argument).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return path
    bundled = list_bundled_scenarios()
    if argument in bundled:
        return bundled[argument]
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{argument} is a directory. Name a scenario's YAML file.")
    hint = suggest_name(argument, [*bundled, *map(str, Path(argument).parent.glob("*.y*ml"))])
    raise InputError(f"there is no file or bundled scenario '{argument}'. {hint}")


def _is_anchor_block(name: str, node: YamlNode) -> bool:
    """Return True if an alias references `node`, and `name` is not similar to a scenario key."""
    valid_keys = [*Scenario.model_fields, *STUDY_KEYS]
    return node.has_used_anchor() and not get_close_matches(name.lower(), valid_keys, cutoff=0.75)
