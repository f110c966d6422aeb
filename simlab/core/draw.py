"""A prediction that was sampled."""

import math
from typing import Self


class Draw(float):
    """A sampled prediction: a float that also stores the mean of its distribution.

    The loss is computed from the sampled value, and the adversary sees only `mean`.

    Parameters
    ----------
    value : float
        The sampled value.
    mean : float
        The mean of the distribution that `value` was sampled from.

    Examples
    --------
    >>> prediction = simlab.Draw(1.0, mean=0.75)
    >>> float(prediction), prediction.mean
    (1.0, 0.75)
    """

    mean: float

    def __new__(cls, value: float, mean: float) -> Self:
        draw = super().__new__(cls, value)
        draw.mean = float(mean)
        return draw

    def __getnewargs__(self) -> tuple[float, float]:  # type: ignore[override]
        return float(self), self.mean


def get_draw_mean(prediction: float) -> float:
    """Return the mean of a sampled prediction, in Python or in compiled code.

    Parameters
    ----------
    prediction : float
        A `Draw` or a deterministic prediction.

    Returns
    -------
    float
        `prediction.mean` for a `Draw`, else NaN.

    Examples
    --------
    >>> from simlab.toolkit import get_draw_mean
    >>> get_draw_mean(simlab.Draw(1.0, 0.75)), get_draw_mean(1.0)
    (0.75, nan)
    """
    return prediction.mean if isinstance(prediction, Draw) else math.nan
