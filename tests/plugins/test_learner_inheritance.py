"""A subclass of a learner behaves as its parent, except where its own code reads another input."""

import numpy as np
import pytest

import simlab
from simlab.compiler.native import CompilationContext
from simlab.learners.baselines.last_label import LastLabel
from simlab.loading.registry import get_components
from simlab.plugins.parameters import get_parameter_model

DAYS, SERIES = np.divmod(np.arange(36), 2)
RNG = np.random.default_rng(0)
DATA = {
    "day": DAYS,
    "shop": SERIES,
    "x": np.where(np.arange(36) % 7 == 5, np.nan, RNG.random(36)),
    "y": 100.0 * SERIES + RNG.random(36),
}
TABLE = {"type": "replay", "data": DATA, "time": "day", "series": "shop", "label": "y"}
SCENARIO = {"adversary": TABLE | {"example": "x"}, "loss": "squared"}


def play_backtest(learner, **parameters):
    with CompilationContext(plugins=False):  # 36 rounds are quicker to interpret than to compile.
        return simlab.play(SCENARIO | {"learners": {"it": {"type": learner, **parameters}}})


def create_forwarding_subclass(parent):
    class ForwardingLearner(parent):
        def start(self):
            super().start()

        def predict(self, t, x):
            return super().predict(t, x)

        def update(self, t, x, y):
            super().update(t, x, y)

    return ForwardingLearner


@pytest.mark.parametrize("name", get_components("learner"))
def test_forwarding_subclass_matches_parent_predictions(name):
    parent = get_components("learner")[name]
    subclass = create_forwarding_subclass(parent)
    fields = get_parameter_model(parent).model_fields
    parameters = {key: field.examples[0] for key, field in fields.items() if field.is_required()}
    if "of" in fields:
        parameters["of"] = ["last_label", "constant"]
    try:
        expected = play_backtest(parent, **parameters).predictions
    except simlab.InputError:  # A backtest lacks the function class or Predictor of `parent`.
        with pytest.raises(simlab.InputError):
            play_backtest(subclass, **parameters)
    else:
        assert play_backtest(subclass, **parameters).predictions.tolist() == expected.tolist()


class CountingLearner(LastLabel):
    update_count = 0

    def predict(self, step, example):
        return self.game.clip(LastLabel.predict(self, step, example))

    def update(self, t, x, y):
        self.update_count += 1
        super().update(t, x, float(y))


def test_subclass_that_reads_neither_example_nor_range_inherits_every_declaration():
    assert (
        play_backtest(CountingLearner).predictions.tolist()
        == play_backtest(LastLabel).predictions.tolist()
    )
    assert not CountingLearner().needs_horizon_or_bounds()


def test_subclass_reading_coordinate_keeps_series_and_receives_no_nan():
    class ThresholdLearner(LastLabel):
        def predict(self, t, x):
            return super().predict(t, x) + (x[0] > 0.5)

    is_complete = ~np.isnan(DATA["x"])
    game = play_backtest(ThresholdLearner)
    assert game.labels.tolist() == DATA["y"][is_complete].tolist()
    assert abs(game.predictions - game.labels)[2:].max() < 2


@pytest.mark.parametrize(
    "read", [lambda self, t, x: x[-1], lambda self, t, x: x.mean(), lambda self, t, x: sum(x)]
)
def test_subclass_reading_series_coordinate_must_declare_takes_series(read):
    with pytest.raises(simlab.GameError, match="takes_series = True"):
        play_backtest(type("Reader", (LastLabel,), {"predict": read}))
    declared = type("Reader", (LastLabel,), {"predict": read, "takes_series": True})
    assert play_backtest(declared).learner.game.has_series


def get_horizon(learner):
    return learner.game.horizon


@pytest.mark.parametrize(
    "read",
    [
        lambda self, t, x: self.game.horizon,
        lambda self, t, x: get_horizon(self),
        lambda self, t, x: self.game.bounds[1][0],
        lambda self, t, x: self.game.label_range[1],
    ],
)
def test_subclass_reading_game_gets_no_lookahead_or_placeholder_range(read):
    reader = type("Reader", (LastLabel,), {"predict": read})
    prefix = {name: column[:6] for name, column in DATA.items()}
    adversary = SCENARIO["adversary"] | {"data": prefix}
    expected = simlab.play({"adversary": adversary, "learners": {"it": reader}}).predictions
    assert play_backtest(reader).predictions[: len(expected)].tolist() == expected.tolist()
    assert expected.max() <= 1024
