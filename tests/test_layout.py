"""The package as it is built and installed, and its declared dependencies."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PACKAGE_DIRECTORIES = ["simlab", "scenarios", "adversaries", "learners", "predictors"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def list_files(directory):
    return {
        path.relative_to(directory).as_posix()
        for path in directory.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def build_distribution(kind, source, output_directory):
    script = f"import sys, setuptools.build_meta as backend; backend.build_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, output_directory], cwd=source, check=True)
    (archive,) = output_directory.iterdir()
    return archive


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    """Return the source file names, and the unpacked sdist built from a copy of those files."""
    directory = tmp_path_factory.mktemp("sdist")
    source = directory / "source"
    for name in [*PACKAGE_DIRECTORIES, ".ci", "benchmarks", "docs", "tests"]:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    names = [".python-version", "MANIFEST.in", "Makefile", "constraints.txt", "pyproject.toml"]
    for name in [*names, *ROOT.glob("*.md")]:
        shutil.copy(ROOT / name, source)
    source_files = list_files(source)
    (source / "tests/__pycache__").mkdir()
    for name in ["support.pyc", "compiled.bin"]:
        (source / "tests/__pycache__" / name).touch()
    archive = build_distribution("sdist", source, directory / "dist")
    shutil.unpack_archive(archive, directory / "unpacked")
    (unpacked,) = (directory / "unpacked").iterdir()
    return source_files, unpacked


def test_sdist_contains_every_source_file_and_no_cache(sdist):
    source_files, unpacked = sdist
    assert source_files - list_files(unpacked) == set()
    assert list(unpacked.rglob("__pycache__")) == []


def test_wheel_from_sdist_contains_one_package_and_runs_from_any_directory(sdist, tmp_path):
    source_files, unpacked = sdist
    installed = tmp_path / "installed"
    expected = {
        "simlab/" + name.removeprefix("simlab/")
        for name in source_files
        if name.partition("/")[0] in PACKAGE_DIRECTORIES
    }
    with zipfile.ZipFile(build_distribution("wheel", unpacked, tmp_path / "dist")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(installed)

    script = (
        "import simlab.learners, simlab.cli; print(simlab.learners.__file__); simlab.cli.main()"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, "validate", "bikes"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert process.stdout.startswith(str(installed)), process.stderr
    assert "bikes is valid" in process.stdout


def find_imported_modules(directories):
    """Yield the top-level name of each absolute import, except in `benchmarks/peers`."""
    for path in (path for name in directories for path in (ROOT / name).rglob("*.py")):
        if path.parent == ROOT / "benchmarks/peers":
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def parse_requirements(extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in EXTRAS[extra]]
    return {canonicalize_name(item.name): item.specifier for item in map(Requirement, lines)}


@pytest.mark.parametrize(
    ("directories", "extras"),
    [(PACKAGE_DIRECTORIES, EXTRAS.keys() - {"dev", "test"}), (["benchmarks", "tests"], EXTRAS)],
    ids=["package", "development"],
)
def test_every_imported_library_is_declared(directories, extras):
    local = {"simlab", "benchmarks", "tests", *(path.stem for path in (ROOT / "tests").rglob("*"))}
    modules = set(find_imported_modules(directories)) - sys.stdlib_module_names - local
    distributions = packages_distributions()
    imported = {canonicalize_name(distributions.get(name, [name])[0]) for name in modules}
    assert "numpy" in imported
    assert imported - parse_requirements(extras).keys() == set()


def test_every_lower_bound_is_the_pinned_version():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pairs = [line.split("==") for line in lines if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in pairs}
    for name, specifier in parse_requirements(EXTRAS).items():
        if name != "simlab":
            assert [item.version for item in specifier if item.operator == ">="] == [pins[name]]
            assert pins[name] in specifier


def run_in_subprocess(arguments, exit_expression, **environment):
    script = (
        f"import atexit, sys, simlab.cli; atexit.register(lambda: print({exit_expression})); "
        "simlab.cli.main()"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return process.stdout.splitlines()[-1]


def test_help_imports_no_numerical_or_plotting_library():
    large_libraries = {"numba", "numpy", "matplotlib", "polars", "scipy"}
    assert run_in_subprocess(["--help"], f"sorted({large_libraries} & set(sys.modules))") == "[]"


@pytest.mark.parametrize(
    "arguments", [["list"], ["validate", "error-rates"], ["validate", "bikes"]]
)
def test_listing_and_validating_compile_nothing(arguments, tmp_path):
    assert (
        run_in_subprocess(arguments, "'matplotlib' in sys.modules", NUMBA_CACHE_DIR=str(tmp_path))
        == "False"
    )
    assert list(tmp_path.rglob("*.bin")) == []
