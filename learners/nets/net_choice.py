"""Construction of a function class's net at a given scale, and selection of the scales."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.classes.approximation import ContinuityModulus, get_holder_condition
from simlab.classes.functionals import Functionals
from simlab.classes.holder import Holder
from simlab.classes.linear import Linear
from simlab.classes.listed import (
    ListedClass,
    Net,
    check_expert_count,
    get_listed_experts,
    select_near_optimal,
)
from simlab.classes.no_class import require_class
from simlab.spaces.feature_map import FeatureMap
from simlab.spaces.labels import get_corners, get_diameter, to_point_rows
from simlab.spaces.partitions import GridPartition, PathPartition
from simlab.toolkit import has_members_of, jit

from .expert_nets import CellNet, ExpertNet, ListedNet
from .substitution import MixingConfig
from .zigzag_net import ZigzagNet

_MAX_DIVISIONS = 2**40
_MAX_HALVINGS = 40
_TOLERANCE_FACTOR = 1 + 1e-12


def resolve_net_class(function_class: simlab.FunctionClass) -> simlab.FunctionClass:
    """Return the class whose nets are built for `function_class`.

    This is `function_class` if it has nets, else its experts, else the Lipschitz functions that can
    cross the label range once.
    """
    function_class, game = get_listed_experts(function_class) or function_class, function_class.game
    if isinstance(function_class, ListedClass) or function_class.greatest_change(0.0) is not None:
        return function_class
    if game.dimension > 1:  # there the Lipschitz class is too large to be a default
        require_class(function_class)
    fallback = Holder(constant=game.label_width / (get_diameter(game) or 1))
    fallback.game = game
    return fallback


def create_net_factory(function_class: simlab.FunctionClass) -> Callable[[float], ExpertNet]:
    """Return a function that maps a scale to a net of `function_class`, with no size limit."""
    game = function_class.game
    if isinstance(function_class, ListedClass):
        return lambda scale: ListedNet(game, function_class.net(scale))
    build_net: Callable[[float], ExpertNet]
    if has_members_of(function_class, Linear):
        build_net = partial(_build_linear_net, function_class)
    elif game.dimension > 1:
        build_net = partial(_build_cell_net, function_class)
    elif (condition := get_holder_condition(function_class)) and condition[0] == 1:
        build_net = partial(_build_lipschitz_net, game, condition[1], 0.0)
    else:
        build_net = partial(_build_continuous_net, game, ContinuityModulus(function_class))
    return lambda scale: build_net(max(scale, game.label_width / _MAX_DIVISIONS))


def check_net_size(net: ExpertNet) -> ExpertNet:
    hint = "`aggregating` with a coarser `scale`, or `kernel_aar`, which needs no net"
    check_expert_count(net.weight_count, "weights", hint)
    return net


def select_nets(
    function_class: simlab.FunctionClass, mixing: MixingConfig, per_halving: int = 1
) -> list[ExpertNet]:
    """Return nets of `function_class`, from scale Y/2 to the best scale within the size limit."""
    candidates: list[tuple[float, int]] = []
    nets: list[ExpertNet] = []
    build_net = create_net_factory(function_class)
    for step in range(per_halving, per_halving * _MAX_HALVINGS):
        net = build_net(mixing.half_width * 2 ** (-step / per_halving))
        if nets and net.weight_count > net.max_weight_count:
            break
        nets.append(check_net_size(net))
        mixing_regret = mixing.compute_regret(net.log_size)
        candidates.append((mixing_regret + net.compute_added_loss(net.error), len(nets)))
        if not net.error or mixing_regret > min(candidates)[0]:
            break
    return nets[: select_near_optimal(candidates)]


def _ceil_ratio(ratio: float) -> int:
    """Round `ratio` up to a positive integer, with a tolerance for floating-point error."""
    return max(math.ceil(min(ratio, _MAX_DIVISIONS) / _TOLERANCE_FACTOR), 1)


def _build_linear_net(ball: Linear, scale: float) -> ListedNet:
    """Build a net from the cell centres of a uniform grid on the bounding cube of `ball`."""
    game = ball.game
    max_value = ball.radius * float(np.abs(get_corners(game)).max(axis=0).sum())
    point_count = _ceil_ratio(max_value / scale)
    grid = _LinearGrid(ball, point_count)
    return ListedNet(game, Net(grid.feature_count, grid, max_value / point_count))


@jit
class _LinearGrid(FeatureMap):
    """The values of all linear functions whose weights each take one of `point_count` values."""

    def __init__(self, ball: Linear, point_count: int) -> None:
        self._radius, self._point_count = float(ball.radius), point_count
        self.feature_count = point_count**ball.game.dimension

    def __call__(self, examples: Examples) -> Floats:
        return self.compute_table(to_point_rows(examples))

    def fill(self, t: int, point: Floats, out: Floats) -> None:
        out[0], count, points = 0.0, 1, self._point_count
        for axis in range(len(point)):
            for digit in range(points - 1, -1, -1):
                term = point[axis] * (self._radius * ((2 * digit + 1) / points - 1))
                for index in range(count):
                    out[digit * count + index] = out[index] + term
            count *= points


def _build_lipschitz_net(
    game: simlab.Game, slope: float, base_error: float, scale: float
) -> ZigzagNet:
    half_width = game.label_width / 2
    steps = _ceil_ratio(half_width / (scale - base_error))
    cell_count = _ceil_ratio(slope * (get_diameter(game) or 1) * steps / half_width)
    return ZigzagNet(game, steps, cell_count, base_error)


def _build_continuous_net(game: simlab.Game, modulus: ContinuityModulus, scale: float) -> ZigzagNet:
    """Build the smallest net over several splits of `scale` into Lipschitz and zigzag error."""
    errors = [fraction * scale for fraction in (1 / 16, 1 / 4, 1 / 2, 3 / 4)]
    nets = [_build_lipschitz_net(game, modulus.compute_slope(e), e, scale) for e in errors]
    return min(nets, key=lambda net: net.log_size)


def _get_max_change(function_class: simlab.FunctionClass, distance: float) -> float:
    max_change, width = function_class.greatest_change(distance), function_class.game.label_width
    return width if max_change is None else min(max_change, width)


def _build_cell_net(function_class: simlab.FunctionClass, scale: float) -> CellNet:
    """Build a net with error `scale`/2 within each cell, and `scale`/2 from rounding the values."""
    game, modulus = function_class.game, partial(_get_max_change, function_class)

    def is_fine_enough(divisions: int) -> bool:
        cells = partition_type(game, divisions, modulus)
        return cells.get_max_change() <= scale / 2 * _TOLERANCE_FACTOR

    is_path_class = has_members_of(function_class, Functionals)
    partition_type, limit = (
        (PathPartition, 62) if is_path_class else (GridPartition, _MAX_DIVISIONS)
    )
    divisions = 1 + bisect_left(range(1, limit), True, key=is_fine_enough)
    cells = partition_type(game, divisions, modulus)
    return CellNet(game, cells, _ceil_ratio(game.label_width / scale))
