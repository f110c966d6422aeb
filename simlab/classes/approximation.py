"""Resizing of norm balls, and the error with which one class approximates another."""

import math
from copy import copy

import numpy as np

from simlab.classes.functionals import Functionals
from simlab.classes.holder import Holder
from simlab.classes.lipschitz import Lipschitz
from simlab.classes.norm_ball import NormBall, compute_size_ratio
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.overrides import has_members_of
from simlab.spaces.labels import get_diameter

_DISTANCE_FRACTIONS = 2.0 ** (-np.arange(320) / 8)  # fractions of the bounds' diagonal


def get_size_parameter(function_class: FunctionClass) -> tuple[str, float] | None:
    """Return the name and value of the parameter that scales a ball.

    Parameters
    ----------
    function_class : FunctionClass
        The class to inspect.

    Returns
    -------
    tuple of (str, float) or None
        The name and value, or None if the class is not a ball.

    Examples
    --------
    >>> get_size_parameter(Lipschitz(constant=2))
    ('constant', 2.0)
    """
    if isinstance(function_class, NormBall):
        return function_class.size_key, function_class.size
    if isinstance(function_class, Lipschitz | Functionals):
        return "constant", function_class.constant
    return None


def resize_ball(ball: FunctionClass, size: float) -> FunctionClass:
    """Return a shallow copy of `ball` with another size.

    Parameters
    ----------
    ball : FunctionClass
        A class for which `get_size_parameter` returns a parameter.
    size : float
        The new value of that parameter.

    Returns
    -------
    FunctionClass
        The resized copy.

    Examples
    --------
    >>> resize_ball(Lipschitz(constant=2), 4.0).constant
    4.0
    """
    resized, parameter = copy(ball), get_size_parameter(ball)
    assert parameter
    setattr(resized, parameter[0], size)
    return resized


def get_holder_condition(function_class: FunctionClass) -> tuple[float, float] | None:
    """Return the Hölder condition that defines `function_class`.

    Parameters
    ----------
    function_class : FunctionClass
        The class to inspect.

    Returns
    -------
    tuple of float or None
        The order and the constant, if the members are exactly the functions that meet a Hölder
        condition of order at most 1. Otherwise None.

    Examples
    --------
    >>> get_holder_condition(Lipschitz(constant=2))
    (1.0, 2.0)
    """
    if has_members_of(function_class, Lipschitz) and function_class.variation is None:
        return 1.0, function_class.constant
    if has_members_of(function_class, Holder) and function_class.order <= 1:
        return function_class.order, function_class.size
    return None


class ContinuityModulus:
    """The modulus of continuity ω of a class's members, clipped to the label range.

    Parameters
    ----------
    function_class : FunctionClass
        A class that has a game and defines `greatest_change`.

    Notes
    -----
    If F changes by at most ω(d) over a distance d, then the mean of its two Hölder envelopes is
    within sup (ω(d) − c·dˢ)/2 of F. This bounds the approachability (12) of Vovk (2006). ω is
    evaluated on a grid, and between two grid distances it is bounded by its value at the larger.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=Lipschitz(constant=1), metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> game.function_class.game = game
    >>> ContinuityModulus(game.function_class).compute_error(order=1, constant=0)
    0.5
    """

    def __init__(self, function_class: FunctionClass) -> None:
        game = function_class.game
        distances = (get_diameter(game) or 1.0) * _DISTANCE_FRACTIONS
        changes = [function_class.greatest_change(distance) for distance in distances.tolist()]
        self._max_changes = np.fmin(np.array(changes, np.float64), game.label_width)
        self._distances = np.append(distances[1:], 0.0)

    def compute_error(self, order: float, constant: float) -> float:
        """Bound the distance from any member to the nearest Hölder function.

        Parameters
        ----------
        order, constant : float
            The order s and the constant c of the Hölder condition.

        Returns
        -------
        float
            An upper bound on the distance, in the sup norm.
        """
        return max(float((self._max_changes - constant * self._distances**order).max()) / 2, 0.0)

    def compute_slope(self, error: float) -> float:
        """Compute a Lipschitz constant that approximates every member within `error`.

        Parameters
        ----------
        error : float
            The allowed distance, in the sup norm.

        Returns
        -------
        float
            The constant, or infinity if no finite one can be certified.
        """
        excess = self._max_changes - 2 * error
        if excess[-1] > 0:
            return math.inf
        return max(float((excess[:-1] / self._distances[:-1]).max()), 0.0)


def compute_approximation_error(requested: FunctionClass, available: FunctionClass) -> float | None:
    """Bound the distance from any member of `requested` to the nearest member of `available`.

    Parameters
    ----------
    requested, available : FunctionClass
        The class to approximate and the class that approximates it.

    Returns
    -------
    float or None
        An upper bound in the sup norm, for members clipped to the label range. None if unknown.

    Examples
    --------
    >>> compute_approximation_error(Lipschitz(constant=1), Lipschitz(constant=2))
    0.0
    """
    if _is_superset(available, requested):
        return 0.0
    condition = get_holder_condition(available)
    if not (condition and available.game.real_labels) or requested.greatest_change(0.0) is None:
        return None
    return ContinuityModulus(requested).compute_error(*condition)


def _is_superset(larger: FunctionClass, smaller: FunctionClass) -> bool:
    outer, inner = get_holder_condition(larger), get_holder_condition(smaller)
    if outer and inner and outer[0] == inner[0]:
        return outer[1] >= inner[1]
    size, limit = get_size_parameter(smaller), get_size_parameter(larger)
    if size and limit and limit[1] >= size[1]:
        larger = resize_ball(larger, size[1])
    ratio = compute_size_ratio(smaller, larger)
    return ratio is not None and ratio <= 1
