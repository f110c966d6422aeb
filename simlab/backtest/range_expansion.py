"""Running a learner whose horizon and ranges depend only on past rounds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from simlab.arrays import Booleans, Example, Floats, Integers, make_read_only
from simlab.compiler.errors import warn_of_fallback
from simlab.compiler.native import CompilationContext, can_replay, describe_fallback
from simlab.forecasts.sequences import ExampleSequence
from simlab.kernel.rounds import DROPPED_DELAY, replay_rounds
from simlab.kernel.validation import ReturnValidator, as_real_view
from simlab.loading.spec import Spec
from simlab.plugins.game import UNBOUNDED_LABEL_RANGE, ConfiguredDelays, Game
from simlab.plugins.learner import Draw, Learner, list_rows, uses_play
from simlab.plugins.overrides import is_built_in
from simlab.scenario.setup import Setup, supports_missing_values
lazy from simlab.spaces.convex_sets import ConvexSet

INITIAL_HORIZON = 1024
EMPTY_INTERVAL = (np.inf, -np.inf)
"""An interval that contains no value."""
_CATEGORY_BACKOFF_FACTOR = 1.25  # New categories are added when the round count grows this much.
_PADDING_INDEX = -1  # selects a coordinate that is always 0
_MAX_SERIES_COUNT = 2.0**31
_SCAN_BLOCK_SIZE = 2**16  # values per block in `_find_next_expansion`


class RangeExpander:
    """A runner for the only learner of `setup`, whose horizon, ranges and categories grow.

    When a value that the learner reads grows, a new instance is built and all past rounds are
    replayed. Growth is geometric, so this is rare. A point is an example as a vector, followed by
    its series index if the table has several series.

    `bounds` has a row for each coordinate. If `validates_game` is True, each rebuild calls
    `check_game`, which can raise `InputError`.
    """

    def __init__(
        self,
        setup: Setup,
        replicate: int,
        *,
        horizon: int,
        bounds: Floats,
        label_range: tuple[float, float],
        max_delay: int | None,
        configured_delays: ConfiguredDelays | None = None,
        sequence: ExampleSequence | None = None,
        validates_game: bool = False,
    ) -> None:
        ((self._name, self._spec),) = setup.scenario.learners.items()
        self._setup, self._replicate, self._sequence = setup, replicate, sequence
        self._validates_game = validates_game
        self._timing: Any = {"delayed": max_delay is not None, "longest_delay": max_delay or 0}
        self._configured_delays = configured_delays or setup.stated_delays
        self.horizon, self.bounds, self._label_range = horizon, bounds, np.array([label_range])
        self.columns, table = list(setup.metadata.columns), setup.metadata.table
        self.is_category = table.is_categorical if table else np.zeros(len(bounds), bool)
        self.has_series = bool(table and table.series_columns)
        self._is_range_unset = setup.scenario.label_range is None
        game = setup.build_game(replicate, started=False)
        unstarted = self._spec.build(game)
        unbounded_game = game._replace(label_range=UNBOUNDED_LABEL_RANGE)
        self._validation_game = unbounded_game if self._is_range_unset else game
        self._tracks_examples = unstarted.needs_horizon_or_bounds()
        self._exposes_range = not self._is_range_unset or unstarted.needs_label_range()
        # A learner that does not read the label range may still read it through its class.
        reads_class = self._tracks_examples and not setup.scenario.is_loss_comparison
        self._tracks_labels = self._is_range_unset and (self._exposes_range or reads_class)

        # In a game with a function class, a user's learner gets all categories from round 0.
        self.hides_categories = sequence is None and (
            setup.scenario.is_loss_comparison or not _has_user_learner(self._spec)
        )
        self._is_visible = ~(self.is_category & self.hides_categories)
        self._is_observed, self._next_category_round = self._is_visible.copy(), 0
        self._stores_rounds = (
            self._tracks_labels or self._tracks_examples or not self._is_visible.all()
        )
        self._exposes_series = self.has_series and sequence is None and uses_series(self._spec)

        self.round_count = 0
        self._points: list[Floats] = []
        self._labels: list[Any] = []
        self._delays: list[int] = []
        """Each round's label delay, or `DROPPED_DELAY` until the label arrives."""
        self._learner: Learner | None = None
        self._indices = np.flatnonzero(self._is_visible)
        """The index in a point of each of the learner's coordinates, or `_PADDING_INDEX`."""

    @property
    def learner(self) -> Learner:
        """The current learner instance, which is rebuilt after a range expansion."""
        if self._learner is None:
            delays = np.array(self._delays)
            self._learner = self._rebuild_learner(self._points, self._labels, delays)[0]
        return self._learner

    @property
    def label_set(self) -> ConvexSet | None:
        """The set of valid labels, if the function class restricts the label range."""
        return self._validation_game.function_class.get_label_set()

    def predict(self, point: Floats) -> Any:
        """Start the next round, and return the validated prediction for `point`."""
        if self._stores_rounds:
            self._expand_to_point(point)
        t = self.round_count
        result = self._call_with_fallback(lambda: self.learner.predict(t, self._to_example(point)))
        validator = ReturnValidator(self.learner, "predict", self._validation_game)
        prediction = validator.validate_label(result, t)
        self.round_count += 1
        if self._stores_rounds:
            self._points.append(point)
            self._labels.append(self._validation_game.label_at(0.0))
            self._delays.append(DROPPED_DELAY)
        return result if isinstance(result, Draw) else prediction

    def update(self, t: int, point: Floats, y: Any) -> None:
        if self._tracks_labels:
            self._expand_label_range(as_real_view(np.reshape(y, (1, -1))))
        if self._learner:
            self._call_with_fallback(lambda: self.learner.update(t, self._to_example(point), y))
        if self._stores_rounds:
            self._labels[t], self._delays[t] = y, self.round_count - 1 - t

    def play(self, points: Floats, labels: Floats, delays: Integers | None) -> Floats:
        """Play from round 0, and return the predictions that `predict` and `update` would give.

        Each learner instance plays from round 0 to the next expansion in one call, which can run
        compiled.
        """
        count, predictions = len(labels), np.empty_like(labels)
        delays = np.zeros(count, np.int64) if delays is None else delays
        # The first round whose prediction can use each label.
        arrivals = np.where(delays == DROPPED_DELAY, count + 1, np.arange(count) + delays + 1)
        order = np.argsort(arrivals, kind="stable")
        label_rows, arrivals = as_real_view(labels).reshape(count, -1)[order], arrivals[order]
        arrived_count = outlier_index = 0
        while self.round_count < count:
            start = self.round_count
            if self._stores_rounds:
                self._expand_to_point(points[start])
            stop = self._find_next_expansion(points)
            if self._tracks_labels:
                is_outlier = _is_outside(self._label_range, label_rows[arrived_count:]).any(axis=1)
                outlier_index = arrived_count + _find_first_true(is_outlier)
                stop = min(stop, arrivals[outlier_index]) if outlier_index < count else stop
            self._learner, batch = self._rebuild_learner(
                points[:stop], labels[:stop], delays[:stop]
            )
            predictions[start:stop], self.round_count = batch[start:], int(stop)
            self._is_observed |= (points[start:stop, : len(self.bounds)] == 1).any(axis=0)
            if self._tracks_labels:
                first = max(arrived_count, outlier_index)
                arrived_count = int(np.searchsorted(arrivals, stop, "right"))
                for values in label_rows[first:arrived_count]:
                    self._expand_label_range(values)
        if self._stores_rounds:
            self._points, self._labels = list(points), list_rows(labels)
            has_arrived = np.arange(count) + delays < count
            self._delays = np.where(has_arrived, delays, DROPPED_DELAY).tolist()
        return predictions

    def set_columns(self, columns: tuple[str, ...]) -> None:
        """Set the coordinate names to `columns`. Must be called before the first round."""
        if list(columns) != self.columns:
            self.columns, self._learner = list(columns), None

    def add_category(self, index: int, name: str, sibling: int) -> None:
        """Insert the category `name` at `index`. `sibling` indexes a category of its column."""
        self._points = [insert_category(point, index, sibling) for point in self._points]
        self.columns.insert(index, name)
        self.bounds = np.insert(self.bounds, index, (0, 1), axis=0)
        self.is_category = np.insert(self.is_category, index, True)
        self._is_visible = np.insert(self._is_visible, index, False)
        self._is_observed = np.insert(self._is_observed, index, False)
        self._indices = self._indices + (self._indices >= index)

    def _call_with_fallback[ResultT](self, call: Callable[[], ResultT]) -> ResultT:
        """If a user's compiled code raises, rebuild the learner as Python and repeat `call`.

        A rebuild needs the stored rounds. If none are stored, users' classes always run as Python.
        """
        if can_replay():
            return call()
        try:
            with CompilationContext(user_classes=self._stores_rounds):
                return call()
        except Exception as error:
            plugins = [spec.plugin for _, spec in self._setup.iter_components()]
            names = [plugin.__name__ for plugin in plugins if getattr(plugin, "__check_level__", 0)]
            if not (names and self._stores_rounds):
                raise
            reason, self._learner = describe_fallback(error, names), None
        with CompilationContext(user_classes=False):
            result = call()
        warn_of_fallback(reason)
        return result

    def _expand_to_point(self, point: Floats) -> None:
        x = point[: len(self.bounds)]
        if self._tracks_examples:
            if self.round_count == self.horizon:
                self.horizon, self._learner = 2 * self.horizon, None
            if _is_outside(self.bounds, x).any():
                self.bounds, self._learner = _expand_bounds(self.bounds, x), None
        if self._tracks_labels and self._setup.metadata.columns_are_forecasts:
            self._expand_label_range(x)
        self._is_observed |= x == 1
        is_due = self.round_count >= self._next_category_round
        if is_due and (self._is_observed != self._is_visible).any():
            self._is_visible, self._learner = self._is_observed.copy(), None
            self._next_category_round = int(_CATEGORY_BACKOFF_FACTOR * self.round_count)

    def _expand_label_range(self, values: Floats) -> None:
        for value in (np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)):
            if _is_outside(self._label_range, value).any():
                expanded = _expand_bounds(self._label_range, value)
                if value > 0 and self._label_range[0, 0] > 0:  # A loss may require positive labels.
                    expanded[0, 0] = max(expanded[0, 0], min(value / 2, self._label_range[0, 0]))
                self._label_range, self._learner = expanded, None

    def _find_next_expansion(self, points: Floats) -> int:
        """Return the next round whose index or point expands the game, or `len(points)`."""
        stop, step = len(points), max(_SCAN_BLOCK_SIZE // points.shape[1], 1)
        if self._tracks_examples:
            stop = min(stop, self.horizon)
        is_pending = bool((self._is_observed != self._is_visible).any())
        for start in range(self.round_count + 1, stop if self._stores_rounds else 0, step):
            xs = points[start : min(start + step, stop), : len(self.bounds)]
            has_new_category = (xs[:, ~self._is_visible] == 1).any(axis=1)
            pending = np.logical_or.accumulate(has_new_category) | is_pending
            changes = pending & (np.arange(start, start + len(xs)) >= self._next_category_round)
            is_pending = bool(pending[-1])
            if self._tracks_examples:
                changes |= _is_outside(self.bounds, xs).any(axis=1)
            if self._tracks_labels and self._setup.metadata.columns_are_forecasts:
                changes |= _is_outside(self._label_range, xs).any(axis=1)
            if changes.any():
                return start + _find_first_true(changes)
        return stop

    def _to_example(self, point: Floats) -> Example:
        if len(self._indices) == 1:
            return point.item(self._indices[0])
        if self._indices[-1] == _PADDING_INDEX:
            point = np.append(point, 0.0)
        return make_read_only(point[self._indices])

    def _to_examples(self, points: Floats) -> Floats:
        examples = points.take(self._indices, axis=1)
        examples[:, self._indices == _PADDING_INDEX] = 0
        return make_read_only(examples if len(self._indices) > 1 else examples[:, 0])

    def _rebuild_learner(
        self, points: Any, labels: Any, delays: Integers
    ) -> tuple[Learner, Floats]:
        """Return a new learner trained on `points`, `labels` and `delays`, and its predictions."""
        return self._call_with_fallback(lambda: self._replay_rounds(points, labels, delays))

    def _replay_rounds(self, points: Any, labels: Any, delays: Integers) -> tuple[Learner, Floats]:
        game = self._build_game()
        for _, spec in self._spec.walk() if self._validates_game else ():
            if issubclass(spec.plugin, Learner):
                spec.build(game).check_game()
        seed = self._setup.get_seed(self._replicate, f"learner:{self._name}")
        learner = self._spec.build(game, seed)
        learner.enter(game, self._sequence)
        examples, labels = np.asarray(points), np.array(labels)
        if not len(labels):
            return learner, labels
        # A label outside the range arrives after the last prediction, or never.
        as_real_view(labels).clip(*game.label_range, out=as_real_view(labels))
        examples, labels = self._to_examples(examples), make_read_only(labels)
        if delays.any() or not uses_play(learner):
            label_delays = delays if delays.any() else None
            label_range = self._validation_game.label_range
            return learner, replay_rounds(learner, 0, examples, labels, label_delays, label_range)
        validator = ReturnValidator(learner, "play", self._validation_game)
        return learner, validator.validate_labels(learner.play(0, examples, labels), 0, len(labels))

    def _build_game(self) -> Game:
        """Build the game from the current ranges, and update `_indices` to its coordinates."""
        setup, indices = self._setup, np.flatnonzero(self._is_visible)
        is_user = self.hides_categories and _has_user_learner(self._spec)
        if not len(indices):  # No category has appeared, so the first coordinate is missing.
            indices = np.zeros(1, np.int64)
        names = self.columns
        columns = [names[i] if self._is_visible[i] else "" for i in indices] if names else []
        bounds = np.where(np.isinf(self.bounds[indices]), 0.0, self.bounds[indices])
        if self._exposes_series:
            indices, columns = np.append(indices, len(self.bounds)), [*columns, "series"]
            bounds = np.vstack([bounds, (0, _MAX_SERIES_COUNT)])
        elif is_user and len(indices) == 1 and self.is_category.any():
            # A user's learner gets a vector of categories even before the second one appears.
            indices, columns = np.append(indices, _PADDING_INDEX), [*columns, ""]
            bounds = np.vstack([bounds, (0, 1)])
        self._indices = indices
        # Whether a later row has a missing value must not affect the game.
        is_sleeping = setup.metadata.sleeping or (is_user and supports_missing_values(self._spec))
        low, high = make_read_only(bounds.T.copy())
        setup = replace(
            setup,
            horizon=self.horizon,
            label_range=_ensure_positive_width(*self._label_range[0].tolist()),
            bounds=(low.item(), high.item()) if len(indices) == 1 else (low, high),
            dimension=len(indices),
            metadata=setup.metadata._replace(columns=tuple(columns), sleeping=is_sleeping),
        )
        game = setup.build_game(self._replicate, has_series=self._exposes_series, **self._timing)
        game = game._replace(stated_delays=self._configured_delays)
        return game if self._exposes_range else game._replace(label_range=UNBOUNDED_LABEL_RANGE)


def uses_series(learner: Spec[Any]) -> bool:
    """Return True if `learner` or a sublearner sets `takes_series`, so all receive the index."""
    return any(getattr(spec.plugin, "takes_series", False) for _, spec in learner.walk())


def _has_user_learner(learner: Spec[Any]) -> bool:
    """Return True if `learner` or any of its sublearners is user-defined."""
    plugins = (spec.plugin for _, spec in learner.walk())
    return any(issubclass(plugin, Learner) and not is_built_in(plugin) for plugin in plugins)


def insert_category(point: Floats, index: int, sibling: int) -> Floats:
    """Return `point` with 0 inserted at `index`, or with NaN if `point[sibling]` is missing."""
    return make_read_only(np.insert(point, index, 0 * point[sibling]))


def _find_first_true(flags: Any) -> int:
    """Return the index of the first True in `flags`, or `len(flags)` if there is none."""
    return int(flags.argmax()) if flags.any() else len(flags)


def _is_outside(bounds: Floats, values: Any) -> Booleans:
    return np.asarray((values < bounds[:, 0]) | (values > bounds[:, 1]))


def _expand_bounds(bounds: Floats, point: Any) -> Floats:
    """Return `bounds` expanded past `point`, so that a trend causes O(log T) rebuilds."""
    low, high = bounds.T
    with np.errstate(invalid="ignore"):
        margin = (np.fmax(high, point) - np.fmin(low, point)) / 2
    ends = np.where(point < low, point - margin, low), np.where(point > high, point + margin, high)
    return np.transpose(ends)


def _ensure_positive_width(low: float, high: float) -> tuple[float, float]:
    """Return `(low, high)`, or if `low >= high` a placeholder on the scale of the labels."""
    if low < high:
        return low, high
    return (low - abs(low) / 2, low + abs(low) / 2) if low == high != 0 else (-1.0, 1.0)
