"""Figure contents, read from Matplotlib's objects."""

import io

import matplotlib
import numpy as np
import pytest
from synthetic import make_results

from simlab.analysis.games import GameArrays
from simlab.report import regret_figure
from simlab.report.publishing import draw_all_figures

ERROR_RATE_AXIS = {"predictor.error_rate": [0.1, 0, 0.001, 0.01]}
HORIZON_AXIS = {"horizon": [100, 1000]}


def get_lines(axes, style):
    lines = [line for line in axes.lines if line.get_linestyle() == style]
    return [line for line in lines if line.get_color() != "0.6"]


def draw_figures(results):
    return {name: figure for name, _, figure in draw_all_figures(GameArrays(results))}


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def get_note(figure):
    return figure.texts[0].get_text().replace("\n", " ")


def test_regret_over_time_shows_means_band_and_non_vacuous_bounds(tmp_path):
    learners = {
        "a": lambda game: {"regret": 10 + game["replicate"], "bound": 40},
        "b": lambda game: {"regret": -20, "bound": 1001},
    }
    size = matplotlib.rcParams["font.size"]
    (axes,) = regret_figure(make_results(tmp_path, learners, replicates=3)).axes
    assert [line.get_ydata()[-1] for line in get_lines(axes, "-")] == pytest.approx([11, -20])
    assert [line.get_ydata()[-1] for line in get_lines(axes, "--")] == [40]
    band = axes.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(11 + 4.302653 / np.sqrt(3))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("round", "regret")
    low, high = axes.get_ylim()
    assert low < -20 < 40 < high
    assert matplotlib.rcParams["font.size"] == size


def test_sweep_is_plotted_against_parameter_with_zero_on_log_axis(tmp_path):
    learners = {"a": lambda game: game["horizon"] * (1 + game["predictor.error_rate"])}
    predictor = {"type": "faulty", "errors": "isolated"}
    figure = regret_figure(
        make_results(tmp_path, learners, [HORIZON_AXIS, ERROR_RATE_AXIS], predictor=predictor)
    )
    assert [axes.get_title() for axes in figure.axes] == ["horizon = 100", "horizon = 1000"]
    assert "isolated" in get_note(figure)
    for axes, horizon in zip(figure.axes, HORIZON_AXIS["horizon"], strict=True):
        assert axes.get_xscale() == "log"
        assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0", "0.001", "0.01", "0.1"]
        zero = get_lines(axes, ":")[0].get_xydata()[0]
        assert zero.tolist() == [axes.get_xticks()[0], horizon]
        assert axes.get_xlim()[0] < zero[0]
        expected = np.array([[rate, horizon * (1 + rate)] for rate in (0.001, 0.01, 0.1)])
        assert get_lines(axes, "-")[0].get_xydata() == pytest.approx(expected)


def test_negative_regret_is_in_main_figure_and_noted_in_log_plot(tmp_path):
    learners = {"a": lambda game: game["horizon"] ** 0.5, "b": lambda game: -3}
    main, rates, divided = draw_figures(
        make_results(tmp_path, learners, [HORIZON_AXIS], checkpoints=1)
    ).values()
    assert get_lines(divided.axes[0], "-")[0].get_ydata() == pytest.approx([1, 1])
    assert get_lines(main.axes[0], "-")[1].get_ydata().tolist() == [-3, -3]
    assert "Left out: 2 points" in get_note(rates)
    assert [text.get_text() for text in rates.axes[0].get_legend().texts] == ["0.50"]


def test_heat_map_positions_match_sweep_points(tmp_path):
    learners = {"a": lambda game: game["horizon"] + 1000 * game["predictor.error_rate"]}
    results = make_results(tmp_path, learners, [HORIZON_AXIS, ERROR_RATE_AXIS], checkpoints=1)
    axes = draw_figures(results)["heat-map"].axes[0]
    expected = [[100, 101, 110, 200], [1000, 1001, 1010, 1100]]
    assert axes.collections[0].get_array().tolist() == expected
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["100", "1000"]


def test_figure_notes_omitted_sweep_points(tmp_path):
    axes = [{"a": list(range(50))}, {"b": list(range(40))}]
    figure = regret_figure(make_results(tmp_path, {"x": lambda g: g["b"]}, axes, checkpoints=1))
    assert "12 of 40 settings" in get_note(figure)
    for panel in figure.axes:
        assert set(get_lines(panel, "-")[0].get_ydata()) == {int(panel.get_title().split()[-1])}


def test_names_are_not_parsed_as_mathtext(tmp_path):
    names = ["$x_", "$x_$", r"\$a$ $\nonsense$", "_hidden"]
    learners = dict.fromkeys(names, lambda game: 1)
    figure = regret_figure(make_results(tmp_path, learners, [{"$k^$": names}]))
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    for name in names:
        assert svg.getvalue().count(f">{name}</text>") == 2


@pytest.mark.parametrize(
    ("regret", "axes"),
    [
        (lambda game: None, []),
        (lambda game: None, [HORIZON_AXIS, {"k": [1, 2]}]),
        (lambda game: {"regret": 0, "bound": 0}, [{"horizon": [1]}]),
        (lambda game: {"regret": 1e-14, "bound": 30}, [{"k": [None, 0.5]}]),
        (lambda game: 1e12 if game["on"] else None, [{"on": [True, False]}]),
        (lambda game: 1e-9 * game["k"], [{"k": [-1, 0, 5], "same": [1, 1, 2]}]),
        (lambda game: game["replicate"], [{"replicates": [1, 3]}]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_results_render_with_finite_limits(tmp_path, regret, axes):
    figures = list(
        draw_all_figures(GameArrays(make_results(tmp_path, {"a": regret}, axes, checkpoints=2)))
    )
    assert figures
    for _, _, figure in figures:
        figure.draw_without_rendering()
        assert np.isfinite(figure.axes[0].get_ylim()).all()


def test_learner_parameter_sweep_adds_curves_not_panels(tmp_path):
    learners = {
        "other": lambda game: 50,
        "a": lambda game: game["learners.a.x"] + 10 * game["learners.a.y"],
    }
    axes = [{"learners.a.x": [1, 2, 3]}, {"learners.a.y": [1, 2, 3]}, ERROR_RATE_AXIS]
    results = make_results(tmp_path, learners, axes, checkpoints=1)
    figure = results.plot()
    (panel,) = figure.axes
    assert get_legend_labels(figure)[:3] == ["other", "a (x = 1, y = 1)", "a (x = 1, y = 2)"]
    values = [line.get_ydata()[0] for line in get_lines(panel, "-")]
    assert values == [50, 11, 21, 31, 12, 22, 32, 13, 23, 33]
    assert len(get_legend_labels(results.plot(where={"learners.a.x": 2}))) == 4


def test_adversary_panels_have_short_titles_and_independent_scales(tmp_path):
    table = "{type: replay, file: data/bikes.csv, example: temp, label: cnt}"

    def make_scaled_learner(regret):
        return lambda game: {
            "regret": regret * (1000 if game["adversary"] == table else 1),
            "greatest_loss": 1e6 if game["adversary"] == table else 1e3,
        }

    learners = {
        "a": make_scaled_learner(5),
        "b": make_scaled_learner(-3),
        "c": make_scaled_learner(8),
        "far": make_scaled_learner(900),
    }
    axes = [{"adversary": [table, "nested"], "horizon": [500, 100]}, ERROR_RATE_AXIS]
    results = make_results(tmp_path, learners, axes, checkpoints=1)
    assert len(draw_figures(results)) == 1
    bikes, nested = results.plot().axes
    assert [bikes.get_title(), nested.get_title()] == ["bikes.csv", "nested"]
    assert nested.get_ylabel().startswith("regret at T = 100\n")
    for panel, unit in ((bikes, 1000), (nested, 1)):
        scale = panel.transData + panel.transAxes.inverted()
        low, high, outlier = (scale.transform((0.1, y * unit))[1] for y in (-3, 8, 900))
        assert 0 < low < low + 0.3 < high < outlier < 1


def test_coinciding_curves_have_offset_markers_and_excess_bounds_are_omitted(tmp_path):
    def make_constant_learner(regret):
        return lambda game: {"regret": regret, "bound": 40}

    learners = {
        "a": make_constant_learner(10),
        "b": make_constant_learner(30),
        "c": make_constant_learner(10.01),
        "d": make_constant_learner(10),
    }
    results = make_results(tmp_path, learners, [{"k": [1, 2]}], checkpoints=1)
    (axes,) = results.plot().axes
    marker_lines = [line for line in axes.lines if line.get_marker() not in ("", "None")]
    (size,) = {line.get_markersize() for line in marker_lines}
    a, b, c, d = (line.get_transform().transform(line.get_xydata())[0, 0] for line in marker_lines)
    assert b == pytest.approx(axes.transData.transform((1, 30))[0])
    assert min(c - a, d - c) >= size * axes.figure.dpi / 72
    assert not get_lines(axes, "--")
    assert len(get_lines(results.plot(learners=["a", "b", "c"]).axes[0], "--")) == 3


def test_markers_are_not_offset_if_curves_coincide_only_in_early_rounds(tmp_path):
    learners = {"a": lambda game: 100, "b": lambda game: 90}
    (axes,) = make_results(tmp_path, learners, checkpoints=30).plot().axes
    assert [line.get_marker() for line in get_lines(axes, "-")] == ["o", "s"]


@pytest.mark.parametrize("sweep", [[], [HORIZON_AXIS]])
def test_regret_growth_has_linear_axes_despite_an_outlier(tmp_path, sweep):
    learners = {
        "a": lambda game: -3,
        "b": lambda game: 2,
        "linear": lambda game: game["horizon"] / 2,
    }
    (axes,) = make_results(tmp_path, learners, sweep).plot().axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear")
    assert axes.get_ylim()[1] > 500


def test_outlying_bound_over_time_is_annotated_instead_of_drawn(tmp_path):
    learners = {"a": lambda game: {"regret": 10, "bound": 800}}
    (axes,) = make_results(tmp_path, learners).plot().axes
    assert axes.get_yscale() == "linear"
    assert axes.get_ylim()[1] < 20
    assert [text.get_text() for text in axes.get_legend().texts] == ["bound 800 ↑"]


def test_bound_continues_to_the_panel_edge_where_it_is_vacuous(tmp_path):
    learners = {"a": lambda game: {"regret": 100, "bound": 10 ** game["k"] * 2}}
    results = make_results(tmp_path, learners, [{"k": [1, 2, 3]}], checkpoints=1)
    (axes,) = results.plot().axes
    (curve,), (bound,) = get_lines(axes, "-"), get_lines(axes, "--")
    assert bound.get_ydata().tolist() == [20, 200, 2000]
    assert 200 < axes.get_ylim()[1] < 300
    assert (bound.get_marker(), bound.get_fillstyle()) == (curve.get_marker(), "none")
