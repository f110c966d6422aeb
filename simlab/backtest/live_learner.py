"""A learner that a user's program calls round by round."""

import reprlib
from bisect import bisect
from copy import deepcopy
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import category as get_unicode_category
from unicodedata import normalize

import numpy as np

from simlab.arrays import Booleans, Examples, Floats, Integers, make_read_only
from simlab.backtest import range_expansion
from simlab.backtest.driver import as_points, get_initial_ranges
from simlab.backtest.live_setup import create_live_setup, require_online_learner
from simlab.backtest.pending_rounds import PendingRounds
from simlab.backtest.range_expansion import EMPTY_INTERVAL, RangeExpander, insert_category
from simlab.core.errors import GameError, InputError, suggest_name
from simlab.kernel.rounds import DROPPED_DELAY
from simlab.kernel.validation import InvalidValueError, as_real_view
from simlab.plugins.adversary import StreamMetadata
from simlab.plugins.game import UNBOUNDED_LABEL_RANGE
from simlab.plugins.learner import Learner
from simlab.scenario.label_delays import draw_label_delays
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup
lazy from simlab.backtest.saving.writing import save_learner
lazy from simlab.tables.live_rows import LiveRow, LiveRowReader

DEFAULT_MAX_DELAY = 10_000
"""The default maximum number of rounds between a prediction and its label."""
_COPIED_METADATA_FIELDS = (
    "label_range",
    "label_shape",
    "complex_labels",
    "columns",
    "columns_are_forecasts",
)


class _ParsedExample(NamedTuple):
    """A validated example."""

    point: Floats
    columns: tuple[str, ...]
    new_categories: dict[str, str]
    """The new category of each column. `point` has no coordinates for these categories yet."""
    is_played: bool
    """False if a replay would omit this row, in which case the learner is not updated."""


class LiveLearner:
    """An online learner for live data. Create one with `simlab.learner`.

    Invalid input raises `InputError`, and leaves the state unchanged.

    Parameters
    ----------
    scenario : Scenario
        A scenario with exactly one learner.
    metadata : StreamMetadata
        The shape and column names of the examples and labels.
    bounds : array_like, optional
        Fixed bounds on the examples: `[low, high]`, or one such pair for each coordinate. By
        default, the bounds grow with the data.

    Notes
    -----
    If the learner reads the horizon or a range, it is rebuilt whenever the horizon doubles or that
    range grows. All past rounds are then replayed.

    Examples
    --------
    >>> live = simlab.learner("last_label", label_range=[0, 100])
    >>> live.update(3.5, 80)
    >>> live.predict(4.5), live.rounds
    (80.0, 2)
    """

    def __init__(self, scenario: Scenario, metadata: StreamMetadata, bounds: Any = None) -> None:
        self._scenario, self._metadata, self._pending = scenario, metadata, PendingRounds()
        self._expander: RangeExpander | None = None
        self._rows: LiveRowReader | None = None
        self._bounds = None if bounds is None else np.array(bounds, np.float64, ndmin=2)
        self._max_delay = DEFAULT_MAX_DELAY
        if np.ndim(bounds) == 2:
            if metadata.dimension not in (None, len(bounds)):
                raise InputError(
                    f"expected 1 or {metadata.dimension} [low, high] pairs, not {len(bounds)}.",
                    ("bounds",),
                )
            if not metadata.dimension:
                self._initialize_game(metadata._replace(dimension=len(bounds)))
        elif not metadata.dimension:
            require_online_learner(scenario, metadata._replace(bounds=(0, 1)))

    @classmethod
    def from_game(
        cls,
        setup: Setup,
        replicate: int,
        examples: Examples,
        labels: Floats,
        scenario: Scenario,
        bounds: Any,
    ) -> LiveLearner:
        """Create a live learner that continues from a played game.

        Parameters
        ----------
        setup : Setup
            The game's setup.
        replicate : int
            The game's replicate index, which determines its seeds and label delays.
        examples, labels : numpy.ndarray
            The game's rounds. The learner receives only the labels that arrived during the game.
        scenario : Scenario
            The live scenario, with exactly one learner.
        bounds : array_like or None
            Fixed bounds on the examples.

        Returns
        -------
        LiveLearner
            A learner whose next round follows the game's last round.
        """
        if examples.dtype == object:
            raise InputError(
                "this game's examples are exact numbers, but live use requires floats."
            )
        count, table, start = len(labels), setup.metadata.table, get_initial_ranges(setup)
        row_fields = ["series_indices", "unlabelled_examples", "history", "early_rows"]
        cleared: Any = dict.fromkeys(row_fields) | {"series_names": ()}
        metadata = StreamMetadata(
            np.array(setup.bounds).reshape(2, -1).T,
            setup.dimension,
            sleeping=setup.metadata.sleeping,
            table=table and table._replace(**cleared),
            **{name: getattr(setup.metadata, name) for name in _COPIED_METADATA_FIELDS},
        )
        live = cls(scenario, metadata, bounds)
        live._check_bounds(examples.reshape(count, -1))
        low, high = scenario.label_range or UNBOUNDED_LABEL_RANGE
        minimum, maximum = as_real_view(labels).min(), as_real_view(labels).max()
        if minimum < low or maximum > high:
            problem = f"the game's labels range from {minimum} to {maximum}. Extend `label_range`."
            raise InputError(problem, ("label_range",))
        if not setup.is_backtest:
            start["horizon"] = max(range_expansion.INITIAL_HORIZON, 2 * count)
        delays = draw_label_delays(setup, replicate)
        delays = np.zeros(count, np.int64) if delays is None else delays
        live._max_delay = max(DEFAULT_MAX_DELAY, 2 * int(delays.max()))
        live._initialize_game(metadata, replicate, **start, configured_delays=setup.stated_delays)
        has_arrived = (delays != DROPPED_DELAY) & (np.arange(count) + delays < count)
        points = as_points(examples, table and table.series_indices)
        live._replay_history(points, labels, delays, has_arrived)
        if table:
            live._rows = LiveRowReader(table, has_arrived)
        return live

    @property
    def rounds(self) -> int:
        """The number of predicted rounds, which is also the index of the next round."""
        return self._expander.round_count if self._expander else 0

    @property
    def learner(self) -> Learner | None:
        """The current learner instance, or None until the dimension of the examples is known."""
        return self._expander.learner if self._expander else None

    @property
    def columns(self) -> tuple[str, ...]:
        """The coordinate names, from a replayed table or from the keys of the first example."""
        return tuple(self._expander.columns) if self._expander else ()

    def predict(self, x: Any) -> Any:
        """Start a round, and return the prediction for its example.

        Parameters
        ----------
        x : float, sequence of float or mapping
            The example. A mapping can be a table's row, with its time and categories.

        Returns
        -------
        float, complex or numpy.ndarray
            The prediction, which has the shape of a label.
        """
        row = self._parse_row(x)
        example = self._parse_example(x, row)
        if example.is_played:
            prediction = self._predict_example(example)
        else:
            self._require_no_missing(example.point)
            prediction = deepcopy(self)._predict_example(example)
        if row and self._rows:
            self._rows.add_row(row, self.rounds - 1 if example.is_played else None)
        return prediction

    def update(self, x: Any, y: Any, round: int | None = None) -> None:
        """Update the learner with the label of an example. The label can be late.

        If `x` has no pending prediction, a round is started for it first.

        Parameters
        ----------
        x : float, sequence of float or mapping
            The example, as it was passed to `predict`.
        y : float, complex, array_like or None
            The label. For a table's row, None means that the row has no label.
        round : int, optional
            The round that `y` belongs to, if several pending rounds have the example `x`. By
            default, labels are assumed to arrive in round order.
        """
        row, table = self._parse_row(x), self._rows
        is_none = row and table and np.ndim(y) == 0 and table.is_missing("", y)
        label = None if is_none else self._parse_label(y)
        is_pending, t = table.find_pending_round(row) if row and table else (False, None)
        if not is_pending:
            example = None if is_none and row and row.needs_lags else self._parse_example(x, row)
            if example and example.is_played:
                is_new = bool(example.new_categories)
                t = None if is_new else self._pending.find_round(example.point, round)
                if (t is None or (row and row.needs_lags)) and not is_none:
                    self._predict_example(example)
                    t = self.rounds - 1
            if row and table:
                table.add_row(row, t)
        if row and table:
            values = None if label is None else as_real_view(np.reshape(label, (1, -1)))
            table.set_label(row, values)
        if t is not None and (point := self._pending.get_point(t)) is not None:
            self._apply_label(t, point, label)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the learner to a file that `simlab.load_learner` opens, in later releases too.

        Parameters
        ----------
        path : str or os.PathLike
            The output file. An existing file is replaced atomically.

        Raises
        ------
        InputError
            If the learner holds something that cannot be pickled, such as a lock.
        OSError
            If the file cannot be written.
        """
        save_learner(self, Path(path).expanduser())

    def _initialize_game(self, metadata: StreamMetadata, replicate: int = 0, **start: Any) -> None:
        """Build the `RangeExpander` with the arguments in `start`. The dimension must be known."""
        scenario, shape = self._scenario, (metadata.dimension or 1, 2)
        if self._bounds is not None:
            metadata = metadata._replace(bounds=self._bounds)
            start["bounds"] = np.broadcast_to(self._bounds, shape)
        start = {"horizon": range_expansion.INITIAL_HORIZON, "bounds": metadata.bounds} | start
        start["label_range"] = scenario.label_range or start.get("label_range", EMPTY_INTERVAL)
        finite_bounds = np.nan_to_num(metadata.bounds, posinf=0, neginf=0)
        setup = create_live_setup(scenario, metadata._replace(bounds=finite_bounds))
        start |= {"max_delay": self._max_delay, "validates_game": not metadata.table}
        expander = RangeExpander(setup, replicate, **start)
        _ = expander.learner  # builds the learner, which can raise `InputError`
        self._expander, self._metadata = expander, setup.metadata

    def _replay_history(
        self, points: Floats, labels: Floats, delays: Integers, has_arrived: Booleans
    ) -> None:
        assert self._expander
        self._expander.play(points, labels, delays)
        self._pending.last_labelled_index = int(np.flatnonzero(has_arrived).max(initial=-1))
        for t in np.flatnonzero(~has_arrived).tolist():
            if t >= len(labels) - self._max_delay - 1:
                self._pending.add(t, np.where(np.isnan(points[t]), np.nan, points[t] + 0.0))

    def _predict_example(self, example: _ParsedExample) -> Any:
        point, metadata = example.point, self._metadata
        if not self._expander:
            label_range = metadata.columns_are_forecasts and self._scenario.label_range
            bounds, columns = (
                np.array([label_range or EMPTY_INTERVAL] * len(point)),
                example.columns,
            )
            metadata = metadata._replace(bounds=bounds, dimension=len(point), columns=columns)
            trial = deepcopy(self)
            trial._initialize_game(metadata)
            trial._require_no_missing(point)
            vars(self).update(vars(trial))
        assert self._expander
        if not self.rounds:
            self._expander.set_columns(example.columns)
        for name, category in example.new_categories.items():
            point = self._insert_category(point, name, category)
        return self._open_round(point)

    def _open_round(self, point: Floats) -> Any:
        assert self._expander
        t = self.rounds
        try:
            prediction = self._expander.predict(point)
        except InvalidValueError as error:
            name = type(error.plugin).__name__
            raise GameError(f"learner {name} failed (t = {t}): {error}") from None
        self._pending.add(t, point)
        self._pending.remove(t - self._max_delay - 1)
        return float(prediction) if isinstance(prediction, float) else prediction

    def _apply_label(self, t: int, point: Floats, label: Any) -> None:
        assert self._expander
        if label is not None:
            self._expander.update(t, point, label)
        self._pending.remove(t)
        self._pending.last_labelled_index = max(t, self._pending.last_labelled_index)

    def _insert_category(self, point: Floats, name: str, category: str) -> Floats:
        """Return `point` with a 1 inserted for `category` of column `name`, in sorted order."""
        assert self._expander
        assert self._rows
        sort_key = str if name in self._rows.request.categories else _normalize_category
        indices = [i for i, column in enumerate(self.columns) if column.startswith(f"{name}=")]
        categories = [sort_key(self.columns[i].removeprefix(f"{name}=")) for i in indices]
        index = indices[0] + bisect(categories, sort_key(category))
        self._expander.add_category(index, f"{name}={category}", indices[0])
        self._pending.map_points(partial(insert_category, index=index, sibling=indices[0]))
        return make_read_only(np.insert(point, index, 1.0))

    def _parse_row(self, x: Any) -> LiveRow | None:
        if self._rows and hasattr(x, "keys"):
            return self._rows.read_row({str(name): value for name, value in x.items()})
        if self._expander and self._expander.has_series:
            raise InputError("`x` must be a mapping that includes the `series` columns.")
        return None

    def _parse_example(self, x: Any, row: LiveRow | None) -> _ParsedExample:
        columns, values, is_early = self.columns, x, False
        new_categories: dict[str, str] = {}
        if hasattr(x, "keys"):
            if self.rounds and not columns:
                raise InputError("earlier examples had no names. Pass `x` as a list of numbers.")
            fields = {str(name): value for name, value in x.items()}
            if row and self._rows:
                lags, is_early = self._rows.compute_lags(row)
                fields = row.fields | lags
            columns = columns or tuple(fields)
            allow_new = bool(row and self._expander and self._expander.hides_categories)
            values, new_categories = _encode_fields(fields, columns, allow_new)
        point = np.atleast_1d(_to_numeric_array(values, "example", np.float64)) + 0.0  # no −0
        dimension = len(self._expander.bounds) if self._expander else None
        if point.shape != (dimension or max(len(point), 1),):
            expected = dimension or "one or more"
            raise InputError(f"the example {reprlib.repr(x)} should be {expected} number(s).")
        if np.isinf(point).any():
            raise InputError(f"the example {reprlib.repr(x)} is not finite.")
        point[np.isnan(point)] = np.nan  # one bit pattern, as examples are compared by bytes
        self._check_bounds(point)
        if not (row and self._rows and row.needs_lags):
            self._require_no_missing(point)
        elif np.isnan(point).any():
            request = self._rows.request
            can_sleep = request.keep_incomplete or request.has_experts
            is_early |= not (self._metadata.sleeping and can_sleep)
        if row and self._rows and self._rows.request.series:
            point = np.append(point, self._rows.get_series_index(row))
        return _ParsedExample(make_read_only(point), columns, new_categories, not is_early)

    def _require_no_missing(self, point: Floats) -> None:
        if self._expander and not self._metadata.sleeping and np.isnan(point).any():
            index = int(np.isnan(point).argmax())
            location = f" in '{self.columns[index]}'" if self.columns else ""
            raise InputError(
                f"the example has a missing value{location}, which this learner does not support. "
                "Impute the value, omit the row, or use a learner that accepts NaN, such as auto."
            )

    def _check_bounds(self, points: Floats) -> None:
        if self._bounds is None:
            return
        low, high = self._bounds.T
        if (is_outside := (points < low) | (points > high)).any():
            index = np.argwhere(is_outside)[0]
            pair = self._bounds[index[-1] % len(low)].tolist()
            raise InputError(
                f"an example contains {points[tuple(index)]}, outside the bounds {pair}. Clip the "
                "value, or call simlab.learner without `bounds` to infer the bounds from the data."
            )

    def _parse_label(self, y: Any) -> Any:
        metadata, label_range = self._metadata, self._scenario.label_range
        shape, (low, high) = metadata.label_shape, label_range or UNBOUNDED_LABEL_RANGE
        dtype = np.complex128 if metadata.complex_labels else np.float64
        label = _to_numeric_array(y, "label", dtype)
        if label.shape != shape:
            raise InputError(f"the label {reprlib.repr(y)} should be {shape or 'one number'}.")
        values = as_real_view(label.reshape(1, -1))
        if not low <= values.min() <= values.max() <= high:
            if not label_range:
                raise InputError(f"the label {reprlib.repr(y)} is not a finite number.")
            raise InputError(
                f"the label {reprlib.repr(y)} is not within label_range [{low}, {high}]. Omit or "
                "clip the label, or pass simlab.learner a wider `label_range`."
            )
        label_set = self._expander.label_set if self._expander else None
        if label_set and not label_set.contains(values[0]):
            raise InputError(
                f"the label {reprlib.repr(y)} is outside {label_set}. Scale the label, or pass "
                "simlab.learner a wider `label_range`."
            )
        return make_read_only(label) if shape else label.item()


def _encode_fields(
    fields: dict[str, Any], columns: tuple[str, ...], allow_new: bool
) -> tuple[list[Any], dict[str, str]]:
    """Return the value of each of `columns`, and the new categories if `allow_new` is True.

    A one-hot column such as `season=winter` is derived from the field `season`.
    """
    categories: dict[str, list[str]] = {}
    new_categories = {}
    for column in (column for column in columns if column not in fields):
        name, is_category, category = column.partition("=")
        if name not in fields or not is_category:
            raise InputError(f"the example has no '{column}'. `x` needs every name in `columns`.")
        categories.setdefault(name, []).append(category)
    for name, choices in categories.items():
        if (value := fields[name]) is None or value != value:
            fields = fields | {f"{name}={category}": None for category in choices}
            continue
        text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        similar = (c for c in choices if _normalize_category(c) == _normalize_category(text))
        matches = [text] if text in choices else list(similar)
        if allow_new and not matches:
            new_categories[name] = text.strip()
        elif len(matches) != 1:
            raise InputError(
                f"{value!r} is not a category of '{name}'. {suggest_name(text, choices)} "
                f"For a new category, set each '{name}=…' of `columns` to 0."
            )
        fields = fields | {f"{name}={category}": category in matches for category in choices}
    return [fields[column] for column in columns], new_categories


def _normalize_category(category: str) -> str:
    """Normalize `category` as a replay does, and drop the ".0" that a data frame can append."""
    characters = normalize("NFKC", category)
    visible = (c for c in characters if c.isspace() or get_unicode_category(c) not in ("Cc", "Cf"))
    return " ".join("".join(visible).split()).lower().removesuffix(".0").removesuffix(".")


def _to_numeric_array(values: Any, role: str, dtype: type) -> Any:
    try:
        if np.asarray(values).dtype.kind in ("biufOc" if dtype is np.complex128 else "biufO"):
            return np.array(values, dtype)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"the {role} {reprlib.repr(values)} is not numeric.")
