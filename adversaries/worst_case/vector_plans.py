"""Plans for vector labels: a plan of real labels, laid along a direction in each round."""

import math
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.toolkit import compute_dot, jit, list_axis_directions

from .plans import StreamPlan

DIRECTIONS = ("fixed", "axes", "random", "first", "orthogonal", "leader")
"""The directions along which a plan's labels and cutoffs are measured.

| name | direction |
| --- | --- |
| `fixed`, `random` | one random direction for the game, or one for each round |
| `axes` | the coordinate axes in turn |
| `first` | the learner's first displacement from the centre of the predictions |
| `orthogonal` | at a right angle to the displacement (Abernethy et al., 2008) |
| `leader` | from the prediction that is best for the labels so far, to the learner's |

The last two apply to the rounds of the rule `flip`, and the other rounds extend the labels' sum.
"""
_FIRST, _ORTHOGONAL, _LEADER = map(DIRECTIONS.index, ("first", "orthogonal", "leader"))


def uses_directions(game: simlab.Game) -> bool:
    """Return True if labels are vectors, or real gradients, which are vectors of size 1."""
    return bool(game.label_shape) or game.loss.is_inner_product


def make_vector_adversary(
    game: simlab.Game, plan: StreamPlan, direction: str, scales: Floats, seed: int
) -> simlab.Spec[Any]:
    """Return the adversary that plays `plan` along `direction`, with labels shrunk by `scales`."""
    if not game.label_shape:
        directions = np.ones((1, 1))
    elif direction == "axes":
        directions = list_axis_directions(game)
    else:
        count = game.horizon if direction == "random" else 1
        directions = np.random.default_rng(seed).normal(size=(count, *game.label_shape))
    return _VECTOR_SPEC.sharing(
        examples=plan.examples,
        levels=(plan.labels - game.label_middle) / (game.label_width / 2),
        scales=scales,
        cutoffs=plan.cutoffs - game.label_middle,
        directions=directions / np.linalg.norm(directions, axis=1, keepdims=True),
        rule=DIRECTIONS.index(direction),
    )


@jit
class _VectorPlanAdversary(simlab.Adversary):
    """The adversary of a plan. A level of ±1 is an extreme label, and NaN depends on the cutoff."""

    examples: Any
    levels: Any
    scales: Any
    cutoffs: Any
    directions: Any
    rule: int

    def commit_examples(self) -> Any:
        game = self.game
        self._label_set, self._prediction_set = game.label_set, game.prediction_set
        self._label_centre, self._centre = self._label_set.centre, self._prediction_set.centre
        self._sign = -1.0 if game.loss.is_inner_product else 1.0
        """The sign of a label that favours a larger prediction."""
        self._total, self._axis = np.zeros(len(self._centre)), self.directions[0].copy()
        self._has_axis, self._has_real_labels = False, game.real_labels
        return self.examples

    def choose_label(self, t: int, x: Example, prediction: Any) -> Any:
        offset, level = prediction - self._centre, float(self.levels[t])
        direction = self.directions[t % len(self.directions)].copy()
        if self.rule == _FIRST:
            direction = self._track_axis(offset)
        if self.rule < _ORTHOGONAL and math.isnan(level):
            is_below = compute_dot(offset, direction) < self.cutoffs[t]
            level = self._sign if is_below else -self._sign
        elif math.isnan(level):
            direction, level = self._adapt_direction(offset, direction, self.cutoffs[t] == 0), 1.0
        extreme = self._label_set.maximize(math.copysign(1.0, level) * direction)
        step = abs(level) * (extreme - self._label_centre)
        self._total += self.scales[t] * step
        label = self._label_set.project(self._label_centre + self.scales[t] * step)
        return float(label[0]) if self._has_real_labels else label

    def _track_axis(self, offset: Floats) -> Floats:
        norm = math.sqrt(compute_dot(offset, offset))
        if norm > 0 and not self._has_axis:
            self._axis, self._has_axis = offset / norm, True
        return self._axis  # type: ignore[no-any-return]

    def _adapt_direction(self, offset: Floats, default: Floats, is_flip: bool) -> Floats:
        direction, squared_norm = self._total.copy(), compute_dot(offset, offset)
        if is_flip and self.rule == _LEADER:
            leader = self._prediction_set.maximize(self._sign * self._total) - self._centre
            direction = self._sign * (leader - offset)
        elif is_flip and squared_norm > 0:
            # A small part of `default` gives a direction even if the sum is parallel to `offset`.
            direction = direction + 1e-6 * self._label_set.maximize(default)
            direction = direction - offset * (compute_dot(direction, offset) / squared_norm)
        return direction if 0 < compute_dot(direction, direction) < math.inf else default


_VECTOR_SPEC = simlab.Spec(_VectorPlanAdversary, _VectorPlanAdversary, {})
