"""Helpers that set up and play one game."""

from simlab.runs.game import runner
from simlab.runs.game.recorder import record_game
from simlab.scenario.model import Scenario
from simlab.scenario.setup import resolve_setup

SCENARIO_DEFAULTS = {
    "function_class": {"type": "bounded_variation", "variation": 2},
    "adversary": {"type": "stochastic", "target": "sine"},
}


def make_setup(learner="constant", **settings):
    """Build a setup from `settings` and `SCENARIO_DEFAULTS`, with one learner named "learner"."""
    settings = {**SCENARIO_DEFAULTS, "learners": {"learner": learner}, **settings}
    if isinstance(settings["adversary"], type) or "replay" not in str(settings["adversary"]):
        settings.setdefault("horizon", 100)
    return resolve_setup(Scenario.model_validate(settings))


def make_game(**settings):
    return make_setup(**settings).build_game()


def play_game(learner="constant", *, replicate=0, use_batches=True, **settings):
    """Play one game and return its Transcript."""
    return runner.run_game(
        make_setup(learner, **settings), "learner", replicate, use_batches=use_batches
    )


def make_record(learner="constant", *, replicate=0, **settings):
    """Play one game and return its GameRecord, by default with one checkpoint at the horizon."""
    settings.setdefault("record", {"checkpoints": 1})
    return record_game(make_setup(learner, **settings), "learner", replicate)[0]
