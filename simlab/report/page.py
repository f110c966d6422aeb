"""Rendering of report.html, a self-contained page with no scripts."""

import base64
from typing import Any

import jinja2
import yaml

from simlab.analysis.claims import compute_verdicts
from simlab.analysis.formatting import format_value
from simlab.analysis.games import GameArrays
from simlab.analysis.rates import LearnerRates
from simlab.report.backtest_tables import build_backtest_tables
from simlab.report.notes import get_run_notes
from simlab.report.text_tables import MeanTableBuilder, build_rate_text_tables
from simlab.results import ResultTables

_MAX_ROWS = 2000
_MAX_NOTEBOOK_ROWS = 200
_MAX_VERDICTS = 500
_MAX_FAILURES = 20
_JINJA_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("simlab.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def load_template(name: str) -> jinja2.Template:
    """Return the compiled template NAME.html.jinja, which Jinja caches."""
    return _JINJA_ENVIRONMENT.get_template(f"{name}.html.jinja")


def render_html_tables(results: ResultTables) -> str:
    """Render the tables of `results` and their notes as an HTML fragment."""
    games, template = GameArrays(results), load_template("table")
    tables = MeanTableBuilder(games, _MAX_NOTEBOOK_ROWS).build_main_tables(get_run_notes(games))
    tables += build_backtest_tables(games, _MAX_NOTEBOOK_ROWS)
    return "".join(template.render(table=table) for table in tables)


def render_page(
    games: GameArrays,
    fits: list[LearnerRates],
    images: list[tuple[str, bytes, float]],
    notes: list[str],
) -> str:
    """Render report.html. `images` has each figure's title, PNG and inch width, main one first."""
    manifest = games.results.manifest
    verdicts, means = compute_verdicts(games), MeanTableBuilder(games, _MAX_ROWS)
    failures: list[Any] = manifest.get("failures", [])
    return load_template("page").render(
        name=games.scenario.get("name", ""),
        description=games.scenario.get("description", ""),
        verdicts=verdicts[:_MAX_VERDICTS],
        more_verdicts=len(verdicts[_MAX_VERDICTS:]),
        failures=[_format_failure(failure) for failure in failures[:_MAX_FAILURES]],
        notes=get_run_notes(games) + notes,
        tables=[
            *means.build_main_tables(),
            *means.build_detail_tables(),
            *build_backtest_tables(games, _MAX_NOTEBOOK_ROWS),
            *build_rate_text_tables(games, fits, _MAX_ROWS),
        ],
        figures=[
            {"title": title, "png": base64.b64encode(png).decode(), "width": round(105 * inches)}
            for title, png, inches in images
        ],
        scenario=yaml.safe_dump(
            games.scenario, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        packages=manifest.get("packages", {}),
    )


def _format_failure(failure: dict[str, Any]) -> str:
    game = {"learner": failure["learner"], "replicate": failure["replicate"], **failure["values"]}
    heading = ", ".join(f"{name} = {format_value(value)}" for name, value in game.items())
    return "\n".join(filter(None, [heading, failure["message"], failure["command"]]))
