"""Migrating the state that an earlier version stored.

To add a step, write a function and list it in `_STEPS` under the identifier of the class that it
updates. It is called on every loaded instance of that class, inner objects first, with attributes
under their current names. It must leave an up-to-date instance unchanged.
"""

from collections.abc import Callable
from typing import Any

from simlab.backtest.saving.auto_migration import migrate_auto, migrate_series_history
from simlab.backtest.saving.pickler import OWNER_SENTINEL, dump_stable_pickle
from simlab.backtest.saving.river_models import migrate_river_object
from simlab.backtest.saving.table import resolve_identifier
from simlab.loading.instances import InstanceState
from simlab.loading.spec import Spec
from simlab.plugins.component import Component
from simlab.plugins.parameters import StrictModel, get_parameter_model

type MigrationStep = tuple[str, Callable[[Any], None]]

_STEPS: list[MigrationStep] = [("series_history", migrate_series_history), ("auto", migrate_auto)]


def migrate_instances(instances: list[Any], steps: list[MigrationStep] = _STEPS) -> None:
    """Update loaded `instances`, which are listed outermost first, in place."""
    for instance in reversed(instances):
        if any(base.__module__.startswith("river.") for base in type(instance).__mro__):
            migrate_river_object(instance)
        elif isinstance(instance, Spec) and issubclass(instance.plugin, Component):
            _add_defaults(instance.keys, get_parameter_model(instance.plugin))
        elif isinstance(instance, StrictModel):
            _add_defaults(vars(instance), type(instance))
        elif isinstance(instance, Component):
            _add_defaults(vars(instance), get_parameter_model(type(instance)))
    for identifier, migrate in steps:
        cls = resolve_identifier(identifier)
        for instance in reversed(instances):
            if isinstance(instance, cls):
                migrate(instance)
    for state in reversed(instances):
        if isinstance(state, InstanceState):  # It was loaded with its attributes unpickled.
            attributes: Any = state._pickled_attributes
            dump_stable_pickle(attributes)  # raises `InputError` if an attribute is unresolved
            InstanceState.__init__(state, OWNER_SENTINEL, attributes, state._changed_names)


def _add_defaults(values: dict[str, Any], model: type[StrictModel]) -> None:
    """Add to `values` the defaults of the `model` parameters introduced by later versions."""
    for name, field in model.model_fields.items():
        is_declared = field.validate_default is not False  # False for state that `start` sets
        if name not in values and is_declared and not field.is_required():
            values[name] = field.get_default(call_default_factory=True)
