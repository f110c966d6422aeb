"""Example sources, which draw a sequence of examples within the game's bounds."""

from abc import abstractmethod

import numpy as np

import simlab
from simlab.arrays import Examples, Floats

_MAX_SUPPORT = 5000  # the matrix A costs O(support²) memory and O(support³) time
_MAX_CORNER_VALUES = 10**8  # the limit on clusters × dimension


class _UnitBoxSource(simlab.ExampleSource):
    @abstractmethod
    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        """Return a new array of shape (`count`, `dimension`) with values in [0, 1]."""

    def draw(self) -> Examples:
        low, high = self.game.bounds
        examples = self.draw_unit_points(self.game.horizon, self.game.dimension)
        # Scale in place: for a long stream, allocation costs more than sampling.
        examples *= high - low
        examples += low
        examples.clip(low, high, out=examples)
        return np.asarray(examples[:, 0] if self.game.dimension == 1 else examples)


class Uniform(_UnitBoxSource):
    """Independent examples, uniformly distributed within the bounds.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": "uniform", "bounds": [2, 4]}
    >>> scenario = {"horizon": 1000, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> round(game.examples.mean())
    3
    """

    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        return self.rng.random((count, dimension))


class Sorted(_UnitBoxSource):
    """Uniformly distributed examples, sorted by their first coordinate.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": "sorted"}
    >>> scenario = {"horizon": 10, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> list(game.examples) == sorted(game.examples)
    True
    """

    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        unit = self.rng.random((count, dimension))
        return unit[unit[:, 0].argsort()]


class Grid(_UnitBoxSource):
    """The points of a uniform grid that includes the bounds, each with equal frequency.

    Parameters
    ----------
    points : int, optional
        The number of points per coordinate. Default: enough for a new example in each round.
    shuffle : bool
        Whether to use a random order instead of repeated ascending passes.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": {"type": "grid", "points": 3}}
    >>> scenario = {"horizon": 5, "adversary": adversary, "learners": {"model": "constant"}}
    >>> simlab.play(scenario).examples
    array([0. , 0.5, 1. , 0. , 0.5])
    """

    points: int | None = simlab.key(None, ge=1, le=2**62)
    shuffle: bool = False

    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        points = self.points or int(np.ceil(count ** (1 / dimension) - 1e-9))
        size = points ** min(dimension, 64)
        if self.shuffle and size > 2**62:
            return self.rng.integers(points, size=(count, dimension)) / (points - 1)
        if self.shuffle:
            remainder = self.rng.choice(size, count % size, replace=False)
            indices = self.rng.permutation(np.append(np.arange(count - len(remainder)), remainder))
        else:
            indices = np.arange(count)
        unit = np.empty((count, dimension))
        for coordinate in reversed(range(dimension)):
            indices, digit = np.divmod(indices, points)
            unit[:, coordinate] = digit / (points - 1) if points > 1 else 0.5
        return unit


class Periodic(_UnitBoxSource):
    """A sine wave in time, with an independent random phase for each coordinate.

    Parameters
    ----------
    period : int
        The period, in rounds.
    jitter : float
        The standard deviation of additive Gaussian noise, as a fraction of the bounds' width.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": {"type": "periodic", "period": 3}}
    >>> scenario = {"horizon": 6, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> list(game.examples[:3]) == list(game.examples[3:])
    True
    """

    period: int = simlab.key(24, ge=1, le=2**62)
    jitter: float = simlab.key(0, ge=0)

    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        phases = np.arange(count)[:, None] % self.period / self.period + self.rng.random(dimension)
        noise = self.jitter * self.rng.standard_normal((count, dimension))
        return np.asarray((1 + np.sin(2 * np.pi * phases)) / 2 + noise)


class Clustered(_UnitBoxSource):
    """Examples drawn uniformly from small, randomly positioned boxes.

    Parameters
    ----------
    clusters : int
        The number of boxes.
    spread : float
        The side length of a box, as a fraction of the bounds' width.
    scales : float
        Each box is shrunk by a factor of 10^u, with u uniform between 0 and `scales`.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": {"type": "clustered", "clusters": 1}}
    >>> scenario = {"horizon": 100, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> bool(game.examples.max() - game.examples.min() <= 0.01)
    True
    """

    clusters: int = simlab.key(5, ge=1, le=10**7)
    spread: float = simlab.key(0.01, ge=0, le=1)
    scales: float = simlab.key(0, ge=0, le=300)

    def check_game(self) -> None:
        if self.clusters * self.game.dimension > _MAX_CORNER_VALUES:
            raise simlab.InputError(
                f"{self.clusters:,} boxes of {self.game.dimension:,} coordinates exceed the "
                f"limit of {_MAX_CORNER_VALUES:,} values. Decrease `clusters`.",
                ("clusters",),
            )

    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        sides = self.spread * 10 ** -self.rng.uniform(0, self.scales, (self.clusters, 1))
        corners = self.rng.random((self.clusters, dimension)) * (1 - sides)
        indices = self.rng.integers(self.clusters, size=count)
        return np.asarray(corners[indices] + sides[indices] * self.rng.random((count, dimension)))


class LinearSystemExamples(_UnitBoxSource):
    """The states of a linear system x(t+1) = A·x(t), centred on the midpoint of the bounds.

    A is a random orthogonal matrix times `radius`.

    Parameters
    ----------
    radius : float
        The spectral radius of A. Below 1, the system is damped.
    support : int, optional
        The number of coordinates that vary. The others stay at the midpoint. Default: all.

    Examples
    --------
    >>> examples = {"type": "linear_system", "radius": 0.5}
    >>> adversary = {"type": "greedy", "examples": examples}
    >>> scenario = {"horizon": 3, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> abs(game.examples - 0.5).tolist()
    [0.5, 0.25, 0.125]
    """

    registered_as = "linear_system"
    radius: float = simlab.key(0.999, ge=0, le=1)
    support: int | None = simlab.key(None, ge=1)

    def check_game(self) -> None:
        if (self.support or 0) > self.game.dimension:
            message = f"{self.support} exceeds the example dimension, {self.game.dimension}."
            raise simlab.InputError(message, ("support",))
        if (support := self.support or self.game.dimension) > _MAX_SUPPORT:
            raise simlab.InputError(
                f"{support:,} moving coordinates exceed the limit of {_MAX_SUPPORT:,}, because the "
                "matrix A has `support`² entries. Decrease `support`.",
                ("support",),
            )

    def draw_unit_points(self, count: int, dimension: int) -> Floats:
        size = self.support or dimension
        rotation, triangle = np.linalg.qr(self.rng.standard_normal((size, size)))
        power = self.radius * rotation * np.sign(triangle.diagonal())
        start = self.rng.standard_normal((1, size))
        states = start / np.linalg.norm(start)
        while len(states) < count:
            states = np.concatenate((states, states[: count - len(states)] @ power.T))
            power = power @ power
        unit = np.full((count, dimension), 0.5)
        unit[:, np.sort(self.rng.choice(dimension, size, replace=False))] += states / 2
        return unit
