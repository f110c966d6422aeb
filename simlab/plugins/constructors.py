"""Inspection of a plugin's `__init__` and class attributes."""

import inspect
import io
from annotationlib import Format
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from simlab.core.errors import InputError

_SHARED_TYPES = (type, ModuleType, io.IOBase, Path)


@cache
def get_init_parameters(plugin: type) -> dict[str, Any]:
    """Return the default of each named parameter of `plugin.__init__`, or `Parameter.empty`."""
    signature = inspect.signature(plugin.__init__, annotation_format=Format.STRING)  # type: ignore[misc]
    _, *parameters = signature.parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def get_class_attributes(plugin: type) -> dict[str, Any]:
    """Return the class attributes of `plugin`, excluding methods and properties."""
    members = {name: value for base in plugin.__mro__[::-1] for name, value in vars(base).items()}
    names = filter(_is_data_attribute, members)
    # A descriptor replaces each attribute that compiled code assigns, and stores `class_value`.
    values = {name: getattr(members[name], "class_value", members[name]) for name in names}
    return {name: value for name, value in values.items() if not hasattr(type(value), "__get__")}


@cache
def _is_data_attribute(name: str) -> bool:
    return not (name.startswith(("__", "_abc_")) or name == "_seed")


def select_mutable_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `values` that are mutable, and so must be copied for each game."""
    mutable = {}
    for name, value in values.items():
        try:
            is_shared = isinstance(value, _SHARED_TYPES) or type(value) is object  # a sentinel
            if not is_shared and deepcopy(value) is not value:
                mutable[name] = value
        except TypeError as error:
            raise InputError(
                f"`{name}` cannot be copied for each game: {error}. Create `{name}` in start()."
            ) from None
    return mutable
