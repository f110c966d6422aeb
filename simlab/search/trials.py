"""Execution of the private games (trials) of a searching adversary."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simlab.compiler.memory import SnapshotError
from simlab.compiler.native import CompilationContext
from simlab.core.errors import GameError, InputError
from simlab.core.seeds import Seed
from simlab.kernel.failure import ErrorAttribution
from simlab.kernel.session import GameSession
from simlab.kernel.validation import compute_round_losses, estimate_cancellation
from simlab.loading.spec import Spec
from simlab.plugins.adversary import Adversary, is_committed
from simlab.plugins.function_class import compute_best_by_round
from simlab.plugins.learner import uses_play
from simlab.plugins.searching import (
    Attack,
    ErrorInjectingPredictor,
    PrivateGame,
    PrivateGameRunner,
    SearchingAdversary,
    StreamGrid,
)
from simlab.scenario.formulas import uses_learner
from simlab.scenario.setup import Setup, validate_setup
from simlab.search.exhaustive import PLACEMENTS_TEXT, search_exhaustively

_RULE_ROLES = ("class", "loss", "metric")
_STREAM_ROLES = ("adversary", "noise", "predictor")
_PROGRESS_LOGGER = logging.getLogger("simlab.progress")


class GameRunners(NamedTuple):
    """The functions of runs/game/runner.py, injected to avoid a circular import."""

    run_game: Callable[..., Any]
    open_session: Callable[[Setup, str, int, bool], GameSession | None]


@dataclass(frozen=True)
class _PrivateSetup(Setup):
    """A trial setup that shares only the seeds of `shared_roles` with the recorded game."""

    trial_index: int = 0
    shared_roles: tuple[str, ...] = _RULE_ROLES

    def get_seed(self, replicate: int, role: str) -> Seed:
        return super().get_seed(
            replicate, role if role in self.shared_roles else f"trial {self.trial_index}/{role}"
        )


class AdversarySearch(PrivateGameRunner):
    """The search trials that precede one recorded game."""

    _error_patterns: tuple[str, ...] = ("worst",)
    """The Predictor's `pattern` values for which this search chooses the errors."""

    def __init__(self, setup: Setup, learner: str, replicate: int, runners: GameRunners) -> None:
        self.setup, self.learner, self.replicate = setup.select_learner(learner), learner, replicate
        self.notes: list[str] = []
        self.game_count = 0
        self._runners = runners
        self._validated_plugins: set[type] = set()
        self._use_batches = self._use_memory = self._compile_user_classes = True
        self._session: GameSession | None = None
        self._last_log_time = time.monotonic()
        self.can_choose_stream = issubclass(setup.scenario.adversary.plugin, SearchingAdversary)
        self.mistake_count = (
            _count_mistakes(setup) if get_error_pattern(setup) in self._error_patterns else 0
        )

    def run(self) -> Any:
        """Return the adversary that the search chooses. A failed trial raises `GameError`."""
        with ErrorAttribution(self.setup.scenario.learners[self.learner]):
            chosen = self.build_searcher().search(self)
            self._validate_setup(self.build_setup(chosen))
        return chosen

    def build_searcher(self) -> SearchingAdversary:
        """Build and start the searching adversary."""
        game = self.setup.build_game(self.replicate, delayed=self.setup.has_label_delays)
        spec: Spec[SearchingAdversary] = self._get_searcher_spec()
        searcher = spec.build(game, self.setup.get_seed(self.replicate, "search"))
        searcher.start()
        return searcher

    def build_setup(self, adversary: Any) -> Setup:
        """Return the setup of the recorded game against `adversary`, which may be an `Attack`."""
        (adversary, errors, seed), keys = Attack.from_value(adversary), dict[str, Any]()
        if adversary is not None:
            is_spec = isinstance(adversary, Spec)
            keys["adversary"] = adversary if is_spec else Spec.parse(Adversary, adversary)
        if (
            errors is not None
            and self.mistake_count
            and (predictor := self.setup.scenario.predictor)
        ):
            chosen = errors.resize(self.mistake_count, self.setup.horizon)
            keys["predictor"] = predictor.sharing(chosen=chosen)
        if seed is not None and self.can_choose_seed:
            keys["seed"] = seed
        return self.setup.override_keys(**keys)

    def accepts(self, adversary: Any) -> bool:
        try:
            self._validate_setup(self.build_setup(adversary))
        except InputError:
            return False
        return True

    def play(self, adversary: Any) -> PrivateGame:
        try:
            game = self.score_transcript(self.play_trial(adversary))
        except GameError as error:
            hint = "It was a private game of the search. `simlab refute` gives its stream."
            raise GameError(f"{error}\n  {hint}") from error.__cause__
        self.is_finished |= game.regret == np.inf  # No stream is worse.
        return game._replace(attack=Attack.from_value(adversary))

    def open_session(self, attack: Any) -> GameSession | None:
        setup = self.make_trial_setup(self._build_valid_setup(attack))
        if setup.scenario.noise or setup.scenario.adversary.keys["examples"].dtype == object:
            return None
        self._use_memory &= not (self._session and self._session.has_failed)
        try:
            with CompilationContext(user_classes=self._compile_user_classes):
                arguments = setup, self.learner, self.replicate, self._use_memory
                self._session = self._runners.open_session(*arguments)
        except SnapshotError:
            return None
        return self._session

    def search_exhaustively(self, grid: StreamGrid) -> Attack:
        result = search_exhaustively(self, self.setup, grid)
        placements = f", with {PLACEMENTS_TEXT}" * bool(self.mistake_count)
        self.notes.append(f"This is the exact worst case among the streams of {grid}{placements}.")
        return result.attack

    def _build_valid_setup(self, adversary: Any) -> Setup:
        setup = self.build_setup(adversary)
        if setup.scenario.adversary.plugin not in self._validated_plugins:
            self._validate_setup(setup)
        if (predictor := setup.scenario.predictor) and get_error_pattern(setup) == "worst":
            setup = setup.override_keys(predictor=predictor.sharing(chosen=None))  # so, at random
        return setup

    def play_trial(self, adversary: Any) -> Any:
        """Play the next trial against `adversary`, and return the trial's transcript."""
        setup = self._build_valid_setup(adversary)
        self.game_count += 1
        if time.monotonic() > self._last_log_time + 1:
            self._last_log_time = time.monotonic()
            name = self._get_searcher_spec().name
            _PROGRESS_LOGGER.info(f"{name}: trial {self.game_count:,} at horizon {setup.horizon:,}")
        transcript = self._runners.run_game(
            self.make_trial_setup(setup),
            self.learner,
            self.replicate,
            use_batches=self._use_batches,
        )
        self._compile_user_classes &= not transcript.search_notes  # They report a fallback.
        # A learner's own `play` would hide the means of its draws.
        self._use_batches = not (uses_play(transcript.learner) and transcript.bound_in_expectation)
        return transcript

    def make_trial_setup(self, setup: Setup) -> Setup:
        """Return `setup` with the seeds of the latest trial."""
        shared_roles = _RULE_ROLES if self.can_choose_stream else _RULE_ROLES + _STREAM_ROLES
        return _PrivateSetup(**vars(setup), trial_index=self.game_count, shared_roles=shared_roles)

    def score_transcript(self, transcript: Any) -> PrivateGame:
        """Score `transcript`. If the best loss is infinite, regret is undefined and scores -inf."""
        game, labels = transcript.game, transcript.labels
        loss = game.loss.value
        with ErrorAttribution(self.setup.scenario.learners[self.learner]):
            losses = compute_round_losses(game, transcript.predictions, labels)
        (best,) = compute_best_by_round(game, transcript.examples, labels, [game.horizon])
        total = float(losses.sum())
        regret = total - best.loss if best.loss < np.inf else -np.inf
        score = regret - estimate_cancellation(losses)
        if transcript.means is not None and game.loss.is_inner_product:
            score += float(np.sum(loss(transcript.means, labels))) - total
        elif transcript.means is not None and game.real_labels and game.loss.range() < np.inf:
            # A control variate: it has mean 0, and is all of the sampling noise wherever the loss
            # is linear among the values drawn.
            low, high = (loss(np.full_like(labels, end), labels) for end in game.label_range)
            score -= (
                float((high - low) @ (transcript.predictions - transcript.means)) / game.label_width
            )
        return PrivateGame(
            score, regret, best.gap, transcript.examples, transcript.predictions, labels
        )

    def _get_searcher_spec(self) -> Spec[Any]:
        scenario = self.setup.scenario
        if self.can_choose_stream or not scenario.predictor:
            return scenario.adversary
        plugin: Any = scenario.predictor.plugin
        return Spec.parse(Adversary, plugin.get_searcher(scenario.predictor.keys))

    def _validate_setup(self, setup: Setup) -> None:
        adversary = setup.scenario.adversary
        exact = adversary.build().describe(setup.label_range).exact
        validate_setup(replace(setup, metadata=setup.metadata._replace(exact=exact)))
        # A dry run would fail for a strategy that adapts its examples, and so end the search.
        is_uncommitted = self.can_choose_stream and not is_committed(adversary.plugin, "example")
        if is_uncommitted and setup.needs_examples(self.learner):
            raise InputError(
                f"the learner or the Predictor needs all examples beforehand, and {adversary.name} "
                "does not commit them. In a search, the adversary must define `commit_examples`."
            )
        self._validated_plugins.add(adversary.plugin)


def needs_search(setup: Setup) -> bool:
    """Return True if a search must precede the recorded game of `setup`."""
    if issubclass(setup.scenario.adversary.plugin, SearchingAdversary):
        return True
    return get_error_pattern(setup) == "worst" and _count_mistakes(setup) > 0


def _count_mistakes(setup: Setup) -> int:
    assert setup.scenario.predictor
    predictor = setup.scenario.predictor.build(setup.build_game(started=False))
    assert isinstance(predictor, ErrorInjectingPredictor)
    return predictor.count_mistakes()


def get_error_pattern(setup: Setup) -> str | None:
    """Return the Predictor's `pattern` in `setup`, or None if the errors are not searchable."""
    predictor = setup.scenario.predictor
    if predictor and issubclass(predictor.plugin, ErrorInjectingPredictor):
        return predictor.plugin.get_pattern(predictor.keys)
    return None


def run_search(
    setup: Setup, learner: str, replicate: int, runners: GameRunners
) -> tuple[Setup, tuple[str, ...]]:
    """Return `setup` with the adversary that the search selects, and the search's notes."""
    notes, scenario = list[str](), setup.scenario
    if uses_learner(scenario.bound):  # The statistic may be another learner's, which trials omit.
        setup = setup.override_keys(bound=None)
    while needs_search(setup):  # A user's search may leave the errors to a second one.
        search = AdversarySearch(setup, learner, replicate, runners)
        setup = search.build_setup(search.run())
        notes += search.notes
    return setup.override_keys(bound=scenario.bound, learners=scenario.learners), tuple(notes)
