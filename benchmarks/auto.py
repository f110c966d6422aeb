"""The error and speed of `auto`, compared with naive rules, a refitted ridge and River's models.

The tables are those bundled with simlab and River, and those of `DATASETS` that exist in the
directory that the environment variable TABLES names. Each error is the value that `simlab run`
prints.
"""

import os
import tempfile
from bisect import insort
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import river
from river import tree

import simlab
from benchmarks.harness import ResultRow, compare_timings

RIVER_DIRECTORY = Path(river.__file__).parent / "datasets"
PUBLIC_DIRECTORY = Path(os.environ.get("TABLES", "."))
SCALER = "preprocessing.StandardScaler"
MODELS = {
    "linear": "linear_model.LinearRegression",
    "Bayesian": "linear_model.BayesianLinearRegression",
    "Hoeffding": "tree.HoeffdingTreeRegressor",
}


class PeerLearner(simlab.Learner):
    """The base class of the peers, which need no horizon, bounds or label range."""

    def needs_horizon_or_bounds(self) -> bool:
        return False

    def needs_label_range(self) -> bool:
        return False


class RefittedRidge(PeerLearner):
    """Ridge regression on standardised columns with an intercept, refitted after each label."""

    def start(self) -> None:
        self.row_count, self.first_row = 0, np.zeros(self.game.dimension + 1)
        self.sums, self.products = self.first_row.copy(), np.outer(self.first_row, self.first_row)

    def predict(self, t: int, x: Any) -> float:
        if not self.row_count:
            return 0.0
        means = self.sums / self.row_count
        scatter = self.products - self.row_count * np.outer(means, means)
        variances = scatter.diagonal()[:-1] / self.row_count
        penalised = scatter[:-1, :-1] + np.diag(np.where(variances > 1e-12, variances, 1))
        means += self.first_row
        return float(means[-1] + (x - means[:-1]) @ np.linalg.solve(penalised, scatter[:-1, -1]))

    def update(self, t: int, x: Any, y: float) -> None:
        self.first_row = self.first_row if self.row_count else np.append(x, y)
        row = np.append(x, y) - self.first_row
        self.row_count += 1
        self.sums += row
        self.products += np.outer(row, row)


class RunningMedian(PeerLearner):
    """A learner that predicts the median of the past labels of the current series."""

    takes_series = takes_sleeping_experts = True

    def start(self) -> None:
        self.labels: dict[float, list[float]] = {}

    def predict(self, t: int, x: Any) -> float:
        labels = self.labels.get(x[-1] if self.game.has_series else 0, [0.0])
        return (labels[len(labels) // 2] + labels[~(len(labels) // 2)]) / 2

    def update(self, t: int, x: Any, y: float) -> None:
        insort(self.labels.setdefault(x[-1] if self.game.has_series else 0, []), y)


PEER_LEARNERS = {
    "refitted ridge": RefittedRidge,
    "KNN": {"type": "river", "model": [SCALER, "neighbors.KNNRegressor"]},
    **{name: {"type": "river", "model": [SCALER, model]} for name, model in MODELS.items()},
    **{f"{name}, unscaled": {"type": "river", "model": model} for name, model in MODELS.items()},
}
NAIVE_LEARNERS = {
    "last label": "last_label",
    "seasonal": {"type": "last_label", "lag": "longest"},
    "median": RunningMedian,
}
MIN_LONG_TABLE_ROWS = 500  # From this row count, `auto` must be within 3% of the best naive rule.


class Dataset(NamedTuple):
    """A table to backtest. `rows_per_day` is at least 1, and `season_length` is in rows."""

    file: Path
    label: str
    example: list[str]
    rows_per_day: int = 1
    season_length: int = 0
    parameters: dict[str, Any] = {}
    label_delay: int | str = 0
    """The delay of late labels in a table of several series. 0 means `rows_per_day`."""


POLLSTER_COLUMNS = ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]
WEATHER_COLUMNS = [
    *("Hour", "Temperature", "Humidity", "Wind speed (m/s)", "Visibility (10m)"),
    *("Dew point temperature(°C)", "Solar Radiation (MJ/m2)", "Rainfall(mm)", "Snowfall (cm)"),
    *("Seasons", "Holiday", "Functioning Day"),
]
MODEL_OUTPUT_COLUMNS = [
    *("Present_Tmax", "Present_Tmin", "LDAPS_RHmin", "LDAPS_RHmax", "LDAPS_Tmax_lapse"),
    *("LDAPS_Tmin_lapse", "LDAPS_WS", "LDAPS_LH", "LDAPS_CC2", "LDAPS_CC3", "DEM"),
]
STATION_PARAMETERS = {"time": "Date", "series": "station"}
DATASETS = [
    Dataset(PUBLIC_DIRECTORY / "seoul-bikes.csv", "Rented Bike Count", WEATHER_COLUMNS, 24, 24),
    Dataset(
        RIVER_DIRECTORY / "trump_approval.csv.gz",
        "five_thirty_eight",
        ["ordinal_date", *POLLSTER_COLUMNS],
    ),
    Dataset(
        PUBLIC_DIRECTORY / "victoria-demand.csv", "demand_gw", ["workday", "temperature_c"], 48, 48
    ),
    Dataset(
        PUBLIC_DIRECTORY / "seoul-forecasts.csv",
        "Next_Tmax",
        MODEL_OUTPUT_COLUMNS,
        parameters=STATION_PARAMETERS,
        label_delay="1d",
    ),
    Dataset(
        PUBLIC_DIRECTORY / "global-temperature.csv",
        "J-D",
        ["Year"],
        parameters={"missing": ["***"]},
    ),
    Dataset(
        Path(__file__).parents[1] / "scenarios" / "bikes.csv",
        *("bikers", ["hr", "workingday", "temp", "hum"], 24, 24),
    ),
    Dataset(RIVER_DIRECTORY / "airline-passengers.csv", "passengers", [], season_length=12),
    Dataset(RIVER_DIRECTORY / "water-flow.csv", "Water flow [l/s]", [], 24, 24),
    Dataset(
        *(RIVER_DIRECTORY / "chick-weights.csv", "weight", ["time", "diet"]),
        parameters={"time": "time", "series": "chick"},
        label_delay=45,  # the number of chicks at the last time
    ),
    Dataset(
        PUBLIC_DIRECTORY / "seoul-bikes.csv",
        "Rainfall(mm)",
        ["Hour", "Temperature", "Humidity"],
        24,
        24,
    ),
]
FORECAST_DATASETS = [
    Dataset(RIVER_DIRECTORY / "trump_approval.csv.gz", "five_thirty_eight", POLLSTER_COLUMNS),
    *(
        Dataset(
            *(
                PUBLIC_DIRECTORY / "seoul-forecasts.csv",
                f"Next_{t}",
                [f"Present_{t}", f"LDAPS_{t}_lapse"],
            ),
            parameters=STATION_PARAMETERS,
            label_delay="1d",
        )
        for t in ("Tmax", "Tmin")
    ),
]
ERROR_METRICS = {"absolute": ("MAE", "mean_absolute_error"), "squared": ("RMSE", "rmse")}


def run_benchmark() -> Iterator[ResultRow]:
    yield from _compare_speed()
    for is_delayed in (False, True):
        for dataset in DATASETS:
            if dataset.file.is_file():
                yield from _compare_errors(
                    dataset, is_delayed, PEER_LEARNERS, lags=compute_lags(dataset, is_delayed)
                )
        for dataset in FORECAST_DATASETS:
            if dataset.file.is_file():
                yield from _compare_errors(
                    dataset, is_delayed, {"ml_poly": "ml_poly"}, experts=True
                )


def compute_lags(dataset: Dataset, is_delayed: bool) -> list[int]:
    """Return the lag of the newest available label, and of the newest one a whole season old."""
    delay = dataset.rows_per_day * is_delayed
    return [
        delay + 1,
        *(
            [(delay // dataset.season_length + 1) * dataset.season_length]
            if dataset.season_length
            else []
        ),
    ]


def make_scenario(dataset: Dataset, is_delayed: bool, **parameters: Any) -> dict[str, Any]:
    """Build a backtest of `dataset`. Incomplete rows are dropped, because River cannot use them."""
    replay = {
        "type": "replay",
        "file": dataset.file,
        "label": dataset.label,
        "keep_incomplete": False,
    }
    replay |= {"example": dataset.example} if dataset.example else {}
    delay = (dataset.label_delay or dataset.rows_per_day) if is_delayed else 0
    return {"adversary": replay | dataset.parameters | parameters, "timing": {"label_delay": delay}}


def _compare_errors(
    dataset: Dataset, is_delayed: bool, peers: dict[str, Any], **parameters: Any
) -> Iterator[ResultRow]:
    scenario, rows_by_learner = make_scenario(dataset, is_delayed, **parameters), {}
    learners = {"auto": "auto", **NAIVE_LEARNERS, **peers}
    for loss, (name, column) in ERROR_METRICS.items():
        with tempfile.TemporaryDirectory() as directory:
            config = scenario | {"loss": loss, "learners": learners}
            summary = simlab.run(config, directory, jobs=1, progress=False).summary
        rows_by_learner |= {row["learner"]: row for row in summary.iter_rows(named=True)}
        # Only these learners depend on the loss, so the others are not played again.
        learners = {key: key for key in ("auto", "ml_poly") if key in learners}
        errors = {learner: row[column] for learner, row in rows_by_learner.items()}
        error, delay = errors.pop("auto"), scenario["timing"]["label_delay"]
        workload = (
            f"{name} of `auto`, {dataset.file.name}, {dataset.label}, delay {delay}: {error:.4g}"
        )
        limit = 1.03 if summary["horizon"][0] >= MIN_LONG_TABLE_ROWS else np.inf
        for group, target in ((NAIVE_LEARNERS, limit), (peers, 1.01)):
            best = min(group, key=errors.__getitem__)
            peer = f"{best}: {errors[best]:.4g}"
            yield ResultRow(workload, peer, error / errors[best], target, is_upper_limit=True)


def _compare_speed() -> Iterator[ResultRow]:
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.random(200_000) for j in range(12)}
    labels = np.sin(6 * columns["x0"]) * columns["x1"] + columns["x2"] + rng.normal(0, 0.1, 200_000)
    replay = {"type": "replay", "example": [*columns], "label": "y"}

    def play_auto(rounds: int) -> float:
        data = {name: values[:rounds] for name, values in {**columns, "y": labels}.items()}
        scenario = {"adversary": {**replay, "data": data}, "learners": {"learner": "auto"}}
        return simlab.play({**scenario, "loss": "squared"}).learner_loss

    rows = [{name: float(values[t]) for name, values in columns.items()} for t in range(10_000)]

    def play_river() -> float:
        model, total = tree.HoeffdingTreeRegressor(), 0.0
        for row, y in zip(rows, labels.tolist(), strict=False):
            total += (model.predict_one(row) - y) ** 2
            model.learn_one(row, y)
        return total

    # The algorithms differ, so the check is that the loss of `auto` is at most the tree's.
    times = compare_timings(
        lambda: play_auto(10_000), play_river, check=lambda a, b: a <= b, repeats=3
    )
    yield ResultRow("`auto`, 12 columns", "River's Hoeffding tree", times.speedup, 5)
    times = compare_timings(
        lambda: play_auto(200_000), lambda: play_auto(20_000), check=lambda *_: True, repeats=1
    )
    ratio = times.slowdown / 10
    yield ResultRow("a round of `auto`, T = 200,000", "T = 20,000", ratio, 1.2, is_upper_limit=True)
