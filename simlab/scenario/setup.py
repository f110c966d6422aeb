"""Resolving and validating the values that all games of a scenario share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import make_read_only
from simlab.core import limits
from simlab.core.errors import InputError, KeyPath, suggest_name, validate_name
from simlab.core.seeds import Seed
from simlab.delays import Delay
from simlab.loading.attribution import format_error
from simlab.loading.spec import Spec, to_plain_data
from simlab.plugins.adversary import StreamMetadata, is_committed
from simlab.plugins.game import ConfiguredDelays, Game
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import is_built_in, overrides_method
from simlab.plugins.precomputing import PrecomputingAdversary
from simlab.plugins.predictor import Metric
from simlab.plugins.searching import SearchingAdversary
from simlab.scenario.formulas import FORMULA_VARIABLES, LEARNER_COLUMNS, find_variables
from simlab.scenario.lags import check_lags
from simlab.scenario.model import Scenario
from simlab.scenario.parameters import describe_unknown_parameter, list_parameters

_LABEL_CONSUMER_KINDS = {"learner", "class", "loss", "noise"}
REFERENCE_LEARNER = "(reference)"
"""The learner's name in a reference game, from which a separate seed is derived."""
_REFERENCE_PARAMETERS: dict[KeyPath, str] = {
    ("adversary",): "base",
    ("learners", REFERENCE_LEARNER): "reference_learner",
    ("predictor",): "reference_predictor",
}


@dataclass(frozen=True)
class Setup:
    """The resolved values that the games of one scenario share, as returned by `resolve_setup`."""

    scenario: Scenario
    metadata: StreamMetadata
    horizon: int
    label_range: tuple[float, float]
    bounds: tuple[Any, Any]
    dimension: int
    checkpoints: tuple[int, ...]
    metric: Spec[Metric]
    directory: Path | None = field(default=None, kw_only=True)
    """The base directory of the scenario's relative paths, for error messages."""
    bound_parameters: Mapping[str, float] = field(default=frozendict(), kw_only=True)
    """The parameters that `scenario.bound` uses. They outlast a replaced adversary or learner."""

    @property
    def is_backtest(self) -> bool:
        """True if a table is replayed without look-ahead, as in live use."""
        return self.metadata.table is not None and self.scenario.is_loss_comparison

    @property
    def notes(self) -> tuple[str, ...]:
        return self.metadata.notes + (() if self.is_backtest else self.metadata.hindsight_notes)

    @property
    def times(self) -> NDArray[Any] | None:
        """Each round's time, as a local `datetime64` or a number. None without a time column."""
        return self.metadata.timeline and self.metadata.timeline.local_times[: self.horizon]

    @property
    def has_label_delays(self) -> bool:
        """True if a label can be delayed or dropped."""
        recorded = self.metadata.label_delays
        is_recorded = recorded is not None and recorded.any()
        return self.scenario.timing.has_label_delays or bool(is_recorded)

    @property
    def can_have_statistics(self) -> bool:
        """True if a learner or an adversary, such as one that a user's search returns, has any."""
        plugin = self.scenario.adversary.plugin
        specs = [*self.scenario.learners.values(), *dict(self.scenario.adversary.walk()).values()]
        players = (spec.plugin for spec in specs if spec.plugin.kind in ("learner", "adversary"))
        is_user_search = issubclass(plugin, SearchingAdversary) and not is_built_in(plugin)
        return is_user_search or any(overrides_method(cls, "get_statistics") for cls in players)

    @property
    def stated_delays(self) -> ConfiguredDelays:
        timing, recorded = self.scenario.timing, self.metadata.label_delays
        delay = timing.label_delay
        if isinstance(delay, Spec):
            is_declared = overrides_method(delay.plugin, "stated")
            mean, maximum = delay.build().stated() if is_declared else (0, None)
        else:
            mean = maximum = delay
        if recorded is not None and recorded.any():
            maximum = None
        return ConfiguredDelays(float(mean), maximum, timing.label_drop_rate > 0)

    def get_seed(self, replicate: int, role: str) -> Seed:
        return Seed(self.scenario.seed, replicate, role)

    def build_game(self, replicate: int = 0, *, started: bool = True, **timing: Any) -> Game:
        """Build the `Game` for `replicate`, with new instances of the loss, class and metric."""
        components: list[Any] = [
            spec.build(seed=self.get_seed(replicate, spec.plugin.kind))
            for spec in (self.scenario.loss, self.scenario.function_class, self.metric)
        ]
        game = Game(
            horizon=self.horizon,
            loss=components[0],
            function_class=components[1],
            metric=components[2],
            label_range=self.label_range,
            bounds=self.bounds,
            dimension=self.dimension,
            exact=self.metadata.exact,
            label_shape=self.metadata.label_shape,
            complex_labels=self.metadata.complex_labels,
            has_predictor=self.scenario.predictor is not None,
            has_recorded_forecasts=self.metadata.has_recorded_forecasts,
            columns=tuple(self.metadata.columns),
            columns_are_forecasts=self.metadata.columns_are_forecasts,
            sleeping=self.metadata.sleeping,
            lags=self.metadata.table.lags if self.metadata.table else (),
            stated_delays=self.stated_delays,
            **timing,
        )
        for component in components:
            component.game = game
        for component in components if started else ():
            component.start()
        return game

    def iter_components(self) -> Iterator[tuple[KeyPath, Spec[Any]]]:
        """Yield the key path and spec of every component, including nested ones."""
        for role in ("loss", "function_class", "adversary", "noise", "predictor"):
            if spec := getattr(self.scenario, role):
                yield from spec.walk((role,))
        if isinstance(delay := self.scenario.timing.label_delay, Spec):
            yield from delay.walk(("timing", "label_delay"))
        for name, learner in self.scenario.learners.items():
            yield from learner.walk(("learners", name))

    def get_resolved_keys(self) -> dict[str, Any]:
        """Return `horizon` and `label_range`, omitting values that would leak table data."""
        resolved = {"horizon": self.horizon, "label_range": self.label_range}
        if self.metadata.table:
            del resolved["label_range"]
        return {} if self.is_backtest else resolved

    def list_parameters(self) -> dict[str, float]:
        """Return the scenario's numeric parameters by dotted key, including the defaults."""
        return list_parameters(to_plain_data(self.scenario) | self.get_resolved_keys())

    def override_keys(self, **values: Any) -> Self:
        """Return a copy whose scenario has the given `values`, which are not validated."""
        return replace(self, scenario=self.scenario.model_copy(update=values))

    def resolve_learner_name(self, name: str | None) -> str:
        """Return the validated `name`, or the first learner's name if `name` is None."""
        name = next(iter(self.scenario.learners)) if name is None else name
        validate_name(name, self.scenario.learners, "learner")
        return name

    def select_learner(self, learner: str) -> Self:
        return self.override_keys(learners={learner: self.scenario.learners[learner]})

    def needs_examples(self, learner: str) -> bool:
        """Return True if `learner` or the Predictor must know all examples before round 1."""
        game = self.build_game(started=False, delayed=self.has_label_delays)
        predictor = self.scenario.predictor
        if predictor and predictor.build(game).sees_examples:
            return True
        return self.scenario.learners[learner].build(game).needs_examples()

    def get_reference_setup(self) -> Self | None:
        """Return the setup of the reference game, or None unless the adversary is precomputed."""
        if not issubclass(self.scenario.adversary.plugin, PrecomputingAdversary):
            return None
        parameters = self.scenario.adversary.keys
        predictor = parameters["reference_predictor"]
        return replace(self, metric=_get_metric(predictor)).override_keys(
            adversary=parameters["base"],
            learners={REFERENCE_LEARNER: parameters["reference_learner"]},
            predictor=predictor,
            bound=None,
        )

    def enable_exact_examples(self, learner: str) -> Setup:
        """Return a validated setup for `learner` in which the examples are declared exact."""
        metadata = self.metadata._replace(exact=True)
        return validate_setup(replace(self.select_learner(learner), metadata=metadata))


def resolve_setup(scenario: Scenario, directory: Path | None = None) -> Setup:
    """Resolve the horizon and ranges of `scenario`. Raise `InputError` for invalid values."""
    with _attribute_errors(("function_class",), scenario.function_class):
        has_experts = scenario.function_class.build().combines_columns()
    scenario = _resolve_keep_incomplete(scenario)
    with _attribute_errors(("adversary",), scenario.adversary):
        adversary = scenario.adversary.build()
        if has_experts:
            metadata = adversary.describe_experts(scenario.label_range)
            metadata = metadata._replace(columns_are_forecasts=True)
        else:
            metadata = adversary.describe(scenario.label_range)
        bounds, dimension = _resolve_bounds(metadata)
    horizon = _resolve_horizon(scenario, metadata)
    label_range = scenario.label_range or metadata.label_range
    if label_range is None and scenario.function_class.plugin.unbounded:
        raise InputError(
            f"{scenario.function_class.name} is unbounded, so the scenario must set "
            "`label_range`, such as [-1, 1].",
            ("function_class",),
        )
    setup = Setup(
        scenario=scenario,
        metadata=metadata,
        horizon=horizon,
        label_range=label_range or scenario.function_class.plugin.default_label_range,
        bounds=bounds,
        dimension=dimension,
        checkpoints=_resolve_checkpoints(scenario.record.checkpoints, horizon),
        metric=_get_metric(scenario.predictor),
        directory=directory,
    )
    return validate_setup(replace(setup, bound_parameters=_resolve_bound_variables(setup)))


def _resolve_bound_variables(setup: Setup) -> dict[str, float]:
    """Return the parameters that `bound` uses. Raise `InputError` for an unknown variable."""
    variables = find_variables(setup.scenario.bound)
    parameters = setup.list_parameters() if any("." in name for name in variables) else {}
    built_in = [*FORMULA_VARIABLES, *LEARNER_COLUMNS]
    shape, loss = setup.metadata.label_shape, setup.scenario.loss.plugin
    if "K" in variables and loss.is_inner_product and shape not in ((), (setup.dimension,)):
        raise InputError(
            f"K is the examples' dimension, {setup.dimension}, and the labels have {shape[0]} "
            "coordinates. Write adversary.outputs for the labels, or `dimension` for the examples.",
            ("bound",),
        )
    for name in variables:
        if "." in name and name not in parameters:
            raise InputError(describe_unknown_parameter(name, parameters), ("bound",))
        is_known = "." in name or name in (*built_in, *FORMULA_VARIABLES.values())
        if not (is_known or setup.can_have_statistics):
            problem = f"'{name}' is not a variable, and no player defines `get_statistics`."
            raise InputError(f"{problem} {suggest_name(name, built_in)}", ("bound",))
    return {name: parameters[name] for name in variables if "." in name}


def _get_metric(predictor: Spec[Any] | None) -> Spec[Metric]:
    return predictor.keys["metric"] if predictor else Spec.parse(Metric, "zero_one")


def _resolve_keep_incomplete(scenario: Scenario) -> Scenario:
    """Resolve `keep_incomplete` in `scenario` once, so that all learners receive the same rows."""
    adversary, learners = scenario.adversary, scenario.learners
    configured = adversary.keys.get("keep_incomplete", False)
    unsupported = [name for name, spec in learners.items() if not supports_missing_values(spec)]
    can_keep = scenario.is_loss_comparison and not unsupported
    if configured and not can_keep:
        subject = f"the learner {unsupported[0]!r}" if unsupported else "a class or a Predictor"
        problem = f"{subject} needs every value. Remove `keep_incomplete` to omit incomplete rows."
        raise InputError(problem, ("adversary", "keep_incomplete"))
    if configured is not None:
        return scenario
    return scenario.model_copy(update={"adversary": adversary.sharing(keep_incomplete=can_keep)})


def supports_missing_values(learner: Spec[Any]) -> bool:
    """Return True if `learner` accepts NaN in its examples.

    A mixture that supports sleeping experts does so if all its sublearners do.
    """
    specs = [spec for _, spec in learner.walk() if spec.plugin.kind == "learner"]
    if specs[1:] and learner.plugin.takes_sleeping_experts:
        return all(map(supports_missing_values, specs[1:]))
    return all(spec.plugin.takes_missing_values for spec in specs)


@contextmanager
def _attribute_errors(path: KeyPath, spec: Spec[Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = error.message if error.path else f"{spec.name}: {error.message}"
        raise InputError(message, (*path, *error.path)) from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{spec.name} raised {format_error(error)}", path) from error


def _resolve_bounds(metadata: StreamMetadata) -> tuple[tuple[Any, Any], int]:
    pairs = np.array(metadata.bounds, dtype=np.float64, ndmin=2)
    dimension = metadata.dimension or len(pairs)
    if dimension > limits.MAX_DIMENSION:
        limit = limits.MAX_DIMENSION
        raise InputError(f"{dimension} coordinates exceed the limit of {limit:,}.")
    is_valid = pairs.shape in ((1, 2), (dimension, 2)) and np.isfinite(pairs).all()
    if not is_valid or (pairs[:, 0] > pairs[:, 1]).any():
        raise InputError(
            f"{metadata.bounds} are not valid bounds for dimension {dimension}. "
            "Set [low, high], or one such pair for each coordinate."
        )
    low, high = make_read_only(np.broadcast_to(pairs, (dimension, 2)).T.copy())
    return ((low.item(), high.item()) if dimension == 1 else (low, high)), dimension


def _resolve_horizon(scenario: Scenario, metadata: StreamMetadata) -> int:
    horizon = scenario.horizon or metadata.row_count
    if horizon is None:
        raise InputError("the number of rounds is missing. Add `horizon: 1000`.", ("horizon",))
    if metadata.row_count is not None and horizon > metadata.row_count:
        raise InputError(
            f"{horizon} is more than the {metadata.row_count} rows that the adversary has. "
            "Decrease `horizon`, or omit `horizon` to use every row.",
            ("horizon",),
        )
    return horizon


def _resolve_checkpoints(requested: int | list[int], horizon: int) -> tuple[int, ...]:
    if isinstance(requested, list):
        return tuple(sorted({horizon, *(count for count in requested if count < horizon)}))
    # Log-spaced rounds that would coincide become consecutive, which preserves the count.
    rounds = [0]
    for remaining in range(min(requested, horizon) - 1, 0, -1):
        last = rounds[-1]
        log_spaced = round(last * (horizon / last) ** (1 / (remaining + 1))) if last else 1
        rounds.append(min(max(log_spaced, last + 1), horizon - remaining))
    return (*rounds[1:], horizon)


def validate_setup(setup: Setup) -> Setup:
    """Return `setup`, or raise `InputError` if any component rejects the configuration."""
    scenario = setup.scenario
    with _attribute_errors(("function_class",), scenario.function_class):
        game = setup.build_game(started=False, delayed=setup.has_label_delays)
    with _attribute_errors(("adversary",), scenario.adversary):
        _check_adversary_methods(scenario)
    _check_score_from(setup)
    if reference_setup := setup.get_reference_setup():
        _check_reference_game(reference_setup)
    # A learner's check may use the class in its `for_class`, so learners are checked last.
    components = sorted(setup.iter_components(), key=lambda item: item[1].plugin.kind == "learner")
    unused_paths: list[KeyPath] = []
    for path, spec in components:
        if any(path[: len(unused)] == unused for unused in unused_paths):
            continue
        if reference_setup and path[0] == "adversary" and path[1:]:
            continue  # This subcomponent is used only in the reference game.
        with _attribute_errors(path, spec):
            plugin = spec.build(game)
            uses_labels = plugin.kind in _LABEL_CONSUMER_KINDS
            if uses_labels and not (game.real_labels or plugin.takes_vector_labels):
                hint = " If it handles them, set `takes_vector_labels = True` on the class."
                hint = "" if is_built_in(spec.plugin) else hint
                raise InputError(f"takes only real labels, and these are vectors or complex.{hint}")
            if game.sleeping:
                _check_sleeping_support(plugin)
            if plugin.kind == "learner":
                _check_prediction_set(spec, game)
            if isinstance(plugin, Delay):
                plugin.timeline = setup.metadata.timeline
            _check_required_inputs(setup, plugin, is_top_level=len(path) <= 2)
            plugin.check_game()
            unused_paths += [(*path, name) for name in getattr(plugin, "_unused_parameters", ())]
    check_lags(scenario, setup.metadata, game)
    return setup


def _check_prediction_set(learner: Spec[Any], game: Game) -> None:
    """Reject a built-in learner that uses the whole label range, if the class does not allow it."""
    valid_set = game.function_class.get_prediction_set()
    if not valid_set or not is_built_in(learner.plugin) or learner.plugin.__uses_prediction_set__:
        return
    corners = np.array(game.label_range)[:, None].repeat(len(valid_set.centre), axis=1)
    has_sublearners = sum(spec.plugin.kind == "learner" for _, spec in learner.walk()) > 1
    if not (has_sublearners or valid_set.contains(corners).all()):
        raise InputError(
            f"predicts anywhere in `label_range`, but predictions must lie in {valid_set}. Use a "
            "learner for the linear loss, such as projected_descent, or set `constrained: false` "
            "in `function_class`."
        )


def _check_reference_game(reference_setup: Setup) -> None:
    """Validate `reference_setup`, and attribute any error to the adversary's parameter."""
    try:
        validate_setup(reference_setup)
    except InputError as error:
        for prefix, parameter in _REFERENCE_PARAMETERS.items():
            if error.path[: len(prefix)] == prefix:
                path = ("adversary", parameter, *error.path[len(prefix) :])
                message = error.message.replace("`predictor:", "`reference_predictor:")
                raise InputError(message, path) from None
        raise


def _check_score_from(setup: Setup) -> None:
    first, path = setup.scenario.record.score_from, ("record", "score_from")
    if first and not setup.metadata.label_columns:
        raise InputError(
            "`score_from` applies only to replayed tables. Other games score every round.", path
        )
    if first and first > setup.horizon:
        problem = f"{first:,} is past the last round, {setup.horizon:,}."
        raise InputError(f"{problem} Decrease `score_from`.", path)


def _check_adversary_methods(scenario: Scenario) -> None:
    adversary = scenario.adversary.plugin
    for move in ("example", "label"):
        if not (
            overrides_method(adversary, f"choose_{move}")
            or overrides_method(adversary, f"commit_{move}s")
        ):
            raise InputError(f"must define choose_{move} or commit_{move}s.")
    if is_committed(adversary, "label") and not is_committed(adversary, "example"):
        raise InputError("commits labels but not examples. Define commit_examples or choose_label.")


def _check_sleeping_support(plugin: Any) -> None:
    is_supported = plugin.takes_sleeping_experts or getattr(plugin, "takes_missing_values", False)
    is_supported |= plugin.kind == "class" and plugin.combines_columns()
    if plugin.kind in ("learner", "class", "predictor") and not is_supported:
        raise InputError(
            "does not take sleeping experts, and some of the table's forecasts are missing. Choose "
            f"a {plugin.kind} that supports sleeping experts, or set `experts: false` in the "
            "adversary to exclude the incomplete rows."
        )


def _check_required_inputs(setup: Setup, plugin: Any, *, is_top_level: bool) -> None:
    """Raise `InputError` if `plugin` needs examples or forecasts that `setup` cannot supply.

    A sublearner gets these from its parent, so a learner is checked only if `is_top_level`.
    """
    scenario = setup.scenario
    is_player = is_top_level and isinstance(plugin, Learner)
    is_transductive = (is_player and plugin.needs_examples()) or getattr(
        plugin, "sees_examples", False
    )
    if is_transductive and setup.metadata.lags:
        raise InputError(
            "sees examples before their rounds, and with `lags` the examples contain the labels to "
            f"predict. Remove `lags`, or choose a {plugin.kind} without look-ahead."
        )
    if (
        is_transductive
        and plugin.kind == "predictor"
        and scenario.adversary.plugin.follows_forecast
    ):
        raise InputError(
            f"needs all examples beforehand, and {scenario.adversary.name} chooses examples "
            "from the forecast. Use `predictor: last_value`, and generate the forecast errors in "
            "the adversary's `choose_example`."
        )
    if is_player and plugin.needs_forecast() and scenario.predictor is None:
        raise InputError("needs a forecast. Add a Predictor, such as `predictor: last_value`.")
