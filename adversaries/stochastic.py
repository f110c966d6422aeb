"""Random examples, labelled by one fixed function."""

import simlab
from simlab.arrays import Examples, Floats
from simlab.toolkit import Bounds


class Stochastic(simlab.Adversary):
    """Random examples, labelled by a fixed target function.

    Add `noise` to the scenario for noisy labels.

    Parameters
    ----------
    examples : ExampleSource
        The source that draws the examples.
    target : Function
        The function that labels the examples.
    bounds : pair of float, or list of pairs
        The examples' range as [low, high], or one such pair per coordinate.
    dimension : int, optional
        The number of coordinates. Default: one per pair in `bounds`.

    Examples
    --------
    >>> scenario = {"horizon": 100, "function_class": "thresholds", "adversary": "stochastic"}
    >>> simlab.play({**scenario, "learners": {"last": "last_label"}}).best_loss
    0.0
    """

    examples: simlab.Spec[simlab.ExampleSource] = simlab.key("uniform")
    target: simlab.Spec[simlab.Function] = simlab.key("random")
    bounds: Bounds = (0, 1)
    dimension: int | None = simlab.key(None, ge=1)

    def commit_examples(self) -> Examples:
        return self.part(self.examples, number=0).draw()

    def commit_labels(self, examples: Examples) -> Floats:
        return self.evaluate_target(examples)

    def evaluate_target(self, examples: Examples) -> Floats:
        return self.part(self.target, number=1)(examples)
