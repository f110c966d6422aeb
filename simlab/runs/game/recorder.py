"""Computation of a played game's regret at each checkpoint."""

import hashlib
import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from simlab.arrays import Examples, Floats, make_read_only
from simlab.core.errors import GameError, UndefinedRegretError
from simlab.core.exact import compute_fingerprint
from simlab.kernel.failure import ErrorAttribution
from simlab.kernel.validation import compute_round_losses
from simlab.loading.attribution import locate_definition
from simlab.loading.inputs import compute_digest
from simlab.plugins.function_class import compute_best_by_round
from simlab.plugins.game import Game
from simlab.runs.game.bound_metadata import compute_bound_metadata
from simlab.runs.game.runner import Transcript, run_game
from simlab.runs.game.scoring import find_scored_rounds
from simlab.runs.game.statistics import compute_statistics
from simlab.scenario.setup import Setup
from simlab.search.trials import needs_search
from simlab.solvers.best import Best

_SPOT_CHECK_ROUNDS = 500


@dataclass(frozen=True)
class GameRecord:
    """A game's results, as JSON-serializable values. Lists have one entry per checkpoint."""

    rounds: list[int]
    learner_loss: list[float]
    best_loss: list[float]
    best_loss_gap: list[float]
    mistakes: list[int] | None
    restarts: int | None
    clipped: int
    bound: float | None
    bound_in_expectation: bool
    greatest_loss: float
    """The maximum total loss of any learner."""
    seconds: float
    statistics: dict[str, Any]

    @property
    def regret(self) -> float:
        """The regret at the horizon."""
        return self.learner_loss[-1] - self.best_loss[-1]


def record_game(setup: Setup, learner: str, replicate: int = 0) -> tuple[GameRecord, Transcript]:
    """Play the game of `learner` and compute the regret. Raise `GameError` on failure."""
    fields, transcript = record_play(setup, learner, replicate)
    with ErrorAttribution(setup.scenario.learners[learner]):
        stream = transcript.examples, transcript.labels
        best = _compute_finite_best_losses(transcript.game, *stream, setup)
    losses, gaps = map(list, zip(*best, strict=True))
    return GameRecord(**fields, best_loss=losses, best_loss_gap=gaps), transcript


def record_play(
    setup: Setup, learner: str, replicate: int, shared: dict[str, Any] | None = None
) -> tuple[dict[str, Any], Transcript]:
    """Play `learner`'s game. Return the record fields except best losses, and the transcript."""
    if shared is None and needs_search(setup):
        shared = {}  # The check of `play` reuses the search's result.
    transcript = run_game(setup, learner, replicate, shared=shared)
    _check_batch_play(setup, learner, replicate, transcript, shared)
    with ErrorAttribution(setup.scenario.learners[learner]):
        scored = find_scored_rounds(setup, replicate)
        loss = transcript.game.loss
        losses = compute_round_losses(transcript.game, transcript.predictions, transcript.labels)
        if (max_loss := loss.range() * setup.horizon) < math.inf:
            max_loss += loss.compute_min_value() * setup.horizon
        statistics = compute_statistics(transcript, setup, replicate, scored)
        statistics |= compute_bound_metadata(transcript, setup.scenario.learners[learner])
    if scored is not None and (setup.is_backtest or setup.scenario.record.only_arrived):
        losses = np.where(scored, losses, 0.0)
        statistics |= {"loss_of_means": None, "endpoint_loss": None}  # They sum over all rounds.
    if scored is not None and setup.is_backtest:
        statistics["scored_rounds"] = _sum_to_checkpoints(scored, list(setup.checkpoints))
    rounds, mistakes = list(setup.checkpoints), transcript.mistakes
    fields = {
        "rounds": rounds,
        "learner_loss": _sum_to_checkpoints(losses, rounds),
        "mistakes": None if mistakes is None else _sum_to_checkpoints(mistakes, rounds),
        "restarts": transcript.restarts,
        "clipped": transcript.clipped_count,
        "bound": transcript.bound,
        "bound_in_expectation": transcript.bound_in_expectation,
        "greatest_loss": float(max_loss),
        "seconds": transcript.seconds,
        "statistics": statistics,
    }
    return fields, transcript


def solve_best_losses(
    setup: Setup, learner: str, replicate: int, examples: Examples, labels: Floats
) -> list[Best]:
    """Return the best loss at each checkpoint for the given `examples` and `labels`."""
    with ErrorAttribution(setup.scenario.learners[learner]):
        game = setup.build_game(replicate, delayed=setup.has_label_delays)
        examples, labels = make_read_only(examples), make_read_only(labels)
        return _compute_finite_best_losses(game, examples, labels, setup)


def digest_stream(setup: Setup, replicate: int, transcript: Transcript) -> str:
    """Return a digest of all inputs to the best losses except the function class and the loss.

    The last 32 characters depend only on the examples and the labels.
    """
    game = transcript.game
    ranges = (setup.label_range, np.array(setup.bounds).tolist(), game.exact, game.label_shape)
    columns = (game.columns, game.columns_are_forecasts, game.sleeping)
    settings = (setup.scenario.seed, replicate, setup.checkpoints, ranges, columns)
    hasher = hashlib.sha256(compute_fingerprint(transcript.examples))
    hasher.update(transcript.labels.data)
    return compute_digest(settings) + hasher.hexdigest()[:32]


def _compute_finite_best_losses(
    game: Game, examples: Examples, labels: Floats, setup: Setup
) -> list[Best]:
    """Return the best loss at each checkpoint. Raise `GameError` if it is infinite."""
    results = compute_best_by_round(game, examples, labels, list(setup.checkpoints))
    for count, best in zip(setup.checkpoints, results, strict=True):
        if best.loss == math.inf:
            raise UndefinedRegretError(
                f"regret is undefined: by round {count}, every member of the class "
                f"{type(game.function_class).__name__} has an infinite loss. Choose a "
                "`function_class` with a member that is never certain and wrong."
            )
    return results


def _sum_to_checkpoints(values: Any, rounds: list[int]) -> list[Any]:
    # NumPy's sum is pairwise, whereas cumsum would accumulate rounding errors in a long game.
    spans = pairwise([0, *rounds])
    sums = (values[a:b].sum().item() if b > a + 1 else values.item(a) + 0 for a, b in spans)
    return list(accumulate(sums))


def _check_batch_play(
    setup: Setup,
    learner: str,
    replicate: int,
    transcript: Transcript,
    shared: dict[str, Any] | None,
) -> None:
    """Raise `GameError` if a user's `play` method disagrees with round-by-round play.

    `play` receives the labels of a whole batch, so it could read future labels.
    """
    plugins = [spec.plugin for _, spec in setup.scenario.learners[learner].walk()]
    custom = [cls for cls in plugins if cls.kind == "learner" and locate_definition(cls, "play")]
    if not custom:
        return
    count = min(setup.horizon, _SPOT_CHECK_ROUNDS)
    options: Any = {"use_batches": False, "rounds": count, "shared": shared}
    expected = run_game(setup, learner, replicate, **options).predictions
    differs = abs(expected - transcript.predictions[:count]) > 1e-9 * transcript.game.label_width
    if differs.any():
        t = int(differs.reshape(count, -1).any(axis=1).argmax())
        raise GameError(
            f"learner {custom[0].__name__} failed in round {t + 1} (t = {t}): play gave "
            f"{transcript.predictions[t]}, where single rounds give {expected[t]}. `play` must "
            "match `predict`, and draw only from self.rng.\n"
            f"  {locate_definition(custom[0], 'play')}"
        )
