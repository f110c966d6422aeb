"""The reference game of a precomputed adversary, whose stream is replayed to every learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simlab.core.errors import GameError
from simlab.loading.spec import Spec
from simlab.plugins.searching import FixedStream, fixed_stream
from simlab.scenario.setup import REFERENCE_LEARNER, Setup


class _ReferenceStream(FixedStream):
    """The stream of a reference game, with the statistics of that game's adversary."""

    statistics: dict[str, float]

    def get_statistics(self) -> dict[str, float]:
        return self.statistics


@dataclass(frozen=True)
class ReferenceGame:
    """A finished reference game.

    Attributes
    ----------
    replay_setup
        The scenario with the recorded stream as its adversary. It has no `noise`, since the
        recorded labels include it.
    clipped_count, uses_seeded_rng, drew_random, search_notes
        As in the reference game's `Transcript`.
    """

    replay_setup: Setup
    clipped_count: int
    uses_seeded_rng: bool
    drew_random: bool
    search_notes: tuple[str, ...]


def play_reference_game(
    setup: Setup, replicate: int, play: Callable[[Setup, str, int], Any]
) -> ReferenceGame:
    """Play the `base` of the adversary in `setup` against its `reference_learner`.

    Parameters
    ----------
    setup
        A setup whose adversary is a `PrecomputingAdversary`.
    replicate
        The replicate, from which the seeds descend as in a direct game against `base`.
    play
        `runner.run_game`, passed as an argument to avoid a circular import.

    Raises
    ------
    GameError
        If the reference game fails.
    """
    reference_setup = setup.get_reference_setup()
    assert reference_setup
    try:
        transcript = play(reference_setup, REFERENCE_LEARNER, replicate)
    except GameError as error:
        hint = f"This was the reference game of {setup.scenario.adversary.name}."
        if not reference_setup.scenario.predictor:
            hint += " It has no forecast unless `reference_predictor` is set."
        raise GameError(f"{error}\n  {hint}") from error.__cause__
    stream = fixed_stream(transcript.examples, transcript.labels)
    if statistics := transcript.adversary_statistics:
        spec = Spec(_ReferenceStream, _ReferenceStream, {})
        stream = spec.sharing(**stream.keys, statistics=statistics)
    return ReferenceGame(
        setup.override_keys(adversary=stream, noise=None),
        transcript.clipped_count,
        transcript.uses_seeded_rng,
        transcript.drew_random,
        transcript.search_notes,
    )
