"""The base of classes that are balls of a normed space, and the space of any other class."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from simlab.arrays import Examples, Floats
from simlab.core.errors import InputError
from simlab.losses import reject_log_loss
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import get_parameter_model
from simlab.solvers.best import Best
from simlab.spaces.labels import get_max_norm, require_squared_loss
from simlab.spaces.levels import MultilevelSpace, build_continuous_space
from simlab.spaces.series import SeriesSpace

type FunctionSpace = SeriesSpace | MultilevelSpace


class NormBall(FunctionClass):
    """A norm ball under squared loss that exposes its features or its kernel to learners."""

    size_key: ClassVar[str] = "radius"
    """The name of the parameter that scales the ball."""

    @property
    def size(self) -> float:
        """The value of the parameter named by `size_key`, or its default."""
        configured: float | None = getattr(self, self.size_key)
        return self.get_default_size() if configured is None else configured

    def get_default_size(self) -> float:
        return self.game.label_width / 2

    @abstractmethod
    def space(self) -> FunctionSpace:
        """Return a feature space in which the norm of every member has a known bound."""

    @abstractmethod
    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> Sequence[Best]: ...

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> Best:
        return self.best_at(examples, labels, loss, [len(labels)])[0]

    def check_game(self) -> None:
        self.game.require_distances()
        reject_log_loss(self.game.loss)
        require_squared_loss(self.game)

    def check_reach(self, reach: float | None) -> None:
        """Raise `InputError` unless the open disk of radius `reach` contains the bounds."""
        if reach is not None and reach <= get_max_norm(self.game):
            raise InputError(
                f"{reach:g} must be more than {get_max_norm(self.game):g}, the maximum norm of an "
                "example within the bounds. Increase `reach`, or reduce the adversary's `bounds`.",
                ("reach",),
            )


def build_class_space(function_class: FunctionClass) -> FunctionSpace | None:
    """Build a function space that contains the members of `function_class`.

    Parameters
    ----------
    function_class : FunctionClass
        A class that has a game.

    Returns
    -------
    SeriesSpace or MultilevelSpace or None
        A norm ball's own space, or piecewise constants for any other class of continuous real
        functions. Otherwise None.

    Examples
    --------
    >>> from simlab.classes.lipschitz import Lipschitz
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=Lipschitz(constant=1), metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> game.function_class.game = game
    >>> build_class_space(game.function_class).degree
    0
    """
    if isinstance(function_class, NormBall):
        return function_class.space()
    if function_class.greatest_change(0.0) is None or not function_class.game.real_labels:
        return None
    return build_continuous_space(function_class.game, function_class.greatest_change)


def compute_size_ratio(function_class: FunctionClass, other: FunctionClass) -> float | None:
    """Compute the ratio of the sizes of two classes that differ only in size.

    Parameters
    ----------
    function_class, other : FunctionClass
        The classes of the numerator and the denominator.

    Returns
    -------
    float or None
        The ratio, which is 1 for equal classes. None if the classes are not comparable.

    Examples
    --------
    >>> from simlab.classes.linear import Linear
    >>> compute_size_ratio(Linear(radius=3), Linear(radius=2))
    1.5
    """
    if function_class is other:
        return 1.0
    # Classes that have used their own generators can differ even with equal parameters.
    if type(function_class) is not type(other) or "rng" in vars(other):
        return None
    names = get_parameter_model(type(other)).model_fields
    differing = {name for name in names if getattr(function_class, name) != getattr(other, name)}
    if isinstance(function_class, NormBall) and isinstance(other, NormBall):
        return function_class.size / other.size if differing <= {other.size_key} else None
    return None if differing else 1.0
