"""Converting the state of 0.2.0 learners that stored no rounds, and whose algorithm is unchanged.

A converter takes an instance of the current class with the attributes of 0.2.0, and the pending
rounds. It restarts the instance, and copies the learned state into the new attributes.
The named tuples of 0.2.0 are `UnresolvedObject` records, whose fields are their `arguments`.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from simlab.plugins.overrides import is_built_in


def _restart_learner(learner: Any, obsolete_names: str) -> Any:
    """Call the built-in class's `start` on `learner`, and return the previous attributes."""
    old = SimpleNamespace(**vars(learner))
    for name in obsolete_names.split():
        del vars(learner)[name]
    base: Any = next(filter(is_built_in, type(learner).__mro__))
    base.start(learner)
    return old


def _keep_state(learner: Any, pending_rounds: list[int]) -> None:
    pass


def _convert_last_label(learner: Any, pending_rounds: list[int]) -> None:
    old = _restart_learner(learner, "_label _round")
    learner.last_labels.get_array(0.0)[0] = old._label
    learner.last_rounds.get_array(0.0)[0] = old._round


def _convert_combiner(learner: Any) -> Any:
    """Restore the sublearners and pending advice of `learner`, and return the 0.2.0 rule."""
    old = _restart_learner(learner, "_awaiting_label _listening")
    learner.parts = tuple(old.parts)
    for t, advice in sorted(old._awaiting_label.items()):
        learner._pending.put(t, advice)
    return old.rule


def _convert_ml_poly(learner: Any, pending_rounds: list[int]) -> None:
    totals, squares, _, shared = _convert_combiner(learner)._regrets.arguments
    rule = learner.rule
    rule.totals[:], rule.squares[:] = totals, squares
    rule.max_square, rule.potential = shared[:2].tolist()


def _convert_adahedge(learner: Any, pending_rounds: list[int]) -> None:
    old, rule = _convert_combiner(learner), learner.rule
    rule.totals[:] = old._totals
    rule.gap, rule.variance, rule.max_spread = old._sums.tolist()


def _convert_follow_the_leader(learner: Any, pending_rounds: list[int]) -> None:
    old, rule = _convert_combiner(learner), learner.rule
    rule._totals[:], rule._spreads = old._totals, float(old._spreads)


def _convert_table_learner(learner: Any, pending_rounds: list[int], obsolete_names: str) -> Any:
    """Restore the base class state of `learner`, and return all of the 0.2.0 attributes."""
    base_names = "_history _errors _latest_round _awaiting_label"
    old = _restart_learner(learner, f"{base_names} {obsolete_names}")
    typical_error, error_count, learner.offset = old._errors.tolist()
    learner.error_stats.get_array(0.0)[:] = typical_error, error_count
    learner._offset_step_count, learner._has_learnt = int(error_count), old._has_learnt
    if (t := old._latest_round) >= 0:
        low, high, latest, change = old._history
        counts = np.full_like(low, t + 1)
        learner.history._columns.get_array(0.0)[:7] = low, high, low, high, counts, latest, latest
        learner.history._scalars.get_array(0.0)[:] = t, change[-1], abs(latest[-1]), -2, t - 1
        learner.history._origins[:] = 0.0
    for t in pending_rounds:
        row = np.zeros_like(learner._round_buffer)  # `update` skips a round whose scale is 0.
        if t in old._awaiting_label:
            inputs, base, fitted = old._awaiting_label[t]
            estimate, gradient = fitted.arguments
            gradient = np.zeros_like(inputs) if gradient is None else gradient
            row[:] = *inputs, *gradient, base, 1.0, estimate
        learner._pending.put(t, row)
    return old


def _convert_forgetting_ridge(learner: Any, pending_rounds: list[int]) -> None:
    old = _convert_table_learner(learner, pending_rounds, "_fit _keys")
    totals, moments, learner.means, learner.products, _, learner.coefficients = old._fit.arguments
    learner.row_count, learner.total_weight, learner._unfitted_count, learner.mean_error = (
        totals.tolist()
    )
    learner.input_means, learner.variances = moments
    if old._has_learnt:  # 0.2.0 kept each column's range, whose width bounds that column's changes.
        low, high = old._history[:2]
        learner.input_minima = np.concatenate([low, low - high])[learner._input_indices]
        learner.input_maxima = np.concatenate([high, high - low])[learner._input_indices]


def _convert_nearest_neighbours(learner: Any, pending_rounds: list[int]) -> None:
    old = _convert_table_learner(learner, pending_rounds, "_kept _count")
    learner.rows, (learner.means, learner.variances), learner.relevances = old._kept.arguments
    learner.row_count = old._count


CONVERTERS: dict[str | None, Callable[[Any, list[int]], None]] = {
    "learner": _keep_state,
    "constant": _keep_state,
    "river": _keep_state,
    "last_label": _convert_last_label,
    "ml_poly": _convert_ml_poly,
    "ada_hedge": _convert_adahedge,
    "follow_the_leader": _convert_follow_the_leader,
    "forgetting_ridge": _convert_forgetting_ridge,
    "nearest_neighbours": _convert_nearest_neighbours,
}
"""The converter for each built-in class, by identifier. A user's own learner has `learner`."""
