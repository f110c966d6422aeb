"""The axes of a sweep."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from simlab.core import limits
from simlab.core.errors import InputError, KeyPath, suggest_name
from simlab.scenario.assignments import as_yaml
from simlab.scenario.source import STUDY_KEYS, TEXT_KEYS

type Axis = dict[str, list[Any]]
"""A group of keys whose equal-length value lists are zipped."""

TOGETHER_KEY = "together"
_RANGE_KEYS = ("from", "to", "factor", "step")


def read_axes(block: Any) -> list[Axis]:
    """Parse a `sweep:` block into axes. Error paths are relative to `block`."""
    if not isinstance(block, Mapping | None):
        raise InputError(f"{as_yaml(block)} is not a sweep. Write `KEY: [V1, V2]` for each key.")
    axes: list[Axis] = []
    for name, value in (block or {}).items():
        if name != TOGETHER_KEY:
            axes.append({name: _parse_values(name, value, (name,))})
            _require_distinct_values(axes[-1], (name,))
            continue
        for group in value if isinstance(value, list) else [value]:
            axes.append(_parse_group(group))
    swept = [name for axis in axes for name in axis]
    for name in swept:
        if swept.count(name) > 1:
            raise InputError(f"{name} is swept twice. Remove the duplicate key.", (TOGETHER_KEY,))
    return axes


def to_block(axes: list[Axis]) -> dict[str, Any]:
    block: dict[str, Any] = {}
    for axis in axes:
        if len(axis) == 1:
            block |= axis
        else:
            block.setdefault(TOGETHER_KEY, []).append(axis)
    return block


def override_axes(axes: list[Axis], settings: Mapping[str, Any], added: list[Axis]) -> list[Axis]:
    """Return `axes` without the keys in `settings`, and with the `added` axes replacing others.

    Selecting values of a grouped key also selects the corresponding values of its group.
    """
    overrides = {name: values for axis in added for name, values in axis.items()}
    if conflicts := overrides.keys() & settings.keys():
        raise InputError(
            f"{min(conflicts)} is both set and swept. Remove its setting or its sweep."
        )
    overrides |= {name: [value] for name, value in settings.items()}
    prefixes = tuple(f"{name}." for name in settings)
    remaining: list[Axis] = []
    for axis in axes:
        axis = {name: values for name, values in axis.items() if not name.startswith(prefixes)}
        if not axis.keys() <= {*overrides, "description"}:
            remaining.append(_filter_axis(axis, overrides))
    remaining_keys = {name for axis in remaining for name in axis}
    return remaining + [axis for axis in added if not remaining_keys & axis.keys()]


def get_lengths(axes: list[Axis]) -> list[int]:
    return [len(next(iter(axis.values()))) for axis in axes]


def get_values(axes: list[Axis], indices: tuple[int, ...]) -> dict[str, Any]:
    """Return each key's value, given an index in `indices` for each of `axes`."""
    return {name: axis[name][i] for axis, i in zip(axes, indices, strict=True) for name in axis}


def to_display_axis(axis: Axis) -> Axis:
    """Convert each key's values in `axis` to one column type: number, Boolean or string."""
    columns = {}
    for name, values in axis.items():
        kinds = set(map(_get_column_type, values)) - {type(None)}
        if kinds in ({float}, {bool}):
            columns[name] = list(map(_to_int_if_integral, values)) if name == "horizon" else values
        else:
            columns[name] = [v if isinstance(v, str | None) else as_yaml(v) for v in values]
    return columns


def _get_column_type(value: Any) -> type:
    """Return the column type of `value`. An integer beyond 2**53 stays `int`, and becomes text."""
    return float if type(value) is int and abs(value) <= 2**53 else type(value)


def _to_int_if_integral(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _filter_axis(axis: Axis, overrides: Mapping[str, list[Any]]) -> Axis:
    for name in axis.keys() & overrides.keys():
        for value in overrides[name]:
            if value not in axis[name]:
                other_keys = ", ".join(other for other in axis if other != name)
                raise InputError(
                    f"{name} is grouped with {other_keys}, which has no value for "
                    f"{as_yaml(value)}. Choose from {as_yaml(axis[name])}, or override every "
                    "grouped key."
                )
        indices = [i for i, value in enumerate(axis[name]) if value in overrides[name]]
        axis = {key: [values[i] for i in indices] for key, values in axis.items()}
    return axis


def _parse_group(group: Any) -> Axis:
    if not (isinstance(group, Mapping) and group):
        raise InputError("expected a list of values for each key of the group.", (TOGETHER_KEY,))
    axis = {name: _parse_values(name, value, (TOGETHER_KEY, name)) for name, value in group.items()}
    if len({len(values) for values in axis.values()}) > 1:
        counts = ", ".join(f"{name} has {len(values)}" for name, values in axis.items())
        raise InputError(f"grouped keys need equally many values: {counts}.", (TOGETHER_KEY,))
    _require_distinct_values(axis, (TOGETHER_KEY,))
    return axis


def _parse_values(name: str, items: Any, path: KeyPath) -> list[Any]:
    if not isinstance(name, str):
        raise InputError(f"{name!r} is not a key. Use a dotted key name as a string.", path)
    is_text = name.partition(".")[0] in (*TEXT_KEYS, *STUDY_KEYS)
    if name == "learners" or (is_text and path != (TOGETHER_KEY, "description")):
        raise InputError(f"{name} cannot be swept. Sweep a key that changes the game.", path)
    if isinstance(items, Mapping):
        return _expand_range(items, path)
    if not isinstance(items, list | tuple | range | np.ndarray) or not len(items):
        raise InputError(f"{as_yaml(items)} is not a list of values. Write [V1, V2, …].", path)
    _check_value_count(len(items), path)
    for previous, item in pairwise(items):
        if type(previous) is int and isinstance(item, str) and re.fullmatch(r"0\d+", item):
            raise InputError(
                f"{previous},{item} is ambiguous, because commas separate the values. "
                "Write decimals with a point, and thousands with no separator.",
                path,
            )
    values = [v.tolist() if isinstance(v, np.generic | np.ndarray) else v for v in items]
    return [_parse_horizon(value, path) for value in values] if name == "horizon" else values


def _parse_horizon(value: Any, path: KeyPath) -> Any:
    """Convert the quoted horizon `value` to an integer, as result tables and rate fits require."""
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    if isinstance(value, str | None):
        raise InputError(f"{as_yaml(value)} is not a number of rounds, such as 1000.", path)
    return value


def _expand_range(block: Mapping[str, Any], path: KeyPath) -> list[Any]:
    hint = "Write {from: 1, to: 100, factor: 10}, or `step` for `factor`."
    for name, value in block.items():
        if name not in _RANGE_KEYS:
            suggestion = suggest_name(name, _RANGE_KEYS)
            raise InputError(f"unknown key '{name}'. {suggestion} {hint}", path)
        if type(value) not in (int, float) or not math.isfinite(value):
            raise InputError(f"{as_yaml(value)} is not a number.", (*path, name))
    if block.keys() not in ({"from", "to", "factor"}, {"from", "to", "step"}):
        raise InputError(f"{as_yaml(dict(block))} is not a range. {hint}", path)
    # With `Decimal`, steps of 0.1 give exactly 0.3, and include `to`.
    first, last, factor, step = (Decimal(str(block.get(name, 0))) for name in _RANGE_KEYS)
    if step:
        span = (last - first) / step
    elif factor > 0 and factor != 1 and first * last > 0:
        span = (last / first).ln() / factor.ln()
    else:
        span = Decimal(-1)
    if span < 0:
        raise InputError(f"{as_yaml(dict(block))} never reaches `to` from `from`.", path)
    count = int(span + Decimal("1e-9")) + 1
    _check_value_count(count, path)
    values = [first + step * i if step else first * factor**i for i in range(count)]
    return [int(value) if value == int(value) else float(value) for value in values]


def _check_value_count(count: int, path: KeyPath) -> None:
    if count > limits.MAX_GAMES:
        problem = f"{count:,} values exceed the limit of {limits.MAX_GAMES:,} games."
        raise InputError(problem, path)


def _require_distinct_values(axis: Axis, path: KeyPath) -> None:
    points = set()
    for row in zip(*axis.values(), strict=True):
        point = tuple(value if type(value) in (int, float) else as_yaml(value) for value in row)
        if point in points:
            hint = "Remove the duplicate value, and write decimals with a point."
            raise InputError(f"{', '.join(map(as_yaml, row))} is listed twice. {hint}", path)
        points.add(point)
