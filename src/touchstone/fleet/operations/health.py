"""A member's health, from what Docker and the member itself say."""

from dataclasses import dataclass, field
from typing import Any

from touchstone.core.reporting.health import ComposeMember, assess
from touchstone.core.reporting.report import Health, MemberView, Repair, Report, Setback
from touchstone.core.sanitize import shorten
from touchstone.fleet.names import secret_file, service_name
from touchstone.fleet.operations.containers import why_down
from touchstone.system import clock, container_health

_LONGEST_PROBLEM = 300
_MOST_PROBLEMS = 20
_SEE_LOGS = "see `touchstone fleet logs`"
_FIRST_WAKE = "it has not finished its first wake"


@dataclass(frozen=True)
class Evidence:
    """`container` is Docker's `State`. `unread` says why a file that exists is not here."""

    container: dict[str, Any]
    supervisor: dict[str, object]
    report: Report | None
    unread: list[str]
    setbacks: dict[str, Setback] = field(default_factory=dict)


def judge(slug: str, evidence: Evidence) -> MemberView:
    verdict, problems, repairs = _verdict(slug, evidence)
    repairs = repairs[:_MOST_PROBLEMS]
    lines = [shorten(" ".join(text.split()), _LONGEST_PROBLEM) for text in (*problems, *evidence.unread)]
    told = (*lines[:_MOST_PROBLEMS], *(repair.problem for repair in repairs))
    return MemberView(name=slug, health=verdict, problems=told, repairs=tuple(repairs), report=evidence.report)


def _verdict(slug: str, evidence: Evidence) -> tuple[Health, list[str], list[Repair]]:
    if down := why_down(slug, evidence.container):
        return "down", [down], []
    report, service = evidence.report, service_name(slug)
    member = ComposeMember(slug, service, secret_file(service))
    recorded, repairs = assess(report, evidence.setbacks.values(), clock.now(), member)
    complaints, silence = container_health.supervisor_complaints(evidence.supervisor), _silence(evidence.container)
    if silence or evidence.supervisor.get("last_wake") == "stuck":
        return "stuck", [*silence, *complaints], repairs
    # The supervisor knows only that wakes fail, and the runner knows why.
    if recorded == "failing":
        return "failing", [], repairs
    if complaints:
        return "failing", complaints, repairs
    if evidence.unread:
        return "unknown", [], repairs
    if report is None:
        return *_without_report(evidence), []
    if recorded == "healthy" and not report.runs and any(loop.next_due for loop in report.loops):
        return "starting", [_FIRST_WAKE], []
    return recorded, [], repairs


def _silence(container: dict[str, Any]) -> list[str]:
    """Only Docker's check can tell that the supervisor is late, as it shares the supervisor's clock."""
    checks = container.get("Health") or {}
    if checks.get("Status") != "unhealthy" or not checks.get("Log"):
        return []
    last = checks["Log"][-1]
    if last["ExitCode"] not in (0, 1):
        return [f"Docker's health check cannot finish: {last['Output']}"]
    return (
        [f"{container_health.NOT_REPORTING}; {_SEE_LOGS}"] if container_health.NOT_REPORTING in last["Output"] else []
    )


def _without_report(evidence: Evidence) -> tuple[Health, list[str]]:
    if evidence.supervisor.get("failed_wakes"):
        causes = [f"{each.cause}: {each.detail}" for each in evidence.setbacks.values()]
        return "failing", [f"its wake failed before it could report; {_SEE_LOGS}", *causes]
    if evidence.supervisor.get("last_wake"):
        return "unknown", [f"it has woken but left no report; {_SEE_LOGS}"]
    return "starting", [_FIRST_WAKE]
