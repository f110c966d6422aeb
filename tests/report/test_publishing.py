"""Files that `publish_report` writes."""

import subprocess
import sys

import pytest
from synthetic import make_results

from simlab import load
from simlab.core.errors import InputError
from simlab.report import publish_report

HORIZON_AXES = [{"horizon": [100, 1000]}]


def test_files_are_written_to_output_directory(tmp_path):
    learners = {"=1+1": lambda game: game["horizon"] ** 0.5}
    results = make_results(tmp_path, learners, [*HORIZON_AXES, {"../../up": [1]}], checkpoints=1)
    (output_directory := tmp_path / "out").mkdir()
    publish_report(results, "pdf", output_directory=output_directory)
    assert (output_directory / "figures/rates.pdf").read_bytes().startswith(b"%PDF")
    assert (output_directory / "regret.png").read_bytes() == (
        output_directory / "figures/rates.png"
    ).read_bytes()
    assert not (tmp_path / "regret.png").exists()
    assert (output_directory / "rates.csv").read_text().splitlines()[1].startswith("1,'=1+1,")
    (output_directory / "rates.csv").rename(tmp_path / "rates.csv")
    assert load(tmp_path).rates.row(0)[1:4] == ("=1+1", pytest.approx(0.5), None)
    assert load(tmp_path).rates["log_slope_low"].dtype.is_float()  # though it is empty


def test_missing_glyphs_are_reported_once(tmp_path, caplog):
    publish_report(
        make_results(tmp_path, {"予測 ε": lambda game: 1}, [{"../../up": [1, 2]}], checkpoints=1)
    )
    assert caplog.text.count("font lacks 予 測,") == 1
    assert "font lacks 予 測," in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["regret-by-1-up.png"]


def test_unknown_format_is_rejected(tmp_path):
    with pytest.raises(InputError, match="unknown format"):
        publish_report(make_results(tmp_path, {"a": lambda game: 1}), "../x")


def test_report_is_reproducible_and_does_not_import_pyplot(tmp_path):
    learners = {"a": lambda game: game["horizon"] + game["replicate"]}
    publish_report(
        make_results(tmp_path, learners, HORIZON_AXES, replicates=3, checkpoints=1), "svg"
    )
    files = [tmp_path / name for name in ("rates.csv", "report.html", "regret.svg")]
    expected = [file.read_bytes() for file in files]
    code = (
        "import sys, simlab.report, simlab.results;"
        "simlab.report.publish_report(simlab.load(sys.argv[1]));"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0
    assert [file.read_bytes() for file in files] == expected


def test_page_omits_rows_without_values(tmp_path):
    def make_record(game):
        return {"regret": 1, "rmse": 2.5} if game["k"] == 17 else 1

    publish_report(make_results(tmp_path, {"one": make_record}, [{"k": [17, 23]}], checkpoints=1))
    page = (tmp_path / "report.html").read_text()
    assert (page.count('name">17<'), page.count('name">23<')) == (2, 1)
