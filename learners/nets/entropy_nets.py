"""A mixture of nets over all scales and norms of a function class."""

import math
from functools import cached_property

import numpy as np

import simlab
from simlab.classes.approximation import get_size_parameter, resize_ball

from .net_choice import select_nets
from .net_learner import NetEnsemble
from .substitution import AggregatingRule

_MAX_BALLS = 64


class EntropyNets(NetEnsemble):
    """A mixture of a class's nets at all scales, and optionally of its balls at all norms.

    Parameters
    ----------
    all_norms : bool
        Whether to mix the balls of norm 2Y, 4Y, 8Y, … instead of the class's own ball (Theorem 3).
    largest_norm : float, optional
        With `all_norms`: the minimum norm of the last ball. Default: the class's norm.

    Notes
    -----
    Y and k are as in `aggregating`. The net of error Y/2^i has prior weight 1/i², and ball j, of
    norm Y·2^j, has prior weight 1/j². Under squared loss, regret is at most the minimum over the
    nets of k·(ln size + 2·ln i + 0.498) + 4Y·error·T. `all_norms` adds k·(2·ln j + 0.498). The
    finest scale is the one that minimises the bound within these size limits:

    - For a class that enumerates its nets, or `linear` with a grid of weights, a round costs
      O(net size). A net is limited to 65,536 functions, so `linear` is approximated well only in
      low dimensions. For `convex` and `switching`, the net is their experts, and there is no bound.
    - Continuous functions of one variable use zigzags, which are mixed exactly without enumeration.
      For `lipschitz`, a round costs O(√T) if its example is adjacent to the previous one, and O(T)
      otherwise. A net is limited to 2²² weights. Use `kernel_aar` for smoothness above order 1.
    - In higher dimensions, and for `functionals`, a net has a grid of values on each cell of a
      partition. It is limited to 2²³ weights, and a round costs O(coordinates + values).

    With a Hölder or Lipschitz `for_class`, the bound covers any class of continuous functions
    (Theorem 4). A class without nets, such as `bounded_variation`, uses Lipschitz nets and has no
    bound.

    References
    ----------
    Vovk (2006). Metric entropy in competitive on-line prediction. Theorems 2 to 4.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 500,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": {"type": "lipschitz", "constant": 1},
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"entropy_nets": "entropy_nets"},
    ... })
    >>> round(game.regret), round(game.bound)
    (15, 90)
    """

    all_norms: bool = False
    largest_norm: float | None = simlab.key(None, gt=0)

    def check_game(self) -> None:
        if self.largest_norm and not self.all_norms:
            message = "`largest_norm` requires `all_norms: true`. Set `all_norms: true`."
            raise simlab.InputError(message, ("largest_norm",))
        super().check_game()

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        return [spec for ball in self._specs_by_ball for spec in ball]

    def create_rule(self, count: int) -> AggregatingRule:
        prior = [
            1 / (i * j) ** 2
            for j, ball in enumerate(self._specs_by_ball, 1)
            for i in range(1, len(ball) + 1)
        ]
        return self.create_aggregating_rule(np.array(prior))

    @cached_property
    def _specs_by_ball(self) -> list[list[simlab.Spec[simlab.Learner]]]:
        balls = self._list_balls()
        return [self.create_net_specs(ball, select_nets(ball, self.mixing)) for ball in balls]

    def _list_balls(self) -> list[simlab.FunctionClass]:
        if not self.all_norms:
            return [self.target_class]
        if (size := get_size_parameter(self.target_class)) is None:
            raise simlab.InputError(
                f"needs a class with a norm, and {type(self.target_class).__name__} has no norm. "
                "Remove `all_norms`, or choose a class such as `lipschitz` or `linear`.",
                ("all_norms",),
            )
        unit = self.mixing.half_width
        count = math.ceil(math.log2(max((self.largest_norm or size[1]) / unit, 2)))
        if count > _MAX_BALLS:
            raise simlab.InputError(
                f"would mix {count} balls, above the limit of {_MAX_BALLS}. Decrease "
                "`largest_norm`, or scale up the examples.",
                ("all_norms",),
            )
        return [resize_ball(self.target_class, unit * 2**j) for j in range(1, count + 1)]
