"""The interface of an object that the kernel calls instead of a learner."""

from abc import abstractmethod
from typing import Any, ClassVar

from simlab.arrays import Example
from simlab.forecasts.sequences import ExampleSequence
from simlab.plugins.component import Component
from simlab.plugins.game import Game


class Driver(Component):
    """The methods that the kernel calls on an object that builds and runs its own learners.

    A driver is a `Component` so that error attribution and the cross-check inspect it.
    """

    kind: ClassVar[str] = "learner"  # the role that an error message reports

    @abstractmethod
    def enter(self, game: Game, sequence: ExampleSequence | None) -> None:
        """Prepare for `game`. `sequence` holds the committed examples, if there are any."""

    @abstractmethod
    def predict(self, t: int, x: Example) -> Any:
        """Return the prediction for the example `x` of round `t`."""

    @abstractmethod
    def update(self, t: int, x: Example, y: float) -> None:
        """Process the label `y` of round `t`."""

    def needs_forecast(self) -> bool:
        """Return True if the kernel must deliver the Predictor's forecasts."""
        return False

    def on_forecast(self, t: int) -> None:
        """Handle a forecast that arrives before round `t`."""
