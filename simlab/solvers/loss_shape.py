"""The parametric form of the losses that exact solvers and compiled learners accept."""

from typing import NamedTuple


class LossShape(NamedTuple):
    """The loss curvature·e² + over·max(e, 0) + under·max(−e, 0) of the error e = prediction − y.

    Compiled learners and exact solvers take a loss in this form.
    """

    curvature: float
    over: float
    under: float
