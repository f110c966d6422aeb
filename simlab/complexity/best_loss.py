"""Validated best losses of a game's function class, optionally under a different loss."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from simlab.arrays import Examples, Floats, make_read_only
from simlab.classes.listed import get_listed_experts
from simlab.core.errors import InputError
from simlab.core.seeds import Seed
from simlab.loading.spec import Spec
from simlab.losses import Absolute, Squared
from simlab.plugins.function_class import FunctionClass, compute_best_by_round
from simlab.plugins.game import Game
from simlab.plugins.loss import Loss
from simlab.plugins.overrides import has_stale_metadata
from simlab.solvers.best import Best

_PROBE_ROUND_COUNT = 16


def replace_class_and_loss(game: Game, spec: Spec[FunctionClass], loss: Loss, seed: Seed) -> Game:
    """Return `game` with `loss` and a new function class built from `spec`.

    Raise `InputError` if the class rejects the resulting game.
    """
    function_class, loss = spec.build(seed=seed), copy(loss)
    game = game._replace(function_class=function_class, loss=loss)
    function_class.game = loss.game = game
    if not (game.real_labels or (function_class.takes_vector_labels and loss.takes_vector_labels)):
        raise InputError("needs real labels for this measure, not vector or complex labels.")
    function_class.check_game()
    function_class.start()
    return game


def strip_inherited_metadata(game: Game) -> Game:
    """Return `game`, exposing only `best` if the function class inherits stale member metadata."""
    function_class = game.function_class
    if not (
        has_stale_metadata(function_class) or has_stale_metadata(function_class, ("shattered",))
    ):
        return game

    class OpaqueClass(FunctionClass):
        def best(self, examples: Examples, labels: Floats, loss: Loss) -> float | Best:
            return function_class.best(examples, labels, loss)

    opaque = OpaqueClass()
    opaque.game = game._replace(function_class=opaque)
    return opaque.game


def uses_loss_argument(game: Game, original: Game, examples: Examples) -> bool:
    """Return True unless the class's `best` is found to ignore its `loss` argument.

    A user's `best` may hard-code the scenario's loss. This function compares its results in the two
    games, on repeated examples with random labels.

    Parameters
    ----------
    game : Game
        The game with a substituted loss.
    original : Game
        The game with the scenario's loss.
    examples : ndarray
        The examples, of which the first 8 are used.

    Returns
    -------
    bool
        False if the losses differ but `best` returns the same non-zero value for both.

    Examples
    --------
    >>> from simlab.toolkit import uses_loss_argument
    >>> scenario = {"horizon": 8, "function_class": "monotone", "adversary": "stochastic"}
    >>> scenario["learners"] = {"a": "constant"}
    >>> absolute = simlab.play(scenario | {"loss": "absolute"})
    >>> squared = simlab.play(scenario | {"loss": "squared"})
    >>> uses_loss_argument(absolute.learner.game, squared.learner.game, squared.examples)
    True
    """
    if game.loss.shape() == original.loss.shape():
        return True
    # No function fits two labels at one example, so the best loss cannot be 0 under both.
    probes = make_read_only(examples[: _PROBE_ROUND_COUNT // 2].repeat(2, axis=0))
    labels = make_read_only(np.random.default_rng(0).uniform(*game.label_range, len(probes)))
    pairs = labels, labels[::-1]
    if np.array_equal(game.loss.value(*pairs), original.loss.value(*pairs)):
        return True
    games, rounds = (game, original), [len(probes)]
    losses = [compute_best_losses(item, probes, labels, rounds)[0].item() for item in games]
    return not (losses[0] and math.isclose(*losses))


def require_loss_argument_used(game: Game, original: Game, examples: Examples) -> None:
    if not uses_loss_argument(game, original, examples):
        raise InputError("ignores the `loss` argument of `best`.")


def compute_best_losses(
    game: Game, examples: Examples, labels: Any, rounds: Sequence[int]
) -> tuple[Floats, Floats]:
    """Return upper and lower bounds on the best loss after each round count in `rounds`."""
    losses, gaps = np.array(compute_best_by_round(game, examples, labels, rounds)).T
    return losses, losses - gaps


def is_within_label_range(game: Game, examples: Examples) -> bool:
    """Return True if every member's values at `examples` lie in `game.label_range`.

    Parameters
    ----------
    game : Game
        The game whose function class is tested.
    examples : ndarray
        The examples at which a finite class's members are evaluated.

    Returns
    -------
    bool
        For a class whose members cannot be listed, the negation of its `unbounded` attribute.

    Examples
    --------
    >>> from simlab.toolkit import is_within_label_range
    >>> scenario = {"horizon": 8, "function_class": "thresholds", "adversary": "stochastic"}
    >>> played = simlab.play(scenario | {"learners": {"a": "constant"}})
    >>> is_within_label_range(played.learner.game, played.examples)
    True
    """
    experts, (low, high) = get_listed_experts(game.function_class), game.label_range
    if experts is None:
        return not game.function_class.unbounded
    tables = (table for _, table in experts.net(0.0).iter_blocks(examples))
    return all(low <= table.min() and table.max() <= high for table in tables)


ABSOLUTE_LOSS, SQUARED_LOSS = Absolute(), Squared()
