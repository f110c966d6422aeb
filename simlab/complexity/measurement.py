"""Computation of all the complexity measures of a study's function class."""

import math

from simlab.analysis.formatting import format_count
from simlab.classes.functionals import Functionals
from simlab.complexity import bounds
from simlab.complexity.approachability import compute_approachability
from simlab.complexity.best_loss import is_within_label_range
from simlab.complexity.dimensions import ClassComplexity
from simlab.complexity.measures import ComplexityMeasures
from simlab.complexity.random_labels import (
    ExpectedRegret,
    SamplingBudget,
    compute_fair_probability,
    estimate_regret,
    make_best_loss_scorer,
)
from simlab.complexity.scales import build_scale_table
from simlab.complexity.streams import GameStream, build_first_stream
from simlab.complexity.study_values import StudyGameValues
from simlab.complexity.value import estimate_game_value
from simlab.core.errors import InputError
from simlab.scenario.setup import Setup
from simlab.scenario.study import Study
from simlab.spaces.labels import has_squared_loss


def compute_measures(setup: Setup, learner: str, budget: SamplingBudget) -> ComplexityMeasures:
    """Compute all the measures on the stream that `learner` receives in replicate 0."""
    if setup.build_game(started=False).function_class.get_prediction_set():
        raise InputError(
            "the measures describe functions with values in `label_range`, and the members of "
            f"{setup.scenario.function_class.name} are not limited to that range.",
            ("function_class",),
        )
    stream, description = build_first_stream(setup, learner)
    game, name = stream.game, setup.scenario.function_class.name
    complexity = ClassComplexity(game, stream.examples, setup.get_seed(0, "members").create_rng())
    scales = build_scale_table(game, complexity)
    notes, value = [], None
    rows = list(bounds.compute_entropy_bound(scales)) if has_squared_loss(game) else []
    if not game.real_labels:
        notes.append("The value, the dimensions and covers apply only to real labels.")
    else:
        try:
            value, is_rademacher = estimate_game_value(setup, stream, budget)
        except InputError as error:
            notes.append(f"The game's value is not known: {name} {error.message}")
        if value and bounds.is_absolute(game):
            for side in ("lower", "upper"):
                rows.append(bounds.make_sampled_bound(side, value, "the game's value"))
            if is_rademacher:
                rows += bounds.compute_shattering_bound(game, scales)
        elif lower := _estimate_lower_bound(setup, stream, budget):
            rows.append(bounds.make_sampled_bound("lower", lower, "labels by coins"))
            notes += _describe_truncation([lower], "the lower bound")
        if not game.loss.convex:
            notes.append("No upper bound is known, as the loss is not declared convex.")
        elif not math.isfinite(game.loss.lipschitz() + game.loss.range()):
            notes.append("No upper bound is known, as the loss has no finite slope or range.")
        else:
            rows += bounds.compute_cover_bounds(game, scales)
            if value and is_rademacher and not bounds.is_absolute(game):
                source, slope = "slope times value (3.3)", game.loss.lipschitz()
                rows.append(bounds.make_sampled_bound("upper", value, source, slope))
        if not is_within_label_range(game, complexity.points):
            notes.append(
                "Members can leave the label range. Regret and the game's value use the unclipped "
                "members, while the measures by scale use the members clipped to that range."
            )
    if isinstance(game.function_class, Functionals):
        notes.append("Entropy and its bound assume the Lipschitz constant of `examples: paths`.")
    approachability = compute_approachability(setup, stream, budget.max_seconds)
    notes += approachability.notes + _describe_truncation([value] if value else [], "the value")
    return ComplexityMeasures(
        title=f"{name} on {game.horizon:,} rounds ({len(complexity.points):,} distinct examples)",
        stream_description=description,
        loss_name=setup.scenario.loss.name,
        value_estimate=value,
        scales=scales,
        bounds=bounds.build_bounds_table(rows),
        approachability_result=approachability,
        notes=notes,
    )


def _estimate_lower_bound(
    setup: Setup, stream: GameStream, budget: SamplingBudget
) -> ExpectedRegret | None:
    if (probability := compute_fair_probability(stream.game)) is None:
        return None
    scorer = make_best_loss_scorer(stream.game, stream.examples, [setup.horizon])
    seed = setup.get_seed(0, "coins")
    return estimate_regret(lambda _: scorer, 1, setup.horizon, budget, seed, probability)


def _describe_truncation(estimates: list[ExpectedRegret], quantity: str) -> list[str]:
    if not any(estimate.is_truncated for estimate in estimates):
        return []
    return [f"Sampling for {quantity} reached the time limit. `--samples` sets the draw count."]


def compute_figure_values(
    study: Study, budget: SamplingBudget, measures: ComplexityMeasures
) -> StudyGameValues | None:
    try:
        values = StudyGameValues(study, budget)
    except InputError as error:
        measures.notes.append(f"Figures of regret will not show the value: {error.message}")
        return None
    measures.values = values.to_table()
    measures.notes += _describe_truncation(list(values.estimates.values()), "the value for figures")
    if values.skipped_count:
        points = format_count(values.skipped_count, "sweep point")
        measures.notes.append(
            f"The time limit was reached, so figures omit the value at {points} with the longest "
            "games. With `--samples`, every sweep point is measured."
        )
    if not values.is_storable:
        measures.notes.append(
            "Figures of regret will not show the value: a later run cannot verify that a plugin's "
            "code and inputs are unchanged."
        )
    return values if values.is_storable else None
