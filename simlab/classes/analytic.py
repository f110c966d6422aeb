"""Bounded analytic functions, of type II."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.norm_ball import NormBall
from simlab.core.cost import CHECKPOINTS_HINT, Cost
from simlab.core.errors import InputError
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key
from simlab.solvers.analytic_fit import BoundaryBasis, solve_analytic
from simlab.solvers.best import Best
from simlab.solvers.least_squares import estimate_qr_cost
from simlab.spaces.domains import AnalyticDomain, Disk, Ellipse, Strip
from simlab.spaces.labels import as_labels, count_outputs, get_max_norm, to_point_rows

_DOMAIN_BY_PARAMETER = {"width": "strip", "period": "strip", "reach": "disk", "axes": "ellipse"}


class Analytic(NormBall):
    """Functions that extend analytically to a complex domain, with modulus at most `radius` there.

    A member is m + f, with m the middle of the label range, f analytic and |f| ≤ `radius`
    throughout the domain. Real labels take the real part of f; labels may also be complex. Members
    are not clipped. The domains:

    - `strip`: f has period `period`, and the domain is |Im z| < `width`.
    - `disk`: |z| < `reach`. An example is z itself, or has two coordinates, Re z and Im z.
    - `ellipse`: its foci are the ends of the bounds, and its semi-axes sum to `axes` times half
      the distance between them.

    Parameters
    ----------
    domain : {"strip", "disk", "ellipse"}
        The domain on which members are analytic.
    radius : float, optional
        The maximum modulus, the paper's B. Default: half the label range's width.
    width : float, optional
        The strip's half-width h, in the examples' units. Default: period/2π.
    period : float, optional
        The strip's period. Default: the length of the bounds.
    reach : float, optional
        The disk's radius R. Default: twice the maximum |z| within the bounds.
    axes : float, optional
        The ellipse's λ. Default: 2.

    Notes
    -----
    The best loss is a bracket, under squared loss only: a polynomial whose modulus is certified,
    and a dual bound that covers every degree. With K terms, from 32 to 256 as the domain narrows,
    it costs O(K²) per round and O(K³) per checkpoint. Narrower domains get a wider bracket.

    References
    ----------
    Vovk (2006), section 5: classes of type II.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "loss": "squared",
    ...     "function_class": {"type": "analytic", "domain": "strip", "radius": 2},
    ...     "adversary": {"type": "stochastic", "target": "sine"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss < 1e-9
    True
    """

    takes_vector_labels: ClassVar[bool] = True

    domain: Literal["strip", "disk", "ellipse"] = "strip"
    radius: float | None = key(None, gt=0)
    width: float | None = key(None, gt=0)
    period: float | None = key(None, gt=0)
    reach: float | None = key(None, gt=0)
    axes: float | None = key(None, gt=1)

    def check_game(self) -> None:
        super().check_game()
        game = self.game
        for name, domain in _DOMAIN_BY_PARAMETER.items():
            if getattr(self, name) is not None and domain != self.domain:
                raise InputError(
                    f"belongs to the {domain}, and the domain is the {self.domain}. "
                    f"Add `domain: {domain}`, or remove `{name}`.",
                    (name,),
                )
        if game.label_shape:
            raise InputError("takes real or complex labels, not vector labels. Use `rkhs`.")
        if game.dimension > (2 if self.domain == "disk" else 1):
            raise InputError(
                f"the examples have {game.dimension} coordinates, but `domain` strip or ellipse "
                "requires 1, and disk 1 or 2. Use `rkhs` for higher dimensions."
            )
        self.check_reach(self.reach)

    def space(self) -> AnalyticDomain:
        game = self.game
        if self.domain == "disk":
            return Disk(game, self.size, self.reach or 2 * get_max_norm(game) or 1.0)
        if self.domain == "ellipse":
            return Ellipse(game, self.size, self.axes or 2.0)
        frequency = 2 * math.pi / (self.period or game.bounds[1] - game.bounds[0] or 1.0)
        return Strip(game, self.size, self.width * frequency if self.width else 1.0, frequency)

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[Best]:
        return solve_analytic(self.space(), examples, labels, rounds)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a polynomial of degree 8, as large as `radius` and the label range allow."""
        game, domain = self.game, self.space()
        boundary = BoundaryBasis(domain, 8)
        weights = np.array(rng.standard_normal(boundary.weight_count))
        weights /= boundary.compute_supremum(weights)
        bound = float(np.linalg.norm(weights)) * domain.compute_tail_bound(-1)
        max_value = domain.radius * min(bound, 1)
        weights /= max(2 * max_value / game.label_width, 1)

        def evaluate_member(examples: Examples) -> Floats:
            values = boundary.build_design(to_point_rows(examples)) @ weights
            rows = np.column_stack((values.real, values.imag))[:, : count_outputs(game)]
            return as_labels(rows, game, domain.centre)

        return evaluate_member

    def greatest_change(self, distance: float) -> float:
        return self.size * self.space().compute_max_slope() * distance

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        """Estimate the cost of `best_at`, assuming a domain that needs at most 128 features."""
        return estimate_qr_cost(128, rounds) + Cost(0.05 * len(rounds), 1e7, CHECKPOINTS_HINT)
