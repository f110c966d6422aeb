"""The command that measures a scenario's class."""

from typing import Annotated

import typer

from simlab.cli.app import ScenarioArgument, SetOption, app
from simlab.cli.running import OutOption, read_study
from simlab.core.errors import escape_unprintable
lazy from simlab.api.measuring import measure_study


@app.command()
def measure(
    scenario: ScenarioArgument,
    axes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=V1,V2,…]…", help="The swept keys, as for `simlab sweep`."),
    ] = None,
    out: OutOption = None,
    settings: SetOption = None,
    learner: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Measure this learner's stream. Default: the first."),
    ] = None,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", help="Random sign vectors. Default: a few seconds of them."),
    ] = None,
) -> None:
    """Measure the class's complexities on the scenario's examples, and the regret they imply."""
    measures = measure_study(read_study(scenario, settings, axes), out, learner, samples)
    typer.echo(measures)
    message = f"Tables and measures.png are in {measures.directory}."
    typer.echo(escape_unprintable(message), err=True)
    if measures.is_plotted:
        typer.echo("regret.png now shows the game's value.", err=True)
    elif measures.values is not None:
        typer.echo("Run the scenario in that directory to add the value to regret.png.", err=True)
