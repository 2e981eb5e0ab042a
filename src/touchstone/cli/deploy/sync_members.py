"""The part of `touchstone sync` that goes through the members one by one: `--check` and `--pr`."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from touchstone.cli import output
from touchstone.cli.progress import working
from touchstone.config.files import Files, FolderFiles
from touchstone.config.schema import Settings
from touchstone.core.errors import Problem
from touchstone.core.lazy import LazyModule
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.fleet.sync.drift import Difference, diff_lines, differences, file_differences, standing
from touchstone.forges.common.pacing import paced

if TYPE_CHECKING:
    from touchstone.fleet.sync import propose, upstream
else:
    propose = LazyModule("touchstone.fleet.sync.propose")
    upstream = LazyModule("touchstone.fleet.sync.upstream")

_EXIT_CODES = {"failed": 1, "unchecked": 1, "drifted": 3, "absent": 3}
_WOULD = {"opened": "would open", "updated": "would update", "closed": "would close"}
_PULL_HINT = "in this checkout; if its pull request is merged, run `git pull` there"


@dataclass(frozen=True)
class _Result:
    member: str
    status: str
    url: str | None = None
    hint: str | None = None
    changes: Sequence[Difference] = ()
    problems: Sequence[Problem] = ()


def execute(project: Project, args: argparse.Namespace) -> int:
    by_slug = {member.slug: member for member in project.members}
    members = [by_slug[slug] for slug in chosen(list(by_slug), args.member, args.project)]
    proposing = args.pr and not args.check
    step = (lambda member: _propose(member, project.name, args.dry_run)) if proposing else _check
    results = []
    with working("", len(members)) as work, paced(_warn_of_rate_limit):
        for member in members:
            work.doing(member.slug)
            results.append(_attempt(step, member, "failed" if proposing else "unchecked"))
            if not args.json:
                _show(results[-1], with_diff=args.dry_run or not proposing)
            work.advance()
    code = max((_EXIT_CODES.get(result.status, 0) for result in results), default=0)
    return output.answer(args, {"members": list(map(asdict, results))}, code=code) if args.json else code


def _warn_of_rate_limit(text: str) -> None:
    output.report([Problem("forge-rate-limited", text, "warning")])


def _attempt(step: Callable[[Member], _Result], member: Member, failure: str) -> _Result:
    """Runs `step`. An error becomes a result with the status `failure`, so that the other members are still tried."""
    try:
        return step(member)
    except Exception as error:
        return _Result(member.slug, failure, problems=output.as_touchstone_error(error).problems)


def _check(member: Member) -> _Result:
    if member.checkout:
        return _compare(member, member.files or FolderFiles(member.checkout), member.settings)
    with upstream.open_upstream(member) as branch:
        return _compare(member, branch.files, branch.settings)


def _compare(member: Member, files: Files, synced: Settings) -> _Result:
    found = standing(member, files)
    if found == "current":
        return _Result(member.slug, found)
    hint = _PULL_HINT if member.checkout and (member.checkout / ".git").exists() else None
    return _Result(member.slug, found, hint=hint, changes=differences(files, synced) + file_differences(member, files))


def _propose(member: Member, fleet: str, dry_run: bool) -> _Result:
    proposal = propose.propose(member, fleet, dry_run=dry_run)
    status = _WOULD.get(proposal.outcome, proposal.outcome) if dry_run else proposal.outcome
    hints = [f"{'would close' if dry_run else 'closed'} the duplicate {url}" for url in proposal.duplicates]
    if status == "left open":
        hints.append("the drift is gone, but a person has committed to it")
    return _Result(member.slug, status, proposal.url, "; ".join(hints) or None, proposal.differences)


def _show(result: _Result, *, with_diff: bool) -> None:
    words = (f"{result.member}:", result.status, result.url, result.hint and f"({result.hint})")
    lines = diff_lines(result.changes) if with_diff else ()
    output.say("\n  ".join([" ".join(filter(None, words)), *lines]))
    output.report(Problem(each.code, f"{result.member}: {each}") for each in result.problems)
