"""The public view of a results directory: tables, verdicts and figures."""

from functools import cached_property
from pathlib import Path

import polars as pl

from simlab.analysis.claims import compute_verdicts
from simlab.analysis.games import GameArrays
from simlab.analysis.means import build_means_table
from simlab.analysis.outcome import Verdict
from simlab.report import regret_figure
from simlab.results import ResultTables
lazy from simlab.report import format_results, render_html_tables


class Results(ResultTables):
    """The results of a run: its tables as Polars frames, its verdicts and its main figure.

    `simlab.run` and `simlab.load` return an instance.

    Examples
    --------
    >>> scenario = {"horizon": 50, "function_class": "thresholds", "adversary": "stochastic"}
    >>> results = simlab.run(scenario | {"learners": {"last": "last_label"}}, progress=False)
    >>> results.table()["learner"].to_list()
    ['last']
    """

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The verdicts on the scenario's claims, and on each bound that is violated."""
        return compute_verdicts(GameArrays(self))

    @property
    def ok(self) -> bool:
        """True if every game finished, and every claim and bound held."""
        return not self.manifest["failures"] and all(verdict.held for verdict in self.verdicts)

    def table(self) -> pl.DataFrame:
        """Compute the means and confidence intervals of the printed table.

        Returns
        -------
        polars.DataFrame
            A row for each sweep point and learner.
        """
        return build_means_table(GameArrays(self))

    plot = regret_figure

    def __repr__(self) -> str:
        return format_results(self)

    def _repr_html_(self) -> str:
        return render_html_tables(self)


def load(folder: str | Path) -> Results:
    """Open the results directory of a finished run.

    Parameters
    ----------
    folder : str or Path
        The results directory.

    Returns
    -------
    Results
        The run's tables, verdicts and figure.

    Examples
    --------
    >>> scenario = {"horizon": 50, "function_class": "thresholds", "adversary": "stochastic"}
    >>> _ = simlab.run(scenario | {"learners": {"last": "last_label"}}, "out", progress=False)
    >>> simlab.load("out").summary["horizon"].max()
    50
    """
    return Results(folder)


def load_staged_results(directory: Path, staging: Path) -> Results:
    """Open the results in `staging`, with `directory` as their reported path."""
    results = Results(staging)
    results.folder = directory  # holds the output of `simlab measure`
    return results
