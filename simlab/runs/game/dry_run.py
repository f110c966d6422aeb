"""The dry run, which obtains all examples from an adversary that chooses them round by round.

The real game compares each example with the dry run's. So the dry run's predictions and forecasts
can be arbitrary: an adversary whose examples depend on them fails that comparison.
"""

import inspect
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from simlab.arrays import Examples, make_read_only
from simlab.core.errors import InputError
from simlab.forecasts.sequences import CyclicSequence
from simlab.forecasts.versions import LazyForecastStore
from simlab.kernel.engine import Engine
from simlab.kernel.forecasts import ForecastTracker
from simlab.kernel.stream import ExampleMismatchError, Stream
from simlab.loading.spec import Spec, map_leaves
from simlab.plugins.adversary import Adversary, is_committed
from simlab.plugins.learner import Learner
from simlab.scenario.assignments import as_yaml, to_relative_path
from simlab.scenario.setup import Setup, validate_setup

DRY_RUN_HINT = (
    "\n  This was the dry run that collects the examples. It predicts the middle of label_range."
)


def needs_dry_run(setup: Setup, learner: str) -> bool:
    """Return True if the game of `learner` needs examples that the adversary does not commit."""
    adversary = setup.scenario.adversary.plugin
    return not is_committed(adversary, "example") and setup.needs_examples(learner)


def play_dry_run(stream: Stream, forecasts: ForecastTracker | None) -> Examples:
    """Play all rounds of `stream` against the learner `constant`.

    Parameters
    ----------
    stream
        An open stream, whose adversary and noise have the seeds of the real game.
    forecasts
        The tracker of the scenario's Predictor, or None if that Predictor itself needs the
        examples. The adversary then reads a constant forecast.

    Returns
    -------
    Examples
        The example of each round, read-only.
    """
    game = stream.game
    if game.has_predictor and forecasts is None:
        center = np.array([np.mean(game.bounds, axis=0)]).astype(stream.examples.dtype)
        versions = stream.forecast_state.versions = LazyForecastStore(stream.history.array)
        versions.add(0, CyclicSequence(center, game.horizon - 1))
        stream.forecast_state.active_versions[0] = 0
    learner = Spec.parse(Learner, "constant").build(game)
    Engine(stream, forecasts, learner).run(game.horizon)
    return make_read_only(stream.examples)


def describe_mismatch(error: ExampleMismatchError, setup: Setup) -> str:
    """Return the message for `error`: the round, and replacement lines for the scenario."""
    adversary, predictor = setup.scenario.adversary, setup.scenario.predictor
    format_line = partial(_format_line, setup.directory)
    lines = [
        f"adversary {adversary.plugin.__name__} failed in round {error.t + 1} (t = {error.t}): its "
        f"example is {error.actual}, but was {error.expected} in a dry run with the same seed.",
        "The Predictor or the learner needs all examples beforehand, so they must not depend on "
        "the predictions or the forecasts.",
        "To give every learner and error rate the stream of one reference game, use:",
        format_line("adversary", _suggest_precomputed(setup)),
    ]
    if not adversary.plugin.follows_forecast:
        spoiler = {"type": "spoiler", "base": adversary.to_data()}
        if predictor and (error_rate := predictor.keys.get("error_rate")) is not None:
            spoiler["error_rate"] = error_rate
        last_value = {"type": "last_value", "metric": setup.metric.to_data()}
        lines += [
            "To stay fully adaptive, sweep adversary.error_rate, drop any transductive learner, "
            "and use:",
            format_line("adversary", spoiler),
            format_line("predictor", last_value),
        ]
    lines.append(
        "If the examples should be independent, draw them from a generator that choose_label does "
        "not use: self.rng.spawn(1)[0], created in start()."
    )
    return "\n  ".join(lines)


def _suggest_precomputed(setup: Setup) -> dict[str, Any]:
    """Return a `precomputed` adversary with a reference learner that supports `setup`."""
    base = setup.scenario.adversary
    data: dict[str, Any] = {"type": "precomputed", "base": base.to_data(), "reference_learner": ""}
    if setup.scenario.predictor and _mentions_forecast(base.plugin):
        data["reference_predictor"] = {"type": "last_value", "metric": setup.metric.to_data()}
    for name in ("dyadic_tree", "last_label", "constant"):
        data["reference_learner"] = name
        with suppress(InputError):
            validate_setup(setup.override_keys(adversary=Spec.parse(Adversary, data)))
            break
    return data


def _mentions_forecast(plugin: type) -> bool:
    """Return True if a method of `plugin` reads an attribute named `forecast`."""
    members = (inspect.unwrap(member) for _, member in inspect.getmembers(plugin, callable))
    return any("forecast" in f.__code__.co_names for f in members if inspect.isfunction(f))


def _format_line(directory: Path | None, name: str, data: dict[str, Any]) -> str:
    """Return `name: {…}` as one indented line of YAML, with paths relative to `directory`."""
    return f"  {name}: {as_yaml(map_leaves(partial(_to_scalar, directory), data))}"


def _to_scalar(directory: Path | None, value: Any) -> Any:
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    # os.path.relpath would remove the marker "/./", which names a plugin's import root.
    if directory and "/./" not in str(value):
        value = to_relative_path(directory, value)
    return to_jsonable_python(value, fallback=repr)
