import hashlib
import math
import os
import shutil
import sqlite3
from contextlib import closing
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from random import Random

import polars as pl
import pytest
from runs.project import BASE_SCENARIO, get_curves, get_game_counts, get_table_rows

import simlab
from simlab.api.running import run_study
from simlab.runs.store import environment, identity
from simlab.scenario.study import load_study


def compute_game_keys(scenario):
    setup = next(load_study(scenario).iter_points()).setup
    return {
        name: identity.IdentityBuilder(Path(scenario).parent).identify_game(setup, name).key
        for name in setup.scenario.learners
    }


def test_extended_scenario_runs_only_new_games(project):
    first = project.run_scenario(replicates=2, sweep={"horizon": [10]})
    assert (get_game_counts(first), len(project.get_event_pids("best"))) == ((4, 0, 0), 2)
    settings = {
        "learners": {
            "last": "last_label",
            "average": project.make_learner_spec(),
            "half": "constant",
        },
        "sweep": {"horizon": [20, 10]},
    }
    extended = project.run_scenario(**settings)
    assert get_game_counts(extended) == (14, 4, 0)
    # The reuse check replays the prefix of one stored game per existing learner, and of the two
    # stored streams that the new learner uses.
    assert (len(project.get_event_pids("start")), len(project.get_event_pids("best"))) == (
        6 + 1,
        6 + 4,
    )

    repeated = project.run_scenario(replicates=2, sweep={"horizon": [10]})
    assert get_game_counts(repeated) == (0, 4, 0)
    assert repeated.summary.equals(first.summary)
    assert len(project.get_event_pids("start")) == 6 + 2
    assert get_table_rows(project.run_scenario(**settings)) == get_table_rows(extended)
    assert get_curves(extended) == project.compute_expected_curves()


def test_edit_reruns_only_affected_games(project):
    first = project.run_scenario()
    assert first.manifest["files"]["helper.py"] == hashlib.sha256(b"START = 0.5").hexdigest()
    before = (project.directory / "helper.py").stat()
    project.write_file("helper.py", "START = 0.1")
    os.utime(project.directory / "helper.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    edited = project.run_scenario()
    assert get_game_counts(edited) == (3, 3, 0)
    changed = edited.summary["regret"] != first.summary["regret"]
    assert changed.to_list() == [True] * 3 + [False] * 3

    project.write_file("helper.py", "START = 0.5")
    assert get_game_counts(project.run_scenario()) == (0, 6, 0)


def test_edited_function_class_invalidates_best_loss(project):
    first = project.run_scenario().summary
    source = (project.directory / "world.py").read_text()
    project.write_file("world.py", source.replace("return float(abs", "return 1 + float(abs"))
    assert (
        project.run_scenario().summary["best_loss"].to_list() == (first["best_loss"] + 1).to_list()
    )


def test_game_key_depends_on_settings_but_not_location(project, monkeypatch):
    changes = [
        *[{}, {"seed": 1}, {"horizon": 21}, {"loss": "squared"}, {"label_range": [0, 2]}],
        {"noise": {"type": "gaussian", "std": 0.1}},
        *[{"predictor": "last_value"}, {"timing": {"label_delay": 1}}],
        *[{"record": {"checkpoints": 5}}, {"record": {"checkpoints": 4, "rounds": True}}],
        {"learners": {"average": project.make_learner_spec(step=0.25)}},
    ]
    keys = [compute_game_keys(project.write_scenario(**change))["average"] for change in changes]
    assert len(set(keys)) == len(changes)

    project.write_scenario(name="other", replicates=9)
    moved = shutil.copytree(project.directory, project.directory.parent / "moved") / "game.yaml"
    assert compute_game_keys(moved)["average"] == keys[0]
    for name in ("simlab code", "numpy"):
        with monkeypatch.context() as patch:
            patch.setitem(environment.get_environment().versions, name, "other")
            assert compute_game_keys(moved)["average"] != keys[0]


@pytest.mark.parametrize(
    ("edited_file", "reused_count", "expected_draw_count"),
    [
        ("report/figures.py", 2, 2),
        ("report/page.css", 2, 2),
        ("cli/__init__.py", 2, 1),
        ("kernel/engine.py", 0, 2),
    ],
)
def test_source_edit_invalidates_only_dependent_results(
    project, tmp_path_factory, monkeypatch, edited_file, reused_count, expected_draw_count
):
    environment.get_environment()  # Fill the cache from the real installation, before the patch.
    source = tmp_path_factory.mktemp("source") / "simlab"
    shutil.copytree(Path(simlab.__file__).parent, source, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(environment, "get_package_directories", lambda: {"simlab": source})
    draw_calls = []

    def draw_report(_, staging):
        draw_calls.append(staging)
        (staging / "report.html").touch()

    def run_as_new_process():
        monkeypatch.setattr(environment, "IMPORTED_AT", math.inf)
        monkeypatch.setattr(identity, "get_environment", cache(environment.Environment))
        return run_study(load_study(BASE_SCENARIO), project.output_directory, draw_report)

    assert get_game_counts(run_as_new_process()) == (2, 0, 0)
    with (source / edited_file).open("a") as file:
        file.write("\n")
    assert get_game_counts(run_as_new_process()) == (2 - reused_count, reused_count, 0)
    assert len(draw_calls) == expected_draw_count


def test_lazily_imported_river_version_is_tracked():
    pytest.importorskip("river")
    identities = identity.IdentityBuilder()
    setup = next(load_study(BASE_SCENARIO | {"learners": {"model": "river"}}).iter_points()).setup
    identities.identify_game(setup, "model")
    assert identities.versions["river"] == metadata.version("river")


def test_game_is_not_stored_when_input_changes_during_run(project):
    data, marker_file = project.directory / "levels.txt", project.directory / "once"
    edit = f"if replicate == 1 and not os.path.exists({str(marker_file)!r}):\n"
    edit += f"    Path({str(marker_file)!r}).touch(); Path({str(data)!r}).write_text('0 1')"
    learners = {"average": project.make_learner_spec(hook=edit)}
    original = data.read_text()
    failed_results = project.run_scenario(learners=learners)
    assert not {1, 2} & set(failed_results.summary["replicate"])
    assert (
        "levels.txt was written to during the run"
        in failed_results.manifest["failures"][0]["message"]
    )

    data.write_text(original)
    assert get_curves(project.run_scenario(learners=learners)) == project.compute_expected_curves()


def test_games_are_not_stored_after_simlab_source_changes(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(environment.Environment, "has_changed", lambda self: True)
        results = simlab.run(BASE_SCENARIO)
    assert len(results.summary) == 2
    assert "not kept" in results.manifest["notes"][0]
    assert get_game_counts(simlab.run(BASE_SCENARIO)) == (2, 0, 0)


def test_directory_with_unrelated_files_is_rejected_unmodified(project):
    project.output_directory.mkdir()
    for name, content in [("summary.csv", b"mine"), ("games.sqlite", b"not a database" * 99)]:
        (project.output_directory / name).write_bytes(content)
        before = {path.name: path.read_bytes() for path in project.output_directory.iterdir()}
        with pytest.raises(simlab.InputError, match=name):
            simlab.run(BASE_SCENARIO, project.output_directory)
        assert {
            path.name: path.read_bytes() for path in project.output_directory.iterdir()
        } == before
    with pytest.raises(simlab.InputError, match="is a file"):
        simlab.run(BASE_SCENARIO, project.output_directory / "summary.csv")


def test_unrelated_database_is_rejected_unmodified(project):
    project.output_directory.mkdir()
    connection = sqlite3.connect(project.output_directory / "games.sqlite")
    connection.executescript("CREATE TABLE games (score)")
    connection.close()
    before = (project.output_directory / "games.sqlite").read_bytes()
    with pytest.raises(simlab.InputError, match="not a simlab store"):
        simlab.run(BASE_SCENARIO, project.output_directory)
    assert (project.output_directory / "games.sqlite").read_bytes() == before


def test_full_disk_raises_and_preserves_stored_games(project, monkeypatch):
    simlab.run(BASE_SCENARIO, project.output_directory)
    large_scenario = BASE_SCENARIO | {"replicates": 40}
    connect = sqlite3.connect

    class FullDiskConnection(sqlite3.Connection):
        def commit(self):
            super().commit()
            self.execute("PRAGMA max_page_count = 12")

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", partial(connect, factory=FullDiskConnection))
        with pytest.raises(simlab.InputError, match=r"disk is full.*to resume"):
            simlab.run(large_scenario, project.output_directory)
    assert len(simlab.load(project.output_directory).summary) == 2
    resumed = simlab.run(large_scenario, project.output_directory)
    assert resumed.manifest["games"]["reused"] >= 2
    assert get_table_rows(resumed) == get_table_rows(simlab.run(large_scenario, "unbroken"))


@pytest.mark.parametrize("name", ["SQLITE_BUSY", "SQLITE_IOERR_LOCK"])
def test_file_system_without_locks_is_reported(project, monkeypatch, name):
    """SQLite maps ENOLCK to SQLITE_BUSY, and ENOSYS to SQLITE_IOERR_LOCK."""

    class LocklessConnection(sqlite3.Connection):
        def executescript(self, script):
            error = sqlite3.OperationalError("database is locked")
            error.sqlite_errorname = name
            raise error

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=LocklessConnection))
    with pytest.raises(simlab.InputError, match="file system without locks"):
        simlab.run(BASE_SCENARIO, project.output_directory)


def test_corrupt_store_gives_same_results_as_clean_run(project):
    scenario = BASE_SCENARIO | {"replicates": 2, "record": {"rounds": True}}
    expected = get_table_rows(simlab.run(scenario, project.output_directory))
    store = project.output_directory / "games.sqlite"
    # Unless SQLite is built with secure_delete, unused parts of pages keep stale copies of records.
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript("PRAGMA secure_delete = ON; VACUUM")
    original, random = store.read_bytes(), Random(0)

    def flip_bit(offset, bit=0):
        return original[:offset] + bytes([original[offset] ^ 1 << bit]) + original[offset + 1 :]

    def count_played_games(content):
        store.write_bytes(content)
        results = simlab.run(scenario, project.output_directory)
        assert get_table_rows(results) == expected
        return get_game_counts(results)[0]

    assert count_played_games(flip_bit(original.index(b"learner_loss") + 19)) == 1
    assert (project.output_directory / "damaged.sqlite").exists()
    assert count_played_games(flip_bit(original.index(b"PAR1") + 30)) == 1
    header = [0, 16, 18, 19, 20, 31, 47, 59, 60, 68, 100, original.index(b"origin TEXT")]
    nonzero_offsets = [offset for offset, byte in enumerate(original) if byte]
    for offset in header + random.sample(nonzero_offsets, 25):
        count_played_games(flip_bit(offset, random.randrange(8)))
    for length in (0, 50, 4096, len(original) // 2, len(original) - 1):
        count_played_games(original[:length])
    count_played_games(original[:4096] + bytes(4096) + original[8192:])
    assert get_game_counts(simlab.run(scenario, project.output_directory)) == (0, 4, 0)


def test_run_preserves_games_table_of_format_1_store(project):
    project.output_directory.mkdir()
    with closing(sqlite3.connect(project.output_directory / "games.sqlite")) as connection:
        connection.executescript(
            f"PRAGMA application_id = {int.from_bytes(b'siml')}; PRAGMA user_version = 1;"
            "CREATE TABLE games (key, replicate, stream, record);"
            "INSERT INTO games VALUES (7,0,0,0)"
        )
    assert [
        get_game_counts(simlab.run(BASE_SCENARIO, project.output_directory)) for _ in range(2)
    ] == [(2, 0, 0), (0, 2, 0)]
    with closing(sqlite3.connect(project.output_directory / "games.sqlite")) as connection:
        assert connection.execute("SELECT key FROM games").fetchall() == [(7,)]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_during_table_write_preserves_previous_tables(project, monkeypatch):
    simlab.run(BASE_SCENARIO, project.output_directory)
    write = pl.DataFrame.write_parquet
    with monkeypatch.context() as patch, Path("/dev/full").open("wb", 0) as full_device:
        patch.setattr(pl.DataFrame, "write_parquet", lambda frame, _: write(frame, full_device))
        with pytest.raises(simlab.InputError, match="No space left"):
            simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    assert len(simlab.load(project.output_directory).summary) == 2
    assert get_game_counts(
        simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    ) == (0, 4, 0)
