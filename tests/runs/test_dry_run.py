"""Adversaries with `choose_example`, against components that require all examples in advance."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import simlab
from simlab.runs.game import runner
from simlab.scenario.study import load_study
from tests.support import make_record, make_setup, play_game

FAULTY_PREDICTOR = {"type": "faulty", "error_rate": 0.25}
NOISY_AND_DELAYED = {
    "noise": {"type": "gaussian", "std": 0.2},
    "timing": {"label_delay": {"type": "geometric", "mean": 3}, "forecast_delay": 2},
}


class IndependentAdversary(simlab.Adversary):
    """An adversary whose labels depend on the predictions and share `rng` with its examples."""

    def choose_example(self, t):
        return self.rng.random()

    def choose_label(self, t, x, prediction):
        return self.rng.random() / 4 + (0.0 if prediction > 0.5 else 0.75)


@simlab.compiled
class CompiledAdversary(simlab.Adversary):
    def choose_example(self, t):
        return self.rng.random()

    def choose_label(self, t, x, prediction):
        return self.rng.random() / 4 + (0.0 if prediction > 0.5 else 0.75)


class VectorAdversary(IndependentAdversary):
    dimension = 2

    def choose_example(self, t):
        return self.rng.random(2)


class ExactAdversary(IndependentAdversary):
    def choose_example(self, t):
        return Fraction(int(self.rng.integers(3**30)), 3**30)


class DependentAdversary(simlab.Adversary):
    """An adversary whose examples depend on the predictions from round `first_dependent`."""

    first_dependent: int = 7

    def start(self):
        self.last_prediction = 0.0

    def choose_example(self, t):
        return self.last_prediction if t >= self.first_dependent else self.rng.random()

    def choose_label(self, t, x, prediction):
        self.last_prediction = prediction
        return 1.0


@simlab.compiled
class CompiledVectorAdversary(simlab.Adversary):
    dimension = 2

    def start(self):
        self.example = np.zeros(2)

    def choose_example(self, t):
        return self.example

    def choose_label(self, t, x, prediction):
        if t >= 6:
            self.example[1] = prediction
        return 1.0


@pytest.mark.parametrize(
    ("adversary", "settings"),
    [
        (IndependentAdversary, {}),
        (IndependentAdversary, NOISY_AND_DELAYED),
        (CompiledAdversary, NOISY_AND_DELAYED),
        (VectorAdversary, {"function_class": "linear", "label_range": [0, 1], "loss": "squared"}),
        (ExactAdversary, {"function_class": "thresholds"}),
    ],
)
def test_online_regret_is_the_same_with_and_without_a_predictor(adversary, settings):
    scenario = {"adversary": adversary, "replicate": 1, **settings}
    actual = make_record("last_label", predictor=FAULTY_PREDICTOR, **scenario)
    assert actual.regret == make_record("last_label", **scenario).regret
    assert actual.mistakes == [25]
    assert actual.statistics["notes"] is None  # which would report a fallback to Python


@pytest.mark.parametrize("learner", ["rank_tree", "restart"])
@pytest.mark.parametrize("adversary", [IndependentAdversary, ExactAdversary])
def test_game_matches_replay_of_committed_examples_and_labels(adversary, learner):
    scenario = {"predictor": FAULTY_PREDICTOR, "function_class": "thresholds"}
    actual = play_game(learner, adversary=adversary, **scenario)
    assert ((actual.labels < 0.5) == (actual.predictions > 0.5)).all()

    class CommittedAdversary(simlab.Adversary):
        def commit_examples(self):
            return actual.examples

        def commit_labels(self, examples):
            return actual.labels

    expected = play_game(learner, adversary=CommittedAdversary, **scenario)
    assert actual.predictions == pytest.approx(expected.predictions, abs=1e-12)


def test_learners_of_a_replicate_share_one_dry_run():
    starts = []

    class CountingAdversary(IndependentAdversary):
        def start(self):
            starts.append(None)

    learners = {"first": "constant", "second": "last_label"}
    setup, shared = (
        make_setup(adversary=CountingAdversary, predictor=FAULTY_PREDICTOR, learners=learners),
        {},
    )
    for learner in learners:
        runner.run_game(setup, learner, shared=shared)
    assert len(starts) == 3


def test_search_for_worst_errors_keeps_the_examples():
    predictor = {"type": "faulty", "mistakes": 3, "pattern": "worst", "trials": 5}
    actual = play_game("restart", adversary=IndependentAdversary, predictor=predictor)
    assert actual.examples.tolist() == play_game(adversary=IndependentAdversary).examples.tolist()
    assert actual.mistakes.sum() == 3


def test_examples_may_depend_on_noise():
    class NoiseAdversary(simlab.Adversary):
        last_label = 0.0

        def choose_example(self, t):
            return self.last_label

        def choose_label(self, t, x, prediction):
            return 0.5

        def observe(self, t, x, y):
            self.last_label = y

    game = play_game(
        "last_label", adversary=NoiseAdversary, predictor=FAULTY_PREDICTOR, **NOISY_AND_DELAYED
    )
    assert game.examples[1:].tolist() == game.labels[:-1].tolist()


def test_labels_may_depend_on_the_forecast():
    class LabelsForecast(IndependentAdversary):
        def choose_label(self, t, x, prediction):
            return self.game.forecast[min(t + 1, self.game.horizon - 1)]

    game = play_game(adversary=LabelsForecast, predictor=FAULTY_PREDICTOR)
    assert (game.labels[:-1] != game.examples[1:]).tolist() == game.mistakes[1:].tolist()


def test_examples_may_depend_on_causal_predictor():
    scenario = {"adversary": "spoiler", "predictor": "last_value"}
    assert (
        play_game("rank_tree", **scenario).examples.tolist()
        == play_game(**scenario).examples.tolist()
    )


def test_spoiler_rejects_a_predictor_that_needs_the_examples():
    with pytest.raises(simlab.InputError, match="Use `predictor: last_value`"):
        make_setup(adversary="spoiler", predictor=FAULTY_PREDICTOR)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        ("last_label", {"adversary": DependentAdversary, "predictor": FAULTY_PREDICTOR}),
        ("rank_tree", {"adversary": DependentAdversary}),
        (
            "last_label",
            {
                "adversary": CompiledVectorAdversary,
                "predictor": FAULTY_PREDICTOR,
                "function_class": "none",
            },
        ),
    ],
)
def test_dependent_examples_fail_in_the_first_round_that_differs(learner, settings):
    with pytest.raises(simlab.GameError, match=r"failed in round 8 \(t = 7\).* dry run"):
        play_game(learner, **settings)


def test_online_learner_skips_dry_run_of_transductive_learner():
    setup = make_setup(
        adversary=DependentAdversary, learners={"online": "last_label", "other": "rank_tree"}
    )
    assert runner.run_game(setup, "online").examples[-1] == 1


def test_prediction_dependent_draw_count_fails_with_a_hint():
    class RareDrawAdversary(IndependentAdversary):
        def choose_label(self, t, x, prediction):
            return self.rng.random() if prediction > 0.5 else 1.0

    with pytest.raises(simlab.GameError, match=r"(?s)round 3 .*self\.rng\.spawn"):
        play_game("last_label", adversary=RareDrawAdversary, predictor=FAULTY_PREDICTOR)


def test_exception_in_the_dry_run_names_the_dry_run():
    class DividingAdversary(IndependentAdversary):
        def choose_label(self, t, x, prediction):
            return min(1.0, abs(1 / (prediction - 0.5)))

    with pytest.raises(simlab.GameError, match=r"(?s)round 1 .*ZeroDivisionError.*dry run"):
        play_game(
            {"type": "constant", "value": 0},
            adversary=DividingAdversary,
            predictor=FAULTY_PREDICTOR,
        )


ADVERSARY_SOURCE = """
from pathlib import Path

import simlab


class TrackingAdversary(simlab.Adversary):
    texts: list[str] = []
    file: Path = Path("unused")
    step: float = 0.5

    def start(self):
        self.example = 0.0

    def choose_example(self, t):
        return self.example

    def choose_label(self, t, x, prediction):
        self.example = (prediction + self.rng.random()) / 2
        return float(prediction < 0.5 and LABEL_CONDITION)
"""
SCENARIO_YAML = """
horizon: 20
function_class: thresholds
replicates: 2
learners: {online: last_label}
"""
ADVERSARY_YAML = r"""{type: "my plugins/chaser.py:TrackingAdversary", step: 1e-9, file: "a, b.csv",
  texts: ["1e3", "no", "a: b, {c} #d", "two\nlines", "it's \"é\"", "", "\e[1m", "[bold]", "010"]}"""


@pytest.mark.parametrize("label_condition", ["True", "self.game.forecast[-1] < 2"])
def test_both_suggested_scenarios_run_with_the_same_parameters(command, write, label_condition):
    write(
        "study/my plugins/chaser.py", ADVERSARY_SOURCE.replace("LABEL_CONDITION", label_condition)
    )
    write("study/a, b.csv")
    faulty = "predictor: {type: faulty, error_rate: 0.25}"
    original = write("study/game.yaml", f"{SCENARIO_YAML}adversary: {ADVERSARY_YAML}\n{faulty}")
    status, output, errors = command("run", original, "--jobs", 1)
    assert status == 1
    lines = [line.strip() for line in (output + errors).splitlines()]
    precomputed, spoiler, last_value = (
        line for line in lines if line.startswith(("adversary: {", "predictor: {"))
    )
    assert str(Path.cwd()) not in precomputed + spoiler
    expected = next(load_study(original).iter_points()).setup.scenario.adversary.to_data()
    for replacement in (f"{precomputed}\n{faulty}", f"{spoiler}\n{last_value}"):
        pasted = write("study/pasted.yaml", SCENARIO_YAML + replacement)
        adversary = next(load_study(pasted).iter_points()).setup.scenario.adversary
        assert adversary.keys["base"].to_data() == expected
        assert simlab.play(pasted).mistakes.sum() == 5
