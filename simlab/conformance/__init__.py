"""Conformance checks that detect plugin defects which would invalidate an experiment."""

from collections.abc import Callable, Mapping
from typing import Any

from simlab.conformance import classes, compilation, consistency, learners, repeatability
from simlab.conformance.finding import CheckStatus, ConformanceError, Finding, run_check
from simlab.conformance.fixture import CheckFixture
from simlab.scenario.source import ScenarioLike

__all__ = ["CheckStatus", "ConformanceError", "Finding", "check", "run_checks"]

type _CheckTable = dict[str, Callable[[CheckFixture], str]]
_COMMON_CHECKS: _CheckTable = {
    "randomness": repeatability.check_randomness,
    "shared state": repeatability.check_shared_state,
}
_CHECKS_BY_KIND: dict[str, _CheckTable] = {
    "learner": {
        "peeking": learners.check_lookahead,
        "stretches": learners.check_batches,
        "compiled": compilation.check_compilation,
        "delays": learners.check_delays,
        "bound": learners.check_bound,
    },
    "adversary": {"compiled": compilation.check_compilation},
    "class": {
        "members": classes.check_members,
        "attainable": classes.check_attainability,
        "prefixes": classes.check_prefixes,
        "declarations": classes.check_declarations,
    },
    "loss": {
        "arrays": consistency.check_loss_arrays,
        "compiled": compilation.check_compilation,
        "slope": consistency.check_loss_slope,
        "declarations": consistency.check_loss_declarations,
    },
    "metric": {"arrays": consistency.check_metric_arrays},
    "noise": {"arrays": consistency.check_noise_arrays},
}


def check(
    plugin: Any, /, *, scenario: ScenarioLike | None = None, rounds: int | None = None, **keys: Any
) -> list[Finding]:
    """Run every conformance check on `plugin`, and raise an error if one fails.

    Parameters
    ----------
    plugin : type, Component or str
        A class, an instance, a registered name or `file.py:Class`.
    scenario : path or mapping, optional
        The scenario whose first game the checks play. By default they play built-in games that the
        plugin accepts.
    rounds : int, optional
        The horizon of the longest game, at least 8. The default is 1000, or less for a slow
        learner.
    **keys
        The plugin's parameters.

    Returns
    -------
    list of Finding
        The `name`, `status` and `message` of each check.

    Raises
    ------
    ConformanceError
        If a check fails. It is a subclass of `AssertionError`.
    InputError
        If a parameter is invalid, or the plugin accepts none of the games.

    Examples
    --------
    >>> findings = simlab.check("gaussian", rounds=8, std=0.1)
    >>> [finding.name for finding in findings if finding.status == "passed"]
    ['values', 'randomness', 'shared state', 'arrays']
    """
    __tracebackhide__ = True  # pytest then shows the user's test, and not this function
    findings = run_checks(plugin, keys, scenario=scenario, rounds=rounds)
    if any(finding.status is CheckStatus.FAILED for finding in findings):
        raise ConformanceError(getattr(plugin, "__name__", str(plugin)), findings)
    return findings


def run_checks(
    plugin: Any,
    parameters: Mapping[str, Any] | None = None,
    *,
    scenario: ScenarioLike | None = None,
    rounds: int | None = None,
) -> list[Finding]:
    """Run every check on `plugin`, and return the findings.

    Raise `InputError` if `parameters` are invalid or the plugin accepts none of the games.
    """
    fixture = CheckFixture(plugin, parameters or {}, scenario, rounds)
    checks = _COMMON_CHECKS | _CHECKS_BY_KIND.get(fixture.subject.kind, {})
    finding = run_check("values", repeatability.check_values, fixture)
    if finding.status is CheckStatus.FAILED:
        reason = "Skipped, because the `values` check failed."
        return [finding, *(Finding(name, CheckStatus.NOT_APPLICABLE, reason) for name in checks)]
    return [finding, *(run_check(name, function, fixture) for name, function in checks.items())]
