"""Attributing a plugin's error to a line of the user's code."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from simlab.core.errors import GameError, InputError
from simlab.loading.user_modules import is_installed, strip_private_prefix
from simlab.plugins.component import Component
from simlab.plugins.overrides import is_built_in
from simlab.plugins.parameters import get_parameter_model


def format_error(error: BaseException) -> str:
    """Format `error` with the innermost line of the user's code in its traceback."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{type(error).__name__}: {error.msg}\n  {error.filename}, line {error.lineno}"
    summary = strip_private_prefix(f"{type(error).__name__}: {error}".removesuffix(": "))
    frames = list(traceback.walk_tb(error.__traceback__))
    external = [(frame, line) for frame, line in frames if not _is_simlab_frame(frame)]
    user_frames = [(frame, line) for frame, line in external if not _is_library_frame(frame)]
    methods = [(frame, line) for frame, line in external if _get_frame_plugin(frame)]
    modules = [(frame, line) for frame, line in external if _is_module_frame(frame)]
    for frame, line in (user_frames or methods or modules or frames)[-1:]:
        summary += f"\n  {frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
    if isinstance(error, AttributeError) and isinstance(error.obj, Component):
        field = get_parameter_model(type(error.obj)).model_fields.get(str(error.name))
        summary += (
            f"\n  Set the parameter `{error.name}` in the scenario or in start()." if field else ""
        )
    return summary


def find_failed_plugin(error: BaseException) -> Component | None:
    """Return the innermost plugin in the traceback of `error`, preferring the user's code."""
    frames = [f for f, _ in traceback.walk_tb(error.__traceback__) if _get_frame_plugin(f)]
    candidates = [frame for frame in frames if not _is_simlab_frame(frame)] or frames
    return _get_frame_plugin(candidates[-1]) if candidates else None


@contextmanager
def attribute_plugin_errors() -> Iterator[None]:
    """Convert a plugin's exception outside a game to a `GameError` that names the plugin."""
    try:
        yield
    except GameError, InputError:
        raise
    except Exception as error:
        if (plugin := find_failed_plugin(error)) is None:
            raise
        raise GameError(f"{type(plugin).__name__} raised {format_error(error)}") from error


def locate_definition(plugin: type, method: str) -> str | None:
    """Return the file and line that define `method` of `plugin`, or None if it is built in."""
    function = inspect.unwrap(getattr(plugin, method))
    if not inspect.isfunction(function) or is_built_in(function):
        return None
    return f"{inspect.getfile(function)}, line {function.__code__.co_firstlineno}, in {method}"


def is_user_frame(frame: FrameType) -> bool:
    return not (_is_simlab_frame(frame) or _is_library_frame(frame))


def _get_frame_plugin(frame: FrameType) -> Component | None:
    owner = frame.f_locals.get("self")
    return owner if isinstance(owner, Component) else None


def _is_module_frame(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>"


def _is_simlab_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "simlab"


def _is_library_frame(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    is_internal = name.startswith(("<frozen", "<string>")) or name.endswith(".pyx")
    return is_internal or is_installed(Path(name))
