"""A disk cache of compiled functions, keyed by a digest of all inputs and verified by checksum.

Numba's cache ignores a function's dependencies in other files, loads corrupt files, and after a
failed write can leave a new index that points to stale machine code.
"""

import dis
import hashlib
import inspect
import marshal
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import numba
import numpy as np

from simlab.compiler.cache_directory import find_cache_directory
from simlab.compiler.numba_internals import caching, compiler, rtsys, serialize, templates

_VERSIONS = (sys.version, numba.__version__, np.__version__)
_ENVIRONMENT_VARIABLES = ("NUMBA_BOUNDSCHECK", "NUMBA_DEBUGINFO", "NUMBA_OPT")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MISSING = object()


class CodeCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one Numba function. A read error is a cache miss; a write error is ignored."""

    def __init__(
        self, function: Any, tracks_overloads: bool = True, compiler_digest: str = ""
    ) -> None:
        self._function = function
        self._compiler_digest = compiler_digest
        self._tracks_overloads = tracks_overloads

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._tracks_overloads:
            context.refresh()
        else:  # Built-in code needs only the runtime. The registries take 0.4 s to import.
            rtsys.initialize(context)
        with suppress(OSError):
            if file := self._get_path(signature, context.codegen()):
                data = file.read_bytes()
                checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for environment in result._find_referenced_environments():  # See `CalleeLibrary.set_env`.
            result.library.codegen.set_env(environment.env_name, environment)
        file = self._get_path(signature, result.codegen)
        if file is None or result.lifted or result.library.has_dynamic_globals:
            return
        data = serialize.dumps(result._reduce())
        temporary_file = file.with_suffix(f".{uuid.uuid4().hex}")
        try:
            temporary_file.write_bytes(hashlib.sha256(data).digest() + data)
            temporary_file.replace(file)
        except OSError:
            with suppress(OSError):
                temporary_file.unlink()

    def _get_path(self, signature: Any, codegen: Any) -> Path | None:
        source = Path(inspect.getfile(self._function.py_func))
        directory = source.is_file() and find_cache_directory(source.parent, numba.config.CACHE_DIR)
        inputs: tuple[Any, ...] = (_VERSIONS, codegen.magic_tuple(), signature, self._function)
        inputs += (self._compiler_digest, self._function._compiler.pipeline_class.__name__)
        inputs += _list_user_overloads() if self._tracks_overloads else ()
        inputs += tuple(f"{n}={os.environ[n]}" for n in _ENVIRONMENT_VARIABLES if n in os.environ)
        name = f"{source.stem}.{self._function.__name__}.{compute_digest(inputs)}.bin"
        return directory / name if directory else None


def _list_user_overloads() -> tuple[Any, ...]:
    """Return third-party `@overload` functions, on which any compiled code may depend."""
    registered = [*templates.builtin_registry.functions, *templates.builtin_registry.attributes]
    functions = filter(None, (getattr(template, "_overload_func", None) for template in registered))
    packages = ((f, (f.__module__ or "numba").partition(".")[0]) for f in functions)
    return tuple(f for f, name in packages if not (name == "simlab" or _is_versioned(name)))


def compute_digest(value: Any) -> str:
    """Return a hash of everything that the compiler can read from `value`.

    That includes the bytecode of each reachable function, the current values of its globals, and
    the source of each user module that defines one.
    """
    return _DigestBuilder(value).hexdigest


class _DigestBuilder:
    """One traversal of the objects that are reachable from `root`.

    A module or a class can be passed from one function to another. So each attribute name in any
    reachable function is looked up in every reachable module and class.
    """

    def __init__(self, root: Any) -> None:
        self._hash = hashlib.sha256()
        self._visited: dict[int, tuple[int, Any]] = {}
        """By `id`: the index of the first visit, and the object, which keeps that `id` in use."""
        self._namespaces: list[ModuleType | type] = []
        self._names: dict[str, None] = {}
        self._source_files: set[str] = set()
        self._add_value(root)
        completed: set[tuple[int, str]] = set()
        while len(completed) < len(self._namespaces) * len(self._names):
            for index, name in product(range(len(self._namespaces)), list(self._names)):
                if (index, name) not in completed:
                    completed.add((index, name))
                    if (member := _resolve_member(self._namespaces[index], name)) is not _MISSING:
                        self._add_value((index, name, member))
        self._update_hash(sorted(filter(None, map(_hash_source, self._source_files))))
        self.hexdigest = self._hash.hexdigest()[:24]

    def _update_hash(self, *items: object) -> None:
        self._hash.update(repr(items).encode())

    def _add_value(self, value: Any) -> None:
        if isinstance(value, tuple | list):
            self._update_hash(type(value).__name__, len(value), getattr(value, "_fields", None))
            for item in value:
                self._add_value(item)
        elif isinstance(value, dict | frozendict):
            self._add_value(list(value.items()))
        elif isinstance(value, set | frozenset):
            self._update_hash(sorted(map(repr, value)))
        elif isinstance(value, np.ndarray):
            self._update_hash(value.dtype, value.shape)
            self._hash.update(value.tobytes())
        elif isinstance(value, numba.types.Type):
            self._update_hash(str(value), getattr(value, "fields", None))
            self._add_attributes(value, "instance_class", "types")
            self._add_value(value.dispatcher if isinstance(value, numba.types.Dispatcher) else None)
        elif isinstance(value, CodeType):
            stripped = value.replace(
                co_filename="", co_firstlineno=1, co_linetable=b"", co_consts=()
            )
            self._hash.update(
                marshal.dumps(stripped, 2)
            )  # Later formats depend on reference counts.
            self._add_value(value.co_consts)
        elif not hasattr(value, "__name__"):
            self._update_hash(value)
        elif id(value) in self._visited:
            self._update_hash("visited", self._visited[id(value)][0])
        else:
            self._visited[id(value)] = len(self._visited), value
            self._add_definition(value)

    def _add_attributes(self, value: Any, *names: str) -> None:
        self._add_value([getattr(value, name, None) for name in names])

    def _add_definition(self, value: Any) -> None:
        """Add a module, a class, a function, or a library's wrapper of a function."""
        module_name = _get_module_name(value)
        self._update_hash(module_name, value.__name__)
        package = module_name.partition(".")[0]
        is_covered = _is_versioned(package)
        is_user_code = not is_covered and package != "simlab"
        if inspect.ismethod(value):
            self._add_value(value.__func__)
        elif hasattr(value, "__wrapped__") and not (is_user_code and inspect.isfunction(value)):
            self._add_attributes(value, "__wrapped__", "targetoptions", "locals")
        elif is_covered or value is sys.modules["simlab"]:
            pass
        elif isinstance(value, FunctionType):
            self._source_files.update([value.__code__.co_filename] * is_user_code)
            self._names |= dict.fromkeys(list_referenced_names(value.__code__))
            self._add_attributes(value, "__code__", "__defaults__", "__kwdefaults__")
            self._add_value([cell.cell_contents for cell in value.__closure__ or ()])
            self._add_value(resolve_globals(value))
        elif jitclass := getattr(value, "class_type", None):
            self._add_attributes(jitclass, "struct", "jit_methods", "jit_props")
        elif isinstance(value, ModuleType | type):
            if is_user_code and (file := getattr(inspect.getmodule(value), "__file__", None)):
                self._source_files.add(file)
            self._namespaces.append(value)
            self._add_attributes(value, "_fields", "_field_defaults", "_member_map_")
        else:
            self._update_hash(value)


def _get_module_name(value: Any) -> str:
    if isinstance(value, FunctionType):  # `functools.wraps` overwrites `__module__`.
        return str(value.__globals__.get("__name__"))
    return getattr(value, "__name__" if inspect.ismodule(value) else "__module__", None) or ""


def _is_versioned(package: str) -> bool:
    """Return True if `_VERSIONS` identifies the code of `package`."""
    # A user's module, such as `statistics.py`, can shadow one of the standard library.
    if package in sys.stdlib_module_names and package != "__main__":
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith(sys.base_prefix)
    return package in ("llvmlite", "numba", "numpy")


def _hash_source(file: str) -> bytes | None:
    """Return the SHA-256 hash of `file`, or None if it is unreadable, as for a notebook cell."""
    with suppress(OSError):
        return hashlib.sha256(Path(file).read_bytes()).digest()
    return None


def resolve_globals(function: FunctionType) -> list[Any]:
    """Return the globals that `function` reads, and replace lazy imports among them in place.

    Numba reads `__globals__` directly and cannot type a lazy import. A digest precedes every
    compilation, so Numba finds the imported objects. An import that fails stays lazy, since the
    branch that uses it may never run.
    """
    namespace, names = function.__globals__, list_global_names(function.__code__)
    for name in names:
        if isinstance(namespace.get(name), LazyImportType):
            with suppress(ImportError):
                namespace[name] = namespace[name].resolve()
    return [namespace.get(name) for name in names]


def _resolve_member(namespace: ModuleType | type, name: str) -> Any:
    """Return the attribute `name`, or `_MISSING` if compiled code cannot depend on it.

    Unlike `vars(namespace)`, attribute access loads lazy imports and lazy submodules.
    """
    with suppress(ImportError):
        member = getattr(namespace, name, _MISSING)
        if not isinstance(member, property | cached_property) and not _is_callback(member):
            return member
    return _MISSING


def _is_callback(member: Any) -> bool:
    return isinstance(member, FunctionType) and hasattr(member, "is_uncompiled")


def list_code_objects(code: CodeType) -> list[CodeType]:
    """Return `code` and, recursively, the code objects that are nested in it."""
    groups = (
        list_code_objects(nested) for nested in code.co_consts if isinstance(nested, CodeType)
    )
    return sum(groups, [code])


def list_referenced_names(code: CodeType) -> tuple[str, ...]:
    """Return the names of the globals and attributes that `code` references."""
    return tuple(name for nested in list_code_objects(code) for name in nested.co_names)


@lru_cache(maxsize=4096)
def list_global_names(code: CodeType) -> tuple[str, ...]:
    instructions = (i for nested in list_code_objects(code) for i in dis.get_instructions(nested))
    return tuple(dict.fromkeys(i.argval for i in instructions if i.opname == "LOAD_GLOBAL"))
