"""Execution of a single game in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
lazy from matplotlib.figure import Figure

from simlab.arrays import Booleans, Examples, Floats
from simlab.loading.stale_caches import refresh_caches
from simlab.runs.game.recorder import record_game
from simlab.scenario.setup import Setup
from simlab.scenario.single_game import build_single_game
from simlab.scenario.source import ScenarioLike, read_source
lazy from simlab.report.counterexample import GameHistory, draw_game
lazy from simlab.report.style import use_user_style


@dataclass(frozen=True, eq=False)
class PlayedGame:
    """A game's totals at its horizon, and its arrays, which have a row for each round."""

    regret: float
    """`learner_loss - best_loss`. The true regret is at most `best_loss_gap` more."""
    learner_loss: float
    best_loss: float
    best_loss_gap: float
    bound: float | None
    no_bound_reason: str | None = field(repr=False)
    examples: Examples = field(repr=False)
    predictions: NDArray[Any] = field(repr=False)
    labels: NDArray[Any] = field(repr=False)
    mistakes: Booleans | None = field(repr=False)
    """A mask of the rounds in which the forecast was a mistake, or None without a Predictor."""
    forecasts: Floats | None = field(repr=False)
    """The forecast for each round, if the game has a Predictor and `record.rounds`."""
    forecast_error: float = field(repr=False)
    """The summed distance between forecasts and examples, which is E in formulas."""
    statistics: dict[str, float] = field(repr=False)
    """The results of the learner's and the adversary's `get_statistics`."""
    restarts: int | None = field(repr=False)
    learner: Any = field(repr=False)
    """The learner in its final state. `simlab.learner(game)` continues it as a live learner."""
    origin: tuple[Setup, str, int] = field(repr=False)
    """The setup, learner name and replicate, from which `simlab.learner` continues the game."""

    def plot(self) -> Figure:
        """Draw the examples, the labels and predictions, and the regret against the bound.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that `simlab refute` draws for its games.
        """
        setup, _, replicate = self.origin
        arrays = self.examples, self.labels, self.predictions, self.forecasts, self.mistakes
        with use_user_style():
            return draw_game(GameHistory(setup, replicate, *arrays, self.bound))


def play(
    scenario: ScenarioLike,
    learner: str | None = None,
    replicate: int = 0,
    set: Mapping[str, Any] | None = None,
) -> PlayedGame:
    """Play one game in memory, without writing any file.

    Parameters
    ----------
    scenario : str, path-like or dict
        A YAML file, the name of a bundled scenario, or a dictionary.
    learner : str, optional
        The name of a learner in the scenario. The default is the first.
    replicate : int
        The index of the replicate, which determines the random draws.
    set : mapping, optional
        Values to override, by dotted key. A swept key that is not overridden takes its first value.

    Returns
    -------
    PlayedGame
        The regret, losses and bound, the arrays by round, and the learner in its final state.

    Raises
    ------
    InputError
        If the input is invalid.
    GameError
        If a plugin fails.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": "thresholds",
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"last": "last_label"},
    ... })
    >>> game.learner_loss
    99.5
    """
    origin = (*build_single_game(read_source(scenario), learner, set), replicate)
    refresh_caches(spec.plugin for _, spec in origin[0].iter_components())
    record, transcript = record_game(*origin)
    return PlayedGame(
        regret=record.regret,
        learner_loss=record.learner_loss[-1],
        best_loss=record.best_loss[-1],
        best_loss_gap=record.best_loss_gap[-1],
        bound=transcript.bound,
        no_bound_reason=transcript.no_bound_reason,
        examples=transcript.examples,
        predictions=transcript.predictions,
        labels=transcript.labels,
        mistakes=transcript.mistakes,
        forecasts=transcript.forecasts,
        forecast_error=transcript.forecast_error,
        statistics=transcript.statistics,
        restarts=transcript.restarts,
        learner=transcript.learner,
        origin=origin,
    )
