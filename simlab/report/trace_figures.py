"""Figures of replicate 0: predictions against labels, and quantities that learners recorded."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simlab.analysis.estimates import subsample_indices
from simlab.analysis.games import GameArrays, LearnerVariant, SweepIndex
from simlab.report.scales import LOG_SCALE_RATIO, configure_ticks
from simlab.report.style import create_figure, format_label, get_series_style

_MAX_LEARNERS = 3
_MAX_PANELS = 3
_MAX_QUANTITIES = 6
_INCHES_PER_TICK = 0.8  # the figure width needed for each date tick
_BLOCK_MEAN_NOTE = "Replicate 0. In a long game, each point is the mean of a block of rounds."


def draw_trace_figures(games: GameArrays, width: float | None) -> Iterator[tuple[str, str, Figure]]:
    """Yield the file stem, title and `Figure` of each figure drawn from traces.parquet."""
    traces = games.results.scan_traces()
    if traces is None:
        return
    quantities = traces.select(pl.col("quantity").unique(maintain_order=True)).collect()["quantity"]
    if "prediction" in quantities:
        yield "predictions", "Predictions against labels", _draw_predictions(games, traces, width)
    names = [name for name in quantities if name not in ("label", "prediction")]
    for n, name in enumerate(names[:_MAX_QUANTITIES], 1):
        words = "-".join(re.findall(r"[A-Za-z0-9_]+", name))[:60]
        stem = "weights" if name == "weights" else f"recorded-{n}-{words}"
        yield stem, f"Recorded by round: {name}", _draw_quantity(games, traces, name, width)


def _get_key_values(games: GameArrays, index: SweepIndex) -> list[Any]:
    """Return the values of the key columns (swept keys, then learner) of the game at `index`."""
    return [*games.get_swept_values(index[:-1]).values(), games.learners[index[-1]]]


def _select_game_rows(games: GameArrays, rows: pl.LazyFrame, index: SweepIndex) -> pl.DataFrame:
    """Select the rows of the game at `index`.

    The time column is set to null if times repeat or have a gap of a tenth of their range.
    """
    keys = enumerate(_get_key_values(games, index))
    game_rows = rows.filter(pl.nth(n).eq_missing(value) for n, value in keys).collect()
    gaps = game_rows.unique("first_round").sort("first_round")["time"].to_physical().diff()[1:]
    is_regular = ((gaps > 0) & (gaps < gaps.sum() / 10)).all()
    return game_rows if is_regular else game_rows.with_columns(time=None)


def _find_traced_games(
    games: GameArrays, traces: pl.LazyFrame, quantity: str
) -> list[tuple[SweepIndex, LearnerVariant]]:
    """Return the pairs of a sweep point and a variant that have a trace of `quantity`."""
    keys = pl.nth(range(len(games.key_labels) + 1))
    traced_keys = set(traces.filter(quantity=quantity).select(keys).unique().collect().iter_rows())
    pairs = product(games.iter_points(skip_axes=games.axis_owners), games.list_variants())
    return [(p, v) for p, v in pairs if (*_get_key_values(games, v.get_index(p)),) in traced_keys]


def _draw_predictions(games: GameArrays, traces: pl.LazyFrame, width: float | None) -> Figure:
    """Draw all rounds, and the final rounds, of the first sweep point that has predictions."""
    traced = _find_traced_games(games, traces, "prediction")
    point = traced[0][0]
    variants = [variant for other, variant in traced if other == point]
    variants.sort(key=lambda variant: games["learner_loss"][variant.get_index(point)][0])
    best = variants[:_MAX_LEARNERS]
    rows = [_select_game_rows(games, traces, variant.get_index(point)) for variant in best]
    label = format_label(_get_label_column(games, point))
    lines: list[tuple[pl.DataFrame, dict[str, Any]]] = [
        (rows[0].filter(quantity="label"), {"color": "0.7", "lw": 2.5, "label": label})
    ]
    for variant, game_rows in zip(best, rows, strict=True):
        colour = get_series_style(variant.style_index)["color"]
        name = format_label(games.format_variant(variant))
        style = {"color": colour, "label": name, "lw": 1, "zorder": 9 - len(lines)}
        lines.append((game_rows.filter(quantity="prediction"), style))
    sizes = (lines[0][0]["last_round"] - lines[0][0]["first_round"] + 1).to_numpy()
    tail_count = int((sizes[::-1] > 1).argmax())
    titles = ["The whole game", f"The last {tail_count} rounds"] if tail_count else [""]
    location = games.format_point(point, skip_axes=games.axis_owners)
    note = f"At {location}. {_BLOCK_MEAN_NOTE}" if location else _BLOCK_MEAN_NOTE
    if games.scenario["adversary"].get("series"):
        note += " It is a mean over the series."
    if len(best) < len(variants):
        note += f" These are the {len(best)} of {len(variants)} learners that lost least."
    legend = [Line2D([], [], **style) for _, style in lines]
    figure, panels = create_figure(titles, 1, note, legend, width, aspect=0.35)
    for line, style in lines:
        _plot_trace(panels[0], _merge_final_rounds(line), style)
        if tail_count:
            _plot_trace(panels[1], line.tail(tail_count), style)
    for axes in panels:
        _label_axes(axes, lines[0][0], label)
    return figure


def _get_label_column(games: GameArrays, point: SweepIndex) -> str:
    swept = games.get_swept_values(point)
    label = swept.get("adversary.label") or games.scenario["adversary"].get("label")
    if "adversary" in swept or not label:
        return "label"
    return str(label[0] if isinstance(label, list) else label)


def _draw_quantity(
    games: GameArrays, traces: pl.LazyFrame, name: str, width: float | None
) -> Figure:
    """Draw quantity `name` in a panel for each game. Weights that sum to 1 are stacked."""
    traced = _find_traced_games(games, traces, name)
    sample = [traced[n] for n in subsample_indices(len(traced), _MAX_PANELS)]
    titles = []
    for point, variant in sample:
        location = games.format_point(point, skip_axes=games.axis_owners)
        titles.append(", ".join(filter(None, [games.format_variant(variant), location])))
    note = _BLOCK_MEAN_NOTE + " traces.parquet has more games." * (len(sample) < len(traced))
    figure, panels = create_figure(titles, 1, note, width=width, aspect=0.35)
    for axes, (point, variant) in zip(panels, sample, strict=True):
        rows = _select_game_rows(games, traces.filter(quantity=name), variant.get_index(point))
        components = [_merge_final_rounds(c) for c in rows.partition_by("component")]
        values = np.array([c["value"].to_numpy() for c in components])
        totals, finite = values.sum(axis=0), values[np.isfinite(values)]
        colours = [get_series_style(n)["color"] for n in range(len(components))]
        if name == "weights" and (finite >= 0).all() and not (abs(totals - 1) > 1e-6).any():
            x = _get_x_values(components[0])
            artists: list[Any] = axes.stackplot(x, values, colors=colours, linewidth=0)
            axes.set_ylim(0, 1)
        else:
            styles = [{"color": colour, "lw": 1} for colour in colours]
            artists = [_plot_trace(axes, *pair) for pair in zip(components, styles, strict=True)]
        if name != "weights" and len(finite) and 0 < LOG_SCALE_RATIO * finite.min() < finite.max():
            axes.set_yscale("log")
        _label_axes(axes, rows, format_label(name))
        if components[0]["component"][0] is not None:
            labels = [format_label(c["component"][0], 24) for c in components]
            options: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handlelength": 1}
            axes.legend(artists[::-1], labels[::-1], fontsize="small", labelspacing=0.2, **options)
    return figure


def _merge_final_rounds(rows: pl.DataFrame) -> pl.DataFrame:
    """Average the final, individually stored `rows` into blocks as long as the earlier blocks."""
    size = (pl.col("last_round") - pl.col("first_round") + 1).alias("size")
    rows = rows.with_columns(size)
    is_single = pl.col("size").reverse().cum_max().reverse() == 1
    block = pl.when(is_single).then((pl.col("last_round") - pl.max("last_round")) // pl.max("size"))
    weight = pl.when(pl.col("value").is_not_null()).then("size").sum()
    return rows.group_by(block.otherwise("last_round").alias("block"), maintain_order=True).agg(
        pl.first("component", "first_round", "time"),
        value=(pl.col("value") * pl.col("size")).sum() / weight,
    )


def _get_x_values(rows: pl.DataFrame) -> Any:
    return rows["first_round" if rows["time"].has_nulls() else "time"].to_numpy()


def _plot_trace(axes: Axes, rows: pl.DataFrame, style: dict[str, Any]) -> Line2D:
    rows = rows.filter(pl.col("value").is_finite())
    marker = "." * (len(rows) < 3)
    return axes.plot(_get_x_values(rows), rows["value"].to_numpy(), marker=marker, **style)[0]


def _label_axes(axes: Axes, rows: pl.DataFrame, quantity: str) -> None:
    axes.set_ylabel(quantity)
    axes.margins(x=0)
    configure_ticks(axes.yaxis)
    if rows["time"].has_nulls():
        axes.set_xlabel("round")
        configure_ticks(axes.xaxis, integer=True)
    else:
        inches = axes.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
        locator = AutoDateLocator(minticks=2, maxticks=max(int(inches / _INCHES_PER_TICK), 5))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
