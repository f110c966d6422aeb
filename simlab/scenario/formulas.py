"""Evaluation of formulas over a game's statistics, such as `2*sqrt((M+1)*T)`, without `eval`."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from operator import itemgetter
from typing import Annotated, Any

import numpy as np
import pydantic

from simlab.core.errors import InputError
from simlab.plugins.parameters import reject_value

FORMULA_VARIABLES = {
    "T": "horizon",
    "K": "dimension",
    "M": "mistakes",
    "D": "total_delay",
    "L": "best_loss",
    "E": "forecast_error",
}
"""The column of summary.csv for each built-in variable.

Any other variable is a dotted parameter of the scenario, a plugin's statistic, or a column.
"""
LEARNER_COLUMNS = ("learner_loss", "restarts")
"""The other columns that a scenario's `bound` can use, since they are known when a game ends."""
MAX_FORMULA_LENGTH = 200

type _Evaluator = Callable[[Mapping[str, Any]], Any]
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
FORMULA_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: np.sqrt(x),  # NumPy would write into a second argument
    "log": lambda x: np.log(x),
    "ln": lambda x: np.log(x),
    "min": lambda x, y, *more: reduce(np.minimum, (x, y, *more)),
    "max": lambda x, y, *more: reduce(np.maximum, (x, y, *more)),
}
FORMULA_CONSTANTS = {"pi": np.float64(np.pi)}
_SYNTAX_HINT = (
    f"Use numbers, + - * / **, the functions {', '.join(FORMULA_FUNCTIONS)}, and variables such as "
    f"{', '.join(FORMULA_VARIABLES)}, as in 2*sqrt((M+1)*T)."
)
_NAME_PATTERN = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")


def evaluate_formula(formula: str | float, get_value: Callable[[str], Any]) -> Any:
    """Evaluate `formula`, with NaN for a result that is not finite.

    `get_value` returns a number or an array, and raises an error for an unknown name. It receives
    the column name of a variable in `FORMULA_VARIABLES`, and any other name as written.

    >>> float(evaluate_formula("2*sqrt((M+1)*T)", {"mistakes": 3, "horizon": 100}.get))
    40.0
    """
    if not isinstance(formula, str):
        return formula
    names = {
        name: np.asarray(get_value(FORMULA_VARIABLES.get(name, name)), np.float64)
        for name in find_variables(formula)
    }
    with np.errstate(all="ignore"):
        value = _compile_formula(formula)(names | FORMULA_CONSTANTS)
    return np.where(np.isfinite(value), value, np.nan)


def find_variables(formula: str | float | None) -> list[str]:
    """Return the variables of `formula` as written, in order of first use.

    >>> find_variables("sqrt(T * function_class.variation) + ln(V)")
    ['T', 'function_class.variation', 'V']
    """
    names = _find_names(formula) if isinstance(formula, str) else ()
    return [
        name for name in names if name not in FORMULA_FUNCTIONS and name not in FORMULA_CONSTANTS
    ]


def list_statistics(formula: str | float | None) -> list[str]:
    """Return the variables of `formula` that a stream determines: all but T, K, M, D, parameters.

    >>> list_statistics("sqrt(V * log(K)) + L * learners.it.rate")
    ['V', 'L']
    """
    configured = {name for letter in "TKMD" for name in (letter, FORMULA_VARIABLES[letter])}
    return [n for n in find_variables(formula) if "." not in n and n not in configured]


def substitute_variables(formula: str, values: Mapping[str, float]) -> str:
    """Return `formula` with a number for each variable in `values`.

    >>> substitute_variables("T**adversary.power", {"adversary.power": -0.5})
    'T**(-0.5)'
    """
    return _NAME_PATTERN.sub(lambda m: f"({values[m[0]]!r})" if m[0] in values else m[0], formula)


def uses_learner(formula: str | float | None) -> bool:
    """Return True if `formula` has a variable other than a built-in one or a parameter."""
    built_in = {*FORMULA_VARIABLES, *FORMULA_VARIABLES.values()}
    return any("." not in name and name not in built_in for name in find_variables(formula))


def validate_formula(formula: str) -> str:
    """Return `formula` without surrounding whitespace. Raise `InputError` for invalid syntax.

    The caller checks the names of the variables.
    """
    if (length := len(formula)) > MAX_FORMULA_LENGTH:
        problem = f"a formula has at most {MAX_FORMULA_LENGTH} characters, but got {length}."
        raise InputError(problem)
    try:
        evaluate_formula(formula, lambda column: 1)
    except KeyError as error:
        problem = f"{error} is a function, and needs an argument"
    except SyntaxError, TypeError, ValueError:
        problem = "a power is written **" if "^" in formula else "the syntax is invalid"
    else:
        return formula.strip()
    raise InputError(f"{formula!r} is not a formula: {problem}. {_SYNTAX_HINT}")


@lru_cache
def _find_names(formula: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_NAME_PATTERN.findall(formula)))


@lru_cache
def _compile_formula(formula: str) -> _Evaluator:
    """Return `formula` as a function of its variables. A search calls it in each trial."""
    if "#" in formula:
        raise SyntaxError("a formula has no comments")
    names = _find_names(formula)
    source = _NAME_PATTERN.sub(lambda match: f"_{names.index(match[0])}", formula.strip())
    aliases = {f"_{index}": name for index, name in enumerate(names)}
    return _compile_node(ast.parse(source, mode="eval").body, aliases)


def _compile_node(node: ast.expr, aliases: dict[str, str]) -> _Evaluator:
    """Compile `node`, whose names are `aliases` for names such as `learners.mix.of.0.rate`."""
    function: Callable[..., Any]
    match node:
        case ast.Constant(int() | float() as number):
            constant = np.float64(number)  # a float, so that 9**9**9 overflows immediately
            return lambda values: constant
        case ast.Name(alias):
            return itemgetter(aliases[alias])
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            function, children = _OPERATORS[type(operator)], [operand]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            function, children = _OPERATORS[type(operator)], [left, right]
        case ast.Call(ast.Name(alias), children, []) if aliases[alias] in FORMULA_FUNCTIONS:
            function = FORMULA_FUNCTIONS[aliases[alias]]
        case _:
            raise SyntaxError("a formula has only numbers, variables, operators and functions")
    operands = [_compile_node(child, aliases) for child in children]
    return lambda values: function(*[operand(values) for operand in operands])


def _validate_number_or_formula(value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except pydantic.ValidationError:
        if not isinstance(value, str):
            raise
    try:
        return validate_formula(value)
    except InputError as error:
        reject_value(error.message, value)


Formula = Annotated[
    float | str,
    pydantic.GetPydanticSchema(lambda _, handler: handler(float)),
    pydantic.WrapValidator(_validate_number_or_formula, json_schema_input_type=float | str),
]
"""The type of a key that takes a number or a formula."""
