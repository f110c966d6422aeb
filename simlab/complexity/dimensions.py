"""Bounds on the dimensions and covering numbers of a function class on given examples.

Members are clipped to the label range. Each method of estimation gives a valid interval, and the
result is the intersection of these intervals.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property

import numpy as np

from simlab.arrays import Examples
from simlab.classes.approximation import get_holder_condition
from simlab.classes.fat_shattering import FatDimension, compute_fat_dimension, count_steps
from simlab.classes.functionals import Functionals
from simlab.classes.lipschitz import Lipschitz
from simlab.classes.listed import FiniteClass, ListedClass, Net
from simlab.complexity.behaviours import BehaviourTable
from simlab.complexity.best_loss import strip_inherited_metadata
from simlab.complexity.entropy import NetSizeCalculator
from simlab.complexity.packing import PointPacking
from simlab.core.exact import compute_sort_keys
from simlab.core.interval import RELATIVE_TOLERANCE, STRICT_MARGIN, ValueInterval, count_segments
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.game import Game
from simlab.plugins.overrides import has_members_of
from simlab.solvers.path_counts import compute_variation_cover
from simlab.spaces.labels import get_diameter
from simlab.spaces.series import SeriesSpace

_MAX_TABLE_MEMBERS, _MAX_TABLE_VALUES = 2048, 2**21
_SAMPLED_MEMBER_COUNT, _SAMPLED_POINT_COUNT = 128, 128
_MAX_EVALUATIONS = 2**27  # for deduplicating the behaviours of a finite class
_MAX_USER_SET_SIZE = 2**14
_LN2 = math.log(2)

type _ScaleFunction[T] = Callable[[float], T]


def _cache_intersection(
    iter_bounds: _ScaleFunction[Iterator[ValueInterval]],
) -> _ScaleFunction[ValueInterval]:
    return cache(lambda scale: ValueInterval().intersect(*iter_bounds(scale)))


class ClassComplexity:
    """Complexity bounds for a game's class. `scale` is in label units; covers use the sup norm."""

    def __init__(self, game: Game, examples: Examples, rng: np.random.Generator) -> None:
        game = strip_inherited_metadata(game)
        self._game, self._class, self._rng = game, game.function_class, rng
        indices = np.unique(compute_sort_keys(examples), axis=0, return_index=True)[1]
        self.points = examples[indices]
        self.points.setflags(write=False)
        self.net_sizes = NetSizeCalculator(game, self.points)
        # The closed forms do not apply to a user's subclass that changes the members.
        self._has_closed_form = has_members_of(self._class, object)
        self._is_order_based = self._has_closed_form and hasattr(self._class, "compute_log_cover")
        self._max_variation = self._class.greatest_variation() if game.dimension == 1 else None
        self._get_packing_bounds = cache(self._bound_packing)
        self._get_direct_fat = _cache_intersection(self._iter_fat_bounds)
        self._get_direct_cover = _cache_intersection(self._iter_cover_bounds)

    def bound_fat_dimension(self, scale: float) -> ValueInterval:
        """Bound the maximum number of examples that are shattered with margin `scale`/2."""
        max_depth = self._compute_max_depth(scale)
        return self._get_direct_fat(scale).intersect(ValueInterval(high=max_depth))

    def bound_sequential_dimension(self, scale: float) -> ValueInterval:
        """Bound the depth of the deepest tree of the examples that is shattered at `scale`."""
        interval = ValueInterval(self._get_direct_fat(scale).low, self._compute_max_depth(scale))
        if self._get_direct_fat(scale).high == 0:
            return ValueInterval(0, 0)
        if self._is_order_based and count_steps(self._max_jump, scale):
            bisection_depth = (len(self.points) + 1).bit_length() - 1
            interval = interval.intersect(ValueInterval(bisection_depth))
        if self._behaviour_table and interval.low < interval.high:
            interval = interval.intersect(self._behaviour_table.bound_sequential_dimension(scale))
        return interval

    def bound_log_cover(self, scale: float) -> ValueInterval:
        """Bound ln of the minimum size of a set with a vector within `scale` of each member."""
        fat_size = self._get_direct_fat(2 * scale * (1 + STRICT_MARGIN)).low
        return self._get_direct_cover(scale).intersect(ValueInterval(fat_size * _LN2))

    def bound_entropy(self, scale: float) -> ValueInterval:
        """Bound the metric entropy in nats: the log covering number on the whole domain."""
        log_sizes = [net.log_size for net in self.net_sizes.list_sizes(scale)]
        interval = ValueInterval(high=min(log_sizes, default=math.inf))
        if not self._game.real_labels:
            return interval
        has_steps = self._is_order_based and get_diameter(self._game)
        if has_steps and count_segments(self._max_jump, 2 * scale) > 1:
            return ValueInterval(math.inf)  # No function approximates steps at two positions.
        fat = self._compute_domain_fat(2 * scale * (1 + STRICT_MARGIN))
        fat_bound = ValueInterval(fat.size * _LN2 if fat else 0)
        return interval.intersect(ValueInterval(self.bound_log_cover(scale).low), fat_bound)

    def _compute_max_depth(self, scale: float) -> float:
        """Return an upper bound on the depth of a tree that is shattered at `scale`.

        The members at the leaves are `scale` apart, so a cover at less than `scale`/2 has at least
        one vector per leaf.
        """
        log_size = self._get_direct_cover(scale / 2 * (1 - STRICT_MARGIN)).high
        return math.floor(log_size / _LN2 + 1e-9)

    def _iter_fat_bounds(self, scale: float) -> Iterator[ValueInterval]:
        count = len(self.points) if count_steps(self._game.label_width, scale) else 0
        if self._max_variation is not None:
            count = min(count, count_steps(self._max_variation, scale) + 1)
        yield ValueInterval(high=count)
        fat = self._compute_domain_fat(scale, count + 1) if self._has_closed_form else None
        if fat and fat.is_exact:
            yield ValueInterval(fat.size if self._is_order_based else 0, fat.size)
        elif self._is_order_based:
            yield ValueInterval(count)
        if self._packing:
            size, group_count = self._get_packing_bounds(scale)
            yield ValueInterval(min(size, count) if self._is_unconstrained else 0, group_count)
        if isinstance(space := self.net_sizes.space, SeriesSpace):
            # If d examples are shattered, random signs' mean correlation is at least d·scale/2.
            diameter = 2 * space.norm * space.compute_tail_bound(-1)
            yield ValueInterval(high=count_steps(diameter**2, scale**2))
            if not space.compute_tail_bound(0):
                yield ValueInterval(high=space.count_features(0))
        if self._behaviour_table:
            yield self._behaviour_table.bound_fat_dimension(scale)

    def _iter_cover_bounds(self, scale: float) -> Iterator[ValueInterval]:
        count, width = len(self.points), self._game.label_width
        level_count = count_segments(width, 2 * scale)
        yield ValueInterval(high=count * math.log(level_count))
        for net in self.net_sizes.list_sizes(scale, count):
            yield ValueInterval(high=net.log_size)
        if self._is_order_based:
            yield ValueInterval(*self._class.compute_log_cover(count, scale))  # type: ignore[attr-defined]
        if self._max_variation is not None:
            log_size = compute_variation_cover(count, self._max_variation, width, scale)
            yield ValueInterval(high=log_size)
        if self._packing:
            # Within a group a member stays within scale/2 of one value.
            group_count = self._get_packing_bounds(scale)[1]
            yield ValueInterval(high=group_count * math.log(count_segments(width, scale)))
        if self._is_unconstrained:
            # The class is convex, so it attains every value between those that shatter a set.
            for side in (width / 2**step for step in range(level_count.bit_length())):
                fat_size = self._get_direct_fat(side).low
                yield ValueInterval(fat_size * math.log(count_segments(side, 2 * scale)))
        if isinstance(self._class, FiniteClass):
            yield ValueInterval(high=math.log(self._distinct_members.size))
        elif isinstance(self._class, ListedClass):
            cover = self._class.build_cover(self.points, scale)
            if cover.error <= scale * (1 + 1e-8):
                yield ValueInterval(high=math.log(cover.size))
        if self._behaviour_table:
            yield self._behaviour_table.bound_log_cover(scale)

    def _compute_domain_fat(self, scale: float, max_size: int = 2**62) -> FatDimension | None:
        if hasattr(self._class, "shattered"):
            return compute_fat_dimension(self._game, scale, min(max_size, _MAX_USER_SET_SIZE))
        if self._has_closed_form:
            return compute_fat_dimension(self._game, scale, max_size)
        return None

    @property
    def _max_jump(self) -> float:
        return min(self._max_variation or 0.0, self._game.label_width)

    @cached_property
    def _is_unconstrained(self) -> bool:
        """True if only `greatest_change` and `greatest_variation` constrain the members."""
        is_maximal = isinstance(self._class, Lipschitz | Functionals)
        return self._has_closed_form and (is_maximal or bool(get_holder_condition(self._class)))

    @cached_property
    def _packing(self) -> PointPacking | None:
        if self._game.exact or self._class.greatest_change(0.0) is None:
            return None
        is_functional = self._has_closed_form and isinstance(self._class, Functionals)
        return PointPacking(self.points, "chebyshev" if is_functional else "euclidean")

    def _bound_packing(self, scale: float) -> tuple[int, int]:
        """Return packing bounds at the maximum distance with `greatest_change` < `scale`."""
        assert self._packing

        def can_change(distance: float) -> bool:
            change = self._class.greatest_change(distance)
            return change is None or change >= scale * (1 - RELATIVE_TOLERANCE)

        low, high = 0.0, get_diameter(self._game)
        if not can_change(high):
            return 1, 1
        while low < (middle := (low + high) / 2) < high:
            low, high = (low, middle) if can_change(middle) else (middle, high)
        return self._packing.bound_size(low)

    @cached_property
    def _distinct_members(self) -> Net:
        """The members of a finite class, one per behaviour if `_MAX_EVALUATIONS` allows it."""
        assert isinstance(self._class, FiniteClass)
        if self._class.size() * len(self.points) <= _MAX_EVALUATIONS:
            return self._class.build_cover(self.points, 0.0)
        return self._class.net(0.0)

    @cached_property
    def _behaviour_table(self) -> BehaviourTable | None:
        """The full table of a small finite class, or else sampled members at sampled examples."""
        function_class, points, rng = self._class, self.points, self._rng
        sample = points[np.sort(rng.permutation(len(points))[:_SAMPLED_POINT_COUNT])]
        sample.setflags(write=False)
        is_complete = False
        if isinstance(function_class, FiniteClass):
            net, size = self._distinct_members, self._distinct_members.size
            is_complete = size <= _MAX_TABLE_MEMBERS and size * len(points) <= _MAX_TABLE_VALUES
            if is_complete:
                sample = points
            else:
                net = net.select_subset(rng.permutation(net.size)[:_SAMPLED_MEMBER_COUNT], math.inf)
            table = np.concatenate([values for _, values in net.iter_blocks(sample)])
        elif self._is_order_based or type(function_class).sample is FunctionClass.sample:
            return None
        else:
            members = (function_class.sample(rng) for _ in range(_SAMPLED_MEMBER_COUNT))
            table = np.column_stack([np.broadcast_to(f(sample), len(sample)) for f in members])
        table = table.astype(np.float64).clip(*self._game.label_range)
        return BehaviourTable(table, is_complete=is_complete)
