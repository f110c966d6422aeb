"""A stored game is reused only if a rerun would produce the same results."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import metadata
from pathlib import Path

import polars as pl
import pytest
from runs.project import BASE_SCENARIO, get_game_counts

import simlab
from simlab.runs.store.database import TRANSIENT_PREFIX
from simlab.runs.store.identity import IdentityBuilder
from simlab.scenario.study import load_study

LEARNER_TEMPLATE = """
import functools, os, sys
from pathlib import Path
import simlab

HERE = Path(__file__).parent
{header}

class UserLearner(simlab.Learner):
    path: Path | None = None

    def predict(self, t, x):
        {statement}
        return float({value})

    def update(self, t, x, y):
        pass
"""
READ_EXPRESSION = "(HERE / 'w.txt').read_text()"
INSERT_SYS_PATH = "sys.path.insert(0, str(HERE / 'lib'))"
# The file name, its content template, and the `write_learner` arguments that read the file.
TRACKED_READS = {
    "opened": ("w.txt", "{}", {"value": READ_EXPRESSION}),
    "at import": ("w.txt", "{}", {"header": f"W = {READ_EXPRESSION}", "value": "W"}),
    "once": (
        "w.txt",
        "{}",
        {"header": f"w = functools.cache(lambda: {READ_EXPRESSION})", "value": "w()"},
    ),
    "numpy": ("w.txt", "{}", {"header": "import numpy", "value": "numpy.loadtxt(HERE / 'w.txt')"}),
    "helper": ("near.py", "W = {}", {"statement": "import near", "value": "near.W"}),
    "lazy": ("lab/far.py", "W = {}", {"header": "lazy import lab.far", "value": "lab.far.W"}),
}


def write_learner(write, directory, header="", statement="", value="0.5"):
    write(
        f"{directory}/mine.py",
        LEARNER_TEMPLATE.format(header=header, statement=statement, value=value),
    )
    return f"{directory}/mine.py:UserLearner"


def run_learners(learners, **settings):
    scenario = (
        BASE_SCENARIO
        | {"learners": learners, "replicates": 2, "record": {"rounds": True}}
        | settings
    )
    return simlab.run(scenario, "out", jobs=1)


def get_predictions(results):
    return results.rounds["prediction"].unique().sort().to_list()


def test_every_tracked_read_invalidates_stored_games(project, write, caplog):
    caplog.set_level("INFO", "simlab")
    learners = {
        case: write_learner(write, case, **arguments)
        for case, (_, _, arguments) in TRACKED_READS.items()
    }
    for value, played_count in [(0.25, 12), (0.75, 12), (0.25, 0)]:
        for case, (name, text, _) in TRACKED_READS.items():
            # With an unchanged size and mtime, Python would reuse the cached bytecode.
            os.utime(write(f"{case}/{name}", text.format(value)), (0, 0))
        results = run_learners(learners)
        assert (get_predictions(results), get_game_counts(results)[0]) == ([value], played_count)
    assert "replays differently" not in caplog.text
    assert "w.txt has changed, so its stored games are played again" in caplog.text


def test_identical_plugins_in_different_directories_share_no_game(project, write):
    for directory, value in (("a", 0.25), ("b", 0.75)):
        write_learner(write, directory, value=READ_EXPRESSION)
        write(f"{directory}/w.txt", str(value))
    sweep = {"learners.mine": ["a/mine.py:UserLearner", "b/mine.py:UserLearner"]}
    assert get_predictions(run_learners({"mine": "a/mine.py:UserLearner"}, sweep=sweep)) == [
        0.25,
        0.75,
    ]


def test_moved_project_reuses_games_and_detects_new_file(project, write, monkeypatch, caplog):
    reader_source = (
        f"def read():\n    try: return {READ_EXPRESSION}\n    except OSError: return 0.5"
    )
    write_learner(write, "here/a", header=reader_source, value="read()")
    monkeypatch.chdir("here")
    learners = {"a": "a/mine.py:UserLearner"}
    assert get_predictions(run_learners(learners)) == [0.5]
    monkeypatch.chdir(
        shutil.move(project.directory.parent / "here", project.directory.parent / "there")
    )
    assert get_game_counts(run_learners(learners)) == (0, 2, 0)
    for name in learners:
        write(f"there/{name}/w.txt", "0.25")
    assert get_predictions(run_learners(learners)) == [0.25]
    assert "replays differently" not in caplog.text


# A read that neither static analysis nor an audit event detects.
UNDETECTED_READ = "getattr(__builtins__['__imp' + 'ort__']('posix'), 'env' + 'iron')[b'LEVEL']"
# In these tests only the second replicate reads, so replaying the first detects nothing.
SKIP_FIRST_REPLICATE = "if not self._seed.replicate: return 0.5"
SELECT_CALL = ".execute('SELECT * FROM t').fetchone()[0]"
ATTACH_SOURCE = """
import sqlite3
def connect():
    connection = sqlite3.connect(':memory:')
    connection.execute("ATTACH 'w.db' AS other")
    return connection
"""
UNTRACKED_READS = {
    "sql": ("import polars as pl", "pl.sql(\"select * from read_csv('w.csv')\").collect().item()"),
    "excel": (
        "import fastexcel",
        "fastexcel.read_excel('w.xlsx').load_sheet(0).to_polars().item()",
    ),
    "attach": (ATTACH_SOURCE, f"connect(){SELECT_CALL}"),
    "subprocess": ("", "os.popen('tail -n 1 w.*sv').read()"),
    "environment": ("", "os.getenv('LEVEL')"),
    "exists": ("", "0.75 if Path('0.75').exists() else 0.25"),
    "importlib": ("import importlib", f"{INSERT_SYS_PATH} or importlib.import_module('far').W"),
}


def write_inputs(value, monkeypatch):
    table = pl.DataFrame({"w": [value]})
    table.write_csv("w.csv")
    table.write_excel("w.xlsx")
    with closing(sqlite3.connect("w.db")) as database:
        database.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {value}")
    Path(str(value)).touch()
    monkeypatch.setenv("LEVEL", str(value))


def test_untracked_reads_disable_reuse_and_log_reason(project, write, monkeypatch, caplog):
    learners = {
        name: write_learner(write, name, header, SKIP_FIRST_REPLICATE, value)
        for name, (header, value) in UNTRACKED_READS.items()
    }
    for value in (0.25, 0.75):
        write_inputs(value, monkeypatch)
        os.utime(write("importlib/lib/far.py", f"W = {value}"), (0, 0))
        results = run_learners(learners | {"half": "constant"})
        assert get_predictions(results) == sorted([value, 0.5])
    assert get_game_counts(results) == (2 * len(learners), 2, 0)
    assert "mine.py, line 6, imports polars, so its inputs are unknown" in caplog.text
    assert "The list of files is incomplete" in read_header(results)


def read_header(results):
    return " ".join((results.folder / "scenario.yaml").read_text().replace("#", "").split())


def test_path_parameter_declares_only_covered_files(project, write, monkeypatch):
    declared = "pl.read_csv(self.path).item()"
    values = {"declared": declared, "partial": f"{declared} * 0 + pl.read_excel('w.xlsx').item()"}
    learners = {
        name: {
            "type": write_learner(write, name, "import polars as pl", value=value),
            "path": "w.csv",
        }
        for name, value in values.items()
    }
    for value in (0.25, 0.75):
        write_inputs(value, monkeypatch)
        assert get_predictions(run_learners(learners)) == [value]
    assert get_game_counts(run_learners(learners)) == (2, 2, 0)
    header = read_header(run_learners({"declared": learners["declared"]}))
    assert ("w.csv" in header, "incomplete" in header) == (True, False)


@pytest.mark.parametrize(
    ("declared", "value", "is_reusable"),
    [
        ("data/w.csv", "pl.read_csv(self.path) if self.path.suffix == '.csv' else 0", True),
        ("data/w.csv", "pl.read_csv('./data/w.csv')", True),
        ("data/w.csv", "pl.read_csv('old/w.csv')", False),
        ("data/w.csv", "pl.read_csv('data/*.csv')", False),
        ("data/w.csv", "pl.read_csv(f'{t}.csv')", False),
        ("data/w.csv", "pl.read_csv(str(t) + '.csv')", False),
        ("data/w.csv", "pl.read_csv('{}.csv'.format(t))", False),
        ("data/w.csv", "pl.read_csv(self.path.with_stem('other'))", False),
        ("data/w.csv", "len(list(self.path.parent.glob('*')))", False),
        ("data/w.csv", "self.path.parent.exists()", False),
        ("data/w.csv", "len(os.listdir('old'))", False),
        ("data", "pl.read_csv(self.path / f'{t}.csv')", True),
        ("data", "pl.read_csv(f'{self.path}/w.csv')", True),
        ("data", "pl.read_csv(list(self.path.glob('*.csv')))", True),
        ("data", "len(os.listdir(self.path))", True),
        ("data", "pl.read_csv('old/*.csv')", False),
    ],
)
def test_declared_path_does_not_cover_other_paths(project, write, declared, value, is_reusable):
    write("data/w.csv", "v\n0.5")
    spec = {
        "type": write_learner(write, "a", "import polars as pl", value=value),
        "path": declared,
    }
    setup = next(load_study(BASE_SCENARIO | {"learners": {"mine": spec}}).iter_points()).setup
    assert (
        IdentityBuilder().identify_game(setup, "mine").key.startswith(TRANSIENT_PREFIX)
        != is_reusable
    )


def test_declared_database_includes_write_ahead_log(project, write):
    value = f"sqlite3.connect(self.path){SELECT_CALL}"
    spec = {
        "type": write_learner(write, "a", "import sqlite3", SKIP_FIRST_REPLICATE, value),
        "path": "w.db",
    }
    script = (
        "import os, sqlite3; database = sqlite3.connect('w.db'); database.executescript("
        "'PRAGMA journal_mode = WAL; DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {}'); "
        "os._exit(0)"  # without a checkpoint
    )
    keys = set()
    for level in (0.25, 0.75):
        subprocess.run([sys.executable, "-c", script.format(level)], check=True)
        setup = next(load_study(BASE_SCENARIO | {"learners": {"mine": spec}}).iter_points()).setup
        keys.add(IdentityBuilder().identify_game(setup, "mine").key)
    assert len(keys) == 2


def test_best_loss_with_unknown_inputs_is_not_reused(project, write, monkeypatch):
    source = """
        import polars as pl, simlab
        class ShiftedClass(simlab.FunctionClass):
            def best(self, examples, labels, loss):
                query = "select * from read_csv('w.csv')"
                return pl.sql(query).collect().item() if len(labels) == 200 else 0.0
    """
    write("shifted.py", source)
    for value in (0.25, 0.75):
        write_inputs(value, monkeypatch)
        results = run_learners(
            {str(value): "constant"}, horizon=200, function_class="shifted.py:ShiftedClass"
        )
        assert set(results.summary["best_loss"]) == {value}


def test_worker_leaves_os_module_unpatched(project, write):
    names = "[type(vars(os)[name]).__name__ for name in ('stat', 'environ')]"
    value = (
        f"{names} == ['builtin_function_or_method', '_Environ'] and type(os.environ) is os._Environ"
    )
    assert get_predictions(run_learners({"mine": write_learner(write, "a", value=value)})) == [1]


def test_prefix_replay_detects_untracked_input_change(project, write, monkeypatch, caplog):
    learners = {"mine": write_learner(write, "a", value=UNDETECTED_READ), "half": "constant"}
    for value, expected in [(0.25, (4, 0, 0)), (0.75, (2, 2, 0)), (0.25, (0, 4, 0))]:
        monkeypatch.setenv("LEVEL", str(value))
        results = run_learners(learners)
        assert (get_predictions(results), get_game_counts(results)) == (
            sorted([value, 0.5]),
            expected,
        )
    assert "a stored game of learner 'mine' now replays differently" in caplog.text


def test_stored_best_loss_is_reused_only_while_reproducible(project, monkeypatch):
    source = (project.directory / "world.py").read_text()
    shifted = f"return int({UNDETECTED_READ}) + float(abs"
    project.write_file("world.py", source.replace("return float(abs", shifted))
    best_losses = []
    for name, shift, solve_count in [("a", 0, 1), ("b", 0, 1), ("c", 1, 2), ("a", 1, 2)]:
        monkeypatch.setenv("LEVEL", str(shift))
        results = project.run_scenario(horizon=200, replicates=1, learners={name: "constant"})
        best_losses.append(results.summary["best_loss"][0] - shift)
        assert len(project.get_event_pids("best")) == solve_count
    assert best_losses == pytest.approx([best_losses[0]] * 4)


def test_path_parameter_covers_hidden_files_and_result_directories(project, write):
    """The learner reads no file, so only the path parameter can invalidate its games."""
    simlab.run(BASE_SCENARIO, "data/earlier")
    learners = {"mine": {"type": write_learner(write, "a"), "path": "data"}}
    assert get_game_counts(run_learners(learners)) == (2, 0, 0)
    write("data/.hidden", "new")
    assert get_game_counts(run_learners(learners)) == (2, 0, 0)
    simlab.run(BASE_SCENARIO | {"seed": 1}, "data/earlier")
    assert get_game_counts(run_learners(learners)) == (2, 0, 0)


def test_path_parameter_to_result_directory_tracks_tables(project, write):
    rows = "len((self.path / 'summary.csv').read_text().splitlines()) / 8"
    learners = {"mine": {"type": write_learner(write, "a", value=rows), "path": "earlier"}}
    for replicates, value in [(1, 3 / 8), (2, 5 / 8)]:
        simlab.run(BASE_SCENARIO | {"replicates": replicates}, "earlier")
        assert get_predictions(run_learners(learners)) == [value]


def test_library_version_invalidates_games_but_scratch_file_does_not(project, write, monkeypatch):
    scratch_code = "(HERE / 'w.txt').write_text(str(self.rng.random()))"
    learners = {
        "mine": write_learner(write, "a", "import yaml", scratch_code, READ_EXPRESSION),
        "half": "constant",
    }
    assert run_learners(learners).manifest["packages"]["PyYAML"] == metadata.version("PyYAML")
    assert get_game_counts(run_learners(learners)) == (0, 4, 0)
    write("site/pyyaml-99.dist-info/METADATA", "Name: PyYAML\nVersion: 99")
    monkeypatch.syspath_prepend("site")
    assert get_game_counts(run_learners(learners)) == (2, 2, 0)


def test_input_file_modified_during_run_fails_later_games(project, write):
    overwrite_code = (
        "if (self._seed.replicate, t) == (1, 0): os.system(f'echo 0.75 > {HERE}/w.txt')"
    )
    write("a/w.txt", "0.25")
    results = run_learners(
        {"mine": write_learner(write, "a", statement=overwrite_code, value=READ_EXPRESSION)}
    )
    assert 0.75 not in get_predictions(results)
    assert "w.txt was written to during the run" in results.manifest["failures"][-1]["message"]
