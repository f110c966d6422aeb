"""The table and the figure of the maximum ratios of regret to a formula."""

from pathlib import Path

import polars as pl
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from simlab.analysis.formatting import format_number
from simlab.report.style import create_figure, format_label, get_series_style, use_report_style
from simlab.report.terminal import format_tables
from simlab.report.text_tables import TextTable
from simlab.search.growth import list_sweep_variables


def format_ratios(ratios: pl.DataFrame, formula: str) -> str:
    """Format `ratios` with a row for each horizon and a column for each setting."""
    groups, horizons = _group_by_setting(ratios), sorted(set(ratios["horizon"]))
    columns = [dict(group.select("horizon", "ratio").iter_rows()) for group in groups.values()]
    rows = [
        [f"{horizon:,}", *(format_number(c[horizon], 3) if horizon in c else "" for c in columns)]
        for horizon in horizons
    ]
    headers = ["T", *(setting or "ratio" for setting in groups)]
    return format_tables([TextTable(f"The worst regret found, over {formula}", headers, 1, rows)])


def draw_ratios(
    file: Path, ratios: pl.DataFrame, magnitudes: pl.DataFrame, formula: str, note: str
) -> None:
    """Plot `ratios` against the horizon and each swept variable, and `magnitudes` by statistic."""
    groups, settings = _group_by_setting(ratios), pl.len().over("horizon")
    shared = ratios.filter(settings == settings.max())
    final = shared.filter(pl.col("horizon") == pl.max("horizon"))
    values = dict(list_sweep_variables(formula).values())
    final = final.select("setting", "horizon", "ratio", **values)
    variables = [name for name in values if final[name].filter(final[name] > 0).n_unique() > 1]
    statistics = magnitudes["variable"].unique(maintain_order=True).to_list()
    with use_report_style():
        styles = {name: get_series_style(n) for n, name in enumerate(groups)}
        legend = [Line2D([], [], label=format_label(name), **styles[name]) for name in groups]
        titles = ["By horizon", *(f"At T = {final['horizon'][0]:,}" for _ in variables)]
        titles += ["At any horizon"] * len(statistics)
        figure, panels = create_figure(
            titles, min(len(titles), 4), note, legend * (len(groups) > 1)
        )
        for setting, group in groups.items():
            panels[0].plot(group["horizon"], group["ratio"], **styles[setting])
            point = final.filter(setting=setting)
            for axes, name in zip(panels[1:], variables, strict=False):
                axes.plot(point[name], point["ratio"], **styles[setting])
        for axes, name in zip(panels[1 + len(variables) :], statistics, strict=True):
            rows = magnitudes.filter(variable=name)
            axes.plot(rows["value"].abs(), rows["ratio"], color="black", marker=".")
        for axes, name in zip(panels, ["horizon T", *variables, *statistics], strict=True):
            axes.set(
                xlabel=format_label(name, 40),
                ylabel=format_label(f"regret / ({formula})", 40),
                xscale="log",
            )
            low, high = axes.get_ylim()
            axes.set_ylim(min(low, 0), high + 0.05 * abs(high))
            axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"))
            axes.xaxis.set(minor_formatter=NullFormatter())
            axes.yaxis.set_major_locator(MaxNLocator(6))
        for axes, variable in zip(panels[1:], variables, strict=False):
            ticks = final[variable].filter(final[variable] > 0).unique().sort()
            axes.xaxis.set_major_locator(FixedLocator(ticks.to_list(), 6))
        figure.savefig(file)


def _group_by_setting(ratios: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {str(key): group for (key,), group in ratios.group_by("setting", maintain_order=True)}
