"""Besov classes, of type III."""

import math
from typing import Annotated, Literal

import pydantic

from simlab.classes.smooth_class import SmoothClass
from simlab.plugins.parameters import key


class Besov(SmoothClass):
    """A ball of the Besov space B(s, p, p), normed by B-spline coefficients at all dyadic scales.

    Take the cube that starts at the bounds' lowest corner and has their longest side, in m
    dimensions. Level j = 0, 1, … divides each side into 2^j intervals of length h(j), and has the
    uniform tensor B-splines B(j, k) of degree ⌊s − 1/p⌋ + 1 on that grid, which sum to 1. A member
    is b + Σ θ(j, k)·B(j, k), with b any constant in the label range and

        Σ |θ(j, k)/h(j)^(s − m/p)|^p ≤ radius^p,

    or the maximum for p = inf. The class needs s > m/p, and at most 64 splines on a cell. The third
    index q always equals p; it has no effect on the rates. Members are not clipped.

    Parameters
    ----------
    order : float
        The smoothness s.
    p : float or "inf"
        The exponent of the norm: at least 1, or `inf`.
    radius : float, optional
        The maximum norm. Default: half the label range's width over h(0)^(s − m/p).

    Notes
    -----
    The best loss is a bracket, under squared loss only: a member, and a dual bound that covers all
    levels. An iteration costs O(T log T). The target gap is Y²/1000 times the rate of regret,
    T^max(m/(m + 2s), 1 − s/m), with Y half the label range's width. The accepted gap grows with the
    work done.

    References
    ----------
    Vovk (2006), section 6: classes of type III. DeVore and Popov (1988) prove that this norm is
    equivalent to the usual ones.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100, "loss": "squared",
    ...     "function_class": {"type": "besov", "order": 1, "p": "inf"},
    ...     "adversary": {"type": "stochastic", "target": "constant"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss
    0.0
    """

    order: float = key(1, gt=0, le=8)
    p: Annotated[float, pydantic.Field(ge=1, le=1000)] | Literal["inf"] = 2
    radius: float | None = key(None, gt=0)

    @property
    def norm_exponent(self) -> float:
        return math.inf if self.p == "inf" else self.p
