"""The dependencies of every game: simlab's code, Python and the numeric libraries."""

import fnmatch
import math
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from simlab.loading.inputs import compute_digest, get_package_directories, hash_file
from simlab.plugins import IMPORTED_AT
from simlab.runs.store.files import FileTracker

_LIBRARIES = ("llvmlite", "numba", "numpy", "scipy", "simpy")
_EXCLUDED_PACKAGES = {"simlab.cli", "simlab.conformance", "simlab.report"}
"""The packages that cannot affect a stored game, since `runs` may not import them."""


class Environment:
    """The versions of the installed code, for a process whose imports began at time `since`."""

    def __init__(self, since: float = math.inf) -> None:
        self._files = FileTracker()
        code = {name: self._files.digest_file(path) for name, path in _iterate_modules()}
        for library in _LIBRARIES:
            if (spec := find_spec(library)) and spec.origin:
                self._files.digest_file(Path(spec.origin))
        self.versions = {
            "simlab code": compute_digest(sorted(code.items()))[:16],
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
            **get_installed_versions(_LIBRARIES),
        }
        now = time.time()
        self._has_changed = any(since < p.stat().st_mtime <= now for p in self._files.digests)

    def has_changed(self) -> bool:
        """Return True if this process and a new worker might run different code."""
        self._has_changed |= any(map(self._files.is_modified, self._files.digests))
        return self._has_changed


@cache
def get_environment() -> Environment:
    return Environment(IMPORTED_AT)


def digest_report_code() -> str:
    """Return a digest of the modules and templates in `simlab.report`.

    A file modified since import changes the digest, since its old version may still be loaded.
    """
    root = get_package_directories()["simlab"] / "report"
    paths = sorted(path for path in root.rglob("[!.]*.*") if path.suffix != ".pyc")
    states = [(path.name, hash_file(path), path.stat().st_mtime > IMPORTED_AT) for path in paths]
    return compute_digest(states)[:16]


def get_installed_versions(distributions: Iterable[str]) -> dict[str, str]:
    """Return the version of each of `distributions` that is installed."""
    matches = {name: next(iter(metadata.distributions(name=name)), None) for name in distributions}
    return {name: distribution.version for name, distribution in matches.items() if distribution}


@cache
def find_distributions(module_name: str) -> list[str]:
    """Return the installed distributions that provide the top-level module `module_name`."""
    if module_name == "simlab" or module_name in sys.stdlib_module_names:
        return []
    if get_installed_versions([module_name]):
        return [module_name]
    # This scans every installed distribution, so it is the fallback for names like sklearn.
    return list(metadata.packages_distributions().get(module_name, ()))


def _iterate_modules() -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each module that can affect a stored game.

    The names are the same in editable and regular installations.
    """
    for package, root in get_package_directories().items():
        for parent, directories, files in root.walk():
            prefix = ".".join([package, *parent.parts[len(root.parts) :]])
            excluded = {name for name in directories if f"{prefix}.{name}" in _EXCLUDED_PACKAGES}
            directories[:] = set(directories) - excluded - {"__pycache__", "scenarios"}
            for name in fnmatch.filter(files, "[!.]*.py"):
                yield f"{prefix}.{name}", parent / name
