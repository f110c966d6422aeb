"""Serialization of a `Setup`, from which a worker rebuilds the plugins."""

import io
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from simlab.core.errors import InputError
from simlab.loading import user_modules
from simlab.loading.pickling import ScriptPickler, pickle_by_value
from simlab.loading.sources import PluginSource, get_source_file, list_defining_modules
from simlab.loading.spec import map_leaves, to_plain_data
from simlab.plugins.parameters import get_public_annotations
from simlab.runs.executors.module_snapshot import restore_modules, snapshot_modules
from simlab.runs.store import read_tracking
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup, resolve_setup

FILE_PLACEHOLDER = b"(simlab has not sent this file: name it in a key of type Path"
"""The content of an unsent file on a cluster, which is invalid both as a table and as Python."""


def serialize_setup(
    setup: Setup, sources: Mapping[type, PluginSource], modified: set[ModuleType]
) -> bytes:
    """Serialize `setup`, with a snapshot of the `modified` modules.

    A plugin class is serialized as a file reference if `sources` has its file, and else by value.
    """

    def to_reference(value: Any) -> Any:
        source = sources.get(value) if isinstance(value, type) else None
        if source and source.file and not user_modules.is_installed(source.file):
            is_in_snapshot = any(module.__name__ == value.__module__ for module in modified)
            return value if is_in_snapshot else format_reference(value, source.file)
        return value.absolute() if isinstance(value, Path) else value

    plugins = {spec.plugin for _, spec in setup.iter_components()} & sources.keys()
    packages = {
        plugin.__module__.partition(".")[0]
        for plugin in plugins
        if (file := sources[plugin].file) and user_modules.is_installed(file)
    }
    pickled_plugins = [plugin for plugin in plugins if sources[plugin].file is None]
    # A worker cannot evaluate annotations, since it lacks the globals of the notebook or script.
    bases = {base for plugin in pickled_plugins for base in plugin.__mro__[:-1]}
    annotations = {
        base: get_public_annotations(base) for base in bases if get_source_file(base) is None
    }
    modules = [module for plugin in pickled_plugins for module in list_defining_modules(plugin)]
    data = map_leaves(to_reference, to_plain_data(setup.scenario))
    payload = pickle_value((data, setup.directory, annotations, packages), modules)
    return pickle.dumps((snapshot_modules(modified) if modified else None, payload))


def deserialize_setup(serialized: bytes, mirror: Path | None = None) -> Setup:
    """Rebuild the `Setup` in `serialized`, reading the user's files under `mirror` if given."""
    snapshot, payload = pickle.loads(serialized)
    # The calling process already has the modified modules in memory.
    if snapshot and user_modules.is_worker():
        restore_modules(snapshot, lambda root: to_mirror_path(root, mirror) if mirror else root)
    data, directory, annotations, packages = pickle.loads(payload)
    read_tracking.plugin_packages.update(packages)
    for plugin, resolved in annotations.items():
        plugin.__annotations__ = resolved
    data, directory = _remap_paths(mirror, (data, directory)) if mirror else (data, directory)
    return resolve_setup(Scenario.model_validate(data), directory)


def _remap_paths(mirror: Path, value: Any, key: object = None) -> Any:
    if isinstance(value, dict | frozendict):
        return type(value)({name: _remap_paths(mirror, item, name) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return type(value)(_remap_paths(mirror, item) for item in value)
    if key == "type" and isinstance(value, str) and ".py:" in value:
        return f"{mirror}{value}"
    return to_mirror_path(value, mirror) if isinstance(value, Path) else value


def to_mirror_path(path: Path, mirror: Path) -> Path:
    return mirror / path.relative_to(path.anchor)


def pickle_value(value: Any, by_value_modules: Iterable[ModuleType] = ()) -> bytes:
    try:
        with pickle_by_value(by_value_modules):
            ScriptPickler(buffer := io.BytesIO()).dump(value)
        return buffer.getvalue()
    except Exception as error:
        raise InputError(
            f"a class or a value given from Python cannot be sent to a worker: {error}. Create "
            "the object in the plugin's start(), or save the class in a file and use file.py:Class."
        ) from error


def format_reference(plugin: type, file: Path) -> str:
    module = plugin.__module__
    root = (
        user_modules.get_import_root(module)
        or file.parents[module.count(".") + (file.stem == "__init__")]
    )
    return f"{root}/./{file.relative_to(root)}:{plugin.__name__}"
