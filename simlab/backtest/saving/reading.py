"""Loading a saved learner's file, or a pickle that simlab 0.2.0 or 0.3.0 wrote."""

import re
import warnings
import zlib
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from simlab.backtest.live_learner import LiveLearner
from simlab.backtest.saving.pickler import dump_stable_pickle
from simlab.backtest.saving.release_020 import Release020Unpickler
from simlab.backtest.saving.river_models import VERSION_WARNING
from simlab.backtest.saving.unpickler import ReleaseUnpickler, StableUnpickler
from simlab.backtest.saving.writing import FORMAT_VERSION, SIGNATURE
from simlab.core.errors import InputError
from simlab.loading.attribution import format_error

_HEADER_PATTERN = re.compile(SIGNATURE + rb"(\d{1,9})\n")
_PICKLE_PREFIX_PATTERN = rb"(?s)\x80.{1,12}%s.{1,4}LiveLearner"
_RELEASE_FORMATS = {
    "0.2.0": (rb"simlab\.runs\.live_learner", Release020Unpickler),
    "0.3.0": (rb"simlab\.runs\.live\.live_learner", ReleaseUnpickler),
}


def read_learner(path: Path) -> LiveLearner:
    """Return the live learner that is stored in `path`, or raise `InputError` with the cause."""
    hint = ""
    try:
        unpickler, hint = _create_unpickler(path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", VERSION_WARNING)
            live: LiveLearner = unpickler.load_learner()
        if unpickler.has_unresolved:
            _require_resolved(live)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError | OSError) else format_error(error)
        raise InputError(f"{path} cannot be loaded: {cause}{hint}") from error
    return live


def _create_unpickler(path: Path) -> tuple[StableUnpickler, str]:
    """Return the unpickler for the format of `path`, and a hint to append to load errors."""
    directory = path.resolve().parent
    with path.open("rb") as file:
        start = file.read(64)
        for version, (module_pattern, unpickler) in _RELEASE_FORMATS.items():
            if re.match(_PICKLE_PREFIX_PATTERN % module_pattern, start):
                hint = f"\nsimlab {version} wrote this pickle, and opens it unless it is corrupt."
                data = start + file.read()
                if b"_make_skeleton_class" in data:
                    hint += " Define its script's classes before calling load_learner."
                return unpickler(data, directory, is_same_python=False), hint
        if not (header := _HEADER_PATTERN.match(start)):
            raise InputError("the file is neither from live.save nor a live learner's pickle.")
        if int(header[1]) > FORMAT_VERSION:
            raise InputError(
                f"the file has format {int(header[1])}, and this simlab reads formats up to "
                f"{FORMAT_VERSION}. Upgrade simlab."
            )
        try:
            data = zlib.decompress(start[header.end() :] + file.read(), wbits=31)
        except zlib.error as error:
            raise InputError(
                f"the file is corrupt or truncated ({error}). Restore a backup."
            ) from None
    return StableUnpickler(data[4:], directory, is_same_python=data[:4] == MAGIC_NUMBER), ""


def _require_resolved(live: LiveLearner) -> None:
    """Raise `InputError` if `live` has unresolved state that its stored rounds cannot rebuild."""
    try:
        dump_stable_pickle(live)
    except InputError:
        if not (live._expander and live._expander._stores_rounds):
            raise
        live._expander._learner = None
        dump_stable_pickle(live)
