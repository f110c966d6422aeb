"""The Typer application and shared options. Commands import slow libraries lazily."""

from typing import Annotated, Any

import typer
lazy from rich.console import Console

from simlab import __version__
lazy from simlab.scenario.assignments import parse_setting

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="A laboratory for online learning, with exact regret. Try `simlab run bikes`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A YAML file, or a name from `simlab list`.")
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Worker processes. Default: all cores.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a key, such as horizon=1e4. Repeatable."
    ),
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"simlab {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def make_console(*, stderr: bool = False) -> Console:
    """Create a console that prints text literally, without markup, highlighting or emoji."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def read_settings(settings: list[str] | None) -> dict[str, Any]:
    return dict(map(parse_setting, settings or ()))
