"""Format numbers, swept values and names for display."""

import math
import re
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import yaml

from simlab.core.errors import escape_unprintable

_MAX_VALUE_LENGTH = 28


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits or all its integer digits. NaN gives ""."""
    if math.isnan(value):
        return ""
    rounded = f"{value + 0.0:.{digits}g}"  # adding zero turns -0 into 0
    return f"{value:.0f}" if "e+" in rounded and abs(value) < 1e15 else rounded


def format_interval(lower: float, upper: float, digits: int = 4) -> str:
    """Format [`lower`, `upper`], or one number if both ends round to the same text."""
    ends = format_number(lower, digits), format_number(upper, digits)
    return ends[0] if ends[0] == ends[1] else f"[{ends[0]}, {ends[1]}]"


def format_estimate(lower: float, upper: float, half_width: float, decimals: int) -> str:
    """Format [`lower`, `upper`] ± `half_width` to `decimals` places. Omit a NaN `half_width`."""
    low, high, error = (f"{value:z.{decimals}f}" for value in (lower, upper, half_width))
    text = low if low == high else f"[{low}, {high}]"
    return text if math.isnan(half_width) else f"{text} ± {error}"


def format_value(value: object) -> str:
    """Format `value` in scenario syntax, on one line with control characters escaped."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, float):
        return f"{value:.12g}"
    return escape_unprintable(str(value)).replace("\n", " ")


def parenthesize_formula(formula: str) -> str:
    """Return `formula` as one operand of a product or a quotient.

    >>> parenthesize_formula("sqrt((M+1)*T)"), parenthesize_formula("sqrt(M) + sqrt(T)")
    ('sqrt((M+1)*T)', '(sqrt(M) + sqrt(T))')
    """
    outer, count = formula, 1
    while count:
        outer, count = re.subn(r"\([^()]*\)", "", outer)
    return f"({formula})" if set(outer) & set("+-*/") else formula


def abbreviate_values(values: list[Any]) -> list[str]:
    """Return short labels for the swept `values` of one key.

    A long mapping is reduced to its file name or type, and the parameters that distinguish it.

    >>> abbreviate_values(["{type: replay, file: data/bikes.csv, label: cnt}", "nested"])
    ['bikes.csv', 'nested']
    """
    texts = [format_value(value) for value in values]
    if max(map(len, texts)) <= _MAX_VALUE_LENGTH:
        return texts
    specs, names = list(map(_parse_component, texts)), list(map(get_component_name, texts))
    labels = []
    for name, spec in zip(names, specs, strict=True):
        peers = [
            other for other_name, other in zip(names, specs, strict=True) if other_name == name
        ]
        differences = ", ".join(
            f"{key}: {format_value(value)}"
            for key, value in spec.items()
            if any(other.get(key) != value for other in peers)
        )
        labels.append(format_value(f"{name} ({differences})" if differences else name))
    return labels if len(set(labels)) == len(set(texts)) else texts


def get_component_name(value: object) -> str:
    """Return the input file name of the swept component `value`, or else the component's type."""
    spec = _parse_component(format_value(value))
    return PurePath(file).name if isinstance(file := spec.get("file"), str) else str(spec["type"])


def _parse_component(text: str) -> dict[str, Any]:
    with suppress(yaml.YAMLError):
        if text.startswith("{") and "type" in (spec := yaml.safe_load(text)):
            return dict(spec)
    return {"type": text}


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun` in the singular or the plural, as in "2 games"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
