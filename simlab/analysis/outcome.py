"""The verdict on one claim or bound."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["held", "FAILED", "UNDECIDED", "BROKEN BOUND"]


@dataclass(frozen=True)
class Verdict:
    """An outcome with its supporting statement and statistics. UNDECIDED counts as not held."""

    outcome: Outcome
    text: str
    short_text: str = ""
    """An abbreviation of `text` for the terminal, or an empty string to print `text`."""

    @property
    def held(self) -> bool:
        return self.outcome == "held"

    def __str__(self) -> str:
        return f"{self.outcome}: {self.short_text or self.text}"
