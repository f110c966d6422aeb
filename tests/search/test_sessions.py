"""A replay from snapshots equals a whole game, and label annealing improves a stream."""

import numpy as np
import pytest
from search.conjectures import Hedge
from search.test_exhaustive import TWO_CONSTANTS, ForecastListener, ReassigningHedge

from simlab.adversaries.worst_case.label_annealing import anneal_labels
from simlab.compiler.memory import SnapshotError
from simlab.plugins.searching import fixed_stream
from simlab.runs.game import runner
from simlab.search.trials import AdversarySearch
from support import make_record, make_setup

FAULTY = {"type": "faulty", "wrong": {5: 0.1, 30: 0.9, 31: 0.2}}


def create_search(learner, horizon, **keys):
    setup = make_setup(learner, adversary="worst_case", horizon=horizon, **keys)
    return AdversarySearch(setup, "learner", 0, runner.RUNNERS)


def replay_changes(games, examples, rng):
    """Return the last session, after it has matched whole games on several label changes."""
    horizon = len(examples)
    session = games.open_session(fixed_stream(examples, rng.random(horizon)))
    for first_round in (0, horizon - 3, horizon // 2, 1, horizon - 1):
        session.labels[first_round:] = rng.random(horizon - first_round)
        with session.activate():
            session.replay_labels(first_round)
        expected = games.play(fixed_stream(examples, session.labels.copy())).predictions
        assert np.array_equal(session.predictions, expected)
    return session


@pytest.mark.parametrize(
    ("learner", "keys", "uses_memory"),
    [
        ("rank_tree", {}, True),
        ("dyadic_tree", {"timing": {"label_delay": 7}}, True),
        ("hedge", {"function_class": TWO_CONSTANTS}, True),
        ("forecast_tree", {"predictor": FAULTY}, None),
        ("restart", {"predictor": FAULTY}, None),
        (ReassigningHedge, {}, True),
        (Hedge, {"timing": {"label_delay": 3}}, False),
        ({"type": "mixture", "of": [Hedge, "last_label"]}, {}, False),
        (ForecastListener, {"predictor": FAULTY, "timing": {"forecast_delay": 2}}, False),
    ],
)
def test_replay_equals_a_whole_game(learner, keys, uses_memory):
    games, rng = create_search(learner, 600, **keys), np.random.default_rng(0)
    examples = rng.random(600)
    try:
        session = replay_changes(games, examples, rng)
    except SnapshotError:  # The learner called into Python, so the next session copies it.
        session = replay_changes(games, examples, rng)
    assert uses_memory in (None, session.uses_memory)


@pytest.mark.parametrize("learner", ["hedge", Hedge])
def test_label_annealing_approaches_the_exact_worst_case(learner):
    keys = {"horizon": 32, "function_class": TWO_CONSTANTS}
    exact = make_record(
        learner, adversary={"type": "worst_case", "exhaustive": True}, **keys
    ).regret
    games, start = create_search(learner, **keys), fixed_stream(np.zeros(32), np.arange(32) % 2.0)
    with games.open_session(start).activate() as session:
        anneal_labels(session, 2000, 0.02, np.random.default_rng(0))
    assert games.play(start).regret < 0.7 * exact
    assert games.play(fixed_stream(np.zeros(32), session.labels)).regret > 0.97 * exact
