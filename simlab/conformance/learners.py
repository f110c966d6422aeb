"""Checks of learners: lookahead, batch consistency, delayed labels and regret bounds."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import islice, pairwise, takewhile
from typing import Any

import numpy as np

from simlab.arrays import Examples, Floats
from simlab.conformance.classes import project_labels
from simlab.conformance.finding import CheckFailedError, NotApplicableError, make_check_error
from simlab.conformance.fixture import CheckFixture, add_game_context
from simlab.conformance.subject import LEARNER_NAME, RawConfig
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import covers_delays, overrides_method
from simlab.plugins.searching import SearchingAdversary, fixed_stream
from simlab.runs.game.runner import Transcript, run_game
from simlab.scenario.setup import Setup
from simlab.search.bound_search import BoundSearch, Counterexample, make_search_setup

_TOLERANCE = 1e-9
_NO_DELAY: RawConfig = {"timing": {}}
_DELAY_CONFIGS: list[RawConfig] = [
    {"label_delay": 3},
    {"label_delay": {"type": "geometric", "mean": 4}, "label_drop_rate": 0.1, "forecast_delay": 2},
]
_CLASSES_PER_LOSS = 2
# Limits of the search in the first game. Each other game gets a tenth of the trials.
_MAX_TRIALS, _MAX_SEARCH_SECONDS = 200, 3
_MIN_TRIALS = 6  # for flipped, pushed and noiseless labels, nested and shattering


def check_lookahead(fixture: CheckFixture) -> str:
    for game in fixture.games:
        setup = fixture.build_setup(game | _NO_DELAY)
        with add_game_context(setup):
            transcript = run_game(setup, LEARNER_NAME)
            original = _replay_game(fixture, game, transcript).predictions
            for t, description, changes in _iter_perturbations(transcript):
                perturbed = _replay_game(fixture, game, transcript, **changes)
                if (index := _find_first_difference(original[: t + 1], perturbed)) is not None:
                    _require_repeatable(original, _replay_game(fixture, game, transcript))
                    learner = transcript.learner
                    method = "play" if overrides_method(type(learner), "play") else "predict"
                    message = f"The prediction for t = {index} changes with the {description}."
                    raise make_check_error(learner, method, f"{message} Use only revealed data.")
    return "No prediction depends on a label or an example that is not yet revealed."


def check_batches(fixture: CheckFixture) -> str:
    if not overrides_method(fixture.subject.plugin, "play"):
        raise NotApplicableError("The learner defines no `play`.")
    for game in [fixture.extend_horizon(fixture.games[0]), *fixture.games[1:]]:
        setup = fixture.build_setup(game | _NO_DELAY)
        with add_game_context(setup):
            transcript = run_game(setup, LEARNER_NAME, use_batches=False)
            replay = partial(_replay_game, fixture, game, transcript)
            expected, actual = replay(use_batches=False).predictions, replay(split=True)
            if (t := _find_first_difference(expected, actual)) is not None:
                _require_repeatable(expected, replay(use_batches=False))
                message = (
                    f"For t = {t}, `play` gives {actual.predictions[t]}, but single rounds give "
                    f"{expected[t]}. The predictions must agree, also across batches."
                )
                raise make_check_error(transcript.learner, "play", message)
    return "`play` on batches gives the same predictions as single rounds."


def check_delays(fixture: CheckFixture) -> str:
    games = [game | {"timing": timing} for game in fixture.games for timing in _DELAY_CONFIGS]
    if not (games := list(filter(fixture.is_accepted, games))):
        raise NotApplicableError("The learner rejects delays.")
    for game in games:
        with add_game_context(setup := fixture.build_setup(game)):
            run_game(setup, LEARNER_NAME)
    return "The learner runs with delayed, reordered and dropped labels."


def check_bound(fixture: CheckFixture) -> str:
    if not overrides_method(fixture.subject.plugin, "bound"):
        raise NotApplicableError("The learner defines no `bound`.")
    games = _list_games_with_bounds(fixture)
    if (
        not (games or fixture.has_scenario)
        and (linear_fixture := copy(fixture)).select_linear_games()
    ):
        fixture, games = linear_fixture, _list_games_with_bounds(linear_fixture)
    if not games:
        raise NotApplicableError("`bound` returned None in every test game. Pass a --scenario.")
    games = list(map(fixture.extend_horizon, games))
    first = fixture.build_setup(games[0])
    if covers_delays(first.scenario.learners[LEARNER_NAME].build(first.build_game(started=False))):
        games += filter(fixture.is_accepted, [games[0] | {"timing": _DELAY_CONFIGS[1]}])
    searches: list[BoundSearch] = []
    for game in games:
        with add_game_context(setup := fixture.build_setup(game)):
            seconds = run_game(setup, LEARNER_NAME).seconds + 1e-9
            max_trials = min(setup.horizon, _MAX_TRIALS, _MAX_SEARCH_SECONDS / seconds)
            fraction = 1 if game is games[0] else 0.1
            searches += _run_searches(setup, max(int(fraction * max_trials), _MIN_TRIALS))
    if not any(search.bounded_game_count for search in searches):
        raise NotApplicableError(searches[0].no_bound_reason)
    if all(search.is_vacuous for search in searches):
        message = "The bound is vacuous: predicting the midpoint satisfies it. Increase --rounds."
        raise NotApplicableError(message)
    closest = max((s.closest for s in searches if s.closest), key=lambda attempt: attempt.ratio)
    game_count = sum(search.bounded_game_count for search in searches)
    max_horizon = max(game["horizon"] for game in games)
    undecided_count = sum(search.undecided_count for search in searches)
    note = f"In {undecided_count} games the bound was inside the bracket of the regret. "
    return (
        f"The bound was not violated in {game_count} games of up to {max_horizon} rounds. Regret "
        f"reached {closest.percent_text} of the bound. {note if undecided_count else ''}"
        "`simlab refute` searches further."
    )


def _list_games_with_bounds(fixture: CheckFixture) -> list[RawConfig]:
    games = list(iter_games_with_bounds(fixture, on_vectors=False))
    vector_games = iter_games_with_bounds(fixture, on_vectors=True)
    return [*games, *(islice(vector_games, 1) if games else vector_games)]


def _run_searches(setup: Setup, trial_count: int) -> Iterator[BoundSearch]:
    """Test the bound on the adversary of `setup`, then search from `nested` and `shattering`."""
    adversary = setup.scenario.adversary
    if not issubclass(adversary.plugin, SearchingAdversary):
        yield (search := BoundSearch(setup, LEARNER_NAME))
        _require_no_counterexample(setup, search.evaluate_attack(adversary), "the game's stream")
    try:
        search_setup = make_search_setup(setup, setup.horizon, trial_count, "worst_case")
        search = BoundSearch(search_setup, LEARNER_NAME)
    except InputError:
        return  # The search does not support, for example, vector labels or recorded forecasts.
    yield search
    stream = "a stream of worst_case; `simlab refute` shows one"
    _require_no_counterexample(setup, search.find_counterexample(), stream)


def _require_no_counterexample(setup: Setup, result: Counterexample | None, stream: str) -> None:
    if result and result.failure:
        raise CheckFailedError(f"{result}\n  on {stream}")
    if result:
        message = f"{result} Return None where no proof covers the game.\n  on {stream}"
        raise make_check_error(setup.scenario.learners[LEARNER_NAME].plugin, "bound", message)


def _replay_game(
    fixture: CheckFixture,
    game: RawConfig,
    transcript: Transcript,
    *,
    use_batches: bool = True,
    split: bool = False,
    **changes: Any,
) -> Transcript:
    """Replay `game` on the stream of `transcript`, with the arrays in `changes` substituted."""
    examples = transcript.examples
    stream = {"examples": examples, "labels": transcript.labels, "forecasts": examples[::-1]}
    setup = fixture.build_setup(game | _NO_DELAY)
    spec, adversary = setup.scenario.learners[LEARNER_NAME], fixed_stream(**stream | changes)
    learners = {LEARNER_NAME: _split_into_batches(spec) if split else spec}
    setup = setup.override_keys(adversary=adversary, noise=None, learners=learners)
    return run_game(setup, LEARNER_NAME, use_batches=use_batches)


def _split_into_batches(spec: Spec[Learner]) -> Spec[Learner]:
    """Return a variant of `spec` whose `play` splits each batch into three.

    The kernel may play a whole game as one batch, whereas a mixture would play several.
    """

    def play_batches(self: Learner, t: int, examples: Examples, labels: Floats) -> Floats:
        edges = sorted({len(labels) * i // 3 for i in range(4)})
        batches = [(t + a, examples[a:b], labels[a:b]) for a, b in pairwise(edges)]
        return np.concatenate([spec.plugin.play(self, *batch) for batch in batches])

    plugin = type(spec.plugin.__name__, (spec.plugin,), {"play": play_batches})
    return Spec(plugin, spec.reference, spec.keys)


def _require_repeatable(predictions: Examples, repeat: Transcript) -> None:
    if _find_first_difference(predictions, repeat) is not None:
        raise NotApplicableError("Skipped, because replaying a game gives different predictions.")


def _iter_perturbations(transcript: Transcript) -> Iterator[tuple[int, str, RawConfig]]:
    """Yield (t, description, stream changes) that must not affect predictions up to round t."""
    game, learner = transcript.game, transcript.learner
    for t in sorted({0, game.horizon // 3, game.horizon - 1}):
        for endpoint in game.label_range:
            labels = transcript.labels.copy()
            labels[t:] = game.label_at(endpoint)
            labels = project_labels(game, labels)
            yield t, f"labels from t = {t} on", {"labels": labels}
        if t + 1 < game.horizon and not (learner.needs_examples() or learner.needs_forecast()):
            examples = transcript.examples.copy()
            examples[t + 1 :] = examples[0]
            yield t, f"examples after t = {t}", {"examples": examples}


def _find_first_difference(predictions: Examples, other: Transcript) -> int | None:
    errors = abs(predictions - other.predictions[: len(predictions)]).reshape(len(predictions), -1)
    mask = (errors > _TOLERANCE * other.game.label_width).any(axis=1)
    return int(mask.argmax()) if mask.any() else None


def iter_games_with_bounds(fixture: CheckFixture, *, on_vectors: bool) -> Iterator[RawConfig]:
    """Yield up to `_CLASSES_PER_LOSS` games per loss in which the learner declares a bound."""

    def has_bound(game: RawConfig) -> bool:
        with add_game_context(setup := fixture.build_setup(game)):
            return run_game(setup, LEARNER_NAME).bound is not None

    for accepted in fixture.list_accepted_games(on_vectors=on_vectors):
        playable = takewhile(fixture.can_start, accepted)
        yield from islice(filter(has_bound, playable), _CLASSES_PER_LOSS)
