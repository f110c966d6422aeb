"""A linear target function."""

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.classes.juntas import DEFAULT_COEFFICIENTS


class Hyperplane(simlab.Function):
    """A linear function of all the coordinates, with coefficients drawn from a list.

    If only a few coordinates vary, the function equals a member of `juntas` on those coordinates.
    It has no intercept and is not clipped, so `label_range` must contain its values.

    Parameters
    ----------
    coefficients : list of float
        The values from which each coefficient is drawn.

    Examples
    --------
    >>> target = {"type": "hyperplane", "coefficients": [0.5]}
    >>> adversary = {"type": "stochastic", "examples": "grid", "target": target}
    >>> scenario = {"horizon": 3, "adversary": adversary, "learners": {"model": "constant"}}
    >>> simlab.play(scenario).labels
    array([0.  , 0.25, 0.5 ])
    """

    coefficients: list[float] = simlab.key(DEFAULT_COEFFICIENTS, min_length=1)

    def start(self) -> None:
        self._weights = self.rng.choice(self.coefficients, self.game.dimension)

    def __call__(self, examples: Examples) -> Floats:
        return np.asarray(examples.reshape(len(examples), -1) @ self._weights, np.float64)
