"""The constant baseline."""

from typing import ClassVar

import numpy as np

import simlab
from simlab.arrays import Example
from simlab.toolkit import jit


@jit
class Constant(simlab.Learner):
    """Predicts the same value in every round.

    Parameters
    ----------
    value : float, optional
        The prediction. Default: the middle of the label range, or the centre of the class `ball`
        or `simplex`.

    Notes
    -----
    There is no regret bound. A round costs O(1).

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 4,
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"constant": {"type": "constant", "value": 0.25}},
    ... })
    >>> game.predictions.tolist()
    [0.25, 0.25, 0.25, 0.25]
    """

    takes_vector_labels: ClassVar[bool] = True
    takes_sleeping_experts: ClassVar[bool] = True
    takes_missing_values: ClassVar[bool] = True
    takes_stand_ins: ClassVar[bool] = True
    __uses_prediction_set__: ClassVar[bool] = True

    value: float | None = None

    def check_game(self) -> None:
        valid_set = self.game.prediction_set
        if self.value is not None and not valid_set.contains(
            np.full_like(valid_set.centre, self.value)
        ):
            raise simlab.InputError(f"{self.value} is outside {valid_set}.", ("value",))

    def needs_label_range(self) -> bool:
        return self.value is None

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def start(self) -> None:
        game = self.game
        self._prediction = (
            game.middle_prediction if self.value is None else game.label_at(self.value)
        )

    def predict(self, t: int, x: Example) -> float:
        return self._prediction  # type: ignore[no-any-return]
