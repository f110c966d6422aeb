"""Construction and execution of one game, and the resulting transcript."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Booleans, Examples, Floats, Integers, make_read_only
from simlab.backtest.driver import (
    BacktestDriver,
    TableDriver,
    needs_series_driver,
    uses_unbounded_labels,
)
from simlab.compiler import get_cpu_seconds
from simlab.compiler.errors import NeedsPythonError, warn_of_fallback
from simlab.compiler.native import CompilationContext, describe_fallback
from simlab.core.errors import GameError, InputError, UndefinedVariableError
from simlab.core.exact import compute_fingerprint, compute_stand_ins
from simlab.core.seeds import RngUsageTracker
from simlab.forecasts.forecast import ExampleHistory, ForecastFeed, ForecastState
from simlab.forecasts.sequences import ArraySequence
from simlab.kernel.engine import Engine, TraceEvent
from simlab.kernel.failure import describe_failure
from simlab.kernel.forecasts import ForecastTracker
from simlab.kernel.session import GameSession
from simlab.kernel.stream import (
    ExampleMismatchError,
    Stream,
    UndeclaredExactError,
    allocate_examples,
)
from simlab.loading.spec import Spec
from simlab.plugins.draw_independence import uses_own_generator
from simlab.plugins.function_class import compute_best_by_round, compute_best_values
from simlab.plugins.game import UNBOUNDED_LABEL_RANGE, Game
from simlab.plugins.game_statistics import GameStatistics
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import is_built_in
from simlab.runs.game.bound_evaluator import BoundEvaluator
from simlab.runs.game.cross_check import get_cross_check
from simlab.runs.game.dry_run import DRY_RUN_HINT, describe_mismatch, needs_dry_run, play_dry_run
from simlab.runs.game.reference_game import ReferenceGame, play_reference_game
from simlab.runs.game.variables import read_statistics
from simlab.scenario.formulas import uses_learner
from simlab.scenario.label_delays import compute_total_delay, draw_label_delays
from simlab.scenario.setup import Setup
from simlab.search.trials import GameRunners, needs_search, run_search
from simlab.solvers.best import Best

UNCOMPILED_NOTE = "The game was played uncompiled, which is slower."
MISMATCH_NOTE = f"{UNCOMPILED_NOTE} Compiled code gave other numbers than Python."

type _Tracer = Callable[[TraceEvent], None] | None


@dataclass(frozen=True)
class Transcript:
    """The record of one game. Each array has a row for each round."""

    game: Game
    learner: Learner
    driver: BacktestDriver | None
    """The driver that ran the learner. None unless the game is a backtest."""
    examples: Examples
    predictions: NDArray[Any]
    means: NDArray[Any] | None
    """The predictions with each `Draw` replaced by its mean; None if there was no `Draw`."""
    draw_count: int
    labels: NDArray[Any]
    forecasts: Floats | None
    """The forecasts (NaN in the first round), or None without a Predictor or `record.rounds`."""
    mistakes: Booleans | None
    forecast_error: float
    total_delay: int
    statistics: dict[str, float]
    """The statistics of the adversary and the learner. They are empty in a partial game."""
    adversary_statistics: dict[str, float]
    bound_variables: dict[str, float]
    """The values of the variables in the scenario's `bound`, with built-in ones by column name."""
    has_committed_labels: bool
    clipped_count: int
    restarts: int | None
    bound: float | None
    bound_gap: float
    """How far below `bound` the true bound may lie, because the best loss is only bracketed."""
    no_bound_reason: str | None
    """The reason why `bound` is None, if any."""
    bound_in_expectation: bool
    uses_seeded_rng: bool
    """True if a component used a generator derived from the seed and the replicate."""
    has_random_stream: bool
    """True if a component other than the learner used a seeded generator."""
    drew_random: bool
    """True if `uses_seeded_rng` is True, or if a component may use an untracked generator."""
    seconds: float
    search_notes: tuple[str, ...] = ()


def run_game(
    setup: Setup,
    learner: str,
    replicate: int = 0,
    *,
    use_batches: bool = True,
    rounds: int | None = None,
    trace: _Tracer = None,
    shared: dict[str, Any] | None = None,
) -> Transcript:
    """Play the game of `learner`, or its first `rounds` rounds. Raise `GameError` on a failure.

    Complete games of one setup and replicate can use the same `shared` cache. A committed stream,
    its forecasts, a dry run, a search and a reference game are then computed once. If `use_batches`
    is False, forecasts are not precomputed, and the learner is called round by round.
    """
    options: Any = {"use_batches": use_batches, "rounds": rounds, "trace": trace}
    cache = {} if shared is None else shared
    if setup.get_reference_setup():
        if "reference" not in cache:
            cache["reference"] = play_reference_game(setup, replicate, run_game)
        reference: ReferenceGame = cache["reference"]
        transcript = run_game(reference.replay_setup, learner, replicate, **options, shared=shared)
        return replace(
            transcript,
            clipped_count=reference.clipped_count,
            uses_seeded_rng=reference.uses_seeded_rng or transcript.uses_seeded_rng,
            has_random_stream=reference.uses_seeded_rng or transcript.has_random_stream,
            drew_random=reference.drew_random or transcript.drew_random,
            search_notes=reference.search_notes + transcript.search_notes,
        )
    if needs_search(setup):
        if (key := f"search:{learner}") not in cache:
            cache[key] = run_search(setup, learner, replicate, RUNNERS)
        best_setup, notes = cache[key]
        transcript = run_game(best_setup, learner, replicate, **options)
        return replace(transcript, uses_seeded_rng=True, drew_random=True, search_notes=notes)
    play = partial(_play_with_fallback, setup, learner, replicate, **options, shared=shared)
    if trace:  # A traced game runs as Python, so it needs no cross-check.
        return play()
    round_count = rounds or setup.horizon
    transcript, is_python = get_cross_check().play_game(play, setup, learner, round_count)
    return replace(transcript, search_notes=(MISMATCH_NOTE,)) if is_python else transcript


def _play_with_fallback(
    setup: Setup,
    learner: str,
    replicate: int,
    use_batches: bool,
    rounds: int | None,
    trace: _Tracer,
    shared: dict[str, Any] | None,
) -> Transcript:
    runner = _GameRunner(setup, learner, replicate, {} if shared is None or rounds else shared)
    retry = partial(run_game, learner=learner, replicate=replicate, rounds=rounds)
    try:
        with runner.rng_monitor, CompilationContext(plugins=trace is None) as context:
            transcript = runner.play_rounds(use_batches, rounds or setup.horizon, trace)
        if shared is None and runner.engine:
            runner.engine.evict_forecasts()
        return replace(transcript, search_notes=(UNCOMPILED_NOTE,) * bool(context.fallback_classes))
    except UndeclaredExactError:
        try:
            setup = setup.enable_exact_examples(learner)
        except InputError as error:
            raise GameError(str(error)) from error
        return retry(setup, use_batches=use_batches, trace=trace)
    except UndefinedVariableError:
        raise
    except ExampleMismatchError as error:
        raise GameError(describe_mismatch(error, setup)) from error
    except (Exception, SystemExit) as error:
        can_fall_back = context.checked_classes or isinstance(error, NeedsPythonError)
        if context.can_compile_plugins and can_fall_back:
            # Python reports the user's source line, or succeeds if only the compiled code fails.
            with CompilationContext(plugins=False):
                transcript = retry(setup, use_batches=use_batches)
            warn_of_fallback(describe_fallback(error, context.checked_classes))
            return replace(transcript, search_notes=(UNCOMPILED_NOTE,))
        if runner.is_in_backtest or (runner.engine and runner.engine.is_in_batch):
            retry(setup, use_batches=False)  # raises an error that names the failing round
        message = describe_failure(error, runner.current_round, setup.scenario.learners[learner])
        raise GameError(message + DRY_RUN_HINT * runner.is_dry_run) from error


def open_session(
    setup: Setup, learner: str, replicate: int, use_memory: bool
) -> GameSession | None:
    """Build the players of `setup`, whose adversary must be a fixed stream of floats.

    Return None if the Predictor's forecasts are too many to precompute.
    """
    return _GameRunner(setup, learner, replicate, {}).open_session(use_memory)


RUNNERS = GameRunners(run_game, open_session)


class _GameRunner:
    def __init__(self, setup: Setup, learner: str, replicate: int, shared: dict[str, Any]) -> None:
        self._setup = setup
        self._cache = shared
        self._name = learner
        self._replicate = replicate
        self._stream: Stream | None = None
        self._active_forecasts: ForecastTracker | None = None
        self.engine: Engine | None = None
        self.rng_monitor = RngUsageTracker()
        self.is_dry_run = self.is_in_backtest = False

    @property
    def current_round(self) -> int | None:
        """The round in progress, or None before the first round."""
        source = self._active_forecasts or self._stream
        return source.current_round if source else None

    def play_rounds(self, use_batches: bool, round_count: int, trace: _Tracer) -> Transcript:
        start_time = get_cpu_seconds()
        setup, name, replicate = self._setup, self._name, self._replicate
        delays, timing = self._draw_timing()
        game = setup.build_game(replicate, **timing)

        has_dry_run = needs_dry_run(setup, name)
        if has_dry_run and "dry_run" not in self._cache:
            self._cache["dry_run"] = self._play_dry_run(setup.build_game(replicate, **timing))
        stream = self._open_stream(game)
        if has_dry_run:
            stream.expect_examples(self._cache["dry_run"])
        learner = self._build_component(setup.scenario.learners[name], game, f"learner:{name}")
        forecasts, use_batches = None, use_batches and trace is None
        if setup.scenario.predictor:
            is_read = learner.needs_forecast() or not stream.can_skip
            forecasts = self._open_forecasts(stream, round_count, is_read, use_batches)
        self._cache["has_used_rng"] = self._has_used_rng()
        if uses_unbounded_labels(setup, learner):
            stream.game = stream.game._replace(label_range=UNBOUNDED_LABEL_RANGE)
        driver: TableDriver | None = None
        backtest = None
        if setup.is_backtest:
            driver = backtest = BacktestDriver(setup.select_learner(name), replicate, learner)
        elif needs_series_driver(setup, name, learner):
            driver = TableDriver(setup.select_learner(name), replicate, learner)

        means, draw_count = None, 0
        if backtest and use_batches and stream.can_skip:
            predictions = self._play_backtest(backtest, stream, delays, round_count)
        else:
            use_batches = use_batches and not driver
            floats = self._get_stand_ins(stream, forecasts, learner) if use_batches else None
            self._stream = stream
            if floats is not None and stream.can_skip:
                self._stream = stream.clone(game._replace(exact=False, stand_ins=True), floats)
            self.engine = Engine(
                self._stream,
                forecasts,
                driver or learner,
                label_delays=delays,
                forecast_delay=setup.scenario.timing.forecast_delay,
                batch_learner=learner if use_batches else None,
                trace=trace,
                stand_ins=None if stream.can_skip else floats,
            )
            loop = self.engine.run(round_count)
            predictions, means = loop.predictions[:round_count], loop.get_means(round_count)
            draw_count = loop.count_draws()
        learner = driver.learner if driver else learner
        seconds = get_cpu_seconds() - start_time

        examples = make_read_only(stream.examples[:round_count])
        labels = make_read_only(stream.labels[:round_count])

        @lru_cache
        def solve_best() -> Best:
            return compute_best_by_round(game, examples, labels, [round_count])[0]

        played = GameStatistics(
            *_compute_totals(game, forecasts, delays),
            lambda: solve_best().loss,
            lambda: compute_best_values(game, examples, labels),
        )
        is_random = means is not None or learner.is_random()

        def compute_loss() -> float:  # A formula's mean would depend on the draws.
            return math.nan if is_random else float(np.sum(game.loss.value(predictions, labels)))

        statistics = read_statistics(stream.adversary) if round_count == game.horizon else {}
        evaluator = BoundEvaluator(setup, name, game, learner, labels, compute_loss, statistics)
        bound = evaluator.evaluate_bracket(played, solve_best)
        return Transcript(
            game=game,
            learner=learner,
            driver=backtest,
            examples=examples,
            predictions=make_read_only(predictions),
            means=means,
            draw_count=draw_count,
            labels=labels,
            forecasts=forecasts.forecast_values if forecasts else None,
            mistakes=forecasts.mistakes[:round_count] if forecasts else None,
            forecast_error=played.forecast_error,
            total_delay=played.total_delay,
            statistics=bound.statistics,
            adversary_statistics=statistics,
            bound_variables=bound.variables,
            has_committed_labels=stream.has_committed_labels,
            clipped_count=stream.clipped_count,
            restarts=int(count) if isinstance(count := learner.restarts, Integral) else None,
            bound=bound.value,
            bound_gap=bound.gap,
            no_bound_reason=bound.reason,
            bound_in_expectation=is_random,
            uses_seeded_rng=(uses_seeded_rng := self._has_used_rng()),
            has_random_stream=self._has_random_stream(),
            drew_random=uses_seeded_rng or self._can_use_untracked_rng(),
            seconds=seconds,
        )

    def open_session(self, use_memory: bool) -> GameSession | None:
        setup, name = self._setup, self._name
        delays, timing = self._draw_timing()
        stream = self._open_stream(game := setup.build_game(self._replicate, **timing))
        examples = np.array(stream.examples)
        stream.committed_examples = make_read_only(examples.view())
        learner = self._build_component(setup.scenario.learners[name], game, f"learner:{name}")
        forecasts = None
        if setup.scenario.predictor:
            forecasts = self._open_forecasts(stream, game.horizon, learner.needs_forecast(), True)
            if forecasts.committed_examples is None:
                return None
        delay = setup.scenario.timing.forecast_delay
        engine = Engine(stream, forecasts, learner, label_delays=delays, forecast_delay=delay)
        session = engine.open_session(examples, use_memory)
        totals = _compute_totals(game, forecasts, delays)
        reads_statistics = uses_learner(setup.scenario.bound)

        def compute_bound(
            best_loss: float,
            learner_loss: float = math.nan,
            solve_best_values: Callable[[], Floats | None] | None = None,
        ) -> float | None:
            learner, labels = session.learner, session.labels
            solve = solve_best_values or partial(compute_best_values, game, examples, labels)
            evaluator = BoundEvaluator(
                setup, name, game, learner, labels, lambda: learner_loss, {}, reads_statistics
            )
            return evaluator.evaluate_bound(GameStatistics(*totals, lambda: best_loss, solve)).value

        session.compute_bound = compute_bound
        return session

    def _draw_timing(self) -> tuple[Integers | None, Any]:
        """Return the label delays, and the delay-related fields of `Game`."""
        delays = draw_label_delays(self._setup, self._replicate)
        max_delay = 0 if delays is None else int(delays.max().clip(0, self._setup.horizon))
        return delays, {"delayed": delays is not None, "longest_delay": max_delay}

    def _play_backtest(
        self, driver: BacktestDriver, stream: Stream, delays: Integers | None, round_count: int
    ) -> Floats:
        """Pass a committed `stream` to `driver` in one call, without an `Engine`."""
        driver.enter(stream.game, ArraySequence(stream.examples))
        stream.reveal_example(0)
        self.is_in_backtest = True
        predictions = driver.play_table(stream, delays, round_count)
        self.is_in_backtest = False
        return predictions

    def _play_dry_run(self, game: Game) -> Examples:
        """Return the examples that a new adversary chooses against a constant prediction."""
        self.is_dry_run = True
        stream, predictor = self._open_stream(game), self._setup.scenario.predictor
        forecasts = None
        if predictor and not predictor.build(game).sees_examples:
            forecasts = self._create_forecasts(stream, stream.history, None)
        examples = play_dry_run(stream, forecasts)
        self.is_dry_run, self._stream = False, None
        return examples

    def _open_stream(self, game: Game) -> Stream:
        if "stream" in self._cache:
            stream = self._stream = self._cache["stream"].clone(game)
            return stream  # type: ignore[no-any-return]
        scenario = self._setup.scenario
        state = ForecastState(ExampleHistory(allocate_examples(game)))
        adversary_game = game._replace(feed=ForecastFeed(state, 0, game.horizon))
        adversary = self._build_component(scenario.adversary, adversary_game, "adversary")
        noise = self._build_component(scenario.noise, game, "noise") if scenario.noise else None
        stream = self._stream = Stream(adversary, noise, game, state)
        stream.open()
        if stream.can_skip:
            self._cache["stream"] = stream
        return stream

    def _open_forecasts(
        self, stream: Stream, round_count: int, is_read: bool, precompute: bool
    ) -> ForecastTracker:
        """Return the forecasts. With `precompute`, evaluate committed examples once, before play.

        If the result is too large to cache and `is_read` is True, the Predictor runs again in play.
        """
        if precompute and (examples := stream.committed_examples) is not None:
            tracker: ForecastTracker | None = self._cache.get("forecasts")
            if tracker is None or not _is_same_examples(tracker.committed_examples, examples):
                history = ExampleHistory(allocate_examples(stream.game))
                tracker = self._active_forecasts = self._create_forecasts(stream, history, examples)
                tracker.precompute_rounds(round_count)
                self._active_forecasts, self._cache["forecasts"] = None, tracker
            if tracker.is_complete or not is_read:
                return tracker
        return self._create_forecasts(stream, stream.history, None)

    def _create_forecasts(
        self, stream: Stream, history: ExampleHistory, committed: Examples | None
    ) -> ForecastTracker:
        scenario = self._setup.scenario
        assert scenario.predictor
        predictor = self._build_component(scenario.predictor, stream.game, "predictor")
        recorded = stream.get_recorded_forecasts() if predictor.sees_recorded_forecasts else None
        predictor.hand_over(stream.committed_examples, recorded)
        predictor.start()
        return ForecastTracker(predictor, history, committed, keep=scenario.record.rounds)

    def _get_stand_ins(
        self, stream: Stream, forecasts: ForecastTracker | None, learner: Learner
    ) -> Floats | None:
        """Return float stand-ins for committed exact examples, if `learner` supports stand-ins."""
        examples = stream.committed_examples
        if not (stream.game.exact and examples is not None and learner.takes_stand_ins):
            return None
        specs = (spec for _, spec in self._setup.scenario.learners[self._name].walk())
        if not all(getattr(spec.plugin, "takes_stand_ins", False) for spec in specs):
            return None
        if forecasts and forecasts.stand_in_table:
            return forecasts.stand_in_table.true_examples
        if forecasts and (learner.needs_forecast() or forecasts.committed_examples is None):
            return None
        entry = self._cache.get("stand_ins")
        if entry is None or entry[0] is not examples:
            entry = self._cache["stand_ins"] = examples, make_read_only(compute_stand_ins(examples))
        return entry[1]

    def _has_used_rng(self, *, skip_learner: bool = False) -> bool:
        has_used_rng = self.rng_monitor.has_used_rng(skip_learner=skip_learner)
        return self._cache.get("has_used_rng") or has_used_rng

    def _has_random_stream(self) -> bool:
        return self._has_used_rng(skip_learner=True) or any(
            not is_built_in(spec.plugin) and uses_own_generator((spec.plugin,))  # type: ignore[arg-type]
            for path, spec in self._setup.iter_components()
            if path[0] != "learners"
        )

    def _can_use_untracked_rng(self) -> bool:
        """Return True if a user's plugin or a third-party library may use its own generator."""
        return any(
            not is_built_in(spec.plugin) or hasattr(spec.plugin, "distributions")
            for path, spec in self._setup.iter_components()
            if path[0] != "learners" or path[1] == self._name
        )

    def _build_component(self, spec: Spec[Any], game: Game, role: str) -> Any:
        return spec.build(game, self._setup.get_seed(self._replicate, role))


def _compute_totals(
    game: Game, forecasts: ForecastTracker | None, delays: Integers | None
) -> tuple[int, int, int, int, float]:
    """Return T, K, M, D and E."""
    mistakes = int(forecasts.mistakes.sum()) if forecasts else 0
    forecast_error = float(forecasts.distances.sum()) if forecasts else 0.0
    return game.horizon, game.dimension, mistakes, compute_total_delay(delays), forecast_error


def _is_same_examples(cached: Examples | None, examples: Examples) -> bool:
    """Return True if `cached` equals `examples` by value, as arrays can differ between games."""
    if cached is None or cached is examples:
        return cached is examples
    return compute_fingerprint(cached) == compute_fingerprint(examples)
