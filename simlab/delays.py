"""Label delays: the number of rounds before a label reaches the learner."""

import re
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, PlainValidator
lazy import polars as pl

from simlab.arrays import Booleans, Integers
from simlab.core import limits
from simlab.core.errors import InputError
from simlab.core.table_metadata import Timeline
from simlab.plugins.component import Component
from simlab.plugins.parameters import key, reject_value

_DURATION_PATTERN = re.compile(r"\d{1,6}(ms|s|min|h|d|w)|\d{1,4}(mo|y)", re.ASCII)


def _parse_length(value: Any) -> int | str:
    text = str(value).replace(" ", "").removesuffix(".0")
    if re.fullmatch(r"\d{1,9}", text, re.ASCII):
        return int(text)
    if not _DURATION_PATTERN.fullmatch(text):
        reject_value(
            f"{value!r} is not a count or a duration. Write an integer, alone or with a unit as "
            "in 90min, 24h or 7d. The units are ms, s, min, h, d, w, mo and y.",
            value,
        )
    return text


def _require_positive(length: int | str) -> int | str:
    if not re.search("[1-9]", str(length)):
        reject_value(f"{length} is not a count or a duration above 0. Use at least 1.", length)
    return length


Length = Annotated[int | str, PlainValidator(_parse_length, json_schema_input_type=int | str)]
"""A number of rounds or rows, or a duration."""
Period = Annotated[Length, AfterValidator(_require_positive)]


def shift_times(times: NDArray[Any], duration: str) -> NDArray[Any]:
    """Return `times` shifted by `duration`, such as 24h or -24h."""
    dates = pl.Series(times)
    shifted = dates.dt.offset_by(duration.replace("min", "m"))
    # If all dates are month ends, so are the results: a month before 30 April is 31 March.
    is_month_end = duration.endswith(("mo", "y")) and (dates == dates.dt.month_end()).all()
    return (shifted.dt.month_end() if is_month_end else shifted).to_numpy()


def count_rounds_until(timeline: Timeline, times: NDArray[Any]) -> Integers:
    """Return the delays of labels that arrive just after all predictions up to `times`."""
    instants = timeline.instants
    # Extrapolate one more time, so that a live learner can tell which labels are still pending.
    if latest_index := int(np.searchsorted(instants, instants[-1])):
        instants = np.append(instants, instants[-1] + (instants[-1] - instants[latest_index - 1]))
    last = np.searchsorted(instants, times, side="right") - 1
    return np.asarray(last - np.arange(len(times))).clip(0)


class Delay(Component):
    """A distribution of label delays, in rounds. Define `draw`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.delays import Delay
    >>> class AlternatingDelay(Delay):
    ...     def draw(self, count):
    ...         return np.arange(count) % 2
    >>> AlternatingDelay().draw(4).tolist()
    [0, 1, 0, 1]
    """

    kind: ClassVar[str] = "delay"
    _timeline: Timeline | None = None

    @property
    def timeline(self) -> Timeline:
        """The date of each row of a table with `time`. Access without dates raises `InputError`."""
        if not (self._timeline and self._timeline.has_dates):
            raise InputError(
                "a duration needs the dates of the rounds. Replay a table in order, with its "
                "date column as `time`, or specify the delay in rounds."
            )
        return self._timeline

    @timeline.setter
    def timeline(self, timeline: Timeline | None) -> None:
        self._timeline = timeline

    @abstractmethod
    def draw(self, count: int) -> Integers:
        """Draw the delays of the first `count` labels.

        Parameters
        ----------
        count : int
            The number of labels.

        Returns
        -------
        ndarray of int
            The delay of each label, in rounds.
        """

    def longest(self, count: int) -> Integers | None:
        """Return the maximum delay that `draw` can give each label. `lags` requires it.

        Parameters
        ----------
        count : int
            The number of labels.

        Returns
        -------
        ndarray of int or None
            The maximum for each label, or None if the delays are unbounded.
        """
        return None

    def stated(self) -> tuple[float, int | None]:
        """Return the mean and maximum delay that the parameters imply, for tuning learners.

        A duration implies neither: its length in rounds depends on later rows, which a live learner
        cannot know.

        Returns
        -------
        mean : float
            The mean delay, or 0 if unknown.
        longest : int or None
            The maximum delay, or None if unknown or unbounded.
        """
        return 0.0, None

    def has_arrived(self, label_times: Timeline) -> Booleans:
        """Test for each round whether the label of an earlier time has arrived by that round.

        Parameters
        ----------
        label_times : Timeline
            For each round, the time of the label to test.

        Returns
        -------
        ndarray of bool
            One result per round. By default all are True.
        """
        return np.ones(len(label_times.instants), dtype=bool)


class Geometric(Delay):
    """Geometrically distributed delays of 0, 1, 2, … rounds.

    Parameters
    ----------
    mean : float
        The mean delay, in rounds.

    Examples
    --------
    >>> from simlab.delays import Geometric
    >>> round(Geometric(mean=3).draw(10_000).mean())
    3
    """

    mean: float = key(..., examples=[3], ge=0, le=limits.MAX_HORIZON)

    def draw(self, count: int) -> Integers:
        return self.rng.geometric(1 / (1 + self.mean), count) - 1

    def stated(self) -> tuple[float, int | None]:
        return self.mean, None if self.mean else 0


class UniformDelay(Delay):
    """Uniformly distributed delays from `low` to `high` rounds, inclusive.

    Parameters
    ----------
    low : int
        The minimum delay.
    high : int
        The maximum delay.

    Examples
    --------
    >>> from simlab.delays import UniformDelay
    >>> sorted(set(UniformDelay(low=1, high=3).draw(100).tolist()))
    [1, 2, 3]
    """

    registered_as = "uniform"
    low: int = key(0, ge=0)
    high: int = key(..., examples=[5], ge=0, le=limits.MAX_HORIZON)

    def check_game(self) -> None:
        if self.low > self.high:
            raise InputError(f"{self.low} exceeds `high`, {self.high}. Decrease `low`.", ("low",))

    def draw(self, count: int) -> Integers:
        return self.rng.integers(self.low, self.high, count, dtype=np.int64, endpoint=True)

    def longest(self, count: int) -> Integers:
        return np.full(count, self.high)

    def stated(self) -> tuple[float, int | None]:
        return (self.low + self.high) / 2, self.high


class Fixed(Delay):
    """A constant delay: a label arrives after all predictions up to `length` after its own time.

    `label_delay: 24h` is shorthand for this delay. Missing rows do not shift a duration. With a row
    for every hour, 24h gives the same game as 24.

    Parameters
    ----------
    length : int or str
        A number of rounds or, for a table with `time`, a duration.

    Examples
    --------
    >>> from simlab.delays import Fixed
    >>> Fixed(length=2).draw(4).tolist()
    [2, 2, 2, 2]
    """

    length: Length = key(..., examples=[3])

    def check_game(self) -> None:
        self.draw(1)

    def draw(self, count: int) -> Integers:
        if isinstance(self.length, int):
            return np.full(count, self.length)
        arrival_times = shift_times(self.timeline.instants[:count], self.length)
        return count_rounds_until(self.timeline, arrival_times)

    def longest(self, count: int) -> Integers:
        return self.draw(count)

    def stated(self) -> tuple[float, int | None]:
        return (self.length, self.length) if isinstance(self.length, int) else super().stated()

    def has_arrived(self, label_times: Timeline) -> Booleans:
        if isinstance(self.length, int):
            return super().has_arrived(label_times)
        return np.asarray(shift_times(label_times.instants, self.length) < self.timeline.instants)


class Batch(Delay):
    """Batched labels: those of each period arrive together, after the period's last prediction.

    Parameters
    ----------
    every : int or str
        A number of rounds or, for a table with `time`, a duration: 1d is from midnight to midnight
        in the table's local time, and 1w starts on Monday.

    Examples
    --------
    >>> from simlab.delays import Batch
    >>> Batch(every=3).draw(6).tolist()
    [2, 1, 0, 2, 1, 0]
    """

    every: Period = key(..., examples=[24])

    def check_game(self) -> None:
        self.draw(1)

    def draw(self, count: int) -> Integers:
        rounds = np.arange(count)
        if isinstance(self.every, int):
            return self.every - 1 - rounds % self.every
        periods = self._get_round_periods()
        return np.searchsorted(periods, periods[:count], side="right") - 1 - rounds

    def longest(self, count: int) -> Integers:
        return self.draw(count)

    def stated(self) -> tuple[float, int | None]:
        if isinstance(self.every, int):
            return (self.every - 1) / 2, self.every - 1
        return super().stated()

    def has_arrived(self, label_times: Timeline) -> Booleans:
        if isinstance(self.every, int):
            return super().has_arrived(label_times)
        return np.asarray(self._truncate_to_periods(label_times) < self._get_round_periods())

    def _get_round_periods(self) -> NDArray[Any]:
        # Local time decreases when daylight saving time ends, but the periods must be monotonic.
        return np.maximum.accumulate(self._truncate_to_periods(self.timeline))

    def _truncate_to_periods(self, timeline: Timeline) -> NDArray[Any]:
        period = str(self.every).replace("min", "m")
        return pl.Series(timeline.local_times).dt.truncate(period).to_numpy()
