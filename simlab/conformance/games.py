"""The candidate game configurations for checking a plugin, simplest first."""

from collections.abc import Mapping
from functools import cache
from itertools import product

from simlab.conformance.players import ForecastRecorder, RecordedForecastAdversary
from simlab.conformance.subject import LEARNER_NAME, RawConfig, get_example_parameters
from simlab.loading.registry import get_components

_ABSOLUTE_CONFIG: RawConfig = {"loss": "absolute", "label_range": [0, 1]}
# This range contains [0, 1], so a plugin that assumes [0, 1] still gives valid values.
_SQUARED_CONFIG: RawConfig = {"loss": "squared", "label_range": [-3, 5]}
_PINBALL_CONFIG: RawConfig = {"loss": {"type": "pinball", "quantile": 0.8}, "label_range": [0, 1]}
_ZERO_ONE_CONFIG: RawConfig = {"loss": "zero_one", "label_range": [0, 1]}
_PREFERRED_CLASSES = ["bounded_variation", "lipschitz", "linear", "finite", "thresholds"]
_VECTOR_CLASSES = ["experts", "convex", "switching", "juntas"]  # trivial in one dimension
_FAULTY_PREDICTOR: RawConfig = {"type": "faulty", "error_rate": 0.05}
_BALL_METRIC: RawConfig = {"type": "epsilon_ball", "epsilon": 0.02}
_DIMENSIONS = (1, 3)


def list_candidate_games(kind: str) -> list[list[RawConfig]]:
    """Return groups of games for a plugin `kind`. Checks use each group's first valid game."""
    base = {
        "adversary": {"type": "stochastic", "target": "sine"},
        "noise": {"type": "gaussian", "std": 0.2},
        "predictor": _FAULTY_PREDICTOR,
        "learners": {LEARNER_NAME: "last_label"},
    }
    absolute, squared = base | _ABSOLUTE_CONFIG, base | _SQUARED_CONFIG
    if kind == "adversary":
        # An adversary may declare a label range, and need not commit examples as `faulty` requires.
        base |= {"predictor": "last_value", "noise": None}
        return [_list_variants([base, base | {"loss": "squared"}])]
    if kind == "predictor":
        absolute["learners"] = {LEARNER_NAME: ForecastRecorder}
        return [_list_variants([absolute, absolute | {"adversary": RecordedForecastAdversary}])]
    if kind == "function":
        return [_list_variants([squared, absolute])]
    if kind not in ("learner", "class"):
        # The loss of `constant` is finite, even under log loss.
        absolute["learners"] = squared["learners"] = {LEARNER_NAME: "constant"}
        return [_list_variants([absolute, squared], kind)]
    if kind == "learner":
        squared["predictor"] = _FAULTY_PREDICTOR | {"metric": _BALL_METRIC}
    # The second label range is for a plugin that accepts a loss only on that range.
    configs = [absolute, squared, base | _PINBALL_CONFIG]
    groups = [_list_variants([config, _switch_label_range(config)], kind) for config in configs]
    groups[0] += _list_variants([base | _ZERO_ONE_CONFIG], kind)  # if absolute loss is rejected
    return groups


def list_linear_games(kind: str) -> list[list[RawConfig]]:
    """Return groups of games under linear loss, for a plugin `kind`."""
    learner, groups = ForecastRecorder if kind == "predictor" else "constant", []
    for name, outputs in (("ball", 1), ("ball", 3), ("simplex", 3)):
        group = []
        for scale, dimension, constrained in product((2, 1), _DIMENSIONS, (True, False)):
            size = {"radius": scale} if name == "ball" else {}
            adversary = {"type": "vector_stochastic", "outputs": outputs, "dimension": dimension}
            game = {
                "loss": "linear",
                "label_range": [-(scale**2) if name == "ball" else 1 - scale, scale**2],
                "function_class": {"type": name, "constrained": constrained, **size},
                "adversary": adversary,
                "noise": {"type": "gaussian", "std": scale},
                "predictor": "last_value",
                "learners": {LEARNER_NAME: learner},
            }
            group.append(game)
        groups.append(group)
    return groups


def get_dimension(game: RawConfig) -> int:
    adversary = game["adversary"]
    return (adversary.get("dimension") if isinstance(adversary, Mapping) else None) or 1


def _switch_label_range(config: RawConfig) -> RawConfig:
    return config | {"label_range": [-1, 1] if config["label_range"] == [0, 1] else [0, 1]}


def _list_variants(configs: list[RawConfig], kind: str = "") -> list[RawConfig]:
    """Return each of `configs` with each function class, on scalars and then on vectors."""
    variants = []
    for config, dimension in product(configs, _DIMENSIONS):
        adversary = config["adversary"]
        if isinstance(adversary, Mapping):
            adversary = {**adversary, "dimension": dimension}
        # A class under test replaces "none", and a loss needs no class.
        classes = ["none"] if kind in ("class", "loss") else _list_classes(dimension > 1)
        variants += [config | {"adversary": adversary, "function_class": item} for item in classes]
    return variants


@cache
def _list_classes(on_vectors: bool) -> list[RawConfig]:
    classes = get_components("class")
    names = dict.fromkeys([*(_VECTOR_CLASSES if on_vectors else ()), *_PREFERRED_CLASSES, *classes])
    return [
        {"type": name, **get_example_parameters(classes[name])}
        for name in names
        if name in classes and name != "none" and (on_vectors or name not in _VECTOR_CLASSES)
    ]
