"""Inspection of overrides: a property proved for a parent class may be false for a subclass."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeGuard, cast

_MEMBERSHIP_METHODS = ("best", "best_at", "fit", "fit_prefixes", "values")
_METADATA_METHODS = ("greatest_variation", "greatest_change", "net", "space")


def get_definition_depth(plugin: type, method: str) -> int:
    """Return the index in `plugin.__mro__` of the first class that defines `method`."""
    return next(depth for depth, base in enumerate(plugin.__mro__) if method in vars(base))


def get_inheritors(plugin: type, attribute: str) -> tuple[type, ...]:
    """Return the classes that precede the definition of `attribute` in `plugin.__mro__`."""
    return plugin.__mro__[: get_definition_depth(plugin, attribute)]


def get_method_depth(plugin: type) -> int:
    """Return the index in `plugin.__mro__` of the first class that defines any method."""
    defines_method = (any(map(callable, vars(base).values())) for base in plugin.__mro__)
    return next(depth for depth, has_method in enumerate(defines_method) if has_method)


def overrides_method(plugin: type, method: str) -> bool:
    """Return True if `plugin` overrides `method` of its simlab base class, such as `Learner`.

    Parameters
    ----------
    plugin : type
        The plugin class.
    method : str
        The name of a method of the base class.

    Returns
    -------
    bool
        Whether the class or an intermediate parent redefines the method.

    Examples
    --------
    >>> from simlab.toolkit import overrides_method
    >>> overrides_method(simlab.ForecastLearner, "needs_forecast")
    True
    >>> overrides_method(simlab.ForecastLearner, "update")
    False
    """
    return getattr(plugin, method) is not getattr(get_plugin_base(plugin), method)


@lru_cache
def get_plugin_base(plugin: type) -> type:
    """Return the nearest built-in base class of `plugin` that defines `kind`."""
    bases = (base for base in plugin.__mro__ if "kind" in vars(base) and is_built_in(base))
    return next(bases, object)


def is_built_in(plugin: Callable[..., object]) -> bool:
    """Return True if simlab defines `plugin`. A learner's predictions must not depend on this.

    Tests verify the inherited metadata of a built-in function class that overrides `best`, which is
    impossible for a user's subclass. Error messages use this check to locate the user's line, and
    runs use it to determine which code simlab's version identifies.
    """
    return plugin.__module__.partition(".")[0] == "simlab"


def covers_delays(learner: Any) -> bool:
    """Return True if the bound of `learner` holds with delayed labels.

    Parameters
    ----------
    learner : Learner
        The learner.

    Returns
    -------
    bool
        Its `bound_covers_delays`, or False if it inherits that from a built-in class whose `bound`
        it overrides.

    Examples
    --------
    >>> from simlab.toolkit import covers_delays
    >>> covers_delays(simlab.Spec.parse(simlab.Learner, "hedge").build())
    True
    """
    plugin = type(learner)
    depth = get_definition_depth(plugin, "bound_covers_delays")
    is_overridden = get_definition_depth(plugin, "bound") < depth
    is_outdated = is_overridden and is_built_in(plugin.__mro__[depth])
    return bool(learner.bound_covers_delays) and not is_outdated


def has_members_of[FamilyT](
    function_class: object, family: Callable[..., FamilyT]
) -> TypeGuard[FamilyT]:
    """Return True if `function_class` is an instance of `family` and has that family's members.

    Parameters
    ----------
    function_class : FunctionClass
        The instance to test.
    family : type
        A built-in function class.

    Returns
    -------
    bool
        False also if a user's subclass redefines the members, as by overriding `best`.

    Examples
    --------
    >>> from simlab.classes.monotone import Monotone
    >>> from simlab.toolkit import has_members_of
    >>> thresholds = simlab.Spec.parse(simlab.FunctionClass, "thresholds").build()
    >>> has_members_of(Monotone(), Monotone), has_members_of(thresholds, Monotone)
    (True, False)
    """
    is_instance = isinstance(function_class, cast(type, family))
    return is_instance and _find_redefinition_depth(type(function_class)) is None


def has_stale_metadata(function_class: object, methods: Iterable[str] = _METADATA_METHODS) -> bool:
    """Return True if `function_class` redefines its members but inherits one of `methods`."""
    plugin = type(function_class)
    if (redefinition_depth := _find_redefinition_depth(plugin)) is None:
        return False
    base = get_definition_depth(plugin, "kind")  # FunctionClass, whose defaults return None
    for name in (name for name in methods if hasattr(plugin, name)):
        depth = get_definition_depth(plugin, name)
        if name == "net" and hasattr(plugin, "values"):  # a finite class's net is its values
            depth = min(depth, get_definition_depth(plugin, "values"))
        if redefinition_depth < depth != base and is_built_in(plugin.__mro__[depth]):
            return True
    return False


def _find_redefinition_depth(plugin: type) -> int | None:
    """Return the index in `plugin.__mro__` of the first user membership override, or None."""
    for depth, base in enumerate(plugin.__mro__):
        defines_members = any(callable(vars(base).get(name)) for name in _MEMBERSHIP_METHODS)
        if defines_members and not is_built_in(base):
            return depth
    return None
