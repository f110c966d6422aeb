"""Snapshots of a learner that is plain Python or calls into Python, as copies of its attributes."""

import io
import pickle
from collections.abc import Callable
from itertools import combinations
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simlab.compiler.memory import SnapshotError, find_transient_names, round_float_bits
from simlab.forecasts.forecast import ExampleHistory, ForecastFeed, ForecastState
from simlab.forecasts.sequences import ExampleSequence
from simlab.forecasts.versions import ForecastStore
from simlab.loading.spec import Spec
from simlab.plugins.compiled_game import CompiledGame
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.game import Game
from simlab.plugins.learner import Learner

SHARED_TYPES = (
    *(type, FunctionType, ModuleType, Spec, FunctionClass),
    *(ForecastFeed, ForecastState, ExampleHistory, ForecastStore, ExampleSequence),
)
"""The types of objects that a learner only reads, so that its copies can share them."""
_IMMUTABLE_TYPES = {float, np.float64, int, np.int64, bool, np.bool_, str, type(None)}
_KEY_DIGITS = 10


def is_shared(value: Any) -> bool:
    """Return True if `value` is excluded from a learner's state."""
    return isinstance(value, (*SHARED_TYPES, Game, CompiledGame))


class CopySnapshots:
    """Saves copies of a learner's attributes in an object array, and restores a new learner.

    Attributes that are immutable or shared are stored as they are. The others are pickled.
    `replace_learner` is called with each restored learner.
    """

    def __init__(self, learner: Learner, replace_learner: Callable[[Learner], None]) -> None:
        if hasattr(learner, "__setstate__"):
            raise SnapshotError
        self.natives: list[Any] = []
        self.has_rng = False
        self._learner, self._replace_learner = learner, replace_learner
        self._shared: dict[int, Any] = {}
        self._is_first_save = True
        self._share_transient(learner)

    def allocate_states(self, count: int) -> NDArray[np.object_]:
        """Return storage for `count` snapshots."""
        return np.empty(count, object)

    def save(self, states: NDArray[np.object_], row: int) -> None:
        constants, variables = dict[str, Any](), dict[str, Any]()
        attributes: Any = self._learner.__getstate__()
        for name, value in attributes.items():
            is_constant = type(value) in _IMMUTABLE_TYPES or id(value) in self._shared
            (constants if is_constant else variables)[name] = value
        self._values: list[Any] = []
        self._array_indices: dict[int, int] = {}
        states[row] = constants, self._pickle(variables) if variables else b"", self._values
        if self._is_first_save:
            arrays = [self._values[index] for index in self._array_indices.values()]
            if any(np.may_share_memory(*pair) for pair in combinations(arrays, 2)):
                raise SnapshotError
        self._values[:] = map(_copy_array, self._values)
        self._is_first_save = False

    def restore(self, states: NDArray[np.object_], row: int) -> None:
        constants, data, values = states[row]
        learner = self._learner = object.__new__(type(self._learner))
        vars(learner).update(constants)
        if data:
            self._values = list(map(_copy_array, values))
            unpickler = pickle.Unpickler(io.BytesIO(data))
            unpickler.persistent_load = self._resolve_reference  # type: ignore[method-assign]
            vars(learner).update(unpickler.load())
        self._replace_learner(learner)

    def compute_key(self, states: NDArray[np.object_], row: int) -> int:
        """Return a hash of the snapshot `states[row]`, with its floats rounded."""
        constants, data, values = states[row]
        return hash((data, *constants, *map(_round_value, [*constants.values(), *values])))

    def _pickle(self, attributes: dict[str, Any]) -> bytes:
        pickler = pickle.Pickler(file := io.BytesIO(), 5)
        pickler.persistent_id = self._get_reference  # type: ignore[method-assign]
        try:
            pickler.dump(attributes)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise SnapshotError from error
        return file.getvalue()

    def _get_reference(self, value: Any) -> int | None:
        """Return a shared object's `id`, 0 for the learner, or -1 - an index in `_values`."""
        kind = type(value)
        if kind is float or kind is np.float64:
            self._values.append(value)
            return -len(self._values)
        if kind in _IMMUTABLE_TYPES:
            return None
        if value is self._learner:
            return 0
        if kind is FunctionType and value.__closure__ and "<locals>" in value.__qualname__:
            raise SnapshotError  # Its variables could be state.
        is_read_only = kind is np.ndarray and not value.flags.writeable
        is_definition = isinstance(value, type | FunctionType | ModuleType)
        if is_definition or (self._is_first_save and (is_read_only or is_shared(value))):
            self._shared[id(value)] = value
        if id(value) in self._shared:
            return id(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            if id(value) not in self._array_indices:
                self._array_indices[id(value)] = len(self._values)
                self._values.append(value)
            return -1 - self._array_indices[id(value)]
        self.has_rng |= kind is np.random.Generator
        if self._is_first_save:
            self._share_transient(value)
        return None

    def _resolve_reference(self, reference: int) -> Any:
        if reference < 0:
            return self._values[-1 - reference]
        return self._shared[reference] if reference else self._learner

    def _share_transient(self, owner: Any) -> None:
        for name in find_transient_names(owner.__class__):
            value = getattr(owner, name, None)
            self._shared[id(value)] = value


def _copy_array(value: Any) -> Any:
    """Copy the array `value` if its data can change, as that of a read-only view can."""
    if not isinstance(value, np.ndarray) or not (value.flags.writeable or value.base is not None):
        return value
    copy = value.copy("K")
    copy.flags.writeable = value.flags.writeable
    return copy


def _round_value(value: Any) -> Any:
    """Return text or bytes that identify `value`, with fewer hash collisions than numbers."""
    if isinstance(value, float):
        return f"{value:.{_KEY_DIGITS}e}"
    if isinstance(value, np.ndarray):
        bits = round_float_bits(value.ravel().view(np.int64)) if value.dtype == float else value
        return value.shape, bits.tobytes()
    return repr(value) if type(value) in _IMMUTABLE_TYPES else id(value)
