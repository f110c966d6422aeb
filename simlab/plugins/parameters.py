"""Validation of a plugin's parameters, which are its annotated attributes."""

import dataclasses
import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Mapping
from pathlib import Path
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NoReturn,
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
import pydantic
from pydantic_core import InitErrorDetails, PydanticCustomError

from simlab.core.errors import InputError, KeyPath, suggest_name
from simlab.plugins.constructors import get_init_parameters
from simlab.plugins.overrides import get_plugin_base


def key(default: Any = ..., about: str | None = None, **limits: Any) -> Any:
    """Declare a plugin parameter with a description or limits.

    Parameters
    ----------
    default : object
        The default value, or `...` for a required parameter.
    about : str, optional
        The description. Default: the entry in the Parameters section of the class docstring.
    **limits
        Arguments of `pydantic.Field`, such as `ge=0`. `examples=[value]` gives `simlab check` a
        value for a required parameter.

    Returns
    -------
    pydantic.fields.FieldInfo
        The value to assign to an annotated class attribute.

    Examples
    --------
    >>> class Line(simlab.Function):
    ...     slope: float = simlab.key(1.0, "The derivative.", ge=0)
    ...     def __call__(self, examples):
    ...         return self.slope * examples
    >>> Line().slope, Line(slope=2).slope
    (1.0, 2.0)
    """
    return pydantic.Field(default, description=about, **limits)


def reject_value(message: str, value: object, path: KeyPath = ()) -> NoReturn:
    """Raise a `pydantic.ValidationError` for `value`, from inside a validator.

    Parameters
    ----------
    message : str
        The error message.
    value : object
        The invalid value.
    path : tuple of str or int
        The location of `value`, relative to the object that is being validated.

    Examples
    --------
    >>> from simlab.toolkit import reject_value
    >>> try:
    ...     reject_value("-1 is negative.", -1, ("rate",))
    ... except ValueError as error:
    ...     print(error.errors()[0]["loc"], error.errors()[0]["msg"])
    ('rate',) -1 is negative.
    """
    error = PydanticCustomError("refused", "{message}", {"message": message})
    raise pydantic.ValidationError.from_exception_data(
        "keys", [InitErrorDetails(type=error, loc=path, input=value)]
    )


class StrictModel(pydantic.BaseModel):
    """A model of a scenario mapping that rejects unknown keys, NaN and infinity."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=True,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        defer_build=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            fields = {field.alias or name: field for name, field in cls.model_fields.items()}
            data = dict(data)
            for name, value in data.items():
                if name not in fields:
                    # In braces, YAML reads `std: 0,5` as `std: 0` and a key `5`.
                    is_decimal_comma = str(name).isdecimal() and value is None
                    hint = suggest_name(str(name), fields)
                    hint = "Write decimals with a point." if is_decimal_comma else hint
                    reject_value(f"unknown key {name!r}. {hint}", value, (name,))
                value = data[name] = merge_default_items(value, fields[name].default)
                types = _collect_types(fields[name].annotation)
                if types & {int, float} and not types & {bool, Any, object}:
                    _reject_booleans(value, (name,))
                origin = get_origin(_expand_alias(fields[name].annotation))
                if merge_type := getattr(origin, "merge_default_type", None):
                    data[name] = merge_type(value, fields[name].default)
        return data


def merge_default_items(value: Any, default: Any) -> Any:
    """Merge an index mapping `value`, such as `{"1": 2}` from `--set`, into `default`."""
    if not (isinstance(value, Mapping) and value and isinstance(default, list | tuple)):
        return value
    items = {str(index): item for index, item in enumerate(default)}
    return list({**items, **value}.values()) if value.keys() <= items.keys() else value


def _expand_alias(hint: Any) -> Any:
    return _expand_alias(hint.__value__) if isinstance(hint, TypeAliasType) else hint


def _collect_types(hint: Any, enclosing_aliases: tuple[Any, ...] = ()) -> set[Any]:
    if isinstance(hint, TypeAliasType) and hint not in enclosing_aliases:
        return _collect_types(hint.__value__, (*enclosing_aliases, hint))
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return set(map(type, arguments))
    if origin is Annotated:
        return _collect_types(arguments[0], enclosing_aliases)
    if origin:
        return set().union(*(_collect_types(item, enclosing_aliases) for item in arguments))
    return {hint if callable(hint) or isinstance(hint, ForwardRef) else None}


def _reject_booleans(value: Any, path: KeyPath) -> None:
    """Reject a Boolean in `value`, which pydantic would convert to 0 or 1."""
    if isinstance(value, bool | np.bool_):
        reject_value(f"{str(value).lower()} is not a number. Write a number.", value, path)
    for index, item in enumerate(value if isinstance(value, list | tuple) else ()):
        _reject_booleans(item, (*path, index))


def _validate_interval(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1]:
        reject_value(f"{list(pair)} is not an interval. Write [low, high] with low < high.", pair)
    return pair


Interval = Annotated[tuple[float, float], pydantic.AfterValidator(_validate_interval)]
Bounds = Interval | Annotated[list[Interval], pydantic.Field(min_length=1)]
"""One interval for all coordinates, or one interval per coordinate."""

_NON_PARAMETERS = {"game", "rng", "restarts", "clipped_predictions", "no_bound_reason"}


def get_public_annotations(owner: type) -> dict[str, Any]:
    """Evaluate the annotations of the public attributes that `owner` itself declares.

    A name that is undefined at run time, as under `TYPE_CHECKING`, becomes a `ForwardRef`.
    """
    hints = get_type_hints(owner, include_extras=True, format=Format.FORWARDREF)
    names = inspect.get_annotations(owner, format=Format.FORWARDREF)
    return {name: hints[name] for name in names if not name.startswith("_")}


_model_cache: dict[type, tuple[type[StrictModel], dict[str, Any]]] = {}
"""The model of each plugin, and the class attributes that supplied the model's defaults."""


def get_parameter_model(plugin: type) -> type[StrictModel]:
    """Return the pydantic model of the parameters of `plugin`: its public annotated attributes."""
    model, defaults = _model_cache.get(plugin, (None, {}))
    if model is None or any(getattr(plugin, n, ...) is not value for n, value in defaults.items()):
        model = _create_parameter_model(plugin)
        defaults = {name: getattr(plugin, name, ...) for name in model.model_fields}
        _model_cache[plugin] = model, defaults
    return model


def _create_parameter_model(plugin: type) -> type[StrictModel]:
    hints = get_type_hints(plugin, include_extras=True, format=Format.FORWARDREF)
    fields: dict[str, Any] = {
        name: (hint, _get_default(plugin, name))
        for name, hint in hints.items()
        if not (name.startswith("_") or name in _NON_PARAMETERS)
        and ClassVar not in (hint, get_origin(hint))
    }
    base = get_plugin_base(plugin)
    has_initializer = any(
        getattr(plugin, m, 0) != getattr(base, m, 0) for m in ("__init__", "start")
    )
    for name, (hint, default) in list(fields.items()):
        if hasattr(base, name) and (name == "kind" or inspect.isfunction(getattr(base, name))):
            raise InputError(
                f"{plugin.__name__} cannot have a parameter `{name}`, since simlab reserves that "
                f"name. Rename `{name}`."
            )
        may_be_state = (
            default is ... and name not in get_init_parameters(plugin) and has_initializer
        )
        undefined = [t.__forward_arg__ for t in _collect_types(hint) if isinstance(t, ForwardRef)]
        if undefined and may_be_state:
            del fields[name]
        elif undefined:
            raise InputError(
                f"{plugin.__name__} has an undefined type in `{name}: {min(undefined)}`. "
                "Parameter types are needed at run time: import the type outside `TYPE_CHECKING`. "
                f"If `{name}` is not a parameter, rename the attribute to `_{name}`."
            )
        elif may_be_state:
            # `total: float` may be state that start() sets, or a parameter that start() reads.
            fields[name] = hint, pydantic.Field(None, validate_default=False)
            try:
                model = pydantic.create_model(name, __base__=StrictModel, **{name: fields[name]})
                model.model_rebuild()
            except Exception:  # A scenario cannot supply a value of this type.
                del fields[name]
    return pydantic.create_model(plugin.__name__, __base__=StrictModel, **fields)


def validate_parameters(plugin: type, values: Any, directory: Path | None = None) -> dict[str, Any]:
    """Validate `values` and add the defaults, except for annotations that may be state."""
    context = {"folder": directory or Path.cwd()}
    model = get_parameter_model(plugin).model_validate(values, context=context)
    names = model.model_fields_set | get_declared_parameters(plugin)
    return {name: value for name, value in model if name in names}


def get_declared_parameters(plugin: type) -> set[str]:
    """Return the parameter names of `plugin`, except bare annotations that `start` may set."""
    fields = get_parameter_model(plugin).model_fields
    return {name for name, field in fields.items() if field.validate_default is not False}


def _get_default(plugin: type, name: str) -> Any:
    field = getattr(plugin, "__dataclass_fields__", {}).get(name)
    if field and field.default_factory is not dataclasses.MISSING:
        return pydantic.Field(default_factory=field.default_factory)
    default = getattr(plugin, name, get_init_parameters(plugin).get(name, ...))
    if inspect.ismemberdescriptor(default):  # a slot
        default = get_init_parameters(plugin).get(name, ...)
    return ... if default is inspect.Parameter.empty else default
