"""The base of the convex classes on a line, and random step functions for their members."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.line import Line, iter_prefixes
from simlab.core.errors import InputError
from simlab.losses import is_log_loss, reject_log_loss
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.game import Game
from simlab.plugins.loss import Loss
from simlab.plugins.overrides import get_definition_depth
from simlab.solvers.best import Best
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.sorted_rounds import FitResult

MAX_PIECES = 4096
"""The maximum number of pieces of a random member, for any class parameters."""


class LineClass(FunctionClass):
    """A class whose best member is computed on the rounds sorted by example."""

    @abstractmethod
    def fit(self, line: Line, shape: LossShape) -> FitResult:
        """Return the best member's values on `line`, and its loss under `shape`."""

    def fit_prefixes(self, lines: Iterable[Line], shape: LossShape) -> Iterator[FitResult]:
        """Yield `fit` for each of `lines`, which are prefixes of one stream, longest first."""
        return (self.fit(line, shape) for line in lines)

    def check_game(self) -> None:
        self.game.require_line()
        if not self._solves_log_loss(self.game.loss):
            get_solvable_shape(self.game.loss)

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        fit = self._fit_loss(Line.of(examples, labels), loss)
        return Best(fit.loss, fit.gap)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        lines = iter_prefixes(examples, labels, rounds)
        if self._solves_log_loss(loss):
            fits: Iterable[FitResult] = (self._fit_loss(line, loss) for line in lines)
        else:
            fits = self.fit_prefixes(lines, get_solvable_shape(loss))
        return [Best(fit.loss, fit.gap) for fit in fits][::-1]

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats | None:
        if examples.ndim > 1:
            return None
        line = Line.of(examples, labels)
        return line.by_round(self._fit_loss(line, loss).values)

    def _has_only_order_constraints(self) -> bool:
        """Return True if the members are all monotone functions, or all constants.

        Then the least-squares fit minimises every Bregman loss, including log loss (Barlow and
        Brunk, 1972).
        """
        return False

    def _solves_log_loss(self, loss: Loss) -> bool:
        if not (is_log_loss(loss) and self._has_only_order_constraints()):
            return False
        # A subclass with its own `fit` may have other members.
        depth = get_definition_depth(type(self), "_has_only_order_constraints")
        return get_definition_depth(type(self), "fit") >= depth

    def _fit_loss(self, line: Line, loss: Loss) -> FitResult:
        if not self._solves_log_loss(loss):
            return self.fit(line, get_solvable_shape(loss))
        values = self.fit(line, LossShape(1.0, 0.0, 0.0)).values.clip(0, 1)
        if (total := loss.value(values, line.labels).sum()) == math.inf:
            # The mean of labels that are not all equal was rounded to 0 or 1.
            values = values.clip(math.nextafter(0, 1), math.nextafter(1, 0))
            total = loss.value(values, line.labels).sum()
        return FitResult(values, float(total))


def get_solvable_shape(loss: Loss) -> LossShape:
    """Return the shape of a scaled squared or pinball `loss`. Otherwise raise `InputError`."""
    if shape := loss.shape():
        curvature, over, under = map(float, shape)
        if (curvature > 0 and over == under == 0) or (curvature == 0 and min(over, under) > 0):
            return LossShape(curvature, over, under)
    reject_log_loss(loss)
    raise InputError(
        f"has no exact best loss under the loss {type(loss).__name__}. Use the absolute, squared "
        "or pinball loss, or a class that takes any loss: finite or thresholds."
    )


def sample_step_function(game: Game, rng: np.random.Generator, values: Floats) -> Member:
    """Sample a step function that takes `values` in order, with jumps uniform in the bounds."""
    jumps = np.sort(rng.uniform(*game.bounds, len(values) - 1))
    values = values.clip(*game.label_range)
    return lambda examples: values[jumps.searchsorted(examples, side="right")]


def sample_random_walk(game: Game, rng: np.random.Generator, steps: Floats) -> Floats:
    """Sample a walk with step sizes `steps` and random signs, clipped to the label range."""
    low, high = game.label_range
    path = [rng.uniform(low, high)]
    for step, is_up in zip(steps, rng.random(len(steps)) < 0.5, strict=True):
        value = path[-1]
        if step > min(high - value, value - low):
            is_up = value < game.label_middle
        path.append(game.clip(value + step if is_up else value - step))
    return np.array(path)
