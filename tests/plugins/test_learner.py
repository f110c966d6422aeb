import numpy as np
import pytest

import simlab
from support import play_game


class RecordingLearner(simlab.Learner):
    def start(self):
        self.weights = np.zeros(2)

    def predict(self, t, x):
        self.weights[0] += 1
        self.record_round(t, weights=self.weights)
        if t % 2:
            self.record_round(t, t=t)
        return 0.5


def test_recorded_quantities_are_copied_and_missing_rounds_are_nan():
    recorded = play_game(RecordingLearner, horizon=3).learner.recorded_by_round()
    assert recorded["weights"].tolist() == [[1, 0], [2, 0], [3, 0]]
    np.testing.assert_array_equal(recorded["t"], [np.nan, 1, np.nan])


def test_recorded_quantity_shape_change_raises():
    class ShapeChangingLearner(RecordingLearner):
        def update(self, t, x, y):
            self.record_round(t, weights=0.5)

    with pytest.raises(simlab.GameError, match=r"`weights` has shape \(\)"):
        play_game(ShapeChangingLearner)
