"""Commands for plugin authors."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from simlab.cli.app import EXIT_FAILURE, JobsOption, ScenarioArgument, SetOption, app, read_settings
from simlab.core.errors import escape_unprintable
lazy from simlab.api import refuting
lazy from simlab.cli.scaffold import create_scaffold, derive_names
lazy from simlab.conformance import CheckStatus, run_checks

_STATUS_COLOURS = {"passed": "green", "failed": "red", "not applicable": "yellow"}


@app.command()
def new(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="adversary, predictor, learner, class or loss.")
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help="Names the files and the class.")],
) -> None:
    """Write a working plugin, and a scenario that runs it. Nothing is overwritten."""
    plugin, scenario = create_scaffold(kind, name, Path())
    typer.echo(f"Wrote {plugin} and {scenario}. Next:")
    typer.echo(f"  simlab run {scenario}")
    if kind == "adversary":
        typer.echo(f"  simlab sweep {scenario} predictor.error_rate=0,0.1,0.5")
    typer.echo(f"  simlab check {plugin}:{derive_names(kind, name)[1]}")


@app.command()
def check(
    plugin: Annotated[
        str, typer.Argument(metavar="FILE.py:CLASS", help="Or module:Class, or a registered name.")
    ],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a plugin parameter. Repeatable."),
    ] = None,
    scenario: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Take the game and parameters from this scenario."),
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Maximum horizon. Default: 1000, or less if it is slow."),
    ] = None,
) -> None:
    """Check a plugin for defects that would invalidate an experiment."""
    findings = run_checks(plugin, read_settings(settings), scenario=scenario, rounds=rounds)
    for name, status, message in findings:
        text = textwrap.indent(escape_unprintable(message), " " * 30).lstrip()
        typer.echo(f"{typer.style(f'{status:<16}', fg=_STATUS_COLOURS[status])}{name:<14}{text}")
    if any(finding.status is CheckStatus.FAILED for finding in findings):
        raise typer.Exit(EXIT_FAILURE)


@app.command()
def refute(
    scenario: ScenarioArgument,
    learner: Annotated[
        str | None, typer.Option(metavar="NAME", help="The learner to test. Default: the first.")
    ] = None,
    bound: Annotated[
        str | None,
        typer.Option(metavar="FORMULA", help="Test this bound instead, as in '2*sqrt((M+1)*T)'."),
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="FORMULA", help="Test this rate, and find its constant.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="Games at each horizon. Default: up to 30,000.")
    ] = None,
    min_horizon: Annotated[
        int, typer.Option(min=1, metavar="N", help="Ignore games of fewer than N rounds.")
    ] = 1,
    jobs: JobsOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The output directory. Default: results/NAME-refuted."),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Search for a game that violates a learner's bound or a formula, and save the smallest."""
    options: Any = {"bound": bound, "rate": rate, "trials": trials, "out": out}
    options |= {"min_horizon": min_horizon, "jobs": jobs}
    result = refuting.refute(scenario, learner, set=read_settings(settings), **options)
    typer.echo(repr(result))
    if result.refuted:
        raise typer.Exit(EXIT_FAILURE)
