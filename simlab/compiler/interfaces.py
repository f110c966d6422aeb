"""Dynamic dispatch from compiled code to a plugin of unknown class.

The caller holds the address of the plugin's table. The table contains the address of the plugin's
fields, the Python object that receives callbacks, and one function pointer for each variant of
each method. A method is compiled, and its pointer is set, at its first call.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.extending import intrinsic

from simlab.compiler.callbacks import VECTOR_TYPE, emit_callback
from simlab.compiler.draws import DRAW_TYPE
from simlab.compiler.errors import NeedsPythonError
from simlab.compiler.functions import jit_function
from simlab.compiler.members import get_compiler_digest
from simlab.compiler.numba_internals import Conversion, cgutils
from simlab.compiler.object_types import AddressType, MethodType, register_address_type
from simlab.compiler.slots import WORD_BYTES, emit_pointer

FIELDS_INDEX, CALLBACKS_INDEX, METHODS_INDEX = range(3)
UNRESOLVED, PYTHON_CALLBACK = range(2)  # Sentinel values of a function pointer.


VECTOR_EXAMPLES, VECTOR_LABELS, _VARIANT_COUNT = 1, 2, 4
"""A variant of a method is a sum of these flags, which say what is a vector instead of a float."""

_NUMBA_TYPES = {
    "int": types.int64,
    "float": types.float64,
    "bool": types.boolean,
    "None": types.none,
    "example": types.float64,
    "label": types.float64,
    "labels": VECTOR_TYPE,
    "prediction": DRAW_TYPE,
    "vector": VECTOR_TYPE,
    "floats": types.float64[::1],
    "ints": types.int64[::1],
}
_VECTOR_TYPES = {
    "example": (VECTOR_EXAMPLES, VECTOR_TYPE),
    "label": (VECTOR_LABELS, VECTOR_TYPE),
    "labels": (VECTOR_LABELS, VECTOR_TYPE.copy(ndim=2)),
    "prediction": (VECTOR_LABELS, VECTOR_TYPE),
}
"""The types that replace those of `_NUMBA_TYPES` in a variant."""
_interfaces: dict[str, Interface] = {}


class Interface:
    """The methods that compiled code can call on one kind of object, with their signatures.

    Parameters
    ----------
    name : str
        A unique name for this kind of object.
    methods : dict of str to str
        Each method's signature by name, such as `"int example -> float"`. The types are `int`,
        `float`, `bool`, `None`, `vector`, `floats`, `ints`, and four that depend on the game:
        `example`, `label`, `labels` and `prediction`.
    default_method : str
        The method that runs when the object itself is called.
    returns_vectors, returns_vector_labels : callable
        Predicates that are True for an object whose methods return vector examples, and vector
        predictions.
    returns_draws : callable
        A predicate that is True for an object that samples its predictions.

    Examples
    --------
    >>> from simlab.toolkit import Interface
    >>> interface = Interface("scorer", {"score": "int example -> float"})
    >>> interface.get_signature("score", variant=0)
    (int64, float64) -> float64
    """

    def __init__(
        self,
        name: str,
        methods: dict[str, str],
        *,
        default_method: str = "",
        returns_vectors: Callable[[Any], bool] = lambda _: False,
        returns_vector_labels: Callable[[Any], bool] = lambda _: False,
        returns_draws: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        self.name, self.methods, self.default_method = name, methods, default_method
        self.returns_vectors, self.returns_draws = returns_vectors, returns_draws
        self.returns_vector_labels = returns_vector_labels
        self.method_names = list(methods)
        self._variant_masks = {
            name: sum({_VECTOR_TYPES[n][0] for n in signature.split() if n in _VECTOR_TYPES})
            for name, signature in methods.items()
        }
        self.table_size = METHODS_INDEX + _VARIANT_COUNT * len(methods)
        _interfaces[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_interface, (self.name,)

    def select_variant(self, method: str, owner: Any) -> int:
        """Return the variant of `method` that suits the game of `owner`.

        Parameters
        ----------
        method : str
            A key of `methods`.
        owner : object
            An object of this kind.

        Returns
        -------
        int
            The sum of 1 if the method has vector examples, and 2 if it has vector labels.
        """
        if not (mask := self._variant_masks[method]) or not hasattr(owner, "game"):
            return 0
        return mask & create_variant(owner.game.dimension > 1, bool(owner.game.label_shape))

    def get_signature(self, method: str, variant: int) -> Any:
        """Return the Numba signature of `method`.

        Parameters
        ----------
        method : str
            A key of `methods`.
        variant : int
            A result of `select_variant`.

        Returns
        -------
        numba.core.typing.Signature
            The signature, without `self`.
        """
        vector_types = {n: type_ for n, (flag, type_) in _VECTOR_TYPES.items() if flag & variant}
        by_name = _NUMBA_TYPES | vector_types
        arguments, result = self.methods[method].split("->")
        return by_name[result.strip()](*(by_name[name] for name in arguments.split()))

    def get_index(self, method: str, variant: int) -> int:
        """Return the position of `method` in an object's table.

        Parameters
        ----------
        method : str
            A key of `methods`.
        variant : int
            A result of `select_variant`.

        Returns
        -------
        int
            The index of the function pointer.
        """
        return METHODS_INDEX + _VARIANT_COUNT * self.method_names.index(method) + variant

    def get_method(self, index: int) -> tuple[str, int]:
        """Return the method at `index` in an object's table. This inverts `get_index`.

        Parameters
        ----------
        index : int
            The index of a function pointer.

        Returns
        -------
        tuple of (str, int)
            The method's name and variant.
        """
        position, variant = divmod(index - METHODS_INDEX, _VARIANT_COUNT)
        return self.method_names[position], variant


def create_variant(has_vector_examples: bool, has_vector_labels: bool) -> int:
    return VECTOR_EXAMPLES * has_vector_examples + VECTOR_LABELS * has_vector_labels


def _get_interface(name: str) -> Interface:
    return _interfaces[name]


class ComponentType(AddressType, types.Callable):  # type: ignore[misc]
    """The Numba type of a plugin's table.

    `variant` determines the types of the results, and a call's arguments determine their own.
    Without `has_draws`, scalar predictions are typed as floats.
    """

    def __init__(self, interface: Interface, variant: int, has_draws: bool) -> None:
        self.interface, self.variant, self.has_draws = interface, variant, has_draws
        names, digest = " ".join(interface.methods), get_compiler_digest()[:8]
        super().__init__(f"{interface.name}[{variant:d}{has_draws:d}, {names}, {digest}]")

    def get_attribute_type(self, name: str) -> Any:
        return MethodType(self, name) if name in self.interface.methods else None

    def find_access_error(self, name: str) -> str | None:
        if name in self.interface.methods:
            return None
        names = ", ".join(n for n in self.interface.methods if not n.startswith("_"))
        return f"is not available in compiled code, where a {self.interface.name} has {names}"

    def get_call_type(self, context: Any, arg_types: Any, kwargs: Any) -> Any:
        method = self.get_attribute_type(self.interface.default_method)
        return method and method.get_call_type(context, arg_types, kwargs)

    get_call_signatures = MethodType.get_call_signatures
    get_impl_key = MethodType.get_impl_key

    def resolve_signature(
        self, context: Any, name: str, arg_types: Any, kwargs: dict[str, Any]
    ) -> Any:
        signature = self.interface.get_signature(name, self._infer_variant(name, arg_types))
        if kwargs or len(arg_types) != len(signature.args):
            return None
        conversions = map(context.can_convert, arg_types, signature.args, strict=True)
        if not all(cast is not None and cast <= Conversion.safe for cast in conversions):
            return None
        is_float = signature.return_type == DRAW_TYPE and not self.has_draws
        return types.float64(*signature.args) if is_float else signature

    def emit_call(self, context: Any, builder: Any, name: str, signature: Any, values: Any) -> Any:
        variant = self._infer_variant(name, signature.args)
        result = _emit_table_call(context, builder, self.interface, name, variant, values)
        if signature.return_type == self.interface.get_signature(name, variant).return_type:
            return result
        mean = builder.extract_value(result, 1)
        with cgutils.if_unlikely(builder, builder.fcmp_ordered("ord", mean, mean)):
            message = "a subcomponent returned a Draw, although its is_random() returned False"
            context.call_conv.return_user_exc(builder, NeedsPythonError, (message,))
        return builder.extract_value(result, 0)

    def _infer_variant(self, name: str, arg_types: Any) -> int:
        variant = self.variant
        for type_name, arg_type in zip(
            self.interface.methods[name].split(), arg_types, strict=False
        ):
            flag, vector_type = _VECTOR_TYPES.get(type_name, (0, VECTOR_TYPE))
            variant |= flag * (getattr(arg_type, "ndim", 0) == vector_type.ndim)
        return variant & self.interface._variant_masks[name]


register_address_type(ComponentType)


def _emit_table_call(
    context: Any, builder: Any, interface: Interface, name: str, variant: int, values: Any
) -> Any:
    (table, *values), index = values, interface.get_index(name, variant)
    signature = interface.get_signature(name, variant)
    return_type, word = signature.return_type, cgutils.intp_t

    def load_word(index: int, llvm_type: Any = cgutils.voidptr_t) -> Any:
        return builder.load(emit_pointer(builder, table, WORD_BYTES * index, llvm_type))

    def has_sentinel(sentinel: int) -> Any:
        return builder.icmp_signed("==", load_word(index, word), word(sentinel))

    def emit_python_call(name: str, signature: Any, values: Any) -> Any:
        return emit_callback(context, builder, load_word(CALLBACKS_INDEX), name, signature, values)

    with cgutils.if_unlikely(builder, has_sentinel(UNRESOLVED)):
        emit_python_call("", types.none(types.int64), [word(index)])
    result = cgutils.alloca_once(builder, context.get_value_type(return_type))
    with builder.if_else(has_sentinel(PYTHON_CALLBACK), likely=False) as (python, native):
        with python:
            builder.store(emit_python_call(name, signature, values), result)
        with native:
            arg_types = (types.voidptr, *signature.args)
            function_type = context.call_conv.get_function_type(return_type, arg_types)
            function = load_word(index, function_type.as_pointer())
            status, value = context.call_conv.call_function(
                builder, function, return_type, arg_types, [load_word(FIELDS_INDEX), *values]
            )
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            builder.store(value, result)
    return builder.load(result)


def _define_forward_call(context: Any, method: Any, table: Any, args: Any) -> Any:
    owner, name = method.instance_type.owner, method.instance_type.method

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.inttoptr(values[1], cgutils.voidptr_t)
        values = [address, *cgutils.unpack_tuple(builder, values[2])]
        return _emit_table_call(context, builder, owner.interface, name, owner.variant, values)

    return_type = owner.interface.get_signature(name, owner.variant).return_type
    return return_type(method, table, args), emit


_forward_call = intrinsic(_define_forward_call)


@cache
def compile_trampoline(interface: Interface, name: str, variant: int) -> Any:
    """Compile a function through which Python calls the method `name`, given a table's address."""
    method = MethodType(ComponentType(interface, variant, True), name)

    def call_unary(table: int, a: Any) -> Any:
        return _forward_call(method, table, (a,))

    def call_binary(table: int, a: Any, b: Any) -> Any:
        return _forward_call(method, table, (a, b))

    def call_ternary(table: int, a: Any, b: Any, c: Any) -> Any:
        return _forward_call(method, table, (a, b, c))

    arg_types = interface.get_signature(name, variant).args
    function = jit_function((call_unary, call_binary, call_ternary)[len(arg_types) - 1])
    return function.compile((types.intp, *arg_types))
