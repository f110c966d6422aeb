"""The base classes of adversaries and of example sources."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike

from simlab.arrays import Example, Examples, Integers
from simlab.compiler.interfaces import Interface
from simlab.core.table_metadata import LagMetadata, TableMetadata, Timeline
from simlab.plugins.component import Component
from simlab.plugins.overrides import get_definition_depth, overrides_method


class StreamMetadata(NamedTuple):
    """The properties of a stream, which an adversary declares before the game is built.

    Attributes
    ----------
    bounds : tuple or list
        [low, high] for all coordinates, or a list with one such pair per coordinate.
    dimension : int or None
        The number of coordinates. Default: the number of pairs in `bounds`.
    exact : bool
        Whether the examples are exact numbers instead of floats.
    row_count : int or None
        The number of rounds that have data, which is the default and the maximum horizon.
    label_range : tuple of float or None
        The label range to use if the scenario sets none.
    label_shape : tuple of int
        () for scalar labels, and (k,) for vectors.
    complex_labels : bool
        Whether the labels are complex.
    has_recorded_forecasts : bool
        Whether `Adversary.recorded_forecasts` returns an array.
    notes : tuple of str
        Messages for the user, such as a count of skipped rows. They are stored in the manifest.
    hindsight_notes : tuple of str
        Messages about ranges that were inferred from the data, which a backtest does not use.
    columns, label_columns : tuple of str
        The name of each coordinate of the example, and of the label.
    timeline : Timeline or None
        The time of each round, if the rounds are in time order. It may be longer than `row_count`.
    columns_are_forecasts : bool
        Whether each coordinate of the example is an expert's forecast of the label.
    sleeping : bool
        Whether an example contains NaN, for a missing forecast or a missing field.
    label_delays : ndarray or None
        The minimum delay of each round's label, if the data records when labels became known.
    lags : LagMetadata or None
        The rounds in which earlier labels appear in examples.
    table : TableMetadata or None
        The additional metadata of a replayed table.

    Examples
    --------
    >>> simlab.Adversary().describe(None).bounds
    (0.0, 1.0)
    """

    bounds: Any = (0.0, 1.0)
    dimension: int | None = None
    exact: bool = False
    row_count: int | None = None
    label_range: tuple[float, float] | None = None
    label_shape: tuple[int, ...] = ()
    complex_labels: bool = False
    has_recorded_forecasts: bool = False
    notes: tuple[str, ...] = ()
    hindsight_notes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    timeline: Timeline | None = None
    columns_are_forecasts: bool = False
    sleeping: bool = False
    label_delays: Integers | None = None
    lags: LagMetadata | None = None
    table: TableMetadata | None = None


class Adversary(Component):
    """The player that chooses the examples and the labels.

    Define `choose_example` or `commit_examples`, and `choose_label` or `commit_labels`. Set
    `bounds`, `dimension` or `exact` unless the examples are floats in [0, 1], and `label_shape` or
    `complex_labels` unless the labels are real numbers.

    Attributes
    ----------
    default_learners : tuple of str
        The learners that play if the scenario names none.
    follows_forecast : bool
        Whether the examples copy the forecast, which excludes a Predictor with `sees_examples`.

    Examples
    --------
    >>> class OpposingAdversary(simlab.Adversary):
    ...     def choose_example(self, t):
    ...         return 0.5
    ...     def choose_label(self, t, x, prediction):
    ...         return float(prediction < 0.5)
    >>> scenario = {"horizon": 10, "adversary": OpposingAdversary, "learners": {"a": "constant"}}
    >>> simlab.play(scenario).learner_loss
    5.0
    """

    kind: ClassVar[str] = "adversary"
    __interface__ = Interface(
        "adversary",
        {
            "choose_example": "int -> example",
            "choose_label": "int example label -> label",
            "observe": "int example label -> None",
        },
        returns_vectors=lambda adversary: adversary.game.dimension > 1,
    )
    __entries__ = "choose_example", "choose_label", "observe"
    default_learners: ClassVar[tuple[str, ...]] = ()
    follows_forecast: ClassVar[bool] = False

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        """Declare the properties of the stream. It is called before `self.game` is set.

        Parameters
        ----------
        label_range : tuple of float or None
            The scenario's label range, if it sets one.

        Returns
        -------
        StreamMetadata
            By default, the adversary's attributes of the same names.
        """
        return StreamMetadata(
            bounds=getattr(self, "bounds", (0.0, 1.0)),
            dimension=getattr(self, "dimension", None),
            exact=getattr(self, "exact", False),
            label_shape=tuple(getattr(self, "label_shape", ())),
            complex_labels=getattr(self, "complex_labels", False),
        )

    def describe_experts(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        """Declare the stream for a function class that treats the coordinates as experts.

        Parameters
        ----------
        label_range : tuple of float or None
            The scenario's label range, if it sets one.

        Returns
        -------
        StreamMetadata
            By default, the result of `describe`.
        """
        return self.describe(label_range)

    def choose_example(self, t: int) -> Example:
        """Choose the example of round `t`.

        Parameters
        ----------
        t : int
            The round, counted from 0.

        Returns
        -------
        float or ndarray
            An example within the bounds.
        """
        raise NotImplementedError

    def commit_examples(self) -> ArrayLike:
        """Choose all the examples before the game.

        Without this method, players that need the examples in advance get those of a dry run.

        Returns
        -------
        array_like
            The examples, with one row per round.
        """
        raise NotImplementedError

    def choose_label(self, t: int, x: Example, prediction: float) -> float:
        """Choose the label of round `t`, given the learner's prediction.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : float or ndarray
            The example of round `t`.
        prediction : float
            The learner's prediction, or its mean if it is a `Draw`.

        Returns
        -------
        float
            The label before noise, within the label range.
        """
        raise NotImplementedError

    def commit_labels(self, examples: Examples) -> ArrayLike:
        """Choose all the labels before the game, which lets the kernel play rounds in batches.

        Parameters
        ----------
        examples : ndarray
            The committed examples.

        Returns
        -------
        array_like
            The labels before noise, with one row per round.
        """
        raise NotImplementedError

    def observe(self, t: int, x: Example, y: float) -> None:
        """Receive the label of round `t`.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : float or ndarray
            The example of round `t`.
        y : float
            The label after noise.
        """

    def get_statistics(self) -> dict[str, float]:
        """Return numbers that describe this game. It is called after the last round.

        Each is a column of summary.csv, and a variable in bounds, claims and plots.

        Returns
        -------
        dict of str to float
            The numbers by name. A name is an identifier that simlab does not use itself.
        """
        return {}

    def recorded_forecasts(self) -> Examples | None:
        """Return recorded forecasts of the committed examples, for the `column` Predictor.

        Returns
        -------
        ndarray or None
            The forecasts, with one row per round, or None if there are none.
        """
        return None

    @property
    def _can_compile(self) -> bool:
        game = getattr(self, "game", None)  # unset while the user trains an instance
        return game is not None and not (game.exact or game.complex_labels)


def is_committed(plugin: type[Adversary], move: str) -> bool:
    """Return True if an adversary class commits its examples, or its labels, before the game.

    Parameters
    ----------
    plugin : type
        The adversary class.
    move : {"example", "label"}
        The kind of move.

    Returns
    -------
    bool
        Whether the `commit_` method is overridden, no later in the method resolution order than the
        `choose_` method.

    Examples
    --------
    >>> from simlab.toolkit import is_committed
    >>> class Origin(simlab.Adversary):
    ...     def commit_examples(self):
    ...         return [0.0] * self.game.horizon
    >>> is_committed(Origin, "example"), is_committed(Origin, "label")
    (True, False)
    """
    commit, choose = f"commit_{move}s", f"choose_{move}"
    is_nearer = get_definition_depth(plugin, commit) <= get_definition_depth(plugin, choose)
    return overrides_method(plugin, commit) and is_nearer


class ExampleSource(Component):
    """A generator of a whole sequence of examples within the game's bounds.

    Examples
    --------
    >>> class MidpointSource(simlab.ExampleSource):
    ...     def draw(self):
    ...         return [sum(self.game.bounds) / 2] * self.game.horizon
    >>> adversary = {"type": "stochastic", "examples": MidpointSource, "target": "step"}
    >>> scenario = {"horizon": 3, "adversary": adversary, "learners": {"a": "constant"}}
    >>> simlab.play(scenario).examples.tolist()
    [0.5, 0.5, 0.5]
    """

    kind: ClassVar[str] = "examples"

    @abstractmethod
    def draw(self) -> Examples:
        """Draw the examples of the game.

        Returns
        -------
        ndarray
            The examples, with one row per round.
        """
