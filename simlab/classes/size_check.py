"""Detection of a class that is too small or too large for regret on a stream to be informative."""

from typing import NamedTuple

import numpy as np

from simlab.arrays import Examples, Floats, Integers
from simlab.core.exact import compute_sort_keys
from simlab.plugins.game import Game

_RELATIVE_TOLERANCE = 0.01  # fraction of `constant_loss - min_loss`
_MIN_ROUNDS = 20
_REPEAT_THRESHOLD = 4  # rounds for each distinct example


class SizeCheck(NamedTuple):
    """JSON-serialisable reference losses for a class's best loss, computed with one sort."""

    parameter: str
    """The name of the parameter that scales the class."""
    constant_loss: float
    """The minimum loss of a constant function."""
    min_loss: float
    """The minimum loss of any function: positive if equal examples have different labels."""
    has_repeats: bool
    """True if repeated examples prevent any function from fitting individual labels."""

    def format_note(self, best_loss: float) -> str | None:
        """Return a warning if `best_loss` is near or beyond `constant_loss` or `min_loss`."""
        fraction = (best_loss - self.min_loss) / (self.constant_loss - self.min_loss)
        if fraction >= 1 - _RELATIVE_TOLERANCE:
            verdict = "worse" if fraction > 1 + _RELATIVE_TOLERANCE else "hardly better"
            return (
                f"The class's best member is {verdict} than a constant, so regret against it says "
                f"little. Raise `function_class.{self.parameter}`, or choose a class or examples "
                "that tell more about the labels."
            )
        if fraction <= _RELATIVE_TOLERANCE and not self.has_repeats:
            return (
                "The class's best member fits the labels about as well as any function can. Unless "
                "they have almost no noise, it fits the noise, and regret against it says little: "
                f"then lower `function_class.{self.parameter}`."
            )
        return None


def compute_size_check(game: Game, examples: Examples, labels: Floats) -> SizeCheck | None:
    """Compute the reference losses of a stream.

    Return None if the class has no `size_key`, the loss is unsupported, or the stream is too short
    or is fitted best by a constant.
    """
    parameter, shape = getattr(game.function_class, "size_key", None), game.loss.shape()
    if not (parameter and shape and game.real_labels and len(labels) >= _MIN_ROUNDS):
        return None
    if shape.curvature and (shape.over or shape.under):
        return None

    def compute_min_loss(groups: Integers) -> float:
        """Return the loss of predicting the mean or the quantile of each of `groups`."""
        counts = np.bincount(groups)
        if shape.curvature:
            values = np.bincount(groups, labels) / counts
        else:
            ranks = np.ceil(counts * shape.under / (shape.over + shape.under)).astype(np.int64)
            indices = counts.cumsum() - counts + ranks.clip(1, counts) - 1
            values = labels[np.lexsort((labels, groups))][indices]
        return float(game.loss.value(values[groups], labels).sum())

    groups = np.unique(compute_sort_keys(examples), axis=0, return_inverse=True)[1].ravel()
    has_repeats = len(labels) > _REPEAT_THRESHOLD * (int(groups.max()) + 1)
    constant_loss = compute_min_loss(np.zeros_like(groups))
    check = SizeCheck(parameter, constant_loss, compute_min_loss(groups), has_repeats)
    return check if check.min_loss < check.constant_loss * (1 - 1e-9) else None
