"""The result type of the solvers."""

from typing import NamedTuple


class Best(NamedTuple):
    """The loss of a member of a class, with a certified distance from the infimum.

    Attributes
    ----------
    loss : float
        The total loss of a member of the class.
    gap : float
        The infimum over the class is at most `gap` below `loss`. It is 0 for an exact result.

    Examples
    --------
    >>> best = simlab.Best(loss=10.0, gap=0.5)
    >>> best.loss - best.gap  # a lower bound on the infimum
    9.5
    """

    loss: float
    gap: float = 0.0
