"""Figure and table options for publications."""

import io
import math
import shutil
import subprocess

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from synthetic import make_results

from simlab.core.errors import InputError
from simlab.report import publish_report
from simlab.report.latex import escape_latex

LEARNERS = {
    "root_2": lambda game: {"regret": 3 * game["horizon"] ** 0.5, "restarts": 7},
    "[$ε & 5%] Δ≤<b>--": lambda game: game["k"] * game["horizon"] + game["replicate"] - 1,
}
AXES = [{"horizon": [100, 400, 1600]}, {"k": [0.5, -0.25]}]


@pytest.fixture
def results(tmp_path):
    return make_results(tmp_path, LEARNERS, AXES, replicates=3, checkpoints=1)


def get_plotted_values(axes):
    return [line.get_ydata() for line in axes.lines if line.get_marker() not in ("", "None")]


def render_pdf(figure):
    content = io.BytesIO()
    figure.savefig(content, format="pdf")
    return content.getvalue()


def test_plot_draws_selection_on_given_axes(results):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    label = r"$\sqrt{T}$"
    assert results.plot(left, {"root_2": label}, divide_by=0.5, where={"k": 0.5}) is figure
    assert get_plotted_values(left) == [pytest.approx([3, 3, 3])]
    assert [text.get_text() for text in left.get_legend().get_texts()] == [label]
    results.plot(right, "root_2", "restarts", math.log, where={"k": 0.5, "horizon": [100, 400]})
    assert get_plotted_values(right) == [pytest.approx([7 / math.log(100), 7 / math.log(400)])]
    assert b"/Type3" not in render_pdf(figure)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learners": ["root2"]}, "Did you mean 'root_2'"),
        ({"y": "mistakes"}, "y: 'mistakes' has no finite value"),
        ({"divide_by": "sqrt"}, "is not a formula"),
        ({"divide_by": [1]}, "is not an exponent of T"),
        ({"divide_by": "sqrt(M)"}, "has no positive, finite value"),
        ({"y": "learner_los / L"}, "y: .*Did you mean 'learner_loss'"),
        ({"y": "learner"}, "not a variable or a numeric column"),
        ({"y": 2}, "not a column name or a formula"),
        ({"x": "function_class.variation"}, "x: .*not a parameter"),
        ({"x": "restrats"}, "Did you mean 'restarts'"),
        ({"x": "restarts", "learners": list(LEARNERS)[1:]}, "any of the selected learners"),
        ({"where": {"k": 7}}, "not among the swept values"),
        ({"width": 0}, "`width` 0 is out of range"),
        ({"ax": Figure().subplots()}, "has 3 panels"),
    ],
)
def test_invalid_plot_arguments_are_rejected(results, arguments, message):
    with pytest.raises(InputError, match=message):
        results.plot(**arguments)


@pytest.mark.filterwarnings("error")
def test_plot_uses_rcparams_and_fits_column_width(results):
    settings = {
        "font.size": 7,
        "figure.figsize": (3.25, 2.4),
        "axes.prop_cycle": "cycler(color='rg')",
    }
    with matplotlib.rc_context(settings):
        figure = results.plot(where={"horizon": 100})
    assert b"/Type3" not in render_pdf(figure)
    assert matplotlib.rcParams["pdf.fonttype"] == 3
    (axes,) = figure.axes
    assert figure.get_size_inches().tolist() == [3.25, 2.4]
    assert {label.get_size() for label in [*axes.get_xticklabels(), axes.yaxis.label]} == {7}
    assert axes.lines[0].get_color() == "r"
    for narrow_figure in (figure, results.plot(width=3.25)):
        narrow_figure.draw_without_rendering()
        box = narrow_figure.get_tightbbox()
        assert 0 <= box.x0 < box.x1 <= 3.25
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_table_contains_means_and_intervals(results):
    row = results.table().filter(horizon=400, k=0.5).row(1, named=True)
    half_width = 4.302653 / math.sqrt(3)
    interval = [row[name] for name in ("regret_low", "regret", "regret_high")]
    assert interval == pytest.approx([200 - half_width, 200, 200 + half_width])
    assert (row["games"], row["restarts"], len(results.table())) == (3, None, 12)


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdffonts")), reason="no LaTeX")
def test_figure_and_table_fit_two_column_page(command, tmp_path):
    make_results(tmp_path, LEARNERS, [{"horizon": [100]}, AXES[1]], replicates=3, checkpoints=1)
    assert command("report", ".", "--format", "tex", "--width", "3.25")[0] == 0
    (tmp_path / "paper.tex").write_text(r"""
        \documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}
        \setlength{\textwidth}{6.75in}\setlength{\columnsep}{0.25in}
        \begin{document}\noindent\includegraphics{regret.pdf}
        \begin{table}[h]\input{table}\end{table}\end{document}""")

    def run_program(*arguments):
        return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout

    assert "Overfull" not in run_program("pdflatex", "-interaction=nonstopmode", "paper.tex")
    assert "Type 3" not in run_program("pdffonts", "paper.pdf")
    text = run_program("pdftotext", "-layout", "paper.pdf", "-")
    assert "50.0 ± 2.5" in text
    assert text.count("--") == 2  # in the legend and in the table


def make_learner_with_mistakes(number):
    def make_record(settings):
        mistakes = round(settings["rate"] * 1000) * number + settings["replicate"] * (
            settings["rate"] > 0
        )
        regret = number * math.sqrt((mistakes + 1) * 1000)
        return {"regret": regret, "mistakes": mistakes, "bound": 1.5 * regret, "middle_loss": 1e9}

    return make_record


@pytest.fixture
def six_learners(tmp_path):
    learners = {f"long_name number {n}": make_learner_with_mistakes(n) for n in (2, 1, 3, 4, 5, 6)}
    return make_results(tmp_path, learners, [{"rate": [0.1, 0, 0.01]}], replicates=2, checkpoints=1)


def test_each_learner_is_plotted_against_own_mistake_count(six_learners):
    for x, shift in (("mistakes", 0), ("M + 1", 1)):
        figure = six_learners.plot(
            learners=six_learners.summary["learner"].unique().sort()[:2], x=x, bounds=False
        )
        solid = [line for line in figure.axes[0].lines if line.get_linestyle() == "-"][:2]
        assert [line.get_xdata()[-2:].tolist() for line in solid] == [
            [10.5 + shift, 100.5 + shift],
            [20.5 + shift, 200.5 + shift],
        ]
        means = [np.sqrt(1000 * (m + np.array([1, 2]))).mean() for m in (10, 100)]
        assert solid[0].get_ydata()[-2:] == pytest.approx(means)


def test_divide_by_accepts_formula(six_learners, tmp_path):
    figure = six_learners.plot(
        learners="long_name number 3", divide_by="sqrt((M+1)*T)", bounds=False
    )
    assert get_plotted_values(figure.axes[0])[-1] == pytest.approx([3, 3])
    results = make_results(tmp_path / "other", LEARNERS, AXES)
    figure = results.plot(learners="root_2", divide_by="2*sqrt(T)", where={"k": 0.5})
    assert get_plotted_values(figure.axes[0]) == [pytest.approx([1.5] * 3)]
    assert figure.axes[0].get_ylabel() == "regret / (2*sqrt(T))"


@pytest.mark.parametrize("bounds", [True, False])
def test_bounds_option_controls_bound_lines(six_learners, bounds):
    figure = six_learners.plot(learners="long_name number 1", bounds=bounds)
    assert any(line.get_linestyle() == "--" for line in figure.axes[0].lines) == bounds
    assert ("bound" in [text.get_text() for text in figure.legends[0].get_texts()]) == bounds


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_legend_does_not_overlap_axes_at_column_width(six_learners, layout):
    figure = Figure((3.25, 2.2), layout=layout)
    six_learners.plot(axes := figure.subplots())
    figure.draw_without_rendering()
    box = axes.get_legend().get_window_extent()
    assert axes.bbox.y1 <= box.y0 < box.y1 <= figure.bbox.y1
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1


def test_latex_table_has_six_learners_in_one_block_with_best_in_bold(six_learners):
    publish_report(six_learners, "tex", width=3.25, bold=True)
    header, body = (six_learners.folder / "table.tex").read_text().split(r"\midrule")
    assert header.count("&") == 6
    rows = [line.split("&") for line in body.splitlines() if "&" in line]
    assert [[n for n, text in enumerate(row) if "bfseries" in text] for row in rows] == [[2]] * 3


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no LaTeX")
def test_pdflatex_compiles_any_name(tmp_path):
    codes = [*range(0x250), *range(0x370, 0x410), *range(0x1E00, 0x2300), 0x4E2D, 0xFF05, 0x1F600]
    names = ["CO₂ ≈ ℓ é", *map(chr, codes)]
    body = "\n\n".join(map(escape_latex, names))
    page = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(page, encoding="utf-8")
    for arguments in (["pdflatex", "-halt-on-error", "paper.tex"], ["pdftotext", "paper.pdf", "-"]):
        process = subprocess.run(
            arguments, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL
        )
        assert process.returncode == 0, process.stdout[-500:]
    assert "".join(process.stdout.decode().split()).startswith("CO2≈")
