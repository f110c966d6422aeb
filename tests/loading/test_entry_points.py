import json
import os
import subprocess
import sys
import zipfile

import pytest

from simlab.loading.registry import find_component, get_registry

LEARNER_TEMPLATE = """
import simlab
class {}(simlab.Learner):
    "A learner from another package."
    {}
    def predict(self, t, x):
        return 0.25
"""
WHEEL_FILES = {
    "extras/__init__.py": "",
    "extras/a_broken.py": "raise RuntimeError('no licence')",
    "extras/good.py": LEARNER_TEMPLATE.format("Quarter", "")
    + LEARNER_TEMPLATE.format("RankTree", ""),
    "extras/odd.py": LEARNER_TEMPLATE.format("Odd", "size: 'Unknown' = 1"),
    "single.py": LEARNER_TEMPLATE.format("Alone", ""),
    "extras-1.2.dist-info/METADATA": "Metadata-Version: 2.1\nName: extras\nVersion: 1.2\n",
    "extras-1.2.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "extras-1.2.dist-info/RECORD": "",
    "extras-1.2.dist-info/entry_points.txt": (
        "[simlab.plugins]\nextras = extras\nsolo = single:Alone\n"
        "gone = absent\nlost = single:Lost\n"
    ),
}
PROBE_SCRIPT = """
import json, sys
import simlab
from simlab.loading.registry import get_components, find_component, get_registry

find_component("learner", "constant"), find_component("examples", "uniform")
find_component("loss", "absolute")
imported = [name for name in sys.modules if name.startswith(("extras", "simlab.learners."))]
simlab.check("quarter", rounds=16)
print(json.dumps({
    "imported": imported,
    "modules": {name: plugin.__module__ for name, plugin in get_components("learner").items()},
    "errors": "\\n".join(get_registry().errors),
}))
"""


@pytest.fixture(scope="module")
def probe_result(tmp_path_factory):
    """The output of `PROBE_SCRIPT` in a new process, after pip has installed the package."""
    directory = tmp_path_factory.mktemp("installed")
    wheel, target = directory / "extras-1.2-py3-none-any.whl", directory / "target"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in WHEEL_FILES.items():
            archive.writestr(name, text)
    pip = ["-m", "pip", "install", "-q", "--no-deps", "--no-index", "--disable-pip-version-check"]
    subprocess.run([sys.executable, *pip, "--target", target, wheel], check=True)
    environment = os.environ | {"PYTHONPATH": str(target)}
    return json.loads(
        subprocess.check_output(
            [sys.executable, "-c", PROBE_SCRIPT], cwd=directory, env=environment
        )
    )


def test_entry_point_registers_package_or_single_class(probe_result):
    assert probe_result["modules"]["quarter"] == "extras.good"
    assert probe_result["modules"]["solo"] == "single"


def test_broken_entry_points_are_reported_and_skipped(probe_result):
    for fragment in ("no licence", "a_broken.py, line 1", "'absent'", "single:Lost", "Unknown"):
        assert fragment in probe_result["errors"]
    assert "odd" not in probe_result["modules"]


def test_package_cannot_override_builtin_name(probe_result):
    assert probe_result["modules"]["rank_tree"] == "simlab.learners.trees.rank_tree"
    assert "write extras.good:RankTree" in probe_result["errors"]


def test_builtin_lookup_imports_no_other_plugin(probe_result):
    assert probe_result["imported"] == [
        "simlab.learners.baselines",
        "simlab.learners.baselines.constant",
    ]


def test_find_component_agrees_with_full_registry():
    assert get_registry().errors == []
    for kind, components in get_registry().components.items():
        assert {name: find_component(kind, name) for name in components} == components
