import json
import os
import subprocess
import threading
from contextlib import ExitStack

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
from simlab.runs.store.environment import get_environment

NAMED_LEARNER_SOURCE = """
import simlab

class NamedLearner(simlab.Learner):
    name: str

    def predict(self, t, x):
        return {"/models.py:fit": 0.5}[self.name]
"""

READER_SOURCE = """
from pathlib import Path
import numpy as np
import simlab
from event_log import log_event

class FileLearner(simlab.Learner):
    event_log: str

    def start(self):
        directory = Path(__file__).parent
        self.value = 0.5
        if self._seed.replicate == 2:
            raise ValueError(__file__)
        if self._seed.replicate == 1:
            import late
            self.value = late.SHIFT + float(np.loadtxt(directory / "w.txt"))
        log_event(self.event_log, "copy" * (str(directory) != {directory!r}) or "original")

    def predict(self, t, x):
        return self.value
"""
CONSTANT_TEMPLATE = """
import os, simlab
{head}

class UserLearner(simlab.Learner):
    def predict(self, t, x):
        return {value}
"""

distributed = pytest.importorskip("distributed")

# The programs behind `dask scheduler` and `dask worker`, with every port on loopback.
SCHEDULER_SCRIPT = """
import asyncio, sys, distributed
sys.modules["simlab"] = None  # The scheduler must not need it.
async def main():
    async with distributed.Scheduler(
        host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0",
        scheduler_file=sys.argv[1],
    ) as scheduler:
        await scheduler.finished()
asyncio.run(main())
"""
WORKER_SCRIPT = """
import asyncio, multiprocessing, sys, distributed
multiprocessing.current_process().daemon = True  # as under Dask's nanny
async def main():
    async with distributed.Worker(
        sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False,
        dashboard_address="127.0.0.1:0", local_directory=sys.argv[2],
    ) as worker:
        await worker.finished()
asyncio.run(main())
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A scheduler and two workers, each in its own process. One test kills a worker."""
    directory = tmp_path_factory.mktemp("cluster")
    file = directory / "scheduler.json"
    options = {"cwd": directory, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        stack.enter_context(spawn_python("-c", SCHEDULER_SCRIPT, file, **options))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            stack.enter_context(spawn_python("-c", WORKER_SCRIPT, address, directory, **options))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client


def test_cluster_results_are_unchanged_when_worker_is_killed(project, client):
    settings = {
        "replicates": 6,
        "learners": {
            "average": project.make_learner_spec(hook=project.block_replicate(3)),
            "half": "constant",
        },
        "record": {"rounds": True},
    }

    def kill_worker():
        wait_until(lambda: project.get_event_pids("blocked"))
        psutil.Process(project.get_event_pids("blocked")[0]).parent().kill()
        wait_until(lambda: has_exited(project.get_event_pids("blocked")[0]))
        project.block_file.unlink()

    thread = threading.Thread(target=kill_worker)
    thread.start()
    results = project.run_scenario(scheduler=client.scheduler.address, **settings)
    thread.join()
    assert len(client.nthreads()) == 1
    assert get_game_counts(results) == (12, 0, 0)
    wait_until(lambda: all(map(has_exited, project.get_event_pids("start"))))
    assert get_curves(results) == project.compute_expected_curves()


def test_workers_receive_copies_of_plugin_inputs(project, client):
    project.write_file("late.py", "SHIFT = 0.125")
    project.write_file("w.txt", "0.25")
    project.write_file("reader.py", READER_SOURCE.format(directory=str(project.directory)))
    reader = {"type": "reader.py:FileLearner", "event_log": str(project.event_log)}
    settings = {"learners": {"reader": reader, "half": "constant"}, "function_class": "thresholds"}
    settings["adversary"] = "stochastic"
    local = project.run_scenario("local", **settings)
    project.event_log.write_text("")
    results = project.run_scenario(scheduler=client, **settings)
    assert get_table_rows(results) == get_table_rows(local)
    assert project.get_event_pids("copy")
    assert results.manifest["failures"] == local.manifest["failures"]
    assert results.manifest["files"] == local.manifest["files"]
    assert f"{project.directory}/reader.py" in results.manifest["failures"][0]["message"]
    assert (client.status, client.list_datasets()) == ("running", ())
    assert get_game_counts(project.run_scenario(**settings)) == (0, 5, 1)


def test_string_parameter_resembling_plugin_reference_is_unchanged(project, client):
    project.write_file("named.py", NAMED_LEARNER_SOURCE)
    named = {"type": "named.py:NamedLearner", "name": "/models.py:fit"}
    results = project.run_scenario(scheduler=client, learners={"named": named}, replicates=1)
    assert get_game_counts(results) == (1, 0, 0)


def test_crash_in_local_class_leaves_cluster_workers_running(project, client):
    class CrashingLearner(simlab.Learner):
        def predict(self, t, x):
            return 1 / (self._seed.replicate - 1) if self._seed.replicate else os._exit(3)

        def update(self, t, x, y):
            pass

    workers = client.nthreads()
    scenario = BASE_SCENARIO | {"replicates": 3, "learners": {"crashing": CrashingLearner}}
    results = simlab.run(scenario, scheduler=client)
    assert get_game_counts(results) == (1, 0, 2)
    assert any(__file__ in failure["message"] for failure in results.manifest["failures"])
    assert client.nthreads() == workers


@pytest.mark.parametrize("name", ["numpy", "simlab code"])
def test_worker_with_different_version_is_rejected(project, client, monkeypatch, name):
    monkeypatch.setitem(get_environment().versions, name, "other")
    with pytest.raises(simlab.InputError, match=f"{name} is .* there and other here"):
        simlab.run(BASE_SCENARIO, scheduler=client)
    assert get_game_counts(simlab.run(BASE_SCENARIO)) == (2, 0, 0)


@pytest.mark.parametrize("value", ["float(os.getenv('LEVEL', 0))", "os.path.exists('w') / 2"])
def test_host_dependent_plugin_is_rejected(project, client, value):
    project.write_file("mine.py", CONSTANT_TEMPLATE.format(head="", value=value))
    with pytest.raises(simlab.InputError, match=r"mine.py, line 7, .*A Dask worker has other"):
        project.run_scenario(scheduler=client, learners={"mine": "mine.py:UserLearner"})


def test_local_class_reading_environment_is_rejected(project, client):
    class LocalLearner(simlab.Learner):
        def predict(self, t, x):
            return float(os.getenv("LEVEL", "0"))

    with pytest.raises(simlab.InputError, match="LocalLearner: its code reads the environment"):
        simlab.run(BASE_SCENARIO | {"learners": {"local": LocalLearner}}, scheduler=client)


def test_undeclared_native_read_fails_on_worker(project, client):
    project.write_file("w.csv", "w\n1")
    value = "len(polars.read_csv(os.path.dirname(__file__) + '/w.csv'))"
    project.write_file("mine.py", CONSTANT_TEMPLATE.format(head="import polars", value=value))
    results = project.run_scenario(
        scheduler=client, learners={"mine": "mine.py:UserLearner"}, replicates=1
    )
    assert "FileNotFoundError" in results.manifest["failures"][0]["message"]


@pytest.mark.parametrize("is_file_reference", [False, True])
def test_modified_module_is_sent_to_workers(project, client, import_file, is_file_reference):
    module = import_file("mine.py", CONSTANT_TEMPLATE.format(head="LEVEL = 0.25", value="LEVEL"))
    module.LEVEL = 0.75
    learners = {"mine": "mine.py:UserLearner" if is_file_reference else module.UserLearner}
    results = simlab.run(
        BASE_SCENARIO | {"learners": learners, "record": {"rounds": True}}, scheduler=client
    )
    assert set(results.rounds["prediction"]) == {0.75}


def test_invalid_scheduler_address_is_rejected(project):
    with pytest.raises(simlab.InputError, match="no Dask scheduler responds"):
        simlab.run(BASE_SCENARIO, scheduler="tpc://127.0.0.1:port")
