"""Running scenarios from Python."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simlab.api.report_process import draw_report
from simlab.loading import user_modules
from simlab.runs.study_runner import play_study
from simlab.scenario.source import ScenarioLike
from simlab.scenario.study import Study, load_study
lazy from simlab.api.results import Results, load


def run(
    scenario: ScenarioLike,
    out: str | os.PathLike[str] | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Results:
    """Play all games of a scenario, and write its results directory.

    Parameters
    ----------
    scenario : str, path-like or dict
        A YAML file, the name of a bundled scenario, or a dictionary.
    out : str or path-like, optional
        The results directory. The default is results/NAME.
    set, sweep : mapping, optional
        Values to override, and lists of values to sweep, by dotted key.
    jobs : int, optional
        The number of worker processes. The default is all cores.
    scheduler : str or distributed.Client, optional
        The address of a Dask scheduler, or a client, whose workers play the games.
    progress : bool
        False to suppress progress output.

    Returns
    -------
    Results
        The run's tables, verdicts and figure.

    Raises
    ------
    InputError
        If the input is invalid. No game has been played then.

    Examples
    --------
    >>> scenario = {"function_class": "thresholds", "adversary": "stochastic"}
    >>> scenario["learners"] = {"last": "last_label"}
    >>> results = simlab.run(scenario, sweep={"horizon": [20, 40]}, progress=False)
    >>> results.summary["horizon"].unique().sort().to_list()
    [20, 40]
    """
    with user_modules.reimport_modules():  # A user module may have cached stale file contents.
        study = load_study(scenario, set, sweep)
        return run_study(study, out, jobs=jobs, scheduler=scheduler, progress=progress)


def run_study(
    study: Study,
    out: str | os.PathLike[str] | None,
    draw: Callable[[Path, Path], None] = draw_report,
    **options: Any,
) -> Results:
    """Run `study`, and call `draw` while the output directory is still locked."""
    with play_study(study, out, draw, **options) as directory:
        return load(directory)
