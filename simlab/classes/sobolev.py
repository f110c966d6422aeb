"""Sobolev classes, of type III."""

import math

import numpy as np

from simlab.arrays import Member
from simlab.classes.smooth_class import SmoothClass
from simlab.plugins.parameters import key
from simlab.solvers.best import Best
from simlab.solvers.energy_fit import solve_sobolev
from simlab.solvers.grouped_examples import GroupedExamples
from simlab.spaces.levels import MAX_BISECTIONS, MultilevelSpace
from simlab.spaces.spline_ball import get_longest_side

_SAMPLED_TERM_COUNT = 32


class Sobolev(SmoothClass):
    """Functions whose derivatives of some order have a square integral of at most `radius`².

    With order 1 on a line, the members are the functions with ∫F′² ≤ `radius`² over the bounds. For
    any other order s or dimension m, with s > m/2, the class is `besov` with p = 2, whose norm is
    equivalent to that of Hˢ. The class requires the squared loss.

    Parameters
    ----------
    order : float
        The number of derivatives, s, which need not be an integer.
    radius : float, optional
        The maximum norm. Default: half the label range's width over side^(s − m/2), for the bounds'
        longest side.

    Notes
    -----
    With order 1 on a line the best loss is exact, in O(T log T). Otherwise it is the bracket of
    `besov`.

    References
    ----------
    Vovk (2006), section 6: classes of type III.

    Examples
    --------
    >>> from simlab.losses import Squared
    >>> examples, labels = np.array([0.0, 1.0]), np.array([0.0, 1.0])
    >>> sobolev = Sobolev(radius=0.5)
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> sobolev.game = game
    >>> round(sobolev.best(examples, labels, Squared()).loss, 9)  # F rises from 0.25 to 0.75
    0.125
    """

    order: float = key(1, gt=0, le=8)
    radius: float | None = key(None, gt=0)

    @property
    def norm_exponent(self) -> float:
        return 2.0

    @property
    def uses_splines(self) -> bool:
        return (self.order, self.game.dimension) != (1, 1)

    def space(self) -> MultilevelSpace:
        """Return the space. Without splines, a coefficient is a cell's mean minus its parent's.

        On a cell of length h and energy e, the means of the halves differ by at most √(h·e/3), and
        so does any value from the cell's mean. Clipping to the label range never increases a
        member's loss.
        """
        if self.uses_splines:
            return super().space()
        game, side = self.game, get_longest_side(self.game)
        tails = self.size * np.sqrt(side * 0.5 ** np.arange(MAX_BISECTIONS + 1) / 3)
        norms = np.append(game.label_width / 2, tails[:-1] / math.sqrt(2))
        axes = np.zeros(MAX_BISECTIONS, np.int64)
        return MultilevelSpace(game, np.array([side]), axes, 0, 2, norms, tails)

    def fit(self, data: GroupedExamples, gap: float) -> Best:
        return super().fit(data, gap) if self.uses_splines else solve_sobolev(data, self.size)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member: without splines, a clipped cosine series of norm `radius`."""
        if self.uses_splines:
            return super().sample(rng)
        game, side = self.game, get_longest_side(self.game)
        frequencies = np.pi * np.arange(1, _SAMPLED_TERM_COUNT + 1) / side
        slopes = rng.standard_normal(_SAMPLED_TERM_COUNT) / np.sqrt(frequencies)
        weights = slopes * self.size * math.sqrt(2 / side) / np.linalg.norm(slopes) / frequencies
        terms = list(zip(weights, frequencies, strict=True))
        return lambda examples: np.clip(
            game.label_middle + sum(a * np.cos(k * (examples - game.bounds[0])) for a, k in terms),
            *game.label_range,
        )

    def greatest_change(self, distance: float) -> float:
        if self.uses_splines:
            return super().greatest_change(distance)
        return min(self.size * math.sqrt(distance), self.game.label_width)
