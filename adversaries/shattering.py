"""The lower-bound stream of Theorem 3.11, which also applies to transductive learners."""

import math

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.classes.fat_shattering import build_shattered_set, compute_fat_dimension
from simlab.classes.no_class import require_class
from simlab.toolkit import Bounds

_SCALES_PER_OCTAVE = 8  # the number of candidate scales per factor of 2


class Shattering(simlab.Adversary):
    """Blocks of repeated points from a set that the class shatters, with random labels.

    Shattered sets are built in for `bounded_variation`, `lipschitz`, `monotone`, `thresholds`,
    `ramps` and `aggregation`. Any other class can supply one by defining `shattered(scale, most)`.

    Parameters
    ----------
    scale : float, optional
        The shattering scale α, in the labels' units. Default: the scale that maximises the expected
        regret.
    outlast_delay : bool
        Whether to repeat each random label for k + 1 rounds, where k is the configured mean delay.
    bounds : pair of float, or list of pairs
        The examples' range as [low, high], or one such pair per coordinate.
    dimension : int, optional
        The number of coordinates. Default: one per pair in `bounds`.

    Notes
    -----
    Each label is either endpoint of the label range with probability ½. Each of the d points
    shattered at scale α is repeated for T/d rounds, and some class member deviates by α/2 towards
    every block's majority label. Under absolute loss, every learner, including a transductive one,
    therefore has expected regret at least α·√(T·d)/4, or α·√(T·d/8) if d divides T. A single run
    may have less. With `outlast_delay` and a delay of k rounds, the lower bound grows by a factor
    of √(k + 1), if k + 1 divides the block length.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Theorem 3.11.

    Weinberger and Ordentlich (2002). On delayed prediction of individual sequences.

    Examples
    --------
    Thresholds shatter only one point:

    >>> scenario = {"horizon": 100, "function_class": "thresholds", "adversary": "shattering"}
    >>> len(set(simlab.play({**scenario, "learners": {"model": "constant"}}).examples))
    1
    """

    scale: float | None = simlab.key(None, gt=0)
    outlast_delay: bool = False
    bounds: Bounds = (0, 1)
    dimension: int | None = simlab.key(None, ge=1)

    def check_game(self) -> None:
        game = self.game
        require_class(game.function_class)
        name = type(game.function_class).__name__
        if compute_fat_dimension(game, game.label_width, 1) is None:
            raise simlab.InputError(
                f"there is no known set that {name} shatters. Define shattered(scale, most) "
                "on the class to return a shattered set, or choose another adversary."
            )
        scales = self._list_scales()
        if self.scale is None and not any(self._get_fat_dimension(scale, 1) for scale in scales):
            message = f"{name} shatters no example within these bounds. Choose another adversary."
            raise simlab.InputError(message)
        if self.scale is not None and not self._get_fat_dimension(self.scale, 1):
            raise simlab.InputError(
                f"at {self.scale:g}, {name} shatters no example, with labels that span "
                f"{game.label_width:g}. Decrease or remove `scale`.",
                ("scale",),
            )

    def commit_examples(self) -> Examples:
        horizon = self.game.horizon
        points = build_shattered_set(self.game, self.scale or self._find_worst_scale(), horizon)
        assert points is not None, "check_game verified that a shattered set exists"
        return points.repeat(np.diff(np.arange(len(points) + 1) * horizon // len(points)), axis=0)

    def commit_labels(self, examples: Examples) -> Floats:
        run_length = 1 + int(self.game.stated_delays.mean) * self.outlast_delay
        bits = self.rng.integers(2, size=len(examples))[np.arange(len(examples)) // run_length]
        return np.asarray(np.array(self.game.label_range)[bits])

    def _get_fat_dimension(self, scale: float, max_size: int) -> int:
        dimension = compute_fat_dimension(self.game, scale, max_size)
        return dimension.size if dimension else 0

    def _list_scales(self) -> list[float]:
        steps = range(30 * _SCALES_PER_OCTAVE)
        return [self.game.label_width * 2 ** (-step / _SCALES_PER_OCTAVE) for step in steps]

    def _find_worst_scale(self) -> float:
        """Return the scale that maximises the expected regret.

        For each candidate, bisection finds the largest scale that shatters as many points.
        """
        horizon = self.game.horizon
        max_regret, worst_scale, previous_size, high = 0.0, 0.0, 0, self.game.label_width
        for scale in self._list_scales():
            if high * horizon / 2 <= max_regret:
                break
            size, low = self._get_fat_dimension(scale, horizon), scale
            if size > previous_size and high * _compute_half_margin(size, horizon) > max_regret:
                for _ in range(40):
                    middle = (low + high) / 2
                    is_shattered = self._get_fat_dimension(middle, horizon) >= size
                    low, high = (middle, high) if is_shattered else (low, middle)
                regret = low * _compute_half_margin(size, horizon)
                max_regret, worst_scale = max((max_regret, worst_scale), (regret, low))
            previous_size, high = size, scale
        return worst_scale


def _compute_half_margin(block_count: int, horizon: int) -> float:
    """Return half the expected majority margin, summed over `block_count` blocks of random bits."""

    def compute_term(length: int) -> float:
        half = (length + 1) // 2
        log_binomial = math.lgamma(2 * half + 1) - 2 * math.lgamma(half + 1)
        return half * math.exp(log_binomial - half * math.log(4))

    length, remainder = divmod(horizon, block_count)
    return remainder * compute_term(length + 1) + (block_count - remainder) * compute_term(length)
