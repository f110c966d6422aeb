import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest
from runs.project import UserProject

from simlab.api import report_process


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A `UserProject`, with report rendering disabled because it is slower than the games."""
    monkeypatch.setattr(report_process, "publish_report", lambda *_, **__: None)
    monkeypatch.chdir(tmp_path)
    return UserProject(tmp_path / "my project")


@pytest.fixture
def import_file(project, write, tmp_path, monkeypatch):
    """Write a module to the working directory and import it, as a user's script does."""
    monkeypatch.syspath_prepend(tmp_path)

    def write_and_import(name, source):
        write(name, source)
        invalidate_caches()
        return import_module(name.removesuffix(".py").replace("/", "."))

    yield write_and_import
    for name, module in list(sys.modules.items()):
        locations = [vars(module).get("__file__") or "", *vars(module).get("__path__", ())]
        if any(Path(location).is_relative_to(tmp_path) for location in locations):
            del sys.modules[name]
