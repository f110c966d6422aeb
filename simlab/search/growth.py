"""The growth of the maximum ratio of regret to a formula, with each of the formula's variables."""

import math
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from simlab.arrays import Floats
from simlab.scenario.formulas import FORMULA_VARIABLES, find_variables, list_statistics

type Verdict = Literal["rejected", "supported", "undecided"]

_REJECTED_EXPONENT, _SUPPORTED_EXPONENT = 0.08, 0.03
_MIN_SPAN = 16  # An exponent is fitted over values that span this factor.
_MIN_SWEEP_GROWTH = 1.5  # the factor by which a rejected rate's ratio grows over a sweep
_MIN_INCREMENT = 0.01  # Smaller relative increments, per unit of ln x, count as this much.
_MAX_LOG_POWER = 1.1  # Growth up to (ln x) ** this looks logarithmic.
_MIN_DECAY = 256  # A statistic tends to 0 if it falls by this factor at one horizon.
SWEEP_VARIABLES = {
    "M": ("M + 1", pl.col("mistakes") + 1),
    "D": ("1 + D/T", (1 + pl.col("total_delay") / pl.col("horizon")).round()),
    "K": ("K", pl.col("dimension")),
}


class RatioGrowth(NamedTuple):
    """A ratio that grows as `variable` ** `exponent`, from `min_value` to `max_value`.

    The `variable` 1/V stands for growth as V falls. The exponent is infinite if the formula is not
    positive in a game with positive regret.
    """

    variable: str
    exponent: float
    min_value: float
    max_value: float
    verdict: Verdict
    increment_exponent: float | None = None
    """The growth exponent of regret increments over formula increments, if estimable."""

    def __str__(self) -> str:
        base = (
            self.variable if self.variable.replace(".", "").isidentifier() else f"({self.variable})"
        )
        low, high = (
            f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.3g}"
            for value in (self.min_value, self.max_value)
        )
        return f"{base}**{self.exponent:z.2f}, from {self.variable} = {low} to {high}"


def list_sweep_variables(formula: str) -> dict[str, tuple[str, pl.Expr]]:
    """Return the label and the value in ratios.csv of M, D, K and each parameter of `formula`."""
    names = (name for name in find_variables(formula) if "." in name)
    return SWEEP_VARIABLES | {name: (name, pl.col(name).abs()) for name in names}


def measure_growths(ratios: pl.DataFrame, formula: str = "T") -> list[RatioGrowth]:
    """Return the growth of the maximum of `ratios` with T, then with each swept variable."""
    longest = int(ratios["horizon"].to_numpy().max())
    halved = [-(-longest // 2**power) for power in range(7)]
    curve = _build_envelope(ratios.filter(pl.col("horizon").is_in(halved)), pl.col("horizon"))
    growths: list[RatioGrowth | None] = [
        _measure_growth("T", curve, curve["ratio"].to_numpy(), step=2)
    ]
    for name, value in list_sweep_variables(formula).values():
        growths.append(_measure_sweep_growth(name, ratios, value))
        if "." in name:  # Only a value below 1 shows that the parameter can tend to 0.
            inverse = pl.when(value > 0).then(1 / value)
            growths.append(_measure_sweep_growth(f"1/{name}", ratios, inverse, min_value=1))
    return list(filter(None, growths))


def _measure_sweep_growth(
    name: str, ratios: pl.DataFrame, value: pl.Expr, min_value: float = 0
) -> RatioGrowth | None:
    """Measure growth with `value` at the longest horizon. Return None if `value` hardly varies."""
    curve = _build_envelope(ratios.filter(pl.col("horizon") == pl.max("horizon")), value)
    curve = curve.filter(pl.col("x") >= min_value)
    if len(curve) < 2 or curve["x"][-1] < 2 * curve["x"][0]:
        return None
    # The constant that each value needs, in games of any length and at any smaller value.
    peaks = [ratios.filter(value <= x)["ratio_low"].max() for x in curve["x"]]
    growth = _measure_growth(name, curve, np.array(peaks), step=1)
    # A value below 1 may be a fraction, which cannot grow without limit.
    return _require_confirmation(growth, growth.min_value >= 1)


def measure_statistic_growths(
    magnitudes: pl.DataFrame, ratios: pl.DataFrame, name: str, horizon_verdict: Verdict
) -> list[RatioGrowth]:
    """Return the growth of the ratio with the statistic `name`, if that varies.

    The search maximises the ratio over all magnitudes at once, so it can miss the worst game of
    any one. Their growth rejects a rate only if the overall maximum, in `ratios`, grows too.
    """
    curve = _build_envelope(magnitudes.filter(variable=name), pl.col("value").abs())
    if len(curve) < 2 or curve["x"][-1] < 2 * curve["x"][0]:
        return []
    value = pl.col(FORMULA_VARIABLES.get(name, name)).abs()
    peaks = [ratios.filter(value <= x)["ratio_low"].to_numpy().max(initial=0) for x in curve["x"]]
    peaks_array = np.maximum.accumulate(np.maximum(peaks, curve["ratio_low"].to_numpy()))
    growth = _measure_growth(name, curve, peaks_array, step=1)
    by_setting = _measure_sweep_growth(name, ratios, value)
    verdicts = horizon_verdict, by_setting and by_setting.verdict
    return [_require_confirmation(growth, "rejected" in verdicts)]


def measure_decay(magnitudes: pl.DataFrame, name: str, scale: float) -> list[RatioGrowth]:
    """Return the growth of the ratio as the statistic `name` falls below `scale`, if it grows.

    Every search reaches `scale`, so a smaller value is not merely that of a short game.
    """
    rows = magnitudes.filter(variable=name)
    curve = _build_envelope(rows, 1 / pl.col("value").abs())
    curve = curve.with_columns(pl.col("ratio", "ratio_low", "ratio_high").cum_max())
    if curve.is_empty():
        return []
    # The smallest values are rare among the trials, so the fit ends at the worst game.
    curve = curve.head(int(curve["ratio_low"].to_numpy().argmax()) + 1)
    if curve["x"][-1] * scale < 4:
        return []
    x, ratio, low, *_ = curve.to_numpy().T
    start = max(min(int(np.sum(_MIN_DECAY * x <= x[-1])) - 1, len(x) - 3), 0)
    exponent = _fit_exponent(x[start:], ratio[start:])
    if exponent < _SUPPORTED_EXPONENT or ratio[-1] < _MIN_SWEEP_GROWTH * ratio[start]:
        return []
    middle = (start + len(x) - 1) // 2
    halves = [
        _fit_exponent(x[part], low[part]) for part in (np.s_[start : middle + 1], np.s_[middle:])
    ]
    is_clear = x[-1] * scale >= _MIN_DECAY and min(exponent, *halves) >= _REJECTED_EXPONENT
    verdict: Verdict = "rejected" if is_clear else "undecided"
    return [RatioGrowth(f"1/{name}", exponent, float(x[start]), float(x[-1]), verdict)]


def _require_confirmation(growth: RatioGrowth, is_confirmed: bool) -> RatioGrowth:
    is_valid = is_confirmed or growth.verdict != "rejected"
    return growth if is_valid else growth._replace(verdict="undecided")


def _build_envelope(ratios: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    """Return the maximum ratio for each positive `value`, which is the sorted column `x`."""
    columns = pl.max("ratio", "ratio_low", "ratio_high").clip(1e-12), pl.min("formula")
    return ratios.filter(value > 0).group_by(value.alias("x")).agg(*columns).sort("x")


def _measure_growth(variable: str, curve: pl.DataFrame, peaks: Floats, step: int) -> RatioGrowth:
    """Measure growth at the upper end of `curve`. Rejection requires `peaks` to grow too."""
    x, ratio, low, high, formula = curve.to_numpy().T
    start = max(min(int(np.sum(0.99 * _MIN_SPAN * x <= x[-1])) - 1, len(x) - 3), 0)
    exponent, peak_exponent = (_fit_exponent(x[start:], y[start:]) for y in (ratio, peaks))
    growth = RatioGrowth(variable, exponent, float(x[start]), float(x[-1]), "undecided")
    if not _has_enough_values(x):
        is_level = variable != "T" and max(exponent, peak_exponent) < _SUPPORTED_EXPONENT
        return growth._replace(verdict="supported") if is_level else growth
    # Sampling error and the regret's bracket can change the exponent by this much.
    margin = np.log(high / low)[[start, -1]].mean() / math.log(x[-1] / x[start])
    # Increments cancel an additive constant in the regret or in the formula.
    floor = _MIN_INCREMENT * np.log(x[step:] / x[:-step])
    regret_steps, formula_steps = (
        np.maximum(y[step:] - y[:-step], floor * y[step:]) for y in (ratio * formula, formula)
    )
    window = slice(max(start + 1 - step, 0), None)
    centres = np.sqrt(x[step:] * x[:-step])
    increment_exponent = _fit_exponent(centres[window], (regret_steps / formula_steps)[window])
    growth = growth._replace(increment_exponent=increment_exponent)
    exponents = exponent, increment_exponent, peak_exponent
    if max(exponents) + margin < _SUPPORTED_EXPONENT:
        return growth._replace(verdict="supported")
    # A single jump, as when the search finds a better strategy, raises only one half.
    middle = (start + len(x) - 1) // 2
    early = _fit_exponent(x[start : middle + 1], peaks[start : middle + 1])
    late = _fit_exponent(x[middle:], peaks[middle:])
    # At small values, a formula in M and a regret in M + 1 have very different increments.
    is_shifted = variable in (SWEEP_VARIABLES["M"][0], SWEEP_VARIABLES["D"][0])
    is_shift_negligible = not is_shifted or x[start] >= 4 or np.allclose(formula, formula[0])
    is_clear = variable == "T" or (
        is_shift_negligible
        and peaks[-1] >= _MIN_SWEEP_GROWTH * peaks[0]
        and increment_exponent >= exponent / 2
    )
    if is_clear and min(*exponents, early, late) - margin >= _REJECTED_EXPONENT:
        return growth._replace(verdict="rejected")
    return growth


def _has_enough_values(x: Floats) -> bool:
    return len(x) >= 3 and x[-1] >= 0.99 * _MIN_SPAN * x[0]


def _fit_exponent(x: Floats, y: Floats) -> float:
    return float(np.polyfit(np.log(x), np.log(y.clip(1e-12)), 1)[0]) if len(x) > 1 else 0.0


def find_untested_variables(
    ratios: pl.DataFrame, magnitudes: pl.DataFrame, formula: str
) -> dict[str, str]:
    """Return a note by label for each variable with too few distinct values to test."""
    longest, notes = ratios.filter(pl.col("horizon") == pl.max("horizon")), {}
    used = [FORMULA_VARIABLES.get(name, name) for name in find_variables(formula)]
    for name, (label, value) in list_sweep_variables(formula).items():
        x = _build_envelope(longest, value)["x"].to_numpy()
        if not _has_enough_values(x) and (FORMULA_VARIABLES.get(name, name) in used or x[-1] > 1):
            notes[label] = (
                f"Growth with {name} is untested. Sweep it over at least 3 values, so that "
                f"{label} spans a factor of {_MIN_SPAN}."
            )
    for name in list_statistics(formula):
        if not _has_enough_values(
            np.sort(abs(magnitudes.filter(variable=name)["value"].to_numpy()))
        ):
            notes[name] = (
                f"Growth with {name} is untested: in the games with positive regret, it did not "
                f"take 3 magnitudes that span a factor of {_MIN_SPAN}."
            )
    return notes


def format_trend(growth: RatioGrowth) -> list[str]:
    """Return a message if the formula is not tight, or if `growth` is only logarithmic."""
    if growth.exponent <= -_REJECTED_EXPONENT and growth.verdict == "supported":
        return [f"The formula looks loose: the ratio falls like {growth}."]
    power = growth.exponent * math.log(growth.min_value * growth.max_value) / 2
    is_growing = min(growth.exponent, growth.increment_exponent or 0) >= _SUPPORTED_EXPONENT
    if growth.variable == "T" and is_growing and power <= _MAX_LOG_POWER:
        return [f"The growth looks logarithmic: a factor log(T)**{power:.1f} would explain it."]
    return []
