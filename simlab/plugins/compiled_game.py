"""The view of `self.game` in compiled code."""

from typing import Any

from simlab.compiler import jit
from simlab.compiler.fields import UNSET

_EXPOSED_ATTRIBUTES = (
    *("horizon", "loss", "metric", "label_range", "label_width", "label_middle", "bounds"),
    *("dimension", "delayed", "longest_delay", "has_predictor", "sleeping", "has_series"),
    *("label_set", "prediction_set"),
)


@jit(entries=())
class CompiledGame:
    """A game with only the attributes in `names`, since each attribute adds layout time."""

    __methods__ = _EXPOSED_ATTRIBUTES

    def __init__(self, game: Any, names: set[str]) -> None:
        names = names | {"label_range"} if "clip" in names else names
        vars(self).update(
            {name: getattr(game, name) if name in names else UNSET for name in _EXPOSED_ATTRIBUTES}
        )
        vars(self)["_feed"] = game.feed if "forecast" in names else None

    @property
    def forecast(self: Any) -> Any:
        return self._feed if self._feed is not None and self._feed.has_forecast() else None

    def clip(self: Any, value: float) -> Any:
        low, high = self.label_range
        return low if value < low else high if value > high else float(value)
