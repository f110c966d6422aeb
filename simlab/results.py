"""Read access to a results directory."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
lazy import pandas as pd  # type: ignore[import-untyped]

from simlab.core.errors import InputError

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
TABLE_FILES = {
    "summary": "summary.csv",
    "regret": "regret.parquet",
    "rounds": "rounds.parquet",
    "traces": "traces.parquet",
    "rates": "rates.csv",
    "predictions": "predictions.csv",
    "series": "series.csv",
    "comparison": "comparison.csv",
}
BACKTEST_TABLES = ("predictions", "series", "comparison")
SUMMARY_COLUMNS: dict[str, Any] = {
    "learner": pl.String,
    "replicate": pl.Int64,
    "horizon": pl.Int64,
    "learner_loss": pl.Float64,
    "best_loss": pl.Float64,
    "best_loss_gap": pl.Float64,
    "regret": pl.Float64,
    "mistakes": pl.Int64,
    "restarts": pl.Int64,
    "clipped": pl.Int64,
    "bound": pl.Float64,
    "seconds": pl.Float64,
    "bound_in_expectation": pl.Boolean,
    "greatest_loss": pl.Float64,
    "regret_upper": pl.Float64,
    "middle_loss": pl.Float64,
    "clipped_predictions": pl.Int64,
    "drew_random": pl.Boolean,
    "predictions_checksum": pl.Int64,
    "mean_absolute_error": pl.Float64,
    "rmse": pl.Float64,
    "best_expert": pl.String,
    "no_bound_reason": pl.String,
    "notes": pl.String,
    "dimension": pl.Int64,
    "total_delay": pl.Int64,
    "rounding": pl.Float64,
    "vacuous": pl.Boolean,
    "least_loss": pl.Float64,
    "hidden_draws": pl.Boolean,
    "visible_draws": pl.Boolean,
    "random_stream": pl.Boolean,
    "loss_of_means": pl.Float64,
    "endpoint_loss": pl.Float64,
    "forecast_error": pl.Float64,
    "loss_floor": pl.Float64,
    "bound_gap": pl.Float64,
}
COMPARISON_COLUMNS: dict[str, Any] = {
    "learner": pl.String,
    "baseline": pl.String,
    **dict.fromkeys(["difference", "low", "high"], pl.Float64),
    "ratio_baseline": pl.String,
    **dict.fromkeys(["ratio", "ratio_low", "ratio_high"], pl.Float64),
    **dict.fromkeys(["better_series_count", "series_count"], pl.Int64),
}
"""The columns of comparison.csv. simlab 0.3.0 wrote only the columns up to `high`."""
_RATE_COLUMNS = {
    f"{dtype}{end}": pl.Float64
    for dtype in ("exponent", "log_exponent", "log_slope", "constant", "log_constant")
    for end in ("", "_low", "_high")
}
_MAX_CACHED_BYTES = 2**24
_FORMULA_PATTERN = r"^(\s*[=+\-@]|['\t\r])"


class ResultTables:
    """The manifest of a results directory, and its tables as Polars frames."""

    def __init__(self, directory: str | Path) -> None:
        self.folder = Path(directory).expanduser().absolute()
        if (manifest := read_manifest(self.folder)) is None:
            exists = self.folder.is_dir()
            reason = f"has no simlab {MANIFEST_FILE}" if exists else "is not a directory"
            hint = "Give the results directory of a finished run, such as results/NAME."
            raise InputError(f"{directory} {reason}. {hint}")
        self.manifest = manifest
        paths = {name: self.folder / TABLE_FILES[name] for name in _list_written_tables(manifest)}
        self._files = {name: _FileSnapshot(path) for name, path in paths.items() if path.is_file()}

    @cached_property
    def summary(self) -> pl.DataFrame:
        """The table with one row for each game."""
        return self._read_csv("summary", SUMMARY_COLUMNS)

    @cached_property
    def regret(self) -> pl.DataFrame:
        """The table with one row for each game and checkpoint."""
        return pl.read_parquet(self._get_source("regret"), glob=False)

    @cached_property
    def rounds(self) -> pl.DataFrame | None:
        """The table with one row for each round, or None unless `record.rounds` is set."""
        if "rounds" not in self._files:
            return None
        return pl.read_parquet(self._get_source("rounds"), glob=False)

    @cached_property
    def traces(self) -> pl.DataFrame | None:
        """The downsampled predictions, labels and recorded quantities of replicate 0, or None."""
        rows = self.scan_traces()
        return None if rows is None else rows.collect()

    def scan_traces(self) -> pl.LazyFrame | None:
        """Scan `traces` lazily, so that it can be filtered before it is read.

        Returns
        -------
        polars.LazyFrame or None
            The rows of traces.parquet, or None if the run wrote none.
        """
        if "traces" not in self._files:
            return None
        return pl.scan_parquet(self._get_source("traces"), glob=False)

    @cached_property
    def rates(self) -> pl.DataFrame | None:
        """Each learner's fitted growth exponent, or None unless the horizon is swept."""
        return self._read_csv("rates", _RATE_COLUMNS) if "rates" in self._files else None

    @cached_property
    def predictions(self) -> pl.DataFrame | None:
        """A backtest's times, series, labels and each learner's predictions in replicate 0."""
        return self._read_predictions(only_next=False)

    @cached_property
    def next_predictions(self) -> pl.DataFrame | None:
        """The final rows of `predictions`, which have no label yet."""
        return self._read_predictions(only_next=True)

    @cached_property
    def series(self) -> pl.DataFrame | None:
        """Each learner's errors on each series of a backtest."""
        types = {"rounds": pl.Int64, "mean_absolute_error": pl.Float64, "rmse": pl.Float64}
        if "series" not in self._files:
            return None
        return self._cast_columns(self._scan_text("series"), types)

    @cached_property
    def comparison(self) -> pl.DataFrame | None:
        """Each learner's difference from and ratio to the best baseline, with 95% intervals."""
        if "comparison" not in self._files:
            return None
        return self._cast_columns(self._scan_text("comparison"), COMPARISON_COLUMNS)

    def to_pandas(self, table: str = "summary") -> Any:
        """Convert one table to a pandas frame.

        Parameters
        ----------
        table : str
            The name of the table's attribute, such as "summary" or "regret".

        Returns
        -------
        pandas.DataFrame
            A copy of the table.
        """
        if table not in self._files:
            raise InputError(f"there is no table {table!r}. Choose from: {', '.join(self._files)}.")
        # Polars' own conversion needs PyArrow, which a pandas user may not have.
        return pd.DataFrame({column.name: column.to_numpy() for column in getattr(self, table)})

    def _get_source(self, table: str) -> bytes | Path:
        if table not in self._files:
            raise InputError(f"{self.folder} has no {TABLE_FILES[table]}. Run the scenario again.")
        return self._files[table].get_source()

    def _scan_text(self, table: str) -> pl.LazyFrame:
        rows = pl.scan_csv(self._get_source(table), infer_schema=False, glob=False)
        return rows.select(pl.all().str.strip_prefix("'").name.map(_strip_apostrophe))

    def _cast_columns(self, rows: pl.LazyFrame, types: dict[str, Any]) -> pl.DataFrame:
        """Cast `rows` to `types`. Swept keys get their stored types; other columns stay text."""
        schema = pl.scan_parquet(self._get_source("regret"), glob=False).collect_schema()
        types = {name: schema[name] for axis in self.manifest["axes"] for name in axis} | types
        columns = []
        for column in rows.collect():
            dtype = types.get(column.name, pl.String)
            columns.append(column == "true" if dtype == pl.Boolean else column.cast(dtype))
        return pl.DataFrame(columns)

    def _read_predictions(self, *, only_next: bool) -> pl.DataFrame | None:
        if "predictions" not in self._files:
            return None
        rows = self._scan_text("predictions")
        names = rows.collect_schema().names()
        labels = [n for n, name in enumerate(names) if name.partition(": ")[0] == "label"]
        if only_next:
            rows = rows.filter(pl.all_horizontal(pl.nth(labels).is_null()))
        table = self._cast_columns(rows, dict.fromkeys(names[labels[0] :], pl.Float64))
        time_csv = table.select("time").write_csv().encode()
        times = pl.read_csv(time_csv, try_parse_dates=True, infer_schema_length=None)
        if table["time"].str.contains(r":\d\d\.\d{7}").any():  # read_csv drops nanoseconds
            times = table.select(pl.col("time").str.to_datetime(time_unit="ns"))
        return table.with_columns(times)

    def _read_csv(self, table: str, column_types: dict[str, Any]) -> pl.DataFrame:
        # CSV has no types, so type inference would parse a learner named 2024 as a number.
        schema = pl.scan_parquet(self._get_source("regret"), glob=False).collect_schema()
        types = {**schema, **column_types}
        source = self._get_source(table)
        names = pl.scan_csv(source, infer_schema=False, glob=False).collect_schema()
        frame = pl.read_csv(
            source,
            schema_overrides={name: types[name] for name in names if name in types},
            infer_schema_length=0 if types.keys() >= names.keys() else None,
            glob=False,
        )
        return frame.with_columns(pl.col(pl.String).str.strip_prefix("'"))


def _list_written_tables(manifest: dict[str, Any]) -> list[str]:
    """Return the tables written by the run of `manifest`, ignoring same-named user files."""
    swept = {name: values for axis in manifest["axes"] for name, values in axis.items()}
    record = manifest["scenario"].get("record", {})
    is_written = {
        "rates": len(set(swept.get("horizon", ()))) > 1,
        "rounds": record.get("rounds") or swept.keys() & {"record", "record.rounds"},
    }
    is_written |= {table: table in manifest.get("backtest_tables", ()) for table in BACKTEST_TABLES}
    return [table for table in TABLE_FILES if is_written.get(table, True)]


class _FileSnapshot:
    """A snapshot of a file's content at open time, since a later run replaces the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._signature = self._read_signature()
        self._content = path.read_bytes() if path.stat().st_size <= _MAX_CACHED_BYTES else None

    def get_source(self) -> bytes | Path:
        if self._content is not None:
            return self._content
        if not self._path.is_file() or self._read_signature() != self._signature:
            raise InputError(
                f"{self._path} was replaced after these results were opened. "
                "Rerun the scenario to rebuild the results from the stored games."
            )
        return self._path

    def _read_signature(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def read_manifest(directory: Path) -> dict[str, Any] | None:
    """Return the simlab manifest in `directory`, or None if there is no manifest.

    A format version above `FORMAT_VERSION` raises `InputError`.
    """
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
    except OSError, ValueError:
        return None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        return None
    require_known_format(directory, manifest["format_version"])
    return manifest if "scenario" in manifest else None


def require_known_format(directory: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{directory} holds results in format version {version}, which is newer than this "
            f"simlab's ({FORMAT_VERSION}). Upgrade simlab, or choose another directory."
        )


def as_json(value: Any) -> Any:
    """Convert `value`, which JSON cannot serialize, to its representation in the manifest."""
    if isinstance(value, type):
        return value.__name__
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def write_csv(frame: pl.DataFrame, file: Path | IO[bytes], *, header: bool = True) -> None:
    """Write `frame` to `file` at full precision, so that `load` reads identical values.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, and so does text
    that has one already.
    """
    frame = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_PATTERN, "'${1}"))
    frame.columns = [re.sub(_FORMULA_PATTERN, r"'\1", name) for name in frame.columns]
    frame.write_csv(file, include_header=header)


def _strip_apostrophe(name: str) -> str:
    return name.removeprefix("'")
