import logging
import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import loky
import psutil
import pytest
from runs.project import (
    BASE_SCENARIO,
    get_curves,
    get_game_counts,
    get_table_rows,
    has_exited,
    spawn_python,
    wait_until,
)

import simlab
from simlab.runs.executors import in_process


def test_two_workers_match_one_worker_and_share_best_losses(project):
    # A slow `best` makes the second worker request streams that the first is still solving.
    settings = {
        "function_class": project.make_class_spec(hook="import time; time.sleep(0.1)"),
        "learners": {
            "average": project.make_learner_spec(hook=project.block_replicate(0)),
            "half": "constant",
        },
        "sweep": {"learners.average.step": [0.1, 0.5, 1]},
        "record": {"rounds": True},
    }
    # The first game blocks until another process has computed a best loss.
    settings["function_class"]["hook"] += (
        f"; Path({str(project.block_file)!r}).unlink(missing_ok=True)"
    )
    parallel_results = project.run_scenario("two", jobs=2, **settings)
    assert len(project.get_event_pids("best")) == 3
    assert get_game_counts(parallel_results) == (12, 6, 0)
    assert all(map(has_exited, project.get_event_pids("start")))
    assert get_table_rows(project.run_scenario("one", **settings)) == get_table_rows(
        parallel_results
    )


def test_workers_start_only_when_tasks_exceed_time_limit(project, monkeypatch):
    scenario = BASE_SCENARIO | {"replicates": 4}
    starts, executor = [], loky.ProcessPoolExecutor
    monkeypatch.setattr(
        loky, "ProcessPoolExecutor", lambda *a, **k: starts.append(a) or executor(*a, **k)
    )
    monkeypatch.setattr(in_process, "MAX_TASK_SECONDS", 60)
    expected = simlab.run(scenario, "here", jobs=1)
    assert not starts
    monkeypatch.setattr(in_process, "MAX_TASK_SECONDS", 0)
    assert get_table_rows(simlab.run(scenario, "moved", jobs=1)) == get_table_rows(expected)
    assert len(starts) == 1


def test_sigint_interrupts_long_solve(project):
    settings = {
        "horizon": 20_000,
        "replicates": 1,
        "function_class": {"type": "lipschitz", "constant": 0.5},
        "adversary": {"type": "stochastic", "dimension": 3, "target": "step"},
        "noise": {"type": "gaussian", "std": 0.02},
        "learners": {"half": "constant"},
        "record": {"checkpoints": 1},
    }
    with project.spawn_cli("--jobs", 1, **settings) as process:
        cli_process = psutil.Process(process.pid)
        wait_until(
            lambda: (
                sum(member.cpu_times().user for member in [cli_process, *cli_process.children()])
                > 4
            )
        )
        children, before = cli_process.children(), cli_process.cpu_times().user
        process.send_signal(signal.SIGINT)
        wait_until(lambda: has_exited(cli_process.pid))
        assert (
            cli_process.cpu_times().user - before < 1
        )  # The rest of the solve takes several seconds.
        assert process.wait() == 130
        wait_until(lambda: all(has_exited(child.pid) for child in children))


def test_failed_games_do_not_stop_other_games(project, capfd):
    marker_file = str(project.directory / "once")
    hook = f"""
if replicate == 0: raise ValueError("[bold]no")
if replicate == 1: os._exit(7)
if replicate == 2 and not os.path.exists({marker_file!r}):
    Path({marker_file!r}).touch(); ctypes.string_at(0)
print("chatter")
"""
    results = project.run_scenario(
        learners={"bad": project.make_learner_spec(hook=hook), "half": "constant"}
    )
    assert results.summary.select("learner", "replicate").rows() == [
        *[("bad", 2), ("half", 0), ("half", 1), ("half", 2)]
    ]
    assert (get_game_counts(results), results.ok) == ((4, 0, 2), False)
    raised, exited = results.manifest["failures"]
    assert "ValueError: [bold]no" in raised["message"]
    assert "tried 2 times, and its worker process exited with status 7" in exited["message"]
    assert exited["command"].endswith("--learner bad --replicate 1")
    output, errors = capfd.readouterr()
    assert not output
    assert all(text in errors for text in (raised["message"], exited["command"], "chatter"))


def test_best_loss_failure_propagates_to_dependent_games(project):
    slow_failure = project.make_class_spec(hook="import time; time.sleep(0.2); 1 / 0")
    learners = dict.fromkeys("abcd", "constant")
    results = project.run_scenario(
        jobs=2, replicates=1, learners=learners, function_class=slow_failure
    )
    assert get_game_counts(results) == (0, 0, 4)
    assert sorted(failure["learner"] for failure in results.manifest["failures"]) == list("abcd")


def test_workers_use_one_thread_and_deduplicate_log_messages(project, caplog):
    hook = (
        "import logging, threadpoolctl; logging.getLogger('simlab').info('Compiling 100%.')\n"
        "logging.getLogger('simlab.progress').info('on no line of its own')\n"
        "assert {pool['num_threads'] for pool in threadpoolctl.threadpool_info()} == {1}"
    )
    Path("random.py").write_text(
        "raise SystemExit('the working directory shadows a standard module')"
    )
    with caplog.at_level(logging.INFO, "simlab"):
        results = project.run_scenario(learners={"average": project.make_learner_spec(hook=hook)})
    assert get_game_counts(results) == (3, 0, 0)
    assert caplog.messages == ["Compiling 100%."]


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_interrupted_run_resumes_with_same_results(project, signal_number, status):
    # The blocking call holds the GIL, as compiled code does.
    hook = project.block_replicate(2).replace("time.sleep(0.01)", "ctypes.PyDLL(None).sleep(600)")
    settings = {"learners": {"average": project.make_learner_spec(hook=hook)}, "replicates": 4}
    with project.spawn_cli("--jobs", 1, **settings) as process:
        wait_until(lambda: project.get_event_pids("blocked"))
        with pytest.raises(simlab.InputError, match="in use by another run"):
            project.run_scenario(**settings)
        time.sleep(1)  # Games are saved within a tenth of a second.
        process.send_signal(signal_number)
        assert process.wait(60) == status
        wait_until(lambda: has_exited(project.get_event_pids("blocked")[0]))
        assert "Traceback" not in process.stderr.read()
    project.block_file.unlink()
    resumed = project.run_scenario(**settings)
    assert get_game_counts(resumed) == (2, 2, 0)
    assert get_curves(resumed) == project.compute_expected_curves()


SCRIPT = """
from __future__ import annotations
from functools import cached_property
from typing import Literal
import simlab, simlab.api.report_process

simlab.api.report_process.publish_report = lambda *_, **__: None
print("started")
for level in (0.25, 0.75):
    class FixedLearner(simlab.Learner):
        manner: Literal["plain"] = "plain"
        value = cached_property(lambda self: level)
        def predict(self, t, x):
            return self.value
        def update(self, t, x, y):
            pass
    scenario = {game} | {{"learners": {{"mine": FixedLearner}}, "record": {{"rounds": True}}}}
    results = simlab.run(scenario, set={{"replicates": 2}}, jobs=2 if level < 0.5 else 1)
    print(set(results.rounds["prediction"]), results.manifest["games"]["played"])
"""


def test_script_needs_no_main_guard_and_disables_game_reuse(project):
    project.write_file("script.py", SCRIPT.format(game=BASE_SCENARIO))
    with spawn_python(
        project.directory / "script.py", stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.read().splitlines() == ["started", "{0.25} 2", "{0.75} 2"]


def test_imported_class_reuses_stored_games(project, monkeypatch):
    for file in project.directory.iterdir():
        os.utime(file, (0, 0))  # A file that is newer than the process may have been edited since.
    monkeypatch.syspath_prepend(project.directory)
    try:
        learners = {
            "average": project.make_learner_spec(type=import_module("player").AverageLearner)
        }
        assert get_game_counts(simlab.run(BASE_SCENARIO | {"learners": learners})) == (1, 0, 0)
        assert get_game_counts(simlab.run(BASE_SCENARIO | {"learners": learners})) == (0, 1, 0)
    finally:
        for name in ("player", "helper", "event_log"):
            del sys.modules[name]


def test_unpicklable_class_is_rejected_with_hint(project):
    with project.event_log.open("a") as event_log:

        class WritingLearner(simlab.Learner):
            def predict(self, t, x):
                return event_log.write("")

            def update(self, t, x, y):
                pass

        with pytest.raises(simlab.InputError, match=r"cannot be sent to a worker.*start\(\)"):
            simlab.run(BASE_SCENARIO | {"learners": {"writer": WritingLearner}})
