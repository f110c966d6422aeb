"""Linear functions of a few coordinates."""

import math
from functools import cached_property, partial
from itertools import chain, combinations
from typing import ClassVar

import numpy as np

from simlab.arrays import Examples, Floats, Integers, Member
from simlab.classes.listed import FiniteClass, Net
from simlab.compiler import jit
from simlab.core.errors import InputError
from simlab.plugins.parameters import key
from simlab.spaces.labels import to_point_rows

DEFAULT_COEFFICIENTS = [-0.6, -0.2, 0.2, 0.6, 1.0]
"""The coefficients of Appendix A of the paper that `Juntas` cites."""

_MAX_DRAWS = 20_000
_MAX_LISTED_COORDINATES = 10**8


class Juntas(FiniteClass):
    """Linear functions of exactly `coordinates` coordinates, with coefficients from a list.

    With 8 dimensions and the default parameters the class has 43,750 members. There is no
    intercept, and members are not clipped, so a scenario must set `label_range`.

    Parameters
    ----------
    coordinates : int, optional
        The number of coordinates that a member reads. Default: 4, or all if there are fewer.
    coefficients : list of float
        The values that each coefficient can take.

    Notes
    -----
    The best loss is exact under any loss, and costs one evaluation of each member in each round.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Appendix A.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "label_range": [0, 1],
    ...     "function_class": {"type": "juntas", "coordinates": 2},
    ...     "adversary": {"type": "stochastic", "dimension": 4},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss  # the default target is a member
    0.0
    """

    unbounded: ClassVar[bool] = True

    coordinates: int | None = key(None, ge=1)
    coefficients: list[float] = key(DEFAULT_COEFFICIENTS, min_length=1)

    def check_game(self) -> None:
        self.game.require_distances()
        if self._subset_size > self.game.dimension:
            raise InputError(
                f"{self._subset_size} is more than the examples' dimension, {self.game.dimension}. "
                "Reduce `coordinates`, or set the adversary's `dimension`.",
                ("coordinates",),
            )
        super().check_game()
        count = math.comb(self.game.dimension, self._subset_size) * self._subset_size
        if count > _MAX_LISTED_COORDINATES:
            raise InputError(
                f"the members would list {count:,} coordinates in total, above the limit of "
                f"{_MAX_LISTED_COORDINATES:,}. Reduce `coordinates`.",
                ("coordinates",),
            )

    def size(self) -> int:
        subset_count = math.comb(self.game.dimension, self._subset_size)
        return subset_count * int(len(self._coefficients) ** self._subset_size)

    def values(self, examples: Examples) -> Floats:
        return self._full_net.values(examples)

    def restrict_to_support(self, examples: Examples) -> Net:
        """Return the members that read only coordinates in which some example is nonzero.

        This is the paper's restricted class. It is a cover only if it is the whole class, because a
        member that reads an all-zero coordinate behaves as if one coefficient were 0.
        """
        is_nonzero = examples.reshape(len(examples), -1).any(axis=0)
        count = max(int(is_nonzero.sum()), self._subset_size)  # pad with all-zero coordinates
        net = self._build_net(np.sort(np.argsort(~is_nonzero, kind="stable")[:count]))
        return net if count == self.game.dimension else net._replace(error=math.inf)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member, preferring one whose values on the bounds are in the label range."""
        corners = np.reshape(self.game.bounds, (2, -1))
        low, high = self.game.label_range
        for _ in range(min(_MAX_DRAWS, 20 * self.size())):
            axes = rng.choice(self.game.dimension, self._subset_size, replace=False)
            weights = rng.choice(self._coefficients, self._subset_size)
            terms = corners[:, axes] * weights
            if low <= terms.min(axis=0).sum() and terms.max(axis=0).sum() <= high:
                break
        # Sum in the same order as `values`, because 0-1 loss is sensitive to rounding.
        ordered = sorted(zip(axes, weights, strict=True))

        def evaluate_member(examples: Examples) -> Floats:
            points = examples.reshape(len(examples), -1)
            return np.asarray(sum(weight * points[:, axis] for axis, weight in ordered))

        return evaluate_member

    def greatest_variation(self) -> float | None:
        return self.game.label_width if self.game.dimension == 1 else None

    def greatest_change(self, distance: float) -> float:
        return distance * math.sqrt(self._subset_size) * max(map(abs, self.coefficients))

    @property
    def _subset_size(self) -> int:
        return self.coordinates or min(4, self.game.dimension)

    @cached_property
    def _coefficients(self) -> Floats:
        return np.unique(np.array(self.coefficients, np.float64))

    @cached_property
    def _full_net(self) -> Net:
        return self._build_net(np.arange(self.game.dimension))

    def _build_net(self, coordinates: Integers) -> Net:
        indices = chain.from_iterable(combinations(coordinates.tolist(), self._subset_size))
        subsets = np.fromiter(indices, np.int64).reshape(-1, self._subset_size)
        size = len(subsets) * len(self._coefficients) ** self._subset_size
        return Net(size, partial(_compute_table, subsets, self._coefficients, size))


def _compute_table(subsets: Integers, choices: Floats, size: int, examples: Examples) -> Floats:
    table = np.empty((len(examples), size))
    _fill_sums(to_point_rows(examples), subsets, choices, table)
    return table


@jit
def _fill_sums(points: Floats, subsets: Integers, choices: Floats, table: Floats) -> None:
    """Fill `table` with every member's value at each of `points`, using partial sums."""
    block_size = table.shape[1] // len(subsets)
    for t in range(len(points)):
        for subset in range(len(subsets)):
            sums = table[t, subset * block_size : (subset + 1) * block_size]
            sums[0], count = 0.0, 1
            for coordinate in subsets[subset]:
                for choice in range(1, len(choices)):
                    term, block = choices[choice] * points[t, coordinate], sums[choice * count :]
                    for i in range(count):
                        block[i] = sums[i] + term
                term = choices[0] * points[t, coordinate]
                for i in range(count):
                    sums[i] += term
                count *= len(choices)
