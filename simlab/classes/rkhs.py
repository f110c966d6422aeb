"""Balls of the Hilbert spaces of analytic kernels, of type II."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.norm_ball import NormBall
from simlab.core.cost import Cost
from simlab.core.errors import InputError
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.best import Best
from simlab.solvers.kernel_fit import estimate_rkhs_cost, solve_rkhs
from simlab.spaces.labels import (
    as_labels,
    count_outputs,
    get_corners,
    get_diameter,
    get_max_norm,
    to_point_rows,
)
from simlab.spaces.series import GaussianKernel, SzegoKernel


class Rkhs(NormBall):
    """A ball of the reproducing kernel Hilbert space of the Gaussian or the Szegő kernel.

    A member is m + f, with m the middle of the label range and ‖f‖ ≤ `radius`. For vector or
    complex labels, the squared norms of the real coordinates are summed. Members are not clipped.
    The kernels, in any dimension:

    - `gaussian`: exp(−‖x − x′‖²/(2·`width`²)).
    - `szego`: 1/(1 − x·x′/`reach`²), whose space on a line is Hardy's H².

    Parameters
    ----------
    kernel : {"gaussian", "szego"}
        The reproducing kernel.
    radius : float, optional
        The maximum norm. Default: half the label range's width.
    width : float, optional
        The Gaussian's σ. Default: a quarter of the bounds' diagonal.
    reach : float, optional
        The norm at which the Szegő kernel has its pole. Default: twice the maximum ‖x‖.

    Notes
    -----
    The best loss is a bracket, under squared loss only, from a factor of the kernel matrix of rank
    r. It costs O(r²) per round and O(r³) per checkpoint. The gap is near rounding error unless the
    matrix needs a rank above 2,048, or above 2²⁷/T, as narrow kernels in many dimensions do. Up to
    65,536 rounds, a few products with the full matrix then reduce the gap, in O(T²) each.

    References
    ----------
    Vovk (2006), section 5: classes of type II.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "loss": "squared",
    ...     "function_class": {"type": "rkhs", "kernel": "gaussian"},
    ...     "adversary": {"type": "stochastic", "target": "random"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss < 1e-9
    True
    """

    takes_vector_labels: ClassVar[bool] = True

    kernel: Literal["gaussian", "szego"] = "gaussian"
    radius: float | None = key(None, gt=0)
    width: float | None = key(None, gt=0)
    reach: float | None = key(None, gt=0)

    def check_game(self) -> None:
        super().check_game()
        name, kernel = ("reach", "szego") if self.kernel == "gaussian" else ("width", "gaussian")
        if getattr(self, name) is not None:
            raise InputError(
                f"belongs to another kernel. Add `kernel: {kernel}`, or remove `{name}`.", (name,)
            )
        self.check_reach(self.reach)

    def space(self) -> GaussianKernel | SzegoKernel:
        game = self.game
        if self.kernel == "szego":
            reach = self.reach or 2 * get_max_norm(game) or 1.0
            return SzegoKernel(game, self.size, game.label_middle, reach)
        width = self.width or get_diameter(game) / 4 or 1.0
        return GaussianKernel(game, self.size, game.label_middle, width)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        return solve_rkhs(self.space(), examples, labels, rounds)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a sum of 16 kernel sections, scaled to stay within the label range."""
        game, space = self.game, self.space()
        centres = rng.uniform(*get_corners(game), (16, game.dimension))
        weights = rng.standard_normal((16, count_outputs(game)))
        norm = math.sqrt(np.vdot(weights, space.compute_gram(centres, centres) @ weights))
        weights *= min(self.size, game.label_width / 2 / space.compute_tail_bound(-1)) / norm
        return lambda examples: as_labels(
            space.compute_gram(to_point_rows(examples), centres) @ weights, game, space.centre
        )

    def greatest_change(self, distance: float) -> float:
        return self.size * self.space().compute_max_slope() * distance

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        return estimate_rkhs_cost(self.space(), rounds)
