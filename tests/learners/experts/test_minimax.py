import itertools
import math

import numpy as np
import pytest
from expert_support import generate_hard_games, make_scripted_game

import simlab
from simlab.classes.thresholds import Thresholds
from support import make_record, make_setup, play_game

CONSTANTS = {"type": "bounded_variation", "variation": 0}
LIPSCHITZ = {"type": "lipschitz", "constant": 1}
VARIATION = {"type": "bounded_variation", "variation": 1}
PLAYOUTS = {"type": "minimax", "exact_up_to": 0, "playouts": 2}


def make_sorted_examples(count):
    return np.linspace(0, 1, count)


@pytest.mark.parametrize(
    ("function_class", "examples", "value"),
    [
        *zip(
            [CONSTANTS] * 5,
            map(make_sorted_examples, range(1, 6)),
            [1 / 2, 1 / 2, 3 / 4, 3 / 4, 15 / 16],
            strict=True,
        ),
        *zip(
            ["thresholds"] * 4,
            map(make_sorted_examples, range(2, 6)),
            [3 / 4, 1, 19 / 16, 11 / 8],
            strict=True,
        ),
        ("thresholds", [0.2, 0.7, 0.2, 0.7], 7 / 8),
        ("monotone", make_sorted_examples(4), 19 / 16),
        (LIPSCHITZ, make_sorted_examples(3), 9 / 8),
        (LIPSCHITZ, make_sorted_examples(4), 5 / 4),
        (VARIATION, make_sorted_examples(3), 11 / 8),
        (VARIATION, make_sorted_examples(4), 13 / 8),
    ],
)
def test_regret_equals_game_value_on_all_binary_sequences(function_class, examples, value):
    for labels in itertools.product([0, 1], repeat=len(examples)):
        result = make_record(
            "minimax", function_class=function_class, **make_scripted_game(examples, labels)
        )
        assert result.regret == pytest.approx(value, abs=1e-12)
        assert result.bound == pytest.approx(value, abs=1e-12)
        assert not result.bound_in_expectation


def test_interior_labels_do_not_exceed_game_value():
    rng = np.random.default_rng(0)
    for _ in range(40):
        game = make_scripted_game(rng.random(4), rng.choice([-2, -1, 1, 1.3, 4], 4))
        result = make_record("minimax", function_class="thresholds", label_range=[-2, 4], **game)
        assert result.regret <= result.bound + 1e-12
        assert result.bound == pytest.approx(6 * 19 / 16)


def test_out_of_range_members_have_bound_only_under_absolute_loss():
    game = make_scripted_game([[-1, 0.5], [2, 0.2], [0.3, 3]], [0, 1, 1], bounds=(-1, 3))
    result = make_record("minimax", function_class="experts", **game)
    assert result.regret == pytest.approx(result.bound)
    assert make_record("minimax", function_class="experts", loss="squared", **game).bound is None


def test_exact_strategy_is_within_bound_under_convex_losses():
    for game in generate_hard_games(lambda width: "thresholds", [1, 4]):
        result = make_record("minimax", **game)
        assert result.regret <= result.bound + 1e-12 * result.greatest_loss, game
        assert not result.bound_in_expectation


@pytest.mark.parametrize("function_class", ["thresholds", VARIATION, LIPSCHITZ])
def test_playout_bound_holds_if_proved_and_is_otherwise_none(function_class):
    learner = {**PLAYOUTS, "playouts": 16}
    for labels in "flip", "push":
        game = {"function_class": function_class, "horizon": 30}
        game["adversary"] = {"type": "greedy", "labels": labels}
        result = make_record(learner, **game)
        assert result.regret < result.bound < 30 / 2
    assert "no bound is proved" in play_game(learner, loss="squared", **game).no_bound_reason
    pinball = play_game(learner, loss={"type": "pinball", "quantile": 0.7}, **game)
    assert (pinball.bound is None) == (function_class == LIPSCHITZ)


class CustomThresholds(Thresholds):
    """A subclass that overrides `best`, which disables the tree-based playouts."""

    def best(self, examples, labels, loss):
        return super().best(examples, labels, loss)


@pytest.mark.parametrize("function_class", ["thresholds", "monotone", CustomThresholds])
def test_playouts_converge_to_exact_strategy(function_class):
    game = make_scripted_game([0.3, 0.9, 0.1, 0.3, 0.5], [1, 0, 0.4, 0, 1])
    playouts = 400 if function_class is CustomThresholds else 10**5
    sampled = play_game({**PLAYOUTS, "playouts": playouts}, function_class=function_class, **game)
    exact = play_game("minimax", function_class="thresholds", **game)
    assert sampled.predictions == pytest.approx(exact.predictions, abs=2 / math.sqrt(playouts))
    excess = math.sqrt(5 * (5 * math.log(2) + 21) / playouts)
    assert sampled.bound == pytest.approx(exact.bound + excess, abs=3 / math.sqrt(playouts))


def test_playout_tree_matches_penalised_path_enumeration():
    """Enumerate all paths and sign sequences. The optimal penalty is 1 for 6 rounds."""
    examples, labels = np.array([0.5, 0.1, 0.9, 0.3, 0.5, 0.7]), [1, 0, 0, 1, 1, 0]
    paths = np.array(list(itertools.product([0, 1], repeat=5)))
    values = paths[:, np.unique(examples, return_inverse=True)[1]] - 0.5
    signs = np.array(list(itertools.product([-1, 1], repeat=6)))
    best = (signs @ values.T - abs(np.diff(paths)).sum(axis=1)).max(axis=1).reshape((2,) * 6)
    expected = [0.5 + np.diff(best[*labels[:t]].reshape(2, -1).mean(1))[0] / 2 for t in range(6)]
    learner = {**PLAYOUTS, "playouts": 10**5}
    transcript = play_game(
        learner, function_class=VARIATION, **make_scripted_game(examples, labels)
    )
    assert transcript.predictions == pytest.approx(expected, abs=0.005)
    assert transcript.bound == pytest.approx(best.mean() + 1, abs=0.06)


@pytest.mark.parametrize(
    "stream",
    [
        {"adversary": {"type": "greedy", "labels": "flip"}},
        {"adversary": {"type": "greedy", "labels": "push"}},
        {"adversary": {"type": "worst_case", "trials": 20}},
        {},
        {"noise": {"type": "gaussian", "std": 0.1}},
    ],
)
def test_default_regret_is_near_game_value(stream):
    regrets = [make_record("minimax", horizon=1024, replicate=n, **stream).regret for n in range(3)]
    assert np.mean(regrets) <= 1.2 * math.sqrt(2 * 1024)


def test_interior_labels_do_not_cause_linear_regret():
    """Resampling the playouts in each round would add noise, and linear loss on label 0.5."""
    game = {"function_class": "experts", **make_scripted_game([[0, 1]] * 100, [0.5] * 100)}
    assert make_record("minimax", **game).learner_loss[-1] < math.sqrt(100)


@pytest.mark.parametrize("function_class", [VARIATION, LIPSCHITZ])
@pytest.mark.parametrize("learner", ["minimax", PLAYOUTS])
def test_batching_is_invariant_and_delay_removes_bound(learner, function_class):
    game = {"horizon": 7, "loss": "squared", "function_class": function_class}
    predictions = play_game(learner, **game).predictions
    assert np.array_equal(play_game(learner, use_batches=False, **game).predictions, predictions)
    delayed = play_game(learner, timing={"label_delay": 2}, **game)
    assert delayed.predictions[0] == predictions[0]
    assert delayed.bound is None


def test_best_loss_gap_increases_bound():
    class BracketedThresholds(Thresholds):
        def best(self, examples, labels, loss):
            return simlab.Best(super().best(examples, labels, loss) + 0.2 * labels[0], 0.2)

    for labels in itertools.product([0, 1], repeat=3):
        result = make_record(
            "minimax",
            function_class=BracketedThresholds,
            **make_scripted_game(make_sorted_examples(3), labels),
        )
        assert result.regret <= 1.1 + 1e-12 < result.bound


def test_class_without_absolute_loss_solver_is_rejected():
    class SquaredOnlyClass(simlab.FunctionClass):
        def check_game(self):
            if not self.game.loss.shape().curvature:
                raise simlab.InputError("takes only the squared loss.")

        def best(self, examples, labels, loss):
            return 0.0

    with pytest.raises(simlab.InputError, match="needs the class's best absolute loss"):
        make_setup("minimax", function_class=SquaredOnlyClass, loss="squared")
