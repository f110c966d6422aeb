"""Validation that no lag reveals a label before the label arrives."""

import numpy as np

from simlab.arrays import Integers
from simlab.core.errors import InputError
from simlab.core.table_metadata import LagMetadata
from simlab.delays import Delay
from simlab.plugins.adversary import StreamMetadata
from simlab.plugins.game import Game
from simlab.scenario.model import Scenario

_DELAY_KEY_PATH = ("timing", "label_delay")


def check_lags(scenario: Scenario, metadata: StreamMetadata, game: Game) -> None:
    """Raise `InputError` if the `noise` or `timing` of `scenario` conflicts with its `lags`."""
    lags, timing = metadata.lags, scenario.timing
    if lags is None:
        return
    if scenario.noise:
        raise InputError(
            "`lags` would show the labels without noise. Remove `lags` or `noise`.", ("noise",)
        )
    if timing.label_drop_rate:
        problem = (
            "`lags` would show the labels that are dropped. Remove `lags` or `label_drop_rate`."
        )
        raise InputError(problem, ("timing", "label_drop_rate"))
    if isinstance(timing.label_delay, int):
        check_label_arrivals(lags, np.full(game.horizon, timing.label_delay))
        return
    delay: Delay = timing.label_delay.build(game)
    delay.timeline = metadata.timeline
    max_delay = delay.longest(game.horizon)
    if max_delay is None:
        raise InputError(
            f"{timing.label_delay.name} has no maximum delay, so `lags` could show a label before "
            "it arrives. Choose a bounded delay, such as `uniform`.",
            _DELAY_KEY_PATH,
        )
    check_label_arrivals(lags, max_delay)
    # A lag may also come from a row that is not played, and so has no round.
    if lags.latest_times and metadata.timeline:
        is_early = lags.has_lag & ~delay.has_arrived(lags.latest_times)
        _reject_leaking_rounds(np.flatnonzero(is_early[: game.horizon]))


def check_label_arrivals(lags: LagMetadata, delays: Integers) -> None:
    """Raise `InputError` if an example uses a label in `lags` before its arrival under `delays`."""
    first_use = lags.first_use_rounds[: len(delays)]
    is_early = (np.arange(len(delays)) + delays >= first_use) & (first_use < len(delays))
    _reject_leaking_rounds(first_use[is_early])


def _reject_leaking_rounds(rounds: Integers) -> None:
    if len(rounds):
        raise InputError(
            f"in round {rounds.min() + 1}, `lags` would show a label that has not yet arrived. A "
            "label arrives after a prediction, so each lag must be longer than `label_delay`: a "
            "lag of 24h needs a delay of 23h. If rows are missing, set `lags` and `label_delay` "
            "as durations.",
            _DELAY_KEY_PATH,
        )
