"""A scenario with its sweep, tuning and claims, validated at every sweep point."""

import math
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from pydantic import ValidationError

from simlab.core import limits
from simlab.core.errors import InputError, KeyPath, suggest_name, validate_name
from simlab.loading.spec import map_leaves, to_plain_data
from simlab.scenario import sweep as sweeps
from simlab.scenario.assignments import (
    as_yaml,
    assign_key,
    complete_label_range,
    resolve_cli_path,
    to_relative_path,
)
from simlab.scenario.claims import Claim
from simlab.scenario.formulas import FORMULA_VARIABLES, find_variables
from simlab.scenario.model import Record, Scenario
from simlab.scenario.parameters import describe_unknown_parameter
from simlab.scenario.setup import Setup, resolve_setup
from simlab.scenario.source import STUDY_KEYS, TEXT_KEYS, ScenarioLike, ScenarioSource, read_source
from simlab.scenario.tuning import TuningChoice, TuningGrid
from simlab.scenario.validation_errors import to_input_errors

_MAX_CACHED_POINTS = 1000  # A larger sweep rebuilds its points on each iteration, to save memory.


class SweepPoint(NamedTuple):
    """One combination of the swept values."""

    values: dict[str, Any]
    """The swept values, as they appear in result tables."""
    setup: Setup
    settings: dict[str, Any]
    """The swept values as configured, and the settings selected by tuning."""
    point_index: int
    choices: dict[str, TuningChoice]
    """The selected candidate for each tuned learner."""


def load_study(
    source: ScenarioLike,
    overrides: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
) -> Study:
    """Load and validate `source`: a file, bundled name or dictionary. May raise `InputError`."""
    return Study(read_source(source), dict(overrides or {}), dict(sweep or {}))


class Study:
    """The games that one command requests."""

    def __init__(
        self, source: ScenarioSource, settings: dict[str, Any], sweep: dict[str, Any]
    ) -> None:
        self._source = source
        self.directory = source.directory
        self._settings = settings
        self._overridden_keys = {*settings, *sweep}
        self._axes: list[sweeps.Axis] = []
        self.tuned_keys: list[str] = []
        """The keys under `tune`. Each has its first value until `apply_choices` is called."""
        self.notes: list[str] = []
        data = self._locate_errors(lambda: self._apply_settings(source.data, settings))
        self._locate_errors(lambda: _require_known_keys(data))
        self._data = {name: value for name, value in data.items() if name not in STUDY_KEYS}
        source_axes = self._locate_errors(lambda: sweeps.read_axes(data.get("sweep")), ("sweep",))
        self._axes = sweeps.override_axes(source_axes, settings, sweeps.read_axes(sweep))
        self.swept_keys = [name for axis in self._axes for name in axis]
        self.axes = [sweeps.to_display_axis(axis) for axis in self._axes]
        """The keys and values of each axis, as they appear in result tables."""
        self._tuning = self._locate_errors(
            lambda: TuningGrid(data.get("tune"), data.get("learners"), settings, sweep), ("tune",)
        )
        self.tuned_keys = self._tuning.keys
        for name in set(self.tuned_keys) & set(self.swept_keys):
            message = f"{name} is both tuned and swept. Remove the key from `tune` or `sweep`."
            error = InputError(message, ("tune", name))
            raise self._create_error([error], {})
        self._cached_points: list[SweepPoint] = []
        self._resolved_keys: dict[str, Any] = {}
        self._choices: Mapping[int, dict[str, TuningChoice]] = {}
        self.formula_variables: dict[str, None] = {}
        """The variables of `bound` and of the claims, as keys."""
        self._validate_points()
        self.pilot_count = sum(p.setup.scenario.replicates for p in self.iter_pilot_points())
        self.name = self._first_setup.scenario.name
        self.description = self._first_setup.scenario.description
        if "description" in self.swept_keys:  # The swept descriptions label the sweep points.
            self.description = self._resolved_keys["description"] = str(data.get("description", ""))
        self._claim_variables: dict[str, KeyPath] = {}
        self._claims = self._read_claims(data.get("expect"), source_axes)

    def iter_points(self) -> Iterator[SweepPoint]:
        return iter(self._cached_points) if self._cached_points else self._generate_points()

    def get_untuned_point(self) -> SweepPoint:
        """Return the first sweep point. Raise `InputError` if the scenario tunes a parameter."""
        if keys := ", ".join(self.tuned_keys):
            raise InputError(
                f"`tune` chooses {keys} only in a whole run. Set each tuned key, as with --set."
            )
        return next(self.iter_points())

    def iter_pilot_points(self) -> Iterator[SweepPoint]:
        """Yield the unreported pilot games for each sweep point, tuned learner and candidate."""
        for index, indices in self._enumerate_grid() if self.tuned_keys else ():
            base = self._get_point_settings(indices, self._tuning.get_first_choices())
            base |= self._split_settings(base)[0]
            for learner in self._tuning.axes:
                for choice in self._tuning.iter_candidates(learner):
                    settings = base | choice.settings
                    setup = self._build_setup(settings).select_learner(learner)
                    record = Record(checkpoints=1, only_arrived=True)
                    setup = setup.override_keys(record=record, bound=None)
                    setup = replace(setup, checkpoints=(setup.horizon,))
                    values = sweeps.get_values(self.axes, indices) | choice.display_values
                    yield SweepPoint(values, setup, settings, index, {learner: choice})

    def apply_choices(
        self, choices: Mapping[int, dict[str, TuningChoice]], fixed: set[str]
    ) -> None:
        """Apply the `choices` of the pilot games, which are keyed by sweep point index.

        `fixed` names the learners whose pilot stream does not depend on the seed.
        """
        self._choices = choices
        self._cached_points = list(self._generate_points()) if self._cached_points else []
        for learner in self._tuning.axes:
            pilot_data = f"{self._tuning.pilot_count} pilot replicates, which are not reported"
            if self._first_setup.metadata.row_count is not None:
                pilot_data = (
                    "the first fifth of the table, which no learner's reported game includes"
                )
            elif learner in fixed:
                pilot_data = (
                    "the very examples and labels that are reported, as no seed changes them"
                )
            for key in choices[0][learner].display_values:
                values = {as_yaml(point[learner].display_values[key]) for point in choices.values()}
                value_text = f"= {min(values)}" if len(values) == 1 else "(see summary.csv)"
                self.notes.append(f"{key} {value_text} was chosen on {pilot_data}.")

    def to_resolved_dict(self) -> dict[str, Any]:
        """Return the scenario with all defaults filled in, and swept keys at their first values."""
        data = to_plain_data(self._first_setup.scenario) | self._resolved_keys
        data["sweep"] = to_plain_data(sweeps.to_block(self._axes))
        if self.tuned_keys:
            data["tune"] = to_plain_data(self._tuning.to_block())
        data["expect"] = self._claims
        return dict(map_leaves(partial(to_relative_path, self.directory), data))

    def to_configured_dict(self) -> dict[str, Any]:
        """Return a scenario for these games, with the command's settings and without defaults."""
        apply = self._apply_nested_settings
        axes = [{key: [apply(key, v) for v in axis[key]] for key in axis} for axis in self._axes]
        tune = self.tuned_keys and self._tuning.to_block()
        blocks = {"sweep": sweeps.to_block(axes), "tune": tune, "expect": self._claims}
        return self._data | {name: block for name, block in blocks.items() if block}

    def _apply_nested_settings(self, swept_key: str, value: Any) -> Any:
        nested = {name: v for name, v in self._settings.items() if name.startswith(f"{swept_key}.")}
        return self._apply_settings({swept_key: None}, {swept_key: value} | nested)[swept_key]

    def format_replay_command(self, point: SweepPoint, learner: str, replicate: int) -> str | None:
        """Return the shell command for `point`, `learner` and `replicate`; None without a file."""
        if self._source.cli_argument is None:
            return None
        arguments = ["simlab", "run", self._source.cli_argument]
        for name, value in (self._settings | point.settings).items():
            arguments += ["--set", f"{name}={value if name in TEXT_KEYS else as_yaml(value)}"]
        return shlex.join([*arguments, "--learner", learner, "--replicate", str(replicate)])

    def _validate_points(self) -> None:
        count = math.prod(sweeps.get_lengths(self._axes))
        axes_by_learner = self._tuning.axes.values()
        candidate_count = sum(math.prod(sweeps.get_lengths(axes)) for axes in axes_by_learner)
        self._check_game_limit(count * candidate_count * self._tuning.pilot_count)
        choices = self._tuning.get_first_choices()
        settings = self._get_point_settings((0,) * len(self._axes), choices)
        self._first_setup = self._build_setup(settings)
        first = self._first_setup.scenario
        learner_count = len(first.learners)
        replicate_count = 1 if "replicates" in self.swept_keys else first.replicates
        self._check_game_limit(count * learner_count * replicate_count)
        self.game_count = 0
        notes: dict[str, None] = {}
        for point in self._generate_points():
            self.game_count += learner_count * point.setup.scenario.replicates
            self._check_game_limit(self.game_count)
            resolved = point.setup.get_resolved_keys()
            if not point.point_index:
                self._resolved_keys = resolved
            self._resolved_keys = dict(self._resolved_keys.items() & resolved.items())
            notes |= dict.fromkeys(point.setup.notes)
            self.formula_variables |= dict.fromkeys(find_variables(point.setup.scenario.bound))
            if count <= _MAX_CACHED_POINTS:
                self._cached_points.append(point)
        self.notes += notes

    def _generate_points(self) -> Iterator[SweepPoint]:
        for index, indices in self._enumerate_grid():
            choices = self._choices.get(index) or self._tuning.get_first_choices()
            settings = self._get_point_settings(indices, choices)
            settings |= self._split_settings(settings)[1] if self.tuned_keys else {}
            # Reusing the first setup saves a validation in each call of `simlab.play`.
            setup = self._build_setup(settings) if index or self.tuned_keys else self._first_setup
            yield SweepPoint(sweeps.get_values(self.axes, indices), setup, settings, index, choices)

    def _enumerate_grid(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        return enumerate(product(*map(range, sweeps.get_lengths(self._axes))))

    def _get_point_settings(
        self, indices: tuple[int, ...], choices: dict[str, TuningChoice]
    ) -> dict[str, Any]:
        tuned = {k: v for choice in choices.values() for k, v in choice.settings.items()}
        return sweeps.get_values(self._axes, indices) | tuned

    def _split_settings(self, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        setup = self._build_setup(settings)
        return self._locate_errors(lambda: self._tuning.split_settings(setup), ("tune",))

    def _build_setup(self, point: dict[str, Any]) -> Setup:
        # A swept value replaces the subtree at its key, so settings inside it are applied again.
        prefixes = tuple(f"{name}." for name in point)
        values = point | {k: v for k, v in self._settings.items() if k.startswith(prefixes)}
        data = self._locate_errors(lambda: self._apply_settings(self._data, values), point=point)
        # The default learners could differ between points, so all use those of the first.
        if "learners" not in data and hasattr(self, "_first_setup"):
            data = data | {"learners": to_plain_data(self._first_setup.scenario.learners)}
        validate = partial(Scenario.model_validate, data, context={"folder": self.directory})
        return self._locate_errors(
            lambda: resolve_setup(validate(), self.directory), (), data, point
        )

    def _apply_settings(self, data: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        for name in sorted(values, key=lambda name: name.count(".")):
            value = values[name]
            if name in self._overridden_keys:
                value = map_leaves(partial(resolve_cli_path, self.directory), value)
            data = assign_key(data, name, value)
        return complete_label_range(data, self.directory)

    def _read_claims(self, block: Any, source_axes: list[sweeps.Axis]) -> list[Any]:
        """Return the claims in `block`. Skip, with a note, claims that overrides invalidate."""
        claims = []
        entries = block if isinstance(block, list | tuple) else [block] if block else []
        for index, entry in enumerate(entries):
            path = ("expect", index)
            claim = self._locate_errors(lambda: Claim.model_validate(entry), path, entry)  # noqa: B023
            try:
                claim.check_references(list(self._first_setup.scenario.learners), self.axes)
            except InputError as error:
                if not (self._overridden_keys and self._is_valid_in_source(claim, source_axes)):
                    raise self._create_error([error.under(*path)], {}) from None
                self.notes.append(f"Not checked, as its games are not played: {as_yaml(entry)}")
                continue
            variables = {
                name: (*path, key)
                for key, formula in claim.formulas.items()
                for name in find_variables(formula)
            }
            if all(self._check_parameter(n, variables[n]) for n in variables if "." in n):
                claims.append(entry)
                self.formula_variables |= dict.fromkeys(variables)
                self._claim_variables |= variables
            else:
                self.notes.append(f"Not checked, as a parameter is overridden: {as_yaml(entry)}")
        return claims

    def _check_parameter(self, name: str, path: KeyPath) -> bool:
        """Return True if `name` is a number at some sweep point, or False if it is overridden.

        Otherwise raise `InputError` at `path`.
        """
        parameters: dict[str, float] = {}
        for point in self.iter_points():
            if name in (parameters := parameters | point.setup.list_parameters()):
                return True
        if any(f"{name}.".startswith(f"{k.removesuffix('.type')}.") for k in self._overridden_keys):
            return False
        error = InputError(describe_unknown_parameter(name, parameters), path)
        raise self._create_error([error], {})

    def check_claim_variables(self, columns: list[str]) -> None:
        """Raise `InputError` if a claim's variable is not built in, in `columns` or a statistic."""
        names = [*FORMULA_VARIABLES, *columns, "seed", "replicates"]
        unknown = [name for name in self._claim_variables if "." not in name and name not in names]
        if unknown and not any(point.setup.can_have_statistics for point in self.iter_points()):
            problem = f"'{unknown[0]}' is not a variable, and no player defines `get_statistics`."
            path = self._claim_variables[unknown[0]]
            error = InputError(f"{problem} {suggest_name(unknown[0], names)}", path)
            raise self._create_error([error], {})

    def _is_valid_in_source(self, claim: Claim, axes: list[sweeps.Axis]) -> bool:
        try:
            learners = list(self._source.data["learners"])
            claim.check_references(learners, list(map(sweeps.to_display_axis, axes)))
        except InputError, KeyError, TypeError:
            return False
        return True

    def _check_game_limit(self, game_count: int) -> None:
        if game_count > limits.MAX_GAMES:
            raise InputError(
                f"{self._source.format_location(())}: {game_count:,} games exceed the limit of "
                f"{limits.MAX_GAMES:,}. Sweep fewer values, or lower `replicates`."
            )

    def _locate_errors[ResultT](
        self,
        action: Callable[[], ResultT],
        prefix: KeyPath = (),
        data: Any = None,
        point: Mapping[str, Any] | None = None,
    ) -> ResultT:
        """Return `action()`. Raise its validation errors as one `InputError` with file and line."""
        try:
            return action()
        except ValidationError as error:
            errors = to_input_errors(error, data)
        except InputError as error:
            errors = [error]
        raise self._create_error([error.under(*prefix) for error in errors], point or {})

    def _create_error(self, errors: list[InputError], point: Mapping[str, Any]) -> InputError:
        lines = [f"{self._format_location(error.path)}: {error}" for error in errors]
        if names := [name for name in point if name in (*self.swept_keys, *self.tuned_keys)]:
            values = ", ".join(f"{name}={as_yaml(point[name])}" for name in names)
            lines.append(f"This is at the sweep point {values}.")
        return InputError("\n".join(lines))

    def _format_location(self, path: KeyPath) -> str:
        key = ".".join(map(str, path)) + "."

        def is_related(name: str) -> bool:
            is_typo = f"{name}.".startswith(key) and path and path[0] not in self._source.data
            return key.startswith(f"{name}.") or bool(is_typo)

        if any(map(is_related, self._overridden_keys)):
            return f"{self._source.format_location(())}, as overridden"
        for axis in self._axes:
            for name in filter(is_related, axis):
                entry = name if len(axis) == 1 else sweeps.TOGETHER_KEY
                return self._source.format_location(("sweep", entry))
        for name in filter(is_related, self.tuned_keys):
            return self._source.format_location(("tune", name))
        return self._source.format_location(path)


def _require_known_keys(data: Mapping[str, Any]) -> None:
    for name in data:
        validate_name(name, [*Scenario.model_fields, *STUDY_KEYS], "key", (name,))
