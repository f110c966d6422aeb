"""Simulated annealing of one stream."""

from bisect import bisect_left
from collections import deque
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np

import simlab
from simlab.toolkit import ForecastErrors, GameSession, PrivateGame, PrivateGameRunner

from .label_annealing import anneal_labels
from .moves import Move, StreamEdit, list_example_moves

_SEGMENT_COUNT = 16
_INITIAL_TEMPERATURE = 0.02  # as a fraction of the mean score drop
_LOG_BATCH_TEMPERATURES = -2.5, -0.5  # the range of log10 of a batch's initial temperature
_SCORE_HISTORY_LENGTH = 400  # trials
_RESEED_PROBABILITY = 0.1  # the fraction of trials that change only the seed, if that is allowed


class BatchSize(NamedTuple):
    """The numbers of label trials and example trials in one session."""

    label_trials: int
    example_trials: int


class Annealer:
    """An annealing chain that adapts its choice of moves and of game segments to their rewards."""

    def __init__(
        self, start: PrivateGame, moves: list[Move], game: simlab.Game, rng: np.random.Generator
    ) -> None:
        self.best_game = self._current_game = start
        self._moves, self._game, self._rng = moves, game, rng
        self._move_selector, self._segment_selector = (
            _RouletteSelector(len(moves), rng),
            _RouletteSelector(_SEGMENT_COUNT, rng),
        )
        self._example_moves = list_example_moves(game)
        self._example_selector = _RouletteSelector(len(self._example_moves), rng)
        self._best_scores = deque([start.score], _SCORE_HISTORY_LENGTH)
        """The best score so far, after each recent trial."""
        self._mean_score_drop = 0.0
        """The running mean of the score's decrease, over the moves that decreased it."""

    def extrapolate_score(self, trials: int) -> float:
        """Return the best score after `trials` more trials, by linear extrapolation."""
        recent = self._best_scores
        if not np.isfinite(recent[0]):
            return recent[-1]
        return recent[-1] + (recent[-1] - recent[0]) * trials / len(recent)

    def run_trial(self, games: PrivateGameRunner, temperature: float) -> None:
        """Apply one move, then accept or reject the move at `temperature` (1 to 0 in a search)."""
        rng, current = self._rng, self._current_game
        segment = self._segment_selector.select_option()
        move = self._moves[self._move_selector.select_option()]
        if games.can_choose_seed and rng.random() < _RESEED_PROBABILITY:
            attack = current.to_fixed_attack()._replace(seed=int(rng.integers(2**31)))
        else:
            attack = self._apply_move(move, segment, games.mistake_count).to_fixed_attack()
        result = games.play(attack)
        change, mean_drop = result.score - current.score, self._mean_score_drop
        reward = min(change / mean_drop, 1) if change > 0 and mean_drop else 0
        self._move_selector.record_reward(reward)
        self._segment_selector.record_reward(reward)
        if -np.inf < change < 0:
            self._mean_score_drop += (-change - mean_drop) / min(len(self._best_scores), 100)
        self._decide_move(result, temperature)

    def run_batch(self, games: PrivateGameRunner, temperature: float, batch: BatchSize) -> None:
        """Run `batch` trials in a session, then accept or reject the result as a single move."""
        current = self._current_game
        if session := games.open_session(current.to_fixed_attack()):
            # If the learner fails on some stream, the whole game that follows reports it.
            with suppress(Exception), session.activate():
                start = temperature * 10 ** self._rng.uniform(*_LOG_BATCH_TEMPERATURES)
                anneal_labels(session, batch.label_trials, start, self._rng)
                if batch.example_trials:
                    self._anneal_examples(session, temperature, batch.example_trials)
            current = current._replace(examples=session.examples, labels=session.labels)
        self._decide_move(games.play(current.to_fixed_attack()), temperature)

    def _anneal_examples(self, session: GameSession, temperature: float, trial_count: int) -> None:
        """Run `trial_count` example moves. `session` ends with the last accepted stream."""
        rng, game = self._rng, self._game
        session.replay_labels(0)
        current = self._current_game._replace(examples=session.examples.copy())
        current = current._replace(labels=session.labels.copy(), score=session.compute_score())
        drop_total = drop_count = 0.0
        for _ in range(trial_count):
            edit = StreamEdit(game, rng, current, rng.random())
            self._example_moves[self._example_selector.select_option()](edit)
            session.replace_examples(edit.examples)
            session.labels[:] = edit.labels
            session.replay_labels(0)
            score = session.compute_score()
            self._example_selector.record_reward(score > current.score)
            if score < current.score:
                drop_total, drop_count = drop_total + current.score - score, drop_count + 1
            tolerance = _INITIAL_TEMPERATURE * temperature * drop_total / max(drop_count, 1)
            if score - current.score >= -tolerance * rng.exponential():
                current = current._replace(examples=edit.examples, labels=edit.labels, score=score)
        session.examples[:], session.labels[:] = current.examples, current.labels

    def _decide_move(self, result: PrivateGame, temperature: float) -> None:
        tolerance = _INITIAL_TEMPERATURE * temperature * self._mean_score_drop
        if not result.score - self._current_game.score < -tolerance * self._rng.exponential():
            self._current_game = result
        if result.score > self.best_game.score:
            self.best_game = result
        self._best_scores.append(self.best_game.score)

    def _apply_move(self, move: Move, segment: int, mistake_count: int) -> PrivateGame:
        horizon, current, attack = self._game.horizon, self._current_game, self._current_game.attack
        position = (segment + self._rng.random()) / _SEGMENT_COUNT
        edit = StreamEdit(self._game, self._rng, current, position)
        wrong = edit.wrong_forecasts
        if attack.errors:
            rounds, values = attack.errors.resize(mistake_count, horizon)
            wrong[rounds] = np.where(np.isnan(values), self._game.bounds[0], values)
        move(edit)
        if attack.errors:
            rounds = np.flatnonzero(~np.isnan(wrong.reshape(horizon, -1)[:, 0]))
            attack = attack._replace(errors=ForecastErrors(rounds, wrong[rounds]))
        return current._replace(examples=edit.examples, labels=edit.labels, attack=attack)


class _RouletteSelector:
    """Selects an option in proportion to its recent rewards, with a minimum probability."""

    def __init__(self, option_count: int, rng: np.random.Generator) -> None:
        self._rewards, self._rng = [0.05] * option_count, rng  # too few for NumPy to be faster

    def select_option(self) -> int:
        floor = 0.3 * sum(self._rewards) / len(self._rewards) + 1e-9
        weights = list(accumulate([reward + floor for reward in self._rewards]))
        self._selected_index = bisect_left(weights, self._rng.random() * weights[-1])
        return self._selected_index

    def record_reward(self, reward: float) -> None:
        self._rewards[self._selected_index] += 0.03 * (reward - self._rewards[self._selected_index])
