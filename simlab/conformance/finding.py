"""The result of a check, and the exceptions that determine the result's status."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from simlab.core.errors import GameError
from simlab.loading.attribution import format_error, locate_definition


class CheckStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_APPLICABLE = "not applicable"


class Finding(NamedTuple):
    """The result of one check. `message` is the verified property, or a failure or skip reason."""

    name: str
    status: CheckStatus
    message: str


class ConformanceError(AssertionError):
    """Raised when a plugin fails one or more conformance checks."""

    def __init__(self, plugin: str, findings: list[Finding]) -> None:
        super().__init__(plugin, findings)
        self.plugin = plugin
        self.findings = findings

    def __str__(self) -> str:
        failed = [finding for finding in self.findings if finding.status is CheckStatus.FAILED]
        lines = [f"{finding.name}: {finding.message}" for finding in failed]
        return "\n".join([f"{self.plugin} failed {len(failed)} of simlab's checks.", *lines])


class CheckFailedError(Exception):
    """Raised by a check that the plugin fails."""


class NotApplicableError(Exception):
    """Raised by a check that does not apply to the plugin."""


def make_check_error(plugin: object, method: str, message: str) -> CheckFailedError:
    """Return an error with `message` and the source location of `method` in `plugin`."""
    line = locate_definition(plugin if isinstance(plugin, type) else type(plugin), method)
    return CheckFailedError(f"{message}\n  {line}" if line else message)


def run_check[FixtureT](name: str, check: Callable[[FixtureT], str], fixture: FixtureT) -> Finding:
    try:
        return Finding(name, CheckStatus.PASSED, check(fixture))
    except NotApplicableError as error:
        return Finding(name, CheckStatus.NOT_APPLICABLE, str(error))
    except (CheckFailedError, GameError) as error:
        return Finding(name, CheckStatus.FAILED, str(error))
    except (Exception, SystemExit) as error:
        return Finding(name, CheckStatus.FAILED, f"The plugin raised {format_error(error)}")
