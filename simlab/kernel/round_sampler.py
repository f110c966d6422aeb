"""Comparing a user's compiled plugins with Python in a sample of one game's rounds."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from simlab.arrays import Example
from simlab.compiler.members import CheckLevel
from simlab.compiler.native import CompilationContext, get_native
from simlab.core.seeds import RngUsageTracker
from simlab.kernel.call_comparison import PluginSnapshot, compare_call, is_user_compiled
from simlab.plugins.component import Component
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import is_built_in, overrides_method

_ROUNDS_PER_EXTRA_SAMPLE = 1000
_MAX_EXTRA_SAMPLES = 8
_MAX_INSTANCES_PER_CLASS = 4
_BYTE_BUDGET = 2**23  # Once the snapshots total this, only the last round is still compared.
_MAX_SNAPSHOT_BYTES = 2**28

active_sampler: ContextVar[RoundSampler | None] = ContextVar("sampler", default=None)


class RoundSampler:
    """A sample of rounds, for which the kernel calls `compare_round` within the `with` block.

    Parameters
    ----------
    round_count : int
        The length of the game, which alone determines the sample.
    every_round : bool
        Compare all rounds, until the snapshots exceed the byte budget.

    Attributes
    ----------
    mismatch : str
        A description of the first mismatch, or an empty string.
    compared_rounds : set of int
        The rounds in which a call was compared.
    """

    def __init__(self, round_count: int, *, every_round: bool = False) -> None:
        self.mismatch = ""
        self.compared_rounds: set[int] = set()
        extra_count = min(round_count // _ROUNDS_PER_EXTRA_SAMPLE, _MAX_EXTRA_SAMPLES)
        extra = np.random.default_rng(0).integers(round_count, size=extra_count).tolist()
        self._pending_rounds = {0, 1, round_count // 2, round_count - 1, *extra}
        self._pending_rounds.update(range(round_count) if every_round else ())
        self._round_count = round_count
        self._byte_count = 0

    def __enter__(self) -> Self:
        self._token = active_sampler.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        active_sampler.reset(self._token)

    def get_next_round(self, t: int, default: int) -> int:
        """Return the first round after `t` that is still to be compared, at most `default`."""
        return min([default, *(later for later in self._pending_rounds if later > t)])

    def compare_round(
        self, players: Sequence[Component], t: int, x: Example, y: float, *, is_next: bool
    ) -> None:
        """Compare the user's plugins among `players` and their subcomponents, if `t` is sampled.

        `is_next` is True if the players are about to play round `t`. A subcomponent may number its
        rounds differently.
        """
        if t not in self._pending_rounds:
            return
        instance_counts = Counter[type]()
        for plugin in _find_compiled_plugins(players, set()):
            is_in_order = is_next and any(plugin is player for player in players)
            if _has_compiled_built_in_parent(plugin):
                continue
            if not (is_in_order or _accepts_any_round(plugin)):
                continue
            self._pending_rounds.discard(t)
            instance_counts[type(plugin)] += 1
            if instance_counts[type(plugin)] <= _MAX_INSTANCES_PER_CLASS and not self.mismatch:
                # Isolate the game from the copies' random draws, layouts and NumPy warnings.
                with (
                    RngUsageTracker(),
                    CompilationContext(),
                    np.errstate(all="ignore"),
                    warnings.catch_warnings(action="ignore"),
                ):
                    self._compare_plugin(plugin, t, x, y)
        if self.mismatch:
            self._pending_rounds.clear()
        elif self._byte_count > _BYTE_BUDGET:
            self._pending_rounds &= {self._round_count - 1}

    def _compare_plugin(self, plugin: Any, t: int, x: Example, y: float) -> None:
        name = type(plugin).__name__
        for method, arguments in _list_calls(plugin, t, x, y):
            if plugin is None or not overrides_method(type(plugin), method):
                continue
            difference = ""
            with suppress(Exception):  # A plugin that cannot be copied cannot be compared.
                snapshot = PluginSnapshot(plugin)
                self._byte_count += snapshot.byte_count
                if snapshot.byte_count <= _MAX_SNAPSHOT_BYTES:
                    plugin, difference = compare_call(snapshot, method, arguments)
                    self.compared_rounds.add(t)
            if difference:
                self.mismatch = f"{name}.{method} differs from Python at t = {t}: {difference}"
                return


def _has_compiled_built_in_parent(plugin: Component) -> bool:
    """Return True if `plugin` has a compiled built-in base, whose state Python may not resume."""
    bases = type(plugin).__mro__
    return any("__check_level__" in vars(base) and is_built_in(base) for base in bases)


def _accepts_any_round(plugin: Any) -> bool:
    """Return True if out-of-order calls of `plugin` reach no unchecked code, which could crash."""
    if isinstance(plugin, Learner) and (plugin.needs_examples() or plugin.needs_forecast()):
        return False
    values = (
        value[0] if isinstance(value, tuple | list) and value else value
        for value in vars(plugin).values()
    )
    has_guards = plugin.__check_level__ is CheckLevel.GUARDS
    return has_guards and not any(isinstance(value, Learner) for value in values)


def _list_calls(plugin: Any, t: int, x: Example, y: float) -> list[tuple[str, tuple[Any, ...]]]:
    """Return the calls of `plugin` in round `t`, in order, starting after `x` is revealed."""
    low, high = plugin.game.label_range
    prediction = low + (high - low) * ((t + 1) * 0.618034 % 1)  # spread over the range
    last = plugin.game.horizon - 1
    t = min(t, last)  # A subcomponent's game may be shorter.
    calls: dict[str, list[tuple[str, tuple[Any, ...]]]] = {
        "learner": [("predict", (t, x)), ("update", (t, x, y))],
        "adversary": [
            ("choose_label", (t, x, prediction)),
            ("observe", (t, x, y)),
            *([("choose_example", (t + 1,))] if t < last else []),
        ],
        "loss": [("value", (prediction, y)), ("slope", (prediction, y))],
    }
    return calls.get(plugin.kind, [])


def _find_compiled_plugins(value: Any, visited: set[int]) -> Iterator[Component]:
    """Yield the user's compiled components reachable from `value` by attributes and containers."""
    if id(value) in visited:
        return
    visited.add(id(value))
    children: Any = ()
    if isinstance(value, Component):
        if is_user_compiled(type(value)) and get_native(value).fields:
            yield value
        children = list(vars(value).values())
    elif isinstance(value, dict):
        children = value.values()
    elif isinstance(value, tuple | list) and value and not isinstance(value[0], float):
        children = value
    elif isinstance(learner := getattr(value, "__dict__", {}).get("_learner"), Component):
        children = [learner]  # wrapped by a table's `RangeExpander`
    for child in children:
        yield from _find_compiled_plugins(child, visited)
