"""The figure of one game: a counterexample, the closest game of a search, or a played game."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator

from simlab.arrays import Booleans, Examples, Floats
from simlab.classes.no_class import NoClass
from simlab.core.errors import GameError
from simlab.core.exact import compute_sort_keys
from simlab.kernel.failure import ErrorAttribution
from simlab.kernel.validation import compute_round_losses
from simlab.plugins.function_class import compute_best_by_round, compute_best_values
from simlab.plugins.game import Game
from simlab.report.style import COLOURS, create_figure, format_label, use_report_style
from simlab.runs.game.scoring import find_scored_rounds
from simlab.scenario.setup import Setup

_MAX_REGRET_POINTS = 64
_SOLVED_ROUND_BUDGET = 10**5  # for the best losses of all prefixes, so long games have fewer points
_MIN_REGRET_POINTS = 8
_MAX_NAMED_COLUMNS = 12
_MAX_RANKED_EXAMPLES = 100  # Among more examples, some are close by chance.
_EXAMPLE_STYLE: dict[str, Any] = {"color": COLOURS[6], "marker": ".", "linestyle": "none"}
_REGRET_STYLE: dict[str, Any] = {"color": COLOURS[1]}
_BOUND_STYLE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}
_SERIES_STYLES: dict[str, dict[str, Any]] = {
    "label": {"color": "0.1", "marker": "o", "linestyle": "none"},
    "prediction": {"color": COLOURS[1], "marker": "x", "linestyle": "none"},
    "best member": {"color": COLOURS[0], "marker": "s", "linestyle": "none", "fillstyle": "none"},
}
_FORECAST_STYLE: dict[str, Any] = {
    "color": COLOURS[2],
    "marker": "D",
    "linestyle": "none",
    "fillstyle": "none",
    "markeredgewidth": 0.6,
}
_MISTAKE_STYLE: dict[str, Any] = {"color": "0.88", "linewidth": 5, "solid_capstyle": "butt"}


class GameHistory(NamedTuple):
    """A game to draw. Each array has a row for each round, with NaN for an unknown value."""

    setup: Setup
    replicate: int
    examples: Examples
    labels: Floats
    predictions: Floats
    forecasts: Floats | None
    mistakes: Booleans | None
    bound: float | None
    """The bound on the regret at the horizon."""


def save_game_figure(file: Path, history: GameHistory, note: str, bound_name: str) -> None:
    with use_report_style():
        draw_game(history, note, bound_name).savefig(file)


def draw_game(history: GameHistory, note: str = "", bound_name: str = "bound") -> Figure:
    """Draw the examples, labels, predictions, regret and bound of `history`."""
    setup, examples = history.setup, history.examples
    game = setup.build_game(history.replicate, delayed=setup.has_label_delays)
    rounds, is_scalar = np.arange(len(examples), dtype=np.float64) + 1, examples.ndim == 1
    size = float(np.clip(24 / len(rounds) ** 0.5, 1.5, 4.5))
    series, curve = _compute_series(history, game)
    curve_name = "total loss" if isinstance(game.function_class, NoClass) else "regret"
    name = format_label(game.columns[0]) if len(game.columns) == 1 else "example"
    mistakes = rounds[:0] if history.mistakes is None else rounds[history.mistakes]
    entries = [
        (is_scalar, name, _EXAMPLE_STYLE),
        (is_scalar and history.forecasts is not None, "forecast", _FORECAST_STYLE),
        (len(mistakes), "mistake", _MISTAKE_STYLE),
        *((True, label, _SERIES_STYLES[label]) for label in series),
        (curve, curve_name, _REGRET_STYLE),
        (curve and history.bound is not None, f"{bound_name} at T = {len(rounds):,}", _BOUND_STYLE),
    ]
    legend = [
        Line2D([], [], label=label, **style) for is_shown, label, style in entries if is_shown
    ]
    has_spread = series and is_scalar and (examples != examples[0]).any()
    has_vectors = history.labels.ndim > 1 and not game.complex_labels
    visibility = {
        "Examples": True,
        "By round": series,
        "Labels": has_vectors,
        "Predictions": has_vectors and np.isfinite(history.predictions).any(),
        "By example": has_spread,
        "Over time": curve,
    }
    titles = [title for title, is_shown in visibility.items() if is_shown]
    figure, axes_list = create_figure(titles, None, note, legend)
    panels = dict(zip(titles, axes_list, strict=True))
    for title, axes in panels.items():
        if title != "By example":
            axes.set(xlabel="round", xlim=(0.5 - len(rounds) / 50, 0.5 + 1.02 * len(rounds)))
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            boxes = [[(t - 0.4, 0), (t + 0.4, 0), (t + 0.4, 1), (t - 0.4, 1)] for t in mistakes]
            style: Any = {"linewidth": 0, "zorder": 0, "color": _MISTAKE_STYLE["color"]}
            axes.add_collection(
                PolyCollection(boxes, transform=axes.get_xaxis_transform(), **style), autolim=False
            )
    if is_scalar:
        positions = _plot_scalar_examples(panels["Examples"], history, name, size)
    else:
        _plot_vectors(panels["Examples"], examples, "example", game.columns)
    for title, rows in {"Labels": history.labels, "Predictions": history.predictions}.items():
        if title in panels:
            _plot_vectors(panels[title], rows.reshape(len(rows), -1), title[:-1].lower())
    if series:
        _plot_series(panels["By round"], rounds, series, size, setup.label_range)
    if has_spread:
        _plot_series(panels["By example"], positions, series, size, setup.label_range)
        panels["By example"].set_xlabel(axis_label := panels["Examples"].get_ylabel())
        panels["By example"].xaxis.set_major_locator(MaxNLocator(5, integer=axis_label != name))
    if curve:
        panels["Over time"].plot(*curve, marker=".", markevery=[-1], **_REGRET_STYLE)
        panels["Over time"].set_ylabel(curve_name)
        if np.isinf(curve[1][-1]):
            losses = compute_round_losses(game, history.predictions, history.labels)
            first = int(np.isinf(losses).argmax()) + 1
            panels["Over time"].axvline(first, linestyle=":", **_REGRET_STYLE)
            panels["Over time"].set_xlabel(f"round ({curve_name} is infinite from {first:,} on)")
        if history.bound is not None:
            panels["Over time"].axhline(history.bound, **_BOUND_STYLE)
            panels["Over time"].update_datalim([(0, history.bound)], updatex=False)
    return figure


def _compute_series(
    history: GameHistory, game: Game
) -> tuple[dict[str, Floats], tuple[list[int], Floats] | None]:
    """Return the real-valued series of `history`, and sampled regrets unless the game fails."""
    setup, stream, horizon = history.setup, (history.examples, history.labels), len(history.labels)
    series = (
        {"label": history.labels, "prediction": history.predictions} if game.real_labels else {}
    )
    if np.isnan(history.predictions).any():
        return series, None
    count = np.clip(_SOLVED_ROUND_BUDGET // horizon, _MIN_REGRET_POINTS, _MAX_REGRET_POINTS)
    rounds = sorted({-(-horizon * n // int(count)) for n in range(1, count + 1)})
    with (
        suppress(GameError),
        ErrorAttribution(setup.scenario.learners[setup.resolve_learner_name(None)]),
    ):
        losses = compute_round_losses(game, history.predictions, history.labels)
        scored = find_scored_rounds(setup, history.replicate)
        if scored is not None and (setup.is_backtest or setup.scenario.record.only_arrived):
            losses = np.where(scored, losses, 0.0)
        if series and (values := compute_best_values(game, *stream)) is not None:
            series["best member"] = values
        best = [best.loss for best in compute_best_by_round(game, *stream, rounds)]
        return series, ([0, *rounds], np.r_[0, np.cumsum(losses)[np.array(rounds) - 1] - best])
    return series, None


def _plot_scalar_examples(axes: Axes, history: GameHistory, name: str, size: float) -> Floats:
    """Plot the examples and forecasts of `history`, and return the examples' positions."""
    examples, rounds = history.examples, np.arange(len(history.examples)) + 1
    forecasts = np.full(len(rounds), np.nan) if history.forecasts is None else history.forecasts
    has_forecast = ~np.isnan(forecasts)
    if examples.dtype == object and history.mistakes is not None:
        # A correct forecast of an exact example is drawn at that example, without rounding.
        forecasts = np.where(history.mistakes, forecasts, examples)
    joined, is_rank = _compute_positions(np.concatenate((examples, forecasts[has_forecast])))
    positions, forecast_positions = np.split(joined, [len(rounds)])
    axes.plot(rounds[has_forecast], forecast_positions, ms=1.8 * size, **_FORECAST_STYLE)
    axes.plot(rounds, positions, ms=1.5 * size, **_EXAMPLE_STYLE)
    axes.set_ylabel(f"rank of the {name}" if is_rank else name)
    axes.yaxis.set_major_locator(
        MaxNLocator(5, integer=is_rank) if np.ptp(joined) else FixedLocator([positions[0]])
    )
    return positions


def _plot_vectors(axes: Axes, rows: Floats, name: str, columns: tuple[str, ...] = ()) -> None:
    horizon, dimension = rows.shape
    extent = (0.5, horizon + 0.5, dimension + 0.5, 0.5)
    style: Any = {"cmap": "RdBu_r", "norm": CenteredNorm()} if (rows < 0).any() else {}
    image = axes.imshow(rows.T, aspect="auto", extent=extent, **{"cmap": "cividis"} | style)
    if len(columns) == dimension <= _MAX_NAMED_COLUMNS:
        axes.set_yticks(range(1, dimension + 1), [format_label(text, 20) for text in columns])
    else:
        axes.set_ylabel("coordinate")
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.figure.colorbar(image, ax=axes, label=name)


def _plot_series(
    axes: Axes,
    positions: Floats,
    series: dict[str, Floats],
    size: float,
    label_range: tuple[float, float],
) -> None:
    axes.update_datalim([(0, end) for end in label_range], updatex=False)
    for name, values in series.items():
        scale = 1.8 if name == "best member" else 1  # so that a label's marker fits inside
        axes.plot(positions, values, ms=scale * size, mew=size / 5, **_SERIES_STYLES[name])


def _compute_positions(examples: Examples) -> tuple[Floats, bool]:
    """Return plot positions, and True if ranks replace exact or nearly equal `examples`."""
    distinct, ranks = np.unique(compute_sort_keys(examples), return_inverse=True)
    gaps = np.diff(distinct)
    if examples.dtype == object or (
        0 < len(gaps) < _MAX_RANKED_EXAMPLES and gaps.min() < 1e-4 * abs(distinct).max()
    ):
        return ranks.astype(np.float64) + 1, True
    return examples, False
