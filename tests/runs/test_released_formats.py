"""Results of a release load in every later release. Never regenerate format_1/."""

import shutil
from pathlib import Path

import simlab


def test_format_1_directory_loads_completely_and_renders_report(command):
    shutil.copytree(Path(__file__).parent / "format_1", "old")
    assert command("report", "old")[0] == 0
    results = simlab.load("old")
    constant = results.summary.filter(learner="2024")
    assert constant["regret"].to_list() == [horizon / 2 for horizon in constant["horizon"]]
    assert set(results.summary["learner"]) == {"=1+1", "2024"}
    assert [len(results.summary), len(results.regret), len(results.rounds)] == [8, 16, 48]
    assert [verdict.held for verdict in results.verdicts] == [True]
    assert Path("old/report.html").is_file()
