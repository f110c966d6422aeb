"""Plugins given as instances: their constructor arguments and their later state."""

import io
import pickle
from functools import partial
from typing import Any

from simlab.core.errors import InputError
from simlab.loading.pickling import ScriptPickler
from simlab.plugins.component import Component
from simlab.plugins.constructors import (
    get_class_attributes,
    get_init_parameters,
    select_mutable_values,
)
from simlab.plugins.parameters import get_declared_parameters, get_parameter_model

STATE_KEY = "_state"
"""The key under which an `InstanceState` is stored among the parameters of a `Spec`."""


class InstanceState:
    """A snapshot of an instance's attributes, which can be restored into any number of copies."""

    def __init__(
        self, instance: Component, attributes: dict[str, Any], changed_names: list[str]
    ) -> None:
        self._pickled_attributes = _pickle_attributes(instance, attributes)
        self._changed_names = changed_names

    def list_values(self) -> list[Any]:
        """Return copies of the attributes' values, with None for the instance itself."""
        return list(self._load_attributes(None).values())

    def restore(self, instance: Component) -> None:
        for name, value in self._load_attributes(instance).items():
            object.__setattr__(instance, name, value)
        vars(instance)["start"] = partial(self._start_instance, instance)

    def _start_instance(self, instance: Component) -> None:
        """Call `start` on `instance`, then restore the attributes that `start` overwrote."""
        del vars(instance)["start"]
        before = {name: _pickle_attribute(instance, name) for name in self._changed_names}
        instance.start()
        overwritten = [n for n in before if before[n] != _pickle_attribute(instance, n)]
        saved = self._load_attributes(instance) if overwritten else {}
        for name in overwritten:
            if name not in saved:  # start() may have reset the value or derived a new one from it.
                raise InputError(
                    f"the parameter `{name}` was changed after the instance was built, and start() "
                    f"changes it again. Pass `{name}` as an argument or, if `{name}` is learned "
                    "state, annotate the attribute with no default."
                )
            object.__setattr__(instance, name, saved[name])

    def _load_attributes(self, instance: Component | None) -> Any:
        unpickler = _InstanceUnpickler(io.BytesIO(self._pickled_attributes))
        unpickler.owner = instance
        return unpickler.load()

    def __repr__(self) -> str:
        return "<changed after it was built>"


def extract_parameters(instance: Component) -> dict[str, Any]:
    """Return the parameters that build a copy of `instance` in its current state."""
    plugin = type(instance)
    if getattr(instance, "game", None) is not None:
        raise InputError(
            f"this {plugin.__name__} was used in a game, and start() would reset its learned "
            "state. Pass a new instance, or continue with simlab.learner(game)."
        )
    args, kwargs = instance._arguments
    parameters = dict(zip(get_init_parameters(plugin), args, strict=False)) | kwargs
    reference = plugin(*args, **kwargs)
    fields = get_parameter_model(plugin).model_fields
    # A value that a custom `__init__` transformed cannot be an argument: it would be applied twice.
    declared = get_declared_parameters(plugin) if plugin.__init__ is Component.__init__ else ()
    # A class attribute may have been trained too, which a worker's import would not reproduce.
    attributes = get_class_attributes(plugin)
    state = select_mutable_values({n: v for n, v in attributes.items() if n not in fields})
    has_class_state, changed_names = bool(state), []
    initial = _get_attributes(reference)
    for name, value in _get_attributes(instance).items():
        if name in ("_arguments", "_configured", "rng") or isinstance(value, io.IOBase):
            continue
        is_changed = name not in initial or (
            value is not initial[name]
            and _pickle_attribute(instance, name) != _pickle_attribute(reference, name)
        )
        if is_changed and name in declared:
            parameters[name] = value
            changed_names += [name] * (plugin.start is not Component.start)
        elif is_changed or name not in fields:  # even if unchanged, since others may alias it
            state[name] = value
            changed_names += [name] * is_changed
    if changed_names or has_class_state:
        parameters[STATE_KEY] = InstanceState(instance, state, changed_names)
    return parameters


def _get_attributes(instance: Component) -> dict[str, Any]:
    if "_native" in vars(instance):
        return instance.__getstate__()  # type: ignore[return-value]
    state = object.__getstate__(instance)
    return vars(instance) | (state[1] if isinstance(state, tuple) else {})  # with its __slots__


def _pickle_attribute(owner: Component, name: str) -> bytes:
    return _pickle_attributes(owner, {name: getattr(owner, name, None)})


class _InstancePickler(ScriptPickler):
    owner: Component

    def persistent_id(self, value: object) -> str | None:
        """Return an ID if `value` is `owner`, so that references to `owner` resolve to the copy."""
        return "self" if value is self.owner else None


class _InstanceUnpickler(pickle.Unpickler):
    owner: Component | None

    def persistent_load(self, name: object) -> Component | None:
        return self.owner


def _pickle_attributes(owner: Component, attributes: dict[str, Any]) -> bytes:
    pickler = _InstancePickler(buffer := io.BytesIO())
    pickler.owner = owner
    try:
        pickler.dump(attributes)
    except Exception as error:
        raise InputError(
            f"`{'`, `'.join(attributes)}` of this {type(owner).__name__} cannot be copied for each "
            f"game: {error}. Create the value in start(), or pass the class instead of an instance."
        ) from None
    return buffer.getvalue()
