"""Figures with a formula on either axis."""

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from synthetic import make_results

from simlab.analysis.games import GameArrays
from simlab.report.publishing import draw_all_figures

STDS = [3, 1, 2]


def make_record(game):
    error = game["predictor.std"] * (10 + game["replicate"])
    best_loss = 1 + 9 * game["replicate"]
    return {"regret": error, "best_loss": best_loss, "forecast_error": error, "variance": error**2}


def make_sweep(directory, learner=make_record, axes=(), **settings):
    axes = [*axes, {"predictor.std": STDS}]
    statistics = ["forecast_error", "variance"]
    return make_results(directory, {"a": learner}, axes, 2, statistics=statistics, **settings)


def get_points(axes):
    return next(line for line in axes.lines if line.get_marker() == "o").get_xydata()


def test_formulas_are_evaluated_by_game_and_then_averaged(tmp_path):
    (axes,) = make_sweep(tmp_path).plot(x="E", y="learner_loss / L").axes
    expected = [(10.5 * std, 1 + (10 * std / 1 + 11 * std / 10) / 2) for std in sorted(STDS)]
    np.testing.assert_allclose(get_points(axes), expected)
    assert axes.get_xlabel() == "forecast error E"
    assert axes.get_ylabel() == "learner_loss / L at T = 1000"
    bars = next(item for item in axes.collections if type(item) is LineCollection)
    half_width = 12.7062 * 0.5  # Student's t for the values 10 and 11
    assert bars.get_segments()[0][:, 0] == pytest.approx(
        10.5 + np.array([-1, 1]) * half_width, 1e-4
    )


def test_statistics_and_parameters_are_variables_on_both_axes(tmp_path):
    results = make_sweep(tmp_path, function_class={"type": "bounded_variation", "variation": 4})
    figure = results.plot(
        x="predictor.std * function_class.variation", y="variance - 1", divide_by="E"
    )
    expected = [(4 * std, (110.5 * std**2 - 1) / (10.5 * std)) for std in sorted(STDS)]
    np.testing.assert_allclose(get_points(figure.axes[0]), expected)
    assert figure.axes[0].get_ylabel() == "(variance - 1) / E"


@pytest.mark.parametrize("argument", ["x", "y", "divide_by"])
def test_point_with_non_finite_game_is_omitted_and_reported(tmp_path, caplog, argument):
    formula = "1 / (E - 20)**2"  # infinite in one of the two games at std = 2
    figure = make_sweep(tmp_path).plot(**{argument: formula})
    assert np.isfinite(get_points(figure.axes[0])).all(axis=1).sum() == 2
    note = f"Left out: 1 point where {formula} has no"
    assert note in caplog.text
    assert note in " ".join(figure.get_supxlabel().split())


def test_formula_in_regret_keeps_bracket_on_best_loss(tmp_path):
    results = make_sweep(tmp_path, lambda game: {"regret": 10, "best_loss_gap": 50.0})
    means = GameArrays(results).get_means("regret / L")
    assert (means.minimum[0, 0], means.maximum[0, 0]) == (10 / 100, 60 / 50)
    assert "bracketed" in results.plot(y="regret / L").get_supxlabel()


def test_curves_follow_axis_with_max_change_in_x(tmp_path):
    def make_perturbed_record(game):
        return {"regret": 1, "forecast_error": game["predictor.std"] + game["noise.std"] / 100}

    results = make_sweep(tmp_path, make_perturbed_record, [{"noise.std": [0, 1, 2, 3]}])
    figure = results.plot(x="E")
    assert len(figure.axes) == 4
    assert get_points(figure.axes[0])[:, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(("limit", "is_main"), [("2*E", True), ("2*T", False)])
def test_claim_in_forecast_error_selects_main_figure(tmp_path, limit, is_main):
    results = make_sweep(tmp_path, expect=[{"learner": "a", "at_most": limit}])
    stem, _, _ = next(draw_all_figures(GameArrays(results)))
    assert (stem == "regret-by-forecast-error") == is_main


def test_column_name_in_axis_label_is_not_mathtext(tmp_path):
    key = r"adversary.$\oops$"
    figure = make_sweep(tmp_path, axes=[{key: [1, 2]}]).plot(x=key, y=key)
    figure.draw_without_rendering()
    assert figure.axes[0].get_ylabel().startswith(r"adversary.\$\oops\$")
