"""A live learner makes the same predictions as in a game that the kernel runs."""

import pickle

import numpy as np
import pytest

import simlab
from simlab.backtest import range_expansion
from simlab.learners.linear.linear_learner import LinearLearner
from simlab.loading.registry import get_components
from simlab.plugins.parameters import get_parameter_model

MIXTURE = {"type": "mixture", "of": ["dyadic_tree", "last_label"]}
SQUARED_LOSS = {"loss": "squared", "label_range": [-1, 1]}
LINEAR_SETTINGS = {"loss": "linear", "function_class": "ball", "label_range": [-1, 1]}
GAME_SETTINGS = [
    {"function_class": {"type": "lipschitz", "constant": 1}, **SQUARED_LOSS},
    {"function_class": "linear", **SQUARED_LOSS},
    {"function_class": "experts"},
    {"function_class": "functionals", **SQUARED_LOSS},
]


class FixedStreamAdversary(simlab.Adversary):
    xs: list
    ys: list
    bounds: list = [0, 1]

    def describe(self, label_range):
        return super().describe(label_range)._replace(dimension=np.size(self.xs[0]))

    def commit_examples(self):
        return self.xs

    def commit_labels(self, examples):
        return self.ys


class RunningMeanLearner(simlab.Learner):
    """A learner that preallocates for the horizon and predicts the mean of the observed labels."""

    def start(self):
        self.labels = np.full(self.game.horizon + 1, np.nan)
        self.labels[-1] = 0.5

    def predict(self, t, x):
        return np.nanmean(self.labels)

    def update(self, t, x, y):
        self.labels[t] = y


class RecordingLearner(simlab.Learner):
    def start(self):
        self.updates = []

    def needs_horizon_or_bounds(self):
        return False

    def predict(self, t, x):
        return 0.5

    def update(self, t, x, y):
        self.updates.append((t, y))


@pytest.fixture(autouse=True)
def short_first_horizon(monkeypatch):
    monkeypatch.setattr(range_expansion, "INITIAL_HORIZON", 16)


def generate_stream(round_count, dimension=1):
    rng = np.random.default_rng(0)
    return rng.random((round_count, dimension)).squeeze().tolist(), rng.random(round_count).tolist()


def play_stream(learner, xs, ys, **settings):
    adversary = {"type": FixedStreamAdversary, "xs": xs, "ys": ys}
    return simlab.play(
        {"horizon": len(ys), "adversary": adversary, "learners": {"learner": learner}, **settings}
    )


def run_live_learner(live, xs, ys, start=0, delay=0):
    predictions = []
    for t in range(start, len(ys)):
        predictions.append(live.predict(xs[t]))
        if t >= delay:
            live.update(xs[t - delay], ys[t - delay])
        if t % 25 == 0:
            live = pickle.loads(pickle.dumps(live))
    return predictions


@pytest.mark.parametrize("name", get_components("learner"))
def test_live_learner_matches_game_after_last_horizon_doubling(name):
    fields = get_parameter_model(get_components("learner")[name]).model_fields
    spec = {"type": name, **{k: f.examples[0] for k, f in fields.items() if f.is_required()}}
    is_linear = issubclass(get_components("learner")[name], LinearLearner)
    for settings in [LINEAR_SETTINGS] if is_linear else GAME_SETTINGS:
        xs, ys = generate_stream(64, 1 if is_linear or settings is GAME_SETTINGS[0] else 3)
        try:
            live = simlab.learner(spec, bounds=[[0, 1]] * np.size(xs[0]), **settings)
        except simlab.InputError as error:
            error_message = str(error)
            continue
        expected = play_stream(spec, xs, ys, **settings).predictions[32:]
        assert run_live_learner(live, xs, ys)[32:] == pytest.approx(expected, abs=1e-9)
        return
    assert "which live data cannot give" in error_message


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("spec", [MIXTURE, RunningMeanLearner, "last_label"])
def test_continued_game_matches_longer_game(spec, delay):
    xs, ys = generate_stream(80)
    xs = np.round(xs, 1).tolist()  # Duplicate examples test the matching of labels to rounds.
    timing = {"timing": {"label_delay": delay}}
    live = simlab.learner(play_stream(spec, xs[:40], ys[:40], **timing))
    expected = play_stream(spec, xs, ys, **timing).predictions[40:]
    assert run_live_learner(live, xs, ys, 40, delay) == pytest.approx(expected, abs=1e-12)


def test_used_learner_without_its_game_is_rejected():
    xs, ys = generate_stream(8)
    trained = play_stream("dyadic_tree", xs, ys).learner
    for consume in (simlab.learner, lambda learner: play_stream(learner, xs, ys)):
        with pytest.raises(simlab.InputError, match=r"continue with simlab.learner\(game\)"):
            consume(trained)


def test_live_categories_are_encoded_as_in_replay():
    data = {"season": ["Winter", "none"] * 20, "station": [7, 7, 8, 8] * 10, "y": [1, 0] * 20}
    table = {"type": "replay", "data": data, "example": ["season", "station"], "label": "y"}
    table["categories"] = ["station"]
    live = simlab.learner(simlab.play({"adversary": table, "learners": {"it": "auto"}}))
    coordinates = [column in ("season=Winter", "station=7") for column in live.columns]
    assert live.predict({"season": " winter.", "station": 7.0}) == live.predict(coordinates)
    custom_learner = simlab.learner(
        simlab.play({"adversary": table, "learners": {"it": RecordingLearner}})
    )
    for season in (None, np.nan):
        with pytest.raises(simlab.InputError, match="missing"):
            custom_learner.predict({"season": season, "station": 7})
    custom_learner.predict({"season": "spring", "station": 7})
    assert "season=spring" in custom_learner.columns
    with_class = {
        "adversary": table,
        "learners": {"it": RecordingLearner},
        "function_class": "linear",
    }
    with pytest.raises(simlab.InputError, match="is not a category of 'season'"):
        simlab.learner(simlab.play(with_class | {"loss": "squared"})).predict(
            {"season": "wintr", "station": 7}
        )


def test_default_bounds_expand_with_few_rebuilds():
    live, learners = simlab.learner("dyadic_tree"), []
    xs, ys = list(range(-1000, 1048)), [float(step % 512 < 256) for step in range(2048)]
    for x, y in zip(xs, ys, strict=True):
        live.update(x, y)
        learners += [live.learner] * (live.learner not in learners)
    low, high = live.learner.game.bounds
    assert low <= xs[0] < xs[-1] <= high < 2 * xs[-1] - xs[0]
    assert len(learners) < 30
    adversary = {"type": FixedStreamAdversary, "xs": xs, "ys": ys, "bounds": [low, high]}
    expected_learner = play_stream("dyadic_tree", xs, ys, adversary=adversary).learner
    assert live.learner.predict(2048, 0.0) == expected_learner.predict(2048, 0.0)


def test_horizon_free_learner_stores_no_history():
    live, sizes = simlab.learner(RecordingLearner), []
    for _ in range(2):
        for x in range(300):
            live.update(x, 0.5)
        live.learner.updates.clear()
        sizes.append(len(pickle.dumps(live)))
    assert sizes[0] == sizes[1]


def test_labels_are_matched_to_pending_rounds():
    live = simlab.learner(RecordingLearner)
    for x in (1, 2, 1, 2, 3, 3):
        live.predict(x)
    live.update(2, 0.1)  # skips round 0
    live.update(1, 0.2)
    live.update(3, 0.3, round=5)
    live.update(1, 0.4)
    live.update(1, 0.5)
    assert live.learner.updates == [(1, 0.1), (2, 0.2), (5, 0.3), (0, 0.4), (6, 0.5)]
    with pytest.raises(simlab.InputError, match="round 5 has no pending label"):
        live.update(3, 0.3, round=5)


@pytest.mark.parametrize("bounds", [[0, 1], [[0, 1], [0, 1]]])
def test_named_coordinates_are_accepted_in_any_order(bounds):
    named, positional = (simlab.learner("dyadic_tree", bounds=bounds) for _ in range(2))
    named.update({"a": 0.1, "b=on": 1}, 1)
    positional.update([0.1, 1], 1)
    assert named.columns == ("a", "b=on")
    assert named.predict({"note": "x", "b": "on", "a": 0.1}) == positional.predict([0.1, 1]) > 0.5
    with pytest.raises(simlab.InputError, match="has no 'a'"):
        named.predict({"b": "on"})


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0.5], 0.5, "should be 2 number"),
        ([[0.5, 0.5]], 0.5, "should be 2 number"),
        (["0.5", 0.5], 0.5, "is not numeric"),
        ([0.5, None], 0.5, "missing value"),
        ([0.5, np.inf], 0.5, "not finite"),
        ([0.5, 2], 0.5, "contains 2.0, outside the bounds"),
        ({"a": 0, "b": 0}, 0.5, "had no names"),
        ([0.5, 0.5], 1.5, "not within label_range"),
        ([0.5, 0.5], np.nan, "not within label_range"),
        ([0.5, 0.5], [0.5, 0.5], "should be one number"),
    ],
)
def test_invalid_update_is_rejected_without_state_change(x, y, message):
    live = simlab.learner(MIXTURE, bounds=[0, 1])
    live.update([0.2, 0.3], 1)
    before = pickle.dumps(live)
    with pytest.raises(simlab.InputError, match=message):
        live.update(x, y)
    assert pickle.dumps(live) == before


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("rank_tree", {}, "needs all examples beforehand"),
        ({"type": "mixture", "of": ["forecast_tree"]}, {}, "needs a Predictor's forecasts"),
        ("last_labl", {}, "Did you mean 'last_label'"),
        ({"type": "dyadic_tree", "depth": -1}, {}, "^depth: -1 is not allowed"),
        ("last_label", {"label_range": [1, 0]}, "^label_range: .* not an interval"),
        ("last_label", {"bounds": [1, 0]}, "^bounds: .* not an interval"),
    ],
)
def test_invalid_live_configuration_is_rejected_on_construction(spec, settings, message):
    with pytest.raises(simlab.InputError, match=message):
        simlab.learner(spec, **settings)


def test_out_of_range_prediction_is_attributed_to_learner():
    class OutOfRangeLearner(RecordingLearner):
        def predict(self, t, x):
            return 2.0

    with pytest.raises(simlab.GameError, match=r"OutOfRangeLearner failed .* outside label_range"):
        simlab.learner(OutOfRangeLearner).predict(0)


@pytest.mark.parametrize("name", ["auto", "ml_poly"])
def test_live_continuation_of_replay_handles_missing_expert(name):
    xs, ys = generate_stream(60, 3)
    xs[50][1] = np.nan

    def replay_prefix(round_count):
        data = {
            "y": ys[:round_count],
            **dict(zip("abc", np.transpose(xs[:round_count]), strict=True)),
        }
        table = {"type": "replay", "data": data, "example": [*"abc"], "label": "y", "experts": True}
        return simlab.play({"adversary": table, "label_range": [0, 1], "learners": {"it": name}})

    rows = [dict(zip("cba", reversed(x), strict=True)) for x in xs]
    predictions = run_live_learner(simlab.learner(replay_prefix(40)), rows, ys, 40)
    assert predictions == pytest.approx(replay_prefix(60).predictions[40:], abs=1e-9)
