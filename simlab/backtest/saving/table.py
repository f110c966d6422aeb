"""The mapping in identifiers.yaml between stored identifiers and current definitions."""

import pkgutil
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import yaml

REMOVED_MARKER = "removed"
"""The value in identifiers.yaml that marks an attribute as removed from the code."""


class IdentifierEntry(NamedTuple):
    """The entry of one class or function in identifiers.yaml.

    Attributes
    ----------
    path
        Its current `module:name`.
    attributes
        For each stored attribute name, the current name. Inherited attributes are not included.
    """

    path: str
    attributes: dict[str, str]


@cache
def get_table() -> dict[str, IdentifierEntry]:
    """Return the entry for each stored identifier."""
    text = files(__package__).joinpath("identifiers.yaml").read_bytes()
    return {
        identifier: IdentifierEntry(path, {old: new or old for old, new in (names or {}).items()})
        for identifier, entry in yaml.safe_load(text).items()
        for path, names in entry.items()
    }


@cache
def _get_identifiers() -> dict[str, str]:
    return {entry.path: identifier for identifier, entry in get_table().items()}


def find_identifier(module_name: str, qualified_name: str) -> str | None:
    """Return the identifier of `qualified_name` in `module_name`, or None if there is no entry."""
    return _get_identifiers().get(f"{module_name}:{qualified_name}")


def resolve_identifier(identifier: str) -> Any:
    """Import and return the class or function that `identifier` refers to."""
    return pkgutil.resolve_name(get_table()[identifier].path)


@cache
def get_current_names(cls: type) -> dict[str, str]:
    """Return the current name of each stored attribute of `cls`, inherited ones included."""
    identifiers = (find_identifier(base.__module__, base.__qualname__) for base in cls.__mro__)
    entries = [get_table()[identifier] for identifier in identifiers if identifier]
    pairs = (pair for entry in entries[::-1] for pair in entry.attributes.items())
    return {stored: current for stored, current in pairs if current != REMOVED_MARKER}


def rename_keys(attributes: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """Return a copy of `attributes` in which each key that is in `names` is replaced."""
    return {names.get(name, name): value for name, value in attributes.items()}


def create_named_tuple(cls: Any, fields: dict[str, Any]) -> Any:
    """Create a `cls` from `fields`, which is keyed by stored name, ignoring removed fields."""
    fields = rename_keys(fields, get_current_names(cls))
    return cls(**{name: value for name, value in fields.items() if name in cls._fields})


@cache
def is_listed(cls: type) -> bool:
    """Return True if identifiers.yaml lists `cls` or one of its base classes."""
    return any(find_identifier(base.__module__, base.__qualname__) for base in cls.__mro__)
