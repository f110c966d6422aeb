"""Nets of a class over all examples within the bounds, and Theorem 2 of Vovk (2006)."""

import math
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simlab.arrays import Examples
from simlab.classes.listed import ListedClass
from simlab.classes.norm_ball import build_class_space
from simlab.core.errors import InputError
from simlab.core.interval import STRICT_MARGIN, count_segments
from simlab.loading.spec import Spec
from simlab.plugins.game import Game
from simlab.plugins.learner import Learner
from simlab.spaces.labels import count_outputs
from simlab.spaces.levels import MultilevelSpace
from simlab.spaces.series import SeriesSpace

_DEGREES = sorted({*range(64), *(round(2 ** (step / 16)) for step in range(96, 320))})
_MAX_FEATURES = 10**12
_UNLIMITED_HORIZON = 10**18  # so that only memory limits the nets of `entropy_nets`


class NetSize(NamedTuple):
    """The log size of a net, and the net's maximum error in any coordinate of a clipped member."""

    log_size: float
    error: float


class NetSizeCalculator:
    """A calculator of the sizes of the nets that simlab can construct for a game's class."""

    def __init__(self, game: Game, examples: Examples) -> None:
        self._game, self._examples = game, examples
        self.space = None if game.exact else build_class_space(game.function_class)

    def list_sizes(self, scale: float, point_count: float = math.inf) -> list[NetSize]:
        """Return nets with error at most `scale`, everywhere or at `point_count` given points."""
        function_class, nets = self._game.function_class, list(self._mixture_sizes)
        nets.append(NetSize(0.0, self._game.label_width / 2))
        if isinstance(function_class, ListedClass):
            net = function_class.net(scale)
            nets.append(NetSize(math.log(net.size), net.error))
        if isinstance(self.space, SeriesSpace):
            nets += _iter_series_nets(self.space, scale)
        elif self.space is not None:
            nets += _iter_level_nets(self.space, scale, point_count)
        return [net for net in nets if net.error <= scale * (1 + STRICT_MARGIN / 100)]

    def bound_regret(self, halvings: int) -> float:
        """Return Theorem 2's bound under squared loss, at scale Y/2^`halvings` (at least 1)."""
        game = self._game
        nets = self.list_sizes(game.label_width / 2 ** (halvings + 1))
        log_size, error = min(nets, default=(math.inf, 0.0))
        penalty = log_size + math.log(halvings**2 * math.pi**2 / 6)
        return compute_aggregating_bound(game, penalty, error)

    @cached_property
    def _mixture_sizes(self) -> list[NetSize]:
        """The sizes of the piecewise linear or constant nets that `entropy_nets` mixes."""
        game = self._game
        is_listed = isinstance(game.function_class, ListedClass)
        if is_listed or not isinstance(self.space, MultilevelSpace):
            return []
        clone = copy(game.function_class)
        clone.game = game._replace(horizon=_UNLIMITED_HORIZON, function_class=clone)
        learner: Any = Spec.parse(Learner, "entropy_nets").build(clone.game)
        try:
            nets = [spec.keys["net"] for spec in learner.get_specs()]
        except InputError:  # Even the coarsest net exceeds the size limit.
            return []
        return [NetSize(net.log_size, net.measure_error(self._examples)) for net in nets]


def compute_aggregating_bound(game: Game, penalty: float, error: float) -> float:
    """Return Lemma 1's bound for a function within `error` of an expert of prior e^−`penalty`."""
    half_width, count = game.label_width / 2, count_outputs(game)
    k = (2 if game.real_labels else 8 * count) * half_width**2
    return k * penalty + 4 * half_width * error * game.horizon * count


def _iter_series_nets(space: SeriesSpace, scale: float) -> Iterator[NetSize]:
    """Yield nets with error at most `scale`, by truncating the series at each degree.

    A ball of radius r in m dimensions has an ε-net of (1 + 2r/ε)^m points.
    """
    radius, output_count = space.norm * space.compute_tail_bound(-1), count_outputs(space.game)
    if radius <= scale:
        yield NetSize(0.0, radius)
    for degree in _DEGREES:
        count = space.count_features(degree) * output_count
        tail = space.norm * space.compute_tail_bound(degree)
        if count > _MAX_FEATURES:
            return
        if tail < scale:
            yield NetSize(count * math.log1p(2 * radius / (scale - tail)), scale)
        if tail < scale * STRICT_MARGIN:
            return


def _iter_level_nets(
    levels: MultilevelSpace, scale: float, point_count: float
) -> Iterator[NetSize]:
    """Yield nets with error `scale`, by quantising the coefficients up to each depth.

    B-splines sum to 1, so the errors of the levels add.
    """
    level_sizes = np.exp2(np.arange(len(levels.norm_bounds)))
    counts = np.minimum(level_sizes, point_count) * levels.block_size
    for depth in np.flatnonzero(levels.tail_bounds < scale)[:16].tolist():
        sizes, norms = counts[: depth + 1], levels.norm_bounds[: depth + 1]
        errors = (scale - levels.tail_bounds[depth]) * sizes / sizes.sum()
        log_counts = [math.log(count_segments(*pair)) for pair in zip(norms, errors, strict=True)]
        yield NetSize(float(sizes @ log_counts), scale)
