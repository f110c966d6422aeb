"""Helpers that run learners on tables built from arrays."""

import numpy as np

import simlab


def play_table(
    learner, examples, labels, *, function_class="none", delay=0, experts=None, **overrides
):
    """Replay `examples` and `labels`; `label_range` defaults to the range of `labels`."""
    columns = {f"x{j}": column for j, column in enumerate(np.asarray(examples, float).T)}
    replay = {"type": "replay", "data": {**columns, "y": labels}, "example": [*columns]}
    return simlab.play(
        {
            "adversary": {**replay, "label": "y", "experts": experts},
            "function_class": function_class,
            "timing": {"label_delay": delay},
            "learners": {"it": learner},
            **overrides,
        }
    )


def make_forecasts(seed, rounds=300, count=4, gap_fraction=0.0):
    """Return biased forecasts, whose noise levels change at `rounds` / 2, and labels in [0, 1]."""
    rng = np.random.default_rng(seed)
    labels = rng.uniform(0.2, 0.8, rounds)
    noise = np.repeat(rng.uniform(0.02, 0.3, (2, count)), [rounds // 2, rounds - rounds // 2], 0)
    advice = labels[:, None] + rng.normal(0, 0.05, count) + rng.normal(0, noise)
    advice[:, 1:][rng.random((rounds, count - 1)) < gap_fraction] = np.nan
    return advice.clip(0, 1), labels
