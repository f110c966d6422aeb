"""The regret that delayed labels add to exponential weights.

Order the labels by arrival, with dropped labels last. In that order the game has no delay, so the
usual bound holds for the weights at the time when each label arrives. The prediction was made some
updates earlier. An update at the rate η changes a mean loss of range 1 by at most η/4, which is the
bound on a covariance. There are D such updates in total, one for each pending label at each
prediction. So the bound grows by ηD/4, as if the horizon were T + 2D.

Alternatively, exclude the rounds whose labels never arrived. Each of those rounds then costs at
most 1, and does not count towards D.
"""

import simlab
from simlab.toolkit import covers_delays, jit


def compute_effective_horizon(horizon: int, mean_delay: float) -> float:
    """Compute T + 2D for the total delay D that results if every label has `mean_delay`.

    The end of the game truncates the delays of the last rounds.
    """
    delay = min(mean_delay, horizon - 1)
    return horizon + delay * (2 * horizon - 1 - delay)


def create_backlog(game: simlab.Game) -> Backlog | None:
    """Return a `Backlog`, or None if `game` has no delays, so that compiled code omits it."""
    return Backlog() if game.delayed else None


def get_sublearner_bound(learner: simlab.Learner) -> float | None:
    """Return the bound of `learner`, or None if the bound does not cover the game's delays."""
    if learner.game.delayed and not covers_delays(learner):
        name = type(learner).__name__
        return learner.no_bound(f"The bound of {name} does not cover late or dropped labels.")
    return learner.bound()


@jit(entries=())
class Backlog:
    """A learner's counters of pending labels and delays. Costs are in units of the loss range."""

    def __init__(self) -> None:
        self.round_count = self.label_count = 0
        self._total_delay = self._received_delay = 0
        self._past_epoch_cost = 0.0

    def record_prediction(self, t: int) -> None:
        self.round_count = t + 1
        self._total_delay += t - self.label_count

    def record_label(self, t: int) -> None:
        self.label_count += 1
        self._received_delay += self.round_count - 1 - t

    def compute_cost(self, rate: float) -> float:
        """Compute the smaller of the two delay costs at `rate`, plus the cost of past epochs."""
        cost = min(rate * self._total_delay / 4, self.compute_drop_cost(rate))
        return self._past_epoch_cost + cost

    def compute_drop_cost(self, rate: float) -> float:
        """Compute the delay cost at `rate` if the rounds of pending labels are excluded."""
        return rate * self._received_delay / 4 + (self.round_count - self.label_count)

    def reset(self, rate: float) -> None:
        """End an epoch with learning rate `rate`, and discard the epoch's pending labels."""
        self._past_epoch_cost = self.compute_cost(rate)
        self.round_count = self.label_count = self._total_delay = self._received_delay = 0
