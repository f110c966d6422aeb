"""The `worst_case` adversary: known hard streams, evolved strategies and annealing."""

import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Examples
from simlab.toolkit import (
    DEFAULT_TRIALS,
    MAX_DIMENSION,
    Attack,
    Bounds,
    ForecastErrors,
    GameSession,
    PrivateGame,
    PrivateGameRunner,
    StreamGrid,
    StreamMetadata,
    fixed_stream,
)

from .annealing import Annealer, BatchSize
from .error_strategies import INITIAL_ERROR_STRATEGIES, ErrorStrategy
from .moves import (
    ERROR_MOVES,
    LABEL_MOVES,
    can_hint,
    list_example_moves,
    list_gradient_moves,
    separate_examples,
)
from .plans import compute_flip_cutoff, make_bisection_spec
from .strategies import StreamStrategy, list_directed_strategies
from .vector_plans import uses_directions

_STRATEGY_FRACTION = 0.07  # of the trials
_MIN_STRATEGY_TRIALS = 200
_STRATEGY_FRACTION_WITH_ERRORS = 0.25
_ERROR_MUTATION_RATE = 0.35  # the fraction of mutations that change the Predictor's errors
_FINALIST_COUNT, _HINT_COUNT = 16, 4
_WARMUP_FRACTION = 0.25
_TOP_START_COUNT = 3
_STEPS_PER_BATCH = 8
_MIN_WHOLE_GAMES = 1000
_WHOLE_GAME_EXPONENT, _PREDICTOR_GAME_EXPONENT = 0.15, 0.3
_COMPILED_EXAMPLE_FRACTION = 0.1
_COMPILED_ROUNDS, _MAX_COMPILED_FACTOR = 4096, 10  # the default trials of a compiled session
_MAX_OBJECTIVE_FACTOR = 4  # if each trial calls the solver and the bound
_DELAY_STRATEGIES = ("swing", 4), ("swing", 2), ("coin", 1)  # with runs in multiples of the delay
_HINTED_STRATEGY_INDICES = 0, 2, 5  # in `list_directed_strategies`
_START_POINT_COUNTS = (4, 6, 8)
_MAX_FLOAT_HALVINGS, _MAX_EXACT_HALVINGS = 40, 4096


@dataclass
class _Candidate:
    attack: Attack
    game: PrivateGame
    strategy: tuple[StreamStrategy, ErrorStrategy] | None = None
    play_count: int = 1

    @property
    def score(self) -> float:
        return self.game.score


class WorstCase(simlab.SearchingAdversary):
    """Searches for the stream that maximises this learner's regret, and then plays it.

    Each trial is a private game against a fresh copy of the learner. The search has three stages:

    1. Known hard streams: `nested`, `shattering`, bisection against the predictions and, under
       delays, runs of equal labels that are longer than the delay.
    2. Evolution of strategies, each of which is a pattern of examples and rules for the labels.
    3. Simulated annealing of the best streams, which changes labels, examples and their order.
       Beyond 1,000 trials, most are replays from a snapshot of the learner.

    If the learner, the Predictor, the noise or the delays are random, the search uses only
    strategies,
    and ranks them by their mean regret. With the Predictor `faulty` and `pattern: worst`, each
    stage
    also chooses the forecast's errors.

    Parameters
    ----------
    trials : int, optional
        The number of private games, replays included. By default 10,000, or up to 100,000 for
        short games of a compiled learner.
    examples : Spec[ExampleSource], optional
        A source of fixed examples, so that only the labels are searched. By default both are.
    bounds : list
        [low, high], or one such pair for each coordinate.
    dimension : int, optional
        The number of coordinates. By default one for each pair of `bounds`.
    outputs : int
        The number of coordinates of a label. Above 1, the search is over vector labels.
    exhaustive : bool
        Play the exact worst stream on the grid of `label_levels` and `example_points`. The game
        must be deterministic.
    label_levels : list, optional
        The labels of an exhaustive search. By default the two ends of the label range or, for
        vector labels, the two extreme labels along each axis.
    example_points : list, optional
        The examples of an exhaustive search. By default those of `examples`, or else the
        middle of `bounds`.

    Notes
    -----
    The reported game is played with random numbers that the search did not use, so its regret is a
    lower bound on the worst case. The cost is at most `trials` games and best losses.

    References
    ----------
    Kirkpatrick, Gelatt and Vecchi, "Optimization by simulated annealing", Science, 1983.

    Examples
    --------
    >>> simlab.play({
    ...     "horizon": 20,
    ...     "function_class": "thresholds",
    ...     "adversary": {"type": "worst_case", "trials": 50},
    ...     "learners": {"last": "last_label"},
    ... }).regret
    19.5
    """

    trials: int | None = simlab.key(None, ge=1, le=10**8)  # type: ignore[assignment]
    examples: simlab.Spec[simlab.ExampleSource] | None = None
    bounds: Bounds = (0, 1)
    dimension: int | None = simlab.key(None, ge=1)
    outputs: int = simlab.key(1, ge=1, le=MAX_DIMENSION)
    exhaustive: bool = False
    label_levels: list[float] | list[list[float]] | None = simlab.key(None, min_length=1)
    example_points: list[float] | list[list[float]] | None = simlab.key(None, min_length=1)

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        shape = (self.outputs,) if self.outputs > 1 else ()
        return super().describe(label_range)._replace(label_shape=shape)

    def search(self, games: PrivateGameRunner) -> Any:
        if self.exhaustive:
            return games.search_exhaustively(self.build_grid())
        trials = self.trials or DEFAULT_TRIALS
        self._games, self._trial_budget = games, trials
        self._best_by_family: dict[Hashable, _Candidate] = {}
        """The best candidate of each family, which keeps the top candidates diverse."""
        self._is_random = False
        # If the scenario gives no mean delay in rounds, assume a moderate one.
        self._mean_delay = self.game.stated_delays.mean or self.game.horizon**0.25
        self._fixed_examples: Examples | None = None
        if not games.can_choose_stream:
            self._fixed_examples = self._try_attack("evenly spaced", Attack()).examples
        else:
            self._flip_cutoff = compute_flip_cutoff(self.game)
            self._fixed_examples = self.part(self.examples).draw() if self.examples else None

        self._enumerate_attacks()
        self._try_hints()
        for _ in self._try_initial_strategies() if self._has_trials() else ():
            if not self._has_trials():
                break
        fraction = _STRATEGY_FRACTION_WITH_ERRORS if games.mistake_count else _STRATEGY_FRACTION
        budget, max_games = self._trial_budget, self._count_whole_games(trials)
        strategy_count = max(round(fraction * budget), min(budget // 2, _MIN_STRATEGY_TRIALS))
        self._evolve_strategies(min(strategy_count, max_games // 2))
        leaders = [item.strategy for item in self._rank_candidates() if item.strategy]
        games.hints = tuple((self.game.horizon, *pair) for pair in leaders[:_HINT_COUNT])
        for leader in self._rank_candidates()[: min(3, self._trial_budget)]:
            self._replay_candidate(leader)
        if self._is_random:
            self._evolve_strategies(round(0.8 * self._trial_budget))
            return self._select_best_mean()
        is_default = games.has_default_trials or not self.trials
        session = self._open_fast_session() if is_default or max_games < trials else None
        if session and session.uses_memory and is_default:
            max_factor = _MAX_OBJECTIVE_FACTOR if session.objective else _MAX_COMPILED_FACTOR
            factor = min(max(_COMPILED_ROUNDS // self.game.horizon, 1), max_factor)
            max_games = min(trials, self._count_whole_games(factor * trials))
            self._trial_budget, trials = self._trial_budget + (factor - 1) * trials, factor * trials
        if not session or max_games == trials:
            self._evolve_strategies(strategy_count - max_games // 2)
            return self._anneal_candidates(session_trials=0, example_fraction=0)
        # In a session, a move of examples costs a best loss, and a move of labels does not.
        fraction = _COMPILED_EXAMPLE_FRACTION if session.uses_memory else 0.5
        can_move = self._fixed_examples is None and not self.game.has_predictor
        return self._anneal_candidates(trials - max_games, example_fraction=fraction * can_move)

    def build_grid(self) -> StreamGrid:
        labels, points, _ = super().build_grid()
        if self.example_points:
            points = np.array(self.example_points, float).reshape(-1, *points.shape[1:])
        examples = self.part(self.examples).draw() if self.examples else None
        if self.label_levels:
            labels = np.array(self.label_levels, float).reshape(-1, *labels.shape[1:])
        return StreamGrid(labels, points, examples)

    def check_game(self) -> None:
        for label in map(np.ravel, self.label_levels or ()):
            if len(label) != self.outputs:
                message = f"{label.tolist()} must have {self.outputs} coordinates, as `outputs`."
                raise simlab.InputError(message, ("label_levels",))
            if not self.game.label_set.contains(label):
                message = f"{self.label_levels} must lie within {self.game.label_set}."
                raise simlab.InputError(message, ("label_levels",))
        points = self.example_points or ()
        if points and self.examples:
            raise simlab.InputError("`examples` and `example_points` are mutually exclusive.")
        low, high = self.game.bounds
        for point in map(np.ravel, points):
            if len(point) != self.game.dimension or (point != point.clip(low, high)).any():
                message = (
                    f"{point.tolist()} must have {self.game.dimension} coordinates in `bounds`."
                )
                raise simlab.InputError(message, ("example_points",))

    def _has_trials(self) -> bool:
        return self._trial_budget > 0 and not self._games.is_finished

    def _count_whole_games(self, trials: int) -> int:
        """Return the number of `trials` to run as full games instead of as session replays."""
        exponent = _PREDICTOR_GAME_EXPONENT if self.game.has_predictor else _WHOLE_GAME_EXPONENT
        return min(trials, round(_MIN_WHOLE_GAMES * (trials / _MIN_WHOLE_GAMES) ** exponent))

    def _open_fast_session(self) -> GameSession | None:
        """Return a session of the best stream, or None if full games are at least as fast."""
        if not (self._games.can_choose_stream and self._has_trials()):
            return None
        game = self._rank_candidates()[0].game
        stream = fixed_stream(game.examples.astype(float), game.labels)
        attack = game.attack._replace(adversary=stream)
        session: GameSession | None = self._games.open_session(attack)
        if session and (session.uses_memory or not session.is_compiled):
            with suppress(Exception), session.activate():
                session.replay_labels(0)
                return session
        return None

    def _play_trial(self, attack: Any) -> PrivateGame:
        self._trial_budget -= 1
        return self._games.play(attack)

    def _try_attack(
        self,
        family: Hashable,
        config: Any,
        strategy: tuple[StreamStrategy, ErrorStrategy] | None = None,
    ) -> PrivateGame:
        """Play and record the attack `config`. Forecast errors default to evenly spaced rounds."""
        attack, game = Attack.from_value(config), self.game
        if self._games.mistake_count and not attack.errors:
            rounds = ErrorStrategy().select_rounds(game.horizon, self._games.mistake_count)
            attack = attack._replace(errors=self._make_unspecified_errors(rounds))
        if self._games.can_choose_seed and attack.seed is None:
            attack = attack._replace(seed=int(self.rng.integers(2**31)))
        result = self._play_trial(attack)
        self._record_candidate(family, _Candidate(attack, result, strategy))
        return result

    def _make_unspecified_errors(self, rounds: Any) -> ForecastErrors:
        shape = (len(rounds), *np.shape(self.game.bounds[0]))
        return ForecastErrors(np.array(rounds, np.int64), np.full(shape, np.nan))

    def _record_candidate(self, family: Hashable, candidate: _Candidate) -> None:
        if (
            family not in self._best_by_family
            or candidate.score > self._best_by_family[family].score
        ):
            self._best_by_family[family] = candidate

    def _rank_candidates(self) -> list[_Candidate]:
        return sorted(self._best_by_family.values(), key=lambda candidate: -candidate.score)

    def _replay_candidate(self, candidate: _Candidate) -> None:
        """Replay `candidate`, and update the candidate's mean score."""
        before, again = candidate.score, self._play_trial(candidate.attack)
        self._is_random |= not np.isclose(before, again.score, rtol=1e-9, atol=0)
        mean = (candidate.play_count * before + again.score) / (candidate.play_count + 1)
        candidate.game, candidate.play_count = again._replace(score=mean), candidate.play_count + 1

    def _enumerate_attacks(self) -> None:
        horizon, mistakes, fixed = (
            self.game.horizon,
            self._games.mistake_count,
            self._fixed_examples,
        )
        ends = self.game.label_range if self._games.can_choose_stream else (None,)
        if self.game.label_shape and len(ends) > 1:
            return
        if fixed is None or (len(ends) > 1 and horizon >= self._trial_budget.bit_length()):
            return
        if min(mistakes, horizon - 1 - mistakes) >= self._trial_budget.bit_length():
            return
        stream_count, placement_count = len(ends) ** horizon, math.comb(horizon - 1, mistakes)
        if stream_count * placement_count > self._trial_budget:
            return
        for labels in product(ends, repeat=horizon):
            adversary = fixed_stream(fixed, np.array(labels)) if len(ends) > 1 else None
            for rounds in combinations(range(1, horizon), mistakes):
                errors = self._make_unspecified_errors(rounds) if mistakes else None
                self._try_attack("enumerated", Attack(adversary, errors))
        kinds = [f"{stream_count:,} sequences of labels at the range's ends"] * (len(ends) > 1)
        kinds += [f"{placement_count:,} sets of wrong rounds"] * (mistakes > 0)
        self._games.notes.append(f"worst_case enumerated all {' with all '.join(kinds)}.")

    def _try_hints(self) -> None:
        """Play the best strategies of other horizons, rescaled, for at most `_trial_budget` / 3."""
        horizon = self.game.horizon
        variants = dict.fromkeys(
            (variant, errors)
            for origin, strategy, errors in self._games.hints
            for variant in strategy.scale_to_horizon(horizon / origin, horizon)
        )
        for strategy, errors in list(variants)[: self._trial_budget // 3]:
            self._try_strategy(strategy, errors)

    def _try_initial_strategies(self) -> Iterator[PrivateGame | None]:
        """Play known worst-case streams, and yield after each stream for a budget check."""
        game, horizon, is_free = self.game, self.game.horizon, self._fixed_examples is None
        if not self._games.can_choose_stream:
            yield from (
                self._try_strategy(StreamStrategy(), errors) for errors in INITIAL_ERROR_STRATEGIES
            )
            return
        if uses_directions(game):
            for index, strategy in enumerate(list_directed_strategies(game)):
                yield (result := self._try_strategy(strategy))
                if is_free and can_hint(game) and index in _HINTED_STRATEGY_INDICES:
                    yield self._try_hinted_stream(result, 1.0)
                    yield self._try_hinted_stream(result, -1.0)
        if game.label_shape:
            return
        exactness = [False] if is_free and game.dimension == 1 else []
        if exactness and self._games.hints:  # In long games, exact bisection is slow and capped.
            yield self._try_strategy(StreamStrategy.make_nested(horizon, 0.0))
        elif exactness and horizon > _MAX_FLOAT_HALVINGS and self._games.accepts("nested"):
            exactness.insert(0, True)
        shattering = {"type": "shattering", "bounds": np.array(game.bounds).T.tolist()}

        yield self._try_strategy(StreamStrategy(point_count=horizon))
        for rule, runs in _DELAY_STRATEGIES if game.delayed else ():
            for switch in (0.8, 1.0):
                run_length = round(runs * (self._mean_delay + 1))
                yield self._try_strategy(
                    StreamStrategy(first_rule=rule, switch_fraction=switch, run_length=run_length)
                )
        if is_free and (mistakes := self._games.mistake_count):
            # Hide a bisection from the forecast, in its wrong rounds or across the epochs. Against
            # a learner that restarts, also repeat the same hard game in each epoch.
            hidden, changes = (
                ErrorStrategy(has_bisection=True),
                ErrorStrategy("changes", value_rule="previous"),
            )
            for switch in (0.7, 0.0):
                yield self._try_strategy(
                    StreamStrategy(horizon, target="steps", switch_fraction=switch), hidden
                )
                yield self._try_strategy(StreamStrategy.make_nested(mistakes + 1, switch), changes)
                yield self._try_strategy(
                    StreamStrategy(target="steps", switch_fraction=switch, cycle_count=mistakes + 1)
                )
        yield self._try_strategy(StreamStrategy(point_count=horizon, switch_fraction=0))
        yield self._try_strategy(
            StreamStrategy(point_count=horizon, switch_fraction=0, last_rule="follow")
        )
        for exact in exactness:
            yield self._try_bisection("nested", self._build_nested_stream(exact=exact), exact=exact)
        if is_free and self._games.accepts(shattering):
            result = self._try_attack("shattering", shattering)
            self._best_by_family["shattering"].attack = result.to_fixed_attack()
            yield result
            flipped = StreamStrategy().build_plan(game, result.examples, self._flip_cutoff)
            yield self._try_attack("shattered", flipped.to_adversary())
        if is_free:
            yield (result := self._try_strategy(StreamStrategy()))
            yield self._try_separated_stream(result, rising=True)
            yield self._try_separated_stream(result, rising=False)
        for exact, rising in product(exactness, (True, False)):
            adversary = make_bisection_spec(
                self._count_halvings(exact), self._flip_cutoff, exact=exact, rising=rising
            )
            if self._games.accepts(adversary):
                yield self._try_bisection("bisection", adversary, exact=exact)
        for errors in INITIAL_ERROR_STRATEGIES[1:] if self._games.mistake_count else ():
            yield self._try_strategy(StreamStrategy(point_count=horizon), errors)

    def _count_halvings(self, exact: bool) -> int:
        return min(self.game.horizon, _MAX_EXACT_HALVINGS if exact else _MAX_FLOAT_HALVINGS)

    def _build_nested_stream(self, *, exact: bool) -> Any:
        """Return the stream of `nested`, scaled to the game's bounds."""
        config = {"type": "nested", "blocks": self._count_halvings(exact)}
        nested = self.part(simlab.Spec.parse(simlab.Adversary, config))
        examples, (low, high) = nested.commit_examples(), self.game.bounds
        if not exact:
            examples = (low + (high - low) * examples.astype(float)).clip(low, high)
        elif (low, high) != (0, 1):
            examples = Fraction(low) + (Fraction(high) - Fraction(low)) * examples
        return fixed_stream(examples, nested.commit_labels(examples))

    def _try_bisection(self, family: str, adversary: Any, *, exact: bool) -> PrivateGame | None:
        try:
            return self._try_attack((family, exact), adversary)
        except simlab.GameError:
            if exact:  # Exact numbers lack arithmetic that a learner may rely on.
                return None
            raise

    def _try_strategy(
        self, strategy: StreamStrategy, errors: ErrorStrategy = INITIAL_ERROR_STRATEGIES[0]
    ) -> PrivateGame:
        game, mistakes, examples = self.game, self._games.mistake_count, self._fixed_examples
        family: Hashable
        if examples is None:
            has_bisection = errors.has_bisection and mistakes > 0
            rest = game._replace(horizon=game.horizon - mistakes) if has_bisection else game
            plan = strategy.build_plan(rest, strategy.build_examples(rest), self._flip_cutoff)
            plan = errors.insert_bisection(game, plan) if has_bisection else plan
            examples, adversary = plan.examples, strategy.build_adversary(game, plan)
            order = "nested" if strategy.spacing == "nested" else strategy.order
            family = (
                strategy.point_count.bit_length(),
                order,
                strategy.window_fraction < 1,
                has_bisection,
                strategy.cycle_count > 1,
                strategy.run_length > 1,
                strategy.direction,
                strategy.first_scale < strategy.growth,
            )
        elif self._games.can_choose_stream:
            plan = strategy.build_plan(game, examples, self._flip_cutoff)
            adversary = strategy.build_adversary(game, plan)
            family = (strategy.first_rule, strategy.last_rule, strategy.direction)
        else:
            adversary, family = None, (errors.timing, errors.value_rule)
        if self._fixed_examples is not None:
            errors = errors._replace(has_bisection=False)
        attack = Attack(
            adversary, errors.build_errors(game, examples, mistakes) if mistakes else None
        )
        return self._try_attack(family, attack, (strategy, errors))

    def _try_separated_stream(self, result: PrivateGame, *, rising: bool) -> PrivateGame:
        examples = separate_examples(self.game, result.examples, result.labels, rising=rising)
        return self._try_attack("separated", result._replace(examples=examples).to_fixed_attack())

    def _try_hinted_stream(self, result: PrivateGame, factor: float) -> PrivateGame:
        """Replay the labels of `result`, with `factor` times each label as its example."""
        examples = (factor * result.labels).clip(*self.game.bounds)
        attack = result._replace(examples=examples).to_fixed_attack()
        return self._try_attack(("hinted", factor), attack)

    def _evolve_strategies(self, trials: int) -> None:
        """Play `trials` strategies: random samples, then mostly mutations of top strategies."""
        rng, horizon, stop = self.rng, self.game.horizon, self._trial_budget - trials
        mistakes = self._games.mistake_count
        while self._trial_budget > stop and self._has_trials():
            leaders = self._rank_candidates()
            parents = [item.strategy for item in leaders if item.strategy]
            if self._is_random and leaders[0].play_count < 30 and rng.random() < 0.5:
                self._replay_candidate(leaders[0])
                continue
            if not parents or self._trial_budget - stop > 0.7 * trials or rng.random() < 0.1:
                strategy = StreamStrategy.draw_random(rng, horizon)
                if self.game.delayed and rng.random() < 0.5:
                    strategy = strategy.draw_run_length(rng, self._mean_delay)
                errors = ErrorStrategy.draw_random(rng) if mistakes else ErrorStrategy()
                if mistakes and rng.random() < 0.2:
                    strategy, errors = strategy._replace(cycle_count=mistakes + 1), ErrorStrategy()
            else:
                strategy, errors = parents[min(rng.geometric(0.25), len(parents)) - 1]
                if not self._games.can_choose_stream or (
                    mistakes and rng.random() < _ERROR_MUTATION_RATE
                ):
                    errors = errors.mutate_field(rng)
                else:
                    strategy = strategy.mutate_field(rng, horizon)
            if self.game.label_shape and (not parents or rng.random() < 0.5):
                strategy = strategy.draw_direction(rng)
            if self.game.loss.is_inner_product and rng.random() < 0.3:
                strategy = strategy.draw_scales(rng)
            result = self._try_strategy(strategy, errors)
            if self._fixed_examples is None and self._trial_budget > stop and rng.random() < 0.05:
                if can_hint(self.game):
                    self._try_hinted_stream(result, 1 - 10 ** rng.uniform(-4, 0.3))
                else:
                    self._try_separated_stream(result, rising=rng.random() < 0.5)

    def _select_best_mean(self) -> Any:
        """Return the attack with the best mean score, by successive halving."""
        finalists = self._rank_candidates()[:_FINALIST_COUNT]
        while len(finalists) > 1 and not self._games.is_finished:
            games = self._trial_budget // (len(finalists) - 1).bit_length() // len(finalists)
            for candidate in finalists * games:
                self._replay_candidate(candidate)
            finalists = sorted(finalists, key=lambda item: -item.score)[: (len(finalists) + 1) // 2]
        return finalists[0].attack

    def _anneal_candidates(self, session_trials: int, example_fraction: float) -> Any:
        """Warm up each chain, then assign each step to the chain with the best projected score.

        Every few steps is a batch of the `session_trials`, and each other step is one whole game.
        """
        if not self._has_trials():
            return self._rank_candidates()[0].attack
        label_moves = LABEL_MOVES + list_gradient_moves(self.game)
        label_moves = label_moves[:1] if session_trials else label_moves
        moves = [
            *(label_moves if self._games.can_choose_stream else ()),
            *(list_example_moves(self.game) if self._fixed_examples is None else ()),
            *(ERROR_MOVES if self._games.mistake_count else ()),
        ]
        chains = [Annealer(game, moves, self.game, self.rng) for game in self._select_start_games()]
        step_count = self._trial_budget - session_trials
        warmup_steps = int(_WARMUP_FRACTION * step_count / len(chains))
        for step in range(step_count):
            if self._games.is_finished:
                break
            remaining = step_count - step
            if step < warmup_steps * len(chains):
                chain = chains[step // warmup_steps]
            else:
                chain = max(chains, key=partial(Annealer.extrapolate_score, trials=remaining // 2))
            if session_trials and remaining % _STEPS_PER_BATCH == 1:
                size = session_trials // -(-remaining // _STEPS_PER_BATCH)
                session_trials, example_count = session_trials - size, int(example_fraction * size)
                batch = BatchSize(size - example_count, example_count)
                chain.run_batch(self._games, remaining / step_count, batch)
            else:
                chain.run_trial(self._games, remaining / step_count)
        leader = self._rank_candidates()[0]
        best = max((chain.best_game for chain in chains), key=lambda game: game.score)
        if best.score > leader.score:
            return best.to_fixed_attack()
        return leader.attack

    def _select_start_games(self) -> list[PrivateGame]:
        """Return the initial games for annealing: top-scoring games and few-point `flip` games."""
        games = [leader.game for leader in self._rank_candidates()]
        if self._fixed_examples is not None:
            return games[:_TOP_START_COUNT]
        by_size: dict[int, PrivateGame] = {}
        for game in games:
            if game.examples.dtype != object:  # Exact examples cannot be perturbed.
                by_size.setdefault(len(np.unique(game.examples, axis=0)).bit_length() // 2, game)
        return list(by_size.values())[:_TOP_START_COUNT] + [
            self._try_strategy(StreamStrategy(points, example_seed=int(self.rng.integers(2**32))))
            for points in _START_POINT_COUNTS[: self._trial_budget]
        ]
