"""Type aliases for the arrays that pass between plugins."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Booleans = NDArray[np.bool_]

type Example = Any
"""A float, a vector of floats, or an exact number."""

type Examples = NDArray[Any]
"""One row per round: shape (T,) or (T, dimension) of floats, or (T,) of objects when exact."""

type Member = Callable[[Examples], Floats]
"""A member of a function class: it maps an array of examples to an array of values."""


def make_read_only[ArrayT: NDArray[Any]](array: ArrayT) -> ArrayT:
    """Make `array` read-only, in place.

    Parameters
    ----------
    array : numpy.ndarray
        The array whose `writeable` flag is cleared.

    Returns
    -------
    numpy.ndarray
        `array` itself.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.arrays import make_read_only
    >>> make_read_only(np.zeros(3)).flags.writeable
    False
    """
    array.setflags(write=False)
    return array
