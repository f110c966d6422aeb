"""The games of a results directory, as arrays indexed by sweep point, learner and replicate."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simlab.analysis.estimates import (
    RELATIVE_TOLERANCE,
    Estimate,
    compute_mean,
    count_games,
    estimate_mean,
)
from simlab.analysis.formatting import abbreviate_values, format_value, get_component_name
from simlab.arrays import Booleans, Floats
from simlab.core.errors import InputError, suggest_name
from simlab.results import SUMMARY_COLUMNS, ResultTables
lazy from simlab.scenario.claims import RATE_KINDS, Axes, Claim
lazy from simlab.scenario.formulas import FORMULA_VARIABLES, evaluate_formula
lazy from simlab.scenario.parameters import resolve_parameter

type SweepIndex = tuple[int, ...]
"""An index along each axis of the sweep, optionally followed by a learner index."""
_LABEL_KEYS = ("description", "adversary")


class LearnerVariant(NamedTuple):
    """A learner with one combination of values of its swept parameters."""

    learner_index: int
    axis_indices: dict[int, int]
    """The index along each axis that sweeps this learner's parameters."""
    name_suffix: str
    """The parameter values as text, to append to the learner's name."""
    style_index: int
    """The index of the plot style, equal to `learner_index` for a learner's first variant."""

    def get_index(self, point: SweepIndex) -> SweepIndex:
        """Return the index of this variant's games at the sweep `point`."""
        return (*(self.axis_indices.get(n, i) for n, i in enumerate(point)), self.learner_index)


class GameArrays:
    """The summary's columns as arrays, indexed by the sweep's axes, learner and replicate.

    An entry is NaN if the game failed or the column does not apply to it.
    """

    def __init__(self, results: ResultTables) -> None:
        self.results = results
        self.scenario: dict[str, Any] = results.manifest["scenario"]
        self.axes: Axes = results.manifest["axes"]
        self.shape = tuple(len(next(iter(axis.values()))) for axis in self.axes)
        names = results.summary["learner"].unique(maintain_order=True)
        self.learners = list(dict.fromkeys([*self.scenario["learners"], *names]))
        self._columns: dict[str, Floats] = {}
        self._means: dict[str, Estimate] = {}

    @cached_property
    def claims(self) -> list[Claim]:
        return [Claim.model_validate(entry) for entry in self.scenario.get("expect") or []]

    @cached_property
    def horizon_axis(self) -> int | None:
        """The index of the axis that sweeps the horizon, or None if no rate should be fitted."""
        has_rate_claim = any(c.kind in RATE_KINDS and c.fit_variable == "T" for c in self.claims)
        for n, axis in enumerate(self.axes):
            adversaries = {get_component_name(value) for value in axis.get("adversary", [""])}
            if len(set(axis.get("horizon", ()))) > 1 and (has_rate_claim or len(adversaries) == 1):
                return n
        return None

    @cached_property
    def replicate_counts(self) -> Any:
        """The configured number of replicates at each sweep point."""
        for n, axis in enumerate(self.axes):
            if "replicates" in axis:
                shape = [-1 if other == n else 1 for other in range(len(self.axes))]
                return np.broadcast_to(np.reshape(axis["replicates"], shape), self.shape)
        return np.full(self.shape, self.scenario.get("replicates", 1))

    def __getitem__(self, column: str) -> Floats:
        if column not in self._columns:
            summary, replicate_count = self.results.summary, int(self.replicate_counts.max())
            values = np.full((*self.shape, len(self.learners), replicate_count), np.nan)
            if column in summary:  # Results from earlier releases have fewer columns.
                values[self._summary_indices] = summary[column].cast(pl.Float64).to_numpy()
            self._columns[column] = values
        return self._columns[column]

    def group_text_lines(self, column: str) -> dict[str, list[SweepIndex]]:
        """Map each distinct line of the text `column` to its sweep point and learner indices."""
        if column not in self.results.summary:
            return {}
        indices = pl.DataFrame({str(n): a for n, a in enumerate(self._summary_indices[:-1])})
        rows = indices.with_columns(self.results.summary[column])
        if column == "no_bound_reason":  # A game without a function class needs no bound.
            rows = rows.filter(self.results.summary["regret"].is_not_null())
        rows = rows.drop_nulls()
        groups: dict[str, dict[SweepIndex, None]] = {}
        for *index, text in rows.unique(maintain_order=True).iter_rows():
            for line in text.splitlines():
                groups.setdefault(line, {})[tuple(index)] = None
        return {line: list(group) for line, group in groups.items()}

    @cached_property
    def max_round_loss(self) -> Floats:
        """The loss's `range()`, by sweep point and learner; 0 for an unbounded loss."""
        return np.nan_to_num(compute_mean(self.max_regret / self["horizon"]), posinf=0)

    @cached_property
    def loss_floor(self) -> Floats:
        """The minimum total loss on any stream, by game. Earlier releases assumed 0."""
        return np.asarray(np.fmin(self["loss_floor"], 0))

    @cached_property
    def max_regret(self) -> Floats:
        """The maximum absolute regret on any stream, by game."""
        return self["greatest_loss"] - self.loss_floor

    @cached_property
    def has_infinite_loss(self) -> Booleans:
        """A mask by game of the games in which the learner's loss is infinite."""
        return np.asarray(np.isposinf(self["learner_loss"]))

    @cached_property
    def tolerance(self) -> Floats:
        """The absolute difference below which two sums of losses count as equal, by game."""
        size = np.where(self.has_infinite_loss, 0, abs(self["learner_loss"]))
        size += np.nan_to_num(abs(self["best_loss"]))
        return np.asarray(RELATIVE_TOLERANCE * size + np.nan_to_num(self["rounding"]))

    @cached_property
    def min_regret(self) -> Floats:
        """The minimum regret over all random draws, by game, allowing for adaptive labels."""
        regret = self["least_loss"] - self["best_loss"]
        return np.where(np.isnan(regret), -self.max_regret, regret)

    def evaluate_formula(self, formula: str | float) -> Floats:
        """Evaluate `formula` for each game, with NaN for an undefined input or result."""
        values = evaluate_formula(formula, self.get_variable)
        return np.where(np.isnan(self["horizon"]), np.nan, values)

    def get_variable(self, name: str) -> Floats:
        """Return a numeric column or parameter by game. Raise `InputError` for any other `name`."""
        if "." in name or name in ("seed", "replicates"):
            values = resolve_parameter(self.results.manifest, name)
            return np.where(np.isnan(self["horizon"]), np.nan, values[..., None, None])
        columns = [column.name for column in self.results.summary if column.dtype.is_numeric()]
        if name not in (*columns, *FORMULA_VARIABLES.values()):
            hint = suggest_name(name, [*FORMULA_VARIABLES, *columns])
            raise InputError(f"'{name}' is not a variable or a numeric column. {hint}")
        return np.nan_to_num(self[name]) if name == "mistakes" else self[name]

    def get_bracket(self, column: str, index: Any = ...) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds on `column`, or on a formula, at `index`.

        The bounds differ only for regret, and for a formula that depends on the best loss.
        If a finished game has no value, all replicates are NaN, as the rest are a biased sample.
        """
        if column == "regret":
            return self[column][index], self[column][index] + self["best_loss_gap"][index]
        is_column = column in SUMMARY_COLUMNS or column in self.results.summary
        lower, upper = (self[column],) * 2 if is_column else self.evaluate_bracket(column)
        is_complete = (count_games(lower[index]) == self.finished_counts[index])[..., None]
        lower, upper = np.where(is_complete, (lower[index], upper[index]), np.nan)
        return lower, upper

    def evaluate_bracket(self, formula: str | float) -> tuple[Floats, Floats]:
        """Evaluate `formula` for each game, at both ends of the bracket on the best loss."""
        gap = np.nan_to_num(self["best_loss_gap"])
        shifts = {"regret": gap, "best_loss": -gap}
        shifted = evaluate_formula(formula, lambda n: self.get_variable(n) + shifts.get(n, 0))
        values = self.evaluate_formula(formula)
        return np.minimum(values, shifted), np.maximum(values, shifted)

    def get_means(self, column: str) -> Estimate:
        """Return the cached mean of `column`, or of a formula, by sweep point and learner."""
        if column not in self._means:
            self._means[column] = estimate_mean(*self.get_bracket(column))
        return self._means[column]

    @cached_property
    def finished_counts(self) -> Any:
        """The number of finished games, by sweep point and learner."""
        return count_games(self["learner_loss"])

    @cached_property
    def failed_counts(self) -> Any:
        """The number of games that did not finish, by sweep point and learner."""
        return self.replicate_counts[..., None] - self.finished_counts

    @cached_property
    def score_column(self) -> str:
        """The column that ranks learners: "regret" if all games have it, else "learner_loss"."""
        return "learner_loss" if self.results.summary["regret"].has_nulls() else "regret"

    @cached_property
    def has_regret(self) -> bool:
        """Whether any game has a function class, and therefore a regret."""
        return self.results.summary["regret"].count() > 0

    def get_score_column(self, index: tuple[Any, ...]) -> str:
        """Return the column that ranks learners at the sweep points `index`.

        If only other points have a regret, prefer "mean_absolute_error" to "learner_loss".
        """
        if not self.has_regret or not self.finished_counts[index].any():
            return self.score_column
        columns, counts = ("regret", "mean_absolute_error", "learner_loss"), self.finished_counts
        return next(c for c in columns if (count_games(self[c][index]) == counts[index]).all())

    @cached_property
    def axis_owners(self) -> dict[int, set[int]]:
        """The learners' indices for each axis that sweeps only learner parameters."""
        owners = {n: {self._find_owner(key) for key in axis} for n, axis in enumerate(self.axes)}
        return {n: learners for n, learners in owners.items() if -1 not in learners}

    def _find_owner(self, key: str) -> int:
        names = [name for name in self.learners if f"{key}.".startswith(f"learners.{name}.")]
        return self.learners.index(max(names, key=len)) if names else -1

    def list_variants(self, *, skip_axes: Iterable[int] = ()) -> list[LearnerVariant]:
        """List each learner's variants over its own sweep axes, except those in `skip_axes`."""
        variants, new_styles = [], count(len(self.learners))
        for learner, name in enumerate(self.learners):
            axes = [n for n, ids in self.axis_owners.items() if learner in ids]
            axes, start = [n for n in axes if n not in skip_axes], len(f"learners.{name}.")
            for combination in product(*(range(self.shape[n]) for n in axes)):
                indices = dict(zip(axes, combination, strict=True))
                text = ", ".join(
                    _format_assignment(format_value(key[start:]), self.value_labels[key][i])
                    for n, i in indices.items()
                    for key in self.axes[n]
                    if self._find_owner(key) == learner
                )
                style = next(new_styles) if any(combination) else learner
                variants.append(LearnerVariant(learner, indices, text and f" ({text})", style))
        return variants

    def format_variant(self, variant: LearnerVariant) -> str:
        return format_value(self.learners[variant.learner_index]) + variant.name_suffix

    @cached_property
    def is_duplicate(self) -> Booleans:
        """A mask by sweep point and learner of games repeated along another learner's axis."""
        *positions, learner = np.indices((*self.shape, len(self.learners)))
        mask = np.zeros(learner.shape, dtype=bool)
        for n, owners in self.axis_owners.items():
            mask |= (positions[n] > 0) & ~np.isin(learner, list(owners))
        return mask

    def iter_points(self, *, skip_axes: Iterable[int] = ()) -> Iterator[SweepIndex]:
        """Iterate over the sweep points in order, with the axes in `skip_axes` fixed at 0."""
        fixed = set(skip_axes)
        return product(*(range(1 if n in fixed else size) for n, size in enumerate(self.shape)))

    def get_swept_values(
        self, point: SweepIndex, *, skip_axes: Iterable[int] = ()
    ) -> dict[str, Any]:
        """Return each swept key's value at `point`, except for the axes in `skip_axes`."""
        skipped_axes = set(skip_axes)
        return {
            name: values[point[n]]
            for n, axis in enumerate(self.axes)
            if n not in skipped_axes
            for name, values in axis.items()
        }

    def format_point(self, point: SweepIndex, *, skip_axes: Iterable[int] = ()) -> str:
        """Format `point` as `key = value` pairs, except for the axes in `skip_axes`."""
        labels = self.key_labels | dict.fromkeys(_LABEL_KEYS, "")
        return ", ".join(
            _format_assignment(labels[key], self.value_labels[key][point[n]])
            for n, key in self.get_display_keys(skip_axes=skip_axes)
        )

    def get_display_keys(self, *, skip_axes: Iterable[int] = ()) -> list[tuple[int, str]]:
        """Return the (axis, key) pairs to display, except for the axes in `skip_axes`.

        A `description` or `adversary` with distinct values replaces the other keys of its axis.
        """
        keys = []
        for n, axis in enumerate(self.axes):
            names = [key for key in _LABEL_KEYS if key in axis]
            names = [key for key in names if len(set(self.value_labels[key])) == self.shape[n]]
            display_keys = names[:1] if names and n != self.horizon_axis else axis
            keys += [(n, key) for key in display_keys if n not in skip_axes]
        return keys

    @cached_property
    def value_labels(self) -> dict[str, list[str]]:
        """The abbreviated values of each swept key."""
        return {k: abbreviate_values(values) for axis in self.axes for k, values in axis.items()}

    @cached_property
    def key_labels(self) -> dict[str, str]:
        """The label of each swept key: its last segment if unambiguous, or else the full key."""
        names = [name for axis in self.axes for name in axis]
        suffixes = [name.rpartition(".")[2] for name in names]
        return {
            name: format_value(
                suffix if suffixes.count(suffix) == 1 and _can_abbreviate(name, suffix) else name
            )
            for name, suffix in zip(names, suffixes, strict=True)
        }

    def get_history(self, point: SweepIndex) -> tuple[Floats, dict[str, Floats]]:
        """Return the checkpoints at `point`, and columns by learner, checkpoint and replicate."""
        frame = self.results.regret
        *positions, learner = self._regret_indices
        mask = np.ones(len(frame), dtype=bool)
        for position, i in zip(positions, point, strict=True):
            mask &= position == i
        frame = frame.filter(mask)
        rounds, checkpoint = np.unique(frame["round"].to_numpy(), return_inverse=True)
        indices = learner[mask], checkpoint, frame["replicate"].to_numpy()
        columns = {}
        if "scored_rounds" not in frame:
            frame = frame.with_columns(scored_rounds="round")
        losses = "regret", "best_loss_gap", "learner_loss", "best_loss"
        shape = len(self.learners), len(rounds), int(self.replicate_counts[point])
        for name in (*losses, "mistakes", "scored_rounds"):
            columns[name] = np.full(shape, np.nan)
            columns[name][indices] = frame[name].to_numpy()
        return rounds.astype(float), columns

    @cached_property
    def _summary_indices(self) -> tuple[Any, ...]:
        summary = self.results.summary
        return (*self._get_row_indices(summary), summary["replicate"].to_numpy())

    @cached_property
    def _regret_indices(self) -> list[Any]:
        return self._get_row_indices(self.results.regret)

    def _get_row_indices(self, frame: pl.DataFrame) -> list[Any]:
        return [_get_axis_indices(frame, axis) for axis in [*self.axes, {"learner": self.learners}]]


def _format_assignment(key: str, value: str) -> str:
    return f"{key} = {value}" if key else value


def _can_abbreviate(name: str, suffix: str) -> bool:
    """Return True if `suffix` identifies `name`. A learner's parameter keeps its full name."""
    return not name.startswith("learners.") and suffix != "type" and not suffix.isdigit()


def _get_axis_indices(frame: pl.DataFrame, axis: dict[str, list[Any]]) -> Any:
    """Return the index along `axis` of each row of `frame`."""
    index_by_row = {values: i for i, values in enumerate(zip(*axis.values(), strict=True))}
    keys = frame.select(frame[name] for name in axis)
    distinct = keys.unique()
    if unknown := [row for row in distinct.iter_rows() if row not in index_by_row]:
        raise InputError(
            f"the tables hold {dict(zip(axis, unknown[0], strict=True))}, which the manifest does "
            "not list. Run the scenario again."
        )
    positions = pl.Series(".step", [index_by_row[row] for row in distinct.iter_rows()], pl.Int32)
    lookup = distinct.with_columns(positions)
    result = keys.join(lookup, on=list(axis), how="left", nulls_equal=True, maintain_order="left")
    return result[".step"].to_numpy()


def replace_index(point: tuple[Any, ...], axis: int, index: Any) -> tuple[Any, ...]:
    """Return `point` with its entry for `axis` replaced by `index`, which may be a slice."""
    return (*point[:axis], index, *point[axis + 1 :])
