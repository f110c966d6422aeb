"""What the default `worst_case` finds, beside Hypothesis and random streams at equal CPU time.

It prints a row for each learner first.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies

from benchmarks.harness import ResultRow, print_results
from benchmarks.worst_case import make_search, time_call
from simlab.plugins.function_class import compute_best_by_round
from simlab.plugins.searching import PrivateGame, fixed_stream
from simlab.search.trials import AdversarySearch
from tests.search.bounded_learners import BOUNDED_LEARNERS, find_game_with_bound

HORIZON, HOLDOUT_GAME_COUNT = 64, 20


def run_benchmark() -> Iterator[ResultRow]:
    print("| learner | class | loss | worst found | bound | value | Hypothesis | random |")
    print("| --- " * 8 + "|")
    leads = []
    for name in BOUNDED_LEARNERS:
        scenario = find_game_with_bound(name, HORIZON) | {"noise": None}
        if scenario["predictor"]:
            scenario["predictor"] = scenario["predictor"] | {"pattern": "worst"}
        games = make_search(scenario)
        chosen, seconds = time_call(games.run)
        found = [chosen, _search_with_hypothesis(games, seconds), _search_randomly(games, seconds)]
        (regret, bound), *peers = (_evaluate_holdout(games, adversary) for adversary in found)
        leads.append([regret / peer for peer, _ in peers])
        rules = games.setup.scenario
        figures = (regret, bound, _estimate_game_value(games), *(peer for peer, _ in peers))
        cells = [f"`{spec}`" for spec in (name, rules.function_class.name, rules.loss.name)]
        cells += ["" if figure is None else f"{float(f'{figure:.3g}'):g}" for figure in figures]
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
    for peer, least in zip(("Hypothesis", "random streams"), np.min(leads, axis=0), strict=True):
        yield ResultRow(
            f"regret found by worst_case, the least of {len(leads)} learners", peer, least, 1
        )


def _evaluate_holdout(games: AdversarySearch, adversary: Any) -> tuple[float, float]:
    """Regret and the bound, as means over games that no search saw."""
    seen = [games.play_trial(adversary) for _ in range(2)]
    if not np.array_equal(seen[0].predictions, seen[1].predictions):
        seen += [games.play_trial(adversary) for _ in range(HOLDOUT_GAME_COUNT - 2)]
    pairs = [(games.score_transcript(game).score, game.bound) for game in seen]
    return tuple(np.array(pairs, dtype=float).mean(axis=0))


def _estimate_game_value(games: AdversarySearch) -> float | None:
    """Under absolute loss: the mean regret of the middle on coin labels, which none can beat."""
    setup, rng = games.setup, np.random.default_rng(0)
    if setup.scenario.loss.name != "absolute":
        return None
    game, shape = setup.build_game(), (HORIZON, setup.dimension)
    examples = np.linspace(0, 1, HORIZON) if setup.dimension == 1 else rng.random(shape).round()
    coins = rng.choice(game.label_range, (100, HORIZON))
    both = (*coins, *(sum(game.label_range) - coins))
    best = [compute_best_by_round(game, examples, labels, [HORIZON])[0].loss for labels in both]
    return HORIZON * game.label_width / 2 - float(np.mean(best))


class _SearchTimeout(BaseException):
    pass


class _PeerSearch:
    """Plays streams until its time is up, and keeps the best."""

    def __init__(self, games: AdversarySearch, seconds: float) -> None:
        self._games, self._deadline = games, time.process_time() + seconds
        self._best_game: PrivateGame | None = None

    def play_stream(self, examples: Any, labels: Any) -> float:
        if self._best_game and time.process_time() > self._deadline:
            raise _SearchTimeout
        examples = np.reshape(examples, (HORIZON, -1))
        stream = fixed_stream(
            examples[:, 0] if examples.shape[1] == 1 else examples, np.array(labels)
        )
        game = self._games.play(stream)
        if not self._best_game or game.score > self._best_game.score:
            self._best_game = game
        return game.score

    def get_best_stream(self) -> Any:
        return fixed_stream(self._best_game.examples, self._best_game.labels)


def _search_randomly(games: AdversarySearch, seconds: float) -> Any:
    """Uniform examples or few, and labels at the ends, from a coin of random bias."""
    peer, rng, (low, high) = (
        _PeerSearch(games, seconds),
        np.random.default_rng(0),
        games.setup.label_range,
    )
    with suppress(_SearchTimeout):
        while True:
            points = rng.random((round(HORIZON ** rng.random()), games.setup.dimension))
            labels = np.where(rng.random(HORIZON) < rng.beta(2, 2), low, high)
            peer.play_stream(rng.choice(points, HORIZON), labels)
    return peer.get_best_stream()


def _search_with_hypothesis(games: AdversarySearch, seconds: float) -> Any:
    peer, ends, count = (
        _PeerSearch(games, seconds),
        games.setup.label_range,
        HORIZON * games.setup.dimension,
    )
    examples = strategies.lists(strategies.floats(0, 1), min_size=count, max_size=count)
    label = strategies.sampled_from(ends) | strategies.floats(*ends)

    # It starts to climb after half its examples, so they are sized to take about the time.
    @hypothesis.settings(
        max_examples=max(20, int(seconds / 0.01)),
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(examples, strategies.lists(label, min_size=HORIZON, max_size=HORIZON))
    def try_stream(examples: list[float], labels: list[float]) -> None:
        hypothesis.target(peer.play_stream(examples, labels))

    with suppress(_SearchTimeout):
        for seed in itertools.count():
            hypothesis.seed(seed)(try_stream)()
    return peer.get_best_stream()


if __name__ == "__main__":
    print_results(run_benchmark())
