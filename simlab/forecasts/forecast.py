"""The forecast that learners and adversaries read, and the shared state that provides it."""

from typing import Any
from weakref import WeakSet

import numpy as np

from simlab.arrays import Example, Examples, Integers, make_read_only
from simlab.compiler import jit, uncompiled
from simlab.compiler.values import get_row
from simlab.forecasts.sequences import ArraySequence, ChainedSequence, ExampleSequence
from simlab.forecasts.versions import ForecastStore

NO_VERSION = -1
"""The sentinel version of a round that has no forecast."""


class Forecast(ChainedSequence):
    """The examples of all rounds: `history` for the revealed rounds, then `future` for the rest."""

    def __init__(self, history: Examples, future: ExampleSequence, version: int) -> None:
        super().__init__(ArraySequence(history), future)
        self.history = history
        self.version = version
        """Two forecasts with the same version agree on every round that is in neither's history."""


class ExampleHistory:
    """The examples revealed so far, in a buffer that plugins share.

    Parameters
    ----------
    array : numpy.ndarray
        The buffer, with one row per round. The rows of rounds that are not yet revealed are 0.
    count : numpy.ndarray, optional
        A one-element array with the number of revealed rounds, so that compiled code can update it.
        The default is a new array that holds 0.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import ExampleHistory
    >>> history = ExampleHistory(np.zeros(3))
    >>> history.extend(np.array([0.1, 0.2, 0.3]), stop=2)
    >>> history.examples
    array([0.1, 0.2])
    """

    def __init__(self, array: Examples, count: Integers | None = None) -> None:
        self.array = array
        self.count = np.zeros(1, np.int64) if count is None else count
        self._view = make_read_only(array.view())

    def extend(self, examples: Examples, stop: int) -> None:
        """Reveal the examples of the rounds before `stop`.

        Parameters
        ----------
        examples : numpy.ndarray
            The examples of the whole game.
        stop : int
            The new number of revealed rounds.
        """
        rounds = slice(self.count.item(), stop)
        self.array[rounds], self.count[0] = examples[rounds], stop

    @property
    def examples(self) -> Examples:
        """A read-only view of the revealed examples."""
        return self._view[: self.count.item()]


class ForecastState:
    """The forecasts delivered to one role. It decouples `Game` from the kernel, which writes it."""

    def __init__(self, history: ExampleHistory, versions: ForecastStore | None = None) -> None:
        self.history = history
        self.versions = versions
        self.active_versions = np.full(1, NO_VERSION)
        """The current version or, if the versions were precomputed, the version in each round."""
        self.has_listener = False
        """Whether a learner must be notified of each new forecast."""
        self.readers: WeakSet[Any] = WeakSet()
        """The objects that still read an earlier version, which is their `version` attribute."""
        self.mistake_count = 0
        """The number of the Predictor's mistakes, set when the game ends."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"readers": set()}  # The kernel never reads a copy's `readers`.


@jit(entries=())
class ForecastFeed:
    """A view of the forecasts for a range of rounds, which are renumbered from 0.

    In compiled code the feed is also the current forecast, indexed by round.

    Parameters
    ----------
    state : ForecastState
        The revealed examples and the forecast versions.
    start, stop : int
        The range of rounds, from `start` to `stop` - 1.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.forecasts.forecast import ForecastState
    >>> from simlab.toolkit import ExampleHistory, ForecastFeed
    >>> feed = ForecastFeed(ForecastState(ExampleHistory(np.zeros(10))), 4, 10)
    >>> len(feed), feed.get_current()
    (6, None)
    """

    def __init__(self, state: ForecastState, start: int, stop: int) -> None:
        self.state, self.start, self.stop = state, start, stop

    def __compiled__(self, names: set[str]) -> ForecastFeed:
        """Bind the arrays of `state` at first use, because they are final only once the game
        starts.
        """
        if "_active_versions" not in vars(self):
            state, history = self.state, self.state.history
            self._active_versions, self._versions = state.active_versions, state.versions
            self._examples, self._count = history.array, history.count
        return self

    @uncompiled
    def get_current(self) -> Forecast | None:
        """Return the current forecast.

        Returns
        -------
        Forecast or None
            The forecast for this feed's rounds, or None if no forecast has been issued.
        """
        history, versions = self.state.history.examples, self.state.versions
        if not (len(history) and versions is not None):
            return None
        version = get_active_version(self.state.active_versions, len(history) - 1)
        if version == NO_VERSION:
            return None
        bounds = (max(bound, len(history)) - version - 1 for bound in (self.start, self.stop))
        future = versions.get_sequence(version).get_window(*bounds)
        return Forecast(history[self.start : self.stop], future, version)

    @uncompiled
    def get_suffix(self, t: int, version: int) -> ExampleSequence:
        """Return one version's forecast for the rounds after `t`.

        Parameters
        ----------
        t : int
            A round, relative to `start`.
        version : int
            The forecast version: the round of the whole game in which it was issued.

        Returns
        -------
        ExampleSequence
            The forecast examples from round `t` + 1 to the end of this feed.
        """
        assert self.state.versions
        sequence = self.state.versions.get_sequence(version)
        return sequence.get_window(self.start + t - version, self.stop - version - 1)

    def has_forecast(self) -> bool:
        """Test for a current forecast, from a compiled method.

        Returns
        -------
        bool
            True if a forecast is active in the latest revealed round.
        """
        if self._versions is None:
            return False
        t = self._count[0] - 1
        return bool(t >= 0 and get_active_version(self._active_versions, t) != NO_VERSION)

    def item(self, t: int) -> Example:
        """Return the example of round `t`. This implements indexing in a compiled method.

        Parameters
        ----------
        t : int
            A round, relative to `start`. A negative value counts from `stop`.

        Returns
        -------
        float or numpy.ndarray
            The true example if round `t` has been revealed, else its current forecast.
        """
        length = self.stop - self.start
        if not -length <= t < length:
            raise IndexError("the round index `t` is outside the forecast")
        t, count = self.start + t % length, self._count[0]
        if self._versions is None or t < count:
            return get_row(self._examples, t)
        return self._versions.get_example(get_active_version(self._active_versions, count - 1), t)

    def __len__(self) -> int:
        return self.stop - self.start


def get_active_version(active_versions: Integers, t: int) -> int:
    """Return the forecast version that is active in the current round.

    Parameters
    ----------
    active_versions : numpy.ndarray
        `ForecastState.active_versions`: one version per round, or only the current version.
    t : int
        The current round.

    Returns
    -------
    int
        The round in which the active forecast was issued, or `NO_VERSION`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import get_active_version
    >>> get_active_version(np.array([0, 0, 2, 2]), 3), get_active_version(np.array([5]), 7)
    (2, 5)
    """
    return int(active_versions[t if len(active_versions) > 1 else 0])
