"""Checks of function classes, whose best loss is the baseline of every regret."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from simlab.arrays import Examples, Floats, make_read_only
from simlab.classes.no_class import NoClass
from simlab.conformance.finding import NotApplicableError, make_check_error
from simlab.conformance.fixture import CheckFixture, add_game_context
from simlab.conformance.subject import LEARNER_NAME
from simlab.kernel.validation import as_real_view
from simlab.plugins.function_class import as_best, compute_best_by_round
from simlab.plugins.game import Game
from simlab.plugins.overrides import overrides_method
from simlab.runs.game.runner import Transcript, run_game
from simlab.scenario.setup import Setup
from simlab.solvers.best import Best

_MEMBER_COUNT = 40
_REALIZABLE_STREAM_COUNT = 2
_TOLERANCE = 1e-7


def check_members(fixture: CheckFixture) -> str:
    """Check that no member from `sample` has a lower loss than `best` allows."""
    _require_members(fixture)
    for setup, transcript in _play_games(fixture):
        game, members = transcript.game, _sample_member_values(setup, transcript)
        cases = [transcript.labels[:count] for count in _list_prefix_lengths(game)]
        cases += [project_labels(game, member) for member in members[:_REALIZABLE_STREAM_COUNT]]
        for labels in cases:
            count = len(labels)
            best = _compute_best_loss(game, transcript.examples[:count], labels)
            min_loss = min(game.loss.value(member[:count], labels).sum() for member in members)
            if min_loss < best.loss - best.gap - _compute_tolerance(game, count):
                message = (
                    f"On {count} rounds under the {setup.scenario.loss.name} loss, `best` returns "
                    f"{best.loss:.6g}, but a member from `sample` has loss {min_loss:.6g}. "
                    "Return the true minimum, or simlab.Best(loss, gap)."
                )
                raise make_check_error(game.function_class, "best", message)
    return f"None of {_MEMBER_COUNT} sampled members has a lower loss than `best`."


def check_attainability(fixture: CheckFixture) -> str:
    """Check `best` on two different labels at one example, which no function fits exactly."""
    is_applicable = False
    for setup, transcript in _play_games(fixture):
        game = transcript.game
        is_exempt = isinstance(game.function_class, NoClass) or game.function_class.depends_on_round
        if is_exempt or not (game.real_labels and game.loss.convex):
            continue
        is_applicable = True
        low, high = game.label_range
        grid = np.linspace(low, high, 2001)
        totals = game.loss.value(grid, low) + game.loss.value(grid, high)
        index, grid_min = int(totals.argmin()), totals.min()
        # By convexity, the true minimum is below `grid_min` by at most the rise to a neighbour.
        neighbour_max = totals[max(index - 1, 0) : index + 2].max()
        best = _compute_best_loss(game, transcript.examples[[0, 0]], np.array([low, high]))
        if best.loss < 2 * grid_min - neighbour_max - _compute_tolerance(game, 2):
            message = (
                f"For the labels {low} and {high} at one example, under the "
                f"{setup.scenario.loss.name} loss, `best` returns {best.loss:.6g}, but no function "
                f"has a loss below {grid_min:.6g}. Return the total loss of an actual member."
            )
            raise make_check_error(game.function_class, "best", message)
    if not is_applicable:
        raise NotApplicableError("Requires functions of the example, real labels and convex loss.")
    return "The result of `best` is attainable on repeated examples."


def check_prefixes(fixture: CheckFixture) -> str:
    """Check that `best` agrees with `best_at`, and is non-decreasing under a convex loss."""
    for _, transcript in _play_games(fixture):
        game, examples, labels = transcript.game, transcript.examples, transcript.labels
        counts, tolerance = _list_prefix_lengths(game), _compute_tolerance(game, game.horizon)
        separate = [_compute_best_loss(game, examples[:count], labels[:count]) for count in counts]
        joint = compute_best_by_round(game, examples, labels, counts)
        for count, a, b in zip(counts, separate, joint, strict=True):
            if max(a.loss - a.gap, b.loss - b.gap) > min(a.loss, b.loss) + tolerance:
                message = f"On {count} rounds, `best` is {a.loss:.6g} but `best_at` {b.loss:.6g}."
                raise make_check_error(game.function_class, "best_at", message)
        for count, (earlier, later) in zip(counts[1:], pairwise(separate), strict=True):
            if game.loss.convex and later.loss < earlier.loss - earlier.gap - tolerance:
                message = (
                    f"The best loss decreases from {earlier.loss:.6g} to {later.loss:.6g} by round "
                    f"{count}. Return the total over the rounds, not the mean."
                )
                raise make_check_error(game.function_class, "best", message)
    if not game.loss.convex:
        return "`best_at` agrees with `best`."
    return "The best loss is non-decreasing in the round count, and `best_at` agrees with `best`."


def check_declarations(fixture: CheckFixture) -> str:
    """Check `greatest_variation` and `greatest_change`, on which learners' bounds depend."""
    _require_members(fixture)
    is_applicable = False
    for setup, transcript in _play_games(fixture):
        game, function_class = transcript.game, transcript.game.function_class
        if game.exact or not game.real_labels:
            continue
        examples = transcript.examples.reshape(game.horizon, -1)
        order = np.argsort(examples[:, 0])
        offsets = np.diff(examples[order], axis=0)
        values = np.array(_sample_member_values(setup, transcript))[:, order]
        changes = abs(np.diff(values.clip(*game.label_range), axis=1))
        variation = function_class.greatest_variation() if game.dimension == 1 else None
        claims = [("greatest_variation", variation, changes.sum(axis=1).max())]
        for distance, size in zip(np.linalg.norm(offsets, axis=1), changes.max(0), strict=True):
            claims.append(("greatest_change", function_class.greatest_change(distance), size))
        for method, declared, observed in claims:
            is_applicable |= declared is not None
            if declared is not None and observed > declared + _TOLERANCE * game.label_width:
                message = f"{method} gives {declared:.6g}, but a sampled member has {observed:.6g}."
                raise make_check_error(function_class, method, message)
    if not is_applicable:
        raise NotApplicableError("The class defines no `greatest_variation` or `greatest_change`.")
    return "The sampled members satisfy `greatest_variation` and `greatest_change`."


def _require_members(fixture: CheckFixture) -> None:
    if not overrides_method(fixture.subject.plugin, "sample"):
        raise NotApplicableError("The class defines no `sample(rng)`, so its members are unknown.")


def _play_games(fixture: CheckFixture) -> Iterator[tuple[Setup, Transcript]]:
    for game in fixture.games:
        with add_game_context(setup := fixture.build_setup(game)):
            transcript = run_game(setup, LEARNER_NAME)
        yield setup, transcript


def _sample_member_values(setup: Setup, transcript: Transcript) -> list[Floats]:
    function_class, examples = transcript.game.function_class, transcript.examples
    rng = setup.get_seed(0, "members").create_rng()
    members = [np.asarray(function_class.sample(rng)(examples)) for _ in range(_MEMBER_COUNT)]
    for values in members:
        if values.shape != transcript.labels.shape or not np.isfinite(values).all():
            message = f"A member must return a finite value for each example, but gave {values}."
            raise make_check_error(function_class, "sample", message)
    return members


def project_labels(game: Game, values: Floats) -> Examples:
    """Return the valid label that is nearest to each row of `values`."""
    labels = values.astype(np.complex128 if game.complex_labels else np.float64)
    coordinates = as_real_view(labels)
    label_set = game.label_set
    for row in coordinates.reshape(len(labels), -1):
        row[:] = label_set.project(row)
    return labels


def _list_prefix_lengths(game: Game) -> list[int]:
    return sorted({min(count, game.horizon) for count in (1, 3, 10, game.horizon)})


def _compute_tolerance(game: Game, count: int) -> float:
    return _TOLERANCE * count * float(np.nan_to_num(game.loss.range(), posinf=1))


def _compute_best_loss(game: Game, examples: Examples, labels: Floats) -> Best:
    result = game.function_class.best(make_read_only(examples), make_read_only(labels), game.loss)
    return as_best(game.function_class, result, len(labels))
