"""The complexity measures of a function class on one stream, and their text format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from simlab.analysis.formatting import format_interval, format_number, format_value
from simlab.complexity.approachability import ApproachabilityResult
from simlab.complexity.random_labels import ExpectedRegret
from simlab.core.errors import escape_unprintable

_HEADINGS = {
    "fat": "fat",
    "sequential": "sequential",
    "log_cover": "log cover",
    "entropy": "entropy",
}
_COLUMN_SEPARATOR = "  "


@dataclass(repr=False)
class ComplexityMeasures:
    """The complexity measures of a function class on one stream, as Polars frames.

    Attributes
    ----------
    scales : DataFrame
        One row per scale: the dimensions, the log covering number, the entropy and its bound.
    bounds : DataFrame
        One row per bound on the minimax regret.
    sweep_point : dict
        The values of the swept keys at the measured sweep point.
    values : DataFrame or None
        The game's value by sweep point and round, averaged over the replicates, for figures.
    directory : Path or None
        The directory to which the measures were written.
    is_plotted : bool
        True if the results directory held this scenario's games, whose figures now show the value.
    """

    title: str
    stream_description: str
    loss_name: str
    value_estimate: ExpectedRegret | None
    scales: pl.DataFrame
    bounds: pl.DataFrame
    approachability_result: ApproachabilityResult
    notes: list[str]
    sweep_point: dict[str, Any] = field(default_factory=dict)
    values: pl.DataFrame | None = None
    directory: Path | None = None
    is_plotted: bool = False

    @property
    def value(self) -> pl.DataFrame | None:
        """One row: the value's bracket, its 95% interval, and the draw count (0 if exact)."""
        if (estimate := self.value_estimate) is None:
            return None
        return pl.DataFrame({**estimate.regret.to_columns(), "draws": estimate.sample_count})

    @property
    def approachability(self) -> pl.DataFrame:
        """One row per norm: bounds on the minimum mean squared error in the ball of that norm."""
        return self.approachability_result.table

    def __repr__(self) -> str:
        sections = (
            self._format_header(),
            self._format_scales(),
            self._format_bounds(),
            self._format_approachability(),
            self.notes,
        )
        return escape_unprintable("\n\n".join(filter(None, map("\n".join, sections))))

    def _format_header(self) -> Iterator[str]:
        yield f"{self.title}, in replicate 0. {self.stream_description}"
        if self.sweep_point:
            values = ", ".join(f"{k} = {format_value(v)}" for k, v in self.sweep_point.items())
            yield f"This is the first sweep point, {values}. Choose another with --set."
        if self.value is not None:
            minimum, maximum, low, high, draw_count = self.value.row(0)
            value = format_interval(minimum, maximum, 4 if draw_count else 10)
            sampling = f"95% interval {format_interval(low, high)}, from {draw_count:,} draws"
            yield (
                "\nThe game's value under absolute loss (the Rademacher complexity): "
                f"{value} ({sampling if draw_count else 'every sign enumerated'})"
            )

    def _format_scales(self) -> Iterator[str]:
        yield "By scale. [a, b] are a lower and an upper bound, and ? is not known."
        names = [name for name in _HEADINGS if f"{name}_low" in self.scales]
        rows = [
            [
                format_number(row["scale"]),
                *(_format_interval(row[f"{name}_low"], row[f"{name}_high"]) for name in names),
                "" if row["entropy_bound"] is None else format_number(row["entropy_bound"]),
            ]
            for row in self.scales.iter_rows(named=True)
        ]
        yield from _format_table(["scale", *map(_HEADINGS.__getitem__, names), "its bound"], rows)
        yield "Entropy is over the bounds, in nats. Its bound is Theorem 2's, under squared loss."

    def _format_bounds(self) -> Iterator[str]:
        if self.bounds.is_empty():
            return
        yield f"The best learner's regret against the worst labels, under the loss {self.loss_name}"
        rows = [
            [
                "at least" if side == "lower" else "at most",
                source,
                holds_for,
                format_number(regret) + ("" if reach is None else f" ± {format_number(reach, 2)}"),
                "" if scale is None else format_number(scale),
            ]
            for side, regret, reach, source, scale, holds_for in self.bounds.iter_rows()
        ]
        yield from _format_table(["", "by", "on", "regret", "scale"], rows, text_count=3)

    def _format_approachability(self) -> Iterator[str]:
        if self.approachability.is_empty():
            return
        norm_name = self.approachability_result.norm_name
        yield f"Approachability (93): the minimum mean squared error, by the {norm_name}"
        rows = [
            [format_number(norm), format_interval(*endpoints)]
            for norm, *endpoints in self.approachability.iter_rows()
        ]
        yield from _format_table(["norm", "error"], rows)


def _format_interval(low: float, high: float | None) -> str:
    if high is None:
        return f"[{format_number(low)}, ?]" if low else "?"
    return "infinite" if low == math.inf else format_interval(low, high)


def _format_table(headings: list[str], rows: list[list[str]], text_count: int = 0) -> Iterator[str]:
    """Yield the lines of a table, with the first `text_count` columns left-aligned."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    formats = [f"{'<' if n < text_count else '>'}{width}" for n, width in enumerate(widths)]
    for row in (headings, *rows):
        fields = map(format, row, formats, strict=True)
        yield (_COLUMN_SEPARATOR + _COLUMN_SEPARATOR.join(fields)).rstrip()
