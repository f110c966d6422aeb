"""A learner that competes with all continuous functions."""

import math
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pydantic

import simlab
from simlab.classes.approximation import compute_approximation_error, get_size_parameter
from simlab.spaces.labels import compute_excess_loss, get_diameter, get_max_norm, has_squared_loss

from ..kernels.kernel_aar import KernelAar
from .net_learner import AggregatingEnsemble
from .substitution import AggregatingRule

_ClassSpec = simlab.Spec[simlab.FunctionClass]
_NORM_RATIO = 4


class Universal(AggregatingEnsemble):
    """A mixture over several classes and norms that competes with every continuous function.

    The predictions do not depend on the game's class. Only the regret bound does.

    Parameters
    ----------
    classes : list of FunctionClass, optional
        The smallest ball of each class. Default: `holder` of orders 1 and ½; also `linear` for up
        to 32 coordinates; also `holder` of order 2 and the Gaussian `rkhs` for up to 2.
    norms : int, optional
        The number of balls per class. Default: enough for the norm to grow by a factor of √T.

    Notes
    -----
    `kernel_aar` replaces the paper's nets on each ball. The classes have equal prior weight. Within
    a class, each ball has 4 times the previous norm, and ball j has weight 1/j². Under squared
    loss, the total loss exceeds that of a sublearner of prior weight w by at most k·ln(1/w), with k
    as in `aggregating`.

    The regret bound is the minimum of a sublearner's bound plus this term. A sublearner's bound
    covers its own ball. A Hölder sublearner of order s ≤ 1 and constant c also covers any class
    with modulus of continuity ω, at an additional T·e·(2Y + e), where e = sup (ω(d) − c·dˢ)/2.
    Regret is therefore o(T) against every continuous function. A round costs one round of each
    sublearner, which totals O(log² T) for the Hölder sublearners.

    References
    ----------
    Vovk (2006). Metric entropy in competitive on-line prediction. Theorems 1 and 4, and section 9.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": {"type": "lipschitz", "constant": 1},
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"universal": "universal"},
    ... })
    >>> round(game.regret), round(game.bound)
    (12, 43)
    """

    classes: Annotated[list[_ClassSpec], pydantic.Field(min_length=1)] | None = None
    norms: int | None = simlab.key(None, ge=1, le=32)

    def check_game(self) -> None:
        for spec in self.get_specs():
            spec.build(self.game).check_game()

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        return self._learner_specs

    def create_rule(self, count: int) -> AggregatingRule:
        prior = 1 / (np.arange(count) % self._norm_count + 1) ** 2
        return AggregatingRule(self.game, "auto", prior)

    def bound(self) -> float | None:
        game, bounds = self.game, [super().bound()]
        learners = self.parts if has_squared_loss(game) and game.real_labels else ()
        for index, learner in enumerate(learners):
            assert isinstance(learner, KernelAar)
            error = compute_approximation_error(game.function_class, learner.target_class)
            if error is not None:
                bound = learner.compute_class_bound()
                bound += compute_excess_loss(game, game.label_middle, error)
                bounds.append(bound + self.rule.compute_excess(index))
        return min((bound for bound in bounds if bound is not None), default=None)

    @property
    def _norm_count(self) -> int:
        return self.norms or 1 + math.ceil(math.log(self.game.horizon, _NORM_RATIO) / 2)

    @cached_property
    def _learner_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        learners = []
        for index, spec in enumerate(self.classes or self._list_default_classes()):
            name, size = get_size_parameter(spec.build(self.game)) or ("", 0)
            if not size:
                raise simlab.InputError(
                    f"{spec.name} is not a ball of a normed space. Choose a class such as "
                    "`holder`, `lipschitz`, `analytic` or `linear`, with a size above 0.",
                    ("classes", index),
                )
            for j in range(self._norm_count):
                ball = spec.to_data() | {name: size * _NORM_RATIO**j}
                config = {"type": KernelAar, "for_class": ball}
                learners.append(simlab.Spec.parse(simlab.Learner, config))
        return learners

    def _list_default_classes(self) -> list[_ClassSpec]:
        game = self.game
        half_width, length = game.label_width / 2, get_diameter(game) or 1
        configs: list[Any] = [
            {"type": "holder", "order": order, "constant": half_width / length**order}
            for order in (1, 0.5)
        ]
        if game.dimension <= 32:
            configs.append({"type": "linear", "radius": half_width / (get_max_norm(game) or 1)})
        if game.dimension <= 2:
            configs += [{"type": "holder", "order": 2}, "rkhs"]
        return [simlab.Spec.parse(simlab.FunctionClass, config) for config in configs]
