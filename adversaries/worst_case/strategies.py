"""Stream strategies: a few parameters that determine the examples and each round's label rule."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

import simlab
from simlab.arrays import Examples, Floats, Integers

from .plans import StreamPlan, build_nested_points, compute_push_cutoffs
from .vector_plans import DIRECTIONS, make_vector_adversary, uses_directions

# An option that is listed twice is drawn twice as often.
_SPACINGS = ("uniform", "uniform", "even", "even", "corners", "basis", "shrinking", "close")
_ORDERS = ("random", "cyclic", "blocks", "random blocks", "halving", "halving blocks", "zigzag")
_TARGETS = ("member", "member", "steps", "steps", "each point", "level")
_FIRST_RULES = ("flip", "flip", "flip", "coin", "push", "oppose", "between")
_LAST_RULES = ("push", "push", "push", "follow", "flip")
_MISLEADING_SCALE = 1e-6
_OPPOSITE_SIDE_SEEDS = 0, 1  # With these, the target `side` is high and low.


class StreamStrategy(NamedTuple):
    """A stream that uses `first_rule` for `switch_fraction` of its rounds, and then `last_rule`.

    | rule | label |
    | --- | --- |
    | `flip` | the end of the range with the greater loss for the learner |
    | `push` | the end that lies beyond the target, as seen from the prediction |
    | `follow`, `oppose` | the target's value, or its mirror image |
    | `coin`, `between` | a random end, or a random label |
    | `swing` | the two ends alternately |
    """

    point_count: int = 1
    spacing: str = "uniform"
    order: str = "random"
    target: str = "member"
    step_count: int = 1
    first_rule: str = "flip"
    last_rule: str = "push"
    switch_fraction: float = 1.0
    is_switch_per_point: bool = False
    """Whether `switch_fraction` applies to the rounds of each point separately."""
    window_fraction: float = 1.0
    """If below 1, the rounds of `last_rule` get new examples in this fraction of the bounds."""
    window_point_count: int = 1
    example_seed: int = 0
    target_seed: int = 0
    reversal_count: int = 0
    """The number of times that `last_rule` switches between the target and its mirror image."""
    cycle_count: int = 1
    """The number of times that the two rules alternate."""
    is_mirrored: bool = False
    """Whether every other cycle has the target's mirror image."""
    run_length: int = 1
    """The number of rounds for which an example or a label repeats. Long runs exploit delays."""
    direction: str = "fixed"
    """For vector labels: one of `DIRECTIONS`, along which the rules apply."""
    first_scale: float = 1.0
    """Under the linear loss: the norm of the labels of `first_rule`, relative to the maximum."""
    growth: float = 1.0
    """Under the linear loss: the ratio of the last label's norm to the first label's."""

    @classmethod
    def draw_random(cls, rng: np.random.Generator, horizon: int) -> StreamStrategy:
        def choose_option(options: tuple[str, ...]) -> str:
            return options[rng.integers(len(options))]

        points = round(horizon ** min(rng.uniform(0, 1.1), 1))
        return cls(
            point_count=1 << points.bit_length() - 1 if rng.random() < 0.3 else points,
            spacing=choose_option(_SPACINGS),
            order=choose_option(_ORDERS),
            target=choose_option(_TARGETS),
            step_count=int(2 ** rng.uniform(0, 3.5)) - 1,
            first_rule=choose_option(_FIRST_RULES),
            last_rule=choose_option(_LAST_RULES),
            switch_fraction=1 - rng.random() ** 2,
            window_fraction=10 ** min(rng.uniform(-2, 1.5), 0),
            window_point_count=round(horizon ** rng.uniform(0.1, 0.8)),
            is_switch_per_point=rng.random() < 0.3,
            example_seed=int(rng.integers(2**32)),
            target_seed=int(rng.integers(2**32)),
            reversal_count=int(2 ** rng.uniform(-4, 3.5)),
            cycle_count=1 + int(2 ** rng.uniform(-12, 4)),
            is_mirrored=rng.random() < 0.5,
        )

    @classmethod
    def make_nested(cls, blocks: int, switch: float) -> StreamStrategy:
        """Return a strategy of `blocks` blocks, each with an example between earlier examples."""
        return cls(
            blocks, "nested", "blocks", "side", switch_fraction=switch, is_switch_per_point=True
        )

    def draw_run_length(self, rng: np.random.Generator, delay: float) -> StreamStrategy:
        """Return a copy whose `run_length` is random, and about `delay` or longer."""
        rule = str(rng.choice(["swing", "swing", "coin", self.first_rule]))
        return self._replace(
            first_rule=rule, run_length=round((delay + 1) * 2 ** rng.uniform(-1, 4)) or 1
        )

    def draw_direction(self, rng: np.random.Generator) -> StreamStrategy:
        return self._replace(direction=DIRECTIONS[rng.integers(len(DIRECTIONS))])

    def draw_scales(self, rng: np.random.Generator) -> StreamStrategy:
        """Return a copy whose labels are, at random, small in the early rounds."""
        first_scale, shrinkage = (10 ** min(rng.uniform(-6, 6), 0) for _ in range(2))
        return self._replace(first_scale=first_scale, growth=1 / shrinkage)

    def scale_to_horizon(self, factor: float, horizon: int) -> list[StreamStrategy]:
        """Return variants of this strategy for `horizon`, which is `factor` times the original.

        The number of points and the rounds of `last_rule` can each be constant, proportional to the
        horizon, or proportional to its square root.
        """
        variants = [self]
        for scale in (factor**0.5, factor):
            switch_fraction = max(1 - (1 - self.switch_fraction) / scale, 0)
            variants.append(self._replace(switch_fraction=switch_fraction))
            variants.append(self._replace(point_count=round(self.point_count * scale) or 1))
        return [v._replace(point_count=min(v.point_count, horizon)) for v in variants]

    def mutate_field(self, rng: np.random.Generator, horizon: int) -> StreamStrategy:
        """Return a copy with one numeric field perturbed, or one field resampled."""
        kind, step = rng.random(), rng.normal() * 10 ** rng.uniform(-2, -0.5)
        if kind < 0.1:
            return self._replace(window_fraction=min(self.window_fraction * np.exp(5 * step), 1))
        if kind < 0.3:
            return self._replace(switch_fraction=min(max(self.switch_fraction + step, 0), 1))
        if kind < 0.4:
            points = round(self.point_count * np.exp(3 * step) + np.sign(step))
            return self._replace(point_count=min(max(points, 1), horizon))
        if kind < 0.5 and self.run_length > 1:
            return self._replace(
                run_length=max(round(self.run_length * np.exp(3 * step) + np.sign(step)), 1)
            )
        random_fields = self._fields[: self._fields.index("run_length")]
        name = "target_seed" if kind < 0.6 else random_fields[rng.integers(len(random_fields))]
        return self._replace(**{name: getattr(self.draw_random(rng, horizon), name)})

    def build_examples(self, game: simlab.Game) -> Examples:
        rng = np.random.default_rng(self.example_seed)
        points = _draw_points(self.spacing, self.point_count, game, rng)
        # Both halves of a swing use the same example.
        repeat_count = self.run_length * (2 if self.first_rule == "swing" else 1)
        visits = _draw_point_indices(
            self.order, self.point_count, -(-game.horizon // repeat_count), rng
        )
        examples = points[visits.repeat(repeat_count)[: game.horizon]]
        if self.window_fraction < 1:
            late = examples[round(self.switch_fraction * game.horizon) :]
            centre, spread = (
                _draw_points("uniform", n, game, rng) for n in (1, self.window_point_count)
            )
            late[:] = (
                centre
                + self.window_fraction
                * (spread[_draw_point_indices("random", len(spread), len(late), rng)] - centre)
            ).clip(*game.bounds)
        return examples[:, 0] if game.dimension == 1 else examples

    def build_adversary(self, game: simlab.Game, plan: StreamPlan) -> simlab.Spec[Any]:
        if not uses_directions(game):
            return plan.to_adversary()
        elapsed = (np.arange(game.horizon) + 0.5) / game.horizon
        scales = np.where(elapsed < self.switch_fraction, self.first_scale, 1.0)
        scales *= self.growth ** (elapsed - elapsed[-1])
        return make_vector_adversary(game, plan, self.direction, scales, self.example_seed)

    def build_plan(self, game: simlab.Game, examples: Examples, flip_cutoff: float) -> StreamPlan:
        """Return the labels and cutoffs for `examples`. The rule `flip` uses `flip_cutoff`."""
        rng, horizon = np.random.default_rng(self.target_seed), game.horizon
        low, high = game.label_range
        # Vectors are told apart by a sum of their coordinates in which ties are unlikely.
        line = examples if examples.ndim == 1 else examples @ np.sqrt(np.arange(game.dimension) + 2)
        _, point, counts = np.unique(line, return_inverse=True, return_counts=True)
        if self.is_switch_per_point and self.window_fraction == 1:
            visit = np.empty(horizon)
            visit[point.argsort(kind="stable")] = np.arange(horizon)
            elapsed = (visit - (counts.cumsum() - counts)[point] + 0.5) / counts[point]
        else:
            elapsed = (np.arange(horizon) + 0.5) / horizon
        labels, cutoffs = np.full(horizon, np.nan), np.full(horizon, flip_cutoff)
        cycle, elapsed = np.divmod(elapsed * self.cycle_count, 1)
        first = elapsed < self.switch_fraction
        target = self._draw_target_values(
            game, examples, point, point if first.all() else point[~first], rng
        )
        turn = (
            (elapsed - self.switch_fraction).clip(0)
            * (self.reversal_count + 1)
            // (1 - self.switch_fraction or 1)
        )
        values = np.where((cycle * self.is_mirrored + turn) % 2, low + high - target, target)
        for rule, rounds in ((self.first_rule, first), (self.last_rule, ~first)):
            if rule == "push":
                cutoffs[rounds] = compute_push_cutoffs(game, values[rounds])
            elif rule in ("follow", "oppose"):
                labels[rounds] = (values if rule == "follow" else low + high - values)[rounds]
            elif rule == "swing":
                # It begins with half a run, so that the weights swing evenly about their start.
                runs = (np.arange(horizon) + self.run_length // 2) // self.run_length
                labels[rounds] = np.where(runs % 2, low, high)[rounds]
            elif rule != "flip":
                draws = rng.random(horizon)[np.arange(horizon) // self.run_length][rounds]
                labels[rounds] = low + (high - low) * (draws.round() if rule == "coin" else draws)
        return StreamPlan(examples, labels.clip(low, high), cutoffs, target)

    def _draw_target_values(
        self,
        game: simlab.Game,
        examples: Examples,
        point: Integers,
        late: Integers,
        rng: np.random.Generator,
    ) -> Floats:
        """Return the target's value in each round. The target need not belong to the class."""
        function_class, count = game.function_class, int(point.max()) + 1
        has_members = type(function_class).sample is not simlab.FunctionClass.sample
        if self.target == "member" and has_members:
            values = np.reshape(function_class.sample(rng)(examples), (game.horizon, -1))
            return values[:, 0].clip(*game.label_range)
        if self.target == "level":
            return np.full(game.horizon, rng.uniform(*game.label_range))
        if self.target == "side":
            is_high = (point > point[-1]) ^ rng.integers(2)
        elif self.target == "each point":
            is_high = rng.integers(2, size=count)[point]
        else:
            # It steps among the points of the last rule, which is the one that reads it.
            edges = np.sort(late)[(np.sort(rng.random(self.step_count)) * len(late)).astype(int)]
            is_high = (edges.searchsorted(point) + rng.integers(2)) % 2
        return np.asarray(np.array(game.label_range)[is_high])


def list_directed_strategies(game: simlab.Game) -> list[StreamStrategy]:
    """Return the initial strategies for vector labels or gradients, the most useful first."""
    horizon, flip = game.horizon, StreamStrategy(spacing="centre", target="side")
    directions = DIRECTIONS[::-1] if game.label_shape else DIRECTIONS[:1]
    # Small labels can mislead a learner that adapts to their norms, at almost no cost.
    scale = _MISLEADING_SCALE if game.loss.is_inner_product else 1.0

    def push(count: float, direction: str, first_scale: float = 1.0) -> list[StreamStrategy]:
        """Return the two strategies that end with `count` equal labels."""
        strategy = flip._replace(switch_fraction=max(1 - count / horizon, 0))
        strategy = strategy._replace(direction=direction, first_scale=first_scale)
        return [strategy._replace(target_seed=seed) for seed in _OPPOSITE_SIDE_SEEDS]

    strategies = [
        *push(horizon**0.5, "first"),  # the worst case of gradient descent
        flip._replace(first_rule="follow", first_scale=scale),  # too small to move a bounded rate
        *(s._replace(first_rule="oppose", last_rule="follow") for s in push(1, "fixed", scale)),
        *(flip._replace(direction=direction) for direction in directions),
        *push(horizon, "fixed"),
        *push(horizon / 2, "first", scale),
        *(s._replace(first_rule="oppose", last_rule="follow") for s in push(2, "fixed", scale)),
    ]
    for count, direction in product((horizon**0.5, horizon**0.5 / 2, horizon), directions):
        strategies += push(count, direction)
    return list(dict.fromkeys(strategies))


def _draw_points(spacing: str, count: int, game: simlab.Game, rng: np.random.Generator) -> Floats:
    """Return `count` points as rows. An ordered `spacing` sorts them by the first coordinate."""
    low, high = game.bounds
    origin = np.clip(np.zeros(game.dimension), low, high)
    unit = rng.random((count, game.dimension))
    corners = np.where(unit < 0.5, low, high)
    if spacing == "nested":
        return build_nested_points(game, low + (high - low) * unit[0], unit[:, 0] < 0.5)
    if spacing == "centre":
        return np.tile((low + high) / 2, (count, 1))
    if spacing == "corners":
        return np.asarray(corners)
    if spacing == "basis":
        axes = np.arange(count)[:, None] % game.dimension == np.arange(game.dimension)
        return np.asarray(np.where(axes, np.where(abs(low) > abs(high), low, high), origin))
    if spacing == "shrinking":
        scales = np.geomspace(10 ** -rng.uniform(0, 9), 1, count)[:, None]
        far = np.where(corners == origin, low + high - corners, corners)
        return np.asarray((origin + scales * (far - origin)).clip(low, high))
    unit[:, 0].sort()
    if spacing == "even":
        unit[:, 0] = np.linspace(0, 1, count)
    elif spacing == "close":
        side = 10 ** -rng.uniform(0, 6)
        unit = rng.random(game.dimension) * (1 - side) + side * unit
    return np.asarray((low + (high - low) * unit).clip(low, high))


def _draw_point_indices(order: str, count: int, horizon: int, rng: np.random.Generator) -> Integers:
    """Return the point index, below `count`, of each of `horizon` rounds, arranged by `order`."""
    rounds, points = np.arange(horizon), np.arange(count)
    if order == "random":
        return rng.permutation(rounds % count)
    if order == "zigzag":
        return np.concatenate((points, points[::-1]))[rounds % (2 * count)]
    if order.startswith("halving"):  # bit-reversed: each point falls into the widest gap
        bits = np.arange(count.bit_length())
        points = ((points[:, None] >> bits & 1) @ 0.5**bits).argsort()
    elif order == "random blocks":
        points = rng.permutation(count)
    return points[rounds * count // horizon if order.endswith("blocks") else rounds % count]
