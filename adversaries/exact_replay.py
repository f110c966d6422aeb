"""Replay of a saved stream whose examples are exact fractions."""

import re
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import simlab
from simlab.arrays import Examples
from simlab.toolkit import Interval, StreamMetadata

_FRACTION_PATTERN = re.compile(r"-?\d+(/\d+)?")


class ExactReplay(simlab.Adversary):
    r"""A replay of a `simlab refute` counterexample whose examples are exact fractions.

    For any other table, use `replay`.

    Parameters
    ----------
    file : Path
        The stream's path, relative to the scenario's directory. The file has the header
        `example,label` and one line per round, such as `5/16,1.0`. Further columns are ignored.
    bounds : pair of float
        The examples' range, as [low, high].

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("stream.csv").write_text("example,label\n1/2,0.0\n3/4,1.0\n")
    >>> adversary = {"type": "exact_replay", "file": "stream.csv"}
    >>> simlab.play({"adversary": adversary, "learners": {"model": "constant"}}).labels
    array([0., 1.])
    """

    file: Path
    bounds: Interval = (0, 1)

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return StreamMetadata(bounds=self.bounds, exact=True, row_count=len(self._rounds))

    def commit_examples(self) -> Any:
        return [example for example, _ in self._rounds[: self.game.horizon]]

    def commit_labels(self, examples: Examples) -> list[float]:
        return [label for _, label in self._rounds[: self.game.horizon]]

    @cached_property
    def _rounds(self) -> list[tuple[Fraction, float]]:
        try:
            lines = self.file.read_text(encoding="utf-8-sig").rstrip().splitlines()
        except (OSError, UnicodeError) as error:
            raise simlab.InputError(f"{self.file} cannot be read: {error}", ("file",)) from None
        if len(lines) < 2 or lines[0].split(",")[:2] != ["example", "label"]:
            message = f"{self.file.name} needs the header `example,label`, and a data row."
            raise simlab.InputError(message, ("file",))
        return [
            self._parse_round(line, line_number) for line_number, line in enumerate(lines[1:], 2)
        ]

    def _parse_round(self, line: str, line_number: int) -> tuple[Fraction, float]:
        example, label, *_ = f"{line},".split(",")
        with suppress(ValueError, ZeroDivisionError):
            if _FRACTION_PATTERN.fullmatch(example):
                return Fraction(example), float(label)
        location = f"{self.file.name}, line {line_number}"
        message = f"{location}: expected a fraction and a label, such as 5/16,1.0."
        raise simlab.InputError(message, ("file",))
