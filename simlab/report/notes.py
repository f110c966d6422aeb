"""The notes that accompany a run's tables, without duplicates."""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from simlab.analysis.estimates import RELATIVE_TOLERANCE, compute_mean
from simlab.analysis.formatting import format_count, format_interval, format_number, format_value
from simlab.analysis.games import GameArrays, SweepIndex

_MAX_NOTES = 8


def get_run_notes(games: GameArrays) -> list[str]:
    notes = [format_value(note) for note in games.results.manifest.get("notes", [])]
    if errors := describe_error_kind(games):
        notes.append(errors)
    summary = games.results.summary
    if clipped := summary["clipped"].sum():
        fraction = float(clipped) / float(summary["horizon"].sum())
        percent = format_number(100 * fraction, 2)
        notes.append(f"Noise moved {percent}% of the labels out of range, and they were clipped.")
    notes += truncate_notes(list(_iter_clipping_notes(games)), "summary.csv")
    if experts := [format_value(name) for name in games.group_text_lines("best_expert")]:
        suffix = ", by the game: see summary.csv" * (len(experts) > 1)
        notes.append(f"The best expert is {' or '.join(experts[:_MAX_NOTES])}{suffix}.")
    notes += _group_notes(games, "notes")
    if infinite := describe_infinite_losses(games):
        notes.append(infinite)
    if failed := int(games.failed_counts[~games.is_duplicate].sum()):
        total = failed + int(games.finished_counts[~games.is_duplicate].sum())
        notes.append(f"{failed} of {format_count(total, 'game')} failed; means are of the others.")
    return notes


def iter_regret_notes(games: GameArrays) -> Iterator[str]:
    best, gap = compute_mean(games["best_loss"]), compute_mean(games["best_loss_gap"])
    is_known = ~np.isnan(best)
    if len(games.axes) == len(games.axis_owners):
        ends = zip(best[is_known] - gap[is_known], best[is_known], strict=True)
        if len(intervals := {format_interval(lower, upper, 7) for lower, upper in ends}) == 1:
            yield f"The best loss in the class is {intervals.pop()}."
    if not games.has_regret:
        return
    if (gap > RELATIVE_TOLERANCE * abs(best)).any():
        yield "The best loss is only bracketed, so regret is an interval: [least, most]."
    if (games["regret"] < -games.tolerance).any():
        yield (
            "Negative regret is no error: the learner lost less than every fixed member of the "
            "class, as it can where the stream drifts or the class fits badly."
        )


def get_no_bound_notes(games: GameArrays) -> list[str]:
    """Return notes on why `games` lack bounds, except for games without a function class."""
    return _group_notes(games, "no_bound_reason", "No bound for ")


def truncate_notes(notes: list[str], file: str) -> list[str]:
    return notes[:_MAX_NOTES] + [f"See {file} for more notes."] * (len(notes) > _MAX_NOTES)


def _iter_clipping_notes(games: GameArrays) -> Iterator[str]:
    counts, rounds = games["clipped_predictions"], games["horizon"]
    for variant in games.list_variants() if np.nansum(counts) else ():
        points = games.iter_points(skip_axes=games.axis_owners)
        index = tuple(np.transpose([variant.get_index(point) for point in points]))
        if clipped := int(np.nansum(counts[index])):
            total = int(np.nansum(rounds[index]))
            yield (
                f"{games.format_variant(variant)}: {clipped:,} of {total:,} "
                "predictions lay outside the label range, and were clipped."
            )


def _group_notes(games: GameArrays, column: str, prefix: str = "") -> list[str]:
    """Return a note for each distinct line of `column`, with its learners and sweep points.

    Of lines that differ only in their numbers, only the first is returned.
    """
    groups: dict[str, list[tuple[str, list[SweepIndex]]]] = {}
    for line, indices in games.group_text_lines(column).items():
        groups.setdefault(re.sub(r"\d[\d.,e+-]*", "0", line), []).append((line, indices))
    notes = []
    for (line, indices), *others in groups.values():
        learners = sorted({index[-1] for index in indices})
        subject = ", ".join(format_value(games.learners[n]) for n in learners)
        if not prefix and len(learners) == len(games.learners) > 1:
            subject = ""
        if len(points := {index[:-1] for index in indices}) < math.prod(games.shape):
            suffix = f" and {format_count(len(points) - 1, 'other cell')}" * (len(points) > 1)
            subject += f"{' at' if subject else 'At'} {games.format_point(min(points))}{suffix}"
        remark = " (Other games have other numbers: see summary.csv.)" * bool(others)
        notes.append(f"{prefix}{subject}{': ' * bool(subject)}{format_value(line)}{remark}")
    return truncate_notes(notes, "summary.csv")


def describe_infinite_losses(games: GameArrays, learners: Iterable[int] | None = None) -> str:
    """Return a note on the `learners` (by default all) that have an infinite loss, or ""."""
    entries = []
    for n in range(len(games.learners)) if learners is None else sorted(set(learners)):
        points = ~games.is_duplicate[..., n]
        if count := int(games.has_infinite_loss[..., n, :][points].sum()):
            total = format_count(int(games.finished_counts[..., n][points].sum()), "game")
            entries.append(f"{format_value(games.learners[n])} in {count} of {total}")
    names = ", ".join(entries[:_MAX_NOTES]) + ", and others" * (len(entries) > _MAX_NOTES)
    return names and f"The loss is infinite for {names}."


def describe_error_kind(games: GameArrays) -> str:
    """Return a note on the kind of a `faulty` Predictor's errors, or "" if the kind is swept.

    Isolated and derailing errors cause very different regrets.
    """
    predictor = games.scenario.get("predictor") or {}
    is_swept = games.key_labels.keys() & {"predictor", "predictor.type", "predictor.errors"}
    if predictor.get("type") != "faulty" or is_swept:
        return ""
    return f"The Predictor's errors are {predictor['errors']}."
