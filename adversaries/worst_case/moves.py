"""Annealing moves. Each modifies a stream in place, at or between the rounds `s` <= `t`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Booleans, Examples, Floats, Integers
from simlab.classes.constant_vectors import ConstantVectors
from simlab.toolkit import PrivateGame, get_row, jit, set_row

from .vector_plans import uses_directions

_RELATIVE_OFFSET = 1e-12


@jit(entries=())
class LabelEdit:
    """The labels of a stream, and the rounds `s` <= `t` at which a move modifies them.

    Rounds with equal examples have equal `point_ids`.
    """

    s: int
    t: int

    def __init__(
        self, game: simlab.Game, rng: np.random.Generator, labels: Floats, point_ids: Any
    ) -> None:
        self.rng, self.labels, self.point_ids = rng, labels, point_ids
        self._low, self._high = map(float, game.label_range)
        self._rows = labels.reshape(len(labels), -1)
        self._has_vectors = bool(game.label_shape)
        self._label_set: Any = game.label_set if uses_directions(game) else None
        self._centre: Any = self._label_set and self._label_set.centre
        self.s = self.t = 0

    def select_rounds(self, position: float) -> None:
        """Set `s` to the fraction `position` of the game, and `t` a log-uniform distance later."""
        horizon = len(self.labels)
        self.s = int(position * horizon)
        self.t = min(self.s + int(horizon ** self.rng.random()), horizon - 1)

    def flip_label(self) -> None:
        if self._has_vectors:
            opposite = self._label_set.maximize(self._centre - self._rows[self.s])
            set_row(self.labels, self.s, opposite)
        else:
            is_low = self.labels[self.s] < (self._low + self._high) / 2
            self.labels[self.s] = self._high if is_low else self._low

    def flip_labels_at_point(self) -> None:
        self.flip_label()
        for t in range(self.s, self.t + 1):
            if self.point_ids[t] == self.point_ids[self.s]:
                set_row(self.labels, t, self.labels[self.s])

    def draw_label(self) -> None:
        """Add a random step to label `s`, since the worst label may be inside the range."""
        step = self.rng.normal() * (self._high - self._low) * 10 ** self.rng.uniform(-1.5, 0)
        if not self._has_vectors:
            self.labels[self.s] = min(max(self.labels[self.s] + step, self._low), self._high)
            return
        label, draw = self._rows[self.s].copy(), self.rng.random()
        axis = int(self.rng.integers(0, len(label)))
        if draw < 0.25:
            label[axis] = self._low + self._high - label[axis]
        elif draw < 0.5:
            label[axis] += step
        else:
            for axis in range(len(label)):
                label[axis] += self.rng.normal() * step / len(label) ** 0.5
        if self.rng.random() < 0.5:
            label = self._label_set.maximize(label - self._centre)
        set_row(self.labels, self.s, self._label_set.project(label))

    def repeat_label(self) -> None:
        label = get_row(self.labels, self._draw_nearby_round())
        for t in range(self.s, self.t + 1):
            set_row(self.labels, t, label)

    def swap_labels(self) -> None:
        first, last = self._rows[self.s], self._rows[self.t]
        for axis in range(len(first)):
            first[axis], last[axis] = last[axis], first[axis]

    def scale_labels(self) -> None:
        """Multiply the labels of a random span by a factor, since a learner may adapt to norms."""
        self._redraw_span()
        factor = 10 ** (self.rng.normal() * 10 ** self.rng.uniform(-1.5, 0.5))
        origin = self._label_set.project(np.zeros(len(self._centre)))
        for t in range(self.s, self.t + 1):
            label = self._label_set.project(origin + factor * (self._rows[t] - origin))
            set_row(self._rows, t, label)

    def _redraw_span(self) -> None:
        """Keep the span from `s` to `t`, or replace it with a prefix, a suffix or round `s`."""
        draw = self.rng.random()
        if draw < 0.3:
            self.s, self.t = 0, self.s
        elif draw < 0.45:
            self.t = len(self.labels) - 1
        elif draw < 0.8:
            self.t = self.s

    def _draw_nearby_round(self) -> int:
        """Return a random round, whose distance from `s` is log-uniform."""
        distance = int(len(self.labels) ** self.rng.random())
        return (self.s + distance * (1 - 2 * int(self.rng.integers(0, 2)))) % len(self.labels)


class StreamEdit(LabelEdit):
    """A `LabelEdit` that also modifies the examples and the Predictor's mistakes.

    `wrong_forecasts` has the forecast of each mistaken round, and NaN in the other rounds.
    """

    def __init__(
        self, game: simlab.Game, rng: np.random.Generator, start: PrivateGame, position: float
    ) -> None:
        super().__init__(game, rng, start.labels.copy(), None)
        self.game, self.examples = game, start.examples.copy()
        self.wrong_forecasts = np.full(self.examples.shape, np.nan)
        self.select_rounds(position)

    def flip_labels_at_point(self) -> None:
        self.point_ids = self._find_equal_examples()
        super().flip_labels_at_point()

    def swap_rounds(self) -> None:
        self.swap_labels()
        for array in (self.examples, self.wrong_forecasts):
            array[[self.s, self.t]] = array[[self.t, self.s]]

    def rotate_rounds(self) -> None:
        rounds = slice(self.s, self.t + 1)
        shift = (1, -1, self.rng.integers(self.t - self.s + 1))[self.rng.integers(3)]
        for array in (self.examples, self.labels, self.wrong_forecasts):
            array[rounds] = np.roll(array[rounds], shift, axis=0)

    def copy_round(self) -> None:
        other = self._draw_nearby_round()
        self.examples[self.s], self.labels[self.s] = self.examples[other], self.labels[other]

    def copy_example(self) -> None:
        self.examples[self.s] = self.examples[self._draw_nearby_round()]

    def move_near_example(self) -> None:
        """Move example `s` next to another example, and set label `s` to the opposite label."""
        other = self._draw_nearby_round()
        self.examples[self.s] = self._perturb_example(
            self.examples[other], 10 ** self.rng.uniform(-9, -3)
        )
        self.labels[self.s] = sum(self.game.label_range) - self.labels[other]

    def move_example(self) -> None:
        self.examples[self.s] = self._perturb_example(
            self.examples[self.s], 2 * 10 ** self.rng.uniform(-4, 0)
        )

    def move_point(self) -> None:
        size = 2 * 10 ** self.rng.uniform(-4, 0)
        self.examples[self._find_equal_examples()] = self._perturb_example(
            self.examples[self.s], size
        )

    def split_point(self) -> None:
        """Move the rounds from `s` to `t` that have the example and label of `s` to a new point."""
        rounds = self._find_equal_examples() & (self._rows == self._rows[self.s]).all(axis=1)
        rounds[: self.s] = rounds[self.t + 1 :] = False
        self.examples[rounds] = self._perturb_example(
            self.examples[self.s], 10 ** self.rng.uniform(-6, 0)
        )

    def hint_labels(self) -> None:
        """Set the examples of a random span to a multiple of their rounds' labels."""
        self._redraw_span()
        rounds = slice(self.s, self.t + 1)
        factor = (1.0, 1.0, 0.0, -1.0, 1 - 10 ** self.rng.uniform(-4, 0))[self.rng.integers(5)]
        self.examples[rounds] = (factor * self.labels[rounds]).clip(*self.game.bounds)

    def move_mistake(self) -> None:
        mistake = int(self.rng.choice(self._find_mistakes()))
        self.wrong_forecasts[[self.s, mistake]] = self.wrong_forecasts[[mistake, self.s]]

    def shift_mistakes(self) -> None:
        """Shift the next mistake, or all mistakes up to `t`, by one round."""
        last = self._find_next_mistake()
        first = min(self.s, last) if self.rng.random() < 0.5 else last
        rounds = slice(max(first - 1, 1), max(last, self.t if first < last else 0) + 2)
        self.wrong_forecasts[rounds] = np.roll(
            self.wrong_forecasts[rounds], self.rng.choice([-1, 1]), axis=0
        )

    def move_forecast(self) -> None:
        mistake = self._find_next_mistake()
        self.wrong_forecasts[mistake] = self._perturb_example(
            self.wrong_forecasts[mistake], 2 * 10 ** self.rng.uniform(-2, 0)
        )

    def forecast_other_example(self) -> None:
        """Set the next wrong forecast, or those up to round `t`, to another round's example."""
        mistakes = self._find_mistakes()
        within = mistakes[(self.s <= mistakes) & (mistakes <= self.t)]
        self.wrong_forecasts[within if len(within) else self._find_next_mistake()] = self.examples[
            self._draw_nearby_round()
        ]

    def _find_mistakes(self) -> Integers:
        return np.flatnonzero(
            ~np.isnan(self.wrong_forecasts.reshape(len(self.wrong_forecasts), -1)[:, 0])
        )

    def _find_next_mistake(self) -> int:
        mistakes = self._find_mistakes()
        return int(mistakes[mistakes.searchsorted(self.s) % len(mistakes)])

    def _find_equal_examples(self) -> Booleans:
        same = self.examples == self.examples[self.s]
        return np.asarray(same if same.ndim == 1 else same.all(axis=1))

    def _perturb_example(self, example: Examples, size: float) -> Examples:
        """Return `example` with one coordinate moved by the fraction `size` of its bounds."""
        low, high = self.game.bounds
        step = np.zeros(self.game.dimension)
        step[self.rng.integers(len(step))] = size if self.rng.random() < 0.5 else -size
        return np.asarray((example + step * (high - low)).clip(low, high).reshape(example.shape))


type Move = Callable[[StreamEdit], None]
LABEL_MOVES: list[Move] = [
    StreamEdit.flip_label,
    StreamEdit.flip_labels_at_point,
    StreamEdit.draw_label,
    StreamEdit.repeat_label,
    StreamEdit.swap_labels,
]
EXAMPLE_MOVES: list[Move] = [
    StreamEdit.swap_rounds,
    StreamEdit.rotate_rounds,
    StreamEdit.copy_round,
    StreamEdit.copy_example,
    StreamEdit.move_near_example,
    StreamEdit.move_example,
    StreamEdit.move_point,
    StreamEdit.split_point,
]
ERROR_MOVES: list[Move] = [
    StreamEdit.move_mistake,
    StreamEdit.shift_mistakes,
    StreamEdit.move_forecast,
    StreamEdit.forecast_other_example,
]


def list_gradient_moves(game: simlab.Game) -> list[Move]:
    """Return the label moves for the linear loss, whose bounds often depend on the norms."""
    return (
        [StreamEdit.scale_labels, StreamEdit.draw_label] * 2 if game.loss.is_inner_product else []
    )


def list_example_moves(game: simlab.Game) -> list[Move]:
    """Return the example moves. Against `ball` and `simplex`, an example is at most a hint."""
    if not isinstance(game.function_class, ConstantVectors):
        return EXAMPLE_MOVES
    moves: list[Move] = [StreamEdit.rotate_rounds, StreamEdit.copy_round, StreamEdit.move_example]
    return moves + [StreamEdit.hint_labels] * can_hint(game)


def can_hint(game: simlab.Game) -> bool:
    """Return True if an example can be a hint at the round's gradient."""
    return game.loss.is_inner_product and game.dimension == math.prod(game.label_shape)


def separate_examples(
    game: simlab.Game, examples: Examples, labels: Floats, *, rising: bool
) -> Examples:
    """Return `examples`, each shifted by a small offset whose sign depends on `labels`.

    A discontinuous class can then fit noisy labels, and most learners predict as before.
    """
    low, high = game.bounds
    sides = np.where(
        (labels.reshape(len(labels), -1)[:, 0] > game.label_middle) == rising, 1.0, -1.0
    )
    step = _RELATIVE_OFFSET * np.maximum(high - low, np.maximum(np.abs(low), np.abs(high)))
    moves = sides * step if examples.ndim == 1 else np.outer(sides, step)
    return np.asarray((examples + moves).clip(low, high))
