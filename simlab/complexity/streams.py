"""Construction of the examples and labels of a scenario's games."""

from typing import Any, NamedTuple

from simlab.arrays import Examples, make_read_only
from simlab.kernel.stream import Stream, UndeclaredExactError
from simlab.plugins.adversary import is_committed
from simlab.plugins.game import Game
from simlab.runs.game.reference_game import play_reference_game
from simlab.runs.game.runner import run_game
from simlab.scenario.setup import Setup


class GameStream(NamedTuple):
    """The examples, the labels and the `Game` of one stream."""

    game: Game
    examples: Examples
    labels: Any


def build_committed_stream(setup: Setup, replicate: int) -> GameStream:
    """Return the committed stream of `replicate`. Uncommitted labels are placeholders."""
    if setup.get_reference_setup():
        setup = play_reference_game(setup, replicate, run_game).replay_setup
    scenario, game = setup.scenario, setup.build_game(replicate)
    adversary = scenario.adversary.build(game, setup.get_seed(replicate, "adversary"))
    noise_seed = setup.get_seed(replicate, "noise")
    noise = scenario.noise.build(game, noise_seed) if scenario.noise else None
    stream = Stream(adversary, noise, game)
    try:
        stream.open()
    except UndeclaredExactError:
        exact_setup = setup.enable_exact_examples(next(iter(scenario.learners)))
        return build_committed_stream(exact_setup, replicate)
    assert stream.committed_examples is not None
    return GameStream(game, stream.committed_examples, make_read_only(stream.labels))


def build_first_stream(setup: Setup, learner: str) -> tuple[GameStream, str]:
    """Return the stream of replicate 0 of `setup`, and a description of the stream's source.

    `learner` plays a game only if the adversary is adaptive.
    """
    adversary = setup.scenario.adversary.plugin
    if is_committed(adversary, "label"):
        return build_committed_stream(setup, 0), "Every learner receives this stream."
    transcript = run_game(setup, learner)
    arrays = "labels" if is_committed(adversary, "example") else "examples and labels"
    description = f"The adversary is adaptive, so the {arrays} are those of learner '{learner}'."
    return GameStream(transcript.game, transcript.examples, transcript.labels), description
