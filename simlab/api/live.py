"""Creation and loading of live learners, which have no horizon and accept delayed labels."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simlab.api.playing import PlayedGame
from simlab.backtest.live_learner import LiveLearner
from simlab.backtest.live_setup import LiveData, strip_learner_path
from simlab.plugins.adversary import StreamMetadata
from simlab.plugins.parameters import Bounds, StrictModel
from simlab.scenario.model import Scenario
from simlab.scenario.validation_errors import to_input_errors
lazy from simlab.backtest.saving.reading import read_learner


def learner(
    spec: Any,
    *,
    label_range: Any = None,
    bounds: Any = None,
    loss: Any = None,
    function_class: Any = None,
    experts: bool = False,
    seed: int | None = None,
) -> LiveLearner:
    """Create an online learner for live data, with `predict(x)` and `update(x, y)`.

    Parameters
    ----------
    spec : str, dict, class or PlayedGame
        A learner as written in a scenario, or a game from `simlab.play`, whose learner then
        continues from its final state.
    label_range : pair of float, optional
        The minimum and maximum label.
    bounds : pair of float or sequence of pairs, optional
        The range [low, high] of the examples, or a range for each coordinate. By default, the
        bounds expand to include the examples.
    loss, function_class : str or dict, optional
        As in a scenario.
    experts : bool
        True if the coordinates of an example are forecasts of its label.
    seed : int, optional
        The seed of the learner's random generator.

    Returns
    -------
    LiveLearner
        The learner, ready for its next example.

    Examples
    --------
    >>> live = simlab.learner("last_label", label_range=[0, 100])
    >>> live.predict(3.5)
    50.0
    >>> live.update(3.5, 80)
    >>> live.predict(4.5)
    80.0
    """
    settings = {"label_range": label_range, "loss": loss, "function_class": function_class}
    settings = {k: value for k, value in (settings | {"seed": seed}).items() if value is not None}
    bounds = _validate_model(_BoundsArgument, {"bounds": bounds}).bounds
    if not isinstance(spec, PlayedGame):
        scenario = _build_scenario("learner", spec, settings)
        label_range = scenario.label_range or scenario.function_class.plugin.default_label_range
        scenario = scenario.model_copy(update={"label_range": label_range})
        experts = experts or scenario.function_class.build().combines_columns()
        return LiveLearner(scenario, StreamMetadata(None, columns_are_forecasts=experts), bounds)
    setup, name, replicate = spec.origin
    inherited = {key: getattr(setup.scenario, key) for key in ("loss", "function_class", "seed")}
    # A label range inferred from a table does not limit future labels.
    inherited["label_range"] = (setup.scenario if setup.metadata.table else setup).label_range
    scenario = _build_scenario(name, setup.scenario.learners[name], inherited | settings)
    if experts:
        setup = replace(setup, metadata=setup.metadata._replace(columns_are_forecasts=True))
    return LiveLearner.from_game(setup, replicate, spec.examples, spec.labels, scenario, bounds)


def load_learner(path: str | PathLike[str]) -> LiveLearner:
    """Load a live learner from a file. Loading can run code, so load only files that you trust.

    Parameters
    ----------
    path : str or path-like
        A file from `LiveLearner.save`, or a live learner's pickle from simlab 0.2.0 or 0.3.0.

    Returns
    -------
    LiveLearner
        The learner, which continues where the saved one stopped.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another kind or of a newer format, or if it needs a
        class that cannot be imported.

    Examples
    --------
    >>> live = simlab.learner("last_label", label_range=[0, 100])
    >>> live.update(3.5, 80)
    >>> live.save("learner.simlab")
    >>> simlab.load_learner("learner.simlab").predict(4.5)
    80.0
    """
    return read_learner(Path(path).expanduser())


class _BoundsArgument(StrictModel):
    bounds: Bounds | None


def _build_scenario(name: str, spec: Any, settings: dict[str, Any]) -> Any:
    return _validate_model(Scenario, {**settings, "adversary": LiveData, "learners": {name: spec}})


def _validate_model(model: type[StrictModel], data: dict[str, Any]) -> Any:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise strip_learner_path(to_input_errors(error, data)[0]) from None
