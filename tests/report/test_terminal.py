"""Terminal output of results."""

import io

import pytest
from rich.console import Console
from synthetic import make_results

from simlab.report import format_results, print_results, render_html_tables


def capture_output(results, width=80, terminal=False):
    text = io.StringIO()
    print_results(results, Console(file=text, width=width, force_terminal=terminal, no_color=True))
    return text.getvalue()


def split_row(text, learner):
    return next(line.split() for line in text.splitlines() if line.startswith(learner))


def test_table_shows_means_intervals_brackets_and_bounds(tmp_path):
    learners = {
        "a": lambda g: {"regret": 10 + g["replicate"], "mistakes": 7, "restarts": 6, "bound": 50},
        "b": lambda g: {"regret": -5, "best_loss_gap": 2, "bound": 2000},
        "c": lambda g: {"regret": 30, "bound": 20} if g["replicate"] else None,
    }
    predictor = {"type": "faulty", "errors": "derailing"}
    results = make_results(tmp_path, learners, [], 3, notes=["3 rows gone."], predictor=predictor)
    text = capture_output(results)
    assert split_row(text, "a ") == ["a", "111", "11.0", "±", "2.5", "7", "6", "50"]
    assert split_row(text, "b ") == ["b", "95", "[-5,", "-3]", "(2000)"]
    assert split_row(text, "c ")[-4:] == ["(1", "failed)", "20", "BROKEN"]
    for fragment in (
        "Negative regret",
        "derailing",
        "3 rows gone.",
        "1 of 9 games",
        "BROKEN BOUND: c",
    ):
        assert fragment in text
    assert text.startswith(format_results(results))
    assert "11.0 ± 2.5" in render_html_tables(results)


def test_inapplicable_columns_and_notes_are_omitted(tmp_path):
    text = capture_output(
        make_results(tmp_path, {"a": lambda game: {"regret": 5, "best_loss": 764527}})
    )
    assert split_row(text, "learner") == ["learner", "loss", "regret"]
    assert "764527" in text
    assert "Negative" not in text
    assert "±" not in text


@pytest.mark.parametrize("width", [20, 80])
def test_numbers_are_not_truncated(tmp_path, width):
    game = {"regret": 123456789, "mistakes": 87654321, "restarts": 7654321, "bound": 987654321}
    axes = [{"adversary.some_long_key": [0.000123456]}, {"adversary.another": ["x" * 40]}]
    learners = {"long_name_" * 6: lambda _: game}
    text = capture_output(make_results(tmp_path, learners, axes, replicates=2), width)
    text += capture_output(make_results(tmp_path, learners, replicates=2), width)
    for value in [*game.values(), 0.000123456]:
        assert str(value) in text
    assert "…" not in text
    if width == 80:
        table = [line for line in text.splitlines() if "long_name" in line or "±" in line]
        assert max(map(len, table)) <= 80


def test_markup_and_control_codes_in_names_are_escaped(tmp_path):
    names = ["[bold]x[/red]", ":smile:", "\x1b[2Jwipe"]
    claims = [{"learner": name, "at_most": 5, "says": name} for name in names]
    learners = dict.fromkeys(names, lambda game: 1)
    results = make_results(tmp_path, learners, [{"k": names}], expect=claims, notes=names)
    text = capture_output(results, 200, terminal=True)
    assert "\x1b[2J" not in text
    for name in ("[bold]x[/red]", ":smile:", r"\x1b[2Jwipe"):
        assert text.count(name) >= 4


def test_large_sweep_prints_truncated_table_and_every_verdict_kind(tmp_path):
    axes = [{"seed": list(range(1000))}, {"horizon": [10, 100]}]
    learners = {"a": lambda game: {"regret": 5, "bound": 4}}
    claims = [{"learner": "a", "at_most": 6}]
    text = capture_output(make_results(tmp_path, learners, axes, expect=claims, checkpoints=1))
    assert len(text.splitlines()) < 400
    for fragment in ("of 2000 rows", "of 1000 rows", "held: ", "1980 more broken bounds"):
        assert fragment in text


def test_vacuous_undecided_and_missing_bounds_are_marked_and_explained(tmp_path):
    def make_learner(**game):
        return lambda _: {"regret": 210, "middle_loss": 900} | game

    learners = {
        "bracket": make_learner(best_loss_gap=656, bound=709),
        "vacuous": make_learner(bound=800, vacuous=True),
        "useful": make_learner(bound=799, middle_loss=300),
        "sampled": make_learner(bound=209, bound_in_expectation=True),
        "tight": make_learner(middle_loss=300, bound=210),
        "open": make_learner(best_loss_gap=50, bound=800),
        "x": make_learner(no_bound_reason="Labels are late.", notes="Seen 3 times.\nOdd."),
        "y": make_learner(no_bound_reason="Labels are late.", notes="Odd.", clipped_predictions=7),
    }
    results = make_results(tmp_path, learners, replicates=2)
    text = capture_output(results)
    bound_fields = [split_row(text, name)[-1] for name in list(learners)[:6]]
    assert bound_fields == ["709?", "(800)", "799", "209*+", "210", "800"]
    assert text.count("Undecided, which fails nothing") == 2
    for fragment in (
        "No bound for x, y: Labels are late.",
        "x, y: Odd.",
        "y: 14 of 2,000 predictions",
    ):
        assert text.count(fragment) == 1
    assert results.ok


def test_sweep_table_has_one_row_per_point_and_no_duplicate_learner(tmp_path):
    learners = {
        "other": lambda game: {
            "regret": 77777 + game["rate"],
            "bound": 5,
            "mistakes": game["rate"],
        },
        "a": lambda game: {"regret": game["learners.a.x"] * game["rate"], "mistakes": game["rate"]},
    }
    axes = [{"learners.a.x": [2, 3, 5]}, {"rate": [1, 10]}]
    claims = [{"learner": "a", "below": "other", "says": "It wins."}]
    results = make_results(tmp_path, learners, axes, expect=claims, checkpoints=1)
    text = capture_output(results, 100)
    assert split_row(text, "10 ") == ["10", "77787", "20", "30", "50", "10"]
    assert "other  a (x = 2)  a (x = 3)  a (x = 5)  mistakes" in text
    assert text.count("BROKEN BOUND") == 2
    assert "held: It wins (regret 50 against 77787).\n" in text
    assert results.table()["learners.a.x"].to_list() == [None, 2, 3, 5] * 2


def test_interval_of_zero_width_is_not_printed(tmp_path):
    learners = {"a": lambda game: game["horizon"] / 2}
    results = make_results(tmp_path, learners, [{"horizon": [100, 200, 400]}], replicates=3)
    text = capture_output(results)
    assert {"200", "1.000"} <= set(text.split())
    assert "± 0" not in text
