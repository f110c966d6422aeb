"""Comparing one call of a user's plugin, compiled and as Python, on two copies of its state.

The plugin itself is not modified. A chaotic algorithm cannot amplify rounding errors in a single
call from equal states, as it would in a comparison of two whole games.
"""

import io
import math
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from simlab.compiler.members import CheckLevel, get_members
from simlab.compiler.native import CompilationContext, get_native, is_jit_enabled
from simlab.core.draw import Draw
from simlab.kernel.snapshots import SHARED_TYPES
from simlab.plugins.overrides import is_built_in

_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = 1e-12  # for a result that cancels to 0
_PERTURBATION = 1e-13  # relative; several hundred rounding errors
_PERTURBATION_COUNT = 16
_SENSITIVITY_MARGIN = 10
_EXCEPTION_KEY = "the exception"

type _CallResults = dict[str, Any]


def is_user_compiled(plugin: type) -> bool:
    """Return True if `plugin` is a user's class that has or inherits `@compiled`."""
    return hasattr(plugin, "__check_level__") and not is_built_in(plugin)


class PluginSnapshot(pickle.Pickler):
    """A source of copies of `plugin`. It is valid until the plugin next changes.

    Read-only data is shared with the copies, and other arrays are not copied before `restore`.

    Attributes
    ----------
    byte_count : int
        The size of one copy.
    """

    def __init__(self, plugin: Any) -> None:
        self._shared_objects: list[Any] = []
        self._buffers: list[pickle.PickleBuffer] = []
        super().__init__(file := io.BytesIO(), 5, buffer_callback=self._buffers.append)
        self.dump(plugin)
        self.clear_memo()
        self._data = file.getvalue()
        self.byte_count = len(self._data) + sum(buffer.raw().nbytes for buffer in self._buffers)

    def persistent_id(self, value: Any) -> int | None:
        is_read_only = type(value) is np.ndarray and not value.flags.writeable
        if not (is_read_only or isinstance(value, SHARED_TYPES)):
            return None
        self._shared_objects.append(value)
        return len(self._shared_objects) - 1

    def restore(self, *, as_python: bool = False) -> Any:
        """Return a new copy. With `as_python`, the user's classes in it run as Python."""
        buffers = [bytearray(buffer.raw()) for buffer in self._buffers]
        unpickler = pickle.Unpickler(io.BytesIO(self._data), buffers=buffers)
        unpickler.persistent_load = self._shared_objects.__getitem__  # type: ignore[method-assign]
        plugin = unpickler.load()
        if as_python:
            with CompilationContext(user_classes=False):
                for value in unpickler.memo.copy().values():
                    if is_user_compiled(type(value)):
                        is_jit_enabled(value)  # The first result is cached on the object.
        return plugin


def compare_call(
    snapshot: PluginSnapshot, method: str, arguments: tuple[Any, ...]
) -> tuple[Any, str]:
    """Call `method` compiled and as Python, and compare the return values and the attributes.

    Returns
    -------
    plugin : object or None
        The copy after the compiled call, or None if a call raised.
    mismatch : str
        The first difference that rounding does not explain, or an empty string.
    """
    expected = _call_as_python(snapshot.restore(as_python=True), method, arguments)
    plugin = snapshot.restore()
    if expected[_EXCEPTION_KEY] and plugin.__check_level__ < CheckLevel.GUARDS:
        # Compiled code without guards could crash.
        return None, ""
    try:
        if not is_jit_enabled(plugin):
            return None, ""
        returned = get_native(plugin).bind_plugin_method(method)(*arguments)
    except Exception:  # A game that raises this error is replayed as Python.
        return None, ""
    actual = _collect_results(plugin, method, returned)
    tolerance = _ABSOLUTE_TOLERANCE * min(1.0, plugin.game.label_width)
    distances = {
        name: distance
        for name, value in expected.items()
        if (distance := _measure_distance(actual.get(name), value, tolerance))
    }
    # Rounding explains a difference if a last-digit change of the inputs has a similar effect.
    for seed in range(_PERTURBATION_COUNT):
        if not distances:
            break
        perturbed = _call_perturbed(snapshot, method, arguments, np.random.default_rng(seed))
        if perturbed[_EXCEPTION_KEY] and not expected[_EXCEPTION_KEY]:
            continue
        for name, distance in list(distances.items()):
            sensitivity = _measure_distance(perturbed.get(name), expected[name], tolerance)
            if distance <= _SENSITIVITY_MARGIN * sensitivity:
                del distances[name]
    for name in distances:
        with np.printoptions(threshold=10, precision=12):
            return plugin, f"{name} is {actual.get(name)} compiled and {expected[name]} in Python"
    return None if expected[_EXCEPTION_KEY] else plugin, ""


def _call_as_python(plugin: Any, method: str, arguments: tuple[Any, ...]) -> _CallResults:
    try:
        returned = getattr(plugin, method)(*arguments)
    except Exception as error:
        return {_EXCEPTION_KEY: type(error).__name__}
    return _collect_results(plugin, method, returned)


def _call_perturbed(
    snapshot: PluginSnapshot, method: str, arguments: tuple[Any, ...], rng: np.random.Generator
) -> _CallResults:
    def perturb_value(value: Any) -> Any:
        if not (isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f"):
            return value
        noise = rng.uniform(-_PERTURBATION, _PERTURBATION, np.shape(value))
        result = value * (1 + noise * (value != np.round(value)))  # Whole numbers are exact.
        return type(value)(result) if type(value) is float else result

    plugin = snapshot.restore(as_python=True)
    for _, owner, name, value in _iterate_attributes(plugin):
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = perturb_value(value)
        elif isinstance(value, float):
            setattr(owner, name, perturb_value(value))
    return _call_as_python(plugin, method, tuple(map(perturb_value, arguments)))


def _iterate_attributes(owner: Any, prefix: str = "self") -> Iterator[tuple[str, Any, str, Any]]:
    """Yield the path, owner, name and value of each attribute of `owner` used in compiled code."""
    for name in get_members(type(owner)).attributes:
        value = getattr(owner, name, None)
        if is_user_compiled(type(value)) and not hasattr(value, "__interface__"):  # a helper
            yield from _iterate_attributes(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", owner, name, value


def _collect_results(plugin: Any, method: str, returned: Any) -> _CallResults:
    results: _CallResults = {_EXCEPTION_KEY: None}
    if not plugin.__interface__.methods[method].endswith("None"):
        results["the return value"] = returned
        results["the mean of the Draw"] = returned.mean if isinstance(returned, Draw) else None
    for path, _, _, value in _iterate_attributes(plugin):
        if isinstance(value, np.random.Generator):
            results[f"the state of `{path}`"] = str(value.bit_generator.state["state"])
        elif _is_numeric(value) or value is None:
            results[f"`{path}`"] = value
    return results


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, int | float) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, int | float | complex)


def _measure_distance(actual: Any, expected: Any, absolute_tolerance: float) -> float:
    """Return the maximum out-of-tolerance difference of `actual` and `expected`.

    For non-float values, the result is 0 or infinity.
    """
    if actual is expected or np.array_equal(actual, expected):
        return 0.0
    actual, expected = np.asarray(actual), np.asarray(expected)
    kinds = {actual.dtype.kind, expected.dtype.kind}
    if actual.shape != expected.shape or kinds.isdisjoint("fc") or not kinds <= set("biufc"):
        return math.inf
    is_close = np.isclose(actual, expected, _RELATIVE_TOLERANCE, absolute_tolerance, equal_nan=True)
    distance = float(np.abs(actual[~is_close] - expected[~is_close]).max(initial=0.0))
    return math.inf if math.isnan(distance) else distance
