"""The public function that draws the main figure."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from simlab.analysis.formatting import format_count, parenthesize_formula
from simlab.analysis.games import GameArrays
from simlab.arrays import Floats
from simlab.core.errors import InputError, log_warning, validate_name
from simlab.results import ResultTables
lazy from simlab.report.curves import CurveBuilder
lazy from simlab.report.figures import FigureBuilder
lazy from simlab.report.style import check_width, disable_type_3_fonts, format_label, use_user_style
lazy from simlab.scenario.claims import check_where
lazy from simlab.scenario.formulas import evaluate_formula, find_variables, validate_formula


def regret_figure(
    results: ResultTables,
    ax: Any = None,
    learners: Iterable[str] | Mapping[str, str] | None = None,
    y: str = "regret",
    divide_by: float | str | Callable[[float], float] | None = None,
    *,
    x: str | None = None,
    bounds: bool = True,
    where: Mapping[str, Any] | None = None,
    width: float | None = None,
) -> Figure:
    """Draw the main figure: regret over time or, in a sweep, against the swept key.

    The figure follows Matplotlib's rcParams, and is saved without Type 3 fonts.

    Parameters
    ----------
    results : Results
        The results to draw. In `results.plot()`, this is the instance.
    ax : Axes or sequence of Axes, optional
        The axes to draw on, one for each panel. By default, a new figure is created.
    learners : iterable of str or mapping, optional
        The names of the learners to draw, or a mapping from names to labels, which may contain
        mathtext. By default, all are drawn.
    y : str
        A numeric column of the summary, or a formula such as "learner_loss / L". A formula is
        evaluated for each game, and then averaged over the replicates.
    divide_by : float, str or callable, optional
        The divisor of `y`: an exponent of T, a formula, or a function of T.
    x : str, optional
        A numeric column of the summary, or a formula, for the horizontal axis. Each learner has a
        point for each sweep point, at the means of `x` and `y`.
    bounds : bool
        False to omit the learners' bounds.
    where : mapping, optional
        For each swept key to restrict, the value or list of values to show.
    width : float, optional
        The figure's width in inches, from 2 to 40.

    Returns
    -------
    Figure
        The new figure, or the figure of `ax`.

    Examples
    --------
    >>> scenario = {"horizon": 50, "function_class": "thresholds", "adversary": "stochastic"}
    >>> results = simlab.run(scenario | {"learners": {"last": "last_label"}}, progress=False)
    >>> results.plot(divide_by=0.5).axes[0].get_ylabel()
    'regret / $T^{0.5}$'
    """
    games, where = GameArrays(results), dict(where or {})
    check_where(where, games.axes)
    check_width(width)
    rate, divisor = _parse_divisor(divide_by)
    column = games.score_column if y == "regret" else _resolve_expression(games, y, "y")
    curves = CurveBuilder(games, column, _resolve_labels(games, learners), rate, where, bounds)
    notes = []
    if column != games.score_column:
        notes.append(_report_omissions(curves, games.get_means(column).minimum, column, "y"))
    if x:
        x = _resolve_expression(games, x, "x")
        notes.append(_report_omissions(curves, games.get_means(x).minimum, x, "x"))
    if divisor and not rate:
        formula = _resolve_expression(games, str(divide_by), "divide_by")
        means = games.get_means(formula).maximum
        divisors = np.where(means > 0, means, np.nan)
        notes.append(_report_omissions(curves, divisors, formula, "divide_by"))
        curves = replace(curves, divisors=divisors)
    with use_user_style(colours_only=ax is not None):
        figures = FigureBuilder(curves, divisor, width is not None, has_panel_scores=y == "regret")
        chart = figures.build_value_chart(x) if x else next(figures.build_charts())
        chart = replace(chart, note=" ".join(filter(None, [chart.note, *notes])))
        if ax is None:
            return chart.draw(width)
        axes_list = list(np.ravel(ax))
        if len(axes_list) != len(chart.panels):
            keys = ", ".join(games.key_labels)
            raise InputError(
                f"this figure has {len(chart.panels)} panels, and `ax` has {len(axes_list)}. Pass "
                f"one Axes per panel, or select values of {keys} with where={{...}}."
            )
        chart.draw_on_axes(axes_list)
    figure: Figure = axes_list[0].get_figure(root=True)
    disable_type_3_fonts(figure)
    return figure


def _resolve_expression(games: GameArrays, expression: str, argument: str) -> str:
    """Return `expression` as a numeric column or a formula. Errors name `argument`."""
    if not isinstance(expression, str):
        raise InputError(f"{expression!r} is not a column name or a formula.", (argument,))
    expression, summary = expression.strip(), games.results.summary
    if expression == "loss":
        return "learner_loss"
    if not (expression in summary and summary[expression].dtype.is_numeric()):
        try:
            games.evaluate_formula(validate_formula(expression))
        except InputError as error:
            raise error.under(argument) from None
    return expression


def _report_omissions(curves: CurveBuilder, means: Floats, name: str, argument: str) -> str:
    """Log and return a note on the plotted points whose `means` are not finite, or return "".

    Raise `InputError` under `argument` if no point remains. `name` is the expression in `means`.
    """
    games = curves.games
    is_omitted = ~np.isfinite(means[curves.is_selected & (games.finished_counts > 0)])
    if not is_omitted.any():
        return ""
    value = "positive, finite value" if argument == "divide_by" else "finite value"
    if is_omitted.all():
        message = f"{name!r} has no {value} at any of the selected learners and sweep points."
        raise InputError(message, (argument,))
    count = format_count(int(is_omitted.sum()), "point")
    log_warning(note := f"Left out: {count} where {name} has no {value} in some game.")
    return note


def _resolve_labels(games: GameArrays, learners: Iterable[str] | None) -> dict[str, str | None]:
    if isinstance(learners, str):
        learners = [learners]
    learners = () if learners is None else learners
    mapping = learners if isinstance(learners, Mapping) else dict.fromkeys(learners)
    labels = {str(name): label for name, label in mapping.items()}
    for name in labels:
        validate_name(name, games.learners, "learner", ("learners",))
    return labels


def _parse_divisor(divide_by: Any) -> tuple[Callable[[float], float] | None, str]:
    """Return `divide_by` as a function of T (None if it has other variables), and its label."""
    if divide_by is None:
        return None, ""
    if callable(divide_by):
        return divide_by, "rate($T$)"
    if isinstance(divide_by, str):
        formula = validate_formula(divide_by)
        name = format_label(parenthesize_formula(formula))
        if set(find_variables(formula)) - {"T"}:
            return None, name
        return (lambda rounds: float(evaluate_formula(formula, lambda _: rounds))), name
    if not (isinstance(divide_by, Real) and np.isfinite(power := float(divide_by))):
        message = f"{divide_by!r} is not an exponent of T, a function of T or a formula."
        raise InputError(message, ("divide_by",))
    return (lambda rounds: rounds**power), f"$T^{{{power:.3g}}}$"
