"""Selection of the endpoint of the label range that maximises the learner's loss."""

import math

import simlab
from simlab.toolkit import jit


@jit(entries=())
class FlipRule:
    """A comparison of the losses at the two endpoints of the label range.

    An adversary observes a prediction, or the mean of a `Draw`. Under a loss such as 0-1, a mean
    incurs the full loss at both endpoints, although each sampled endpoint matches one of them. Such
    a prediction is therefore scored as a random choice between the endpoints.
    """

    def __init__(self, game: simlab.Game) -> None:
        self.loss = loss = game.loss
        self.low, self.high = low, high = tuple(map(float, game.label_range))
        self.low_miss_loss = self.high_miss_loss = math.nan
        if loss.range() < math.inf:  # log loss is undefined at the opposite endpoint
            self.low_miss_loss, self.high_miss_loss = float(loss(high, low)), float(loss(low, high))

    def compute_loss_gap(self, prediction: float) -> float:
        """Return the loss of `prediction` on the label `high` minus its loss on `low`."""
        low_loss = self.loss.value(prediction, self.low)
        high_loss = self.loss.value(prediction, self.high)
        if low_loss == self.low_miss_loss and high_loss == self.high_miss_loss:
            high_probability = (prediction - self.low) / (self.high - self.low)
            return float((1 - high_probability) * high_loss - high_probability * low_loss)
        return float(high_loss - low_loss)
