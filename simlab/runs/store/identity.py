"""The store's keys, which are digests of a game's configuration.

Paths are relative to the scenario's directory, so a project can be moved. Files that a plugin opens
are not in the key: read_tracking.py records them, and reuse.py compares them. If a plugin has
untracked reads, its key is valid for one command only.
"""

import hashlib
import logging
import os
from collections.abc import Iterator
from datetime import date
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pydantic

from simlab.core.errors import InputError
from simlab.loading.inputs import InputStates, compute_digest, read_input_state
from simlab.loading.instances import InstanceState
from simlab.loading.pickling import find_references
from simlab.loading.sources import PluginSource, inspect_plugin, inspect_references
from simlab.loading.spec import Spec
from simlab.loading.untracked_reads import UntrackedRead
from simlab.loading.user_modules import is_installed
from simlab.plugins.overrides import is_built_in
from simlab.runs.executors.serialization import pickle_value
from simlab.runs.output.directory import STORE_FILE
from simlab.runs.store.database import TRANSIENT_PREFIX
from simlab.runs.store.declarations import find_undeclared_reads, list_paths
from simlab.runs.store.environment import (
    find_distributions,
    get_environment,
    get_installed_versions,
)
from simlab.runs.store.files import FileTracker
from simlab.scenario.setup import Setup

_EXCLUDED_KEYS = {"name", "description", "replicates", "learners", "horizon", "record"}


class Identity(NamedTuple):
    """A store key, with the user's files and plugins that the key depends on."""

    key: str
    files: tuple[Path, ...]
    plugins: tuple[str, ...]


class IdentityBuilder:
    """A key builder for a scenario in `directory`, which records the files and libraries used."""

    def __init__(self, directory: Path | None = None, out: Path | None = None) -> None:
        self.directory = (directory or Path.cwd()).resolve()
        self.files = FileTracker()
        self.versions = dict(get_environment().versions)
        self.sources: dict[type, PluginSource] = {}
        """The source of each of the user's plugins."""
        self.modified_modules: set[ModuleType] = set()
        self.replay_reasons: dict[tuple[str, str], int] = {}
        """The logging level for each pair of plugin name and reason why its games are never reused.
        """
        self.unlisted_readers: set[str] = set()
        """The names of the plugins that may read files which are not in `files`."""
        self.unportable_reads: list[str] = []
        """The reads that could silently return different results on a cluster."""
        self.has_native_reads = False
        self._inspect_references = cache(inspect_references)
        self._output_directory = out and out.resolve()
        self._plugins: dict[type, tuple[Any, list[Path]]] = {}
        self._files_by_path: dict[Path, list[Path]] = {}
        self._used_files: set[Path] = set()
        self._user_plugins: set[str] = set()
        self._is_reusable = True
        self._plugin_name = "the scenario"

    def identify_game(self, setup: Setup, learner: str) -> Identity:
        scenario = setup.scenario
        shared = {name: value for name, value in scenario if name not in _EXCLUDED_KEYS}
        shared["bound"] = scenario.bound, setup.bound_parameters  # They can be another learner's.
        options = scenario.record.model_dump(exclude={"checkpoints"})
        record = setup.horizon, setup.checkpoints, options
        return self._build_identity([shared, record, learner, scenario.learners[learner]])

    def identify_comparator(self, setup: Setup) -> Identity:
        return self._build_identity([setup.scenario.function_class, setup.scenario.loss])

    def track_inputs(self, inputs: InputStates) -> list[Path]:
        """Add the existing files among `inputs` to `self.files`, and return their paths."""
        files = []
        for name, state in inputs.items():
            kind, _, target = name.partition(":")
            if state and kind == "file":
                path = Path(target).absolute()
                files += [path] if path in self.files.digests or read_input_state(name) else []
        for path in files:
            self.files.digest_file(path)
        return files

    def to_relative_path(self, path: Path | str) -> str:
        same_drive = Path(path).anchor == self.directory.anchor
        return os.path.relpath(path, self.directory) if same_drive else str(path)

    def _build_identity(self, value: Any) -> Identity:
        self._used_files, self._user_plugins, self._is_reusable = set(), set(), True
        try:
            key = compute_digest([get_environment().versions, self._describe_value(value)])
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
        key = key if self._is_reusable else TRANSIENT_PREFIX + key
        return Identity(key, tuple(sorted(self._used_files)), tuple(sorted(self._user_plugins)))

    def _describe_value(self, value: Any) -> Any:
        """Convert `value` to data whose `repr` is unique to `value` and equal in every process."""
        if value is None or isinstance(value, str | bytes | Number | date | np.generic):
            return value
        if isinstance(value, Spec):
            return self._describe_spec(value)
        if isinstance(value, dict | frozendict | pydantic.BaseModel):
            return {repr(name): self._describe_value(item) for name, item in dict(value).items()}
        if isinstance(value, list | tuple):
            return isinstance(value, tuple), [self._describe_value(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe_value(item)) for item in value)
        if isinstance(value, Path):
            return self._describe_path(value.absolute())
        if isinstance(value, Enum):
            return value.name, self._describe_value(value.value)
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        values = value.list_values() if isinstance(value, InstanceState) else [value]
        source = self._inspect_references(find_references(values))
        self._add_source(source)
        reason = f"it holds a Python object of type {type(value).__name__}, which has no file."
        self._prevent_reuse(reason, logging.INFO)
        if callable(value) or isinstance(value, InstanceState):
            self._add_reads(source, source.untracked_reads)
        return hashlib.sha256(pickle_value(value)).hexdigest()

    def _describe_spec(self, spec: Spec[Any]) -> Any:
        outer_name, self._plugin_name = self._plugin_name, spec.name
        description, files = self._describe_plugin(spec.plugin)
        parameters = self._describe_value(spec.keys)
        self._used_files.update(files)
        if source := self.sources.get(spec.plugin):
            self._user_plugins.add(description[0])
            self._check_reusable(spec, source)
        self._plugin_name = outer_name
        return description, parameters

    def _describe_plugin(self, plugin: type) -> tuple[Any, list[Path]]:
        if plugin not in self._plugins:
            distributions = list(getattr(plugin, "distributions", ()))
            location, files = plugin.__module__, []
            if not is_built_in(plugin):
                source = self.sources[plugin] = inspect_plugin(plugin)
                files = self._add_source(source)
                libraries = {name for item in source.graph.values() for name in item.libraries}
                libraries |= {item.parts[0] for item in source.graph if is_installed(item.file)}
                distributions += [d for name in sorted(libraries) for d in find_distributions(name)]
                if source.file is None:
                    location = str(id(plugin))
                elif not is_installed(source.file):
                    location = self.to_relative_path(source.file)
            versions = get_installed_versions(distributions)
            self.versions = versions | self.versions
            self._plugins[plugin] = (f"{location}:{plugin.__qualname__}", versions), files
        return self._plugins[plugin]

    def _add_source(self, source: PluginSource) -> list[Path]:
        """Track the user modules of `source` in `self.files`, and return their paths."""
        self.modified_modules |= source.modified_modules
        files = [module.file for module in source.graph if not is_installed(module.file)]
        for file in files:
            self.files.digest_file(file)
        return files

    def _check_reusable(self, spec: Spec[Any], source: PluginSource) -> None:
        paths = {file for path in list_paths(spec.keys) for file in (path, *self._list_files(path))}
        reads = find_undeclared_reads(spec, source, paths)
        self._add_reads(source, reads)
        if source.file is None:
            self._prevent_reuse("the class is not at the top level of a module.", logging.INFO)
        elif source.modified_modules:
            names = ", ".join(source.modified_names)
            self._prevent_reuse(f"{names} in memory differs from its file.", logging.INFO)
        elif reads:
            hint = "Use a parameter, or a plain import statement."
            if reads[0].is_declarable:
                hint = "Declare each file that it reads as a parameter of type Path."
            reason = f"{reads[0].description}, so its inputs are unknown. {hint}"
            self._prevent_reuse(reason, logging.WARNING)

    def _add_reads(self, source: PluginSource, undeclared: list[UntrackedRead]) -> None:
        name = self._plugin_name
        self.has_native_reads |= any(read.is_declarable for read in source.untracked_reads)
        self.unportable_reads += [
            f"{name}: {read.description}" for read in undeclared if not read.is_declarable
        ][:1]
        if undeclared or source.file is None:
            self.unlisted_readers.add(name)

    def _prevent_reuse(self, reason: str, level: int) -> None:
        self._is_reusable = False
        self.replay_reasons[self._plugin_name, reason] = level

    def _list_files(self, path: Path) -> list[Path]:
        if path not in self._files_by_path:
            self._files_by_path[path] = list(self._walk_files(path))
            # The latest commits to a SQLite database can still be in its write-ahead log.
            if (log := Path(f"{path}-wal")).is_file() and log.stat().st_size:
                self._files_by_path[path].append(log)
        return self._files_by_path[path]

    def _describe_path(self, path: Path) -> Any:
        files = self._list_files(path)
        self._used_files.update(files)
        contents = [(os.path.relpath(file, path), self.files.digest_file(file)) for file in files]
        return self.to_relative_path(path), contents

    def _walk_files(self, path: Path) -> Iterator[Path]:
        """Yield `path` or the files under it, except this run's output and `__pycache__`."""
        if path.is_dir():
            for entry in sorted(path.iterdir()):
                if entry.name != "__pycache__" and entry.resolve() != self._output_directory:
                    yield from self._walk_files(entry)
        elif path.is_file() and not (
            path.name.startswith(STORE_FILE) and path.parent == self._output_directory
        ):
            yield path
