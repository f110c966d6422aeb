"""End-to-end tests of vector and complex labels against closed forms."""

import re

import numpy as np
import pytest

import simlab
from support import make_record, make_setup, play_game

GAME = {
    "loss": "squared",
    "label_range": [-2, 6],
    "function_class": {"type": "linear", "radius": 99},
}
SHAPES = [
    ({}, (2,), float),
    ({"outputs": 3}, (3,), float),
    ({"complex_labels": True}, (), complex),
    ({"complex_labels": True, "outputs": 2}, (2,), complex),
]
NOISE = {"type": "gaussian", "std": 1.5}


def to_coordinates(labels):
    return np.ascontiguousarray(labels).reshape(len(labels), -1).view(float)


def compute_least_squares_loss(examples, labels):
    return np.linalg.lstsq(examples.reshape(len(labels), -1), to_coordinates(labels))[1].sum()


@pytest.mark.parametrize("adversary", ["vector_stochastic", "vector_greedy"])
@pytest.mark.parametrize(("params", "shape", "dtype"), SHAPES)
def test_best_loss_matches_least_squares(adversary, params, shape, dtype):
    options = {**GAME, "adversary": {"type": adversary, "dimension": 2, **params}, "noise": NOISE}
    game, record = play_game("last_label", **options), make_record("last_label", **options)
    assert (game.labels.shape[1:], game.labels.dtype) == (shape, dtype)
    steps = np.diff(to_coordinates(game.labels), axis=0, prepend=2)
    assert record.learner_loss[-1] == pytest.approx((steps**2).sum())
    assert record.best_loss[-1] == pytest.approx(
        compute_least_squares_loss(game.examples, game.labels)
    )
    assert record.greatest_loss == pytest.approx(100 * 64 * steps.shape[1])


def test_targets_alternate_real_and_imaginary_parts():
    targets = [{"type": "constant", "value": value} for value in (1, 2, 3, 4)]
    adversary = {"type": "vector_stochastic", "outputs": 2, "complex_labels": True}
    game = play_game(adversary=adversary | {"targets": targets}, **GAME)
    assert (game.labels == [1 + 2j, 3 + 4j]).all()


@pytest.mark.parametrize("function_class", ["linear", "rkhs", "analytic"])
def test_sampled_complex_member_has_near_zero_best_loss(function_class):
    adversary = {"type": "vector_stochastic", "complex_labels": True}
    game = make_record(**GAME | {"function_class": function_class}, adversary=adversary)
    assert game.best_loss[-1] < 1e-3 * game.learner_loss[-1]


@pytest.mark.parametrize(("labels", "label"), [("flip", -2 - 2j), ("push", -2 + 6j)])
def test_greedy_adversary_chooses_coordinates_independently(labels, label):
    targets = [{"type": "constant", "value": value} for value in (2.5, 3.5)]
    adversary = {"type": "vector_greedy", "complex_labels": True, "labels": labels}
    game = play_game(
        {"type": "constant", "value": 3}, adversary=adversary | {"targets": targets}, **GAME
    )
    assert (game.labels == label).all()


@pytest.mark.parametrize(
    ("noise", "variance"),
    [
        *[({"type": name, "std": 0.3}, 0.09) for name in ("gaussian", "uniform", "laplace")],
        ("bernoulli", 15),
        ({"type": "flip", "probability": 0.5}, 1),
    ],
)
def test_noise_is_independent_across_real_coordinates(noise, variance):
    target = {"type": "constant", "value": 1}
    adversary = {
        "type": "vector_stochastic",
        "complex_labels": True,
        "outputs": 2,
        "target": target,
    }
    labels = play_game(adversary=adversary, noise=noise, horizon=20_000, **GAME).labels
    assert np.cov(to_coordinates(labels).T) / variance == pytest.approx(np.eye(4), abs=0.06)


def test_adaptive_and_committed_labels_have_same_noise_and_clip_count():
    max_target = {"target": {"type": "constant", "value": 6}, "complex_labels": True, "outputs": 2}
    committed, adaptive = (
        play_game(adversary={**max_target, **params}, noise=NOISE, **GAME)
        for params in ({"type": "vector_stochastic"}, {"type": "vector_greedy", "labels": "push"})
    )
    assert (committed.labels == adaptive.labels).all()
    saturated_count = (to_coordinates(adaptive.labels) == 6).any(axis=1).sum()
    assert committed.clipped_count == adaptive.clipped_count == saturated_count


@pytest.mark.parametrize(("params", "shape", "dtype"), SHAPES)
def test_delayed_vector_labels_match_closed_forms(params, shape, dtype):
    options = {"adversary": {"type": "vector_stochastic", **params}, "noise": NOISE, **GAME}
    game = play_game("last_label", timing={"label_delay": 3}, **options)
    assert (game.predictions[4:] == game.labels[:-4]).all()
    assert (to_coordinates(game.predictions[:4]) == 2).all()

    game = play_game({"type": "aar", "ridge": 1}, timing={"label_delay": 3}, **options)
    x, y = game.examples, to_coordinates(game.labels)
    expected = x[4:, None] * (x[:, None] * y).cumsum(axis=0)[:-4]
    expected /= (1 + (x**2).cumsum()[:-4] + x[4:] ** 2)[:, None]
    assert to_coordinates(game.predictions)[4:] == pytest.approx(expected.clip(-2, 6))


def test_out_of_range_coordinate_raises():
    targets = ["constant", {"type": "constant", "value": 7}]
    adversary = {"type": "vector_stochastic", "complex_labels": True, "targets": targets}
    with pytest.raises(simlab.GameError, match=r"\(2\+7j\), which is outside label_range"):
        play_game(adversary=adversary, **GAME)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "absolute"}, "only real labels"),
        ({"function_class": "monotone"}, "only real labels"),
        ({"learner": "dyadic_tree"}, "only real labels"),
        ({"adversary": {"type": "vector_stochastic", "targets": ["sine"]}}, "1 functions for 2"),
    ],
)
def test_invalid_configuration_is_rejected(params, message):
    with pytest.raises(simlab.InputError, match=message):
        make_setup(**{**GAME, "adversary": "vector_stochastic", **params})


@pytest.fixture
def table(tmp_path):
    rows = np.random.default_rng(0).integers(-9, 10, (40, 5)).astype(float)
    np.savetxt(tmp_path / "wind.csv", rows, "%g", ",", header="x,a,b,c,d", comments="")
    return {"type": "replay", "file": str(tmp_path / "wind.csv"), "example": "x"}, rows


@pytest.mark.parametrize(("columns", "is_complex"), [("abc", False), ("ab", True), ("abcd", True)])
def test_table_with_vector_labels_produces_correct_results_directory(
    table, tmp_path, columns, is_complex
):
    (replay, rows), directory = table, tmp_path / "out"
    labels = rows[:, 1 : 1 + len(columns)]
    scenario = {
        "loss": "squared",
        "function_class": GAME["function_class"],
        "adversary": replay | {"label": list(columns), "complex_labels": is_complex},
        "learners": {"last": "last_label"},
        "record": {"rounds": True, "checkpoints": [20]},
    }
    simlab.run(scenario, directory, jobs=1, progress=False)
    results = simlab.load(directory)
    assert results.rounds["label"].to_list() == labels.tolist()
    assert results.rounds["prediction"].to_list()[1:] == labels[:-1].tolist()
    losses = (np.diff(labels, axis=0, prepend=0) ** 2).sum(axis=1)
    assert results.rounds["learner_loss"].to_numpy() == pytest.approx(losses)
    regrets = [
        losses[:t].sum() - compute_least_squares_loss(rows[:t, 0], labels[:t]) for t in (20, 40)
    ]
    assert results.regret["regret"].to_list() == pytest.approx(regrets)
    assert results.summary["regret"].item() == pytest.approx(regrets[-1])
    assert (directory / "regret.png").stat().st_size > 5000
    fields = re.findall(r"<td>([\d.]+)</td>", (directory / "report.html").read_text())
    assert pytest.approx(regrets[-1], rel=1e-3) in list(map(float, fields))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"label": ["a", "b", "c"], "complex_labels": True}, "in pairs"),
        ({"label": []}, "the list is empty"),
        ({"label": ["a", "b"]}, "outside `label_range`"),
    ],
)
def test_invalid_label_columns_are_rejected(table, params, message):
    with pytest.raises(simlab.InputError, match=message):
        make_setup(adversary=table[0] | params, **GAME)


@pytest.mark.parametrize(
    ("adversary", "expected"),
    [
        ({"type": "vector_stochastic", "targets": [{"type": "constant", "value": 1}] * 2}, 1),
        ({"type": "vector_greedy"}, 1),
        ({"type": "vector_stochastic"}, None),
        ({"type": "vector_greedy", "labels": "push"}, None),
    ],
)
def test_default_target_needs_a_class_only_if_it_is_used(adversary, expected):
    scenario = {"horizon": 1, "loss": "squared", "adversary": adversary}
    scenario["learners"] = {"a": "constant"}
    if expected is None:
        with pytest.raises(simlab.InputError, match="needs a class of functions"):
            simlab.play(scenario)
    else:
        assert simlab.play(scenario).labels.tolist() == [[expected, expected]]
