"""The numeric parameters of a scenario by dotted key, which formulas use as variables."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from simlab.arrays import Floats
from simlab.core.errors import InputError, suggest_name
from simlab.scenario.source import STUDY_KEYS

_MAX_LIST_LENGTH = 100  # A longer list is data, such as the labels of a fixed stream.


def list_parameters(scenario: Mapping[str, Any]) -> dict[str, float]:
    """Return the numbers in `scenario`, which is plain data, by dotted key.

    >>> list_parameters({"loss": {"type": "pinball", "quantile": 0.9}, "label_range": [0, 2]})
    {'loss.quantile': 0.9, 'label_range.0': 0, 'label_range.1': 2}
    """
    keys = (key for key in scenario if key not in (*STUDY_KEYS, "bound"))
    return dict(item for key in keys for item in _iterate_numbers(key, scenario[key]))


def _iterate_numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iterate_numbers(f"{name}.{key}", item)
    elif isinstance(value, list | tuple | np.ndarray):
        items = np.atleast_1d(value) if isinstance(value, np.ndarray) else value
        for index, item in enumerate(items if len(items) <= _MAX_LIST_LENGTH else ()):
            yield from _iterate_numbers(f"{name}.{index}", item)
    elif isinstance(value, Real) and not isinstance(value, bool):
        yield name, int(value) if isinstance(value, Integral) else float(value)


def describe_unknown_parameter(name: str, parameters: Mapping[str, Any]) -> str:
    """Return the error message for `name`, which is not a key of `parameters`."""
    parent = name.rpartition(".")[0]
    siblings = [key for key in parameters if key.rpartition(".")[0] == parent]
    return (
        f"'{name}' is not a parameter that has a numeric value in this scenario. "
        f"{suggest_name(name, siblings or parameters)}"
    )


def resolve_parameter(manifest: Mapping[str, Any], name: str) -> Floats:
    """Return the value of the parameter `name` at each sweep point of a run's `manifest`.

    The array has one dimension for each sweep axis, and NaN where the parameter is not a number.
    Raise `InputError` if it is a number at no sweep point.
    """
    axes = manifest["axes"]
    shape = tuple(len(next(iter(axis.values()))) for axis in axes)
    parameters = list_parameters(manifest["scenario"])
    values = np.full(shape, parameters.get(name, np.nan), np.float64)
    for n, axis in enumerate(axes):
        if is_numeric_axis(axis.get(name, ())):
            np.moveaxis(values, n, -1)[...] = np.array(axis[name], np.float64)
            return values
    if "parameters" not in manifest and _can_vary(manifest, name):
        raise InputError(f"these results do not record '{name}'. Run the scenario again.")
    # "parameters" has the values that differ from those in "scenario", by sweep point index.
    changes = manifest.get("parameters", {})
    for index, value in changes.get(name, {}).items():
        values.flat[int(index)] = np.nan if value is None else value
    if np.isnan(values).all():
        raise InputError(describe_unknown_parameter(name, parameters | changes))
    return values


def is_numeric_axis(values: list[Any]) -> bool:
    """Return True if `values`, the swept values of one key, are all numbers."""
    return bool(values) and all(type(value) in (int, float) for value in values)


def _can_vary(manifest: Mapping[str, Any], name: str) -> bool:
    """Return True if a swept or tuned key of `manifest` can change the parameter `name`."""
    keys = [key for axis in manifest["axes"] for key in axis]
    keys += ["learners"] * ("tune" in manifest["scenario"])
    return any(f"{name}.".startswith(f"{key.removesuffix('.type')}.") for key in keys)
