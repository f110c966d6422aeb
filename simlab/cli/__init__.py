"""The command line."""

import gc
import io
import sys
from importlib import import_module

from simlab.cli.app import EXIT_BAD_INPUT, EXIT_FAILURE, EXIT_INTERRUPTED, app
from simlab.core.errors import GameError, InputError, escape_unprintable

# Each module adds its commands, in the order of `--help`.
for _module_name in ("running", "reporting", "measuring", "catalog", "authoring"):
    import_module(f"simlab.cli.{_module_name}")


def main() -> None:
    """Run a command. docs/user-guide/scenarios.md lists the exit statuses."""
    gc.set_threshold(100_000)  # Imports allocate many objects but no garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Encodings such as Windows-1252 lack ε and ≤.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="simlab")
    except (InputError, GameError) as error:
        print(escape_unprintable(f"Error: {error}"), file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILURE)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
