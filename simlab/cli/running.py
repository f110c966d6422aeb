"""Commands that play games and show their results."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from simlab.cli.app import (
    EXIT_FAILURE,
    JobsOption,
    ScenarioArgument,
    SetOption,
    app,
    make_console,
    read_settings,
)
from simlab.core.errors import InputError, escape_unprintable, validate_name
from simlab.core.threads import limit_threads
lazy from simlab.api.report_process import ReportProcess
lazy from simlab.api.results import load_staged_results
lazy from simlab.api.running import run_study
lazy from simlab.cli.single_game import play_single_game
lazy from simlab.report import print_results, print_verdicts
lazy from simlab.scenario.assignments import parse_axis
lazy from simlab.scenario.source import list_bundled_scenarios, read_source
lazy from simlab.scenario.study import Study, load_study

OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The results directory. Default: results/NAME.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Play on this Dask scheduler's workers.")
]


@app.command()
def run(
    scenario: ScenarioArgument,
    out: OutOption = None,
    settings: SetOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Play one game alone, and print its events in order.")
    ] = False,
    learner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Play one game alone, with this learner.")
    ] = None,
    replicate: Annotated[
        int | None, typer.Option(min=0, metavar="R", help="Play one game alone, on this replicate.")
    ] = None,
) -> None:
    """Play a scenario, print its regret, and write tables and figures."""
    if trace or learner is not None or replicate is not None:
        play_single_game(read_study(scenario, settings), learner, replicate or 0, trace=trace)
    else:
        _run_and_report(partial(read_study, scenario, settings), out, jobs, scheduler)


@app.command()
def sweep(
    scenario: ScenarioArgument,
    axes: Annotated[
        list[str],
        typer.Argument(metavar="KEY=V1,V2,…", help="The keys to sweep, and their values."),
    ],
    out: OutOption = None,
    settings: SetOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Play a scenario for every combination of some keys' values."""
    _run_and_report(partial(read_study, scenario, settings, axes), out, jobs, scheduler)


@app.command()
def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]…", help="Default: all that state claims.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The parent of the scenarios' results directories.")
    ] = Path("results"),
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Play the bundled scenarios that state the papers' claims, and print each verdict."""
    paths = list_bundled_scenarios()
    with_claims = [name for name, path in paths.items() if read_source(path).data.get("expect")]
    for name in names or ():
        validate_name(name, paths, "bundled scenario")
        if name not in with_claims:
            raise InputError(f"{name} has no `expect` claims. Run it with `simlab run {name}`.")
    studies = {name: load_study(paths[name]) for name in names or with_claims}
    failed = []
    for name, study in studies.items():
        typer.echo(f"{name}: {study.description}")
        results = run_study(study, out / name, jobs=jobs, scheduler=scheduler)
        print_verdicts(results.verdicts, make_console())
        if not results.ok:
            failed.append(name)
    if failed:
        typer.echo(f"{len(failed)} of {len(studies)} scenarios failed: {', '.join(failed)}.")
        raise typer.Exit(EXIT_FAILURE)
    typer.echo("Every claim held.")


def read_study(scenario: str, settings: list[str] | None, axes: list[str] | None = None) -> Study:
    sweep_axes = dict(map(parse_axis, axes or ()))
    if len(sweep_axes) < len(axes or ()):
        raise InputError(f"a key is swept twice in {' '.join(axes or ())}. List each key once.")
    with redirect_stdout(sys.stderr):  # Keep plugins' import-time output out of the results.
        study = load_study(scenario, read_settings(settings), sweep_axes)
    gc.freeze()  # Exclude the libraries' objects from garbage collection, including at exit.
    return study


def _run_and_report(
    get_study: Callable[[], Study], out: Path | None, jobs: int | None, scheduler: str | None
) -> None:
    is_printed = False

    def print_and_draw(directory: Path, staging: Path) -> None:
        nonlocal is_printed
        report.submit(directory, staging)
        print_results(load_staged_results(directory, staging), make_console())
        is_printed = True
        report.wait_for_exit()

    limit_threads()
    has_spare_core = jobs != 1 and os.process_cpu_count() != 1
    with ReportProcess(enabled=has_spare_core and "matplotlib" not in sys.modules) as report:
        results = run_study(get_study(), out, print_and_draw, jobs=jobs, scheduler=scheduler)
    if not is_printed:  # The report was up to date.
        print_results(results, make_console())
    message = f"Tables, figures and report.html are in {results.folder}."
    typer.echo(escape_unprintable(message), err=True)
    if not results.ok:
        raise typer.Exit(EXIT_FAILURE)
