import signal
import sys
import textwrap

import pytest

from simlab.cli import main

# Background jobs of a shell inherit an ignored SIGINT; restore the handler for tests that send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Return a function that runs `simlab` in `tmp_path` and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["simlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return (exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Return a function that writes a file in the working directory, `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_file
