"""Theorem 4.1: a learner that uses accurate forecasts and is robust to inaccurate ones."""

from typing import ClassVar

import simlab

from ..mixtures.mixture import WeightedEnsemble
from ..trees.forecast_tree import ForecastTree
from .restart import check_restarts
from .restart_mixture import RestartMixture


class Robust(WeightedEnsemble):
    """Mixes an online learner, `restart_mixture` and `forecast_tree`, to tolerate any forecast.

    The mixture is consistent: it has the transductive rate if the forecast is correct. It is also
    robust: it has the online rate if the forecast is uninformative. `restarts` counts the restarts
    of `restart_mixture`, which dominates the cost.

    Parameters
    ----------
    base : Spec[Learner]
        The transductive learner to restart.
    online : Spec[Learner]
        The fallback learner, which does not use the forecast.
    epsilon : float, optional
        The forecast error that triggers a restart; 0 means any difference. Default: the metric's.
    trust : float, optional
        The total prior weight of the two forecast sublearners. At 0 only `online` plays, and at 1
        only the other two. Default: 2/3.

    Notes
    -----
    Under a convex loss of range G, the loss exceeds the best sublearner's by at most
    G·√(T·ln 3 / 2). The bound is the minimum of the sublearners' bounds plus that term.

    `trust` trades consistency against robustness. Against a sublearner of prior weight w, the term
    is G·(ln(1/w) + ln 3)·√(T/(8·ln 3)), where w is `trust`/2 for a forecast sublearner and
    1 − `trust` for `online`.

    References
    ----------
    "Transductive and Learning-Augmented Online Regression", Theorem 4.1. `forecast_tree` is an
    addition to the paper's mixture.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 512, "function_class": "thresholds", "adversary": "nested",
    ...     "predictor": "perfect", "learners": {"learner": "robust"}})
    >>> game.regret < game.bound < 512 / 4
    True
    """

    takes_stand_ins: ClassVar[bool] = True

    base: simlab.Spec[simlab.Learner] = simlab.key("rank_tree")
    online: simlab.Spec[simlab.Learner] = simlab.key("dyadic_tree")
    epsilon: float | None = simlab.key(None, ge=0)
    trust: float | None = simlab.key(None, ge=0, le=1)

    def check_game(self) -> None:
        super().check_game()
        self.game.loss.require_slope()
        check_restarts(self.base, self.epsilon, self.game)

    def get_candidates(self) -> list[tuple[simlab.Spec[simlab.Learner], float]]:
        params = {
            "base": self.base,
            "epsilon": self.epsilon,
            "lengths": "halving",
            "shortest": None,
        }
        trust = self.trust
        forecast_weight, online_weight = (1.0, 1.0) if trust is None else (trust, 2 * (1 - trust))
        return [
            (simlab.Spec(RestartMixture, "restart_mixture", params), forecast_weight),
            (simlab.Spec(ForecastTree, "forecast_tree", {"variation": None}), forecast_weight),
            (self.online, online_weight),
        ]

    @property
    def restarts(self) -> int | None:
        return None if self.trust == 0 else int(self.parts[0].restarts)
