"""Migration of the state of `auto` and its regressions from the format of simlab 0.3.0.

Each function changes a loaded instance in place, and leaves an up-to-date instance unchanged.
"""

from typing import Any

import numpy as np

_RULE_DEGREES = frozendict(totals=1, gap=1, max_spread=1, squares=2, max_square=2, variance=2)
"""The exponent of the regret's unit in each attribute of a rule."""


def migrate_series_history(history: Any) -> None:
    """Add the column units to `history`, with each column's median magnitude as its factor."""
    if hasattr(history, "column_factors"):
        return
    magnitudes = np.nan_to_num(abs(history.get_ranges()).max(axis=1), posinf=0)
    columns = history._columns
    columns._initial_array = np.vstack([columns._initial_array, np.zeros(magnitudes.shape[1])])
    columns._arrays = np.concatenate([columns._arrays, magnitudes[:, None]], axis=1)
    history.column_factors = np.array(
        [np.median(column[column > 0]) if column.any() else 1.0 for column in magnitudes.T[:-1]]
    )


def migrate_auto(auto: Any) -> None:
    """Add zero-clipping state to `auto`, and with series convert stored rules to shared rules."""
    if hasattr(auto, "_first_signed_round") or not hasattr(auto, "parts"):
        return
    auto._start_clipping()
    # A range omits an outlier, which the running median's latest labels may still hold.
    lows = auto._label_history.get_ranges()[:, 0, 0]
    recent_lows = auto.parts[-1].labels._arrays.min(axis=(1, 2))
    for series in {*np.flatnonzero(lows < 0), *np.flatnonzero(recent_lows < 0)}:
        auto._first_signed_round.get_array(np.full(auto.game.dimension, float(series)))[0] = 0
    if not auto.game.has_series:
        return
    series_count = len(lows)
    regressions = auto.parts[0]
    is_kept = [getattr(sublearner, "standardise_series", True) for sublearner in regressions.parts]
    sublearners = [
        sublearner for sublearner, keep in zip(regressions.parts, is_kept, strict=True) if keep
    ]
    if auto.game.columns_are_forecasts:
        stored, sublearners[0] = sublearners[0], regressions.sublearner(regressions.get_specs()[0])
        sublearners[0].rule, sublearners[0]._pending = stored.rule, stored._pending
        _convert_to_shared_rule(sublearners[0], [True] * len(stored.rule.totals), series_count)
    regressions.parts = tuple(sublearners)
    _convert_to_shared_rule(regressions, is_kept, series_count)
    _convert_to_shared_rule(auto, [True] * len(auto.parts), series_count)


def _convert_to_shared_rule(ensemble: Any, is_kept: list[bool], series_count: int) -> None:
    """Replace `ensemble.rule` by a `SeriesWeights` over the experts for which `is_kept` is True."""
    stored, rule = ensemble.rule, ensemble.create_rule(sum(is_kept))
    max_regret = stored.damper.max_regret if hasattr(stored, "damper") else stored.max_square**0.5
    for name, degree in _RULE_DEGREES.items():
        if max_regret and hasattr(stored, name):
            value = getattr(stored, name) / max_regret**degree
            setattr(rule.shared_rule, name, value[is_kept] if np.ndim(value) else value)
    rule.shared_rule.damper.max_regret = float(max_regret > 0)
    ensemble.rule = rule
    # Each stored series follows the shared rule until a label favours its new local rule.
    rule._grow_states(series_count)
    rule._selector_states[:, 0, 1] = np.finfo(float).tiny
    for owner, name in [
        (ensemble, "_advice"),
        (ensemble, "_means"),
        (ensemble, "_weight_history"),
        (ensemble._pending, "_rows"),
    ]:
        setattr(owner, name, np.ascontiguousarray(getattr(owner, name)[..., is_kept]))
