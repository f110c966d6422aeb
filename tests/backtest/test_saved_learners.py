"""Saving live learners, and loading the files of this version and of each release."""

import gzip
import json
import os
import pickle
import pickletools
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import types
import zipfile
from pathlib import Path

import numba
import numpy as np
import pytest

import simlab
from simlab.backtest.pending_rounds import PendingRounds
from simlab.backtest.saving import migrations, table, writing
from simlab.compiler.members import CheckLevel
from simlab.loading import user_modules

FIXTURES = Path(__file__).parent / "saved_learners"
WRITER = types.SimpleNamespace(**runpy.run_path(str(FIXTURES / "write_fixtures.py")))
CASE_NAMES = list(WRITER.list_cases(WRITER.create_script()))
REBUILD_INDEX = 11  # of the first prediction after the new category in the series cases
STORED_CASES = [
    (archive.stem, name.removesuffix(".saved"))
    for archive in sorted(FIXTURES.glob("*.zip"))
    for name in zipfile.ZipFile(archive).namelist()
    if name.endswith(".saved") and (archive.stem, name) != ("0.2.0", "auto.saved")
]


@pytest.fixture
def script(monkeypatch):
    """The running script, which defines the users' classes."""
    monkeypatch.setitem(sys.modules, "__main__", module := WRITER.create_script())
    return module


@pytest.fixture
def empty_script(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))


def extract_fixture(version, name, directory):
    """Return the saved file's path, the calls that followed, and their predictions."""
    with zipfile.ZipFile(FIXTURES / f"{version}.zip") as archive:
        path = Path(archive.extract(f"{name}.saved", directory))
        return path, *json.loads(archive.read(f"{name}.json"))


def save_trained_learner(directory, spec="last_label"):
    live, calls = WRITER.create_numeric_case(spec)
    live.save(path := directory / "live.learner")
    return path, calls, WRITER.run_calls(live, calls)


def read_pickle(path):
    return gzip.decompress(path.read_bytes().partition(b"\n")[2])[4:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("version", "name"), STORED_CASES)
def test_stored_learner_matches_predictions_of_its_release(version, name, script, tmp_path):
    path, calls, expected = extract_fixture(version, name, tmp_path)
    for file in FIXTURES.glob("*.py"):
        shutil.copy(file, tmp_path)
    simlab.load_learner(path).save(tmp_path / "again")
    # Since 0.3.0, the regressions scale each series' columns separately.
    has_changed = version == "0.3.0" and name in ("series-auto", "series-ridge")
    stop = REBUILD_INDEX if has_changed and name == "series-ridge" else None
    for file in (path, tmp_path / "again"):
        predictions = WRITER.run_calls(simlab.load_learner(file), calls)
        assert predictions[:stop] == pytest.approx(expected[:stop], 0.02 if has_changed else 1e-9)


def test_ridge_from_030_matches_retrained_learner_after_rebuild(tmp_path):
    path, calls, _ = extract_fixture("0.3.0", "series-ridge", tmp_path)
    shops = {"north": 1, "south": 3}
    # Version 0.3.0 skipped rows with a missing lag.
    retrained, _ = WRITER.create_table_case("forgetting_ridge", shops, keep_incomplete=False)
    expected = WRITER.run_calls(retrained, calls)[REBUILD_INDEX:]
    predictions = WRITER.run_calls(simlab.load_learner(path), calls)[REBUILD_INDEX:]
    assert len(expected) == 3
    assert predictions == pytest.approx(expected, 1e-9)


def test_auto_from_020_raises_with_version(tmp_path):
    path, *_ = extract_fixture("0.2.0", "auto", tmp_path)
    with pytest.raises(simlab.InputError, match=r"(?s)Auto has changed.*simlab 0\.2\.0 wrote"):
        simlab.load_learner(path)


@pytest.mark.parametrize("name", CASE_NAMES)
def test_loaded_learner_continues_exactly_and_stores_no_internal_name(name, script, tmp_path):
    live, calls = WRITER.list_cases(script)[name]()
    live.save(path := tmp_path / "live.learner")
    assert WRITER.run_calls(simlab.load_learner(path), calls) == WRITER.run_calls(live, calls)
    texts = [text for _, text, _ in pickletools.genops(read_pickle(path)) if isinstance(text, str)]
    assert [text for text in texts if text.startswith("simlab.")] == []


@pytest.mark.parametrize("name", ["script", "script-lambdas", "script-instance", "compiled-script"])
def test_script_class_loads_without_original_script(name, script, tmp_path):
    live, calls = WRITER.list_cases(script)[name]()
    live.save(path := tmp_path / "live.learner")
    sys.modules["__main__"] = types.ModuleType("__main__")
    loaded = simlab.load_learner(path)
    assert type(loaded.learner) is not type(live.learner)
    check_level = getattr(loaded.learner, "__check_level__", None)
    assert (check_level is CheckLevel.GUARDS) == (name == "compiled-script")
    assert WRITER.run_calls(loaded, calls) == WRITER.run_calls(live, calls)


@pytest.mark.parametrize("name", ["script-lambdas", "script-instance", "compiled-script"])
def test_bytecode_of_other_python_version_is_recompiled_from_source(
    name, script, tmp_path, monkeypatch
):
    live, calls = WRITER.list_cases(script)[name]()
    monkeypatch.setattr(writing, "MAGIC_NUMBER", b"\0\0\r\n")
    monkeypatch.setattr("marshal.dumps", lambda code: b"not bytecode")
    live.save(path := tmp_path / "live.learner")
    monkeypatch.undo()
    assert WRITER.run_calls(simlab.load_learner(path), calls) == WRITER.run_calls(live, calls)


def test_unchecked_class_keeps_check_level(script, tmp_path):
    @simlab.compiled(checked=False)
    class UncheckedLearner(script.Histogram):
        pass

    path, *_ = save_trained_learner(tmp_path, UncheckedLearner)
    assert (
        type(simlab.load_learner(path).learner).__check_level__ == UncheckedLearner.__check_level__
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("script", "needs `Smoother` of the module __main__"),
        ("script-lambdas", "bytecode of another Python version"),
        ("compiled-script", "bytecode of another Python version"),
        ("file", "user_learners.py, which is missing"),
    ],
)
def test_missing_user_code_is_named(name, message, empty_script, tmp_path):
    path, *_ = extract_fixture("0.3.0", name, tmp_path)
    with pytest.raises(simlab.InputError, match=rf"(?s){message}.*simlab 0\.3\.0 wrote"):
        simlab.load_learner(path)


def test_cloudpickled_class_is_recompiled_from_script(empty_script, tmp_path):
    path, calls, expected = extract_fixture("0.3.0", "script-lambdas", tmp_path)
    shutil.copy(WRITER.USER_FILE, tmp_path)
    assert WRITER.run_calls(simlab.load_learner(path), calls) == pytest.approx(expected, 1e-9)


def test_edited_lambda_is_rejected_on_load(empty_script, tmp_path):
    path, *_ = extract_fixture("0.3.0", "file-lambdas", tmp_path)
    source = WRITER.USER_FILE.read_text().replace("np.tanh(2 * error)", "np.tanh(3 * error)")
    (tmp_path / WRITER.USER_FILE.name).write_text(source)
    with pytest.raises(simlab.InputError, match=r"WithLambdas\.start\.<locals>\.<lambda>"):
        simlab.load_learner(path)


def test_class_of_an_imported_module_is_loaded_from_that_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES)
    import user_learners

    path, calls, expected = save_trained_learner(tmp_path, user_learners.WithLambdas)
    loaded = simlab.load_learner(path)
    assert type(loaded.learner) is user_learners.WithLambdas
    assert WRITER.run_calls(loaded, calls) == expected


def test_moved_plugin_file_is_resolved_relative_to_saved_learner(tmp_path):
    (before := tmp_path / "before").mkdir()
    _, calls, expected = save_trained_learner(
        before, f"{shutil.copy(WRITER.USER_FILE, before)}:Smoother"
    )
    user_modules.unload_modules(before)
    after = before.rename(tmp_path / "after")
    assert WRITER.run_calls(simlab.load_learner(after / "live.learner"), calls) == expected


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="typed containers are then plain ones")
def test_numba_typed_containers_are_saved(tmp_path):
    live, _ = WRITER.create_numeric_case("last_label")
    live.learner.containers = numba.typed.List([1.0, 2.0]), numba.typed.Dict([(1, 0.5)])
    live.save(tmp_path / "live.learner")
    items, mapping = simlab.load_learner(tmp_path / "live.learner").learner.containers
    assert (type(items), list(items), dict(mapping)) == (numba.typed.List, [1.0, 2.0], {1: 0.5})


@pytest.fixture
def entries(monkeypatch):
    """A mutable copy of the identifier table, and a function that clears the lookup caches."""
    edited = dict(table.get_table())

    def clear_caches():
        for function in (table._get_identifiers, table.get_current_names, table.is_listed):
            function.cache_clear()

    monkeypatch.setattr(table, "get_table", lambda: edited)
    yield edited, clear_caches
    clear_caches()


class RenamedPendingRounds(PendingRounds):
    pass


def test_renamed_class_and_attribute_load_under_their_new_names(entries, tmp_path):
    (edited, clear_caches), (path, *_) = entries, save_trained_learner(tmp_path)
    expected = simlab.load_learner(path)._pending.last_labelled_index
    attributes = edited["waiting"].attributes | {"last_labelled": "last_labelled_round"}
    edited["waiting"] = table.IdentifierEntry(f"{__name__}:RenamedPendingRounds", attributes)
    clear_caches()
    loaded = simlab.load_learner(path)
    assert type(loaded._pending) is RenamedPendingRounds
    assert vars(loaded._pending).pop("last_labelled_round") == expected
    loaded._pending.last_labelled_round = expected
    loaded.save(path)
    assert b"last_labelled" in read_pickle(path)
    assert b"last_labelled_round" not in read_pickle(path)


def test_learner_whose_class_was_removed_is_rebuilt_from_its_rounds(entries, tmp_path):
    live, examples = simlab.learner("dyadic_tree"), np.random.default_rng(0).random(50)
    for x in examples:
        live.update(x, x**2)
    live.save(path := tmp_path / "live.learner")
    del entries[0]["complete_trees"]
    assert simlab.load_learner(path).predict(0.3) == pytest.approx(live.predict(0.3))


def test_migration_step_is_called_on_each_instance_of_its_class(tmp_path):
    path, *_ = save_trained_learner(
        tmp_path, {"type": "ml_poly", "of": ["last_label", "last_label"]}
    )
    migrations._STEPS.append(("last_label", (migrated := []).append))
    try:
        assert {*simlab.load_learner(path).learner.parts} == {*migrated} != set()
    finally:
        migrations._STEPS.pop()


def test_every_truncation_and_changed_byte_is_reported_or_harmless(tmp_path):
    path, calls, expected = save_trained_learner(tmp_path)
    data = path.read_bytes()
    for index in range(0, len(data), 7):
        path.write_bytes(data[:index])
        with pytest.raises(simlab.InputError, match=r"corrupt|neither"):
            simlab.load_learner(path)
        path.write_bytes(data[:index] + bytes([data[index] ^ 16]) + data[index + 1 :])
        try:
            loaded = simlab.load_learner(path)
        except simlab.InputError:
            continue
        assert WRITER.run_calls(loaded, calls) == expected  # gzip's timestamp has no checksum


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither"),
        (b"date,sales\n", "neither"),
        (pickle.dumps({"weights": [1.0]}), "neither"),
        (b"simlab learner, format 2\nanything", "has format 2.*Upgrade simlab"),
        (None, "No such file"),
    ],
)
def test_unrecognized_or_newer_file_is_rejected(content, message, tmp_path):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(simlab.InputError, match=f"file cannot be loaded: .*{message}"):
        simlab.load_learner(tmp_path / "file")


def test_truncated_release_pickle_is_rejected(tmp_path):
    path, *_ = extract_fixture("0.3.0", "last_label", tmp_path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(simlab.InputError, match=r"(?s)truncated.*unless it is corrupt"):
        simlab.load_learner(path)


def test_failed_save_preserves_existing_file(tmp_path):
    path, *_ = save_trained_learner(tmp_path)
    before, live = path.read_bytes(), simlab.load_learner(path)
    live.learner.lock = threading.Lock()
    with pytest.raises(simlab.InputError, match=r"cannot be saved: .*lock"):
        live.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


SIZE_LIMIT_SCRIPT = """
import resource, signal, sys, simlab
live = simlab.learner("constant")
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
live.save(sys.argv[1])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX resource limits")
@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "write error"])
def test_partial_write_preserves_existing_file(is_killed, tmp_path):
    path, *_ = save_trained_learner(tmp_path)
    before, handler = path.read_bytes(), "SIG_DFL" if is_killed else "SIG_IGN"
    command = [sys.executable, "-B", "-c", SIZE_LIMIT_SCRIPT, path, handler]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (-signal.SIGXFSZ if is_killed else 1)
    assert is_killed or "File too large" in result.stderr
    assert path.read_bytes() == before
    assert [file.stat().st_size for file in tmp_path.glob(".*.tmp")] == [100] * is_killed


def test_save_to_invalid_path_raises(tmp_path):
    live = simlab.learner("constant")
    with pytest.raises(FileNotFoundError, match=r"missing.live\.learner"):
        live.save(tmp_path / "missing" / "live.learner")
    with pytest.raises(simlab.InputError, match="is not a regular file"):
        live.save(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_save_keeps_a_symbolic_link_and_the_permissions(tmp_path):
    path, *_ = save_trained_learner(tmp_path)
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    simlab.learner("constant").save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert simlab.load_learner(path).rounds == 0
