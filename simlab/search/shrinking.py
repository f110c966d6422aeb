"""Counterexample shrinking: fewer rounds, fewer distinct examples and fewer digits."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simlab.arrays import Examples, Floats, Integers
from simlab.core.exact import compute_sort_keys
from simlab.plugins.searching import ForecastErrors
from simlab.scenario.setup import Setup
from simlab.search.bound_search import Counterexample
from simlab.spaces.labels import to_point_rows

_MAX_DIGITS = 13

type CounterexampleTest = Callable[[Counterexample], Counterexample | None]


class Shrinker:
    """A reducer that keeps each simpler stream for which `test` returns a counterexample."""

    def __init__(
        self,
        original: Counterexample,
        test: CounterexampleTest,
        get_game_count: Callable[[], int],
        setup: Setup,
    ) -> None:
        self.counterexample = original
        self._test_candidate, self._get_game_count, self._setup = test, get_game_count, setup
        self._label_set = setup.build_game(started=False).label_set

    def shrink(self, games: int) -> Counterexample:
        """Return the simplest counterexample found. Each step may play about `games` games."""
        for step in (
            self._convert_to_floats,
            self._drop_rounds,
            self._merge_examples,
            self._drop_rounds,
            self._respace_examples,
            partial(self._round_values, "labels", *self._setup.label_range),
            partial(self._round_values, "examples", *self._setup.bounds),
            self._round_forecasts,
        ):
            self._max_game_count = self._get_game_count() + games
            step()
        return self.counterexample

    def _has_budget(self) -> bool:
        return self._get_game_count() <= self._max_game_count

    def _try_change(self, **changed: Any) -> bool:
        labels = changed.get("labels", self.counterexample.labels)
        if not (self._has_budget() and self._label_set.contains(to_point_rows(labels)).all()):
            return False
        simpler = self._test_candidate(self.counterexample._replace(**changed))
        self.counterexample = simpler or self.counterexample
        return simpler is not None

    def _convert_to_floats(self) -> None:
        if self.counterexample.examples.dtype == object and not self._respace_examples():
            self._try_change(examples=self.counterexample.examples.astype(float))

    def _drop_rounds(self) -> None:
        size = len(self.counterexample.labels) // 2
        while size:
            start = 0
            while self._has_budget() and start < len(self.counterexample.labels) > size:
                indices = np.delete(
                    np.arange(len(self.counterexample.labels)), slice(start, start + size)
                )
                if not self._try_change(**self._select_rounds(indices)):
                    start += size
            size //= 2

    def _select_rounds(self, indices: Integers) -> dict[str, Any]:
        original = self.counterexample
        if errors := original.errors:
            is_kept = np.isin(errors.rounds, indices)
            errors = ForecastErrors(
                indices.searchsorted(errors.rounds[is_kept]), errors.values[is_kept]
            )
        return {
            "examples": original.examples[indices],
            "labels": original.labels[indices],
            "errors": errors,
        }

    def _round_forecasts(self) -> None:
        if errors := self.counterexample.errors:
            low, high = self._setup.bounds
            first = -math.floor(math.log10(np.max(high - low) or 1))
            rounded = (errors.values.round(digits) for digits in range(first, first + _MAX_DIGITS))
            any(self._try_change(errors=errors._replace(values=values + 0.0)) for values in rounded)

    def _merge_examples(self) -> None:
        """Merge runs of adjacent examples into one example, the longest runs first."""
        size = len(self.counterexample.labels)
        while size > 1:
            start = 0
            while (
                self._has_budget()
                and start < (ranks := _rank_examples(self.counterexample.examples)).max()
            ):
                examples = self.counterexample.examples.copy()
                examples[(start <= ranks) & (ranks < start + size)] = examples[
                    (ranks == start).argmax()
                ]
                start += (
                    1 if self._try_change(examples=examples) and size > 2 else max(size // 2, 1)
                )
            size = (size + 1) // 2

    def _respace_examples(self) -> bool:
        """Space scalar examples evenly in the same order, and return True on success."""
        if self.counterexample.examples.ndim > 1:
            return False
        examples, errors, (low, high) = (
            self.counterexample.examples,
            self.counterexample.errors,
            self._setup.bounds,
        )
        # Wrong forecasts keep their ranks among the examples.
        forecasts = np.nan_to_num(errors.values, nan=low) if errors else examples[:0]
        ranks = _rank_examples(np.concatenate((examples, forecasts)))
        spaced, forecasts = np.split(
            low + (high - low) * (ranks + 1) / (ranks.max() + 2), [len(examples)]
        )
        return self._try_change(
            examples=spaced, errors=errors and errors._replace(values=forecasts)
        )

    def _round_values(self, field: str, low: Any, high: Any) -> None:
        """Round `field` to the minimum digit count: all values jointly, then each individually."""

        def get_values() -> Any:
            return getattr(self.counterexample, field)

        def try_values(simpler: Floats) -> bool:
            simpler = simpler.clip(low, high) + 0.0  # which is never -0.0
            return np.array_equal(simpler, get_values()) or self._try_change(**{field: simpler})

        if get_values().dtype == object:
            return
        first = -math.floor(math.log10(np.max(high - low) or 1))
        precisions = range(first, first + _MAX_DIGITS)
        any(try_values(get_values().round(digits)) for digits in precisions)
        for digits in precisions:
            for value in np.unique(get_values()[get_values() != get_values().round(digits)]):
                if not self._has_budget():
                    return
                # Two values that must stay in order go to different sides.
                nearest = value.round(digits)
                other = (nearest + math.copysign(10.0**-digits, value - nearest)).round(digits)
                any(
                    try_values(np.where(get_values() == value, target, get_values()))
                    for target in (nearest, other)
                )


def _rank_examples(examples: Examples) -> Any:
    """Return the dense rank of each example."""
    return np.unique(compute_sort_keys(examples), axis=0, return_inverse=True)[1].ravel()
