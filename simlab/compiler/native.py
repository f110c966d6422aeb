"""The native state of one Python object: its fields, its method table and its callbacks."""

import sys
import weakref
from array import array
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import numba
import numpy as np

from simlab.compiler.callbacks import create_callback
from simlab.compiler.errors import (
    CompileError,
    NeedsPythonError,
    TypePromotionError,
    convert_compiler_errors,
    warn_of_fallback,
)
from simlab.compiler.fields import NativeFields, NotCompilableError
from simlab.compiler.interfaces import (
    CALLBACKS_INDEX,
    FIELDS_INDEX,
    METHODS_INDEX,
    PYTHON_CALLBACK,
    UNRESOLVED,
    VECTOR_EXAMPLES,
    Interface,
    compile_trampoline,
)
from simlab.compiler.members import ClassMembers, get_members
from simlab.compiler.numba_internals import NumbaError, UnsupportedBytecodeError


class CompilationContext:
    """A `with` block that the caller can replay in Python if compiled code raises.

    Parameters
    ----------
    plugins
        Whether plugins run compiled in the block.
    user_classes
        If False, users' classes run as Python and built-in ones stay compiled.
    """

    def __init__(self, *, plugins: bool = True, user_classes: bool = True) -> None:
        outer = _current_context.get()
        self.can_compile_plugins: bool = plugins and (outer is None or outer.can_compile_plugins)
        self.can_compile_user_classes: bool = user_classes and (outer is None or can_replay())
        self.fallback_classes: list[str] = []
        """The names of the checked classes that could not be compiled."""
        self.checked_classes: list[str] = []
        """The names of the checked classes that were laid out for compiled code."""

    def __enter__(self) -> Self:
        self._token = _current_context.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current_context.reset(self._token)


_current_context: ContextVar[CompilationContext | None] = ContextVar("compilation", default=None)


def describe_fallback(error: BaseException, class_names: list[str]) -> str:
    """Return the reason why compiled code raised `error` in a block that Python then completed."""
    if isinstance(error, NeedsPythonError):
        return str(error)
    return f"The compiled code of {', '.join(sorted({*class_names}))} raised {error!r}"


def can_replay() -> bool:
    """Return True in a `CompilationContext` in which users' classes may run compiled."""
    context = _current_context.get()
    return context is not None and context.can_compile_user_classes


class NativeObject:
    """The native state of `owner`. Code that holds its addresses must keep both objects alive."""

    def __init__(self, owner: Any) -> None:
        self._owner = weakref.ref(owner)
        self._interface: Interface | None = getattr(owner, "__interface__", None)
        self._members: ClassMembers | None = None
        self._table: array[int] | None = None
        self._callback_depth = 0
        self._is_interpreted = not hasattr(owner, "__check_level__") or numba.config.DISABLE_JIT
        self.fields: NativeFields | None = None
        self.python_hook: Callable[[], None] | None = None
        """Called before Python code can change the object's state in a compiled call."""
        self.is_referenced = False
        """Whether another object's fields hold the address of `fields`."""
        self.callables: dict[Any, Callable[..., Any] | None] = {}
        """By function that Python has called: its compiled callable, or None if it runs as Python.
        """

    @property
    def owner(self) -> Any:
        return self._owner()

    @property
    def table_address(self) -> int:
        if self._table is None:
            assert self._interface
            self._table = array("q", [UNRESOLVED]) * self._interface.table_size
            self._table[CALLBACKS_INDEX] = id(self)
            if self.fields:
                self._link_methods(self.fields)
        return self._table.buffer_info()[0]

    def ensure_fields(self) -> NativeFields | None:
        """Return the fields, creating them if necessary, or None if the object runs as Python."""
        if self.fields or self._is_interpreted:
            return self.fields
        owner, context = self._owner(), _current_context.get()
        members = self._members = get_members(type(owner))
        attributes = vars(owner)
        is_plugin = members.is_checked or hasattr(owner, "kind")
        self._is_interpreted = (
            members.is_overridden
            or not attributes.keys().isdisjoint(members.methods)
            or bool(context and not context.can_compile_plugins and is_plugin)
            or bool(context and not context.can_compile_user_classes and members.is_checked)
            or (members.is_checked and _is_debugger_active())
            or not getattr(owner, "_can_compile", True)
        )
        if self._is_interpreted:
            return None
        try:
            fields = self._create_fields(owner, members)
        except NotCompilableError:
            self._is_interpreted = True
            return None
        except CompileError as error:
            self._is_interpreted = True
            warn_of_fallback(str(error))
            if context:
                context.fallback_classes.append(members.name)
            return None
        for name in attributes.keys() & fields.list_attributes:
            attributes[name] = tuple(attributes[name])  # Compiled code would miss a mutation.
        for name in fields.assigned_names:
            attributes.pop(name, None)
        if context and members.is_checked:
            context.checked_classes.append(members.name)
        self.fields = fields
        if self._table is not None:
            self._link_methods(fields)
        return fields

    def _create_fields(self, owner: Any, members: ClassMembers) -> NativeFields:
        """Create the fields, and compile a user's methods while fallback is still possible."""
        while True:
            fields = NativeFields(owner, members, id(self), get_native)
            if not (members.is_checked and self._interface):
                return fields
            try:
                for name in _list_used_methods(owner, members):
                    variant = self._interface.select_variant(name, owner)
                    self._compile_method(fields, self._interface.get_index(name, variant))
            except TypePromotionError as error:
                if fields._numba_type_ is error.owner:
                    error.record_promotion(members)
                elif not any([helper.promote_type(error) for helper in fields.helpers]):  # noqa: C419
                    raise
            except CompileError:
                for helper in fields.helpers:
                    helper.fall_back_to_python()
                raise
            else:
                return fields

    def _compile_method(self, fields: NativeFields, index: int) -> None:
        """Compile the method at table index `index`. Both results and errors are cached."""
        assert self._interface
        object_type = fields._numba_type_
        if index in object_type.compile_errors:
            raise object_type.compile_errors[index].with_traceback(None)
        if index not in object_type.method_pointers:
            name, variant = self._interface.get_method(index)
            signature = self._interface.get_signature(name, variant)
            try:
                object_type.method_pointers[index] = object_type.compile_pointer(name, signature)
            except CompileError as error:
                object_type.compile_errors[index] = error
                raise

    def fall_back_to_python(self) -> None:
        """Run a user's helper object as Python from now on, because its owner does."""
        if self.fields and self._members and self._members.is_checked:
            for helper in self.fields.helpers:
                helper.fall_back_to_python()
            self.release_fields()
            self._is_interpreted = True

    def _link_methods(self, fields: NativeFields) -> None:
        """Write the pointers of all methods compiled for the layout of `fields` to the table."""
        assert self._table
        self._table[FIELDS_INDEX] = fields.address
        for index, pointer in fields._numba_type_.method_pointers.items():
            self._table[index] = pointer

    def owns_attribute(self, name: str) -> bool:
        """Return True if the attribute `name` is stored only in the fields."""
        return self.fields is not None and name in self.fields.assigned_names

    def set_attribute(self, name: str, value: Any) -> bool:
        """Apply a Python assignment to the fields. Return True if the caller need not store it."""
        fields, members = self.fields, self._members
        if fields is None or members is None:
            return False
        is_list = type(value) is list and bool(value) and hasattr(value[0], "__interface__")
        if name in members.attributes and fields.write(name, tuple(value) if is_list else value):
            if is_list:
                vars(self._owner())[name] = tuple(value)
            return is_list or name in fields.assigned_names
        if name in members.attributes or name in members.methods:
            if self.is_referenced or self._callback_depth:
                raise NeedsPythonError(f"`{name}` of {members.name} changed type during the game")
            self.release_fields()
        return False

    def release_fields(self) -> None:
        """Move the field values back to Python attributes. The next use creates a new layout."""
        if self.python_hook:
            self.python_hook()
        fields, owner = self.fields, self._owner()
        self.fields, self.is_referenced, self._previous_fields = None, False, fields
        self.callables.clear()
        for name in fields.assigned_names if fields else ():
            object.__setattr__(owner, name, fields and fields.read(name))
        for index in range(METHODS_INDEX, len(self._table or ())):
            self._table[index] = UNRESOLVED  # type: ignore[index]

    def get_callable(self, name: str, function: Any) -> Callable[..., Any] | None:
        """Return a compiled callable for `function` if it is the method `name`, else None."""
        fields, call = self.ensure_fields(), None
        method = self._members and self._members.methods.get(name)
        if fields and method and method.function is function:
            bind = self.bind_plugin_method if self._interface else self._bind_helper_method
            call = bind(name)
        self.callables[function] = call
        return call

    def run_callback(self, message: str, *values: Any) -> Any:
        """Handle a call from compiled code. A `message` with no name resolves a table entry."""
        if message[0] == ";":
            return self._resolve_method(*values)
        if self.python_hook and not message.startswith("record_round;"):
            self.python_hook()
        self._callback_depth += 1
        try:
            owner: Any = self._owner()
            result = create_callback(message)(owner, values)
            if self.fields and message.startswith("record_round;"):
                self.fields.link_quantities(owner._quantities)
            return result
        finally:
            self._callback_depth -= 1

    def bind_plugin_method(self, name: str) -> Callable[..., Any]:
        assert self._interface
        owner: Any = self._owner()
        variant = self._interface.select_variant(name, owner)
        call = partial(compile_trampoline(self._interface, name, variant), self.table_address)
        if not variant:
            return call
        example_shape = (owner.game.dimension,) if variant & VECTOR_EXAMPLES else ()
        shapes = {"example": example_shape, "label": owner.game.label_shape}
        type_names = self._interface.methods[name].partition("->")[0].split()
        vectors = [(index, n, shapes[n]) for index, n in enumerate(type_names) if shapes.get(n)]

        def call_with_vectors(*arguments: Any) -> Any:
            values = list(arguments)
            for index, type_name, shape in vectors:
                vector = values[index] = np.ascontiguousarray(values[index], np.float64)
                if vector.shape != shape:
                    problem = f"the {type_name} has shape {vector.shape}, not {shape}"
                    raise ValueError(f"{name} failed: {problem}")
            return call(*values)

        return call_with_vectors

    def _bind_helper_method(self, name: str) -> Callable[..., Any] | None:
        """Return a callable that compiles the helper method `name` for its argument types."""
        assert self.fields
        fields, object_type = self.fields, self.fields._numba_type_
        function, checks = object_type.members.methods[name]
        if not checks:
            return partial(object_type.get_dispatcher(name, "python"), fields)

        def call(*values: Any) -> Any:
            try:
                return object_type.get_dispatcher(name, "python")(fields, *values)
            except CompileError, NumbaError, UnsupportedBytecodeError:
                object_type.compile_errors[name] = None
                with convert_compiler_errors(function):
                    raise

        return None if name in object_type.compile_errors else call

    def _resolve_method(self, index: int) -> None:
        assert self._table
        assert self._interface
        name, _ = self._interface.get_method(index)
        while fields := self.ensure_fields():
            object_type = fields._numba_type_
            if name in object_type.members.callbacks:
                break
            try:
                self._compile_method(fields, index)
            except TypePromotionError as error:
                if not self.promote_type(error):
                    raise
            else:
                self._link_methods(fields)
                return
        self._table[index] = PYTHON_CALLBACK

    def promote_type(self, error: TypePromotionError) -> bool:
        """Apply the promotion in `error`. Return True if that released this object's fields."""
        if self.fields is None or self._members is None:
            return False
        is_owner = self.fields._numba_type_ is error.owner
        if is_owner:
            error.record_promotion(self._members)
        if any([is_owner, *(helper.promote_type(error) for helper in self.fields.helpers)]):
            self.release_fields()
            return True
        return False


def _list_used_methods(owner: Any, members: ClassMembers) -> list[str]:
    """Return the interface methods that are user-defined, or likely to call a user's method."""
    is_learner = getattr(owner, "kind", "") == "learner"
    return [
        name
        for name, method in members.methods.items()
        if name in members.interface_methods
        and (
            not (method.function.__module__ or "").startswith("simlab.")
            or (is_learner and name != "start_epoch")
        )
    ]


def _is_debugger_active() -> bool:
    return bool(sys.gettrace() or sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID))


def get_native(owner: Any) -> NativeObject:
    """Return the `NativeObject` of `owner`. It is cached only on instances of compiled classes."""
    if not hasattr(owner, "__check_level__"):
        return NativeObject(owner)
    native: NativeObject | None = vars(owner).get("_native")
    return native or vars(owner).setdefault("_native", NativeObject(owner))


def is_jit_enabled(owner: Any) -> bool:
    """Return True if the methods of `owner` run as compiled code. Call this after `start`."""
    return get_native(owner).ensure_fields() is not None


def bind_native_calls(plugin: Any) -> Any:
    """Return `plugin`, or a proxy that minimizes the overhead of calling it from Python."""
    return _NativeProxy(plugin) if is_jit_enabled(plugin) else plugin


class _NativeProxy:
    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin

    def __compiled__(self, names: set[str]) -> Any:
        return self._plugin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, get_native(self._plugin).bind_plugin_method(name))
