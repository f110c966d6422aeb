"""Measurement of a scenario's function class, and writing of the measures to its results."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from simlab.analysis import game_values
from simlab.classes.no_class import require_class
from simlab.complexity.measurement import compute_figure_values, compute_measures
from simlab.complexity.measures import ComplexityMeasures
from simlab.complexity.random_labels import SamplingBudget
from simlab.complexity.study_values import StudyGameValues
from simlab.core.errors import InputError
from simlab.loading import user_modules
from simlab.loading.attribution import attribute_plugin_errors
from simlab.plugins.game import Game
from simlab.report import publish_report
from simlab.results import ResultTables, read_manifest, write_csv
from simlab.runs.output import directory
from simlab.runs.study_runner import lock_output_directory
from simlab.scenario.source import ScenarioLike
from simlab.scenario.study import Study, load_study
lazy from simlab.report.measures_figure import draw_measures

_CPU_BUDGET_SECONDS = 3.0  # after this CPU time, a costly measure uses fewer samples or norms
_MAX_SAMPLES = 2**20


class PlottableMeasures(ComplexityMeasures):
    """The result of `simlab.measure`: complexity measures as Polars frames, and their figure."""

    def plot(self) -> Figure:
        """Draw the figure that is saved as measures.png."""
        return draw_measures(self)


def measure(
    scenario: ScenarioLike,
    out: str | os.PathLike[str] | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    learner: str | None = None,
    samples: int | None = None,
) -> PlottableMeasures:
    """Measure a scenario's function class on its examples, and write the tables and figure.

    Parameters
    ----------
    scenario : str, path-like or dict
        A YAML file, the name of a bundled scenario, or a dictionary.
    out : str or path-like, optional
        The results directory. The default is results/NAME.
    set, sweep : mapping, optional
        Values to override, and lists of values to sweep, by dotted key.
    learner : str, optional
        The learner whose stream is measured if the adversary is adaptive. The default is the first.
    samples : int, optional
        The number of random sign vectors. By default, a CPU time budget determines it.

    Returns
    -------
    PlottableMeasures
        The measures as Polars frames. `plot()` draws them.

    Raises
    ------
    InputError
        If the input is invalid.
    GameError
        If a plugin fails.

    Examples
    --------
    >>> scenario = {"horizon": 8, "function_class": "thresholds", "adversary": "stochastic"}
    >>> measures = simlab.measure(scenario | {"learners": {"last": "last_label"}}, samples=16)
    >>> measures.scales["fat_low"].max()
    1
    """
    with user_modules.reimport_modules():  # A user module may have cached stale file contents.
        return measure_study(load_study(scenario, set, sweep), out, learner, samples)


def measure_study(
    study: Study, out: str | os.PathLike[str] | None, learner: str | None, samples: int | None
) -> PlottableMeasures:
    point, budget = next(study.iter_points()), SamplingBudget(samples, _CPU_BUDGET_SECONDS)
    learner = point.setup.resolve_learner_name(learner)
    if samples is not None and not (isinstance(samples, int) and 2 <= samples <= _MAX_SAMPLES):
        raise InputError(f"`samples` is {samples!r}. Pass an integer from 2 to {_MAX_SAMPLES:,}.")
    _require_measurable(point.setup.build_game())
    with lock_output_directory(study, out) as (results_dir, _):
        with attribute_plugin_errors():
            measures = PlottableMeasures(**vars(compute_measures(point.setup, learner, budget)))
            values = compute_figure_values(study, budget, measures)
        measures.sweep_point = point.values
        measures.directory = results_dir / game_values.MEASURES_DIRECTORY
        measures.notes[:0] = point.setup.metadata.notes
        _write_measures(measures, values, results_dir)
    return measures


def _require_measurable(game: Game) -> None:
    try:
        require_class(game.function_class)
    except InputError as error:
        raise InputError(f"measure {error.message}") from None
    if game.function_class.depends_on_round:
        raise InputError(
            "measure needs functions of the example alone, but the members of `function_class` "
            "depend on the round. Choose another class, as in `--set function_class=experts`."
        )
    if game.sleeping:
        raise InputError(
            "`measure` does not support sleeping experts. Exclude the rows that have them, with "
            "`--set adversary.experts=false`."
        )


def _write_measures(
    measures: PlottableMeasures, values: StudyGameValues | None, results_dir: Path
) -> None:
    measures_dir = results_dir / game_values.MEASURES_DIRECTORY
    measures_dir.mkdir(exist_ok=True)
    for name in ("value", "values", "scales", "bounds", "approachability"):
        (measures_dir / f"{name}.csv").unlink(missing_ok=True)
        if (table := getattr(measures, name)) is not None:
            write_csv(table, measures_dir / f"{name}.csv")
    buffer = io.BytesIO()
    measures.plot().savefig(buffer, format="png", dpi=150)
    (measures_dir / "measures.png").write_bytes(buffer.getvalue())
    (measures_dir / "measures.txt").write_text(f"{measures}\n", encoding="utf-8", errors="replace")
    if values is None:
        return
    path, content = values.encode_file(results_dir)
    path.write_bytes(content)
    manifest = read_manifest(results_dir)
    if manifest and game_values.get_values_path(results_dir, manifest["scenario"]) == path:
        measures.is_plotted = bool(game_values.read_values(results_dir, manifest))
    if measures.is_plotted:
        with directory.stage_files(results_dir, keep=True) as staging:
            publish_report(ResultTables(results_dir), output_directory=staging)
