"""Stream plans and adversary specs: the candidates of the worst-case search."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import simlab
from simlab.arrays import Booleans, Example, Examples, Floats
from simlab.toolkit import StreamMetadata, fixed_stream, jit

from ..flip import FlipRule


def compute_flip_cutoff(game: simlab.Game) -> float:
    """Return the prediction at which the two ends of the label range have equal losses."""
    low, high = game.label_range
    if game.label_shape or game.loss.is_inner_product:
        return game.label_middle
    grid = np.linspace(low, high, 1025)[1:-1]
    loss_gaps = np.array(list(map(FlipRule(game).compute_loss_gap, grid.tolist())))
    loss_gaps *= -1 if is_gradient_label(game) else 1
    below, above = grid[loss_gaps > 0], grid[loss_gaps < 0]
    return float(below.max(initial=low) + above.min(initial=high)) / 2


def is_gradient_label(game: simlab.Game) -> bool:
    """Return True if a high real label favours low predictions, as under a linear loss."""
    if game.loss.shape():
        return False
    (low, high), rule, step = game.label_range, FlipRule(game), game.label_width / 4
    return rule.compute_loss_gap(low + step) < rule.compute_loss_gap(high - step)


def compute_push_cutoffs(game: simlab.Game, values: Floats) -> Floats:
    """Return cutoffs for which each label has a smaller loss at `values` than at the prediction."""
    low, high = game.label_range
    if game.loss.is_inner_product:  # Predictions need not lie in the label range.
        return np.where(values >= game.label_middle, np.inf, -np.inf)
    return np.where(values >= high, np.inf, np.maximum(values, low))


class StreamPlan(NamedTuple):
    """A stream in which a NaN label is the end of the range that favours the cutoff's side."""

    examples: Examples
    labels: Floats
    cutoffs: Floats
    target_values: Floats
    """The per-round values of the comparator function for which the labels are chosen."""

    def to_adversary(self) -> simlab.Spec[Any]:
        if not np.isnan(self.labels).any():
            return fixed_stream(self.examples, self.labels)
        return _CUTOFF_SPEC.sharing(
            examples=self.examples, labels=self.labels, cutoffs=self.cutoffs
        )


def build_nested_points(game: simlab.Game, centre: Floats, is_above: Booleans) -> Floats:
    """Return points that converge to `centre` from the sides that `is_above` gives.

    They have the order of a bisection, but thousands of them are distinct as floats.
    """
    low, high = game.bounds
    step = 1e-13 * np.maximum(high - low, np.maximum(np.abs(low), np.abs(high)))
    distances = np.arange(len(is_above), 0, -1)[:, None] * step
    centre = np.clip(centre, low + distances[0], high - distances[0])
    return np.asarray((centre + np.where(is_above[:, None], distances, -distances)).clip(low, high))


def make_bisection_spec(
    halvings: int, cutoff: float, *, exact: bool, rising: bool
) -> dict[str, Any]:
    """Return an adversary that flips labels at a midpoint, and bisects towards their majority."""
    keys = {"halvings": halvings, "cutoff": cutoff, "exact": exact, "rising": rising}
    return {"type": _BisectionAdversary, **keys}


@jit
class _CutoffAdversary(simlab.Adversary):
    examples: Any
    labels: Any
    cutoffs: Any

    def commit_examples(self) -> Any:
        self._ends = self.game.label_range[:: -1 if is_gradient_label(self.game) else 1]
        return self.examples

    def choose_label(self, t: int, x: Example, prediction: float) -> Any:
        label, (lowering, raising) = float(self.labels[t]), self._ends
        return label if label == label else raising if prediction < self.cutoffs[t] else lowering


_CUTOFF_SPEC = simlab.Spec(_CutoffAdversary, _CutoffAdversary, {})


@jit
class _BisectionAdversary(simlab.Adversary):
    halvings: int = 1
    cutoff: float = 0.5
    exact: bool = False
    rising: bool = True

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return StreamMetadata(exact=self.exact)

    @property
    def _can_compile(self) -> bool:
        return not self.exact  # `game.exact` of a trial is set only after the first example.

    def start(self) -> None:
        number: Any = Fraction if self.exact else float
        self._low, self._high = map(number, self.game.bounds)
        self._block_index = self._label_margin = 0
        self._midpoint = (self._low + self._high) / 2

    def choose_example(self, t: int) -> Example:
        block = t * self.halvings // self.game.horizon
        if block > self._block_index:
            if (self._label_margin > 0) == self.rising:
                self._high = self._midpoint
            else:
                self._low = self._midpoint
            self._block_index, self._label_margin = block, 0
            self._midpoint = (self._low + self._high) / 2
        return self._midpoint

    def choose_label(self, t: int, x: Example, prediction: float) -> float:
        is_high = prediction < self.cutoff
        self._label_margin += 1 if is_high else -1
        return self.game.label_range[int(is_high)]
