import sys

import numpy as np
import pytest
from expert_support import make_scripted_game

import simlab
from support import play_game

pytest.importorskip("river")
from river import compose, ensemble, linear_model, optim, preprocessing

NOISE = {"type": "gaussian", "std": 0.2}
PIPELINE_STEPS = [
    "preprocessing.StandardScaler",
    {"type": "linear_model.LinearRegression", "optimizer": {"type": "optim.SGD", "lr": 0.3}},
]


def play_river(model, **params):
    return play_game({"type": "river", "model": model}, noise=NOISE, **params)


def make_pipeline():
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.3))


def predict_with_river(model, features, labels):
    predictions = []
    for x, y in zip(features, labels.tolist(), strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return np.clip(predictions, 0, 1)


def test_yaml_pipeline_matches_direct_river_predictions():
    game = play_river(PIPELINE_STEPS)
    expected = predict_with_river(make_pipeline(), [{"x": x} for x in game.examples], game.labels)
    assert game.predictions == pytest.approx(expected)


def test_pipeline_accepts_nested_lists_and_frozendicts():
    optimizer = frozendict(PIPELINE_STEPS[1]["optimizer"])
    nested = [PIPELINE_STEPS[0], [frozendict(PIPELINE_STEPS[1], optimizer=optimizer)]]
    assert play_river(nested).predictions == pytest.approx(play_river(PIPELINE_STEPS).predictions)


def test_model_instance_is_cloned_per_game_and_not_mutated():
    def build_model():
        features = compose.Select("x0") + compose.FuncTransformer(lambda x: {"s": x["x1"] ** 2})
        return features | make_pipeline()

    model = build_model()
    for _ in range(2):
        game = play_river(
            model, function_class="experts", adversary={"type": "stochastic", "dimension": 2}
        )
        features = [{"x0": a, "x1": b} for a, b in game.examples]
        assert game.predictions == pytest.approx(
            predict_with_river(build_model(), features, game.labels)
        )
    assert model.predict_one({"x0": 0.0, "x1": 0.0}) == 0


@pytest.mark.parametrize(
    "model_factory", [make_pipeline, lambda: ensemble.BaggingRegressor(make_pipeline())]
)
def test_trained_instance_is_rejected_and_clone_is_accepted(model_factory):
    model = model_factory()
    model.learn_one({"x": 1.0}, 100.0)
    with pytest.raises(ValueError, match="has been trained"):
        play_river(model)
    assert play_river(model.clone()).predictions[0] == 0


@pytest.mark.parametrize("dimension", [1, 300])
def test_default_model_learns_from_unscaled_columns(dimension):
    unit_examples = np.random.default_rng(0).random((600, dimension))
    labels = 0.3 + 0.4 * unit_examples.mean(axis=1)
    game = play_game(
        "river",
        function_class="none",
        **make_scripted_game(1e4 * unit_examples.squeeze(), labels, (0, 1e4)),
    )
    assert abs(game.predictions - labels)[-100:].mean() < 0.05


def test_clipped_predictions_are_counted():
    examples = np.random.default_rng(0).uniform(0, 1e4, 50)
    diverging = {"type": "river", "model": "linear_model.LinearRegression"}
    game = play_game(diverging, **make_scripted_game(examples, np.full(50, 0.5), (0, 1e4)))
    assert game.learner.clipped_predictions == 49  # all but the first, which is 0


def test_nested_neighbour_search_is_seeded():
    """KNN search is randomized after 500 rounds, which affects results in high dimension."""
    model = {"type": "ensemble.BaggingRegressor", "model": "neighbors.KNNRegressor", "n_models": 2}
    stream = {"type": "stochastic", "dimension": 30, "target": "sine"}
    game = {"function_class": "experts", "adversary": stream, "horizon": 530}
    first, repeated = (
        play_game({"type": "river", "model": model}, **game).predictions for _ in range(2)
    )
    assert (first == repeated).all()


def test_model_seed_is_derived_from_replicate():
    spec = {"type": "ensemble.BaggingRegressor", "model": PIPELINE_STEPS, "n_models": 2}
    instance = ensemble.BaggingRegressor(make_pipeline(), n_models=2, seed=1)
    for model in (spec, instance):
        stream = {"adversary": {"type": "stochastic", "examples": "grid", "target": "sine"}}
        first, repeated, other = (
            play_game({"type": "river", "model": model}, replicate=replicate, **stream).predictions
            for replicate in (0, 0, 1)
        )
        assert (first == repeated).all()
        assert (first != other).any()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("linear_model.LinearRegresion", "Did you mean 'LinearRegression'"),
        ("LinearRegression", "Example: linear_model.LinearRegression"),
        ({"type": "linear_model.LinearRegression", "l3": 1}, "no parameter 'l3'"),
        ("linear_model.LogisticRegression", "not a regressor"),
        ("preprocessing.StandardScaler", "not a regressor"),
        (["preprocessing.StandardScaler", "linear_model.LogisticRegression"], "not a regressor"),
        (PIPELINE_STEPS[::-1], "does not transform"),
        ("ensemble.BaggingRegressor", "missing 1 required"),
        ([], "no estimator"),
        ("pathlib.Path", "no estimator"),
        ("base.base.inspect.Signature", "no estimator"),
        ("stream.Cache", "no estimator"),
        ({"type": "linear_model.LinearRegression", "loss": {"type": "os.getcwd"}}, "no estimator"),
    ],
)
def test_invalid_or_non_regressor_model_is_rejected(model, message):
    with pytest.raises(simlab.InputError, match=message):
        play_river(model)


def test_missing_river_error_includes_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "river", None)
    with pytest.raises(simlab.InputError, match="pip install --only-binary :all: river"):
        play_game("river")
