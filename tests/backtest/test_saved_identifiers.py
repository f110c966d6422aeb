"""The identifier table matches the code and retains every released identifier."""

import inspect
import json
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import pytest
from pydantic import BaseModel

from simlab.backtest.saving import table
from simlab.loading.registry import get_components
from simlab.plugins.component import Component
from simlab.plugins.overrides import is_built_in
from simlab.plugins.parameters import get_parameter_model

TABLE = table.get_table()
RELEASED_IDENTIFIERS = json.loads(
    (Path(__file__).parent / "saved_learners/identifiers.json").read_bytes()
)


def list_own_attributes(cls):
    """Return the instance attributes that `cls` declares or assigns, except plugin parameters."""
    if issubclass(cls, tuple):
        return list(cls._fields)
    if issubclass(cls, BaseModel):
        return []
    annotations = inspect.get_annotations(cls, format=Format.STRING)
    names = {name for name, hint in annotations.items() if not hint.startswith("ClassVar")}
    names |= {name for name, member in vars(cls).items() if isinstance(member, cached_property)}
    names |= {
        name
        for name, default in vars(cls).items()
        if re.match("_(?!_|abc_)", name) and not hasattr(default, "__get__")
    }
    names |= set(vars(cls).get("__static_attributes__", ()))
    return sorted(
        names - set(get_parameter_model(cls).model_fields if issubclass(cls, Component) else ())
    )


def find_drift(identifier):
    """Return a description of each difference between a table entry and the code."""
    try:
        member = table.resolve_identifier(identifier)
    except ImportError, AttributeError:
        return [f"{TABLE[identifier].path} does not exist"]
    if (path := f"{member.__module__}:{member.__qualname__}") != TABLE[identifier].path:
        return [f"its path is now {path}"]
    if not isinstance(member, type):
        return []
    actual = {
        name for base in member.__mro__ if is_built_in(base) for name in list_own_attributes(base)
    }
    listed_names = set(table.get_current_names(member).values())
    problems = [
        f"`{name}` is not listed"
        for name in list_own_attributes(member)
        if name not in listed_names
    ]
    problems += [
        f"`{name}` is not in the code: give its new name, or `{table.REMOVED_MARKER}`"
        for name in TABLE[identifier].attributes.values()
        if name not in actual and name != table.REMOVED_MARKER
    ]
    stateful_bases = [
        base for base in member.__mro__ if is_built_in(base) and list_own_attributes(base)
    ]
    return problems + [
        f"its base {base.__qualname__} is not listed"
        for base in stateful_bases
        if not table.find_identifier(base.__module__, base.__qualname__)
    ]


def test_table_matches_the_code():
    """On failure, follow the instructions in the header of identifiers.yaml."""
    assert {name: drift for name in TABLE if (drift := find_drift(name))} == {}


def test_renamed_attribute_is_reported_as_drift(monkeypatch):
    pending_rounds_class = table.resolve_identifier("waiting")
    monkeypatch.setattr(pending_rounds_class, "__static_attributes__", ("renamed",))
    assert "`renamed` is not listed" in find_drift("waiting")


def test_table_keeps_every_stored_identifier():
    missing = {
        identifier: missing_names
        for identifier, names in RELEASED_IDENTIFIERS.items()
        if (missing_names := set(names) - TABLE[identifier].attributes.keys())
    }
    assert missing == {}
    for identifier, names in RELEASED_IDENTIFIERS.items():
        if hasattr(table.resolve_identifier(identifier), "_fields"):  # stored by index
            assert list(TABLE[identifier].attributes)[: len(names)] == names


@pytest.mark.parametrize("kind", ["class", "loss"])
def test_table_lists_every_built_in_of_a_kind(kind):
    plugins = filter(is_built_in, get_components(kind).values())
    assert [p for p in plugins if not table.find_identifier(p.__module__, p.__qualname__)] == []
