"""The plugin under test, and the selection of test games."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from simlab.conformance import games
from simlab.conformance.finding import CheckFailedError
from simlab.conformance.global_state import hash_global_state
from simlab.conformance.subject import (
    LEARNER_NAME,
    PluginUnderTest,
    RawConfig,
    is_named_in,
    list_subjects,
)
from simlab.core import limits
from simlab.core.errors import GameError, InputError
from simlab.kernel.validation import InvalidValueError
from simlab.loading.spec import to_plain_data
from simlab.runs.game.runner import run_game
from simlab.scenario import source
from simlab.scenario.assignments import as_yaml
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup, resolve_setup
from simlab.scenario.single_game import build_single_game, get_configured_learners
from simlab.scenario.validation_errors import raise_first_error

_SHORT_HORIZON, _LONG_HORIZON = 100, 1000
# CPU time limits for one game. A slow plugin gets a shorter horizon.
_SHORT_GAME_SECONDS, _LONG_GAME_SECONDS = 0.05, 0.5
_PROBE_HORIZON = 12
_FALLBACK_HORIZONS = (24, 8)  # for plugins whose cost is exponential in the horizon
_RECORD_OPTIONS = {"checkpoints": 1, "rounds": True}


class CheckFixture:
    """A plugin under test, and the game configurations that the plugin accepts.

    Attributes
    ----------
    subject : PluginUnderTest
        The plugin and its parameters.
    games : list of dict
        The first accepted game of each list of candidates.
    has_scenario : bool
        Whether the user's scenario is the only candidate game.
    initial_state : dict
        The digests of the plugin's global state before any game.
    """

    def __init__(
        self,
        plugin: Any,
        parameters: Mapping[str, Any],
        scenario: source.ScenarioLike | None,
        rounds: int | None,
    ) -> None:
        if rounds is not None and not 8 <= rounds <= limits.MAX_HORIZON:
            raise InputError(
                f"`rounds` is {rounds}. Pass a value from 8 to {limits.MAX_HORIZON:,}."
            )
        self._max_horizon = rounds
        self._validation_errors: list[InputError] = []
        self._horizon_override: RawConfig = {}
        setup = None if scenario is None else _load_scenario_setup(scenario, plugin)
        self.has_scenario = setup is not None
        specs = [spec for _, spec in setup.iter_components()] if setup else []
        for self.subject in list_subjects(plugin, parameters, specs):
            self.initial_state = hash_global_state(self.subject.plugin)
            horizon = min(_SHORT_HORIZON, rounds or _SHORT_HORIZON)
            if setup:
                self._candidate_games = [[_to_game_config(setup)]]
                self._horizons = [min(setup.horizon, horizon), setup.horizon]
            else:
                self._candidate_games = games.list_candidate_games(self.subject.kind)
                self._horizons = [horizon, *_FALLBACK_HORIZONS]
            self.games = self._find_initial_games()
            if not setup and (not self.games or self._may_need_linear_game(self.games[0])):
                self.select_linear_games()
            if self.games:
                self._shorten_if_slow()
                return
        raise InputError(
            f"{self.subject.plugin.__name__} accepts none of the candidate games. The first "
            f"validation error was: {self._validation_errors[0]}\n"
            "Set the plugin's parameters with --set, or pass a compatible game with --scenario."
        )

    def select_linear_games(self) -> bool:
        """Switch to the games under linear loss and return True, if any suits the plugin."""
        previous = self._candidate_games, self._horizon_override
        self._candidate_games = games.list_linear_games(self.subject.kind)
        accepted = self._find_initial_games()
        linear_games = list(filter(self.can_start, accepted)) or ([] if self.games else accepted)
        if linear_games:
            self.games = linear_games
        else:
            self._candidate_games, self._horizon_override = previous
        return bool(linear_games)

    def build_setup(self, game: RawConfig, subject: PluginUnderTest | None = None) -> Setup:
        """Return the setup of `game` with the plugin inserted, or raise `InputError`."""
        config = (subject or self.subject).insert_into(game | {"record": _RECORD_OPTIONS})
        with raise_first_error(config):
            return resolve_setup(Scenario.model_validate(config))

    def is_accepted(self, game: RawConfig) -> bool:
        try:
            self.build_setup(game)
        except InputError as error:
            self._validation_errors.append(error)
            return False
        return True

    def extend_horizon(self, game: RawConfig) -> RawConfig:
        """Return `game` with the maximum valid horizon that fits within the time limit."""
        if self._max_horizon is None:
            return self._grow_horizon(game, _LONG_HORIZON, _LONG_GAME_SECONDS)
        return next(filter(self.is_accepted, [game | {"horizon": self._max_horizon}]), game)

    def _grow_horizon(self, game: RawConfig, max_horizon: int, seconds: float) -> RawConfig:
        """Double the horizon up to `max_horizon`, while estimated runtime is under `seconds`."""
        while game["horizon"] < max_horizon:
            longer = game | {"horizon": min(2 * game["horizon"], max_horizon)}
            if not self.is_accepted(longer) or self._is_slower(game, seconds / 3):
                break
            game = longer
        return game

    def _is_slower(self, game: RawConfig, seconds: float) -> bool:
        try:
            # Measure twice, because the first game may import libraries.
            transcripts = (run_game(self.build_setup(game), LEARNER_NAME) for _ in range(2))
            return all(transcript.seconds > seconds for transcript in transcripts)
        except GameError:
            return False  # A check reports the error later.

    def list_accepted_games(self, *, on_vectors: bool) -> list[Iterator[RawConfig]]:
        """Return, for each loss, the valid games of the first label range with a valid game."""
        return [self._iter_accepted_games(group, on_vectors) for group in self._candidate_games]

    def _iter_accepted_games(self, group: list[RawConfig], on_vectors: bool) -> Iterator[RawConfig]:
        last = None
        for candidate in group:
            game = candidate | self._horizon_override
            if last and any(game.get(key) != last.get(key) for key in ("label_range", "loss")):
                return
            if (games.get_dimension(game) > 1) == on_vectors and self.is_accepted(game):
                last = game
                yield game

    def _shorten_if_slow(self) -> None:
        max_horizon = self._horizon_override["horizon"]
        probe = self.games[0] | {"horizon": min(_PROBE_HORIZON, max_horizon)}
        if self.is_accepted(probe) and self.subject.kind == "learner":
            horizon = self._grow_horizon(probe, max_horizon, _SHORT_GAME_SECONDS)["horizon"]
            shortened = [game | {"horizon": horizon} for game in self.games]
            if all(map(self.is_accepted, shortened)):
                self._horizon_override, self.games = {"horizon": horizon}, shortened

    def _find_initial_games(self) -> list[RawConfig]:
        # Prefer scalar examples, because plugins that require them seldom declare it.
        for horizon in self._horizons:
            self._horizon_override = {"horizon": horizon}
            result = self._find_first_accepted(on_vectors=False)
            if not result or (self.subject.kind == "learner" and not self.can_start(result[0])):
                vector_games = self._find_first_accepted(on_vectors=True)
                if not result or (vector_games and self.can_start(vector_games[0])):
                    result = vector_games
            if result:
                return result
        return []

    def _find_first_accepted(self, *, on_vectors: bool) -> list[RawConfig]:
        groups = self.list_accepted_games(on_vectors=on_vectors)
        return [game for group in groups for game in islice(group, 1)]

    def _may_need_linear_game(self, game: RawConfig) -> bool:
        """Return True if a learner fails in the first round, except by an invalid real value."""
        try:
            if self.subject.kind == "learner":
                run_game(self.build_setup(game), LEARNER_NAME, rounds=1)
        except GameError as error:
            is_invalid_value = isinstance(error.__cause__, InvalidValueError)
            return self.subject.plugin.takes_vector_labels or not is_invalid_value
        return False

    def can_start(self, game: RawConfig) -> bool:
        """Return True if the first round of `game` runs, which requires a valid example shape."""
        try:
            run_game(self.build_setup(game), LEARNER_NAME, rounds=1)
        except GameError:
            return False
        return True


@contextmanager
def add_game_context(setup: Setup) -> Iterator[None]:
    """Append the settings of `setup` to the message of a check failure or a `GameError`."""
    try:
        yield
    except (CheckFailedError, GameError) as error:
        scenario = setup.scenario
        metadata = {
            "horizon": setup.horizon,
            "loss": scenario.loss.name,
            "label_range": setup.label_range,
            "function_class": scenario.function_class.name,
            "dimension": setup.dimension,
        }
        raise CheckFailedError(f"{error}\n  in the game {as_yaml(metadata)}") from error


def _load_scenario_setup(scenario: source.ScenarioLike, plugin: Any) -> Setup:
    """Return the first game of `scenario`, with a learner that uses `plugin`, or `constant`."""
    scenario_source = source.read_source(scenario)
    learners = get_configured_learners(scenario_source)
    overrides: RawConfig = {"bound": None}  # The checks test the plugin's own bound.
    for name, config in learners.items():
        if is_named_in(plugin, config):
            return build_single_game(scenario_source, name, overrides)[0]
    overrides |= {f"learners.{name}": "constant" for name in learners}
    return build_single_game(scenario_source, None, overrides)[0]


def _to_game_config(setup: Setup) -> RawConfig:
    game = to_plain_data(setup.scenario)
    return {**game, "learners": {LEARNER_NAME: next(iter(game["learners"].values()))}}
