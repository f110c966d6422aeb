"""Store measured game values in a results directory, keyed by sweep point.

The file name is a hash of the scenario's keys that affect the streams and rules. The file lists the
packages and data files that produced it, and is valid only if the manifest lists the same ones.
"""

import hashlib
import json
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from simlab.analysis.estimates import Estimate
from simlab.arrays import Floats
from simlab.results import as_json

MEASURES_DIRECTORY = "measures"
_IGNORED_KEYS = {"name", "description", "learners", "record", "expect", "sweep"}

type GameValues = dict[str, tuple[Floats, Estimate]]
"""The round counts and the game's value at each count, keyed by `get_point_key`."""


def get_point_key(values: dict[str, Any]) -> str:
    """Serialize the entries of `values` that can affect the game's value, as JSON."""
    return _to_json({k: v for k, v in values.items() if k.partition(".")[0] not in _IGNORED_KEYS})


def get_values_path(directory: Path, scenario: dict[str, Any]) -> Path:
    digest = hashlib.sha256(get_point_key(scenario).encode()).hexdigest()
    return directory / MEASURES_DIRECTORY / f"value-{digest[:24]}.json"


def encode_values(values: GameValues, packages: dict[str, str], files: dict[str, str]) -> bytes:
    points = {
        name: [rounds, value.minimum, value.maximum, value.low, value.high]
        for name, (rounds, value) in values.items()
    }
    return _to_json({"packages": packages, "files": files, "cells": points}).encode()


def read_values(directory: Path, manifest: dict[str, Any]) -> GameValues:
    """Load the values in `directory` that match `manifest`, or return {} if there are none."""
    try:
        stored = json.loads(get_values_path(directory, manifest["scenario"]).read_bytes())
    except OSError, ValueError:
        return {}
    has_same_code = stored["packages"].items() <= manifest["packages"].items()
    has_same_files = _get_file_digests(stored["files"]) <= _get_file_digests(manifest["files"])
    if not (has_same_code and has_same_files):
        return {}
    points = {name: np.array(rows, np.float64) for name, rows in stored["cells"].items()}
    return {name: (rows[0], Estimate(*rows[1:])) for name, rows in points.items()}


def _get_file_digests(files: dict[str, str]) -> set[tuple[str, str]]:
    return {(PurePosixPath(name).name, digest) for name, digest in files.items()}


def _to_json(data: Any) -> str:
    return json.dumps(data, default=as_json, skipkeys=True)
