"""The default class, for a scenario without `function_class`."""

from typing import ClassVar

from simlab.arrays import Examples, Floats
from simlab.core.errors import InputError
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss


class NoClass(FunctionClass):
    """No functions to compete with: the run compares the learners' losses.

    This is the default class. The best loss is defined as 0, so regret equals the learner's loss,
    and no bound is reported.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": "none",
    ...     "adversary": {"type": "stochastic", "examples": "grid", "target": "step"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss, game.regret == game.learner_loss
    (0.0, True)
    """

    registered_as: ClassVar[str] = "none"
    takes_vector_labels: ClassVar[bool] = True
    takes_sleeping_experts: ClassVar[bool] = True

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> float:
        return 0.0


def require_class(function_class: FunctionClass) -> None:
    """Raise `InputError` if the scenario has no function class. Call it from `check_game`.

    Parameters
    ----------
    function_class : FunctionClass
        The game's class.

    Examples
    --------
    >>> require_class(NoClass())  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    simlab.core.errors.InputError: needs a class of functions, and the scenario names none...
    """
    if isinstance(function_class, NoClass):
        raise InputError(
            "needs a class of functions, and the scenario names none. Add one, such as "
            "`function_class: {type: bounded_variation, variation: 2}`."
        )
