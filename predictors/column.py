"""A Predictor that replays recorded forecasts."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

import simlab
from simlab.arrays import Examples
from simlab.toolkit import (
    ArraySequence,
    ChainedSequence,
    CyclicSequence,
    ExampleSequence,
    ForecastTable,
)


class Column(simlab.Predictor):
    """Replays the recorded forecasts in a table's `forecast` column.

    Each row holds the forecast of that row's example. Forecasts are issued over time, so only those
    of the next `lead` rows are revealed, and the last of them is repeated for all later rounds. The
    adversary must have recorded forecasts, as `replay` does. A forecast costs O(1).

    Parameters
    ----------
    lead : int or "all"
        The number of rows ahead for which forecasts are known; `all` for a schedule fixed in
        advance.
    lazy : bool
        If true, request a new forecast only after a miss, instead of in every round.

    Examples
    --------
    >>> rows = {"x": [1, 2, 3, 4], "forecast": [1, 2, 5, 4], "y": [0, 1, 0, 1]}
    >>> game = simlab.play({
    ...     "adversary": {"type": "replay", "data": rows, "example": "x", "label": "y",
    ...                   "forecast": "forecast"},
    ...     "predictor": "column", "learners": {"learner": "constant"}})
    >>> game.mistakes.tolist()
    [False, False, True, False]
    """

    sees_recorded_forecasts: ClassVar[bool] = True

    lead: Annotated[int, Field(ge=1)] | Literal["all"] = 1  # type: ignore[assignment]
    lazy: bool = False

    def check_game(self) -> None:
        if not self.game.has_recorded_forecasts:
            raise simlab.InputError(
                "replays recorded forecasts, and the adversary provides none. Use the `replay` "
                "adversary, and set its `forecast` parameter to the column of forecasts."
            )

    def forecast(self, seen: Examples, count: int) -> Examples | ExampleSequence:
        future = self.recorded_forecasts[len(seen) : len(seen) + count]
        if self.lead == "all" or self.lead >= count:
            return future
        if self.lead == 1:
            return CyclicSequence(future[:1], count)
        prefix = future[: self.lead]
        return ChainedSequence(
            ArraySequence(prefix), CyclicSequence(prefix[-1:], count - self.lead)
        )

    def has_table(self) -> bool:
        """Return True unless `forecast` or `start` is overridden. The table respects `lead`."""
        return type(self).forecast is Column.forecast and type(self).start is Column.start

    def forecast_table(self, examples: Examples) -> ForecastTable:
        horizon = len(examples)
        ends = np.arange(horizon) + 1 + (horizon if self.lead == "all" else min(self.lead, horizon))
        return ForecastTable(examples, self.recorded_forecasts, ends + (ends == horizon))
