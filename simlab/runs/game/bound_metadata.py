"""The values, other than regret, that the verdict on a game's bound depends on."""

import math
from typing import Any

import numpy as np

from simlab.analysis.estimates import RELATIVE_TOLERANCE
from simlab.arrays import Floats
from simlab.kernel.validation import compute_round_losses
from simlab.loading.spec import Spec
from simlab.plugins.draw_independence import has_independent_draws
from simlab.plugins.game import Game
from simlab.plugins.overrides import is_built_in
from simlab.runs.game.runner import Transcript

VISIBLE_DRAWS_NOTE = (
    "The bound in expectation has no verdict, because the labels can react to the learner's "
    "samples. Return simlab.Draw(value, mean) in every round, or use an adversary that commits "
    "its labels."
)
_BEST_LOSS_TOLERANCE = 1e-12  # relative to the magnitude of the terms that cancel in a best loss
_MAX_ERROR_ULPS = 4  # the tolerance per round, for a prediction or the best member's value


def compute_bound_metadata(transcript: Transcript, learner: Spec[Any]) -> dict[str, Any]:
    """Return the values for checking the bound, keyed by their column names in summary.csv."""
    game, bound = transcript.game, transcript.bound
    return {
        "dimension": game.dimension,
        "total_delay": transcript.total_delay,
        "rounding": compute_rounding_error(transcript),
        "vacuous": None if bound is None else is_vacuous(game, bound),
        "least_loss": compute_min_loss(transcript) if transcript.bound_in_expectation else None,
        "hidden_draws": _has_hidden_draws(transcript, learner),
        "visible_draws": has_visible_draws(transcript),
        "random_stream": transcript.has_random_stream,
        "loss_of_means": compute_loss_of_means(transcript),
        "endpoint_loss": compute_endpoint_loss(transcript),
        "loss_floor": game.horizon * game.loss.compute_min_value(),
        "bound_gap": None if bound is None else transcript.bound_gap,
    }


def has_visible_draws(transcript: Transcript) -> bool:
    """Return True if the labels in `transcript` could depend on a random learner's samples."""
    if transcript.has_committed_labels or not transcript.bound_in_expectation:
        return False
    if transcript.means is None:
        return True
    has_plain_predictions = transcript.draw_count < len(transcript.labels)
    return has_plain_predictions and not has_independent_draws(transcript.learner)


def compute_loss_of_means(transcript: Transcript) -> float | None:
    """Return a lower bound, by Jensen's inequality, on the expected loss in `transcript`.

    Return None unless the loss is convex or linear and the draws are independent.
    """
    loss, means = transcript.game.loss, _get_independent_means(transcript)
    if means is None or not (loss.convex or loss.is_inner_product):
        return None
    return float(np.sum(loss.value(means, transcript.labels)))


def compute_endpoint_loss(transcript: Transcript) -> float | None:
    """Return the expected loss of `label_range` endpoint draws with means `transcript.means`.

    Return None unless the draws are independent, every prediction is at an end, and the losses are
    within the loss's finite `range()`.
    """
    game, labels, means = transcript.game, transcript.labels, _get_independent_means(transcript)
    if means is None or not game.real_labels or (loss_range := game.loss.range()) == math.inf:
        return None
    if not np.isin(transcript.predictions, game.label_range).all():
        return None
    low, high = (game.loss.value(np.full_like(labels, end), labels) for end in game.label_range)
    losses = np.array([low, high, game.loss.value(labels, labels)]) - game.loss.compute_min_value()
    if not 0 <= losses.min() <= losses.max() <= loss_range:
        return None
    return float(np.sum(low + (high - low) * (means - game.label_range[0]) / game.label_width))


def _get_independent_means(transcript: Transcript) -> Floats | None:
    """Return `transcript.means` if there is a bound and the means are independent of the draws."""
    if transcript.bound is None or transcript.means is None:
        return None
    return transcript.means if has_independent_draws(transcript.learner) else None


def compute_rounding_error(transcript: Transcript) -> float:
    """Return the regret that rounding error can cause, beyond a tolerance relative to the totals.

    It arises with labels near 10⁷, and where positive and negative losses cancel.
    """
    game, loss = transcript.game, transcript.game.loss
    errors = []
    # The linear loss's errors are relative to its terms, and its predictions have their own units.
    if not loss.is_inner_product:
        spacing = math.ulp(max(map(abs, game.label_range)))
        errors.append(_MAX_ERROR_ULPS * spacing * game.horizon * loss.lipschitz())
    if loss.is_inner_product or loss.compute_min_value() < 0:
        losses = compute_round_losses(game, transcript.predictions, transcript.labels)
        errors.append(-2 * RELATIVE_TOLERANCE * float(losses.sum(where=losses < 0)))
        errors.append(_BEST_LOSS_TOLERANCE * game.horizon * loss.compute_middle_regret())
    return math.fsum(filter(math.isfinite, errors))


def is_vacuous(game: Game, bound: float) -> bool:
    """Return True if the regret of the middle prediction is at most `bound` on every stream."""
    return bound >= game.horizon * game.loss.compute_middle_regret()


def compute_middle_losses(game: Game, labels: Any) -> Floats:
    """Return the loss of the middle prediction against each of `labels`."""
    middle = np.full_like(labels, game.middle_prediction)
    return np.asarray(game.loss.value(middle, labels))


def compute_min_loss(transcript: Transcript) -> float | None:
    """Return a lower bound on the learner's total loss in `transcript`, over all random draws.

    Return None if the labels are not committed, since they may then depend on the draws.
    """
    if not transcript.has_committed_labels:
        return None
    return float(transcript.game.loss.compute_min_losses(transcript.labels).sum())


def _has_hidden_draws(transcript: Transcript, learner: Spec[Any]) -> bool:
    """Return True if `learner` is user-defined and randomized, but most rounds have no `Draw`.

    One use of the random generator counts as randomized.
    """
    if all(is_built_in(spec.plugin) for _, spec in learner.walk()):
        return False
    if transcript.means is not None:
        return bool(np.mean(transcript.means != transcript.predictions) < 0.5)
    return transcript.bound_in_expectation or "rng" in vars(transcript.learner)
