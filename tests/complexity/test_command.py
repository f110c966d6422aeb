"""End-to-end tests of `simlab measure`, and of the game value in regret figures."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from complexity_support import UNLIMITED_BUDGET, make_setup_and_stream

import simlab
from simlab.complexity.measurement import compute_measures
from simlab.complexity.random_labels import SamplingBudget
from simlab.complexity.study_values import StudyGameValues
from simlab.scenario.study import load_study
from support import make_setup

SCENARIO = """
adversary: {type: replay, file: data.csv, example: x, label: y}
function_class: thresholds
learners: {steady: constant}
sweep: {horizon: [3, 4]}
"""


@pytest.fixture
def report_calls(monkeypatch, tmp_path):
    """Replace the slow `publish_report` with a stub, and return the list of its arguments."""
    monkeypatch.chdir(tmp_path)
    calls = []
    for module in ("report_process", "measuring"):
        monkeypatch.setattr(
            f"simlab.api.{module}.publish_report", lambda results, **_: calls.append(results)
        )
    return calls


def write_scenario(rows="1,0\n2,1\n3,1\n4,0\n"):
    Path("data.csv").write_text("x,y\n" + rows)
    Path("game.yaml").write_text(SCENARIO)


def get_plotted_values(results):
    lines = results.plot().axes[0].lines
    return [
        list(line.get_ydata())
        for line in lines
        if line.get_color() == "black" and line.get_linestyle() == ":"
    ]


def test_value_is_plotted_only_for_matching_games(command, report_calls):
    write_scenario()
    status, output, errors = command("measure", "game.yaml")
    assert status == 0, errors
    assert "1 (every sign enumerated)" in output
    assert "first sweep point, horizon = 3" in output
    directory = Path("results/game/measures")
    assert (directory / "measures.png").read_bytes().startswith(b"\x89PNG")
    assert pl.read_csv(directory / "scales.csv")["sequential_high"].to_list() == [2] * 7

    def run_scenario(**changes):
        return simlab.run("game.yaml", set=changes, jobs=1, progress=False)

    results = run_scenario()
    assert get_plotted_values(results) == [[1, 19 / 16]]
    values = pl.read_csv(directory / "values.csv").filter(horizon=4)
    assert values["most"].to_list() == [0.5, 0.75, 1, 19 / 16]
    legend = [text.get_text() for text in results.plot().legends[0].get_texts()]
    assert "transductive game's value" in legend
    assert get_plotted_values(run_scenario(learners={"other": "last_label"})) == [[1, 19 / 16]]
    for change in ({"loss": "squared"}, {"label_range": [0, 2]}):
        assert get_plotted_values(run_scenario(**change)) == []
    write_scenario("1,0\n4,1\n1,1\n4,0\n")
    assert get_plotted_values(run_scenario()) == []

    report_calls.clear()
    assert simlab.measure("game.yaml").is_plotted
    assert report_calls
    assert get_plotted_values(simlab.load("results/game")) == [[0.875, 0.875]]


USER_CLASS_SOURCE = """
from pathlib import Path

import simlab


class FileBackedClass(simlab.FunctionClass):
    def best(self, examples, labels, loss):
        values = Path(__file__).with_name("values.txt").read_text().split()
        return min(loss(float(value), labels).sum() for value in values)
"""


def test_value_is_invalidated_when_file_read_by_class_changes(report_calls):
    write_scenario()
    Path("own.py").write_text(USER_CLASS_SOURCE)
    overrides = {"function_class": "own.py:FileBackedClass"}
    Path("values.txt").write_text("0 1")
    simlab.measure("game.yaml", set=overrides)
    assert get_plotted_values(simlab.run("game.yaml", set=overrides, jobs=1, progress=False)) == [
        [0.75, 0.75]
    ]
    Path("values.txt").write_text("0.5")
    assert get_plotted_values(simlab.run("game.yaml", set=overrides, jobs=1, progress=False)) == []


def test_class_is_measured_again_when_file_read_at_import_changes(report_calls):
    write_scenario()
    line = 'values = Path(__file__).with_name("values.txt").read_text().split()'
    module_line = line.replace('with_name("values.txt")', 'with_suffix(".txt")')
    Path("own.py").write_text(f"{USER_CLASS_SOURCE.replace(line, '')}\n{module_line}\n")
    Path("zero.py").write_text(
        "import simlab\nclass Zero(simlab.Learner):\n    def predict(self, t, x): return 0.0"
    )
    overrides = {"function_class": "own.py:FileBackedClass", "learners": {"zero": "zero.py:Zero"}}
    for values, value in [("0 1", 0.75), ("0.5", 0.0)]:
        Path("own.txt").write_text(values)
        measures = simlab.measure("game.yaml", set=overrides)
        assert measures.value["most"][0] == measures.values["most"][-1] == value


def test_invalid_arguments_are_rejected_without_writing_files(command):
    write_scenario()
    for arguments, cause in [
        (["--learner", "stedy"], "Did you mean 'steady'"),
        (["--samples", "1"], "`samples` is 1. Pass an integer from 2"),
        (["--set", "function_class=none"], "needs a class"),
        (["--out", "."], "holds other files"),
    ]:
        status, _, errors = command("measure", "game.yaml", *arguments)
        assert (status, cause in errors) == (2, True)
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "game.yaml"]


class SquaredOnlyClass(simlab.FunctionClass):
    """Class whose `best` ignores `loss` and always uses the squared loss."""

    def best(self, examples, labels, loss):
        return float(((labels - labels.mean()) ** 2).sum())


class BracketedClass(simlab.FunctionClass):
    def best(self, examples, labels, loss):
        return simlab.Best(min(loss(value, labels).sum() for value in labels) + 0.25, 1.0)


class InconsistentClass(SquaredOnlyClass):
    def sample(self, rng):
        ends = rng.random(2)
        return lambda examples: np.interp(examples, [0, 1], ends)

    def greatest_change(self, distance):
        return 0.0


class RaisingClass(simlab.FunctionClass):
    def best(self, examples, labels, loss):
        return 1 / 0


def test_user_class_bracket_propagates_to_value():
    measures = compute_measures(
        make_setup_and_stream([0.1, 0.5, 0.9], BracketedClass)[0], "learner", UNLIMITED_BUDGET
    )
    assert measures.value.row(0) == (0.5, 1.5, 0.5, 1.5, 0)
    assert "[0.5, 1.5]" in str(measures)
    assert measures.scales["entropy_high"].to_list()[2:] == [None] * 5


def test_class_that_ignores_loss_has_no_value():
    measures = compute_measures(
        make_setup_and_stream([0.1, 0.5], SquaredOnlyClass, loss="squared")[0],
        "learner",
        UNLIMITED_BUDGET,
    )
    assert measures.value is None
    assert "value is not known" in str(measures)
    assert measures.bounds.filter(side="lower")["regret"].to_list() == [0.25]


def test_error_names_faulty_class(tmp_path):
    with pytest.raises(simlab.GameError, match="InconsistentClass is inconsistent"):
        compute_measures(
            make_setup_and_stream([0, 1], InconsistentClass, loss="squared")[0],
            "learner",
            UNLIMITED_BUDGET,
        )
    scenario = {"horizon": 2, "adversary": "nested", "learners": {"c": "constant"}}
    with pytest.raises(
        simlab.GameError, match=r"(?s)RaisingClass raised ZeroDivision.*test_command.py"
    ):
        simlab.measure(scenario | {"function_class": RaisingClass}, tmp_path)


class FeedbackAdversary(simlab.Adversary):
    def choose_example(self, t):
        return getattr(self, "last", 0.0)

    def choose_label(self, t, x, prediction):
        self.last = prediction
        return 1.0


def test_adaptive_stream_uses_named_learner_and_is_not_plotted(tmp_path):
    learners = {"zero": {"type": "constant", "value": 0}, "half": "constant"}
    scenario = {"horizon": 2, "adversary": FeedbackAdversary, "function_class": "thresholds"}
    measures = simlab.measure(scenario | {"learners": learners}, tmp_path, learner="half")
    assert "are those of learner 'half'" in str(measures)
    assert measures.value["least"].item() == 0.75
    assert measures.values is None
    assert not list(tmp_path.rglob("value-*"))


def test_vector_labels_yield_only_entropy_and_approachability():
    overrides = {
        "function_class": "linear",
        "loss": "squared",
        "label_range": [-1, 1],
        "horizon": 20,
    }

    class VectorLabelAdversary(simlab.Adversary):
        label_shape = (2,)

        def commit_examples(self):
            return np.ones(20)

        def commit_labels(self, examples):
            return np.tile([0.6, 0.8], (20, 1))

    measures = compute_measures(
        make_setup(adversary=VectorLabelAdversary, **overrides),
        "learner",
        SamplingBudget(2, np.inf),
    )
    assert measures.value is None
    assert "fat_low" not in measures.scales
    norms, _, errors = measures.approachability.to_numpy().T
    assert errors == pytest.approx(np.maximum(1 - norms, 0) ** 2)
    assert measures.bounds["source"].to_list() == ["entropy (Theorem 2)"]


def test_timeout_skips_longest_games_unless_sample_count_is_set():
    scenario = {
        "adversary": "nested",
        "function_class": "thresholds",
        "learners": {"c": "constant"},
    }
    study = load_study(scenario, sweep={"horizon": [30, 20]})
    time_limited, fixed_samples = (
        StudyGameValues(study, SamplingBudget(None, -1)),
        StudyGameValues(study, SamplingBudget(2, -1)),
    )
    assert (time_limited.skipped_count, set(time_limited.to_table()["horizon"])) == (1, {20})
    assert (fixed_samples.skipped_count, set(fixed_samples.to_table()["horizon"])) == (0, {20, 30})
