"""The label delays of a game."""

import numpy as np

from simlab.arrays import Integers
from simlab.kernel.rounds import DROPPED_DELAY
from simlab.kernel.validation import ReturnValidator
from simlab.loading.spec import Spec
from simlab.scenario.lags import check_label_arrivals
from simlab.scenario.setup import Setup


def draw_label_delays(setup: Setup, replicate: int) -> Integers | None:
    """Return each round's label delay in `replicate` of `setup`, or None if every delay is 0."""
    timing, metadata, horizon = setup.scenario.timing, setup.metadata, setup.horizon
    if not setup.has_label_delays:
        return None
    if isinstance(timing.label_delay, Spec):
        game = setup.build_game(replicate, started=False)
        delay = timing.label_delay.build(game, setup.get_seed(replicate, "label_delay"))
        delay.timeline = metadata.timeline
        delay.start()
        delays = np.array(delay.draw(horizon))
        if delays.shape != (horizon,) or delays.dtype.kind not in "iu" or delays.min() < 0:
            problem = f"{delays}, where {horizon} non-negative integers are needed"
            raise ReturnValidator(delay, "draw", game).create_error(None, problem)
        if metadata.lags:  # A user's delay may exceed the `longest` that it inherits.
            check_label_arrivals(metadata.lags, delays.astype(np.int64))
    else:
        delays = np.full(horizon, timing.label_delay)
    delays = delays.astype(np.int64)
    if metadata.label_delays is not None:
        delays = np.maximum(delays, metadata.label_delays[:horizon])
    if timing.label_drop_rate:
        draws = setup.get_seed(replicate, "label_drop").create_rng().random(horizon)
        delays[draws < timing.label_drop_rate] = DROPPED_DELAY
    return delays if delays.any() else None


def compute_total_delay(delays: Integers | None) -> int:
    """Return the number of outstanding labels under `delays`, summed over all predictions."""
    if delays is None:
        return 0
    remaining = np.arange(len(delays))[::-1]
    return int(np.where(delays == DROPPED_DELAY, remaining, np.minimum(delays, remaining)).sum())
