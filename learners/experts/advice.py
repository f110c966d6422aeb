"""A cache of the advice of a listed class's experts."""

import math

import numpy as np

import simlab
from simlab.arrays import Example, Floats, make_read_only
from simlab.classes.listed import Net
from simlab.toolkit import ExampleSequence, get_coordinate, jit

_MAX_BLOCK_VALUES = 2**18
_INITIAL_BLOCK_ROUNDS = 64  # Block sizes then double, because a restart may end the game early.


@jit(entries=())
class AdviceCache:
    """A cache that evaluates `net` on blocks of the examples in `sequence`.

    A class's `values` runs in Python, so it is much cheaper per example for a block. A cached row
    is used only if its example equals the current one, so no prediction depends on a later example.
    """

    def __init__(self, game: simlab.Game, net: Net, sequence: ExampleSequence | None) -> None:
        self._net, self._sequence = net, None if net.is_example else sequence
        self._is_identity, self._dimension = net.is_example and game.dimension > 1, game.dimension
        max_rows = min(max(_MAX_BLOCK_VALUES // net.size, 1), game.horizon)
        shape = (1 if self._sequence is None else max_rows, game.dimension)
        self._examples = np.empty(shape, object if game.exact else np.float64)
        self._block_start, self._block = 0, make_read_only(np.empty((0, net.size)))
        self._single_row = self._block
        self._is_exact, self._has_sleeping_experts = game.exact, game.sleeping
        self._imputed_row = np.empty(game.dimension)

    def get_advice(self, t: int, x: Example) -> Floats:
        """Return each expert's unclipped value at the example `x` of round `t`."""
        if self._is_identity:
            return self._impute_missing(x) if self._has_sleeping_experts else x
        if t - self._block_start >= len(self._block):
            self._block_start = self._evaluate_block(t, x)
        if t >= self._block_start and self._is_cached(t - self._block_start, x):
            return self._block[t - self._block_start]  # type: ignore[no-any-return]
        self._evaluate_example(t, x)
        return self._single_row[0]  # type: ignore[no-any-return]

    def _impute_missing(self, x: Floats) -> Floats:
        total, awake_count = 0.0, 0
        for value in x:
            if not math.isnan(value):
                total, awake_count = total + value, awake_count + 1
        for expert in range(len(x)):
            self._imputed_row[expert] = total / awake_count if math.isnan(x[expert]) else x[expert]
        return self._imputed_row

    def _is_cached(self, index: int, x: Example) -> bool:
        examples, is_same = self._examples, True
        if self._is_exact:
            return bool(examples[index, 0] == x)
        for axis in range(self._dimension):
            cached, actual = examples[index, axis], get_coordinate(x, axis)
            is_same &= (cached == actual) | (math.isnan(cached) & math.isnan(actual))
        return is_same

    @simlab.uncompiled
    def _evaluate_block(self, t: int, x: Example) -> int:
        """Cache the advice from round `t`, and return the first round in the cache."""
        sequence = self._sequence
        if sequence is not None and t < sequence.length:
            count = min(len(self._examples), max(t, _INITIAL_BLOCK_ROUNDS), sequence.length - t)
            examples = sequence.get_values(t, t + count)
        else:
            examples = np.array([x])
        kept = t if t == len(self._block) and t + len(examples) <= len(self._examples) else 0
        self._examples[kept : kept + len(examples)] = examples.reshape(len(examples), -1)
        table = self._net.compute_table(examples)
        self._block = make_read_only(np.concatenate([self._block, table])) if kept else table
        return t - kept

    @simlab.uncompiled
    def _evaluate_example(self, t: int, x: Example) -> None:
        self._single_row = self._net.compute_table(np.array([x]))
        start, stop = self._block_start, self._block_start + len(self._block)
        sequence = self._sequence
        if sequence is None or not start <= t < stop <= sequence.length:
            return
        if np.array_equal(sequence[t], x):  # A search has changed the sequence in place.
            examples = sequence.get_values(start, stop)
            self._examples[: len(examples)] = examples.reshape(len(examples), -1)
            self._block = self._net.compute_table(examples)
