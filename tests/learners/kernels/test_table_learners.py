"""Tests of `forgetting_ridge` and `nearest_neighbours` against their definitions."""

import numpy as np
import pytest
from combiner_support import play_table

WIDE_RANGE = {"loss": "squared", "label_range": [-1000, 1000]}


def make_table(rounds=60):
    rng = np.random.default_rng(3)
    examples = rng.uniform(-1, 1, (rounds, 3)) * [1, 100, 0.01]
    # The first two rows span each column's range, so that no later value is clipped.
    examples[:2] = [[-1, -100, -0.01], [1, 100, 0.01]]
    return examples, examples @ [2, 0.03, 50] + rng.normal(0, 0.3, rounds)


def build_inputs(examples, labels, inputs):
    """Return the feature rows from round 1 on; round 0 has no previous label."""
    last, change = labels[:-1], np.diff(labels[:-1], prepend=labels[0])
    levels, changes = [examples[1:], last], [np.diff(examples, axis=0)]
    columns = {"levels": levels, "changes": changes, "both": levels + changes}[inputs]
    return np.column_stack([*columns, change])


@pytest.mark.parametrize("inputs", ["levels", "changes", "both"])
@pytest.mark.parametrize(("target", "forgetting"), [("label", 0), ("change", 0.1)])
def test_forgetting_ridge_matches_weighted_least_squares(inputs, target, forgetting):
    examples, labels = make_table()
    params = {"inputs": inputs, "target": target, "forgetting": forgetting, "penalty": 2}
    result = play_table({"type": "forgetting_ridge", **params}, examples, labels, **WIDE_RANGE)
    rows, base = build_inputs(examples, labels, inputs), labels[:-1] * (target == "change")
    for t in range(4, len(rows)):
        roots = np.sqrt((1 - forgetting) ** np.arange(t)[::-1])
        design = roots[:, None] * np.column_stack([np.ones(t), rows[:t]])
        prior = np.diag(np.r_[0, np.sqrt(2) * rows[:t].std(0)])
        targets = np.r_[roots * (labels[1:] - base)[:t], np.zeros(len(prior))]
        solution = np.linalg.lstsq(np.vstack([design, prior]), targets)[0]
        expected = base[t] + solution @ np.r_[1, rows[t]]
        assert result.predictions[t + 1] == pytest.approx(expected, abs=1e-7)


def test_nearest_neighbours_matches_brute_force_search_of_window():
    examples, labels = make_table()
    params = {"target": "label", "neighbours": 3, "memory": 20, "rate": 0}
    result = play_table({"type": "nearest_neighbours", **params}, examples, labels, **WIDE_RANGE)
    rows = build_inputs(examples, labels, "levels")
    for t in range(4, len(rows)):
        window = np.arange(max(t - 20, 0), t)
        distances = ((rows[window] - rows[t]) ** 2 / rows[:t].var(0)).sum(1)
        nearest = labels[1:][window[distances.argsort()[:3]]]
        expected = np.average(nearest, weights=[1, 1 / 2, 1 / 3])
        assert result.predictions[t + 1] == pytest.approx(expected)


def test_learnt_metric_ignores_irrelevant_columns():
    examples = np.random.default_rng(0).random((2000, 10))
    labels, params = np.sin(9 * examples[:, 3]), {"type": "nearest_neighbours", "target": "label"}
    learnt, fixed = (
        play_table({**params, **rate}, examples, labels).learner_loss for rate in ({}, {"rate": 0})
    )
    assert learnt < fixed / 3


@pytest.mark.parametrize("learner", ["forgetting_ridge", "nearest_neighbours", "auto"])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_pinball_predictions_are_calibrated_to_quantile(learner, quantile):
    rng = np.random.default_rng(1)
    examples = rng.random((4000, 2))
    labels = 3 * examples[:, 0] + rng.exponential(1, 4000)
    result = play_table(learner, examples, labels, loss={"type": "pinball", "quantile": quantile})
    below = (labels < result.predictions)[1000:].mean()
    assert below == pytest.approx(quantile, abs=4 * np.sqrt(quantile * (1 - quantile) / 3000))
