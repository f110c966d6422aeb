"""Discovery of the methods and attributes of a class that its compiled code can reach."""

import dis
import inspect
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from simlab.compiler.code_cache import (
    compute_digest,
    list_code_objects,
    list_referenced_names,
    resolve_globals,
)


def uncompiled[MethodT: Callable[..., Any]](method: MethodT) -> MethodT:
    """Exclude a method of a compiled class from compilation, so that it runs as Python.

    Use it for infrequent work that Numba does not support. Compiled methods can still call the
    method, with numbers and vectors as arguments.

    Parameters
    ----------
    method : function
        The method. Compiled callers receive its result only if the return annotation is `float`,
        `int` or `bool`.

    Returns
    -------
    function
        `method`, marked as uncompiled.

    Examples
    --------
    >>> import statistics
    >>> @simlab.compiled
    ... class MedianLearner(simlab.Learner):
    ...     @simlab.uncompiled
    ...     def compute_median(self, values) -> float:
    ...         return statistics.median(values)
    >>> MedianLearner.compute_median.is_uncompiled
    True
    """
    method.is_uncompiled = True  # type: ignore[attr-defined]
    return method


def is_uncompiled(classes: tuple[type, ...], name: str) -> bool:
    """Return True if any of `classes` marks `name` as `uncompiled`, which overrides inherit."""
    members = (vars(cls).get(name) for cls in classes)
    return any(hasattr(getattr(member, "fget", member), "is_uncompiled") for member in members)


def mark_wrapper[MethodT: Callable[..., Any]](
    wrapper: MethodT, method: Callable[..., Any]
) -> MethodT:
    """Record that compiled code may call `method` instead of `wrapper`, and return `wrapper`."""
    wrapper.source = wrapper.__code__, method  # type: ignore[attr-defined]
    return wrapper


def unwrap_method(function: Any) -> Any:
    # `functools.wraps` copies `source` to other wrappers, so the code objects are compared.
    code, method = getattr(function, "source", (None, None))
    return unwrap_method(method) if code and code == function.__code__ else function


def get_super_key(name: str, owner: type) -> str:
    """Return the key in `ClassMembers.methods` of the method `super(owner, self).name`."""
    return f"{name}@{owner.__module__}.{owner.__qualname__}"


class CheckLevel(IntEnum):
    """The checks that the compiler applies to a function. A user's code has a nonzero level.

    A compiled class stores its level in `__check_level__`.
    """

    NONE = 0
    ALLOWLIST = 1
    GUARDS = 2
    """The allowlist, and its run-time guards."""


class CompiledMethod(NamedTuple):
    function: FunctionType
    check_level: CheckLevel


class ClassMembers:
    """The members of a class that are reachable from its entry points through `self`."""

    def __init__(self, cls: type) -> None:
        self.name = cls.__name__
        self.methods: dict[str, CompiledMethod] = {}
        """Keyed by name, or by `get_super_key` for a method that is called through `super()`."""
        self.properties: set[str] = set()
        self.callbacks: dict[str, str] = {}
        """The `uncompiled` methods, and the name of the return type of each."""
        self.attributes: list[str] = []
        self.assigned_names: set[str] = set()
        self.referenced_names: set[str] = set()
        """All global and attribute names in the methods' code, on any object."""
        self.is_overridden = False
        """Whether a subclass that is not compiled overrides one of the methods."""
        self.promoted_types: dict[Any, Any] = {}
        self.layouts: dict[Any, Any] = {}

        self._mro = cls.__mro__
        levels = [vars(base).get("__check_level__") for base in self._mro]
        self._compiled_depth = next(i for i, level in enumerate(levels) if level is not None)
        default: Any = levels[self._compiled_depth]
        self._check_levels = [default if level is None else level for level in levels]
        self.is_checked = any(levels)
        self._resolved_methods: dict[str, Any] = {}
        interface = getattr(cls, "__interface__", None)
        self.interface_methods = tuple(interface.methods) if interface else ()
        for name in self.interface_methods or cls.__methods__:  # type: ignore[attr-defined]
            self._visit_member(name)
        self.quantities = self._find_quantities(cls)
        """The names that compiled code may pass to simlab's own `record_round`."""
        self.digest = self.compute_digest()

    def compute_digest(self) -> str:
        """Return a hash of the members. Classes with equal digests share compiled code."""
        names = sorted(self.assigned_names), sorted(self.properties)
        inputs = [get_compiler_digest(), self.methods, *names, self.callbacks, self.quantities]
        return compute_digest(inputs)

    def is_current(self, cls: type) -> bool:
        """Return True if the methods of `cls`, and the globals a user's methods read, are
        unchanged.
        """
        for name, (member, function) in self._resolved_methods.items():
            if getattr(cls, name, None) is not member:
                return False
            if self.is_checked and unwrap_method(getattr(member, "fget", member)) is not function:
                return False
        return not self.is_checked or self.digest == self.compute_digest()

    def _find_quantities(self, cls: type) -> list[str]:
        recorder = getattr(cls, "record_round", None)
        if "record_round" not in self.callbacks or not recorder.__module__.startswith("simlab."):
            return []
        codes = (method.function.__code__ for method in self.methods.values())
        constants = (c for code in codes if "record_round" in code.co_names for c in code.co_consts)
        keywords = (name for names in constants if isinstance(names, tuple) for name in names)
        return sorted({name for name in keywords if isinstance(name, str)})

    def _visit_member(self, name: str, min_depth: int = 0, key: str | None = None) -> None:
        key = key or name
        if key in self.methods or key in self.callbacks or key in self.attributes:
            return
        depths = (d for d in range(min_depth, len(self._mro)) if name in vars(self._mro[d]))
        depth = next(depths, None)
        member = None if depth is None else vars(self._mro[depth])[name]
        # An alias of a parent's method, as in `predict = Parent.predict`, is not an override.
        depth = max((d for d in depths if vars(self._mro[d])[name] is member), default=depth)
        function = unwrap_method(member.fget if isinstance(member, property) else member)
        if depth is None or not isinstance(function, FunctionType):
            self.attributes += [name] * (key == name)
            self.is_overridden |= inspect.ismemberdescriptor(member)  # `__slots__` is unsupported.
            return
        if key == name:
            self._resolved_methods[name] = member, function
        if is_uncompiled(self._mro[depth:], name):
            self.callbacks[key] = _get_return_type_name(function)
            if self._check_levels[depth]:  # An attribute that the callback assigns is not constant.
                self.assigned_names |= _find_attribute_accesses(function)[1]
            return
        if isinstance(member, property):
            self.properties.add(key)
        self.methods[key] = CompiledMethod(function, self._check_levels[depth])
        has_breakpoint = "breakpoint" in list_referenced_names(function.__code__)
        self.is_overridden |= depth < self._compiled_depth or has_breakpoint
        self._visit_references(function, depth)

    def _visit_references(self, function: FunctionType, depth: int) -> None:
        names = list_referenced_names(function.__code__)
        self.referenced_names.update(names)
        used, stored = _find_attribute_accesses(function)
        self.assigned_names |= stored
        for name in used:
            self._visit_member(name)
        # Visit inherited methods that are called through `super()` or through a parent's name.
        global_values = resolve_globals(function)
        for value in global_values:
            if isinstance(value, FunctionType):
                self.referenced_names.update(list_referenced_names(value.__code__))
        starts = [d for d, base in enumerate(self._mro) if any(base is v for v in global_values)]
        if "super" in names:  # Its first argument is this class, a global or a closure variable.
            owners = global_values + [cell.cell_contents for cell in function.__closure__ or ()]
            bases = enumerate(self._mro, 1)
            starts += [d for d, base in bases if any(base is owner for owner in owners)]
        for start in starts:
            for name in names:
                self._visit_member(name, start, get_super_key(name, self._mro[start - 1]))


def _get_return_type_name(function: FunctionType) -> str:
    annotation = inspect.get_annotations(function, format=Format.FORWARDREF).get("return")
    return annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")


def _find_attribute_accesses(function: FunctionType) -> tuple[list[str], set[str]]:
    """Return the attributes that `function` accesses on `self`, and all those that it assigns."""
    self_names, used, stored = function.__code__.co_varnames[:1], [], set()
    for code in list_code_objects(function.__code__):
        top_name = None
        for instruction in dis.get_instructions(code):
            opname, argument = instruction.opname, instruction.argval
            if opname in ("COPY", "EXTENDED_ARG", "NOP"):
                continue
            if opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and top_name in self_names:
                used.append(argument)
            if opname == "STORE_ATTR":
                stored.add(argument)
            is_load = "LOAD_FAST" in opname or opname == "LOAD_DEREF"
            name = argument[-1] if isinstance(argument, tuple) and is_load else argument
            top_name = name if is_load else None
    return used, stored


_members_cache: WeakKeyDictionary[type, ClassMembers] = WeakKeyDictionary()


def get_members(cls: type) -> ClassMembers:
    members = _members_cache.get(cls)
    if members is None or not members.is_current(cls):
        members = _members_cache[cls] = ClassMembers(cls)
        for name in members.assigned_names.intersection(members.attributes):
            if not isinstance(inspect.getattr_static(cls, name, None), FieldDescriptor):
                setattr(cls, name, FieldDescriptor(cls, name))
    return members


class FieldDescriptor:
    """A descriptor for an attribute that compiled code assigns, which is not in `vars(instance)`.

    It replaces any class attribute of that name, and keeps the value in `class_value`.
    """

    def __init__(self, cls: type, name: str) -> None:
        self._plugin, self._name = cls, name
        with suppress(AttributeError):
            self.class_value = inspect.getattr_static(cls, name)

    def __get__(self, instance: Any, cls: type) -> Any:
        native = instance is not None and vars(instance).get("_native")
        if native and native.owns_attribute(self._name):
            return native.fields.read(self._name)
        bases = cls.__mro__[cls.__mro__.index(self._plugin) + 1 :]
        inherited = [vars(base)[self._name] for base in bases if self._name in vars(base)]
        for value in [self.class_value] if "class_value" in vars(self) else inherited:
            return value.__get__(instance, cls) if hasattr(value, "__get__") else value
        message = f"{cls.__name__!r} object has no attribute {self._name!r}"
        raise AttributeError(message, name=self._name, obj=instance)


@cache
def get_compiler_digest() -> str:
    """Return a hash of this package's source, which determines the generated machine code."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return compute_digest([path.read_bytes() for path in paths])
