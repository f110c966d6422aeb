"""The pydantic model of one scenario, without its sweep."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import pydantic

from simlab.classes.no_class import NoClass
from simlab.core import limits
from simlab.delays import Delay
from simlab.loading.spec import Spec
from simlab.noise import Noise
from simlab.plugins.adversary import Adversary
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.learner import Learner
from simlab.plugins.loss import Loss
from simlab.plugins.parameters import Interval, StrictModel, key, reject_value
from simlab.plugins.predictor import Predictor
from simlab.scenario.formulas import Formula


def _create_count_validators(minimum: int, maximum: int, unit: str) -> Any:
    def validate_count(value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> int:
        if isinstance(value, bool):
            reject_value(f"{str(value).lower()} is not a number of {unit}.", value)
        if isinstance(value, int | float) and value > maximum:
            reject_value(f"{value} exceeds the limit of {maximum:,} {unit}.", value)
        return int(validate(value))

    return pydantic.Field(ge=minimum, le=maximum), pydantic.WrapValidator(validate_count)


_Horizon = Annotated[int, *_create_count_validators(1, limits.MAX_HORIZON, "rounds")]
_DelayRounds = Annotated[int, *_create_count_validators(0, limits.MAX_HORIZON, "rounds")]
_ReplicateCount = Annotated[int, *_create_count_validators(1, limits.MAX_GAMES, "games")]
_CheckpointCount = Annotated[
    int, *_create_count_validators(1, limits.MAX_CHECKPOINTS, "checkpoints")
]


def _create_union_validator(number: Any, other: Any, other_types: Any) -> Any:
    """Create a validator that uses `other` for instances of `other_types`, and else `number`.

    An error then describes only one branch of the union.
    """
    adapters = pydantic.TypeAdapter(number), pydantic.TypeAdapter(other)

    def validate_union(value: Any, info: pydantic.ValidationInfo) -> Any:
        return adapters[isinstance(value, other_types)].validate_python(value, context=info.context)

    return pydantic.PlainValidator(validate_union, json_schema_input_type=number | other)


_COMPONENT_TYPES: Any = Mapping | str | type | Spec | Delay
_LIST_TYPES: Any = list | tuple | range | np.ndarray
_CheckpointList = Annotated[list[_Horizon], pydantic.Field(max_length=limits.MAX_CHECKPOINTS)]


class Timing(StrictModel):
    """The delays with which labels and forecasts reach the learner."""

    label_delay: Annotated[
        int | Spec[Delay], _create_union_validator(_DelayRounds, Spec[Delay], _COMPONENT_TYPES)
    ] = key(
        0,
        "The label of round t arrives just after the prediction for round t + label_delay. For a "
        "table with `time`, it can be a duration such as 24h.",
    )
    label_drop_rate: float = key(0, "The probability that a label never arrives.", ge=0, le=1)
    forecast_delay: _DelayRounds = key(0, "Rounds before a renewed forecast reaches the learner.")

    @pydantic.field_validator("label_delay", mode="before")
    @classmethod
    def _convert_duration(cls, value: Any) -> Any:
        is_duration = isinstance(value, str) and value[:1].isdigit() and ":" not in value
        return {"type": "fixed", "length": value} if is_duration else value

    @property
    def has_label_delays(self) -> bool:
        """True if these settings can delay or drop a label."""
        return bool(self.label_delay or self.label_drop_rate)


class Record(StrictModel):
    """The settings that select the data recorded for each game."""

    checkpoints: Annotated[
        int | list[int], _create_union_validator(_CheckpointCount, _CheckpointList, _LIST_TYPES)
    ] = key(
        32, "A count of log-spaced rounds, or a list, to record regret at. Includes the horizon."
    )
    rounds: bool = key(False, "Keep every round, in rounds.parquet.")
    score_from: _Horizon | None = key(
        None,
        "For a table: the first round that counts in its errors, and in a backtest's loss. "
        "Default: the first before which a label has arrived.",
    )
    only_arrived: bool = key(
        False, "For a table: score only labels that arrive before the game ends, as `tune` does."
    )


class Scenario(StrictModel):
    """The players, the horizon and the function class of a game."""

    name: str = key("scenario", "Default: the file's stem.", min_length=1)
    description: str = key("", "One line for lists and reports.")
    horizon: _Horizon | None = key(None, "The number of rounds. Default for replay: every row.")
    seed: int = key(0, "The root seed of all random generators.", ge=0)
    replicates: _ReplicateCount = key(1, "The number of independent streams for each learner.")
    loss: Spec[Loss] = key("absolute", "The loss function.")
    label_range: Interval | None = key(None, "Default: [0, 1], or the range of a replayed table.")
    function_class: Spec[FunctionClass] = key(
        "none", "The functions to compete with. With none, the run compares losses."
    )
    adversary: Spec[Adversary] = key(..., "Chooses the examples and the labels.")
    noise: Spec[Noise] | None = key(None, "Applied to the labels, which are then clipped.")
    predictor: Spec[Predictor] | None = key(None, "Forecasts the examples.")
    learners: dict[str, Spec[Learner]] = key(
        None,
        "Each learner under a name. Default for replay: auto, last_label and, in a backtest with "
        "`lags`, seasonal.",
        min_length=1,
    )
    bound: Formula | None = key(None, "A formula to check in place of each learner's own bound.")
    timing: Timing = key({}, "When labels and forecasts reach the learner.")
    record: Record = key({}, "What to keep of each game.")

    @property
    def is_loss_comparison(self) -> bool:
        """True if the scenario has no function class and no Predictor, as in a backtest."""
        return issubclass(self.function_class.plugin, NoClass) and self.predictor is None

    @pydantic.field_validator("noise", "predictor", mode="before")
    @classmethod
    def _parse_none(cls, value: Any) -> Any:
        return None if value in ("none", "None", {"type": "none"}) else value

    @pydantic.field_validator("function_class", mode="before")
    @classmethod
    def _normalize_function_class(cls, value: Any) -> Any:
        return "none" if value in (None, "None") else value

    @pydantic.field_validator("learners", mode="before")
    @classmethod
    def _fill_default_learners(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if value is not None:
            return value
        if "adversary" not in info.data:  # The adversary is invalid, so this value is never used.
            return {"constant": "constant"}
        if not (names := info.data["adversary"].plugin.default_learners):
            hint = "Add it, as in `learners: {mine: last_label}`."
            reject_value(f"`learners` is missing. {hint}", value)
        learners: dict[str, Any] = {name: name for name in names}
        function_class = info.data.get("function_class")
        has_no_class = function_class and issubclass(function_class.plugin, NoClass)
        has_lags = info.data["adversary"].keys.get("lags")
        if has_lags and has_no_class and not info.data.get("predictor"):
            learners["seasonal"] = {"type": "last_label", "lag": "longest"}
        return learners

    @pydantic.field_validator("timing", "record", mode="before")
    @classmethod
    def _fill_empty_block(cls, value: Any) -> Any:
        """Convert a null `value`, such as a fully commented-out block, to an empty mapping."""
        return {} if value is None else value
