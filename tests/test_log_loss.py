"""The log loss: its values, and the label range that it requires."""

import math

import numpy as np
import pytest
from scipy.special import xlog1py, xlogy

import simlab
from simlab.losses import Log, is_log_loss

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

POINTS = [0.0, 5e-324, 1e-20, 0.25, 0.5, 0.9, 1 - 2**-53, 1.0]


def test_values_match_scipy_for_scalars_arrays_and_compiled_code():
    predictions, labels = (grid.ravel() for grid in np.meshgrid([-1, *POINTS, 2], POINTS))
    clipped = predictions.clip(0, 1)
    expected = -xlogy(labels, clipped) - xlog1py(1 - labels, -clipped)
    loss, compiled = Log(), np.empty(len(labels))
    loss.fill_pairs(predictions, labels, compiled)
    scalars = list(map(loss.value, predictions.tolist(), labels.tolist(), strict=True))
    assert compiled.tolist() == scalars
    for values in (scalars, loss.value(predictions, labels)):
        np.testing.assert_allclose(values, expected, rtol=1e-15, equal_nan=False)
        assert not np.signbit(values).any()


def test_nan_prediction_has_nan_loss():
    assert math.isnan(Log().value(math.nan, 1.0))
    assert np.isnan(Log().value(np.array([math.nan]), 1.0)).all()


def test_other_label_range_is_rejected():
    scenario = {"horizon": 4, "loss": "log", "label_range": [-1, 1], "adversary": "stochastic"}
    with pytest.raises(simlab.InputError, match=r"label_range: \[0, 1\]"):
        simlab.play(scenario | {"learners": {"constant": "constant"}})


def test_subclass_with_another_value_is_not_declared_convex():
    class CappedLog(Log):
        def value(self, prediction, label):
            return np.minimum(super().value(prediction, label), 1.0)

    assert (Log.convex, CappedLog.convex) == (True, False)
    assert (is_log_loss(Log()), is_log_loss(CappedLog())) == (True, False)
