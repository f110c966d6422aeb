"""An adversary that chooses each label after observing the prediction."""

from typing import Literal

import numpy as np

import simlab
from simlab.arrays import Example, Examples
from simlab.toolkit import jit

from .flip import FlipRule
from .stochastic import Stochastic


@jit
class Greedy(Stochastic):
    """The examples of `stochastic`, with each label chosen against the current prediction.

    Each label is an endpoint of the label range. The choice considers only the current round, so it
    can underestimate a learner's worst-case regret. Use `worst_case` to search whole games.

    Parameters
    ----------
    labels : str
        `flip` selects the endpoint with the larger loss for the learner. `push` selects the
        endpoint on the target's side of the prediction, which favours the target in every round.
        Under the loss `linear`, the opposite endpoint favours the target, and `push` selects that.
    target : Function
        The function that `push` favours.

    Examples
    --------
    >>> scenario = {"horizon": 4, "adversary": "greedy", "learners": {"last": "last_label"}}
    >>> simlab.play(scenario).labels
    array([1., 0., 1., 0.])
    """

    labels: Literal["flip", "push"] = "flip"
    target: simlab.Spec[simlab.Function] = simlab.key("sine")

    def commit_examples(self) -> Examples:
        examples, self._flip_rule = super().commit_examples(), FlipRule(self.game)
        targets = self.evaluate_target(examples) if self.labels == "push" else None
        self._push_targets = None if targets is None else np.array(targets, np.float64)
        self._is_linear = self.game.loss.is_inner_product
        return examples

    def choose_label(self, t: int, x: Example, prediction: float) -> float:
        low, high = self.game.label_range
        if self._push_targets is not None:
            return high if (self._push_targets[t] >= prediction) != self._is_linear else low
        return high if self._flip_rule.compute_loss_gap(prediction) >= 0 else low
