"""Bounds on the packing number of a set of examples."""

from typing import Literal

import numpy as np
lazy from scipy.spatial.distance import cdist

from simlab.arrays import Floats

_MAX_CENTRES = 4096
_MAX_DISTANCE_TERMS = 2**28  # coordinate differences, summed over all distance computations


class PointPacking:
    """Packing bounds for distinct `points`, which must be in increasing order if scalar.

    The bounds are exact for scalars. Vectors use Gonzalez's (1985) farthest-first traversal.
    """

    def __init__(self, points: Floats, metric: Literal["euclidean", "chebyshev"]) -> None:
        self._points = points
        self._radii = _compute_radii(points, metric) if points.ndim > 1 else np.empty(0)

    def bound_size(self, distance: float) -> tuple[int, int]:
        """Return lower and upper bounds on the size of the largest packing at `distance`.

        The lower bound is the size of a set of points that are more than `distance` apart. The
        upper bound is the size of a partition into sets of diameter at most `distance`.
        """
        points = self._points
        if points.ndim > 1:
            is_covered = self._radii <= distance / 2
            group_count = int(is_covered.argmax()) + 1 if is_covered.any() else len(points)
            return int((self._radii > distance).sum()) + 1, group_count
        # Subtract the first point, so that adding `distance` to large values does not round to 0.
        offsets = points - points[0]
        successors = offsets.searchsorted(offsets + distance, side="right").tolist()
        count = index = 0
        while index < len(points):
            count, index = count + 1, successors[index]
        return count, count


def _compute_radii(points: Floats, metric: Literal["euclidean", "chebyshev"]) -> Floats:
    """Return the covering radius of `points` after each farthest-first centre is added."""
    distances, radii = np.full(len(points), np.inf), []
    for _ in range(max(min(len(points), _MAX_CENTRES, _MAX_DISTANCE_TERMS // points.size), 1)):
        centre = points[distances.argmax()]
        np.minimum(distances, cdist(centre[None], points, metric)[0], out=distances)
        radii.append(distances.max())
    return np.array(radii)
