"""The exact worst case of a deterministic learner, on a finite grid of examples and labels.

The search advances one round at a time. A node is a snapshot of the learner and the stream that
led to it. Two nodes merge if they have equal snapshots, equal labels in transit and equal counts of
each (example, label) pair. Their futures and their best losses are then equal, so only the node
with the greater loss is kept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Examples, Floats, Integers
from simlab.compiler import jit
from simlab.compiler.memory import SnapshotError
from simlab.compiler.values import set_row
from simlab.core.errors import GameError, InputError
from simlab.core.seeds import RngUsageTracker
from simlab.kernel.rounds import DROPPED_DELAY
from simlab.kernel.session import GameSession
from simlab.plugins.function_class import compute_best_by_round
from simlab.plugins.overrides import is_built_in
from simlab.plugins.searching import (
    Attack,
    ForecastErrors,
    PrivateGameRunner,
    StreamGrid,
    fixed_stream,
)
from simlab.scenario.label_delays import draw_label_delays
from simlab.scenario.setup import Setup
from simlab.solvers.best import Best

MAX_STATES = 2**27
"""The state limit of one search, in snapshots of a compiled learner with a small state."""
COPY_COST = 32
"""The cost of one learner copy or one `bound` call, in the units of `MAX_STATES`."""
PLACEMENTS_TEXT = "any rounds as the Predictor's mistakes (each at the farther end of `bounds`)"
_SESSION_COST, _LAYER_COST = 4096, 256
_BYTES_PER_COST, _COST_PER_SECOND = 1024, 2e6
_MAX_SYMBOLS = 256
_MAX_LAYER_BYTES = 2**27
_MAX_UNMERGED_NODES = 2**13  # A layer that hardly merges is split at this size.
_UNMERGED_FRACTION = 0.95
_CHECK_COUNT = 3
_SHUFFLE_COUNT = 32
_TOLERANCE = 1e-9


class StateLimitError(InputError):
    """Raised when an exhaustive search would exceed `max_states`."""


class Objective(NamedTuple):
    """The score to maximise, as a function of the session, the learner's loss and the best loss.

    If `reads_learner`, it is called for each final state, which the session then holds. Otherwise
    it must increase with the learner's loss. If `reads_stream`, it can depend on the order of the
    rounds, or in any way on the learner's loss, so no nodes merge.
    """

    compute_score: Callable[[GameSession, float, Best], float]
    reads_learner: bool = False
    reads_stream: bool = False
    cost: int = COPY_COST
    """The cost of one score, in the units of `MAX_STATES`."""


REGRET = Objective(lambda session, loss, best: loss - best.loss)


class ExactResult(NamedTuple):
    """The attack with the maximum score. The score is also infinite if the learner fails."""

    attack: Attack
    score: float
    learner_loss: float
    cost: int
    """The cost of the search, in the units of `MAX_STATES`."""


def search_exhaustively(
    games: PrivateGameRunner,
    setup: Setup,
    grid: StreamGrid,
    objective: Objective = REGRET,
    max_states: int = MAX_STATES,
) -> ExactResult:
    """Return the worst stream on `grid`, over every placement of the Predictor's mistakes.

    Raises
    ------
    StateLimitError
        If the search would cost more than `max_states`.
    InputError
        If the game is random, or the learner's state cannot be saved.
    """
    with RngUsageTracker() as tracker:  # Rare delays can be equal in every replicate.
        delays: list[Any] = [draw_label_delays(setup, index) for index in range(_CHECK_COUNT)]
    is_random = tracker.has_used_rng() or not all(np.array_equal(delays[0], d) for d in delays)
    if setup.scenario.noise or is_random:
        raise InputError("an exhaustive search needs a game with no noise and no random delays.")
    search = _Search(games, setup, grid, objective, max_states, delays[0])
    try:
        try:
            return search.run()
        except SnapshotError:  # The next sessions copy the learner.
            return search.run()
    except SnapshotError as error:
        raise InputError(
            "an exhaustive search needs a deterministic game, and a learner whose state can be "
            "copied: attributes of `self`, with no closure, open file or view of another array."
        ) from error


@dataclass
class _Search:
    games: PrivateGameRunner
    setup: Setup
    grid: StreamGrid
    objective: Objective
    max_states: int
    delays: Integers | None

    def run(self) -> ExactResult:
        """Search each sequence of committed examples and each placement of mistakes."""
        self._cost, self._result = 0, ExactResult(Attack(), -math.inf, math.nan, 0)
        for index, attack in enumerate(self._iter_attacks()):
            self._open_session(attack)
            if not index:
                self._check_snapshots()
            if self._result.score < math.inf:
                with self._session.activate():
                    self._search_nodes(self._create_root())
        if math.isfinite(self._result.score):
            self._check_loss(self._result.attack, self._result.learner_loss)
        return self._result._replace(cost=self._cost)

    def _iter_attacks(self) -> Iterator[Attack]:
        """Yield each attack's examples and forecast errors, with placeholder labels."""
        setup, (levels, points, fixed) = self.setup, self.grid
        horizon, mistake_count = setup.horizon, self.games.mistake_count
        is_committed = bool(setup.scenario.predictor) or setup.needs_examples(
            setup.resolve_learner_name(None)
        )
        self._points = points[:0] if is_committed or fixed is not None else points
        options = points if is_committed and fixed is None else points[:1]
        if len(levels) * max(len(self._points), 1) > _MAX_SYMBOLS:
            raise StateLimitError(f"the grid has more than {_MAX_SYMBOLS} (example, label) pairs.")
        log_count = horizon * math.log(len(options)) + _log_binomial(horizon - 1, mistake_count)
        self._require_budget(_SESSION_COST * math.exp(min(log_count, 100)))
        low, high = setup.bounds
        for sequence in product(options, repeat=horizon):
            examples = np.array(sequence) if fixed is None else fixed
            stream = fixed_stream(examples, levels[:1].repeat(horizon, axis=0))
            for rounds in map(list, combinations(range(1, horizon), mistake_count)):
                farthest = np.where(examples[rounds] - low > high - examples[rounds], low, high)
                errors = ForecastErrors(np.array(rounds), farthest) if rounds else None
                yield Attack(stream, errors)

    def _open_session(self, attack: Attack) -> None:
        if (session := self.games.open_session(attack)) is None:
            raise SnapshotError
        self._cost += _SESSION_COST
        self._attack, self._session, horizon = attack, session, self.setup.horizon
        self._examples = session.examples.copy()
        due = np.arange(horizon) + (0 if self.delays is None else self.delays)
        self._due = np.where((due >= horizon) | (self.delays == DROPPED_DELAY), -1, due)
        """The round in which each label is revealed, or -1 for a label that is never revealed."""
        self._expander = _Expander(session, self.grid.labels, self._points, self._due)
        self._symbol_count = self._expander.symbol_count
        rng = np.random.default_rng(0)
        self._round_hashes = rng.integers(2**63, size=(horizon, self._symbol_count))
        self._pair_hashes = rng.integers(2**63, size=(horizon, self._symbol_count))
        if not (self.objective.reads_stream or self._depends_on_order):
            rows = np.unique(self._examples, axis=0, return_inverse=True)[1]
            self._pair_hashes = self._pair_hashes[rows.ravel()]
        self._best_by_counts: dict[int, Best] = {}

    @cached_property
    def _depends_on_order(self) -> bool:
        """Whether the best loss depends on round order, by declaration or by a shuffle test."""
        game, rng, horizon = self._session.game, np.random.default_rng(0), self.setup.horizon
        for _ in range(0 if is_built_in(type(game.function_class)) else _SHUFFLE_COUNT):
            path, order = rng.integers(self._symbol_count, size=horizon), rng.permutation(horizon)
            examples, labels = self._decode_path(path)
            (best,) = compute_best_by_round(game, examples, labels, [horizon])
            (shuffled,) = compute_best_by_round(game, examples[order], labels[order], [horizon])
            tolerance = best.gap + shuffled.gap + _TOLERANCE * max(abs(best.loss), 1)
            if abs(best.loss - shuffled.loss) > tolerance:
                return True
        return bool(game.function_class.depends_on_round)

    def _create_root(self) -> _Nodes:
        paths = np.zeros((1, self.setup.horizon), np.uint8)
        states = self._session.checkpoints[:1]
        return _Nodes(0, states, paths, np.zeros(1), np.zeros(1, np.int64))

    def _search_nodes(self, nodes: _Nodes) -> None:
        """Search breadth first from `nodes`, splitting any layer that exceeds the size limit."""
        horizon = self.setup.horizon
        while nodes.t < horizon:
            child_count = len(nodes.paths) * self._symbol_count
            state_cost = self._estimate_state_cost(nodes)
            self._cost += _LAYER_COST + state_cost * child_count
            self._require_budget(0)
            if not (nodes := self._expand_nodes(nodes)).paths.size:
                return
            count, remaining = len(nodes.paths), horizon - nodes.t
            is_unmerged = count > max(_MAX_UNMERGED_NODES, _UNMERGED_FRACTION * child_count)
            growth = self._symbol_count ** min(remaining, 64) if is_unmerged else remaining
            self._require_budget(state_cost * count * growth)
            size = self._symbol_count * (nodes.states.nbytes + nodes.paths.nbytes)
            if remaining and count > 1 and (is_unmerged or size > _MAX_LAYER_BYTES):
                self._search_nodes(nodes.select(slice(count // 2)))
                nodes = nodes.select(slice(count // 2, None))
        self._score_leaves(nodes)

    def _estimate_state_cost(self, nodes: _Nodes) -> int:
        """Estimate the cost to restore, play and save a node, from the first of `nodes`."""
        if self._session.uses_memory:
            return 1 + int(nodes.states[0].nbytes) // _BYTES_PER_COST
        _, pickled, values = nodes.states[0]
        array_bytes = sum(getattr(value, "nbytes", 0) for value in values)
        return COPY_COST + len(pickled) // 2 + array_bytes // _BYTES_PER_COST

    def _expand_nodes(self, nodes: _Nodes) -> _Nodes:
        """Return the merged children of `nodes`, or no children if the learner raises an error."""
        t, symbol_count, session = nodes.t, self._symbol_count, self._session
        paths = nodes.paths.repeat(symbol_count, axis=0)
        paths[:, t] = symbols = np.tile(np.arange(symbol_count), len(nodes.paths))
        states = session.snapshots.allocate_states(len(paths))
        labels, keys = self.grid.labels[symbols % len(self.grid.labels)], np.empty_like(symbols)
        predictions = np.full_like(labels, np.nan)
        try:
            self._expander.expand(t, nodes.states, paths, states, predictions, keys)
        except SnapshotError:
            raise
        except Exception as error:
            self._record_path(paths[np.isnan(predictions).nonzero()[0][0]], math.inf, math.nan)
            try:
                self.games.play(self._result.attack)
            except GameError:
                return nodes.select(slice(0))
            raise SnapshotError from error  # Only the session fails.
        if session.snapshots.has_rng:
            raise InputError("an exhaustive search needs a learner that draws no random numbers.")
        losses = nodes.losses.repeat(symbol_count) + session.game.loss.value(predictions, labels)
        losses[~(losses > -math.inf)] = math.inf  # A whole game reports NaN and -inf as errors.
        counts = nodes.counts.repeat(symbol_count) + self._pair_hashes[t, symbols]
        for pending in np.flatnonzero(self._due[: t + 1] > t):
            keys += self._round_hashes[pending, paths[:, pending]]
        children = _Nodes(t + 1, states, paths, losses, counts)
        indices = _select_maxima(keys + counts, losses)
        return children.select(indices) if len(indices) < len(paths) else children

    def _score_leaves(self, leaves: _Nodes) -> None:
        session = self._session
        compute_score, reads_learner, reads_stream, score_cost = self.objective
        if not reads_learner:
            leaves = leaves.select(_select_maxima(leaves.counts, leaves.losses))
        self._cost += max(score_cost, self._estimate_state_cost(leaves)) * len(leaves.paths)
        self._require_budget(0)
        for row, (counts, loss) in enumerate(
            zip(leaves.counts.tolist(), leaves.losses, strict=True)
        ):
            examples, session.labels[:] = self._decode_path(leaves.paths[row])
            if (best := self._best_by_counts.get(counts)) is None:
                stream = examples, session.labels.copy(), [len(examples)]
                best = self._best_by_counts[counts] = compute_best_by_round(session.game, *stream)[
                    0
                ]
                seconds = session.game.function_class.rough_cost([len(examples)]).seconds
                self._cost += _SESSION_COST // 8 + int(_COST_PER_SECOND * seconds)
                self._require_budget(0)
            if reads_stream:
                session.examples[:] = examples
            if reads_learner:
                session.snapshots.restore(leaves.states, row)
            # Regret is undefined if the best loss is infinite.
            score = compute_score(session, loss, best) if best.loss < math.inf else -math.inf
            self._record_path(leaves.paths[row], score, loss)

    def _decode_path(self, path: NDArray[Any]) -> tuple[Examples, Floats]:
        points, labels = np.divmod(path, np.int64(len(self.grid.labels)))
        examples = self._points[points] if len(self._points) else self._examples
        return examples, self.grid.labels[labels]

    def _record_path(self, path: NDArray[np.uint8], score: float, loss: float) -> None:
        if score > self._result.score or self._result.attack.adversary is None:
            attack = self._attack._replace(adversary=fixed_stream(*self._decode_path(path)))
            self._result = ExactResult(attack, float(score), float(loss), 0)

    def _check_snapshots(self) -> None:
        """Replay random search paths, and compare the snapshot losses with those of full games."""
        rng = np.random.default_rng(0)
        self._cost += _CHECK_COUNT * (_SESSION_COST + _LAYER_COST * self.setup.horizon)
        self._require_budget(0)
        for _ in range(_CHECK_COUNT):
            nodes = self._create_root()
            with self._session.activate():
                while nodes.t < self.setup.horizon and len(nodes.paths):
                    nodes = self._expand_nodes(nodes)
                    nodes = nodes.select(rng.permutation(len(nodes.paths))[:2])
            for path, loss in zip(nodes.paths[:1], nodes.losses, strict=False):
                stream = fixed_stream(*self._decode_path(path))
                self._check_loss(self._attack._replace(adversary=stream), loss)

    def _check_loss(self, attack: Attack, expected: float) -> None:
        game = self.games.play(attack)
        actual = np.sum(self._session.game.loss.value(game.predictions, game.labels))
        if not math.isclose(actual, expected, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE):
            self._session.has_failed = True
            raise SnapshotError

    def _require_budget(self, expected_cost: float) -> None:
        if self._cost + expected_cost > self.max_states:
            raise StateLimitError(
                f"an exhaustive search of {self.setup.horizon:,} rounds needs more than "
                f"{self.max_states:,} states of a compiled learner, or "
                f"{self.max_states // COPY_COST:,} of an uncompiled learner. Reduce `horizon`, "
                "`label_levels`, `example_points` or the Predictor's mistakes."
            )


class _Nodes(NamedTuple):
    """Nodes after `t` rounds. Each array has a row for each node."""

    t: int
    states: NDArray[Any]
    paths: NDArray[np.uint8]
    """The symbol of each round: example index × label count + label index."""
    losses: Floats
    counts: Integers
    """A hash of the count of each (example, label) pair."""

    def select(self, rows: Integers | slice) -> _Nodes:
        t, states, paths, losses, counts = self
        return _Nodes(t, states[rows], paths[rows], losses[rows], counts[rows])


@jit
class _Expander:
    """An expander of search nodes, which plays one round per (node, symbol) pair."""

    def __init__(
        self, session: GameSession, labels: Floats, points: Examples, due: Integers
    ) -> None:
        self._session, self._labels, self._due = session, labels, due
        self.symbol_count = len(labels) * max(len(points), 1)
        self._points = points.reshape(len(points), session.game.dimension)
        self._examples = session.examples.reshape(len(due), -1)
        self._first_pending = np.maximum.accumulate(due).searchsorted(np.arange(len(due)))

    def expand(
        self, t: int, parents: Any, paths: Any, children: Any, predictions: Floats, keys: Integers
    ) -> None:
        session, label_count = self._session, len(self._labels)
        snapshots = session.snapshots
        for child in range(len(paths)):
            snapshots.restore(parents, child // self.symbol_count)
            for s in range(min(self._first_pending[t], t), t + 1):
                symbol = int(paths[child, s])
                set_row(session.labels, s, self._labels[symbol % label_count])
                for axis in range(self._points.shape[1] if len(self._points) else 0):
                    self._examples[s, axis] = self._points[symbol // label_count, axis]
            session.play_rounds(t, t + 1)
            snapshots.save(children, child)
            set_row(predictions, child, session.predictions[t])
            keys[child] = snapshots.compute_key(children, child)


@jit
def _select_maxima(keys: Integers, values: Floats) -> Integers:
    """Return the index of the maximum of `values` for each of the distinct `keys`, by hashing."""
    size = 2 * len(keys) + 1
    positions, indices, count = np.full(size, -1), np.empty(len(keys), np.int64), 0
    for index in range(len(keys)):
        slot = keys[index] % size
        while positions[slot] >= 0 and keys[indices[positions[slot]]] != keys[index]:
            slot = (slot + 1) % size
        if positions[slot] < 0:
            positions[slot], indices[count] = count, index
            count += 1
        elif values[index] > values[indices[positions[slot]]]:
            indices[positions[slot]] = index
    return indices[:count]


def _log_binomial(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
