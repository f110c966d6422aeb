"""Algorithm 1: exponential weights over a cover of the class on the examples."""

import numpy as np

import simlab
from simlab.classes.listed import FiniteClass, ListedClass
from simlab.classes.no_class import require_class
from simlab.toolkit import ExecutionProfile, compute_sort_keys

from .exponential_weights import ExpertWeights, ExponentialWeightsLearner
from .hedge import ListedWeights, estimate_listed_cost
from .path_grid import (
    CellGrouping,
    choose_grid,
    find_uniform_cells,
    is_continuous,
    list_level_counts,
    list_uniform_groupings,
)
from .path_weights import PathWeights, estimate_path_cost

_MAX_COVER_VALUES = 2**29


class Cover(ExponentialWeightsLearner):
    """Exponential weights over functions that cover the class on the known examples.

    This is `hedge` with experts that approximate the members only on the game's examples.

    For `bounded_variation`, `monotone`, `thresholds` and `lipschitz` on a line, the cover is
    implicit: all paths over n levels, α apart, along the sorted examples. A path's prior weight
    decreases with each step, and replaces 1/K in the bound. A finite class keeps one member for
    each distinct vector of values on the examples, or a greedy cover of those if `scale` is set.
    `ramps` keeps the members of its net that differ on the examples.

    Notes
    -----
    Over K experts within α of every member, regret under a convex loss is at most
    G·√(T·ln K/2) + α·L·T (Theorem 3.2, with the actual K), where G is the loss's range and L its
    Lipschitz constant. With `sampled`, the bound holds in expectation, and for a finite class or
    `thresholds` under any bounded loss. Under a total delay D, T + 2D replaces the first T, at the
    rate tuned for D.

    Message passing computes the path weights exactly, in O(n³·log T) per round and O(n·T) memory,
    with n of order T^(1/3) and at most 129. Regret is of order T^(2/3) up to logarithms, whereas
    `rank_tree` reaches √T. For `thresholds`, regret is of order √(T·ln T). With a listed cover a
    round costs O(K), plus one evaluation of each member for a finite class.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Algorithm 1 and Theorem 3.2.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 256,
    ...     "function_class": "thresholds",
    ...     "adversary": "nested",  # any online learner loses half of these rounds
    ...     "learners": {"cover": "cover"},
    ... })
    >>> game.regret < game.bound < 32
    True
    """

    def check_game(self) -> None:
        super().check_game()
        require_class(self.game.function_class)
        self.require_experts()
        game, function_class = self.game, self.game.function_class
        if isinstance(function_class, FiniteClass):
            if self.scale and (values := function_class.size() * game.horizon) > _MAX_COVER_VALUES:
                raise simlab.InputError(
                    f"a greedy cover needs {values:,} values, one for each member and round, "
                    f"above the limit of {_MAX_COVER_VALUES:,}. Omit `scale`.",
                    ("scale",),
                )
        elif not isinstance(function_class, ListedClass):
            list_level_counts(game, self.scale)
        elif self.scale is not None:
            # The examples are not known yet, so validate `scale` on a single example.
            ListedWeights.from_class(game, self.scale, np.mean(game.bounds, 0)[None])

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        """Estimate the cost for distinct examples that are spread over the bounds."""
        game, function_class, horizon = self.game, self.game.function_class, self.game.horizon
        if isinstance(function_class, FiniteClass):
            size = function_class.size()
            table_cost = simlab.Cost(memory=8 * size * horizon) if self.scale else simlab.Cost()
            return estimate_listed_cost(game, size) + table_cost
        if isinstance(function_class, ListedClass):
            scale = self.scale or game.label_width / (3 * horizon**0.5)
            size = min(function_class.net(scale).size, int(horizon**1.5))
            return estimate_listed_cost(game, size)
        groupings = list_uniform_groupings(game) if is_continuous(game) and not game.exact else []
        grid = choose_grid(game, self.scale, [*groupings, CellGrouping(horizon, 0.0)])
        return estimate_path_cost(game, grid)

    def choose_weights(self) -> ExpertWeights:
        game = self.game
        if isinstance(game.function_class, ListedClass):
            return ListedWeights.from_class(game, self.scale, self.examples)
        distinct, cells = np.unique(compute_sort_keys(self.examples), return_inverse=True)
        groupings, bounds = [], (float(game.bounds[0]), float(game.bounds[1]))
        if is_continuous(game) and not game.exact:
            for grouping in list_uniform_groupings(game):
                bins = find_uniform_cells(distinct, *bounds, grouping.count)
                groupings.append(grouping._replace(count=int(np.count_nonzero(np.diff(bins))) + 1))
        grid = choose_grid(game, self.scale, [*groupings, CellGrouping(len(distinct), 0.0)])
        if grid.bin_count:
            bins = find_uniform_cells(distinct, *bounds, grid.bin_count)
            cells = np.unique(bins, return_inverse=True)[1][cells]
        return PathWeights(game, grid, cells)
