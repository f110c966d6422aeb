import numpy as np
import pytest

from simlab.core.exact import Bisection
from simlab.forecasts.forecast import Forecast
from simlab.forecasts.sequences import ArraySequence, ChainedSequence, CyclicSequence, LazySequence


def create_sequence_cases(rng):
    """Return a (sequence, equivalent array) pair for each sequence type."""
    tied = rng.integers(40, size=700) / 40
    distinct = rng.random(1024)
    exact = Bisection(rng.random(300) < 0.5).create_midpoints()[rng.integers(300, size=500)]
    mixed = np.where(rng.random(500) < 0.2, rng.random(500), exact)
    return [
        *((ArraySequence(array), array) for array in (tied, distinct, exact, mixed, tied[:1])),
        (CyclicSequence(tied[:7], 400, 3), np.resize(tied[:7], 403)[3:]),
        (CyclicSequence(exact[:1], 200), np.resize(exact[:1], 200)),
        (ChainedSequence(ArraySequence(exact), ArraySequence(tied)), np.concatenate((exact, tied))),
        (LazySequence(lambda start, stop: distinct[start:stop], 1024), distinct),
        (Forecast(tied[:300], ArraySequence(distinct), 0), np.concatenate((tied[:300], distinct))),
    ]


@pytest.mark.parametrize("case_index", range(10))
def test_window_indexing_and_ranking_match_array(case_index):
    rng = np.random.default_rng(case_index)
    full_sequence, full_array = create_sequence_cases(rng)[case_index]
    windows = [
        sorted(rng.choice(len(full_sequence) + 1, 2, replace=False).tolist()) for _ in range(12)
    ]
    for start, stop in [(0, len(full_sequence)), *windows]:
        sequence, array = full_sequence.get_window(start, stop), full_array[start:stop]
        assert np.asarray(sequence).tolist() == array.tolist()
        assert sequence[-1] == array[-1]
        assert sequence[1:5].tolist() == array[1:5].tolist()
        queries = np.concatenate((rng.choice(full_array, 10), [-1, 0.5, 2]))
        assert sequence.count_below(queries).tolist() == [(array < x).sum() for x in queries]
        prefix = array[:20]
        for count in (1, 8, 2048):
            cells = [(array < x).sum() * count // len(array) for x in prefix]
            assert sequence.compute_cells(0, len(prefix), count).tolist() == cells
