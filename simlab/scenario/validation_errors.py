"""Converting pydantic's errors to `InputError`s that name the key and the value."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from simlab.core.errors import InputError, KeyPath
from simlab.scenario.assignments import as_yaml

_MAX_ERRORS = 5
_TYPE_ERROR_SUFFIXES = ("_type", "_parsing")
_FORMATTED_NUMBER_PATTERN = re.compile(r"[-+]?\d[\d,.'\s]*%?")


def to_input_errors(error: ValidationError, data: Any) -> list[InputError]:
    """Return an `InputError` for each invalid key of `data`, up to `_MAX_ERRORS`."""
    by_path: dict[KeyPath, ErrorDetails] = {}
    # A union fails in every branch. The branch that matches the value's type is most informative.
    for details in sorted(error.errors(), key=lambda d: d["type"].endswith(_TYPE_ERROR_SUFFIXES)):
        path = _get_key_path(details, data)
        if not any(other[: len(path)] == path for other in by_path):
            by_path[path] = details
    errors = [InputError(_format_message(details), path) for path, details in by_path.items()]
    return errors[:_MAX_ERRORS]


@contextmanager
def raise_first_error(data: Any) -> Iterator[None]:
    """Convert a `ValidationError` for `data` to an `InputError` for its first invalid key."""
    try:
        yield
    except ValidationError as error:
        raise to_input_errors(error, data)[0] from None


def _get_key_path(details: ErrorDetails, data: Any) -> KeyPath:
    """Return the key path of the error `details` in `data`, without pydantic's union tags."""
    path: list[str | int] = []
    for step in details["loc"]:
        indices = range(len(data)) if isinstance(data, list | tuple) else ()
        if step in (data if isinstance(data, Mapping) else indices):
            path.append(step)
            data = data[step]
        elif details["type"] == "missing" and step == details["loc"][-1]:
            path.append(step)
    return tuple(path)


def _format_message(details: ErrorDetails) -> str:
    kind, value = details["type"], details["input"]
    if kind == "refused":
        return details["msg"]
    if kind == "missing":
        return "this is missing. Add it."
    if kind == "value_error":
        return details["msg"].removeprefix("Value error, ")
    rule = re.sub(r"^\w+ should", "It should", details["msg"])
    rule = re.sub(r", (unable to parse|got a number).*| after validation|(?<=a) valid", "", rule)
    rule = re.sub(r"dictionary( or instance of \w+)?", "mapping of `key: value`", rule)
    rule = rule.replace("a integer", "a whole number").replace("tuple", "list")
    if kind.endswith("_parsing") and _FORMATTED_NUMBER_PATTERN.fullmatch(str(value)):
        rule += ", with a decimal point and no other separator or sign"
    text = "nothing" if value is None else as_yaml(value)
    return f"{text[:80]} is not allowed. {rule}."
