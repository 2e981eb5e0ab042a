"""Says what is wrong with members, once for all that share it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from touchstone.cli import output
from touchstone.core.errors import Problem
from touchstone.core.reporting.report import FINE, MemberView
from touchstone.core.sanitize import first_few

_NAMED = 3


def troubles(members: Iterable[MemberView]) -> list[str]:
    affected, steps = defaultdict(list), dict[str, str]()
    for member in (member for member in members if member.health not in FINE):
        for problem in member.problems:
            affected[problem].append(member.name)
        steps = {repair.problem: repair.next for repair in member.repairs} | steps
    return [_told(problem, names, steps.get(problem)) for problem, names in affected.items()]


def _told(problem: str, names: Sequence[str], step: str | None) -> str:
    """A step names one member, so for several it is given for the first."""
    label = "Next" if len(names) == 1 else f"Next, for {names[0]} and likewise the others"
    return f"{first_few(names, _NAMED)}: {problem}" + (f"\n  {label}: {step}" if step else "")


def report_gaps(members: Sequence[MemberView]) -> int:
    """Warn of the members that a view lacks, and give the exit code."""
    gaps = troubles(member for member in members if member.report is None)
    output.report(Problem("member-unread", f"no report from {gap}", "warning") for gap in gaps)
    return 1 if gaps else 0
