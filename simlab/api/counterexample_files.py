"""Saving of a search's game as a CSV table, a scenario that replays it, and a figure."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from simlab.arrays import Booleans, Examples, Floats
from simlab.core.errors import GameError, InputError
from simlab.core.exact import Midpoint
from simlab.kernel.engine import TraceEvent
from simlab.loading.instances import STATE_KEY
from simlab.loading.registry import get_registered_name
from simlab.loading.sources import get_source_file
from simlab.loading.spec import Spec, map_leaves, to_plain_data
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import is_built_in
from simlab.plugins.searching import ErrorInjectingPredictor, ForecastErrors
from simlab.runs.game import runner
from simlab.scenario.assignments import as_yaml, to_relative_path
from simlab.scenario.formulas import substitute_variables
from simlab.scenario.model import Record
from simlab.scenario.setup import Setup
from simlab.search.bound_search import BoundSearch, Counterexample
lazy from simlab.report.counterexample import GameHistory, save_game_figure

_COPIED_KEYS = (
    *("horizon", "seed", "loss", "label_range", "function_class", "predictor", "timing", "bound"),
)


type ForecastHistory = tuple[Floats, Booleans]
"""The forecast for each round, and a mask of the rounds in which it was a mistake."""


def save_game(
    stem: Path,
    search: BoundSearch,
    game: Counterexample,
    summary: str,
    *,
    figure: bool = True,
    is_rate: bool = False,
) -> dict[str, Any]:
    """Write `stem`.csv, .yaml and .png, replacing existing files, and return the scenario.

    If `is_rate`, the scenario omits the formula, which is a bound only up to a constant.
    """
    setup = search.build_setup(game.attack)
    replicate = game.replicates - 1 if game.failure or game.is_infinite else 0
    forecasts = _replay_forecasts(setup, search.learner, replicate)
    table, image = stem.with_suffix(".csv"), stem.with_suffix(".png")
    scenario = _build_scenario(setup, game, forecasts, table.parent.resolve() / table.name)
    if is_rate:
        scenario.pop("bound", None)
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        image.unlink(missing_ok=True)
        _write_stream(table, game, forecasts)
        _write_scenario(stem.with_suffix(".yaml"), scenario)
        if figure:
            history, note = (
                _replay_game(setup, replicate, game, forecasts),
                summary.partition("\n")[0],
            )
            if search.is_in_expectation and not game.failure:
                note += f" The figure shows replicate {replicate}."
            save_game_figure(image, history, note, "formula" if is_rate else "bound")
    except OSError as error:
        raise InputError(f"{summary}\nWriting the game to {stem.parent} failed: {error}.") from None
    return scenario


def _replay_forecasts(setup: Setup, learner: str, replicate: int) -> ForecastHistory | None:
    """Replay the game and return the forecasts, or None on failure or without a Predictor.

    Forecasts do not depend on the learner, which may fail, so `constant` replaces `learner`.
    """
    if not setup.scenario.predictor:
        return None
    learners = {learner: Spec.parse(Learner, "constant")}
    setup = setup.override_keys(learners=learners, record=Record(rounds=True), bound=None)
    with suppress(GameError):
        transcript = runner.run_game(setup, learner, replicate)
        return np.asarray(transcript.forecasts), np.asarray(transcript.mistakes)
    return None


def find_unimportable_plugins(setup: Setup) -> list[str]:
    """Return the names of the plugins in `setup` that have no source file or are instances."""
    return [
        spec.name
        for path, spec in setup.iter_components()
        if path[0] != "adversary" and (STATE_KEY in spec.keys or not get_source_file(spec.plugin))
    ]


def _get_column_names(name: str, rows: Examples) -> list[str]:
    count = rows.shape[1] if rows.ndim > 1 else 1
    return [f"{name}_{n + 1}" for n in range(count)] if count > 1 else [name]


def _build_scenario(
    setup: Setup, game: Counterexample, forecasts: ForecastHistory | None, table: Path
) -> dict[str, Any]:
    stream = {"file": table, "bounds": np.array(setup.bounds).T.tolist()}
    if game.examples.dtype == object:
        adversary = {"type": "exact_replay", **stream}
    else:
        label = _get_column_names("label", game.labels) if game.labels.ndim > 1 else "label"
        example = _get_column_names("example", game.examples)
        columns = {"example": example, "label": label, "decimal": "."}
        adversary = {"type": "replay", **stream, **columns}
    scenario, predictor = to_plain_data(setup.scenario), setup.scenario.predictor
    plugin: Any = predictor.plugin if predictor and "chosen" in predictor.keys else object
    if issubclass(plugin, ErrorInjectingPredictor):
        del scenario["predictor"]["chosen"]
        assert forecasts
        errors = ForecastErrors(np.flatnonzero(forecasts[1]), forecasts[0][forecasts[1]])
        scenario["predictor"] = plugin.encode_errors(scenario["predictor"], errors)
    # The file has neither the scenario's adversary nor its other learners.
    own_keys = tuple(f"learners.{name}." for name in setup.scenario.learners)
    removed = {
        name: value
        for name, value in setup.bound_parameters.items()
        if name.startswith(("adversary.", "learners.")) and not name.startswith(own_keys)
    }
    if removed:
        scenario["bound"] = substitute_variables(scenario["bound"], removed)
    return {
        "name": table.stem,
        **{key: scenario[key] for key in _COPIED_KEYS if scenario[key] is not None},
        "replicates": game.replicates,
        "adversary": adversary,
        "learners": scenario["learners"],
    }


def _write_stream(file: Path, game: Counterexample, forecasts: ForecastHistory | None) -> None:
    columns = _get_column_names("example", game.examples) + _get_column_names("label", game.labels)
    columns += [*_get_column_names("forecast", game.examples), "mistake"] if forecasts else []
    lines = [",".join(columns)]
    for t, example in enumerate(game.examples.tolist()):
        if game.examples.dtype == object:
            example = example.as_fraction() if type(example) is Midpoint else Fraction(example)
        fields = example if isinstance(example, list) else [example]
        fields += np.ravel(game.labels[t]).tolist()
        if forecasts:
            fields += [value if t else "" for value in np.ravel(forecasts[0][t]).tolist()]
            fields.append(int(forecasts[1][t]))
        lines.append(",".join(map(str, fields)))
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _write_scenario(file: Path, scenario: dict[str, Any]) -> None:
    def to_reference(value: Any) -> Any:
        """Convert `value`, a class or a path, to a reference for a scenario saved as `file`."""
        if isinstance(value, type) and is_built_in(value):
            return get_registered_name(value)
        if isinstance(value, type) and get_source_file(value):
            value = f"{get_source_file(value)}:{value.__name__}"
        return to_relative_path(file.parent.resolve(), value)

    entries = map_leaves(to_reference, scenario).items()
    text = "".join(f"{key}: {as_yaml(value)}\n" for key, value in entries)
    file.write_text(text, encoding="utf-8")


def _replay_game(
    setup: Setup, replicate: int, game: Counterexample, forecasts: ForecastHistory | None
) -> GameHistory:
    """Replay `game`. Predictions are NaN from the round in which the learner fails."""
    predictions = np.full_like(game.labels, np.nan)

    def record_prediction(event: TraceEvent) -> None:
        if event.kind == "prediction":
            predictions[event.t] = event.value

    with suppress(GameError):
        runner.run_game(setup, setup.resolve_learner_name(None), replicate, trace=record_prediction)
    values, mistakes = forecasts or (None, None)
    arrays = game.examples, game.labels, predictions, values, mistakes
    return GameHistory(setup, replicate, *arrays, game.bound)
