"""A class that lists its members."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, cast

import numpy as np
import pydantic

from simlab.arrays import Examples, Floats, Member
from simlab.classes.functions import ConstantFunction, Random
from simlab.classes.listed import FiniteClass
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.function_class import Function
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import key

_PROBE_COUNT = 257


def _parse_member(value: Any, _: object, info: pydantic.ValidationInfo) -> Spec[Function]:
    if isinstance(value, int | float):
        value = {"type": "constant", "value": value}
    return Spec.parse(Function, value, (info.context or {}).get("folder"))


_MemberSpec = Annotated[float | Spec[Function], pydantic.WrapValidator(_parse_member)]


def _evaluate_function(function: Function, examples: Examples) -> Floats:
    """Evaluate `function` on `examples`. Raise unless the result has one value per example."""
    return np.broadcast_to(np.asarray(function(examples), np.float64), len(examples))


class Finite(FiniteClass):
    """An explicit list of functions, where a number denotes a constant function.

    Parameters
    ----------
    members : list
        Numbers or functions.

    Notes
    -----
    The best loss is exact under any loss and on any examples, and costs one evaluation of each
    member in each round. The best loss uses members unclipped. Learners clip them to the label
    range, which never increases a convex loss.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": {"type": "finite", "members": [0, 1, "step"]},
    ...     "adversary": {"type": "stochastic", "examples": "grid", "target": "step"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss
    0.0
    """

    members: list[_MemberSpec] = key(..., min_length=1, examples=[[0.25, 0.75, "step"]])

    @cached_property
    def functions(self) -> list[Function]:
        """The started member functions, in the order of `members`."""
        return [self.part(spec, index) for index, spec in enumerate(self._specs)]

    @property
    def _specs(self) -> list[Spec[Function]]:
        return cast(list[Spec[Function]], self.members)  # validation made numbers into specs

    def size(self) -> int:
        return len(self.members)

    def values(self, examples: Examples) -> Floats:
        table = np.empty((len(examples), len(self.members)))
        for column, function in enumerate(self.functions):
            table[:, column] = _evaluate_function(function, examples)
        return table

    def check_game(self) -> None:
        for index, spec in enumerate(self._specs):
            if issubclass(spec.plugin, Random):
                raise InputError(
                    "`random` draws from the class, so it cannot define the class. "
                    "List a number, or a function such as step or sine.",
                    ("members", index),
                )

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[float]:
        if type(self).values is not Finite.values:
            return super().best_at(examples, labels, loss, rounds)
        minima = np.full(len(rounds), np.inf)
        starts = [0, *rounds[:-1]]
        examples, labels = examples[: rounds[-1]], labels[: rounds[-1]]
        for function in self.functions:
            losses = loss.value(_evaluate_function(function, examples), labels)
            minima = np.minimum(minima, np.add.reduceat(losses, starts, dtype=np.float64).cumsum())
        return list(map(float, minima))

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample a member, preferring one within the label range on the bounds' diagonal."""
        probes = np.linspace(*self.game.bounds, _PROBE_COUNT)
        low, high = self.game.label_range
        for index in rng.permutation(len(self.members)):
            function: Function = self.functions[index]
            values = _evaluate_function(function, probes)
            if low <= values.min() and values.max() <= high:
                break
        return function

    def greatest_variation(self) -> float | None:
        return 0.0 if all(spec.plugin is ConstantFunction for spec in self._specs) else None

    def greatest_change(self, distance: float) -> float | None:
        return self.greatest_variation()
