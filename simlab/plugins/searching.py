"""Adversaries that evaluate strategies on copies of the learner before the game."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from simlab.arrays import Example, Examples, Floats, Integers
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.adversary import Adversary
from simlab.plugins.game import Game
from simlab.plugins.parameters import key
from simlab.plugins.predictor import Predictor

DEFAULT_TRIALS = 10_000
_NESTED_ERROR = "a searching adversary must be the scenario's `adversary`, and not a subcomponent."


class ForecastErrors(NamedTuple):
    """The forecast mistakes that are injected into a Predictor.

    Attributes
    ----------
    rounds : ndarray of int
        The rounds of the mistakes, counted from 0.
    values : ndarray
        The wrong forecast for each of `rounds`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import ForecastErrors
    >>> errors = ForecastErrors(np.array([4, 0, 2]), np.array([0.1, 0.2, 0.3]))
    >>> errors.resize(3, horizon=10).rounds.tolist()
    [2, 4, 9]
    """

    rounds: Integers
    values: Floats

    def resize(self, count: int, horizon: int) -> ForecastErrors:
        """Truncate or pad the errors to exactly `count` distinct rounds, excluding round 0.

        Parameters
        ----------
        count : int
            The number of errors.
        horizon : int
            The number of rounds in the game.

        Returns
        -------
        ForecastErrors
            The errors, sorted by round. Padding uses the last unused rounds, with NaN values.
        """
        rounds, indices = np.unique(self.rounds, return_index=True)
        indices = indices[(rounds > 0) & (rounds < horizon)][:count]
        rounds, values = self.rounds[indices], self.values[indices]
        if missing_count := count - len(rounds):
            unused = np.setdiff1d(np.arange(1, horizon), rounds)[-missing_count:]
            filler = np.full((missing_count, *values.shape[1:]), np.nan)
            padded = ForecastErrors(np.append(rounds, unused), np.concatenate((values, filler)))
            return padded.resize(count, horizon)
        return ForecastErrors(rounds, values)


class Attack(NamedTuple):
    """The choices of a search for one game. A field that is None keeps the scenario's value.

    Attributes
    ----------
    adversary : str, dict, Spec or None
        The adversary, in any form that a scenario accepts.
    errors : ForecastErrors or None
        The Predictor's mistakes.
    seed : int or None
        The seed of the game.

    Examples
    --------
    >>> from simlab.toolkit import Attack
    >>> Attack.from_value("greedy")
    Attack(adversary='greedy', errors=None, seed=None)
    """

    adversary: Any = None
    errors: ForecastErrors | None = None
    seed: int | None = None

    @classmethod
    def from_value(cls, value: Any) -> Attack:
        """Convert an adversary to an `Attack`.

        Parameters
        ----------
        value : object
            An `Attack`, or an adversary in any form that a scenario accepts.

        Returns
        -------
        Attack
            `value` itself if it is an `Attack`.
        """
        return value if isinstance(value, cls) else cls(value)


class ErrorInjectingPredictor(Predictor):
    """A Predictor with exactly `count_mistakes()` mistakes, which a search may choose.

    A subclass needs the parameter `pattern`. With the pattern `worst`, a search runs before each
    game. `simlab refute` also chooses the mistakes if the pattern is `random`.

    Attributes
    ----------
    chosen : ForecastErrors or None
        The mistakes that the search sets for one game. A value that would not be a mistake is
        replaced by one that is.

    Examples
    --------
    >>> spec = simlab.Spec.parse(simlab.Predictor, {"type": "faulty", "mistakes": 2})
    >>> spec.plugin.get_pattern(spec.keys)
    'random'
    """

    chosen: ClassVar[ForecastErrors | None] = None

    @classmethod
    def get_pattern(cls, parameters: dict[str, Any]) -> str | None:
        """Return the pattern by which the mistakes are positioned.

        Parameters
        ----------
        parameters : dict
            The Predictor's parameters.

        Returns
        -------
        str or None
            The value of `pattern`, or None if the mistakes are already fixed.
        """
        return None if "chosen" in parameters else str(parameters["pattern"])

    @abstractmethod
    def count_mistakes(self) -> int:
        """Count the mistakes of a game. It is called before `start`.

        Returns
        -------
        int
            The exact number, which is also the number that a search chooses.
        """

    def rough_mistakes(self) -> float:
        return self.count_mistakes()

    @classmethod
    @abstractmethod
    def get_searcher(cls, parameters: dict[str, Any]) -> Any:
        """Return the adversary that chooses the mistakes if the scenario's does not search.

        Parameters
        ----------
        parameters : dict
            The Predictor's parameters.

        Returns
        -------
        object
            A `SearchingAdversary`, in any form that a scenario accepts.
        """

    @classmethod
    @abstractmethod
    def encode_errors(cls, parameters: dict[str, Any], errors: ForecastErrors) -> dict[str, Any]:
        """Return the parameters with which a scenario reproduces `errors`.

        Parameters
        ----------
        parameters : dict
            The Predictor's current parameters.
        errors : ForecastErrors
            The mistakes to reproduce.

        Returns
        -------
        dict
            The new parameters.
        """


class PrivateGame(NamedTuple):
    """The result of one game against a new copy of the learner.

    Attributes
    ----------
    score : float
        The objective to maximise: an unbiased estimate of the regret. In `simlab refute` it is
        relative to the learner's bound.
    regret : float
        The regret of the game.
    best_loss_gap : float
        The maximum amount by which the true regret exceeds `regret`.
    examples, predictions, labels : ndarray
        The transcript, with one row per round.
    attack : Attack
        The attack that was played.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import Attack, PrivateGame
    >>> rows = np.zeros(3)
    >>> game = PrivateGame(1.0, 1.0, 0.0, rows, rows, rows, Attack("greedy"))
    >>> game.to_fixed_attack().adversary.name
    'FixedStream'
    """

    score: float
    regret: float
    best_loss_gap: float
    examples: Examples
    predictions: Floats
    labels: Floats
    attack: Attack = Attack()

    def to_fixed_attack(self) -> Attack:
        """Return an attack that replays this game's stream against any learner.

        Returns
        -------
        Attack
            `attack`, with its adversary, if it has one, replaced by a fixed stream.
        """
        if self.attack.adversary is None:
            return self.attack
        return self.attack._replace(adversary=fixed_stream(self.examples, self.labels))


class StreamGrid(NamedTuple):
    """The finite set of streams that an exhaustive search covers.

    Attributes
    ----------
    labels : ndarray
        The values that a label can take, one per row.
    points : ndarray
        The values that an example can take, one per row.
    examples : ndarray or None
        The example of each round. If given, it replaces `points`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import StreamGrid
    >>> print(StreamGrid(np.array([0.0, 1.0]), np.array([0.5])))
    0/1 labels at one example
    """

    labels: Floats
    points: Examples
    examples: Examples | None = None

    def __str__(self) -> str:
        labels = f"labels from a grid of {len(self.labels)} vectors"
        if self.labels.ndim == 1:
            labels = "/".join(f"{label:g}" for label in self.labels) + " labels"
        points = "one example" if len(self.points) == 1 else f"{len(self.points)} examples"
        return f"{labels} at {points if self.examples is None else 'the given examples'}"


class PrivateGameRunner(ABC):
    """A runner of unrecorded games with the scenario's class, loss, noise, Predictor and timing.

    Attributes
    ----------
    notes : list of str
        Sentences about the search. Append to the list, and the run shows them beside its results.
    mistake_count : int
        The number of forecast errors that an `Attack` may choose.
    can_choose_stream : bool
        Whether an `Attack` may replace the adversary.
    is_finished : bool
        Whether the caller has its answer, such as a counterexample, so that the search can return.
    has_default_trials : bool
        Whether the caller chose `trials` for whole games, so that cheaper trials may exceed it.
    can_choose_seed : bool
        Whether an `Attack` may set the seed, and the games so far have used random numbers.
    hints : tuple
        Picklable values that only the searching adversary reads. With `simlab refute --rate`, the
        tuple that one search assigns is passed to searches at other horizons.

    Examples
    --------
    >>> class FirstTrialAdversary(simlab.SearchingAdversary):
    ...     def search(self, games):  # `games` is a PrivateGameRunner
    ...         return next(filter(games.accepts, ["greedy", "stochastic"]))
    """

    notes: list[str]
    mistake_count: int = 0
    can_choose_stream = True
    can_choose_seed = False
    is_finished = False
    has_default_trials = False
    hints: tuple[Any, ...] = ()

    @abstractmethod
    def accepts(self, adversary: Any) -> bool:
        """Return True if all the players accept `adversary`.

        Parameters
        ----------
        adversary : object
            An adversary, in any form that a scenario accepts.

        Returns
        -------
        bool
            False if, for example, a transductive learner needs examples that are not committed.
        """

    @abstractmethod
    def play(self, adversary: Any) -> PrivateGame:
        """Play one private game, with its own random numbers.

        Parameters
        ----------
        adversary : object
            An `Attack`, or an adversary in any form that a scenario accepts. Its examples must lie
            within the searching adversary's `game.bounds`.

        Returns
        -------
        PrivateGame
            The result of the game.

        Raises
        ------
        GameError
            If the game fails.
        """

    @abstractmethod
    def open_session(self, attack: Any) -> Any:
        """Build the players of a fixed stream once, for fast replays with other labels.

        Parameters
        ----------
        attack : object
            The result of `fixed_stream`, or an `Attack` that holds one.

        Returns
        -------
        GameSession or None
            None if the game has noise or exact examples, or the learner cannot be copied.
        """

    @abstractmethod
    def search_exhaustively(self, grid: StreamGrid) -> Attack:
        """Find the stream on `grid`, and the Predictor's mistakes, with the maximum regret.

        Parameters
        ----------
        grid : StreamGrid
            The possible labels and examples.

        Returns
        -------
        Attack
            The exact worst case.

        Raises
        ------
        InputError
            If the game is random, or the search needs too many states.
        """


class SearchingAdversary(Adversary):
    """An adversary that plays private games to choose the adversary of the recorded game.

    Parameters
    ----------
    trials : int
        The number of private games to play.

    Examples
    --------
    >>> class MaxRegretAdversary(simlab.SearchingAdversary):
    ...     def search(self, games):
    ...         return max(["stochastic", "greedy"], key=lambda name: games.play(name).score)
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": MaxRegretAdversary}
    >>> simlab.play(scenario | {"learners": {"a": "constant"}}).learner_loss
    5.0
    """

    trials: int = key(DEFAULT_TRIALS, ge=1, le=10**8)

    @abstractmethod
    def search(self, games: PrivateGameRunner) -> Any:
        """Choose the adversary of the recorded game, after at most `trials` private games.

        Parameters
        ----------
        games : PrivateGameRunner
            The runner of the private games.

        Returns
        -------
        object
            An adversary, in any form that a scenario accepts.
        """

    def build_grid(self) -> StreamGrid:
        """Return the streams that `simlab refute` searches exhaustively.

        Returns
        -------
        StreamGrid
            By default the two ends of the label range, at the middle of the bounds. For vector
            labels, the two extreme labels along each axis.
        """
        game, (low, high) = self.game, self.game.bounds
        labels = np.array(game.label_range, float)
        if game.label_shape:
            axes = list_axis_directions(game)
            labels = np.unique(list(map(game.label_set.maximize, [*axes, *-axes])), axis=0) + 0.0
        return StreamGrid(labels, np.array([(low + high) / 2]))

    # These overrides make validation accept every learner. The result of `search` plays instead.
    def commit_examples(self) -> Examples:
        raise InputError(_NESTED_ERROR)

    def choose_label(self, t: int, x: Example, prediction: float) -> float:
        raise InputError(_NESTED_ERROR)


def list_axis_directions(game: Game) -> Floats:
    """Return the direction of each coordinate axis, as a search over vector labels uses it.

    Parameters
    ----------
    game : Game
        A game with vector labels.

    Returns
    -------
    ndarray
        One direction per row. Unless the labels lie in a ball, the other coordinates are negative,
        so that the extreme label in that direction singles out one coordinate.

    Examples
    --------
    >>> from simlab.toolkit import list_axis_directions
    >>> scenario = {"horizon": 1, "loss": "linear", "function_class": "simplex"}
    >>> scenario |= {"adversary": "vector_greedy", "learners": {"a": "constant"}}
    >>> list_axis_directions(simlab.play(scenario).learner.game).tolist()
    [[0.5, -0.5], [-0.5, 0.5]]
    """
    size = game.label_shape[0]
    return np.eye(size) - (0 if game.function_class.get_label_set() else 1 / size)


class FixedStream(Adversary):
    """An adversary that commits the given examples, labels and recorded forecasts."""

    examples: Any
    labels: Any
    forecasts: Any

    def commit_examples(self) -> Any:
        return self.examples

    def commit_labels(self, examples: Examples) -> Any:
        return self.labels

    def recorded_forecasts(self) -> Any:
        return self.forecasts


_FIXED_STREAM_SPEC = Spec(FixedStream, FixedStream, {})


def fixed_stream(
    examples: Examples, labels: Floats, forecasts: Examples | None = None
) -> Spec[FixedStream]:
    """Create the spec of an adversary that plays a given stream against any learner.

    Parameters
    ----------
    examples, labels : ndarray
        The stream, with one row per round.
    forecasts : ndarray, optional
        The recorded forecasts of the examples.

    Returns
    -------
    Spec
        The adversary. The arrays are neither validated nor copied.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import fixed_stream
    >>> fixed_stream(np.array([0.2, 0.8]), np.array([0.0, 1.0])).build().labels.tolist()
    [0.0, 1.0]
    """
    return _FIXED_STREAM_SPEC.sharing(examples=examples, labels=labels, forecasts=forecasts)
