"""Examples and labels of any shape, as rows of real numbers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Floats
from simlab.core.errors import InputError
from simlab.spaces.game_protocol import GameLike


def to_point_rows(examples: Any) -> Floats:
    """Copy `examples` to a two-dimensional array of floats.

    Parameters
    ----------
    examples : array_like
        One number or vector for each round.

    Returns
    -------
    ndarray
        A new array with one row for each example.

    Examples
    --------
    >>> to_point_rows([1, 2]).tolist()
    [[1.0], [2.0]]
    """
    return np.array(examples, dtype=np.float64, order="C").reshape(len(examples), -1)


def to_label_rows(labels: Any, game: GameLike, centre: float) -> Floats:
    """Convert `labels` to rows of real coordinates, relative to `centre`.

    Parameters
    ----------
    labels : array_like
        One real, complex or vector label for each round.
    game : Game
        The game whose settings are read.
    centre : float
        The origin of each real coordinate of a label.

    Returns
    -------
    ndarray
        A new array with one row for each label.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1, complex_labels=True,
    ... )
    >>> to_label_rows([1 + 0.5j], game, centre=0.5).tolist()
    [[0.5, 0.0]]
    """
    array = np.ascontiguousarray(labels, np.complex128 if game.complex_labels else np.float64)
    return array.reshape(len(array), -1).view(np.float64) - centre


def as_labels(rows: Floats, game: GameLike, centre: float) -> NDArray[Any]:
    """Invert `to_label_rows`, and clip the result to the label range.

    Parameters
    ----------
    rows : ndarray
        One row of real coordinates for each label, relative to `centre`.
    game : Game
        The game whose settings are read.
    centre : float
        The origin of each real coordinate of a label.

    Returns
    -------
    ndarray
        Labels of the shape and type that `game` uses.

    Examples
    --------
    >>> import numpy as np
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> as_labels(np.array([[0.25], [2.0]]), game, centre=0.5).tolist()
    [0.75, 1.0]
    """
    values = np.ascontiguousarray((rows + centre).clip(*game.label_range))
    numbers = values.view(np.complex128) if game.complex_labels else values
    return numbers.reshape(len(rows), *game.label_shape)


def count_outputs(game: GameLike) -> int:
    """Count the real coordinates of a label.

    Parameters
    ----------
    game : Game
        The game whose settings are read.

    Returns
    -------
    int
        The size of a label, doubled if labels are complex.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1, label_shape=(3,),
    ... )
    >>> count_outputs(game)
    3
    """
    return math.prod(game.label_shape) * (1 + game.complex_labels)


def get_label_radius(game: GameLike, centre: float) -> float:
    """Return the maximum Euclidean distance of a label from `centre`.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    centre : float
        The origin of each real coordinate of a label.

    Returns
    -------
    float
        The quantity Y of Vovk (2006).

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> get_label_radius(game, centre=0.25)
    0.75
    """
    low, high = game.label_range
    return max(high - centre, centre - low) * math.sqrt(count_outputs(game))


def get_corners(game: GameLike) -> tuple[Floats, Floats]:
    """Return `game.bounds` as two vectors, even in one dimension.

    Parameters
    ----------
    game : Game
        The game whose settings are read.

    Returns
    -------
    low, high : ndarray
        The minimum and maximum of each coordinate of an example.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> get_corners(game)
    (array([0.]), array([1.]))
    """
    low, high = game.bounds
    return np.array(low, ndmin=1), np.array(high, ndmin=1)


def get_diameter(game: GameLike) -> float:
    """Return the maximum Euclidean distance between two examples.

    Parameters
    ----------
    game : Game
        The game whose settings are read.

    Returns
    -------
    float
        The length of the diagonal of `game.bounds`.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(-1.0, 2.0), dimension=1,
    ... )
    >>> get_diameter(game)
    3.0
    """
    low, high = get_corners(game)
    return math.hypot(*(high - low))


def get_max_norm(game: GameLike) -> float:
    """Return the maximum Euclidean norm of an example.

    Parameters
    ----------
    game : Game
        The game whose settings are read.

    Returns
    -------
    float
        The norm of the corner of `game.bounds` that is farthest from 0.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(-3.0, 2.0), dimension=1,
    ... )
    >>> get_max_norm(game)
    3.0
    """
    return math.hypot(*np.abs(get_corners(game)).max(axis=0))


def has_squared_loss(game: GameLike) -> bool:
    """Return True if `game.loss` is the squared loss.

    Parameters
    ----------
    game : Game
        The game whose settings are read.

    Returns
    -------
    bool
        True if the loss has curvature 1 and no linear terms.

    Examples
    --------
    >>> from simlab.losses import Squared
    >>> game = simlab.Game(
    ...     horizon=100, loss=Squared(), function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> has_squared_loss(game)
    True
    """
    return bool(game.loss.shape() == (1.0, 0.0, 0.0))


def require_squared_loss(game: GameLike) -> None:
    """Raise `InputError` unless `game.loss` is the squared loss."""
    if not has_squared_loss(game):
        raise InputError("computes the best loss under squared loss only. Add `loss: squared`.")


def compute_excess_loss(game: GameLike, centre: float, error: Any) -> Any:
    """Bound the increase in a member's total squared loss when its values are perturbed.

    Parameters
    ----------
    game : Game
        The game whose settings are read.
    centre : float
        The origin of each real coordinate of a label.
    error : float or ndarray
        The root mean square of the perturbation.

    Returns
    -------
    float or ndarray
        T·`error`·(2Y + `error`), for the horizon T and the label radius Y.

    Notes
    -----
    The learners that use this bound also compete with the constant `centre`. Only members whose
    loss is at most that constant's matter, and their residuals have norm at most Y·√T.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> compute_excess_loss(game, centre=0.5, error=0.25)
    31.25
    """
    return game.horizon * error * (2 * get_label_radius(game, centre) + error)
