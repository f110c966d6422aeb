"""Loading the class that `file.py:Class` or `package.module:Class` refers to."""

import sys
import threading
from importlib import import_module
from pathlib import Path
from types import ModuleType

from simlab.core.errors import InputError, suggest_name
from simlab.loading import user_modules
from simlab.loading.attribution import format_error
from simlab.loading.import_graph import SourceModule
from simlab.loading.modified_modules import adopt_modifications
from simlab.plugins.component import Component

_ROOT_MARKER = "/./"
"""The separator after the import root in a reference, if the root cannot be inferred."""
_lock = threading.RLock()


def load_class(reference: str, directory: Path) -> tuple[type, str]:
    """Load `reference` from its current source. Return the class and an absolute reference."""
    target, _, name = (part.strip() for part in reference.rpartition(":"))
    with _lock:
        if target.endswith(".py"):
            module, address = _load_file(target, directory)
        else:
            module, address = _load_module(target, directory.resolve())
    plugin = getattr(module, name, None)
    if not isinstance(plugin, type):
        names = list_plugin_names(module)
        hint = suggest_name(name, names) if names else "The module defines no plugin."
        raise InputError(f"{target} has no class '{name}'. {hint}")
    return plugin, f"{address}:{name}"


def list_plugin_names(module: ModuleType) -> list[str]:
    """Return the names of the plugin classes in `module`, excluding simlab's base classes."""
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, Component)
        and not value.__module__.startswith("simlab.plugins.")
    ]


def _load_file(target: str, directory: Path) -> tuple[ModuleType, str]:
    path = (directory / Path(target).expanduser()).resolve()
    if not path.is_file():
        siblings = [file.name for file in path.parent.glob("*.py")]
        hint = "Paths are relative to the scenario's directory."
        hint = suggest_name(path.name, siblings) if siblings else hint
        raise InputError(f"there is no file {path}. {hint}")
    prefix, marker, _ = target.rpartition(_ROOT_MARKER)
    root = (directory / prefix).resolve()
    if not (marker and path.is_relative_to(root)):
        root = _infer_import_root(path)
    parts = path.with_suffix("").relative_to(root).parts
    return _load_user_module(root, parts[:-1] if parts[-1] == "__init__" else parts, target)


def _load_module(target: str, directory: Path) -> tuple[ModuleType, str]:
    parts = tuple(target.split("."))
    if not all(part.isidentifier() for part in parts):
        raise InputError(f"'{target}' is not a module. Write file.py:Class or module:Class.")
    package = user_modules.find_private_package(parts[0], directory)
    if root := user_modules.get_import_root(package or ""):
        return _load_user_module(root, parts, target)
    module = _import_module(target, target, directory)
    return module, module.__name__


def _load_user_module(root: Path, parts: tuple[str, ...], target: str) -> tuple[ModuleType, str]:
    """Import the module `parts` under `root`. Return it with its absolute path."""
    user_modules.unload_if_edited(root)
    name, stem = user_modules.get_private_name(root, *parts), root.joinpath(*parts)
    file = stem / "__init__.py"
    file = file if file.is_file() else Path(f"{stem}.py")
    if not (user_modules.is_worker() or (user_modules.is_reimporting() and name in sys.modules)):
        adopt_modifications(SourceModule(root, file))
    module = _import_module(name, target, root)
    if not file.is_file():  # an extension module
        file = Path(str(module.__file__))
    is_inferable = root == _infer_import_root(file)
    return module, str(file) if is_inferable else f"{root}{_ROOT_MARKER}{file.relative_to(root)}"


def _import_module(module_name: str, target: str, directory: Path) -> ModuleType:
    try:
        return import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            *parents, name = str(error.name).split(".")
            package = directory.joinpath(
                *parents[bool(user_modules.get_import_root(module_name)) :]
            )
            siblings = [file.stem for file in package.glob("[!_]*.py")]
            siblings += [file.parent.name for file in package.glob("*/__init__.py")]
            hint = (
                suggest_name(name, siblings)
                if siblings
                else "Install the package, or write file.py:Class."
            )
            raise InputError(f"there is no module {target}. {hint}") from None
        raise InputError(f"{target} could not be loaded: {format_error(error)}") from error


def _infer_import_root(file: Path) -> Path:
    """Return the nearest parent directory of `file` that is not a package."""
    candidates = (
        directory for directory in file.parents if not (directory / "__init__.py").is_file()
    )
    return next(candidates, file.parent)
