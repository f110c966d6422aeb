"""Detect trailing summary rows, such as totals, which must not be played as rounds."""

import re
from collections.abc import Sequence

from simlab.core.errors import InputError

_TITLE_PATTERN = re.compile(
    r"((grand |sub)?totals?|totale|totaal|sum|summe|somme|suma|gesamt|average|mean|median):?",
    re.IGNORECASE,
)


def find_summary_titles(lines: list[str], separator: str) -> tuple[str, ...]:
    """Return the titles of the summary rows at the end of `lines`, last row first."""
    titles = []
    for line in reversed(lines):
        fields = [field.strip().strip('"') for field in line.split(separator)]
        if title := next(filter(None, fields), None):
            # A title that also occurs in other rows is a category, as in official statistics.
            if not _TITLE_PATTERN.fullmatch(title) or sum(title in other for other in lines) > 1:
                break
            titles.append(title)
    return tuple(titles)


def check_summary_row(title: str, missing: Sequence[str], location: str) -> None:
    if title.lower() not in (token.strip().lower() for token in missing):
        raise InputError(
            f"{location}: the row {title!r} looks like a summary of the preceding rows. To "
            f"exclude the row, list {title!r} under `missing`. To include the row, rename "
            f"{title!r} in the file.",
            ("missing",),
        )
