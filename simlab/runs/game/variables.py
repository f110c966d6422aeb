"""The statistics that a game's players report, and the variables of a scenario's `bound`."""

import inspect
import math
import reprlib
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from numbers import Real
from typing import Any

import numpy as np

from simlab.core.errors import UndefinedVariableError, suggest_name
from simlab.kernel.validation import InvalidValueError
from simlab.plugins.adversary import Adversary
from simlab.plugins.game_statistics import GameStatistics
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import overrides_method
from simlab.scenario.formulas import (
    FORMULA_CONSTANTS,
    FORMULA_FUNCTIONS,
    FORMULA_VARIABLES,
    LEARNER_COLUMNS,
    find_variables,
)
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup
lazy from simlab.results import SUMMARY_COLUMNS

_METHOD = "get_statistics"


class MissingStatisticError(Exception):
    """The error for a variable of `bound` that only another learner of the scenario can define."""


def read_statistics(player: Learner | Adversary, taken: Mapping[str, Any] = {}) -> dict[str, float]:
    """Return the validated result of `player.get_statistics()`, whose names are not in `taken`.

    A plugin's unrelated member of that name, which needs arguments or returns no mapping, gives no
    statistics.
    """
    if not _has_statistics_method(type(player)) or _METHOD in vars(player):
        return {}
    if not isinstance(result := player.get_statistics(), Mapping):
        return {}
    statistics = {}
    for name, value in result.items():
        number = (
            value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
        )
        if not (isinstance(name, str) and name.isidentifier()):
            problem = f"the name {name!r}, which is not an identifier such as path_length"
        elif owner := _get_reserved_names().get(name) or (
            name in taken and "the adversary's statistic"
        ):
            problem = f"the name {name!r}, which is already {owner}. Choose another name"
        elif not isinstance(number, Real) or math.isnan(number):
            problem = f"{reprlib.repr(value)} for {name!r}, which is not a real number"
        else:
            statistics[str(name)] = float(number)
            continue
        raise InvalidValueError(player, _METHOD, None, f"{_METHOD} returned {problem}.")
    return statistics


@lru_cache
def _has_statistics_method(plugin: type) -> bool:
    if not overrides_method(plugin, _METHOD):
        return False
    try:
        inspect.signature(inspect.getattr_static(plugin, _METHOD).__get__(object())).bind()
    except AttributeError, TypeError, ValueError:
        return False
    return True


@cache
def _get_reserved_names() -> dict[str, str]:
    return {
        **dict.fromkeys(Scenario.model_fields, "a key of scenarios"),
        **dict.fromkeys(["round", "scored_rounds"], "a column of regret.parquet"),
        **dict.fromkeys(SUMMARY_COLUMNS, "a column of summary.csv"),
        **dict.fromkeys(FORMULA_VARIABLES, "a built-in variable of formulas"),
        **dict.fromkeys(FORMULA_CONSTANTS, "a constant of formulas"),
        **dict.fromkeys(FORMULA_FUNCTIONS, "a function of formulas"),
    }


def resolve_variables(
    setup: Setup,
    name: str,
    played: GameStatistics,
    learner_values: Mapping[str, Callable[[], float]],
    statistics: Mapping[str, float],
) -> dict[str, float]:
    """Return the variables of the scenario's `bound` in the game of the learner `name`.

    The keys are those that `evaluate_formula` requests. `learner_values` computes each of
    `LEARNER_COLUMNS`. An unknown variable raises `UndefinedVariableError`, or
    `MissingStatisticError` if another learner can define it.
    """
    values = {}
    for variable in find_variables(setup.scenario.bound):
        column = FORMULA_VARIABLES.get(variable, variable)
        if column in FORMULA_VARIABLES.values():
            values[column] = getattr(played, column)
        elif column in LEARNER_COLUMNS:
            values[column] = learner_values[column]()
        elif column in statistics:
            values[column] = statistics[column]
        elif column in setup.bound_parameters:
            values[column] = setup.bound_parameters[column]
        else:
            others = (spec.plugin for key, spec in setup.scenario.learners.items() if key != name)
            if any(map(_has_statistics_method, others)):
                raise MissingStatisticError(f"The learner has no statistic '{variable}'.")
            subject = f"the learner {name!r} or the adversary"
            raise UndefinedVariableError(describe_unknown_statistic(variable, subject, statistics))
    return values


def describe_unknown_statistic(variable: str, subject: str, statistics: Mapping[str, Any]) -> str:
    """Return the error message for a `variable` of `bound` that is not among `statistics`."""
    names = [*FORMULA_VARIABLES, *LEARNER_COLUMNS, *statistics]
    hint = suggest_name(variable, names)
    if not hint.startswith("Choose"):
        hint += f" The variables are {', '.join(names)}."
    if not statistics:
        hint += f" To add a variable, return it in a dict from `{_METHOD}(self)`."
    return f"'{variable}' in the formula is not a variable, nor a statistic of {subject}. {hint}"
