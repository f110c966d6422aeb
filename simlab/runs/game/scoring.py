"""Selection of the scored rounds of a replayed table."""

import numpy as np

from simlab.arrays import Booleans
from simlab.kernel.rounds import DROPPED_DELAY
from simlab.scenario.label_delays import draw_label_delays
from simlab.scenario.setup import Setup


def find_scored_rounds(setup: Setup, replicate: int) -> Booleans | None:
    """Return a mask of the scored rounds, or None if `setup` does not replay a table.

    By default a round is scored once a label of its series has arrived. An earlier prediction uses
    no data, and its error could dominate the learner's total.
    """
    if not setup.metadata.label_columns:
        return None
    horizon, table, first = setup.horizon, setup.metadata.table, setup.scenario.record.score_from
    rounds, delays = np.arange(horizon), draw_label_delays(setup, replicate)
    arrivals = rounds
    if delays is not None:
        arrivals = np.where(delays == DROPPED_DELAY, horizon, rounds + delays)
    scored = rounds >= (first - 1 if first else arrivals.min() + 1)
    if table and table.series_indices is not None:
        earliest = np.full(len(table.series_names), horizon)
        np.minimum.at(earliest, table.series_indices[:horizon], arrivals)
        scored &= rounds > earliest[table.series_indices[:horizon]]
    if setup.scenario.record.only_arrived:
        scored &= arrivals < horizon
    return np.asarray(scored)
