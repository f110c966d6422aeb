"""Converting a live learner that simlab 0.2.0 pickled, whose classes have since been rewritten."""

from typing import Any

import numpy as np

from simlab.arrays import make_read_only
from simlab.backtest.live_learner import LiveLearner
from simlab.backtest.saving import table
from simlab.backtest.saving.migrations import migrate_instances
from simlab.backtest.saving.release_020_learners import CONVERTERS
from simlab.backtest.saving.unpickler import ReleaseUnpickler
from simlab.core.errors import InputError
from simlab.plugins.component import Component
from simlab.plugins.learner import Learner
from simlab.plugins.overrides import is_built_in

_UNCHANGED_IDENTIFIERS = {
    "draw",
    "loss_shape",
    "record",
    "scenario",
    "seed",
    "spec",
    "state",
    "timing",
    "waiting",
}
_TUPLE_FIELDS = {
    "game": "horizon loss function_class label_range bounds dimension metric exact label_shape "
    "complex_labels columns columns_are_forecasts sleeping has_predictor has_recorded_forecasts "
    "delayed longest_delay feed",
    "stream_facts": "bounds dimension exact rows label_range label_shape complex_labels "
    "has_recorded_forecasts notes columns label_columns timeline columns_are_forecasts sleeping "
    "label_delays lags",
}


class Release020Unpickler(ReleaseUnpickler):
    """An unpickler for 0.2.0, which loads rewritten classes as `UnresolvedObject` records."""

    def load_learner(self) -> LiveLearner:
        """Return a current `LiveLearner`, built from the pickled rounds or else the state."""
        old = self.load()
        migrate_instances(self.instances, steps=[])
        history, metadata = old._history, old._history.facts
        fixed_bounds = metadata.bounds.squeeze() if old._is_bounded else None
        live = LiveLearner(history.scenario, metadata, fixed_bounds)
        if old.learner is None:
            return live
        game = old.learner.game
        live._max_delay, live._pending = game.longest_delay, old._waiting
        bounds = np.broadcast_to(metadata.bounds, (metadata.dimension, 2))
        live._initialize_game(metadata, history.replicate, horizon=game.horizon, bounds=bounds)
        if old._keeps_rounds:
            _replay_history(live._expander, history)
        else:
            _convert_state(live._expander, old, self.instances)
        return live

    def find_class(self, module_name: str, name: str) -> Any:
        """Return the current definition of `name` if compatible with the state stored by 0.2.0."""
        identifier = self.get_identifier(module_name, name.partition(".")[0])
        is_supported = identifier in {*_UNCHANGED_IDENTIFIERS, *_TUPLE_FIELDS}
        if is_supported or not module_name.startswith("simlab."):
            return super().find_class(module_name, name)
        member = identifier in table.get_table() and table.resolve_identifier(identifier)
        if isinstance(member, type) and issubclass(member, Component):
            return super().find_class(module_name, name)
        return self._create_unresolved(f"it holds a {name}, which this version does not have.")

    def get_fields(self, identifier: str) -> list[str]:
        """Return the stored field names of the named tuple `identifier`, in 0.2.0's order."""
        return _TUPLE_FIELDS.get(identifier, "").split() or super().get_fields(identifier)


def _replay_history(expander: Any, history: Any) -> None:
    """Replay `history` on `expander`. Each label is paired with the round count at its arrival."""
    points = [make_read_only(np.array(x, np.float64, ndmin=1)) for x in history.examples]
    for round_count, t, label in [*history.labels, (len(points), None, None)]:
        for point in points[expander.round_count : round_count]:
            expander.predict(point)
        if t is not None:
            expander.update(t, points[t], label)


def _convert_state(expander: Any, old: Any, instances: list[Any]) -> None:
    game = expander.learner.game
    overrides = {
        name: getattr(game, name) for name in ("loss", "function_class", "metric", "sleeping")
    }
    for learner in reversed(instances):
        if not isinstance(learner, Learner) or getattr(learner, "game", None) is None:
            continue
        learner.game = learner.game._replace(**overrides)
        base = next(filter(is_built_in, type(learner).__mro__))
        identifier = table.find_identifier(base.__module__, base.__qualname__)
        if identifier not in CONVERTERS or expander._stores_rounds:
            name = type(old.learner).__name__
            raise InputError(f"the file stores no rounds, and the algorithm of {name} has changed.")
        CONVERTERS[identifier](learner, sorted(old._waiting._examples))
    expander._learner, expander.round_count = old.learner, old.rounds
