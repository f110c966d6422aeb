"""Adversaries whose labels are vectors or complex numbers."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import simlab
from simlab.arrays import Example, Examples, Floats
from simlab.spaces.labels import count_outputs, to_label_rows
from simlab.toolkit import MAX_DIMENSION, StreamMetadata, is_compiled, jit

from .stochastic import Stochastic


class VectorStochastic(Stochastic):
    """`stochastic`, with labels that are vectors or complex numbers.

    `label_range` and `noise` apply to each real coordinate. The default `target` is a random class
    member, and a real-valued target gives all coordinates the same value. Under the loss
    `squared`, the class must be `linear`, `rkhs` or, for complex labels, `analytic`. Under the loss
    `linear`, it must be `ball` or `simplex`.

    Parameters
    ----------
    outputs : int, optional
        The number of values in a label. Default: 2 real values, or 1 complex value.
    complex_labels : bool
        Whether the values are complex.
    targets : list of Function, optional
        An alternative to `target`: one function per real coordinate, with each real part before its
        imaginary part.

    Examples
    --------
    >>> scenario = {"horizon": 5, "loss": "squared", "function_class": "rkhs"}
    >>> scenario["learners"] = {"aar": "aar"}
    >>> simlab.play({**scenario, "adversary": "vector_stochastic"}).labels.shape
    (5, 2)
    """

    outputs: int | None = simlab.key(None, ge=1, le=MAX_DIMENSION)
    complex_labels: bool = False
    targets: list[simlab.Spec[simlab.Function]] | None = None

    @property
    def _unused_parameters(self) -> tuple[str, ...]:
        """The parameters that need not suit the game. The default `target` needs a class."""
        return () if self.targets is None else ("target",)

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        count = self.outputs or (1 if self.complex_labels else 2)
        return super().describe(label_range)._replace(label_shape=(count,) if count > 1 else ())

    def check_game(self) -> None:
        if self.targets is not None and len(self.targets) != (count := count_outputs(self.game)):
            raise simlab.InputError(
                f"{len(self.targets)} functions for {count} real coordinates. Set one function per "
                "coordinate in `targets`, or change `outputs`.",
                ("targets",),
            )

    def evaluate_target(self, examples: Examples) -> Floats:
        if self.targets is None:
            return self._as_labels(self._as_coordinates(super().evaluate_target(examples)))
        columns = [
            self._as_coordinates(self.part(spec, number=1 + axis)(examples))[:, axis]
            for axis, spec in enumerate(self.targets)
        ]
        return self._as_labels(np.column_stack(columns))

    def _as_coordinates(self, values: Any) -> Floats:
        if np.ndim(values) == 1 and not np.iscomplexobj(values):
            column = np.asarray(values, np.float64)[:, None]
            return np.repeat(column, count_outputs(self.game), axis=1)
        return to_label_rows(values, self.game, 0.0)

    def _as_labels(self, rows: Floats) -> NDArray[Any]:
        """Convert `rows` to labels without clipping, so that out-of-range targets are rejected."""
        numbers = np.ascontiguousarray(rows).view(np.complex128 if self.complex_labels else float)
        return numbers.reshape(len(rows), *self.game.label_shape)


@jit
class VectorGreedy(VectorStochastic):
    """`greedy`, with labels that are vectors or complex numbers.

    Each real coordinate of a label is an endpoint of the label range. Under the class `ball`, each
    label has the maximum norm instead. The other parameters are those of `vector_stochastic`.

    Parameters
    ----------
    labels : str
        `flip` selects the label on which the prediction does worst against the middle prediction.
        `push` selects the label on which it does worst against the target.

    Examples
    --------
    >>> scenario = {"horizon": 2, "loss": "squared", "function_class": "rkhs"}
    >>> scenario["learners"] = {"aar": "aar"}
    >>> simlab.play({**scenario, "adversary": "vector_greedy"}).labels.tolist()
    [[1.0, 1.0], [0.0, 0.0]]
    """

    labels: Literal["flip", "push"] = "flip"

    @property
    def _unused_parameters(self) -> tuple[str, ...]:
        return ("target",) if self.labels == "flip" else super()._unused_parameters

    def commit_examples(self) -> Examples:
        examples, game = super().commit_examples(), self.game
        self._label_set, self._is_linear = game.label_set, game.loss.is_inner_product
        self._has_real_labels = game.real_labels
        self._pivots = game.prediction_set.centre[None].copy()
        if self.labels == "push":
            self._pivots = self._as_coordinates(self.evaluate_target(examples))
        return examples

    def choose_label(self, t: int, x: Example, prediction: Any) -> Any:
        if self._has_real_labels:
            return float(self._choose_coordinates(t, np.full(1, prediction))[0])
        if is_compiled():
            return self._choose_coordinates(t, prediction)
        coordinates = self._choose_coordinates(t, to_label_rows([prediction], self.game, 0.0)[0])
        return self._as_labels(coordinates[None])[0]

    def _choose_coordinates(self, t: int, prediction: Floats) -> Floats:
        offset = prediction - self._pivots[t % len(self._pivots)]
        if not self._is_linear:
            return self._label_set.maximize(-offset)
        if not offset.any():  # Equal coordinates would cost no regret on the simplex.
            offset[-1] = -1.0
        return self._label_set.maximize(offset)
