"""Label noise. It is drawn before the game, so that every learner gets the same draws."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from simlab.arrays import Floats
from simlab.compiler import jit
from simlab.compiler.interfaces import Interface
from simlab.plugins.component import Component
from simlab.plugins.parameters import key


class Noise(Component):
    """A random transformation from the adversary's label to the label that is scored.

    Attributes
    ----------
    takes_vector_labels : bool
        True by default: each real coordinate of a label gets its own draw.
    can_leave_range : bool
        Whether a noisy label can lie outside the label range. If False, such a label is a rounding
        error, and does not count as clipped.

    Examples
    --------
    >>> from simlab.noise import Noise
    >>> class Sign(Noise):
    ...     def draw(self, shape):
    ...         return self.rng.choice([-0.25, 0.25], shape)
    >>> noise = Sign()
    >>> sorted(set(noise.apply(0.5, noise.draw((100,))).tolist()))
    [0.25, 0.75]
    """

    kind: ClassVar[str] = "noise"
    __interface__ = Interface("noise", {"apply": "float float -> float"})
    takes_vector_labels: ClassVar[bool] = True
    can_leave_range: ClassVar[bool] = True

    @abstractmethod
    def draw(self, shape: tuple[int, ...]) -> Floats:
        """Draw the random variables for all labels.

        Parameters
        ----------
        shape : tuple of int
            The shape of the array of the labels' real coordinates.

        Returns
        -------
        ndarray
            An array of that shape.
        """

    def apply(self, label: Any, draw: Any) -> Any:
        """Combine a label with its draw. The default adds them.

        Parameters
        ----------
        label, draw : float or ndarray
            The adversary's label, and the corresponding value from `draw`.

        Returns
        -------
        float or ndarray
            The noisy label.
        """
        return label + draw


@jit
class Gaussian(Noise):
    """Additive normal noise.

    Parameters
    ----------
    std : float
        The standard deviation, in the labels' units.

    Examples
    --------
    >>> from simlab.noise import Gaussian
    >>> Gaussian(std=0.1).draw((10_000,)).std().round(2).item()
    0.1
    """

    std: float = key(..., ge=0, examples=[0.1])

    def draw(self, shape: tuple[int, ...]) -> Floats:
        return self.std * self.rng.standard_normal(shape)


@jit
class UniformNoise(Noise):
    """Additive uniform noise within ±√3·`std`.

    Parameters
    ----------
    std : float
        The standard deviation, in the labels' units.

    Examples
    --------
    >>> from simlab.noise import UniformNoise
    >>> UniformNoise(std=0.1).draw((10_000,)).max().round(2).item()
    0.17
    """

    registered_as = "uniform"
    std: float = key(..., ge=0, examples=[0.1])

    def draw(self, shape: tuple[int, ...]) -> Floats:
        return self.std * self.rng.uniform(-(3**0.5), 3**0.5, shape)


@jit
class Laplace(Noise):
    """Additive Laplace noise of scale `std`/√2.

    Parameters
    ----------
    std : float
        The standard deviation, in the labels' units.

    Examples
    --------
    >>> from simlab.noise import Laplace
    >>> Laplace(std=0.1).draw((10_000,)).std().round(2).item()
    0.1
    """

    std: float = key(..., ge=0, examples=[0.1])

    def draw(self, shape: tuple[int, ...]) -> Floats:
        return self.std * self.rng.laplace(0, 0.5**0.5, shape)


@jit
class FlipNoise(Noise):
    """Reflection of random labels about the middle of the label range, which swaps 0 and 1.

    Parameters
    ----------
    probability : float
        The probability that a label is reflected.

    Examples
    --------
    >>> from simlab.noise import FlipNoise
    >>> FlipNoise(probability=0.2).draw((10_000,)).mean().round(1).item()
    0.2
    """

    registered_as = "flip"
    can_leave_range: ClassVar[bool] = False

    probability: float = key(..., ge=0, le=1, examples=[0.1])

    def draw(self, shape: tuple[int, ...]) -> Floats:
        return (self.rng.random(shape) < self.probability).astype(np.float64)

    def apply(self, label: Any, draw: Any) -> Any:
        low, high = self.game.label_range
        return (1 - draw) * label + draw * (low + (high - label))


@jit
class Bernoulli(Noise):
    """Random rounding of each label to an endpoint of the label range, preserving its mean.

    Examples
    --------
    >>> adversary = {"type": "stochastic", "target": {"type": "constant", "value": 0.5}}
    >>> scenario = {"horizon": 50, "adversary": adversary, "learners": {"a": "constant"}}
    >>> sorted(set(simlab.play(scenario | {"noise": "bernoulli"}).labels.tolist()))
    [0.0, 1.0]
    """

    can_leave_range: ClassVar[bool] = False

    def draw(self, shape: tuple[int, ...]) -> Floats:
        return self.rng.random(shape)

    def apply(self, label: Any, draw: Any) -> Any:
        low, high = self.game.label_range
        is_high = 1.0 * (draw < (label - low) / (high - low))
        return is_high * high + (1 - is_high) * low
