import itertools
import math
from typing import ClassVar

import numpy as np
import pytest

import simlab
from simlab.compiler.native import CompilationContext, is_jit_enabled
from simlab.kernel.rounds import DROPPED_DELAY, replay_rounds
from simlab.learners.delays.backlog import compute_effective_horizon
from simlab.learners.trees.rank_tree import RankTree
from simlab.scenario.label_delays import compute_total_delay
from support import make_record, make_setup, play_game

CONSTANTS = {"type": "finite", "members": [0, 1]}
LIPSCHITZ = {"type": "lipschitz", "constant": 1}
TIMINGS = {
    "fixed": {"label_delay": 5},
    "geometric": {"label_delay": {"type": "geometric", "mean": 4}},
    "batch": {"label_delay": {"type": "batch", "every": 12}},
    "dropped": {"label_drop_rate": 0.1, "label_delay": {"type": "uniform", "high": 6}},
    "late forecasts too": {"label_delay": 2, "forecast_delay": 3},
}
DELAY_AWARE_LEARNERS = [
    {"type": "cover", "scale": 0.25},
    "rank_tree",
    "forecast_tree",
    "restart",
    {"type": "restart", "base": {"type": "cover", "scale": 0.25}},
    "pieces",
    "robust",
    {"type": "mixture", "of": ["rank_tree", "dyadic_tree"]},
    {"type": "interleaved", "base": "rank_tree"},
]


class AlternatingAdversary(simlab.Adversary):
    """An adversary that alternates runs of `run` equal labels, then plays only 1."""

    run: int = 16
    switch: float = 0.8

    def commit_examples(self):
        return np.full(self.game.horizon, 0.5)

    def commit_labels(self, examples):
        t = np.arange(len(examples))
        return np.where(t < self.switch * len(t), (t + self.run // 2) // self.run % 2, 1.0)


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("learner", DELAY_AWARE_LEARNERS, ids=str)
def test_bound_holds_under_every_delay_type(learner, timing):
    params = {"timing": TIMINGS[timing], "predictor": {"type": "faulty", "mistakes": 3}}
    for adversary in (AlternatingAdversary, "greedy"):
        result = make_record(learner, adversary=adversary, horizon=400, **params)
        assert result.regret <= result.bound


@pytest.mark.parametrize("rate", [0.3, 2])
def test_hedge_bound_holds_for_all_labels_and_arrival_orders(rate):
    horizon, ratios = 4, []
    learner = {"type": "hedge", "rate": rate}
    setup = make_setup(learner, function_class=CONSTANTS, horizon=horizon)
    game, spec = setup.build_game(delayed=True, longest_delay=3), setup.scenario.learners["learner"]
    for delays in itertools.product(
        *([*range(horizon - t), DROPPED_DELAY] for t in range(horizon))
    ):
        for labels in itertools.product([0.0], *[[0.0, 1.0]] * (horizon - 1)):
            hedge, labels = spec.build(game), np.array(labels)
            hedge.enter(game, None)
            predictions = replay_rounds(hedge, 0, np.zeros(horizon), labels, np.array(delays))
            regret = abs(predictions - labels).sum() - min(labels.sum(), horizon - labels.sum())
            delay_bound = (
                math.log(2) / rate
                + rate * (horizon + 2 * compute_total_delay(np.array(delays))) / 8
            )
            assert regret <= hedge.bound() <= delay_bound + 1e-12
            ratios.append(regret / hedge.bound())
    assert max(ratios) > 0.5


@pytest.mark.parametrize(
    ("learner", "function_class"), [("hedge", CONSTANTS), ("rank_tree", "thresholds")]
)
def test_worst_case_delayed_regret_exceeds_undelayed_bound(learner, function_class):
    game = {"function_class": function_class, "horizon": 2048}
    undelayed, search = play_game(learner, **game).bound, {"type": "worst_case", "trials": 12}
    delayed = make_record(learner, adversary=search, timing={"label_delay": 8}, **game)
    assert undelayed < delayed.regret <= delayed.bound <= math.sqrt(17) * undelayed


def test_fixed_delay_bound_matches_effective_horizon_formula():
    transcript = play_game(
        "hedge", function_class=CONSTANTS, timing={"label_delay": 7}, horizon=300
    )
    assert transcript.total_delay == sum(min(t, 7) for t in range(300))
    assert compute_effective_horizon(300, 7) == 300 + 2 * transcript.total_delay
    assert transcript.bound == pytest.approx(
        math.sqrt(compute_effective_horizon(300, 7) * math.log(2) / 2)
    )


def test_mixture_bound_adds_hedge_term_to_delayed_sublearner_bound():
    params = {"timing": {"label_delay": 7}, "horizon": 300}
    mixed = play_game({"type": "mixture", "of": ["rank_tree", "dyadic_tree"]}, **params)
    term = math.sqrt(compute_effective_horizon(300, 7) * math.log(2) / 2)
    assert mixed.bound == pytest.approx(play_game("rank_tree", **params).bound + term)


def test_pieces_bound_sums_delayed_bounds_of_pieces():
    params = {"timing": {"label_delay": 7}, "predictor": "perfect"}
    pieces = play_game({"type": "pieces", "count": 4}, horizon=400, **params)
    assert pieces.bound == pytest.approx(4 * play_game("rank_tree", horizon=100, **params).bound)


def test_rate_depends_on_configured_delay_and_not_on_samples():
    def get_rate(replicate, **timing):
        transcript = play_game("rank_tree", timing=timing, replicate=replicate)
        return transcript.learner._paths.rate

    geometric = {"type": "geometric", "mean": 3}
    assert get_rate(0, label_delay=geometric) == get_rate(1, label_delay=geometric) < get_rate(0)
    assert get_rate(0, label_delay=geometric) == get_rate(
        0, label_delay={"type": "batch", "every": 7}
    )
    assert get_rate(0, label_drop_rate=0.3) == get_rate(0)


def test_dropped_label_adds_loss_range_to_bound():
    game = {"function_class": CONSTANTS, "horizon": 4000}
    dropped_bound = play_game("hedge", timing={"label_drop_rate": 0.01}, **game).bound
    count = dropped_bound - play_game("hedge", **game).bound
    assert count == pytest.approx(round(count))
    assert 20 < count < 60


@pytest.mark.parametrize("learner", ["restart", "robust", "growing_tree"])
def test_compiled_and_interpreted_games_have_same_bound(learner):
    params = {"timing": TIMINGS["dropped"], "predictor": {"type": "faulty", "mistakes": 9}}
    compiled = play_game(learner, **params)
    with CompilationContext(plugins=False):
        assert play_game(learner, **params).bound == pytest.approx(compiled.bound)
    assert is_jit_enabled(compiled.learner)


class TighterBoundLearner(RankTree):
    def bound(self):
        return 1.0


@pytest.mark.parametrize(
    ("learner", "params"),
    [
        (TighterBoundLearner, {}),
        ({"type": "restart", "base": TighterBoundLearner}, {}),
        ({"type": "mixture", "of": ["dyadic_tree", "constant"]}, {}),
        ({"type": "adahedge", "of": ["rank_tree", "constant"]}, {}),
        ("epsilon_search", {}),
        ("rank_tree", {"adversary": {"type": "stochastic", "dimension": 2}}),
        ({"type": "interleaved", "copies": 3}, {}),
    ],
    ids=str,
)
def test_bound_is_none_if_proof_excludes_delays(learner, params):
    game = {"function_class": LIPSCHITZ, "predictor": "perfect", "horizon": 40, **params}
    assert play_game(learner, **game).bound
    delayed = play_game(learner, timing={"label_delay": 3}, **game)
    assert delayed.bound is None
    assert "late or dropped" in delayed.no_bound_reason


class NoDelayLearner(simlab.TransductiveLearner):
    """A learner that asserts undelayed labels and examples equal to `self.examples`."""

    bound_covers_delays: ClassVar[bool] = False

    def start(self):
        self.labels = [0.5]

    def predict(self, t, x):
        assert (len(self.labels), x) == (t + 1, self.examples[t])
        assert not self.game.delayed
        return self.labels[-1]

    def update(self, t, x, y):
        self.labels.append(y)

    def bound(self):
        return 1000.0 * self.game.horizon


@pytest.mark.parametrize(
    "delay", [4, {"type": "uniform", "high": 4}, {"type": "batch", "every": 5}], ids=str
)
def test_interleaved_copies_receive_undelayed_labels(delay):
    learner = {"type": "interleaved", "base": NoDelayLearner}
    transcript = play_game(learner, timing={"label_delay": delay}, horizon=103)
    assert np.array_equal(transcript.predictions[5:], transcript.labels[:-5])
    truncated_count = sum(
        len(copy.labels) == copy.game.horizon for copy in transcript.learner.parts
    )
    assert transcript.bound == 103_000 + truncated_count
    assert truncated_count <= 4


def test_interleaved_without_delay_matches_base():
    standalone, interleaved = (
        play_game(name, function_class=LIPSCHITZ) for name in ("dyadic_tree", "interleaved")
    )
    assert np.array_equal(standalone.predictions, interleaved.predictions)
    assert standalone.bound == interleaved.bound
    assert is_jit_enabled(interleaved.learner)


def test_interleaved_supports_restart_and_rejects_forecast_base():
    params = {"timing": {"label_delay": 2}, "predictor": {"type": "faulty", "mistakes": 2}}
    base = {"type": "interleaved", "base": NoDelayLearner}
    assert play_game({"type": "restart", "base": base}, **params).bound > 100_000
    with pytest.raises(simlab.InputError, match="reads the forecast"):
        make_setup({"type": "interleaved", "base": "restart"}, **params)


def test_interleaved_requires_copies_if_max_delay_is_unknown():
    class CustomDelay(simlab.delays.Delay):
        def draw(self, count):
            return np.full(count, 2)

    params = {"timing": {"label_delay": {"type": CustomDelay}}, "function_class": LIPSCHITZ}
    with pytest.raises(simlab.InputError, match="copies: is required"):
        make_setup("interleaved", **params)
    assert play_game({"type": "interleaved", "copies": 3}, **params).bound


def test_worst_case_delayed_regret_is_near_hedge_bound():
    game = {"function_class": CONSTANTS, "timing": {"label_delay": 8}, "horizon": 1024}
    result = make_record("hedge", adversary={"type": "worst_case", "trials": 12}, **game)
    assert 0.6 * result.bound < result.regret <= result.bound
