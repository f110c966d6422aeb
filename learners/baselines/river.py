"""Models from the River library, as learners."""

import inspect
import io
import pickle
import random
import re
import sys
from annotationlib import Format
from collections.abc import Mapping
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, MappingProxyType
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator
lazy from river import base
lazy from river.base.estimator import unwrap_estimator
lazy from river.compose import Pipeline

import simlab
from simlab.arrays import Example
from simlab.toolkit import suggest_name

_SEED_LIMIT = 2**31
_SEQUENCE_TYPES = (list, tuple)
_RandomGenerator = random.Random | np.random.RandomState
_CLASS_NAME_PATTERN = re.compile(r"([a-z_]+\.)+[A-Z]\w*")
_MODEL_PARAMETERS = ("model", "regressor")  # each takes one model, so a list means a pipeline


class _StatePickler(pickle.Pickler):
    """A pickler that omits functions and random generators, which differ between clones."""

    def persistent_id(self, obj: Any) -> str | None:
        return "" if isinstance(obj, FunctionType | type | _RandomGenerator) else None


def _is_trained(model: Any) -> bool:
    """Return True if the pickled state of `model` differs from that of an untrained clone.

    Return False if two clones also differ, because the comparison is then inconclusive.
    """

    def serialize_state(estimator: Any) -> bytes:
        buffer = io.BytesIO()
        _StatePickler(buffer).dump(deepcopy(estimator))
        return buffer.getvalue()

    try:
        state = serialize_state(model)
        return state != serialize_state(model.clone()) == serialize_state(model.clone())
    except pickle.PicklingError, TypeError:  # e.g. an open file; `_to_config` checks the submodels
        return False


def _get_parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function`, without evaluating River's type-only annotations."""
    return inspect.signature(function, annotation_format=Format.STRING).parameters


def _to_config(value: Any) -> Any:
    """Convert the River objects in `value` to scenario mappings of `type` and parameters."""
    if type(value) in _SEQUENCE_TYPES:
        return [_to_config(item) for item in value]
    if type(value) is set:
        return sorted(value, key=str)
    if type(value) in (dict, frozendict, MappingProxyType):
        return {name: _to_config(item) for name, item in value.items()}
    if "river.base" not in sys.modules or not isinstance(value, sys.modules["river.base"].Base):
        return value
    if _is_trained(value):
        raise ValueError(
            f"this {type(value).__name__} has been trained, but each game needs an untrained "
            "model. Pass model.clone(), or wrap the model in an instance of a custom learner."
        )
    package, _, module = type(value).__module__.partition(".")
    class_name = f"{module}.{type(value).__name__}"
    config: dict[str, Any] = {"type": class_name if package == "river" else type(value)}
    for name, parameter in _get_parameters(type(value).__init__).items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            args = getattr(value, name, ())
            config["args"] = list(args.values()) if isinstance(args, Mapping) else args
        elif parameter.kind is parameter.VAR_KEYWORD:
            config |= getattr(value, name, {})
        elif name != "self":
            config[name] = getattr(value, name)
    return _to_config(config)


class River(simlab.Learner):
    """Wraps any regressor or pipeline of the River library.

    This learner needs simlab's extra `river`. Each game builds a new, untrained model, and derives
    every `seed` in the model and its submodels from the game's seed. The feature is named `x`, or
    `x0`, `x1`, … for vectors. A prediction outside the label range is clipped and counted. If the
    model predicts None, the learner predicts the middle of the label range.

    Parameters
    ----------
    model : str, dict, list or river.base.Estimator, optional
        A class name within River; a mapping of `type` and parameters, which may nest, with `args`
        for positional arguments; a list, for a pipeline; or from Python, an untrained model.
        Default: preprocessing.StandardScaler, then linear_model.LinearRegression.

    Notes
    -----
    There is no regret bound. The cost of a round depends on `model`.

    References
    ----------
    Montiel et al. (2021), "River: machine learning for streaming data in Python", JMLR.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 1000,
    ...     "adversary": {"type": "stochastic", "target": "sine", "bounds": [0, 1e6]},
    ...     "learners": {"river": "river"},
    ... })
    >>> game.learner_loss < 250  # the middle loses about 318
    True
    """

    distributions: ClassVar[tuple[str, ...]] = ("river",)
    """The installed packages whose versions are part of a stored game's identity."""

    model: Annotated[Any, BeforeValidator(_to_config)] = None

    def check_game(self) -> None:
        if find_spec("river") is None:
            raise simlab.InputError(
                "River is not installed. Run: pip install --only-binary :all: river"
            )
        self.game.require_distances()
        self.game.loss.require_continuous()
        model = self._create_model()
        final_step = unwrap_estimator(model)
        if not isinstance(final_step, base.Regressor) or isinstance(
            final_step, base.MultiTargetRegressor
        ):
            raise simlab.InputError(
                f"{model} is not a regressor with a scalar output. "
                "End the `model` pipeline with a regressor, such as linear_model.LinearRegression.",
                ("model",),
            )

    def needs_label_range(self) -> bool:
        return False

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        self._model = self._create_model()
        self._feature_names = [f"x{coordinate}" for coordinate in range(self.game.dimension)]

    def predict(self, t: int, x: Example) -> float:
        prediction = self._model.predict_one(self._to_features(x))
        if prediction is None:
            return self.game.label_middle
        clipped = self.game.clip(prediction)
        self.clipped_predictions = (self.clipped_predictions or 0) + bool(clipped != prediction)
        return clipped

    def update(self, t: int, x: Example, y: float) -> None:
        self._model.learn_one(self._to_features(x), y)

    def _create_model(self) -> Any:
        # River's default learning rate, 0.01, diverges on more than about 100 scaled columns.
        optimizer = {"type": "optim.SGD", "lr": min(0.01, 0.25 / self.game.dimension)}
        linear = {"type": "linear_model.LinearRegression", "optimizer": optimizer}
        default = ["preprocessing.StandardScaler", linear]
        model = _build_model(default if self.model is None else self.model, self.rng)
        _seed_submodels(model, self.rng, set())
        return model

    def _to_features(self, x: Example) -> dict[str, float]:
        if self.game.dimension == 1:
            return {"x": x}
        return dict(zip(self._feature_names, x.tolist(), strict=True))


def _build_model(config: Any, rng: np.random.Generator) -> Any:
    if isinstance(config, list) and config:
        return _create_estimator(Pipeline, [_build_model(step, rng) for step in config], {})
    kwargs = dict(config) if isinstance(config, dict) else {"type": config}
    estimator = _resolve_river_class(kwargs.pop("type", config))
    accepted = _get_parameters(estimator)
    args = _build_argument(kwargs.pop("args", []), rng)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in kwargs.keys() - accepted.keys():
            hint = suggest_name(name, accepted)
            message = f"{estimator.__name__} has no parameter '{name}'. {hint}"
            raise simlab.InputError(message, ("model",))
    for name in sorted(kwargs):
        is_model = name in _MODEL_PARAMETERS and kwargs[name] is not None
        kwargs[name] = (_build_model if is_model else _build_argument)(kwargs[name], rng)
    if "seed" in accepted:
        kwargs["seed"] = int(rng.integers(_SEED_LIMIT))
    return _create_estimator(estimator, args, kwargs)


def _create_estimator(estimator: type, args: list[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return estimator(*args, **kwargs)
    except (TypeError, ValueError) as error:
        message = f"{estimator.__name__} rejected its arguments: {error}"
        raise simlab.InputError(message, ("model",)) from None


def _seed_submodels(obj: Any, rng: np.random.Generator, visited_ids: set[int]) -> None:
    """Seed every unseeded River object within `obj`, such as KNNRegressor's search engine."""
    if id(obj) in visited_ids:
        return
    visited_ids.add(id(obj))
    children = list(
        obj.values() if isinstance(obj, dict) else obj if type(obj) in _SEQUENCE_TYPES else ()
    )
    if type(obj).__module__.startswith("river.") and hasattr(obj, "__dict__"):
        children += vars(obj).values()
        if getattr(obj, "seed", 0) is None:
            obj.seed = int(rng.integers(_SEED_LIMIT))  # Clones of `obj` inherit this seed.
            for generator in children:
                if isinstance(generator, _RandomGenerator):
                    generator.seed(obj.seed)
    for item in children:
        _seed_submodels(item, rng, visited_ids)


def _build_argument(value: Any, rng: np.random.Generator) -> Any:
    if isinstance(value, list):
        return [_build_argument(item, rng) for item in value]
    is_class_name = isinstance(value, str) and _CLASS_NAME_PATTERN.fullmatch(value)
    is_model = is_class_name or (isinstance(value, dict) and "type" in value)
    return _build_model(value, rng) if is_model else value


def _resolve_river_class(config: Any) -> Any:
    """Return the class that `config` names.

    Only subclasses of `river.base.Base` resolve, so a scenario cannot call other code.
    """
    if isinstance(config, type) and issubclass(config, base.Base):
        return config
    *path, name = str(config).removeprefix("river.").split(".")
    classes = {}
    if path and all(segment.isidentifier() and not segment.startswith("__") for segment in path):
        try:
            members = vars(import_module(".".join(["river", *path])))
        except ImportError:
            members = {}
        classes = {
            member_name: member
            for member_name, member in members.items()
            if isinstance(member, type) and issubclass(member, base.Base)
        }
    if name not in classes:
        hint = suggest_name(name, classes) if classes else "Example: linear_model.LinearRegression."
        raise simlab.InputError(f"River has no estimator {config!r}. {hint}", ("model",))
    return classes[name]
