"""The setup of a live learner, whose examples and labels come from a user's program."""

from contextlib import suppress
from typing import Any, cast

from simlab.arrays import Example
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.adversary import Adversary, StreamMetadata
from simlab.scenario.model import Scenario
from simlab.scenario.setup import Setup, resolve_setup, supports_missing_values


class LiveData(Adversary):
    """A placeholder adversary that only supplies the metadata of the user's data."""

    facts: Any = None  # Saved learners store this parameter under this name.

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return cast(StreamMetadata, self.facts)

    def choose_example(self, t: int) -> Example:
        raise NotImplementedError

    def choose_label(self, t: int, x: Example, prediction: float) -> float:
        raise NotImplementedError


def strip_learner_path(error: InputError) -> InputError:
    """Return `error` without the `learners.NAME` prefix of its path."""
    return InputError(error.message, error.path[2:]) if error.path[:1] == ("learners",) else error


def create_live_setup(scenario: Scenario, metadata: StreamMetadata) -> Setup:
    """Return the live setup for `scenario`, allowing missing values if the learner supports NaN."""
    require_online_learner(scenario, metadata)
    if metadata.columns_are_forecasts or all(
        map(supports_missing_values, scenario.learners.values())
    ):
        with suppress(InputError):
            return _prepare_setup(scenario, metadata._replace(sleeping=True))
    return _prepare_setup(scenario, metadata)


def require_online_learner(scenario: Scenario, metadata: StreamMetadata) -> None:
    """Raise `InputError` if the learner of `scenario` needs forecasts or all examples up front."""
    try:
        game = _prepare_setup(scenario, metadata, learners={}).build_game(started=False)
    except InputError:  # The cause may be a dimension that is not known yet.
        return
    (learner,) = (spec.build(game) for spec in scenario.learners.values())
    if (is_transductive := learner.needs_examples()) or learner.needs_forecast():
        need = "all examples beforehand" if is_transductive else "a Predictor's forecasts"
        raise InputError(
            f"{type(learner).__name__} needs {need}, which live data cannot give. "
            "Choose an online learner, such as auto or dyadic_tree."
        )


def _prepare_setup(scenario: Scenario, metadata: StreamMetadata, **overrides: Any) -> Setup:
    """Resolve `scenario` at a short horizon, since class limits apply only to the best loss."""
    overrides |= {"horizon": 16, "adversary": Spec(LiveData, LiveData, {"facts": metadata})}
    try:
        return resolve_setup(scenario.model_copy(update=overrides))
    except InputError as error:
        raise strip_learner_path(error) from error
