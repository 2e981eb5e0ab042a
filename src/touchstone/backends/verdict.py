"""A member's health, from what Docker and the member itself say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from touchstone.backends import health
from touchstone.backends.members import why_down
from touchstone.core.inert import shorten
from touchstone.core.report import Health, LoopSummary, MemberView, Report

_LONGEST_PROBLEM = 300
_MOST_PROBLEMS = 20
_SEE_LOGS = "see `touchstone fleet logs`"


@dataclass(frozen=True)
class Evidence:
    """`container` is Docker's `State`. `unread` says why a file that exists is not here."""

    container: dict[str, Any]
    supervisor: dict[str, object]
    report: Report | None
    unread: list[str]


def judge(slug: str, evidence: Evidence) -> MemberView:
    verdict, problems = _verdict(slug, evidence)
    lines = [shorten(" ".join(text.split()), _LONGEST_PROBLEM) for text in (*problems, *evidence.unread)]
    return MemberView(name=slug, health=verdict, problems=tuple(lines[:_MOST_PROBLEMS]), report=evidence.report)


def _verdict(slug: str, evidence: Evidence) -> tuple[Health, list[str]]:
    if down := why_down(slug, evidence.container):
        return "down", [down]
    loops = evidence.report.loops if evidence.report else ()
    complaints = health.recorded_complaints(evidence.supervisor, [loop.name for loop in loops if loop.failing])
    silence = _silence(evidence.container)
    if silence or evidence.supervisor.get("last_wake") == "stuck":
        return "stuck", [*silence, *complaints]
    if complaints:
        return "failing", [*complaints, *_causes(loops)]
    if evidence.unread:
        return "unknown", []
    if evidence.report is None:
        return _without_report(evidence.supervisor)
    return "paused" if loops and all(loop.paused for loop in loops) else "healthy", []


def _silence(container: dict[str, Any]) -> list[str]:
    """Only Docker's check can tell that the supervisor is late, as it shares the supervisor's clock."""
    checks = container.get("Health") or {}
    if checks.get("Status") != "unhealthy" or not checks.get("Log"):
        return []
    last = checks["Log"][-1]
    if last["ExitCode"] not in (0, 1):
        return [f"Docker's health check cannot finish: {last['Output']}"]
    return [f"{health.NOT_REPORTING}; {_SEE_LOGS}"] if health.NOT_REPORTING in last["Output"] else []


def _causes(loops: Sequence[LoopSummary]) -> list[str]:
    runs = [loop.last_run for loop in loops if loop.failing and loop.last_run]
    return [f"{run.loop}: {run.reason}: {run.detail}" for run in runs]


def _without_report(supervisor: dict[str, object]) -> tuple[Health, list[str]]:
    if supervisor.get("failed_wakes"):
        return "failing", [f"its wake failed before it could report; {_SEE_LOGS}"]
    if supervisor.get("last_wake"):
        return "unknown", [f"it has woken but left no report; {_SEE_LOGS}"]
    return "starting", ["it has not finished its first wake"]
