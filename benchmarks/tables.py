"""The cost of loading a table: compared with plain Polars, and by row, column and series count."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import simlab
from benchmarks.harness import ResultRow, compare_timings, print_results

ROW_COUNT = 10**6
COLUMN_COUNT = 10**4
SERIES_COUNT = 20_000
DATE_FORMAT = "%d/%m/%Y %H:%M"
REPLAY_PARAMETERS = {
    "time": "when",
    "example": ["temp", "kind"],
    "calendar": "hour",
    "lags": [1, "24h"],
}
_PEAK_MEMORY_SCRIPT = """
import simlab
def load(file):
    table = dict(type="replay", file=file, label="y", **{keys})
    simlab.play(dict(adversary=table, horizon=1, learners=dict(c="constant")))
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(-load({tiny!r}) + load({file!r}))
"""
_BACKTEST_SCRIPT = """
import time, simlab
def play(scenario):
    simlab.play(scenario, "auto")
    return time.process_time(), int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(*(after - before for before, after in zip(play({tiny!r}), play({scenario!r}))))
"""
_cache_key_counter = count()


def write_dated_table(directory: Path, row_count: int) -> Path:
    rng = np.random.default_rng(0)
    table = {
        "when": np.datetime64("2000-01-01", "us") + np.arange(row_count) * np.timedelta64(15, "m"),
        "temp": rng.normal(10, 5, row_count).round(2),
        "kind": rng.choice(["dry", "wet"], row_count),
        "y": rng.normal(1000, 50, row_count).round(1),
    }
    file = directory / f"dated-{row_count}.csv"
    pl.DataFrame(table).write_csv(file, datetime_format=DATE_FORMAT)
    return file


def write_wide_table(directory: Path, column_count: int) -> tuple[Path, dict[str, Any]]:
    names = [f"c{index}" for index in range(column_count)]
    values = np.random.default_rng(0).random((50, column_count + 1)).round(4)
    file = directory / f"wide-{column_count}.csv"
    pl.DataFrame(values, schema=[*names, "y"]).write_csv(file)
    return file, {"example": names}


def load_examples(file: Path, parameters: dict[str, Any]) -> Any:
    """Return the first 50 examples. A unique `missing` value prevents reuse of a cached table."""
    table = {
        "type": "replay",
        "file": file,
        "label": "y",
        "missing": f"?{next(_cache_key_counter)}",
        **parameters,
    }
    return simlab.play({"adversary": table, "horizon": 50, "learners": {"c": "constant"}}).examples


def load_table_with_polars(file: Path) -> Any:
    """Return the same examples as `load_examples`, with a hard-coded format and no validation."""
    timestamp = pl.col("when")
    table = pl.read_csv(file).with_columns(timestamp.str.to_datetime(DATE_FORMAT)).sort(timestamp)
    lagged = table.select(timestamp.dt.offset_by("24h"), day_before="y")
    table = table.with_columns(before=pl.col("y").shift()).join(lagged, "when").sort(timestamp)
    kinds = [(pl.col("kind") == kind).alias(kind) for kind in ("dry", "wet")]
    return table.select("temp", *kinds, timestamp.dt.hour(), "before", "day_before").to_numpy()[:50]


def measure_peak_memory(file: Path, tiny: Path) -> int:
    """Return the increase in peak memory from loading `file` after `tiny`. Linux only.

    `getrusage` is unsuitable, because a subprocess inherits its parent's peak.
    """
    script = _PEAK_MEMORY_SCRIPT.format(keys=REPLAY_PARAMETERS, tiny=str(tiny), file=str(file))
    return int(subprocess.check_output([sys.executable, "-c", script]))


def make_series_scenario(directory: Path, series_count: int) -> dict[str, Any]:
    """Write a table of `series_count` daily series of 60 days, and return a backtest of it."""
    rng = np.random.default_rng(0)
    days, shop = np.divmod(np.arange(60 * series_count), series_count)
    means = rng.lognormal(4, 1, series_count)[shop] * (1 + (days % 7 > 4))
    sales = means * rng.normal(1, 0.1, len(days))
    table = {"day": np.datetime64("2024-01-01") + days, "shop": shop, "y": sales.round(1)}
    pl.DataFrame(table).write_csv(file := directory / f"shops-{series_count}.csv")
    parameters = {"time": "day", "series": "shop", "label": "y", "lags": ["1d", "7d"]}
    return {"adversary": {"type": "replay", "file": str(file), **parameters}}


def measure_backtest(directory: Path, series_count: int) -> Any:
    """Return the CPU time and peak memory that a backtest of `auto` adds to a warmed-up process."""
    script = _BACKTEST_SCRIPT.format(
        tiny=make_series_scenario(directory, 2),
        scenario=make_series_scenario(directory, series_count),
    )
    return np.array(subprocess.check_output([sys.executable, "-c", script]).split(), float)


def run_benchmark() -> Iterator[ResultRow]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        measure_backtest(directory, 3)  # This run fills the compile cache.
        small_cost, large_cost = (
            measure_backtest(directory, count) for count in (SERIES_COUNT // 10, SERIES_COUNT)
        )
        for metric, ratio in zip(("time", "peak memory"), large_cost / small_cost, strict=True):
            workload = f"a backtest of {SERIES_COUNT:,} series, {metric}"
            yield ResultRow(workload, "a tenth of them", ratio, 12, is_upper_limit=True)
        tiny, small, large = (
            write_dated_table(directory, size) for size in (2000, ROW_COUNT // 4, ROW_COUNT)
        )
        workload, quarter = f"loading {ROW_COUNT:,} dated rows with lags", "a quarter of the rows"
        times = compare_timings(
            lambda: load_examples(large, REPLAY_PARAMETERS),
            lambda: load_table_with_polars(large),
            repeats=3,
        )
        yield ResultRow(
            workload, "Polars by hand, unchecked", times.slowdown, 10, is_upper_limit=True
        )
        times = compare_timings(
            lambda: load_examples(large, REPLAY_PARAMETERS),
            lambda: load_examples(small, REPLAY_PARAMETERS),
            check=lambda *_: True,
            repeats=3,
        )
        yield ResultRow(workload, quarter, times.slowdown, 5, is_upper_limit=True)
        memory = measure_peak_memory(large, tiny) / measure_peak_memory(small, tiny)
        yield ResultRow(f"{workload}, peak memory", quarter, memory, 5, is_upper_limit=True)

        narrow, wide = (
            write_wide_table(directory, COLUMN_COUNT // 4),
            write_wide_table(directory, COLUMN_COUNT),
        )
        times = compare_timings(
            lambda: load_examples(*wide),
            lambda: load_examples(*narrow),
            check=lambda *_: True,
            repeats=3,
        )
        workload = f"loading {COLUMN_COUNT:,} columns of 50 rows"
        yield ResultRow(
            workload, "a quarter of the columns", times.slowdown, 5, is_upper_limit=True
        )


if __name__ == "__main__":
    print_results(run_benchmark())
