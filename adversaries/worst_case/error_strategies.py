"""Error strategies: a few parameters that determine a Predictor's mistakes and their values."""

from typing import NamedTuple

import numpy as np

import simlab
from simlab.arrays import Examples, Floats, Integers
from simlab.toolkit import ForecastErrors

from .plans import StreamPlan, build_nested_points

_TIMINGS = ("even", "even", "random", "changes", "densest", "region")
_VALUE_RULES = ("uniform", "one point", "far", "previous", "shuffled", "mirror", "near")


class ErrorStrategy(NamedTuple):
    """A rule for the rounds in which the forecast is wrong, and for the wrong values.

    `timing` spaces the mistakes evenly (`even`) or randomly (`random`) within a span of rounds. It
    can
    also put them where the example `changes`, on the densest examples (`densest`) or in one
    `region`.
    """

    timing: str = "even"
    spread_fraction: float = 1.0
    """The fraction of correct rounds that lie between mistakes. 0 makes mistakes consecutive."""
    offset_fraction: float = 0.0
    value_rule: str = "uniform"
    has_bisection: bool = False
    """True if the examples of the mistaken rounds form a bisection that the forecast omits."""
    is_alternating: bool = True
    """True if the bisection's labels alternate, False if they are uniformly random bits."""
    seed: int = 0

    @classmethod
    def draw_random(cls, rng: np.random.Generator) -> ErrorStrategy:
        return cls(
            timing=_TIMINGS[rng.integers(len(_TIMINGS))],
            spread_fraction=float(np.clip(rng.uniform(-0.5, 2), 0, 1)),
            offset_fraction=float(np.clip(rng.uniform(-0.5, 1.5), 0, 1)),
            value_rule=_VALUE_RULES[rng.integers(len(_VALUE_RULES))],
            has_bisection=rng.random() < 0.5,
            is_alternating=rng.random() < 0.5,
            seed=int(rng.integers(2**32)),
        )

    def mutate_field(self, rng: np.random.Generator) -> ErrorStrategy:
        """Return a copy with one field resampled."""
        name = self._fields[rng.integers(len(self))]
        return self._replace(**{name: getattr(self.draw_random(rng), name)})

    def select_rounds(self, horizon: int, count: int) -> Integers:
        """Return `count` mistaken rounds within `horizon`, chosen independently of the examples."""
        correct_count = horizon - 1 - count
        inner_count = round(self.spread_fraction * correct_count)
        first = 1 + round(self.offset_fraction * (correct_count - inner_count))
        if self.timing == "random":
            return first + np.sort(
                np.random.default_rng(self.seed).permutation(count + inner_count)[:count]
            )
        return first - 1 + np.arange(1, count + 1) * (count + inner_count + 1) // (count + 1)

    def build_errors(self, game: simlab.Game, examples: Examples, count: int) -> ForecastErrors:
        rng, examples = np.random.default_rng((self.seed, 1)), examples.astype(np.float64)
        rounds = self.select_rounds(game.horizon, count)
        if not self.has_bisection and self.timing not in ("even", "random"):
            rounds = self._select_rounds_by_example(examples.reshape(len(examples), -1), rounds)
        return ForecastErrors(rounds, self._compute_forecasts(game, examples, rounds, rng))

    def insert_bisection(self, game: simlab.Game, plan: StreamPlan) -> StreamPlan:
        """Return `plan` with a bisection inserted at the mistaken rounds.

        The bisection is at the target's largest jump, where the class fits it at no extra loss.
        """
        rng, count = np.random.default_rng((self.seed, 2)), game.horizon - len(plan.labels)
        rows = plan.examples.reshape(len(plan.labels), -1)
        order = rows[:, 0].argsort(kind="stable")
        jumps = np.diff(plan.target_values[order]) * (np.diff(rows[order, 0]) > 0)
        if jumps.any():
            gap = int(abs(jumps).argmax())
            centre, rising = rows[order[gap : gap + 2]].mean(axis=0), jumps[gap] > 0
        else:
            centre, rising = (rows.max(axis=0) + game.bounds[1]) / 2, rng.random() < 0.5
        above = np.arange(count) % 2 == 0 if self.is_alternating else rng.random(count) < 0.5
        examples = build_nested_points(game, centre, above).reshape(count, *plan.examples.shape[1:])
        labels = np.array(game.label_range)[(above == rising).astype(int)]
        indices = self.select_rounds(game.horizon, count) - np.arange(count)
        new = (examples, labels, labels, labels)
        return StreamPlan(
            *(np.insert(old, indices, more, 0) for old, more in zip(plan, new, strict=True))
        )

    def _select_rounds_by_example(self, rows: Floats, default_rounds: Integers) -> Integers:
        count = len(default_rounds)
        if self.timing == "changes":
            changes = 1 + np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1))
            if len(changes) >= count:
                return changes[np.arange(1, count + 1) * (len(changes) + 1) // (count + 1) - 1]
            return np.append(changes, np.setdiff1d(default_rounds, changes)[: count - len(changes)])
        order = 1 + rows[1:, 0].argsort(kind="stable")
        first = round(self.offset_fraction * (len(order) - count))
        if self.timing == "densest":
            line = rows[order, 0]
            first = int((line[count - 1 :] - line[: len(line) - count + 1]).argmin())
        return order[first : first + count]

    def _compute_forecasts(
        self, game: simlab.Game, examples: Floats, rounds: Integers, rng: np.random.Generator
    ) -> Floats:
        truth, (low, high) = examples[rounds], game.bounds
        if self.value_rule == "previous":
            return examples[rounds - 1]
        if self.value_rule == "shuffled":
            return np.asarray(rng.choice(examples, len(rounds)))
        if self.value_rule == "mirror":
            return np.asarray(low + high - truth)
        if self.value_rule == "far":
            return np.asarray(np.where(truth - low > high - truth, low, high))
        if self.value_rule == "near":
            step = 1.01 * game.metric.radius or (high - low) * 10 ** rng.uniform(-6, -1)
            return np.asarray((truth + rng.choice([-1, 1]) * step).clip(low, high))
        points = rng.uniform(low, high, truth.shape)
        return points if self.value_rule == "uniform" else points[:1].repeat(len(rounds), axis=0)


INITIAL_ERROR_STRATEGIES = [
    ErrorStrategy(),
    ErrorStrategy("changes", value_rule="previous"),
    ErrorStrategy(spread_fraction=0, offset_fraction=1, value_rule="far"),
    ErrorStrategy(spread_fraction=0, value_rule="one point"),
    ErrorStrategy("densest", value_rule="far"),
    ErrorStrategy("random"),
]
"""The strategies that a search tries first."""
