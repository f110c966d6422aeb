"""The aggregating algorithm, over a class's functions or over learners."""

from typing import Annotated

import numpy as np
import pydantic

import simlab
from simlab.classes.listed import FiniteClass

from .expert_nets import ExpertNet, ListedNet
from .net_choice import check_net_size, create_net_factory, select_nets
from .net_learner import NetEnsemble
from .substitution import AggregatingRule


class Aggregating(NetEnsemble):
    """The aggregating algorithm, with constant regret to each expert under squared or log loss.

    The experts are the learners in `of`. Without `of`, they are the members of a finite class, or
    one net of any other class (see `entropy_nets`).

    Parameters
    ----------
    of : list of Learner, optional
        The learners to mix. Default: the functions of the class.
    prior : list of float, optional
        An unnormalised prior weight for each learner, or for each member of a finite class.
        Default: equal weights.
    scale : float, optional
        The net's approximation error, in the labels' units. Default: the value that minimises the
        bound.

    Notes
    -----
    Each expert's advice is clipped to the label range. An expert of prior weight w has weight
    w·exp(−total loss/k), and at every round the learner's total loss exceeds the expert's by at
    most k·ln(1/w). Let Y be half the width of the label range. The strong form has k = 2Y² and
    predicts (g(−Y) − g(Y))/(4Y), where g(y) = −k·ln Σ weight·exp(−(y − advice)²/k). The mean form
    has k = 8Y², predicts the weighted mean, and also accepts vector and complex labels. A round
    costs O(experts).

    With `of`, the regret bound is the minimum of a sublearner's bound plus k·ln(1/w). A net with
    error e adds at most 4Y·e·T. For `lipschitz` on an interval of length l, the bound is about
    3.4·Y^1.5·√(constant·l·T).

    Under log loss, either form is the Bayes mixture: the weighted mean with k = 1. Its bound is
    ln K for a finite class of K members, and ln(1/w) with a prior. An expert with infinite loss has
    weight 0, and the weights are reset to be equal if that holds for all experts. Under other
    losses, and on the nets of other classes, the predictions are those for squared loss, and there
    is no bound.

    References
    ----------
    Vovk (2006). Metric entropy in competitive on-line prediction. Lemma 1. Vovk (1990).
    Aggregating strategies. Cesa-Bianchi and Lugosi (2006), section 9.2, for log loss.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 1000,
    ...     "loss": "squared",
    ...     "label_range": [-1, 1],
    ...     "function_class": {"type": "finite", "members": [-1, 0, 1]},
    ...     "adversary": {"type": "greedy", "labels": "flip"},
    ...     "learners": {"aggregating": "aggregating"},
    ... })
    >>> round(game.regret), round(game.bound)
    (2, 2)
    """

    of: Annotated[list[simlab.Spec[simlab.Learner]], pydantic.Field(min_length=1)] | None = None
    prior: list[pydantic.PositiveFloat] | None = None
    scale: float | None = simlab.key(None, gt=0)

    def check_game(self) -> None:
        for name in ("scale", "for_class") if self.of else ():
            if getattr(self, name) is not None:
                message = (
                    f"`{name}` chooses a net, and `of` mixes learners. Remove `{name}` or `of`."
                )
                raise simlab.InputError(message, (name,))
        if self.prior is not None and len(self.prior) != (count := self._count_experts()):
            message = f"{len(self.prior)} weights for {count} experts. Set one weight per expert."
            raise simlab.InputError(message, ("prior",))
        super().check_game()

    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        return self.of or self.create_net_specs(self.target_class, [self._choose_net()])

    def create_rule(self, count: int) -> AggregatingRule:
        prior = np.array(self.prior) if self.of and self.prior else np.ones(count)
        return self.create_aggregating_rule(prior)

    def _count_experts(self) -> int:
        if self.of:
            return len(self.of)
        if isinstance(self.target_class, FiniteClass):
            return self.target_class.size()
        raise simlab.InputError(
            "`prior` needs experts in a known order: the learners in `of`, or a finite class. "
            "Remove `prior` to weight a net uniformly.",
            ("prior",),
        )

    def _choose_net(self) -> ExpertNet:
        if isinstance(self.target_class, FiniteClass):
            return check_net_size(ListedNet(self.game, self.target_class.net(0.0), self.prior))
        if self.scale:
            return check_net_size(create_net_factory(self.target_class)(self.scale))
        return select_nets(self.target_class, self.mixing, per_halving=4)[-1]
