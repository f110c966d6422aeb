"""Validate the configured `bounds` and `label_range` of a table, or infer them from its data."""

from collections.abc import Iterable

import numpy as np

from simlab.arrays import Floats
from simlab.core.errors import InputError
from simlab.tables.request import TableRequest
from simlab.tables.rounds import TableRounds

type Interval = tuple[float, float]
_MAX_LISTED_BOUNDS = 20


def resolve_ranges(
    rounds: TableRounds,
    request: TableRequest,
    bounds: Interval | list[Interval] | None,
    label_range: Interval | None,
    *,
    forecasts: bool,
) -> tuple[list[Interval], Interval, list[str]]:
    """Validate or infer the bounds of a table's examples and the range of its labels.

    Parameters
    ----------
    rounds : TableRounds
        The result of `read_rounds`.
    request : TableRequest
        The request that produced `rounds`.
    bounds : (float, float), list of (float, float) or None
        One interval for all the numeric `example` columns, or one for each. None infers them.
    label_range : (float, float) or None
        The interval that contains the labels. None infers it.
    forecasts : bool
        Whether the `example` columns are forecasts, which an inferred label range must cover.

    Returns
    -------
    bounds : list of (float, float)
        The bounds of each coordinate.
    label_range : (float, float)
        The label range.
    notes : list of str
        A note for each parameter that was inferred, and therefore uses hindsight.

    Raises
    ------
    InputError
        If a value is outside its configured interval, or `bounds` has the wrong length.

    Examples
    --------
    >>> from simlab.toolkit import TableRequest, as_frame, read_rounds, resolve_ranges
    >>> request = TableRequest(example=("x",), label=("y",))
    >>> rounds = read_rounds((as_frame({"x": [1, 2], "y": [3, 5]}),), request)
    >>> resolve_ranges(rounds, request, None, (0, 10), forecasts=False)
    ([(1.0, 2.0)], (0, 10), ['bounds taken from data, in hindsight: [1, 2].'])
    """
    notes = []
    names = [name for name in request.example if name in rounds.visible_columns]
    if bounds is None:
        intervals = {name: _compute_range(rounds.visible_columns[name].numbers) for name in names}
        texts = [*map(_format_interval, list(intervals.values())[:_MAX_LISTED_BOUNDS])]
        if texts:
            text = ", ".join(texts + ["…"] * (len(intervals) > _MAX_LISTED_BOUNDS))
            source = _format_file_names(rounds, names)
            notes.append(f"bounds taken from {source}, in hindsight: {text}.")
    else:
        pairs = bounds if isinstance(bounds, list) else [bounds] * len(names)
        if len(pairs) != len(names):
            raise InputError(
                f"{len(pairs)} given, and `example` has {len(names)} columns of numbers. Set "
                "one [low, high] pair in `bounds` for each column.",
                ("bounds",),
            )
        intervals = dict(zip(names, pairs, strict=True))
        for name, pair in intervals.items():
            _check_range(rounds, name, pair, "bounds")
    if label_range is None:
        # Forecasts are clipped to this range, so a range of the labels alone would improve them.
        columns = [*request.label, *names * forecasts]
        values = np.hstack([rounds.visible_columns[name].numbers for name in columns])
        label_range = _expand_degenerate_range(*_compute_range(values))
        source, text = _format_file_names(rounds, columns), _format_interval(label_range)
        notes.append(f"label_range taken from {source}, in hindsight: {text}.")
    for name in request.label:
        _check_range(rounds, name, label_range, "label_range")
        intervals[name] = label_range
    result = [c.bounds if c.column is None else intervals[c.column] for c in rounds.coordinates]
    return result, label_range, notes


def _format_file_names(rounds: TableRounds, names: Iterable[str]) -> str:
    files = (rounds.visible_columns[name].locations.file.name for name in names)
    return " and ".join(dict.fromkeys(files))


def _check_range(rounds: TableRounds, name: str, interval: Interval, parameter: str) -> None:
    values, locations, _ = rounds.visible_columns[name]
    for row in np.flatnonzero((values < interval[0]) | (values > interval[1]))[:1].tolist():
        raise InputError(
            f"{locations.format_row(row)}: {_format_number(values[row])} in column {name!r} is "
            f"outside `{parameter}`, {_format_interval(interval)}. The column spans "
            f"{_format_interval(_compute_range(values))}: extend `{parameter}`, or list the value "
            "under `missing` if it marks a missing value.",
            (parameter.removesuffix("_range"),),
        )


def _compute_range(values: Floats) -> Interval:
    return float(np.nanmin(values)), float(np.nanmax(values))


def _expand_degenerate_range(low: float, high: float) -> Interval:
    """Extend the range to 0 if `low` equals `high`, preserving scale. [0, 0] becomes [0, 1]."""
    if low < high:
        return low, high
    return (min(low, 0.0), max(high, 0.0)) if low else (0.0, 1.0)


def _format_number(value: float) -> str:
    return str(float(value)).removesuffix(".0")


def _format_interval(pair: Interval) -> str:
    return f"[{_format_number(pair[0])}, {_format_number(pair[1])}]"
