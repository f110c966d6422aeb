"""The errors that make a compiled class fall back to Python."""

import linecache
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

from simlab.core.errors import log_warning

_PREAMBLE = re.compile("Failed in|- Resolution failure")
_SUBSTITUTIONS = (
    (r"No implementation of function .* found for signature:", "no implementation of"),
    (r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'.*", r"\2.\1 is not supported"),
    (r"Object\[\w+\]", "self"),
    (r"NumPyRandomGeneratorType_?", "rng"),
)


class NeedsPythonError(Exception):
    """A case that compiled code cannot handle and Python can, such as integer overflow."""


class CompileError(NeedsPythonError):
    """A failure to compile a method. The message gives the file and the line."""

    def __init__(self, reason: str, file: str, line: int) -> None:
        super().__init__(f"{format_location(file, line)}: {reason}")

    def __reduce__(self) -> tuple[Any, ...]:
        return NeedsPythonError, self.args


class TypePromotionError(Exception):
    """An assignment in compiled code that needs a wider type than the attribute's current type."""

    def __init__(self, owner: Any, name: str, promoted_type: Any) -> None:
        super().__init__(name)
        self.owner, self.name, self.promoted_type = owner, name, promoted_type

    def record_promotion(self, members: Any = None) -> None:
        """Make later layouts of `members` (default: the owner's) use `promoted_type`."""
        current_type = self.owner.slots[self.name].type
        (members or self.owner.members).promoted_types[self.name, current_type] = self.promoted_type


def format_location(file: str, line: int) -> str:
    """Return the file, the line number and, if it is available, the line's source."""
    linecache.checkcache(file)
    source = linecache.getline(file, line).strip()
    return f"{file}, line {line}" + (f", in `{source}`" if source else "")


@cache
def warn_of_fallback(reason: str) -> None:
    """Log that a user's compiled class runs as Python, once for each `reason` in a process."""
    log_warning(f"{reason.rstrip('.')}. The class runs as Python, which is slower.")


@contextmanager
def convert_compiler_errors(function: FunctionType) -> Iterator[None]:
    """Convert any failure of Numba to compile `function` into a `CompileError`."""
    try:
        yield
    except CompileError, TypePromotionError:
        raise
    except Exception as error:
        code, text = function.__code__, re.sub(r"\x1b\[\d+m", "", str(error))
        matches = re.findall(r'File "[^"]*", line (\d+)|\.py \((\d+)\)|:(\d+)$', text, re.M)
        numbers = [int("".join(match)) for match in matches]
        own_lines = {line for _, _, line in code.co_lines()}
        line = next((n for n in numbers if n in own_lines), code.co_firstlineno)
        summary = re.split(r"\n(?:File |During:|There are )", text)[0]
        rows = (row.strip(" >") for row in summary.splitlines() if not _PREAMBLE.match(row))
        reason = " ".join([row for row in rows if row][:2])
        for pattern, substitute in _SUBSTITUTIONS:
            reason = re.sub(pattern, substitute, reason)
        reason = f"Numba cannot compile this ({reason.rstrip('.')})"
        raise CompileError(reason, code.co_filename, line) from error
