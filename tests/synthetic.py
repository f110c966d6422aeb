"""Results directories with synthetic values, for which the correct analysis is known."""

import json
from itertools import product

import numpy as np
import polars as pl

from simlab import load
from simlab.results import FORMAT_VERSION, SUMMARY_COLUMNS, write_csv

CURVE_COLUMNS = ["learner_loss", "best_loss", "best_loss_gap", "regret", "mistakes"]


def make_results(
    directory,
    learners,
    axes=(),
    replicates=1,
    expect=(),
    checkpoints=6,
    notes=(),
    statistics=(),
    **scenario,
):
    """Write a synthetic results directory and load it.

    `learners` maps each name to a function of a dict with the swept parameters, `horizon` and
    `replicate`. The function returns the regret, a dict of summary columns, or None for a failure.
    `statistics` names the columns that plugins would add.
    """
    axes = list(axes)
    games, curves = [], []
    steps = [
        [dict(zip(axis, step, strict=True)) for step in zip(*axis.values(), strict=True)]
        for axis in axes
    ]
    swept_names = [name for axis in axes for name in axis]
    for combination in product(*steps):
        point = {name: value for assignment in combination for name, value in assignment.items()}
        horizon = point.get("horizon", 1000)
        rounds = np.unique(np.geomspace(horizon, 1, checkpoints).round().astype(int)).tolist()
        for name, replicate in product(learners, range(point.get("replicates", replicates))):
            game = point | {"learner": name, "replicate": replicate, "horizon": horizon}
            outcome = learners[name](game)
            if outcome is None:
                continue
            game |= {"best_loss": horizon / 10, "best_loss_gap": 0.0, "clipped": 0}
            game |= {"greatest_loss": horizon, "bound_in_expectation": False, "seconds": 0.0}
            game |= {"drew_random": False}
            game |= outcome if isinstance(outcome, dict) else {"regret": outcome}
            game["learner_loss"] = game["best_loss"] + game["regret"]
            games.append(game)
            for t in rounds:
                best, regret = (
                    game["best_loss"] * t / horizon,
                    game["regret"] * (t / horizon) ** 0.7,
                )
                gap = game["best_loss_gap"] * t / horizon
                checkpoint = {"best_loss": best, "regret": regret, "learner_loss": best + regret}
                curves.append(game | checkpoint | {"round": t, "best_loss_gap": gap})

    dtypes = {
        name: pl.Series(values, strict=False).dtype
        for axis in axes
        for name, values in axis.items()
    }
    columns = {name: dtypes[name] for name in swept_names if name != "horizon"} | SUMMARY_COLUMNS
    columns |= dict.fromkeys(statistics, pl.Float64)
    curve_schema = dtypes | {"learner": pl.String, "replicate": pl.Int64, "round": pl.Int64}
    curve_schema |= {name: SUMMARY_COLUMNS[name] for name in CURVE_COLUMNS}
    directory.mkdir(parents=True, exist_ok=True)
    write_csv(_build_frame(games, columns), directory / "summary.csv")
    _build_frame(curves, curve_schema).write_parquet(directory / "regret.parquet")
    saved_scenario = {
        "name": "made-up",
        "learners": {name: {"type": "constant"} for name in learners},
    }
    saved_scenario |= {
        "replicates": replicates,
        "expect": list(expect),
        "record": {"rounds": False},
    }
    saved_scenario |= scenario
    manifest = {"format_version": FORMAT_VERSION, "scenario": saved_scenario, "axes": axes}
    manifest |= {"notes": list(notes), "failures": [], "games": len(games), "packages": {}}
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return load(directory)


def _build_frame(rows, columns):
    return pl.DataFrame(
        pl.Series(name, [row.get(name) for row in rows], dtype, strict=False)
        for name, dtype in columns.items()
    )
