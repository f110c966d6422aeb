"""Execution of one game in this process, without a results directory, to debug a plugin."""

import signal
import traceback

import numpy as np
import typer

from simlab.cli.app import EXIT_FAILURE
from simlab.core.errors import GameError, escape_unprintable
from simlab.kernel.engine import TraceEvent
from simlab.kernel.validation import InvalidValueError
from simlab.runs.game.recorder import record_game
from simlab.runs.game.runner import run_game
from simlab.scenario.study import Study


def play_single_game(study: Study, learner: str | None, replicate: int, *, trace: bool) -> None:
    """Play `learner` (by default the first) at the first sweep point, and print the totals."""
    point = study.get_untuned_point()
    name = point.setup.resolve_learner_name(learner)
    values = "".join(f", {key}={value}" for key, value in point.values.items())
    message = f"Playing learner {name}, replicate {replicate}{values}."
    typer.echo(escape_unprintable(message), err=True)
    # Python's SIGINT handler would not run until compiled code returns.
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        if trace:
            run_game(point.setup, name, replicate, trace=_print_event)
        record, transcript = record_game(point.setup, name, replicate)
    except GameError as error:
        cause = error.__cause__
        if isinstance(cause, BrokenPipeError):
            raise cause from None
        if cause and not isinstance(cause, InvalidValueError):
            typer.echo(escape_unprintable("".join(traceback.format_exception(cause))), err=True)
        typer.echo(escape_unprintable(str(error)), err=True)
        raise typer.Exit(EXIT_FAILURE) from None
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    totals = {
        "learner_loss": record.learner_loss[-1],
        "best_loss": record.best_loss[-1],
        "best_loss_gap": record.best_loss_gap[-1],
        "regret": record.regret,
        "bound": record.bound,
    }
    typer.echo(", ".join(f"{key} {value}" for key, value in totals.items() if value is not None))
    if record.bound is None and point.setup.scenario.bound is not None:
        typer.echo(escape_unprintable(f"No bound. {transcript.no_bound_reason}"), err=True)


def _print_event(event: TraceEvent) -> None:
    origin = "" if event.sent_round is None else f" (from t={event.sent_round})"
    value = "" if event.value is None else str(np.asarray(event.value).tolist())
    typer.echo(f"t={event.t:<6} {event.kind:<16} {value}{origin}".rstrip())
