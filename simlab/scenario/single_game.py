"""Selecting one learner's games from a scenario."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from simlab.core.errors import InputError
from simlab.scenario.setup import Setup
from simlab.scenario.source import ScenarioSource
from simlab.scenario.study import Study, SweepPoint


def build_single_game(
    source: ScenarioSource, learner: str | None = None, settings: Mapping[str, Any] | None = None
) -> tuple[Setup, str]:
    """Return the first sweep point's setup with only `learner`, and that learner's name.

    The default is the first learner. Regret is recorded only at the horizon. Errors in other
    learners are ignored.
    """
    setup = next(iter_learner_points(source, learner, settings)).setup
    return setup, setup.resolve_learner_name(None)


def iter_learner_points(
    source: ScenarioSource, learner: str | None = None, settings: Mapping[str, Any] | None = None
) -> Iterator[SweepPoint]:
    """Yield every sweep point with only `learner`, as described in `build_single_game`."""
    settings = dict(settings or {})
    names = [] if "learners" in settings else list(get_configured_learners(source))
    others = [name for name in names if name != (names[0] if learner is None else learner)]
    bound = str(settings.get("bound", source.data.get("bound")))
    others = [name for name in others if f"learners.{name}." not in bound]
    # Setting a learner also removes the sweep axes under its key.
    placeholders = {
        f"learners.{name}": "constant"
        for name in others
        if not any(f"{key}.".startswith(f"learners.{name}.") for key in settings)
    }
    study = Study(source, placeholders | settings, {})
    first_setup = study.get_untuned_point().setup
    name = first_setup.resolve_learner_name(learner)
    if placeholders and first_setup.is_backtest and first_setup.metadata.sleeping:
        with suppress(InputError):  # The other learners affect which rows are played.
            study = Study(source, settings, {})
    for point in study.iter_points():
        setup = replace(point.setup.select_learner(name), checkpoints=(point.setup.horizon,))
        yield point._replace(setup=setup)


def get_configured_learners(source: ScenarioSource) -> dict[str, Any]:
    """Return the unvalidated `learners` block of `source`."""
    learners = source.data.get("learners")
    return dict(learners) if isinstance(learners, Mapping) else {}
