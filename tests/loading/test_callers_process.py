"""simlab does not modify the global state of the calling process."""

import pickle
import subprocess
import sys

import simlab

PLUGIN = """
    import os, numba, simlab
    from pathlib import Path

    VALUE = float(Path(__file__).with_name("w" + str(1) + ".txt").read_text())

    @numba.njit(cache=True)
    def never_called():
        return os.environ

    class UserLearner(simlab.Learner):
        value: float = VALUE

        def predict(self, t, x):
            return self.value
"""
SCENARIO = {"horizon": 2, "adversary": "nested", "learners": {"mine": "plugin.py:UserLearner"}}
PROGRAM = f"""
import os, sys
import numba.core.dispatcher, simlab, simlab.api.report_process, simlab.api.running

simlab.api.report_process.publish_report = lambda *_, **__: None  # Skip the slow report.

def get_state():
    caching = vars(numba.core.dispatcher.Dispatcher)["enable_caching"]
    return type(os.environ), dict(os.environ), caching, os.stat, list(sys.path), list(sys.meta_path)

hooks = []
sys.addaudithook(lambda event, _: event == "sys.addaudithook" and hooks.append(event))
before = get_state()
for call in (simlab.play, simlab.run):
    call({SCENARIO})
    assert not hooks
    for actual, expected in zip(get_state(), before):
        assert actual == expected, set(actual) ^ set(expected)
"""


def test_play_and_run_leave_process_state_unchanged(write):
    write("plugin.py", PLUGIN)
    write("w1.txt", "0.25")
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_run_reloads_changed_input_and_earlier_class_stays_picklable(write, monkeypatch):
    monkeypatch.setattr("simlab.api.report_process.publish_report", lambda *_, **__: None)
    write("plugin.py", PLUGIN)
    write("w1.txt", "0.25")
    original_class = type(simlab.play(SCENARIO).learner)
    for value in (0.25, 0.75):
        write("w1.txt", str(value))
        results = simlab.run(SCENARIO | {"record": {"rounds": True}}, jobs=1)
        assert results.rounds["prediction"].to_list() == [value, value]
    assert pickle.loads(pickle.dumps(original_class)) is original_class
