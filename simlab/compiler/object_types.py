"""The Numba types of compiled objects, whose run-time values are addresses."""

import inspect
import operator
from functools import partial
from typing import Any

from numba import types
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from simlab.compiler.callbacks import can_pass_to_python, emit_callback
from simlab.compiler.code_cache import compute_digest
from simlab.compiler.errors import CompileError, convert_compiler_errors
from simlab.compiler.members import ClassMembers
from simlab.compiler.numba_internals import Signature, cgutils, llvm, templates
from simlab.compiler.recording import WORDS_PER_QUANTITY, can_record, emit_recording
from simlab.compiler.slots import WORD_BYTES, InvalidSlot, Slot, emit_pointer

_RETURN_TYPES = {"float": types.float64, "int": types.int64, "bool": types.boolean}


class AddressType(types.Type):  # type: ignore[misc]
    """The base of the types whose values are addresses."""

    def get_attribute_type(self, name: str) -> Any:
        """Return the type of the attribute or method `name`, or None."""

    def find_access_error(self, name: str) -> str | None:
        """Return the reason why compiled code cannot use the attribute `name`, or None."""

    def emit_load(self, context: Any, builder: Any, address: Any, name: str) -> Any:
        return address  # A bound method is represented by its owner's address.

    def resolve_signature(
        self, context: Any, name: str, arg_types: Any, kwargs: dict[str, Any]
    ) -> Any:
        """Return the signature of a call of the method `name`, without `self`, or None."""

    def emit_call(self, context: Any, builder: Any, name: str, signature: Any, values: Any) -> Any:
        """Emit a call of the method `name`. `values[0]` is the owner."""


class MethodType(AddressType, types.Callable):  # type: ignore[misc]
    def __init__(self, owner: AddressType, method: str) -> None:
        self.owner, self.method = owner, method
        super().__init__(f"{owner}.{method}")

    def get_call_type(self, context: Any, arg_types: Any, kwargs: Any) -> Any:
        arg_types = tuple(map(types.unliteral, arg_types))
        kwargs = {name: types.unliteral(value) for name, value in dict(kwargs).items()}
        signature = self.owner.resolve_signature(context, self.method, arg_types, kwargs)
        if signature is None:
            return None
        # Lowering does not receive the keyword names, so the receiver's type carries them.
        receiver = MethodType(self.owner, " ".join([self.method, *kwargs]))
        return Signature(signature.return_type, signature.args, receiver, signature.pysig)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return _lower_call


class ObjectType(AddressType):
    """The type of a compiled class's instance. Word 0 points to the object that takes callbacks."""

    def __init__(self, members: ClassMembers, slots: dict[str, Slot], get_dispatcher: Any) -> None:
        self.members, self.slots, self._dispatcher_factory = members, slots, get_dispatcher
        self.offsets, self.struct_format = {}, "q"
        for name, slot in slots.items():
            self.offsets[name] = WORD_BYTES * len(self.struct_format)
            self.struct_format += slot.format_codes
        self.quantity_offsets = {}
        """For each of `members.quantities`: the offset of its words, after the attributes."""
        for name in members.quantities:
            self.quantity_offsets[name] = WORD_BYTES * len(self.struct_format)
            self.struct_format += "q" * WORDS_PER_QUANTITY
        slot_names = members.assigned_names & slots.keys()
        self.assigned_names = {name for name in slot_names if slots[name].is_assignable}
        """The attributes that compiled code assigns."""
        self.method_pointers: dict[Any, Any] = {}
        """The addresses of the methods that other plugins call."""
        self.compile_errors: dict[Any, Any] = {}
        """The errors of methods that failed to compile, cached so that later games do not retry."""
        super().__init__(f"Object[{compute_digest([members.digest, repr(slots)])}]")

    def __reduce__(self) -> tuple[Any, ...]:
        # Cached code is only ever loaded for a type that this process has already laid out.
        return _get_object_type, (self.name,)

    def get_attribute_type(self, name: str) -> Any:
        if name in self.members.properties:
            return self._compile_method(name, (), {}).return_type
        if name in self.members.methods or name in self.members.callbacks:
            return MethodType(self, name)
        return self.slots[name].type if name in self.slots else None

    def find_access_error(self, name: str) -> str | None:
        if name in self.members.methods or name in self.members.callbacks:
            return None
        missing = InvalidSlot("is not available in compiled code. Read it in start()")
        slot = self.slots.get(name, missing)
        return slot.reason if isinstance(slot, InvalidSlot) else None

    def emit_load(self, context: Any, builder: Any, address: Any, name: str) -> Any:
        if name in self.members.properties:
            signature = self._compile_method(name, (), {})
            return self.emit_call(context, builder, name, signature, [address])
        if name not in self.slots:
            return address
        return self.slots[name].load(context, builder, self.emit_address(builder, address, name))

    def emit_address(self, builder: Any, address: Any, name: str) -> Any:
        return emit_pointer(builder, address, self.offsets[name], llvm.IntType(8))

    def resolve_signature(
        self, context: Any, name: str, arg_types: Any, kwargs: dict[str, Any]
    ) -> Any:
        if name not in self.members.callbacks:
            return self._compile_method(name, arg_types, kwargs)
        arg_types = (*arg_types, *kwargs.values())
        if not all(map(can_pass_to_python, arg_types)):
            return None
        names = [f"_{index}" for index in range(len(arg_types) - len(kwargs))] + [*kwargs]
        parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
        return Signature(
            self.get_callback_type(name), arg_types, None, inspect.Signature(parameters)
        )

    def get_callback_type(self, name: str) -> Any:
        if name not in self.members.callbacks:
            return None
        return _RETURN_TYPES.get(self.members.callbacks[name], types.none)

    def emit_call(self, context: Any, builder: Any, name: str, signature: Any, values: Any) -> Any:
        name, *keywords = name.split()
        if name in self.members.callbacks:
            target = builder.load(emit_pointer(builder, values[0], 0))
            emit_python_call = partial(
                emit_callback, context, builder, target, name, signature, values[1:], (*keywords,)
            )
            offsets = [self.quantity_offsets.get(keyword) for keyword in keywords]
            if name != "record_round" or not keywords or not can_record(signature.args, offsets):
                return emit_python_call()
            emit_recording(context, builder, offsets, signature.args, values, emit_python_call)
            return context.get_dummy_value()
        callee_type = types.Dispatcher(self.get_dispatcher(name))
        full_signature = signature.return_type(self, *signature.args)
        return context.get_function(callee_type, full_signature)(builder, values)

    def get_dispatcher(self, name: str, caller: str = "object") -> Any:
        """Return the dispatcher of the method `name`. `caller` is "object", "table" or "python"."""
        function, checks = self.members.methods[name]
        return self._dispatcher_factory(
            function, checks=checks, from_python=caller == "python", role=caller
        )

    def compile_pointer(self, name: str, signature: Any) -> int:
        """Compile the method `name` for `signature`, and return the address of its machine code."""
        dispatcher = self.get_dispatcher(name, "table")
        with convert_compiler_errors(dispatcher.py_func):
            dispatcher.compile(signature.return_type(self, *signature.args))
        result = dispatcher.overloads[self, *signature.args]
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))

    def _compile_method(self, name: str, arg_types: Any, kwargs: dict[str, Any]) -> Any:
        dispatcher = self.get_dispatcher(name)
        with convert_compiler_errors(dispatcher.py_func):
            if dispatcher.is_compiling:
                code, reason = dispatcher.py_func.__code__, "recursion is not supported"
                raise CompileError(reason, code.co_filename, code.co_firstlineno)
            _, python_signature, all_types, _ = dispatcher.get_call_template(
                (self, *arg_types), kwargs
            )
        signature = dispatcher.overloads[tuple(all_types)].signature
        parameters = list(python_signature.parameters.values())[1:]
        return Signature(
            signature.return_type, signature.args[1:], None, inspect.Signature(parameters)
        )


_object_types: dict[str, ObjectType] = {}


def intern_object_type(
    members: ClassMembers, slots: tuple[Slot, ...], get_dispatcher: Any
) -> ObjectType:
    """Return the unique `ObjectType` for `members` with the attribute layout `slots`."""
    slots_by_name = dict(zip(members.attributes, slots, strict=True))
    object_type: ObjectType = ObjectType(members, slots_by_name, get_dispatcher)
    object_type.members = members  # An equal type may come from a module that has since changed.
    return _object_types.setdefault(object_type.name, object_type)


def _get_object_type(name: str) -> ObjectType:
    return _object_types[name]


def register_address_type(cls: type) -> None:
    register_model(cls)(models.OpaqueModel)


class _AttributeTemplate(templates.AttributeTemplate):  # type: ignore[misc]
    key = AddressType

    def generic_resolve(self, owner: AddressType, name: str) -> Any:
        return owner.get_attribute_type(name)


def _lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    method, *arg_types = signature.args
    signature = signature.return_type(*arg_types)
    return method.owner.emit_call(context, builder, method.method, signature, values)


def _lower_setattr(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    owner = signature.args[0]
    address = owner.emit_address(builder, values[0], name)
    owner.slots[name].store(context, builder, address, values[1])


def _unbox_object(object_type: ObjectType, fields: Any, unbox_context: Any) -> Any:
    address = unbox_context.pyapi.object_getattr_string(fields, "address")
    pointer = unbox_context.pyapi.long_as_voidptr(address)
    unbox_context.pyapi.decref(address)
    return NativeValue(unbox_context.builder.bitcast(pointer, cgutils.voidptr_t))


def _has_attribute(owner: Any, method: str) -> bool:
    owner = owner.type if isinstance(owner, types.Optional) else owner
    return isinstance(owner, AddressType) and owner.get_attribute_type(method) is not None


def _overload_getitem(owner: Any, index: Any) -> Any:
    if _has_attribute(owner, "item") and isinstance(index, types.Integer):
        return lambda owner, index: owner.item(index)
    return None


def _overload_len(owner: Any) -> Any:
    return (lambda owner: owner.__len__()) if _has_attribute(owner, "__len__") else None


def _overload_bool(owner: Any) -> Any:
    if not isinstance(owner, AddressType):
        return None
    if _has_attribute(owner, "__bool__"):
        return lambda owner: owner.__bool__()
    has_length = _has_attribute(owner, "__len__")
    return (lambda owner: len(owner) > 0) if has_length else lambda owner: True


register_address_type(MethodType)
register_address_type(ObjectType)
templates.infer_getattr(_AttributeTemplate)
lower_builtin(_lower_call, MethodType, types.VarArg(types.Any))(_lower_call)
lower_getattr_generic(AddressType)(
    lambda c, b, owner, address, name: owner.emit_load(c, b, address, name)
)
lower_setattr_generic(ObjectType)(_lower_setattr)
unbox(ObjectType)(_unbox_object)
overload(operator.getitem, strict=False)(_overload_getitem)
overload(bool, strict=False)(_overload_bool)
overload(len, strict=False)(_overload_len)
