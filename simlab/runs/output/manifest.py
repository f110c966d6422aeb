"""manifest.json: a run's scenario, package versions, input files and game counts."""

import json
import platform
from pathlib import Path

from simlab.results import BACKTEST_TABLES, FORMAT_VERSION, MANIFEST_FILE, TABLE_FILES, as_json
from simlab.runs.job_tracker import JobTracker
from simlab.runs.plan import Plan
from simlab.runs.store.environment import digest_report_code, get_installed_versions
from simlab.scenario.study import Study


def write_manifest(
    study: Study, plan: Plan, trackers: list[JobTracker], finished_count: int, directory: Path
) -> None:
    """Write manifest.json. `trackers` has the pilots' tracker, if any, then the main run's."""
    versions = plan.identities.versions | {"python": platform.python_version()}
    versions["simlab report code"] = digest_report_code()  # `reuse_report` compares manifests.
    played = trackers[-1].finished_count
    manifest = {
        "format_version": FORMAT_VERSION,
        "scenario": study.to_resolved_dict(),
        "axes": study.axes,
        "parameters": dict(sorted(plan.parameter_changes.items())),
        "notes": [*study.notes, *{note for tracker in trackers for note in tracker.notes}],
        "packages": dict(sorted((get_installed_versions(["simlab", "polars"]) | versions).items())),
        "files": plan.identities.files.get_relative_digests(),
        "failures": [failure for tracker in trackers for failure in tracker.failures],
        "games": {
            "asked": study.game_count,
            "played": played,
            "reused": finished_count - played,
            "failed": study.game_count - finished_count,
            **({"pilots": study.pilot_count} if study.tuned_keys else {}),
        },
    }
    if tables := [table for table in BACKTEST_TABLES if (directory / TABLE_FILES[table]).exists()]:
        manifest["backtest_tables"] = tables
    text = json.dumps(manifest, indent=2, default=as_json, skipkeys=True)
    (directory / MANIFEST_FILE).write_text(text + "\n", encoding="ascii")
