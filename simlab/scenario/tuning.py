"""The `tune:` block: each learner's candidate settings, and the pilot games that compare them."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from simlab.core import limits
from simlab.core.errors import InputError, suggest_name
from simlab.scenario import sweep as sweeps
from simlab.scenario.assignments import as_yaml
from simlab.scenario.setup import Setup

PILOTS_KEY = "pilots"
_DEFAULT_PILOT_COUNT = 5
_PILOT_SEED_OFFSET = 2**32  # added to `seed`, so that pilots are independent of reported games
_PILOT_ROW_DIVISOR = 5  # Pilots play the first `row_count // _PILOT_ROW_DIVISOR` rows of a table.


class TuningChoice(NamedTuple):
    """A value for each tuned key of one learner."""

    settings: dict[str, Any]
    display_values: dict[str, Any]
    """The values as they appear in result tables."""


class TuningGrid:
    """The parsed `tune:` block. Keys in `settings` or `swept` are not tuned.

    Error paths are relative to `block`.
    """

    def __init__(
        self, block: Any, learners: Any, settings: Mapping[str, Any], swept: Collection[str]
    ) -> None:
        if not isinstance(block, Mapping | None):
            hint = "Write `KEY: [V1, V2]` for each key."
            raise InputError(f"{as_yaml(block)} is not a mapping. {hint}")
        block = dict(block or {})
        count = self.pilot_count = block.pop(PILOTS_KEY, _DEFAULT_PILOT_COUNT)
        if type(count) is not int or not 1 <= count <= limits.MAX_GAMES:
            message = f"{as_yaml(count)} is not a number from 1 to {limits.MAX_GAMES:,}."
            raise InputError(message, (PILOTS_KEY,))
        axes = [axis for axis in sweeps.read_axes(block) if not axis.keys() & set(swept)]
        self.axes: dict[str, list[sweeps.Axis]] = {}
        """The axes of each tuned learner."""
        for axis in sweeps.override_axes(axes, settings, []):
            first, *others = (_find_learner_name(key, learners) for key in axis)
            if set(others) - {first}:
                problem = f"the grouped keys {', '.join(axis)} must belong to one learner."
                raise InputError(problem, (sweeps.TOGETHER_KEY,))
            self.axes.setdefault(first, []).append(axis)
        self.keys = [key for axes in self.axes.values() for axis in axes for key in axis]

    def iter_candidates(self, learner: str) -> Iterator[TuningChoice]:
        axes = self.axes[learner]
        display = list(map(sweeps.to_display_axis, axes))
        for index in product(*map(range, sweeps.get_lengths(axes))):
            yield TuningChoice(sweeps.get_values(axes, index), sweeps.get_values(display, index))

    def get_first_choices(self) -> dict[str, TuningChoice]:
        return {learner: next(self.iter_candidates(learner)) for learner in self.axes}

    def to_block(self) -> dict[str, Any]:
        axes = [axis for group in self.axes.values() for axis in group]
        return sweeps.to_block(axes) | {PILOTS_KEY: self.pilot_count}

    def split_settings(self, setup: Setup) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the settings for the pilot games and for the reported games of `setup`."""
        scenario, rows = setup.scenario, setup.metadata.row_count
        seed = scenario.seed + _PILOT_SEED_OFFSET
        pilot: dict[str, Any] = {"seed": seed, "replicates": self.pilot_count}
        if rows is None:
            return pilot, {}
        if "rows" not in scenario.adversary.keys:
            raise InputError(
                f"{scenario.adversary.name} plays a fixed table, which cannot be split between "
                "pilots and reported games. Use replay, or define the parameter `rows`."
            )
        start, stop = scenario.adversary.keys["rows"] or (0, None)
        split = rows // _PILOT_ROW_DIVISOR
        if split and (timeline := setup.metadata.timeline):  # Do not split rows with equal times.
            times = timeline.instants[:rows]
            first_time_count = int((times == times[0]).sum())
            split = int(np.searchsorted(times, times[split])) or first_time_count % rows
        if not split or (scenario.horizon or 0) > rows - split:
            raise InputError(
                f"pilots take the first fifth of the table's {rows:,} rows, and too few remain. "
                f"Use a longer table or a `horizon` of at most {rows - split:,}, or omit `horizon`."
            )
        if not _can_label_arrive(setup, min(setup.horizon, split)):
            raise InputError(
                f"pilots take the first fifth of the table's {rows:,} rows, and no label arrives "
                "in time to compare the candidates. Use a longer table, or a shorter `label_delay`."
            )
        pilot["record.score_from"] = None
        pilot["replicates"] = min(self.pilot_count, scenario.replicates)
        pilot |= {"adversary.rows": [start, start + split], "horizon": min(setup.horizon, split)}
        return pilot, {"adversary.rows": [start + split, stop]}


def _can_label_arrive(setup: Setup, rounds: int) -> bool:
    """Return True if a label can arrive early enough to score one of the first `rounds` rounds."""
    label_delay, recorded = setup.scenario.timing.label_delay, setup.metadata.label_delays
    if isinstance(label_delay, int):
        delays = np.full(rounds, label_delay)
    else:
        delay = label_delay.build(setup.build_game(started=False), setup.get_seed(0, "label_delay"))
        delay.timeline = setup.metadata.timeline
        delay.start()
        delays = np.asarray(delay.draw(rounds))
    arrivals = np.arange(rounds) + np.maximum(delays, 0 if recorded is None else recorded[:rounds])
    return bool((arrivals[arrivals.min() + 1 :] < rounds).any())


def _find_learner_name(key: str, learners: Any) -> str:
    names = list(map(str, learners)) if isinstance(learners, Mapping) else []
    if owners := [name for name in names if f"{key}.".startswith(f"learners.{name}.")]:
        return max(owners, key=len)
    head, _, rest = key.partition(".")
    is_learner_key = head == "learners"
    hint = suggest_name(rest.partition(".")[0], names) if is_learner_key else "Sweep other keys."
    raise InputError(f"only a learner's keys are tuned, as learners.NAME.KEY. {hint}", (key,))
