"""Prediction with expert advice."""

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.listed import FiniteClass, Net
from simlab.core.errors import InputError
from simlab.plugins.game import Game
from simlab.spaces.labels import get_corners


def impute_forecasts(forecasts: Floats) -> Floats:
    """Replace each NaN in `forecasts` with the mean of the non-NaN entries in the same row."""
    is_missing = np.isnan(forecasts)
    if not is_missing.any():
        return forecasts
    return np.where(is_missing, np.nanmean(forecasts, axis=-1, keepdims=True), forecasts)


class Experts(FiniteClass):
    """Experts: each coordinate of the example is one expert's forecast of the label.

    Regret is against the best single expert. To combine the forecasts in a table, `replay` the
    table with their columns as `example`. A sleeping expert, which has no forecast in some round,
    is assigned the mean of the other experts' forecasts.

    Notes
    -----
    The best loss is exact under any loss, and uses each forecast unclipped, even outside the label
    range. Learners clip forecasts to the range. K experts cost O(K) per round.

    References
    ----------
    Cesa-Bianchi and Lugosi (2006).

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": "experts",
    ...     "adversary": {"type": "stochastic", "dimension": 3},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss  # the default target is one of the experts
    0.0
    """

    def combines_columns(self) -> bool:
        return True

    def check_game(self) -> None:
        self.game.require_distances()

    def size(self) -> int:
        return self.game.dimension

    def values(self, examples: Examples) -> Floats:
        table = np.asarray(examples, np.float64).reshape(len(examples), self.game.dimension)
        return impute_forecasts(table) if self.game.sleeping else table

    def net(self, scale: float) -> Net:
        is_example = type(self).values is Experts.values and self.size() == self.game.dimension
        return Net(self.size(), self.values, is_example=is_example)

    def sample(self, rng: np.random.Generator) -> Member:
        """Sample an expert, preferring those whose bounds lie within the label range."""
        (lows, highs), (bottom, top) = get_corners(self.game), self.game.label_range
        eligible = np.flatnonzero((bottom <= lows) & (highs <= top))
        expert = rng.choice(eligible if len(eligible) else self.size())
        return lambda examples: self.values(examples)[:, expert].copy()

    def greatest_variation(self) -> float | None:
        return self.game.label_width if self.game.dimension == 1 else None

    def greatest_change(self, distance: float) -> float | None:
        return None if self.game.sleeping else distance


def build_column_experts(game: Game, hint: str = "give it a `function_class`") -> Experts:
    """Build the class whose members are the coordinates of the example.

    Parameters
    ----------
    game : Game
        The game whose example coordinates are forecasts of the label.
    hint : str
        The alternative that the error message suggests.

    Returns
    -------
    Experts
        The class, bound to `game`.

    Raises
    ------
    InputError
        If the coordinates are table columns that are not marked as forecasts, because learners
        would clip them to the label range.

    Examples
    --------
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=None, metric=None,
    ...     label_range=(0.0, 1.0), bounds=(np.zeros(3), np.ones(3)), dimension=3,
    ... )
    >>> build_column_experts(game).size()
    3
    """
    game.require_distances()
    if game.columns and not game.columns_are_forecasts:
        raise InputError(
            "mixes the columns. If the columns are forecasts of the label, add `experts: true` "
            f"to the adversary, or to `simlab.learner`. Otherwise {hint}."
        )
    experts = Experts()
    experts.game = game
    return experts
