from fractions import Fraction

import pytest

import simlab
from simlab.complexity.streams import build_committed_stream
from tests.support import make_setup, play_game

NOISE = {"type": "gaussian", "std": 0.3}


class FeedbackAdversary(simlab.Adversary):
    """Adversary whose examples depend on the predictions, the noisy labels and `self.rng`."""

    def start(self):
        self.example = 0.5

    def choose_example(self, t):
        return self.example

    def choose_label(self, t, x, prediction):
        self.last_prediction = prediction
        return float(prediction < 0.5)

    def observe(self, t, x, y):
        self.example = (self.last_prediction + y + self.rng.random()) / 3


class ExactFeedbackAdversary(FeedbackAdversary):
    def choose_example(self, t):
        return Fraction(self.example) / 3


def make_precomputed(base=FeedbackAdversary, reference_learner="last_label", **parameters):
    return {
        "type": "precomputed",
        "base": base,
        "reference_learner": reference_learner,
    } | parameters


def get_stream(game):
    return game.examples.tolist(), game.labels.tolist()


@pytest.mark.parametrize(
    ("base", "reference_learner", "settings"),
    [
        (FeedbackAdversary, "dyadic_tree", {}),
        (FeedbackAdversary, "last_label", {"noise": NOISE, "replicate": 2}),
        (
            FeedbackAdversary,
            "last_label",
            {"timing": {"label_delay": {"type": "geometric", "mean": 3}}},
        ),
        (ExactFeedbackAdversary, "last_label", {"function_class": "thresholds"}),
        ("greedy", "rank_tree", {"noise": NOISE}),
    ],
)
def test_stream_equals_reference_game_for_every_learner_and_error_rate(
    base, reference_learner, settings
):
    expected = play_game(reference_learner, adversary=base, **settings)
    adversary = make_precomputed(base, reference_learner)
    for learner, error_rate in [("constant", 0), ("restart", 0.1), ("rank_tree", 0.5)]:
        predictor = {"type": "faulty", "error_rate": error_rate}
        actual = play_game(learner, adversary=adversary, predictor=predictor, **settings)
        assert get_stream(actual) == get_stream(expected)
        assert actual.clipped_count == expected.clipped_count
        assert actual.drew_random


def test_base_adversary_reads_forecast_of_reference_predictor():
    adversary = make_precomputed("spoiler", reference_predictor="last_value")
    expected = play_game("last_label", adversary="spoiler", predictor="last_value")
    assert get_stream(play_game(adversary=adversary, predictor="perfect")) == get_stream(expected)


def test_worst_error_search_preserves_stream():
    predictor = {"type": "faulty", "mistakes": 3, "pattern": "worst", "trials": 5}
    actual = play_game("restart", adversary=make_precomputed(), predictor=predictor, noise=NOISE)
    assert get_stream(actual) == get_stream(
        play_game("last_label", adversary=FeedbackAdversary, noise=NOISE)
    )


def test_complexity_measures_read_the_same_stream():
    actual = build_committed_stream(make_setup(adversary=make_precomputed(), noise=NOISE), 0)
    assert get_stream(actual) == get_stream(
        play_game("last_label", adversary=FeedbackAdversary, noise=NOISE)
    )


@pytest.mark.parametrize(
    ("adversary", "parameter"),
    [
        (make_precomputed(reference_learner="restart"), "reference_learner"),
        (make_precomputed(base="spoiler"), "base"),
    ],
)
def test_reference_game_does_not_use_the_scenario_predictor(adversary, parameter):
    with pytest.raises(simlab.InputError, match="`reference_predictor: last_value`") as error:
        make_setup(adversary=adversary, predictor="perfect")
    assert error.value.path == ("adversary", parameter)


def test_table_as_base_is_rejected(write):
    base = {
        "type": "replay",
        "file": write("a.csv", "x,y\n0,1\n1,0\n"),
        "example": "x",
        "label": "y",
    }
    with pytest.raises(simlab.InputError, match="Use `base` as `adversary` directly"):
        make_setup(adversary=make_precomputed(base))


def test_failure_names_the_reference_game():
    class FailingLearner(simlab.Learner):
        def predict(self, t, x):
            return 1 / (3 - t)

    with pytest.raises(
        simlab.GameError, match=r"(?s)FailingLearner failed in round 4 .*reference game"
    ):
        play_game(adversary=make_precomputed(reference_learner=FailingLearner))
