"""Parse a column's fields as numbers, with either decimal mark and any thousands separator."""

from functools import cache, cached_property

import numpy as np
import polars as pl

from simlab.arrays import Booleans, Floats
from simlab.core.errors import InputError
from simlab.tables.columns import MIXED_DTYPE, RowLocations, quote_field
from simlab.tables.request import Names

_MISSING_TOKENS = ["", "nan", "-nan"]
_MARK_NAMES = {".": "point", ",": "comma"}
_OTHER_MARK = {".": ",", ",": "."}
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_THOUSANDS_PATTERN = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


def _build_number_pattern(mark: str) -> str:
    """Return a regex for numbers with decimal `mark`. Groups must be complete: 1,5 is not 15."""
    group = rf"[{_OTHER_MARK[mark]}\s'’]"
    thousands = rf"[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+"
    lakhs = "[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}|" if mark == "." else ""
    ungrouped = rf"([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    return rf"^[+-]?({ungrouped}|({lakhs}{thousands})([{mark}][0-9]*)?)$"


def _parse_floats(text: pl.Series, mark: str) -> pl.Series:
    """Parse `text` as floats with decimal `mark`. Invalid fields become null."""
    if not text.str.contains(rf"[{_OTHER_MARK[mark]}\s'’−–]").any():
        digits = text
    else:
        text = text.str.replace_many(["−", "–"], ["-", "-"])
        is_number = text.str.contains(_build_number_pattern(mark))
        digits = text.zip_with(is_number, text.clear(len(text)))
        digits = digits.str.replace_all(rf"[{_OTHER_MARK[mark]}\s'’]", "")
    if mark == ",":
        digits = digits.str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False)


@cache
def extract_numbers(values: Names) -> list[float]:
    """Return the `values` that parse as numbers with a decimal point, as floats."""
    numbers = _parse_floats(pl.Series(values, dtype=pl.String).str.strip_chars(), ".")
    return numbers.drop_nulls().drop_nans().to_list()


class ColumnParser:
    """A parser of one column's fields as text or as numbers."""

    def __init__(self, name: str, data: pl.Series, locations: RowLocations, missing: Names) -> None:
        self.name = name
        self.native_numbers = data.struct.field("number") if data.dtype == MIXED_DTYPE else None
        """The typed numbers of a `MIXED_DTYPE` column, which need no decimal mark."""
        self.fields = fields = data if self.native_numbers is None else data.struct.field("text")
        self.locations = locations
        self.missing_tokens = missing
        self.is_numeric = fields.dtype.is_numeric()
        self._floats_by_mark: dict[str, pl.Series] = {}
        # Cast Float32 through text, so that a 32-bit 0.1 becomes exactly 0.1.
        floats = self.text if fields.dtype == pl.Float32 else fields
        floats = floats.cast(pl.Float64, strict=False)
        self.is_castable = self.is_numeric or not floats.has_nulls()
        """Whether every field casts directly to a float, which enables the fast path."""
        if self.is_castable:
            self._floats_by_mark["."] = floats

    @cached_property
    def text(self) -> pl.Series:
        return self.fields.cast(pl.String).fill_null("").str.strip_chars()

    @cached_property
    def missing_mask(self) -> pl.Series:
        """A mask of the fields that are empty, NaN or one of `missing_tokens`."""
        if self.is_castable:
            floats = self.to_floats(".").to_numpy()
            missing_numbers = extract_numbers(self.missing_tokens)
            return pl.Series(np.isnan(floats) | np.isin(floats, missing_numbers))
        tokens = _MISSING_TOKENS + [token.strip().lower() for token in self.missing_tokens]
        return self.text.str.to_lowercase().is_in(tokens)

    @cached_property
    def _numeric_text(self) -> pl.Series:
        """`text`, with an all-Boolean column as 1 and 0, and an all-percent column without %."""
        first = "".join(self.text.filter(~self.missing_mask).head(1)).lower()
        if first in _BOOLEAN_DIGITS:
            digits = self.text.str.to_lowercase().replace_strict(_BOOLEAN_DIGITS, default=None)
            if (digits.is_not_null() | self.missing_mask).all():
                return digits
        if first.endswith("%") and (self.text.str.ends_with("%") | self.missing_mask).all():
            return self.text.str.strip_suffix("%").str.strip_chars()
        return self.text

    def to_floats(self, mark: str) -> pl.Series:
        """Return the fields as floats with decimal `mark`. Invalid fields are null."""
        if mark not in self._floats_by_mark:
            floats = (
                self.to_floats(".") if self.is_numeric else _parse_floats(self._numeric_text, mark)
            )
            native = self.native_numbers
            self._floats_by_mark[mark] = floats if native is None else native.fill_null(floats)
        return self._floats_by_mark[mark]

    @cached_property
    def first_row_by_mark(self) -> dict[str, int]:
        """For each decimal mark, the index of the first row that parses with only that mark."""
        if self.is_numeric:
            return {}
        if self.is_castable and self.native_numbers is None:
            has_point = self.fields.str.contains(".", literal=True) & ~self.missing_mask
            rows = (has_point & ~self.fields.str.contains(_THOUSANDS_PATTERN)).arg_true()
            return {".": rows[0]} if len(rows) else {}
        first_rows = {}
        for mark, other in _OTHER_MARK.items():
            is_exclusive = self.to_floats(mark).is_not_null() & self.to_floats(other).is_null()
            for row in (is_exclusive & ~self.missing_mask).arg_true().head(1):
                first_rows[mark] = row
        return first_rows

    def infer_decimal_mark(self, table_marks: set[str], separator: str | None) -> str:
        """Infer the decimal mark from this column, or else from `table_marks` of other columns."""
        if self.is_castable and separator == "," and not table_marks:
            return "."
        if len(self.first_row_by_mark) == 2:
            point, comma = self.first_row_by_mark["."], self.first_row_by_mark[","]
            raise InputError(
                f"{self.format_field(comma)} has a decimal comma, and "
                f"{quote_field(self.text[point])} on {self.locations.unit} "
                f"{self.locations.numbers[point]} has a decimal point. Use only one decimal mark.",
                ("file",),
            )
        if self.is_numeric or self.first_row_by_mark:
            return next(iter(self.first_row_by_mark), ".")
        if len(table_marks) == 1:
            return next(iter(table_marks))
        is_ambiguous = self.find_ambiguous()
        if separator == "," and not table_marks:
            # In a comma-separated file, the point in 1.234 is a decimal point by convention.
            is_ambiguous &= self.text.str.contains(",", literal=True)
        for row in is_ambiguous.arg_true().head(1):
            options = ", or ".join(
                f'`decimal: "{mark}"` for {self.to_floats(mark)[row]:g}' for mark in _MARK_NAMES
            )
            raise InputError(
                f"{self.format_field(row)} is ambiguous: its separator may mark decimals "
                f"or thousands, and no other value determines which. Set {options}.",
                ("decimal",),
            )
        return "."

    def find_ambiguous(self) -> pl.Series:
        """Return a mask of the fields, such as 1,234, whose value depends on the decimal mark."""
        return (self.to_floats(".") != self.to_floats(",")).fill_null(False) & ~self.missing_mask

    def parse_numbers(self, mark: str, used: Booleans, hint: str = "") -> Floats:
        """Parse floats with decimal `mark` (NaN if missing). Reject other text in `used` rows."""
        numbers = self.to_floats(mark)
        floats, other_mark = numbers.to_numpy(), _OTHER_MARK[mark]
        missing_numbers = extract_numbers(self.missing_tokens)
        is_missing = self.missing_mask.to_numpy() | np.isin(floats, missing_numbers)
        invalid = used & ~is_missing & ~np.isfinite(floats)
        if invalid.any():
            row, count = int(invalid.argmax()), int(invalid.sum())
            if numbers[row] is None and self.to_floats(other_mark)[row] is not None:
                message = (
                    f"is not a number with a decimal {_MARK_NAMES[mark]}. Correct the value, or set"
                )
                self.reject_rows(invalid, f'{message} `decimal: "{other_mark}"`.', "decimal")
            expected = "number" if numbers[row] is None else "finite number"
            others = f" ({count:,} such values in all)" if count > 1 else ""
            raise InputError(
                f"{self.format_field(row)} is not a {expected}{others}. Correct the value or, to "
                "skip such rows, list the text under `missing`."
                f"{self.get_header_hint(invalid) or hint}",
                ("missing",),
            )
        return np.where(is_missing | ~used, np.nan, floats)

    def get_notes(self, mark: str) -> list[str]:
        """Return a note if `mark`, inferred from other columns, decides a field such as 1,234."""
        if self.is_numeric or (self.is_castable and mark == ".") or self.first_row_by_mark:
            return []
        has_separator = self.text.str.contains(_OTHER_MARK[mark], literal=True)
        return [
            f"{self.locations.file.name}: {quote_field(self.text[row])} in column {self.name!r} is "
            f"read as {self.to_floats(mark)[row]:g}, since other columns have a decimal "
            f"{_MARK_NAMES[mark]}."
            for row in (has_separator & self.find_ambiguous()).arg_true().head(1)
        ]

    def get_header_hint(self, invalid: Booleans) -> str:
        is_top = bool(invalid.any()) and not (invalid[3:].any() or invalid[-1])
        return (
            " If the header has several rows, as for units or tickers, use one header row." * is_top
        )

    def reject_rows(self, mask: pl.Series | Booleans, text: str, parameter: str = "file") -> None:
        """Raise an `InputError` that ends with `text` for the first row in `mask`, if any."""
        for row in pl.Series(mask).arg_true().head(1):
            raise InputError(f"{self.format_field(row)} {text}", (parameter,))

    def format_field(self, row: int) -> str:
        field = quote_field(self.text[row])
        return f"{self.locations.format_row(row)}: {field} in column {self.name!r}"
