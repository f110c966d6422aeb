"""Commands that list and validate without playing a game."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer
lazy from loky import cpu_count
lazy from rich.table import Table

from simlab.cli.app import ScenarioArgument, SetOption, app, make_console
from simlab.cli.running import read_study
from simlab.core.errors import escape_unprintable
lazy from simlab.loading.catalog import (
    KIND_HEADINGS,
    get_description,
    get_summary,
    list_parameter_entries,
)
lazy from simlab.loading.references import load_class
lazy from simlab.loading.registry import find_by_name, get_components, get_registry
lazy from simlab.runs.cost_estimate import estimate_study_cost
lazy from simlab.scenario.schema import build_scenario_schema
lazy from simlab.scenario.source import list_bundled_scenarios, read_source


@app.command("list")
def list_components(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="A component, file.py:Class or a bundled scenario."),
    ] = None,
) -> None:
    """List the components and the bundled scenarios, or describe one."""
    if name is not None:
        _print_description(name)
        return
    for kind, heading in KIND_HEADINGS.items():
        _print_table(
            heading, [(key, get_summary(cls)) for key, cls in get_components(kind).items()]
        )
    scenarios = {key: read_source(path).data for key, path in list_bundled_scenarios().items()}
    _print_table("Scenarios", [(k, data.get("description", "")) for k, data in scenarios.items()])
    for error in get_registry().errors:
        typer.echo(escape_unprintable(f"Warning: {error}"), err=True)


@app.command()
def validate(scenario: ScenarioArgument, settings: SetOption = None) -> None:
    """Check a scenario, and every point of its sweep, without playing."""
    study = read_study(scenario, settings)
    assessment = estimate_study_cost(study).assess_resources(None, cpu_count())
    for warning in filter(None, [assessment.memory_error, *assessment.warnings]):
        typer.echo(escape_unprintable(f"Warning: {warning}"), err=True)
    for note in study.notes:
        typer.echo(escape_unprintable(note), err=True)
    games = f"{study.game_count:,} game{'s' * (study.game_count != 1)}"
    pilots = f", after {study.pilot_count:,} for tuning" if study.pilot_count else ""
    typer.echo(escape_unprintable(f"{study.name} is valid: {games}{pilots}."))


@app.command()
def schema() -> None:
    """Print the JSON Schema of a scenario, for editors."""
    typer.echo(json.dumps(build_scenario_schema(), indent=2))


def _print_description(name: str) -> None:
    scenarios = list_bundled_scenarios()
    plugins = [load_class(name, Path.cwd())[0]] if ":" in name else find_by_name(name, scenarios)
    for plugin in plugins:
        kind = getattr(plugin, "kind", "not a plugin")
        typer.echo(escape_unprintable(f"{name} ({kind})\n\n{get_description(plugin)}\n"))
        if entries := list_parameter_entries(plugin):
            _print_table("Keys and their defaults", entries)
    if name in scenarios:
        typer.echo(scenarios[name].read_text(encoding="utf-8"), nl=False)


def _print_table(heading: str, rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(style="cyan", no_wrap=True, min_width=17)
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    output = make_console()
    output.print(heading, style="bold")
    output.print(table)
    output.print()
