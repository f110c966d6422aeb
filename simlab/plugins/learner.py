"""The base classes of online, transductive and forecast learners."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from simlab.arrays import Example, Examples, Floats, make_read_only
from simlab.compiler import uncompiled
from simlab.compiler.interfaces import Interface
from simlab.core.cost import Cost, ExecutionProfile
from simlab.core.draw import Draw as Draw
from simlab.core.errors import InputError
from simlab.forecasts.sequences import ExampleSequence
from simlab.loading.spec import Spec
from simlab.plugins.component import Component
from simlab.plugins.game import Game
from simlab.plugins.game_statistics import StatisticsDescriptor
from simlab.plugins.method_markers import mark_forwarding
from simlab.plugins.method_reads import HORIZON_AND_BOUNDS, LABEL_RANGE, reads_example, reads_game
from simlab.plugins.overrides import get_definition_depth, get_inheritors, get_method_depth


class Learner(Component):
    """An online learner: define `predict`, and usually `update` and `bound`.

    In each round, `predict` receives an example, and `update` then receives its label. After the
    game, `bound` may return a regret bound. `start` initializes the state. All else is optional:

    - Bounds: `no_bound`, `is_random`, `declares_independent_draws`, `played`,
      `bound_covers_delays`, `no_bound_reason`.
    - Inputs: `needs_examples`, `needs_forecast`, `needs_horizon_or_bounds`, `needs_label_range`,
      `on_forecast`, `takes_missing_values`, `takes_series`.
    - Reporting: `record_round`, `recorded_by_round`, `get_statistics`, `game_notes`, `restarts`,
      `clipped_predictions`.
    - Speed: `play`, `start_epoch`, `rough_cost`, `takes_stand_ins`.
    - Composition: `sublearner`, `enter`.

    Attributes
    ----------
    played : GameStatistics
        The game's `mistakes`, `total_delay`, `forecast_error`, `best_loss` and `best_values`. It is
        available only in `bound` and `get_statistics`.
    bound_covers_delays : bool
        Whether `bound` accounts for `self.game.delayed`. If False, `bound` is not called in a game
        with delays.
    no_bound_reason : str or None
        The reason why `bound` returned None, as set by `no_bound`.
    takes_missing_values : bool
        Whether any or all coordinates of `x` may be NaN. If True, a backtest keeps incomplete rows.
    takes_series : bool
        Whether, in a table with `series`, `x` ends with the series index (`game.has_series`).
    restarts : int or None
        The number of restarts, excluding the first start. A learner that restarts sets it.
    clipped_predictions : int or None
        The number of another model's outputs that the learner clipped to the label range.
    takes_stand_ins : bool
        Whether exact examples may be replaced by the nearest floats that have the same order.

    Examples
    --------
    >>> class LastLabelLearner(simlab.Learner):
    ...     def start(self):
    ...         self.last = self.game.label_middle
    ...     def predict(self, t, x):
    ...         return self.last
    ...     def update(self, t, x, y):
    ...         self.last = y
    >>> live = simlab.learner(LastLabelLearner, label_range=(0, 1))
    >>> live.update(0.3, 1.0)
    >>> live.predict(0.7)
    1.0
    """

    @abstractmethod
    def predict(self, t: int, x: Example) -> float:
        """Predict the label of round `t`.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : float or ndarray
            The example of round `t`.

        Returns
        -------
        float or Draw
            A prediction within the label range, or within `self.game.prediction_set`.
        """

    def update(self, t: int, x: Example, y: float) -> None:
        """Learn the label of round `t`. With delays, later rounds may already be predicted.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : float or ndarray
            The example of round `t`.
        y : float
            The label of round `t`, after noise.
        """

    def bound(self) -> float | None:
        """Return an upper bound on the regret of this game. It is called after the last round.

        Returns
        -------
        float or None
            The bound, or None if no theorem covers this game.
        """
        return None

    # Bounds

    bound_covers_delays: ClassVar[bool] = False
    no_bound_reason: str | None = None
    played = StatisticsDescriptor()

    def no_bound(self, reason: str) -> float | None:
        """Record why there is no bound. In `bound`, write `return self.no_bound(reason)`.

        Parameters
        ----------
        reason : str
            A sentence for the report, such as "The loss is not convex."

        Returns
        -------
        None
            The value for `bound` to return.
        """
        self.no_bound_reason = reason
        return None

    def is_random(self) -> bool:
        """Return True if `bound` holds only in expectation over the learner's random draws.

        Returns
        -------
        bool
            By default, whether the default `play` has received a `Draw` from `predict`.
        """
        return self._has_drawn

    def declares_independent_draws(self) -> bool | None:
        """Return True if no draw affects the learner's state or the mean of any `Draw`.

        One game can then refute a bound in expectation. It is called after the last round.

        Returns
        -------
        bool or None
            By default None, for which simlab tries to prove the property from the learner's code.
        """
        return None

    # Inputs

    takes_missing_values: ClassVar[bool] = False
    takes_series: ClassVar[bool] = False

    def needs_examples(self) -> bool:
        """Return True if the learner needs all examples in advance. It is called before `start`.

        Returns
        -------
        bool
            False by default, and True for a `TransductiveLearner`.
        """
        return False

    def needs_forecast(self) -> bool:
        """Return True if the learner reads `self.game.forecast`. It is called before `start`.

        Returns
        -------
        bool
            False by default, and True for a `ForecastLearner`.
        """
        return False

    def needs_horizon_or_bounds(self) -> bool:
        """Return True if the learner reads `self.game.horizon` or `self.game.bounds`.

        Returns
        -------
        bool
            If True (the default), a live learner stores its rounds, and replays them when the
            horizon or the bounds grow.
        """
        return True

    def needs_label_range(self) -> bool:
        """Return True if the learner uses `label_range` other than for clipping.

        Returns
        -------
        bool
            True by default. If False, a table without `label_range` leaves the range unbounded.
        """
        return True

    @mark_forwarding
    def on_forecast(self, t: int) -> None:
        """Handle a new `self.game.forecast`. It is called only for forecast learners.

        Parameters
        ----------
        t : int
            The round that is predicted next, counted from 0.
        """

    # Reporting

    restarts: Any = None
    clipped_predictions: int | None = None

    @uncompiled
    def record_round(self, t: int, /, **quantities: Any) -> None:
        """Record quantities for the report, as in `self.record_round(t, rate=self.rate)`.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        **quantities : float or array_like
            The values by name. Each name must have the same shape in every round.
        """
        if t < self.game.horizon:
            for name, value in quantities.items():
                row = np.array(value, np.float64)  # a copy, since `value` may change in place
                if name not in self._quantities:
                    self._quantities[name] = np.full((self.game.horizon, *row.shape), np.nan)
                if row.shape != (shape := self._quantities[name].shape[1:]):
                    raise ValueError(f"`{name}` has shape {row.shape}, expected {shape} as before")
                self._quantities[name][t] = row

    def recorded_by_round(self) -> dict[str, Any]:
        """Return the learner's recorded quantities. It is called after the last round.

        Returns
        -------
        dict of str to ndarray
            An array with one row per round for each name. By default these are the values passed to
            `record_round`, with NaN in the other rounds.
        """
        return dict(self._quantities)

    def get_statistics(self) -> dict[str, float]:
        """Return numbers that describe this game. It is called after the last round.

        Each is a column of summary.csv, and a variable in bounds, claims and plots.

        Returns
        -------
        dict of str to float
            The numbers by name. A name is an identifier that simlab does not use itself.
        """
        return {}

    def game_notes(self) -> list[str]:
        """Return notes to show beside the results. It is called after the last round.

        Returns
        -------
        list of str
            Sentences about this game.
        """
        return []

    # Speed

    takes_stand_ins: ClassVar[bool] = False

    def play(self, t: int, examples: Examples, labels: Floats) -> Floats:
        """Play a batch of consecutive rounds. Subclasses may override this method to vectorize.

        Parameters
        ----------
        t : int
            The first round of the batch, counted from 0.
        examples, labels : ndarray
            The batch, with one row per round.

        Returns
        -------
        ndarray
            Exactly the predictions that calling `predict` and `update` in each round would give.
        """
        predictions = np.empty_like(labels)
        for step, (x, y) in enumerate(zip(list_rows(examples), list_rows(labels), strict=True)):
            predictions[step : step + 1] = self._track_draw(self.predict(t + step, x))
            self.update(t + step, x, y)
        return predictions

    def start_epoch(self, first: int, horizon: int) -> bool:
        """Reset a `base` learner in place, for an epoch on the new `self.sequence`.

        The epoch's rounds count from 0. `bound` must then cover all the epochs.

        Parameters
        ----------
        first : int
            The epoch's first round in the enclosing game.
        horizon : int
            The number of rounds in the epoch, which is at most that of the first epoch.

        Returns
        -------
        bool
            True if the learner was reset. If False (the default), a new learner is built.
        """
        return False

    def rough_cost(self, pace: ExecutionProfile) -> Cost:
        """Estimate the learner's cost. This method runs before `start`, and must be fast.

        Parameters
        ----------
        pace : ExecutionProfile
            How the kernel will divide the game into batches.

        Returns
        -------
        Cost
            The CPU seconds and peak bytes. The default suits a learner with cheap rounds.
        """
        return Cost(5e-6 if pace.single else 5e-7, 32) * self.game.horizon

    # Composition

    def sublearner[LearnerT: Learner](
        self,
        spec: Spec[LearnerT],
        game: Game | None = None,
        sequence: ExampleSequence | None = None,
    ) -> LearnerT:
        """Build and start another learner.

        Parameters
        ----------
        spec : Spec
            The learner to build, usually a parameter of this one.
        game : Game, optional
            The sublearner's game. Default: `self.game`.
        sequence : ExampleSequence, optional
            The sublearner's examples. Default: those of this learner.

        Returns
        -------
        Learner
            The started sublearner.
        """
        game = game or self.game
        learner = spec.build(game, self._spawn_seed())
        learner.enter(game, self._sequence if sequence is None else sequence)
        return learner

    def enter(self, game: Game, sequence: ExampleSequence | None) -> None:
        """Attach the learner to `game`, and call `start`. simlab and `sublearner` call this.

        Parameters
        ----------
        game : Game
            The game. Its forecast is hidden unless `needs_forecast` returns True.
        sequence : ExampleSequence or None
            The examples of all rounds. They are discarded unless `needs_examples` returns True.
        """
        if game.has_series and _may_misread_series(type(self)):
            raise InputError(
                f"{type(self).__name__} reads `x` and inherits `takes_series`, so the last "
                "coordinate of `x` is the series index. If the class handles that index, set "
                "`takes_series = True` on the class. With `takes_series = False`, `x` has no such "
                "coordinate, and the parent learner treats all the rows as one series."
            )
        self.game = game._replace(feed=None) if game.feed and not self.needs_forecast() else game
        if self.needs_examples():
            self._sequence = sequence
        self.start()
        if self.game.feed and (uses_play(self) or not hasattr(self.on_forecast, "is_forwarding")):
            self.game.feed.state.has_listener = True

    # Framework internals

    kind: ClassVar[str] = "learner"
    __interface__ = Interface(
        "learner",
        {
            "predict": "int example -> prediction",
            "update": "int example label -> None",
            "start_epoch": "int int -> bool",
        },
        returns_vector_labels=lambda learner: (
            hasattr(learner, "game") and bool(learner.game.label_shape)
        ),
        returns_draws=lambda learner: learner.is_random(),
    )
    __entries__ = "predict", "update"
    __transient__: ClassVar[tuple[str, ...]] = "_quantities", "_arguments", "_configured", "_seed"
    """The attributes that no prediction depends on, which a search's snapshots exclude."""
    __uses_prediction_set__: ClassVar[bool] = False
    """Whether a built-in learner predicts in `game.prediction_set`, and not the label range."""
    _sequence: ExampleSequence | None = None
    _has_drawn = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Reset the bound and the fast paths that the subclass's overrides invalidate.
        round_depth = min(get_definition_depth(cls, "predict"), get_definition_depth(cls, "update"))
        depths = {
            "play": round_depth,
            "bound": round_depth,
            "start_epoch": get_method_depth(cls),
            "takes_stand_ins": get_method_depth(cls),
        }
        for name, depth in depths.items():
            if get_definition_depth(cls, name) > depth:
                setattr(cls, name, getattr(Learner, name))
        # Reset an inherited declaration about an input if the subclass's code reads that input.
        readers: dict[str, Callable[[tuple[type, ...]], bool]] = {
            "needs_horizon_or_bounds": partial(reads_game, attributes=HORIZON_AND_BOUNDS),
            "needs_label_range": partial(reads_game, attributes=LABEL_RANGE),
            "takes_missing_values": reads_example,
        }
        for name, reads_input in readers.items():
            default = getattr(Learner, name)
            if getattr(cls, name) is not default and reads_input(get_inheritors(cls, name)):
                setattr(cls, name, default)

    @property
    def _can_compile(self) -> bool:
        game = getattr(self, "game", None)  # unset while the user trains an instance
        return game is not None and not (game.exact or game.complex_labels)

    @cached_property
    def _quantities(self) -> dict[str, Floats]:
        return {}

    def _track_draw(self, prediction: Any) -> Any:
        """Return `prediction`, and record whether it is a `Draw`, which an array would not show."""
        if isinstance(prediction, Draw):
            self._has_drawn = True
        return prediction


class TransductiveLearner(Learner):
    """A learner that knows all the examples in advance. It can be the `base` of `restart`.

    Examples
    --------
    >>> class Rank(simlab.TransductiveLearner):
    ...     def predict(self, t, x):
    ...         return float((self.examples < x).mean())
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> float(simlab.play(scenario | {"learners": {"rank": Rank}}).predictions.max())
    0.9
    """

    def needs_examples(self) -> bool:
        return True

    @property
    def sequence(self) -> ExampleSequence:
        """The examples as a lazy sequence, so that a restart computes only the entries it reads."""
        assert self._sequence is not None, "`sequence` is not set before start()"
        return self._sequence

    @cached_property
    def examples(self) -> Examples:
        """The examples of all rounds, as a read-only array."""
        return make_read_only(self.sequence.get_values(0, len(self.sequence)))


class ForecastLearner(Learner):
    """A learner that reads the Predictor's forecast, `self.game.forecast`.

    Examples
    --------
    >>> class Lookahead(simlab.ForecastLearner):
    ...     def predict(self, t, x):
    ...         return float(self.game.forecast[self.game.horizon - 1])
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": "stochastic"}
    >>> played = simlab.play(scenario | {"predictor": "perfect", "learners": {"a": Lookahead}})
    >>> bool(played.predictions[0] == played.examples[-1])
    True
    """

    def needs_forecast(self) -> bool:
        return True


def uses_play(learner: Learner) -> bool:
    """Return True if the kernel should pass batches of rounds to `learner.play`.

    Parameters
    ----------
    learner : Learner
        A started learner.

    Returns
    -------
    bool
        Whether the learner overrides `play`, and any `enable_if` condition holds.

    Examples
    --------
    >>> from simlab.toolkit import uses_play
    >>> class ZeroLearner(simlab.Learner):
    ...     def predict(self, t, x):
    ...         return 0.0
    >>> uses_play(ZeroLearner())
    False
    """
    play = type(learner).play
    return bool(play.condition(learner)) if hasattr(play, "condition") else play is not Learner.play


def _may_misread_series(plugin: type[Learner]) -> bool:
    """Return True if `plugin` only inherits `takes_series` and may read the series coordinate."""
    inheritors = get_inheritors(plugin, "takes_series")
    return plugin.takes_series and reads_example(inheritors, ignore_constant_index=True)


def list_rows(array: Examples) -> list[Any]:
    """Return the rows of `array` as Python floats, exact numbers or vectors."""
    return list(array.tolist() if array.ndim == 1 else array)
