"""Recording the files that the user's code opens, with an audit hook.

An audit hook cannot be removed, so only workers install it. They play all stored games of the
user's plugins. untracked_reads.py finds the reads that raise no audit event.

A read is attributed to each user module on the call stack for the rest of the process, since a
module may cache the data. A plugin depends on the reads of all modules that it imports.
"""

import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from simlab.compiler import user_cache
from simlab.loading import user_modules
from simlab.loading.inputs import (
    InputStates,
    get_package_directories,
    read_input_state,
    record_input,
)
from simlab.loading.user_modules import is_installed, is_private, module_inputs

_SHARED_READER = ""
"""The reader name of the modules that Python itself imported, which any plugin may call."""
_PATH_ARGUMENT_INDEX = {"open": 0, "import": 1, "os.rename": 1}
_SYSTEM_DIRECTORIES = ("/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/")
_IGNORED_READERS = {
    user_modules.__name__,
    read_input_state.__module__,
    "simlab.compiler.code_cache",
    "linecache",
}

plugin_packages: set[str] = set()
"""The installed packages that contain plugins, whose reads are tracked like user code's."""
written_files: set[str] = set()
"""The files that the user's code has opened for writing."""
_working_directory: Path | None = None


def install_audit_hook() -> None:
    """Start tracking the reads of the user's modules, and disable reloading of those modules."""
    global _working_directory
    _working_directory = Path.cwd()
    user_modules.disable_reloading()
    _list_ignored_directories()  # The first call opens files, so it must precede the hook.
    sys.addaudithook(_record_event)
    user_cache.install_cache(lambda namespace: _get_reader_name(namespace) is not None)


def get_inputs(plugins: Iterable[type]) -> InputStates:
    """Return the files that `plugins` have read in this process, and their installed packages."""
    module_names = {base.__module__ for plugin in plugins for base in plugin.__mro__}
    inputs: InputStates = {}
    for module_name in sorted(user_modules.collect_dependencies({*module_names, _SHARED_READER})):
        for name, digest in list(module_inputs.get(module_name, {}).items()):
            record_input(inputs, name, digest)
        if module_name in plugin_packages:
            inputs[f"package:{module_name}"] = _digest_package(module_name)
    return inputs


@cache
def _digest_package(name: str) -> str | None:
    return read_input_state(f"package:{name}")


def _record_event(event: str, arguments: tuple[Any, ...]) -> None:
    if (index := _PATH_ARGUMENT_INDEX.get(event)) is None:
        return
    if not isinstance(arguments[index], str | bytes | os.PathLike):
        return
    if (file_name := os.fsdecode(arguments[index])).startswith(_list_ignored_directories()):
        return  # These are mostly library modules, and a stack walk would slow every import.
    path = Path(file_name)
    is_module = event == "import" or path.suffix in (".py", ".pyc")
    readers = _find_readers()
    if readers is None or not (readers or is_module) or is_installed(path.absolute()):
        return
    if path.suffix == ".pyc" and str(sys.implementation.cache_tag) in path.name:
        # Force a read of the source: a .pyc file looks valid after an edit in the same second.
        raise PermissionError(path)
    if path.is_absolute() or _working_directory != Path.cwd():
        path = Path(os.path.abspath(path))  # noqa: PTH100  A link is not followed: it may change.
    name = f"file:{path}"
    flags = arguments[2] if event == "open" else os.O_RDONLY
    is_replaced = flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) or event == "os.rename"
    if not (is_replaced or name in written_files or "__pycache__" in path.parts):
        digest = read_input_state(name)
        for reader in {_SHARED_READER} if is_module else readers:
            record_input(module_inputs[reader], name, digest)
    if is_replaced or flags & os.O_RDWR:
        written_files.add(name)


def _find_readers() -> set[str] | None:
    """Return the user's modules on the call stack, or None if the read is simlab's own."""
    readers: set[str] = set()
    for frame, _ in traceback.walk_stack(sys._getframe()):
        function_name = frame.f_code.co_name
        if (reader := _get_reader_name(frame.f_globals)) is not None:
            readers.add(reader)
        elif readers or function_name == "__call__":  # `__call__` runs a user's `import`.
            continue
        elif frame.f_globals.get("__name__") in _IGNORED_READERS:
            return None
        elif function_name == "<module>" and "__file__" in frame.f_globals:
            return readers  # A library's version covers what it reads on import.
    is_plugin_thread = threading.current_thread() != threading.main_thread()
    return readers or ({_SHARED_READER} if is_plugin_thread else set())


@cache
def _list_ignored_directories() -> tuple[str, ...]:
    libraries = [entry for entry in sys.path if entry.endswith("site-packages")]
    directories = [*get_package_directories().values(), sysconfig.get_path("stdlib"), *libraries]
    return (*_SYSTEM_DIRECTORIES, *(f"{directory}{os.sep}" for directory in directories))


def _get_reader_name(namespace: dict[str, Any]) -> str | None:
    """Return the reader name of the module with globals `namespace`, or None for a library."""
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if is_private(name):
        return name
    top_level = name.partition(".")[0]
    if top_level == "simlab":
        return None
    is_user_code = not _is_library(file) if isinstance(file, str) else name == "__main__"
    return _SHARED_READER if is_user_code or top_level in plugin_packages else None


@cache
def _is_library(file: str) -> bool:
    return is_installed(Path(file))
