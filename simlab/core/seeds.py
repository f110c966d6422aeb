"""Random generators that are derived only from (seed, replicate, role)."""

import hashlib
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np


class Seed(NamedTuple):
    """The inputs that determine a random generator, which is created only by `create_rng`."""

    seed: int = 0
    replicate: int = 0
    role: str = ""
    spawn_key: tuple[int, ...] = ()

    def spawn_child(self, index: int) -> Seed:
        return Seed(self.seed, self.replicate, self.role, (*self.spawn_key, index))

    def create_rng(self) -> np.random.Generator:
        # Hashed as text, since SeedSequence lets lists of integers of different sizes collide.
        text = f"{self.seed}/{self.replicate}/{self.spawn_key}/{self.role}"
        generator = np.random.default_rng(int.from_bytes(hashlib.sha256(text.encode()).digest()))
        if tracker := _current_tracker.get():
            tracker.add(generator, is_learner="learner:" in self.role)
        return generator


class RngUsageTracker:
    """A context manager that detects draws from generators that `Seed` creates in its block."""

    def __enter__(self) -> Self:
        self._generators: tuple[list[tuple[np.random.Generator, Any]], ...] = [], []
        """The generators of the other roles and of the learner, with their initial states."""
        self._token = _current_tracker.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current_tracker.reset(self._token)

    def add(self, generator: np.random.Generator, *, is_learner: bool) -> None:
        # One used generator decides `has_used_rng`, so later generators need not be kept.
        generators = self._generators[is_learner]
        if not generators or _get_rng_state(generators[-1][0]) == generators[-1][1]:
            generators.append((generator, _get_rng_state(generator)))

    def has_used_rng(self, *, skip_learner: bool = False) -> bool:
        groups = self._generators[:1] if skip_learner else self._generators
        return any(_get_rng_state(rng) != state for group in groups for rng, state in group)


_current_tracker: ContextVar[RngUsageTracker | None] = ContextVar("rng_tracker", default=None)


def _get_rng_state(generator: np.random.Generator) -> Any:
    """Return the state of `generator` and its spawn count, because children are not tracked."""
    seeds: Any = generator.bit_generator.seed_seq
    return generator.bit_generator.state, seeds.n_children_spawned
