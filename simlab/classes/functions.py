"""Single functions: adversaries' targets and members of finite classes.

Omitted parameters default to values from the game's bounds and label range, so a function scales
with its game. On vector examples, a univariate function reads one `coordinate`.
"""

from typing import Literal

import numpy as np

from simlab.arrays import Examples, Floats
from simlab.classes.listed import get_listed_experts
from simlab.classes.no_class import require_class
from simlab.core.errors import InputError
from simlab.plugins.function_class import Function, FunctionClass
from simlab.plugins.parameters import key


class Random(Function):
    """A random member of the game's class.

    Listed experts may leave the label range, so a member that combines them is clipped to it.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": "monotone",
    ...     "adversary": {"type": "stochastic", "target": "random"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss
    0.0
    """

    def check_game(self) -> None:
        require_class(self.game.function_class)
        function_class = type(self.game.function_class)
        if function_class.sample is FunctionClass.sample:
            raise InputError(
                f"needs random members, and {function_class.__name__} defines no sample(rng). "
                "Define `sample`, or use a function type other than `random`."
            )

    def start(self) -> None:
        self._member = self.game.function_class.sample(self.rng)

    def __call__(self, examples: Examples) -> Floats:
        values = self._member(examples)
        experts = get_listed_experts(self.game.function_class)
        return values if experts is None else np.clip(values, *self.game.label_range)


class ConstantFunction(Function):
    """A constant function.

    Parameters
    ----------
    value : float, optional
        The value at every example. Default: the middle of the label range.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "adversary": {
    ...         "type": "stochastic", "examples": "grid",
    ...         "target": {"type": "constant", "value": 0.25},
    ...     },
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.labels.tolist()
    [0.25, 0.25, 0.25, 0.25]
    """

    registered_as = "constant"
    value: float | None = None

    def __call__(self, examples: Examples) -> Floats:
        return np.full(len(examples), self.game.label_middle if self.value is None else self.value)


class _UnivariateFunction(Function):
    """The base of the functions that read one coordinate of the example.

    Parameters
    ----------
    coordinate : int
        For vector examples, the index of the coordinate to read, counted from 0.
    """

    coordinate: int = key(0, ge=0)

    def check_game(self) -> None:
        if self.coordinate >= self.game.dimension:
            raise InputError(
                f"{self.coordinate} exceeds the maximum index, {self.game.dimension - 1}.",
                ("coordinate",),
            )

    def _select_coordinate(self, examples: Examples) -> tuple[Examples, float, float]:
        low, high = self.game.bounds
        if examples.ndim == 1:
            return examples, low, high
        return examples[:, self.coordinate], low[self.coordinate], high[self.coordinate]


class Step(_UnivariateFunction):
    """A step function that starts at `low` and alternates with `high` at each point of `at`.

    Parameters
    ----------
    at : float or list of float, optional
        The positions of the jumps. Default: the middle of the bounds.
    low : float, optional
        The first value. Default: the bottom of the label range.
    high : float, optional
        The other value. Default: the top of the label range.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "adversary": {
    ...         "type": "stochastic", "examples": "grid",
    ...         "target": {"type": "step", "at": 0.5, "low": 0.25},
    ...     },
    ...     "learners": {"middle": "constant"},
    ... })
    >>> sorted(game.labels.tolist())
    [0.25, 0.25, 1.0, 1.0]
    """

    at: float | list[float] | None = None
    low: float | None = None
    high: float | None = None

    def __call__(self, examples: Examples) -> Floats:
        x, left, right = self._select_coordinate(examples)
        points = np.sort(np.atleast_1d((left + right) / 2 if self.at is None else self.at))
        bottom, top = self.game.label_range
        low, high = (
            bottom if self.low is None else self.low,
            top if self.high is None else self.high,
        )
        return np.where(points.searchsorted(x, side="right") % 2, high, low)


class Sine(_UnivariateFunction):
    """A sine wave centred on the middle of the label range.

    Parameters
    ----------
    periods : float
        The number of periods within the bounds.
    amplitude : float, optional
        The maximum distance from the centre. Default: half the width of the label range.
    phase : float
        The phase at the lower bound, as a fraction of a period.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "adversary": {
    ...         "type": "stochastic", "examples": "grid",
    ...         "target": {"type": "sine", "amplitude": 0.25},
    ...     },
    ...     "learners": {"middle": "constant"},
    ... })
    >>> bool(abs(game.labels - 0.5).max() <= 0.25)
    True
    """

    periods: float = key(1, gt=0)
    amplitude: float | None = key(None, ge=0)
    phase: float = 0

    def __call__(self, examples: Examples) -> Floats:
        x, left, right = self._select_coordinate(examples)
        cycles = self.periods * (x.astype(np.float64) - left) / (right - left or 1.0)
        amplitude = self.game.label_width / 2 if self.amplitude is None else self.amplitude
        return self.game.label_middle + amplitude * np.sin(2 * np.pi * (cycles + self.phase))


class Piecewise(_UnivariateFunction):
    """A function that interpolates `points`, and is constant beyond the first and the last.

    Parameters
    ----------
    points : list of tuple of float
        Pairs [example, value].
    between : {"linear", "constant"}
        Whether to interpolate linearly, or to hold each value up to the next point.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "adversary": {
    ...         "type": "stochastic", "examples": "grid",
    ...         "target": {"type": "piecewise", "points": [[0, 1], [1, 0]]},
    ...     },
    ...     "learners": {"middle": "constant"},
    ... })
    >>> np.allclose(game.labels, 1 - game.examples)
    True
    """

    points: list[tuple[float, float]] = key(..., min_length=1, examples=[[[0, 0], [1, 1]]])
    between: Literal["linear", "constant"] = "linear"

    def check_game(self) -> None:
        super().check_game()
        if len(dict(self.points)) < len(self.points):
            raise InputError("`points` has two entries with the same example.", ("points",))

    def __call__(self, examples: Examples) -> Floats:
        x = self._select_coordinate(examples)[0]
        knots, values = np.array(sorted(self.points)).T
        if self.between == "linear":
            return np.asarray(np.interp(x.astype(np.float64), knots, values))
        return np.asarray(values[np.maximum(knots.searchsorted(x, side="right") - 1, 0)])
