"""An example source whose examples are discretised paths."""

from typing import Literal

import numpy as np

import simlab
from simlab.arrays import Examples, Integers
from simlab.spaces.partitions import get_path_range

_MAX_BITS = 62


class Paths(simlab.ExampleSource):
    """Paths that start at the midpoint of the bounds, with one coordinate per move.

    Each coordinate is the path's value after a move. With J coordinates, a full move is 1/J of the
    bounds' half-width, so on [−1, 1] the paths are 1-Lipschitz over one unit of time. Use these
    examples with the class `functionals`.

    Parameters
    ----------
    moves : str
        `zigzag` makes each move a full move up or down, and plays all 2^J paths in random order
        before repeating any. `uniform` draws each move uniformly between those two extremes.

    Examples
    --------
    >>> adversary = {"type": "greedy", "examples": "paths", "dimension": 2, "bounds": [-1, 1]}
    >>> scenario = {"horizon": 4, "adversary": adversary, "learners": {"model": "constant"}}
    >>> game = simlab.play(scenario)
    >>> sorted(game.examples.tolist())
    [[-0.5, -1.0], [-0.5, 0.0], [0.5, 0.0], [0.5, 1.0]]
    """

    moves: Literal["zigzag", "uniform"] = "zigzag"

    def draw(self) -> Examples:
        count, length = self.game.horizon, self.game.dimension
        if self.moves == "uniform":
            moves = self.rng.uniform(-1, 1, (count, length))
        else:
            bits = min(length, _MAX_BITS)
            is_up = self._draw_path_indices(count, 1 << bits)[:, None] >> np.arange(bits) & 1
            moves = 2.0 * np.hstack((is_up, self.rng.integers(2, size=(count, length - bits)))) - 1
        start, half_width = get_path_range(self.game)
        paths = np.clip(start + half_width * moves.cumsum(axis=1) / length, *self.game.bounds)
        return np.asarray(paths[:, 0] if length == 1 else paths)

    def _draw_path_indices(self, count: int, size: int) -> Integers:
        """Return `count` indices from consecutive random permutations of range(`size`)."""
        pass_count, remainder = divmod(count, size)
        last_pass = self.rng.choice(size, remainder, replace=False)
        if not pass_count:
            return last_pass
        passes = np.tile(np.arange(size), (pass_count, 1))
        return np.append(self.rng.permuted(passes, axis=1), last_pass)
