"""Selection of each tuned learner's setting, per sweep point, from its pilot games."""

import json
import math
from collections import defaultdict
from statistics import fmean

from simlab.runs.plan import Plan
from simlab.runs.store.database import Store
from simlab.scenario.study import Study
from simlab.scenario.tuning import TuningChoice


def choose_settings(study: Study, pilots: Plan, store: Store) -> None:
    """Apply to `study` the settings with the minimum mean regret in `pilots`.

    Ties go to the first setting. A setting with a failed pilot game has infinite regret.
    """
    choices: dict[int, dict[str, TuningChoice]] = defaultdict(dict)
    min_regrets: dict[tuple[int, str], float] = {}
    fixed_stream: set[str] = set()
    for entry in pilots.iterate_entries():
        ((learner, game),) = entry.games.items()
        regrets, streams, is_random = [], set(), False
        for _, record, best in store.iterate_trusted_games(game.key, entry.replicate_count):
            fields = json.loads(record) | json.loads(best)
            regrets.append(fields["learner_loss"][-1] - fields["best_loss"][-1])
            is_random |= fields["statistics"]["drew_random"]
            streams.add(fields["stream"])
        if len(streams) == 1 and (len(regrets) > 1 or not is_random):
            fixed_stream.add(learner)
        regret = fmean(regrets) if len(regrets) == entry.replicate_count else math.inf
        key = entry.point_number, learner
        if key not in min_regrets or regret < min_regrets[key]:
            min_regrets[key] = regret
            choices[entry.point_number][learner] = entry.choices[learner]
    study.apply_choices(choices, fixed_stream)
