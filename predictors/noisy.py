"""A Predictor whose errors grow with the lead time or have a heavy tail."""

from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

import simlab
from simlab.arrays import Example, Examples, Floats, Integers, make_read_only
from simlab.spaces.labels import get_corners, get_diameter
from simlab.toolkit import (
    ArraySequence,
    ChainedSequence,
    ExampleSequence,
    ForecastTable,
    LazySequence,
    LeadErrorModel,
    compute_entries,
    compute_entry,
    count_below_linear,
    jit,
)

_MAX_CACHED_VERSIONS = 61
_MAX_CACHED_ENTRIES = 2**22  # over all cached versions
_NonNegativeFloat = Annotated[float, Field(ge=0)]


class Noisy(simlab.Predictor):
    """Forecasts the true examples plus errors that grow with the lead time or are heavy-tailed.

    Nearly every forecast has a small error, so use the metric `epsilon_ball`.

    Parameters
    ----------
    std : float or list of float, optional
        The standard deviation one round ahead, or one per coordinate. Default: 1% of the bounds'
        width.
    growth : float
        The exponent of the lead time; 0.5 matches a random walk.
    longest_lead : int
        The lead time at which errors stop growing.
    tail : float, optional
        The tail exponent q. If set, errors are heavy-tailed instead of normal.
    mistake_exponent : float, optional
        With `tail`: the exponent p. Default: 0.
    scale : float, optional
        With `tail`: the distance at which the expected mistake count is T^p. Default: the bounds'
        width.

    Notes
    -----
    A forecast made h rounds ahead has a normal error of standard deviation `std`·h^`growth`, drawn
    independently for each forecast and reflected at the bounds. Beyond `longest_lead` the error
    stops growing, and all forecasts agree. Entries are computed lazily, so a forecast costs O(1).

    With `tail`, each round has one error at all lead times, whose norm is at least ε with
    probability T^(p − 1)·(`scale`/ε)^q. So the expected number of mistakes is about
    T^p·(`scale`/ε)^q for every ε up to half the bounds' width, as Theorem 4.12 assumes.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Theorem 4.12.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 101, "function_class": "thresholds",
    ...     "adversary": "stochastic", "learners": {"learner": "constant"},
    ...     "predictor": {"type": "noisy", "std": 0.001,
    ...                   "metric": {"type": "epsilon_ball", "epsilon": 0.1}}})
    >>> int(game.mistakes.sum())
    0
    """

    sees_examples: ClassVar[bool] = True

    std: _NonNegativeFloat | list[_NonNegativeFloat] | None = None
    growth: float = simlab.key(0.5, ge=0, le=4)
    longest_lead: int = simlab.key(1000, ge=1, le=2**62)
    tail: float | None = simlab.key(None, gt=0)
    mistake_exponent: float | None = simlab.key(None, ge=0, le=1)
    scale: float | None = simlab.key(None, gt=0)

    def check_game(self) -> None:
        self.game.require_distances()
        if self.tail is not None and self.std is not None:
            raise simlab.InputError(
                "`std` and `tail` are mutually exclusive. With `tail`, use `scale`."
            )
        for name in ("mistake_exponent", "scale"):
            if self.tail is None and getattr(self, name) is not None:
                message = f"applies only to heavy-tailed errors. Add `tail: 1`, or remove `{name}`."
                raise simlab.InputError(message, (name,))
        if isinstance(self.std, list) and len(self.std) != self.game.dimension:
            raise simlab.InputError(
                f"{self.std} does not match the example dimension {self.game.dimension}. "
                "Set `std` to a scalar, or to a list with one value per coordinate.",
                ("std",),
            )

    def start(self) -> None:
        low, high = get_corners(self.game)
        self._true_examples = make_read_only(self.examples.reshape(self.game.horizon, -1))
        if self.tail is not None:
            forecast = _as_examples(self._add_heavy_tailed_errors(low, high, self.tail))
            self._table = ForecastTable(self.examples, forecast)
            return
        std = (high - low) / 100 if self.std is None else np.broadcast_to(self.std, low.shape)
        horizon, max_lead = self.game.horizon, min(self.longest_lead, self.game.horizon)
        # One seed per forecast makes its errors depend on the round, not on the read order.
        seeds = self.rng.integers(2**63, size=horizon + 1)
        lead_scales = np.array([lead**self.growth for lead in range(max_lead + 1)], np.float64)
        examples = self._true_examples
        errors = LeadErrorModel(examples, np.array([low, high, std]), seeds, lead_scales)
        saturated = errors._replace(lead_scales=np.full(horizon + 1, lead_scales[-1]))
        long_range = compute_entries(saturated, -1, 0, horizon) if max_lead < horizon else examples
        ends = np.minimum(np.arange(horizon) + 1 + max_lead, horizon)
        self._table = _NoisyTable(self.examples, ends, _as_examples(long_range), errors)

    def forecast(self, seen: Examples, count: int) -> Examples | ExampleSequence:
        return self._table.get_forecast(len(seen) - 1)

    def forecast_table(self, examples: Examples) -> ForecastTable:
        return self._table

    def _add_heavy_tailed_errors(self, low: Floats, high: Floats, tail: float) -> Floats:
        horizon, diameter = self.game.horizon, get_diameter(self.game)
        factors = horizon ** ((self.mistake_exponent or 0) - 1) / (
            1 - self.rng.random((horizon, 1))
        )
        with np.errstate(over="ignore"):
            lengths = (self.scale or (high - low).max() or 1) * factors ** (1 / tail)
        errors = self.rng.standard_normal(self._true_examples.shape)
        errors *= np.minimum(lengths, diameter) / np.linalg.norm(errors, axis=1, keepdims=True)
        # Point an error that would leave the bounds towards their centre, to preserve its norm.
        noisy = self._true_examples + errors
        inward = np.copysign(errors, (low + high) / 2 - self._true_examples)
        noisy = np.where((noisy < low) | (noisy > high), self._true_examples + inward, noisy)
        return np.asarray(noisy.clip(low, high))


@jit
class _NoisyTable(ForecastTable):
    """A forecast table whose short-range entries are the examples plus per-version errors."""

    long_range: ArraySequence

    def __init__(
        self, examples: Examples, ends: Integers, long_range: Examples, errors: LeadErrorModel
    ) -> None:
        super().__init__(examples, examples, ends, long_range)
        self.errors, width = errors, len(errors.lead_scales)
        count = min(max(_MAX_CACHED_ENTRIES // width, 1), _MAX_CACHED_VERSIONS)
        self._cache = np.empty((count, width))
        """The first entries of recent versions. A version's row is `version % count`."""
        self._cached_versions, self._cached_counts = np.zeros((2, count), np.int64)

    def get_sequence(self, version: int) -> ExampleSequence:
        end, horizon = self.ends.item(version), len(self.long_range)
        compute_values = partial(self._compute_near_values, version)
        near = LazySequence(compute_values, end - version - 1, version + 1)
        if end == horizon:
            return near
        return ChainedSequence(near, self.long_range.get_window(end, horizon))

    def _get_entry(self, version: int, index: int) -> Example:
        if index >= len(self.ends):
            return ForecastTable._get_entry(self, version, index)
        if self.has_vectors:
            return compute_entries(self.errors, version, index, index + 1)[0]
        return compute_entry(self.errors, version, index, 0)

    def _count_entries_below(self, version: int, start: int, stop: int, value: float) -> int:
        if start >= len(self.ends):
            return ForecastTable._count_entries_below(self, version, start, stop, value)
        row, first = version % len(self._cache), version + 1
        entries = self._cache[row]
        count = self._cached_counts[row] * (self._cached_versions[row] == version)
        for t in range(first + count, stop):
            entries[t - first] = compute_entry(self.errors, version, t, 0)
        self._cached_versions[row], self._cached_counts[row] = version, max(count, stop - first)
        return count_below_linear(entries[start - first : stop - first], value)

    def _compute_near_values(self, version: int, start: int, stop: int) -> Examples:
        return _as_examples(compute_entries(self.errors, version, start, stop))


def _as_examples(rows: Floats) -> Examples:
    return make_read_only(rows)[:, 0] if rows.shape[1] == 1 else make_read_only(rows)
