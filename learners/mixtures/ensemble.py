"""The base class of learners that run several sublearners and combine their predictions."""

import math
from abc import abstractmethod
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

import simlab
from simlab.arrays import Example, Floats
from simlab.toolkit import (
    ExampleSequence,
    ExecutionProfile,
    LazySequence,
    ReturnValidator,
    allocate_labels,
    get_draw_mean,
    get_scalar_range,
    is_float_in_range,
    jit,
    mark_forwarding,
    set_row,
)

from ..delays.backlog import create_backlog, get_sublearner_bound
from .advice_buffer import AdviceBuffer
from .rule import CombiningRule, WeightedMean

_MAX_RECORDS = 256  # the weights are recorded in at most this many evenly spaced rounds


@jit
class Ensemble(simlab.Learner):
    """The base class of learners that combine online, transductive or forecast sublearners.

    Each sublearner receives only the information that its type allows. A delayed label is scored
    against the advice of its own round. The regret bound is the minimum, over the sublearners, of
    the sublearner's bound plus `compute_excess`.
    """

    __transient__ = (*simlab.Learner.__transient__, "_weight_history")

    @abstractmethod
    def get_specs(self) -> list[simlab.Spec[simlab.Learner]]:
        """Return the sublearners' specs. May be called before `start`, once `self.game` is set."""

    @abstractmethod
    def create_rule(self, count: int) -> CombiningRule:
        """Create a combining rule for `count` experts."""

    def needs_examples(self) -> bool:
        return any(spec.build(self.game).needs_examples() for spec in self.get_specs())

    def needs_forecast(self) -> bool:
        return any(spec.build(self.game).needs_forecast() for spec in self.get_specs())

    def get_expert_names(self) -> list[str]:
        """Return a unique name for each expert, for the figure of weights."""
        names, counts = [], Counter[str]()
        for name in (spec.name for spec in self.get_specs()):
            counts[name] += 1
            names.append(f"{name} {counts[name]}" if counts[name] > 1 else name)
        return names

    def enter(self, game: simlab.Game, sequence: ExampleSequence | None) -> None:
        self._sequence = sequence  # passed on only to the sublearners that need it
        super().enter(game, sequence)

    def start(self) -> None:
        self.parts = tuple(self.sublearner(spec) for spec in self.get_specs())
        count = len(self.parts) or len(self.get_expert_names())  # the experts may be columns
        self.rule = self.create_rule(count)
        self._has_sublearners, self._label_range = bool(self.parts), get_scalar_range(self.game)
        self._advice = allocate_labels(self.game, count)
        self._means = allocate_labels(self.game, count)
        self._has_weights = isinstance(self.rule, WeightedMean)
        self._pending = AdviceBuffer(self._advice, self.game.longest_delay)
        self._backlog = create_backlog(self.game) if self.bound_covers_delays else None
        self._stride = -(-self.game.horizon // _MAX_RECORDS)
        self._weight_history = np.full((-(-self.game.horizon // self._stride), count), np.nan)

    def replace_sublearner(self, index: int, spec: simlab.Spec[simlab.Learner]) -> None:
        """Replace sublearner `index` with `spec`, an online learner that can start in any round."""
        learners = self.parts
        self.parts = (*learners[:index], self.sublearner(spec), *learners[index + 1 :])

    @mark_forwarding
    def on_forecast(self, t: int) -> None:
        for learner in self.parts:
            if learner.game.feed:
                learner.on_forecast(t)

    def predict(self, t: int, x: Example) -> float:
        advice, means = self.collect_advice(t, x)
        self._pending.put(t, advice)
        if self._backlog is not None:
            self._backlog.record_prediction(t)
        if self._has_weights and not t % self._stride:
            self._record_weights(t, advice)
        return self._combine_advice(advice, means)

    def _combine_advice(self, advice: Floats, means: Floats | None) -> float:
        prediction: float = self.rule.combine(advice)
        return prediction if means is None else simlab.Draw(prediction, self.rule.combine(means))

    def update(self, t: int, x: Example, y: float) -> None:
        if self._backlog is not None:
            self._backlog.record_label(t)
        self.rule.learn(self._pending.pop(t), y)
        if self._has_sublearners:
            for learner in self.parts:
                learner.update(t, x, y)

    def collect_advice(self, t: int, x: Example) -> tuple[Floats, Floats | None]:
        """Return the sublearners' predictions for `x`, and their means (None without a `Draw`)."""
        advice, means, (low, high), has_draw = self._advice, self._means, self._label_range, False
        for index, learner in enumerate(self.parts):
            value = learner.predict(t, x)
            if is_float_in_range(value, low, high):
                advice[index] = means[index] = float(value)
                continue
            # Validate here: averaging would hide an out-of-range value, and a NaN's source.
            mean, advice[index] = get_draw_mean(value), self._validate_advice(index, t, value)
            is_draw = not math.isnan(mean)
            means[index] = self._validate_advice(index, t, mean) if is_draw else advice[index]
            has_draw = has_draw or is_draw
        return advice, means if has_draw else None

    def _record_weights(self, t: int, advice: Floats) -> None:
        if t // self._stride < len(self._weight_history):
            set_row(self._weight_history, t // self._stride, self.rule.compute_weights(advice))  # type: ignore[attr-defined]

    @simlab.uncompiled
    def _validate_advice(self, index: int, t: int, value: Any) -> float:
        return ReturnValidator(self.parts[index], "predict", self.game).validate_label(value, t)  # type: ignore[no-any-return]

    def bound(self) -> float | None:
        terms = [
            (get_sublearner_bound(learner), self.compute_excess(index))
            for index, learner in enumerate(self.parts)
        ]
        if totals := [a + b for a, b in terms if a is not None and b is not None]:
            return min(totals)
        if all(bound is None for bound, _ in terms):
            reasons = filter(None, (learner.no_bound_reason for learner in self.parts))
            return self.no_bound(f"No sublearner has a bound. {next(reasons, '')}".strip())
        if not self.game.loss.convex:
            return self.no_bound("The loss is not declared convex.")
        return self.no_bound("No theorem relates the loss to that of a sublearner with a bound.")

    def compute_excess(self, index: int) -> float | None:
        """Return a bound on the ensemble's loss minus that of sublearner `index`, or None."""
        return self.rule.compute_excess(index) if self.game.loss.convex else None

    def game_notes(self) -> list[str]:
        results = (learner.game_notes() for learner in self.parts)
        lists = ([notes] if isinstance(notes, str) else notes for notes in results)
        return list(dict.fromkeys(note for notes in lists for note in notes))

    def recorded_by_round(self) -> dict[str, Any]:
        """Return the experts' weights by round, forward-filled lazily from the recorded rounds."""
        if not self._has_weights:
            return super().recorded_by_round()
        getters = (partial(_forward_fill, row, self._stride) for row in self._weight_history.T)
        weights = (LazySequence(getter, self.game.horizon) for getter in getters)
        weights_by_name = dict(zip(self.get_expert_names(), weights, strict=True))
        return super().recorded_by_round() | {"weights": weights_by_name}

    def is_random(self) -> bool:
        return any(learner.is_random() for learner in self.parts)

    def rough_cost(self, pace: ExecutionProfile) -> simlab.Cost:
        costs = (spec.build(self.game).rough_cost(pace) for spec in self.get_specs())
        return sum(costs, simlab.Cost())


def _forward_fill(records: Floats, stride: int, start: int, stop: int) -> Floats:
    return records[np.arange(start, stop) // stride]
