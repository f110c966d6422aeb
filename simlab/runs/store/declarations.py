"""Matching of a plugin's untracked reads against its `Path` parameters."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, get_args

import pydantic

from simlab.loading.sources import PluginSource
from simlab.loading.spec import Spec
from simlab.loading.untracked_reads import UntrackedRead, find_data_file_names, find_derived_paths
from simlab.plugins.parameters import get_parameter_model

_DIRECTORY_LISTING = re.compile(r"\b([ir]?glob|iterdir|listdir|scandir|walk)$")


def list_paths(value: Any) -> list[Path]:
    """Return the absolute paths in a parameter's `value`, except those of subcomponents."""
    return [leaf.absolute() for leaf in _iterate_leaves(value) if isinstance(leaf, Path)]


def find_undeclared_reads(
    spec: Spec[Any], source: PluginSource, files: set[Path]
) -> list[UntrackedRead]:
    """Return the undeclared reads of `spec`, or only the undeclarable reads if there are any.

    `files` are the paths that its `Path` parameters cover. An empty `list[Path]` declares that the
    plugin reads no file. A declaration is rejected if the plugin names another data file,
    derives another path from a parameter, or lists a directory and declares none.
    """
    plugin: type = spec.plugin
    fields = get_parameter_model(plugin).model_fields
    parameters = [
        name
        for name, value in spec.keys.items()
        if list_paths(value)
        or (isinstance(value, list | tuple) and Path in get_args(fields[name].annotation))
    ]
    # Methods such as `self.file.exists` give the same result for as long as the key is equal.
    prefixes = tuple(f"self.{name}." for name in parameters)
    derived = tuple(name for name in find_derived_paths(source.graph) if name.startswith(prefixes))
    reads = [
        read
        for read in source.untracked_reads
        if not read.name.startswith(prefixes) or read.name.startswith(derived)
    ]
    undeclarable = [read for read in reads if not read.is_declarable]
    if undeclarable or not (reads and parameters):
        return undeclarable or reads
    directories = [path for path in list_paths(spec.keys) if path.is_dir()]
    listings = [read for read in reads if _DIRECTORY_LISTING.search(read.name)]
    if listings and not directories:
        return listings
    strings = (leaf for leaf in _iterate_leaves(spec.keys) if isinstance(leaf, str))
    patterns = find_data_file_names(source.graph, strings)
    names = [pattern for pattern in patterns if not _is_covered(pattern, files, directories)]
    return [
        UntrackedRead(f"{reads[0].description}, and no Path parameter covers {name}", True)
        for name in sorted([*names, *derived])
    ]


def _is_covered(pattern: str, files: set[Path], directories: list[Path]) -> bool:
    """Return whether `pattern` matches the end of a declared path. A wildcard needs a directory."""
    has_wildcard = "*" in pattern or "?" in pattern
    return any(
        fnmatch(file.as_posix(), f"*/{pattern}")
        and (not has_wildcard or any(map(file.is_relative_to, directories)))
        for file in files
    )


def _iterate_leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | pydantic.BaseModel):
        value = list(dict(value).values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _iterate_leaves(item)
    else:
        yield value
