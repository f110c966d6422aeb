"""The specification of a component: its class and its validated parameters."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import is_dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Final, get_args

import pydantic
from pydantic_core import CoreSchema, core_schema

from simlab.core.errors import InputError, KeyPath
from simlab.core.seeds import Seed
from simlab.loading import references, registry
from simlab.loading.instances import STATE_KEY, InstanceState, extract_parameters
from simlab.plugins.component import Component
from simlab.plugins.constructors import (
    get_class_attributes,
    get_init_parameters,
    select_mutable_values,
)
from simlab.plugins.game import Game
from simlab.plugins.parameters import get_parameter_model, reject_value, validate_parameters


class Spec[PluginT: Component]:
    """A plugin class with validated parameters, from which instances are built.

    Annotate a parameter as `Spec[Learner]` to make it accept a learner.

    Parameters
    ----------
    plugin : type
        The plugin class.
    reference : str or type
        A registered name, `/absolute/file.py:Class`, `module:Class`, or the class itself.
    keys : dict
        The validated parameters.

    Examples
    --------
    >>> spec = simlab.Spec.parse(simlab.Loss, {"type": "pinball", "quantile": 0.9})
    >>> spec.name, spec.build().quantile
    ('pinball', 0.9)
    """

    def __init__(self, plugin: type[PluginT], reference: str | type, keys: dict[str, Any]) -> None:
        self.plugin: Final = plugin  # Read-only, so that Spec is covariant in PluginT.
        self.reference = reference
        self.keys = keys

    @classmethod
    def parse(cls, base: type[Any], value: Any, directory: Path | None = None) -> Spec[Any]:
        """Validate a component as a scenario specifies it.

        Parameters
        ----------
        base : type
            The required base class, such as `Learner`.
        value : object
            A name, a mapping with `type`, a class, an instance or a `Spec`.
        directory : Path, optional
            The base of relative paths. Default: the working directory.

        Returns
        -------
        Spec
            The validated spec.
        """
        if isinstance(value, Spec):
            value = value.to_data()
        elif isinstance(value, Component):
            try:
                value = {"type": type(value), **extract_parameters(value)}
            except InputError as error:
                reject_value(error.message, value)
        data = dict(value) if isinstance(value, Mapping) else {"type": value}
        if "type" not in data:
            matches = _format_matching_plugins(base.kind, data)
            hint = f" These plugins accept the given keys: {matches}." if matches else ""
            problem = f"`type` is missing. Name the {base.kind}, as in {{type: NAME}}."
            reject_value(problem + hint, value)
        directory = directory or Path.cwd()
        try:
            plugin, reference = _resolve_plugin(base, data.pop("type"), directory)
            get_parameter_model(plugin)
        except InputError as error:
            reject_value(error.message, value, ("type",) if isinstance(value, Mapping) else ())
        has_state = isinstance(data.get(STATE_KEY), InstanceState)
        state = {STATE_KEY: data.pop(STATE_KEY)} if has_state else {}
        _reject_unknown_parameters(cls(plugin, reference, data))
        parameters = validate_parameters(plugin, data, directory)
        parameters = {name: _resolve_paths(item, directory) for name, item in parameters.items()}
        return cls(plugin, reference, parameters | state)

    @staticmethod
    def merge_default_type(value: Any, default: Any) -> Any:
        """Merge a mapping without `type`, as from `--set base.rate=1`, into a default component.

        Parameters
        ----------
        value : object
            The value that the scenario gives for a parameter.
        default : object
            The parameter's default: a name or a mapping.

        Returns
        -------
        object
            The merged mapping, or `value` if there is nothing to merge.
        """
        if not isinstance(value, Mapping) or "type" in value:
            return value
        if isinstance(default, str):
            return {"type": default, **value}
        return {**default, **value} if isinstance(default, Mapping) else value

    @property
    def name(self) -> str:
        """The registered name, or else the class name."""
        return str(self.reference) if self.is_registered else self.plugin.__name__

    @property
    def is_registered(self) -> bool:
        """Whether `reference` is a registered name."""
        return isinstance(self.reference, str) and ":" not in self.reference

    def build(self, game: Game | None = None, seed: Seed | None = None) -> PluginT:
        """Build a new instance that shares no mutable state with any other.

        Parameters
        ----------
        game : Game, optional
            The instance's `game`.
        seed : Seed, optional
            The seed of the instance's `rng`.

        Returns
        -------
        Component
            The instance, not yet started.
        """
        instance = self.plugin.__new__(self.plugin)
        state = vars(instance)
        state.update(self.keys, _configured=self._configured, game=game, _seed=seed or Seed())
        if self._mutable_values:
            state.update(deepcopy(self._mutable_values))
        arguments = deepcopy(self._default_arguments) if self._default_arguments else {}
        names = get_init_parameters(self.plugin)
        arguments |= {name: state[name] for name in names if name in self.keys}
        try:
            instance.__init__(**arguments)  # type: ignore[misc]
        except AttributeError as error:
            if game is None and error.obj is None and hasattr(Game, error.name or ""):
                raise InputError(
                    "self.game is unset in __init__. Read self.game in start()."
                ) from None
            raise
        if STATE_KEY in state:
            state.pop(STATE_KEY).restore(instance)
        return instance

    def sharing(self, **parameters: Any) -> Spec[PluginT]:
        """Copy the spec with some parameters replaced, fast enough for every trial of a search.

        Parameters
        ----------
        **parameters
            The new values, which are neither validated nor copied.

        Returns
        -------
        Spec
            The new spec.
        """
        spec = Spec(self.plugin, self.reference, self.keys | parameters)
        spec._mutable_values = {
            k: v for k, v in self._mutable_values.items() if k not in parameters
        }
        spec._configured = self._configured | parameters
        spec._default_arguments = self._default_arguments
        return spec

    @cached_property
    def _configured(self) -> dict[str, Any]:
        return {name: value for name, value in self.keys.items() if name != STATE_KEY}

    @cached_property
    def _mutable_values(self) -> dict[str, Any]:
        """The parameters and class attributes that a game could modify in place."""
        return select_mutable_values(get_class_attributes(self.plugin) | self._configured)

    @cached_property
    def _default_arguments(self) -> dict[str, Any]:
        defaults = {} if is_dataclass(self.plugin) else get_init_parameters(self.plugin)
        return select_mutable_values(defaults)

    def walk(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Spec[Any]]]:
        """Iterate over this spec and all specs nested in its parameters.

        Parameters
        ----------
        path : tuple of str or int
            The key path of this spec, which prefixes every result.

        Yields
        ------
        tuple
            The key path and the spec.
        """
        yield path, self
        yield from _iterate_specs(self.keys, path)

    def to_data(self) -> dict[str, Any]:
        """Convert the spec to its form in a scenario.

        Returns
        -------
        dict
            `type` and all parameters, including the defaults.
        """
        fields = get_parameter_model(self.plugin).model_fields
        aliases = {name: field.alias for name, field in fields.items()}
        data = {aliases.get(key) or key: to_plain_data(value) for key, value in self.keys.items()}
        return {"type": self.reference, **data}

    def __deepcopy__(self, memo: object) -> Spec[PluginT]:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the spec without its cached properties."""
        return Spec, (self.plugin, self.reference, self.keys)

    def __repr__(self) -> str:
        return f"Spec({self.to_data()})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        (base,) = get_args(source)

        def validate_spec(value: Any, info: core_schema.ValidationInfo) -> Spec[Any]:
            return cls.parse(base, value, (info.context or {}).get("folder"))

        return core_schema.with_info_plain_validator_function(
            validate_spec,
            serialization=core_schema.plain_serializer_function_ser_schema(cls.to_data),
            metadata={"kind": base.kind},
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: Any) -> dict[str, Any]:
        return {"x-kind": schema["metadata"]["kind"]}


def to_plain_data(value: Any) -> Any:
    """Return `value` with all nested specs and pydantic models converted to dictionaries."""
    if isinstance(value, Spec):
        return value.to_data()
    if isinstance(value, pydantic.BaseModel):
        fields = type(value).model_fields
        return {fields[key].alias or key: to_plain_data(item) for key, item in value}
    if isinstance(value, dict | frozendict):
        return _map_values(to_plain_data, value)
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(to_plain_data, value))
    return value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each leaf of the nested lists, tuples and dictionaries in `value`."""
    if isinstance(value, dict | frozendict):
        return _map_values(partial(map_leaves, function), value)
    if type(value) in (list, tuple):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)


def _map_values(function: Callable[[Any], Any], mapping: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Apply `function` to each value of `mapping`. A frozendict stays hashable."""
    result = {key: function(item) for key, item in mapping.items()}
    return frozendict(result) if isinstance(mapping, frozendict) else result


def _resolve_plugin(
    base: type[Component], value: object, directory: Path
) -> tuple[Any, str | type]:
    reference: str | type
    if isinstance(value, type):
        plugin, reference = value, value
    elif not isinstance(value, str):
        raise InputError(f"{value!r} is not a {base.kind} name. Use a name or file.py:Class.")
    elif ":" in value:
        plugin, reference = references.load_class(value, directory)
    else:
        plugin, reference = registry.find_component(base.kind, value), value
    if not issubclass(plugin, base):
        raise InputError(
            f"{getattr(value, '__name__', value)} is not a {base.__name__}. "
            f"Use a class that derives from simlab.{base.__name__}."
        )
    if inspect.isabstract(plugin):
        missing = ", ".join(sorted(plugin.__abstractmethods__))
        raise InputError(f"{plugin.__name__} must define {missing}.")
    return plugin, reference


def _reject_unknown_parameters(spec: Spec[Component]) -> None:
    """Reject an unknown parameter of `spec` that needs an annotation or a different `type`."""
    plugin, data = spec.plugin, spec.keys
    fields, defaults = get_parameter_model(plugin).model_fields, get_init_parameters(plugin)
    names = [field.alias or name for name, field in fields.items()]
    required = [name for name, value in defaults.items() if value is inspect.Parameter.empty]
    for name in (*data, *required):
        if name in names:
            continue
        if not spec.is_registered and name in get_class_attributes(plugin) | defaults:
            hint = f"Annotate the attribute in the class, as in `{name}: float = 0.5`."
        elif not names and (matches := _format_matching_plugins(plugin.kind, data)):
            hint = f"Set `type` to a plugin that accepts `{name}`: {matches}."
        else:
            continue
        reject_value(f"'{name}' is not a parameter of {spec.name}. {hint}", data.get(name), (name,))


def _format_matching_plugins(kind: str, data: dict[str, Any]) -> str:
    """Return the comma-separated names of the `kind` components that accept all keys of `data`."""
    plugins = registry.get_components(kind).items() if data else ()
    fields = {name: get_parameter_model(plugin).model_fields for name, plugin in plugins}
    return ", ".join(name for name in fields if data.keys() <= fields[name].keys())


def _resolve_paths(value: Any, directory: Path) -> Any:
    """Resolve each `Path` in `value` against `directory`, which holds the scenario file."""
    if isinstance(value, Path):
        return (directory / value.expanduser()).resolve()
    return [_resolve_paths(item, directory) for item in value] if type(value) is list else value


def _iterate_specs(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Spec[Any]]]:
    if isinstance(value, Spec):
        yield from value.walk(path)
    elif isinstance(value, dict | frozendict | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _iterate_specs(item, (*path, key))
