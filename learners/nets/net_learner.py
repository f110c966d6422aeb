"""The aggregating algorithm on one net, and the base classes of ensembles that use it."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

import simlab
from simlab.arrays import Examples, Floats
from simlab.classes.approximation import compute_approximation_error
from simlab.losses import is_log_loss
from simlab.spaces.feature_map import VALUES_PER_BLOCK
from simlab.spaces.labels import as_labels, count_outputs, to_label_rows
from simlab.toolkit import ExecutionProfile, enable_if, uses_play

from ..kernels.row_learner import Regressor, RowLearner, replay_rows
from ..mixtures.ensemble import Ensemble
from .bayes import BayesRule
from .expert_nets import ExpertNet, ListedNet
from .net_choice import resolve_net_class
from .substitution import AggregatingRule, MixingConfig, MixingForm


class AggregatingEnsemble(Ensemble):
    """An ensemble under the aggregating algorithm."""

    takes_vector_labels: ClassVar[bool] = True
    if TYPE_CHECKING:  # at run time the annotation would declare a parameter
        rule: AggregatingRule

    @property
    def _can_compile(self) -> bool:
        return super()._can_compile and self.game.real_labels

    def _uses_batches(self) -> bool:
        return (
            all(type(learner).play is RowLearner.play for learner in self.parts)
            and type(self).collect_advice is Ensemble.collect_advice
            and any(map(uses_play, self.parts))
        )

    @enable_if(_uses_batches)
    def play(self, t: int, examples: Examples, labels: Floats) -> Floats:
        """Play a batch from round `t`: run each sublearner on a block of rounds, then the rule."""
        if not self._uses_batches():
            return super().play(t, examples, labels)
        game, rows = self.game, to_label_rows(labels, self.game, 0.0)
        step = max(VALUES_PER_BLOCK // (len(self.parts) * count_outputs(game)), 1)
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            batch = t + start, examples[block], labels[block]
            advice = np.stack([learner.play(*batch) for learner in self.parts], axis=1)
            points = to_label_rows(advice, game, 0.0)
            rows[block] = replay_rows(self.rule, game, t + start, points, rows[block])
        return as_labels(rows, game, 0.0)


class NetEnsemble(AggregatingEnsemble):
    """An ensemble whose sublearners can be nets of a function class.

    Parameters
    ----------
    form : str
        `strong` is Vovk's substitution function, with k = 2Y², for real labels. `mean` is the
        weighted mean, with k = 8Y² per real coordinate of a label. `auto` selects `strong` for real
        labels.
    for_class : FunctionClass, optional
        The class whose nets are mixed. Default: the game's class. A different class gives a regret
        bound if it is Hölder of order at most 1, or a larger ball of the same space.
    """

    form: MixingForm = "auto"
    for_class: simlab.Spec[simlab.FunctionClass] | None = None

    @cached_property
    def target_class(self) -> simlab.FunctionClass:
        target = self.part(self.for_class) if self.for_class else self.game.function_class
        return resolve_net_class(target)

    @property
    def mixing(self) -> MixingConfig:
        return MixingConfig.from_game(self.game, self.form)

    def check_game(self) -> None:
        self.game.loss.require_continuous()
        MixingConfig.from_game(self.game, self.form)
        self.get_specs()

    def create_aggregating_rule(self, prior: Floats) -> AggregatingRule:
        """Create the rule for the game's loss, with an unnormalised `prior` on the sublearners."""
        rule_type = BayesRule if is_log_loss(self.game.loss) else AggregatingRule
        return rule_type(self.game, self.form, prior)

    def create_net_specs(
        self, function_class: simlab.FunctionClass, nets: list[ExpertNet]
    ) -> list[simlab.Spec[simlab.Learner]]:
        """Return a sublearner spec for each of the `nets` of `function_class`."""
        error = compute_approximation_error(self.game.function_class, function_class)
        parameters = {"mixing": self.mixing, "shortfall": error}
        return [simlab.Spec(_NetLearner, _NetLearner, parameters | {"net": net}) for net in nets]


class _NetLearner(RowLearner):
    net: ExpertNet
    mixing: MixingConfig
    shortfall: float | None
    """The maximum distance from the game's class to the net's class, or None if unknown."""

    def _create_regressor(self) -> tuple[Regressor, float]:
        return self.net.create_regressor(self.mixing), 0.0

    def bound(self) -> float | None:
        if not is_log_loss(self.game.loss):
            return super().bound()
        if isinstance(self.net, ListedNet) and self.net.error == self.shortfall == 0:
            return self.net.compute_complexity(self._regressor)
        return self.no_bound("Under log loss, the bound needs a finite class.")

    def _compute_squared_bound(self) -> float | None:
        if self.shortfall is None:
            return self.no_bound("The nets are not known to approximate every class member.")
        net, regressor = self.net, self._regressor
        error = net.get_observed_error(regressor) + self.shortfall
        added_loss = net.compute_added_loss(error) * count_outputs(self.game)
        return self.mixing.compute_regret(net.compute_complexity(regressor)) + added_loss

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        seconds = self.game.horizon * (1e-7 + self.net.estimate_round_seconds())
        hint = "The nets are large. `kernel_aar` needs no net."
        return simlab.Cost(seconds, 24 * self.net.weight_count, hint) * count_outputs(self.game)
