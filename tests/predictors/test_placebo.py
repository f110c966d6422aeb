"""The `placebo` Predictor, which shuffles the forecasts of `base` across rounds."""

import numpy as np
import pytest

import simlab
from support import play_game


class DriftAdversary(simlab.Adversary):
    def describe(self, label_range):
        return super().describe(label_range)._replace(has_recorded_forecasts=True)

    def commit_examples(self):
        return np.linspace(0, 1, self.game.horizon)

    def commit_labels(self, examples):
        return examples

    def recorded_forecasts(self):
        return self.commit_examples() ** 2


class HalvingPredictor(simlab.Predictor):
    def forecast(self, history, count):
        assert not history.base[len(history) :].any()
        return [history[-1] / 2] * count


DRIFT_CONFIG = {"adversary": DriftAdversary, "horizon": 400, "record": {"rounds": True}}


@pytest.mark.parametrize("base", ["perfect", "column", "last_value", HalvingPredictor])
def test_forecasts_are_uncorrelated_permutation_of_base_forecasts(base):
    base_game = play_game(predictor=base, **DRIFT_CONFIG)
    shuffled = play_game(predictor={"type": "placebo", "base": base}, **DRIFT_CONFIG).forecasts[1:]
    # `base_game` omits round 1, whose scheduled forecast (0) can appear in `shuffled`.
    assert len(set(shuffled)) == 399
    assert set(shuffled) <= {0, *base_game.forecasts[1:]}
    assert np.corrcoef(base_game.forecasts[1:], base_game.examples[1:])[0, 1] > 0.9
    assert abs(np.corrcoef(shuffled, base_game.examples[1:])[0, 1]) < 4 / 399**0.5


def test_placebo_lead_equals_base_lead():
    class LeadCheckingLearner(simlab.ForecastLearner):
        def predict(self, t, x):
            assert len(set(self.game.forecast[t + 1 :])) == min(3, 399 - t)
            return 0.5

    play_game(
        LeadCheckingLearner,
        predictor={"type": "placebo", "base": {"type": "column", "lead": 3}},
        **DRIFT_CONFIG,
    )


def test_metric_on_base_is_rejected():
    base = {"type": "noisy", "metric": {"type": "epsilon_ball", "epsilon": 0.1}}
    with pytest.raises(simlab.InputError, match="Set `metric` on `placebo`"):
        play_game(predictor={"type": "placebo", "base": base})
