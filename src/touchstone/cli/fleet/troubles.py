"""Says what is wrong with members, once for all that share it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from touchstone.cli import output
from touchstone.core.errors import Problem
from touchstone.core.inert import first_few
from touchstone.core.report import FINE, MemberView

_NAMED = 3


def troubles(members: Iterable[MemberView]) -> list[str]:
    affected = defaultdict(list)
    for member in members:
        for problem in member.problems if member.health not in FINE else ():
            affected[problem].append(member.name)
    return [f"{first_few(names, _NAMED)}: {problem}" for problem, names in affected.items()]


def report_gaps(members: Sequence[MemberView]) -> int:
    """Warn of the members that a view lacks, and give the exit code."""
    gaps = troubles(member for member in members if member.report is None)
    output.report(Problem("member-unread", f"no report from {gap}", "warning") for gap in gaps)
    return 1 if gaps else 0
