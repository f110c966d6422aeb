import os
import shutil
import signal
from pathlib import Path

import pytest
from runs.project import BASE_SCENARIO, get_game_counts

import simlab
from simlab.api import report_process


@pytest.fixture
def report_row_counts(project, monkeypatch):
    """The summary row count of each report, recorded by a stub of `publish_report`."""
    row_counts = []

    def publish_stub(results, output_directory):
        row_counts.append(len(results.summary))
        (output_directory / "figures").mkdir()
        for name in ("report.html", "regret.png", f"figures/of-{row_counts[-1]}.png"):
            (output_directory / name).write_text(str(row_counts[-1]))

    monkeypatch.setattr(report_process, "publish_report", publish_stub)
    return row_counts


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".sqlite")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def test_run_removes_only_generated_files(project, report_row_counts, caplog):
    simlab.run(BASE_SCENARIO, project.output_directory)
    user_files = ["regret.pdf", "rates.csv", "rounds.parquet", "figures/mine.png", "regret.png"]
    for name in user_files:
        (project.output_directory / name).write_text(name)
    simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    after = read_files(project.output_directory)
    assert [after[name].decode() for name in (*user_files[:-1], "regret.1.png")] == user_files
    assert (after["regret.png"], "figures/of-2.png" in after) == (b"4", False)
    assert "kept as regret.1.png" in caplog.text


def test_sigint_during_report_preserves_previous_results(project, report_row_counts, monkeypatch):
    simlab.run(BASE_SCENARIO, project.output_directory)
    before = read_files(project.output_directory)
    with monkeypatch.context() as patch:
        patch.setattr(
            report_process, "publish_report", lambda *_, **__: signal.raise_signal(signal.SIGINT)
        )
        with pytest.raises(KeyboardInterrupt):
            simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    assert read_files(project.output_directory) == before
    assert get_game_counts(
        simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    ) == (0, 4, 0)


def test_sigint_is_deferred_until_all_files_are_moved(project, report_row_counts, monkeypatch):
    simlab.run(BASE_SCENARIO, project.output_directory)
    replace = os.replace

    def replace_and_interrupt(source, target):
        replace(source, target)
        if Path(target) == project.output_directory / "summary.csv":
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(os, "replace", replace_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    assert len(simlab.load(project.output_directory).summary) == 4
    assert (project.output_directory / "regret.png").read_text() == "4"


def test_report_is_rendered_again_only_when_stale(project, report_row_counts):
    for _ in range(2):
        simlab.run(BASE_SCENARIO, project.output_directory)
    assert (report_row_counts, (project.output_directory / "figures/of-2.png").exists()) == (
        [2],
        True,
    )
    simlab.run(BASE_SCENARIO | {"description": "another"}, project.output_directory)
    (project.output_directory / "figures/of-2.png").unlink()
    simlab.run(BASE_SCENARIO | {"description": "another"}, project.output_directory)
    assert report_row_counts == [2, 2, 2]


def test_run_accepts_format_1_output_directory(project, report_row_counts):
    shutil.copytree(Path(__file__).parent / "format_1", project.output_directory)
    (project.output_directory / "regret.pdf").write_text("mine")
    assert get_game_counts(simlab.run(BASE_SCENARIO, project.output_directory)) == (2, 0, 0)
    assert sorted(read_files(project.output_directory)) == [
        *[".written", "figures/of-2.png", "manifest.json", "regret.parquet", "regret.pdf"],
        *["regret.png", "report.html", "scenario.yaml", "summary.csv"],
    ]


@pytest.mark.parametrize("is_edited", [False, True])
def test_locked_file_preserves_previous_results(project, report_row_counts, monkeypatch, is_edited):
    """Simulate Windows, where a file that is open in Excel cannot be moved or removed."""
    simlab.run(BASE_SCENARIO, project.output_directory)
    locked_file = project.output_directory / "summary.csv"
    locked_file.write_bytes(locked_file.read_bytes() + b"\n" * is_edited)
    before = read_files(project.output_directory)

    def wrap_with_lock_check(call):
        def call_if_unlocked(*paths, **options):
            if locked_file in map(Path, paths):
                raise PermissionError(13, "The file is being used by another process")
            return call(*paths, **options)

        return call_if_unlocked

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, wrap_with_lock_check(getattr(os, name)))
        with pytest.raises(simlab.InputError, match=r"summary\.csv cannot be moved.*Excel"):
            simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    assert read_files(project.output_directory) == before
    assert get_game_counts(
        simlab.run(BASE_SCENARIO | {"replicates": 2}, project.output_directory)
    ) == (0, 4, 0)


def test_temporary_table_chunks_are_removed(project, report_row_counts, monkeypatch):
    monkeypatch.setattr("simlab.runs.output.tables._CHUNK_BYTES", 1)
    results = simlab.run(BASE_SCENARIO | {"record": {"rounds": True}}, project.output_directory)
    assert len(results.rounds) == 24
    assert {path.name for path in project.output_directory.glob("r*.parquet")} == {
        "regret.parquet",
        "rounds.parquet",
    }
