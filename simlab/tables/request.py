"""The options and the sources for reading a table."""

from pathlib import Path
from typing import NamedTuple

from simlab.core.errors import KeyPath

type Names = tuple[str, ...]


class TableRequest(NamedTuple):
    """The parameters of the `replay` adversary that determine how a table is read.

    Every list is a tuple, so that a request is hashable. See `replay` for each parameter's details.

    Attributes
    ----------
    example, label, forecast : tuple of str
        The columns that hold the examples, the labels and the forecasts of the examples.
    time, label_time : tuple of str
        The columns that hold each row's time, and the time at which its label arrives.
    categories : tuple of str
        The columns to parse as categories, with exact comparison of names.
    series : tuple of str
        The columns that identify each row's series.
    lags : tuple of int or str
        The lags of the label to add to the example, as row counts or durations.
    calendar : tuple of str
        The calendar features to add to the example, such as "weekday".
    where : tuple of (str, tuple of str)
        The row filters, each a column name and its accepted values.
    missing : tuple of str
        Additional tokens that mark a missing value.
    decimal, date_format, time_zone : str or None
        The decimal mark, the date format and the time zone. None uses what the file shows.
    header : bool or None
        Whether a text table has a header row. None expects one, and rejects an ambiguous row.
    sheet : str or None
        The name of a workbook's sheet. None selects the first visible sheet.
    shuffle : bool
        Whether the rows will be played in random order.
    ignore_dates : bool
        Whether the scenario sets `time: false`.
    has_immediate_labels : bool
        Whether the scenario sets `label_time: false`.
    has_experts : bool
        Whether the `example` columns are experts' forecasts. A row then needs only one of them.
    keep_incomplete : bool
        Whether to keep the rows that lack an `example` value or a lag.

    Examples
    --------
    >>> from simlab.toolkit import TableRequest
    >>> TableRequest(example=("price",), label=("sales",)).get_key_paths()
    {'price': ('example',), 'sales': ('label',)}
    """

    example: Names
    label: Names
    forecast: Names = ()
    time: Names = ()
    label_time: Names = ()
    categories: Names = ()
    series: Names = ()
    lags: tuple[int | str, ...] = ()
    calendar: Names = ()
    where: tuple[tuple[str, Names], ...] = ()
    missing: Names = ()
    decimal: str | None = None
    date_format: str | None = None
    time_zone: str | None = None
    header: bool | None = None
    sheet: str | None = None
    shuffle: bool = False
    ignore_dates: bool = False
    has_immediate_labels: bool = False
    has_experts: bool = False
    keep_incomplete: bool = False

    def get_key_paths(self) -> dict[str, KeyPath]:
        """Map each requested column to the parameter that names it, for error messages.

        Returns
        -------
        dict of str to tuple
            For each column name, the key path of the first parameter that names the column.
        """
        paths: dict[str, KeyPath] = dict.fromkeys(self.series, ("series",))
        for parameter in ("example", "label", "forecast", "time", "label_time", "categories"):
            for name in getattr(self, parameter):
                paths.setdefault(name, (parameter,))
        for name, _ in self.where:
            paths.setdefault(name, ("where", name))
        return paths


class SerializedFrame(bytes):
    """An in-memory table as Parquet bytes, identified by its content. `as_frame` creates one.

    Attributes
    ----------
    digest : str
        The SHA-256 digest of the bytes, in hexadecimal.

    Examples
    --------
    >>> from simlab.toolkit import as_frame
    >>> as_frame({"x": [1, 2]}).digest == as_frame({"x": [1, 2]}).digest
    True
    """

    digest: str

    def __repr__(self) -> str:
        return f"<table in memory, sha256 {self.digest}>"

    __str__ = __repr__

    def __deepcopy__(self, memo: object) -> SerializedFrame:
        return self


type TableSources = tuple[Path | SerializedFrame, ...]
