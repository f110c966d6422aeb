"""Checks for every plugin: error-free execution, and determinism for a fixed seed."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from simlab.conformance.finding import CheckFailedError, NotApplicableError
from simlab.conformance.fixture import CheckFixture, add_game_context
from simlab.conformance.global_state import find_changed_names, hash_global_state
from simlab.conformance.players import ForecastRecorder
from simlab.conformance.subject import LEARNER_NAME, PluginUnderTest, RawConfig
from simlab.loading.attribution import is_user_frame
from simlab.loading.sources import get_source_file
from simlab.plugins.overrides import overrides_method
from simlab.runs.game.recorder import record_game
from simlab.runs.game.runner import run_game

_SCORING_KINDS = ("class", "loss")
_DETERMINISTIC_KINDS = ("class", "loss", "metric", "function")
_STATE_HINT = "Store state on self, and initialise it in start()."

type _GameOutputs = dict[str, Any]


def check_values(fixture: CheckFixture) -> str:
    for game in fixture.games:
        _collect_outputs(fixture, fixture.subject, game)
    for horizon in (1, 2):
        if fixture.is_accepted(game := fixture.games[0] | {"horizon": horizon}):
            _collect_outputs(fixture, fixture.subject, game)
    return "The plugin runs, and its values have the expected shape and range."


def check_randomness(fixture: CheckFixture) -> str:
    for game in fixture.games[: 1 if fixture.subject.kind in _SCORING_KINDS else None]:
        first, second, other = (
            _trace_randomness(fixture, game, seed, replicate)
            for seed, replicate in ((1, 0), (2, 0), (1, 1))
        )
        for name in first.used_generators & second.used_generators:
            message = f"The plugin uses the global generator of `{name}`. Use self.rng."
            raise CheckFailedError(message)
        parameters = {repr(value) for value in fixture.subject.config.values()}
        for seed, line in first.user_seeds & other.user_seeds:
            if seed not in parameters and fixture.subject.kind not in _DETERMINISTIC_KINDS:
                raise CheckFailedError(
                    f"The plugin creates a generator with the seed {seed}, which is independent of "
                    f"the scenario's seed and replicate. Use self.rng.\n  {line}"
                )
        if difference := _describe_difference(first.outputs, second.outputs):
            if not fixture.subject.reload_plugin() and _find_state_changes(fixture):
                raise NotApplicableError("Skipped: the plugin keeps global state between games.")
            raise CheckFailedError(
                f"The same seed gave {difference}. Draw only from self.rng, "
                "and not from another generator, the clock or a file that changes."
            )
    return "The same seed gives the same game, and no other generator is used."


def check_shared_state(fixture: CheckFixture) -> str:
    def reload_subject() -> PluginUnderTest:
        return fixture.subject.reload_plugin() or fixture.subject

    game, subject = fixture.games[0], reload_subject()
    has_no_source = subject is fixture.subject and not get_source_file(subject.plugin)
    if has_no_source and (names := _find_state_changes(fixture)):
        raise CheckFailedError(f"A game changes the shared state {', '.join(names)}. {_STATE_HINT}")
    expected = _collect_outputs(fixture, subject, game)
    if _describe_difference(expected, _collect_outputs(fixture, reload_subject(), game)):
        raise NotApplicableError("Skipped: the game is nondeterministic for a fixed seed.")

    subject = reload_subject()
    initial_state = hash_global_state(subject.plugin)
    for other in (fixture.games[-1] | {"horizon": game["horizon"] // 2 + 1}, game):
        if fixture.is_accepted(other):
            _collect_outputs(fixture, subject, other, replicate=1)
    difference = _describe_difference(expected, _collect_outputs(fixture, subject, game))
    final_state = hash_global_state(subject.plugin)
    if difference:
        names = find_changed_names(initial_state, final_state)
        cause = f", which changed {', '.join(names)}" if names else ""
        message = f"The same game gave {difference} after other games{cause}. {_STATE_HINT}"
        raise CheckFailedError(message)
    # A cache is harmless, and does not change when a game is repeated.
    _collect_outputs(fixture, subject, game)
    if names := find_changed_names(final_state, hash_global_state(subject.plugin)):
        message = f"Every game changes the shared state {', '.join(names)}. {_STATE_HINT}"
        raise CheckFailedError(message)
    return "A game gives the same results in isolation and after other games."


def _find_state_changes(fixture: CheckFixture) -> list[str]:
    return find_changed_names(fixture.initial_state, hash_global_state(fixture.subject.plugin))


def _collect_outputs(
    fixture: CheckFixture, subject: PluginUnderTest, game: RawConfig, replicate: int = 0
) -> _GameOutputs:
    setup = fixture.build_setup(game, subject)
    outputs: _GameOutputs = {}
    with add_game_context(setup):
        if subject.kind in _SCORING_KINDS:
            record, transcript = record_game(setup, LEARNER_NAME, replicate)
            outputs = {"losses": record.learner_loss, "best losses": record.best_loss}
        else:
            transcript = run_game(setup, LEARNER_NAME, replicate)
    if subject.kind == "class" and overrides_method(subject.plugin, "sample"):
        member = transcript.game.function_class.sample(setup.get_seed(replicate, "").create_rng())
        outputs["members"] = member(transcript.examples)
    if isinstance(transcript.learner, ForecastRecorder):
        outputs["forecasts"] = np.concatenate(transcript.learner.forecasts)
    return outputs | {
        "examples": transcript.examples,
        "mistakes": transcript.mistakes,
        "predictions": transcript.predictions,
        "labels": transcript.labels,
        "bounds": transcript.bound,
        "statistics": repr(sorted(transcript.statistics.items())),
    }


def _describe_difference(first: _GameOutputs, second: _GameOutputs) -> str | None:
    names = [name for name in first if not np.array_equal(first[name], second[name])]
    return f"different {' and '.join(names)}" if names else None


class _RandomnessTrace(NamedTuple):
    outputs: _GameOutputs
    used_generators: set[str]
    user_seeds: set[tuple[str, str]]
    """The seed and the source location of each generator that user code created."""


def _trace_randomness(
    fixture: CheckFixture, game: RawConfig, global_seed: int, replicate: int
) -> _RandomnessTrace:
    """Play `game` with the plugin reloaded and the global generators seeded by `global_seed`."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with _record_seeds() as seeds:
            subject = fixture.subject.reload_plugin() or fixture.subject
            seeds.clear()  # Data generated from a fixed seed at import time is a constant.
            random.seed(global_seed)
            np.random.seed(global_seed)
            before = _get_global_rng_states()
            outputs = _collect_outputs(fixture, subject, game, replicate)
        used_generators = {name for name, _ in _get_global_rng_states() - before}
        return _RandomnessTrace(outputs, used_generators, seeds)
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _get_global_rng_states() -> set[tuple[str, bytes]]:
    states = {"random": random.getstate(), "numpy.random": np.random.get_state()}
    return {(name, pickle.dumps(state)) for name, state in states.items()}


@contextmanager
def _record_seeds() -> Iterator[set[tuple[str, str]]]:
    seeds: set[tuple[str, str]] = set()
    original_rng, original_init = np.random.default_rng, random.Random.__init__

    def record_seed(seed: object) -> None:
        caller = sys._getframe(2)
        if is_user_frame(caller) and isinstance(seed, int | np.integer | None):
            seeds.add((str(seed), f"{caller.f_code.co_filename}, line {caller.f_lineno}"))

    def create_rng(seed: Any = None) -> np.random.Generator:
        record_seed(seed)
        return original_rng(seed)

    def init_random(self: random.Random, x: Any = None) -> None:
        record_seed(x)
        original_init(self, x)

    with (
        patch("numpy.random.default_rng", create_rng),
        patch("random.Random.__init__", init_random),
    ):
        yield seeds
