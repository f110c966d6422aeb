"""Feature maps that compiled learners evaluate on one example at a time."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from simlab.arrays import Examples, Floats, make_read_only
from simlab.compiler import jit, uncompiled
from simlab.compiler.interfaces import Interface

VALUES_PER_BLOCK = 2**18


@jit
class FeatureMap(ABC):
    """A function from an example to a vector of `feature_count` features.

    Attributes
    ----------
    feature_count : int
        The length of the feature vector.
    tail_bound : float
        The result of `get_error`, if it is known before the game.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.spaces.series import AffineFeatures
    >>> features = AffineFeatures(2, origin=1.0)
    >>> isinstance(features, FeatureMap), features.feature_count
    (True, 2)
    >>> features.compute_table(np.array([[1.0, 3.0]])).tolist()
    [[0.0, 2.0]]
    """

    __interface__ = Interface("features", {"fill": "int vector floats -> None"})

    feature_count: int
    tail_bound = 0.0

    @abstractmethod
    def fill(self, t: int, point: Floats, out: Floats) -> None:
        """Write the features of `point` to `out`.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        point : ndarray
            The coordinates of one example.
        out : ndarray
            The output buffer, of length `feature_count`.
        """

    def get_error(self) -> float:
        """Return the approximation error of the features, after the game.

        Returns
        -------
        float
            An upper bound on the root mean square distance between a class member and its
            approximation in these features.
        """
        return self.tail_bound

    def compute_table(self, points: Floats) -> Floats:
        """Compute the features of each of `points`.

        Parameters
        ----------
        points : ndarray
            One row of coordinates for each example.

        Returns
        -------
        ndarray
            One row of features for each point.
        """
        table = np.empty((len(points), self.feature_count))
        points = make_read_only(np.array(points, np.float64, order="C"))
        _FeatureTableWriter(self).fill(points, table)
        return table


@jit
class _FeatureTableWriter:
    def __init__(self, features: FeatureMap) -> None:
        self._features = features

    def fill(self, points: Floats, table: Floats) -> None:
        for t in range(len(points)):
            self._features.fill(t, points[t], table[t])


@jit
class BlockFeatureMap(FeatureMap):
    """A feature map that NumPy evaluates on blocks of examples, which is faster than one by one.

    Parameters
    ----------
    count : int
        The number of features.
    rounds_per_block : int
        The number of rounds in a block. With 0, a block has about `VALUES_PER_BLOCK` values.

    Attributes
    ----------
    exact_example : object
        The current example if it is an exact number, which `point` only approximates. Otherwise
        None.

    Examples
    --------
    >>> import numpy as np
    >>> class Powers(BlockFeatureMap):
    ...     def compute_rows(self, t, examples):
    ...         return np.column_stack((examples, examples**2))
    >>> Powers(2).compute_table(np.array([[3.0]])).tolist()
    [[3.0, 9.0]]
    """

    exact_example: Any = None

    def __init__(self, count: int, rounds_per_block: int = 0) -> None:
        self.feature_count = count
        self._rounds_per_block = rounds_per_block or max(VALUES_PER_BLOCK // count, 1)
        self.queue_examples(0, np.empty(0))

    @abstractmethod
    def compute_rows(self, t: int, examples: Examples) -> Floats:
        """Compute the features of a block of consecutive rounds.

        Parameters
        ----------
        t : int
            The first round of the block.
        examples : ndarray
            One example for each round.

        Returns
        -------
        ndarray
            One row of features for each example.
        """

    def queue_examples(self, t: int, examples: Examples) -> None:
        """Store upcoming examples, so that `fill` computes their features in blocks.

        Parameters
        ----------
        t : int
            The round of the first example.
        examples : ndarray
            One example for each round.
        """
        self._queue_start, self._queue = t, examples
        self._block_start, self._block_stop, self._rows = 0, 0, make_read_only(np.empty((0, 0)))

    def fill(self, t: int, point: Floats, out: Floats) -> None:
        if not self._block_start <= t < self._block_stop:
            self._compute_block(t, point)
        row = self._rows[t - self._block_start]
        for k in range(len(row)):
            out[k] = row[k]

    @uncompiled
    def _compute_block(self, t: int, point: Floats) -> None:
        examples = self._queue[t - self._queue_start :][: self._rounds_per_block]
        self._block_start, self._block_stop = t, t + len(examples)
        if not len(examples):
            x = point if len(point) > 1 else point[0]
            examples = np.array([x if self.exact_example is None else self.exact_example])
        self._rows = make_read_only(np.ascontiguousarray(self.compute_rows(t, examples)))
