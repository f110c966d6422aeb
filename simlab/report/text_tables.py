"""The report's tables as text, shared by the terminal, HTML and LaTeX renderers."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice

import numpy as np

from simlab.analysis.bounds import check_bounds, is_vacuous
from simlab.analysis.estimates import RELATIVE_TOLERANCE, count_games
from simlab.analysis.formatting import format_count, format_estimate, format_interval, format_number
from simlab.analysis.games import GameArrays, SweepIndex
from simlab.analysis.rates import LearnerRates, RateEstimate
from simlab.arrays import Booleans
from simlab.report.notes import get_no_bound_notes, iter_regret_notes, truncate_notes

COLUMN_LABELS = {
    "learner_loss": "loss",
    "mean_absolute_error": "mean absolute error",
    "rmse": "RMSE",
}
"""The display labels of summary columns."""
_DETAIL_COLUMNS = ("mean_absolute_error", "rmse", "mistakes", "restarts")
_SIGNIFICANT_DIGITS = 5
_MAX_COLUMNS = 60
COLUMN_GAP = 2
_BOUND_FOOTNOTES = {
    "({})": "A bound in parentheses is vacuous: predicting the middle meets it on any stream.",
    "{}*": "* A bound in expectation.",
    "{}~": "~ The mean over those replicates that state a bound; others state none.",
    "{}?": "? Undecided, which fails nothing: the bound lies inside the bracket on regret.",
    "{}+": "+ Undecided, which fails nothing: regret is above the bound, perhaps by chance.",
}

type _EntryFormatter = Callable[[SweepIndex], str]


@dataclass
class TextTable:
    title: str
    headers: list[str]
    key_count: int
    """The number of leading columns that identify a row. The other columns hold numbers."""
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    best_entries: set[tuple[int, int]] = field(default_factory=set)
    """The (row, column) index of each entry with the minimum mean among the learners."""

    def split_columns(
        self, widths: list[int], max_width: int, min_columns: int = 1
    ) -> list[list[int]]:
        """Split the column indices into blocks of about `max_width` characters.

        Each block starts with the key columns, and takes `min_columns` others even if they do not
        fit.
        """
        keys = list(range(self.key_count))
        key_width = sum(widths[: self.key_count]) + COLUMN_GAP * (self.key_count - 1)
        max_width = max(max_width - key_width, max_width // 2)
        blocks: list[list[int]] = [[]]
        for n in range(self.key_count, len(widths)):
            width = sum(widths[m] + COLUMN_GAP for m in [*blocks[-1], n])
            if len(blocks[-1]) >= min_columns and width > max_width:
                blocks.append([])
            blocks[-1].append(n)
        return [keys + block for block in blocks]


class MeanTableBuilder:
    """A builder of tables of means over replicates.

    A table has a row for each learner or, in a sweep, a row for each sweep point and a column for
    each learner. A swept parameter of one learner adds learner variants, not sweep points.
    """

    def __init__(self, games: GameArrays, max_rows: int) -> None:
        self._games = games
        self._is_sweep = len(games.axes) > len(games.axis_owners)
        self._points = list(islice(games.iter_points(skip_axes=games.axis_owners), max_rows))
        variants = games.list_variants()
        self._variants = variants[: _MAX_COLUMNS if self._is_sweep else max_rows]
        point_count = math.prod(k for n, k in enumerate(games.shape) if n not in games.axis_owners)
        self._truncation_notes = [
            *format_truncation(len(self._points), point_count, "rows", "summary.csv"),
            *format_truncation(len(self._variants), len(variants), "learners", "summary.csv"),
        ]
        self._used_marks: set[str] = set()

    def build_main_tables(
        self, extra_notes: Iterable[str] = (), *, mistakes: bool = True
    ) -> list[TextTable]:
        """Build the tables of regret (loss without a class) and, in a sweep, of the bounds."""
        games = self._games
        format_score = partial(self._format_estimate, games.score_column)
        notes = [*self._truncation_notes, *iter_regret_notes(games)]
        if self._is_sweep:
            by_score: dict[str, list[SweepIndex]] = {}
            for point in self._points:
                by_score.setdefault(games.get_score_column(point), []).append(point)
            tables = [self._build_score_table(*group, mistakes) for group in by_score.items()]
            tables[-1].notes += notes
            bounds = self._build_pivot_table("Bounds on regret", self._format_bound)
            tables += _drop_empty_rows([bounds])
            score_table = tables[len(by_score) - 1]
        else:
            entries = {"learner_loss": partial(self._format_mean, "learner_loss")}
            entries[games.score_column] = format_score
            entries |= {column: partial(self._format_mean, column) for column in _DETAIL_COLUMNS}
            tables = [self._build_learner_table(entries | {"bound": self._format_bound}, notes)]
            score_table = tables[0]
        tables[-1].notes += [_BOUND_FOOTNOTES[m] for m in _BOUND_FOOTNOTES if m in self._used_marks]
        tables[-1].notes += get_no_bound_notes(games)
        score_table.notes += extra_notes
        return tables

    def build_detail_tables(self) -> list[TextTable]:
        """Build a table for each of `_DETAIL_COLUMNS` that has values, if the run is a sweep."""
        tables = [
            self._build_pivot_table(format_heading(column), partial(self._format_mean, column))
            for column in _DETAIL_COLUMNS * self._is_sweep
            if column != "mistakes" or not self._format_shared_mistakes()
        ]
        return _drop_empty_rows(tables)

    def _build_score_table(
        self, column: str, points: list[SweepIndex], mistakes: bool
    ) -> TextTable:
        title = _format_title(self._games, column, points)
        table = self._build_pivot_table(title, partial(self._format_estimate, column), points)
        for row, point in enumerate(points):
            best = self._find_best_variants(column, point, table.rows[row][table.key_count :])
            table.best_entries |= {(row, table.key_count + n) for n in best}
        needs_mistakes = mistakes and "mistakes" not in table.headers
        if needs_mistakes and (shared := self._format_shared_mistakes()):
            table.headers.append("mistakes")
            for texts, point in zip(table.rows, points, strict=True):
                texts.append(shared[self._points.index(point)])
        return table

    def _build_learner_table(
        self, entries: dict[str, _EntryFormatter], notes: list[str]
    ) -> TextTable:
        indices = [variant.get_index(self._points[0]) for variant in self._variants]
        columns = {COLUMN_LABELS.get(name, name): [*map(f, indices)] for name, f in entries.items()}
        columns = {name: texts for name, texts in columns.items() if any(texts)}
        rows = zip(map(self._games.format_variant, self._variants), *columns.values(), strict=True)
        title = _format_title(self._games, self._games.score_column, self._points)
        table = TextTable(title, ["learner", *columns], 1, [*map(list, rows)], notes)
        for column in (*COLUMN_LABELS, "regret"):
            if texts := columns.get(header := COLUMN_LABELS.get(column, column)):
                best = self._find_best_variants(column, self._points[0], texts)
                table.best_entries |= {(n, table.headers.index(header)) for n in best}
        return table

    def _find_best_variants(self, column: str, point: SweepIndex, texts: list[str]) -> list[int]:
        """Return the indices of the variants whose mean equals the minimum after formatting.

        Variants with a failed game or an infinite mean are excluded.
        """
        games, indices = self._games, [variant.get_index(point) for variant in self._variants]
        candidates = [n for n, i in enumerate(indices) if texts[n] and not games.failed_counts[i]]
        means = games.get_means(column).minimum
        candidates = [n for n in candidates if means[indices[n]] < math.inf]
        best = min(candidates, key=lambda n: float(means[indices[n]]), default=0)
        return [n for n in candidates if texts[n].split(" ± ")[0] == texts[best].split(" ± ")[0]]

    def _build_pivot_table(
        self, title: str, format_entry: _EntryFormatter, points: list[SweepIndex] | None = None
    ) -> TextTable:
        games, points = self._games, points or self._points
        keys = games.get_display_keys(skip_axes=games.axis_owners)
        columns = [
            [games.key_labels[key], *(games.value_labels[key][point[n]] for point in points)]
            for n, key in keys
        ]
        for variant in self._variants:
            if any(texts := [format_entry(variant.get_index(point)) for point in points]):
                columns.append([games.format_variant(variant), *texts])
        headers, *rows = map(list, zip(*columns, strict=True))
        return TextTable(title, headers, len(keys), rows)

    def _format_shared_mistakes(self) -> list[str]:
        """Format the Predictor's mistake counts by sweep point, or [] if learners differ."""
        texts = [
            {self._format_mean("mistakes", variant.get_index(point)) for variant in self._variants}
            for point in self._points
        ]
        shared = [text for point_texts in texts for text in point_texts]
        return shared if len(shared) == len(texts) and any(shared) else []

    def _format_mean(self, column: str, index: SweepIndex) -> str:
        return format_number(self._games.get_means(column).minimum[index], _SIGNIFICANT_DIGITS)

    def _format_estimate(self, column: str, index: SweepIndex) -> str:
        y, game_count = self._games.get_means(column)[index], self._games.finished_counts[index]
        if not game_count:
            return "no game"
        lower, upper = float(y.minimum), float(y.maximum)
        half_width = float(np.maximum(lower - float(y.low), float(y.high) - upper))
        text = format_interval(lower, upper, _SIGNIFICANT_DIGITS)
        if half_width >= max(1e-4, 10**-_SIGNIFICANT_DIGITS * abs(lower)):
            decimals = max(1 - math.floor(math.log10(half_width)), 0)
            text = format_estimate(lower, upper, half_width, decimals)
        elif half_width > RELATIVE_TOLERANCE * abs(lower):
            text += f" ± {format_number(half_width, 2)}"
        failed = self._games.failed_counts[index]
        return f"{text} ({failed} failed)" if failed else text

    def _format_bound(self, index: SweepIndex) -> str:
        text = self._format_mean("bound", index)
        for mark, mask in self._mark_masks.items():
            if text and mask[index]:
                text = mark.format(text)
                self._used_marks.add(mark)
        return text

    @cached_property
    def _mark_masks(self) -> dict[str, Booleans]:
        games = self._games
        checks = check_bounds(games)
        return {
            "({})": is_vacuous(games),
            "{}*": (games["bound_in_expectation"] == 1).any(axis=-1),
            "{}~": count_games(games["bound"]) < games.finished_counts,
            "{}?": checks.is_in_bracket,
            "{}+": checks.is_within_error,
            "{} UNDECIDED": checks.is_undecided,
            "{} BROKEN": checks.is_violated,
        }


def _drop_empty_rows(tables: list[TextTable]) -> list[TextTable]:
    """Remove the rows without numeric entries from `tables`, and then the empty tables."""
    for table in tables:
        table.rows = [row for row in table.rows if any(row[table.key_count :])]
    return [table for table in tables if table.rows]


def format_heading(column: str) -> str:
    name = COLUMN_LABELS.get(column, column)
    return name[0].upper() + name[1:]


def _format_title(games: GameArrays, column: str, points: list[SweepIndex]) -> str:
    values = games["horizon"]
    horizons = np.unique(values if column == games.score_column else [values[p] for p in points])
    title = format_heading(column)
    if len(horizons := horizons[np.isfinite(horizons)]) == 1:
        title += f" after {format_count(int(horizons[0]), 'round')}"
    min_count, max_count = games.replicate_counts.min(), games.replicate_counts.max()
    if max_count == 1:
        return f"{title}, in one replicate"
    replicates = max_count if min_count == max_count else f"{min_count} to {max_count}"
    return f"{title}: mean of {replicates} replicates ± 95% confidence"


def build_rate_text_tables(
    games: GameArrays, fits: Iterable[LearnerRates], max_rows: int
) -> list[TextTable]:
    """Build the table of fitted rates, if the horizon is swept. Each fit has one row."""
    if games.horizon_axis is None:
        return []
    fixed = {games.horizon_axis, *games.axis_owners}
    keys, variants = games.get_display_keys(skip_axes=fixed), games.list_variants()
    distinct = (row for row in fits if not games.is_duplicate[*row.point, row.learner_index])
    rows, exclusions = [], []
    for row in islice(distinct, max_rows):
        index = (*row.point, row.learner_index)
        name = games.format_variant(next(v for v in variants if v.get_index(row.point) == index))
        labels = [games.value_labels[key][row.point[n]] for n, key in keys]
        power = row.rates["exponent"]
        numbers = [_format_rate(power, interval=True), format_number(np.exp(power.intercept), 3)]
        numbers += [_format_rate(row.rates[kind]) for kind in ("log_exponent", "log_slope")]
        rows.append([*labels, name, *numbers])
        if row.exclusions:
            location = games.format_point(row.point, skip_axes=fixed)
            subject = ", ".join(filter(None, [name, location]))
            exclusions.append(f"Left out for {subject}: {row.exclusions}.")
    total = len(variants) * math.prod(size for n, size in enumerate(games.shape) if n not in fixed)
    notes = format_truncation(len(rows), total, "rows", "rates.csv")
    notes += truncate_notes(exclusions, "rates.csv")
    headers = [*(games.key_labels[key] for _, key in keys), "learner"]
    headers += ["exponent of T", "constant", "power of ln T", "slope on ln T"]
    label = COLUMN_LABELS.get(games.score_column, games.score_column)
    title = f"Growth of mean {label} with the horizon T"
    return [TextTable(title, headers, len(keys) + 1, rows, notes)]


def _format_rate(rate: RateEstimate, *, interval: bool = False) -> str:
    if np.isnan(rate.value):
        return "no fit"
    if not interval:
        return format_interval(rate.minimum, rate.maximum, 3)
    half_width = max(rate.minimum - rate.low, rate.high - rate.maximum)
    return format_estimate(rate.minimum, rate.maximum, round(half_width, 3) or math.nan, 3)


def format_truncation(count: int, total: int, noun: str, file: str) -> list[str]:
    return [f"These are the first {count} of {total} {noun}; {file} has all."] * (count < total)
