"""The value of the transductive game under absolute loss, from `best` or from features."""

from collections.abc import Sequence
from functools import lru_cache

from simlab.arrays import Examples
from simlab.classes.approximation import get_holder_condition
from simlab.classes.norm_ball import NormBall
from simlab.complexity.best_loss import (
    ABSOLUTE_LOSS,
    is_within_label_range,
    replace_class_and_loss,
    require_loss_argument_used,
)
from simlab.complexity.random_labels import (
    ExpectedRegret,
    SamplingBudget,
    Scorer,
    estimate_regret,
    make_best_loss_scorer,
    make_feature_scorer,
)
from simlab.complexity.streams import GameStream, build_committed_stream
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.game import Game
from simlab.plugins.overrides import has_members_of
from simlab.scenario.setup import Setup
from simlab.spaces.series import SeriesSpace

_STREAM_CACHE_SIZE = 64


def estimate_game_value(
    setup: Setup, stream: GameStream, budget: SamplingBudget
) -> tuple[ExpectedRegret, bool]:
    """Return the value on `stream`, and whether the value bounds clipped Rademacher complexity.

    The flag is True if the value is at least the Rademacher complexity of the clipped class. Raise
    `InputError` if the value cannot be computed.
    """
    rounds, game = [setup.horizon], stream.game
    if (space := _get_series_space(game)) is not None:
        scorer, is_rademacher = make_feature_scorer(space, stream.examples), True
    else:
        game = _make_absolute_loss_game(setup, game, stream.examples)
        scorer = make_best_loss_scorer(game, stream.examples, rounds)
        is_rademacher = is_within_label_range(game, stream.examples)
    seed = setup.get_seed(0, "coins")
    return estimate_regret(lambda _: scorer, 1, setup.horizon, budget, seed), is_rademacher


def estimate_mean_game_value(
    setup: Setup, rounds: Sequence[int], budget: SamplingBudget
) -> ExpectedRegret:
    """Estimate the value at `rounds`, averaged over the replicates. The loss must be absolute."""

    @lru_cache(_STREAM_CACHE_SIZE)
    def get_scorer(replicate: int) -> Scorer:
        stream = build_committed_stream(setup, replicate)
        return make_best_loss_scorer(stream.game, stream.examples, rounds)

    stream_count, seed = setup.scenario.replicates, setup.get_seed(0, "coins")
    return estimate_regret(get_scorer, stream_count, setup.horizon, budget, seed)


def _get_series_space(game: Game) -> SeriesSpace | None:
    function_class, (low, high) = game.function_class, game.label_range
    if not (has_members_of(game.function_class, object) and isinstance(function_class, NormBall)):
        return None
    space = function_class.space()
    return space if isinstance(space, SeriesSpace) and low <= space.centre <= high else None


def _make_absolute_loss_game(setup: Setup, game: Game, examples: Examples) -> Game:
    spec = setup.scenario.function_class
    condition = get_holder_condition(game.function_class)
    if condition and condition[0] == 1:  # Order 1 equals `lipschitz`, which supports any loss.
        spec = Spec.parse(FunctionClass, {"type": "lipschitz", "constant": condition[1]})
    try:
        absolute = replace_class_and_loss(game, spec, ABSOLUTE_LOSS, setup.get_seed(0, "class"))
    except InputError:
        raise InputError("does not support absolute loss in this game.") from None
    require_loss_argument_used(absolute, game, examples)
    return absolute
