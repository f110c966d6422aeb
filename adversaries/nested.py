"""The bisection stream, on which no online learner can compete with thresholds."""

import math

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.toolkit import MAX_EXACT_BITS, Bisection, StreamMetadata


class Nested(simlab.Adversary):
    """Blocks of one repeated midpoint with random labels, on an interval bisected after each block.

    The bisection keeps one threshold consistent with every block's majority label. The examples are
    exact numbers, because a float can represent only about 50 bisections.

    Parameters
    ----------
    blocks : int, optional
        The number of blocks M. Default: one per round.
    block_exponent : float, optional
        An exponent p that sets M = round(T^p), as an alternative to `blocks`.

    Notes
    -----
    Each label is either endpoint of the label range with probability ½. Under absolute loss, an
    online learner has expected regret about √(MT/2π), or T/2 with one round per block.

    References
    ----------
    Littlestone (1988). Learning quickly when irrelevant attributes abound.

    Examples
    --------
    >>> scenario = {"horizon": 20, "function_class": "thresholds", "adversary": "nested"}
    >>> simlab.play({**scenario, "learners": {"model": "constant"}}).regret
    10.0
    """

    blocks: int | None = simlab.key(None, ge=1)
    block_exponent: float | None = simlab.key(None, ge=0, le=1)

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return StreamMetadata(exact=True)

    def check_game(self) -> None:
        if self.blocks is not None and self.block_exponent is not None:
            raise simlab.InputError("`blocks` and `block_exponent` are mutually exclusive.")
        if self._count_blocks() > self.game.horizon:
            message = f"{self.blocks} blocks do not fit in `horizon` = {self.game.horizon} rounds."
            raise simlab.InputError(message, ("blocks",))
        if self._count_blocks() > MAX_EXACT_BITS:
            raise simlab.InputError(
                f"{self._count_blocks()} blocks need as many bits, above the limit of "
                f"{MAX_EXACT_BITS:,} for an exact example. Decrease `blocks` or `block_exponent`."
            )

    def _count_blocks(self) -> int:
        exponent = 1 if self.block_exponent is None else self.block_exponent
        return self.blocks or round(math.pow(self.game.horizon, exponent))

    def commit_examples(self) -> Examples:
        horizon, count = self.game.horizon, self._count_blocks()
        edges = np.arange(count + 1) * horizon // count
        lengths = np.diff(edges)
        self._coin_flips = self.rng.integers(2, size=horizon)
        high_counts = np.add.reduceat(self._coin_flips, edges[:-1])
        # If a block's majority label is low, the threshold must be above the midpoint.
        return Bisection(upward=2 * high_counts < lengths).create_midpoints().repeat(lengths)

    def commit_labels(self, examples: Examples) -> Floats:
        return np.asarray(np.array(self.game.label_range)[self._coin_flips])
