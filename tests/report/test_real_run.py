"""Reports of simulated games."""

import simlab

PLUGIN_SOURCE = """
import simlab

class FalseBound(simlab.Learner):
    def predict(self, t, x):
        if self.game.horizon == 8:
            raise ValueError("<b>too short</b>")
        return 0.5

    def update(self, t, x, y):
        pass

    def bound(self):
        return 1.0
"""


def test_page_shows_claims_bounds_and_failures(tmp_path):
    (tmp_path / "false_bound.py").write_text(PLUGIN_SOURCE)
    scenario = {
        "adversary": "nested",
        "replicates": 8,
        "function_class": "thresholds",
        "learners": {"2024": f"{tmp_path / 'false_bound.py'}:FalseBound"},
        "record": {"checkpoints": 1},
        "sweep": {"horizon": [8, 16, 32]},
        "expect": [
            {"learner": 2024, "exponent": [0.99, 1.01], "where": {"horizon": [16, 32]}},
            {"learner": 2024, "at_most": 100},
        ],
    }
    results = simlab.run(scenario, tmp_path / "out", jobs=1, progress=False)
    outcomes = [verdict.outcome for verdict in results.verdicts]
    assert outcomes == ["held", "UNDECIDED", "BROKEN BOUND", "BROKEN BOUND"]
    assert "T = 8 (no game)" in results.rates["left_out"][0]
    page = (results.folder / "report.html").read_text(encoding="utf-8")
    assert "learner = 2024, replicate = 0, horizon = 8" in page
    assert "&lt;b&gt;too short" in page


def test_run_records_randomness_and_middle_loss(tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n0.1,0\n0.5,1\n0.9,0.75\n")
    table = {"type": "replay", "file": str(tmp_path / "table.csv"), "example": "x", "label": "y"}
    scenario = {
        "adversary": table,
        "label_range": [0, 1],
        "function_class": "thresholds",
        "learners": {"a": "constant", "twin": "constant", "last": "last_label"},
        "record": {"checkpoints": 1},
        "sweep": {"noise": [None, {"type": "gaussian", "std": 0.1}]},
        "expect": [
            {"learner": "a", "at_most": 5, "where": {"noise": None}},
            {"learner": "a", "at_most": 5},
            {"learner": "a", "matches": "twin", "tolerance": 0},
            {"learner": "a", "matches": "last", "tolerance": 5},
        ],
    }
    results = simlab.run(scenario, tmp_path / "out", jobs=1, progress=False)
    assert [verdict.outcome for verdict in results.verdicts] == ["held", "UNDECIDED"] * 2
    assert results.summary["middle_loss"].to_list()[:3] == [1.25] * 3
    assert results.summary["no_bound_reason"].null_count() == 0


def test_sweep_points_show_regret_with_class_and_error_without(tmp_path):
    table = {"type": "replay", "data": {"x": [0, 1, 0, 1], "y": [0, 4, 8, 4]}}
    steps = {
        "description": ["made up", "real"],
        "adversary": ["nested", table | {"example": "x", "label": "y"}],
        "function_class": ["thresholds", "none"],
    }
    scenario = {"description": "Both.", "horizon": 4, "adversary": "nested", "predictor": "perfect"}
    sweep = {"together": steps, "learners.it.value": [0, 1]}
    scenario |= {"learners": {"it": "constant"}, "sweep": sweep}
    results = simlab.run(scenario, tmp_path, jobs=1, progress=False)
    synthetic_panel, table_panel = results.plot().axes
    assert (synthetic_panel.get_title(), synthetic_panel.get_ylabel()) == (
        "made up",
        "regret at T = 4",
    )
    assert (table_panel.get_title(), table_panel.get_ylabel()) == ("real", "mean absolute error")
    assert table_panel.lines[0].get_ydata()[0] == 16 / 3  # from the second round on
    assert "Regret after 4 rounds" in repr(results)
    assert "Mean absolute error after 4 rounds" in repr(results)
    assert results.manifest["scenario"]["description"] == "Both."
