"""The base class of all plugins: parameters, the game, a random generator and subcomponents."""

from abc import ABC
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from simlab.core.seeds import Seed
from simlab.plugins.game import Game
from simlab.plugins.parameters import validate_parameters


class _SpecProtocol[BuiltT](Protocol):
    """The subset of `Spec` that `Component.part` uses."""

    def build(self, game: Game, seed: Seed) -> BuiltT: ...


class Component(ABC):
    """The base class of everything that a scenario names with `type`.

    Each game builds a new instance. The public annotated attributes are the plugin's parameters.

    Attributes
    ----------
    game : Game
        The rules of the current game.
    registered_as : str
        The name in scenarios. Default: the class name in snake case.
    takes_vector_labels : bool
        For learners, function classes, losses and noise: whether labels may be vectors or complex.
    takes_sleeping_experts : bool
        For learners, function classes and Predictors: whether an example may contain NaN
        (`game.sleeping`).

    Examples
    --------
    >>> class Line(simlab.Function):
    ...     slope: float = 1.0
    ...     def __call__(self, examples):
    ...         return self.slope * examples
    >>> Line(slope=2)(0.25)
    0.5
    """

    kind: ClassVar[str]
    registered_as: ClassVar[str]
    takes_vector_labels: ClassVar[bool] = False
    takes_sleeping_experts: ClassVar[bool] = False

    game: Game
    _seed = Seed()
    _subcomponent_count = 0
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **parameters: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = args, parameters
        return instance

    def __init__(self, **parameters: Any) -> None:
        # `Spec.build` sets the scenario's parameters before it calls a subclass's `__init__`.
        if parameters or "_configured" not in vars(self):
            self._configured: dict[str, Any] = vars(self).get("_configured", {}) | parameters
            vars(self).update(deepcopy(validate_parameters(type(self), self._configured)))

    @cached_property
    def rng(self) -> np.random.Generator:
        """The plugin's seeded generator: the only source of randomness that a rerun reproduces."""
        return self._seed.create_rng()

    def check_game(self) -> None:
        """Raise `simlab.InputError` if the parameters are incompatible with `self.game`.

        It is called before any game, on an instance that is never started, so keep it fast.
        """

    def start(self) -> None:
        """Initialize the state. It is called once, before the first round."""

    def part[T: Component](self, spec: _SpecProtocol[T], number: int | None = None) -> T:
        """Build and start a subcomponent in the same game.

        Parameters
        ----------
        spec : Spec
            The component to build, usually a parameter of this plugin.
        number : int, optional
            The index that determines the subcomponent's seed. By default, subcomponents are
            numbered in the order in which they are built.

        Returns
        -------
        Component
            The started subcomponent.
        """
        seed = self._spawn_seed() if number is None else self._seed.spawn_child(number)
        component = spec.build(self.game, seed)
        component.start()
        return component

    def _spawn_seed(self) -> Seed:
        self._subcomponent_count += 1
        return self._seed.spawn_child(self._subcomponent_count - 1)
