import itertools
import math

import numpy as np
import pytest

import simlab
from support import make_record, play_game

TIED_EXAMPLES = {"type": "grid", "points": 9, "shuffle": True}
NOISE = {"type": "gaussian", "std": 0.2}
STEP = {"type": "step", "at": [0.3, 0.7]}


def generate_streams():
    for examples, target in itertools.product(["uniform", "sorted", TIED_EXAMPLES], [STEP, "sine"]):
        params = {"examples": examples, "target": target}
        yield {"adversary": {"type": "stochastic", **params}}
        yield {"adversary": {"type": "stochastic", **params}, "noise": NOISE}
        yield {"adversary": {"type": "greedy", "labels": "push", **params}}
        if target == STEP:
            yield {"adversary": {"type": "greedy", **params}}


@pytest.mark.parametrize("horizon", [1024, 5000, 65536])
def test_regret_is_within_twice_sqrt_of_variation_times_horizon(horizon):
    scale = math.sqrt(2 * horizon)
    for stream in generate_streams():
        game = make_record("rank_tree", horizon=horizon, **stream)
        assert game.regret <= min(2 * scale, game.bound), stream
        assert game.bound < 3 * scale


def test_rank_tree_outperforms_dyadic_tree_on_nested_adversary():
    params = {"adversary": "nested", "horizon": 4096}
    assert make_record("rank_tree", **params).regret < 100
    assert make_record("dyadic_tree", **params).regret == pytest.approx(2048, abs=4 * 32)


@pytest.mark.parametrize("requested_rate", [None, 0.1, 5])
def test_predictions_match_exponential_weights_over_enumerated_paths(requested_rate):
    horizon, variation = 8, 1.5
    game = play_game(
        {"type": "rank_tree", "rate": requested_rate},
        horizon=horizon,
        adversary={
            "type": "stochastic",
            "examples": {**TIED_EXAMPLES, "points": 5},
            "target": "sine",
        },
        noise=NOISE,
        function_class={"type": "bounded_variation", "variation": variation},
    )
    switch = variation / 8
    paths = np.array(list(itertools.product([0, 1], repeat=8)))
    weights = switch ** abs(np.diff(paths)).sum(axis=1)
    complexity = math.log(2) - variation * math.log(switch) + 7 * math.log1p(switch)
    rate = requested_rate or math.sqrt(complexity)
    assert game.bound == pytest.approx(complexity / rate + rate)
    for x, y, prediction in zip(game.examples, game.labels, game.predictions, strict=True):
        high = paths[:, (game.examples < x).sum()]
        expected = weights @ high / weights.sum()
        assert prediction == pytest.approx(expected, abs=1e-12)
        with np.errstate(divide="ignore"):
            step = np.log(y / (1 - y)) - np.log(expected / (1 - expected))
        weights = weights * np.exp(np.clip(step, -rate, rate) * high)


def test_cell_weight_recovers_after_long_run_of_one_label():
    class SwitchingAdversary(simlab.Adversary):
        def commit_examples(self):
            return np.zeros(self.game.horizon)

        def commit_labels(self, examples):
            return np.arange(len(examples)) < 10**5

    game = play_game("rank_tree", adversary=SwitchingAdversary, horizon=250_000)
    assert game.predictions[[99_999, -1]] == pytest.approx([1, 0])


@pytest.mark.parametrize("rate", [1e-9, 0.01, 0.3, 3, 1e3])
@pytest.mark.parametrize("loss", ["absolute", "squared", {"type": "pinball", "quantile": 0.9}])
def test_bound_holds_at_any_rate(rate, loss):
    for stream in generate_streams():
        game = make_record({"type": "rank_tree", "rate": rate}, horizon=200, loss=loss, **stream)
        assert game.regret <= game.bound, stream


@pytest.mark.parametrize("learner", ["rank_tree", "growing_tree"])
def test_linear_loss_is_rejected(learner):
    scenario = {"horizon": 60, "loss": "linear", "function_class": "ball", "adversary": "greedy"}
    with pytest.raises(simlab.InputError, match="needs a loss that is minimal at the label"):
        simlab.play(scenario | {"learners": {"a": learner}})
