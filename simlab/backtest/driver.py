"""Drivers that run a learner on a replayed table, with series indices and without look-ahead."""

from dataclasses import replace
from typing import Any

import numpy as np

from simlab.arrays import Booleans, Example, Examples, Floats, Integers, make_read_only
from simlab.backtest import range_expansion
from simlab.backtest.range_expansion import EMPTY_INTERVAL, RangeExpander, uses_series
from simlab.core.table_metadata import EarlyRows
from simlab.forecasts.sequences import ExampleSequence
from simlab.kernel.driver import Driver
from simlab.kernel.failure import ErrorAttribution
from simlab.kernel.round_sampler import active_sampler
from simlab.kernel.rounds import DROPPED_DELAY
from simlab.kernel.stream import Stream
from simlab.kernel.validation import as_real_view
from simlab.plugins.adversary import StreamMetadata
from simlab.plugins.game import Game
from simlab.plugins.learner import Learner, list_rows
from simlab.scenario.label_delays import draw_label_delays
from simlab.scenario.setup import Setup, supports_missing_values


def uses_unbounded_labels(setup: Setup, learner: Learner) -> bool:
    """Return True if `learner` may predict outside the label range inferred from a table."""
    is_inferred = setup.metadata.table is not None and setup.scenario.label_range is None
    return is_inferred and (setup.is_backtest or not learner.needs_label_range())


def needs_series_driver(setup: Setup, name: str, learner: Learner) -> bool:
    """Return True if a `TableDriver` must append the series index to the examples of `learner`."""
    table, spec = setup.metadata.table, setup.scenario.learners[name]
    has_series = bool(table and table.series_columns)
    return has_series and uses_series(spec) and not learner.needs_forecast()


def get_initial_ranges(setup: Setup, *, use_full_ranges: bool = False) -> dict[str, Any]:
    """Return the `horizon`, `bounds` and `label_range` with which a `RangeExpander` starts.

    A backtest omits the values inferred from the table. With `use_full_ranges`, it omits only the
    inferred label range.
    """
    horizon, label_range, table = setup.horizon, setup.label_range, setup.metadata.table
    bounds = np.array(setup.bounds).reshape(2, -1).T
    if table and setup.is_backtest:
        label_range = setup.scenario.label_range or EMPTY_INTERVAL
        if not use_full_ranges:
            horizon = setup.scenario.horizon or range_expansion.INITIAL_HORIZON
            bounds[table.has_inferred_bounds] = EMPTY_INTERVAL
    return {"horizon": horizon, "bounds": bounds, "label_range": label_range}


def list_label_suffixes(metadata: StreamMetadata) -> list[str]:
    """Return a suffix for each label column of predictions.csv, or "" for a single column."""
    names = metadata.label_columns
    return [f": {name}" for name in names] if names[1:] else [""]


def as_points(examples: Examples, series: Integers | None) -> Floats:
    """Convert `examples`, which start at round 0, to rows that end with their `series` index."""
    points = examples.reshape(len(examples), -1)
    if series is None:
        return points
    return make_read_only(np.column_stack([points, series[: len(points)]]))


class TableDriver(Driver):
    """A driver that appends the series index to each example and calls a `RangeExpander`.

    `setup` has exactly one learner, of which `unstarted` is an instance.
    """

    def __init__(self, setup: Setup, replicate: int, unstarted: Learner) -> None:
        assert setup.metadata.table
        self._setup, self._replicate = setup, replicate
        self._needs_examples = unstarted.needs_examples()
        # A learner that does not read the horizon gets the true one, which sizes `record_round`.
        self._has_full_ranges = self._needs_examples or not unstarted.needs_horizon_or_bounds()
        self._series = setup.metadata.table.series_indices

    @property
    def learner(self) -> Learner:
        """The current learner instance, which each range expansion replaces."""
        return self._expander.learner

    def enter(self, game: Game, sequence: ExampleSequence | None) -> None:
        max_delay = game.longest_delay if game.delayed else None
        sequence = sequence if self._needs_examples else None
        self._expander = self._build_expander(self._setup, max_delay, sequence)

    def _build_expander(
        self, setup: Setup, max_delay: int | None, sequence: ExampleSequence | None = None
    ) -> RangeExpander:
        ranges = get_initial_ranges(setup, use_full_ranges=self._has_full_ranges)
        return RangeExpander(
            setup, self._replicate, **ranges, max_delay=max_delay, sequence=sequence
        )

    def predict(self, t: int, x: Example) -> Any:
        return self._expander.predict(self._make_point(t, x))

    def update(self, t: int, x: Example, y: float) -> None:
        self._expander.update(t, self._make_point(t, x), y)

    def _make_point(self, t: int, x: Example) -> Floats:
        return np.atleast_1d(x) if self._series is None else np.append(x, self._series[t])


class BacktestDriver(TableDriver):
    """A backtest driver that also plays a whole table and predicts the unlabelled rows."""

    def play_table(self, stream: Stream, delays: Integers | None, round_count: int) -> Floats:
        """Play the first `round_count` rounds of a committed `stream`, and return the predictions.

        They equal those of `predict` and `update` under the label `delays`. Call `enter` first.
        """
        examples = stream.examples[:round_count]
        labels = make_read_only(stream.labels[:round_count])
        delays = None if delays is None else delays[:round_count]
        predictions = self._expander.play(as_points(examples, self._series), labels, delays)
        if sampler := active_sampler.get():  # A learner's own `play` bypasses the round loop.
            (x,), (y,) = list_rows(examples[-1:]), list_rows(labels[-1:])
            sampler.compare_round([self], round_count - 1, x, y, is_next=False)
        return predictions

    def predict_upcoming(self, examples: Examples, labels: Floats) -> Floats:
        """Return a row of predictions for each unlabelled row at the end of the table.

        Call this after playing `examples` and `labels`. The predictions equal those that the rows
        will get once they have labels. A row that the learner cannot predict gets NaN.
        """
        setup, metadata, horizon = self._setup, self._setup.metadata, len(labels)
        (spec,), table = setup.scenario.learners.values(), metadata.table
        upcoming = table.unlabelled_examples if table and horizon == metadata.row_count else None
        row_count = 0 if upcoming is None else len(upcoming)
        predictions = np.full((row_count, len(metadata.label_columns)), np.nan)
        if not table or upcoming is None or self._needs_examples:
            return predictions
        arrivals: dict[int, list[int]] = {}
        if (delays := draw_label_delays(setup, self._replicate)) is not None:
            for t in np.flatnonzero(np.arange(horizon) + delays >= horizon).tolist():
                arrivals.setdefault(t + int(delays[t]), []).append(t)
        is_missing = np.isnan(upcoming).reshape(row_count, -1)
        can_sleep = metadata.columns_are_forecasts and spec.plugin.takes_sleeping_experts
        is_incomplete = is_missing.all(1) if can_sleep else is_missing.any(1)
        is_valid = supports_missing_values(spec) | ~is_incomplete
        late_count = row_count - (table.early_rows.is_early.sum() if table.early_rows else 0)
        with ErrorAttribution(spec):
            for step, x in enumerate(upcoming[:late_count]):
                if is_valid[step]:
                    prediction = self.predict(horizon + step, x)
                    predictions[step] = as_real_view(np.reshape(prediction, (1, -1)))
                for t in arrivals.get(horizon + step, ()):
                    self.update(t, examples[t], list_rows(labels[t : t + 1])[0])
            if table.early_rows and (mask := is_valid[late_count:]).any():
                rows = np.vstack([examples.reshape(horizon, -1), upcoming])
                late_rows = np.s_[horizon : horizon + late_count]
                points = np.delete(as_points(rows, self._series), late_rows, axis=0)
                early = self._predict_early_rows(table.early_rows, points, labels, mask)
                predictions[late_count:][mask] = early
        if (series := self._series) is not None:
            # A series with no label and no lag gives the learner no information.
            lag_count = len(table.lags) * len(metadata.label_columns)
            has_lag = ~is_missing[:, is_missing.shape[1] - lag_count :].all(axis=1)
            predictions[~has_lag & ~np.isin(series[horizon:], series[:horizon])] = np.nan
        return predictions

    def _predict_early_rows(
        self, early_rows: EarlyRows, points: Floats, labels: Floats, is_valid: Booleans
    ) -> Floats:
        """Replay the game with the valid `early_rows` inserted, and return their predictions.

        The final learner cannot be used, because it has received later labels. `points` holds the
        rounds and then the early rows, and `is_valid` has an element for each early row.
        """
        is_early, timeline, table_delays = early_rows
        metadata = self._setup.metadata._replace(timeline=timeline, label_delays=table_delays)
        metadata = metadata._replace(lags=None)
        setup = replace(self._setup, horizon=len(points), metadata=metadata)
        delays, indices = draw_label_delays(setup, self._replicate), np.arange(len(points))
        delays = np.zeros_like(indices) if delays is None else delays
        sources = np.argsort(np.argsort(is_early, kind="stable"))
        is_played = np.append(np.ones(len(labels), bool), is_valid)[sources]
        is_played[np.flatnonzero(is_played & is_early)[-1] + 1 :] = False
        rounds = np.cumsum(is_played) - 1
        arrivals = rounds[(indices + delays.clip(0, len(points))).clip(max=len(points) - 1)]
        is_dropped = is_early | (delays == DROPPED_DELAY)
        predictions = self._build_expander(setup, int((arrivals - rounds).max())).play(
            make_read_only(points[sources[is_played]]),
            labels[np.where(is_early, 0, sources)[is_played]],  # An early row's label is dropped.
            np.where(is_dropped, DROPPED_DELAY, arrivals - rounds)[is_played],
        )[is_early[is_played]]
        return as_real_view(predictions).reshape(len(predictions), -1)
