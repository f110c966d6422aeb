"""Open a table file as a `Sheet`, detecting its format from the content and not the name."""

import gzip
import io
import re
import zlib
from pathlib import Path

from simlab.core import limits
from simlab.core.errors import InputError
from simlab.core.text import decode_text
from simlab.tables.columns import Sheet
from simlab.tables.delimited import open_delimited
from simlab.tables.frames import open_arff, open_parquet
from simlab.tables.request import TableRequest
from simlab.tables.workbook import open_workbook

_ARFF_PATTERN = re.compile(r"(\s|%.*\n)*+@relation\s", re.IGNORECASE)


def read_table_bytes(file: Path) -> bytes:
    try:
        if not file.is_file():
            problem = "is not a file" if file.exists() else "does not exist"
            hint = "Set `file` to the path of a table, relative to the scenario's directory."
            raise InputError(f"{file} {problem}. {hint}", ("file",))
        _check_file_size(file, file.stat().st_size)
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.", ("file",)) from None


def open_sheet(content: bytes, file: Path, request: TableRequest) -> Sheet:
    if content.startswith(b"\x1f\x8b"):
        content = _decompress_gzip(content, file)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(content, file, request)
    # A CSV header can also start with PAR1, but without the control byte.
    if content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
        return open_parquet(content, file)
    if content.startswith(b"ARROW1"):
        raise InputError(f"{file} is an Arrow file. Save the table as CSV or Parquet.", ("file",))
    text = decode_text(content, file, ("file",))
    if _ARFF_PATTERN.match(text):
        return open_arff(text, file)
    return open_delimited(text, file, request)


def _decompress_gzip(content: bytes, file: Path) -> bytes:
    output = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            while output.write(stream.read(2**20)):
                _check_file_size(file, output.tell())
    except (OSError, EOFError, zlib.error) as error:
        message = f"{file} is a corrupt gzip file ({error}). Regenerate the file."
        raise InputError(message, ("file",)) from None
    return output.getvalue()


def _check_file_size(file: Path, size: int) -> None:
    if size > limits.MAX_TABLE_BYTES:
        raise InputError(
            f"{file} has {size:,} bytes, and the limit for a table is {limits.MAX_TABLE_BYTES:,}. "
            "Save only the columns that are used, or convert the file to Parquet.",
            ("file",),
        )
