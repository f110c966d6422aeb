"""The model of one `expect:` entry. Every scenario loads this module, so avoid slow imports."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from simlab.core.errors import InputError, KeyPath, suggest_name, validate_name
from simlab.plugins.parameters import StrictModel, key, reject_value
from simlab.scenario.formulas import Formula, validate_formula
lazy from simlab.scenario.assignments import as_yaml

type Axes = list[dict[str, list[Any]]]
"""The axes of a sweep. The keys of one axis are grouped: their value lists are zipped."""

RATE_KINDS = ("exponent", "log_exponent", "log_slope")
_CLAIM_KINDS = (*RATE_KINDS, "below", "matches", "near", "at_least", "at_most")
_KINDS_BY_OPTION = {
    "factor": ("below",),
    "margin": ("below",),
    "tolerance": ("near", "matches"),
}


def _validate_range(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = ends
    if ends == (None, None) or (low is not None and high is not None and low >= high):
        hint = "Write [low, high] with low < high. One end may be null."
        reject_value(f"{list(ends)} is not a valid range. {hint}", ends)
    return ends


_Range = Annotated[tuple[float | None, float | None], pydantic.AfterValidator(_validate_range)]


def _validate_against(value: Any) -> Any:
    if not isinstance(value, Mapping | str):
        reject_value(
            "`against` must be swept keys with their values, or a formula such as M.", value
        )
    try:
        return validate_formula(value) if isinstance(value, str) else dict(value)
    except InputError as error:
        reject_value(error.message, value)


def _is_same_value(value: object, swept: object) -> bool:
    """Return True if a claim's `value` equals `swept`. 1 equals 1.0, and neither equals true."""
    if isinstance(swept, str) and not isinstance(value, str | None):
        value = as_yaml(value)  # An axis of mappings, or of mixed types, is stored as text.
    return isinstance(value, bool) == isinstance(swept, bool) and value == swept


class Claim(StrictModel):
    """One claim about a learner's mean regret at the horizon, checked after the run."""

    learner: str = key(..., "The name of the learner that the claim is about.")
    exponent: _Range | None = key(None, "A range for the slope of log mean regret against log T.")
    log_exponent: _Range | None = key(
        None, "A range for the slope of log mean regret against log ln T, which is 2 for ln²T."
    )
    log_slope: _Range | None = key(None, "A range for the slope of mean regret against ln T.")
    below: str | None = key(None, "Regret is below `factor` times this learner's, plus `margin`.")
    factor: float = key(1, "For `below`: multiplies the other learner's regret.", gt=0)
    margin: float = key(0, "For `below`: is added to the other learner's regret.")
    matches: str | None = key(None, "Regret is within `tolerance` of this learner's.")
    near: float | None = key(None, "Regret is within `tolerance` of this value.")
    tolerance: float | None = key(None, "For `near` and `matches`, in units of regret.", ge=0)
    at_least: Formula | None = key(None, "Regret is at least this number or formula.")
    at_most: Formula | None = key(None, "Regret is at most this number or formula.")
    of: Literal["regret", "learner_loss", "mistakes", "restarts"] = key(
        "regret", "The column of summary.csv that the claim is about."
    )
    where: dict[str, Any] = key({}, "A value or list for each swept key. Default: all points.")
    against: Annotated[dict[str, Any] | str, pydantic.BeforeValidator(_validate_against)] = key(
        {},
        "For `below` and `matches`: take the other learner where these keys have these values. "
        "For a slope: a variable or formula, such as M, to fit against instead of T.",
    )
    holds: bool = key(True, "With false, the results must refute the claim.")
    says: str = key("", "What `held` means, in words, for the report.")

    @property
    def kind(self) -> str:
        """The key that defines the claim's type, such as `below` or `matches`."""
        return next(kind for kind in _CLAIM_KINDS if getattr(self, kind) is not None)

    @property
    def other_learner(self) -> str | None:
        """The name of the learner that `learner` is compared with."""
        return self.matches if self.below is None else self.below

    @property
    def other_point(self) -> dict[str, Any]:
        """The swept values at which `other_learner` is evaluated."""
        return self.against if isinstance(self.against, dict) else {}

    @property
    def fit_variable(self) -> str:
        """The variable or formula that a slope is fitted against."""
        return self.against if isinstance(self.against, str) else "T"

    @property
    def formulas(self) -> dict[str, str]:
        """The claim's formulas, by key."""
        values = {name: getattr(self, name) for name in ("at_least", "at_most", "against")}
        return {name: value for name, value in values.items() if isinstance(value, str)}

    @pydantic.model_validator(mode="after")
    def _validate_fields(self) -> Self:
        kinds = [kind for kind in _CLAIM_KINDS if getattr(self, kind) is not None]
        if not kinds:
            message = f"nothing is claimed. Add one of: {', '.join(_CLAIM_KINDS)}."
            reject_value(message, self.learner)
        if len(kinds) > 1 and kinds != ["at_least", "at_most"]:
            message = (
                f"'{kinds[0]}' and '{kinds[1]}' are two claims. Use one `expect` entry for each."
            )
            reject_value(message, getattr(self, kinds[1]), (kinds[1],))
        against = {"against": RATE_KINDS if isinstance(self.against, str) else ("below", "matches")}
        for name, allowed in (_KINDS_BY_OPTION | against).items():
            value = getattr(self, name)
            if self.kind not in allowed and value != Claim.model_fields[name].default:
                reject_value(f"'{name}' is valid only with {' or '.join(allowed)}.", value, (name,))
        if self.kind in _KINDS_BY_OPTION["tolerance"] and self.tolerance is None:
            reject_value(
                f"'{self.kind}' needs a tolerance. Set `tolerance`.", self.kind, (self.kind,)
            )
        low, high = self.at_least, self.at_most
        if isinstance(low, float) and isinstance(high, float) and low > high:
            message = f"{high:g} is less than at_least ({low:g}). Swap `at_least` and `at_most`."
            reject_value(message, self.at_most, ("at_most",))
        if self.other_learner == self.learner and not self.against:
            hint = "Name another learner, or another sweep point under 'against'."
            message = f"'{self.learner}' is compared with itself. {hint}"
            reject_value(message, self.other_learner, (self.kind,))
        return self

    def check_references(self, learners: list[str], axes: Axes) -> None:
        """Raise `InputError` if the claim cannot be evaluated with `learners` and `axes`."""
        for field in ("learner", "below", "matches"):
            if (name := getattr(self, field)) is not None:
                validate_name(name, learners, "learner", (field,))
        swept = {name: values for axis in axes for name, values in axis.items()}
        check_where(self.where, axes)
        for name, value in self.other_point.items():
            _check_swept_values(("against", name), [value], swept)
        for axis in axes:
            if axis.keys() & self.other_point.keys() and len(self.get_against_indices(axis)) != 1:
                problem = f"`against` must select exactly one step of the axis {', '.join(axis)}."
                raise InputError(problem, ("against",))
        if self.kind in RATE_KINDS and self.fit_variable != "T":
            if not any(len(self.get_where_indices(axis)) > 1 for axis in axes):
                problem = f"a rate needs several values of {self.fit_variable}."
                hint = f"Sweep a key that determines {self.fit_variable}."
                raise InputError(f"{problem} {hint}", ("against",))
        elif self.kind in RATE_KINDS:
            horizons = {
                axis["horizon"][step]
                for axis in axes
                if "horizon" in axis
                for step in self.get_where_indices(axis)
            }
            if len(horizons) < 2:
                raise InputError(
                    "a rate needs at least two horizons. Sweep `horizon`, as in "
                    "`sweep: {horizon: [1024, 4096, 16384]}`, or remove this claim.",
                    (self.kind,),
                )

    def get_where_indices(self, axis: dict[str, list[Any]]) -> list[int]:
        """Return the indices along `axis` that `where` selects."""
        return filter_axis_indices(axis, self.where)

    def get_against_indices(self, axis: dict[str, list[Any]]) -> list[int]:
        """Return the indices along `axis` that `against` selects."""
        where = {name: [value] for name, value in self.other_point.items()}
        return filter_axis_indices(axis, where)


def check_where(where: dict[str, Any], axes: Axes) -> None:
    """Raise `InputError` if `where` selects no sweep point of `axes`."""
    swept = {name: values for axis in axes for name, values in axis.items()}
    for name, requested in where.items():
        _check_swept_values(("where", name), _as_list(requested), swept)
    for axis in axes:
        if not filter_axis_indices(axis, where):
            problem = f"no sweep point has these values, as {' and '.join(axis)} are grouped."
            raise InputError(f"{problem} List only one of these keys in `where`.", ("where",))


def filter_axis_indices(axis: dict[str, list[Any]], where: dict[str, Any]) -> list[int]:
    """Return the indices along `axis` at which each key has a value that `where` lists."""
    indices = list(range(len(next(iter(axis.values())))))
    for name in axis.keys() & where.keys():
        values = _as_list(where[name])
        indices = [i for i in indices if any(_is_same_value(v, axis[name][i]) for v in values)]
    return indices


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_swept_values(path: KeyPath, values: list[Any], swept: dict[str, list[Any]]) -> None:
    name = str(path[1])
    if name not in swept:
        default_hint = f"Add '{name}' to `sweep`, or remove the key from `{path[0]}`."
        hint = suggest_name(name, swept) if swept else default_hint
        raise InputError(f"'{name}' is not swept. {hint}", path)
    if not values:
        raise InputError(
            "an empty list selects no sweep point. List at least one swept value.", path
        )
    for value in values:
        if not any(_is_same_value(value, other) for other in swept[name]):
            hint = f"Choose from: {', '.join(map(str, swept[name][:20]))}."
            raise InputError(f"{value} is not among the swept values. {hint}", path)
