"""The report's subprocess, the precompiler, and what a run imports."""

import os
import subprocess
import sys
import time
from concurrent.futures import Future
from types import SimpleNamespace

import numba
import psutil
import pytest

from simlab.api.report_process import ReportProcess
from simlab.runs.executors.precompiler import Precompiler

SCENARIO = """
    horizon: 50
    function_class: {type: bounded_variation, variation: 2}
    adversary: {type: stochastic, target: sine}
    learners: {rank_tree: rank_tree, last_label: last_label}
"""
MODULE_LISTING_SCRIPT = """
import sys
from simlab.cli import main
try:
    main()
finally:
    print(*sys.modules)
"""


def run_command(*arguments):
    command = [sys.executable, "-c", MODULE_LISTING_SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(os.process_cpu_count() == 1, reason="needs a second core")
def test_subprocess_draws_the_same_report_as_the_main_process(write, tmp_path):
    write("game.yaml", SCENARIO)
    assert "matplotlib" not in run_command("run", "game.yaml", "--out", "a").split()
    assert "matplotlib" in run_command("run", "game.yaml", "--out", "b", "--jobs", "1").split()
    names = [path.relative_to(tmp_path / "b") for path in (tmp_path / "b").rglob("*.png")]
    assert len(names) > 1
    for name in names:
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert (tmp_path / "a" / "report.html").is_file()


def test_table_is_printed_before_drawing(command, write, monkeypatch, capsys):
    write("game.yaml", SCENARIO)
    outputs = []
    monkeypatch.setattr(
        ReportProcess, "wait_for_exit", lambda _: outputs.append(capsys.readouterr().out)
    )
    status, remaining_output, _ = command("run", "game.yaml", "--jobs", 1)
    assert (status, remaining_output) == (0, "")
    assert "Regret after 50 rounds" in outputs[0]


def test_report_is_drawn_in_process_if_the_subprocess_dies(command, write, tmp_path):
    write("game.yaml", SCENARIO)
    command("run", "game.yaml", "--out", "out", "--jobs", 1)
    (tmp_path / "out" / "report.html").unlink()
    earlier_children = set(psutil.Process().children())
    with ReportProcess(enabled=True) as report:
        [child] = set(psutil.Process().children()) - earlier_children
        child.kill()
        report.submit(tmp_path / "out", tmp_path / "out")
        report.wait_for_exit()
    assert (tmp_path / "out" / "report.html").is_file()


def test_precompiler_submits_jobs_in_reverse_after_a_cache_miss():
    submitted_learners = []

    def submit_batch(batch):
        submitted_learners.extend(job.learner for job in batch)
        (future := Future()).set_result(None)
        return future

    jobs = [SimpleNamespace(learner=name, replicate=r) for r in (0, 1) for name in "abc"]
    precompiler = Precompiler(jobs, SimpleNamespace(submit=submit_batch))
    try:
        assert submitted_learners == []
        numba.njit(lambda: 1)()
        deadline = time.monotonic() + 30
        while len(submitted_learners) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        precompiler.close()
    assert submitted_learners == ["c", "b"]
