"""Search at one horizon for a stream that violates a learner's bound."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simlab.analysis.bounds import is_broken_by_middle
from simlab.analysis.estimates import RELATIVE_TOLERANCE
from simlab.analysis.expectation import (
    estimate_required_games,
    is_bound_violated,
    is_endpoint_bound_violated,
)
from simlab.arrays import Example, Examples, Floats
from simlab.core.errors import GameError, InputError, UndefinedRegretError
from simlab.kernel.engine import TraceEvent
from simlab.kernel.session import GameSession
from simlab.kernel.validation import compute_round_losses
from simlab.loading.spec import Spec
from simlab.plugins.adversary import Adversary
from simlab.plugins.learner import Learner
from simlab.plugins.searching import (
    Attack,
    FixedStream,
    ForecastErrors,
    PrivateGame,
    SearchingAdversary,
    fixed_stream,
)
from simlab.runs.game import runner
from simlab.runs.game.bound_metadata import (
    VISIBLE_DRAWS_NOTE,
    compute_middle_losses,
    compute_min_loss,
    compute_rounding_error,
    is_vacuous,
)
from simlab.runs.game.recorder import GameRecord, record_game
from simlab.scenario.setup import Setup, resolve_setup
from simlab.scenario.validation_errors import raise_first_error
from simlab.search.trials import AdversarySearch, get_error_pattern

_MAX_PILOT_GAMES = 8
MIN_REPLICATES, _MAX_REPLICATES = 32, 4096
_MIN_TEST_COUNT = 100  # The false positive rate is divided among at least this many tests.
_MAX_GAMES_WITHOUT_BOUND = 100  # After these, the learner is assumed to have no bound.
ZERO_TOLERANCE = 1e-12
_PRESERVED_PARAMETERS = {"adversary.dimension", "adversary.outputs"}  # by the search


class BoundComparison(NamedTuple):
    """The regret and the bound of one game or, for a bound in expectation, their means."""

    regret: float
    bound: float
    horizon: int

    @property
    def ratio(self) -> float:
        """The regret as a fraction of the bound: above 1 exactly if the bound is violated.

        A bound of 0 that holds has the ratio 0, so that it does not attract the search.
        """
        if abs(self.bound) < ZERO_TOLERANCE:
            return max(self.regret, 0) / ZERO_TOLERANCE
        return 1 + (self.regret - self.bound) / abs(self.bound)

    @property
    def percent_text(self) -> str:
        """`ratio` as a percentage, rounded down so that a satisfied bound shows at most 100%."""
        return f"{math.floor(100 * self.ratio + RELATIVE_TOLERANCE)}%"


class Counterexample(NamedTuple):
    """A stream on which the learner violates its regret bound, or raises an error."""

    examples: Examples
    labels: Floats
    regret: float | None
    bound: float | None
    replicates: int = 1
    """The required replicate count. For a bound in expectation, `regret` is the replicate mean."""
    failure: str | None = None
    errors: ForecastErrors | None = None
    """The Predictor's forecast errors, if selected by the search."""
    seed: int | None = None
    """The seed of the Predictor, the delays and the learner, if selected by the search."""
    is_from_means: bool = False
    """Whether `regret` is computed from the means of the learner's draws."""
    is_reproduced: bool = True
    """False if an infinite regret occurred in a trial, but in no replicate of the saved game."""

    @classmethod
    def from_attack(
        cls, attack: Any, examples: Examples, labels: Floats, *numbers: Any
    ) -> Counterexample:
        _, errors, seed = Attack.from_value(attack)
        return cls(examples, labels, *numbers)._replace(errors=errors, seed=seed)

    @property
    def attack(self) -> Attack:
        return Attack(fixed_stream(self.examples, self.labels), self.errors, self.seed)

    @property
    def is_infinite(self) -> bool:
        """Whether regret is infinite in the last replicate, which violates every finite bound."""
        return self.regret == math.inf

    def __str__(self) -> str:
        if self.failure:
            return self.failure
        if self.is_infinite:
            scope = f" in replicate {self.replicates - 1}" * (self.replicates > 1)
            if not self.is_reproduced:
                scope = f" after a draw so rare that {_MAX_REPLICATES:,} replays missed it"
            return f"Regret is infinite{scope}, so no finite bound holds."
        mean = f"Mean regret over {self.replicates} replicates"
        kind = "Regret" if self.replicates == 1 else mean
        kind = "By the means of the draws, regret" if self.is_from_means else kind
        digits = 6 if f"{self.regret:.6g}" != f"{self.bound:.6g}" else 12
        return f"{kind} is {self.regret:.{digits}g}, above its bound of {self.bound:.{digits}g}."


class _MidpointLearner(Learner):
    """A learner that predicts the label midpoint, to complete a stream after a learner error."""

    def predict(self, t: int, x: Example) -> Any:
        return self.game.middle_prediction


def make_search_setup(setup: Setup, horizon: int, trials: int, searcher: str) -> Setup:
    """Return `setup` with `searcher` as the adversary, unless `setup` already has a searcher.

    The noise is removed, because the search chooses the labels. Invalid input raises `InputError`.
    """
    shape = setup.metadata.label_shape
    if setup.metadata.complex_labels or shape == (1,) or len(shape) > 1:
        raise InputError("the search needs real labels, or vectors of 2 or more real coordinates.")
    original = setup.scenario.adversary
    is_replaced = not issubclass(original.plugin, SearchingAdversary)
    for name in setup.bound_parameters.keys() - _PRESERVED_PARAMETERS:
        if name.startswith("noise.") or (is_replaced and name.startswith("adversary.")):
            raise InputError(
                f"the formula uses {name}, but the search replaces the adversary and the noise. "
                "Use K for the dimension, or compute the value in the learner's `get_statistics`."
            )
    config = {"type": searcher, "bounds": np.array(setup.bounds).T.tolist()}
    config |= {"outputs": shape[0]} if shape else {}
    config = config if is_replaced else original.to_data()
    with raise_first_error(config := config | {"trials": trials}):
        adversary = Spec.parse(Adversary, config)
    update = {"adversary": adversary, "noise": None, "label_range": setup.label_range}
    if (predictor := setup.scenario.predictor) and get_error_pattern(setup) == "worst":
        update["predictor"] = predictor.sharing(pattern="random")  # The search chooses in both.
    result = resolve_setup(
        setup.scenario.model_copy(update=update | {"horizon": horizon, "bound": None})
    )
    result = replace(result, checkpoints=(horizon,), bound_parameters=setup.bound_parameters)
    return result.override_keys(bound=setup.scenario.bound)


class BoundSearch(AdversarySearch):
    """A search that scores trials by the regret-to-bound ratio, and stops at a counterexample.

    A deterministic bound must hold for every seed, so its trials use the seeds of replicate 0. A
    bound in expectation is tested only on streams that are fixed before the learner samples, and
    with replicates that the search did not use.
    """

    _error_patterns = ("worst", "random")

    def __init__(self, setup: Setup, learner: str, test_count: int = 1) -> None:
        super().__init__(setup, learner, 0, runner.RUNNERS)
        self._test_count = max(test_count, _MIN_TEST_COUNT)
        self.bounded_game_count = 0
        """The number of games that had a bound."""
        self.is_in_expectation = False
        self.counterexample: Counterexample | None = None
        """The first counterexample among the trials."""
        self.closest: BoundComparison | None = None
        self.closest_game: Counterexample | None = None
        """The stream of `closest`, which need not violate the bound."""
        self.no_bound_reason: str | None = None
        self.is_learner_random = False
        self.is_vacuous = True
        """Whether predicting the label midpoint satisfies every recorded bound on every stream."""
        self._bound_range = math.inf, -math.inf
        self.undecided_count = 0
        """The number of games whose bound was inside the bracket of their regret."""

    def find_counterexample(self) -> Counterexample | None:
        """Run the scenario's searching adversary, and return the first counterexample."""
        if self.is_finished:
            return self.counterexample
        try:
            chosen = self.run()
        except GameError:
            if not self.counterexample:
                raise
        if self.is_in_expectation and not self.is_finished:
            self._finish(self.evaluate_attack(self.freeze_attack(chosen)))
        return self.counterexample

    def _finish(self, counterexample: Counterexample | None) -> None:
        self.counterexample, self.is_finished = self.counterexample or counterexample, True

    def freeze_attack(self, attack: Any) -> Attack:
        """Return `attack` with its adversary replaced by the stream of the latest trial."""
        return Attack.from_value(attack)._replace(
            adversary=fixed_stream(*self.extract_stream(attack))
        )

    def open_session(self, attack: Any) -> GameSession | None:
        """Return a session that scores the ratio, if the bound has differed between games."""
        session, (low, high) = super().open_session(attack), self._bound_range
        if session and low < high:
            session.objective = _compute_session_ratio
        return session

    def make_trial_setup(self, setup: Setup) -> Setup:
        return super().make_trial_setup(setup) if self.is_in_expectation else setup

    def play(self, adversary: Any) -> PrivateGame:
        attack = Attack.from_value(adversary)
        try:
            transcript = self.play_trial(attack)
            if transcript.bound_in_expectation and not self.is_in_expectation:
                self.is_in_expectation = True
                return self.play(attack)
            fixed = attack._replace(adversary=fixed_stream(transcript.examples, transcript.labels))
            if (
                self.is_in_expectation
                and getattr(attack.adversary, "plugin", None) is not FixedStream
            ):
                transcript = self.play_trial(fixed)
            game = self.score_transcript(transcript)._replace(attack=attack)
        except GameError:
            examples, labels = self.extract_stream(attack)
            stream = Counterexample.from_attack(attack, examples, labels, None, None)
            # A learner is not required to support exact numbers.
            if examples.dtype != object and (result := self.find_failure(stream)):
                self._finish(result)
            raise
        if isinstance(attack.adversary, Spec):  # The search's adversaries are deterministic.
            self.can_choose_seed |= transcript.uses_seeded_rng and not self.is_in_expectation
        self._record_variables(transcript, game.regret, attack)
        if not self._record_bound(transcript, game.regret, game.best_loss_gap):
            if self.game_count > _MAX_GAMES_WITHOUT_BOUND and not self.bounded_game_count:
                self._finish(None)
            return game._replace(score=-np.inf)
        comparison = BoundComparison(game.score, transcript.bound, self.setup.horizon)
        if self.is_in_expectation and game.regret == math.inf and not self.counterexample:
            self._finish(self._reproduce_infinite_regret(fixed, transcript))
        if not (self.is_in_expectation or self.counterexample):
            self._update_closest(comparison, transcript, attack)
            if self._can_violate_bound(transcript, game.regret) and (
                result := self.evaluate_attack(fixed)
            ):
                self._finish(result)
        return game._replace(score=comparison.ratio)

    def _can_violate_bound(self, transcript: runner.Transcript, regret: float) -> bool:
        return compute_excess(transcript, regret) > 0

    def evaluate_attack(self, adversary: Any) -> Counterexample | None:
        """Play `adversary` as `simlab run` would, in enough replicates to decide the bound."""
        setup, count, games = self.build_setup(adversary), 1, list[Any]()
        endpoint_count = 0
        try:
            while len(games) < count:
                self.game_count += 1
                record, transcript = record_game(setup, self.learner, len(games))
                if record.statistics["visible_draws"]:
                    self.no_bound_reason = VISIBLE_DRAWS_NOTE
                    return None
                self._record_variables(transcript, record.regret, adversary)
                if not self._record_bound(transcript, record.regret, record.best_loss_gap[-1]):
                    return None
                self.is_in_expectation |= transcript.bound_in_expectation
                if record.regret == math.inf:
                    return self._record_infinite_regret(adversary, transcript, len(games) + 1)
                endpoint_count += record.statistics["endpoint_loss"] is not None
                if result := self._refute_by_means(
                    adversary, record, transcript, len(games) + 1, endpoint_count
                ):
                    return result
                if self.is_in_expectation and not games:
                    if (estimate := self._estimate_replicate_count(adversary)) is None:
                        return self._reproduce_infinite_regret(adversary, transcript)
                    count = estimate
                games.append(
                    (
                        record.regret,
                        transcript.bound,
                        *_compute_excess_range(transcript, record.regret),
                    )
                )
                if not len(games) % MIN_REPLICATES and self._is_conclusive(games):
                    break
        except UndefinedRegretError:
            return None
        except GameError as error:
            stream = self.extract_stream(adversary)
            return Counterexample.from_attack(
                adversary, *stream, None, None, len(games) + 1, str(error)
            )
        if not count:
            return None
        regret, bound, excess, margin = np.array(games).T
        comparison = BoundComparison(float(regret.mean()), float(bound.mean()), setup.horizon)
        self._update_closest(comparison, transcript, adversary)
        is_violated = (
            is_bound_violated(excess, margin, self._test_count)
            if self.is_in_expectation
            else excess[0] > 0
        )
        result = Counterexample.from_attack(
            adversary, transcript.examples, transcript.labels, *comparison[:2], len(games)
        )
        return result if is_violated else None

    def _reproduce_infinite_regret(
        self, attack: Any, transcript: runner.Transcript
    ) -> Counterexample:
        """Find a replicate with the infinite regret of a trial, whose seeds no run can use."""
        setup = self.build_setup(attack)
        for count in range(1, _MAX_REPLICATES + 1):
            self.game_count += 1
            if record_game(setup, self.learner, count - 1)[0].regret == math.inf:
                return self._record_infinite_regret(attack, transcript, count)
        return self._record_infinite_regret(attack, transcript, 1)._replace(is_reproduced=False)

    def _record_infinite_regret(
        self, attack: Any, transcript: runner.Transcript, replicates: int
    ) -> Counterexample:
        assert transcript.bound is not None
        comparison = BoundComparison(math.inf, transcript.bound, self.setup.horizon)
        self._update_closest(comparison, transcript, attack)
        stream = transcript.examples, transcript.labels
        return Counterexample.from_attack(attack, *stream, *comparison[:2], replicates)

    def _refute_by_means(
        self,
        adversary: Any,
        record: GameRecord,
        transcript: runner.Transcript,
        game_count: int,
        endpoint_count: int,
    ) -> Counterexample | None:
        """Return a counterexample if the means of independent draws violate the bound.

        `record` is the last of `game_count` games, of which `endpoint_count` had an endpoint loss.
        """
        if transcript.has_random_stream or transcript.bound is None:
            return None
        for column in ("loss_of_means", "endpoint_loss"):
            if (loss := record.statistics[column]) is None:
                continue
            regret = loss - record.best_loss[-1]
            is_violated = self._can_violate_bound(transcript, regret)
            if is_violated and column == "endpoint_loss":
                excess = np.full(game_count, compute_excess(transcript, regret))
                is_violated = endpoint_count == game_count and bool(
                    is_endpoint_bound_violated(
                        excess, transcript.game.loss.range(), self._test_count
                    )
                )
            if is_violated:
                comparison = BoundComparison(regret, transcript.bound, self.setup.horizon)
                self._update_closest(comparison, transcript, adversary)
                stream = transcript.examples, transcript.labels
                result = Counterexample.from_attack(adversary, *stream, *comparison[:2], game_count)
                return result._replace(is_from_means=True)
        return None

    def find_failure(self, stream: Counterexample) -> Counterexample | None:
        """Return `stream` with the error of the first replicate that raises, or None."""
        setup = self.build_setup(stream.attack)
        for replicate in range(MIN_REPLICATES):
            self.game_count += 1
            try:
                _, transcript = record_game(setup, self.learner, replicate)
            except UndefinedRegretError:
                return None
            except GameError as error:
                return stream._replace(replicates=replicate + 1, failure=str(error))
            if not transcript.uses_seeded_rng:
                break
        return None

    def extract_stream(self, adversary: Any) -> tuple[Examples, Floats]:
        """Return the examples and labels of the latest trial, completed if the learner fails."""
        setup, events = self.make_trial_setup(self.build_setup(adversary)), list[TraceEvent]()
        with suppress(GameError):
            transcript = runner.run_game(setup, self.learner, trace=events.append)
            return transcript.examples, transcript.labels
        fallback = {self.learner: Spec(_MidpointLearner, _MidpointLearner, {})}
        transcript = runner.run_game(
            setup.override_keys(learners=fallback, bound=None), self.learner
        )
        examples, labels = transcript.examples.copy(), transcript.labels.copy()
        for t, kind, value, _ in events:
            if kind in ("example", "label", "label dropped"):
                (examples if kind == "example" else labels)[t] = value
        return examples, labels

    def _estimate_replicate_count(self, adversary: Any) -> int | None:
        """Return the replicate limit for `adversary`, or 0 if pilot games satisfy the bound.

        Return None if a pilot game has infinite regret.
        """
        pilot: list[tuple[float, float, float]] = []
        for _ in range(_MAX_PILOT_GAMES):
            if len(pilot) > 1 and all(score < 0.8 * bound for score, bound, _ in pilot):
                break
            game = self.score_transcript(transcript := self.play_trial(adversary))
            if game.regret == math.inf:
                return None
            if transcript.bound is not None:
                pilot.append(
                    (
                        game.score,
                        transcript.bound,
                        _compute_excess_range(transcript, game.regret)[1],
                    )
                )
        if not pilot:
            return 0
        score, bound, margin = np.array(pilot).T
        if (score - bound).mean() <= 0:
            self._update_closest(
                BoundComparison(float(score.mean()), float(bound.mean()), self.setup.horizon),
                transcript,
                adversary,
            )
            return 0
        is_feasible = (
            estimate_required_games(score - bound, margin, self._test_count) <= _MAX_REPLICATES
        )
        return _MAX_REPLICATES if is_feasible else MIN_REPLICATES

    def _is_conclusive(self, games: list[Any]) -> bool:
        """Return True if `games` violate the bound, or more replicates cannot show a violation."""
        *_, excess, margin = np.array(games).T
        is_infeasible = (
            estimate_required_games(excess, margin, self._test_count) > 2 * _MAX_REPLICATES
        )
        return is_infeasible or bool(is_bound_violated(excess, margin, self._test_count))

    def _record_bound(self, transcript: runner.Transcript, regret: float, gap: float) -> bool:
        """Update the counters from `transcript`, and return True if the game has a bound."""
        if regret == -math.inf:
            self.no_bound_reason = "Regret is undefined, since the best loss is infinite."
            return False
        if transcript.bound is None:
            self.no_bound_reason = transcript.no_bound_reason
            return False
        self.bounded_game_count += 1
        low, high = self._bound_range
        self._bound_range = min(low, transcript.bound), max(high, transcript.bound)
        self.is_learner_random |= "rng" in vars(transcript.learner)
        self.undecided_count += regret <= transcript.bound < regret + gap + transcript.bound_gap
        self.is_vacuous = self.is_vacuous and _is_vacuous(transcript, regret)
        return True

    def _record_variables(self, transcript: runner.Transcript, regret: float, attack: Any) -> None:
        """Record the formula's variables in a game of `attack`. Only a rate needs them."""

    def _update_closest(
        self, comparison: BoundComparison, transcript: runner.Transcript, attack: Any
    ) -> None:
        if self.closest is None or comparison.ratio > self.closest.ratio:
            self.closest = comparison
            stream = transcript.examples, transcript.labels
            self.closest_game = Counterexample.from_attack(attack, *stream, *comparison[:2])


def _sum_losses(transcript: runner.Transcript) -> float:
    losses = compute_round_losses(transcript.game, transcript.predictions, transcript.labels)
    return float(losses.sum())


def _is_vacuous(transcript: runner.Transcript, regret: float) -> bool:
    """Return True if the middle prediction always meets the bound, as it does in `transcript`."""
    game, bound = transcript.game, transcript.bound
    if bound is None or not is_vacuous(game, bound):
        return False
    middle_loss = float(compute_middle_losses(game, transcript.labels).sum())
    return not is_broken_by_middle(middle_loss, _sum_losses(transcript) - regret, bound)


def _compute_session_ratio(session: GameSession, loss: float, best_loss: float) -> float:
    if (bound := session.compute_bound(best_loss, loss)) is None:
        return -math.inf
    return BoundComparison(loss - best_loss, bound, len(session.labels)).ratio


def compute_excess(transcript: runner.Transcript, regret: float) -> float:
    """Return `regret` minus the bound, less twice the rounding tolerance of a run."""
    assert transcript.bound is not None
    if not transcript.bound < regret < math.inf:
        return regret - transcript.bound
    loss = _sum_losses(transcript)
    tolerance = RELATIVE_TOLERANCE * (abs(loss) + abs(loss - regret))
    return regret - transcript.bound - 2 * (tolerance + compute_rounding_error(transcript))


def _compute_excess_range(transcript: runner.Transcript, regret: float) -> tuple[float, float]:
    """Return the excess of a finite `regret` over the bound, and |minimum excess| of any draws."""
    excess, game = compute_excess(transcript, regret), transcript.game
    if (min_loss := compute_min_loss(transcript)) is None:
        return excess, regret - excess + game.loss.range() * game.horizon
    return excess, _sum_losses(transcript) - min_loss - excess
