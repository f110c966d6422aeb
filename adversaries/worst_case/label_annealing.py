"""Annealing a stream's labels in compiled batches, on players that are built once.

A trial replays the learner from a snapshot, and compares it with a fixed member of the class. That
is a lower bound on the regret, and needs no solver. The class's solver renews the member after
every few trials. If the session has an objective other than regret, each trial calls the solver.
"""

import math

import numpy as np

import simlab
from simlab.toolkit import GameSession, jit

from .moves import LabelEdit

_TRIALS_PER_SOLVE = 64
_SCALING_PROBABILITY = 0.25  # under the linear loss
_MOVE_PROBABILITIES = np.cumsum([0.35, 0.1, 0.1, 0.15])  # in the order of `LabelChain.propose_move`


def anneal_labels(
    session: GameSession, trial_count: int, temperature: float, rng: np.random.Generator
) -> None:
    """Change `session.labels` by `trial_count` trials, while cooling from `temperature` to 0.

    The temperature is a multiple of the mean drop in score.
    """
    game, examples = session.game, session.examples
    point_ids = np.unique(examples, axis=0, return_inverse=True)[1].ravel()
    chain = LabelChain(
        session, LabelEdit(game, rng, session.labels, point_ids), temperature, trial_count
    )
    batch = _TrialLoop(session, chain)
    for first in range(0, trial_count, _TRIALS_PER_SOLVE):
        values = None
        if session.objective is None:
            values = game.function_class.best_values(examples, session.labels.copy(), game.loss)
        chain.comparator[:] = np.nan if values is None else values
        batch.run_trials(min(_TRIALS_PER_SOLVE, trial_count - first))


@jit
class _TrialLoop:
    """The loop over trials. Unlike `LabelChain`, it runs as Python if `session` is uncompiled."""

    def __init__(self, session: GameSession, chain: LabelChain) -> None:
        self._session, self._chain = session, chain

    def run_trials(self, count: int) -> None:
        self._session.replay_labels(self._chain.take_changed_round())
        self._chain.reset_score()
        for _ in range(count):
            self._session.replay_labels(self._chain.propose_move())
            self._chain.decide_move()


@jit
class LabelChain:
    """A Metropolis chain over the labels that `edit` modifies."""

    def __init__(
        self, session: GameSession, edit: LabelEdit, temperature: float, trial_count: int
    ) -> None:
        self._session, self._loss = session, session.game.loss
        self._labels, self._predictions = session.labels, session.predictions
        self._edit, self._rng, self._is_linear = edit, edit.rng, session.game.loss.is_inner_product
        self._coordinates, self._width = session.labels.reshape(-1), session.labels[0].size
        self._accepted, self.comparator = self._coordinates.copy(), np.zeros_like(session.labels)
        self._losses = np.empty((2, len(session.labels)))
        self._temperature, self._cooling_step = temperature, temperature / max(trial_count, 1)
        self._score = self._mean_drop = 0.0
        self._drop_count = self._changed_round = 0

    def take_changed_round(self) -> int:
        """Return the first round whose label has changed since the previous call."""
        first, self._changed_round = self._changed_round, len(self._labels)
        return first

    def reset_score(self) -> None:
        self._score = self._compute_score()

    def propose_move(self) -> int:
        """Apply random moves until a label changes, and return `take_changed_round()`."""
        edit, width = self._edit, self._width
        while True:
            edit.select_rounds(self._rng.random())
            draw = self._rng.random()
            if self._is_linear and self._rng.random() < _SCALING_PROBABILITY:
                edit.scale_labels()
            elif draw < _MOVE_PROBABILITIES[0]:
                edit.flip_label()
            elif draw < _MOVE_PROBABILITIES[1]:
                edit.flip_labels_at_point()
            elif draw < _MOVE_PROBABILITIES[2]:
                edit.draw_label()
            elif draw < _MOVE_PROBABILITIES[3]:
                edit.repeat_label()
            else:
                edit.swap_labels()
            for index in range(edit.s * width, (edit.t + 1) * width):
                if self._coordinates[index] != self._accepted[index]:
                    return min(index // width, self.take_changed_round())

    def decide_move(self) -> None:
        """Accept the proposed labels, or restore the previous ones."""
        score, edit = self._compute_score(), self._edit
        drop = self._score - score
        self._temperature -= self._cooling_step
        if 0 < drop < math.inf:
            self._drop_count += 1
            self._mean_drop += (drop - self._mean_drop) / self._drop_count
        source, target = self._accepted, self._coordinates
        if drop <= -self._temperature * self._mean_drop * math.log(1 - self._rng.random()):
            self._score, source, target = score, target, source
        else:
            self._changed_round = edit.s
        for index in range(edit.s * self._width, (edit.t + 1) * self._width):
            target[index] = source[index]

    def _compute_score(self) -> float:
        if math.isnan(self.comparator.flat[0]):
            return self._solve_score()
        self._loss.fill_pairs(self._predictions, self._labels, self._losses[0])
        self._loss.fill_pairs(self.comparator, self._labels, self._losses[1])
        return float(self._losses[0].sum()) - float(self._losses[1].sum())

    @simlab.uncompiled
    def _solve_score(self) -> float:
        return self._session.compute_score()
