"""Registered learners that define `bound`, and a scenario in which each bound applies."""

from itertools import chain

from simlab.conformance.fixture import CheckFixture
from simlab.conformance.learners import iter_games_with_bounds
from simlab.conformance.subject import LEARNER_NAME
from simlab.loading.registry import get_components
from simlab.plugins.learner import Learner

BOUNDED_LEARNERS = {
    name: plugin
    for name, plugin in get_components("learner").items()
    if plugin.bound is not Learner.bound
}


def find_game_with_bound(name, horizon):
    """Return the first scenario of `simlab check` in which learner `name` has a bound.

    The scenario has a Predictor only if the learner needs a forecast.
    """
    fixture = CheckFixture(BOUNDED_LEARNERS[name], {}, None, 8)
    games = chain(
        *(iter_games_with_bounds(fixture, on_vectors=vectors) for vectors in (False, True))
    )
    game = fixture.subject.insert_into(next(games)) | {"horizon": horizon}
    learner = (
        fixture.build_setup(game)
        .scenario.learners[LEARNER_NAME]
        .build(fixture.build_setup(game).build_game())
    )
    return game if learner.needs_forecast() else game | {"predictor": None}
