"""scenario.yaml: the scenario of a run, in a form that `simlab run` can rerun."""

import textwrap
from datetime import date, datetime
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from simlab.core.errors import escape_unprintable
from simlab.loading.instances import extract_parameters
from simlab.loading.sources import get_source_file
from simlab.loading.spec import map_leaves, to_plain_data
from simlab.loading.user_modules import is_installed
from simlab.plugins.component import Component
from simlab.runs.executors.serialization import format_reference
from simlab.runs.store.identity import IdentityBuilder
from simlab.scenario.assignments import to_relative_path
from simlab.scenario.source import BUNDLED_MARKER, get_bundled_directory
from simlab.scenario.study import Study

SCENARIO_FILE = "scenario.yaml"
_PYTHON_TAG = "!python"


def write_scenario(study: Study, identities: IdentityBuilder, out: Path, staging: Path) -> None:
    """Write scenario.yaml to `staging`, with `folder` relative to the output directory `out`."""
    root = identities.directory
    is_bundled = root == get_bundled_directory().resolve()
    data = {"folder": BUNDLED_MARKER if is_bundled else to_relative_path(out.resolve(), root)}
    data |= map_leaves(partial(_to_yaml_value, identities), study.to_configured_dict())
    body = yaml.dump(data, Dumper=_ScenarioDumper, sort_keys=False, allow_unicode=True, width=100)
    files = {
        identities.to_relative_path(path): digest
        for path, digest in identities.files.digests.items()
        if not (is_installed(path) or path.is_relative_to(get_bundled_directory()))
    }
    comment = f"To play these games again: simlab run {SCENARIO_FILE} --out NEW_FOLDER. "
    if _PYTHON_TAG in body:
        comment += f"First replace each value marked {_PYTHON_TAG}, which no file holds. "
    comment += "manifest.json lists the versions of simlab and the libraries. "
    if readers := ", ".join(sorted(identities.unlisted_readers)):
        comment += f"The list of files is incomplete: simlab cannot see all reads by {readers}. "
    elif identities.has_native_reads:
        comment += "Files that native code reads are listed as Path parameters declare them. "
    if files:
        comment += "It needs these files of yours, by their SHA-256 and their path from `folder`:"
    elif not readers:
        comment += "It needs no file of yours."
    lines = textwrap.wrap(comment, 98) + [f"  {files[name]}  {name}" for name in sorted(files)]
    lines = [escape_unprintable(line) for text in lines for line in text.splitlines()]
    header = "".join(f"# {line}\n" for line in lines)
    (staging / SCENARIO_FILE).write_text(header + body, encoding="utf-8")


def _to_yaml_value(identities: IdentityBuilder, value: Any) -> Any:
    """Return the scenario file representation of `value`, or `value` itself if there is none."""
    if isinstance(value, Component):
        data = {"type": type(value), **extract_parameters(value)}
        return map_leaves(partial(_to_yaml_value, identities), to_plain_data(data))
    if isinstance(value, type) and (file := get_source_file(value)):
        if value not in identities.sources or is_installed(file):
            return f"{value.__module__}:{value.__name__}"
        root, marker, rest = format_reference(value, file).rpartition("/./")
        return f"{identities.to_relative_path(root)}{marker}{rest}".removeprefix("././")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return to_relative_path(identities.directory, value)
    if isinstance(value, Enum):
        return value.value
    return list(value) if type(value) is range else value


class _TablePlaceholder:
    __name__ = "table"


class _ScenarioDumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, dict | frozendict):
            # Omit in-memory tables, since users share results directories.
            is_replay = str(data.get("type")).lower().endswith("replay")
            tables = data.keys() & {"data" if is_replay else "adversary.data"}
            data = data | {name: _TablePlaceholder() for name in tables if data[name] is not None}
            return self.represent_mapping("tag:yaml.org,2002:map", data)
        if isinstance(data, list | tuple):
            is_flat = not any(isinstance(item, dict | frozendict) for item in data)
            return self.represent_sequence("tag:yaml.org,2002:seq", data, is_flat)
        if type(data) is str and not data[:1].isalpha():  # simlab would read 1e3 as a number
            return self.represent_scalar("tag:yaml.org,2002:str", data, "'")
        if data is None or type(data) in (str, int, float, bool, date, datetime):
            return self.yaml_representers[type(data)](self, data)
        name = getattr(data, "__name__", type(data).__name__)
        return self.represent_scalar(_PYTHON_TAG, str(name))
