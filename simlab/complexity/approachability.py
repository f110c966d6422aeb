"""The empirical approachability function (93) of Vovk (2006), computed by inversion."""

import math
from typing import NamedTuple

import polars as pl

from simlab.classes.approximation import get_size_parameter
from simlab.compiler import get_cpu_seconds
from simlab.complexity.best_loss import (
    SQUARED_LOSS,
    compute_best_losses,
    replace_class_and_loss,
    require_loss_argument_used,
)
from simlab.complexity.streams import GameStream
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.function_class import FunctionClass
from simlab.scenario.setup import Setup
from simlab.spaces.labels import get_max_norm

_NORM_EXPONENTS = [0, -2, 2, -1, 1, -4, 4, -3, 3, 5, 6]
"""The powers of 2 by which the class's norm is multiplied, in order of priority."""
_MIN_NORM_COUNT = 3
_SCHEMA = dict.fromkeys(["norm", "error_low", "error_high"], pl.Float64)


class ApproachabilityResult(NamedTuple):
    """The minimum mean squared error in balls of several norms.

    Attributes
    ----------
    table : DataFrame
        One row per norm, with lower and upper bounds on the error.
    norm_name : str
        The parameter that is varied as the norm, and its class.
    class_norm : float or None
        The norm of the scenario's class, or None if a standard class was substituted.
    notes : list of str
        Notes on substitution, timeouts and rejected classes.
    """

    table: pl.DataFrame
    norm_name: str
    class_norm: float | None
    notes: list[str]


def compute_approachability(
    setup: Setup, stream: GameStream, max_seconds: float
) -> ApproachabilityResult:
    """Compute approachability on `stream` for the class of `setup`, or a default normed class."""
    game, examples, labels = stream
    function_class, spec, notes = game.function_class, setup.scenario.function_class, []
    key = getattr(function_class, "size_key", None)
    parameter = get_size_parameter(function_class) or (key and (key, getattr(function_class, key)))
    class_norm = None
    if parameter and isinstance(parameter[1], int | float):
        key, class_norm = parameter
        size = class_norm or game.label_width
    else:
        name, key, size = "bounded_variation", "variation", game.label_width
        if game.dimension > 1 or not game.real_labels:
            name, key, size = "linear", "radius", game.label_width / (get_max_norm(game) or 1)
        notes.append(f"{spec.name} has no single norm, so approachability is that of {name}.")
        spec = Spec.parse(FunctionClass, {"type": name, key: size})
    assert key
    rows: list[tuple[float, float, float]] = []
    start_time = get_cpu_seconds()
    for exponent in _NORM_EXPONENTS:
        if len(rows) >= _MIN_NORM_COUNT and get_cpu_seconds() - start_time > max_seconds:
            notes.append(f"Approachability reached the time limit after {len(rows)} norms.")
            break
        norm = math.ldexp(size, exponent)
        ball = Spec(spec.plugin, spec.reference, spec.keys | {key: norm})
        try:
            squared = replace_class_and_loss(game, ball, SQUARED_LOSS, setup.get_seed(0, "class"))
            if class_norm is not None and not exponent:
                require_loss_argument_used(squared, game, examples)
        except InputError as error:
            if exponent:
                continue
            notes.append(f"Approachability is not known: under squared loss, {spec.name} {error}")
            break
        upper, lower = compute_best_losses(squared, examples, labels, [game.horizon])
        rows.append((norm, max(lower.item(), 0.0) / game.horizon, upper.item() / game.horizon))
    rows.sort()
    # Keep only one row after the error stops decreasing.
    while len(rows) > _MIN_NORM_COUNT and math.isclose(rows[-3][2], rows[-1][1], rel_tol=1e-9):
        rows.pop()
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    return ApproachabilityResult(table, f"{key} of {spec.name}", class_norm, notes)
